"""The whole lines in a run of bytes, and the bookmark that says how far they reach."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from codep_cli.messages import note
from codep_cli.reading.update_cells import Decoder
from codep_cli.reading.update_lines import Gathered, Splitter

BLOCK = 1 << 19
_LONGEST_LINE = 1 << 26
_SEAL_BYTES = 256


class Bookmark(NamedTuple):
    offset: int = 0  # bytes; rows of a table that is read whole
    line: int = 0
    seal: int = 0  # a checksum of what comes just before the offset, to tell a new file
    heading: str = ""  # the line that showed the columns
    taken_line: int = 0  # in a folder's file, lines past the offset are taken as far as this one


def seal_of(data: bytes) -> int:
    return zlib.crc32(data[-_SEAL_BYTES:])


class Lines:
    def __init__(self, label: str, decoder: Decoder, series: str | None) -> None:
        self.splitter = Splitter(label, decoder, series)
        self.resumable = self.resumed = False
        self.waiting: list[bytes] = []  # whole lines that are not gathered yet
        self._latest: list[bytes] = []  # those of the last `gather`
        self._before = Bookmark()
        self._sealed = self._rest = b""  # the bytes just before the latest, and after the waiting

    def blocks_of(self, path: str, bookmark: Bookmark | None) -> Iterator[bytes]:
        self.resumable = True
        with open(path, "rb") as file:
            if bookmark:
                file.seek(max(bookmark.offset - _SEAL_BYTES, 0))
                sealed = file.read(min(bookmark.offset, _SEAL_BYTES))
                if file.tell() == bookmark.offset and seal_of(sealed) == bookmark.seal:
                    self._before, self._sealed, self.resumed = bookmark, sealed, True
                    self.splitter.settle(bookmark.heading)
                else:
                    note(f"{path} is not the file of the last run, so it is read from its start.")
                    file.seek(0)
            yield from iter(lambda: file.read(BLOCK), b"")

    def add(self, block: bytes) -> None:
        lines = (self._rest + block).splitlines(keepends=True)
        self._rest = b"" if block.endswith((b"\n", b"\r")) else lines.pop()[:_LONGEST_LINE]
        self.waiting += lines

    def end(self, *, may_grow: bool) -> None:
        """Settle a last line that has no line end."""
        if self._rest and may_grow:
            note(f"The last line of {self.splitter.label} has no end yet, so it is left for later.")
        elif self._rest:
            self.waiting.append(self._rest)

    def gather(self, into: Gathered) -> None:
        self._before = self.bookmark()
        self._sealed = (self._sealed + b"".join(self._latest))[-_SEAL_BYTES:]
        taken = self.splitter.gather(self.waiting, self._before.line, into)
        self._latest, self.waiting = self.waiting[:taken], self.waiting[taken:]

    def bookmark(self, line: int | None = None) -> Bookmark:
        """Just after one of the lines that were last gathered, by default the last."""
        lines = self._latest if line is None else self._latest[: line - self._before.line]
        data = b"".join(lines)
        return Bookmark(
            self._before.offset + len(data),
            self._before.line + len(lines),
            seal_of(self._sealed + data),
            self.splitter.heading,
        )
