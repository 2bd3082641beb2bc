"""Sets of marked rows as bits, and how many marks two series have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats
from codep_cli.jit import inlined, scan_kernel

Words = NDArray[np.uint64]

_ODD, _PAIRS, _NIBBLES, _BYTES = (np.uint64(0x0101010101010101 * x) for x in (0x55, 0x33, 0x0F, 1))


def packed(marked: Bools) -> Words:
    """Words × series, from series × rows. A kernel then takes many series in one instruction."""
    octets = np.zeros((len(marked), 8 * -(-marked.shape[1] // 64)), np.uint8)
    octets[:, : -(-marked.shape[1] // 8)] = np.packbits(marked, axis=1)
    return np.ascontiguousarray(octets.view(np.uint64).T)


def marked_in_both(marks: Words, left: slice, right: slice, signs: Words | None = None) -> Floats:
    """Left × right: the rows marked in both, and below that those of them with unlike `signs`."""
    counts = np.empty((2, left.stop - left.start, right.stop - right.start))
    room = np.empty((2, counts.shape[2]), np.uint64)
    _count(marks, signs, left.start, right.start, counts, room)
    return counts


@scan_kernel
def _count(
    marks: Words, signs: Words | None, top: int, left: int, counts: Floats, room: Words
) -> None:
    both, opposed = room[0], room[1]
    for i in range(counts.shape[1]):
        both[:], opposed[:] = 0, 0
        for word in range(len(marks)):
            own, others = marks[word, top + i], marks[word, left:]
            for j in range(len(both)):
                both[j] += _ones(own & others[j])
            if signs is not None:
                sign, theirs = signs[word, top + i], signs[word, left:]
                for j in range(len(both)):
                    opposed[j] += _ones(own & others[j] & (sign ^ theirs[j]))
        for j in range(len(both)):
            counts[0, i, j], counts[1, i, j] = np.int64(both[j]), np.int64(opposed[j])


@inlined
def _ones(word: Any) -> Any:
    """The compiler knows these steps, and puts the processor's count of bits in their place."""
    word -= (word >> np.uint64(1)) & _ODD
    word = (word & _PAIRS) + ((word >> np.uint64(2)) & _PAIRS)
    return (((word + (word >> np.uint64(4))) & _NIBBLES) * _BYTES) >> np.uint64(56)
