"""Lays out a source's pairs as asked, and writes the table, the linkage and the plot."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from codep_cli.arrays import Floats
from codep_cli.errors import UsageError
from codep_cli.messages import counted, first_few, note, warn
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.lists.discoveries import discoveries
from codep_cli.pairs.lists.neighbours import BYTES_PER_NEIGHBOUR, nearest, neighbour_frames
from codep_cli.pairs.lists.pair_list import ROWS_PER_BATCH, PairList, list_frames, row_by_row
from codep_cli.pairs.lists.ranking import PairFilter, closest_pairs
from codep_cli.pairs.scan import PairScan, part_of
from codep_cli.pairs.source import PairSource
from codep_cli.pairs.squares import spectrum
from codep_cli.pairs.squares import tree as trees
from codep_cli.pairs.squares.clusters import Clusters, cut_tree
from codep_cli.pairs.squares.heat_map import save_heat_map
from codep_cli.pairs.squares.square import Square, square_by_strips, warn_of_first_heading
from codep_cli.runtime.blocks import Progress, ignore_progress
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.writing.atomic import check_targets
from codep_cli.writing.figures import DRAWING_BYTES, check_plot
from codep_cli.writing.tables import check_side_table, save_table

_TILE_BYTES = 12  # a value and a count
_BATCH_BYTES_PER_PAIR = 150  # as arrays on their way into a frame, and in it
_SORTING_SHARE = 0.5  # of the memory that is left, for a ranking's pairs
_LEAST_SORTING_BYTES = 20_000_000

Frames = Callable[[], Iterable[pl.DataFrame]]  # each call gives the whole table, in batches

_MOST_WRITING_BYTES_PER_CELL = 500  # so that a small table is not charged for a full batch
_BYTES_PER_LISTED_PAIR = 50  # in a frame: two names, a value and a count


class Arranged(NamedTuple):
    """A table of pairs that is ready to be written, with the square and tree behind it."""

    frames: Frames  # a plain list, or a square by strips, is scored only as these are taken
    scan: PairScan
    square: Square | None = None  # with a tree, `tree.order` counts in its rows
    tree: trees.Dendrogram | None = None
    clusters: Clusters | None = None
    stats: Mapping[str, Any] = {}


class Budget(NamedTuple):
    """How a job keeps within its memory."""

    threads: int
    sorting_bytes: float
    by_strips: bool = False  # whether a square is put out without being held


def budget_for(
    source: PairSource, layout: PairLayout, resources: Resources, beside: int, *, may_stream: bool
) -> Budget:
    """Given the bytes that the source and the table's taker need. Refuses what cannot fit."""
    count, spare = len(source.names), resources.spare()
    # A block being scored, and the finished ones that may wait their turn.
    per_thread = source.block_bytes + 3 * _TILE_BYTES * min(count, source.side) ** 2
    has_distance = isinstance(source.distance, PairSource)
    size = beside + bytes_held(count, source.side, layout, has_distance=has_distance)
    may_stream = may_stream and not (layout.needs_tree or layout.cleans)
    by_strips = layout.square and may_stream and size + per_thread > spare
    if by_strips:
        size = beside + 3 * 8 * min(count, source.side) * count
    job = f"Scoring {count:,} × {count:,} pairs"
    if layout.needs_tree:
        job += " for a tree (--clusters, --order cluster, --linkage and --plot hold them all)"
    elif layout.cleans:
        job += " for their eigenvalues (--denoise and --detone hold them all)"
    elif layout.square and not may_stream:
        job += " as a square (--top-k, --tau, --long and a CSV file of the square hold none)"
    threads = resources.fitted(size, per_thread, job).threads
    left = max(0, spare - size - threads * per_thread)
    return Budget(threads, _LEAST_SORTING_BYTES + _SORTING_SHARE * left, by_strips)


