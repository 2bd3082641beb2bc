"""A series over the rows that it shares with another."""

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.jit import inlined


@inlined
def copy_shared(first: Floats, second: Floats, x: Floats, y: Floats) -> None:
    """Put the values of two series in the rows that both have at the start of `x` and `y`."""
    n = np.uint64(0)
    for row in range(len(first)):
        x[n], y[n] = first[row], second[row]
        n += np.uint64((first[row] == first[row]) & (second[row] == second[row]))


@inlined
def range_within(series: Floats, keep: Bools) -> tuple[float, float]:
    """The least and greatest value in the rows that `keep` marks; NaN if there is none.

    They are compared as integers in the same order, whose extremes vectorise.
    """
    bits, top = series.view(np.int64), 0x7FFFFFFFFFFFFFFF
    low, high = top, -top
    for row in range(len(bits)):
        key = bits[row] ^ ((bits[row] >> 63) & top)
        counts = keep[row] & (series[row] == series[row])
        low, high = min(low, key if counts else top), max(high, key if counts else -top)
    low, high = low ^ ((low >> 63) & top), high ^ ((high >> 63) & top)
    return np.int64(low).view(np.float64), np.int64(high).view(np.float64)
