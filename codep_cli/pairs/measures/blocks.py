"""Applies a measure to any block of a table's pairs, or several to one pair."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.pairs.measures.scorer import (
    PairBatch,
    Sample,
    ScorerSettings,
    scorer_class,
    within_range,
)
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.runtime.blocks import one_blas_thread
from codep_cli.series.steps import PairSteps

USUAL_MIN_ROWS = 30

AS_CLOSE = 1e-12  # values that differ by less only differ by rounding


class MeasureMatrix:
    """Scores any block of the pairs of a table's series.

    A cell depends on the data and its block alone, so blocks may run anywhere, in any order.
    """

    def __init__(
        self,
        sample: Sample,
        measure: PairMeasure,
        settings: ScorerSettings,
        min_rows: int,
        steps: PairSteps | None,
    ) -> None:
        self._sample, self._measure, self._min_rows, self._steps = sample, measure, min_rows, steps
        self._scorer = scorer_class(measure)(sample, measure, settings)
        self._usable = self._scorer.defined & (sample.counts >= min_rows)

    def cells(self, rows: slice, columns: slice) -> tuple[Floats, Ints32]:
        """The values and the shared rows of two runs of series that are the same or disjoint.

        Of a run against itself, only the diagonal and the cells above it are filled.
        """
        shared = self._sample.shared_rows(rows, columns)
        usable = np.tile(self._usable[columns], (len(shared), 1))
        usable[~self._usable[rows]] = False
        pairs = PairBatch(rows, columns, shared, usable)
        if self._steps:
            shared = np.array(shared, order="C")
            if (patched := self._steps.patched(rows, columns, shared)).any():
                pairs = PairBatch(rows, columns, shared, usable, self._steps, patched)
                usable |= patched  # a series that is constant alone may vary on a pair's steps
        if self._sample.has_gaps(rows, columns):
            usable &= shared >= self._min_rows
        known = self._measure.diagonal
        wanted = np.triu(usable, 0 if known is None else 1) if rows == columns else usable
        values = self._scorer.bounded(pairs._replace(wanted=wanted))
        if rows == columns and known is not None:
            np.fill_diagonal(values, known)
        if not usable.all():
            np.copyto(values, np.nan, where=~usable)
        return values, shared


def usual_min_rows(n_rows: int) -> int:
    return max(2, min(USUAL_MIN_ROWS, n_rows // 2))


def block_side(measure: PairMeasure, n_rows: int) -> int:
    """The series on each side of a block. Threads and memory play no part, so no bit moves."""
    return scorer_class(measure).block_side(n_rows)


def preparation_bytes(measure: PairMeasure, n_series: int, n_rows: int) -> int:
    """What the per-series work holds."""
    return scorer_class(measure).bytes_per_cell * n_series * n_rows


def patching_bytes(measure: PairMeasure, n_series: int, n_rows: int) -> int:
    """What a thread takes besides, where pairs have patches."""
    return 80 * min(n_series, block_side(measure, n_rows)) ** 2 + 200 * max(n_rows, 1 << 15)


def lagging_bytes(measure: PairMeasure, n_series: int, n_rows: int) -> int:
    """What a thread takes besides, to prepare a block's series at each lag."""
    side = min(n_series, block_side(measure, n_rows))
    return 60 * side * side + 2 * side * n_rows * (10 + scorer_class(measure).bytes_per_cell)


def block_bytes(measure: PairMeasure, n_series: int, n_rows: int) -> int:
    """The most that one thread takes, to score a block or to sort a batch of series."""
    side = min(n_series, block_side(measure, n_rows))
    return max(120 * side * side + (18 * side + 64) * n_rows, min(24 * n_series * n_rows, 12 << 20))


def as_distance(measure: PairMeasure, values: Floats) -> Floats:
    """The distance to cluster on, for a measure without a `clusters_on`."""
    if measure.kind == "distance":
        return values
    if measure.kind == "correlation":
        return np.sqrt((1 - values) / 2)
    if measure.kind == "statistic":
        from codep_cli.series.unit_root import engle_granger_p

        return engle_granger_p(values)
    return np.sqrt(1 - np.maximum(values, 0))


def as_correlation(measure: PairMeasure, values: Floats) -> Floats:
    """The correlation behind the values; only its size, where a distance has lost the sign."""
    if measure.kind == "correlation":
        return values
    rest = 1 - 2 * values * values
    return np.sqrt(np.maximum(rest, 0)) if measure.name == "squared-angular" else rest


def closeness(measure: PairMeasure, values: Floats) -> Floats:
    """Larger for a pair that a ranking puts first."""
    return values if measure.largest_first else -values


class PairScore(NamedTuple):
    """One measure's value for a pair, with the bins that it used, if any."""

    value: float  # NaN if it is undefined
    bins: int | None


def score_pair(
    sample: Sample, measures: Sequence[PairMeasure], settings: ScorerSettings
) -> list[PairScore]:
    """The first of two series without gaps against the second."""
    first, second = slice(0, 1), slice(1, 2)
    pairs = PairBatch(first, second, sample.shared_rows(first, second), np.ones((1, 1), np.bool_))
    scores: dict[PairMeasure, PairScore] = {}
    with one_blas_thread(), np.errstate(divide="ignore", invalid="ignore"):
        for measure in measures:
            if measure not in scores:
                scorer = scorer_class(measure)(sample, measure, settings)
                kin = [other for other in measures if other.family == measure.family]
                bins = scorer.bins(pairs)
                for other, values in scorer.score_with_kin(pairs, kin).items():
                    value = within_range(other, values).item()
                    scores[other] = PairScore(value, None if bins is None else bins.item())
    return [scores[measure] for measure in measures]
