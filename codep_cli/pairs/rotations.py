"""`--permutations`: p-values for one pair, from its second series moved in time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.pairs.measures.blocks import AS_CLOSE, MeasureMatrix, PairScore, closeness
from codep_cli.pairs.measures.lagged import shifted
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.runtime.blocks import Progress, map_blocks, spans

_CELLS_PER_BLOCK = 1 << 18
_PIECES = 8


class Rotations:
    """Moves a series in ways that keep its dependence on its own past, as a shuffle would not.

    Among many lags, a plain rotation often brings the true lead to another of them. So with
    several lags, each rotation is also cut into a few pieces that change places.
    """

    def __init__(self, n_rows: int, n_lags: int, asked: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._pieces: Ints | None = None
        if n_lags == 1:
            self._offsets = 1 + random.choice(n_rows - 1, min(asked, n_rows - 1), replace=False)
        else:
            self._offsets = random.integers(n_rows, size=asked)
            self._pieces = random.permuted(np.tile(np.arange(_PIECES), (asked, 1)), axis=1)

    def __len__(self) -> int:
        return len(self._offsets)

    def of(self, series: Floats, part: slice) -> Floats:
        moved = np.array([np.roll(series, offset) for offset in self._offsets[part]])
        if self._pieces is not None:
            for own, order in zip(moved, self._pieces[part], strict=True):
                pieces = np.array_split(own, _PIECES)
                own[:] = np.concatenate([pieces[at] for at in order])
        return moved


def p_values(
    pair: Floats,
    lags: Sequence[int],
    scores: Sequence[PairScore],
    measure: PairMeasure,
    settings: ScorerSettings,
    rotations: Rotations,
    progress: Progress,
) -> Floats:
    """For the score at each lag: the share of rotations that are as dependent at any lag.

    The pair itself counts as one.
    """
    observed = dependence(measure, np.array([score.value for score in scores]))

    def count(part: slice) -> Ints:
        moved = rotations.of(pair[1], part)
        strongest = np.full(len(moved), -np.inf)
        for lag, (value, bins) in zip(lags, scores, strict=True):
            if not np.isnan(value):
                sample, fixed = (
                    Sample(shifted(pair[:1], moved, lag)),
                    replace(settings, bins=bins, threads=1),
                )
                scorer = MeasureMatrix(sample, measure, fixed, 2, None)
                values = scorer.cells(slice(0, 1), slice(1, sample.n_series))[0]
                np.fmax(strongest, dependence(measure, values[0]), out=strongest)
        return np.count_nonzero(strongest >= observed[:, None] - AS_CLOSE, axis=1)

    parts, total = spans(len(rotations), _CELLS_PER_BLOCK // pair.shape[1]), np.ones(len(lags))
    for part, found in zip(parts, map_blocks(count, parts, settings.threads), strict=True):
        total += found
        progress(part.stop / len(rotations))
    return np.where(np.isnan(observed), np.nan, total / (1 + len(rotations)))


def dependence(measure: PairMeasure, values: Floats) -> Floats:
    """A correlation counts by its size."""
    return np.abs(values) if measure.kind == "correlation" else closeness(measure, values)
