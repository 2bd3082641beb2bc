"""`pairwise`: how two series are related, by any measures; and `optimal_bins`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import compress
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats
from codep_cli.errors import DataError, UsageError, require_at_least
from codep_cli.keywords import public
from codep_cli.messages import counted, first_few, warn
from codep_cli.options.declaration import picked
from codep_cli.options.pairs import PairwiseOptions
from codep_cli.options.shared import SeriesOptions
from codep_cli.pairs.loading import (
    PairSeries,
    diagnosed,
    pair_result,
    prepared_for_pairs,
    read_for_pairs,
)
from codep_cli.pairs.measures.blocks import block_bytes, preparation_bytes
from codep_cli.pairs.measures.lagged import at_lag, lags_for, rows_left_by
from codep_cli.pairs.measures.scorer import ScorerSettings, parse_bins
from codep_cli.pairs.measures.table import PairMeasure, parse_measures
from codep_cli.pairs.output import PairListener
from codep_cli.pairs.pair_plot import save_pair_plot, save_score_plot
from codep_cli.pairs.pair_scores import PairScores
from codep_cli.pairs.rotations import dependence
from codep_cli.reading.formats.opening import is_path
from codep_cli.runtime.blocks import Progress, ignore_progress
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.series.bins import bins_for_one, bins_for_pairs
from codep_cli.series.diagnosis import warn_of_spikes
from codep_cli.series.standardise import is_constant
from codep_cli.series.table import SeriesTable
from codep_cli.series.windows import Windows
from codep_cli.writing.atomic import check_targets
from codep_cli.writing.figures import DRAWING_BYTES, check_plot


def optimal_bins(n: int, corr: float | None = None) -> int:
    """How many equal-width bins suit `n` rows of one series, or of two that correlate at `corr`.

    A correlation within 1e-4 of ±1 gets the count for one series.
    """
    require_at_least("n", n, 2)
    if corr is None:
        return bins_for_one(int(n))
    if not -1 <= corr <= 1:
        raise UsageError(f"corr takes a correlation, from -1 to 1; not {corr}.")
    return int(bins_for_pairs(np.array([n]), np.array([corr], np.float64))[0])


@dataclass(frozen=True)
class PairQuery:
    """Which measures and tests `pairwise` is asked for."""

    measure: str | Sequence[str] | None = None
    bins: str | int = "auto"
    permutations: int | None = None
    allow_levels: bool = False
    seed: int = 0
    plot: str | os.PathLike[str] | None = None


@public(PairwiseOptions)
def pairwise(
    *data: Any, listener: PairListener | None = None, **options: Unpack[PairwiseOptions]
) -> pl.DataFrame:
    """Tell how two series are related, linearly or not.

    Parameters
    ----------
    *data : frames, arrays or paths
        Two inputs with a series each, or one that holds both.
    {options}
    listener : PairListener, optional
        How the command shows progress and gets the stats.

    Returns
    -------
    polars.DataFrame
        A row for each window, measure and lag: `measure`, `value`, `n` and `bins`, and then `lag`,
        `p_value`, `hedge_ratio`, `half_life`, `from` and `to` where they apply. A measure that is
        undefined throughout is a `DataError`.

    Examples
    --------
    >>> pairwise([1, 2, 3, 4], [1, 4, 9, 16], measure="spearman")["value"].to_list()
    [1.0]
    """
    sources, query, reading = (
        data,
        PairQuery(**picked(options, PairQuery)),
        picked(options, SeriesOptions),
    )
    resources = Resources.of(options.get("threads"), options.get("memory"))
    progress = listener.progress if listener else ignore_progress
    measures = parse_measures(query.measure or ("pearson" if "lags" in options else None))
    lags, windows = lags_for(options.get("lags"), measures), Windows.of(options)
    require_at_least("--permutations", query.permutations, 1)
    require_at_least("--seed", query.seed, 0)
    parse_bins(query.bins, 2)
    if query.plot:
        check_plot(query.plot)
        check_targets(
            [os.fspath(query.plot)], [os.fspath(each) for each in sources if is_path(each)]
        )

    def scoring_bytes(n: int) -> int:
        size = max(preparation_bytes(each, 2, n) + block_bytes(each, 2, n) for each in measures)
        return max(size, DRAWING_BYTES if query.plot else 0)

    resources.plan(lambda _, n_rows: scoring_bytes(n_rows))
    stopwatch = Stopwatch("Read", "Score")
    with ExitStack() as job, stopwatch.stage("Score"):
        with stopwatch.stage("Read"):
            series = prepared_for_pairs(
                read_for_pairs(sources, resources, reading, job), options, resources.threads
            )
        whole, table = _with_and_without_gaps(series)
        trending, spiky = diagnosed(series, table, measures, resources.threads)
        if trending and query.permutations and not query.allow_levels:
            raise UsageError(
                "A p-value between trending series says little. Use --transform log-returns or "
                "diff, or insist with --allow-levels."
            )
        scored = whole if lags else table  # a lag counts rows, so the gaps keep their places
        resources.require(size := scoring_bytes(scored.n_rows), "This pair")
        threads = max(1, min(resources.threads, resources.spare() // size))
        n_rows = windows.size if windows else scored.n_rows
        rows_left_by(lags, n_rows, table.source)
        bins = parse_bins(query.bins, n_rows if windows else whole.n_rows)
        settings = ScorerSettings(bins, query.seed, threads, both_ways=False)
        if len(lags) < 2 and n_rows <= (query.permutations or 0):
            warn(
                f"{n_rows:,} rows allow only {counted(n_rows - 1, 'rotation')}, so no p-value is "
                f"below {1 / n_rows:.2g}."
            )
        scores = PairScores(measures, lags, settings, query.permutations)
        if windows:
            frame = _in_windows(series, whole, scored, scores, windows, progress)
        else:
            frame = scores.frame(scores.of_windows(lambda _: scored.values, 1, progress))
        _check_defined(frame, measures, table)
        if spiky.any():
            swayed = next(each for each in measures if not (each.on_ranks or each.for_levels))
            warn_of_spikes([pair_result(_at_best_lag(frame, swayed, scored), swayed, settings)])
    if query.plot:
        with stopwatch.stage("Draw"):
            if lags or windows:
                save_score_plot(scored, frame, windows, query.plot)
            else:
                save_pair_plot(table, frame, query.plot)
    if listener:
        listener.stats = stopwatch.stats() | table.stats() | {"series": list(table.names)}
    return frame


def _with_and_without_gaps(series: PairSeries) -> tuple[SeriesTable, SeriesTable]:
    """The pair on all rows, and on those that it shares."""
    table = series.table
    if table.n_series != 2:
        found = f"{table.source} has {counted(table.n_series, 'series')}: {first_few(table.names)}"
        if table.n_series < 2:
            raise UsageError(f"pairwise needs two series, and {found}. Give a second file.")
        raise UsageError(
            f"pairwise needs two series, and {found}. Pick two with --columns X,Y, or use "
            "codep matrix for all pairs."
        )
    whole = series.two(0, 1)
    table = whole.without_rows(_gaps(whole), "a gap in either series")
    x, y = table.names
    if table.n_rows < 2:
        shared = counted(table.n_rows, "row")
        raise DataError(
            f"{table.source}: {x!r} and {y!r} share {shared}, and a measure needs two."
            + table.resampling_advice()
        )
    if table is not whole:
        warn(table.omissions[-1].sentence())
    for name in compress(table.names, is_constant(table.values)):
        raise DataError(
            f"{table.source}: {name!r} is constant on the {table.n_rows:,} shared rows, so "
            "every measure is undefined."
        )
    return whole, table


def _gaps(two: SeriesTable) -> Bools:
    return np.isnan(two.values[0]) | np.isnan(two.values[1])


def _in_windows(
    series: PairSeries,
    whole: SeriesTable,
    scored: SeriesTable,
    scores: PairScores,
    windows: Windows,
    progress: Progress,
) -> pl.DataFrame:
    from codep_cli.pairs.windows import window_bounds

    runs = windows.over(scored.n_rows, scored.source)
    if series.refits:
        places = np.arange(whole.n_rows) if scored is whole else np.flatnonzero(~_gaps(whole))

        def pair_in(window: int) -> Floats:
            rows = places[runs[window]]
            two = series.window(slice(int(rows[0]), int(rows[-1]) + 1)).two(0, 1)
            return two.values[:, rows - rows[0]]

        found = scores.of_windows(pair_in, len(runs), progress)
    else:
        found = scores.rolling(scored.values, windows, len(runs), progress)
    owners = np.arange(len(runs)).repeat(len(scores.measures) * (len(scores.lags) or 1))
    return scores.frame(found).hstack(window_bounds(scored, runs)[owners])


def _check_defined(
    frame: pl.DataFrame, measures: Sequence[PairMeasure], table: SeriesTable
) -> None:
    for measure in measures if frame.get_column("value").has_nulls() else ():
        values = frame.filter(measure=measure.label)["value"]
        cause = f"{measure.name} is undefined, as a series is {measure.undefined_if}"
        if values.null_count() == len(values):
            where = "rows of each score" if len(values) > 1 else f"{table.n_rows:,} shared rows"
            raise DataError(f"{table.source}: {cause} on the {where}.")
        if values.has_nulls():
            warn(f"In {values.null_count():,} of {len(values):,} rows, {cause} there.")


def _at_best_lag(frame: pl.DataFrame, measure: PairMeasure, two: SeriesTable) -> SeriesTable:
    if "lag" in frame.columns:
        own = frame.filter(measure=measure.label).drop_nulls("value")
        two = at_lag(two, own["lag"][int(dependence(measure, own["value"].to_numpy()).argmax())])
    return two.take_rows(~_gaps(two))
