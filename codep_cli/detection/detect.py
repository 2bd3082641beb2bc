"""`detect`: every small group of series that tracks another."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.arrays import Floats
from codep_cli.detection.formatting import Findings, ResultFormatter, ResultLayout
from codep_cli.detection.parameters import parameters_of, read_parameters, suited_to
from codep_cli.detection.query_spec import QuerySpec
from codep_cli.detection.refusal import TooManyResultsError, remedies_for
from codep_cli.detection.result import Detection
from codep_cli.errors import UsageError, choose, require_at_least
from codep_cli.jit import loading_seconds
from codep_cli.keywords import public
from codep_cli.messages import counted, note, warn
from codep_cli.options.declaration import picked
from codep_cli.options.search import DetectOptions
from codep_cli.options.shared import AlignOptions
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.series import read_series
from codep_cli.runtime.blocks import Progress, ignore_progress, ignore_step, one_blas_thread
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.runtime.workers import Backend, BackendSpec
from codep_cli.search.cluster_walk import TREE_BYTES_PER_PAIR
from codep_cli.search.collecting import ResultOverflow, SearchControl
from codep_cli.search.engine import Search, search
from codep_cli.search.journal import claim
from codep_cli.search.problem import Problem, SearchContext
from codep_cli.search.records import Records
from codep_cli.search.rescoring import Rescorer
from codep_cli.search.scores.measure import (
    fitted_to_search,
    measure_class,
    search_bytes,
)
from codep_cli.search.significance import SURROGATE_COPIES, surrogate_bests
from codep_cli.search.walks import (
    BOUNDING,
    LOADING,
    READING,
    STAGES,
    WRITING,
    two_figures,
)
from codep_cli.series.diagnosis import LEADING, diagnose, warn_of_spikes
from codep_cli.series.gaps import Preparation, Split, split_block
from codep_cli.series.transforms import parse_transforms
from codep_cli.writing.atomic import check_targets

DEFAULT_MAX_RESULTS = 50_000_000
_COUNTED_FOR_PREVIEW = 2_000_000  # past this many results, a preview estimates their number
_SURROGATES = "Search surrogates"


class DetectListener:
    """Hooks for a caller, such as the command, that shows a search as it runs."""

    progress: Progress = staticmethod(ignore_progress)
    announce: Callable[[str], None] = staticmethod(ignore_step)  # gets the name of each step
    on_found: Callable[[pl.DataFrame], object] | None = None
    layout: ResultLayout = "lists"  # of the frames that `on_found` gets
    preview: int | None = None  # rather than refuse too many results, keep this many of the best

    def begin(self, job: "DetectJob") -> None:
        """Called once the options are settled, before anything is read."""
        check_targets(job.targets, job.files)
        if callable(on_found := job.options.get("progressive")):
            self.on_found = on_found


@public(DetectOptions)
def detect(
    *data: Any, listener: DetectListener | None = None, **options: Unpack[DetectOptions]
) -> Detection:
    """Find the groups of series that score highest, or above a threshold, exactly.

    Parameters
    ----------
    *data : frames, arrays (rows × series), xarray objects or paths
        The series. Several inputs are joined on their dates.
    {options}
    listener : DetectListener, optional
        How the command shows a search as it runs.

    Returns
    -------
    Detection
        Its `results` are a frame with a row for each group, best first.

    Notes
    -----
    `groups` and `positions` may be mappings from names. `progressive` may be a function, which gets
    each frame of new results.

    Examples
    --------
    >>> found = detect("fixtures/prices.csv", transform="log-returns", top_k=3, min_jump=0.05)
    >>> len(found.results)
    3
    """
    job, listener = DetectJob(data, options), listener or DetectListener()
    listener.begin(job)
    detection = job.run(listener)
    if report := options.get("report"):
        detection.save_report(report)
    return detection


class DetectJob:
    """A search whose options are settled and checked. Nothing is read until it runs."""

    def __init__(self, data: Sequence[Any], options: Mapping[str, Any]) -> None:
        given = dict(options)
        inputs, stored = (
            read_parameters(given["params"], needs_inputs=not data)
            if "params" in given
            else ([], {})
        )
        if "measure" in given and stored:
            stored = suited_to(given["measure"], stored)
        self.sources, self.options = list(data) or inputs, stored | given
        get = self.options.get
        if not self.sources:
            raise UsageError("Give a file of series, or --params with an inputPath.")
        self.spec = QuerySpec.of(self.options)
        self._preparation = Preparation(
            parse_transforms(get("transform")),
            get("missing", "auto"),
            get("n_vectors"),
            get("n_dimensions"),
            get("partition", 0),
            get("holdout"),
        )
        self._strategy = choose(
            "--strategy", get("strategy", "auto"), ("auto", "clusters", "anchors")
        )
        self._resources = Resources.of(get("threads"), get("memory"))
        self._resources.plan(self._peak_bytes)
        self.backend_spec = BackendSpec(get("scheduler"), get("checkpoint"))
        self._max_results = get("max_results", DEFAULT_MAX_RESULTS)
        self.progressive = bool(get("progressive"))
        require_at_least("--max-results", self._max_results, 1)
        require_at_least("--null", get("null"), 1)
        require_at_least("--seed", get("seed"), 0)
        if not 0 < get("time_limit", 1) < math.inf:
            raise UsageError("--time-limit takes seconds, above 0.")
        if self.progressive and self.spec.query.top_k:
            raise UsageError(
                "--progressive needs --tau without --top-k: no result is known to be among the "
                "best until the search ends."
            )
        if self.progressive and get("null"):
            raise UsageError(
                "--progressive cannot go with --null: no p-value is known until the searches end."
            )

    @property
    def files(self) -> list[str | None]:
        """Those that the job reads, which no output may replace."""
        inputs = [*self.sources, *map(self.options.get, ("groups", "positions", "params"))]
        return [os.fspath(each) for each in inputs if each is not None and is_path(each)]

    @property
    def targets(self) -> list[str]:
        """The files that the job itself writes."""
        return [
            os.fspath(self.options[key]) for key in ("report", "checkpoint") if key in self.options
        ]

    def run(self, listener: DetectListener) -> Detection:
        with ExitStack() as job, self.backend_spec.opened(self._resources) as backend:
            return self._run(listener, backend, job)

    def _run(self, listener: DetectListener, backend: Backend, job: ExitStack) -> Detection:
        query, stopwatch = self.spec.query, Stopwatch(*STAGES)
        stopwatch.set_aside(LOADING, loading_seconds)
        with stopwatch.stage(READING):
            split = self._read()
            table = split.searched
            self._resources = fitted_to_search(self._resources, table.values, query)
            targets = self.spec.targets(table)
            excluded_pairs = self.spec.excluded_pairs(table, self._resources)
            table.warn_now_and_last(job)
            trends, spiky = diagnose(table, outliers_matter=not query.traits.on_ranks)
        if trends and "null" in self.options and not self.options.get("allow_levels"):
            raise UsageError(
                "A p-value among trending series says little. Use --transform log-returns or "
                "diff, or insist with --allow-levels."
            )
        if backend.checkpoint:
            claim(backend.checkpoint, table.values, query, targets, excluded_pairs)
        with stopwatch.stage(LOADING):
            measure_class(query)
        context = SearchContext(
            self._resources, stopwatch, self._strategy, self.options.get("seed", 0)
        )
        start = partial(
            search, table.values, query, context, targets=targets, excluded=excluded_pairs
        )
        with one_blas_thread():
            with stopwatch.stage(BOUNDING):
                found, formatter, estimate = self._search(start, split, trends, listener, backend)
            if spiky.any():
                with stopwatch.stage(WRITING):
                    leaders = next(found.results.batches(LEADING))
                    warn_of_spikes(formatter.to_check(leaders, spiky))
            if "null" in self.options:
                with stopwatch.stage(_SURROGATES):
                    formatter.surrogate_bests = self._surrogates(found, listener, backend)
        parameters = parameters_of(self.sources, query, self.options)
        formatter.keep_only_scoring(many=len(found.results) > table.n_series)
        return Detection(Findings.of(found, split, formatter, parameters, trends, estimate))

    def _peak_bytes(self, n_series: int, n_rows: int) -> float:
        """Hold-out rows and surrogates each have a measure of their own."""
        get = self.options.get
        n_series = min(n_series, get("n_vectors", n_series))
        one = search_bytes(self.spec.query, n_series, n_rows)
        size = one * (1 + bool(get("holdout")) + bool(get("null")))
        size += SURROGATE_COPIES * 8 * n_series * n_rows * bool(get("null"))
        return size + TREE_BYTES_PER_PAIR * n_series**2 * (self._strategy == "clusters")

    def _read(self) -> Split:
        table = read_series(self.sources, self._resources, **picked(self.options, AlignOptions))
        table = self.spec.placed(table, self._resources)
        if (np.diff(table.positions) < 0).any():
            table = table.take_series(np.argsort(table.positions))
        copies = 1 + bool(self._preparation.transforms) + bool(self._preparation.holdout)
        self._resources.require(copies * table.values.nbytes, "Preparing the series")
        return split_block(table, self._preparation)

    def _holdout(self, split: Split) -> Rescorer | None:
        if not split.held_out:
            return None
        query, later = self.spec.query, split.on(split.held_out)
        if not query.traits.standardises and abs(later.n_rows - split.searched.n_rows) > 1:
            note(
                f"{query.measure} scores rise as rows get fewer. With --holdout 0.5, the "
                "searched and the held-out scores can be compared."
            )
        return Rescorer(later.values, query, self._resources)

    def _surrogates(self, found: Search, listener: DetectListener, backend: Backend) -> Floats:
        """The best score in each. With no results there is nothing to test."""
        if not (found.complete and len(found.results)):
            return np.empty(0)
        asked, spent = self.options["null"], found.problem.context.stopwatch.seconds[BOUNDING]
        left = self.options.get("time_limit", math.inf) - spent
        listener.announce("Searching surrogates")
        bests = surrogate_bests(
            found,
            asked,
            SearchControl(time_limit=left, progress=listener.progress, backend=backend),
        )
        if len(bests) < asked:
            found.complete = False
            done = counted(len(bests), "surrogate")
            warn(f"--time-limit stopped --null, so the p-values rest on {done} of {asked:,}.")
        return bests

    def _search(
        self,
        start: Callable[[SearchControl], Search],
        split: Split,
        trends: bool,
        listener: DetectListener,
        backend: Backend,
    ) -> tuple[Search, ResultFormatter, int | None]:
        """With the estimated count, if there were too many results and the best were kept."""
        limit, estimate = self._max_results, None
        formatter: Any = None

        def prepare_formatter(problem: Problem) -> None:
            nonlocal formatter
            formatter = ResultFormatter(problem, split.searched, self._holdout(split))

        def report(records: Records) -> None:
            if listener.on_found:
                listener.on_found(formatter(records, listener.layout))

        # A preview is another search, which the checkpoint is not for.
        previews = listener.preview and not backend.checkpoint
        unlimited = self.progressive or self.spec.query.top_k
        control = SearchControl(
            (math.inf if unlimited else _COUNTED_FOR_PREVIEW) if previews else limit,
            self.options.get("time_limit", math.inf),
            listener.progress,
            report if self.progressive else None,
            listener.announce,
            backend,
            prepare_formatter,
        )
        try:
            found = start(control)
        except ResultOverflow as overflow:
            if not previews:
                trending, transforms = (
                    split.searched if trends else None,
                    self._preparation.transforms,
                )
                remedies = remedies_for(overflow.problem, limit, trending, transforms)
                raise TooManyResultsError(overflow.estimate, limit, remedies) from None
            found = Search(overflow.problem.asking(top_k=listener.preview), control).run()
            estimate = two_figures(overflow.estimate)
        if not found.complete:
            onward = " The same command will go on from there." if backend.checkpoint else ""
            warn(f"--time-limit stopped the search, so the results are partial.{onward}")
        return found, formatter, estimate
