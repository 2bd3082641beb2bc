"""Any measures for one pair of series, with p-values from rotations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.measures.scorer import Pairs, Sample, Settings, family_of, within_range
from codep_cli.measures.table import Measure
from codep_cli.scheduling.blocks import Progress, map_blocks, one_blas_thread, spans

AS_DEPENDENT = 1e-12  # a rotation that falls short by less than this only differs by rounding
_CELLS_PER_BLOCK = 1 << 18


class Score(NamedTuple):
    value: float  # NaN if it is undefined
    bins: int | None


def score_pair(sample: Sample, measures: Sequence[Measure], settings: Settings) -> list[Score]:
    """The first of two series without gaps against the second."""
    pairs = _first_against_rest(sample)
    scores: dict[Measure, Score] = {}
    with one_blas_thread(), np.errstate(divide="ignore", invalid="ignore"):
        for measure in measures:
            if measure not in scores:
                scorer = family_of(measure)(sample, measure, settings)
                kin = [other for other in measures if other.family == measure.family]
                bins = scorer.bins(pairs)
                for other, values in scorer.score_with_kin(pairs, kin).items():
                    value = within_range(other, values).item()
                    scores[other] = Score(value, None if bins is None else bins.item())
    return [scores[measure] for measure in measures]


def rotation_offsets(n_rows: int, permutations: int, seed: int) -> Ints:
    """Distinct offsets from 1 to n − 1: as many as were asked for, or all."""
    count = min(permutations, n_rows - 1)
    return 1 + np.random.default_rng(seed).choice(n_rows - 1, count, replace=False)


def p_value(
    sample: Sample, measure: Measure, settings: Settings, offsets: Ints, progress: Progress
) -> float:
    """The share of rotations of the second series, itself included, that are as dependent.

    Unlike a shuffle, a rotation keeps each series' dependence on its own past.
    """
    observed, bins = score_pair(sample, [measure], settings)[0]
    fixed = replace(settings, bins=bins, threads=1)
    x, y = sample.values

    def count(part: slice) -> int:
        rotated = Sample(np.array([x, *(np.roll(y, offset) for offset in offsets[part])]))
        values = family_of(measure)(rotated, measure, fixed).bounded(_first_against_rest(rotated))
        bar = _dependence(measure, np.array(observed)) - AS_DEPENDENT
        return int(np.count_nonzero(_dependence(measure, values) >= bar))

    parts = spans(len(offsets), max(1, _CELLS_PER_BLOCK // sample.n_rows))
    total = 0
    for part, found in zip(parts, map_blocks(count, parts, settings.threads), strict=True):
        total += found
        progress(part.stop / len(offsets))
    return (1 + total) / (1 + len(offsets))


def _first_against_rest(sample: Sample) -> Pairs:
    first, rest = slice(0, 1), slice(1, sample.n_series)
    shared = sample.shared_rows(first, rest)
    return Pairs(first, rest, shared, np.ones(shared.shape, np.bool_))


def _dependence(measure: Measure, values: Floats) -> Floats:
    if measure.kind == "correlation":
        return np.abs(values)
    return -values if measure.kind == "distance" else values
