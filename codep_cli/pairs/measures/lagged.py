"""`--lags`: any measure between one series and another some rows earlier, and its best lag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.errors import DataError, UsageError
from codep_cli.pairs.measures.blocks import AS_CLOSE, MeasureMatrix, closeness
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.series.lags import parse_lags
from codep_cli.series.table import SeriesTable


def lags_for(given: Any, measures: Sequence[PairMeasure]) -> tuple[int, ...]:
    """Those of `--lags`, if it was given."""
    for measure in measures if given is not None else ():
        if measure.for_levels:
            raise UsageError(
                f"--lags does not go with {measure.name}, which a shift hardly changes. For the "
                f"lags in its own test, give --measure {measure.name}:2 or the like."
            )
    return () if given is None else parse_lags(given)


def rows_left_by(lags: Sequence[int], n_rows: int, source: str) -> int:
    """The rows that overlap at the longest lag. Refuses too few."""
    longest = max(map(abs, lags), default=0)
    if longest and n_rows - longest < FEWEST_ROWS:
        raise DataError(
            f"{source}: a lag of {longest:,} leaves fewer than {FEWEST_ROWS} of {n_rows:,} rows. "
            "Give shorter --lags, or more rows."
        )
    return n_rows - longest


def shifted(first: Floats, second: Floats, lag: int) -> Floats:
    """The series of `first` above those of `second`, which are `lag` rows earlier."""
    n_rows = first.shape[1] - abs(lag)
    return np.vstack([first[:, max(lag, 0) :][:, :n_rows], second[:, max(-lag, 0) :][:, :n_rows]])


def at_lag(two: SeriesTable, lag: int) -> SeriesTable:
    """A pair with its second series shifted and named as in `B[-3]`, on the rows of the first."""
    if not lag:
        return two
    own = two.take_rows(slice(max(lag, 0), two.n_rows + min(lag, 0)))
    names = two.names[0], f"{two.names[1]}[{-lag:+}]"
    return replace(own, names=names, values=shifted(two.values[:1], two.values[1:], lag))


@dataclass(frozen=True)
class LagSearch:
    """Finds the lag at which each pair is closest.

    Ranks, bins and means come from the rows that overlap, so each lag prepares its series anew.
    """

    measure: PairMeasure
    settings: ScorerSettings
    min_rows: int
    lags: Sequence[int]

    def cells(self, values: Floats, rows: slice, columns: slice) -> tuple[Floats, Ints32, Ints32]:
        """As `best`, for a block of a table."""
        first = values[rows]
        return self.best(first, first if rows == columns else values[columns])

    def best(self, first: Floats, second: Floats) -> tuple[Floats, Ints32, Ints32]:
        """First × second: the values, shared rows and lags. Of equals, the shortest lag wins."""
        shape = len(first), len(second)
        best, strongest = np.full(shape, np.nan), np.full(shape, -np.inf)
        counts, lags = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        last = None
        for lag in sorted(self.lags, key=lambda lag: (abs(lag), -lag)):
            if first is second and last and last[0] == -lag:
                values, shared = last[1].T, last[2].T
            else:
                values, shared = self._at(first, second, lag)
            last, strength = (lag, values, shared), closeness(self.measure, values)
            better = strength > strongest + AS_CLOSE
            np.maximum(counts, shared, out=counts, where=np.isnan(best))
            for kept, new in ((best, values), (strongest, strength), (counts, shared), (lags, lag)):
                np.putmask(kept, better, new)
        return best, counts, lags

    def _at(self, first: Floats, second: Floats, lag: int) -> tuple[Floats, Ints32]:
        sample = Sample(shifted(first, second, lag))
        scores = MeasureMatrix(sample, self.measure, self.settings, self.min_rows, None)
        return scores.cells(slice(0, len(first)), slice(len(first), sample.n_series))
