"""What a feed's times are, and how `--slot` and `--epoch` cut them up."""

from dataclasses import dataclass

import numpy as np

from codep_cli.errors import UsageError, require_at_least
from codep_cli.options.declaration import Span
from codep_cli.series.spans import seconds_in

MICROSECONDS = 1e6  # in a second. Dates are held as a count of them since 1970
DAY = 86_400 * MICROSECONDS


@dataclass
class Timeline:
    """What a feed's times are: dates or plain numbers. Either is held as a float."""

    dated: bool | None = None  # None until the history or the feed shows a time
    zoned: bool = False  # whether dates are in UTC
    daily: bool = False  # whether the history has days without a time of day

    def length(self, span: float | None) -> float | None:
        """A span of the schedule, in the unit of the times."""
        return round(span * MICROSECONDS) if span and self.dated else span

    def label(self, time: float) -> str | float:
        if not self.dated:
            return int(time) if time.is_integer() else time
        moment = np.datetime64(int(time), "us")
        if self.daily and not time % DAY:
            return str(moment.astype("M8[D]"))
        return str(moment).removesuffix(".000000") + "Z" * self.zoned


@dataclass(frozen=True)
class Schedule:
    """How time is cut into slots and epochs.

    Spans are in seconds, or in the feed's own unit if its times are plain numbers.
    """

    slot: float | None
    epoch: float | None
    epoch_arrivals: int | None

    @classmethod
    def of(cls, slot: Span | None, epoch: Span | None, epoch_arrivals: int | None) -> "Schedule":
        require_at_least("--epoch-arrivals", epoch_arrivals, 1)
        if epoch is not None and epoch_arrivals is not None:
            raise UsageError("Give --epoch or --epoch-arrivals, not both.")
        return cls(_parse("--slot", slot), _parse("--epoch", epoch), epoch_arrivals)


def _parse(flag: str, span: Span | None) -> float | None:
    if span is None:
        return None
    if (seconds := seconds_in(span)) is None:
        raise UsageError(
            f"{flag} takes a span such as 500ms, 5s, 1m, 2h or 1d, or a number; not {span!r}."
        )
    return seconds
