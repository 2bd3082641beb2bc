"""Keeps the time that goes into getting kernels ready apart from that of the work."""

import threading
import time


class LoadingClock:
    """Runs while any thread compiles, loads or interprets a kernel."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders, self._since, self._total = 0, 0.0, 0.0

    def count(self, change: int) -> float:
        with self._lock:
            now = time.perf_counter()
            self._total += now - self._since if self._holders else 0
            self._holders, self._since = self._holders + change, now
            return self._total

    def __enter__(self) -> None:
        self.count(+1)

    def __exit__(self, *error: object) -> None:
        self.count(-1)


loading = LoadingClock()


def loading_seconds() -> float:
    """The time that this process has spent so far on kernels that were not ready."""
    return loading.count(0)


def working_seconds() -> float:
    """A clock that stands still meanwhile."""
    return time.perf_counter() - loading_seconds()
