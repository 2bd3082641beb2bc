"""Read and transform series whose gaps stay, for measures that use each pair's shared rows."""

from collections.abc import Sequence
from typing import Any

from codep_cli.reading.options import ReadOptions
from codep_cli.reading.series import read_series
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import parse_transforms, transformed

_COPIES_TO_TRANSFORM = 2


def load_series(
    sources: Sequence[Any],
    transform: str | Sequence[str] | None,
    resources: Resources,
    options: ReadOptions,
) -> SeriesTable:
    transforms = parse_transforms(transform)
    table = read_series(sources, resources, keep_empty=True, **options)
    table.warn_of_omissions()
    if transforms:
        resources.require(_COPIES_TO_TRANSFORM * table.values.nbytes, "--transform")
    table = transformed(table, transforms, over_time=True)
    return transformed(table, transforms, over_time=False)
