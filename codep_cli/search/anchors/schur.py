"""Growth for multipoles and regressions.

A set reaches τ just when its products, less 1 − τ on the diagonal, are not positive definite. A
set of k that does has a subset of j that does so with that diagonal scaled by (j − 1)/(k − 1).
So sets grow through such subsets, and each next member is found by a Schur complement.

In a regression the first member is the *target*. Only its diagonal is lowered, and the subsets are
those of the other members in its Schur complement.

See "Subsets of a multipole" and "Subsets of a regression" in docs/theory.md.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.paging import fetch_rows
from codep_cli.search.anchors.scanning import (
    GrowerRequest,
    Marks,
    Order,
    Rising,
    Scan,
    batch_for,
    first_change,
    list_marked,
    mark_unbarred,
    sort_into,
    write_extension,
)
from codep_cli.search.anchors.spaces import Space, Spaces
from codep_cli.search.tolerances import SCAN_ROUNDING
from codep_cli.search.walks import DigestArrays, WalkSetting

_STEP = 1e-8  # each smaller subset's test is looser by this, for rounding
_LEAST_PIVOT = 1e-7  # dividing by smaller ones could overflow a scan
_SAMPLED_ROWS = 32
_ROOM = 4  # flatten as for this many times the reach, so that no series is shrunk to within it
_TARGET_ROOM = 4  # the same in a regression
_LEAST_TARGET = 1.5  # times the reach, that a flattened target's square must keep
_SCANS_PER_MEMBER = 30  # roughly, by which each further member multiplies the scans
_VECTOR = 32  # series


class Diagonal(NamedTuple):
    """The diagonal of the matrix that a multipole must make indefinite.

    A series' entry is `share · ((1 − trim) · its square − reach) + spared · g²`, where g is its
    product with the target.
    """

    share: float
    trim: float
    reach: float
    target: int  # −1 in a multipole
    target_entry: float
    spared: float


class SchurScratch(NamedTuple):
    """One thread's working arrays for the Cholesky steps."""

    factor: Floats
    rows: Floats32  # row i + 1 is member i's products, less what the earlier members explain
    pivots: Floats32  # row i is each series' pivot after i members
    sets: Ints32


class SchurGrower:
    """Extends prefixes by the series that could complete a multipole or a regression."""

    def __init__(self, spaces: Spaces, request: GrowerRequest, *, regresses: bool = False) -> None:
        shape, cut, n_roots, setting, usual_cut = request
        self._size, self._regresses, self.stays_in_root = shape.size, regresses, regresses
        self.rising = Rising(0 if regresses else 2)
        if not setting and regresses and n_roots and shape.right > 1:
            reach = 1 - max(cut, usual_cut)
            scans = n_roots * len(spaces.vectors) * _SCANS_PER_MEMBER ** (shape.right - 2)
            if spaces.is_ready(_TARGET_ROOM * reach) or scans > spaces.flattening_cost:
                setting = WalkSetting(spaces.flattening_for(_TARGET_ROOM * reach))
        elif not setting and n_roots == len(spaces.vectors) and _pays(spaces, self._size, cut):
            setting = WalkSetting(spaces.flattening_for(_ROOM * (1 - cut)))
        self.setting, self.batch = setting or WalkSetting(), batch_for(len(spaces.vectors)) // 2
        self._plain, self._growth = spaces.plain, spaces.flattened(self.setting.flattening)
        self._final = spaces.sharper(self._growth, 1 - max(cut, usual_cut))
        self.digest_arrays: DigestArrays = (self._growth.pairs,)

    def extend(self, scan: Scan) -> tuple[int, int]:
        size, n_series, growth, final = (
            self._size,
            len(self._plain.pairs),
            self._growth,
            self._final,
        )
        if self._regresses and growth.flattened:
            # Once flattened, a target may be within reach of 0, and then every group would pass.
            suits = growth.squares[scan.prefixes[:, 0]] > _LEAST_TARGET * (1 - scan.frozen)
            alike = int(np.argmax(suits != suits[:1]) if len(suits) else 0) or len(suits)
            scan = scan._replace(prefixes=scan.prefixes[:alike])
            growth, final = (growth, final) if suits[:1].all() else (self._plain, self._plain)
        fetch_rows((final if scan.prefixes.shape[1] + 1 == size else growth).pairs, scan.prefixes)
        rows, pivots = np.zeros((2, size, n_series), np.float32)
        scratch = SchurScratch(np.empty((size, size)), rows, pivots, np.empty((2, size), np.int32))
        return _extend(growth, final, size, self._regresses, scan, scratch)


