"""The lines of a table, told apart from comments, blank lines, a footer and a second table."""

import codecs
import csv
import io
import re
from typing import NamedTuple

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Ints
from codep_cli.errors import DataError
from codep_cli.messages import counted
from codep_cli.reading.cells import DATE, SUMMARY, heads_dates, number_pattern
from codep_cli.reading.dialect import Dialect, split_line
from codep_cli.reading.header import Header
from codep_cli.series.table import Omission

_LINE = pl.col("line")
_QUOTED = '"(?:[^"]|"")*"'


class Body(NamedTuple):
    text: bytes  # one row a line, each with as many cells as the header
    separator: str
    lines: Ints  # the number of each in the file
    omissions: list[Omission]


def table_body(data: bytes, skipped: int, header: Header, dialect: Dialect, label: str) -> Body:
    """Tidy what follows the first `skipped` lines."""
    records = pl.read_lines(data).with_row_index("number", offset=1).slice(skipped)
    separator = dialect.separator or ","
    if separator == " ":
        cells = _LINE.str.strip_chars().str.replace_all(rf"({_QUOTED}|\S+)[ \t]+", "$1\t")
        records, separator = records.with_columns(cells), "\t"
    if b'"' in data:
        records = _with_sound_quotes(records, separator, label)
    mark = f"\\x{ord(separator):02x}"
    looks = records.lazy().select(
        blank=_LINE.str.contains(rf'^[\s"{mark}\x1a]*$'),
        comment=_LINE.str.contains(r"^\s*(?:#|//)")
        & ~_LINE.str.contains(rf"(?i)^\s*#(?:n/?a|[^{mark}]*!)"),
        fits=_LINE.str.contains(_row_pattern(header, dialect, mark))
        & ~(_LINE.str.contains(rf'^\s*"?{SUMMARY}"?\s*{mark}') & (header.kinds[0] == "number")),
        count=_LINE.str.replace_all(_QUOTED, "").str.count_matches(separator, literal=True) + 1,
    )
    blank, comment, fits, count = (look.to_numpy(writable=True) for look in looks.collect())
    text, numbers = records["line"], records["number"].to_numpy().astype(np.int64)
    if header.kinds[0] == "text":
        comment &= count != header.width  # "#1" can be a name
    fits &= ~blank & ~comment
    stray = ~(fits | blank | comment)
    end, notes = _end_of_table(text, separator, header, stray, fits, blank)
    inside = np.arange(len(text)) < end
    # A line of separators alone is a row of gaps, and so is a blank line in a single column.
    rows = inside & ~comment & ~notes & ~(blank & (count != header.width))
    omissions = [
        Omission("line", numbers[lost].astype(str).tolist(), reason)
        for lost, reason in (
            (inside & (comment | notes), "comments or headings within the table"),
            (~inside & ~blank, "below the table"),
        )
        if lost.any()
    ]
    text, numbers, count = text.filter(pl.Series(rows)), numbers[rows], count[rows]
    if len(uneven := np.flatnonzero(count != header.width)):
        evened = [
            _evened(text[int(i)], separator, header, f"{label}, line {numbers[i]}") for i in uneven
        ]
        text = text.scatter(uneven, evened)
    joined = io.BytesIO(
        codecs.BOM_UTF8
    )  # so that Polars takes no first cell for a compression mark
    joined.seek(0, io.SEEK_END)
    text.to_frame().write_csv(joined, include_header=False, quote_style="never")
    return Body(joined.getvalue(), separator, numbers, omissions)


def _row_pattern(header: Header, dialect: Dialect, mark: str) -> str:
    """What marks a line as a row of the table: its date, or else a number or gaps alone."""
    cell = f"(?:{_QUOTED}|[^{mark}]*)"
    if "date" in header.kinds:
        before = f"^(?:{cell}{mark}){{{header.kinds.index('date')}}}"
        broken = rf'[0-9][^{mark}]*{mark}.*[0-9]"?{mark}*\s*$'
        return rf'{before}\s*"?\s*(?:(?:{DATE}|\d[-\d/.:－／： ]*)\s*"?\s*(?:{mark}|$)|{broken})'
    if "number" not in header.kinds:
        return mark if header.width > 1 else ""
    gaps = "|".join(pl.escape_regex(gap) for gap in sorted(dialect.gaps))
    number = rf"(?:{number_pattern('.')}|{number_pattern(',')}|[-－]?\d[\d．٫]*)"
    if header.kinds[0] == "number" and header.names and heads_dates(header.names[0]):
        return rf'^\s*"?\s*{number}\s*"?\s*(?:{mark}|$)'
    gap = rf'\s*"?(?i:{gaps})"?\s*'
    label = gap if header.kinds[0] == "number" else cell
    no_value = f"^{label}(?:{mark}{gap}){{{min(1, header.width - 1)},}}$"
    return rf'(?:^|{mark})\s*"?\s*{number}\s*"?\s*(?:{mark}|$)|{no_value}'


