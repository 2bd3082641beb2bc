"""Made-up feeds, and ways to read what a stream says."""

import json

import numpy as np
import polars as pl

# For the feed among the fixtures.
ROW_FLAGS = ["--transform", "log-returns", "--window", "30", "--tau", "0.9", "--irreducible"]
TICK_FLAGS = [*ROW_FLAGS, "--slot", "1m"]


def related(rng, n_series, n_rows):
    """Rows × series around 10, from a few shared factors."""
    factors = rng.standard_normal((n_rows, 3))
    noise = rng.standard_normal((n_rows, n_series)) * rng.uniform(0.05, 0.6, n_series)
    return 10 + (factors @ rng.uniform(-0.3, 1, (3, n_series)) + noise) / 2


def names(count):
    return [f"s{i}" for i in range(count)]


def history_frame(values, step=10):
    times = pl.Series("t", step * np.arange(len(values)))
    return pl.DataFrame(values, names(values.shape[1]), orient="row").insert_column(0, times)


def tick_frame(ticks):
    rows = [(time, f"s{series}", float(value)) for time, series, value in ticks]
    return pl.DataFrame(rows, ["time", "name", "value"], orient="row")


def rough_ticks(rng, rows, start, count, step=10):
    """With bursts, pauses, late ticks, outliers, and a series that stays silent for a while."""
    n_series, ticks, time = rows.shape[1], [], start
    while len(ticks) < count:
        time += int(rng.choice([0, 1, 2, step, 3 * step], p=[0.3, 0.3, 0.2, 0.17, 0.03]))
        burst = rng.permutation(n_series) if rng.random() < 0.2 else [rng.integers(n_series)]
        for series in burst:
            when = max(0, time - int(rng.integers(14 * step))) if rng.random() < 0.1 else time
            value = rows[when // step % len(rows), series] + rng.normal(0, 0.05)
            if series or len(ticks) > count * 0.7:
                ticks.append((when, int(series), value * (1e7 if rng.random() < 0.01 else 1)))
    return ticks


def numbered(rows):
    """Results as the oracle gives them."""
    return [
        (
            *(tuple(int(name[1:]) for name in row[side]) for side in ("lHeaders", "rHeaders")),
            row["similarity"],
        )
        for row in rows
    ]


def events_in(text):
    return [json.loads(line) for line in text.splitlines()]


def replayed(events):
    """The groups that stand after these events, none of which may be out of place."""
    standing = set()
    for event in events:
        group = tuple(event["lHeaders"]), tuple(event["rHeaders"])
        assert (group in standing) == (event["event"] == "leave"), event
        standing ^= {group}
    return standing


def groups_of(frame):
    return {(tuple(left), tuple(right)) for left, right in frame["lHeaders", "rHeaders"].rows()}
