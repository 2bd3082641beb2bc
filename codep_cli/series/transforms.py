"""`--transform`: those over time, those that take residuals, and those over a whole series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.choices import TRANSFORMS
from codep_cli.errors import DataError, UsageError
from codep_cli.series.residuals import Regressors, Removal
from codep_cli.series.standardise import (
    average_ranks,
    centrings_of,
    ranks_among,
    series_blocks,
    standardised_by,
    unit_vectors,
)
from codep_cli.series.table import SeriesTable

FRACDIFF_CUT = 1e-4  # weights below this end the window

# A transform over a whole series, as fitted on some series. It takes further values, and the series
# that each row of them belongs to.
Rescaling = Callable[[Floats, Ints], Floats]
# The name and the row label of a cell, given its series and its place counted back from the end.
Locate = Callable[[int, int], tuple[str, str]]


@dataclass(frozen=True)
class TransformKind:
    """One transform. Its functions take series × rows, then the parameter if there is one."""

    apply: Callable[..., Floats]
    fit: Callable[..., Rescaling] | None = None  # only those over a whole series have it
    refuses: Callable[[Floats], Bools] | None = None  # the cells that it is not defined for


@dataclass(frozen=True)
class Transform:
    """A transform with its parameter, as the user gave it."""

    name: str
    arguments: tuple[float, ...] = ()

    @property
    def over_time(self) -> bool:
        return self.name in KINDS and KINDS[self.name].fit is None

    @property
    def rescales(self) -> bool:
        return self.name in KINDS and not self.over_time

    @property
    def look_back(self) -> int:
        """The earlier rows that each result needs."""
        if self.name == "fracdiff":
            return len(_fracdiff_weights(*self.arguments)) - 1
        return int(self.over_time and self.name != "log")

    def __str__(self) -> str:
        return ":".join([self.name, *(_number_text(self.name, x) for x in self.arguments)])

    def __call__(self, table: SeriesTable) -> SeriesTable:
        """The transformed table, less the first rows if they lack the history that it needs."""
        values = self.checked(
            table.values, table.source, lambda own, row: (table.names[own], table.row_label(row))
        )
        rows, own = slice(self.look_back, None), table.covariates
        own = own.following(rows, self) if own and self.over_time else own
        return replace(table.with_values(values), index=table.index[rows], covariates=own)

    def checked(self, values: Floats, source: str, locate: Locate) -> Floats:
        """The transformed values, or an error that names the cell that cannot be transformed."""
        refuses, n_rows = KINDS[self.name].refuses, values.shape[1]
        if n_rows <= self.look_back:
            advice = f" It looks back {self.look_back:,} rows, and a larger order less far."
            advice = advice if self.look_back > 1 else ""
            raise DataError(f"{source}: too few rows ({n_rows:,}) for {self}.{advice}")
        if refuses and (refused := refuses(values)).any():
            series, row = divmod(int(refused.argmax()), n_rows)
            (name, label), value = locate(series, row - n_rows), f"{values[series, row]:g}"
            raise DataError(
                f"{source}: {name!r} is {value} at row {label}, and {self} needs values above 0. "
                f"Use --transform diff, or --exclude the series, or give --na {value} if that "
                "marks a gap."
            )
        values = self.unchecked(values)
        if (overflows := np.isinf(values)).any():
            series, row = divmod(int(overflows.argmax()), values.shape[1])
            name, label = locate(series, row - values.shape[1])
            raise DataError(
                f"{source}: {self} overflows for {name!r} at row {label}. Rescale the series, or "
                "--exclude it."
            )
        return values

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def unchecked(self, values: Floats) -> Floats:
        return KINDS[self.name].apply(values, *self.arguments)

    def fitted(self, values: Floats) -> Rescaling:
        """What this transform over a whole series does to these series, to do to other values."""
        fit = KINDS[self.name].fit
        assert fit is not None
        return fit(values, *self.arguments)


def parse_transforms(texts: str | Sequence[str] | None) -> tuple[Transform, ...]:
    """Read `log-returns` or `winsorize:0.01`, listed or separated by commas."""
    listed = [texts] if isinstance(texts, str) else texts or []
    words = [word for text in listed for word in text.split(",")]
    transforms = tuple(
        Transform(*TRANSFORMS.parse(word)) for word in words if word.strip().lower() != "none"
    )
    regressors = {each for each in transforms if each.name not in KINDS}
    if len(regressors) > len(regressors_in(transforms)):
        raise UsageError("--transform takes anomaly[:N] once, and residual:pca:K once.")
    return transforms


def _number_text(name: str, number: float) -> str:
    """Stream states hold the spelling `fracdiff:1.0`."""
    return repr(number) if name in KINDS else f"{number:.0f}"


def regressors_in(transforms: Sequence[Transform]) -> Regressors:
    """The transforms that together are one least-squares fit."""
    return {each.name: each.arguments for each in transforms if each.name not in KINDS}


def removal_for(table: SeriesTable, transforms: Sequence[Transform]) -> Removal | None:
    """That fit on this table, if the transforms or its confounds call for one."""
    regressors = regressors_in(transforms)
    has_confounds = table.covariates and len(table.covariates.confounds)
    return Removal.fitted(table, regressors) if regressors or has_confounds else None


def transformed(
    table: SeriesTable, transforms: Sequence[Transform], *, over_time: bool
) -> SeriesTable:
    """Apply the transforms over time; or else take residuals, and apply the rest."""
    if not over_time:
        removal = removal_for(table, transforms)
        return rescaled(removal(table) if removal else table, transforms)
    for transform in transforms:
        table = transform(table) if transform.over_time else table
    return table


def rescaled(table: SeriesTable, transforms: Sequence[Transform]) -> SeriesTable:
    """Apply, in their order, the transforms over a whole series."""
    for transform in transforms:
        table = transform(table) if transform.rescales else table
    return table


def gives_moves(transforms: Sequence[Transform]) -> bool:
    """Whether the rows become returns or differences, whose running total is like a level."""
    return any(transform.name in ("returns", "log-returns", "diff") for transform in transforms)


def removes_components(transforms: Sequence[Transform]) -> bool:
    """Whether the mean or principal components go, so that each residual depends on all series."""
    return any(transform.name.startswith("residual") for transform in transforms)


def look_back(transforms: Sequence[Transform]) -> int:
    """How many rows the transforms use up before they give their first."""
    return sum(transform.look_back for transform in transforms)


def _returns(values: Floats) -> Floats:
    ratios = values[:, 1:] / values[:, :-1]
    return np.subtract(ratios, 1, out=ratios)


def _without_returns(values: Floats) -> Bools:
    """Below 0 a rise would count as a fall. A last value of 0 is a total loss, and divides none."""
    refused = values <= 0
    for series in np.flatnonzero(refused.any(axis=1)):
        last = np.flatnonzero(~np.isnan(values[series]))[-1]
        refused[series, last] = values[series, last] < 0
    return refused


def _log_returns(values: Floats) -> Floats:
    # The ratio first: equal ratios then give equal returns, which ranks must see as ties.
    ratios = values[:, 1:] / values[:, :-1]
    return np.log(ratios, out=ratios)


def _fracdiff_weights(order: float) -> list[float]:
    weights = [1.0]
    while abs(weight := -weights[-1] * (order - len(weights) + 1) / len(weights)) >= FRACDIFF_CUT:
        weights.append(weight)
    return weights


def _fracdiff(values: Floats, order: float) -> Floats:
    weights = np.array(_fracdiff_weights(order))
    results = np.empty((len(values), values.shape[1] - len(weights) + 1))
    for series, row in zip(values, results, strict=True):
        row[:] = np.convolve(series, weights, "valid")
    return results


def _root_counts(values: Floats) -> Floats:
    return np.sqrt(np.count_nonzero(~np.isnan(values), axis=1, keepdims=True))


def _zscores(centrings: Floats, roots: Floats, values: Floats, series: Ints) -> Floats:
    return standardised_by(centrings, values, series) * roots[series]


def _fit_winsorize(values: Floats, share: float) -> Rescaling:
    limits = np.empty((2, len(values), 1))
    for part in series_blocks(values):
        ascending = np.sort(values[part], axis=1)  # gaps last
        last = np.maximum(np.count_nonzero(ascending == ascending, axis=1, keepdims=True) - 1, 0)
        limits[:, part] = [_interpolated(ascending, level * last) for level in (share, 1 - share)]
    return partial(_clipped, *limits)


def _clipped(low: Floats, high: Floats, values: Floats, series: Ints) -> Floats:
    return np.clip(values, low[series], high[series])


def _winsorize(values: Floats, share: float) -> Floats:
    return _fit_winsorize(values, share)(values, np.arange(len(values)))


def _interpolated(ascending: Floats, places: Floats) -> Floats:
    """As `numpy.nanquantile`, which goes series by series and can overflow."""
    below, above = (
        np.take_along_axis(ascending, rounded(places).astype(np.int64), axis=1)
        for rounded in (np.floor, np.ceil)
    )
    half_step = (above / 2 - below / 2) * (places % 1)
    return below + half_step + half_step


KINDS = {
    "returns": TransformKind(_returns, refuses=_without_returns),
    "log-returns": TransformKind(_log_returns, refuses=lambda values: values <= 0),
    "log": TransformKind(np.log, refuses=lambda values: values <= 0),
    "diff": TransformKind(np.diff),
    "fracdiff": TransformKind(_fracdiff),
    "rank": TransformKind(average_ranks, lambda values: partial(ranks_among, np.sort(values))),
    "zscore": TransformKind(
        lambda values: unit_vectors(values) * _root_counts(values),
        lambda values: partial(_zscores, centrings_of(values), _root_counts(values)),
    ),
    "unit": TransformKind(
        unit_vectors, lambda values: partial(standardised_by, centrings_of(values))
    ),
    "winsorize": TransformKind(_winsorize, _fit_winsorize),
}
