"""`--from`, `--to` and `--resample`: which rows to read, and the period that each falls in."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.errors import DataError, UsageError, choose, suggest
from codep_cli.options.shared import AlignOptions
from codep_cli.reading.table.index import Index
from codep_cli.reading.values.date_fields import Datetimes
from codep_cli.reading.values.dates import in_zone
from codep_cli.runtime.blocks import spans
from codep_cli.series.spans import AGGREGATES, seconds_in, span_number
from codep_cli.series.table import SeriesTable

_CALENDAR_PERIODS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_SECONDS_A_DAY = 86_400
_CELLS_AT_ONCE = 1 << 18
_ROUNDING = 4e-15  # of a sum, as a share of it
_ROWS_TO_JUDGE = 5000
# Periods to suggest, each with the longest step in seconds that it suits.
_SUGGESTED = {"10ms": 0.01, "100ms": 0.1, "1s": 1, "5s": 5, "10s": 10, "30s": 30, "1m": 60}
_SUGGESTED |= {"5m": 300, "10m": 600, "15m": 900, "30m": 1800, "1h": 3600, "6h": 21_600}
_SUGGESTED |= {"day": 2e5, "week": 7e5, "month": 3e6, "quarter": 9e6}
_MOST_ZONE_HOURS, _FEWEST_STAMPS = 8, 20
_HOUR = np.timedelta64(1, "h")


@dataclass(frozen=True)
class TimeSelection:
    """A range of times, and the periods to merge the rows within it into."""

    start: Any = None
    stop: Any = None
    period: str | float | None = None  # one of the calendar, or a span in seconds
    aggregate: str = "last"
    zone: str | None = None

    @classmethod
    def of(cls, options: AlignOptions) -> "TimeSelection":
        asked, period = options.get("resample"), None
        if asked is None and "aggregate" in options:
            raise UsageError("--aggregate says how --resample merges rows. Give that too.")
        if asked is not None:
            word = str(asked).strip().lower()
            period = word if word in _CALENDAR_PERIODS else seconds_in(asked)
            if period is None:
                raise UsageError(
                    f"--resample takes {', '.join(_CALENDAR_PERIODS)} or a span such as 30s, 5m or "
                    f"1h; not {asked!r}.{suggest(word, _CALENDAR_PERIODS)}"
                )
        aggregate = choose("--aggregate", options.get("aggregate") or "last", AGGREGATES)
        return cls(
            options.get("from_"), options.get("to"), period, aggregate, options.get("time_zone")
        )

    @property
    def has_range(self) -> bool:
        return self.start is not None or self.stop is not None

    @property
    def cuts_days(self) -> bool:
        """Whether the periods are made of whole days."""
        period = self.period
        return isinstance(period, str) or (period is not None and not period % _SECONDS_A_DAY)

    def require_times(self, index: Index, label: str) -> None:
        """Refuse an input whose rows have no times for these flags to act on."""
        has_numbers = index.labels is not None and index.labels.dtype != object
        if isinstance(self.period, str) and not index.dates:
            flag, need = f"--resample {self.period}", "dates"
        elif (self.has_range or self.period) and not has_numbers:
            flag, need = "--resample" if self.period else "--from or --to", "dates or times"
        else:
            return
        raise UsageError(
            f"{flag} needs {need}, and {label} has none. Name their column with --index, or their "
            "spelling with --date-format."
        )

    def inside(self, index: Index) -> Bools | np.bool_:
        """Which rows are in the range. One without a date is, so that it gets reported."""
        if not self.has_range:
            return np.True_
        clock = self._clock(index)
        return within(clock, self.start, self.stop) | (clock != clock)

    def periods(self, index: Index, label: str) -> NDArray[Any]:
        """The start of each row's period."""
        labels, period = index.labels, self.period
        assert labels is not None
        assert period is not None
        if not index.dates:
            starts = span_number(labels.astype(np.float64), float(period)) * float(period)
            return starts.round(12) if float(period) % 1 else starts.astype(np.int64)
        if not self.cuts_days:
            zone = self.zone if _is_timed_in_utc(index) else None
            return _truncated(labels, f"{round(float(period) * 1e6)}us", zone)
        clock = self._clock(index)
        if _is_timed_in_utc(index) and not self.zone and not self.written_offsets(index) - {0}:
            _doubt_midnights(clock, label)
        every = _CALENDAR_PERIODS.get(str(period)) or f"{int(period) // _SECONDS_A_DAY}d"
        return pl.Series(clock.astype("M8[D]")).dt.truncate(every).to_numpy()

    def written_offsets(self, index: Index) -> frozenset[int]:
        """The minutes east of UTC at which an input's days are cut, if no zone is given for all."""
        if self.zone or not self.cuts_days or not index.dates or not _is_timed_in_utc(index):
            return frozenset()
        if index.dates.east is None:
            return frozenset([0])
        east = index.dates.east[~np.isnat(index.dates.east)].astype("m8[m]").view(np.int64)
        return frozenset(pl.Series(east).unique())

    def merged(self, values: Floats, starts: Ints, label: str) -> Floats:
        """Series × periods, from rows in order and the first row of each period."""
        merged = np.empty((len(values), len(starts)))
        for part in spans(len(values), _CELLS_AT_ONCE // values.shape[1]) if len(starts) else ():
            merged[part] = _merged(values[part], starts, self.aggregate)
        if np.isinf(merged).any():
            raise DataError(
                f"{label}: a period's {self.aggregate} overflows. Use --aggregate last."
            )
        return merged

    def _clock(self, index: Index) -> NDArray[Any]:
        """The labels as the clock of the given zone shows them, or else as they were written."""
        labels, dates = index.labels, index.dates
        assert labels is not None
        if not dates or not _is_timed_in_utc(index):
            return labels
        if self.zone:
            return in_zone(labels, self.zone).dt.replace_time_zone(None).to_numpy()
        return labels if dates.east is None else labels + dates.east


def rows_within(table: SeriesTable, flag: str, start: Any = None, stop: Any = None) -> Bools:
    """Which rows lie from or up to the time that this flag gives."""
    if table.index.dtype.kind not in "Mif":
        raise UsageError(f"{flag} is given a time, and the rows of {table.source} have none.")
    return within(table.index, start, stop, (flag, flag))


def within(
    labels: NDArray[Any], start: Any, stop: Any, flags: tuple[str, str] = ("--from", "--to")
) -> Bools:
    """Which dates or numbers lie in a range. A bound is as coarse as it is written.

    So `--to 2024-03` takes all of March.
    """
    inside, is_date = np.ones(len(labels), np.bool_), labels.dtype.kind == "M"
    for flag, bound, compare in (
        (flags[0], start, np.less_equal),
        (flags[1], stop, np.greater_equal),
    ):
        if bound is None:
            continue
        text = str(bound).strip()
        try:
            if is_date and not re.fullmatch(r"\d{4}(-[-\d]+([ T][:.\d]+)?)?", text):
                raise ValueError(text)
            limit: Any = np.datetime64(text) if is_date else float(text)
        except ValueError:
            like = "a date such as 2024-01-31" if is_date else "a number, as the times are"
            raise UsageError(f"{flag} takes {like}; not {text!r}.") from None
        inside &= compare(limit, labels.astype(limit.dtype) if is_date else labels)
    return inside


def _is_timed_in_utc(index: Index) -> bool:
    """Unix times that are all midnight are calendar days, which no zone moves."""
    return bool(index.dates and index.dates.zoned and index.dates.moments.dtype != "M8[D]")


def _truncated(moments: Datetimes, every: str, zone: str | None) -> Datetimes:
    cells = in_zone(moments, zone) if zone else pl.Series(moments.astype("M8[us]"))
    return cells.dt.truncate(every).to_numpy()


def _doubt_midnights(moments: Datetimes, label: str) -> None:
    """Midnight east of Greenwich is the evening before in UTC, which would move every day.

    Stamps that keep to a few hours are judged hour by hour, as series may be from several zones.
    """
    moments = moments[~np.isnat(moments)]
    days = moments.astype("M8[D]")
    clock = (moments - days) / _HOUR
    hours = pl.Series(clock).unique().sort().to_numpy()
    if not 0 < len(hours) <= _MOST_ZONE_HOURS or (hours * 4 % 1).any():
        return
    is_one_zone = len(hours) == 1 or (len(hours) == 2 and hours[1] - hours[0] in (1, 23))
    for hour in hours[hours >= 10]:
        own = days[clock == hour]
        sundays, fridays = (np.is_busday(own, weekmask=day).any() for day in ("Sun", "Fri"))
        is_early = (sundays and not fridays) or ((own + 1).astype("M8[M]") == own + 1).all()
        # Weekdays as written are closes. Noon is a usual stamp for a whole day.
        may_be_early = is_one_zone and hour != 12 and (sundays or hour >= 22)
        if may_be_early or (is_early and (is_one_zone or len(own) > _FEWEST_STAMPS)):
            raise DataError(
                f"{label} has times such as {moments[(clock == hour).argmax()]} in UTC, which may "
                "be midnight further east. Give the zone in which its days count, such as "
                "--time-zone Europe/London, or UTC."
            )


@np.errstate(invalid="ignore", over="ignore")
def _merged(values: Floats, starts: Ints, aggregate: str) -> Floats:
    gaps, counts = np.isnan(values), np.diff(starts, append=values.shape[1])
    last = values.take(starts + counts - 1, axis=1)
    if gaps.any():
        rows = np.maximum.reduceat(~gaps * np.arange(values.shape[1]), starts, axis=1)
        last = np.take_along_axis(values, np.maximum(rows, starts), axis=1)
        if aggregate != "last":
            values = np.where(gaps, 0, values)
            counts = counts - np.add.reduceat(gaps, starts, axis=1, dtype=np.int64)
    if aggregate == "last":
        return last
    totals = np.add.reduceat(values, starts, axis=1)
    if aggregate == "sum":
        return np.where(counts, totals, np.nan)
    # Equal values must have just that for their mean, or a constant series would seem to vary.
    means = totals / counts
    return np.where(abs(means - last) <= _ROUNDING * abs(last), last, means)


def usual_step(labels: NDArray[Any], quantile: float = 0.5) -> Any:
    """The median step between these dates or numbers, or another; 0 if there is but one."""
    steps = np.diff(np.sort(labels[:_ROWS_TO_JUDGE]))
    steps = np.sort(steps[steps.astype(np.bool_)])
    return steps[int(quantile * len(steps))] if len(steps) else labels[0] - labels[0]


def period_of(*labels: NDArray[Any]) -> str:
    """What to give `--resample`, so that the sparsest of these has about a row in each period."""
    step = max(map(usual_step, labels))
    if labels[0].dtype.kind != "M":
        return f"{step or 1:g}"
    seconds = step / np.timedelta64(1, "s") or _SECONDS_A_DAY
    return next((name for name, most in _SUGGESTED.items() if seconds <= most), "year")
