"""How long the rest of a job will take."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable

from codep_cli.messages import warn

DAY = 86_400
_SETTLED = 1.0  # seconds, before which a pace says nothing
_WARNING_AFTER = 8.0  # seconds
_UNITS = (("years", 365 * DAY), ("days", DAY), ("hours", 3600), ("minutes", 60))


class Pace:
    """Leaves out the first quarter of the time so far, when work is often slower than later."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._marks: list[tuple[float, float]] = []  # times and shares, ever further apart
        self._moving, self.elapsed = False, 0.0

    def seconds_left(self, share: float) -> float | None:
        """Given the share that is done now. A share that falls starts a new estimate."""
        now = self._clock()
        if not self._marks or share < self._marks[-1][1]:
            self._marks, self._moving = [(now, share)], False
        elif not self._moving:  # the time so far went on starting up
            self._marks, self._moving = [(now, share)], share > self._marks[0][1]
        began = self._marks[0][0]
        self.elapsed = now - began
        if now - self._marks[-1][0] > max(self.elapsed, _SETTLED) / 16:
            self._marks.append((now, share))
        then, before = self._marks[bisect_right(self._marks, (began + self.elapsed / 4, 2)) - 1]
        if self.elapsed < _SETTLED or share <= before:
            return None
        return max(0.0, 1 - share) * (now - then) / (share - before)


class Lookout:
    """Warns, once, when a job will take days. `advice` says how to make it shorter."""

    def __init__(self, advice: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._advice, self._clock, self._warned = advice, clock, False
        self.begin("this job")

    def begin(self, step: str, later: float = 0) -> None:
        """`later` is how many times as long the steps after this one will probably take."""
        self._pace, self._step, self._later = Pace(self._clock), step, later

    def __call__(self, share: float) -> None:
        left = self._pace.seconds_left(share)
        if self._warned or left is None or self._pace.elapsed < _WARNING_AFTER:
            return
        if left + self._later * (left + self._pace.elapsed) >= DAY:
            self._warned = True
            after = ", and what follows it will probably take days or longer" * (self._later > 0)
            warn(f"At this pace, {self._step} needs {duration(left)} more{after}. {self._advice}")


def duration(seconds: float) -> str:
    """`about 40 seconds`, `about 3.5 hours`: two figures, as an estimate has no more."""
    if seconds > 1000 * _UNITS[0][1]:
        return "over 1,000 years"
    unit, length = next(((u, size) for u, size in _UNITS if seconds >= 2 * size), ("seconds", 1))
    count = seconds / length if length > 1 else max(2, math.ceil(seconds))
    return f"about {float(f'{count:.2g}'):g} {unit}"
