"""Reads delimited text. A clean file costs one Polars read; any other is tidied first."""

import codecs
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from codep_cli.arrays import Ints
from codep_cli.errors import DataError, EmptyInputError
from codep_cli.messages import warn
from codep_cli.options.shared import FileOptions
from codep_cli.reading.formats.sources import Content, as_utf8, decode, single_spaced
from codep_cli.reading.raw_table import RawTable, require_room
from codep_cli.reading.text.header import Header, find_header
from codep_cli.reading.text.lines import BELOW, split_rows, table_body
from codep_cli.reading.text.typed_rows import KeepsText, LineRange, column_types, read_rows
from codep_cli.reading.values.cells import (
    DATED_VALUES,
    Dialect,
    decimal_shown,
    find_separator,
    gap_marks,
    kind_of,
)
from codep_cli.reading.values.summaries import is_total, starts_as_summary
from codep_cli.runtime.resources import Resources
from codep_cli.series.table import Omission

_FEWEST_ROWS, _MOST_ROWS = 10, 100
_NUMBER = re.compile(rb"-?([0-9]+)(?:[.,]([0-9]*))?")

_TAIL_BYTES = 1 << 16

_HEAD_LINES, _HEAD_BYTES, _FEWEST_HEAD_LINES = 100, 1 << 17, 10
_MOST_HEAD_LINES = 5000
_LONGEST_LINE = 1 << 26
_CELLS_TO_TYPE = 3000
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d")
_TIDYING = 6  # times its size in memory, for a file that is not clean
_NARROW = 16  # columns, up to which a short line cannot cost much more than its bytes


def is_cut_short(rows: LineRange) -> bool:
    """Whether the last cell lacks digits that the cells above it all have."""
    data, separator = rows.content.data, rows.separator.encode()
    if data[-1:] not in b"0123456789.,":
        return False
    numbers: list[re.Match[bytes]] = []
    end = len(data)
    for _ in range(_MOST_ROWS):
        start = max(data.rfind(b"\n", rows.start, end) + 1, rows.start)
        line, end = data[start:end], start - 1
        number = _NUMBER.fullmatch(line.rpartition(separator)[2].strip())
        label = line.partition(separator)[0].decode(errors="replace")
        if not numbers and (not number or starts_as_summary(label)):
            return False
        numbers += [number] if number else []
        if start == rows.start:
            break
    (whole, decimals), *above = (number.groups(b"") for number in numbers)
    if len(above) < _FEWEST_ROWS:
        return False
    # A writer that keeps trailing zeros gives every number the same places.
    places = {len(own) for _, own in above}
    is_padded = len(places) == 1 and any(own.endswith(b"0") for _, own in above)
    lacks_places = is_padded and len(decimals) < min(places)
    lacks_digits = not decimals and 0 < 5 * float(whole) < min(float(own) for own, _ in above)
    return lacks_places or lacks_digits


def clean_table(
    rows: LineRange, header: Header, dialect: Dialect, read: Callable[[LineRange], pl.DataFrame]
) -> tuple[pl.DataFrame, list[int]] | None:
    """The table and the numbers of its footer's lines; None if the file needs tidying."""
    data = rows.content.data
    if data[data.rfind(b"\n", 0, len(data) - 2) + 1 :].count(b'"') % 2:
        return None  # Polars would read "12 as 1
    rows, footer = _without_footer(rows, header, dialect)
    try:
        table = read(rows)
    except pl.exceptions.PolarsError:
        return None
    tail = data[-_TAIL_BYTES:]
    n_blank = tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1
    if n_blank > 0 and header.width > 1 and not footer:
        table = table.head(-n_blank)
    if table.is_empty() or _has_other_lines(table, header) or _has_mended_rows(table, rows):
        return None
    return table, [rows.skipped + table.height + line for line in footer]


def _has_mended_rows(table: pl.DataFrame, rows: LineRange) -> bool:
    """Polars pads a short row, and reads on past the end of a line within quotes."""
    texts = [table.to_series(i) for i, dtype in enumerate(table.dtypes) if type(dtype) is pl.String]
    n_separators = table.height * (table.width - 1)
    if texts and rows.content.data.find(b'"', rows.start) >= 0:
        cells, cell = pl.concat(texts).to_frame().lazy(), pl.first().str
        looks = cells.select(
            unsound=cell.contains('["\n]').any(),
            quoted=cell.count_matches(rows.separator, literal=True).sum(),
        ).collect()
        if looks["unsound"].item():
            return True
        n_separators += looks["quoted"].item()
    return table.to_series(-1).has_nulls() and rows.occurrences(rows.separator) != n_separators


