"""Read and transform series whose gaps stay, for measures that use each pair's shared rows."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codep_cli.messages import warn
from codep_cli.options.shared import ReadOptions, SeriesOptions
from codep_cli.pairs.measures.blocks import score_pair
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.reading.confounds import read_with_covariates
from codep_cli.reading.names import words_in
from codep_cli.reading.series import read_series
from codep_cli.runtime.resources import Resources
from codep_cli.series.diagnosis import Diagnosis, SpikeCheck, diagnose
from codep_cli.series.flatness import warn_of_flat
from codep_cli.series.residuals import COPIES_TO_FIT
from codep_cli.series.steps import PairSteps, transformed_for_pairs
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import Transform, look_back, parse_transforms, transformed

_COPIES_TO_TRANSFORM = 2


@dataclass(frozen=True)
class PairSeries:
    """Series that are ready to be scored: each transformed alone, and how a pair may differ."""

    table: SeriesTable
    steps: PairSteps | None
    transforms: Sequence[Transform]
    spans_gaps: bool  # whether a step over time may
    levels: SeriesTable | None = None  # as they were read; kept for windows

    @classmethod
    def of(
        cls, levels: SeriesTable, transforms: Sequence[Transform], spans_gaps: bool, threads: int
    ) -> "PairSeries":
        if spans_gaps:
            return cls(*transformed_for_pairs(levels, transforms, threads), transforms, True)
        return cls(_row_by_row(levels, transforms), None, transforms, False)

    @property
    def refits(self) -> bool:
        """Whether a window has a fit or a scale of its own. A cycle takes all rows to tell."""
        is_fitted = bool(self.table.covariates) or not all(x.over_time for x in self.transforms)
        has_cycle = any(transform.name.startswith("anomaly") for transform in self.transforms)
        return is_fitted and not has_cycle

    def window(self, rows: slice) -> "PairSeries":
        """These rows of `table`, as a run on them alone would give them."""
        if not (self.steps or self.refits):
            return replace(self, table=self.table.take_rows(rows))
        assert self.levels
        levels = self.levels.take_rows(slice(rows.start, rows.stop + look_back(self.transforms)))
        return self.of(levels, self.transforms, self.spans_gaps, 1)

    def two(self, a: int, b: int) -> SeriesTable:
        """A pair as it is scored, still with its gaps."""
        is_whole = (a, b, self.table.n_series) == (0, 1, 2)
        table = self.table if is_whole else self.table.take_series(np.array([a, b]))
        if self.steps:
            return table.with_values(self.steps.values_of(np.array([a]), np.array([b])))
        return table


def read_for_pairs(
    sources: Sequence[Any], resources: Resources, options: SeriesOptions, job: ExitStack
) -> SeriesTable:
    """Lesser omissions are told when `job` ends."""
    transforms = parse_transforms(options.get("transform"))
    table = read_with_covariates(
        sources, resources, options, keep_empty=True, whole_panel=_names_two(options)
    )
    table.warn_now_and_last(job)
    if "max_flat" not in options:
        warn_of_flat(table)
    _require_room(table, transforms, resources)
    return table


def prepared_for_pairs(levels: SeriesTable, options: Mapping[str, Any], threads: int) -> PairSeries:
    """Under lags no step spans a gap, or it would overlap the other series' earlier steps."""
    transforms = parse_transforms(options.get("transform"))
    series = PairSeries.of(levels, transforms, "lags" not in options, threads)
    return replace(series, levels=levels) if "window" in options else series


def load_series(
    sources: Sequence[Any],
    transform: str | Sequence[str] | None,
    resources: Resources,
    options: ReadOptions,
) -> SeriesTable:
    """With a gap for each step that would span one, so that a row means the same in all series."""
    transforms = parse_transforms(transform)
    table = read_series(sources, resources, keep_empty=True, **options)
    table.warn_of_omissions()
    _require_room(table, transforms, resources)
    return _row_by_row(table, transforms)


def _row_by_row(table: SeriesTable, transforms: Sequence[Transform]) -> SeriesTable:
    return transformed(transformed(table, transforms, over_time=True), transforms, over_time=False)


def diagnosed(
    series: PairSeries, table: SeriesTable, measures: Sequence[PairMeasure], threads: int
) -> Diagnosis:
    """Tell of what misleads these measures. `table` has the rows that are scored."""
    if look_back(series.transforms) and any(measure.for_levels for measure in measures):
        warn(
            "cointegration is for levels: the spread of any two series of moves reverts. Use "
            "--transform log, or none."
        )
    if not (for_moves := [measure for measure in measures if not measure.for_levels]):
        return Diagnosis(False, np.zeros(table.n_series, np.bool_))
    outliers_matter = not all(measure.on_ranks for measure in for_moves)
    return diagnose(table, threads=threads, outliers_matter=outliers_matter)


def pair_result(table: SeriesTable, measure: PairMeasure, settings: ScorerSettings) -> SpikeCheck:
    """Two series without gaps, for `warn_of_spikes`."""
    return SpikeCheck(
        " ~ ".join(table.names),
        table,
        lambda values: score_pair(Sample(values), [measure], settings)[0].value,
    )


def _names_two(options: SeriesOptions) -> bool:
    """Two series are too few to give components, so those come from the whole input."""
    words = words_in(options.get("columns"))
    return len(words) == 2 and not set("*?[") & set("".join(words))


def _require_room(
    table: SeriesTable, transforms: Sequence[Transform], resources: Resources
) -> None:
    if transforms or table.covariates:
        copies = _COPIES_TO_TRANSFORM + COPIES_TO_FIT * bool(table.covariates)
        resources.require(copies * table.values.nbytes, "--transform")
