"""Columns as dates. The order of day and month is settled from the whole column."""

import re
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Ints
from codep_cli.errors import UsageError
from codep_cli.reading.cells import DATE_FORMS, MONTHS, OTHER_DIGITS, ZONES
from codep_cli.reading.distinct import distinct_cells

Moments = NDArray[np.datetime64]

_CELL = pl.col("cell")
_NAT = np.datetime64("NaT", "D")
_FIELDS = (
    "year",
    "month",
    "day",
    "first",
    "middle",
    "hour",
    "minute",
    "second",
    "nanos",
    "east",
    "short",
)
_ABSENT = -10_000  # in place of a field that a cell lacks
_DAYS_BEFORE_1970 = 25_569  # in a spreadsheet's count
_FIXED_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(?:(:\d\d)(?:\.(\d{3}|\d{6}))?)?(Z|\+00:?00)?)?", re.ASCII
)
_OFFSET = "[-+][0-9]{2}:[0-9]{2}"
_FIRST_OF_THE_1900S = 69  # as in POSIX: 68 is 2068
_LONGEST_BREAK = 10  # years
_MANY = 2000  # cells


class Dates(NamedTuple):
    moments: Moments  # NaT where a cell is no date; in UTC if `zoned`
    zoned: bool = False
    order: str | None = None  # dmy, mdy or ymd, for cells such as 01/02/03
    rival: Moments | None = None  # with day and month swapped, if that reads every cell too

    def first_doubtful(self) -> int:
        """The first row that the rival reads otherwise."""
        return int(np.argmax((self.moments != self.rival) & ~np.isnat(self.moments)))

    def order_is_open(self) -> bool:
        """Whether the rival would put the rows in another order."""
        return self.rival is not None and not np.array_equal(
            self.moments.argsort(stable=True), self.rival.argsort(stable=True)
        )


def parse_dates(text: pl.Series, form: str | None = None, order: str | None = None) -> Dates:
    """Read text by the pattern `form`, or else in any usual spelling.

    Text that `form` does not fit at all keeps its reading, so that one pattern serves a mixed join.
    """
    if form:
        by_form = _by_pattern(text.str.strip_chars(), form)
        if not np.isnat(by_form.moments).all():
            return by_form
        found = parse_dates(text)
        return by_form if found.order else found
    with suppress(pl.exceptions.PolarsError):
        if len(text) and (dates := _by_first_cell(text)):
            return dates
    return _by_day_and_clock(text, order) or _by_distinct_cells(text, order)


def _by_distinct_cells(text: pl.Series, order: str | None, prefix: str = "") -> Dates:
    distinct, rows = distinct_cells(text)
    cells = prefix + distinct.str.strip_chars().str.replace_many(OTHER_DIGITS)
    dates = _by_fields(_fields(cells), order)
    rival = None if dates.rival is None else dates.rival[rows]
    return dates._replace(moments=dates.moments[rows], rival=rival)


def _by_day_and_clock(text: pl.Series, order: str | None) -> Dates | None:
    """Cells such as 01/31/2024 09:30 are all different, but their days and clocks are few."""
    if len(text) < _MANY or not re.match(r"[-/.\w]+ [0-9]{1,2}:", text[0] or ""):
        return None
    halves = text.to_frame("cell").lazy().select(_CELL.str.splitn(" ", 2)).unnest("cell").collect()
    days, clocks = (
        _by_distinct_cells(halves.to_series(0), order),
        _by_distinct_cells(halves.to_series(1), None, "1970-01-01 "),
    )
    since_midnight = clocks.moments - np.datetime64(0, "D")
    moments = days.moments + since_midnight
    if np.count_nonzero(np.isnat(moments)) > text.null_count():
        return None
    rival = None if days.rival is None else days.rival + since_midnight
    return Dates(moments, clocks.zoned, days.order, rival)


