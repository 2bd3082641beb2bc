"""What the order of a column's dates shows about how they were read."""

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools

Moments = NDArray[np.datetime64]

_MONTHS_OF_CLOCK_CHANGES = (3, 4, 9, 10, 11)  # autumn, north or south of the equator
_DAY, _HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")


def runs_one_way(moments: Moments) -> bool:
    unknown = np.isnat(moments)
    known = (moments[~unknown] if unknown.any() else moments).view(np.int64)
    return bool((known[1:] >= known[:-1]).all() or (known[1:] <= known[:-1]).all())


def longest_pause(moments: Moments) -> int:
    """In days."""
    days = np.sort(moments[~np.isnat(moments)]).astype("M8[D]").view(np.int64)
    return int(np.diff(days).max(initial=0))


def past_the_12th(moments: Moments) -> Bools:
    """Which dates have a day that cannot be taken for a month."""
    return moments - moments.astype("M8[M]") >= 12 * _DAY


def swapped(moments: Moments) -> Moments:
    """With the day for the month and the month for the day, wherever that makes a date."""
    years, months, days = (moments.astype(f"M8[{unit}]") for unit in "YMD")
    month, day = (months - years).view(np.int64), (days - months).view(np.int64)
    other = years + (day % 12).view("m8[M]") + (month % 12).view("m8[D]") + (moments - days)
    return np.where(day < 12, other, moments)


def first_swapped(moments: Moments) -> int | None:
    """Of dates out of order, the first to blame, if only swapping day and month would mend it."""
    if runs_one_way(moments):
        return None
    days = moments.astype("M8[D]")
    starts = np.flatnonzero(np.r_[True, days[1:] != days[:-1]])
    days = days[starts]
    if runs_one_way(days) or not runs_one_way(mended := swapped(days)):
        return None
    return int(starts[np.argmax(mended != days)]) if past_the_12th(days).any() else None


def first_set_back(moments: Moments) -> int | None:
    """The first time that comes again, if only the end of summer time breaks their order."""
    if moments.dtype == "M8[D]":
        return None
    steps = np.diff(moments) * (1 if moments[0] <= moments[-1] else -1)
    back = np.flatnonzero(steps <= 0 * _HOUR)
    if not len(back) or (steps[back] < -_HOUR).any() or not may_repeat(moments[back + 1]).all():
        return None
    return int(back[0]) + 1


def may_repeat(moments: Moments) -> Bools:
    """Which local times may come twice: those from 1 to 3 on a Sunday in autumn."""
    days = moments.astype("M8[D]")
    hour, month = (moments - days) // _HOUR, moments.astype("M8[M]").view(np.int64) % 12 + 1
    is_sunday = np.is_busday(days, weekmask="Sun")
    return is_sunday & (hour >= 1) & (hour <= 3) & np.isin(month, _MONTHS_OF_CLOCK_CHANGES)
