"""`codep pairwise`, `matrix` and `feature-distance`: shows or writes their pairs."""

import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import polars as pl

import codep_cli
from codep_cli.cli.flags import OutputFlags
from codep_cli.cli.output import Delivery
from codep_cli.cli.terminal import print_table, printable, progress_bar
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.measures.table import parse_measure
from codep_cli.pairs.output import Frames, PairListener, PairSink
from codep_cli.reading.confounds import confound_files
from codep_cli.runtime.resources import Resources
from codep_cli.writing.atomic import check_targets, replacing

_CELLS_PER_WRITE = 1 << 19
_TALL_BATCH = 512  # rows, if memory allows: each batch costs some microseconds a column
# What Polars was seen to take: for a cell on its way out, for a column of a square, and for the
# copies of a square that it makes while it gathers a Parquet row group.
_BYTES_PER_CELL_WRITTEN = {"csv": 70, "json": 200, "jsonl": 200, "parquet": 70}
_BYTES_PER_COLUMN, _PARQUET_BYTES_PER_CELL = 8000, 9
_ROWS_ON_SCREEN = 50
_RANKED_ROWS_ON_SCREEN = 1000
_PAIR_ROWS_ON_SCREEN, _COLUMNS_BESIDE_SUMMARY = 200, 5
_NUMBER_WIDTH, _PADDING = 9, 3


def run_pairwise(a: str, b: str | None, options: dict[str, Any], flags: OutputFlags) -> None:
    """Score one pair, and show or write a row for each measure."""
    files, listener = [a] if b is None else [a, b], PairListener()
    delivery = Delivery(flags, files + confound_files(options), [options.get("plot")])
    with progress_bar("Scoring") as listener.progress:
        frame = codep_cli.pairwise(*files, listener=listener, **options)
    delivery.write_stats(stats := listener.stats)
    if delivery.wants_table:
        x, y = stats["series"]
        caption = f"x is {x} and y is {y}, rows {stats['firstRow']} to {stats['lastRow']}."
        if "lags" in options:
            caption += f" At a lag above 0, {y} leads."
        if frame.height > _PAIR_ROWS_ON_SCREEN:
            caption += f" Of {frame.height:,} rows, these are the first. -o FILE writes them all."
        if frame.width <= _COLUMNS_BESIDE_SUMMARY and "lags" not in options:
            summaries = [parse_measure(label).summary for label in frame["measure"]]
            frame = frame.hstack([pl.Series(" ", summaries)])
        print_table(frame.columns, frame.head(_PAIR_ROWS_ON_SCREEN).rows(), caption)
    else:
        delivery.write([frame])


def run_matrix(files: list[str], options: dict[str, Any], flags: OutputFlags) -> None:
    """Score every pair, and show or write them."""
    _run(codep_cli.matrix, files, options, flags)


def run_feature_distance(
    files: list[str] | None, options: dict[str, Any], flags: OutputFlags
) -> None:
    """Measure every pair of assets, and show or write them; or list the columns."""
    if "labels" not in options:
        _run(codep_cli.feature_distance, files or [], options, flags)
        return
    inputs = [*(files or []), *map(options.get, ("select_file", "weights", "returns", "factors"))]
    labels, target = codep_cli.feature_distance(*files or [], **options), flags.get("output")
    lines = "".join(
        f"{label}\n" for label in labels["label"]
    ).encode()  # as --select-file reads them
    if "format" in flags or str(target).lower().endswith((".json", ".jsonl", ".parquet")):
        Delivery(flags, inputs).write([labels])
    elif target not in (None, "-"):
        check_targets([target], inputs)
        with replacing(str(target)) as file:
            file.write(lines)
    elif sys.stdout.isatty():
        print(*map(printable, labels["label"]), sep="\n")
    else:
        sys.stdout.buffer.write(lines)


def _run(
    function: Callable[..., object], files: list[str], options: dict[str, Any], flags: OutputFlags
) -> None:
    with ExitStack() as scoring:
        function(*files, listener=(listener := _Listener(flags, scoring)), **options)
    if listener.delivery.wants_table:
        listener.screen.show()
    listener.delivery.write_stats(listener.stats)


class _Listener(PairListener):
    """Writes each batch of pairs as it comes, or keeps a screenful of them."""

    def __init__(self, flags: OutputFlags, scoring: ExitStack) -> None:
        self._flags, self._scoring = flags, scoring

    def sink(
        self,
        layout: PairLayout,
        resources: Resources,
        inputs: Sequence[str],
        targets: Sequence[Any],
    ) -> PairSink:
        delivery = self.delivery = Delivery(self._flags, inputs, targets)
        self.screen, cell_bytes = _Screen(layout), _BYTES_PER_CELL_WRITTEN[delivery.form]
        self.progress = self._scoring.enter_context(progress_bar("Scoring pairs"))

        def batches(frame: pl.DataFrame) -> Iterable[pl.DataFrame]:
            rows = max(1, _CELLS_PER_WRITE // frame.width)
            if layout.square and delivery.form != "parquet":
                room = resources.spare() // (2 * cell_bytes * frame.width)
                rows = max(rows, min(_TALL_BATCH, room))
            return frame.iter_slices(rows) if frame.height else [frame]

        def write(frames: Frames) -> None:
            rest = (batch for frame in frames() for batch in batches(frame))
            try:
                delivery.write(rest)
            except BrokenPipeError:
                if "stats" not in self._flags:
                    raise
                deque(rest, 0)  # the stats count every pair

        cells = 4 * layout.top_k if layout.top_k and not layout.window else _CELLS_PER_WRITE
        return PairSink(
            self.screen.take if delivery.wants_table else write,
            delivery.form != "parquet",
            _PARQUET_BYTES_PER_CELL * (layout.square and delivery.form == "parquet"),
            _BYTES_PER_COLUMN * layout.square,
            cell_bytes * min(_CELLS_PER_WRITE, cells),
        )


class _Screen:
    """Keeps as much of a table as a person can read."""

    def __init__(self, layout: PairLayout) -> None:
        self._square = layout.square
        self._most = min(layout.top_k or _ROWS_ON_SCREEN, _RANKED_ROWS_ON_SCREEN)
        self._most = max(self._most, _ROWS_ON_SCREEN)  # which windows may fill
        self._none = "No pair passes the test." if layout.fdr else "No pair is that close."
        self._headers: list[str] = []
        self._rows: list[tuple[Any, ...]] = []
        self._total = 0

    def take(self, frames: Frames) -> None:
        for frame in frames():
            self._total += frame.height
            if self._square:
                self._most = _columns_that_fit(frame.columns)
                frame = frame[:, : 1 + self._most]
            self._headers = frame.columns
            self._rows += frame.head(self._most - len(self._rows)).rows()

    def show(self) -> None:
        caption = None if self._total else self._none
        if len(self._rows) < self._total:
            shown = f"The first {len(self._rows):,} of {self._total:,}"
            caption = f"{shown} rows{' and columns' * self._square}. -o FILE writes them all"
            caption += "; --top-k 20 lists the closest pairs." if self._square else "."
        print_table(self._headers, self._rows, caption)


def _columns_that_fit(headers: Sequence[str]) -> int:
    width, names = shutil.get_terminal_size().columns, headers[1:]
    count, used, longest = 0, 0, len(headers[0])
    for name in names:
        used += max(len(name), _NUMBER_WIDTH) + _PADDING
        longest = max(longest, len(name))
        if count >= 2 and used + longest + _PADDING > width:
            break
        count += 1
    return count