def bytes_held(count: int, side: int, layout: PairLayout, *, has_distance: bool) -> int:
    """To arrange the pairs of `count` items. With `has_distance`, a tree needs a second square."""
    per_cell = 8 if layout.square else _TILE_BYTES if layout.needs_tree else 0
    if layout.needs_tree:
        per_cell += trees.BYTES_PER_CELL + (8 if has_distance else 0)
    if layout.cleans:
        per_cell = max(per_cell + _TILE_BYTES, spectrum.BYTES_PER_CELL)
    if layout.square:
        return per_cell * count**2
    neighbours = count * min(layout.neighbours or 0, count)
    listed = neighbours or layout.top_k or count**2
    strips = 2 * _TILE_BYTES * min(count, side) * count * (not layout.ranked and not neighbours)
    sorting = min(_LEAST_SORTING_BYTES, _BATCH_BYTES_PER_PAIR * listed) * layout.ranked
    batch = _BATCH_BYTES_PER_PAIR * min(ROWS_PER_BATCH, listed)
    return per_cell * count**2 + strips + sorting + batch + BYTES_PER_NEIGHBOUR * neighbours


def arrange(source: PairSource, layout: PairLayout, budget: Budget, progress: Progress) -> Arranged:
    if layout.square:
        warn_of_first_heading(source.names)
    scan = PairScan.of_wanted(source, budget.threads, progress)
    if layout.needs_tree:
        return _clustered(scan, layout, budget)
    if not layout.square:
        return _listed(scan, layout, budget)
    if budget.by_strips:
        return Arranged(partial(square_by_strips, scan), scan)
    square = Square.of(scan)
    return Arranged(square.frames, scan, square)


def _clustered(scan: PairScan, layout: PairLayout, budget: Budget) -> Arranged:
    source, progress = scan.source, scan.progress
    passes = 2 if isinstance(source.distance, PairSource) else 1
    scan = replace(scan, progress=part_of(progress, 0, passes))
    square = Square.of(scan, counts=not (layout.square or layout.clusters))
    as_distance: Callable[[Floats], Floats]
    if isinstance(source.distance, PairSource):
        again = PairScan.of_all(source.distance, scan.threads, part_of(progress, 1, 2))
        distances, as_distance = Square.of(again), np.asarray
    else:
        distances, as_distance = square, source.distance
    tree = trees.grow_tree(distances, as_distance, layout.linkage_method)
    clusters = cut_tree(tree, distances, as_distance, layout.clusters) if layout.clusters else None
    stats = {"leftOutOfTree": tree.left_out} | (clusters.stats() if clusters else {})
    if tree.left_out:
        warn(f"Left out of the tree, for their empty cells: {first_few(tree.left_out)}.")
    stored = source.stored(square.cells)
    if layout.order == "cluster":
        square.reorder(tree.order)
        order = tree.order.astype(np.int32)
        tree = tree._replace(order=np.arange(len(order)))
        stored = replace(
            stored,
            names=square.names,
            details=lambda pairs: source.details(
                pairs._replace(a=order[pairs.a], b=order[pairs.b])
            ),
        )
    frames: Frames = square.frames
    if clusters:
        members = [clusters.frame(square.names, tree.order)]
        frames = members.copy
    elif not layout.square:
        listed = _listed(PairScan.of_all(stored, 1, ignore_progress), layout, budget)
        frames, stats = listed.frames, stats | dict(listed.stats)
    return Arranged(frames, scan, square, tree, clusters, stats)


def _listed(scan: PairScan, layout: PairLayout, budget: Budget) -> Arranged:
    source, stats = scan.source, {}
    if layout.neighbours:
        return Arranged(partial(neighbour_frames, nearest(scan, layout.neighbours), source), scan)
    lists: Callable[[], Iterable[PairList]]
    if layout.ranked:
        cut = PairFilter.of(source, layout.top_k, layout.tau)
        if layout.fdr:
            lists, stats["nDiscoveries"] = discoveries(scan, layout.fdr, cut, budget.sorting_bytes)
        else:
            lists = closest_pairs(scan, cut, budget.sorting_bytes)
    else:
        order = source.against.input_order if source.against else None
        lists = lambda: row_by_row(scan.tiles(), order)  # noqa: E731

    def frames() -> Iterable[pl.DataFrame]:
        return list_frames((pairs.turned_to(source.lags) for pairs in lists()), source)

    return Arranged(frames, scan, stats=stats)


class PairSink(NamedTuple):
    """Where a table of pairs goes, and the memory that this takes."""

    take: Callable[[Frames], None]
    streams: bool = False  # whether it lets go of each batch of a square
    bytes_per_cell: float = 0  # what it adds to the table, for each cell of the whole square
    bytes_per_item: int = 0
    working_bytes: int = 0


