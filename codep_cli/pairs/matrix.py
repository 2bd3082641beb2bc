"""`matrix`: one measure for every pair of series."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.arrays import Bools
from codep_cli.errors import UsageError
from codep_cli.keywords import public
from codep_cli.messages import counted, first_few, note, warn
from codep_cli.options.declaration import picked
from codep_cli.options.pairs import MatrixOptions
from codep_cli.options.shared import RunOptions, SeriesOptions
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.lists.against import Against, files_among, with_inputs_among
from codep_cli.pairs.lists.pair_list import PairList
from codep_cli.pairs.lists.ranking import Leaders
from codep_cli.pairs.loading import (
    PairSeries,
    diagnosed,
    pair_result,
    prepared_for_pairs,
    read_for_pairs,
)
from codep_cli.pairs.measures import blocks as cells
from codep_cli.pairs.measures.lagged import at_lag
from codep_cli.pairs.measures.scorer import Sample
from codep_cli.pairs.output import PairListener, PairSink, bytes_held, fitted, put_out, side_files
from codep_cli.pairs.scan import PairScan
from codep_cli.pairs.scoring import MatrixQuery, Scoring, arrange_series
from codep_cli.pairs.source import CellScorer
from codep_cli.reading.confounds import confound_files
from codep_cli.reading.formats.opening import is_path
from codep_cli.runtime.blocks import Progress
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.runtime.workers import BackendSpec
from codep_cli.series.bins import are_crowded
from codep_cli.series.diagnosis import LEADING, SpikeCheck, warn_of_spikes
from codep_cli.series.table import SeriesTable
from codep_cli.series.windows import Windows

_WRITING_BYTES = 100e6  # about the most that the blocks in waiting and their writer take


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
        A square, with a first column `name`. With `long`, `top_k`, `tau`, `against`, `fdr`, `lags`
        or `window`, the columns `a`, `b`, `value` and `n`, and then `lag`, `p_value`,
        `hedge_ratio`, `half_life`, `from` and `to` where they apply. With `neighbours`, `name`,
        `rank` and `neighbour` stand for `a` and `b`. With `clusters`, the columns are `name`,
        `cluster` and `silhouette`. An undefined value is null.

    Examples
    --------
    >>> matrix("fixtures/prices.csv", transform="log-returns", top_k=5).columns
    ['a', 'b', 'value', 'n']
    """
    listener = listener or PairListener()
    layout = PairLayout(**picked(options, PairLayout))
    if layout.square and ("lags" in options or "window" in options):
        layout = replace(layout, long=True)  # a square has no room for a lag or a date
    query, resources = MatrixQuery.of(options, layout), Resources.of(**picked(options, RunOptions))
    sources = with_inputs_among(layout.against_names, data)
    paths = [os.fsdecode(source) for source in sources if is_path(source)]
    paths += files_among(layout.against_names) + confound_files(options)
    sink = listener.sink(layout, resources, paths, [*side_files(layout), options.get("checkpoint")])
    listener.stats = _run(sources, query, layout, options, resources, sink, listener.progress)
    return listener.frame()


