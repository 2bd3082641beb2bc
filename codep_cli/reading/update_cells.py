"""The cells of a feed as arrivals. A cell that cannot be read is counted, and stops nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.errors import DataError
from codep_cli.messages import counted, first_few, warn
from codep_cli.reading.date_order import Moments
from codep_cli.reading.dates import (
    counted_dates,
    day_or_month_advice,
    parse_dates,
    typed_dates,
)
from codep_cli.reading.dialect import Dialect
from codep_cli.reading.frame import Frame
from codep_cli.reading.update_columns import UNKNOWN, Columns, Expected, proven_order
from codep_cli.streaming.arrivals import MICROSECONDS, Arrivals, Losses
from codep_cli.streaming.timeline import Timeline

Place = Callable[[int], str]  # where a line stands, for messages

_UNIX_UNITS = np.array([1e6, 1e3, 1, 1e-3])[:, None]  # microseconds in s, ms, µs and ns
_LEAST_UNIX_TIME = 1e8
_USUAL_TIME = 1.7e9 * MICROSECONDS
_LAST_TIME = 2.5e17  # the year 9892


def as_times(moments: Moments) -> Floats:
    return np.where(np.isnat(moments), np.nan, moments.astype("M8[us]").view(np.int64))


class Decoder:
    def __init__(self, expected: Expected, timeline: Timeline, losses: Losses) -> None:
        self.expected, self.losses, self._timeline = expected, losses, timeline
        self.n_timed = 0  # lines that had a time, or needed none
        self._strangers: set[str] = set()
        self._spelled_plainly = False

    def frame(self, frame: Frame) -> Arrivals:
        """A whole table of updates."""
        expected = self.expected
        columns = expected.named(frame.names) if frame.has_header else None
        if not frame.has_header:
            columns = expected.unnamed([frame.text(i)[0] or "" for i in range(len(frame.names))])
        if columns is None:
            raise DataError(unrecognised(frame.label))
        times = [
            frame.columns[i] if len(columns.time) == 1 else frame.text(i) for i in columns.time
        ]
        values, flaws = frame.numbers_and_flaws(columns.values)
        for flaw in flaws.values():
            self.losses.add("badValues", 1, flaw.rpartition(": ")[0] or flaw)

        def place(row: int) -> str:
            return f"{frame.label}, {frame.place(row)}"

        wide = columns.key is None
        series = (
            self.owners_of_columns(columns, frame.label)
            if columns.key is None
            else self.owners(frame.text(columns.key).fill_null("").to_list(), place)
        )
        cells = (times[0] + " " + times[1] if len(times) > 1 else times[0]) if times else None
        return self.arrivals(cells, series, values.T, wide, place)[0]

    def owners(self, names: Sequence[str], place: Place) -> Ints32:
        """The series of some ticks."""
        known = self.expected.series
        series = np.array([known.get(name, UNKNOWN) for name in names], np.int32)
        for at in np.flatnonzero(series == UNKNOWN).tolist():  # accents have two spellings
            series[at] = known.get(normalize("NFC", names[at]).replace("\u00a0", " "), UNKNOWN)
        if len(unknown := np.flatnonzero(series == UNKNOWN)):
            first = int(unknown[0])
            self.losses.add(
                "unknownNames", len(unknown), f"{names[first][:60]!r} at {place(first)}"
            )
        return series

    def owners_of_columns(self, columns: Columns, label: str) -> Ints32:
        names = [columns.names[i] for i in columns.values]
        known = self.expected.series
        if strangers := [
            name for name in names if name not in known and name not in self._strangers
        ]:
            self._strangers.update(strangers)
            count = counted(len(strangers), "column")
            warn(f"Left out {count} of {label} (not in the history): {first_few(strangers)}.")
        return np.array([known.get(name, UNKNOWN) for name in names], np.int32)

    def numbers(self, cells: list[str], dialect: Dialect, place: Place) -> Floats:
        text = pl.Series(cells, dtype=pl.String)
        plain = text.cast(pl.Float64, strict=False)
        odd = {cells[at].strip().lower() for at in plain.is_null().arg_true()}
        if not dialect.decimal and dialect.separator == ";":
            # A lone mark, as in 79,936, parts decimals: a few lines cannot show more than that.
            dialect = replace(dialect, decimal="," if any("," in cell for cell in cells) else ".")
        is_plain = dialect.decimal == "." and odd <= dialect.gaps
        values = Frame("", [""], [plain if is_plain else text], dialect).numbers_and_flaws([0])[0][
            0
        ]
        blank = np.flatnonzero(np.isnan(values)).tolist()
        bad = [at for at in blank if cells[at] and cells[at].strip().lower() not in dialect.gaps]
        if bad:
            self.losses.add("badValues", len(bad), f"{cells[bad[0]][:60]!r} at {place(bad[0])}")
        return values

    def arrivals(
        self, cells: pl.Series | None, series: Ints32, values: Floats, wide: bool, place: Place
    ) -> tuple[Arrivals, Ints]:
        """The lines that have a time, if any should, and a series; and which lines those are."""
        times = np.full(len(values), np.nan) if cells is None else self._times(cells, place)
        kept: Bools = np.isfinite(times) | (cells is None)
        self.n_timed += int(kept.sum())
        if not kept.all():
            self.losses.add("brokenLines", int((~kept).sum()), place(int(kept.argmin())))
        lines = np.flatnonzero(kept if wide else kept & (series >= 0))
        if wide:
            series, values = series[None, series >= 0], values[:, series >= 0]
        else:
            series = series[lines, None]
        return Arrivals(times[lines], series, np.array(values[lines], order="C"), wide), lines

    def _times(self, cells: pl.Series, place: Place) -> Floats:
        timeline, dialect = self._timeline, self.expected.dialect
        if cells.dtype in (pl.Date, pl.Datetime):
            dates = typed_dates(cells, dialect)
            if timeline.dated is None:
                timeline.dated, timeline.zoned = True, dates.zoned
            return as_times(dates.moments) if timeline.dated else np.full(len(cells), np.nan)
        text = cells.cast(pl.String).str.strip_chars()
        counts = text.cast(pl.Float64, strict=False).to_numpy()
        if timeline.dated is None:
            self._settle(text, counts)
        if not timeline.dated:
            return counts
        times = self._spelled(text, place)
        if (unix := (counts >= _LEAST_UNIX_TIME) & (not dialect.date_format)).any():
            # Digits may spell a date or count from 1970. The reading nearest to today wins.
            readings = np.vstack([times[unix], np.rint(counts[unix] * _UNIX_UNITS)])
            nearest = np.nan_to_num(np.abs(readings - _USUAL_TIME), nan=np.inf).argmin(axis=0)
            times[unix] = np.take_along_axis(readings, nearest[None], axis=0)[0]
        if (small := np.isnan(times) & (counts < _LEAST_UNIX_TIME)).any():
            whole = not (counts[small] % 1).any()
            numbers = pl.Series(counts[small]).cast(pl.Int64 if whole else pl.Float64, strict=False)
            if years_or_days := counted_dates(numbers, "date", dialect):
                times[small] = as_times(years_or_days.moments)
        return np.where(np.abs(times) < _LAST_TIME, times, np.nan)

    def _spelled(self, text: pl.Series, place: Place) -> Floats:
        """01/02/2024 in no known order is an error, unless the feed has shown another spelling."""
        dialect = self.expected.dialect
        dates = parse_dates(text, dialect)
        times = as_times(dates.moments)
        if dates.rival is not None:
            doubtful = (dates.moments != dates.rival) & ~np.isnan(times)
            if not self._spelled_plainly and 2 * doubtful.sum() > len(times):
                row = int(doubtful.argmax())
                raise DataError(f"{place(row)}: {day_or_month_advice(text[row])}")
            times[doubtful] = np.nan
        elif order := proven_order(dates):
            self.expected = replace(self.expected, dialect=replace(dialect, date_order=order))
        self._spelled_plainly |= not dates.order and not np.isnan(times).all()
        return times

    def _settle(self, text: pl.Series, counts: Floats) -> None:
        """After a history without times, the first time of the feed shows of what sort they are."""
        frame = Frame("", ["time"], [text.head(25)], self.expected.dialect)
        if frame.kinds[0] == "date":
            self._timeline.dated, self._timeline.zoned = True, frame.dates_or_gaps(0).zoned
        elif np.isfinite(counts).any():
            self._timeline.dated = False


def unrecognised(label: str) -> str:
    return (
        f"{label} holds neither rows of the history's series nor time,name,value ticks, with "
        "times like the history's. Check its header, or give --index, --series, --value or "
        "--date-format."
    )
