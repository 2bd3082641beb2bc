"""Rule out a side's second to last member without a scan for the last.

Where many pairs pass, an anchor's sides come back to the same members again and again. So each
member's weights with all series are rounded down to a byte, once for the anchor. Whether any last
member can follow is then a sum of two rows of bytes, at a tenth of the cost of a scan.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined
from codep_cli.search.anchors.forms import (
    Curve,
    Rows,
    Terms,
    allowance_curve,
    curve_at,
    side_weight,
)
from codep_cli.search.anchors.spaces import Space
from codep_cli.search.tolerances import UNDERFLOW

_TABLE_BYTES = 12_000_000
_PADDING = 256  # rows of whole vectors leave LLVM no slow remainder
_TOP = 255
_STEPS_DOWN = 50  # from 0 to the least value of the side for which a step is chosen
_MOST_STEPS_DOWN = 85  # three rows' worth must fit under the top
_STEP_ROUNDING = 1e-3


class Table(NamedTuple):
    """Row 0 is for the side so far. A row's bytes count steps above its least value."""

    rows: NDArray[np.uint8]
    least: Floats  # by row
    row_of: Ints32  # by series; out of date unless `series_of` agrees
    series_of: Ints32
    used: Ints32  # one number: the rows in use
    step: Floats  # one number
    values: Floats32  # the row that is being entered


def new_table(n_series: int) -> Table:
    width = -(-n_series // _PADDING) * _PADDING
    height = 1 + min(n_series, _TABLE_BYTES // width)
    return Table(
        np.empty((height, width), np.uint8),
        np.empty(height),
        np.zeros(n_series, np.int32),
        np.full(height, -1, np.int32),
        np.ones(1, np.int32),
        np.zeros(1),
        np.full(width, np.nan, np.float32),
    )


@inlined
def clear(table: Table) -> None:
    table.used[0], table.step[0] = 1, UNDERFLOW


@inlined
def keep_hopeful(
    table: Table,
    space: Space,
    rows: Rows,
    others: Floats32,
    side: Ints32,
    terms: Terms,
    members: Ints32,
) -> int:
    """Move to the front the members that some last one may follow, and return how many they are.

    With w for half a weight, the whole side has w(side, c) + w(side, d) − w(side) + w(c, d).
    """
    share, tied = 1 / (len(side) + 1), terms.cross != 0
    curve = allowance_curve(space, rows, side, terms, len(side) * share)
    least = _weigh(table, others, curve, rows, tied)
    if -least > _MOST_STEPS_DOWN * table.step[0]:
        table.used[0], table.step[0] = 1, -least / _STEPS_DOWN
    _enter(table, 0, least)
    spare = side_weight(space, rows, side, terms, (len(side) - 1) * share) / 2 - least
    count, per_step = 0, 1 / table.step[0]
    for at in range(len(members)):
        member = members[count] = members[at]
        row = table.row_of[member]
        if row >= table.used[0] or table.series_of[row] != member:
            row = table.used[0]
            if row == len(table.rows):
                count += 1
                continue
            table.row_of[member], table.series_of[row], table.used[0] = row, member, row + 1
            own = allowance_curve(space, rows, members[at : at + 1], terms, share)
            _enter(table, row, _weigh(table, space.pairs[member], own, rows, tied))
        room = spare - table.least[row] - (others[member] - curve_at(curve, rows, member, tied))
        count += bool(_least_sum(table, row) <= room * per_step + _STEP_ROUNDING)
    return count


@inlined
def _weigh(table: Table, others: Floats32, curve: Curve, rows: Rows, tied: bool) -> float:
    """Fill `values` with half the weight that a side has with each series. Returns the least."""
    values = table.values
    for d in range(len(others)):
        values[d] = others[d] - curve_at(curve, rows, d, tied)
    return float(_least_value(table))


@inlined
def _least_value(table: Table) -> np.float32:
    """Of `values`, or 0 if none is negative. Their bits order as they do, and vectorise."""
    values, most = table.values, np.uint32(0)
    for d in range(len(values)):
        value = values[d]
        most = max(most, np.float32(value if value < 0 else np.float32(0)).view(np.uint32))
    return np.uint32(most).view(np.float32)


@inlined
def _enter(table: Table, row: int, least: float) -> None:
    """Round `values` down into a row. NaN, for a barred pair, goes to the top."""
    values, codes, top = table.values, table.rows[row], np.float32(_TOP)
    low, scale = np.float32(least), np.float32(1 / table.step[0])
    table.least[row] = least
    for d in range(len(codes)):
        steps = (values[d] - low) * scale
        codes[d] = np.uint8(np.int32(steps if steps < top else top))


@inlined
def _least_sum(table: Table, row: int) -> np.uint8:
    """The fewest steps that a series has in row 0 and this row together, or else the top."""
    side, member, least = table.rows[0], table.rows[row], np.uint8(_TOP)
    for d in range(len(side)):
        total = np.uint8(side[d] + min(member[d], np.uint8(~side[d])))
        least = min(least, total)
    return least