def _run(
    sources: Sequence[Any],
    query: MatrixQuery,
    layout: PairLayout,
    options: Mapping[str, Any],
    resources: Resources,
    sink: PairSink,
    progress: Progress,
) -> dict[str, Any]:
    """Hand the table to `sink`, in batches if it is a list, and return the stats."""
    measure, windows = query.measure, Windows.of(options)
    backend_spec = BackendSpec(options.get("scheduler"), options.get("checkpoint"))
    if windows and any(backend_spec):
        raise UsageError(
            "--window takes no --checkpoint or --scheduler. --from and --to split up a long job."
        )

    def peak_bytes(n_series: int, n_rows: int) -> float:
        size = cells.preparation_bytes(measure, n_series, n_rows) + _WRITING_BYTES
        side, has_distance = cells.block_side(measure, n_rows), bool(measure.clusters_on)
        size += cells.block_bytes(measure, n_series, n_rows)
        return size + bytes_held(n_series, side, layout, has_distance=has_distance)

    resources.plan(peak_bytes)
    with ExitStack() as job, backend_spec.opened(resources) as backend:
        stopwatch, checkpoint = Stopwatch("Read", "Prepare", "Score", "Write"), backend.checkpoint
        with stopwatch.stage("Read"):
            table = read_for_pairs(sources, resources, picked(options, SeriesOptions), job)
            if against := Against.of(layout.against_names, table.names, table.inputs):
                table = table.take_series(against.order)
            series = prepared_for_pairs(table, options, resources.threads)
        table = series.table
        # The first window stands for all, in what they take and in what is said of empty pairs.
        first = series
        if windows:
            rows = windows.over(table.n_rows, table.source)[0]
            first = replace(series, table=table.take_rows(rows))
        scoring = Scoring.of(first, query, layout)
        if checkpoint:
            scoring.claim(checkpoint, table, layout, against)
        with backend.worker_pool(scoring) as worker_pool:
            with stopwatch.stage("Prepare"):
                spiky = diagnosed(series, table, [measure], resources.threads).spiky
                if "vi" in scoring.measures:
                    _warn_of_crowded_bins(table, resources.threads)
                sample, prepared = Sample(table.values), dict[str, CellScorer]()
                places = {"against": against, "checkpoint": checkpoint, "worker_pool": worker_pool}
                source = scoring.source(first.table, sample, query, layout, prepared, **places)
                # The source tells what it needs before that memory is taken.
                more = 0 if worker_pool else scoring.bytes
                budget = fitted(resources, source, layout, sink, more)
                if not (worker_pool or windows):
                    prepared |= scoring.prepared(sample, budget.threads)
            leaders = Leaders(source, LEADING, layout.tau) if spiky.any() else None
            with stopwatch.stage("Score"):
                if windows:
                    from codep_cli.pairs.windows import WindowLists

                    scan = PairScan(source, (), budget.threads, progress)
                    arranged = WindowLists(series, query, layout, windows, scan, budget).arranged()
                else:
                    if leaders and not layout.cleans:
                        source = replace(source, observe=leaders.add)
                    arranged = arrange_series(source, measure, layout, budget, progress)
            pairs = put_out(arranged, layout, sink, stopwatch)
            if leaders:
                leading = leaders.first(layout.top_k).turned_to(query.lags)
                warn_of_spikes(_to_check(series, query, scoring, leading, spiky))
    _tell_what_was_kept(pairs)
    constant = list(compress(table.names, ~sample.varied))
    asked = {"measure": measure.label, "minRows": scoring.min_rows, "constant": constant}
    return stopwatch.stats() | table.stats() | asked | pairs


def _tell_what_was_kept(stats: Mapping[str, Any]) -> None:
    if "nEigenvaluesKept" in stats:
        note(f"--denoise kept {counted(stats['nEigenvaluesKept'], 'eigenvalue')} above the noise.")
    if "nDiscoveries" in stats:
        note(f"{stats['nDiscoveries']:,} of {counted(stats['nPairs'], 'pair')} pass --fdr.")


def _to_check(
    series: PairSeries, query: MatrixQuery, scoring: Scoring, pairs: PairList, spiky: Bools
) -> Iterator[SpikeCheck]:
    """Those pairs that have a series with a spike, on their own rows."""
    for at in np.flatnonzero(spiky[pairs.a] | spiky[pairs.b]):
        two = series.two(int(pairs.a[at]), int(pairs.b[at]))
        two = at_lag(two, 0 if pairs.lags is None else int(pairs.lags[at]))
        two = two.take_rows(~np.isnan(two.values[0]) & ~np.isnan(two.values[1]))
        yield pair_result(two, query.measure, scoring.settings)


def _warn_of_crowded_bins(table: SeriesTable, threads: int) -> None:
    names = list(compress(table.names, are_crowded(table.values, threads)))
    if len(names) > 1:
        warn(
            f"{counted(len(names), 'series')} have nearly all their rows in one bin, so vi puts "
            f"them close together, related or not: {first_few(names)}. Use --measure nvi."
        )
