"""The columns of files with equal headers, taken end to end, and the fields that they make."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.features.panel import Field
from codep_cli.messages import first_few, warn
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.values.cells import Kind, commonest
from codep_cli.reading.values.columns import as_text
from codep_cli.reading.values.date_column import sound_dates

_LONGEST_CODE = 3  # characters, up to which letter case may mean something: Aaa is not AAA

_ALSO_LEVELS = frozenset(("na", "nat", "none"))  # gaps among numbers; among words, they are words


def coded_levels(
    cells: pl.Series, gaps: Collection[str], *, exact: bool
) -> tuple[dict[str, int], Floats]:
    """The levels in order with their codes, and each cell's code or NaN.

    Unless `exact`, spellings of one word are one level, named by the commonest.
    """
    counts = cells.drop_nulls().alias("word").value_counts()
    usual: dict[str, str] = {}
    meant = {
        word: usual.setdefault(word if exact else _plain(word), word)
        for word in counts.sort(["count", "word"], descending=[True, False]).get_column("word")
        if word.lower() not in gaps
    }
    if respelled := [f"{word!r} as {level!r}" for word, level in meant.items() if word != level]:
        warn(
            f"In {cells.name!r}, read {first_few(respelled)}. "
            f"--categorical {cells.name!r} keeps every spelling apart."
        )
    levels = {level: code for code, level in enumerate(sorted(usual.values()))}
    codes = [levels[level] for level in meant.values()]
    coded = cells.replace_strict(list(meant), codes, default=None, return_dtype=pl.Float64)
    return levels, coded.to_numpy()


def _plain(word: str) -> str:
    composed = unicodedata.normalize("NFKC", word)
    if len(composed) <= _LONGEST_CODE:
        return unicodedata.normalize("NFC", word)
    return " ".join(composed.casefold().split()).removesuffix(".")


class AppendedTables:
    """Files with equal headers, taken end to end.

    Columns are given by their position in the first frame.
    """

    def __init__(self, frames: Sequence[RawTable]) -> None:
        self.first = first = frames[0]
        self.frames = [_in_order(frame, first) for frame in frames]
        self.label = first_few([frame.label for frame in frames], 3)
        self.names = [name or str(column) for column, name in enumerate(first.names)]
        self.kinds: list[Kind] = [
            commonest(kinds) for kinds in zip(*(x.kinds for x in self.frames), strict=True)
        ]
        self.starts = np.cumsum([0, *(frame.height for frame in frames)])

    def text(self, column: int) -> pl.Series:
        return pl.concat([frame.text(column) for frame in self.frames])

    def holds_names(self, column: int) -> bool:
        return self.kinds[column] in ("text", "number") and any(
            frame.holds_names(column) for frame in self.frames
        )

    def moments(self, column: int) -> tuple[NDArray[Any], str | None]:
        """Dates or period numbers, and the error for when the order of day and month matters."""
        if self.kinds[column] == "number":
            return np.concatenate([frame.numbers([column])[0] for frame in self.frames]), None
        frames, title, place = self.frames, self.first.title(column), self.places()
        if all(frame.columns[column].dtype != pl.String for frame in frames):
            return np.concatenate([frame.dates(column)[0].moments for frame in frames]), None
        # Day or month first is settled for all files at once: each may hold just one date.
        name, dialect = self.first.names[column], self.first.dialect
        dates, doubt = sound_dates(
            self.text(column), name, dialect, lambda x: f"{place(x)}, {title}"
        )
        return dates.moments, doubt

    def places(self) -> "RowLocator":
        return RowLocator([replace(frame, columns=[]) for frame in self.frames], self.starts)

    def fields(
        self, columns: Sequence[int], categorical: Collection[int], gap_marks: Collection[str]
    ) -> tuple[Floats, list[Field]]:
        """Rows × `columns` as numbers, and the fields in the order of the file."""
        words = {
            x
            for x in columns
            if x in categorical or self.holds_names(x) or self._declared_levels(x)
        }
        stored = {column: at for at, column in enumerate(columns)}
        read = [_blanked(frame, words).numbers_and_flaws(columns) for frame in self.frames]
        values = (np.hstack([own for own, _ in read]) if len(read) > 1 else read[0][0]).T
        flaws = {at: flaw for _, own in reversed(read) for at, flaw in own.items()}
        gaps = (self.first.dialect.gaps - _ALSO_LEVELS).union(gap_marks)
        levels = {}
        for column in sorted(words):
            cells, at = self.text(column), stored[column]
            if declared := self._declared_levels(column):
                levels[at] = {level: code for code, level in enumerate(declared)}
                values[:, at] = (
                    cells.cast(pl.Enum(declared)).to_physical().cast(pl.Float64).to_numpy()
                )
            else:
                levels[at], values[:, at] = coded_levels(cells, gaps, exact=column in categorical)
        valued = ~np.isnan(np.fmax.reduce(values, axis=0))
        found: list[Field] = []
        tensors: dict[str, dict[str, int]] = {}
        for column in columns:
            at, name = stored[column], self.names[column]
            owner, _, label = name.partition("=")
            if at in levels:
                found.append(Field(name, "category", (at,), levels[at]))
            elif not (owner and label):
                found.append(Field(name, "number", (at,)))
            elif owner in tensors:
                tensors[owner][label] = at
            else:
                tensors[owner] = {label: at}
                found.append(Field(owner, "tensor", (), tensors[owner]))
        return values, [_finished(field, flaws, valued) for field in found]

    def _declared_levels(self, column: int) -> list[str]:
        """Those of an Enum or a pandas categorical, in their order, whether or not they occur."""
        levels = list[str]()
        for frame in self.frames:
            if not isinstance(dtype := frame.columns[column].dtype, pl.Enum):
                return []
            levels += as_text(dtype.categories).drop_nulls().to_list()
        return list(dict.fromkeys(levels))


class RowLocator:
    """What a message calls a row. It outlives the cells."""

    def __init__(self, frames: Sequence[RawTable], starts: Ints) -> None:
        self._frames, self._starts = frames, starts

    def __call__(self, row: int) -> str:
        which = int(np.searchsorted(self._starts, row, "right")) - 1
        frame = self._frames[which]
        return f"{frame.label}, {frame.place(int(row - self._starts[which]))}"


def require_distinct(fields: Sequence[tuple[str, Field]]) -> None:
    """Each field comes with the label of its input."""
    seen: dict[str, str] = {}
    for label, field in fields:
        if field.name in seen:
            where = " and in ".join(dict.fromkeys([seen[field.name], label]))
            raise DataError(
                f"The field {field.name!r} is given twice, in {where}. Rename or remove one. "
                "Files are appended only if they have the same columns."
            )
        seen[field.name] = label


def comparable_names(frame: RawTable) -> list[str]:
    """The headings without their letter case, unless that alone tells some of them apart."""
    folded = [name.casefold() for name in frame.names]
    return folded if len(set(folded)) == len(set(frame.names)) else frame.names


def _in_order(frame: RawTable, first: RawTable) -> RawTable:
    if frame.names == first.names:
        return frame
    own, wanted = comparable_names(frame), comparable_names(first)
    columns = dict(zip(own, frame.columns, strict=True))
    ordered = frame.columns if own == wanted else [columns[name] for name in wanted]
    return replace(frame, names=first.names, columns=ordered)


def _blanked(frame: RawTable, columns: Collection[int]) -> RawTable:
    """With gaps in these columns, which so keep a place among the numbers."""
    gaps = pl.Series(np.full(frame.height, np.nan))
    cells = [gaps if column in columns else own for column, own in enumerate(frame.columns)]
    return replace(frame, columns=cells)


def _finished(field: Field, flaws: dict[int, str], valued: NDArray[np.bool_]) -> Field:
    columns = field.columns or tuple(field.labels.values())
    own = {column: flaws[column] for column in columns if column in flaws}
    return replace(field, columns=columns, flaws=own, empty=not valued[list(columns)].any())
