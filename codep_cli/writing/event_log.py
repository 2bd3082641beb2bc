"""A stream's events as JSON Lines, appended to a file."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from codep_cli.writing.atomic import explained

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def json_lines(events: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join([_encode(event) + "\n" for event in events]).encode(errors="backslashreplace")


class EventLog:
    """The file is opened for each write, so that it can be rotated."""

    def __init__(self, path: str, unconfirmed: bytes, *, durable: bool) -> None:
        """`unconfirmed` comes first, and an earlier run may have written any start of it."""
        self._path, self._durable = path, durable
        self._written, self._opening = 0, b""
        if os.path.isfile(path):
            with explained(path), open(path, "rb") as file:
                file.seek(max(0, os.path.getsize(path) - len(unconfirmed) - 1))
                tail = file.read()
            self._written = _overlap(tail, unconfirmed)
            if not self._written and tail and not tail.endswith(b"\n"):
                self._opening = b"\n"

    def write(self, lines: bytes) -> None:
        skipped = min(self._written, len(lines))
        self._written -= skipped
        with explained(self._path), open(self._path, "ab") as file:
            file.write(self._opening + lines[skipped:])
            file.flush()
            if self._durable and lines and os.path.isfile(self._path):
                os.fsync(file.fileno())
        self._opening = b""


def _overlap(tail: bytes, lines: bytes) -> int:
    """How much of the start of `lines` the tail ends with. No two lines are alike."""
    first = lines[: lines.find(b"\n") + 1]
    start = tail.rfind(first) if first else -1
    ending = tail[start if start >= 0 else tail.rfind(b"\n") + 1 :]
    return len(ending) if lines.startswith(ending) else 0
