"""The series of one input, and the order of their rows."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.reading.cells import SUMMARY
from codep_cli.reading.dates import coarsest
from codep_cli.reading.frame import Frame
from codep_cli.reading.index import Index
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


def column_titles(frame: Frame, columns: list[int]) -> list[str]:
    return [frame.names[i] or f"column {i + 1}" for i in columns]


def require_dates(frame: Frame, index: Index, rows: Ints) -> None:
    if index.dates and (undated := np.isnat(index.dates.moments)[rows]).any():
        place = frame.place(int(rows[undated.argmax()]))
        raise DataError(f"{frame.label}, {place}: there are values but no date.")


def in_order(part: Part) -> Part:
    """Dated rows oldest first, each date once, and no labelled row that is empty."""
    labels, values, frame = part.index.labels, part.values, part.frame
    if labels is None or not len(values):
        return part
    if labels.dtype == object and len(labels) > 1 and re.fullmatch(SUMMARY, labels[-1]):
        index, footer = (
            part.index._replace(labels=labels[:-1]),
            Omission("row", labels[-1:].tolist(), "a summary"),
        )
        return in_order(
            replace(
                part, values=values[:, :-1].copy(), index=index, omissions=(*part.omissions, footer)
            )
        )
    filled = ~np.isnan(values[0])
    if not filled.all():
        filled = ~np.isnan(values).all(axis=0)
    dated = part.index.dates is not None
    if filled.all() and (not dated or (labels[1:] > labels[:-1]).all()) and len(labels) > 1:
        return part
    rows, omissions = np.flatnonzero(filled), part.omissions
    if dated:
        require_dates(frame, part.index, rows)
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