def _has_other_lines(table: pl.DataFrame, header: Header) -> bool:
    """A heading or a footer may have as many cells as a row, but it has no date or number."""
    kind = next((kind for kind in ("date", "number") if kind in header.kinds), None)
    if kind is None:
        return True
    cells, first = table.to_series(header.kinds.index(kind)), table.to_series(0)
    if kind == "date" and cells[-1] is None:
        return True
    if cells.dtype == pl.String and (
        kind_of(cells[-1] or "", frozenset()) != kind
        or not (_starts_with_digits(cells) or cells.str.contains("[0-9]").all())
    ):
        return True
    if first.dtype != pl.String or _starts_with_digits(first):
        return False
    return bool(first.str.contains(r"^\s*(#|//)").any())


def _starts_with_digits(cells: pl.Series) -> bool:
    return "0" <= str(cells.min())[:1] <= str(cells.max())[:1] <= "9"


def _without_footer(
    rows: LineRange, header: Header, dialect: Dialect
) -> tuple[LineRange, list[int]]:
    """A large file up to a footer, whose lines are counted from the last row.

    Only the file's end is tidied to find it.
    """
    data, offset, separator = rows.content.data, rows.start, rows.separator.encode()
    row = data[offset : data.find(b"\n", offset) + 1]
    start = data.rfind(b"\n", offset, max(offset, len(data) - _TAIL_BYTES - 3 * len(row))) + 1
    if not start or header.width == 1:
        return rows, []
    tail = data[start:]
    lines = tail.split(b"\n")
    last = next((line for line in reversed(lines) if line.strip()), b"")
    if last.count(separator) == row.count(separator) and (
        last.lstrip(b'"')[:1].isdigit() or header.kinds[0] == "text"
    ):
        return rows, []
    with suppress(DataError, pl.exceptions.PolarsError):  # the full read tells the place
        body = table_body(row + tail, 0, header, dialect, "")
        height = len(body.lines)
        if [lost.reason for lost in body.omissions] == [BELOW] and 1 < height == body.lines[-1]:
            end = start + sum(map(len, lines[: height - 1])) + height - 1
            return rows._replace(end=end), [int(line) - height for line in body.omissions[0].names]
    return rows, []


class _Top(NamedTuple):
    """What the first lines of a file show."""

    header: Header
    sample: list[list[str]]  # the first rows of data
    rows: LineRange  # all of them
    height: int  # their number, roughly
    titles: list[int]  # the lines above that are not the header


def read_text(
    content: Content, label: str, options: FileOptions, resources: Resources, keeps_text: KeepsText
) -> RawTable:
    content = as_utf8(content, label, options.get("encoding"))
    if b"\n" not in (start := content.data[:_HEAD_BYTES]) and b"\r" in start:
        content = Content(re.sub(rb"\r\n?", b"\n", content.data))
    if content.data[:2] == b"x^":
        content = Content(codecs.BOM_UTF8 + content.data[:])  # or Polars takes it for zlib
    header, sample, rows, height, titles = _top(content, label, options, keeps_text)
    size, names = len(content.data) - rows.start, header.names or [""] * header.width
    require_room(height, header.width, label, resources, besides=size)
    dialect = Dialect.of(options)
    dotted = any(_DOTTED_DATE.match(cell) for row in sample[:1] for cell in row[:3])
    dialect = replace(
        dialect,
        separator=rows.separator,
        decimal=dialect.decimal or _decimal(sample),
        is_continental=dotted or rows.separator == ";",
    )
    typing = column_types(sample, names, dialect, keeps_text, height)

    def read(rows: LineRange) -> pl.DataFrame:
        def require_text_room(columns: int) -> None:
            resources.require(size + 8 * height * (header.width + columns), f"Reading {label}")

        return read_rows(rows, typing, require_text_room)

    is_ragged = rows.separator == " "
    if is_ragged and content.data.find(b'"', rows.start) < 0:
        resources.require(2 * size, f"Reading {label}")
        rows, is_ragged = rows._replace(content=single_spaced(content, rows.start)), False
    omissions = [Omission("line", list(map(str, titles)), "titles, notes or units")] * bool(titles)
    lines: range | Ints
    if not is_ragged and (clean := clean_table(rows, header, dialect, read)):
        table, footer = clean
        lines = range(rows.skipped + 1, rows.skipped + 1 + table.height)
        omissions += [Omission("line", list(map(str, footer)), BELOW)] * bool(footer)
    else:
        resources.require(_TIDYING * size, f"Reading {label}")
        data = rows.content.data[:]
        if not data.isascii():
            decode(data, label)
        body = table_body(data, rows.skipped, header, dialect, label)
        del data
        if not len(body.lines):
            raise EmptyInputError(f"{label}: there are no rows.")
        table, lines = read(LineRange(Content(body.text), body.separator)), body.lines
        omissions += body.omissions
    frame = RawTable(
        label, names, table.get_columns(), dialect, lines, bool(header.names), tuple(omissions)
    )
    last_date = table[-1, header.kinds.index("date")] if "date" in header.kinds else True
    is_undated = str(last_date or "").strip().lower() in dialect.gaps
    if is_undated and _ends_in_total(frame):
        return _without_last_row(frame, lines, "a summary")
    if all(lost.reason != BELOW for lost in omissions) and is_cut_short(rows):
        return _without_last_row(frame, lines, "the file seems cut off within its last number")
    return frame


