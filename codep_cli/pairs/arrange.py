"""Put a source's pairs in the layout that was asked for."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from codep_cli.errors import UsageError, suggest
from codep_cli.messages import first_few, warn
from codep_cli.pairs import tree as trees
from codep_cli.pairs.layout import Layout
from codep_cli.pairs.listing import ROWS_PER_BATCH, PairList, every_pair, list_frames, row_by_row
from codep_cli.pairs.ranking import Cut, closest_pairs
from codep_cli.pairs.scan import Scan
from codep_cli.pairs.source import PairSource, blocks_against, upper_blocks
from codep_cli.pairs.square import Square
from codep_cli.scheduling.blocks import Progress, ignore_progress
from codep_cli.scheduling.resources import Resources

_TILE_BYTES = 12  # a value and a count
_BATCH_BYTES_PER_PAIR = 150  # as arrays on their way into a frame, and in it


class Arranged(NamedTuple):
    frames: Iterable[pl.DataFrame]  # a plain list of pairs is scored only as these are taken
    scan: Scan
    square: Square | None = None  # with a tree, `tree.order` counts in its rows
    tree: trees.Tree | None = None


def bytes_needed(source: PairSource, layout: Layout) -> int:
    """The most that `arrange` and its frames hold, its threads and a ranking's pairs aside."""
    count = len(source.names)
    per_cell = 8 if layout.square else _TILE_BYTES if layout.needs_tree else 0
    if layout.needs_tree:
        per_cell += trees.BYTES_PER_CELL + (8 if isinstance(source.distance, PairSource) else 0)
    if layout.square:
        return per_cell * count**2
    listed = count if layout.against is not None else layout.top_k or count**2
    whole_strips = not layout.ranked and layout.against is None
    strips = 2 * _TILE_BYTES * min(count, source.side) * count * whole_strips
    return per_cell * count**2 + strips + _BATCH_BYTES_PER_PAIR * min(ROWS_PER_BATCH, listed)


def bytes_per_thread(source: PairSource) -> int:
    """A block being scored, and the finished ones that may wait their turn."""
    return source.block_bytes + 3 * _TILE_BYTES * min(len(source.names), source.side) ** 2


def arrange(
    source: PairSource, layout: Layout, resources: Resources, progress: Progress
) -> Arranged:
    count, threads = len(source.names), resources.threads
    if layout.against is not None:
        return _against(source, layout, resources, progress)
    blocks = upper_blocks(count, source.side)
    if not (layout.square or layout.needs_tree):
        scan = Scan(source, blocks, threads, progress)
        return Arranged(_listed(scan, layout, resources), scan)

    second = source.distance if layout.needs_tree else None
    passes = 2 if isinstance(second, PairSource) else 1
    scan = Scan(source, blocks, threads, lambda share: progress(share / passes))
    square = Square.of(scan, counts=not layout.square)
    tree = None
    if isinstance(second, PairSource):
        again = Scan(second, blocks, threads, lambda share: progress((1 + share) / 2))
        tree = trees.grow_tree(Square.of(again), np.asarray, layout.linkage_method)
    elif second:
        tree = trees.grow_tree(square, second, layout.linkage_method)
    if tree and tree.left_out:
        warn(f"Left out of the tree, for their empty cells: {first_few(tree.left_out)}.")
    if tree and layout.order == "cluster":
        square.reorder(tree.order)
        tree = tree._replace(order=np.arange(count))
    if layout.square:
        return Arranged([square.frame()], scan, square, tree)
    stored = replace(source, names=square.names, cells=square.cells, checkpoint=None, crew=None)
    frames = _listed(Scan(stored, blocks, 1, ignore_progress), layout, resources)
    return Arranged(frames, scan, square, tree)


def _listed(scan: Scan, layout: Layout, resources: Resources) -> Iterable[pl.DataFrame]:
    if layout.ranked:
        return list_frames([_closest(scan, layout, resources)], scan.source.names)
    return list_frames(row_by_row(scan.tiles()), scan.source.names)


def _against(
    source: PairSource, layout: Layout, resources: Resources, progress: Progress
) -> Arranged:
    name, names = str(layout.against), source.names
    if name not in names:
        raise UsageError(f"--against: nothing is named {name!r}.{suggest(name, names)}")
    item = names.index(name)
    scan = Scan(source, blocks_against(item, len(names), source.side), resources.threads, progress)
    if layout.ranked:
        pairs = _closest(scan, layout, resources)
    else:
        pairs = PairList.joined(scan.results(every_pair))
    return Arranged(list_frames([pairs.led_by(item)], names), scan)


def _closest(scan: Scan, layout: Layout, resources: Resources) -> PairList:
    cut = Cut.of(scan.source.largest_first, layout.top_k, layout.tau)
    return closest_pairs(scan, cut, resources)
