"""Puts each arrival into its slot, and tells when an epoch is over."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.errors import DataError
from codep_cli.streaming.arrivals import Arrivals, Losses
from codep_cli.streaming.schedule import Schedule, span_number
from codep_cli.streaming.timeline import Timeline
from codep_cli.streaming.window import Window

_LONGEST_PAUSE = 20  # times the span of a window of rows; nights and weekends stay well under it
_MOST_DOUBTED = 100  # ticks


@dataclass
class Pace:
    """How far the feed has come."""

    now: float | None = None  # the latest time taken; None until there is one
    rows: int = 0  # the number of the latest row, while there are no times
    waiting: int = 0  # arrivals since the last epoch
    doubted: Arrivals | None = None  # lines far ahead of the rest, until another bears them out


class Pacer:
    def __init__(
        self, window: Window, schedule: Schedule, timeline: Timeline, losses: Losses, pace: Pace
    ) -> None:
        self._window, self._slots, self._schedule = window, window.slots, schedule
        self._timeline, self._losses, self.pace = timeline, losses, pace

    def start(self, times: Floats | None, values: Floats) -> None:
        """Fill the slots from a history of series × rows, in order of time."""
        slots, span = self._slots, self._timeline.length(self._schedule.slot)
        keys = np.arange(values.shape[1], dtype=np.float64) if times is None else times
        if times is not None and span:
            keys = span_number(times, span)  # type: ignore[arg-type, assignment]
            held = np.arange(max(keys[0], keys[-1] + 1 - slots.capacity), keys[-1] + 1)
        else:
            held = np.unique(keys)[-slots.capacity :]
        first = int(keys.searchsorted(held[0]))
        recent = np.array(values[:, first:].T, order="C")
        self._blank_unusable(recent)
        earlier = values[:, :first]
        slots.open(held[:1], _last_known(earlier, ~self._window.unusable(earlier)))
        series = np.arange(len(values), dtype=np.int32)
        for row, row_values in enumerate(recent, first):
            self._open_until(float(keys[row]), spanned=times is not None and bool(span))
            time = -math.inf if times is None else float(times[row])
            slots.put(slots.opened - 1, time, series, row_values)
        self.pace.now, self.pace.rows = None if times is None else float(times[-1]), len(keys)

    def take(self, arrivals: Arrivals) -> Iterator[int]:
        """Feed the window. Each time that an epoch is over, yield how many lines are taken."""
        self._blank_unusable(arrivals.values)
        lines = np.flatnonzero(~np.isnan(arrivals.values).all(axis=1))
        for line, time in zip(lines.tolist(), arrivals.times[lines].tolist(), strict=True):
            doubted = self.pace.doubted
            if doubted and time > (self.pace.now or 0.0):
                if self._is_same_clock(doubted, arrivals, line):
                    self.pace.doubted = doubted.followed_by(arrivals.lines(slice(line, line + 1)))
                    continue
                if time >= doubted.times[0] - self._reach():
                    yield from (line for _ in self.trust())
                else:
                    first = self._about(float(doubted.times[0]))
                    self._losses.add("strayTimes", len(doubted.times), first)
                    self.pace.doubted = None
            if self.pace.now is not None and time > self.pace.now + self._reach():
                self.pace.doubted = arrivals.lines(slice(line, line + 1))
                continue
            if self._is_next_epoch(time):
                yield line
            if self._place(arrivals, line, time):
                yield line + 1

    def trust(self) -> Iterator[None]:
        """Take the doubted lines, if there are any. Yields each time that an epoch is over."""
        while doubted := self.pace.doubted:
            time = float(doubted.times[0])
            if self._is_next_epoch(time):
                yield
            self.pace.doubted = doubted.lines(slice(1, None)) if len(doubted.times) > 1 else None
            if self._place(doubted, 0, time):
                yield

    def _is_same_clock(self, doubted: Arrivals, arrivals: Arrivals, line: int) -> bool:
        """A series whose clock has jumped cannot bear itself out, unless it is alone for long."""
        return (
            not (doubted.wide or arrivals.wide)
            and len(doubted.times) < _MOST_DOUBTED
            and arrivals.series[line, 0] == doubted.series[0, 0]
            and arrivals.times[line] > (self.pace.now or 0.0) + self._reach()
        )

    def _reach(self) -> float:
        """One mistyped year would empty the window, and make all that follows too old."""
        keys, span = self._slots.keys, self._timeline.length(self._schedule.slot)
        if span:
            return span * self._slots.capacity
        if len(keys) < 2 or keys[0] == -math.inf:
            return math.inf
        return _LONGEST_PAUSE * float(keys[-1] - keys[0]) / len(keys) * self._slots.capacity

    def _is_next_epoch(self, time: float) -> bool:
        schedule, now = self._schedule, self.pace.now
        if schedule.epoch_arrivals or not self.pace.waiting or now is None or not time > now:
            return False
        span = self._timeline.length(schedule.epoch or schedule.slot)
        return not span or span_number(time, span) > span_number(now, span)

    def _place(self, arrivals: Arrivals, line: int, time: float) -> bool:
        """Returns whether the epoch is over with this line."""
        slots, schedule, pace = self._slots, self._schedule, self.pace
        span = self._timeline.length(schedule.slot)
        if math.isnan(time):
            if pace.now is not None or span or schedule.epoch:
                raise DataError(
                    "The updates have no times, which "
                    + ("--slot and --epoch need." if pace.now is None else "the rows so far had.")
                    + " Add a column of them, or name it with --index."
                )
            key = time = float(slots.keys[-1] + 1)
            pace.rows += 1
        else:
            key = span_number(time, span) if span else time
            if pace.now is None:  # a history without times ends just before the first time
                count = len(slots.keys)
                slots.keys[:] = np.arange(-count, 0) + key if span else -math.inf
            pace.now = time if pace.now is None else max(pace.now, time)
        if key < slots.keys[0]:
            self._losses.add("tooOld", 1, self._about(time))
            return False
        self._open_until(key, spanned=bool(span))
        slot = slots.opened - 1 if key == slots.keys[-1] else slots.slot_of(key)
        slots.put(slot, time, arrivals.series[0 if arrivals.wide else line], arrivals.values[line])
        pace.waiting += 1
        if schedule.epoch_arrivals:
            return pace.waiting >= schedule.epoch_arrivals
        return arrivals.wide and not (span or schedule.epoch)

    def _open_until(self, key: float, *, spanned: bool) -> None:
        slots = self._slots
        if key > slots.keys[-1]:
            count = min(key - slots.keys[-1], slots.capacity) if spanned else 1
            slots.open(np.arange(1 - count, 1, dtype=np.float64) + key)

    def _blank_unusable(self, values: Floats) -> None:
        if (unusable := self._window.unusable(values)).any():
            self._losses.add("badValues", int(unusable.sum()), f"{values[unusable][0]:g}")
            values[unusable] = np.nan

    def _about(self, time: float) -> str:
        return f"one at {self._timeline.label(time)}"


def _last_known(values: Floats, usable: Bools) -> Floats:
    """Each series' last value that is usable and no gap; NaN if it has none."""
    if not values.size:
        return np.full(len(values), np.nan)
    known = (usable & ~np.isnan(values))[:, ::-1]
    last = values[np.arange(len(values)), -1 - known.argmax(axis=1)]
    return np.where(known.any(axis=1), last, np.nan)
