"""Spans of time such as `5m`, which `--resample`, `--slot` and `--epoch` take."""

import math
import re
from datetime import timedelta
from typing import TypeVar

from codep_cli.arrays import Floats
from codep_cli.options.declaration import Span

AGGREGATES = ("last", "sum", "mean")  # the ways to merge the values of one span

_SECONDS = {"": 1, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_SPAN = re.compile(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)")
_SHORTEST = 1e-6
_HAIR = 1e-9  # of a span, so that 0.3 falls in the fourth span of 0.1

Times = TypeVar("Times", float, Floats)


def seconds_in(span: Span) -> float | None:
    """None if it is no span. A bare number is taken as it is."""
    seconds = span.total_seconds() if isinstance(span, timedelta) else math.nan
    if isinstance(span, int | float):
        seconds = float(span)
    elif (match := _SPAN.fullmatch(str(span).strip())) and match[2] in _SECONDS:
        seconds = float(match[1]) * _SECONDS[match[2]]
    return seconds if _SHORTEST <= seconds < math.inf else None


def span_number(time: Times, span: float) -> Times:
    """Spans count from time 0, so those of a day start at midnight."""
    return (time / span + _HAIR) // 1
