"""Named series over shared rows, with the record of what was left out on the way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.messages import counted, first_few, warn

UNUSED_QUOTES = "a quote file gives its close"  # a reason too plain to warn of

# The kinds of omission, the weightiest first.
LOST_DATA, PASSED_OVER = ("series", "row", "filled"), ("file", "column", "line")


class Omission(NamedTuple):
    """Things of one kind that were left out, or series that were filled, for one reason."""

    kind: Literal["series", "file", "row", "column", "line", "filled"]
    names: Sequence[str]
    reason: str

    def sentence(self) -> str:
        count, names = len(self.names), first_few(self.names)
        if self.kind == "filled":
            return f"Filled gaps in {counted(count, 'series')} ({self.reason}): {names}."
        return f"Left out {counted(count, self.kind)} ({self.reason}): {names}."


def in_order_of_weight(
    omissions: Sequence[Omission], kinds: Sequence[str] = LOST_DATA + PASSED_OVER
) -> list[Omission]:
    """Those of these kinds that are worth a warning."""
    told = [omission for omission in omissions if omission.reason != UNUSED_QUOTES]
    return [omission for kind in kinds for omission in told if omission.kind == kind]


class _Labels(Sequence[str]):
    """Of rows, which may be millions, and of which a warning spells out only the first few."""

    def __init__(self, index: NDArray[Any]) -> None:
        self._index = index

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, place: Any) -> Any:
        return np.asarray(self._index[place]).astype(str).tolist()

    def __iter__(self) -> Iterator[str]:
        return iter(self[:])


class Covariates(NamedTuple):
    """What residuals are taken on, kept in line with the rows of a table."""

    row_numbers: Ints  # among the rows as they were read
    levels: "SeriesTable"  # confounds that the transforms over time apply to
    moves: Floats  # confounds that are taken as they are
    panel: "SeriesTable | None"  # the series that give the components, if not the table's own

    @property
    def confounds(self) -> Floats:
        return np.vstack([self.levels.values, self.moves])

    def following(self, rows: Any, change: Callable[["SeriesTable"], Any]) -> "Covariates":
        """After a change to the table that leaves it these rows."""
        levels, panel = change(self.levels), self.panel and change(self.panel)
        return Covariates(self.row_numbers[rows], levels, self.moves[:, rows], panel)


@dataclass(frozen=True)
class SeriesTable:
    """Named series over shared rows, with the record of what was left out on the way."""

    names: tuple[str, ...]
    values: Floats  # series × rows, C order; NaN is a gap and nothing is infinite
    index: NDArray[Any]  # a label per row: datetime64, text, or the row's number from 1
    positions: Ints  # of each series among the input's, before any was left out
    source: str  # what messages call the input
    omissions: tuple[Omission, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)  # of each name, if there are several
    places: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # latitude, longitude
    covariates: Covariates | None = None
    n_dead_rows: int = 0  # that followed the last as read, each with a time and no value
    fitted_share: float = 0  # for residuals: the coefficients beyond the mean, per fitted row

    @property
    def n_series(self) -> int:
        return self.values.shape[0]

    @property
    def n_rows(self) -> int:
        return self.values.shape[1]

    @property
    def row_numbers(self) -> Ints:
        return self.covariates.row_numbers if self.covariates else np.arange(self.n_rows)

    def row_label(self, row: int) -> str:
        return str(self.index[row])

    def resampling_advice(self) -> str:
        """A sentence, led by a space, for when series share too few rows; empty without times."""
        has_times = self.index.dtype.kind in "Mf"
        return " If their times differ, --resample gives them the same periods." * has_times

    def with_values(self, values: Floats) -> "SeriesTable":
        return replace(self, values=np.ascontiguousarray(values))

    def take_series(self, series: Ints) -> "SeriesTable":
        names = tuple(self.names[i] for i in series)
        return replace(
            self, names=names, values=self.values[series], positions=self.positions[series]
        )

    def take_rows(self, rows: slice | Bools | Ints) -> "SeriesTable":
        if not isinstance(rows, slice):
            rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows.astype(np.int64)
        values = self.values[:, rows] if isinstance(rows, slice) else self.values.take(rows, 1)
        own = self.covariates and self.covariates.following(rows, lambda x: x.take_rows(rows))
        return replace(self.with_values(values), index=self.index[rows], covariates=own)

    def noting(self, omission: Omission) -> "SeriesTable":
        return replace(self, omissions=(*self.omissions, omission)) if omission.names else self

    def without_series(self, dropped: Bools, reason: str) -> "SeriesTable":
        if not dropped.any():
            return self
        omission = Omission("series", list(compress(self.names, dropped)), reason)
        return self.take_series(np.flatnonzero(~dropped)).noting(omission)

    def without_rows(self, dropped: Bools, reason: str) -> "SeriesTable":
        if not dropped.any():
            return self
        omission = Omission("row", _Labels(self.index[dropped]), reason)
        return self.take_rows(~dropped).noting(omission)

    def warn_of_omissions(self, kinds: Sequence[str] = LOST_DATA + PASSED_OVER) -> None:
        for omission in in_order_of_weight(self.omissions, kinds):
            warn(omission.sentence())

    def warn_now_and_last(self, job: ExitStack) -> None:
        """Of lost data at once, and of the rest when the job ends, after all that matters more."""
        self.warn_of_omissions(LOST_DATA)
        job.callback(self.warn_of_omissions, PASSED_OVER)

    def stats(self) -> dict[str, Any]:
        """What was used and what was not, as `--stats` shows it."""
        entries = [
            {"kind": kind, "name": name, "reason": reason}
            for kind, names, reason in self.omissions
            for name in names
        ]
        return {
            "nSeries": self.n_series,
            "nRows": self.n_rows,
            "firstRow": self.row_label(0),
            "lastRow": self.row_label(-1),
            "leftOut": [entry for entry in entries if entry["kind"] != "filled"],
            "filled": [entry for entry in entries if entry["kind"] == "filled"],
        }
