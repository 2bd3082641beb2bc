"""The p-values that a formula gives, allowing for series that depend on their own past."""

import math
from functools import cached_property

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.pairs.lists.pair_list import PairList
from codep_cli.pairs.measures.blocks import as_correlation
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.series.standardise import average_ranks, series_blocks, unit_vectors
from codep_cli.series.unit_root import engle_granger_p


class PairTest:
    """Tests whether the two series of a pair are unrelated, at each of `n_lags` lags."""

    def __init__(
        self, values: Floats, measure: PairMeasure, n_lags: int, is_timed: bool, fitted_share: float
    ) -> None:
        """`is_timed` is whether the rows are known to be times, and not samples.

        Each coefficient that was removed from the series costs a row: `fitted_share` of them all.
        """
        self._free_share = 1 - fitted_share
        self._values, self.measure = values, measure
        self._n_lags, self._is_timed = n_lags, is_timed

    def p_values(self, pairs: PairList) -> Floats:
        """Both signs of a correlation count."""
        strength = evidence(self.measure, pairs.values)
        if self.measure.for_levels:
            return self._p_values(strength, math.nan)
        if self.measure.name == "kendall":
            strength = strength / np.sqrt(self._tie_factors[pairs.a] * self._tie_factors[pairs.b])
        rows = np.empty(len(strength))
        a, b, shared = map(np.array, (pairs.a, pairs.b, pairs.shared))
        _fill_effective_rows(self._memories, a, b, shared, rows)
        return self._p_values(strength, rows * self._free_share)

    def least_evidence(self, p: float) -> float:
        """No pair with less has this p-value, however many rows it shares."""
        levels = (
            np.linspace(-1, 19, 201) if self.measure.for_levels else np.linspace(0, 1, 201) ** 2
        )
        too_weak = levels[self._p_values(levels, self._values.shape[1]) > p]
        return float(too_weak.max(initial=-np.inf))

    @np.errstate(divide="ignore", invalid="ignore")
    def _p_values(self, strength: Floats, rows: Floats | float) -> Floats:
        from scipy.special import ndtr, stdtr

        if self.measure.for_levels:
            return engle_granger_p(-strength)
        if self.measure.name == "kendall":
            p = 2 * ndtr(-strength * np.sqrt(9 * rows * (rows - 1) / (4 * rows + 10)))
        else:
            p = 2 * stdtr(rows - 2, -strength * np.sqrt((rows - 2) / (1 - strength * strength)))
        p = np.where((np.asarray(rows) <= 2) & (strength == strength), 1.0, p)
        # Šidák's bound, which holds however the lags' values are related.
        return -np.expm1(self._n_lags * np.log1p(-p)) if self._n_lags > 1 else p

    @cached_property
    def _memories(self) -> Floats:
        """Series × lags from 1: the autocorrelations, as far as the rows can tell them."""
        from scipy import fft

        n_rows = self._values.shape[1]
        reach = max(1, min(n_rows // 4, int(3 * math.sqrt(n_rows))))
        size, memories = fft.next_fast_len(n_rows + reach), np.empty((len(self._values), reach))
        for part in series_blocks(self._values):
            own = self._values[part]
            units = np.nan_to_num(
                unit_vectors(average_ranks(own) if self.measure.on_ranks else own)
            )
            memories[part] = fft.irfft(np.abs(fft.rfft(units, size)) ** 2, size)[:, 1 : reach + 1]
        if not self._is_timed:  # or cases and controls in turn would pass for a memory
            memories[memories[:, 0] <= 0] = 0
        return memories

    @cached_property
    def _tie_factors(self) -> Floats:
        """By how much each series' ties widen the variance of Kendall's tau-b."""
        factors = np.ones(len(self._values))
        for series, own in enumerate(self._values):
            counts = np.unique(own[own == own], return_counts=True)[1]
            if len(counts) > 1:
                shares = counts / counts.sum()
                untied = 1 + 1 / counts.sum()
                factors[series] = (1 - np.sum(shares**3)) / (1 - np.sum(shares**2)) / untied
        return np.maximum(factors, 1)


def evidence(measure: PairMeasure, values: Floats) -> Floats:
    """What a p-value falls with: the size of a correlation, or how far t is below 0."""
    return -values if measure.for_levels else np.minimum(np.abs(as_correlation(measure, values)), 1)


@scan_kernel(fastmath={"reassoc", "contract"})
def _fill_effective_rows(
    memories: Floats, a: Ints32, b: Ints32, shared: Ints32, rows: Floats
) -> None:
    """Bartlett's formula, or its value for two AR(1) series if that leaves fewer rows.

    Sample autocorrelations run low, and those at lag 1 are the ones that can be corrected.
    """
    for pair in range(len(a)):
        x, y, n, overlap = memories[a[pair]], memories[b[pair]], shared[pair], 0.0
        for lag in range(len(x)):
            overlap += x[lag] * y[lag]
        both = min(x[0] + (1 + 4 * x[0]) / n, 1) * min(y[0] + (1 + 4 * y[0]) / n, 1)
        rows[pair] = n / max(1, 1 + 2 * overlap, (1 + both) / (1 - min(both, 1)))
