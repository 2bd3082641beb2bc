"""Updates from a file, a pipe, a table or a folder, in batches, from where the last run stopped."""

import io
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from queue import Empty, Queue
from typing import Any, NamedTuple

import numpy as np

from codep_cli.errors import DataError
from codep_cli.reading.frames import is_path, open_frame
from codep_cli.reading.sources import standard_input
from codep_cli.reading.update_cells import Decoder, unrecognised
from codep_cli.reading.update_file import BLOCK, Bookmark, Lines, seal_of
from codep_cli.reading.update_lines import Gathered, decoded
from codep_cli.scheduling.resources import Resources
from codep_cli.streaming.arrivals import Arrivals

Bookmarks = Mapping[str, Bookmark]  # by name within a folder; a lone file has none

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
        if path is None or path.startswith("s3://") or is_packed(path):
            yield _table(source, decoder, resources, bookmarks if path else None)
        elif path == "-" or not os.path.isfile(path):
            label = "standard input" if path == "-" else path
            yield from _text(Lines(label, decoder, None), _piped(path), decoder, may_grow=False)
        else:
            lines = Lines(path, decoder, None)
            blocks = lines.blocks_of(path, (bookmarks or {}).get(""))
            yield from _text(lines, blocks, decoder, may_grow=bookmarks is not None)
    except OSError as error:
        raise DataError(f"{error.filename or path}: {error.strerror}.") from error


def _text(
    lines: Lines, blocks: Iterator[bytes | None], decoder: Decoder, *, may_grow: bool
) -> Iterator[Batch | None]:
    def batches() -> Iterator[Batch]:
        while lines.waiting:
            yield _gathered(lines, decoder)

    n_broken, n_timed = decoder.losses.counts["brokenLines"], decoder.n_timed
    for block in blocks:
        if block is None:
            yield None
        else:
            lines.add(block)
            yield from batches()
    lines.end(may_grow=may_grow)
    yield from batches()
    all_broken = decoder.n_timed == n_timed and decoder.losses.counts["brokenLines"] > n_broken
    if all_broken and not lines.resumed:
        raise DataError(unrecognised(lines.splitter.label))


def _gathered(lines: Lines, decoder: Decoder) -> Batch:
    lines.gather(gathered := Gathered())
    arrivals, kept = decoded(gathered, lines.splitter, decoder)

    def after(taken: int) -> Bookmarks:
        line = gathered.lines[kept[taken]] - 1 if taken < len(kept) else None
        return {"": lines.bookmark(line)}

    return Batch(arrivals, after if lines.resumable else None)


def _piped(path: str) -> Iterator[bytes | None]:
    """A thread does the waiting, so that silence can be noticed."""
    blocks: Queue[bytes | OSError] = Queue(64)
    # Python cannot exit while a thread waits on the buffered standard input.
    standard = getattr(standard_input(), "raw", standard_input()) if path == "-" else None

    def listen() -> None:
        try:
            with nullcontext(standard) if standard else io.FileIO(path) as pipe:
                while block := pipe.read(BLOCK):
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


def is_packed(path: str) -> bool:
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
