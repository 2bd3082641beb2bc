"""Send a square or a list of pairs to a file, a pipe or the terminal."""

import shutil
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from codep_cli.commands.flags import OutputFlags
from codep_cli.commands.terminal import print_table, progress_bar
from codep_cli.pairs.layout import Layout

if TYPE_CHECKING:
    import polars as pl

    from codep_cli.api.pair_output import Sink
    from codep_cli.pairs.arrange import Frames
    from codep_cli.scheduling.blocks import Progress
    from codep_cli.scheduling.resources import Resources

_CELLS_PER_WRITE = 1 << 19
_TALL_BATCH = 512  # rows, if memory allows: each batch costs some microseconds a column
# What Polars was seen to take: for a cell on its way out, for a column of a square, and for the
# copies of a square that it makes while it gathers a Parquet row group.
_BYTES_PER_CELL_WRITTEN = {"csv": 70, "json": 200, "jsonl": 200, "parquet": 70}
_BYTES_PER_COLUMN, _PARQUET_BYTES_PER_CELL = 8000, 9
_ROWS_ON_SCREEN = 50
_RANKED_ROWS_ON_SCREEN = 1000
_NUMBER_WIDTH, _PADDING = 9, 3


def deliver_pairs(
    job: Callable[["Sink", "Progress"], dict[str, Any]],
    layout: Layout,
    resources: "Resources",
    output: OutputFlags,
    inputs: Sequence[str | None],
    other_targets: Sequence[str | None] = (),
) -> None:
    """Check the targets, then run a job that fills a sink and returns its stats."""
    from codep_cli.api.pair_output import Sink, side_files
    from codep_cli.commands.delivery import Delivery

    delivery = Delivery(output, inputs, [*side_files(layout), *other_targets])
    screen = _Screen(layout)
    cell_bytes = _BYTES_PER_CELL_WRITTEN[delivery.form]

    def batches(frame: "pl.DataFrame") -> Iterable["pl.DataFrame"]:
        rows = max(1, _CELLS_PER_WRITE // frame.width)
        if layout.square and delivery.form != "parquet":
            rows = max(rows, min(_TALL_BATCH, resources.spare() // (2 * cell_bytes * frame.width)))
        return frame.iter_slices(rows) if frame.height else [frame]

    def write(frames: "Frames") -> None:
        rest = (batch for frame in frames() for batch in batches(frame))
        try:
            delivery.write(rest)
        except BrokenPipeError:
            if not output.stats:
                raise
            deque(rest, 0)  # the stats count every pair

    cells = 4 * layout.top_k if layout.top_k else _CELLS_PER_WRITE
    sink = Sink(
        screen.take if delivery.wants_table else write,
        delivery.form != "parquet",
        _PARQUET_BYTES_PER_CELL * (layout.square and delivery.form == "parquet"),
        _BYTES_PER_COLUMN * layout.square,
        cell_bytes * min(_CELLS_PER_WRITE, cells),
    )
    with progress_bar("Scoring pairs") as progress:
        stats = job(sink, progress)
    if delivery.wants_table:
        screen.show()
    delivery.write_stats(stats)


class _Screen:
    """Keeps as much of a table as a person can read."""

    def __init__(self, layout: Layout) -> None:
        self._square = layout.square
        self._most = min(layout.top_k or _ROWS_ON_SCREEN, _RANKED_ROWS_ON_SCREEN)
        self._headers: list[str] = []
        self._rows: list[tuple[Any, ...]] = []
        self._total = 0

    def take(self, frames: "Frames") -> None:
        for frame in frames():
            self._total += frame.height
            if self._square:
                self._most = _columns_that_fit(frame.columns)
                frame = frame[:, : 1 + self._most]
            self._headers = frame.columns
            self._rows += frame.head(self._most - len(self._rows)).rows()

    def show(self) -> None:
        caption = None if self._total else "No pair is that close."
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
