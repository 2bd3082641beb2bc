"""What `detect` returns, and the five files of `--output-dir`."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from codep_cli.detection.formatting import Findings, ResultLayout, readable
from codep_cli.runtime.blocks import map_ahead, one_blas_thread
from codep_cli.search.walks import WRITING, counters
from codep_cli.writing.atomic import explained, remove_drafts, replacing
from codep_cli.writing.tables import json_bytes, write_batches

_NAMES = ("results.csv", "results.json", "stats.json", "stats.csv", "parameters.json")

_IN_A_NOTEBOOK = 20
_LARGEST_BATCH = 200_000
_COPIES_OF_A_BATCH = 60  # as columns, joined text and bytes, in the batches under way


def make_folder(folder: str | Path) -> list[Path]:
    """Create the folder, and return the files that it is to hold."""
    with explained(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
    remove_drafts(Path(folder, _NAMES[0]))
    return [Path(folder) / name for name in _NAMES]


def save_folder(
    folder: str | Path,
    batches: Callable[[ResultLayout], Iterable[pl.DataFrame]],
    stats: Callable[[], dict[str, Any]],
    parameters: dict[str, Any],
) -> None:
    """No file is replaced until all five are written, so a failed run leaves the last one's set."""
    with ExitStack() as stack:
        files = [stack.enter_context(replacing(path)) for path in make_folder(folder)]
        with explained(folder):
            write_batches(batches("java"), files[0], "csv")
            write_batches((each.drop("relation") for each in batches("lists")), files[1], "json")
            figures = stats()
            files[2].write(json_bytes(figures))
            row = {key: [_cell(value)] for key, value in (parameters | figures).items()}
            write_batches([pl.DataFrame(row)], files[3], "csv")
            files[4].write(json_bytes(parameters))
            for file in files:
                file.flush()


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


class Detection:
    """The results of a search, best first, with its statistics and its parameters."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._formatter = findings, findings.formatter
        self.parameters, self.estimated_count = findings.parameters, findings.estimated_count

    def __len__(self) -> int:
        return len(self._findings.results)

    def __repr__(self) -> str:
        return f"<Detection of {len(self):,} results{'' if self.complete else ', incomplete'}>"

    def _repr_html_(self) -> str:
        """A notebook shows the leading relations."""
        table = readable(self.head(_IN_A_NOTEBOOK, "flat"), self._findings.query)
        with pl.Config(tbl_rows=len(table), fmt_str_lengths=200, tbl_hide_dataframe_shape=True):
            return f"<p>{escape(repr(self)[1:-1])}</p>{table._repr_html_()}"

    @property
    def advice(self) -> list[str]:
        """If there are no results: which option removed them, and what would give some."""
        return [] if len(self) else self._findings.advice

    @property
    def complete(self) -> bool:
        """False if the time limit stopped the search."""
        return self._findings.complete

    @cached_property
    def results(self) -> pl.DataFrame:
        return pl.concat(self.batches())

    @property
    def stats(self) -> dict[str, Any]:
        findings, context = self._findings, self._findings.context
        return {
            **context.stopwatch.stats(),
            **counters(findings.tally, context.resources.threads),
            "nResults": self.estimated_count or len(self),
            "nResultsEstimated": self.estimated_count is not None,
            "nCandidates": _storable(findings.n_candidates),
            "complete": self.complete,
            "strategy": "+".join(sorted(findings.strategies)) or "none",
            **self._findings.split.searched.stats(),
            **self._findings.stats_of_checks(),
        }

    def head(self, count: int, layout: ResultLayout = "lists") -> pl.DataFrame:
        """The best results."""
        return self._formatter(next(self._findings.results.batches(count)), layout)

    def batches(self, layout: ResultLayout = "lists") -> Iterator[pl.DataFrame]:
        """The results in pieces, for when they are too many to hold as one frame."""
        context = self._findings.context
        room = context.resources.spare() // (_COPIES_OF_A_BATCH * self._formatter.row_bytes)
        with context.stopwatch.stage(WRITING):
            records = self._findings.results.batches(min(max(room, 1000), _LARGEST_BATCH))
            threads = min(2, context.resources.threads)
            # Not `map_blocks`, which would hold the caller's BLAS to one thread between batches.
            yield from map_ahead(lambda batch: self._formatter(batch, layout), records, threads)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the five files of `--output-dir`."""
        save_folder(os.fspath(folder), self.batches, lambda: self.stats, self.parameters)

    def save_report(self, file: str | os.PathLike[str]) -> None:
        """Write the page of `--report`."""
        from codep_cli.detection.report.content import content_of
        from codep_cli.detection.report.page import save_page

        with self._findings.context.stopwatch.stage(WRITING), one_blas_thread():
            save_page(content_of(self._findings), os.fspath(file))


def _storable(count: int) -> int | float:
    """Few readers of JSON or CSV take an integer past 64 bits."""
    return count if count < 2**63 else float(count)
