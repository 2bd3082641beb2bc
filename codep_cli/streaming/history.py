"""The history of a stream: which series there are, and its rows as slots or as updates."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.messages import counted, first_few, warn
from codep_cli.options.shared import ReadOptions
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.names import as_cell
from codep_cli.reading.series import read_inputs
from codep_cli.series.diagnosis import diagnose
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.series.spans import span_number
from codep_cli.series.transforms import look_back, transformed
from codep_cli.streaming.arrivals import Arrivals, Losses
from codep_cli.streaming.assigner import FAR_STEPS, SHORT_PAUSE, FeedProgress
from codep_cli.streaming.feed.columns import FeedSchema
from codep_cli.streaming.feed.files import tell_of_open_line
from codep_cli.streaming.feed.times import as_times, has_offsets
from codep_cli.streaming.feed.updates import is_packed
from codep_cli.streaming.revision import HistorySlots
from codep_cli.streaming.settings import StreamSettings
from codep_cli.streaming.slots import Slots, SlotTable
from codep_cli.streaming.state import StreamState, other_query
from codep_cli.streaming.strays import SLOTS_OF_PROOF
from codep_cli.streaming.timeline import Timeline
from codep_cli.streaming.window import Window


class HistoryRows:
    """A history as slots, and as the updates that a saved state has yet to take.

    Values (series × rows) in order of time. `span` is that of a slot, in the times' unit.
    """

    def __init__(
        self, times: Floats | None, values: Floats, span: float | None, slots: Slots, *, dated: bool
    ) -> None:
        if not (filled := ~np.isnan(values).all(axis=0)).all():
            times, values = None if times is None else times[filled], values[:, filled]
        self._times, self._values, self._slots = times, values, slots
        self._span = None if times is None else span
        self.has_every_span = bool(self._span) and slots.aggregate == "sum"
        self._keys: Floats = np.arange(values.shape[1], dtype=np.float64)
        if times is not None:
            self._keys = span_number(times, span) if span else times
        distinct = np.unique(self._keys)
        steps = np.diff(distinct) * (self._span or 1)
        self.usual_step = float(np.median(steps)) if len(steps) and times is not None else 0.0
        self.n_whole = self.n_sure = len(self._keys)  # rows; the rest are half written, or strays
        for at in range(max(len(steps) - SLOTS_OF_PROOF + 1, 1), len(steps) if dated else 0):
            if steps[at] > max(
                SHORT_PAUSE, FAR_STEPS * np.median(steps[:at]), 2 * steps[:at].max()
            ):
                self.n_sure = int(self._keys.searchsorted(distinct[at + 1]))
                break

    def leave_last_row(self) -> None:
        """For a later run, as it is still being written."""
        self.n_whole -= 1
        self.n_sure = min(self.n_sure, self.n_whole)

    def start(self, progress: FeedProgress) -> SlotTable:
        """The slots that a new stream begins with. `progress` is set to their end."""
        progress.rows = self.n_sure
        progress.now = None if self._times is None else float(self._times[self.n_sure - 1])
        table = self._table(self.n_sure, start := self._window_start(self.n_sure))
        return table.with_every_span(start, table.keys[-1]) if self.has_every_span else table

    def n_passed(self, progress: FeedProgress) -> int:
        """How many rows lie in the time that a stream has passed."""
        if self._times is None or progress.now is None:
            return progress.rows
        return int(self._times.searchsorted(progress.now, "right"))

    def fits(self, progress: FeedProgress) -> bool:
        """A history without times cannot be lined up with a feed that has them."""
        return (self._times is None) == (progress.now is None) and self.n_sure > 0

    def for_revision(self, progress: FeedProgress) -> HistorySlots:
        n_sure, n_past = self.n_sure, min(self.n_passed(progress), self.n_sure)
        start = min(self._window_start(max(n_past, 1)), self._slots.keys[0])
        whole, keys = self._table(n_sure, start), self._keys[:n_sure]
        known = ~np.isnan(self._values[:, :n_sure])
        first = np.where(known.any(axis=1), keys[known.argmax(axis=1)], np.inf)
        last = keys[-1 - known[:, ::-1].argmax(axis=1)]
        end = float(keys[-1] if self._times is None else self._times[n_sure - 1])
        is_shared = self._span and (progress.now or 0.0) > end
        past = whole if n_past == n_sure else self._table(n_past, start)
        return HistorySlots(whole, past, first, last, end, keys[-1] if is_shared else math.nan)

    def gains(self, progress: FeedProgress) -> Arrivals | None:
        """The rows after those that a stream has passed."""
        rows = np.arange(self.n_passed(progress), self.n_whole)
        return self._rows(rows, math.nan) if len(rows) else None

    def without_own_values(self, arrivals: Arrivals, losses: Losses) -> Arrivals:
        """With gaps for the values that are in the history too, which a sum would count twice."""
        times = self._times
        if times is None or not (arrivals.times <= times[-1]).any():
            return arrivals
        rows = times.searchsorted(arrivals.times).clip(max=len(times) - 1)
        own = self._values[arrivals.series, rows[:, None]] == arrivals.values
        own &= (times[rows] == arrivals.times)[:, None]
        values = np.where(own, np.nan, arrivals.values)
        losses.counts["repeats"] += int((own.any(axis=1) & np.isnan(values).all(axis=1)).sum())
        return arrivals._replace(values=values)

    def _rows(self, rows: Ints, without_time: float) -> Arrivals:
        times = np.full(len(rows), without_time) if self._times is None else self._times[rows]
        series = np.arange(len(self._values), dtype=np.int32)[None]
        return Arrivals(times, series, np.array(self._values.T[rows], order="C"), True)

    def _window_start(self, n_rows: int) -> float:
        keys, capacity = self._keys[:n_rows], self._slots.capacity
        if self.has_every_span:
            return float(max(keys[0], keys[-1] + 1 - capacity))
        return float(np.unique(keys)[-capacity:][0])

    def _table(self, n_rows: int, start: float) -> SlotTable:
        """The slots from the key `start` on that the first rows fill."""
        keys, slots = self._keys[:n_rows], self._slots
        first = int(keys.searchsorted(start))
        known = ~np.isnan(self._values[:, :first])
        carried = keys[first - 1 - known[:, ::-1].argmax(axis=1)] if first else keys[:0]
        rows = np.r_[np.flatnonzero(np.isin(keys[:first], carried)), first:n_rows]
        if not len(rows):
            return SlotTable.blank(keys[:0], slots.n_series, slots.aggregate)
        lines = self._rows(rows, -math.inf)  # so that any update counts as later
        table = SlotTable.of_rows(np.unique(keys[rows]), keys[rows], lines, slots.aggregate)
        table, earlier = table.since(start), np.unique(keys[:first])
        table.carry.ages[:] = len(earlier) - earlier.searchsorted(table.carry.keys, "right")
        if self.has_every_span and first:
            table.carry.ages[:] = start - np.maximum(table.carry.keys + 1, keys[0])
        return table


class History:
    """The table that names a stream's series and first fills its window."""

    def __init__(self, source: Any, settings: StreamSettings) -> None:
        self._source, self._settings = source, settings
        self._read(settings.reading)

    def _read(self, options: ReadOptions) -> None:
        self._reading = read_inputs([self._source], self._settings.resources, **options)
        table, self._index = self._reading.table, self._reading.parts[0].index
        if (np.diff(table.positions) < 0).any():
            table = table.take_series(np.argsort(table.positions))
        if table.n_series < 2:
            raise DataError(f"{table.source}: a search needs at least 2 series, and there is 1.")
        self.times: Floats | None = None
        if self._index.labels is not None and table.index.dtype != object:
            times = as_times(table.index) if self._index.dates else table.index.astype(np.float64)
            if (np.diff(times) < 0).any():
                order: Any = times.argsort(stable=True)
                table, times = table.take_rows(order), times[order]
            self.times = times
        self.table = table

    def timeline(self) -> Timeline:
        if dates := self._index.dates:
            return Timeline(True, dates.zoned, self.table.index.dtype == "M8[D]")
        return Timeline(None if self.times is None else False)

    def expected(self) -> FeedSchema:
        return FeedSchema.after(self._reading, self.table.names, self._settings.reading)

    def length(self, spent: int) -> int:
        """The window that holds the whole history, if transforms use up `spent` slots."""
        filled = ~np.isnan(self.table.values).all(axis=0)
        count, span = int(filled.sum()), self.timeline().length(self._settings.schedule.slot)
        if span and self.times is not None:
            keys = np.unique(span_number(self.times[filled], span))
            count = int(keys[-1] - keys[0]) + 1 if self._settings.aggregate == "sum" else len(keys)
        if count - spent < FEWEST_ROWS:
            raise DataError(
                f"{self.table.source} fills {counted(max(count - spent, 0), 'slot')}, too few to "
                "be the window. Give --window, and the updates will fill it."
            )
        return count - spent

    def check(self) -> None:
        """Refuse what `detect` would, and tell what is left out or filled."""
        table, settings = self.table, self._settings
        if table.n_rows > look_back(settings.transforms):
            transformed(table, settings.transforms, over_time=True)
        table.warn_of_omissions()
        gaps = np.isnan(table.values[:, -(settings.window or table.n_rows) :]).any(axis=1)
        if gaps.any() and not settings.schedule.slot:
            names = [table.names[i] for i in np.flatnonzero(gaps)]
            filling = "0" if settings.aggregate == "sum" else "the value before it"
            warn(
                f"Filled gaps in {counted(len(names), 'series')} (each with {filling}): "
                f"{first_few(names)}."
            )

    def diagnose(self, window: Floats) -> None:
        if window.shape[1] >= FEWEST_ROWS:
            matter = not self._settings.spec.query.traits.on_ranks
            table = replace(self.table, values=window, index=np.arange(window.shape[1]))
            diagnose(table, outliers_matter=matter)

    def keep(self, state: StreamState, state_file: str) -> None:
        """Hold to the series of a saved state. The history may have gained or lost some since."""
        if state.timeline.dated is False and self._index.dates:
            # Releases up to 0.2.0 took Unix times under a heading such as `t` for plain numbers.
            self._read({**self._settings.reading, "date_format": "%F"})
        saved, dates = state.timeline, self._index.dates
        if dates and saved.dated and not saved.daily and saved.zoned != dates.zoned:
            if saved.zoned or has_offsets(dates):
                has = "a" if saved.zoned else "no"
                raise other_query(state_file, f"its times have {has} time zone, unlike this run's")
            saved.zoned = True  # UTC, which is how they were counted
        table, position = self.table, {name: i for i, name in enumerate(self.table.names)}
        if not position.keys() & state.names and position.keys() & map(as_cell, state.names):
            state.rename(as_cell)  # and named the cells of a grid as in `-4 220`
        names = state.names
        if lost := [name for name in names if name not in position]:
            if 2 * len(lost) > len(names) or self.expected().series.keys() & lost:
                raise other_query(
                    state_file, f"it has series that this run lacks ({first_few(lost)})"
                )
            count = counted(len(lost), "series")
            warn(f"Kept {count} of {state_file} (no longer in {table.source}): {first_few(lost)}.")
        if new := sorted(position.keys() - set(names), key=position.__getitem__):
            warn(f"Left out {counted(len(new), 'series')} (not in {state_file}): {first_few(new)}.")
        places = np.array([position.get(name, -1) for name in names])
        self.table = replace(table.take_series(places), names=tuple(names))
        if lost:
            self.table = self.table.with_values(
                np.where(places[:, None] < 0, np.nan, self.table.values)
            )

    def rows(self, window: Window, losses: Losses) -> HistoryRows:
        timeline, values = self.timeline(), window.usable(self.table.values, losses)
        if np.isnan(values).all():
            raise DataError(f"{self.table.source} has no value that the transforms can take.")
        span = timeline.length(self._settings.schedule.slot)
        return HistoryRows(self.times, values, span, window.slots, dated=bool(timeline.dated))

    def leave_open_line(self, rows: HistoryRows, progress: FeedProgress) -> None:
        """A last line that has no end yet waits for a later run."""
        if self._is_being_written():
            if rows.n_passed(progress) < rows.n_whole:
                tell_of_open_line(self.table.source, os.path.getsize(self._source))
            rows.leave_last_row()

    def _is_being_written(self) -> bool:
        """Whether the history is plain text whose last line has no end yet."""
        source = self._source
        if not is_path(source) or not os.path.isfile(source) or is_packed(os.fspath(source)):
            return False
        with open(source, "rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() not in b"\r\n"
