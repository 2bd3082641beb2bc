"""Brings the slots in line with a history whose past has changed since the last run."""

from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.streaming.slots import Cells, Slots


class Sheet(NamedTuple):
    """Slots outside their ring, oldest first."""

    keys: Floats
    cells: Cells

    @classmethod
    def of(cls, slots: Slots) -> "Sheet":
        return cls(slots.keys.copy(), slots.held())

    def at(self, keys: Floats) -> Cells:
        """A copy of the slots with these keys. One that is not here has no ticks."""
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        found = (self.keys[places] == keys)[:, None]
        return Cells(
            *(
                np.where(found, cells[places], blank) if len(cells) else cells
                for cells, blank in zip(self.cells, (np.nan, np.nan, 0.0), strict=True)
            )
        )


def revise(slots: Slots, old: Sheet | None, new: Sheet, starts: Floats, aggregate: str) -> int:
    """Take what differs between the slots of two histories. Returns how many slots that changes.

    What updates gave stays, unless the history has changed there and is as recent or as full.
    `starts` has the key of each series' first value in the new history.
    """
    held = Sheet.of(slots)
    keys = np.union1d(held.keys, new.keys)
    cells, given = held.at(keys), new.at(keys)
    before = old.at(keys) if old else new.at(keys + np.nan)  # no key equals NaN
    # A history that starts later, ends sooner or lacks a series takes nothing back.
    column = keys[:, None]
    covered = (column >= np.maximum(starts, new.keys[0])) & (column <= new.keys[-1])
    covered &= ~((column == starts) & (given.marks < before.marks))
    changed, own = covered & ~_same(given, before), _same(cells, before)
    taken = changed & (own | (given.marks >= cells.marks) | np.isneginf(given.marks))
    taken |= covered & np.isnan(cells.marks) & (~np.isnan(given.marks) | np.isnan(cells.values))
    if aggregate != "last":  # ticks of both are in these cells
        shared = changed & ~taken & (given.marks == before.marks)
        part = 0 if aggregate == "sum" else 2
        cells[part][shared] += given[part][shared] - before[part][shared]
        if aggregate == "mean":
            cells.values[shared] = cells.totals[shared] / cells.marks[shared]
    for mine, theirs in zip(filter(len, cells), given, strict=False):
        mine[taken] = theirs[taken]
    deleted = np.isin(keys, old.keys if old else []) & ~np.isin(keys, new.keys)
    kept = ~(deleted & covered.any(axis=1) & np.isnan(cells.marks).all(axis=1))
    keys = keys[kept]
    cells = Cells(*(each[kept] if len(each) else each for each in cells))
    for slot in range(1, len(keys)):
        quiet = np.isnan(cells.marks[slot])
        cells.values[slot, quiet] = 0.0 if aggregate == "sum" else cells.values[slot - 1, quiet]
    latest = keys[-slots.capacity :]
    cells = Sheet(keys, cells).at(latest)
    slots.restore(latest, cells)
    return int((~_same(cells, held.at(latest))).any(axis=1).sum())


def _same(one: Cells, other: Cells) -> Bools:
    equal = (one.values == other.values) | (np.isnan(one.values) & np.isnan(other.values))
    return equal & (np.isnan(one.marks) == np.isnan(other.marks))
