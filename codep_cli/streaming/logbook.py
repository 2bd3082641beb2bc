"""The time that epochs took, in a fixed amount of memory."""

from collections import Counter, deque
from typing import Any

from codep_cli.streaming.events import Epoch

_LISTED = 10_000  # the latest epochs


class Logbook:
    def __init__(self) -> None:
        self._latest: deque[tuple[Any, ...]] = deque(maxlen=_LISTED)
        self._epochs = Counter(incremental=0, recompute=0)
        self._seconds = {"incremental": 0.0, "recompute": 0.0}
        self._arrivals = self._events = 0

    def add(self, epoch: Epoch) -> None:
        self._latest.append((*epoch[:2], len(epoch.events), *epoch[3:]))
        self._epochs[epoch.mode] += 1
        self._seconds[epoch.mode] += epoch.seconds
        self._arrivals += epoch.arrivals
        self._events += len(epoch.events)

    def stats(self) -> dict[str, Any]:
        keys = ("epoch", "time", "nEvents", "nArrivals", "mode", "duration", "nResults")
        return {
            "nEpochs": self._epochs.total(),
            "nArrivals": self._arrivals,
            "nEvents": self._events,
            "modes": {
                mode: {"nEpochs": count, "duration": self._seconds[mode]}
                for mode, count in self._epochs.items()
            },
            "epochs": [dict(zip(keys, row, strict=True)) for row in list(self._latest)],
        }
