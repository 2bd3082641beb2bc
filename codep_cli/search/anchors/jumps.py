"""The walk for a correlation that must jump: right sides first, as few of them allow a jump.

A group beats all its parts only as far as its right side's members cancel each other. That depends
on the side alone, and so rules it out for every left side at once.

See "Jumps" in docs/theory.md.
"""

import math

import numpy as np

from codep_cli.arrays import Bools, Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.paging import fetch_rows
from codep_cli.search.anchors.quadratic import sum_rows
from codep_cli.search.anchors.scanning import (
    Marks,
    batch_for,
    first_change,
    list_marked,
    new_marks,
    write_extension,
)
from codep_cli.search.anchors.spaces import Space
from codep_cli.search.query import Shape
from codep_cli.search.tolerances import SCORE_SLACK
from codep_cli.search.walks import DigestArrays, Tally, WalkSetting, WalkStep

JUMPS_FROM = 5e5  # groups; fewer take no time by any walk
LEAST_JUMP = 1e-4  # a smaller one rules out next to no side

_ROOM = 1 << 15  # rows that one step may produce, beyond those of its last scan
_TRIAL_PREFIXES = 64


class JumpWalk:
    """The walk whose nodes are the first few members of a right side, in rising order."""

    name, refreezes, setting = "anchors", True, WalkSetting(right_first=True)
    digest_arrays: DigestArrays = ()

    def __init__(self, plain: Space, shape: Shape, lefts: Ints32, jump: float) -> None:
        self._plain, self.shape, self._jump = plain, shape, jump - SCORE_SLACK
        self.roots = np.arange(len(plain.pairs), dtype=np.int32)[:, None]
        self._is_left = np.isin(self.roots[:, 0], lefts)

    def sizes(self, nodes: Ints32) -> Floats | None:
        to_come = self.shape.right - nodes.shape[1]
        return (len(self.roots) - nodes[:, -1]).astype(float) ** to_come if to_come else None

    def cost(self, cut: float) -> float:
        """Roughly how many rows it would scan, from a few random prefixes."""
        count, k = len(self.roots), self.shape.right
        prefixes = np.random.default_rng(0).integers(0, count, (_TRIAL_PREFIXES, k - 1), np.int32)
        step = self.step(np.sort(prefixes, axis=1), cut, cut, Tally())
        return math.comb(count, k - 1) * (1 + 2 * k * len(step.nodes) / step.taken)

    def step(self, nodes: Ints32, frozen: float, cut: float, tally: Tally) -> WalkStep:
        count, k = len(self.roots), self.shape.right
        nodes = nodes[: batch_for(count) // k]
        fetch_rows(self._plain.pairs, nodes)
        out, sums = (
            np.empty((_ROOM + count, nodes.shape[1] + 1), np.int32),
            np.zeros((k + 1, count), np.float32),
        )
        plain, jump, marks = self._plain, self._jump, new_marks(count)
        if nodes.shape[1] == k:
            taken, found = _add_lefts(plain, nodes, jump, cut, self._is_left, sums, marks, out)
        else:
            taken, found = _extend(plain, nodes, k, jump, sums, marks, out)
        tally.lookups += (tried := taken * count)
        if nodes.shape[1] < k:
            return WalkStep(taken, out[:found], np.empty((0, k + 1), np.int32))
        tally.add(Tally(0, tried, tried, tried * (k + 1), 0, tried - found))
        return WalkStep(taken, out[:0], np.roll(out[:found], 1, axis=1))


@inlined
def _square(plain: Space, side: Ints32, without: int) -> float:
    """Of the sum of a side's unit vectors, less the member at one place."""
    square = 0.0
    for i in range(len(side)):
        for j in range(i + 1):
            if without != i and without != j:
                square += 2.0 * plain.pairs[side[j], side[i]] if j < i else 1.0
    return square


@scan_kernel
def _extend(
    plain: Space,
    prefixes: Ints32,
    k: int,
    jump: float,
    sums: Floats32,
    marks: Marks,
    out: Ints32,
) -> tuple[int, int]:
    """Only a side's last member is tested: the side's sum must be short."""
    ratio = (k - 1) / (1 - jump) if jump < 1 else np.inf
    longest = k / (ratio * ratio / k - (k - 2)) + plain.error * k * k
    count, flags = 0, marks.flags
    for at in range(len(prefixes)):
        if count + len(plain.pairs) > len(out):
            return at, count
        prefix, total = prefixes[at], sums[prefixes.shape[1]]
        sum_rows(plain.pairs, prefix, 0, first_change(prefixes, at), sums)
        is_last, first = len(prefix) + 1 == k, np.int32(prefix[-1] + 1)
        most = np.float32((longest - _square(plain, prefix, -1) - 1) / 2 if is_last else np.inf)
        for d in range(len(total)):
            flags[d] = (total[d] <= most) & (np.int32(d) >= first)
        for found in range(list_marked(marks)):
            write_extension(prefix, marks.series[found], out[count])
            count += 1
    return len(prefixes), count


@scan_kernel
def _add_lefts(
    plain: Space,
    sides: Ints32,
    jump: float,
    cut: float,
    is_left: Bools,
    sums: Floats32,
    marks: Marks,
    out: Ints32,
) -> tuple[int, int]:
    """Each side with, after it, the series that it gives the cut and a jump over each k − 1."""
    k = sides.shape[1]
    count, flags, blur, f = 0, marks.flags, plain.error * k * k, np.float32
    for at in range(len(sides)):
        if count + len(is_left) > len(out):
            return at, count
        side, total = sides[at], sums[k]
        sum_rows(plain.pairs, side, 0, first_change(sides, at), sums)
        square = _square(plain, side, -1)
        whole, slack = _inverse_length(square, blur, k)
        least, marked = f(cut - slack), False
        for a in range(len(total)):
            flags[a] = passes = is_left[a] & (total[a] * f(whole) >= least)
            marked |= passes
        for place in range(k):
            if marked:
                part, more = _inverse_length(_square(plain, side, place), blur, k)
                own, least, marked = plain.pairs[side[place]], f(jump - slack - more), False
                for a in range(len(total)):
                    passes = total[a] * f(whole - part) + own[a] * f(part) >= least
                    flags[a] = passes = passes & (flags[a] != 0)
                    marked |= passes
        for found in range(list_marked(marks) if marked else 0):
            write_extension(side, marks.series[found], out[count])
            count += 1
    return len(sides), count


@inlined
def _inverse_length(square: float, blur: float, k: int) -> tuple[float, float]:
    """With how far a score by it may be off: without limit, if the sum has nearly cancelled."""
    if square <= 4 * blur:
        return 0.0, np.inf
    inverse = 1 / math.sqrt(square)
    return inverse, 2 * blur * inverse * (inverse + 1 / k)
