"""The bytes of a file, a pipe or an S3 object, unpacked within the memory limit."""

import codecs
import gzip
import io
import mmap
import os
import stat
import sys
import zlib
from typing import Any, NamedTuple

import polars as pl

from codep_cli.errors import DataError
from codep_cli.scheduling.resources import Resources

_BLOCK = 1 << 22
_GROWTH = 3  # bytes of memory that a byte of input takes at the least, once it is numbers too
_MOST_EXPANSION, _ANY_EXPANSION_UP_TO = 1000, 1 << 28


class Content(NamedTuple):
    data: bytes | mmap.mmap
    path: str | None = None  # a file that holds just these bytes, which Polars can map itself

    def for_polars(self) -> Any:
        return self.path or self.data


def load(path: str, label: str, resources: Resources) -> Content:
    if path.startswith("s3://"):
        lines = pl.read_lines(path, glob=False).to_series()
        return Content(lines.str.join("\n").cast(pl.Binary).item())
    content = Content(_drain(sys.stdin.buffer, label, resources)) if path == "-" else None
    if content is None:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                content = Content(mapped, os.path.abspath(path))
            else:
                content = Content(_drain(file, label, resources))
    return _unpacked(content, label, resources)


def as_utf8(content: Content, label: str, encoding: str | None) -> Content:
    """Text in UTF-8. Only a byte-order mark or `--encoding` says that it is something else."""
    marked = content.data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    if encoding or marked:
        return Content(
            decode(content.data[:], label, encoding or "utf-16").encode(errors="replace")
        )
    return content


def decode(data: bytes, label: str, encoding: str = "utf-8") -> str:
    try:
        return data.decode(encoding)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise DataError(
            f"{label}, line {line}: the text is not {encoding.upper()}. Save it as UTF-8, or name "
            "its encoding, as in --encoding cp1252."
        ) from error


def _unpacked(content: Content, label: str, resources: Resources) -> Content:
    packed = content.data
    file: Any = packed if isinstance(packed, mmap.mmap) else io.BytesIO(packed)
    most = max(_ANY_EXPANSION_UP_TO, _MOST_EXPANSION * len(packed))
    damage: tuple[type[Exception], ...] = (EOFError, gzip.BadGzipFile, zlib.error)
    if packed[:2] == b"\x1f\x8b":
        stream: Any = gzip.GzipFile(fileobj=file, mode="rb")
    elif packed[:4] == b"\x28\xb5\x2f\xfd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd

        stream, damage = zstd.ZstdFile(file), (EOFError, zstd.ZstdError)
    else:
        return content
    try:
        return Content(_drain(stream, label, resources, most))
    except damage as error:
        raise DataError(f"{label}: the compressed file is damaged or cut short.") from error


def _drain(stream: Any, label: str, resources: Resources, most: float = float("inf")) -> bytes:
    held = io.BytesIO()
    while block := stream.read(_BLOCK):
        held.write(block)
        resources.require((_GROWTH - 1) * held.tell(), f"Reading just the start of {label}")
        if held.tell() > most:
            raise DataError(
                f"{label} expands to over {_MOST_EXPANSION:,} times its size, which is past the "
                "limit. If it is a real table, unpack it first."
            )
    return held.getvalue()
