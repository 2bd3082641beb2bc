"""Cycles such as the year or the day: where in one each row lies, and whether series share one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError, UsageError
from codep_cli.series.standardise import unit_vectors
from codep_cli.series.table import SeriesTable

_DAY = 86_400_000_000  # microseconds
_YEAR = round(365.2425 * _DAY)
_PERIODS = {"anomaly": _YEAR, "anomaly:week": 7 * _DAY, "anomaly:day": _DAY}
_SHORTEST_MONTH = 27 * _DAY
_HARMONICS = 3  # of a smooth cycle
_LEAST_REPEATS = 1.9  # of a cycle; in a single one, the cycle is the series
_ROWS_PER_PHASE = 1.9  # on average; times of day that come more seldom are merged by the hour

_SAMPLED_SERIES, _SAMPLED_ROWS = 32, 5000
_FEWEST_WAVES = 5  # of a cycle that no calendar names; fewer may be the swings of a trend
_FEWEST_ROWS = 24


@dataclass(frozen=True)
class Cycle:
    """A cycle as it is fitted: by the mean of each of its phases, or else by a few waves."""

    clock: str  # what its period counts: rows, months or microseconds
    period: float
    grain: int = 1  # so many of those make one phase
    known: Ints | None = None  # the phases that the fitted rows have; None for waves

    @property
    def n_phases(self) -> int:
        return 1 if self.known is None else len(self.known)

    def places(self, table: SeriesTable) -> Ints:
        """How far into the cycle each row lies."""
        if self.clock == "rows":
            return table.row_numbers % int(self.period)
        times = table.index.astype("M8[M]" if self.clock == "months" else "M8[us]")
        return times.view(np.int64) % int(self.period) // self.grain

    def phases(self, table: SeriesTable) -> Ints:
        """Numbered from 0, with −1 for one that was not fitted."""
        if self.known is None:
            return np.zeros(table.n_rows, np.int64)
        places = self.places(table)
        return np.where(np.isin(places, self.known), self.known.searchsorted(places), -1)

    def waves(self, table: SeriesTable) -> Floats:
        orders = np.c_[1 : 1 + _HARMONICS * (self.known is None)]
        angles = 2 * np.pi / self.period * orders * self.places(table)
        return np.vstack([np.cos(angles), np.sin(angles)])


def cycle_of(table: SeriesTable, name: str, n_rows: float = 0) -> Cycle:
    """That of `anomaly`, `anomaly:day`, `anomaly:week` or `anomaly:N`."""
    if n_rows:
        cycle, name = Cycle("rows", int(n_rows)), f"{name}:{n_rows:g}"
        span, step, period = float(np.ptp(table.row_numbers) + 1), 1.0, n_rows
    elif table.index.dtype.kind != "M":
        raise UsageError(
            f"--transform {name} needs dates, and {table.source} has none. anomaly:N takes a cycle "
            "of N rows."
        )
    else:
        (span, step), period = _span_and_step(table), _PERIODS[name]
        by_month = period == _YEAR and step >= _SHORTEST_MONTH
        cycle = Cycle("months", 12) if by_month else Cycle("microseconds", period)
    if step > 0.9 * period:
        raise DataError(f"{table.source}: its rows lie too far apart for --transform {name}.")
    if span < _LEAST_REPEATS * period:
        raise DataError(
            f"{table.source}: --transform {name} needs two whole cycles, and the fitted rows span "
            f"{span / period:.1f}." + " Try anomaly:day or anomaly:week." * (step < _DAY < period)
        )
    if cycle.period == _YEAR:
        return cycle
    if cycle.clock == "microseconds" and (
        table.n_rows < _ROWS_PER_PHASE * len(np.unique(cycle.places(table)))
    ):
        cycle = replace(cycle, grain=_DAY // 24)
    return replace(cycle, known=np.unique(cycle.places(table)))


class SharedCycle(NamedTuple):
    """A cycle that explains most of most series."""

    transform: str  # that removes it
    share: float
    rest: Floats  # what it leaves of some of the series, on their first rows


def shared_cycle(table: SeriesTable) -> SharedCycle | None:
    if table.n_rows < _FEWEST_ROWS:
        return None
    table = table if table.index.dtype.kind == "M" else table.take_rows(slice(_SAMPLED_ROWS))
    table = table.take_series(np.arange(0, table.n_series, -(-table.n_series // _SAMPLED_SERIES)))
    in_order = table
    if table.index.dtype.kind == "M":
        span, step = _span_and_step(table)
        cycles = {
            name: Cycle("microseconds", period)
            for name, period in _PERIODS.items()
            if 3 * step < period < span / _LEAST_REPEATS
        }
        if table.n_rows > _SAMPLED_ROWS:  # at random, as a stride could keep to one phase
            chance = np.random.default_rng(0).random(table.n_rows)
            table = table.take_rows(chance < _SAMPLED_ROWS / table.n_rows)
        values = _as_units(table.values)
    else:
        values = _as_units(table.values)
        cycles = _strongest_cycle(values)
    shares = {name: _share_explained(values, cycle.waves(table)) for name, cycle in cycles.items()}
    best = max(shares, key=shares.__getitem__, default=None)
    if not (best and shares[best] > 0.5):
        return None
    waves, first = cycles[best].waves(table), in_order.take_rows(slice(_SAMPLED_ROWS))
    weights = np.linalg.lstsq((waves - waves.mean(axis=1, keepdims=True)).T, values.T)[0]
    # The weights are in units of the sampled rows, whose squares add up to 1.
    units = unit_vectors(in_order.values)[:, : first.n_rows]
    units *= (in_order.n_rows / table.n_rows) ** 0.5
    return SharedCycle(best, shares[best], units - weights.T @ cycles[best].waves(first))


def _span_and_step(table: SeriesTable) -> tuple[float, float]:
    """In microseconds. The span includes the last row's step."""
    times = table.index.astype("M8[us]").view(np.int64)
    step = float(np.median(np.abs(np.diff(times[:_SAMPLED_ROWS])))) if len(times) > 1 else 0.0
    return float(np.ptp(times)) + step, step


def _as_units(values: Floats) -> Floats:
    """With 0 for a gap."""
    return np.nan_to_num(unit_vectors(values), copy=False)


def _strongest_cycle(values: Floats) -> dict[str, Cycle]:
    length = 1 << (3 * values.shape[1]).bit_length()  # other lengths can be ten times slower
    peak = int(np.square(np.abs(np.fft.rfft(values, length))).sum(axis=0).argmax())
    if peak * values.shape[1] < length * _FEWEST_WAVES:
        return {}
    period = round(length / peak)
    return {f"anomaly:{period}": Cycle("rows", period)}


def _share_explained(values: Floats, waves: Floats) -> float:
    """The median, less what so many waves explain of noise."""
    waves = waves - waves.mean(axis=1, keepdims=True)
    products = values @ waves.T
    shares = np.vecdot(products @ np.linalg.pinv(waves @ waves.T, 1e-9, hermitian=True), products)
    return 1 - (1 - float(np.median(shares))) / (1 - len(waves) / values.shape[1])
