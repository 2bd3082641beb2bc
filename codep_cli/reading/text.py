"""Delimited text as a frame. A clean file costs one Polars read; any other is tidied first."""

import codecs
import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl

from codep_cli.errors import DataError
from codep_cli.messages import warn
from codep_cli.reading.cells import decimal_shown, kind_of
from codep_cli.reading.columns import KeepsText, Typing, column_types, text_table, typed_table
from codep_cli.reading.dialect import Dialect, find_separator, split_line
from codep_cli.reading.frame import Frame, require_room
from codep_cli.reading.header import Header, find_header
from codep_cli.reading.lines import BELOW, table_body
from codep_cli.reading.options import FileOptions
from codep_cli.reading.sources import Content, as_utf8, decode
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission

_HEAD_LINES, _HEAD_BYTES, _FEWEST_HEAD_LINES = 100, 1 << 17, 10
_MOST_HEAD_LINES = 5000
_TAIL_BYTES = 1 << 16
_LONGEST_LINE = 1 << 26
_CELLS_TO_TYPE = 3000
_TIDYING = 6  # times its size in memory, for a file that is not clean
_NARROW = 16  # columns, up to which a short line cannot cost much more than its bytes


def read_text(
    content: Content, label: str, options: FileOptions, resources: Resources, keeps_text: KeepsText
) -> Frame:
    content = as_utf8(content, label, options.get("encoding"))
    if b"\n" not in (start := content.data[:_HEAD_BYTES]) and b"\r" in start:
        content = Content(re.sub(rb"\r\n?", b"\n", content.data))
    if content.data[:2] == b"x^":
        content = Content(codecs.BOM_UTF8 + content.data[:])  # or Polars takes it for zlib
    skipped, dialect = options.get("skip_rows") or 0, Dialect.of(options)
    head, offsets = _head(content, label, skipped, dialect.gaps)
    separator = dialect.separator or find_separator(head, dialect.gaps)
    rows, starts = _records(head, separator)
    if not any(cell.strip() for row in rows for cell in row):
        raise DataError(f"{label}: there are no rows.")
    header = find_header(rows, dialect.gaps, options.get("header"))
    if header.doubt is not None and all(map(keeps_text, range(header.width), header.names or [])):
        header = header._replace(start=header.doubt)  # words are at home in every column
    elif header.doubt is not None:
        line = skipped + starts[header.doubt] + 1
        raise DataError(
            f"{label}, line {line}: {head[starts[header.doubt]][:60]!r} has words in place of "
            "numbers. Mend it, or give --na if they mark gaps, --header if they are units, or "
            f"--skip-rows {line - 1} if they are the names."
        )
    if (
        header.names is None
        and options.get("header") is None
        and set(header.kinds) <= {"number", "gap"}
    ):
        warn(
            f"{label}: the first line holds numbers only and is read as data. "
            "Say --header or --no-header."
        )
    sample = [row for row in rows[header.start :] if len(row) == header.width]
    sample = sample[: max(2, _CELLS_TO_TYPE // header.width)]
    dialect = replace(dialect, separator=separator, decimal=dialect.decimal or _decimal(sample))
    first = starts[header.start]
    if not sample and not content.data[offsets[first] :].strip():
        raise DataError(f"{label}: there are no rows.")
    size = len(content.data) - offsets[first]
    height = size * (len(head) - first) // max(1, offsets[-1] - offsets[first])
    if header.width > _NARROW:
        height = content.occurrences("\n", offsets[first]) + 1
    require_room(height, header.width, label, resources, besides=size)

    names = header.names or [""] * header.width
    typing = column_types(sample, names, dialect, keeps_text, height)
    titles = [
        str(skipped + starts[i] + 1)
        for i, row in enumerate(rows[: header.start])
        if i not in header.used and any(map(str.strip, row)) and not row[0].startswith("sep=")
    ]
    omissions = [Omission("line", titles, "titles, notes or units")] * bool(titles)
    above = skipped + first
    rows_alone, footer = _without_footer(content, offsets[first], header, dialect, resources, label)
    table = _clean_table(rows_alone, above, offsets[first], header, separator, typing)
    del rows_alone
    if table is not None and footer:
        below = [str(above + table.height + line) for line in footer]
        omissions.append(Omission("line", below, BELOW))
    lines: Any = range(above + 1, above + 1 + (0 if table is None else table.height))
    if table is None:
        resources.require(_TIDYING * size, f"Reading {label}")
        data = content.data[:]
        if not data.isascii():
            decode(data, label)
        body = table_body(data, above, header, dialect, label)
        del data
        if not len(body.lines):
            raise DataError(f"{label}: there are no rows.")
        lines, omissions = body.lines, omissions + body.omissions
        table = typed_table(Content(body.text), 0, 0, body.separator, typing)
        if table is None and typing.dates:
            table = typed_table(Content(body.text), 0, 0, body.separator, typing._replace(dates={}))
        if table is None:
            resources.require(size + 16 * len(lines) * header.width, f"Reading {label}")
            table = text_table(body.text, body.separator, header.width)
    columns = table.get_columns()
    return Frame(label, names, columns, dialect, lines, bool(header.names), tuple(omissions))


def _head(
    content: Content, label: str, skipped: int, gaps: frozenset[str]
) -> tuple[list[str], list[int]]:
    """The first lines after the skipped ones, and the offset of each and of their end."""
    data, at = content.data, 0
    for _ in range(skipped):
        at = data.find(b"\n", at) + 1
        if not at:
            return [], [len(data)]
    lines: list[bytes] = []
    offsets, weight = [at], 0
    while at < len(data) and len(lines) < _MOST_HEAD_LINES:
        end = data.find(b"\n", at, at + _LONGEST_LINE) + 1
        if not end and len(data) - at > _LONGEST_LINE:
            raise DataError(f"{label}: a line is over {_LONGEST_LINE >> 20} MiB long, the limit.")
        line, at = data[at : end or len(data)], end or len(data)
        lines.append(line)
        offsets.append(at)
        weight += bool(line.strip()) and not line.startswith(b"#")
        if weight >= (_FEWEST_HEAD_LINES if at - offsets[0] > _HEAD_BYTES else _HEAD_LINES):
            break
    text = decode(b"\n" * skipped + b"".join(lines), label)[skipped:].removeprefix("\ufeff")
    if "\0" in text:
        raise DataError(
            f"{label} is not CSV, Parquet or an .xlsx workbook. If it is text, name its "
            "encoding, as in --encoding utf-16-le."
        )
    return [line.rstrip("\r") for line in text.split("\n")[: len(lines)]], offsets


def _records(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Rows of cells, and the line on which each starts and the last ends."""
    rows, starts, at = [], [], 0
    while at < len(lines):
        row, span = split_line(lines[at], separator), 1
        if lines[at].count('"') % 2:
            rest = (line + "\n" for line in islice(lines, at, None))
            reader = csv.reader(rest, delimiter=separator, strict=True)
            with suppress(csv.Error):  # then the quote is a character like any other
                row, span = next(reader), reader.line_num
        rows.append(row or [""])
        starts.append(at)
        at += span
    return rows, [*starts, at]


def _decimal(sample: Sequence[Sequence[str]]) -> str | None:
    shown = {decimal_shown(cell) for row in sample[:20] for cell in row[:40]} - {None}
    return shown.pop() if len(shown) == 1 else None


def _without_footer(
    content: Content,
    offset: int,
    header: Header,
    dialect: Dialect,
    resources: Resources,
    label: str,
) -> tuple[Content, list[int]]:
    """A large file up to a footer, whose lines are counted from the last row.

    Only the file's end is tidied to find it, so that the rest may take the quick read.
    """
    data, separator = content.data, dialect.separator or ","
    row = data[offset : data.find(b"\n", offset) + 1]
    start = data.rfind(b"\n", offset, max(offset, len(data) - _TAIL_BYTES - 3 * len(row))) + 1
    if not start or separator == " " or header.width == 1:
        return content, []
    tail = data[start:]
    lines = tail.split(b"\n")
    last = next((line for line in reversed(lines) if line.strip()), b"")
    if last.count(separator.encode()) == row.count(separator.encode()) and (
        last.lstrip(b'"')[:1].isdigit() or header.kinds[0] == "text"
    ):
        return content, []
    with suppress(DataError, pl.exceptions.PolarsError):  # the full read tells the place
        body = table_body(row + tail, 0, header, dialect, label)
        height = len(body.lines)
        if [lost.reason for lost in body.omissions] == [BELOW] and 1 < height == body.lines[-1]:
            end = start + sum(map(len, lines[: height - 1])) + height - 1
            resources.require(3 * end, f"Reading {label}")
            return Content(data[:end]), [int(line) - height for line in body.omissions[0].names]
    return content, []


def _clean_table(
    content: Content, above: int, offset: int, header: Header, separator: str, typing: Typing
) -> pl.DataFrame | None:
    """The table, if each line from `offset` on is one whole row of it."""
    end = len(content.data) - 2
    last_line = content.data[content.data.rfind(b"\n", 0, end) + 1 :]
    if separator == " " or last_line.count(b'"') % 2:  # Polars would read "12 as 1
        return None
    table = typed_table(content, above, offset, separator, typing)
    if table is not None and header.width > 1:
        tail = content.data[-_HEAD_BYTES:]
        table = table.head(
            table.height - max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)
        )
    if table is None or table.is_empty():
        return None
    # A heading or a footer may have as many cells as a row, but it has no date or number in front.
    lead = header.kinds.index("date") if "date" in header.kinds else 0
    cells, kind = table.to_series(lead), header.kinds[lead]
    if kind == "date" and cells[-1] is None:
        return None
    if (
        kind in ("date", "number")
        and cells.dtype == pl.String
        and (kind_of(cells[-1] or "", frozenset()) != kind or not cells.str.contains("[0-9]").all())
    ):
        return None
    # Polars pads a short row, and reads on past the end of a line within quotes.
    may_be_padded = table.to_series(header.width - 1).has_nulls()
    if may_be_padded and content.occurrences(separator, offset) != table.height * (
        header.width - 1
    ):
        return None
    for position in typing.texts():
        if table.to_series(position).str.contains('["\n]' + "|^(#|//)" * (position == 0)).any():
            return None
    return table
