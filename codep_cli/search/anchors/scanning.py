"""What every measure's row scans share.

A scan marks the series that may extend a prefix, in a loop with no branch so that it vectorises.
Only a scan that marked something is followed by a look at its marks.
"""

import math
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel, trailing_zeros
from codep_cli.search.query import Shape
from codep_cli.search.walks import DigestArrays, WalkSetting

THREAD_BYTES = 16e6
_PACKER = np.uint64(0x0102040810204080)  # times eight flags, puts their bits in the top byte


class Order(IntEnum):
    """Which of the ways to grow a group a scan keeps."""

    CANONICAL = 0  # exactly one way for each group
    FROM_TARGET = 1  # one way for each group and first member
    ANY = 2  # every completion of the prefix


class Marks(NamedTuple):
    """The series that a scan has marked as candidates."""

    flags: NDArray[np.uint8]  # one per series, padded with zeros to whole cache lines
    words: NDArray[np.uint64]  # the same bytes, eight at a time
    series: Ints32  # the marked ones, after `list_marked`


class Scan(NamedTuple):
    """A batch of prefixes to extend by one member."""

    prefixes: Ints32
    cuts: Floats  # the score that each prefix's groups must reach
    frozen: float  # the cut that fixes the order of growth; it must not change on a group's way
    order: int
    marks: Marks
    out: Ints32  # room for the longer prefixes


class GrowerRequest(NamedTuple):
    """What a grower is wanted for."""

    shape: Shape
    cut: float  # the least score that it must find
    n_roots: int  # how many series it will start from, and so what preparation will pay
    setting: WalkSetting | None = None  # that of a grower that it must match
    usual_cut: float = -math.inf  # that of a typical root, where each has its own


class Rising(NamedTuple):
    """So many first members of a group come in the order of these ranks."""

    places: int
    ranks: Ints32 | None = None  # by default, their positions


class Grower(Protocol):
    """A measure's fast path for one shape."""

    batch: int  # how many prefixes it scans in a few milliseconds
    digest_arrays: DigestArrays
    rising: Rising
    setting: WalkSetting
    stays_in_root: bool  # whether a group's first member is the same under any frozen cut

    def extend(self, scan: Scan) -> tuple[int, int]:
        """Returns how many prefixes it took before `out` was full, and how many rows it wrote."""


def batch_for(n_series: int) -> int:
    """How many plain row scans take a few milliseconds."""
    return max(64, 30_000_000 // max(n_series, 1024))


def scan_bytes(n_series: int, threads: int) -> float:
    """What a search takes beside its pairwise values: rows for the seeds, and threads' batches."""
    return 4096 * n_series + THREAD_BYTES * (2 + threads)


def new_marks(n_series: int) -> Marks:
    words = np.zeros((n_series + 63) // 64 * 8, np.uint64)
    return Marks(words.view(np.uint8), words, np.empty(8 * len(words), np.int32))


@scan_kernel
def list_marked(marks: Marks) -> int:
    _, words, series = marks
    count = 0
    for line in range(0, len(words), 8):
        any_marked = bits = np.uint64(0)
        for word in range(8):
            any_marked |= words[np.uint64(line + word)]
        if not any_marked:
            continue
        for word in range(8):
            packed = words[np.uint64(line + word)] * _PACKER >> np.uint64(56)
            bits |= packed << np.uint64(8 * word)
        while bits:
            series[np.uint64(count)] = 8 * line + trailing_zeros(bits)
            bits &= bits - np.uint64(1)
            count += 1
    return count


@inlined
def mark_unbarred(pairs: Floats32, prefix: Ints32, marks: Marks) -> None:
    """Mark every series that may join the prefix."""
    flags = marks.flags
    for d in range(len(pairs)):
        flags[d] = 1
    for member in prefix:
        row = pairs[member]
        for d in range(len(row)):
            flags[d] &= row[d] == row[d]


@inlined
def write_extension(prefix: Ints32, member: int, row: Ints32) -> None:
    for place in range(len(prefix)):
        row[place] = prefix[place]
    row[len(prefix)] = member


@inlined
def first_change(prefixes: Ints32, at: int) -> int:
    """How many leading members a prefix shares with the one before it, whose work it can reuse."""
    place = 0
    while at > 0 and place < prefixes.shape[1] and prefixes[at, place] == prefixes[at - 1, place]:
        place += 1
    return place


@scan_kernel
def sort_into(members: Ints32, ordered: Ints32) -> None:
    """An insertion sort, for a handful of members. The two may be the same array."""
    for count in range(len(members)):
        member, place = members[count], count
        while place > 0 and ordered[place - 1] > member:
            ordered[place] = ordered[place - 1]
            place -= 1
        ordered[place] = member
