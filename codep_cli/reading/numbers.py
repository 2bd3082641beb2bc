"""Columns of text as numbers. All columns go through Polars together, as one long column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats
from codep_cli.reading.cells import CURRENCY, MINUS, POWERS, number_pattern
from codep_cli.reading.dialect import Dialect

_CELL = pl.col("cell")


class Parsed(NamedTuple):
    """Each is columns × rows."""

    values: Floats  # NaN in gaps and in the cells marked below
    bad: Bools  # neither a number nor a gap
    undecided: Bools  # such as 1,234 where nothing tells the decimal mark


def parse_numbers(columns: Sequence[pl.Series], dialect: Dialect) -> Parsed:
    shape = (len(columns), len(columns[0]))
    stack = pl.concat(columns).alias("cell").to_frame().lazy()
    cells = stack.select(_CELL.fill_null("").str.strip_chars()).collect()
    looks = cells.lazy().select(
        gap=_CELL.str.to_lowercase().is_in(sorted(dialect.gaps)),
        point=_CELL.str.contains(f"^{number_pattern('.')}$"),
        comma=_CELL.str.contains(f"^{number_pattern(',')}$"),
        has_point=_CELL.str.contains("[0-9][.][0-9]"),
        has_comma=_CELL.str.contains(",", literal=True),
    )
    gap, point, comma, has_point, has_comma = (
        look.to_numpy().reshape(shape) for look in looks.collect()
    )
    point, comma = point & ~gap, comma & ~gap
    if dialect.decimal_is_given:
        by_comma, open_ = np.full(shape[0], dialect.decimal == ","), np.zeros(shape[0], bool)
    else:
        by_comma, open_ = _decimal_marks(point, comma, has_point, has_comma, dialect)
    fits = np.where(by_comma[:, None], comma, point)
    undecided = fits & open_[:, None] & (has_point | has_comma)
    values = np.full(shape, np.nan)
    for mark, chosen in ((".", ~by_comma), (",", by_comma)):
        if (wanted := fits & ~undecided & chosen[:, None]).any():
            values[wanted] = _values(cells.filter(pl.Series(wanted.ravel())), mark)
    return Parsed(values, ~fits & ~gap, undecided)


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
    open_ = commas & (not grouped) | points & whole & (dialect.separator == ";")
    return lead > 0, np.asarray(silent & open_)


def _values(cells: pl.DataFrame, decimal: str) -> Floats:
    """The values of cells that all match the pattern, rounded once as a plain number is."""
    text = _CELL.str.replace_all("." if decimal == "," else ",", "", literal=True)
    plain = cells.lazy().select(text.str.replace(",", ".", literal=True)).collect()
    values = plain.to_series().cast(pl.Float64, strict=False)
    dressed = values.is_null()
    bare = _CELL.str.replace_all(rf"{CURRENCY}|kr|[\s'’)]", "").str.replace("[eE]−", "e-")
    bare = bare.str.replace(f"^[{MINUS}(](.*)$", "-$1").str.replace("^(.*)-$", "-$1")
    bare = bare.str.replace_many({mark: f"e{power}" for mark, power in POWERS.items()})
    result = values.to_numpy(writable=True)
    if dressed.any():
        undressed = plain.filter(dressed).lazy().select(bare.cast(pl.Float64)).collect()
        result[dressed.to_numpy()] = undressed.to_series().to_numpy()
    return result