class PairListener:
    """Takes a job's progress, its table and its stats. This one gathers the table as one frame."""

    progress: Progress = staticmethod(ignore_progress)
    stats: dict[str, Any]
    _frames: Sequence[pl.DataFrame] = ()

    def sink(
        self,
        layout: PairLayout,
        resources: Resources,
        inputs: Sequence[str],
        targets: Sequence[Any],
    ) -> PairSink:
        """Where the table is to go. Called before any work, with the files read and written."""
        check_targets(targets, inputs)
        frames = self._frames = list[pl.DataFrame]()

        def take(batches: Frames) -> None:
            for frame in batches():
                if frames:
                    job = "A frame of so many pairs (the command can write them to a file)"
                    resources.require(_BYTES_PER_LISTED_PAIR * frame.height, job)
                frames.append(frame)

        return PairSink(take, bytes_per_cell=layout.every_pair * _BYTES_PER_LISTED_PAIR / 2)

    def frame(self) -> pl.DataFrame:
        """Empty if the table went elsewhere."""
        frames = self._frames or [pl.DataFrame()]
        return frames[0] if len(frames) == 1 else pl.concat(frames)


def side_files(layout: PairLayout) -> list[Path]:
    """The files that a layout writes besides the table. Refuses those of an unknown kind."""
    files = []
    if layout.linkage:
        check_side_table("--linkage", layout.linkage)
        files += [Path(layout.linkage), _leaves_file(layout.linkage)]
    if layout.plot:
        check_plot(layout.plot)
        files.append(Path(layout.plot))
    return files


def fitted(
    resources: Resources, source: PairSource, layout: PairLayout, sink: PairSink, more: int = 0
) -> Budget:
    """Given `more` bytes that the source will take. A job that cannot fit is refused."""
    count = len(source.names)
    size = more + (DRAWING_BYTES if layout.plot else 0)
    size += int(sink.bytes_per_cell * count**2) + sink.bytes_per_item * count
    size += min(sink.working_bytes, _MOST_WRITING_BYTES_PER_CELL * count**2)
    return budget_for(source, layout, resources, size, may_stream=sink.streams)


def put_out(
    arranged: Arranged, layout: PairLayout, sink: PairSink, stopwatch: Stopwatch
) -> dict[str, Any]:
    """Hand the table to `sink`, write the side files, and return the stats."""
    frames, scan, square, tree, clusters, stats = arranged

    def timed() -> Iterable[pl.DataFrame]:
        rest = iter(frames())
        while True:
            with stopwatch.stage("Score"):
                frame = next(rest, None)
            if frame is None:
                return
            yield frame

    with stopwatch.stage("Write"):
        if tree and layout.linkage:
            leaves = _leaves_file(layout.linkage)
            save_table([tree.leaves_frame()], leaves)
            save_table([tree.merges_frame()], Path(layout.linkage))
            note(f"The names of the linkage's leaves are in {leaves}.")
        if tree and square and layout.plot:
            save_heat_map(square, tree, clusters, scan.source, layout.plot)
        sink.take(timed)
    if layout.square and scan.source.correlations:
        spectrum.warn_if_indefinite(square, scan.source)
    _warn_of_empty_pairs(scan)
    return scan.tally.stats() | dict(stats)


def _warn_of_empty_pairs(scan: PairScan) -> None:
    """Once for each cause, with the items that alone account for some of them."""
    source, tally = scan.source, scan.tally

    def tell(count: int, cause: str, lead: str, items: Sequence[str], advice: str = "") -> None:
        if count:
            blame = f" {lead}: {first_few(items)}." if items else ""
            warn(
                f"No value for {count:,} of {counted(tally.pairs, 'pair')}: {cause}.{blame}{advice}"
            )

    too_few = f"fewer than {source.min_shared:,} shared rows (--min-rows)"
    tell(
        tally.too_few_shared,
        too_few,
        "Too short for any pair",
        source.too_short,
        source.sharing_advice,
    )
    undefined = f"{source.label} is undefined{source.undefined_when}"
    tell(tally.undefined, undefined, "Constant throughout", source.never_defined)


def _leaves_file(linkage: str | os.PathLike[str]) -> Path:
    path = Path(linkage)
    if path.parent == Path("/dev") or (path.exists() and not path.is_file()):
        raise UsageError(f"--linkage takes a plain file, to put another beside; not {str(path)!r}.")
    return path.with_name(f"{path.stem}.leaves{path.suffix or '.csv'}")
