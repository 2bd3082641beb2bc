"""The quick read of a file in which each line, down to any footer, is one whole row."""

from collections.abc import Callable
from contextlib import suppress

import polars as pl

from codep_cli.errors import DataError
from codep_cli.reading.cells import kind_of
from codep_cli.reading.dialect import Dialect
from codep_cli.reading.header import Header
from codep_cli.reading.lines import BELOW, table_body
from codep_cli.reading.typed_rows import Rows

_TAIL_BYTES = 1 << 16


def clean_table(
    rows: Rows, header: Header, dialect: Dialect, read: Callable[[Rows], pl.DataFrame]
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


def _has_mended_rows(table: pl.DataFrame, rows: Rows) -> bool:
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


def _without_footer(rows: Rows, header: Header, dialect: Dialect) -> tuple[Rows, list[int]]:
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
