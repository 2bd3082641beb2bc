"""`--slot` and `--epoch`: how time is cut up."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from codep_cli.arrays import Floats
from codep_cli.errors import UsageError, require_at_least

_SECONDS = {"": 1, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_SPAN = re.compile(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)")
_SHORTEST = 1e-6
_HAIR = 1e-9  # of a span, so that 0.3 falls in the fourth span of 0.1

Span = str | float | timedelta
Times = TypeVar("Times", float, Floats)


@dataclass(frozen=True)
class Schedule:
    """Spans are in seconds, or in the feed's own unit if its times are plain numbers."""

    slot: float | None
    epoch: float | None
    epoch_arrivals: int | None

    @classmethod
    def of(cls, slot: Span | None, epoch: Span | None, epoch_arrivals: int | None) -> "Schedule":
        require_at_least("--epoch-arrivals", epoch_arrivals, 1)
        if epoch is not None and epoch_arrivals is not None:
            raise UsageError("Give --epoch or --epoch-arrivals, not both.")
        return cls(_parse("--slot", slot), _parse("--epoch", epoch), epoch_arrivals)


def span_number(time: Times, span: float) -> Times:
    """Spans count from time 0, so those of a day start at midnight."""
    return (time / span + _HAIR) // 1


def _parse(flag: str, span: Span | None) -> float | None:
    if span is None:
        return None
    seconds = span.total_seconds() if isinstance(span, timedelta) else math.nan
    if isinstance(span, int | float):
        seconds = float(span)
    elif (match := _SPAN.fullmatch(str(span).strip())) and match[2] in _SECONDS:
        seconds = float(match[1]) * _SECONDS[match[2]]
    if not _SHORTEST <= seconds < math.inf:
        raise UsageError(
            f"{flag} takes a span such as 500ms, 5s, 1m, 2h or 1d, or a number; not {span!r}."
        )
    return seconds
