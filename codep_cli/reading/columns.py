"""Polars' read of even rows: as floats and dates where the first rows allow it, else as text."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from codep_cli.reading.cells import PLAIN_NUMBER
from codep_cli.reading.dates import has_full_years, iso_reader
from codep_cli.reading.dialect import Dialect
from codep_cli.reading.sources import Content

KeepsText = Callable[[int, str], bool]  # of a column's position and name

_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")  # digits that a float would not give back
_TALL = 50_000  # rows, from which it pays to read dates along with the file


class Typing(NamedTuple):
    width: int
    floats: list[int]
    decimal: str
    gaps: frozenset[str]
    gap_mark: str | None  # Polars takes one for a column; any other makes the read fail
    dates: dict[int, pl.Expr]

    def texts(self) -> list[int]:
        return sorted(set(range(self.width)).difference(self.floats, self.dates))


def column_types(
    sample: list[list[str]], names: list[str], dialect: Dialect, keeps_text: KeepsText, height: int
) -> Typing:
    # Unless commas part the cells, 1.234 may well be a thousand and more.
    doubtful = dialect.separator == ";" or (
        dialect.separator != "," and any("." in cell for row in sample for cell in row)
    )
    decimal = dialect.decimal or ("" if doubtful else ".")
    dates: dict[int, pl.Expr] = {}
    floats, marks = [], Counter[str]()
    plain = re.compile(" *" + PLAIN_NUMBER.pattern.replace(r"\.", re.escape(decimal)))
    for position, cells in enumerate(zip(*sample, strict=True) if decimal else ()):
        others = [cell for cell in cells if not plain.fullmatch(cell)]
        if keeps_text(position, names[position]) or any(map(_CODE.fullmatch, cells)):
            continue
        if all(cell.strip().lower() in dialect.gaps for cell in others):
            floats.append(position)
            marks.update(cell for cell in others if cell and cell.lower() != "nan")
        elif height > _TALL and not dialect.date_format:
            reader = iso_reader(cells[0], pl.col(str(position)))
            dates |= {} if reader is None else {position: reader.alias(str(position))}
    return Typing(
        len(names),
        floats,
        decimal,
        dialect.gaps,
        max(marks, key=marks.__getitem__, default=None),
        dates,
    )


def typed_table(
    content: Content, skipped: int, offset: int, separator: str, typing: Typing
) -> pl.DataFrame | None:
    """The lines after the `skipped` ones, which end at `offset`; None if they belie the typing."""
    if not typing.floats:
        return None
    numeric = list(map(str, typing.floats))
    schema = _text_schema(typing.width) | dict.fromkeys(numeric, pl.Float64())
    scan = _scan(
        content.for_polars(),
        separator,
        schema=schema,
        skip_lines=skipped,
        decimal_comma=typing.decimal == ",",
        null_values=dict.fromkeys(numeric, typing.gap_mark) if typing.gap_mark else None,
    )
    try:
        table = (scan.with_columns(typing.dates.values()) if typing.dates else scan).collect()
    except pl.exceptions.PolarsError as error:
        # The first gap may come late. Its mark is worth one more quick read.
        cell = re.match("could not parse `(.+?)`", str(error))
        if typing.gap_mark or not cell or cell[1].lower() not in typing.gaps:
            return None
        return typed_table(content, skipped, offset, separator, typing._replace(gap_mark=cell[1]))
    if not all(has_full_years(table.to_series(position)) for position in typing.dates):
        return None
    if typing.decimal == ",":
        # Polars would read the point of 1.234 as a decimal mark too.
        texts = map(table.to_series, typing.texts())
        in_text = sum(text.str.count_matches(".", literal=True).sum() for text in texts)
        return table if content.occurrences(".", offset) == in_text else None
    return table


def text_table(data: bytes, separator: str, width: int) -> pl.DataFrame:
    return _scan(data, separator, schema=_text_schema(width)).collect()


def _text_schema(width: int) -> dict[str, pl.DataType]:
    return dict.fromkeys(map(str, range(width)), pl.String())


def _scan(source: Any, separator: str, **arguments: Any) -> pl.LazyFrame:
    return pl.scan_csv(source, has_header=False, separator=separator, glob=False, **arguments)
