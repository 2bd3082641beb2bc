"""The series of one input before the join, and the choice of one among a quote file's columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import UsageError, suggest
from codep_cli.reading.names import position_of
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.table.index import Index
from codep_cli.reading.values.summaries import ends_in_bare_total, summary_rows
from codep_cli.series.table import UNUSED_QUOTES, Omission

# Headings of a quote file, without accents, case or punctuation.
_OPEN = "open|ouverture|eroffnung|erster|apertura|abertura|otwarcie"
_HIGH = "high|plushaut|haut|hoch|ma[xs]+im[oa]|najwyzszy"
_LOW = "low|plusbas|bas|tief|minim[oa]|najnizszy"
_CLOSES = (
    "adj(usted)?close|closeadj(usted)?|adjusted",
    "close|closelast|cloture|schluss(kurs)?|cierre|chiusura|fechamento|zamkniecie",
    "last|price|dernier|zuletzt|ultimo",
)


class Extent(NamedTuple):
    """The stretch of time that a resampled input covers, so that another can carry it on."""

    first: Any
    last: Any
    counts: Ints  # series × 2: the values in its first and in its last period


@dataclass(frozen=True)
class InputSeries:
    """The series of one input, before any is chosen or left out."""

    frame: RawTable  # for messages; it need not hold its cells any more
    layout: str
    names: list[str]  # empty where the input gives none
    values: Floats
    index: Index
    flaws: dict[int, str] = field(default_factory=dict)  # errors, if that series is used
    other_columns: list[str] = field(default_factory=list)
    omissions: tuple[Omission, ...] = ()
    empty_rows: int = 0
    empty_times: NDArray[Any] | None = None  # of those rows, within the range that is wanted
    places: dict[str, tuple[float, float]] = field(default_factory=dict)  # latitude, longitude
    variable: str = ""  # of a grid
    day_offsets: frozenset[int] = frozenset()  # at which times within a day were cut into days
    extent: Extent | None = None

    def without_cells(self) -> "InputSeries":
        """With only what messages and later lines need of its frame."""
        zoned = bool(self.index.dates and self.index.dates.zoned)
        dialect = replace(self.frame.dialect, zoned=zoned)
        return replace(self, frame=replace(self.frame, columns=[], dialect=dialect))


def column_titles(frame: RawTable, columns: list[int]) -> list[str]:
    return [frame.names[i] or f"column {i + 1}" for i in columns]


def without_summaries(part: InputSeries) -> InputSeries:
    """A total has no date, so the rows of a dated table are all data."""
    labels, rows = part.index.labels, part.values.T
    if not rows.size or part.index.dates:
        return part
    if labels is not None and labels.dtype == object:
        found = summary_rows(labels.__getitem__, rows, by_word=True)
    else:
        is_typed = part.frame.lines is not None and not part.index.columns
        found = [len(rows) - 1] if is_typed and ends_in_bare_total(rows) else []
    if not found:
        return part
    names = [(labels is not None and labels[row]) or part.frame.place(row) for row in found]
    return replace(
        part,
        values=np.delete(part.values, found, axis=1),
        index=part.index._replace(labels=None if labels is None else np.delete(labels, found)),
        omissions=(*part.omissions, Omission("row", names, "a summary")),
    )


def only_one_series(part: InputSeries, asked: str | None) -> InputSeries:
    """The series that `--value` names, or else the close of a quote file, still to be named."""
    if part.layout != "columns":
        return part
    if asked:
        names = [name or f"s{at}" for at, name in enumerate(part.names)]
        if (chosen := position_of(asked, names)) is None:
            raise UsageError(
                f"--value: {part.frame.label} has no series {asked!r}.{suggest(asked, names)}"
            )
    else:
        chosen = _close(part.names, part.values)
    if chosen is None:
        return part
    unused = [name for i, name in enumerate(part.names) if i != chosen] + part.other_columns
    omission = Omission("column", unused, UNUSED_QUOTES)
    return replace(
        part,
        names=[part.names[chosen]],
        values=part.values[[chosen]],
        flaws={0: part.flaws[chosen]} if chosen in part.flaws else {},
        other_columns=[],
        omissions=part.omissions + (omission,) * (not asked),
        layout="quotes",
    )


def _close(names: Sequence[str], values: Floats) -> int | None:
    if len(names) > 20:
        return None
    # quantmod writes GLD.Open
    words = [re.sub(r"^.+\.(?=\w{3})(?<!adj\.)", "", name.casefold()) for name in names]
    words = [re.sub("[^a-z]", "", unicodedata.normalize("NFKD", word)) for word in words]

    def headed(pattern: str) -> list[int]:
        found = [i for i, word in enumerate(words) if re.fullmatch(pattern, word)]
        # True and false, as under `adjusted`, are no prices.
        return [i for i in found if words[i] != "adjusted" or not np.isin(values[i], (0, 1)).all()]

    if not all(len(headed(pattern)) == 1 for pattern in (_OPEN, _HIGH, _LOW)):
        return None
    return next((found[0] for found in map(headed, _CLOSES) if found), None)
