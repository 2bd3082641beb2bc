"""Time spent per stage of a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any


class Stopwatch:
    """Stages may nest and repeat; each moment counts towards the innermost one."""

    def __init__(self, *stages: str) -> None:
        self.seconds = dict.fromkeys(stages, 0.0)
        self._open: list[str] = []
        self._since = 0.0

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
        if self._open:
            name = self._open[-1]
            self.seconds[name] = self.seconds.get(name, 0.0) + now - self._since
        self._since = now