def iso_reader(example: str, cells: pl.Expr) -> pl.Expr | None:
    """A quick reading of cells spelled just like an ISO 8601 `example`.

    It fails on any other, save that it takes 24-01-02 for the year 24: see `has_full_years`.
    """
    match = _FIXED_ISO.fullmatch(example)
    if not match:
        return None
    gap, seconds, fraction, utc = match.groups("")
    clock = f"{gap}%H:%M{':%S' * bool(seconds)}{f'.%{len(fraction)}f' * bool(fraction)}{utc}"
    if not gap:
        return cells.str.to_date("%Y-%m-%d", cache=False)
    moments = cells.str.to_datetime(f"%Y-%m-%d{clock}", time_unit="us", cache=False)
    return moments.dt.replace_time_zone("UTC") if utc else moments


def has_full_years(column: pl.Series) -> bool:
    return len(column) > 0 and bool((column.gather([column.arg_min() or 0]).dt.year() >= 100).any())


def _by_first_cell(text: pl.Series) -> Dates | None:
    """The quick reading of ISO 8601 in one spelling, with or without an offset such as -05:00."""
    first, offset = text[0] or "", _CELL.str.tail(6)
    zoned = bool(re.search(f":..{_OFFSET}$", first))
    reader = iso_reader(first[:-6], _CELL.str.head(-6)) if zoned else iso_reader(first, _CELL)
    if reader is None:
        return None
    cells = text.to_frame("cell").lazy()
    local = cells.select(reader).collect().to_series()
    if not has_full_years(local):
        return None
    if not zoned:
        return typed_dates(local)
    offsets = cells.select(offset).collect().to_series().fill_null("+00:00")
    east = {
        spelled: int(spelled[0] + "1") * (60 * int(spelled[1:3]) + int(spelled[4:]))
        for spelled in offsets.unique()
        if re.fullmatch(_OFFSET, spelled)
    }
    minutes = offsets.replace_strict(east).to_numpy().astype("m8[m]")
    return _settle_zone(local.to_numpy(), local.to_numpy() - minutes)


def typed_dates(column: pl.Series) -> Dates:
    """A Date or Datetime column. Midnights in their own zone are calendar days."""
    if getattr(column.dtype, "time_zone", None):
        return _settle_zone(column.dt.replace_time_zone(None).to_numpy(), column.to_numpy())
    return Dates(column.to_numpy())


def counted_dates(counts: pl.Series, heading: str) -> Dates | None:
    """Numbers as years, spreadsheet days or Unix time, where size and heading agree."""
    filled, heading, whole = (
        counts.drop_nulls().to_numpy(),
        heading.casefold(),
        counts.dtype.is_integer(),
    )
    if not len(filled):
        return None

    def since_1970(ticks: pl.Series, unit: str) -> Moments:
        rounded = ticks.round().cast(pl.Int64).fill_null(np.iinfo(np.int64).min)
        return rounded.to_numpy().view(f"datetime64[{unit}]")

    least, most = filled.min(), filled.max()
    first, last = (1000, 2600) if re.search("year|jahr|année|año", heading) else (1800, 2200)
    if (
        whole
        and first <= least <= most < last
        and re.search("year|jahr|année|año|date|period", heading)
    ):
        return _by_pattern(counts.cast(pl.String) + "-01-01", "%Y-%m-%d")
    if least >= 10_000 and most < 80_000 and re.search("date|datum|fecha", heading):
        return Dates(since_1970((counts - _DAYS_BEFORE_1970) * 86_400_000, "ms"))
    for unit, per_second in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if least >= 1e8 * per_second and most < 5e9 * per_second and heading != "data":
            ticks, unit = (counts, unit) if whole else (counts * (1e6 / per_second), "us")
            return Dates(since_1970(ticks, unit), zoned=True)
    return None


