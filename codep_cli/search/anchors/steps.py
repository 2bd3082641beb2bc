"""Rows of values rounded down to bytes, each a count of steps above the row's least value.

Whether two rows have a small sum anywhere is then found at a tenth of the cost of a scan.

See "Steps" in docs/theory.md.
"""

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats32
from codep_cli.jit import inlined

Steps = NDArray[np.uint8]

_TOP = 255  # also stands for anything higher, and for the NaN of a barred pair
_INFINITY = 0x7F800000  # its bits as a float32
_PADDING = 128  # rows of whole vectors leave LLVM no slow remainder
STEP_ROUNDING = 1e-3  # of a step


def padded(n_series: int) -> int:
    return -(-n_series // _PADDING) * _PADDING


def new_values(n_series: int) -> Floats32:
    """Room for a row on its way to steps."""
    return np.full(padded(n_series), np.nan, np.float32)


@inlined
def least_of(values: Floats32) -> float:
    """NaN is passed over. Floats order as their bits do once those of negatives are turned."""
    least = np.int32(_INFINITY)
    for d in range(len(values)):
        value = values[d]
        bits = np.float32(value if value == value else np.float32(np.inf)).view(np.int32)
        least = min(least, _turned(bits))
    return float(np.int32(_turned(least)).view(np.float32))


@inlined
def _turned(bits: np.int32) -> np.int32:
    return np.int32(bits ^ np.int32((bits >> 31) & 0x7FFFFFFF))


@inlined
def round_down(values: Floats32, least: float, per_step: float, steps: Steps) -> None:
    low, scale, top = np.float32(least), np.float32(per_step), np.float32(_TOP)
    for d in range(len(steps)):
        count = (values[d] - low) * scale
        steps[d] = np.uint8(np.int32(count if count < top else top))


@inlined
def sum_of_steps(one: np.uint8, other: np.uint8) -> np.uint8:
    """At most the top."""
    return np.uint8(one + min(other, np.uint8(~one)))


@inlined
def may_sum_within(one: Steps, other: Steps, limit: float) -> bool:
    least = np.uint8(_TOP)
    for d in range(len(one)):
        least = min(least, sum_of_steps(one[d], other[d]))
    return bool(least <= limit + STEP_ROUNDING)
