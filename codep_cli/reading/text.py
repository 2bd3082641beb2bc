"""Delimited text as a frame. A clean file costs one Polars read; any other is tidied first."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from codep_cli.errors import DataError
from codep_cli.messages import warn
from codep_cli.reading.cells import PLAIN_NUMBER, decimal_shown, kind_of
from codep_cli.reading.dialect import Dialect, find_separator, split_line
from codep_cli.reading.frame import Frame, require_room
from codep_cli.reading.header import Header, find_header
from codep_cli.reading.lines import table_body
from codep_cli.reading.options import FileOptions
from codep_cli.reading.sources import Content, as_utf8, decode
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission

KeepsText = Callable[[int, str], bool]  # of a column's position and name

_HEAD_LINES, _HEAD_BYTES, _FEWEST_HEAD_LINES = 100, 1 << 17, 10
_MOST_HEAD_LINES = 5000
_LONGEST_LINE = 1 << 26
_CELLS_TO_TYPE = 3000
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")  # digits that a float would not give back


def read_text(
    content: Content, label: str, options: FileOptions, resources: Resources, keeps_text: KeepsText
) -> Frame:
    content = as_utf8(content, label, options.get("encoding"))
    if b"\n" not in (start := content.data[:_HEAD_BYTES]) and b"\r" in start:
        content = Content(re.sub(rb"\r\n?", b"\n", content.data))
    skipped, dialect = options.get("skip_rows") or 0, Dialect.of(options)
    head, offsets = _head(content, label, skipped, dialect.gaps)
    separator = dialect.separator or find_separator(head, dialect.gaps)
    rows, starts = _records(head, separator)
    if not any(cell.strip() for row in rows for cell in row):
        raise DataError(f"{label}: there are no rows.")
    header = find_header(rows, dialect.gaps, options.get("header"))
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
    require_room(height, header.width, label, resources, besides=size)

    names = header.names or [""] * header.width
    typing = _typing(sample, names, dialect, keeps_text)
    titles = [
        str(skipped + starts[i] + 1)
        for i, row in enumerate(rows[: header.start])
        if i not in header.used and any(map(str.strip, row)) and not row[0].startswith("sep=")
    ]
    omissions = [Omission("line", titles, "titles, notes or units")] * bool(titles)
    above = skipped + first
    table = _clean_table(content, above, offsets[first], header, dialect, typing)
    lines: Any = range(above + 1, above + 1 + (0 if table is None else table.height))
    if table is None:
        resources.require(5 * size + 16 * height * header.width, f"Reading {label}")
        data = content.data[:]
        if not data.isascii():
            decode(data, label)
        body = table_body(data, above, header, dialect, label)
        del data
        if not len(body.lines):
            raise DataError(f"{label}: there are no rows.")
        lines, omissions = body.lines, omissions + body.omissions
        table = _try_table(body.text, body.separator, typing)
        if table is None:
            table = _table(body.text, body.separator, schema=_all_text(header.width))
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


def _all_text(width: int) -> dict[str, Any]:
    return dict.fromkeys(map(str, range(width)), pl.String())


def _typing(
    sample: list[list[str]], names: list[str], dialect: Dialect, keeps_text: KeepsText
) -> dict[str, Any]:
    """Arguments that have Polars read as floats the columns that start as plain numbers."""
    schema, marks, floats = _all_text(len(names)), Counter[str](), pl.Float64()
    decimal = dialect.decimal or ("." if dialect.separator != ";" else None)
    for position, cells in enumerate(zip(*sample, strict=True) if decimal == "." else ()):
        others = [cell for cell in cells if not PLAIN_NUMBER.fullmatch(cell.lstrip(" "))]
        if any(cell.strip().lower() not in dialect.gaps for cell in others):
            continue
        if not keeps_text(position, names[position]) and not any(map(_CODE.fullmatch, cells)):
            schema[str(position)] = floats
            marks.update(cell for cell in others if cell and cell.lower() != "nan")
    if not marks:
        return {"schema": schema}
    numeric = [name for name, kind in schema.items() if kind is floats]
    return {"schema": schema, "null_values": dict.fromkeys(numeric, marks.most_common(1)[0][0])}


def _clean_table(
    content: Content,
    above: int,
    offset: int,
    header: Header,
    dialect: Dialect,
    typing: dict[str, Any],
) -> pl.DataFrame | None:
    """The table, if each line from `offset` on is one whole row of it."""
    data, separator = content.data, dialect.separator or ","
    if separator == " " or pl.Float64 not in typing["schema"].values():
        return None
    if data.find(b"#", offset) >= 0 and data.find(b"\n#", max(offset - 1, 0)) >= 0:
        return None
    table = _try_table(content.for_polars(), separator, typing, skip_lines=above)
    if table is None or table.is_empty():
        return None
    if "date" in header.kinds:
        last = table.to_series(header.kinds.index("date"))[-1]
        if kind_of(str(last or ""), dialect.gaps) != "date":
            return None
    # Polars pads a short row, and reads on past the end of a line within quotes.
    may_be_padded = table.to_series(header.width - 1).has_nulls()
    if may_be_padded and _count(content, offset, separator) != table.height * (header.width - 1):
        return None
    if data.find(b'"', offset) >= 0:
        texts = [column for column in table if column.dtype == pl.String]
        if any(text.str.contains('["\n]').any() for text in texts):
            return None
    return table


def _count(content: Content, offset: int, character: str) -> int:
    codes, block = np.frombuffer(content.data, np.uint8), 1 << 20
    starts = range(offset, len(codes), block)
    return sum(int(np.count_nonzero(codes[at : at + block] == ord(character))) for at in starts)


def _try_table(
    source: Any, separator: str, typing: dict[str, Any], skip_lines: int = 0
) -> pl.DataFrame | None:
    try:
        return _table(source, separator, skip_lines=skip_lines, **typing)
    except pl.exceptions.PolarsError:
        return None


def _table(source: Any, separator: str, **arguments: Any) -> pl.DataFrame:
    return pl.read_csv(source, has_header=False, separator=separator, glob=False, **arguments)