def _pays(spaces: Spaces, size: int, cut: float) -> bool:
    """Whether to flatten. For three members, each pair that passes costs one scan."""
    if size != 3:
        return size > 3
    pairs = spaces.plain.pairs
    sample = np.arange(0, len(pairs), 1 + len(pairs) // _SAMPLED_ROWS)
    fetch_rows(pairs, sample)
    scans = np.mean(np.abs(pairs[sample]) > cut / 2) * pairs.size / 2
    return spaces.is_blurred(1 - cut) or bool(scans > 2 * spaces.flattening_cost)


@scan_kernel(interpretable=True)
def _extend(
    growth: Space, final: Space, size: int, regresses: bool, scan: Scan, scratch: SchurScratch
) -> tuple[int, int]:
    prefixes, cuts, frozen, order, marks, out = scan
    width = prefixes.shape[1]
    last, placed = width + 1 == size, width - regresses  # beside any target
    space = final if last else growth
    from_member = order == Order.FROM_TARGET and not regresses
    canonical = order != Order.ANY and not from_member
    # Pairs rise, and so do the members after a multipole's target.
    rising = placed == 1 if canonical else from_member and width > 1
    carried = Diagonal(-1.0, 0.0, 0.0, -1, 0.0, 0.0)
    count = ready = 0  # members of the prefix whose rows are in place
    for at in range(len(prefixes)):
        if count + len(space.pairs) > len(out):
            return at, count
        prefix = prefixes[at]
        target = prefix[0] if regresses else -1
        cut = cuts[at] if last else frozen
        children = _diagonal(space, target, placed + 1, size, cut, SCAN_ROUNDING)
        if not last and (from_member or not placed):
            children = Diagonal(0.0, 0.0, 0.0, -1, 0.0, 0.0)  # all pass
        ready = min(ready, first_change(prefixes, at)) if children == carried else 0
        start = prefix[-1] + 1 if rising else 0
        if _factorise(space, prefix, children, _LEAST_PIVOT, scratch.factor):
            if not ready:
                _start(space, children, scratch)
            marked = _mark(space, prefix, ready, start, scratch, marks)
            ready, carried = width - 1, children
            if not marked:
                continue
        else:
            mark_unbarred(space.pairs, prefix, marks)  # it reaches the cut with any further member
        for member in range(start):
            marks.flags[member] = 0
        parents = _diagonal(growth, target, placed, size, frozen, 0.0)
        for found in range(list_marked(marks)):
            member = marks.series[found]
            write_extension(prefix, member, out[count])
            count += (
                not canonical
                or placed <= 1
                or _last_to_join(growth, out[count], parents, scratch) == member
            )
    return len(prefixes), count


@inlined
def _diagonal(
    space: Space, target: int, members: int, size: int, cut: float, looser: float
) -> Diagonal:
    """For subsets of so many members, beside any target."""
    whole, trim = size - (target >= 0), size * (space.error + looser)
    share = (members - 1) / (whole - 1) * (1 - _STEP * (whole - members)) if whole > 1 else 1.0
    if target < 0:
        return Diagonal(share, trim, 1 - cut, -1, 0.0, 0.0)
    # The same on every level, as it fixes the complement of which they take subsets.
    entry = (1 - size * (space.error + SCAN_ROUNDING)) * space.squares[target] - (1 - cut)
    spared = (1 - share) / entry if entry > 0 else 0.0
    return Diagonal(share, trim, 0.0, target + 0, entry, spared)  # + 0 widens it to 64 bits


@inlined
def _factorise(
    space: Space, members: Ints32, diagonal: Diagonal, least: float, factor: Floats
) -> bool:
    """Cholesky's factor, with reciprocals on its diagonal.

    False unless each pivot is over `least` times its series' square.
    """
    for i in range(len(members)):
        pivot = diagonal.share * ((1 - diagonal.trim) * space.squares[members[i]] - diagonal.reach)
        if diagonal.target >= 0:
            g = np.float64(space.pairs[diagonal.target, members[i]])
            pivot = pivot + diagonal.spared * g * g if i else diagonal.target_entry
        for j in range(i):
            entry = np.float64(space.pairs[members[j], members[i]])
            for r in range(j):
                entry -= factor[i, r] * factor[j, r]
            factor[i, j] = entry * factor[j, j]
            pivot -= factor[i, j] * factor[i, j]
        if pivot <= least * space.squares[members[i]]:
            return False
        factor[i, i] = 1 / math.sqrt(pivot)
    return True


@inlined(fastmath={"contract"})
def _start(space: Space, diagonal: Diagonal, scratch: SchurScratch) -> None:
    gain = np.float32(diagonal.share * (1 - diagonal.trim))
    loss, pivots = np.float32(diagonal.share * diagonal.reach), scratch.pivots[0]
    for d in range(len(pivots)):
        pivots[d] = gain * space.squares[d] - loss
    if diagonal.target >= 0:
        spared, g = np.float32(diagonal.spared), space.pairs[diagonal.target]
        for d in range(len(pivots)):
            pivots[d] += spared * g[d] * g[d]


@inlined(fastmath={"contract"})
def _mark(
    space: Space, prefix: Ints32, ready: int, start: int, scratch: SchurScratch, marks: Marks
) -> bool:
    """Carry the factorisation one member further, and test each series' pivot from `start`."""
    (factor, rows, pivots, _), flags, marked = scratch, marks.flags, False
    for i in range(ready, len(prefix)):
        source, row = space.pairs[prefix[i]], rows[i + 1]
        for j in range(i - 1):
            weight, earlier = np.float32(factor[i, j] * factor[j, j]), rows[j + 1]
            if j:
                for d in range(len(row)):
                    row[d] -= weight * earlier[d]
            else:
                for d in range(len(row)):
                    row[d] = source[d] - weight * earlier[d]
        weight, earlier = np.float32(factor[i, i - 1] * factor[i - 1, i - 1] if i else 0), rows[i]
        own, before, after = np.float32(factor[i, i] * factor[i, i]), pivots[i], pivots[i + 1]
        partial = row if i > 1 else source
        if i + 1 < len(prefix):
            # Two loops, as LLVM vectorises none that writes to `row` while it may read there.
            for d in range(len(row)):
                after[d] = partial[d] - weight * earlier[d]
            for d in range(len(row)):
                row[d] = after[d]
                after[d] = before[d] - own * row[d] * row[d]
            continue
        first = start - start % _VECTOR
        partial, earlier, before, flags = (
            partial[first:],
            earlier[first:],
            before[first:],
            flags[first:],
        )
        for d in range(len(before)):
            rest = partial[d] - weight * earlier[d]
            flags[d] = passes = before[d] <= own * rest * rest
            marked |= passes
    return marked


@inlined
def _last_to_join(space: Space, members: Ints32, diagonal: Diagonal, scratch: SchurScratch) -> int:
    """The highest member without which the set still passes its test; −1 if there is none."""
    ordered, subset = scratch.sets[0, : len(members)], scratch.sets[1, : len(members) - 1]
    fixed = int(diagonal.target >= 0)
    ordered[0] = members[0]
    sort_into(members[fixed:], ordered[fixed:])
    for dropped in range(len(members) - 1, fixed - 1, -1):
        for place in range(len(subset)):
            subset[place] = ordered[place + (place >= dropped)]
        if not _factorise(space, subset, diagonal, 0.0, scratch.factor):
            return ordered[dropped]
    return -1
