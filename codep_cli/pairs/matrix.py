"""`matrix`: one measure for every pair of series."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats
from codep_cli.errors import DataError, UsageError, require_at_least
from codep_cli.keywords import public
from codep_cli.messages import counted, first_few, warn
from codep_cli.options.declaration import picked
from codep_cli.options.pairs import LayoutOptions, MatrixOptions
from codep_cli.options.shared import SeriesOptions
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.loading import load_for_pairs, pair_result
from codep_cli.pairs.measures import blocks as cells
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings, parse_bins
from codep_cli.pairs.measures.table import MEASURES, PairMeasure, parse_measure
from codep_cli.pairs.output import PairListener, PairSink, bytes_held, fitted, put_out, side_files
from codep_cli.pairs.ranking import Leaders
from codep_cli.pairs.scan import PairList
from codep_cli.pairs.source import CellScorer, PairSource
from codep_cli.reading.formats.opening import is_path
from codep_cli.runtime.blocks import Progress
from codep_cli.runtime.checkpoint import Checkpoint, fingerprint
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.runtime.workers import BackendSpec, WorkerPool
from codep_cli.series.bins import are_crowded
from codep_cli.series.diagnosis import LEADING, SpikeCheck, diagnose, warn_of_spikes
from codep_cli.series.steps import PairSteps
from codep_cli.series.table import SeriesTable

_WRITING_BYTES = 100e6  # about the most that the blocks in waiting and their writer take


@dataclass(frozen=True)
class MatrixQuery:
    """Which measure a matrix is of, and how its series are prepared."""

    measure: str = "angular"
    bins: str | int = "auto"
    min_rows: int | None = None
    seed: int = 0

    def checked_measure(self, tau: float | None) -> PairMeasure:
        """Refuses, before any file is read, what no data could answer."""
        measure = parse_measure(self.measure)
        require_at_least("--min-rows", self.min_rows, 2)
        require_at_least("--seed", self.seed, 0)
        parse_bins(self.bins, 2)
        if tau is not None and not measure.low <= tau <= max(measure.high, 1):
            span = f"{measure.low:g} to {measure.high:.3g}"
            raise UsageError(f"--tau {tau:g} is outside the range of {measure.name}, {span}.")
        return measure


@public(MatrixOptions)
def matrix(
    *data: Any, listener: PairListener | None = None, **options: Unpack[MatrixOptions]
) -> pl.DataFrame:
    """Score every pair of series: distances to cluster on, or the closest pairs.

    Parameters
    ----------
    *data : frames, arrays (rows × series), xarray objects or paths
        The series. Several inputs are joined on their dates.
    {options}
    listener : PairListener, optional
        How the command shows progress and writes the pairs as they come.

    Returns
    -------
    polars.DataFrame
        A square, with a first column `name`. With `long`, `top_k`, `tau` or `against`, the columns
        `a`, `b`, `value` and `n`. An undefined value is null.

    Examples
    --------
    >>> matrix("fixtures/prices.csv", transform="log-returns", top_k=5).columns
    ['a', 'b', 'value', 'n']
    """
    listener = listener or PairListener()
    get: Any = options.get
    layout = PairLayout(**picked(options, LayoutOptions))
    query = MatrixQuery(**picked(options, MatrixQuery))
    resources = Resources.of(get("threads"), get("memory"))
    paths = [os.fsdecode(source) for source in data if is_path(source)]
    sink = listener.sink(layout, resources, paths, [*side_files(layout), get("checkpoint")])
    reading, backend = (
        picked(options, SeriesOptions),
        BackendSpec(get("scheduler"), get("checkpoint")),
    )
    listener.stats = _run(data, query, layout, reading, resources, backend, sink, listener.progress)
    return listener.frame()


def _run(
    sources: Sequence[Any],
    query: MatrixQuery,
    layout: PairLayout,
    reading: SeriesOptions,
    resources: Resources,
    backend_spec: BackendSpec,
    sink: PairSink,
    progress: Progress,
) -> dict[str, Any]:
    """Hand the table to `sink`, in batches if it is a list, and return the stats."""
    measure = query.checked_measure(layout.tau)

    def peak_bytes(n_series: int, n_rows: int) -> float:
        size = cells.preparation_bytes(measure, n_series, n_rows) + _WRITING_BYTES
        side, has_distance = cells.block_side(measure, n_rows), bool(measure.clusters_on)
        size += cells.block_bytes(measure, n_series, n_rows)
        return size + bytes_held(n_series, side, layout, has_distance=has_distance)

    resources.plan(peak_bytes)
    with ExitStack() as job, backend_spec.opened(resources) as backend:
        stopwatch, checkpoint = Stopwatch("Read", "Prepare", "Score", "Write"), backend.checkpoint
        with stopwatch.stage("Read"):
            table, steps = load_for_pairs(sources, resources, reading, job)
        scoring = _Scoring.of(table, steps, measure, query, layout)
        if checkpoint:
            scoring.claim(checkpoint, table, layout)
        with backend.worker_pool(scoring) as worker_pool:
            with stopwatch.stage("Prepare"):
                spiky = diagnose(
                    table, threads=resources.threads, outliers_matter=not measure.on_ranks
                ).spiky
                if any(each.name == "vi" for each in scoring.measures):
                    _warn_of_crowded_bins(table, resources.threads)
                sample, prepared = Sample(table.values), dict[str, CellScorer]()
                source = _source(measure, table, sample, scoring, prepared, checkpoint, worker_pool)
                # The source tells what it needs before that memory is taken.
                budget = fitted(
                    resources, source, layout, sink, 0 if worker_pool else scoring.bytes
                )
                prepared |= {} if worker_pool else scoring.prepared(sample, budget.threads)
            leaders = Leaders(source, LEADING, layout.tau)
            source = replace(source, observe=leaders.add if spiky.any() else None)
            pairs = put_out(source, layout, sink, budget, progress, stopwatch)
            warn_of_spikes(_to_check(table, scoring, leaders.first(layout.top_k), spiky))
    constant = list(compress(table.names, ~sample.varied))
    asked = {"measure": measure.label, "minRows": scoring.min_rows, "constant": constant}
    return stopwatch.stats() | table.stats() | asked | pairs


def _to_check(
    table: SeriesTable, scoring: "_Scoring", pairs: PairList, spiky: Bools
) -> Iterator[SpikeCheck]:
    """Those pairs that have a series with a spike, on their own rows."""
    for series in np.c_[pairs.a, pairs.b][spiky[pairs.a] | spiky[pairs.b]].astype(np.int64):
        two = table.take_series(series)
        if scoring.steps:
            two = two.with_values(scoring.steps.values_of(series[:1], series[1:]))
        two = two.take_rows(~np.isnan(two.values[0]) & ~np.isnan(two.values[1]))
        yield pair_result(two, scoring.measures[0], scoring.settings)


def _warn_of_crowded_bins(table: SeriesTable, threads: int) -> None:
    names = list(compress(table.names, are_crowded(table.values, threads)))
    if len(names) > 1:
        warn(
            f"{counted(len(names), 'series')} have nearly all their rows in one bin, so vi puts "
            f"them close together, related or not: {first_few(names)}. Use --measure nvi."
        )


@dataclass(frozen=True)
class _Scoring:
    """What it takes to score blocks, here or on a worker."""

    values: Floats
    steps: PairSteps | None
    measures: list[PairMeasure]  # the one asked for, then any other that its tree needs
    settings: ScorerSettings
    min_rows: int

    @classmethod
    def of(
        cls,
        table: SeriesTable,
        steps: PairSteps | None,
        measure: PairMeasure,
        query: MatrixQuery,
        layout: PairLayout,
    ) -> "_Scoring":
        if table.n_series < 2:
            raise DataError(f"{table.source}: a matrix needs two series, and there is one.")
        used = [measure]
        if measure.clusters_on and layout.needs_tree:
            used.append(MEASURES[measure.clusters_on])
        settings = ScorerSettings(parse_bins(query.bins, table.n_rows), query.seed)
        return cls(
            table.values,
            steps,
            used,
            settings,
            query.min_rows or cells.usual_min_rows(table.n_rows),
        )

    def __call__(self, resources: Resources) -> dict[str, CellScorer]:
        resources.require(self.bytes, "Preparing the series")
        return self.prepared(Sample(self.values), resources.threads)

    @property
    def bytes(self) -> int:
        return sum(cells.preparation_bytes(each, *self.values.shape) for each in self.measures)

    def prepared(self, sample: Sample, threads: int) -> dict[str, CellScorer]:
        settings = replace(self.settings, threads=threads)
        return {
            each.label: cells.MeasureMatrix(sample, each, settings, self.min_rows, self.steps).cells
            for each in self.measures
        }

    def claim(self, checkpoint: Checkpoint, table: SeriesTable, layout: PairLayout) -> None:
        # A square and the lists that are cut from it share their blocks.
        cut = [None] * 3 if layout.needs_tree else [layout.top_k, layout.tau, layout.against]
        asked = self.measures[0].label, self.settings.bins, self.settings.seed, self.min_rows, cut
        data = fingerprint(list(table.names), table.values)
        if self.steps:
            data = fingerprint(data, self.steps.levels)
            # Releases up to 0.2.0 took no step across a gap, so their scores are of no use.
            former = fingerprint(list(table.names), self.steps.adjacent_only())
            checkpoint.start_again_if(command="matrix", query=fingerprint(*asked), data=former)
        checkpoint.claim(command="matrix", query=fingerprint(*asked), data=data)


def _source(
    measure: PairMeasure,
    table: SeriesTable,
    sample: Sample,
    scoring: _Scoring,
    prepared: Mapping[str, CellScorer],
    checkpoint: Checkpoint | None,
    worker_pool: WorkerPool | None,
) -> PairSource:
    saved_side = checkpoint.state.get("side") if checkpoint else None
    min_rows, shape = scoring.min_rows, table.values.shape
    short = sample.counts < min_rows

    def source_of(measure: PairMeasure) -> PairSource:
        other = MEASURES.get(measure.clusters_on or "")
        return PairSource(
            table.names,
            measure.label,
            lambda rows, columns: prepared[measure.label](rows, columns),
            saved_side or cells.block_side(measure, table.n_rows),
            cells.block_bytes(measure, *shape)
            + (cells.patching_bytes(measure, *shape) if scoring.steps else 0),
            largest_first=measure.kind != "distance",
            signed=measure.kind == "correlation",
            distance=source_of(other) if other else partial(cells.as_distance, measure),
            min_shared=min_rows,
            sharing_advice=table.resampling_advice()
            if 2 * sample.counts.max() <= table.n_rows
            else "",
            undefined_when=f" where a series is {measure.undefined_if} on the shared rows",
            too_short=list(compress(table.names, short)),
            never_defined=list(compress(table.names, ~sample.varied & ~short)),
            checkpoint=checkpoint,
            worker_pool=worker_pool,
        )

    return source_of(measure)
