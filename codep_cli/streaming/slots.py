"""The last slots of every series as they were fed: a ring to update, and a table to store."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.series.spans import AGGREGATES
from codep_cli.streaming.arrivals import Arrivals

_LAST, _SUM, _MEAN = range(3)
UNCHANGED = np.iinfo(np.int64).max
_STALE_RATIO = 5  # of a series' silence to its longest step between ticks


class SlotCells(NamedTuple):
    """What the ticks of each slot and series come to. Each array is slots × series."""

    values: Floats  # without a tick, the value before it (NaN if there is none), or 0 in a sum
    marks: Floats  # the time of the tick that counts under `last`, else their number; NaN for none
    totals: Floats  # of the ticks under `mean`; else it has no columns

    @classmethod
    def blank(cls, n_slots: int, n_series: int, aggregate: str) -> "SlotCells":
        values, marks = np.full((2, n_slots, n_series), np.nan)
        return cls(values, marks, np.zeros((n_slots, n_series if aggregate == "mean" else 0)))

    def rows(self, rows: slice | Bools | Ints) -> "SlotCells":
        return SlotCells(*(part[rows] for part in self))

    def where(self, mask: Bools, other: "SlotCells | None" = None) -> "SlotCells":
        """These cells where `mask` is set, and elsewhere those of `other`, or none."""
        parts = zip(self, other or np.array([np.nan, np.nan, 0.0]), strict=True)
        return SlotCells(*(np.where(mask, own, rest) if own.size else own for own, rest in parts))


class Carry(NamedTuple):
    """Each series' last cell before the window, whose value it repeats until its next tick."""

    cells: SlotCells  # one row
    keys: Floats  # −inf if there is no such cell
    ages: Ints  # how many slots lie between it and the window

    @classmethod
    def blank(cls, n_series: int, aggregate: str) -> "Carry":
        keys, ages = np.full(n_series, -np.inf), np.zeros(n_series, np.int64)
        return cls(SlotCells.blank(1, n_series, aggregate), keys, ages)

    def where(self, mask: Bools, other: "Carry") -> "Carry":
        keys, ages = np.where(mask, self.keys, other.keys), np.where(mask, self.ages, other.ages)
        return Carry(self.cells.where(mask, other.cells), keys, ages)

    def copy(self) -> "Carry":
        return self.where(np.ones(1, bool), self)


class SlotTable(NamedTuple):
    """Slots outside a ring, oldest first. A key is a slot's time, or the number of its span."""

    keys: Floats
    cells: SlotCells
    carry: Carry

    @classmethod
    def blank(cls, keys: Floats, n_series: int, aggregate: str) -> "SlotTable":
        cells = SlotCells.blank(len(keys), n_series, aggregate)
        return cls(keys, cells, Carry.blank(n_series, aggregate))

    @classmethod
    def of_rows(cls, keys: Floats, row_keys: Floats, rows: Arrivals, aggregate: str) -> "SlotTable":
        """The slots with these keys that wide rows fill. The rows are in order of time."""
        slots = Slots(rows.values.shape[1], len(keys), aggregate)
        slots.open(keys)
        starts = [*row_keys.searchsorted(keys).tolist(), len(row_keys)]
        # From the newest back, so that no value is repeated into slots that have their own.
        for slot, (start, stop) in reversed(list(enumerate(pairwise(starts)))):
            slots.put(slot, rows.lines(slice(start, stop)))
        return slots.table()

    def at(self, keys: Floats) -> SlotCells:
        """A copy of the slots with these keys. One that is not here has no ticks."""
        cells = SlotCells(*(np.zeros((len(keys), part.shape[1])) for part in self.cells))
        found = np.isin(keys, self.keys)
        for part, own in zip(cells, self.cells, strict=True):
            part[found] = own[self.keys.searchsorted(keys[found])]
        return cells.where(found[:, None])

    def since(self, key: float) -> "SlotTable":
        """Without the slots before this key, which go into the carry."""
        count, carry = int(self.keys.searchsorted(key)), self.carry.copy()
        _retire(*self.cells, 0, self.keys[:count], *carry.cells, carry.keys, carry.ages)
        return SlotTable(self.keys[count:], self.cells.rows(slice(count, None)), carry)

    def with_every_span(self, first: float, last: float) -> "SlotTable":
        keys = np.arange(first, last + 1)
        return SlotTable(keys, self.at(keys), self.carry)

    def taking(self, rows: Bools) -> "SlotTable":
        return SlotTable(self.keys[rows], self.cells.rows(rows), self.carry)


