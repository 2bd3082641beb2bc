"""`Stream`: the results of a search, kept exact on a live feed."""

import math
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from datetime import date
from threading import Event as Flag
from time import monotonic, perf_counter
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from codep_cli.errors import UsageError
from codep_cli.keywords import naming_keywords, public
from codep_cli.messages import warn
from codep_cli.options.search import StreamOptions
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.values.cells import given_marks
from codep_cli.streaming.engine import StreamEngine
from codep_cli.streaming.events import Epoch, Event, described
from codep_cli.streaming.feed.cells import without_gap_codes
from codep_cli.streaming.feed.updates import Batch, is_piped, read_folder, read_updates
from codep_cli.streaming.history import History
from codep_cli.streaming.settings import StreamSettings
from codep_cli.streaming.state import StateFile

_SAVING_EVERY = 1.0  # seconds
_SAVING_SHARE = 0.1  # of the time, at most, for saves that no event calls for
_PARTING_PATIENCE = 5.0  # seconds for a last save, once the process is told to stop
_QUIET = 1.0  # seconds of silence that end an epoch whose length is not in seconds


class Stream:
    """Keeps the groups that a `detect` of the last `window` slots would find, as updates arrive.

    Each way to update returns the epochs that ended; the first of all is epoch 0, the history's.
    With `state`, use the stream in a `with` block, or call `close`.
    """

    @public(StreamOptions)
    def __init__(self, history: Any, **options: Unpack[StreamOptions]) -> None:
        """Fill the window from the history, or from a saved state.

        Parameters
        ----------
        history : a frame, an array (rows × series) or a path
            The series so far.
        {options}

        Examples
        --------
        >>> stream = Stream("fixtures/feed/history.csv", transform="log-returns", slot="1m")
        >>> [epoch.number for epoch in stream.tick("2024-03-04T10:30:07", "ALFA", 119.2)]
        [0]
        """
        self._settings, self._began = StreamSettings.of(options), perf_counter()
        state_file = options.get("state")
        self._state_file = StateFile(state_file) if state_file else None
        try:
            self._engine = StreamEngine(
                History(history, self._settings), self._settings, self._state_file
            )
        except BaseException:
            self._release()
            raise
        self._state, self._closed = self._engine.state, False
        self._batch: tuple[Batch, int] | None = None  # the latest, and how much of it is taken
        self._saved_at, self._saving_takes = monotonic(), 0.0
        self._unsaved, self._may_repeat = not self._engine.resumed, self._engine.resumed
        self._listening, self._parting = False, False  # to a pipe; and about to stop doing so
        self._parted = Flag()

    @property
    def names(self) -> list[str]:
        return list(self._state.names)

    @property
    def results(self) -> pl.DataFrame:
        """As of the last epoch, best first."""
        names = pl.List(pl.String)
        schema: dict[str, Any] = {"lHeaders": names, "rHeaders": names, "similarity": pl.Float64}
        signs = {"signs": pl.List(pl.Int64)} if self._settings.spec.query.signed else {}
        return pl.DataFrame(self.best(), schema | signs)

    @property
    def n_results(self) -> int:
        return len(self._state.results)

    @property
    def unconfirmed(self) -> list[Epoch]:
        """The epochs that come first. After a crash, an earlier run may have delivered them."""
        return list(self._state.unconfirmed)

    @property
    def stats(self) -> dict[str, Any]:
        return {"totalDuration": perf_counter() - self._began, **self._engine.stats()}

    def best(self, count: int | None = None) -> list[Event]:
        """The first rows of `results`, as plain values."""
        state = self._state
        return described(state.results[:count], state.names, self._settings.spec.query)

    @naming_keywords(StreamOptions)
    def push(self, updates: Any) -> list[Epoch]:
        """Take wide rows or ticks: a frame, an array, or a mapping of columns or of one row."""
        decoder, row = self._engine.decoder, None
        if isinstance(updates, Mapping):
            row = decoder.row(list(map(str, updates)), list(updates.values()))
            updates = row or {name: _listed(cells) for name, cells in updates.items()}
        elif isinstance(updates, np.ndarray | list | tuple):
            updates = np.atleast_2d(updates)
            if updates.shape == (1, updates.size) and updates.size != 3:  # three may be a tick
                row = decoder.row([""] * updates.size, updates[0].tolist())
        batches = [Batch(row, afresh=True)] if row else self._batches(updates)
        return [epoch for some in self._deliveries(batches, []) for epoch in some]

    def tick(self, time: Any, name: str, value: float) -> list[Epoch]:
        """Take one tick. `push` is quicker for many."""
        return self.push({"time": time, "name": name, "value": value})

    @naming_keywords(StreamOptions)
    def flush(self) -> list[Epoch]:
        """End the epoch now, if anything has arrived in it."""
        return [epoch for some in self._deliveries([], self._ending()) for epoch in some]

    def feed(self, updates: Any = None) -> Iterator[Epoch]:
        """Take a file, a pipe, a folder or a table to its end, and yield each epoch as it ends."""
        for epochs in self.deliveries(updates):
            yield from epochs

    def deliveries(self, updates: Any = None) -> Generator[list[Epoch], None, None]:
        """As `feed`, but in the lists that one save of the state covers.

        A list counts as delivered once the next is asked for.
        """
        batches = [] if updates is None else self._batches(updates)
        self._listening = is_piped(updates)
        try:
            with naming_keywords(StreamOptions):
                yield from self._deliveries(batches, self._ending())
        finally:
            self._listening = False
        self._engine.losses.sum_up()
        self._engine.assigner.tell_of_held_lines()

    def save_before_exit(self) -> None:
        """For another thread: wait until all that a pipe has brought is in the state."""
        if self._state_file and self._listening and not self._closed:
            self._parting = True
            self._parted.wait(_PARTING_PATIENCE)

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

    def _batches(self, updates: Any) -> Iterator[Batch | None]:
        bookmarks = self._state.bookmarks if self._state_file else None
        read = read_folder if is_path(updates) and os.path.isdir(updates) else read_updates
        batches = read(updates, self._engine.decoder, self._settings.resources, bookmarks)
        if not is_path(updates) or "none" in given_marks(self._settings.reading.get("na")):
            return batches
        known = self._engine.window.slots, self._state.names, self._engine.losses
        return (
            batch and batch._replace(arrivals=without_gap_codes(batch.arrivals, *known))
            for batch in batches
        )

    def _deliveries(
        self, batches: Iterable[Batch | None], ending: Iterable[None]
    ) -> Iterator[list[Epoch]]:
        """Events are saved before they go out, so a crash can repeat them but not change them."""
        if self._closed:
            raise UsageError("The stream is closed.")
        self._note_place()  # of a feed that the caller broke off
        yield from self._delivered()
        engine = self._engine
        gains, engine.gains = engine.gains, None
        if gains:
            self._state.held.expect_repeats()  # its rows come again until they are taken
            yield from self._taken(Batch(gains), from_history=True)
        heard_at = monotonic()
        for batch in batches:
            if batch is None:
                if self._state.progress.waiting and monotonic() - heard_at > self._patience():
                    self._end_epoch()
                yield from self._delivered()
                if self._parting:
                    self._save()
                    self._parted.set()
                continue
            if batch.afresh:
                self._begin_feed(batch)
            yield from self._taken(batch._replace(arrivals=engine.new_part(batch.arrivals)))
            heard_at = monotonic()
        for _ in ending:
            self._end_epoch()
        yield from self._delivered()

    def _begin_feed(self, batch: Batch) -> None:
        """A feed that is read from its start may repeat the last one, or leave a hole after it."""
        assigner = self._engine.assigner
        if holes := [doubt for doubt, times in batch.doubts if assigner.may_have_missed(times)]:
            warn(holes[0] + (f" So were {len(holes) - 1:,} more." if holes[1:] else ""))
        if (batch.after and self._state_file) or self._may_repeat:
            self._state.held.expect_repeats()
            if self._state.progress.touched_from < math.inf:
                assigner.expect_repeats()
        self._may_repeat = False

    def _taken(self, batch: Batch, *, from_history: bool = False) -> Iterator[list[Epoch]]:
        for taken in self._engine.assigner.take(batch.arrivals, from_history=from_history):
            self._batch = batch, taken
            self._end_epoch()
            if not self._state_file or monotonic() - self._saved_at > _SAVING_EVERY:
                yield from self._delivered()
        self._batch = batch, len(batch.arrivals.times)
        self._note_place()
        self._unsaved = True

    def _delivered(self) -> Iterator[list[Epoch]]:
        state = self._state
        eventful = any(epoch.events for epoch in state.unconfirmed)
        due = monotonic() - self._saved_at > max(_SAVING_EVERY, self._saving_takes / _SAVING_SHARE)
        if self._unsaved and (eventful or due):
            self._save()
        if epochs := state.unconfirmed:
            state.unconfirmed = epochs if self._state_file else []
            yield epochs
            state.unconfirmed = []
            self._unsaved |= eventful

    def _ending(self) -> Iterator[None]:
        yield from self._engine.assigner.finish(last_chance=not self._state_file)
        if self._state.progress.waiting:
            yield

    def _patience(self) -> float:
        """How long a pipe may be silent before the open epoch counts as over."""
        schedule = self._settings.schedule
        if schedule.epoch_arrivals:
            return float("inf")
        return (schedule.epoch or schedule.slot or _QUIET) if self._state.timeline.dated else _QUIET

    def _end_epoch(self) -> None:
        """After a failure the last save stands, since the results are half updated."""
        try:
            self._engine.end_epoch()
        except BaseException:
            self._release()
            raise
        self._unsaved = True

    def _note_place(self) -> None:
        if self._state_file and self._batch and (after := self._batch[0].after):
            self._state.bookmarks.update(after(self._batch[1]))
        self._batch = None

    def _save(self) -> None:
        began = monotonic()
        if self._state_file:
            self._note_place()
            slots, matter = self._engine.window.slots, self._engine.assigner.repeats_matter
            self._state_file.save(*self._state.packed(slots, repeats_matter=matter))
        self._saved_at, self._unsaved = monotonic(), False
        self._saving_takes = self._saved_at - began

    def _release(self) -> None:
        self._closed = True
        if self._state_file:
            self._state_file.close()


def _listed(cells: Any) -> Any:
    if isinstance(cells, np.datetime64):
        return np.array([cells], "M8[us]")
    return [cells] if cells is None or isinstance(cells, date) or np.isscalar(cells) else cells
