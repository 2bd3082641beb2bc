"""From a source of pair scores to its outputs: the table, the linkage and the plot."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import polars as pl

from codep_cli.messages import counted, note, warn
from codep_cli.pairs.arrange import arrange, bytes_needed
from codep_cli.pairs.layout import Layout
from codep_cli.pairs.source import PairSource
from codep_cli.scheduling.blocks import Progress
from codep_cli.scheduling.resources import Resources
from codep_cli.scheduling.stopwatch import Stopwatch
from codep_cli.writing.heat_map import DRAWING_BYTES, check_plot, save_heat_map
from codep_cli.writing.tables import format_of, save_table

Sink = Callable[[Iterable[pl.DataFrame]], None]  # takes every frame of one table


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


def require_memory(source: PairSource, layout: Layout, resources: Resources, more: int = 0) -> None:
    """Refuse a layout that does not fit, with `more` bytes that the source has yet to take."""
    size = more + bytes_needed(source, layout, resources.threads)
    size += DRAWING_BYTES if layout.plot else 0
    job = f"Scoring {len(source.names):,} × {len(source.names):,} pairs"
    if layout.square or layout.needs_tree:
        job += " as a square (--top-k, --tau and --long alone need none)"
    resources.require(size, job)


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
        sink(timed())
    of_all = f"of {counted(scan.tally.pairs, 'pair')}"
    if count := scan.tally.too_few_shared:
        cause = f"fewer than {source.min_shared:,} shared rows (--min-rows)"
        warn(f"No value for {count:,} {of_all}: {cause}.")
    if count := scan.tally.undefined:
        warn(
            f"No value for {count:,} {of_all}: {source.label} is undefined{source.undefined_when}."
        )
    return scan.tally.stats() | ({"leftOutOfTree": tree.left_out} if tree else {})


def _leaves_file(linkage: Path) -> Path:
    return linkage.with_name(f"{linkage.stem}.leaves{linkage.suffix}")
