"""`detect --window`: a search of each window, tested on the rows that follow it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Ints32
from codep_cli.detection.formatting import Findings, ResultLayout
from codep_cli.detection.result import Detection
from codep_cli.detection.searcher import DEFAULT_MAX_RESULTS, Searcher, SearchListener
from codep_cli.errors import DataError, UsageError
from codep_cli.jit import working_seconds
from codep_cli.messages import counted, first_few, held_warnings, warn
from codep_cli.search.members import ExcludedPairs
from codep_cli.search.walks import Tally
from codep_cli.series.diagnosis import Diagnosis
from codep_cli.series.split import Split
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import Transform
from codep_cli.series.windows import Windows

_BEYOND_JAVA = ("jump", "relation", "holdout_r2", "weights", "intercept", "r2")
_RECURRING = 100


def walk_forward(
    searcher: Searcher,
    block: SeriesTable,
    transforms: Sequence[Transform],
    windows: Windows,
    targets: Ints32 | None,
    excluded: ExcludedPairs | None,
) -> "WalkForward":
    """`block` may have gaps. A series takes part in each window that it fills and varies in."""
    every, options, began = (
        windows.over(block.n_rows, block.source),
        searcher.options,
        working_seconds(),
    )
    walk, diagnosis = WalkForward(block, options.get("time_limit")), None
    absent, told = np.zeros(block.n_series, bool), list[str]()
    searcher.listener.announce(f"Searching {counted(len(every), 'window')}")
    for number, rows in enumerate(every):
        left = options.get("time_limit", np.inf) - (working_seconds() - began)
        if left <= 0 and walk.has_windows:
            walk.is_complete = False
            warn(f"--time-limit stopped the search after {number:,} of {len(every):,} windows.")
            break
        split = _split(block, rows, windows.step, transforms)
        series = np.flatnonzero(np.isin(block.names, split.searched.names if split else ()))
        absent |= ~np.isin(np.arange(block.n_series), series)
        own = None if targets is None else np.flatnonzero(np.isin(series, targets)).astype(np.int32)
        if not split or len(series) < 2 or (own is not None and not len(own)):
            continue
        diagnosis = diagnosis or searcher.diagnosis(split)
        plain = Diagnosis(diagnosis.trends, np.zeros(len(series), bool))
        silent = replace(searcher, listener=SearchListener())
        with held_warnings() as warnings:
            found = _limited(silent, left).findings(
                split, own, excluded and excluded.among(series), plain
            )
        told += warnings
        walk.add(found, rows)
        if len(walk) > options.get("max_results", DEFAULT_MAX_RESULTS):
            raise UsageError("The windows have more results than --max-results. Give --top-k.")
        searcher.listener.progress((number + 1) / len(every))
    if not walk.has_windows:
        raise DataError(f"{block.source}: no window has two series that fill it and vary.")
    _warn_of_absences(block, absent)
    if told:
        warn(f"{told[0]} That is the first of {counted(len(told), 'such warning')} on the windows.")
    return walk


def _limited(searcher: Searcher, seconds: float) -> Searcher:
    if seconds == np.inf:
        return searcher
    return replace(searcher, options={**searcher.options, "time_limit": seconds})


def _split(
    block: SeriesTable, rows: slice, n_later: int, transforms: Sequence[Transform]
) -> Split | None:
    table, size = block.take_rows(slice(rows.start, rows.stop + n_later)), rows.stop - rows.start
    series = np.flatnonzero(~np.isnan(table.values[:, :size]).any(axis=1))
    return Split.at(table.take_series(series), size, transforms) if len(series) > 1 else None


def _warn_of_absences(block: SeriesTable, absent: Bools) -> None:
    if names := [block.names[at] for at in np.flatnonzero(absent)]:
        warn(
            f"Left {counted(len(names), 'series')} out of the windows in which they have a gap or "
            f"are constant: {first_few(names)}."
        )


class WalkForward(Detection):
    """The results of every window, in the order of time and then best first."""

    def __init__(self, block: SeriesTable, time_limit: float | None) -> None:
        self._as_given = {"timeLimit": time_limit} if time_limit else {}
        self.block, self.is_complete, self.estimated_count = block, True, None
        self._frames: dict[str, list[pl.DataFrame]] = {"flat": [], "lists": []}
        self._windows: list[dict[str, Any]] = []
        self._rows: list[slice] = []
        self._tally, self._n_candidates = Tally(), 0

    @property
    def has_windows(self) -> bool:
        return bool(self._windows)

    def add(self, findings: Findings, rows: slice) -> None:
        """Only the last window's findings are kept, as each has its own copy of the series."""
        ends = {"from": self.block.row_label(rows.start), "to": self.block.row_label(rows.stop - 1)}
        columns = {name: pl.lit(label) for name, label in ends.items()}
        for layout in ("flat", "lists"):
            frame = pl.concat(Detection(findings).batches(layout)).with_columns(**columns)
            findings.context.resources.require(int(frame.estimated_size()), "That many results")
            self._frames[layout].append(frame)
        sizes = {"nSeries": findings.split.searched.n_series, "nResults": len(frame)}
        self._windows.append(ends | sizes | _medians(frame))
        self._rows.append(rows)
        self._tally.add(findings.tally)
        self._n_candidates += findings.n_candidates
        self.is_complete &= findings.complete
        self._findings = replace(findings, tally=self._tally, n_candidates=self._n_candidates)
        self.parameters = findings.parameters | self._as_given

    def __len__(self) -> int:
        return sum(window["nResults"] for window in self._windows)

    @property
    def complete(self) -> bool:
        return self.is_complete

    @cached_property
    def recurring(self) -> pl.DataFrame:
        """Each relation with the number of windows that found it, and its mean scores there."""
        return (
            self.results.group_by("relation", maintain_order=True)
            .agg(windows=pl.len(), score=pl.mean("similarity"), holdout=pl.mean("holdout"))
            .sort("windows", "score", descending=True, maintain_order=True)
        )

    @property
    def stats(self) -> dict[str, Any]:
        of_the_last = self._findings.stats_of_checks().keys() - {"nSurrogates"}
        return {
            **{key: value for key, value in super().stats.items() if key not in of_the_last},
            **self.block.stats(),
            **_medians(self.results),
            "nRelations": len(self.recurring),
            "nRecurring": int((self.recurring["windows"] > 1).sum()),
            "windows": self._windows,
            "recurring": self.recurring.filter(pl.col("windows") > 1).head(_RECURRING).to_dicts(),
        }

    def head(self, count: int, layout: ResultLayout = "lists") -> pl.DataFrame:
        """The best of each window: so many in all, but at least one each."""
        each = max(1, count // len(self._windows))
        return pl.concat(frame.head(each) for frame in self.batches(layout))

    def batches(self, layout: ResultLayout = "lists") -> Iterator[pl.DataFrame]:
        if layout == "java":
            return (frame.drop(_BEYOND_JAVA, strict=False) for frame in self._frames["flat"])
        return iter(self._frames[layout])

    def save_report(self, file: str | os.PathLike[str]) -> None:
        """Write the page of `--report`, which sums up the windows."""
        from codep_cli.detection.report.windows import save_windows_page

        windows = list(zip(self._rows, self._frames["lists"], strict=True))
        last = replace(self._findings, parameters=self.parameters)
        save_windows_page(last, self.block, windows, self.complete, os.fspath(file))


def _medians(results: pl.DataFrame) -> dict[str, Any]:
    names = {"similarity": "medianScore", "holdout": "medianHoldout"}
    names |= {"holdout_r2": "medianHoldoutR2"} if "holdout_r2" in results else {}
    return {key: results[column].median() for column, key in names.items()}
