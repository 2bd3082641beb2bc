"""`detect`: every small group of series that tracks another."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Unpack

import numpy as np

from codep_cli.detection.parameters import read_parameters, suited_to
from codep_cli.detection.query_spec import QuerySpec
from codep_cli.detection.result import Detection
from codep_cli.detection.searcher import Searcher, SearchListener
from codep_cli.detection.walk_forward import walk_forward
from codep_cli.errors import DataError, UsageError, choose, require_at_least
from codep_cli.jit import loading_seconds
from codep_cli.keywords import public
from codep_cli.options.declaration import flag_of
from codep_cli.options.search import DetectOptions
from codep_cli.reading.confounds import confound_files, read_with_covariates
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.table.time_selection import rows_within
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.runtime.workers import BackendSpec
from codep_cli.search.cluster_walk import TREE_BYTES_PER_PAIR
from codep_cli.search.problem import SearchContext
from codep_cli.search.scores.measure import search_bytes
from codep_cli.search.significance import SURROGATE_COPIES
from codep_cli.search.walks import LOADING, READING, STAGES
from codep_cli.series.flatness import warn_of_flat
from codep_cli.series.gaps import FEWEST_ROWS, Preparation, block_of
from codep_cli.series.residuals import COPIES_TO_FIT
from codep_cli.series.split import Split
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import parse_transforms
from codep_cli.series.windows import Windows
from codep_cli.writing.atomic import check_targets

_ONLY_AT_THE_END = "no result is known to be kept until the search ends"
# Options that exclude each other, and why.
_CLASHES = {
    ("progressive", "null"): "no p-value is known until the searches end",
    ("progressive", "per_target"): _ONLY_AT_THE_END,
    ("progressive", "distinct"): _ONLY_AT_THE_END,
    ("progressive", "max_per_series"): _ONLY_AT_THE_END,
    ("window", "holdout"): "each window's results are scored on the --step rows after it",
    ("window", "progressive"): "the windows are written together",
    ("window", "checkpoint"): "that holds one search. --from and --to cut a long job into parts",
}


class DetectListener(SearchListener):
    """The hooks of a search, and one for the start of the job."""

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
        self.windows = Windows.of(self.options)
        self._preparation = Preparation(
            parse_transforms(get("transform")),
            get("missing", "auto"),
            get("n_vectors"),
            get("n_dimensions"),
            get("partition", 0),
            keeps_gaps=self.windows is not None,
        )
        if "holdout" in self.options:
            self.options["holdout"] = _share_or_time(get("holdout"))
        self._strategy = choose(
            "--strategy", get("strategy", "auto"), ("auto", "clusters", "anchors")
        )
        self._resources = Resources.of(get("threads"), get("memory"))
        self._resources.plan(self._peak_bytes)
        self.backend_spec = BackendSpec(get("scheduler"), get("checkpoint"))
        self.progressive = bool(get("progressive"))
        require_at_least("--max-results", get("max_results"), 1)
        require_at_least("--null", get("null"), 1)
        require_at_least("--seed", get("seed"), 0)
        if not 0 < get("time_limit", 1) < math.inf:
            raise UsageError("--time-limit takes seconds, above 0.")
        if self.progressive and self.spec.query.top_k:
            raise UsageError(
                "--progressive needs --tau without --top-k: no result is known to be among the "
                "best until the search ends."
            )
        for (one, other), reason in _CLASHES.items():
            if get(one) and get(other):
                raise UsageError(f"{flag_of(one)} cannot go with {flag_of(other)}: {reason}.")

    @property
    def files(self) -> list[str | None]:
        """Those that the job reads, which no output may replace."""
        inputs = [*self.sources, *map(self.options.get, ("groups", "positions", "params"))]
        paths = [os.fspath(each) for each in inputs if each is not None and is_path(each)]
        return [*paths, *confound_files(self.options)]

    @property
    def targets(self) -> list[str]:
        """The files that the job itself writes."""
        return [
            os.fspath(self.options[key]) for key in ("report", "checkpoint") if key in self.options
        ]

    def run(self, listener: DetectListener) -> Detection:
        stopwatch, resources, spec = Stopwatch(*STAGES), self._resources, self.spec
        stopwatch.set_aside(LOADING, loading_seconds)
        context = SearchContext(resources, stopwatch, self._strategy, self.options.get("seed", 0))
        with ExitStack() as job, self.backend_spec.opened(resources) as backend:
            searcher = Searcher(self.sources, self.options, spec, context, listener, backend)
            with stopwatch.stage(READING):
                table, transforms = self._read(), self._preparation.transforms
                split = None if self.windows else self._split(table)
                table = split.searched if split else table
                targets, excluded = spec.targets(table), spec.excluded_pairs(table, resources)
                table.warn_now_and_last(job)
                diagnosis = split and searcher.diagnosis(split)
            if split and diagnosis:
                return Detection(searcher.findings(split, targets, excluded, diagnosis))
            assert self.windows is not None
            return walk_forward(searcher, table, transforms, self.windows, targets, excluded)

    def _peak_bytes(self, n_series: int, n_rows: int) -> float:
        """Hold-out rows and surrogates each have a measure of their own."""
        get = self.options.get
        n_series = min(n_series, get("n_vectors", n_series))
        one = search_bytes(self.spec.query, n_series, n_rows)
        size = one * (1 + bool(get("holdout")) + bool(get("null")))
        size += SURROGATE_COPIES * 8 * n_series * n_rows * bool(get("null"))
        return size + TREE_BYTES_PER_PAIR * n_series**2 * (self._strategy == "clusters")

    def _read(self) -> SeriesTable:
        options: Any = self.options
        table = read_with_covariates(self.sources, self._resources, options)
        if "max_flat" not in options:
            warn_of_flat(table)
        if (np.diff(table.positions) < 0).any():
            table = table.take_series(np.argsort(table.positions))
        copies = 1 + bool(self._preparation.transforms) + ("holdout" in options)
        copies += COPIES_TO_FIT * bool(table.covariates)
        self._resources.require(copies * table.values.nbytes, "Preparing the series")
        return self.spec.placed(block_of(table, self._preparation), self._resources)

    def _split(self, block: SeriesTable) -> Split:
        holdout = self.options.get("holdout")
        n_searched = block.n_rows - (0 if holdout is None else _n_held_out(block, holdout))
        split = Split.at(block, n_searched, self._preparation.transforms)
        if split.searched.n_series < 2:
            reason = split.searched.omissions[-1].reason
            raise DataError(f"{block.source}: fewer than two series vary; the rest are {reason}.")
        return split


def _share_or_time(holdout: Any) -> float | str:
    try:
        number = float(holdout)
    except (ValueError, TypeError):
        return str(holdout)
    if not (0 < number < 1 or re.fullmatch(r"[12]\d{3}(\.0)?", str(holdout))):
        raise UsageError(
            f"--holdout takes a share between 0 and 1, such as 0.3, or a date; not {number:g}."
        )
    return number if number < 1 else f"{number:.0f}"


def _n_held_out(block: SeriesTable, holdout: float | str) -> int:
    if isinstance(holdout, float):
        later = round(holdout * block.n_rows)
    elif block.index.dtype.kind != "M":
        raise UsageError(f"{block.source} has no dates, so --holdout takes a share, such as 0.3.")
    else:
        later = int(np.count_nonzero(rows_within(block, "--holdout", start=holdout)))
    if min(later, block.n_rows - later) < FEWEST_ROWS:
        raise DataError(
            f"{block.source}: --holdout {holdout} splits the rows into {block.n_rows - later:,} "
            f"to search and {later:,} to hold out, and each part needs {FEWEST_ROWS} or more."
        )
    return later
