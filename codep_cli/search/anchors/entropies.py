"""Growth for total correlation.

Members join in order of falling entropy, and pairwise joint entropies rule out most of them. For
the rest, the rows are grouped once by the prefix's cells, and many last members are counted at a
time, largest cell first, until none of them can still reach the cut.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.blocks import run_blocks
from codep_cli.scheduling.paging import fetch_rows, is_paged, new_square, threads_for
from codep_cli.scheduling.resources import Resources
from codep_cli.search.anchors.counting import LANES, sum_c_log_c
from codep_cli.search.anchors.scanning import (
    Marks,
    Order,
    Rising,
    Scan,
    list_marked,
    scan_bytes,
    write_extension,
)
from codep_cli.search.scores.cells import Binned, Cells, entropy_of, fill_cells, new_cells
from codep_cli.search.walks import Ground, Setting

ENTROPY_ERROR = 3e-4  # more than float32 loses of an entropy, summed over as many as 255 bins
_WORTH_COUNTING = 6  # fewer candidates than this are cheaper to score one by one


class Joint(NamedTuple):
    pairs: Floats32
    own: Floats32
    ranks: Ints32  # each series' place by falling entropy
    ranked: Ints32  # the series in that order
    tiles: NDArray[np.uint8]  # their codes: tile × row × lane


class Counter(NamedTuple):
    """Scratch space for counting a tile of series against the cells of a prefix."""

    cells: Cells
    rows: Ints32  # grouped by cell
    ends: Ints32  # of each cell's rows
    by_size: Ints32  # the cells of two or more rows, roughly the largest first
    counts: Ints32  # per lane
    within: Floats32
    spent: Floats  # per lane: rows × the entropy that it adds to the prefix
    allowed: Floats  # per series, by rank: the most that it may add


def joint_entropies(binned: Binned, resources: Resources) -> Joint:
    n_series, n_rows = binned.codes.shape
    ranked = np.argsort(-binned.entropies, kind="stable").astype(np.int32)
    tiles = np.zeros((-(-n_series // LANES), n_rows, LANES), np.uint8)
    for tile, start in zip(tiles, range(0, n_series, LANES), strict=True):
        series = ranked[start : start + LANES]
        tile[:, : len(series)] = binned.codes[series].T
    pairs = new_square(n_series, resources, scan_bytes(n_series, resources.threads))
    own = binned.entropies.astype(np.float32)
    joint = Joint(pairs, own, np.argsort(ranked).astype(np.int32), ranked, tiles)
    run_blocks(
        lambda start: _fill_pairs(
            binned, joint, start, not is_paged(pairs), _new_counter(binned, joint)
        ),
        range(0, n_series, LANES // 4),
        threads_for(pairs, resources),
    )
    return joint


class EntropyGrower:
    stays_in_root, setting = True, Setting()

    def __init__(self, binned: Binned, joint: Joint, size: int) -> None:
        self._binned, self._joint, self._size = binned, joint, size
        self.ground: Ground = (joint.ranks,)
        self.rising = Rising(size, joint.ranks)
        self.batch = max(16, 2_000_000_000 // max(binned.codes.size, 100_000))

    def extend(self, scan: Scan) -> tuple[int, int]:
        fetch_rows(self._joint.pairs, scan.prefixes)
        counter, largest = _new_counter(self._binned, self._joint), np.empty_like(self._joint.own)
        return _extend(self._binned, self._joint, self._size, scan, counter, largest)


def _new_counter(binned: Binned, joint: Joint) -> Counter:
    rows, ends, by_size = np.empty((3, binned.codes.shape[1]), np.int32)
    counts, within = np.empty(LANES, np.int32), np.empty(LANES, np.float32)
    allowed = np.full(len(joint.tiles) * LANES, np.inf)
    return Counter(new_cells(binned), rows, ends, by_size, counts, within, np.empty(LANES), allowed)


@scan_kernel
def _fill_pairs(binned: Binned, joint: Joint, start: int, mirror: bool, counter: Counter) -> None:
    """In a file, counting each pair twice is far quicker than writing down a column."""
    n_series, n_rows = binned.codes.shape
    for rank in range(start, min(start + LANES // 4, n_series)):
        a = joint.ranked[rank]
        n_cells = _group_rows(binned, joint.ranked[rank : rank + 1], counter)[1]
        first = rank if mirror else 0
        for tile in range(first // LANES, len(joint.tiles)):
            _count(binned, joint.tiles[tile], n_cells, counter.allowed[:LANES], counter)
            for other in range(max(first, tile * LANES), min(n_series, (tile + 1) * LANES)):
                b, added = joint.ranked[other], counter.spent[other % LANES] / n_rows
                joint.pairs[a, b] = binned.entropies[a] + added
                if mirror:
                    joint.pairs[b, a] = joint.pairs[a, b]


@scan_kernel
def _extend(
    binned: Binned, joint: Joint, size: int, scan: Scan, counter: Counter, largest: Floats32
) -> tuple[int, int]:
    prefixes, cuts, _, order, marks, out = scan
    width, (n_series, n_rows) = prefixes.shape[1], binned.codes.shape
    allowed, count = counter.allowed, 0
    for at in range(len(prefixes)):
        if count + n_series > len(out):
            return at, count
        prefix = prefixes[at]
        free = order == Order.ANY or (order == Order.FROM_TARGET and width == 1)
        spare = size * ENTROPY_ERROR - cuts[at]
        for member in prefix:
            spare += binned.entropies[member]
        first = 0 if free else joint.ranks[prefix[-1]] + 1
        if not _mark(joint, prefix, first, spare, size - width, largest, marks):
            continue
        found = marks.series[: list_marked(marks)]
        if width == 1 or width + 1 < size or len(found) < _WORTH_COUNTING:
            for member in found:
                write_extension(prefix, member, out[count])
                count += 1
            continue
        entropy, n_cells = _group_rows(binned, prefix, counter)
        for rank in range(len(allowed)):
            allowed[rank] = -1.0
        lowest, highest = n_series, 0
        for member in found:
            rank = joint.ranks[member]
            allowed[rank] = (spare + binned.entropies[member] - entropy) * n_rows
            lowest, highest = min(lowest, rank), max(highest, rank)
        for tile in range(lowest // LANES, highest // LANES + 1):
            limits = allowed[tile * LANES : (tile + 1) * LANES]
            if _count(binned, joint.tiles[tile], n_cells, limits, counter):
                for lane in range(LANES):
                    if counter.spent[lane] <= limits[lane] and limits[lane] >= 0:
                        write_extension(prefix, joint.ranked[tile * LANES + lane], out[count])
                        count += 1
    return len(prefixes), count


@scan_kernel
def _mark(
    joint: Joint,
    prefix: Ints32,
    first: int,
    spare: float,
    to_come: int,
    largest: Floats32,
    marks: Marks,
) -> bool:
    """No member to come has more entropy than the next, and no pair has more than the whole."""
    within = np.float32(0)
    for i in range(len(prefix)):
        for j in range(i):
            within = max(within, joint.pairs[prefix[j], prefix[i]])
    for d in range(len(largest)):
        largest[d] = within
    for member in prefix:
        row = joint.pairs[member]
        for d in range(len(largest)):
            largest[d] = np.maximum(largest[d], row[d])
    flags, own, ranks, marked = marks.flags, joint.own, joint.ranks, False
    room, times, least = np.float32(spare), np.float32(to_come), np.int32(first)
    for d in range(len(largest)):
        passes = (largest[d] <= room + times * own[d]) & (ranks[d] >= least)
        flags[d] = passes
        marked |= passes
    return marked


@scan_kernel
def _group_rows(binned: Binned, prefix: Ints32, counter: Counter) -> tuple[float, int]:
    """Returns the prefix's joint entropy, and how many cells are listed in `by_size`."""
    cells, ends = counter.cells, counter.ends
    n_cells = fill_cells(binned, prefix, cells)
    place = 0
    for cell in range(n_cells):
        ends[cell] = place
        place += cells.sizes[cell]
    for row in range(len(cells.of_row)):
        own = np.uint32(cells.of_row[row])
        counter.rows[np.uint32(ends[own])] = row
        ends[own] += 1
    listed, above = 0, len(cells.of_row)
    while above > 1:
        for cell in range(n_cells):
            if max(above // 2, 1) < cells.sizes[cell] <= above:
                counter.by_size[listed] = cell
                listed += 1
        above //= 2
    return entropy_of(binned, cells, n_cells), listed


@scan_kernel
def _count(
    binned: Binned, tile: NDArray[np.uint8], n_cells: int, limits: Floats, counter: Counter
) -> bool:
    """Fill `spent`. Gives up, with False, once every lane is past its limit."""
    spent, within = counter.spent, counter.within
    for lane in range(LANES):
        spent[lane] = 0.0
    for cell in counter.by_size[:n_cells]:
        size = counter.cells.sizes[cell]
        rows = counter.rows[counter.ends[cell] - size : counter.ends[cell]]
        sum_c_log_c(tile, rows, binned.bins, counter.counts, within)
        hopeful, whole = False, binned.c_log_c[size]
        for lane in range(LANES):
            spent[lane] += whole - within[lane]
            hopeful |= spent[lane] <= limits[lane]
        if not hopeful:
            return False
    return True