def _top(content: Content, label: str, options: FileOptions, keeps_text: KeepsText) -> _Top:
    skipped, gaps = options.get("skip_rows") or 0, gap_marks(options.get("na"))
    head, offsets = _head(content, label, skipped)
    separator = options.get("separator") or find_separator(head, gaps)
    rows, starts = split_rows(head, separator)
    if not any(cell.strip() for row in rows for cell in row):
        raise EmptyInputError(f"{label}: there are no rows.")
    header = find_header(rows, separator, gaps, options.get("header"))
    if header.doubt is not None and all(map(keeps_text, range(header.width), header.names or [])):
        header = header._replace(start=header.doubt)  # words are at home in every column
    elif header.doubt is not None:
        line = skipped + starts[header.doubt] + 1
        raise DataError(
            f"{label}, line {line}: {head[starts[header.doubt]][:60]!r} has words in place of "
            "numbers. Mend it, or give --na if they mark gaps, --header if they are units, or "
            f"--skip-rows {line - 1} if they are the names."
        )
    if not header.names and options.get("header") is None and {*header.kinds} <= {"number", "gap"}:
        warn(
            f"{label}: the first line holds numbers only and is read as data. "
            "Say --header or --no-header."
        )
    sample = [row for row in rows[header.start :] if len(row) == header.width]
    first = starts[header.start]
    body = LineRange(content, separator, skipped + first, offsets[first])
    if not sample and not content.data[body.start :].strip():
        raise EmptyInputError(f"{label}: there are no rows.")
    if header.width > _NARROW:
        height = body.occurrences("\n") + 1
    else:
        size = len(content.data) - body.start
        height = size * (len(head) - first) // max(1, offsets[-1] - body.start)
    titles = [
        skipped + starts[i] + 1
        for i, row in enumerate(rows[: header.start])
        if i not in header.used and any(map(str.strip, row)) and not row[0].startswith("sep=")
    ]
    for line in titles:
        is_under_names = line - skipped > starts[max(header.used, default=0)]
        if is_under_names and re.match(f'"?{DATED_VALUES}', head[line - skipped - 1]):
            raise DataError(
                f"{label}, line {line}: {head[line - skipped - 1][:60]!r} looks like data, but is "
                "not parted into cells as the later lines are. Mend it, or give --skip-rows."
            )
    return _Top(header, sample[: max(2, _CELLS_TO_TYPE // header.width)], body, height, titles)


def _ends_in_total(frame: RawTable) -> bool:
    """A last row with neither a date nor a name is no data if it is the sum of the others."""
    numeric = [i for i, kind in enumerate(frame.kinds) if kind == "number"]
    if any(frame.text(i)[-1] for i, kind in enumerate(frame.kinds) if kind == "text"):
        return False
    return is_total(frame.numbers_and_flaws(numeric)[0].T)


def _without_last_row(frame: RawTable, lines: range | Ints, reason: str) -> RawTable:
    lost = Omission("row", [frame.place(-1)], reason)
    columns = [cells.head(-1) for cells in frame.columns]
    return replace(frame, columns=columns, lines=lines[:-1], omissions=(*frame.omissions, lost))


def _head(content: Content, label: str, skipped: int) -> tuple[list[str], list[int]]:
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
    if b"\0" in (start := b"".join(lines)):
        raise DataError(
            f"{label} is not CSV, Parquet or .xlsx. Unpack or convert it; or, if it is text, "
            "name its encoding, as in --encoding utf-16-le."
        )
    text = decode(b"\n" * skipped + start, label)[skipped:].removeprefix("\ufeff")
    return [line.rstrip("\r") for line in text.split("\n")[: len(lines)]], offsets


def _decimal(sample: Sequence[Sequence[str]]) -> str | None:
    shown = {decimal_shown(cell) for row in sample[:20] for cell in row[:40]} - {None}
    return shown.pop() if len(shown) == 1 else None
