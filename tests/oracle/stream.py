"""A stream by its definition: keep every tick, and build each epoch's window from nothing."""

from math import fsum, nan

import numpy as np

from tests.oracle.search import brute_force

OVER_TIME = {
    None: lambda slots: slots,
    "diff": lambda slots: slots[:, 1:] - slots[:, :-1],
    "returns": lambda slots: slots[:, 1:] / slots[:, :-1] - 1,
    "log-returns": lambda slots: np.log(slots[:, 1:] / slots[:, :-1]),
}


class Feed:
    """Times are whole numbers. Without `slot`, each distinct time is one."""

    def __init__(self, n_series, window, slot=None, aggregate="last", transform=None):
        self.n_series, self.slot, self.aggregate = n_series, slot, aggregate
        self.transform, self.capacity = transform, window + (transform is not None)
        self.ticks = []

    def key(self, time):
        return time // self.slot if self.slot else time

    def keys(self):
        keys = sorted({self.key(time) for time, _, _ in self.ticks})
        return list(range(keys[0], keys[-1] + 1)) if self.slot else keys

    def take(self, time, series, value):
        """Returns False if the tick is older than the window."""
        if self.ticks and self.key(time) < self.keys()[-self.capacity :][0]:
            return False
        self.ticks.append((time, series, value))
        return True

    def window(self):
        cells = {}
        for time, series, value in sorted(self.ticks, key=lambda tick: tick[0]):
            cells.setdefault((series, self.key(time)), []).append(value)
        slots = []
        for series in range(self.n_series):
            row, value = [], nan
            for key in self.keys():
                ticks = cells.get((series, key), [])
                if self.aggregate == "sum":
                    value = fsum(ticks)
                elif ticks:
                    value = ticks[-1] if self.aggregate == "last" else fsum(ticks) / len(ticks)
                row.append(value)
            slots.append(row[-self.capacity :])
        return OVER_TIME[self.transform](np.array(slots))


def windows(feed, ticks, epoch=None, epoch_arrivals=None):
    """The window after each epoch of these ticks."""
    span, waiting = epoch or feed.slot or 1, 0
    for tick in ticks:
        now = max(time for time, _, _ in feed.ticks)
        if waiting and not epoch_arrivals and tick[0] // span > now // span:
            yield feed.window()
            waiting = 0
        waiting += feed.take(*tick)
        if waiting == epoch_arrivals:
            yield feed.window()
            waiting = 0
    if waiting:
        yield feed.window()


def results(window, pattern, targets=(), barred=lambda a, b: False, **query):
    """Rows of (lhs, rhs, score). A series that is constant or has no value yet sits out."""
    if window.shape[1] < 3:
        return []
    kept = [i for i, row in enumerate(window) if not np.isnan(row).any() and len(set(row)) > 1]
    if targets and not set(targets) & set(kept):
        return []
    rows = brute_force(
        window[kept],
        pattern,
        targets=[kept.index(target) for target in targets if target in kept],
        barred=lambda a, b: barred(kept[a], kept[b]),
        **query,
    )
    return [
        (tuple(kept[i] for i in lhs), tuple(kept[i] for i in rhs), score)
        for lhs, rhs, score, _ in rows
    ]
