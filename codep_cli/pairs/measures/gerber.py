"""The Gerber statistic: agreement less disagreement among the moves past C standard deviations."""

import math

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.measures.marks import marked_in_both, packed
from codep_cli.pairs.measures.pearson import Correlations
from codep_cli.pairs.measures.scorer import (
    ListedPairs,
    PairBatch,
    Scorer,
    copy_patched,
    copy_shared,
)
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.standardise import deviations, series_blocks

Marks = NDArray[np.int8]

_TOO_NEAR = 1e-8  # of a bar that comes from matrix products: a value this near may be either side
_LEAST_BAR = 1e-290  # a lower one has too few digits


class GerberScorer(Scorer):
    """Scores the Gerber statistic.

    Counts of bits where two series have the same gaps; O(n) a pair where they differ.
    """

    bytes_per_cell = 10
    block_work = 1e8

    def prepare(self) -> None:
        sample, threads = self.sample, self.settings.threads
        marks, self._bars = np.empty(sample.values.shape, np.int8), np.empty(sample.n_series)
        self._marked = np.empty(sample.n_series)

        def fill(part: slice) -> None:
            own = sample.values[part], sample.counts[part], marks[part]
            _mark_all(*own, self.parameter, self._bars[part], self._marked[part])

        run_blocks(fill, series_blocks(sample.values), threads)
        self._moves, self._falls = packed(marks != 0), packed(marks < 0)
        if not sample.complete.all():
            self._correlations = Correlations(sample, sample.values, threads)

    def score(self, pairs: PairBatch) -> Floats:
        both, opposed = marked_in_both(self._moves, pairs.left, pairs.right, self._falls)
        either = self._marked[pairs.left, None] + self._marked[pairs.right]
        values = (both - 2 * opposed) / (either - both)
        if unlike := self.sample.with_unlike_gaps(pairs):
            size, bars = self.sample.n_rows, self._bars_on_shared_rows(unlike)
            room = np.empty((2, size)), np.empty((2, size), np.int8)
            arguments = self.sample.values, bars, self.parameter, *room
            values[unlike.wanted] = unlike.one_by_one(_mark_again, *arguments)
        return values

    def _bars_on_shared_rows(self, pairs: PairBatch) -> Floats:
        """Cσ of the left and the right series of each wanted pair; 0 where it is not known."""
        sides = (pairs.left, None), (None, pairs.right)
        bars = np.empty((2, np.count_nonzero(pairs.wanted)))
        for own, side, moments in zip(bars, sides, self._correlations.moments(pairs), strict=True):
            widening = np.sqrt(moments.spreads * self.sample.counts[side] / pairs.shared)
            with np.errstate(over="ignore"):
                known = ~moments.doubtful & (self._bars[side] > _LEAST_BAR)
                own[:] = np.where(known, self._bars[side] * widening, 0)[pairs.wanted]
        return bars


@scan_kernel
def _mark_all(
    values: Floats, counts: Ints32, marks: Marks, cut: float, bars: Floats, marked: Floats
) -> None:
    for series in range(len(values)):
        bars[series], marked[series] = _mark(values[series], counts[series], cut, marks[series])


@scan_kernel
def _mark(series: Floats, n: int, cut: float, marks: Marks) -> tuple[float, int]:
    """Mark each row −1, 0 or 1. Return Cσ and the count of marks, which is 0 for a constant."""
    scale, _, _, squares = deviations(series)
    bar, marked = cut * math.sqrt(squares / n) if squares > 0 else np.inf, 0
    for row in range(len(series)):
        value = series[row] * scale
        marks[row] = np.int8(value >= bar) - np.int8(value <= -bar)
        marked += abs(value) >= bar
    return bar / scale, marked


@scan_kernel
def _mark_again(
    pairs: ListedPairs,
    results: Floats,
    values: Floats,
    bars: Floats,
    cut: float,
    room: Floats,
    marks: Marks,
) -> None:
    for pair, place in enumerate(pairs.places):
        x, y, n = values[pairs.left[pair]], values[pairs.right[pair]], pairs.shared[pair]
        if copy_patched(values, pairs, pairs.patches, pair, room):
            x, y = room[0], room[1]
        results[place] = _against_bars(x, y, bars[0, place], bars[1, place])
        if math.isnan(results[place]):
            copy_shared(x, y, room[0], room[1])
            x_marked = _mark(room[0, :n], n, cut, marks[0])[1]
            y_marked = _mark(room[1, :n], n, cut, marks[1])[1]
            agreement, either = 0, 0
            for row in range(n):
                agreement += marks[0, row] * marks[1, row]
                either += (marks[0, row] | marks[1, row]) != 0
            results[place] = agreement / either if x_marked and y_marked else np.nan


@inlined
def _against_bars(x: Floats, y: Floats, x_bar: float, y_bar: float) -> float:
    """The statistic; NaN if a bar is not known well enough to mark every value."""
    if not (0 < x_bar < np.inf and 0 < y_bar < np.inf):
        return np.nan
    both, opposed, either, unsure = 0, 0, 0, 0
    for row in range(len(x)):
        a, b = abs(x[row]) - x_bar, abs(y[row]) - y_bar
        both += (a >= 0) & (b >= 0)
        opposed += (a >= 0) & (b >= 0) & ((x[row] < 0) != (y[row] < 0))
        either += ((a >= 0) | (b >= 0)) & (a == a) & (b == b)
        unsure += (abs(a) < _TOO_NEAR * x_bar) | (abs(b) < _TOO_NEAR * y_bar)
    return np.nan if unsure else (both - 2 * opposed) / either