def _end_of_table(
    text: pl.Series, separator: str, header: Header, stray: Bools, fits: Bools, blank: Bools
) -> tuple[int, Bools]:
    """How many lines the table spans, and which of them are headings and not rows.

    A stray line that is neither stays in the table, where its bad cell is reported.
    """
    notes = np.zeros(len(text), bool)
    rows = np.flatnonzero(fits)
    if not len(rows):
        return len(text), notes
    strays = np.flatnonzero(stray[: rows[-1]])
    rows_before = np.searchsorted(rows, strays)
    for line, before in zip(strays.tolist(), rows_before.tolist(), strict=True):
        cells = [cell.strip() for cell in split_line(text[line], separator)]
        previous = int(rows[before - 1]) if before else -1
        set_apart, titled = blank[previous + 1 : line].any(), notes[previous + 1 : line].any()
        words = [cell for cell in cells if cell]
        if cells == header.names and not (set_apart or titled):
            notes[line] = True  # files were appended, each with its header
        elif len(words) > 1 and (set_apart or titled) and not _holds_number(words):
            return previous + 1, notes
        elif len(words) == 1 and header.width > 1 and (set_apart or not _holds_number(words)):
            notes[line] = True
        elif not set_apart:
            break
    end = int(rows[-1]) + 1
    if header.kinds[0] == "text" and "date" not in header.kinds and stray[end:][:1].any():
        # A named row with every cell filled is flawed data, not a footer.
        cells = split_line(text[end], separator)
        end += len(cells) == header.width and all(map(str.strip, cells))
    return end, notes


def _holds_number(cells: list[str]) -> bool:
    return any(re.match(r"[-+$]?\.?[0-9][0-9.,]*$|[0-9]{2}", cell) for cell in cells)


def _with_sound_quotes(records: pl.DataFrame, separator: str, label: str) -> pl.DataFrame:
    """Join the lines of a quoted cell, and quote cells as Polars needs them."""
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:{_QUOTED}|[^"{mark}]*)'
    text, numbers = records["line"], records["number"]
    unsound = (~text.str.contains(f"^{cell}(?:{mark}{cell})*$")).arg_true().to_list()
    keep, mended, after = np.ones(len(text), bool), {}, 0
    for first in unsound:
        if first < after or text[first].startswith("#"):
            continue
        following = (text[i] + "\n" for i in range(first, len(text)))
        reader = csv.reader(following, delimiter=separator, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        after = first + reader.line_num
        if cells is None or (
            cells[-1].endswith("\n") and after == len(text) and len(cells) + reader.line_num > 2
        ):
            raise DataError(f"{label}, line {numbers[first]}: a quote opens and never closes.")
        keep[first + 1 : after] = False
        mended[first] = _joined(cells, separator)
    if mended:
        records = records.with_columns(text.scatter(list(mended), list(mended.values())))
    return records.filter(pl.Series(keep))


def _evened(line: str, separator: str, header: Header, place: str) -> str:
    """A row with the header's number of cells, if that takes no guess at which one is amiss."""
    cells, width = split_line(line, separator), header.width
    missing = header.names[len(cells) :] if header.names else ["?"] * (width - len(cells))
    label_alone = header.kinds[0] != "number" and not any(cells[1:])
    if any(cell.strip() for cell in cells[width:]) or (any(missing) and not label_alone):
        raise DataError(
            f"{place}: {counted(len(cells), 'cell')} where the table has {width:,} columns. Mend "
            "the line; or, if the table is misread, give --separator or --skip-rows."
        )
    return _joined((cells + [""] * width)[:width], separator)


def _joined(cells: list[str], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
