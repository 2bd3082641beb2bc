"""`detect`: every small group of series that tracks another."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.api.detection import Detection, Framer
from codep_cli.api.parameters import parameters_of, read_parameters
from codep_cli.api.question import QueryOptions, Question
from codep_cli.api.refusal import TooManyResultsError, remedies_for
from codep_cli.errors import UsageError, choose, require_at_least, suggest
from codep_cli.jit import loading_seconds
from codep_cli.messages import warn
from codep_cli.reading.options import ReadOptions
from codep_cli.reading.series import read_series
from codep_cli.scheduling.blocks import Progress, ignore_progress, one_blas_thread
from codep_cli.scheduling.resources import Resources
from codep_cli.scheduling.stopwatch import Stopwatch
from codep_cli.search.census import two_figures
from codep_cli.search.engine import OverflowOfResults, Search, Watch
from codep_cli.search.problem import Means, Problem
from codep_cli.search.scores.measure import measure_class, prepare_measure
from codep_cli.search.stats import BOUNDING, LOADING, PAIRWISE, READING, STAGES
from codep_cli.series.diagnosis import diagnose
from codep_cli.series.gaps import Preparation, complete_block
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import parse_transforms
from codep_cli.writing.search_results import Layout

DEFAULT_MAX_RESULTS = 50_000_000
_COUNTED_FOR_PREVIEW = 2_000_000  # past this many results, a preview estimates their number


class DetectOptions(QueryOptions, ReadOptions, total=False):
    signed: bool | None
    transform: str | Sequence[str] | None
    missing: str | None
    n_vectors: int | None
    n_dimensions: int | None
    partition: int | None
    strategy: str | None
    progressive: bool | Callable[[pl.DataFrame], object] | None
    time_limit: float | None
    max_results: int | None
    params: str | os.PathLike[str] | None
    seed: int | None
    threads: int | None
    memory: str | int | None


def detect(*data: Any, **options: Unpack[DetectOptions]) -> Detection:
    """Find the groups of series that score highest, or above a threshold, exactly.

    `data` is one or more frames, arrays (rows × series) or files. The keywords are the flags of
    `codep detect`. `progressive` may be a function, which gets each frame of new results.
    """
    report = options.get("progressive")
    return Job(data, options).run(Audience(on_found=report if callable(report) else None))


@dataclass(frozen=True)
class Audience:
    """Who is watching a job."""

    progress: Progress = ignore_progress
    on_found: Callable[[pl.DataFrame], object] | None = None
    layout: Layout = "lists"  # of the frames that `on_found` gets
    preview: int | None = None  # rather than refuse too many results, keep this many of the best


class Job:
    """A search whose options are settled and checked. Nothing is read until it runs."""

    def __init__(self, data: Sequence[Any], options: Mapping[str, Any]) -> None:
        for keyword in options.keys() - DetectOptions.__optional_keys__:
            hint = suggest(keyword, DetectOptions.__optional_keys__)
            raise UsageError(f"There is no option {keyword!r}.{hint}")
        given = {key: value for key, value in options.items() if value is not None}
        inputs, stored = read_parameters(given["params"]) if "params" in given else ([], {})
        self.sources, self.options = list(data) or inputs, stored | given
        get = self.options.get
        if not self.sources:
            raise UsageError("Give a file of series, or --params with an inputPath.")
        self.question = Question.of(self.options)
        self._preparation = Preparation(
            parse_transforms(get("transform")),
            get("missing", "auto"),
            get("n_vectors"),
            get("n_dimensions"),
            get("partition", 0),
        )
        self._strategy = choose(
            "--strategy", get("strategy", "auto"), ("auto", "clusters", "anchors")
        )
        self._resources = Resources.of(get("threads"), get("memory"))
        self._max_results = get("max_results", DEFAULT_MAX_RESULTS)
        self.progressive = bool(get("progressive"))
        require_at_least("--max-results", self._max_results, 1)
        require_at_least("--seed", get("seed"), 0)
        if not 0 < get("time_limit", 1) < math.inf:
            raise UsageError("--time-limit takes seconds, above 0.")
        if self.progressive and self.question.query.top_k:
            raise UsageError(
                "--progressive needs --tau without --top-k: no result is known to be among the "
                "best until the search ends."
            )

    def run(self, audience: Audience) -> Detection:
        query, stopwatch = self.question.query, Stopwatch(*STAGES)
        stopwatch.set_aside(LOADING, loading_seconds)
        with stopwatch.stage(READING):
            table = self._read()
            targets = self.question.targets(table)
            barring = self.question.barring(table, self._resources)
            table.warn_of_omissions()
            trends = diagnose(table, outliers_matter=query.measure != "spearman")
        with stopwatch.stage(LOADING):
            measure_class(query)
        with one_blas_thread():
            with stopwatch.stage(PAIRWISE):
                measure = prepare_measure(table.values, query, barring, self._resources)
            means = Means(self._resources, stopwatch, self._strategy, self.options.get("seed", 0))
            with stopwatch.stage(BOUNDING):
                return self._search(
                    Problem(measure, query, targets, means), table, trends, audience
                )

    def _read(self) -> SeriesTable:
        reading = {
            key: self.options[key] for key in self.options.keys() & ReadOptions.__optional_keys__
        }
        table = read_series(self.sources, self._resources, **reading)
        if (np.diff(table.positions) < 0).any():
            table = table.take_series(np.argsort(table.positions))
        copies = 1 + bool(self._preparation.transforms)
        self._resources.require(copies * table.values.nbytes, "Preparing the series")
        return complete_block(table, self._preparation)

    def _search(
        self, problem: Problem, table: SeriesTable, trends: bool, audience: Audience
    ) -> Detection:
        query, limit = problem.query, self._max_results
        parameters = parameters_of(self.sources, query, self.options)
        watch = Watch(limit, self.options.get("time_limit", math.inf), audience.progress)
        if self.progressive:
            framer, report = Framer(problem, table), audience.on_found
            watch = replace(
                watch, on_found=lambda records: report and report(framer(records, audience.layout))
            )
        if audience.preview:
            unlimited = self.progressive or query.top_k
            watch = replace(watch, max_results=math.inf if unlimited else _COUNTED_FOR_PREVIEW)
        estimate = None
        try:
            search = Search(problem, watch).run()
        except OverflowOfResults as overflow:
            if not audience.preview:
                remedies = remedies_for(problem, limit, self._detrended(table) if trends else None)
                raise TooManyResultsError(overflow.estimate, limit, remedies) from None
            best = replace(query, top_k=audience.preview)
            search = Search(
                Problem(problem.measure, best, problem.targets, problem.means), watch
            ).run()
            estimate = two_figures(overflow.estimate)
        if not search.complete:
            warn("--time-limit stopped the search, so the results are partial.")
        return Detection(search, table, parameters, estimate)

    def _detrended(self, table: SeriesTable) -> list[str]:
        transforms = self._preparation.transforms
        prices = not transforms and table.values.min() > 0
        return [*map(str, transforms), "log-returns" if prices else "diff"]
