"""Scores one pair by several measures, at each lag and in each window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from codep_cli.arrays import Floats
from codep_cli.pairs.measures.blocks import PairScore, score_pair
from codep_cli.pairs.measures.lagged import shifted
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings
from codep_cli.pairs.measures.table import MEASURES, PairMeasure
from codep_cli.pairs.rotations import Rotations, p_values
from codep_cli.pairs.scan import part_of
from codep_cli.runtime.blocks import Progress, ignore_progress
from codep_cli.series.windows import Windows

_FIELDS = "value", "n", "bins", "p_value", "hedge_ratio", "half_life"
_VALUE, _N, _P = 0, 1, 3
_WHOLE_NUMBERS = "n", "bins"


@dataclass(frozen=True)
class PairScores:
    """What is asked of a pair. Results are arrays of windows × measures × lags × fields."""

    measures: Sequence[PairMeasure]
    lags: Sequence[int]  # none unless they were asked for
    settings: ScorerSettings
    permutations: int | None

    def of_windows(
        self, pair_in: Callable[[int], Floats], count: int, progress: Progress
    ) -> Floats:
        """`pair_in` gives the two series in each of `count` windows."""
        found = self._empty(count)
        for done, own in enumerate(found):
            self._fill(own, pair_in(done), part_of(progress, done, count))
            progress((done + 1) / count)
        return found

    def rolling(self, pair: Floats, windows: Windows, count: int, progress: Progress) -> Floats:
        """As `of_windows`, for runs of the rows of one pair. Some measures are then quicker."""
        from codep_cli.pairs.measures.rolling import can_roll, rolled, window_batches

        def pair_in(window: int) -> Floats:
            return pair[:, window * windows.step :][:, : windows.size]

        rolls = [
            can_roll(each, 1, windows) and not (self.permutations or self.lags)
            for each in self.measures
        ]
        found, sides = self._empty(count), (np.array([0]), np.array([1]))
        for at in np.flatnonzero(rolls).tolist():
            for batch in window_batches(count, 2, 1, windows):
                values, shared = rolled(pair, windows, batch, sides, self.measures[at])
                found[batch, at, :, _VALUE], found[batch, at, :, _N] = values, shared
        if rest := [at for at, is_done in enumerate(rolls) if not is_done]:
            others = replace(self, measures=[self.measures[at] for at in rest])
            found[:, rest] = others.of_windows(pair_in, count, progress)
        return found

    def frame(self, found: Floats) -> pl.DataFrame:
        """A row for each window, measure and lag."""
        has_levels = any(measure.for_levels for measure in self.measures)
        n_fields = len(_FIELDS) if has_levels else _P + bool(self.permutations)
        labels = [measure.label for measure in self.measures for _ in self.lags or [0]]
        columns = [pl.Series("measure", labels * len(found), pl.String)]
        for name, own in zip(_FIELDS[:n_fields], found.reshape(-1, len(_FIELDS)).T, strict=False):
            column = pl.Series(name, own, nan_to_null=True)
            columns.append(column.cast(pl.Int64) if name in _WHOLE_NUMBERS else column)
        if self.lags:
            lags = np.tile(self.lags, len(found) * len(self.measures))
            columns.insert(1 + _P, pl.Series("lag", lags))
        return pl.DataFrame(columns)

    def _empty(self, count: int) -> Floats:
        return np.full((count, len(self.measures), len(self.lags) or 1, len(_FIELDS)), np.nan)

    def _fill(self, found: Floats, pair: Floats, progress: Progress) -> None:
        lags, scores = self.lags or [0], list[list[PairScore]]()
        for place, lag in enumerate(lags):
            own = shifted(pair[:1], pair[1:], lag) if lag else pair
            if not (sample := Sample(own)).complete.all():
                own = own.compress(sample.present.all(axis=0), 1)
                sample = Sample(own) if own.size else sample
            scores.append([PairScore(np.nan, None)] * len(self.measures))
            if own.size and sample.varied.all():
                scores[-1] = score_pair(sample, self.measures, self.settings)
            found[:, place, :_P] = [
                (value, own.shape[1], bins or np.nan) for value, bins in scores[-1]
            ]
        for measure, own in zip(self.measures, found[:, 0], strict=True):
            if measure.for_levels and not np.isnan(own[_VALUE]):
                own[_P:] = _of_spread(pair, measure, own[_VALUE])
        if self.permutations:
            self._fill_p_values(found, pair, scores, progress)

    def _fill_p_values(
        self, found: Floats, pair: Floats, scores: list[list[PairScore]], progress: Progress
    ) -> None:
        assert self.permutations
        lags, settings = self.lags or [0], self.settings
        rotations = Rotations(pair.shape[1], len(lags), self.permutations, settings.seed)
        kin: dict[PairMeasure, list[int]] = {}
        for at, measure in enumerate(self.measures):
            if not (measure.for_levels or np.isnan(found[at, :, _VALUE]).all()):
                kin.setdefault(MEASURES.get(measure.tested_as or "", measure), []).append(at)
        for done, (tested, places) in enumerate(kin.items()):
            own = [at_lag[places[0]] for at_lag in scores]
            if tested != self.measures[places[0]]:
                alone = replace(self, measures=[tested], permutations=None)
                values = alone.of_windows(lambda _: pair, 1, ignore_progress)[0, 0, :, _VALUE]
                own = [PairScore(value, None) for value in values]
            tell = part_of(progress, done, len(kin))
            found[places, :, _P] = p_values(pair, lags, own, tested, settings, rotations, tell)


def _of_spread(pair: Floats, measure: PairMeasure, t: float) -> list[float]:
    """The p-value, the hedge ratio and the half-life."""
    from codep_cli.pairs.measures.cointegration import hedges
    from codep_cli.series.unit_root import engle_granger_p

    first, second = np.arange(2, dtype=np.int32)[:, None]
    columns = engle_granger_p(np.array([t])), *hedges(pair, None, measure, first, second).values()
    return [column.item() for column in columns]
