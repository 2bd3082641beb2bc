"""Removes what is already known from series, in one least-squares fit: see docs/transforms.md."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.series.cycles import Cycle, cycle_of
from codep_cli.series.row_sets import same_rows
from codep_cli.series.table import SeriesTable

# The transforms that add to the fit, with their numbers.
Regressors = Mapping[str, tuple[float, ...]]

COPIES_TO_FIT = 3  # of the series
_EXPLAINED = 1e-11  # a residual this small, as a share of its series' size, is rounding
_COLLINEAR = 1e-9  # a mix of scaled regressors this short is no regressor
_SPARE_ROWS = 2  # beyond the coefficients, for a residual to say anything
_SPARE_SERIES = 3  # beyond the components; two that are left are each other's mirror image


class _Design(NamedTuple):
    """What series are regressed on: an intercept for each phase of a cycle, and some series."""

    phases: Ints  # of each row
    regressors: Floats

    @property
    def n_coefficients(self) -> int:
        return len(np.unique(self.phases)) + len(self.regressors)

    def adding(self, more: Floats) -> "_Design":
        return self._replace(regressors=np.vstack([self.regressors, more]))


class _Fit(NamedTuple):
    """The coefficients of some series on a design. They are NaN for one with too few rows."""

    scales: Floats  # powers of two, which keep squares within range
    intercepts: Floats  # series × phases
    slopes: Floats  # series × regressors

    def residuals(self, values: Floats, design: _Design) -> Floats:
        """Still scaled."""
        rest = values * self.scales
        has_cycle = self.intercepts.shape[1] > 1
        rest -= self.intercepts[:, design.phases] if has_cycle else self.intercepts
        if len(design.regressors):
            rest -= self.slopes @ design.regressors
        return rest


class _Components(NamedTuple):
    """Mixes of what an earlier fit leaves of the series."""

    fit: _Fit
    weights: Floats  # components × series

    def of(self, values: Floats, design: _Design) -> Floats:
        """A gap counts as the mean of its series, and a row's sum is scaled up for its gaps."""
        rest = self.fit.residuals(values, design)
        gaps, sizes = np.isnan(rest), np.abs(self.weights)
        if not gaps.any():
            return self.weights @ rest
        present = sizes @ ~gaps
        scale = sizes.sum(axis=1, keepdims=True) / np.where(present > 0, present, 1)
        return self.weights @ np.where(gaps, 0, rest) * scale


@dataclass(frozen=True)
class Removal:
    """A fit of trends, cycles, confounds and components, to subtract on the same or other rows."""

    _cycles: list[Cycle]
    _trend: Any  # the time from which the line is counted, if there is one
    _components: list[_Components]
    _fit: _Fit
    _explained: NDArray[np.bool_]  # the series of which nothing is left
    _share: float  # the coefficients beyond the mean, per row

    @classmethod
    def fitted(cls, table: SeriesTable, asked: Regressors) -> "Removal":
        names = [name for name in asked if name.startswith("anomaly")]
        cycles = [cycle_of(table, name, *asked[name]) for name in names]
        trend = _times(table)[0] if "detrend" in asked else None
        design, panel, components = _design(table, cycles, trend), _panel(table), []
        counts = [0] * ("residual:mean" in asked) + [*map(int, asked.get("residual:pca", ()))]
        n_components = sum(max(count, 1) for count in counts)
        _require_room(table, design, n_components, len(panel))
        for count in counts:
            components.append(_components(panel, design, count))
            design = design.adding(components[-1].of(panel, design))
        fit = _fitted(table.values, design)
        largest = np.fmax.reduce(np.abs(fit.residuals(table.values, design)), axis=1)
        share = (design.n_coefficients - 1) / table.n_rows
        return cls(cycles, trend, components, fit, largest < _EXPLAINED, share)

    def __call__(self, table: SeriesTable) -> SeriesTable:
        """The residuals of the same series, in their own units."""
        design = _design(table, self._cycles, self._trend)
        for components in self._components:
            design = design.adding(components.of(_panel(table), design))
        rest = self._fit.residuals(table.values, design)
        rest /= self._fit.scales
        rest[self._explained] *= 0
        return replace(table.with_values(rest), fitted_share=self._share)


def _panel(table: SeriesTable) -> Floats:
    """The series that components are made of."""
    covariates = table.covariates
    return covariates.panel.values if covariates and covariates.panel else table.values


def _times(table: SeriesTable) -> NDArray[Any]:
    return table.index if table.index.dtype.kind in "Mif" else table.row_numbers


