"""From a source of pair scores to its outputs: the table, the linkage and the plot."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from codep_cli.messages import counted, note, warn
from codep_cli.pairs.arrange import arrange, bytes_needed, bytes_per_thread
from codep_cli.pairs.layout import Layout
from codep_cli.pairs.scan import Scan
from codep_cli.pairs.source import PairSource
from codep_cli.scheduling.blocks import Progress
from codep_cli.scheduling.resources import Resources
from codep_cli.scheduling.stopwatch import Stopwatch
from codep_cli.writing.figures import check_plot
from codep_cli.writing.heat_map import DRAWING_BYTES, save_heat_map
from codep_cli.writing.tables import format_of, save_table

_MOST_WRITING_BYTES_PER_CELL = 500  # so that a small table is not charged for a full batch
_BYTES_PER_LISTED_PAIR = 50  # in a frame: two names, a value and a count


class Sink(NamedTuple):
    """Where the table goes."""

    take: Callable[[Iterable[pl.DataFrame]], None]  # is given every frame of the table
    bytes_per_cell: float = 0  # what it holds on to, for each cell of the whole square
    bytes_per_item: int = 0
    working_bytes: int = 0


class Collected:
    """The sink of a Python caller, who gets the table as one frame."""

    def __init__(self, layout: Layout) -> None:
        self._frames: list[pl.DataFrame] = []
        every_pair = layout.long and not layout.ranked and layout.against is None
        self.sink = Sink(self._frames.extend, every_pair * _BYTES_PER_LISTED_PAIR / 2)

    def frame(self) -> pl.DataFrame:
        return self._frames[0] if len(self._frames) == 1 else pl.concat(self._frames)


def side_files(layout: Layout) -> list[Path]:
    """The files that a layout writes besides the table. Refuses those of an unknown kind."""
    files = []
    if layout.linkage:
        format_of(Path(layout.linkage))
        files += [Path(layout.linkage), _leaves_file(Path(layout.linkage))]
    if layout.plot:
        check_plot(layout.plot)
        files.append(Path(layout.plot))
    return files


def fitted(
    resources: Resources, source: PairSource, layout: Layout, sink: Sink, more: int = 0
) -> Resources:
    """With no more threads than the memory allows, given `more` bytes that the source will take.

    A job that does not fit on one thread is refused.
    """
    count = len(source.names)
    size = more + bytes_needed(source, layout) + (DRAWING_BYTES if layout.plot else 0)
    size += int(sink.bytes_per_cell * count**2) + sink.bytes_per_item * count
    size += min(sink.working_bytes, _MOST_WRITING_BYTES_PER_CELL * count**2)
    job = f"Scoring {count:,} × {count:,} pairs"
    if layout.square or layout.needs_tree:
        job += " as a square (--top-k, --tau and --long alone need none)"
    resources.require(size + bytes_per_thread(source), job)
    room = (resources.spare() - size) // bytes_per_thread(source)
    return replace(resources, threads=max(1, min(resources.threads, room)))


def put_out(
    source: PairSource,
    layout: Layout,
    sink: Sink,
    resources: Resources,
    progress: Progress,
    watch: Stopwatch,
) -> dict[str, Any]:
    """Score the pairs, hand the table to `sink`, write the side files, and return the stats."""
    with watch.stage("Score"):
        frames, scan, square, tree = arrange(source, layout, resources, progress)

    def timed() -> Iterable[pl.DataFrame]:
        rest = iter(frames)
        while True:
            with watch.stage("Score"):
                frame = next(rest, None)
            if frame is None:
                return
            yield frame

    with watch.stage("Write"):
        if tree and layout.linkage:
            leaves = _leaves_file(Path(layout.linkage))
            save_table([tree.leaves_frame()], leaves)
            save_table([tree.merges_frame()], Path(layout.linkage))
            note(f"The names of the linkage's leaves are in {leaves}.")
        if tree and square and layout.plot:
            save_heat_map(square, tree, source, layout.plot)
        sink.take(timed())
    warn_of_empty_pairs(scan)
    return scan.tally.stats() | ({"leftOutOfTree": tree.left_out} if tree else {})


def warn_of_empty_pairs(scan: Scan) -> None:
    source = scan.source
    of_all = f"of {counted(scan.tally.pairs, 'pair')}"
    if count := scan.tally.too_few_shared:
        cause = f"fewer than {source.min_shared:,} shared rows (--min-rows)"
        warn(f"No value for {count:,} {of_all}: {cause}.")
    if count := scan.tally.undefined:
        warn(
            f"No value for {count:,} {of_all}: {source.label} is undefined{source.undefined_when}."
        )


def _leaves_file(linkage: Path) -> Path:
    return linkage.with_name(f"{linkage.stem}.leaves{linkage.suffix}")
