"""Read and transform series whose gaps stay, for measures that use each pair's shared rows."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from codep_cli.options.shared import ReadOptions, SeriesOptions
from codep_cli.pairs.measures.blocks import score_pair
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.reading.confounds import read_with_covariates
from codep_cli.reading.names import words_in
from codep_cli.reading.series import read_series
from codep_cli.runtime.resources import Resources
from codep_cli.series.diagnosis import SpikeCheck
from codep_cli.series.residuals import COPIES_TO_FIT
from codep_cli.series.steps import PairSteps, transformed_for_pairs
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import Transform, parse_transforms, transformed

_COPIES_TO_TRANSFORM = 2


def load_for_pairs(
    sources: Sequence[Any],
    resources: Resources,
    options: SeriesOptions,
    job: ExitStack,
) -> tuple[SeriesTable, PairSteps | None]:
    """As `transformed_for_pairs` gives them. Lesser omissions are told when `job` ends."""
    transforms = parse_transforms(options.get("transform"))
    table = read_with_covariates(
        sources, resources, options, keep_empty=True, whole_panel=_names_two(options)
    )
    table.warn_now_and_last(job)
    _require_room(table, transforms, resources)
    return transformed_for_pairs(table, transforms, resources.threads)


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
    return transformed(transformed(table, transforms, over_time=True), transforms, over_time=False)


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