class Slots:
    """A ring of the newest slots, which are numbered as they open."""

    def __init__(self, n_series: int, capacity: int, aggregate: str) -> None:
        self.n_series, self.capacity, self.aggregate = n_series, capacity, aggregate
        self._rule = AGGREGATES.index(aggregate)
        self._cells = SlotCells.blank(capacity, n_series, aggregate)
        self._carry = Carry.blank(n_series, aggregate)
        self.keys: Floats = np.empty(0)  # of the slots held, oldest first
        self.opened = 0
        self.changed_from: Ints = np.full(n_series, UNCHANGED)  # each series' first changed slot

    @property
    def oldest(self) -> int:
        return self.opened - len(self.keys)

    def open(self, keys: Floats, repeating: int | None = None) -> None:
        """Add slots without ticks. They repeat the values of a slot, by default the newest."""
        cells, carry = self._cells, self._carry
        repeated = self.opened - 1 if repeating is None else repeating
        values = 0.0 if self._rule == _SUM else cells.values[repeated % self.capacity].copy()
        leaving = self.keys[: max(len(self.keys) + len(keys) - self.capacity, 0)]
        _retire(*cells, self.oldest, leaving, *carry.cells, carry.keys, carry.ages)
        places = self._places(self.opened, self.opened + len(keys))
        cells.values[places], cells.marks[places], cells.totals[places] = values, np.nan, 0.0
        self.opened += len(keys)
        self.keys = np.concatenate([self.keys[len(leaving) :], keys])

    def slot_of(self, key: float) -> int:
        """The slot with this key, which must not be before the oldest or after the newest.

        If there is none, it is put in its place among the others.
        """
        at = int(self.keys.searchsorted(key))
        slot = self.oldest + at
        if self.keys[at] != key:
            self.open(np.array([key]), slot - 1)
            self.keys.sort()
            places = self._places(slot, self.opened)
            for part in self._cells:
                part[places] = part[np.roll(places, 1)]
            np.minimum(self.changed_from, slot, out=self.changed_from)
        return slot

    def put(self, slot: int, lines: Arrivals) -> None:
        _put(*self._cells, self.changed_from, self.opened, self._rule, slot, *lines[:3])

    def restate_carry(self, lines: Arrivals) -> bool:
        """Under `last`, take new values for the carry's own ticks. Returns whether that shows."""
        carried, owners = self._carry.cells, np.broadcast_to(lines.series, lines.values.shape)
        own = (lines.times[:, None] == carried.marks[0, owners]) & ~np.isnan(lines.values)
        before = carried.values.copy()
        carried.values[0, owners[own]] = lines.values[own]
        quiet = np.isnan(self._cells.marks[self.oldest % self.capacity])
        shows = quiet & ~np.isnan(before[0]) & (before[0] != carried.values[0])
        if shows.any():
            self.restore(self.table())
        return bool(shows.any())

    def stale(self, limit: int | None) -> Bools:
        """The series that have been silent for `limit` slots, or else far longer than usual."""
        stale = np.zeros(self.n_series, bool)
        if limit or self._rule != _SUM:  # in a sum, silence is a count of 0
            marks, ages = self._cells.marks, self._carry.ages
            _find_stale(marks, ages, self.oldest, self.opened, limit or 0, stale)
        return stale

    def contents(self, slot: int) -> bytes:
        """To tell whether a slot has changed."""
        return b"".join(part[slot % self.capacity].tobytes() for part in self._cells)

    def since(self, slot: int, series: Ints | None) -> Floats:
        """Series × slots, up to the newest."""
        places, values = self._places(slot, self.opened), self._cells.values
        return np.ascontiguousarray(
            values[places].T if series is None else values[places, series[:, None]]
        )

    def table(self) -> SlotTable:
        places = self._places(self.oldest, self.opened)
        return SlotTable(self.keys.copy(), self._cells.rows(places), self._carry.copy())

    def restore(self, table: SlotTable) -> None:
        """Hold the table's newest slots instead. Only the cells with ticks need their values."""
        keys, cells, self._carry = table.since(table.keys[-self.capacity :][0])
        self.keys, self.opened = keys.copy(), max(self.opened, len(keys))
        places, quiet = self._places(self.oldest, self.opened), np.isnan(cells.marks)
        for part, given in zip(self._cells, cells, strict=True):
            part[places] = given
        if self._rule == _SUM:
            self._cells.values[places] = np.where(quiet, 0.0, cells.values)
        else:
            latest = np.maximum.accumulate(~quiet * np.arange(1, len(keys) + 1)[:, None])
            values = np.vstack([self._carry.cells.values, cells.values])
            self._cells.values[places] = np.take_along_axis(values, latest, axis=0)
        self.changed_from[:] = self.oldest

    def _places(self, start: int, stop: int) -> Ints:
        return np.arange(start, stop) % self.capacity


