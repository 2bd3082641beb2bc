"""The file of `--checkpoint`: a SQLite database, so that a save is whole or never happened.

Its one `record` is JSON: what job it belongs to, where that job stands, and a checksum of each
shelf. Its `entries` lie on those shelves, and each is some arrays in NumPy's .npy layout, with a
checksum of its own. Nothing is pickled.
"""

import hashlib
import io
import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.errors import CodepError, DataError, UsageError
from codep_cli.messages import note, warn
from codep_cli.runtime.cleanup import finally_do

VERSION = 2
_APPLICATION = int.from_bytes(b"cdep")
_LEAST_INTERVAL, _USUAL_INTERVAL = 1.0, 30.0  # seconds between saves, early and later on
_WORK_PER_SAVE = 50  # times as long as the last save took
_LAST_CHANCE = 0.6  # seconds for which a signal waits for a save

Arrays = Sequence[NDArray[Any]]


@contextmanager
def open_checkpoint(path: str | os.PathLike[str]) -> Iterator["Checkpoint"]:
    """For this run alone. What has not been saved when the block ends is dropped."""
    checkpoint = Checkpoint(os.fspath(path))
    try:
        with finally_do(checkpoint.hurry):
            yield checkpoint
    finally:
        checkpoint.close()


class Checkpoint:
    """The saved progress of one long job. Threads may use it one at a time."""

    def __init__(self, path: str) -> None:
        self.path, self._job = path, dict[str, str]()
        self.state: Mapping[str, Any] = {}  # as last saved
        self._shelves: dict[str, int] = {}  # of each, a checksum of its entries' checksums
        self._owner, self._urgent, self._saved = threading.get_ident(), False, threading.Event()
        self._began = time.monotonic()
        self._due = self._began + _LEAST_INTERVAL
        if os.path.exists(path) and not os.path.isfile(path):
            raise UsageError(f"--checkpoint takes a plain file, which {path} is not.")
        with self._explained():
            # An absolute path is never taken for one of SQLite's special names.
            self._base = sqlite3.connect(
                os.path.abspath(path), timeout=0, isolation_level=None, check_same_thread=False
            )
        try:
            with self._explained():
                self._open()
        except BaseException as error:
            self._base.close()
            if isinstance(error, ValueError | TypeError) and not isinstance(error, CodepError):
                raise self._damaged() from error
            raise

    def claim(self, **job: str) -> None:
        """Name the job by what decides its answer. A checkpoint of another job is refused."""
        if self.state:
            for part in ("command", "query", "data"):
                if self._job[part] != job[part]:
                    other = "other data" if part == "data" else f"another {part}"
                    raise DataError(
                        f"{self.path} is a checkpoint of {other}. Run the command that made it, "
                        "or remove it, or give another --checkpoint."
                    )
            note(f"Resuming from {self.path}.")
        self._job = job

    def is_of(self, **job: str) -> bool:
        """Whether it holds work of this job."""
        return bool(self.state) and self._job == job

    def start_again_if(self, **job: str) -> None:
        """Forget what was saved if it is of this job, as an earlier release defined it."""
        if self.is_of(**job):
            warn(f"{self.path} holds scores by an earlier release's rule, so the job starts again.")
            with self._explained():
                self._base.execute("DELETE FROM entries")
            self.state, self._shelves = {}, {}

    def append(self, shelf: str, arrays: Arrays) -> None:
        buffer = io.BytesIO()
        for array in arrays:
            np.lib.format.write_array(buffer, array, allow_pickle=False)
        content = buffer.getbuffer()
        checksum = zlib.crc32(content)
        with self._explained():
            self._base.execute("INSERT INTO entries VALUES (?, ?, ?)", (shelf, checksum, content))
        self._count_in(shelf, checksum)

    def clear(self, shelf: str) -> None:
        with self._explained():
            self._base.execute("DELETE FROM entries WHERE shelf = ?", (shelf,))
        self._shelves.pop(shelf, None)

    def read(self, shelf: str) -> Iterator[Arrays]:
        """In the order in which they were appended."""
        with self._explained():
            for checksum, content in self._base.execute(
                "SELECT checksum, content FROM entries WHERE shelf = ? ORDER BY rowid", (shelf,)
            ):
                buffer, arrays = io.BytesIO(self._verified(content, checksum)), []
                while buffer.tell() < len(content):
                    arrays.append(np.lib.format.read_array(buffer, allow_pickle=False))
                yield arrays

    def is_due(self) -> bool:
        return self._urgent or time.monotonic() >= self._due

    def save(self, state: Mapping[str, Any], shelves: Mapping[str, list[Arrays]] = {}) -> None:
        """Make this state last, with all that was appended, and these shelves' new contents."""
        began = time.monotonic()
        for shelf, entries in shelves.items():
            self.clear(shelf)
            for arrays in entries:
                self.append(shelf, arrays)
        record = json.dumps({"job": self._job, "state": state, "shelves": self._shelves}).encode()
        with self._explained():
            self._base.execute(f"PRAGMA user_version = {VERSION}")
            self._base.execute("DELETE FROM record")
            self._base.execute("INSERT INTO record VALUES (?, ?)", (zlib.crc32(record), record))
            self._base.execute("COMMIT")
            self._base.execute("BEGIN EXCLUSIVE")
        now = time.monotonic()
        usual = min(_USUAL_INTERVAL, (now - self._began) / 10)
        self._due = now + max(_LEAST_INTERVAL, usual, _WORK_PER_SAVE * (now - began))
        self.state, self._urgent = state, False
        self._saved.set()

    def hurry(self) -> None:
        """From a signal's handler: have the job's thread save now, and give it a moment to."""
        if threading.get_ident() != self._owner:
            self._saved.clear()
            self._urgent = True
            self._saved.wait(_LAST_CHANCE)

    def close(self) -> None:
        self._base.close()
        if os.path.isfile(self.path) and not os.path.getsize(self.path):
            os.remove(self.path)

    def _open(self) -> None:
        run = self._base.execute
        run("PRAGMA locking_mode = EXCLUSIVE")
        run("PRAGMA trusted_schema = OFF")
        run("PRAGMA page_size = 16384")
        run("BEGIN EXCLUSIVE")
        application, version = (
            run(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if not os.path.getsize(self.path):
            run(f"PRAGMA application_id = {_APPLICATION}")
            run(f"PRAGMA user_version = {VERSION}")
            run("CREATE TABLE record (checksum INTEGER, content BLOB)")
            run("CREATE TABLE entries (shelf TEXT, checksum INTEGER, content BLOB)")
            run("CREATE INDEX by_shelf ON entries (shelf)")
            return
        if application != _APPLICATION:
            raise self._damaged()
        if version > VERSION:
            raise DataError(
                f"{self.path} was saved by a later release of codep. Upgrade to use it."
            )
        checksum, content = run("SELECT checksum, content FROM record").fetchone() or (1, b"")
        record = json.loads(self._verified(content, checksum))
        self._job, self.state = record["job"], record["state"]
        self._require_whole(record.get("shelves"))

    def _require_whole(self, shelves: dict[str, int] | None) -> None:
        """SQLite takes a lost end for zeros, and finds no rows there. Format 1 has no `shelves`."""
        run = self._base.execute
        n_pages, size = (run(f"PRAGMA page_{name}").fetchone()[0] for name in ("count", "size"))
        is_cut = os.path.getsize(self.path) < n_pages * size
        if is_cut or run("PRAGMA integrity_check").fetchall() != [("ok",)]:
            raise self._damaged()
        for shelf, checksum, content in run("SELECT * FROM entries ORDER BY rowid"):
            self._verified(content, checksum)
            self._count_in(shelf, checksum)
        if shelves not in (None, self._shelves):
            raise self._damaged()

    def _count_in(self, shelf: str, checksum: int) -> None:
        self._shelves[shelf] = zlib.crc32(checksum.to_bytes(4), self._shelves.get(shelf, 0))

    def _verified(self, content: bytes, checksum: int) -> bytes:
        if not isinstance(content, bytes) or zlib.crc32(content) != checksum:
            raise self._damaged()
        return content

    def _damaged(self) -> DataError:
        return DataError(
            f"{self.path} is damaged, or is not a checkpoint of codep. It is left as it is: "
            "remove it, or give another --checkpoint."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            kind = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if kind == sqlite3.SQLITE_BUSY:
                raise CodepError(
                    f"Another run is using {self.path}. Wait for it to end, or give another "
                    "--checkpoint."
                ) from None
            if kind in (0, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                raise self._damaged() from error
            raise CodepError(
                f"Cannot write {self.path}: {error}. What it last saved is whole, so the same "
                "command will resume from there."
            ) from error


def fingerprint(*parts: object) -> str:
    """Of arrays, and of whatever JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(json.dumps(part, sort_keys=True, default=float).encode())
    return digest.hexdigest()
