"""Finds the series that have stopped or stuck."""

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.jit import scan_kernel

_PATIENCE = 5  # times a series' longest wait so far


def stale_at(values: Floats, ends: Ints, window: int, limit: int | None) -> Bools:
    """Series × ends: whether each has waited too long for a new value, before each of these rows.

    That is `limit` rows if given. Otherwise it is five times its longest wait so far, or a whole
    window if it has never waited so long. A whole window without any value always is.
    """
    stale = np.empty((len(values), len(ends)), np.bool_)
    _fill_stale(values, ends, window, limit or 0, stale)
    return stale


@scan_kernel(interpretable=True)
def _fill_stale(values: Floats, ends: Ints, window: int, limit: int, stale: Bools) -> None:
    for series in range(len(values)):
        own, last, row = values[series], np.nan, 0
        changed, seen = -1, -1  # the rows of the latest change, and of the latest value
        longest_wait = longest_gap = 1
        for number in range(len(ends)):
            while row < ends[number]:
                if own[row] == own[row]:
                    if seen >= 0:
                        longest_gap = max(longest_gap, row - seen)
                    if own[row] != last:
                        longest_wait = max(longest_wait, row - changed) if seen >= 0 else 1
                        changed, last = row, own[row]
                    seen = row
                row += 1
            wait, gap = row - 1 - changed, row - 1 - seen
            is_stuck = wait >= min(_PATIENCE * longest_wait, max(window, longest_wait))
            has_stopped = seen < 0 or gap >= min(_PATIENCE * longest_gap, window)
            stale[series, number] = wait >= limit if limit else is_stuck or has_stopped
