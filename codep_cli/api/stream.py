"""`Stream`: the results of a search, kept exact on a live feed."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from itertools import chain, compress
from time import monotonic, perf_counter
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from codep_cli.api.stream_history import History
from codep_cli.api.stream_memory import Memory, limits_of, require_same, restore_slots
from codep_cli.api.stream_settings import Settings, StreamOptions
from codep_cli.errors import UsageError
from codep_cli.jit import loading_seconds
from codep_cli.messages import counted, first_few, note
from codep_cli.reading.frames import is_path
from codep_cli.reading.update_cells import Decoder
from codep_cli.reading.update_folder import read_folder
from codep_cli.reading.updates import Batch, read_updates
from codep_cli.search.census import two_figures
from codep_cli.search.engine import OverflowOfResults
from codep_cli.search.records import record_type
from codep_cli.streaming.arrivals import Losses
from codep_cli.streaming.events import Epoch, Event, changes, described
from codep_cli.streaming.logbook import Logbook
from codep_cli.streaming.pacer import Pacer
from codep_cli.streaming.tracker import Tracker
from codep_cli.streaming.window import Window, look_back
from codep_cli.writing.stream_state import StateFile

_SAVING_EVERY = 1.0  # seconds, while updates come faster than they are taken
_SAVING_WITHOUT_EVENTS = 5.0  # and while a pipe brings updates that change no result
_QUIET = 1.0  # seconds of silence that end an epoch whose length is not in seconds
_WINDOW_COPIES = 8  # of a float for each cell: fed, marked, transformed and being saved


class Stream:
    """The groups that a `detect` of the last `window` slots would find, as updates arrive.

    `history` is a frame, an array (rows × series) or a file. The keywords are the flags of
    `codep stream`. Each way to update returns the epochs that ended; the first of all is epoch 0,
    the history's. With `state`, use the stream in a `with` block, or call `close`.
    """

    def __init__(self, history: Any, **options: Unpack[StreamOptions]) -> None:
        self._settings = Settings.of(options)
        self._losses, self._logbook, self._began = Losses(), Logbook(), perf_counter()
        self._batch: tuple[Batch, int] | None = None  # the latest, and how much of it is taken
        self._saved_at, self._unsaved, self._closed = monotonic(), False, False
        state = options.get("state")
        self._state = StateFile(state) if state else None
        try:
            self._start(History(history, self._settings))
        except BaseException:
            self._release()
            raise

    @property
    def names(self) -> list[str]:
        return list(self._memory.names)

    @property
    def results(self) -> pl.DataFrame:
        """As of the last epoch, best first."""
        names = pl.List(pl.String)
        schema: dict[str, Any] = {"lHeaders": names, "rHeaders": names, "similarity": pl.Float64}
        signs = {"signs": pl.List(pl.Int64)} if self._settings.question.query.signed else {}
        return pl.DataFrame(self.best(), schema | signs)

    @property
    def n_results(self) -> int:
        return len(self._memory.results)

    @property
    def unconfirmed(self) -> list[Epoch]:
        """The epochs that come first. After a crash, an earlier run may have delivered them."""
        return list(self._memory.unconfirmed)

    @property
    def stats(self) -> dict[str, Any]:
        return {
            "totalDuration": perf_counter() - self._began,
            "nSeries": len(self._memory.names),
            "window": self._memory.length,
            "nResults": self.n_results,
            "skipped": dict(self._losses.counts),
            "sittingOut": self._sitting_out() if len(self._tracker.taking_part) else None,
            "history": self._history_stats,
            **self._logbook.stats(),
        }

    def best(self, count: int | None = None) -> list[Event]:
        """The first rows of `results`, as plain values."""
        memory = self._memory
        return described(memory.results[:count], memory.names, self._settings.question.query)

    def push(self, updates: Any) -> list[Epoch]:
        """Take wide rows or ticks: a frame, an array, or a mapping of columns or of one row."""
        if isinstance(updates, Mapping):
            updates = {name: _listed(cells) for name, cells in updates.items()}
        elif isinstance(updates, np.ndarray | list | tuple):
            updates = np.atleast_2d(updates)
        return [epoch for some in self._deliveries(self._batches(updates), []) for epoch in some]

    def tick(self, time: Any, name: str, value: float) -> list[Epoch]:
        """Take one tick. `push` is much quicker for many."""
        return self.push({"time": time, "name": name, "value": value})

    def flush(self) -> list[Epoch]:
        """End the epoch now, if anything has arrived in it."""
        return [epoch for some in self._deliveries([], self._ending()) for epoch in some]

    def feed(self, updates: Any = None) -> Iterator[Epoch]:
        """Take a file, a pipe, a folder or a table to its end, and yield each epoch as it ends."""
        for epochs in self.deliveries(updates):
            yield from epochs

    def deliveries(self, updates: Any = None) -> Iterator[list[Epoch]]:
        """As `feed`, but in the lists that one save of the state covers.

        A list counts as delivered once the next is asked for.
        """
        batches = [] if updates is None else self._batches(updates)
        yield from self._deliveries(batches, self._ending())
        self._losses.sum_up()

    def close(self) -> None:
        """Save the state, if there is one, and let another run have it."""
        try:
            if self._unsaved and not self._closed:
                self._save()
        finally:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After an error the last save stands, since the window may be half updated."""
        self._release() if kind else self.close()

    def _start(self, history: History) -> None:
        settings, state = self._settings, self._state
        question, saved = settings.question, state.load() if state else None
        empty = np.empty(0, record_type(question.query.pattern))
        if state and saved:
            with state.checked():
                require_same(state.path, saved[0]["query"], settings.identity())
                memory = Memory.unpacked(*saved, empty)
            history.keep(memory.names, state.path)
        table = history.table
        targets, barring = question.targets(table), question.barring(table, settings.resources)
        identity = settings.identity() | limits_of(table, targets, barring) if state else {}
        spent = look_back(settings.transforms)
        if not saved:
            length = settings.window or history.length(spent)
            memory = Memory(identity, list(table.names), length, history.timeline(), empty)
        settings.resources.require(
            8 * _WINDOW_COPIES * table.n_series * (memory.length + spent), "That --window"
        )
        self._memory, self._history_stats = memory, table.stats()
        self._window = Window(
            table.n_series, memory.length, settings.aggregate, settings.transforms
        )
        self._pacer = Pacer(
            self._window, settings.schedule, memory.timeline, self._losses, memory.pace
        )
        self._tracker = Tracker(
            question.query,
            targets,
            barring,
            settings.resources,
            settings.mode,
            settings.max_results,
        )
        self._decoder = Decoder(history.expected(), memory.timeline, self._losses)
        self._backlog: list[Batch] = []
        if state and saved:
            with state.checked():
                require_same(state.path, memory.query, identity)
                restore_slots(self._window.slots, saved[1])
            self._backlog = history.gains(memory.pace, self._window.slots.without_tick)
        else:
            history.check()
            self._pacer.start(history.times, table.values)
            self._end_epoch()
            history.diagnose(self._window.values)
            if names := self._sitting_out():
                count = counted(len(names), "series")
                note(f"{count} sit out until they vary over the window: {first_few(names)}.")

    def _batches(self, updates: Any) -> Iterator[Batch | None]:
        bookmarks = self._memory.bookmarks if self._state else None
        read = read_folder if is_path(updates) and os.path.isdir(updates) else read_updates
        return read(updates, self._decoder, self._settings.resources, bookmarks)

    def _deliveries(
        self, batches: Iterable[Batch | None], ending: Iterable[None]
    ) -> Iterator[list[Epoch]]:
        """Events are saved before they go out, so a crash can repeat them but not change them."""
        if self._closed:
            raise UsageError("The stream is closed.")
        self._note_place()  # of a feed that the caller broke off
        yield from self._delivered()
        backlog, self._backlog = self._backlog, []
        heard_at = monotonic()
        for batch in chain(backlog, batches):
            if batch is None:
                if self._memory.pace.waiting and monotonic() - heard_at > self._patience():
                    self._end_epoch()
                yield from self._delivered()
                continue
            for taken in self._pacer.take(batch.arrivals):
                self._batch = batch, taken
                self._end_epoch()
                if not self._state or monotonic() - self._saved_at > _SAVING_EVERY:
                    yield from self._delivered()
            self._batch = batch, len(batch.arrivals.times)
            self._note_place()
            self._unsaved, heard_at = True, monotonic()
        for _ in ending:
            self._end_epoch()
        yield from self._delivered()

    def _delivered(self) -> Iterator[list[Epoch]]:
        memory = self._memory
        eventful = any(epoch.events for epoch in memory.unconfirmed)
        due = monotonic() - self._saved_at > _SAVING_WITHOUT_EVENTS
        if self._unsaved and (eventful or due):
            self._save()
        if epochs := memory.unconfirmed:
            memory.unconfirmed = epochs if self._state else []
            yield epochs
            memory.unconfirmed = []
            self._unsaved |= eventful

    def _ending(self) -> Iterator[None]:
        if not self._state:  # or else the next run can still bear the line out
            yield from self._pacer.trust()
        if self._memory.pace.waiting:
            yield

    def _patience(self) -> float:
        """How long a pipe may be silent before the open epoch counts as over."""
        schedule = self._settings.schedule
        if schedule.epoch_arrivals:
            return float("inf")
        return (
            (schedule.epoch or schedule.slot or _QUIET) if self._memory.timeline.dated else _QUIET
        )

    def _end_epoch(self) -> None:
        memory, settings, start = self._memory, self._settings, perf_counter() - loading_seconds()
        change, pace = self._window.refresh(), memory.pace
        try:
            mode = self._tracker.refresh(self._window.values, change)
        except OverflowOfResults as overflow:
            self._release()
            raise UsageError(
                f"The window has about {two_figures(overflow.estimate):,} results, and "
                f"--max-results is {settings.max_results:,}. Raise --tau, or give --top-k."
            ) from None
        before, memory.results = memory.results, self._tracker.results
        told: Any = [("snapshot", memory.results)]
        if settings.emit == "changes":
            told = zip(("leave", "enter"), changes(before, memory.results), strict=True)
        number = memory.next_epoch
        time = pace.rows if pace.now is None else memory.timeline.label(pace.now)
        events = [
            {"epoch": number, "time": time, "event": kind, **row}
            for kind, records in told
            for row in described(records, memory.names, settings.question.query)
        ]
        seconds = perf_counter() - loading_seconds() - start
        epoch = Epoch(number, time, events, pace.waiting, mode, seconds, len(memory.results))
        memory.unconfirmed.append(epoch)
        memory.next_epoch, pace.waiting, self._unsaved = number + 1, 0, True
        self._logbook.add(epoch)

    def _note_place(self) -> None:
        if self._state and self._batch and (after := self._batch[0].after):
            self._memory.bookmarks.update(after(self._batch[1]))
        self._batch = None

    def _save(self) -> None:
        if self._state:
            self._note_place()
            self._state.save(*self._memory.packed(self._window.slots))
        self._saved_at, self._unsaved = monotonic(), False

    def _release(self) -> None:
        self._closed = True
        if self._state:
            self._state.close()

    def _sitting_out(self) -> list[str]:
        return list(compress(self._memory.names, ~self._tracker.taking_part))


def _listed(cells: Any) -> Any:
    if isinstance(cells, np.datetime64):
        return np.array([cells], "M8[us]")
    return [cells] if cells is None or isinstance(cells, date) or np.isscalar(cells) else cells
