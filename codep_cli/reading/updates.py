"""Updates from a file, a pipe, a table or a folder, in batches, from where the last run stopped."""

import io
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from queue import Empty, Queue
from typing import Any, NamedTuple

import numpy as np

from codep_cli.errors import DataError
from codep_cli.messages import note
from codep_cli.reading.frames import is_path, open_frame
from codep_cli.reading.update_cells import Decoder, unrecognised
from codep_cli.reading.update_lines import (
    SEAL_BYTES,
    Bookmark,
    Gathered,
    Splitter,
    decoded,
    seal_of,
)
from codep_cli.scheduling.resources import Resources
from codep_cli.streaming.arrivals import Arrivals

Bookmarks = Mapping[str, Bookmark]  # by name within a folder; a lone file has none

_BLOCK = 1 << 19
_LONGEST_LINE = 1 << 26
_HEARTBEAT = 0.05  # seconds
# Parquet, a workbook, gzip, zstd and UTF-16 cannot be read a line at a time.
_READ_WHOLE = (b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xff\xfe", b"\xfe\xff")


class Batch(NamedTuple):
    arrivals: Arrivals
    after: Callable[[int], Bookmarks] | None = None  # where to go on, once so many are taken


def read_updates(
    source: Any, decoder: Decoder, resources: Resources, bookmarks: Bookmarks | None
) -> Iterator[Batch | None]:
    """None comes whenever a pipe has nothing more for now.

    With `bookmarks` a later run will go on, so a last line without its end is left for that.
    """
    path = os.fsdecode(source) if is_path(source) else None
    try:
        if path is None or path.startswith("s3://") or _is_packed(path):
            yield _table(source, decoder, resources, bookmarks if path else None)
        elif path == "-" or not os.path.isfile(path):
            label = "standard input" if path == "-" else path
            yield from _text(Lines(label, decoder, None), _piped(path), decoder, leaves_end=False)
        else:
            lines = Lines(path, decoder, None)
            blocks = lines.blocks_of(path, (bookmarks or {}).get(""))
            yield from _text(lines, blocks, decoder, leaves_end=bookmarks is not None)
    except OSError as error:
        raise DataError(f"{error.filename or path}: {error.strerror}.") from error


class Lines:
    """The whole lines in a run of bytes, and how far they reach."""

    def __init__(self, label: str, decoder: Decoder, series: str | None) -> None:
        self.splitter = Splitter(label, decoder, series)
        self.offset = self.count = 0
        self.resumable = self.resumed = False
        self._before = self._data = self._rest = b""

    def blocks_of(self, path: str, bookmark: Bookmark | None) -> Iterator[bytes]:
        self.resumable = True
        with open(path, "rb") as file:
            if bookmark:
                file.seek(max(bookmark.offset - SEAL_BYTES, 0))
                before = file.read(min(bookmark.offset, SEAL_BYTES))
                if file.tell() == bookmark.offset and seal_of(before) == bookmark.seal:
                    self.offset, self.count, self._before = bookmark.offset, bookmark.line, before
                    self.splitter.settle(bookmark.heading)
                    self.resumed = True
                else:
                    note(f"{path} is not the file of the last run, so it is read from its start.")
                    file.seek(0)
            yield from iter(lambda: file.read(_BLOCK), b"")

    def gather(self, block: bytes, into: Gathered) -> None:
        """Take the lines that this block completes. An empty one ends the last line."""
        self._before = (self._before + self._data)[-SEAL_BYTES:]
        self.offset += len(self._data)
        self.count += self._data.count(b"\n")
        data = self._rest + block
        end = data.rfind(b"\n") + 1 if block else len(data)
        self._data, self._rest = data[:end], data[end:][:_LONGEST_LINE]
        self.splitter.gather(self._data, self.count, into)

    def bookmark(self, line: int | None = None) -> Bookmark:
        """Just after a line of the latest block, by default its last."""
        data = self._data
        if line is not None:
            data = data[: len(data) - len(data.split(b"\n", line - self.count)[-1])]
        return Bookmark(
            self.offset + len(data),
            self.count + data.count(b"\n"),
            seal_of(self._before + data),
            self.splitter.heading,
        )

    def blocks_end(self, *, leaves_end: bool) -> list[bytes]:
        if self._rest and leaves_end:
            note(f"The last line of {self.splitter.label} has no end yet, so it is left for later.")
        return [b""] if self._rest and not leaves_end else []


def _text(
    lines: Lines, blocks: Iterator[bytes | None], decoder: Decoder, *, leaves_end: bool
) -> Iterator[Batch | None]:
    def batch(block: bytes) -> Batch:
        lines.gather(block, gathered := Gathered())
        arrivals, kept = decoded(gathered, lines.splitter, decoder)

        def after(taken: int) -> Bookmarks:
            line = gathered.lines[kept[taken]] - 1 if taken < len(kept) else None
            return {"": lines.bookmark(line)}

        return Batch(arrivals, after if lines.resumable else None)

    for block in blocks:
        yield None if block is None else batch(block)
    yield from map(batch, lines.blocks_end(leaves_end=leaves_end))
    if lines.splitter.unread and not lines.splitter.columns:
        raise DataError(unrecognised(lines.splitter.label))


def _piped(path: str) -> Iterator[bytes | None]:
    """A thread does the waiting, so that silence can be noticed."""
    blocks: Queue[bytes | OSError] = Queue(64)
    # Python cannot exit while a thread waits on the buffered standard input.
    standard = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer) if path == "-" else None

    def listen() -> None:
        try:
            with nullcontext(standard) if standard else io.FileIO(path) as pipe:
                while block := pipe.read(_BLOCK):
                    blocks.put(block)
            blocks.put(b"")
        except OSError as error:
            blocks.put(error)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        if blocks.empty():
            yield None
        try:
            come = [blocks.get(timeout=_HEARTBEAT)]
        except Empty:
            continue
        come += [blocks.get() for _ in range(blocks.qsize())]
        if data := b"".join(block for block in come if isinstance(block, bytes)):
            yield data
        if isinstance(come[-1], OSError):
            raise come[-1]
        if not come[-1]:
            return


def _is_packed(path: str) -> bool:
    if path == "-" or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4).startswith(_READ_WHOLE)


def _table(
    source: Any, decoder: Decoder, resources: Resources, bookmarks: Bookmarks | None
) -> Batch:
    frame = open_frame(source, resources, decoder.expected.options, lambda *_: True, "the updates")
    arrivals = decoder.frame(frame)
    if bookmarks is None:
        return Batch(arrivals)

    def bookmark(rows: int) -> Bookmark:
        last = arrivals.lines(slice(max(rows - 8, 0), rows))
        return Bookmark(rows, 0, seal_of(np.c_[last.values, last.times].tobytes()))

    saved = bookmarks.get("", Bookmark())
    start = saved.offset if saved == bookmark(saved.offset) else 0
    return Batch(arrivals.lines(slice(start, None)), lambda taken: {"": bookmark(start + taken)})
