"""Puts a stream together from a history or a saved state, and ends its epochs."""

from collections import Counter, deque
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from codep_cli.arrays import Bools
from codep_cli.errors import UsageError
from codep_cli.jit import working_seconds
from codep_cli.messages import counted, first_few, note, warn
from codep_cli.reading.names import matches
from codep_cli.search.collecting import ResultOverflow
from codep_cli.search.records import record_type
from codep_cli.search.walks import two_figures
from codep_cli.series.transforms import look_back
from codep_cli.streaming.arrivals import Arrivals, Deduplicator, Losses
from codep_cli.streaming.assigner import SlotAssigner
from codep_cli.streaming.events import Epoch, Event, changes, described
from codep_cli.streaming.feed.cells import Decoder
from codep_cli.streaming.history import History, HistoryRows
from codep_cli.streaming.revision import revise
from codep_cli.streaming.settings import StreamSettings
from codep_cli.streaming.state import (
    StateFile,
    StreamState,
    limits_of,
    require_same,
    saved_table,
    upgraded,
)
from codep_cli.streaming.tracker import Tracker
from codep_cli.streaming.window import Window

_LISTED = 10_000  # the latest epochs


class EpochLog:
    """The times that epochs took, in a fixed amount of memory."""

    def __init__(self) -> None:
        self._latest: deque[tuple[Any, ...]] = deque(maxlen=_LISTED)
        self._epochs = Counter(incremental=0, recompute=0)
        self._seconds = {"incremental": 0.0, "recompute": 0.0}
        self._arrivals = self._events = 0

    def add(self, epoch: Epoch) -> None:
        self._latest.append((*epoch[:2], len(epoch.events), *epoch[3:]))
        self._epochs[epoch.mode] += 1
        self._seconds[epoch.mode] += epoch.seconds
        self._arrivals += epoch.arrivals
        self._events += len(epoch.events)

    def stats(self) -> dict[str, Any]:
        keys = ("epoch", "time", "nEvents", "nArrivals", "mode", "duration", "nResults")
        return {
            "nEpochs": self._epochs.total(),
            "nArrivals": self._arrivals,
            "nEvents": self._events,
            "modes": {
                mode: {"nEpochs": count, "duration": self._seconds[mode]}
                for mode, count in self._epochs.items()
            },
            "epochs": [dict(zip(keys, row, strict=True)) for row in list(self._latest)],
        }


