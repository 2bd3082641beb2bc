"""`pairwise`: how two series are related, by any measures; and `optimal_bins`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.errors import DataError, UsageError, require_at_least
from codep_cli.keywords import public
from codep_cli.messages import counted, first_few, warn
from codep_cli.options.declaration import picked
from codep_cli.options.pairs import PairwiseOptions
from codep_cli.options.shared import SeriesOptions
from codep_cli.pairs.loading import load_for_pairs, pair_result
from codep_cli.pairs.measures.blocks import (
    block_bytes,
    p_value,
    preparation_bytes,
    rotation_offsets,
    score_pair,
)
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings, parse_bins
from codep_cli.pairs.measures.table import MEASURES, PairMeasure, parse_measures
from codep_cli.pairs.output import PairListener
from codep_cli.pairs.plots import save_pair_plot
from codep_cli.reading.formats.opening import is_path
from codep_cli.runtime.blocks import Progress, ignore_progress
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.series.bins import bins_for_one, bins_for_pairs
from codep_cli.series.diagnosis import diagnose, warn_of_spikes
from codep_cli.series.steps import PairSteps
from codep_cli.series.table import SeriesTable
from codep_cli.writing.atomic import check_targets
from codep_cli.writing.figures import DRAWING_BYTES, check_plot

_SCHEMA = {"measure": pl.String, "value": pl.Float64, "n": pl.Int64, "bins": pl.Int64}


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
        A row for each measure: `measure`, `value`, `n`, `bins` and, with `permutations`, `p_value`.
        A measure that is undefined is a `DataError`.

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
    measures = parse_measures(query.measure)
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
            whole, steps = load_for_pairs(sources, resources, reading, job)
        table, sample = _on_shared_rows(whole, steps)
        swayed = [measure for measure in measures if not measure.on_ranks]
        trending, spiky = diagnose(table, threads=resources.threads, outliers_matter=bool(swayed))
        if trending and query.permutations and not query.allow_levels:
            raise UsageError(
                "A p-value between trending series says little. Use --transform log-returns or "
                "diff, or insist with --allow-levels."
            )
        n = table.n_rows
        resources.require(size := scoring_bytes(n), "This pair")
        threads = max(1, min(resources.threads, resources.spare() // size))
        settings = ScorerSettings(
            parse_bins(query.bins, whole.n_rows), query.seed, threads, both_ways=False
        )
        values, bins = zip(*score_pair(sample, measures, settings), strict=True)
        for measure, value in zip(measures, values, strict=True):
            if np.isnan(value):
                raise DataError(
                    f"{table.source}: {measure.name} is undefined, as a series is "
                    f"{measure.undefined_if} on the {n:,} shared rows."
                )
        if spiky.any():
            warn_of_spikes([pair_result(table, swayed[0], settings)])
        labels = [measure.label for measure in measures]
        frame = pl.DataFrame([labels, values, [n] * len(measures), bins], _SCHEMA, orient="col")
        if query.permutations:
            p_values = _p_values(sample, measures, settings, query.permutations, progress)
            frame = frame.with_columns(p_value=pl.Series(p_values))
    if query.plot:
        with stopwatch.stage("Draw"):
            save_pair_plot(table, frame, query.plot)
    if listener:
        listener.stats = stopwatch.stats() | table.stats() | {"series": list(table.names)}
    return frame


def _on_shared_rows(table: SeriesTable, steps: PairSteps | None) -> tuple[SeriesTable, Sample]:
    if table.n_series != 2:
        found = f"{table.source} has {counted(table.n_series, 'series')}: {first_few(table.names)}"
        if table.n_series < 2:
            raise UsageError(f"pairwise needs two series, and {found}. Give a second file.")
        raise UsageError(
            f"pairwise needs two series, and {found}. Pick two with --columns X,Y, or use "
            "codep matrix for all pairs."
        )
    if steps:
        table = table.with_values(steps.values_of(np.array([0]), np.array([1])))
    sample = Sample(table.values)
    if not sample.complete.all():
        table = table.without_rows(~sample.present.all(axis=0), "a gap in either series")
        if table.n_rows >= 2:
            warn(table.omissions[-1].sentence())
            sample = Sample(table.values)
    x, y = table.names
    if table.n_rows < 2:
        shared = counted(table.n_rows, "row")
        raise DataError(
            f"{table.source}: {x!r} and {y!r} share {shared}, and a measure needs two."
            + table.resampling_advice()
        )
    for name, varied in zip(table.names, sample.varied, strict=True):
        if not varied:
            raise DataError(
                f"{table.source}: {name!r} is constant on the {table.n_rows:,} shared rows, so "
                "every measure is undefined."
            )
    return table, sample


def _p_values(
    sample: Sample,
    measures: Sequence[PairMeasure],
    settings: ScorerSettings,
    asked: int,
    progress: Progress,
) -> list[float]:
    offsets = rotation_offsets(sample.n_rows, asked, settings.seed)
    if len(offsets) < asked:
        warn(
            f"{sample.n_rows:,} rows allow only {counted(len(offsets), 'rotation')}, so no p-value "
            f"is below {1 / sample.n_rows:.2g}."
        )
    tested = [MEASURES.get(measure.tested_as or "", measure) for measure in measures]
    distinct, found = list(dict.fromkeys(tested)), dict[PairMeasure, float]()
    for measure in distinct:
        found[measure] = p_value(
            sample,
            measure,
            settings,
            offsets,
            lambda share: progress((len(found) + share) / len(distinct)),
        )
    return [found[measure] for measure in tested]
