"""Columns of text as numbers. All columns go through Polars together, as one long column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats
from codep_cli.reading.cells import CURRENCY, MINUS, OTHER_DIGITS, POWERS, number_pattern
from codep_cli.reading.dialect import Dialect

_CELL = pl.col("cell")
_SLAB = 200_000  # cells at a time, which bounds the copies of their text
_AS_PLAIN = dict.fromkeys(MINUS + "(", "-") | {mark: f"e{power}" for mark, power in POWERS.items()}


class Parsed(NamedTuple):
    """Each is columns × rows."""

    values: Floats  # NaN in gaps and in the cells marked below
    bad: Bools  # neither a number nor a gap
    undecided: Bools  # such as 1,234 where nothing tells the decimal mark


def parse_numbers(columns: Sequence[pl.Series], dialect: Dialect) -> Parsed:
    shape = (len(columns), len(columns[0]))
    stack = pl.concat(columns).alias("cell").to_frame()
    slabs = [slice(start, start + _SLAB) for start in range(0, stack.height, _SLAB)]
    looks = np.empty((5, stack.height), bool)
    for slab in slabs:
        looks[:, slab] = _looks(_trimmed(stack[slab]), dialect.gaps).to_numpy().T
    gap, point, comma, has_point, has_comma = looks.reshape(5, *shape)
    point, comma = point & ~gap, comma & ~gap
    if dialect.decimal_is_given:
        by_comma, open_ = np.full(shape[0], dialect.decimal == ","), np.zeros(shape[0], bool)
    else:
        by_comma, open_ = _decimal_marks(point, comma, has_point, has_comma, dialect)
    fits = np.where(by_comma[:, None], comma, point)
    undecided = fits & open_[:, None] & (has_point | has_comma)
    values = np.full(stack.height, np.nan)
    for mark, chosen in ((".", ~by_comma), (",", by_comma)):
        wanted = (fits & ~undecided & chosen[:, None]).ravel()
        for slab in slabs:
            if wanted[slab].any():
                cells = _trimmed(stack[slab].filter(pl.Series(wanted[slab])))
                values[slab][wanted[slab]] = _values(cells, mark)
    return Parsed(
        values.reshape(shape), ~gap & ~undecided & np.isnan(values).reshape(shape), undecided
    )


def _trimmed(cells: pl.DataFrame) -> pl.LazyFrame:
    return cells.lazy().select(_CELL.fill_null("").str.strip_chars().str.replace_many(OTHER_DIGITS))


def _looks(cells: pl.LazyFrame, gaps: frozenset[str]) -> pl.DataFrame:
    return cells.select(
        gap=_CELL.str.to_lowercase().is_in(sorted(gaps)),
        point=_CELL.str.contains(f"^{number_pattern('.')}$"),
        comma=_CELL.str.contains(f"^{number_pattern(',')}$"),
        has_point=_CELL.str.contains("[0-9][.][0-9]"),
        has_comma=_CELL.str.contains(",", literal=True),
    ).collect()


def _decimal_marks(
    point: Bools, comma: Bools, has_point: Bools, has_comma: Bools, dialect: Dialect
) -> tuple[Bools, Bools]:
    """Which columns have a decimal comma, and for which that stays open.

    A column's own cells decide, and failing that the file's other columns.
    """
    lead = np.count_nonzero(comma, axis=1) - np.count_nonzero(point, axis=1)
    silent = ~(comma ^ point).any(axis=1)
    shown = {"," if votes > 0 else "." for votes in lead[~silent]} | {dialect.decimal} - {None}
    if len(shown) == 1:
        return np.where(silent, shown == {","}, lead > 0), np.zeros(len(lead), bool)
    # Beside 987, 1,234 is a thousand and more: decimals would come in other lengths too.
    whole = (point & ~has_point & ~has_comma).any(axis=1)
    commas, points = (point & has_comma).any(axis=1), (point & has_point).any(axis=1)
    grouped = (commas & whole).any() and dialect.separator != ";"
    open_ = commas & (not grouped) | points & whole & (dialect.separator not in (",", None))
    return lead > 0, np.asarray(silent & open_)


def _values(cells: pl.LazyFrame, decimal: str) -> Floats:
    """The values of cells that all match the pattern, rounded once as a plain number is."""
    text = _CELL.str.replace_all("." if decimal == "," else ",", "", literal=True)
    rest = cells.select(text.str.replace(",", ".", literal=True)).collect()
    values, rows = np.empty(rest.height), np.arange(rest.height)
    # Each step takes off more, from the cells that still need it.
    for step in (
        _CELL,
        _CELL.str.replace_all(rf"{CURRENCY}|[\s'’)]", ""),
        _CELL.str.replace_many(_AS_PLAIN).str.replace("^(.+)-$", "-$1"),
    ):
        rest = rest.lazy().select(step).collect()
        numbers = rest.to_series().cast(pl.Float64, strict=False)
        values[rows] = numbers.to_numpy()
        rest, rows = rest.filter(numbers.is_null()), rows[numbers.is_null().to_numpy()]
    return values