class StreamEngine:
    """The parts of a running stream, built from a history or a saved state."""

    def __init__(
        self, history: History, settings: StreamSettings, state_file: StateFile | None
    ) -> None:
        self._settings, self._epoch_log = settings, EpochLog()
        spec, resources = settings.spec, settings.resources
        adds_up = settings.aggregate != "last"
        saved, empty = (
            state_file and state_file.load(),
            np.empty(0, record_type(spec.query.pattern)),
        )
        if state_file and saved:
            with state_file.checked():
                saved = upgraded(*saved)
                if spec.chooses_bins:
                    spec = spec.with_bins(saved[0]["query"]["bins"])
                    settings = replace(settings, spec=spec)
                require_same(state_file.path, saved[0]["query"], settings.identity())
                state = StreamState.unpacked(*saved, empty)
            history.keep(state, state_file.path)
        table, spent = spec.placed(history.table, resources), look_back(settings.transforms)
        targets, excluded_pairs = spec.targets(table), spec.excluded_pairs(table, resources)
        if not saved:
            history.check()
        length = state.length if saved else settings.window or history.length(spent)
        self._confounds = np.array(matches("--confounds", settings.confounds, table.names), np.intp)
        query, identity = spec.query_for(table.n_series, length), {}
        if state_file:
            identity = settings.identity() | limits_of(table, targets, excluded_pairs)
            identity["bins"] = query.bins
        if not saved:
            names = list(table.names)
            deduplicator = Deduplicator() if adds_up else None
            state = StreamState(identity, names, length, history.timeline(), empty, deduplicator)
        resources.require(settings.window_bytes(table.n_series, state.length), "That --window")
        self.state, self._history_stats, self.resumed = state, table.stats(), bool(saved)
        self.losses = Losses(repeats_matter=adds_up)
        self.window = Window(
            table, length, settings.aggregate, settings.transforms, self._confounds
        )
        self.assigner = SlotAssigner(
            self.window,
            settings.schedule,
            state.timeline,
            self.losses,
            state.progress,
            state.held,
            state.deduplicator,
        )
        self._tracker = Tracker(
            query, targets, excluded_pairs, resources, settings.mode, settings.max_results
        )
        self.decoder = Decoder(history.expected(), state.timeline, state.spelling, self.losses)
        self._stale: Bools = np.zeros(table.n_series, bool)
        self._told_stale: Bools = self._stale.copy()
        rows = history.rows(self.window, self.losses)
        self._overlap = rows if adds_up else None
        state.progress.usual_step = rows.usual_step
        if state_file and saved:
            with state_file.checked():
                require_same(state_file.path, state.query, identity)
                self.window.slots.restore(saved_table("", saved[1]))
            state.query = identity
            history.leave_open_line(rows, state.progress)
            self._revise(rows, table.source)
        else:
            self._begin(history, rows, will_be_saved=bool(state_file))
        self.gains = rows.gains(state.progress) if rows.fits(state.progress) else None

    def new_part(self, arrivals: Arrivals) -> Arrivals:
        """Updates, less what a sum or a mean already has from the history."""
        if self._overlap:
            return self._overlap.without_own_values(arrivals, self.losses)
        return arrivals

    def stats(self) -> dict[str, Any]:
        return {
            "nSeries": len(self.state.names),
            "window": self.state.length,
            "nResults": len(self.state.results),
            "skipped": dict(self.losses.counts),
            "sittingOut": self._sitting_out() if len(self._tracker.taking_part) else None,
            "history": self._history_stats,
            **self._epoch_log.stats(),
        }

    def end_epoch(self) -> None:
        """Refresh the results, and add the epoch to those that are unconfirmed."""
        state, settings, start = self.state, self._settings, working_seconds()
        change, progress = self.window.refresh(), state.progress
        self._note_stale()
        try:
            mode = self._tracker.refresh(self.window.values, change, self._stale)
        except ResultOverflow as overflow:
            raise UsageError(
                f"The window has about {two_figures(overflow.estimate):,} results, and "
                f"--max-results is {settings.max_results:,}. Raise --tau, or give --top-k."
            ) from None
        before, state.results = state.results, self._tracker.results
        query, number, time = settings.spec.query, state.next_epoch, self._time()
        told: list[tuple[str, list[Event]]]
        if settings.emit == "changes":
            left, entered = changes(before, state.results)
            leaves = described(left, state.names, query)
            for row, (reason, score) in zip(leaves, self._tracker.why_left(left), strict=True):
                row |= {"reason": reason, "current": score}
            told = [("leave", leaves), ("enter", described(entered, state.names, query))]
        else:
            told = [("snapshot", described(state.results, state.names, query))]
        events = [
            {"epoch": number, "time": time, "event": kind, **row}
            for kind, rows in told
            for row in rows
        ]
        seconds = working_seconds() - start
        epoch = Epoch(number, time, events, progress.waiting, mode, seconds, len(state.results))
        state.unconfirmed.append(epoch)
        state.next_epoch, progress.waiting = number + 1, 0
        self._epoch_log.add(epoch)

    def _note_stale(self) -> None:
        self._stale = self.window.slots.stale(self._settings.stale)
        if (new := self._stale > self._told_stale).any():
            self._told_stale |= new
            names = list(compress(self.state.names, new))
            warn(
                f"Left out {counted(len(names), 'series')} (stale at {self._time()}) until the "
                f"next tick: {first_few(names)}. --stale N sets the slots of silence."
            )

    def _time(self) -> str | float:
        progress = self.state.progress
        return progress.rows if progress.now is None else self.state.timeline.label(progress.now)

    def _revise(self, rows: HistoryRows, source: str) -> None:
        """Take what the history now says of the time that the state has passed."""
        state, slots, progress = self.state, self.window.slots, self.state.progress
        if state.history and rows.fits(progress):
            count, state.history = revise(
                slots,
                state.history,
                rows.for_revision(progress),
                every_span=rows.has_every_span,
                untouched=progress.touched_from >= slots.keys[0],
            )
            if count:
                note(f"{source} revises {counted(count, 'slot')} of the window.")
                progress.waiting += count

    def _begin(self, history: History, rows: HistoryRows, *, will_be_saved: bool) -> None:
        table = rows.start(self.state.progress)
        self.window.slots.restore(table)
        self.state.history = table if will_be_saved else None
        if self.state.deduplicator:
            self.assigner.expect_repeats()
        self.end_epoch()
        history.diagnose(self.window.values)
        if names := self._sitting_out():
            count = counted(len(names), "series")
            note(f"{count} sit out until they vary over the window: {first_few(names)}.")

    def _sitting_out(self) -> list[str]:
        sits_out = ~self._tracker.taking_part
        sits_out[self._confounds] = False
        return list(compress(self.state.names, sits_out))
