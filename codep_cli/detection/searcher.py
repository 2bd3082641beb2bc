"""Runs the search of one split, with its surrogates and its warnings."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats, Ints32
from codep_cli.detection.advice import warn_of_hidden
from codep_cli.detection.doubts import tell_doubts
from codep_cli.detection.formatting import Findings, ResultFormatter, ResultLayout
from codep_cli.detection.parameters import parameters_of
from codep_cli.detection.query_spec import QuerySpec
from codep_cli.detection.refusal import TooManyResultsError, remedies_for
from codep_cli.errors import UsageError
from codep_cli.messages import counted, note, warn
from codep_cli.runtime.blocks import Progress, ignore_progress, ignore_step, one_blas_thread
from codep_cli.runtime.workers import Backend
from codep_cli.search.collecting import ResultOverflow, SearchControl
from codep_cli.search.engine import Search, search
from codep_cli.search.journal import job_of
from codep_cli.search.members import ExcludedPairs
from codep_cli.search.problem import Problem, SearchContext
from codep_cli.search.query import MOST_DEFAULT_BINS, Query
from codep_cli.search.records import Records
from codep_cli.search.scores.measure import fitted_to_search, measure_class
from codep_cli.search.significance import p_values, surrogate_bests
from codep_cli.search.walks import BOUNDING, LOADING, WRITING, two_figures
from codep_cli.series.diagnosis import LEADING, Diagnosis, diagnose, warn_of_spikes
from codep_cli.series.split import Split
from codep_cli.series.transforms import removes_components

DEFAULT_MAX_RESULTS = 50_000_000
_COUNTED_FOR_PREVIEW = 2_000_000  # past this many results, a preview estimates their number
_SURROGATES = "Search surrogates"
_NEARLY_ALL, _FEWEST_TO_DOUBT = 0.9, 19  # of the results; and of them and of the surrogates


class SearchListener:
    """Hooks for a caller, such as the command, that shows a search as it runs."""

    progress: Progress = staticmethod(ignore_progress)
    announce: Callable[[str], None] = staticmethod(ignore_step)  # gets the name of each step
    on_found: Callable[[pl.DataFrame], object] | None = None
    layout: ResultLayout = "lists"  # of the frames that `on_found` gets
    preview: int | None = None  # rather than refuse too many results, keep this many of the best


@dataclass(frozen=True)
class Searcher:
    """What stays the same from one split of a job's rows to the next."""

    sources: Sequence[Any]
    options: Mapping[str, Any]
    spec: QuerySpec
    context: SearchContext
    listener: SearchListener
    backend: Backend

    def diagnosis(self, split: Split) -> Diagnosis:
        """Tell of what makes these series mislead, and refuse p-values among trends."""
        traits, n_searched = self.spec.query.traits, split.searched.n_rows
        found = diagnose(split.searched, outliers_matter=not traits.on_ranks)
        if found.trends and "null" in self.options and not self.options.get("allow_levels"):
            raise UsageError(
                "A p-value among trending series says little. Use --transform log-returns or "
                "diff, or insist with --allow-levels."
            )
        is_uneven = split.held_out and abs(split.whole.n_rows - 2 * n_searched) > 1
        if is_uneven and not traits.standardises:
            note(
                f"{self.spec.query.measure} scores rise as rows get fewer. With as many rows held "
                "out as searched, the two scores can be compared."
            )
        return found

    def findings(
        self,
        split: Split,
        targets: Ints32 | None,
        excluded: ExcludedPairs | None,
        diagnosis: Diagnosis,
    ) -> Findings:
        table, stopwatch = split.searched, self.context.stopwatch
        query = self.spec.query_for(table.n_series, table.n_rows)
        if checkpoint := self.backend.checkpoint:
            # A search keeps the bins that it began with, whatever the default is by now.
            earlier = replace(query, bins=MOST_DEFAULT_BINS) if self.spec.chooses_bins else query
            if earlier != query and checkpoint.is_of(
                **job_of(table.values, earlier, targets, excluded)
            ):
                query = earlier
            checkpoint.claim(**job_of(table.values, query, targets, excluded))
        with stopwatch.stage(LOADING):
            measure_class(query)
        with one_blas_thread():
            with stopwatch.stage(BOUNDING):
                found, formatter, estimate = self._search(
                    split, query, targets, excluded, diagnosis.trends
                )
            with stopwatch.stage(WRITING):
                _warn_of_results(found, formatter, diagnosis.spiky)
            if "null" in self.options:
                with stopwatch.stage(_SURROGATES):
                    formatter.surrogate_bests = self._surrogates(found, split)
        parameters = parameters_of(self.sources, query, self.options)
        formatter.keep_only_scoring(many=len(found.results) > table.n_series)
        with one_blas_thread(), stopwatch.stage(WRITING):
            tell_doubts(found, formatter, split, self.options)
        return Findings.of(found, split, formatter, parameters, diagnosis.trends, estimate)

    def _search(
        self,
        split: Split,
        query: Query,
        targets: Ints32 | None,
        excluded: ExcludedPairs | None,
        trends: bool,
    ) -> tuple[Search, ResultFormatter, int | None]:
        """With the estimated count, if there were too many results and the best were kept."""
        listener, backend, values = self.listener, self.backend, split.searched.values
        limit, estimate = self.options.get("max_results", DEFAULT_MAX_RESULTS), None
        formatter: Any = None

        def prepare_formatter(problem: Problem) -> None:
            nonlocal formatter
            holds_out = bool({"holdout", "window"} & set(self.options))
            formatter = ResultFormatter(problem, split, holds_out=holds_out)

        def report(records: Records) -> None:
            if listener.on_found:
                listener.on_found(formatter(records, listener.layout))

        # A preview is another search, which the checkpoint is not for.
        previews = listener.preview and not backend.checkpoint
        progressive = self.options.get("progressive")
        unlimited = progressive or query.keeps_best
        control = SearchControl(
            (math.inf if unlimited else _COUNTED_FOR_PREVIEW) if previews else limit,
            self.options.get("time_limit", math.inf),
            listener.progress,
            report if progressive else None,
            listener.announce,
            backend,
            prepare_formatter,
        )
        resources = fitted_to_search(self.context.resources, values, query)
        context = self.context._replace(resources=resources)
        try:
            found = search(values, query, context, control, targets=targets, excluded=excluded)
        except ResultOverflow as overflow:
            if not previews:
                trending = split.searched if trends else None
                remedies = remedies_for(overflow.problem, limit, trending, split.transforms)
                raise TooManyResultsError(overflow.estimate, limit, remedies) from None
            found = Search(overflow.problem.asking(top_k=listener.preview), control).run()
            estimate = two_figures(overflow.estimate)
        if not found.complete:
            onward = " The same command will go on from there." if backend.checkpoint else ""
            warn(f"--time-limit stopped the search, so the results are partial.{onward}")
        return found, formatter, estimate

    def _surrogates(self, found: Search, split: Split) -> Floats:
        """The best score in each. With no results there is nothing to test."""
        if not (found.complete and len(found.results)):
            return np.empty(0)
        asked, spent = self.options["null"], self.context.stopwatch.seconds[BOUNDING]
        left = self.options.get("time_limit", math.inf) - spent
        self.listener.announce("Searching surrogates")
        control = SearchControl(
            time_limit=left, progress=self.listener.progress, backend=self.backend
        )
        bests = surrogate_bests(found, split, asked, control)
        if len(bests) < asked:
            found.complete = False
            done = counted(len(bests), "surrogate")
            warn(f"--time-limit stopped --null, so the p-values rest on {done} of {asked:,}.")
        elif not removes_components(split.transforms):
            _doubt_p_values(found, bests)
        return bests


def _warn_of_results(found: Search, formatter: ResultFormatter, spiky: Bools) -> None:
    if spiky.any():
        warn_of_spikes(formatter.to_check(next(found.results.batches(LEADING)), spiky))
    if found.complete:
        warn_of_hidden(found, formatter.relations)


def _doubt_p_values(found: Search, bests: Floats) -> None:
    p = p_values(next(found.results.batches(1 << 20))["score"], bests)
    if min(len(p), len(bests)) >= _FEWEST_TO_DOUBT and (
        np.mean(p < 1.5 / (1 + len(bests))) >= _NEARLY_ALL
    ):
        warn(
            "Nearly every result has the smallest p-value. The likely cause is a factor that most "
            "series share: --transform residual:mean or --confounds takes it out."
        )
