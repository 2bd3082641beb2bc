"""All that a stream carries from one run to the next, and the file of `--state`.

The file is a zip of NumPy arrays and one JSON record.
"""

import hashlib
import json
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Ints32
from codep_cli.errors import CodepError, DataError, UsageError
from codep_cli.reading.values.cells import PLAIN_NUMBER
from codep_cli.runtime.blocks import spans
from codep_cli.search.members import ExcludedPairs
from codep_cli.search.records import Records
from codep_cli.series.spans import span_number
from codep_cli.series.table import SeriesTable
from codep_cli.streaming.arrivals import Arrivals, Deduplicator
from codep_cli.streaming.assigner import FeedProgress
from codep_cli.streaming.events import Epoch
from codep_cli.streaming.feed.files import Bookmark
from codep_cli.streaming.feed.times import Spelling
from codep_cli.streaming.slots import Carry, SlotCells, Slots, SlotTable
from codep_cli.streaming.strays import HeldLines
from codep_cli.streaming.timeline import Timeline
from codep_cli.writing.atomic import explained, lock, remove_drafts, replacing

FORMAT, VERSION = "codep stream state", 3

Arrays = Mapping[str, NDArray[Any]]

_DEDUPLICATOR = [
    f"ledger_{name}" for name in ("times", "prints", "forgotten", "unclaimed", "until")
]


class StateFile:
    """Loads and saves a stream's state, for one run at a time.

    The lock is on a file beside it, as the state itself is replaced at every save.

    The system drops the lock with the process, so a crash leaves nothing to clean up.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        real = self._real = Path(os.path.realpath(path))
        if os.path.exists(path) and not real.is_file():
            raise UsageError(f"--state takes a plain file, and {self.path} is none.")
        with explained(self.path):
            self._lock = open(f"{real}.lock", "ab")  # noqa: SIM115
        try:
            lock(self._lock.fileno())
        except (BlockingIOError, PermissionError):
            self.close()
            raise CodepError(
                f"Another run is using {self.path}. Wait for it to end, or give another --state."
            ) from None
        remove_drafts(real)

    def load(self) -> tuple[dict[str, Any], Arrays] | None:
        if not os.path.exists(self.path):
            return None
        with open(self.path, "rb") as file, self.checked():
            if zipfile.ZipFile(file).testzip():
                raise ValueError("a checksum fails")
            arrays = dict(np.lib.npyio.NpzFile(file))
            record = json.loads(arrays.pop("record").tobytes())
            if record["format"] != FORMAT:
                raise ValueError("another format")
            version = int(record["version"])
        if version > VERSION:
            raise DataError(
                f"{self.path} was saved by a later release of codep. Upgrade to use it."
            )
        return record, arrays

    def save(self, record: Mapping[str, Any], arrays: Arrays) -> None:
        text = json.dumps({"format": FORMAT, "version": VERSION, **record}, allow_nan=False)
        members: dict[str, Any] = {"record": np.frombuffer(text.encode(), np.uint8), **arrays}
        with replacing(self.path) as file:
            np.savez(file, **members)
        if sys.platform != "win32":  # or a power cut could undo the save after its events are out
            with suppress(OSError):
                folder = os.open(self._real.parent, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Turn a failure to make sense of the state into one message."""
        try:
            yield
        except (CodepError, MemoryError):
            raise
        except Exception as error:
            raise DataError(
                f"{self.path} is damaged, or is not a state of codep stream. It is left as it is: "
                "restore it, or remove it to start again from the history."
            ) from error

    def close(self) -> None:
        self._lock.close()


@dataclass
class StreamState:
    """All that a stream carries from one run to the next, besides its slots."""

    query: dict[str, Any]
    names: list[str]
    length: int  # of the window
    timeline: Timeline
    results: Records  # as of the last epoch
    deduplicator: Deduplicator | None  # only if values add up
    progress: FeedProgress = field(default_factory=FeedProgress)
    held: HeldLines = field(default_factory=HeldLines)
    spelling: Spelling = field(default_factory=Spelling)
    next_epoch: int = 0
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)
    unconfirmed: list[Epoch] = field(default_factory=list)  # not known to have been delivered
    history: SlotTable | None = None  # as last seen, to tell what it revises later

    def rename(self, new_name: Callable[[str], str]) -> None:
        self.names = list(map(new_name, self.names))
        if targets := self.query.get("target"):
            self.query["target"] = ",".join(map(new_name, targets.split(",")))

    def packed(self, slots: Slots, *, repeats_matter: bool) -> tuple[dict[str, Any], Arrays]:
        progress = self.progress
        record = {
            "query": self.query,
            "names": self.names,
            "window": self.length,
            "timeline": asdict(self.timeline),
            "spelling": asdict(self.spelling),
            "now": progress.now,
            "rows": progress.rows,
            "waiting": progress.waiting,
            "nextEpoch": self.next_epoch,
            "bookmarks": {name: mark._asdict() for name, mark in self.bookmarks.items()},
            "unconfirmed": [epoch._asdict() for epoch in self.unconfirmed if epoch.events],
        }
        arrays = {"scores": self.results["score"], "members": self.results["members"]}
        arrays["progress"] = np.array([progress.seen_until, progress.touched_from])
        arrays |= {"skipped": np.array(progress.skipped), "behind": np.array(progress.behind)}
        arrays |= _packed_table("", slots.table()) | self.held.saved()
        if self.deduplicator:
            saved = self.deduplicator.saved(repeats_matter=repeats_matter)
            arrays |= dict(zip(_DEDUPLICATOR, saved, strict=True))
        if self.history:
            arrays |= _packed_table("history_", self.history.since(slots.keys[0]))
        return record, arrays

    @classmethod
    def unpacked(cls, record: dict[str, Any], arrays: Arrays, empty: Records) -> "StreamState":
        results = np.empty(len(arrays["scores"]), empty.dtype)
        results["score"], results["members"] = arrays["scores"], arrays["members"]
        progress = FeedProgress(record["now"], record["rows"], record["waiting"])
        progress.seen_until, progress.touched_from = arrays["progress"].tolist()
        progress.skipped, progress.behind = arrays["skipped"].tolist(), arrays["behind"].tolist()
        adds_up = record["query"]["aggregate"] != "last"
        return cls(
            record["query"],
            record["names"],
            record["window"],
            Timeline(**record["timeline"]),
            results,
            Deduplicator([arrays[name] for name in _DEDUPLICATOR]) if adds_up else None,
            progress,
            HeldLines.restored(arrays),
            Spelling(**record["spelling"]),
            record["nextEpoch"],
            {name: Bookmark(**mark) for name, mark in record["bookmarks"].items()},
            [Epoch(**epoch) for epoch in record["unconfirmed"]],
            saved_table("history_", arrays),
        )


