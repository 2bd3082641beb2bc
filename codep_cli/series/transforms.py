"""`--transform`: those over time, which use earlier rows, and those over a whole series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.errors import DataError, UsageError, choose
from codep_cli.series.standardise import average_ranks, series_blocks, unit_vectors
from codep_cli.series.table import SeriesTable

FRACDIFF_CUT = 1e-4  # weights below this end the window


@dataclass(frozen=True)
class Kind:
    apply: Callable[..., Floats]  # takes the table, then the parameter if there is one
    over_time: bool
    parameter: tuple[float, float] | None = None  # the open range that it must lie in


@dataclass(frozen=True)
class Transform:
    name: str
    arguments: tuple[float, ...] = ()

    @property
    def over_time(self) -> bool:
        return KINDS[self.name].over_time

    def __str__(self) -> str:
        return ":".join([self.name, *map(repr, self.arguments)])

    def __call__(self, table: SeriesTable) -> SeriesTable:
        """The transformed table, less the first rows if they lack the history that it needs."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = KINDS[self.name].apply(table, *self.arguments)
        if values.shape[1] == 0:
            raise DataError(f"{table.source}: too few rows ({table.n_rows}) for {self}.")
        warm_up = table.n_rows - values.shape[1]
        table = replace(table.with_values(values), index=table.index[warm_up:])
        if (overflows := np.isinf(values)).any():
            series, row = np.argwhere(overflows)[0]
            raise DataError(
                f"{table.source}: {self} overflows for {table.names[series]!r} at row "
                f"{table.row_label(row)}. Rescale the series, or --exclude it."
            )
        return table


def parse_transforms(texts: str | Sequence[str] | None) -> tuple[Transform, ...]:
    """Read `log-returns` or `winsorize:0.01`, listed or separated by commas."""
    listed = [texts] if isinstance(texts, str) else texts or []
    words = [word for text in listed for word in text.split(",")]
    return tuple(_parse(word) for word in words if word.strip().lower() != "none")


def transformed(
    table: SeriesTable, transforms: Sequence[Transform], *, over_time: bool
) -> SeriesTable:
    """Apply, in their order, the transforms of one of the two sorts."""
    for transform in transforms:
        if transform.over_time == over_time:
            table = transform(table)
    return table


def _parse(text: str) -> Transform:
    word, colon, argument = text.partition(":")
    name = choose("--transform", word, KINDS)
    limits = KINDS[name].parameter
    if limits is None:
        if colon:
            raise UsageError(f"--transform {name} takes no number; not {text!r}.")
        return Transform(name)
    low, high = limits
    try:
        if low < float(argument) < high:
            return Transform(name, (float(argument),))
    except ValueError:
        pass
    raise UsageError(f"--transform {name}:X needs X above {low} and below {high}; not {text!r}.")


def _refuse(table: SeriesTable, cells: Bools, cause: str) -> None:
    if cells.any():
        series, row = np.unravel_index(cells.argmax(), cells.shape)
        raise DataError(
            f"{table.source}: {table.names[series]!r} is {table.values[series, row]:g} at row "
            f"{table.row_label(int(row))}: {cause}. Use another --transform, such as diff, "
            "or --exclude the series."
        )


def _returns(table: SeriesTable) -> Floats:
    before, after = table.values[:, :-1], table.values[:, 1:]
    _refuse(table, (before == 0) & ~np.isnan(after), "returns would divide by it")
    ratios = after / before
    return np.subtract(ratios, 1, out=ratios)


def _log_returns(table: SeriesTable) -> Floats:
    _refuse(table, table.values <= 0, "log-returns needs values above 0")
    # The ratio first: equal ratios then give equal returns, which ranks must see as ties.
    with np.errstate(divide="ignore"):
        ratios = table.values[:, 1:] / table.values[:, :-1]
        return np.log(ratios, out=ratios)


def _fracdiff(table: SeriesTable, order: float) -> Floats:
    weights = [1.0]
    while abs(weight := -weights[-1] * (order - len(weights) + 1) / len(weights)) >= FRACDIFF_CUT:
        weights.append(weight)
    if len(weights) > table.n_rows:
        raise DataError(
            f"{table.source}: fracdiff:{order} looks back {len(weights) - 1:,} rows, and there "
            f"are {table.n_rows:,}. A larger order looks back less far."
        )
    values = np.empty((table.n_series, table.n_rows - len(weights) + 1))
    for series, row in zip(table.values, values, strict=True):
        row[:] = np.convolve(series, weights, "valid")
    return values


def _zscore(table: SeriesTable) -> Floats:
    counts = np.count_nonzero(~np.isnan(table.values), axis=1, keepdims=True)
    return unit_vectors(table.values) * np.sqrt(counts)


def _winsorize(table: SeriesTable, share: float) -> Floats:
    values = table.values.copy()
    for part in series_blocks(values):
        ascending = np.sort(values[part], axis=1)  # gaps last
        last = np.maximum(np.count_nonzero(ascending == ascending, axis=1, keepdims=True) - 1, 0)
        low, high = (_interpolated(ascending, level * last) for level in (share, 1 - share))
        np.clip(values[part], low, high, out=values[part])
    return values


def _interpolated(ascending: Floats, places: Floats) -> Floats:
    """As `numpy.nanquantile`, which goes series by series and can overflow."""
    below, above = (
        np.take_along_axis(ascending, rounded(places).astype(np.int64), axis=1)
        for rounded in (np.floor, np.ceil)
    )
    half_step = (above / 2 - below / 2) * (places % 1)
    return below + half_step + half_step


KINDS = {
    "returns": Kind(_returns, over_time=True),
    "log-returns": Kind(_log_returns, over_time=True),
    "diff": Kind(lambda table: np.diff(table.values), over_time=True),
    "fracdiff": Kind(_fracdiff, over_time=True, parameter=(0, 10)),
    "rank": Kind(lambda table: average_ranks(table.values), over_time=False),
    "zscore": Kind(_zscore, over_time=False),
    "unit": Kind(lambda table: unit_vectors(table.values), over_time=False),
    "winsorize": Kind(_winsorize, over_time=False, parameter=(0, 0.5)),
}
