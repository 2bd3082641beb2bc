"""The Gerber statistic: agreement less disagreement among the moves past C standard deviations."""

import math

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.jit import kernel
from codep_cli.measures.ranges import range_within
from codep_cli.measures.scorer import Pairs, Scorer, count_products
from codep_cli.scheduling.blocks import run_blocks
from codep_cli.series.standardise import scale_to_one, series_blocks

Marks = NDArray[np.int8]


class Family(Scorer):
    """Matrix products where two series have the same gaps; O(n) a pair where they differ."""

    bytes_per_cell = 1
    block_work = 4e7
    longest_side = 200

    def prepare(self) -> None:
        sample = self.sample
        self._marks = np.empty(sample.values.shape, np.int8)

        def fill(part: slice) -> None:
            for i in range(part.start, part.stop):
                _fill_marks(sample.values[i], sample.present[i], self.parameter, self._marks[i])

        run_blocks(fill, series_blocks(sample.values), self.settings.threads)
        self._marked = np.count_nonzero(self._marks, axis=1)

    def score(self, pairs: Pairs) -> Floats:
        x, y = self._marks[pairs.left], self._marks[pairs.right]
        either = self._marked[pairs.left, None] + self._marked[pairs.right]
        values = count_products(x, y) / (either - count_products(x != 0, y != 0))
        again = pairs.only(self.sample.gaps_differ(pairs))
        if again.wanted.any():
            table = (self.sample.values, self.sample.present)
            values[again.wanted] = _mark_again(*table, *again.listed(), self.parameter)
        return values


@kernel
def _mark_again(values: Floats, present: Bools, left: Ints, right: Ints, cut: float) -> Floats:
    size = values.shape[1]
    results, x, y = np.empty(len(left)), np.empty(size, np.int8), np.empty(size, np.int8)
    for pair in range(len(left)):
        i, j = left[pair], right[pair]
        varied = _fill_marks(values[i], present[j], cut, x)
        varied &= _fill_marks(values[j], present[i], cut, y)
        agreement, either = 0, 0
        for row in range(size):
            agreement += x[row] * y[row]
            either += (x[row] | y[row]) != 0
        results[pair] = agreement / either if varied else np.nan
    return results


@kernel
def _fill_marks(series: Floats, keep: Bools, cut: float, marks: Marks) -> bool:
    """Mark the rows that `keep` allows with −1, 0 or 1; False if the series is constant there."""
    low, high = range_within(series, keep)
    scale = scale_to_one(max(abs(low), abs(high))) if low < high else 1.0
    # Moved by one of its own values first, a series with a large offset keeps its digits.
    n, total, _ = _moments(series, keep, scale, low * scale, 0.0)
    squares = _moments(series, keep, scale, low * scale, total / n)[2]
    bar = cut * math.sqrt(squares / n) if low < high else np.inf
    for row in range(len(series)):
        value = series[row] * scale
        marks[row] = (np.int8(value >= bar) - np.int8(value <= -bar)) * keep[row]
    return low < high


@kernel(fastmath={"reassoc"})
def _moments(
    series: Floats, keep: Bools, scale: float, shift: float, mean: float
) -> tuple[int, float, float]:
    n, total, squares = 0, 0.0, 0.0
    for row in range(len(series)):
        counts = keep[row] & (series[row] == series[row])
        value = _deviation(series[row], scale, shift, mean) if counts else 0.0
        n += counts
        total += value
        squares += value * value
    return n, total, squares


@kernel(fastmath=False)
def _deviation(value: float, scale: float, shift: float, mean: float) -> float:
    """Apart from its caller, so that these steps keep their order while its sums may not."""
    return value * scale - shift - mean