def _packed_table(prefix: str, table: SlotTable) -> dict[str, Any]:
    carry = table.carry.cells._asdict() | {"keys": table.carry.keys, "ages": table.carry.ages}
    arrays = {"keys": table.keys, **table.cells._asdict()}
    arrays |= {f"carry_{name}": array for name, array in carry.items()}
    return {prefix + name: array for name, array in arrays.items()}


def saved_table(prefix: str, arrays: Arrays) -> SlotTable:
    """The slots of the window, or with the prefix `history_` those of the history."""
    cells, carried = (
        SlotCells(*(arrays[f"{prefix}{part}{name}"] for name in SlotCells._fields))
        for part in ("", "carry_")
    )
    carry = Carry(carried, arrays[f"{prefix}carry_keys"], arrays[f"{prefix}carry_ages"])
    return SlotTable(arrays[f"{prefix}keys"], cells, carry)


def upgraded(record: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """A state of format 1 or 2 in today's format."""
    if record["version"] >= 3:
        return record, arrays
    query, new, n_series = record["query"], dict(arrays), len(record["names"])
    aggregate, span = query["aggregate"], Timeline(**record["timeline"]).length(query["slot"])
    for prefix in ("", "history_"):
        table = SlotTable.blank(arrays.get(f"{prefix}keys", np.empty(0)), n_series, aggregate)
        for name, part in table.cells._asdict().items():
            if part.size:
                part[:] = arrays[prefix + name]
        if len(table.keys) and not prefix:
            # What the oldest slot repeats is all that is known of the time before it.
            table.carry.cells.values[0], table.carry.keys[:] = (
                table.cells.values[0],
                table.keys[0] - 0.5,
            )
        is_slot = np.asarray(~np.isnan(table.cells.marks).all(axis=1))
        is_slot |= aggregate == "sum" and bool(span)
        new |= _packed_table(prefix, table.taking(is_slot) if is_slot.any() else table)
    now, held = record["now"], HeldLines()
    new["progress"] = np.array([now if record.get("replaying") else -np.inf, -np.inf])
    new["skipped"] = new["behind"] = np.empty(0)
    if (wide := record["doubtedIsWide"]) is not None:
        times, series, values = (arrays[f"doubted_{name}"] for name in Arrivals._fields[:3])
        for at, time in enumerate(times.tolist()):
            line = Arrivals(times, series, values, wide).lines(np.array([at]))
            held.add(line, span_number(time, span) if span else time)
    if aggregate != "last":
        blank = Deduplicator().saved(repeats_matter=False)
        parts = [arrays.get(name, part) for name, part in zip(_DEDUPLICATOR, blank, strict=True)]
        deduplicator = Deduplicator(parts)
        if record.get("replaying"):
            deduplicator.expect_repeats()
        new |= dict(zip(_DEDUPLICATOR, deduplicator.saved(repeats_matter=True), strict=True))
    # A header alone does not tell one file from the next.
    marks = record["bookmarks"].items()
    marks = {
        name: mark
        for name, mark in marks
        if mark["line"] != 1 or mark.get("rest") or mark["taken_line"] or not _is_header(mark)
    }
    return record | {"bookmarks": marks, "spelling": {}}, new | held.saved()


def _is_header(bookmark: dict[str, Any]) -> bool:
    return not any(map(PLAIN_NUMBER.fullmatch, re.split(r"[,;|\s]", bookmark["heading"])))


def limits_of(
    table: SeriesTable, targets: Ints32 | None, excluded_pairs: ExcludedPairs | None
) -> dict[str, Any]:
    """The parts of a query that name series, in a form that two runs can compare."""
    digest = hashlib.sha256()
    for part in spans(table.n_series, 256) if excluded_pairs else ():
        digest.update(np.packbits(excluded_pairs(part), axis=1).tobytes())  # type: ignore[misc]
    return {
        "target": None if targets is None else ",".join(table.names[i] for i in targets),
        "barred": digest.hexdigest() if excluded_pairs else None,
    }


def require_same(path: str, saved: dict[str, Any], asked: dict[str, Any]) -> None:
    saved = {"min-gain": None, "confounds": None} | saved  # which earlier states do not name
    for flag, value in asked.items():
        if saved.get(flag, value) != value:  # version 1 did not keep --value
            was, now = ("none" if each is None else each for each in (saved[flag], value))
            cause = f"its --{flag} is {was}, not {now}"
            if flag == "barred":
                cause = "its --groups, --positions or --min-distance differ"
            raise other_query(path, cause)


def other_query(path: str, cause: str) -> UsageError:
    return UsageError(
        f"{path} is the state of another query: {cause}. It is left as it is; give another "
        "--state, or remove it to start again."
    )
