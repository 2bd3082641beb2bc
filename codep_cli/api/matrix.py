"""`matrix`: one measure for every pair of series."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, Unpack, cast

import polars as pl

from codep_cli.api.loading import load_series
from codep_cli.api.pair_output import Collected, Sink, fitted, put_out, side_files
from codep_cli.errors import DataError, UsageError, require_at_least
from codep_cli.measures import matrix as cells
from codep_cli.measures.scorer import Sample, Settings, parse_bins
from codep_cli.measures.table import MEASURES, Measure, parse_measure
from codep_cli.messages import counted, first_few, warn
from codep_cli.pairs.layout import Layout, LayoutOptions
from codep_cli.pairs.source import PairSource
from codep_cli.reading.options import ReadOptions
from codep_cli.scheduling.blocks import Progress, ignore_progress
from codep_cli.scheduling.resources import Resources
from codep_cli.scheduling.stopwatch import Stopwatch
from codep_cli.series.diagnosis import diagnose
from codep_cli.writing.atomic import check_targets


class MatrixOptions(LayoutOptions, ReadOptions, total=False):
    pass


@dataclass(frozen=True)
class MatrixQuery:
    measure: str = "angular"
    transform: str | Sequence[str] | None = None
    bins: str | int = "auto"
    min_rows: int | None = None
    seed: int = 0


def matrix(
    *data: Any,
    measure: str = "angular",
    transform: str | Sequence[str] | None = None,
    bins: str | int = "auto",
    min_rows: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Unpack[MatrixOptions],
) -> pl.DataFrame:
    """Score every pair of series in frames, arrays (rows × series) or files.

    The result is a square, with a first column `name`. With `long`, `top_k`, `tau` or `against` it
    has the columns `a`, `b`, `value` and `n`. An undefined value is null. The keywords are the
    flags of `codep matrix`; `linkage` and `plot` name files to write.
    """
    reading: dict[str, Any] = dict(options)
    layout = Layout(**{key: reading.pop(key) for key in options if key in Layout.__annotations__})
    paths = [os.fspath(source) for source in data if isinstance(source, str | os.PathLike)]
    check_targets(side_files(layout), paths)
    query, resources = (
        MatrixQuery(measure, transform, bins, min_rows, seed),
        Resources.of(threads, memory),
    )
    collected = Collected(layout)
    run_matrix(data, query, layout, cast(ReadOptions, reading), resources, collected.sink)
    return collected.frame()


def run_matrix(
    sources: Sequence[Any],
    query: MatrixQuery,
    layout: Layout,
    reading: ReadOptions,
    resources: Resources,
    sink: Sink,
    progress: Progress = ignore_progress,
) -> dict[str, Any]:
    """Hand the table to `sink`, in batches if it is a list, and return the stats."""
    measure = parse_measure(query.measure)
    require_at_least("--min-rows", query.min_rows, 2)
    require_at_least("--seed", query.seed, 0)
    parse_bins(query.bins, 2)
    if layout.tau is not None and not measure.low <= layout.tau <= max(measure.high, 1):
        span = f"{measure.low:g} to {measure.high:.3g}"
        raise UsageError(f"--tau {layout.tau:g} is outside the range of {measure.name}, {span}.")
    watch = Stopwatch("Read", "Prepare", "Score", "Write")
    with watch.stage("Read"):
        table = load_series(sources, query.transform, resources, reading)
    if table.n_series < 2:
        raise DataError(
            f"{table.source}: a matrix needs two series, and there is {table.n_series}."
        )
    min_rows = query.min_rows or cells.usual_min_rows(table.n_rows)
    with watch.stage("Prepare"):
        diagnose(table, threads=resources.threads, outliers_matter=not measure.on_ranks)
        sample = Sample(table.values)

        def source_of(measure: Measure) -> PairSource:
            other = MEASURES.get(measure.clusters_on or "")
            return PairSource(
                table.names,
                measure.label,
                lambda rows, columns: matrices[measure].cells(rows, columns),
                cells.block_side(measure, table.n_rows),
                cells.block_bytes(measure, table.n_series, table.n_rows),
                largest_first=measure.kind != "distance",
                signed=measure.kind == "correlation",
                distance=source_of(other) if other else partial(cells.as_distance, measure),
                min_shared=min_rows,
                undefined_when=f" where a series is {measure.undefined_if} on the shared rows",
            )

        source = source_of(measure)
        used = [measure]
        if measure.clusters_on and layout.needs_tree:
            used.append(MEASURES[measure.clusters_on])
        more = sum(cells.preparation_bytes(each, *table.values.shape) for each in used)
        resources = fitted(resources, source, layout, sink, more)
        settings = Settings(parse_bins(query.bins, table.n_rows), query.seed, resources.threads)
        matrices = {each: cells.MeasureMatrix(sample, each, settings, min_rows) for each in used}
    flat = list(compress(table.names, ~sample.varied))
    if flat:
        count = counted(len(flat), "series")
        warn(f"The cells of {count} are empty (constant, or all gaps): {first_few(flat)}.")
    stats = put_out(source, layout, sink, resources, progress, watch)
    asked = {"measure": measure.label, "minRows": min_rows, "constant": flat}
    return watch.stats() | table.stats() | asked | stats
