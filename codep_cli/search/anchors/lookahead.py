"""Rule out a side's second to last member without a scan for the last.

Where many pairs pass, an anchor's sides come back to the same members again and again. So each
member's weights with all series are rounded down to steps, once for the anchor.
"""

from typing import NamedTuple

import numpy as np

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
from codep_cli.search.anchors.steps import (
    Steps,
    least_of,
    may_sum_within,
    new_values,
    padded,
    round_down,
)
from codep_cli.search.tolerances import UNDERFLOW

_TABLE_BYTES = 12_000_000
_STEPS_DOWN = 50  # from 0 to the least value of the side for which a step is chosen
_MOST_STEPS_DOWN = 85  # three rows' worth must fit under the top


class Table(NamedTuple):
    """Row 0 is for the side so far."""

    rows: Steps
    least: Floats  # by row
    row_of: Ints32  # by series; out of date unless `series_of` agrees
    series_of: Ints32
    used: Ints32  # one number: the rows in use
    step: Floats  # one number
    values: Floats32  # the row that is being entered


def new_table(n_series: int) -> Table:
    width = padded(n_series)
    height = 1 + min(n_series, _TABLE_BYTES // width)
    return Table(
        np.empty((height, width), np.uint8),
        np.empty(height),
        np.zeros(n_series, np.int32),
        np.full(height, -1, np.int32),
        np.ones(1, np.int32),
        np.zeros(1),
        new_values(n_series),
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
    count, per_step = 0, 1 / table.step[0]
    round_down(table.values, least, per_step, table.rows[0])
    spare = side_weight(space, rows, side, terms, (len(side) - 1) * share) / 2 - least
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
            table.least[row] = _weigh(table, space.pairs[member], own, rows, tied)
            round_down(table.values, table.least[row], per_step, table.rows[row])
        room = spare - table.least[row] - (others[member] - curve_at(curve, rows, member, tied))
        count += may_sum_within(table.rows[0], table.rows[row], room * per_step)
    return count


@inlined
def _weigh(table: Table, others: Floats32, curve: Curve, rows: Rows, tied: bool) -> float:
    """Fill `values` with half the weight that a side has with each series. Returns the least."""
    values = table.values
    for d in range(len(others)):
        values[d] = others[d] - curve_at(curve, rows, d, tied)
    return least_of(values)