@scan_kernel(interpretable=True)
def _put(
    values: Floats,
    marks: Floats,
    totals: Floats,
    changed_from: Ints,
    opened: int,
    aggregate: int,
    slot: int,
    times: Floats,
    owners: Ints32,
    ticks: Floats,
) -> None:
    place = slot % len(values)
    width = ticks.shape[1]
    for cell in range(ticks.size):
        line, at = divmod(cell, width)
        time, series, value = times[line], owners[min(line, len(owners) - 1), at], ticks[line, at]
        mark = marks[place, series]
        if math.isnan(value) or (aggregate == _LAST and time < mark):
            continue
        count = 1.0 if math.isnan(mark) else mark + 1
        marks[place, series] = time if aggregate == _LAST else count
        if aggregate == _SUM:
            value += values[place, series]
        elif aggregate == _MEAN:
            totals[place, series] += value
            value = totals[place, series] / count
        if value == values[place, series]:
            continue
        values[place, series] = value
        changed_from[series] = min(changed_from[series], slot)
        for later in range(slot + 1, slot if aggregate == _SUM else opened):
            if not math.isnan(marks[later % len(values), series]):
                break
            values[later % len(values), series] = value


@scan_kernel(interpretable=True)
def _retire(
    values: Floats,
    marks: Floats,
    totals: Floats,
    first: int,
    keys: Floats,
    carried_values: Floats,
    carried_marks: Floats,
    carried_totals: Floats,
    carried_keys: Floats,
    ages: Ints,
) -> None:
    """Move the slots with these keys, which start at slot `first`, into the carry."""
    for at in range(len(keys)):
        place = (first + at) % len(values)
        for series in range(len(ages)):
            ages[series] += 1
            if not math.isnan(marks[place, series]):
                carried_values[0, series] = values[place, series]
                carried_marks[0, series] = marks[place, series]
                if totals.size:
                    carried_totals[0, series] = totals[place, series]
                carried_keys[series], ages[series] = keys[at], 0


@scan_kernel(interpretable=True)
def _find_stale(
    marks: Floats, ages: Ints, oldest: int, opened: int, limit: int, stale: Bools
) -> None:
    newest = (opened - 1) % len(marks)
    for series in range(len(ages)):
        if not math.isnan(marks[newest, series]):
            continue
        slot = opened - 1
        while slot >= oldest and math.isnan(marks[slot % len(marks), series]):
            slot -= 1
        silence = opened - 1 - slot + (ages[series] if slot < oldest else 0)
        step = longest = 1  # between ticks, the later of which is in the window
        while not limit and slot >= oldest and silence > _STALE_RATIO * longest:
            slot -= 1
            if slot < oldest:
                step += ages[series]
            elif math.isnan(marks[slot % len(marks), series]):
                step += 1
            else:
                step = 1
            longest = max(longest, step)
        stale[series] = silence >= limit if limit else silence > _STALE_RATIO * longest
