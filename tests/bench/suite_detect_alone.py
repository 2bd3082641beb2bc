"""`detect` where there is no peer to run: hard cases, many results, and progressive results."""

import logging
import re
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from codep_cli import detect
from codep_cli.search.catalogue import MEASURES
from tests.bench.search_data import SHAPES, dataset, write_csv
from tests.bench.suite_detect import time_detect
from tests.bench.timing import print_header, print_row, search_seconds, time_call

JUMP = {"min_jump": 0.05, "min_size": 3}
DATA = ("returns", "SST", "levels", *SHAPES)
CASES = [
    {},
    {"signed": True},
    *({"measure": x} for x in list(MEASURES)[1:] if x != "gaussian-total-correlation"),
    JUMP,
    {"pattern": "1,3"},
    {"pattern": "1,3", **JUMP},
    {"pattern": "2,2"},
    {"measure": "multipole", "pattern": 4},
]
LIMIT = 10  # seconds
MANY = 10_000_000
PROGRESSIVE = [
    ("returns", (2, 3), 0.9),
    ("returns", (2, 3), 0.88),
    ("SST", (2, 3), 0.997),
    ("levels", (1, 4), 0.996),
]


def run(options):
    logging.disable(logging.WARNING)
    if re.search(options.only, "top 100"):
        print_header("Flags", *DATA)
        for query in CASES:
            flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in query.items())
            times = [_search_time(dataset(name, options.data), query) for name in DATA]
            print_row(f"`{flags.removesuffix(' True')}`" if flags else "None", *times)
    if re.search(options.only, "growth"):
        print_header("Data", "800 series", "8,000 series", "Ratio")
        for name, make in SHAPES.items():
            few, many = (_search_time(make(count), {}) for count in (800, 8000))
            print_row(name, few, many, "" if isinstance(many, str) else many / few)
    if re.search(options.only, "many results"):
        with tempfile.TemporaryDirectory() as scratch:
            _many_results(dataset("levels", options.data)[:, :452], Path(scratch))
    if re.search(options.only, "progressive"):
        print_header("Pattern", "Data", "τ", "Results", "Search, s", "Found in the first tenth")
        for name, pattern, tau in PROGRESSIVE:
            figures = _progressive(dataset(name, options.data), pattern, tau)
            print_row(",".join(map(str, pattern)), name, tau, *figures)


def _search_time(values, query):
    """The better of two runs, if they are short."""
    times = []
    while len(times) < 2 and sum(times) < 1:
        found = detect(values, time_limit=LIMIT, **query)
        if not found.complete:
            return f"over {LIMIT}"
        times.append(search_seconds(found))
    return min(times)


def _many_results(values, folder):
    """The whole command, against Polars sorting and writing the same rows from memory."""
    count, correlations = values.shape[1], np.corrcoef(values.T)
    a, b, d = np.random.default_rng(0).integers(0, count, (3, 200_000))
    scores = (correlations[a, b] + correlations[a, d]) / np.sqrt(2 + 2 * correlations[b, d])
    tau = np.quantile(scores, 1 - MANY / (count**3 / 2))
    write_csv(values, folder / "input.csv")
    process = time_detect([folder / "input.csv", "--tau", tau], folder, 1)[1]
    types = dict.fromkeys(("lhs", "rhs"), pl.String) | {"jump": pl.Float64}
    rows = pl.read_csv(folder / "ours.csv", schema_overrides=types).sample(
        fraction=1, shuffle=True, seed=0
    )
    seconds = time_call(
        lambda: rows.sort("sim", descending=True).write_csv(folder / "theirs.csv"), 1
    )[0]
    print_header("Rows", "codep, s", "Polars, s", "Ratio", "Peak, MB")
    print_row(
        f"{len(rows):,}",
        process.seconds,
        seconds,
        process.seconds / seconds,
        process.peak_bytes // 10**6,
    )


def _progressive(values, pattern, tau):
    found = detect(values, pattern=pattern, tau=tau, progressive=True)
    seconds = search_seconds(found)
    early = (found.results["timestamp"] < 0.1 * seconds * 1e9).mean()
    return f"{len(found):,}", seconds, f"{early:.0%}"
