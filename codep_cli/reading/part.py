"""The series of one input, and the order of their rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.reading.date_order import Moments, first_set_back, first_swapped
from codep_cli.reading.dates import coarsest
from codep_cli.reading.frame import Frame
from codep_cli.reading.index import TIME_NAMES, Index
from codep_cli.reading.summaries import ends_in_bare_total, summary_rows
from codep_cli.series.table import Omission


@dataclass(frozen=True)
class Part:
    """The series of one input, before any is chosen or left out."""

    frame: Frame  # for messages; it need not hold its cells any more
    layout: str
    names: list[str]  # empty where the input gives none
    values: Floats
    index: Index
    flaws: dict[int, str] = field(default_factory=dict)  # errors, if that series is used
    other_columns: list[str] = field(default_factory=list)
    omissions: tuple[Omission, ...] = ()
    empty_rows: int = 0

    def without_cells(self) -> "Part":
        """With only what messages and later lines need of its frame."""
        zoned = bool(self.index.dates and self.index.dates.zoned)
        dialect = replace(self.frame.dialect, zoned=zoned)
        return replace(self, frame=replace(self.frame, columns=[], dialect=dialect))


def column_titles(frame: Frame, columns: list[int]) -> list[str]:
    return [frame.names[i] or f"column {i + 1}" for i in columns]


def require_dates(frame: Frame, index: Index, rows: Ints) -> None:
    if index.dates and (undated := np.isnat(index.dates.moments)[rows]).any():
        place = frame.place(int(rows[undated.argmax()]))
        raise DataError(f"{frame.label}, {place}: there are values but no date.")


def require_sound_order(frame: Frame, index: Index, moments: Moments, rows: Ints) -> None:
    """Refuse to sort the dates of these rows where their disorder shows that they are wrong."""
    if index.dates is None or len(moments) < 3:
        return
    if not frame.dialect.date_format and (at := first_swapped(moments)) is not None:
        raise DataError(
            f"{frame.label}, {frame.place(int(rows[at]))}: {coarsest(moments[[at]])[0]} seems to "
            "have its day and month swapped, as have all dates up to the 12th: swapped back, the "
            "rows are in order. Use the original file; or, if the dates are right, sort the rows."
        )
    if not index.dates.zoned and (at := first_set_back(moments)) is not None:
        raise DataError(
            f"{frame.label}, {frame.place(int(rows[at]))}: the clock goes back to "
            f"{coarsest(moments[[at]])[0]}, as at the end of summer time. Give the clock's zone, "
            "as in --time-zone Europe/Paris."
        )


def without_summaries(part: Part) -> Part:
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


def in_order(part: Part) -> Part:
    """Dated rows oldest first, each date once, and no labelled row that is empty."""
    labels, values, frame = part.index.labels, part.values, part.frame
    if labels is None or not len(values):
        return part
    if _runs_back_in_time(part):
        part = _turned_round(part, labels)
        labels, values = labels[::-1], part.values
    filled = ~np.isnan(values[0])
    if not filled.all():
        filled = ~np.isnan(values).all(axis=0)
    dated = part.index.dates is not None
    if filled.all() and len(labels) > 1:
        if not dated or (labels[1:] > labels[:-1]).all():
            return part
        if (labels[1:] < labels[:-1]).all():
            return _turned_round(part, labels)
    rows, omissions = np.flatnonzero(filled), part.omissions
    if dated:
        require_dates(frame, part.index, rows)
        require_sound_order(frame, part.index, labels[rows], rows)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        repeats = np.flatnonzero(labels[rows[1:]] == labels[rows[:-1]])
        first, second = values[:, rows[repeats]], values[:, rows[repeats + 1]]
        differ = ((first != second) & ~(np.isnan(first) & np.isnan(second))).any(axis=0)
        if differ.any():
            one, other = rows[repeats[differ.argmax()] :][:2]
            raise DataError(
                f"{frame.label}: {frame.place(one)} and {frame.place(other)} are both dated "
                f"{coarsest(labels[[one]])[0]}, with different values. Remove one; or, for a long "
                "table, give --series."
            )
        if len(repeats):
            again = coarsest(labels[rows[repeats]]).astype(str).tolist()
            omissions += (Omission("row", again, "exact repeats"),)
            rows = np.delete(rows, repeats + 1)
    return replace(
        part,
        values=values.take(rows, axis=1),
        index=part.index._replace(labels=coarsest(labels[rows]) if dated else labels[rows]),
        omissions=omissions,
        empty_rows=int(np.count_nonzero(~filled)),
    )


def _turned_round(part: Part, labels: NDArray[Any]) -> Part:
    index = part.index._replace(labels=labels[::-1].copy())
    return replace(part, values=np.ascontiguousarray(part.values[:, ::-1]), index=index)


def _runs_back_in_time(part: Part) -> bool:
    """Whether rows that have no dates, but a count of time or a clock, come newest first."""
    index = part.index
    if index.labels is None or index.dates or len(index.columns) != 1:
        return False
    labels, (column,) = index.labels, index.columns
    if labels.dtype == object:
        cells = pl.Series(labels, dtype=pl.String) if part.frame.kinds[column] == "time" else None
        if cells is None or not cells.str.contains(r"^[0-9]?[0-9]:[0-9:.]+$").all():
            return False
        labels = cells.str.replace("^([0-9]:)", "0$1").to_numpy()
    elif part.frame.names[column].casefold() not in TIME_NAMES:
        return False
    return len(labels) > 2 and labels[0] > labels[-1] and bool((labels[1:] <= labels[:-1]).all())