def day_or_month_advice(cell: str) -> str:
    """What to say of a date such as 01/02/2024 that nothing settles."""
    mark = next(iter(re.findall("[-/.]", cell)), "/")
    year = "%Y" if re.search(r"\d{4}", cell) else "%y"
    clock = {0: "", 1: " %H:%M"}.get(cell.count(":"), " %H:%M:%S")
    if re.search("(?i)[ap]m", cell):
        clock = clock.replace("%H", "%I") + " %p"
    forms = [f"'{mark.join((*pair, year))}{clock}'" for pair in (("%d", "%m"), ("%m", "%d"))]
    return (
        f"{cell!r} may have the day or the month first, and no other date tells. "
        f"Give --date-format {forms[0]} or --date-format {forms[1]}."
    )


def coarsest(moments: Moments) -> Moments:
    """The same moments in the largest unit that holds them, so that they print briefly."""
    ticks, own = moments.view(np.int64), np.datetime_data(moments.dtype)[0]
    for unit in ("D", "s", "ms", "us"):
        if unit == own:
            break
        size = np.array(1, f"m8[{unit}]").astype(f"m8[{own}]").view(np.int64)
        if not (ticks[:9] % size).any() and np.array_equal((coarse := ticks // size) * size, ticks):
            return coarse.view(f"datetime64[{unit}]")
    return moments


def _by_pattern(text: pl.Series, form: str) -> Dates:
    def read(cells: pl.Expr, pattern: str) -> Moments:
        moments = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        return text.alias("cell").to_frame().lazy().select(moments).collect().to_series().to_numpy()

    try:
        if not re.search("%[-_0]?[dejFDsxcv+]", form):
            return Dates(read(_CELL + "|1", form + "|%d"))
        if local := re.fullmatch("(.*)%[:#]?z", form):
            clock = _CELL.str.replace("(Z|[-+][0-9:]{2,5})$", "")
            return _settle_zone(read(clock, local[1]), read(_CELL, form))
        return Dates(read(_CELL, form))
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"--date-format {form}: {str(error).splitlines()[0]}") from error


def _settle_zone(local: Moments, utc: Moments) -> Dates:
    if all(
        np.array_equal(part.astype("datetime64[D]"), part, equal_nan=True)
        for part in (local[:9], local)
    ):
        return Dates(local.astype("datetime64[D]"))
    return Dates(utc, zoned=True)


def _fields(text: pl.Series) -> dict[str, Ints]:
    """The parts of each cell, by the first spelling that fits it."""
    fields = {name: np.full(len(text), _ABSENT) for name in _FIELDS}
    rest = pl.DataFrame({"cell": text.str.to_lowercase()}).with_row_index("row").drop_nulls()
    for form in DATE_FORMS:
        if rest.is_empty():
            break
        fits = rest.get_column("cell").str.contains(f"^{form}$")
        if not fits.any():
            continue
        parts = rest.filter(fits).lazy().select("row", _CELL.str.extract_groups(f"^{form}$"))
        found = parts.unnest("cell").select("row", **_field_values(form)).collect()
        for name in found.columns[1:]:
            fields[name][found["row"].to_numpy()] = found[name].fill_null(_ABSENT).to_numpy()
        rest = rest.filter(~fits)
    return fields


def _field_values(form: str) -> dict[str, pl.Expr]:
    groups = re.findall(r"\?P<(\w+)>", form)
    number = {name: pl.col(name).cast(pl.Int64) for name in groups}
    values = {name: number[name] for name in groups if name in _FIELDS}
    values["short"] = (pl.col("year").str.len_bytes() == 2).cast(pl.Int64)
    if "name" in groups:
        values["month"] = pl.coalesce(
            pl.when(pl.col("name").str.contains(f"^(?:{starts})")).then(month)
            for month, starts in enumerate(MONTHS, 1)
        )
    if "quarter" in groups:
        values["month"] = 3 * number["quarter"] - 2
    if "half" in groups:
        after_noon = 12 * pl.col("half").eq("p").cast(pl.Int64)
        values["hour"] = (number["hour"] % 12 + after_noon).fill_null(number["hour"])
        values["nanos"] = pl.col("fraction").str.pad_end(9, "0").cast(pl.Int64)
    if "zone" in groups:
        size = 60 * number["zone_hour"] + number["zone_minute"].fill_null(0)
        named = 60 * pl.col("zone").replace_strict(ZONES, return_dtype=pl.Int64)
        values["east"] = pl.when(pl.col("sign") == "-").then(-size).otherwise(size).fill_null(named)
    return values


def _by_fields(fields: dict[str, Ints], order: str | None) -> Dates:
    if (fields["first"] == _ABSENT).all():
        return _assemble(fields, None)
    if order:
        return _assemble(fields, order)
    best, other = sorted((_assemble(fields, "dmy"), _assemble(fields, "mdy")), key=_strain)
    if fields["year"].max() < 100 and not (_runs_one_way(best) or _runs_one_way(other)):
        year_first = _assemble(fields, "ymd")
        if _runs_one_way(year_first):
            return year_first
    reads_as_much = np.array_equal(np.isnat(best.moments), np.isnat(other.moments))
    if reads_as_much and not np.array_equal(best.moments, other.moments, equal_nan=True):
        return best._replace(rival=other.moments)
    return best


def _strain(dates: Dates) -> tuple[int, int]:
    """How unlikely a reading is: the cells that it fails on, then its longest pause."""
    failed = np.isnat(dates.moments)
    days = np.sort(dates.moments[~failed]).astype("datetime64[D]").view(np.int64)
    return int(failed.sum()), int(np.diff(days).max(initial=0))


def _runs_one_way(dates: Dates) -> bool:
    before, after = dates.moments[:-1], dates.moments[1:]
    steps = np.count_nonzero(after > before), np.count_nonzero(after < before)
    # One blank cell or footer may have no date.
    return bool(min(steps) == 0 and np.count_nonzero(np.isnat(dates.moments)) <= 1)


def _assemble(fields: dict[str, Ints], order: str | None) -> Dates:
    year, month, day = fields["year"], fields["month"], fields["day"]
    if order:
        places = dict(zip(order, (fields["first"], fields["middle"], year), strict=True))
        loose = fields["first"] != _ABSENT
        year, month, day = (
            np.where(loose, places[letter], fixed)
            for letter, fixed in zip("ymd", (year, month, day), strict=True)
        )
    valid = (year >= 0) & (month >= 1) & (month <= 12)
    hour, minute, second, nanos = (np.maximum(fields[name], 0) for name in _FIELDS[5:9])
    months: Any = (12 * (_full_years(year, fields["short"] == 1) - 1970) + month - 1).astype(
        "datetime64[M]"
    )
    days = months.astype("datetime64[D]") + np.where(day == _ABSENT, 0, day - 1)
    seconds = 3600 * hour + 60 * minute + second
    valid &= (days.astype(months.dtype) == months) & (minute < 60) & (second <= 60)
    valid &= seconds <= 86_400
    fraction = nanos.astype("m8[ns]") if (nanos % 1000).any() else (nanos // 1000).astype("m8[us]")
    local = np.where(valid, days + seconds.astype("m8[s]") + fraction, _NAT)
    zoned = fields["east"] != _ABSENT
    if not zoned.any():
        return Dates(local, order=order)
    utc = local - np.where(zoned, fields["east"], 0).astype("m8[m]")
    return _settle_zone(local, utc)._replace(order=order)


def _full_years(year: Ints, short: Bools) -> Ints:
    """Add the century to years of two digits. A run such as 60, 65, 70 stays in one century."""
    present, pivot = np.unique(year[short]).tolist(), _FIRST_OF_THE_1900S
    for earlier, later in reversed(list(pairwise(present))):
        if earlier < pivot <= later <= earlier + _LONGEST_BREAK:
            pivot = earlier
    return year + short * np.where(year < pivot, 2000, 1900)
