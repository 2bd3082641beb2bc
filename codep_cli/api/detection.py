"""What `detect` returns."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from codep_cli.scheduling.blocks import map_blocks
from codep_cli.search.engine import Search
from codep_cli.search.problem import Problem
from codep_cli.search.records import Records, rows_of
from codep_cli.search.stats import WRITING, counters
from codep_cli.series.table import SeriesTable
from codep_cli.writing.output_folder import save_folder
from codep_cli.writing.search_results import Layout, ResultFrames

_LARGEST_BATCH = 200_000
_COPIES_OF_A_BATCH = 40  # as columns, joined text and bytes, in the batches under way


class Framer:
    """Turns the records of one problem into frames, with the columns that need more scoring."""

    def __init__(self, problem: Problem, table: SeriesTable) -> None:
        self._problem = problem
        self._frames = ResultFrames(
            table.names, table.positions, problem.query.pattern, signed=problem.query.signed
        )
        self.row_bytes = problem.query.pattern.size * (24 + max(map(len, table.names)))

    def __call__(self, records: Records, layout: Layout) -> pl.DataFrame:
        jumps = None if layout == "java" else self._problem.judge.jumps(records)
        frame = self._frames.frame(records, layout, jumps)
        if layout != "lists" or not hasattr(self._problem.measure, "weights"):
            return frame
        pattern = self._problem.query.pattern
        weights = np.full((len(records), pattern.size), np.nan)
        for shape in self._problem.shapes:
            rows, groups = rows_of(records, shape, pattern)
            weights[rows, : shape.size] = self._problem.measure.weights(groups)
        columns = [pl.Series(column, nan_to_null=True) for column in weights.T]
        return frame.with_columns(weights=pl.concat_list(columns).list.drop_nulls())


class Detection:
    """The results of a search, best first, with its statistics and its parameters."""

    def __init__(
        self,
        search: Search,
        table: SeriesTable,
        parameters: dict[str, Any],
        estimated_count: int | None = None,
    ) -> None:
        self._search, self._framer, self._input = (
            search,
            Framer(search.problem, table),
            table.stats(),
        )
        self.parameters = parameters
        # Set when only the best of too many results were kept, as a preview.
        self.estimated_count = estimated_count

    def __len__(self) -> int:
        return len(self._search.results)

    def __repr__(self) -> str:
        return f"<Detection of {len(self):,} results{'' if self.complete else ', incomplete'}>"

    @property
    def complete(self) -> bool:
        """False if the time limit stopped the search."""
        return self._search.complete

    @cached_property
    def results(self) -> pl.DataFrame:
        return pl.concat(self.batches())

    @property
    def stats(self) -> dict[str, Any]:
        search, means = self._search, self._search.problem.means
        return {
            **means.stopwatch.stats(),
            **counters(search.tally, means.resources.threads),
            "nResults": self.estimated_count or len(self),
            "nResultsEstimated": self.estimated_count is not None,
            "nCandidates": _storable(search.problem.n_candidates),
            "complete": self.complete,
            "strategy": "+".join(sorted(search.strategies)) or "none",
            **self._input,
        }

    def head(self, count: int, layout: Layout = "lists") -> pl.DataFrame:
        """The best results."""
        return self._framer(next(self._search.results.batches(count)), layout)

    def batches(self, layout: Layout = "lists") -> Iterator[pl.DataFrame]:
        """The results in pieces, for when they are too many to hold as one frame."""
        means = self._search.problem.means
        room = means.resources.spare() // (_COPIES_OF_A_BATCH * self._framer.row_bytes)
        with means.stopwatch.stage(WRITING):
            records = self._search.results.batches(min(max(room, 1000), _LARGEST_BATCH))
            threads = min(2, means.resources.threads)
            yield from map_blocks(lambda batch: self._framer(batch, layout), records, threads)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the five files of `--output-dir`."""
        save_folder(os.fspath(folder), self.batches, lambda: self.stats, self.parameters)


def _storable(count: int) -> int | float:
    """Few readers of JSON or CSV take an integer past 64 bits."""
    return count if count < 2**63 else float(count)
