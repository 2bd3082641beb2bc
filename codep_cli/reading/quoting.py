"""Quoted cells, which may hold separators, quotes and line ends."""

import csv
import io
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from codep_cli.errors import DataError
from codep_cli.reading.dialect import split_line

QUOTED = '"(?:[^"]|"")*"'


def split_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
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


def with_sound_quotes(records: pl.DataFrame, separator: str, label: str) -> pl.DataFrame:
    """Join the lines of a quoted cell, and quote cells as Polars needs them."""
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:{QUOTED}|[^"{mark}]*)'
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
        mended[first] = joined_cells(cells, separator)
    if mended:
        records = records.with_columns(text.scatter(list(mended), list(mended.values())))
    return records.filter(pl.Series(keep))


def joined_cells(cells: list[str], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
