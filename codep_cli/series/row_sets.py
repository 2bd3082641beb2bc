"""Kernels on sets of rows, held as bits: which rows a pair shares, and which steps it keeps.

A *step* leads from one shared row to the next, and is named by the row that it ends on.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.jit import inlined, leading_zeros, scan_kernel, trailing_zeros

LONGEST_STEP = 6  # times the median step; a longer one is left out

Words = NDArray[np.uint64]

_ONE, _WIDTH = np.uint64(1), np.uint64(64)
_ODD, _PAIRS, _NIBBLES, _BYTES = (np.uint64(0x0101010101010101 * x) for x in (0x55, 0x33, 0x0F, 1))


class RowSets(NamedTuple):
    """The rows that each series has, as bits.

    Series × words, with row r in bit r % 64 of word r // 64.
    """

    present: Words
    stepped: Words  # the steps that a series keeps when it stands alone
    patterns: Ints  # per series: the first series that has the same rows


class PairScratch(NamedTuple):
    """Working space for one pair at a time."""

    shared: Words
    kept: Words  # steps
    patched: Words  # rows where the pair differs from what its two series have alone
    rows: Ints
    before: Ints  # the row that each listed step starts from
    tally: Ints  # all 0 between pairs


def room_for(sets: RowSets) -> PairScratch:
    n_words = sets.present.shape[1]
    shared, kept, patched = np.empty((3, n_words), np.uint64)
    return PairScratch(shared, kept, patched, *np.zeros((3, 64 * n_words), np.int64))


def count_rows(marked: Bools) -> Ints32:
    """The marked rows of each series, many times quicker than NumPy counts along an axis."""
    return np.bitwise_count(np.packbits(marked, axis=1)).sum(axis=1, dtype=np.int32)


def same_rows(present: Bools) -> Ints:
    """For each series, the first that has just the same rows."""
    first: dict[bytes, int] = {}
    packed = np.packbits(present, axis=1)
    return np.array(
        [first.setdefault(own.tobytes(), at) for at, own in enumerate(packed)], np.int64
    )


def row_sets(present: Bools) -> RowSets:
    packed = np.packbits(present, axis=1, bitorder="little")
    words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view("<u8")
    sets = RowSets(words, np.zeros_like(words), same_rows(present))
    _fill_own_steps(sets, room_for(sets))
    return sets


@scan_kernel(interpretable=True)
def _fill_own_steps(sets: RowSets, room: PairScratch) -> None:
    for series in range(len(sets.present)):
        _compare(sets, series, series, room)
        for word in range(len(room.kept)):
            sets.stepped[series, word] = room.kept[word]


@scan_kernel(interpretable=True)
def pack(
    values: Floats,
    sets: RowSets,
    sides: tuple[Ints, Ints],
    room: PairScratch,
    out: Floats,
    rows: Ints32,
) -> None:
    """Put each series of `sides[0]`, on the rows that it shares with its partner, end to end.

    `out` comes full of gaps, and one stays at each step that is left out. `rows` gets the row that
    each value came from.
    """
    for at in range(len(out)):
        series, filled = sides[0][at], 0
        _compare(sets, series, sides[1][at], room)
        for row in room.rows[: _list_rows(room.shared, room.rows)]:
            filled += filled > 0 and not _holds(room.kept, row)
            out[at, filled], rows[at, filled] = values[series, row], row
            filled += 1


@scan_kernel(interpretable=True)
def find_patched(
    sets: RowSets,
    corner: tuple[int, int],
    look_back: int,
    room: PairScratch,
    patched: Bools,
    counts: Ints32,
) -> None:
    """Of the pairs that `patched` marks in a block, keep those with patches; count their rows."""
    for down in range(patched.shape[0]):
        for across in range(patched.shape[1]):
            if patched[down, across]:
                count, n_patches = _compare(sets, corner[0] + down, corner[1] + across, room)
                patched[down, across] = n_patches > 0
                if n_patches:
                    counts[down, across] = count if look_back == 1 else _reached(room, look_back)


@inlined
def _reached(room: PairScratch, look_back: int) -> int:
    """The shared rows that so many kept steps in a row lead to."""
    count, run = 0, 0
    for row in room.rows[: _list_rows(room.shared, room.rows)]:
        run = (run + 1) * _holds(room.kept, row)
        count += run >= look_back
    return count


@scan_kernel(interpretable=True)
def list_patches(
    values: Floats,
    sets: RowSets,
    pairs: tuple[Ints, Ints],
    room: PairScratch,
    ends: Ints,
    rows: Ints32,
    levels: Floats,
) -> int:
    """List the patches of as many pairs as fit, and return their number.

    `levels` is 2 × 2·patches: the values before each step and after it, the two series in turn.
    The rows count from the table's second, as those of a transformed table do.
    """
    filled = ends[0] = 0
    count, listed, kinds = 0, (-1, -1), sets.patterns
    for pair in range(len(pairs[0])):
        i, j = pairs[0][pair], pairs[1][pair]
        patterns = min(kinds[i], kinds[j]), max(kinds[i], kinds[j])
        if patterns != listed:
            _compare(sets, i, j, room)
            count, listed = _list_rows(room.patched, room.rows), patterns
            for at, row in enumerate(room.rows[:count]):
                is_kept = _holds(room.kept, row)
                room.before[at] = _row_before(room.shared, np.uint64(row)) if is_kept else -1
        if filled + count > len(rows):
            return pair
        x, y, own_rows = values[i], values[j], rows[filled:]
        earlier, later = levels[0, 2 * filled :], levels[1, 2 * filled :]
        for at in range(count):
            before, after = np.uint64(max(room.before[at], 0)), np.uint64(room.rows[at])
            blank = np.nan if room.before[at] < 0 else 0.0
            earlier[2 * at], earlier[2 * at + 1] = x[before] + blank, y[before] + blank
            later[2 * at], later[2 * at + 1], own_rows[at] = x[after], y[after], room.rows[at] - 1
        filled = ends[pair + 1] = filled + count
    return len(pairs[0])


@scan_kernel
def _compare(sets: RowSets, i: int, j: int, room: PairScratch) -> tuple[int, int]:
    """Fill the room's three sets for this pair, and count its kept steps and its patches."""
    n_shared, n_adjacent, earlier = 0, 0, np.uint64(0)
    for word in range(len(room.shared)):
        shared, near = sets.present[i, word] & sets.present[j, word], np.uint64(0)
        for step in range(1, LONGEST_STEP + 1):
            near |= _shifted(shared, earlier, step)
        n_shared += _count(shared)
        n_adjacent += _count(shared & _shifted(shared, earlier, 1))
        room.shared[word], room.kept[word], earlier = shared, shared & near, shared
    if 2 * n_adjacent < n_shared > 1:  # the median step is over one row
        _keep_by_median(room)
    n_kept, n_patches, carry = 0, 0, np.uint64(0)
    for word in range(len(room.shared)):
        shared, kept = room.shared[word], room.kept[word]
        # Adding the rows that only one series has carries a bit on to the next shared row.
        lone = sets.present[i, word] ^ sets.present[j, word]
        total = ~shared + lone + carry
        carry = (lone | (~shared & ~total)) >> np.uint64(63)
        patched = (kept & total) | (kept ^ (sets.stepped[i, word] & sets.stepped[j, word]))
        room.patched[word] = patched
        n_kept += _count(kept)
        n_patches += _count(patched)
    return n_kept, n_patches