def _design(table: SeriesTable, cycles: list[Cycle], trend: Any) -> _Design:
    """The cycle with the most phases gives the intercepts, and any other a regressor for each."""
    regressors = [cycle.waves(table) for cycle in cycles]
    ranked = sorted(cycles, key=lambda cycle: -cycle.n_phases)
    phases = ranked[0].phases(table) if ranked else np.zeros(table.n_rows, np.int64)
    regressors += [cycle.phases(table) == np.c_[1 : cycle.n_phases] for cycle in ranked[1:]]
    if trend is not None:
        spans = _times(table) - trend
        regressors.append(spans / np.timedelta64(1, "D") if spans.dtype.kind == "m" else spans)
    if table.covariates:
        regressors.append(table.covariates.confounds)
    return _Design(phases, np.vstack([np.empty((0, table.n_rows)), *regressors]))


def _require_room(table: SeriesTable, design: _Design, n_components: int, n_series: int) -> None:
    if n_components and n_series < n_components + _SPARE_SERIES:
        raise DataError(
            f"{table.source}: --transform residual needs {n_components + _SPARE_SERIES:,} series "
            f"or more here, and there are {n_series:,}. Among so few, it would make up relations. "
            "Use --confounds, or fewer components."
        )
    count = design.n_coefficients + n_components
    if table.n_rows < count + _SPARE_ROWS:
        raise DataError(
            f"{table.source}: {table.n_rows:,} rows are too few to remove a fit with {count:,} "
            "coefficients."
        )


def _components(values: Floats, design: _Design, count: int) -> _Components:
    """The leading principal components of the standardised residuals; for 0, their mean."""
    fit = _fitted(values, design)
    rest = fit.residuals(values, design)
    present = rest == rest
    rest[~present] = 0
    spreads = np.sqrt(np.vecdot(rest, rest) / np.maximum(present.sum(axis=1), 1))
    factors = (spreads > _EXPLAINED) / np.maximum(spreads, _EXPLAINED)
    if not count:
        return _Components(fit, factors[None] / len(values))
    rest *= factors[:, None]
    return _Components(fit, _leading_directions(rest, count) * factors)


def _leading_directions(values: Floats, count: int) -> Floats:
    """Left singular vectors, as rows."""
    from scipy.sparse.linalg import svds  # SciPy is slow to import

    if min(values.shape) <= 10 * count + 50 or not values.any():
        return np.linalg.svd(values, full_matrices=False)[0][:, :count].T
    return svds(values, count, rng=0, return_singular_vectors="u")[0].T


def _fitted(values: Floats, design: _Design) -> _Fit:
    """Each series on its own rows. A phase that has none gets the mean of the other intercepts."""
    largest = np.fmax.reduce(np.abs(values), axis=1, keepdims=True)
    scales = np.ldexp(1.0, -np.frexp(largest)[1].clip(-1000))
    intercepts = np.full((len(values), design.phases.max() + 2), np.nan)  # the last is phase −1's
    slopes = np.zeros((len(values), len(design.regressors)))
    for series, rows in _with_same_rows(values):
        seen, phases = np.unique(design.phases[rows], return_inverse=True)
        if len(phases) < len(seen) + len(design.regressors) + _SPARE_ROWS:
            continue
        own, regressors = values[series][:, rows] * scales[series], design.regressors[:, rows]
        means, centres = _phase_means(own, phases), _phase_means(regressors, phases)
        own -= means[:, phases] if len(seen) > 1 else means
        slopes[series] = found = own @ _inverse(regressors, centres[:, phases])
        means -= found @ centres
        intercepts[series] = means.mean(axis=1, keepdims=True)
        intercepts[np.ix_(np.arange(len(values))[series], seen)] = means
    return _Fit(scales, intercepts if design.phases.any() else intercepts[:, :1], slopes)


def _inverse(regressors: Floats, centres: Floats) -> Floats:
    """The pseudo-inverse of the centred regressors, whatever their units."""
    centred = regressors - centres
    sizes = np.abs(centred).max(axis=1)
    varies = sizes > _EXPLAINED * np.abs(regressors).max(axis=1)
    factors = varies / np.where(varies, sizes, 1)
    return np.linalg.pinv(centred * factors[:, None], _COLLINEAR) * factors


def _with_same_rows(values: Floats) -> Iterator[tuple[Any, Any]]:
    """Some series at a time, with the rows that they have."""
    present = values == values
    if present.all():
        yield slice(None), slice(None)
        return
    patterns = same_rows(present)
    order = np.argsort(patterns, kind="stable")
    for series in np.split(order, 1 + np.flatnonzero(np.diff(patterns[order]))):
        yield series, present[series[0]]


def _phase_means(values: Floats, phases: Ints) -> Floats:
    counts = np.bincount(phases)
    if len(counts) == 1:
        return values.mean(axis=1, keepdims=True)
    in_order = values.take(np.argsort(phases, kind="stable"), axis=1)
    return np.add.reduceat(in_order, counts.cumsum() - counts, axis=1) / counts
