"""The window that is searched: the slots, transformed. Only what changed is worked out again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.errors import DataError, UsageError
from codep_cli.series.table import Covariates, SeriesTable
from codep_cli.series.transforms import Transform, look_back, regressors_in, transformed
from codep_cli.streaming.arrivals import Losses
from codep_cli.streaming.slots import UNCHANGED, Slots

_NEED_POSITIVE = ("returns", "log-returns", "log")
_SAFE_SIZE = 1e150  # no sum or difference of such values overflows, nor a ratio with its inverse


def check_transforms(transforms: Sequence[Transform], aggregate: str) -> None:
    """Refuse the ratios that a sound feed could make divide by zero, and calendars."""
    for transform in transforms:
        if transform.name.startswith("anomaly") and not transform.arguments:
            raise UsageError(
                f"A stream counts slots, so --transform {transform} has no calendar to go by. "
                "anomaly:N takes a cycle of N slots."
            )
    names = [transform.name for transform in transforms if transform.over_time]
    for place, name in enumerate(names):
        if name in _NEED_POSITIVE and (place or aggregate == "sum"):
            cause = f"--transform {names[place - 1]}" if place else "--aggregate sum"
            raise UsageError(
                f"{name} cannot follow {cause} in a stream: a quiet slot gives 0. Use diff."
            )


class WindowChange(NamedTuple):
    """How the window differs from that of the last epoch."""

    series: Ints | None  # those that have other values; None for all
    slid: bool  # whether the oldest row went and a new one came, and nothing else changed


class Window:
    """The values that are searched: the slots after the transforms."""

    def __init__(
        self,
        history: SeriesTable,
        length: int,
        aggregate: str,
        transforms: Sequence[Transform],
        confounds: Ints,
    ) -> None:
        n_series, self._confounds, self._source = history.n_series, confounds, history.source
        self._length, self._removes = length, bool(regressors_in(transforms) or len(confounds))
        self._transforms, self._look_back = transforms, look_back(transforms)
        names = {transform.name for transform in transforms}
        self._positive = bool(names & set(_NEED_POSITIVE))
        self._smallest = 1 / _SAFE_SIZE if self._positive else 0.0
        plain = aggregate == "last" and not self._look_back
        self._largest = np.inf if plain else _SAFE_SIZE
        self.slots = Slots(
            n_series,
            length + self._look_back,
            aggregate,
        )
        self._rows: Floats = np.empty((n_series, 0))  # after the transforms over time
        self.values = self._rows  # and after the others
        self._opened = 0  # slots, at the last refresh

    def unusable(self, values: Floats) -> Bools:
        """The values that the transforms are not defined for, or that would overflow."""
        sizes = np.abs(values)
        return ((values if self._positive else sizes) < self._smallest) | (sizes > self._largest)

    def usable(self, values: Floats, losses: Losses) -> Floats:
        """With gaps in place of the others, which are counted as lost."""
        if not (unusable := self.unusable(values)).any():
            return values
        losses.add("badValues", int(unusable.sum()), f"{values[unusable][0]:g}")
        return np.where(unusable, np.nan, values)

    def refresh(self) -> WindowChange:
        """Bring `values` up to date."""
        slots = self.slots
        slid, width = slots.opened - self._opened, max(len(slots.keys) - self._look_back, 0)
        resized = width != self._rows.shape[1]
        changed = None if slid or resized else np.flatnonzero(slots.changed_from != UNCHANGED)
        count = min(width, slots.opened - min(int(slots.changed_from.min()), self._opened))
        slots.changed_from[:], self._opened = UNCHANGED, slots.opened
        in_step = slid == count == 1 and not resized
        if slid or resized:
            self._slide(width if count == width else slid, width)
        if count:
            fed = slots.since(slots.opened - count - self._look_back, changed)
            series = slice(None) if changed is None else changed
            self._rows[series, -count:] = _applied(self._transforms, fed, over_time=True)
        if width and self._removes:
            if changed is None or len(changed):
                self.values, changed = self._residuals(), None
        elif not width or all(transform.over_time for transform in self._transforms):
            self.values = self._rows
        elif changed is None:
            self.values = _applied(self._transforms, self._rows, over_time=False)
        elif len(changed):
            self.values[changed] = _applied(self._transforms, self._rows[changed], over_time=False)
        return WindowChange(changed, in_step and self.values is self._rows)

    def _residuals(self) -> Floats:
        """Fitted on the window. A confound is left constant, and so sits out."""
        table, unknown = _table_of(self._rows, self._source), np.full_like(self._rows, np.nan)
        confounds = table.take_series(self._confounds)
        if np.isnan(confounds.values).any():
            return unknown
        covariates = Covariates(table.row_numbers, confounds, self._rows[:0], None)
        try:
            table = replace(table, covariates=covariates)
            return transformed(table, self._transforms, over_time=False).values
        except DataError:
            if table.n_rows < self._length:  # it may be enough once it is full
                return unknown
            raise

    def _slide(self, count: int, width: int) -> None:
        before, kept = self._rows, width - count
        if width != before.shape[1]:
            self._rows = np.empty((len(before), width))
            if kept > 0:
                self._rows[:, :kept] = before[:, -kept:]
        elif kept > 0:
            flat = before.reshape(-1)  # as one run, which moves without a copy
            flat[:-count] = flat[count:]


def _applied(transforms: Sequence[Transform], values: Floats, *, over_time: bool) -> Floats:
    if not transforms:
        return values
    return transformed(_table_of(values, ""), transforms, over_time=over_time).values


def _table_of(values: Floats, source: str) -> SeriesTable:
    n_series, n_rows = values.shape
    return SeriesTable(("",) * n_series, values, np.arange(n_rows), np.arange(n_series), source)