@inlined
def _keep_by_median(room: PairScratch) -> None:
    rows, tally = room.rows, room.tally
    n_steps = _list_rows(room.shared, rows) - 1
    for at in range(n_steps):
        tally[rows[at + 1] - rows[at]] += 1
    step, seen, lower = 0, 0, 0
    while 2 * seen <= n_steps:
        step += 1
        lower = step if 2 * seen < n_steps else lower
        seen += tally[step]
    room.kept[:] = 0
    for at in range(n_steps):
        row, span = np.uint64(rows[at + 1]), rows[at + 1] - rows[at]
        tally[span] = 0
        is_kept = 2 * span <= LONGEST_STEP * (lower + step)
        room.kept[row // _WIDTH] |= np.uint64(is_kept) << row % _WIDTH


@inlined
def _list_rows(words: Words, rows: Ints) -> int:
    count = 0
    for word in range(len(words)):
        bits = words[word]
        while bits:
            rows[np.uint64(count)] = 64 * word + np.int64(trailing_zeros(bits))
            bits &= bits - _ONE
            count += 1
    return count


@inlined
def _holds(words: Words, row: int) -> bool:
    return bool(words[np.uint64(row) // _WIDTH] >> np.uint64(row) % _WIDTH & _ONE)


@inlined
def _row_before(words: Words, row: Any) -> Any:
    word = row // _WIDTH
    bits = words[word] & ((_ONE << row % _WIDTH) - _ONE)
    while not bits:
        word -= _ONE
        bits = words[word]
    return word * _WIDTH + np.uint64(63) - leading_zeros(bits)


@inlined
def _shifted(word: Any, earlier: Any, rows: int) -> Any:
    return word << np.uint64(rows) | earlier >> np.uint64(64 - rows)


@inlined
def _count(bits: Any) -> int:
    """The bits that are set. LLVM knows this idiom, and makes it one instruction."""
    bits -= bits >> _ONE & _ODD
    bits = (bits & _PAIRS) + (bits >> np.uint64(2) & _PAIRS)
    return int(np.int64(((bits + (bits >> np.uint64(4))) & _NIBBLES) * _BYTES >> np.uint64(56)))
