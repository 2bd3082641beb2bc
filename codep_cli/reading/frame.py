"""The cells of one input, with each column to be had as text, numbers or dates."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError, UsageError, suggest
from codep_cli.reading.cells import Kind, commonest, heads_dates, kind_of
from codep_cli.reading.dates import (
    Dates,
    coarsest,
    counted_dates,
    day_or_month_advice,
    parse_dates,
    typed_dates,
)
from codep_cli.reading.dialect import Dialect
from codep_cli.reading.distinct import distinct_names
from codep_cli.reading.numbers import parse_numbers
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission

MOST_COLUMNS = 1_000_000
_CELLS_TO_JUDGE = 25
_EDGE = 3  # an index stands among the first or the last columns, unless its name gives it away


def require_room(
    rows: int, columns: int, label: str, resources: Resources, besides: int = 0
) -> None:
    """Refuse a table that is past the limits: it is held once as read and once as series."""
    if columns > MOST_COLUMNS:
        raise DataError(f"{label} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")
    cells = 8 * rows * columns
    resources.require(cells + max(cells, besides) + 2000 * columns, f"Reading {label}")


@dataclass(frozen=True)
class Frame:
    """Columns are given by position, since names may be empty or repeat."""

    label: str  # what messages call the input
    names: list[str]
    columns: list[pl.Series]  # as read: text, or already typed
    dialect: Dialect
    lines: range | Ints | None = None  # of each row, in a file that has lines
    has_header: bool = True
    omissions: tuple[Omission, ...] = ()
    form: str = "text"  # or Parquet, workbook, memory
    n_index_columns: int = 0  # the leading columns that pandas calls its index

    @property
    def height(self) -> int:
        return len(self.columns[0])

    def place(self, row: int) -> str:
        """`line 12`, or `row 11` where there are no lines."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def title(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names[column] else f"column {column + 1}"

    def about(self, column: int, row: int) -> str:
        """The start of a message about one cell."""
        return f"{self.label}, {self.place(row)}, {self.title(column)}"

    def find(self, name: str, flag: str) -> int:
        """The column of this name, in any letter case if that leaves no doubt."""
        for spell in (str, str.casefold):
            found = [i for i, own in enumerate(self.names) if spell(own) == spell(str(name))]
            if len(found) == 1:
                return found[0]
        raise UsageError(
            f"{flag}: {self.label} has {'several columns' if found else 'no column'} "
            f"named {name!r}.{'' if found else suggest(str(name), self.names)}"
        )

    def require_distinct_names(self) -> None:
        for name, count in Counter(self.names).items():
            if name and count > 1:
                first, second = [i + 1 for i, own in enumerate(self.names) if own == name][:2]
                raise DataError(
                    f"{self.label}: columns {first} and {second} are both named {name!r}. "
                    "Rename or remove one."
                )

    @cached_property
    def kinds(self) -> list[Kind]:
        """What most cells of each column are; `gap` if it has none."""
        kinds = [*map(self._kind, self.columns, self._types)]
        if "date" in kinds or (self.form == "memory" and not any(self.names)):
            return kinds
        headed = [i for i, name in enumerate(self.names) if heads_dates(name)]
        for i in dict.fromkeys([*headed, *range(len(kinds))[:_EDGE], len(kinds) - 1]):
            if kinds[i] in ("number", "text") and self._holds_dates(i, kinds[i]):
                kinds[i] = "date"
                break
        return kinds

    def holds_names(self, column: int) -> bool:
        """Whether the column is text, or codes such as 0700 that only look like numbers."""
        cells = self.columns[column]
        if self.kinds[column] != "number" or cells.dtype != pl.String:
            return self.kinds[column] == "text"
        return any(re.fullmatch("0[0-9]+", cell) for cell in _sample(cells))

    def text(self, column: int) -> pl.Series:
        """The cells without their padding. Only an empty one is null: `NA` is a name here."""
        cells = self.columns[column]
        if cells.dtype.is_float() and (cells.fill_nan(None) % 1 == 0).all():
            cells = cells.cast(pl.Int64, strict=False)
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            cells = pl.Series(
                [None if cell is None else str(cell) for cell in cells], dtype=pl.String
            )
        return cells.cast(pl.String).str.strip_chars().replace("", None).alias(self.names[column])

    def coded(self, column: int) -> tuple[pl.Series, Ints]:
        """The distinct names in a column, and each row's place among them, or -1."""
        if column not in self._coded:
            cells = self.columns[column]
            spellings, places = distinct_names(
                cells if cells.dtype == pl.String else self.text(column)
            )
            names, same = distinct_names(spellings.str.strip_chars().replace("", None))
            is_tidy = len(names) == len(spellings)
            self._coded[column] = names, places if is_tidy else np.append(same, -1)[places]
        return self._coded[column]

    @cached_property
    def _coded(self) -> dict[int, tuple[pl.Series, Ints]]:
        return {}

    def numbers(self, columns: Sequence[int]) -> Floats:
        """Columns × rows, with NaN for gaps. A bad or infinite cell is an error that names it."""
        values, flaws = self.numbers_and_flaws(columns)
        if flaws:
            raise DataError(flaws[min(flaws)])
        return values

    def numbers_and_flaws(self, columns: Sequence[int]) -> tuple[Floats, dict[int, str]]:
        """The numbers, with NaN for flawed cells too, and the error for each flawed column."""
        values, texts = self._typed_numbers(columns)
        flaws = {}
        if texts:
            parsed = parse_numbers(list(texts.values()), self.dialect)
            values[list(texts)] = parsed.values
            for marked, cause in (
                (parsed.bad, "is not a number. Mend it, or give --na if it marks a gap."),
                (
                    parsed.undecided,
                    "may hold decimals or thousands. Give --decimal . or --decimal ,",
                ),
            ):
                for i, row in zip(texts, marked, strict=True):
                    if row.any():
                        at = int(row.argmax())
                        flaws[i] = f"{self.about(columns[i], at)}: {texts[i][at][:60]!r} {cause}"
        for number in self.dialect.gap_numbers():
            values[values == number] = np.nan
        infinite = np.isinf(values)
        for i in np.flatnonzero(infinite.any(axis=1)).tolist():
            at = int(infinite[i].argmax())
            flaws.setdefault(i, f"{self.about(columns[i], at)}: the value is infinite.")
            values[i, infinite[i]] = np.nan
        return values, flaws

    def _typed_numbers(self, columns: Sequence[int]) -> tuple[Floats, dict[int, pl.Series]]:
        """An array with the columns that are numbers already, and the text of the others."""
        chosen = [self.columns[column] for column in columns]
        if chosen and all(self._types[column] is pl.Float64 for column in columns):
            with suppress(pl.exceptions.DuplicateError):  # one copy, on every core
                return pl.DataFrame(chosen).to_numpy(order="fortran", writable=True).T, {}
        values, texts = np.empty((len(columns), self.height)), {}
        for i, (column, cells) in enumerate(zip(columns, chosen, strict=True)):
            kind = self._types[column]
            if kind in (pl.Float64, pl.Float32, pl.Int64):
                values[i] = cells.to_numpy()
            elif kind is pl.Boolean or kind.is_numeric():
                values[i] = cells.cast(pl.Float64).to_numpy()
            else:
                texts[i] = cells if kind is pl.String else self.text(column)
        return values, texts

    @cached_property
    def _types(self) -> list[type[pl.DataType]]:
        return [type(cells.dtype) for cells in self.columns]

    def dates(self, column: int) -> Dates:
        """The column's dates, with NaT for gaps. A cell that is neither is an error."""
        dates = self.dates_or_gaps(column)
        failed = np.isnat(dates.moments)
        if failed.any():
            marks = self.text(column).str.to_lowercase().fill_null("")
            if (bad := failed & ~marks.is_in(sorted(self.dialect.gaps)).to_numpy()).any():
                row, form = int(bad.argmax()), self.dialect.date_format
                cell = self.text(column)[row][:60]
                like = (
                    f"in the form {form}."
                    if form
                    else "like the others. Mend it, or give --date-format."
                )
                raise DataError(f"{self.about(column, row)}: {cell!r} is not a date {like}")
        self._require_years(column, dates)
        if dates.order_is_open():
            raise DataError(self.day_or_month(column, dates))
        return dates if failed.any() else dates._replace(moments=coarsest(dates.moments))

    def _require_years(self, column: int, dates: Dates) -> None:
        """Jan-30 is January 2030, unless it is followed by Jan-31 and Feb-01."""
        cell = self.columns[column][0]
        spelled = isinstance(cell, str) and re.fullmatch(r"\s*[^\W\d]+\.?([-/ ])\d\d\s*", cell)
        if not spelled or self.dialect.date_format:
            return
        months = dates.moments[~np.isnat(dates.moments)].astype("datetime64[M]").view(np.int64)
        steps = np.diff(months)
        steps = steps[steps != 0]
        one_way = (steps > 0).all() or (steps < 0).all()
        if not one_way and 0 < 2 * np.count_nonzero(steps % 12) <= len(steps):
            raise DataError(
                f"{self.about(column, 0)}: {cell!r} may be a day with no year. Give --index none "
                f"to keep the file's order, or --date-format '%b{spelled[1]}%y' if it is a month."
            )

    def dates_or_gaps(self, column: int) -> Dates:
        """The column's dates, with NaT for every cell that is none."""
        cells, dialect = self.columns[column], self.dialect
        if cells.dtype in (pl.Date, pl.Datetime):
            return typed_dates(cells)
        counted = self._counted_dates(column)
        text = cells if cells.dtype == pl.String or counted else self.text(column)
        return counted or parse_dates(text, dialect.date_format, dialect.date_order)

    def _counted_dates(self, column: int) -> Dates | None:
        """Digits that spell a date, as 2024010215 does, are not a count."""
        name, sample = self.names[column], _sample_text(self.columns[column])
        if (
            self.dialect.date_format
            or not heads_dates(name)
            or not sample.str.contains("^[0-9.]+$").all()
        ):
            return None
        if not np.isnat(parse_dates(sample).moments).any():
            return None
        cells = self.columns[column]
        cells = cells if cells.dtype.is_numeric() else self.text(column)
        counts, whole = (
            cells.cast(pl.Float64, strict=False).fill_nan(None),
            cells.cast(pl.Int64, strict=False),
        )
        return counted_dates(whole if counts.eq_missing(whole).all() else counts, name)

    def day_or_month(self, column: int, dates: Dates) -> str:
        """The message for dates whose order of day and month stays open."""
        row = dates.first_doubtful()
        return f"{self.about(column, row)}: {day_or_month_advice(self.text(column)[row])}"

    def _kind(self, cells: pl.Series, kind: type[pl.DataType]) -> Kind:
        if (nulls := cells.null_count()) and nulls == len(cells):
            return "gap"
        if kind is pl.Float64 or kind.is_numeric():
            return "number"
        if kind not in (pl.String, pl.Categorical, pl.Enum):
            return (
                "date" if kind in (pl.Date, pl.Datetime) else "time" if kind is pl.Time else "text"
            )
        gaps = self.dialect.gaps
        # Each spelling counts once, so that numbers outweigh an unknown mark for their gaps.
        found = commonest(kind_of(cell, gaps) for cell in set(_sample(cells)))
        if found == "gap":
            text = cells.cast(pl.String)
            filled = text.filter(~text.str.strip_chars().str.to_lowercase().is_in(sorted(gaps)))
            return commonest(kind_of(cell, gaps) for cell in _sample(filled))
        return found

    def _holds_dates(self, column: int, kind: Kind) -> bool:
        """Whether numbers such as 20240131, or text that `--date-format` reads, are dates."""
        sample, named = _sample_text(self.columns[column]), heads_dates(self.names[column])
        form = self.dialect.date_format
        if not form and not any(
            cell[:4].isdecimal() and len(cell) > 3 and (named or cell.isdecimal())
            for cell in sample
        ):
            return False
        if self._counted_dates(column):
            return True
        moments = parse_dates(sample, form).moments
        likely = (moments > np.datetime64("1600")) & (moments < np.datetime64("2300"))
        if named or kind == "text":
            return bool(likely.mean() > 0.5)
        return bool(likely.all()) and sample.n_unique() > 2


def _sample_text(cells: pl.Series) -> pl.Series:
    return pl.Series(
        [str(cell).strip().removesuffix(".0") for cell in _sample(cells)], dtype=pl.String
    )


def _sample(cells: pl.Series) -> list[Any]:
    """Cells that are not null, spread over the column."""
    filled = cells.drop_nulls() if cells.has_nulls() else cells
    step = max(1, len(filled) // _CELLS_TO_JUDGE)
    return [filled[row] for row in range(0, len(filled), step)]
