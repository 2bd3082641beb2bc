"""`detect` where there is no peer to run: hard cases, many results, and progressive results."""

import re
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from codep_cli import detect
from tests.bench.search_data import dataset, write_csv
from tests.bench.suite_detect import time_detect
from tests.bench.timing import print_header, print_row, time_call

JUMP = "--min-jump 0.05 --min-size 3"
CASES = {
    "--measure spearman": ("returns", "SST", "levels"),
    "--measure euclidean": ("returns", "SST", "levels"),
    "--measure manhattan": ("returns", "SST", "levels"),
    JUMP: ("returns", "SST", "levels"),
    f"--pattern 1,3 {JUMP}": ("returns", "SST", "levels"),
    "--pattern 1,3": ("levels",),
    "--pattern 2,2": ("levels",),
    "--pattern 1,4": ("returns", "SST"),
    "--pattern 2,3": ("returns", "SST"),
    "--measure multipole --pattern 4": ("returns", "SST", "levels"),
    "--measure total-correlation": ("returns", "levels"),
}
MANY = 10_000_000
PROGRESSIVE = [
    ("returns", (2, 3), 0.93),
    ("returns", (2, 3), 0.9),
    ("returns", (2, 3), 0.88),
    ("SST", (2, 3), 0.997),
    ("levels", (1, 3), 0.992),
]


def run(options):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print_header("Top 100", "Data", "Search, s", "Peak, MB")
        for flags, names in CASES.items():
            for name in filter(lambda name: re.search(options.only, f"{flags} {name}"), names):
                write_csv(dataset(name, options.data), folder / "input.csv")
                search, process = time_detect([folder / "input.csv", *flags.split()], folder, 1)
                print_row(f"`{flags}`", name, search, process.peak_bytes // 10**6)
        if re.search(options.only, "many results"):
            _many_results(dataset("levels", options.data)[:, :452], folder)
    if re.search(options.only, "progressive"):
        print_header("Pattern", "Data", "τ", "Results", "Search, s", "Found in the first tenth")
        for name, pattern, tau in PROGRESSIVE:
            figures = _progressive(dataset(name, options.data), pattern, tau)
            print_row(",".join(map(str, pattern)), name, tau, *figures)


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
    seconds = sum(stage["duration"] for stage in found.stats["stageDurations"][:3])
    early = (found.results["timestamp"] < 0.1 * seconds * 1e9).mean()
    return f"{len(found):,}", seconds, f"{early:.0%}"
