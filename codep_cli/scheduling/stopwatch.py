"""Time spent per stage of a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any


class Stopwatch:
    """Stages may nest and repeat; each moment counts towards the innermost one."""

    def __init__(self, *stages: str) -> None:
        self.seconds = dict.fromkeys(stages, 0.0)
        self._open: list[str] = []
        self._since = 0.0
        self._aside: tuple[str, Callable[[], float]] | None = None
        self._aside_since = 0.0

    def set_aside(self, name: str, clock: Callable[[], float]) -> None:
        """From now on, book what `clock` advances to this stage, whichever one is open."""
        self._aside, self._aside_since = (name, clock), clock()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._book()
        self._open.append(name)
        try:
            yield
        finally:
            self._book()
            self._open.pop()

    def stats(self) -> dict[str, Any]:
        """The timings as `--stats` shows them."""
        return {
            "totalDuration": sum(self.seconds.values()),
            "stageDurations": [{"name": name, "duration": s} for name, s in self.seconds.items()],
        }

    def _book(self) -> None:
        now = perf_counter()
        elapsed, self._since = now - self._since, now
        if self._aside:
            name, clock = self._aside
            aside = clock() - self._aside_since
            self._aside_since += aside
            self.seconds[name] += aside
            elapsed = max(0.0, elapsed - aside)
        if self._open:
            self.seconds[self._open[-1]] = self.seconds.get(self._open[-1], 0.0) + elapsed
