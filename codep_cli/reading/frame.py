"""The cells of one input, with each column to be had as text, numbers or dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError, UsageError, suggest
from codep_cli.reading.cells import Kind, heads_dates
from codep_cli.reading.column_cells import as_text, column_kind, sample_of
from codep_cli.reading.date_column import dates_or_gaps, holds_dates, sound_dates
from codep_cli.reading.dates import Dates
from codep_cli.reading.dialect import Dialect
from codep_cli.reading.distinct import distinct_names
from codep_cli.reading.names import first_twins, position_of
from codep_cli.reading.numbers import in_percent, parse_numbers
from codep_cli.scheduling.resources import Resources
from codep_cli.series.table import Omission

MOST_COLUMNS = 1_000_000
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
        if (column := position_of(str(name), self.names)) is not None:
            return column
        if str(name).casefold() in map(str.casefold, self.names):
            raise UsageError(f"{flag}: {self.label} has several columns named {name!r}.")
        raise UsageError(
            f"{flag}: {self.label} has no column named {name!r}.{suggest(str(name), self.names)}"
        )

    def require_distinct_names(self) -> None:
        if twins := first_twins(self.names):
            first, second = twins
            raise DataError(
                f"{self.label}: columns {first + 1} and {second + 1} are both named "
                f"{self.names[first]!r}. Rename or remove one."
            )

    @cached_property
    def kinds(self) -> list[Kind]:
        """What most cells of each column are; `gap` if it has none."""
        kinds = [*map(column_kind, self.columns, self._types, repeat(self.dialect.gaps))]
        if "date" in kinds or (self.form == "memory" and not any(self.names)):
            return kinds
        headed = [i for i, name in enumerate(self.names) if heads_dates(name)]
        for i in dict.fromkeys([*headed, *range(len(kinds))[:_EDGE], len(kinds) - 1]):
            if kinds[i] in ("number", "text") and holds_dates(
                self.columns[i], self.names[i], kinds[i], self.dialect
            ):
                kinds[i] = "date"
                break
        return kinds

    def holds_names(self, column: int) -> bool:
        """Whether the column is text, or codes such as 0700 that only look like numbers."""
        cells = self.columns[column]
        if self.kinds[column] != "number" or cells.dtype != pl.String:
            return self.kinds[column] == "text"
        return any(re.fullmatch("0[0-9]+", cell) for cell in sample_of(cells))

    def text(self, column: int) -> pl.Series:
        return as_text(self.columns[column]).alias(self.names[column])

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

    def numbers(self, columns: Sequence[int], owners: Ints | None = None) -> Floats:
        """Columns × rows, with NaN for gaps. A bad or infinite cell is an error that names it."""
        values, flaws = self.numbers_and_flaws(columns)
        if not flaws and owners is not None:
            flaws = self.mixed_percents(columns, values, owners)
        if flaws:
            raise DataError(flaws[min(flaws)])
        return values

    def mixed_percents(
        self, columns: Sequence[int], values: Floats, owners: Ints
    ) -> dict[int, str]:
        """An error for each series with both 5% and 5. `owners` gives each cell's series."""
        texts = [i for i, column in enumerate(columns) if self._types[column] is pl.String]
        if not texts:
            return {}
        marked = np.zeros(values.shape, bool)
        marked[texts] = in_percent([self.columns[columns[i]] for i in texts])
        if not marked.any():
            return {}
        owners, bare = np.broadcast_to(owners, values.shape), ~marked & (abs(values) > 0)
        places = np.argwhere(bare & np.isin(owners, owners[marked], kind="table"))
        series, firsts = np.unique(owners[*places.T], return_index=True)
        return {
            own: f"{self.about(columns[i], row)}: {values[i, row]:g} has no %, "
            "unlike others in its series, so its scale is in doubt. Write them all alike."
            for own, (i, row) in zip(series.tolist(), places[firsts].tolist(), strict=True)
        }

    def numbers_and_flaws(self, columns: Sequence[int]) -> tuple[Floats, dict[int, str]]:
        """The numbers, with NaN for flawed cells too, and the error for each flawed column."""
        values, texts = self._typed_numbers(columns)
        flaws = {}
        if texts:
            parsed = parse_numbers(list(texts.values()), self.dialect)
            if len(texts) == len(columns):
                values = parsed.values
            else:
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

    def dates(self, column: int) -> tuple[Dates, str | None]:
        """As `sound_dates` gives them."""
        cells, name = self.columns[column], self.names[column]
        return sound_dates(cells, name, self.dialect, partial(self.about, column))

    def dates_or_gaps(self, column: int) -> Dates:
        return dates_or_gaps(self.columns[column], self.names[column], self.dialect)
