"""Growth for multipoles.

A set reaches τ just when its products, less 1 − τ on the diagonal, are not positive definite. A
set of k that does has a subset of j that does so with that diagonal scaled by (j − 1)/(k − 1).
So sets grow through such subsets, and each next member is found by a Schur complement.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.scheduling.paging import fetch_rows
from codep_cli.search.anchors.scanning import (
    Marks,
    Order,
    Request,
    Rising,
    Scan,
    batch_for,
    list_marked,
    sort_into,
    write_extension,
)
from codep_cli.search.anchors.spaces import Space, Spaces
from codep_cli.search.walks import Ground, Setting

_STEP = 1e-8  # each smaller subset's test is looser by this, and a scan's by half, for rounding
_FLATTENED_FROM = 4  # members; fewer are searched in less time than flattening takes
_ROOM = 4  # flatten as for this many times the reach, so that no series is shrunk to within it


class Diagonal(NamedTuple):
    """A series' entry is `share · ((1 − trim) · its square − reach)`."""

    share: float
    trim: float
    reach: float


class SchurGrower:
    stays_in_root, rising = False, Rising(2)

    def __init__(self, spaces: Spaces, request: Request) -> None:
        (self._size, _), cut, n_roots, setting = request
        if not setting and self._size >= _FLATTENED_FROM and n_roots == len(spaces.vectors):
            setting = Setting(spaces.flattening_for(_ROOM * (1 - cut)))
        self.setting, self.batch = setting or Setting(), batch_for(len(spaces.vectors)) // 2
        self._growth = spaces.flattened(self.setting.flattening)
        self._final = spaces.sharper(self._growth, 1 - cut)
        self.ground: Ground = (self._growth.pairs,)

    def extend(self, scan: Scan) -> tuple[int, int]:
        size, n_series = self._size, len(self._growth.pairs)
        last = scan.prefixes.shape[1] + 1 == size
        fetch_rows((self._final if last else self._growth).pairs, scan.prefixes)
        factor, rows = np.empty((size, size)), np.empty((size, n_series))
        return _extend(
            self._growth, self._final, size, scan, factor, rows, np.empty((2, size), np.int32)
        )


@scan_kernel
def _extend(
    growth: Space, final: Space, size: int, scan: Scan, factor: Floats, rows: Floats, sets: Ints32
) -> tuple[int, int]:
    prefixes, cuts, frozen, order, marks, out = scan
    width = prefixes.shape[1]
    last = width + 1 == size
    space = final if last else growth
    parents = _diagonal(growth, width, size, frozen, 0.0)
    count = 0
    for at in range(len(prefixes)):
        if count + len(space.pairs) > len(out):
            return at, count
        prefix = prefixes[at]
        children = _diagonal(space, width + 1, size, cuts[at] if last else frozen, _STEP / 2)
        if order == Order.FROM_TARGET and not last:
            children = Diagonal(0.0, 0.0, 0.0)  # the target may be in no good subset, so all pass
        # Pairs rise, and so do the members after a target.
        rising = (
            width == 1 if order == Order.CANONICAL else order == Order.FROM_TARGET and width > 1
        )
        if not _mark(space, prefix, children, prefix[-1] + 1 if rising else 0, factor, rows, marks):
            continue
        for found in range(list_marked(marks)):
            member = marks.series[found]
            write_extension(prefix, member, out[count])
            count += (
                order != Order.CANONICAL
                or width == 1
                or _last_to_join(growth, out[count], parents, factor, sets) == member
            )
    return len(prefixes), count


@inlined
def _diagonal(space: Space, members: int, size: int, cut: float, looser: float) -> Diagonal:
    share = (members - 1) / (size - 1) * (1 - _STEP * (size - members) - looser)
    return Diagonal(share, size * space.error, 1 - cut)


@inlined
def _factorise(space: Space, members: Ints32, diagonal: Diagonal, factor: Floats) -> bool:
    """Cholesky's factor, with reciprocals on its diagonal. False if not positive definite."""
    for i in range(len(members)):
        pivot = diagonal.share * ((1 - diagonal.trim) * space.squares[members[i]] - diagonal.reach)
        for j in range(i):
            entry = np.float64(space.pairs[members[j], members[i]])
            for r in range(j):
                entry -= factor[i, r] * factor[j, r]
            factor[i, j] = entry * factor[j, j]
            pivot -= factor[i, j] * factor[i, j]
        if pivot <= 0:
            return False
        factor[i, i] = 1 / math.sqrt(pivot)
    return True


@scan_kernel(fastmath={"contract"})
def _mark(
    space: Space,
    prefix: Ints32,
    diagonal: Diagonal,
    first: int,
    factor: Floats,
    rows: Floats,
    marks: Marks,
) -> bool:
    """Carry the factorisation one member further, for all series at once, and test the pivot."""
    width = len(prefix)
    definite = _factorise(space, prefix, diagonal, factor)
    squares, flags, pivots = space.squares[first:], marks.flags[first:], rows[width, first:]
    # If the prefix already fails, so does every extension: its rows then serve only for their NaN.
    gain = diagonal.share * (1 - diagonal.trim) if definite else 0.0
    loss = diagonal.share * diagonal.reach if definite else 0.0
    for d in range(len(pivots)):
        pivots[d] = gain * squares[d] - loss
    for i in range(width):
        source, row = space.pairs[prefix[i], first:], rows[i, first:]
        for d in range(len(row)):
            row[d] = source[d]
        for j in range(i if definite else 0):
            weight, earlier = factor[i, j] * factor[j, j], rows[j, first:]
            for d in range(len(row)):
                row[d] -= weight * earlier[d]
        weight = factor[i, i] * factor[i, i] if definite else 0.0
        for d in range(len(row)):
            pivots[d] -= weight * row[d] * row[d]
    for d in range(first):
        marks.flags[d] = 0
    marked = False
    for d in range(len(pivots)):
        flags[d] = pivots[d] <= 0
        marked |= pivots[d] <= 0
    return marked


@inlined
def _last_to_join(
    space: Space, members: Ints32, diagonal: Diagonal, factor: Floats, sets: Ints32
) -> int:
    """The highest member without which the set still passes its test; −1 if there is none."""
    ordered, subset = sets[0, : len(members)], sets[1, : len(members) - 1]
    sort_into(members, ordered)
    for dropped in range(len(members) - 1, -1, -1):
        for place in range(len(subset)):
            subset[place] = ordered[place + (place >= dropped)]
        if not _factorise(space, subset, diagonal, factor):
            return ordered[dropped]
    return -1
