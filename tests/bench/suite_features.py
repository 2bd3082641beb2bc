"""`feature_distance` beside SciPy and scikit-learn. Each gives the whole square."""

import logging
import re
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import pairwise_distances

from codep_cli import feature_distance
from tests.bench.timing import CODEP, print_header, print_row, time_call, time_command

AGREEMENT = 1e-9

# Metric, assets, features, and whether the features are positive and of very different sizes.
STATIC = [
    *((metric, 5000, 100, False) for metric in ("angular", "euclidean", "cityblock")),
    *((metric, 5000, 100, True) for metric in ("angular", "euclidean")),
    *((metric, 8000, 12, False) for metric in ("angular", "euclidean", "cityblock")),
    *((metric, 1500, 1000, False) for metric in ("angular", "euclidean", "cityblock")),
    *((metric, 5000, 100, False) for metric in ("cosine", "correlation", "chebyshev")),
    ("braycurtis", 5000, 100, True),
    ("minkowski:3", 1000, 100, False),
]
# Metric, dates, assets, features, and the share of rows that are missing.
DATED = [
    ("angular", 250, 2000, 100, 0),
    ("angular", 250, 2000, 20, 0),
    ("euclidean", 250, 2000, 20, 0),
    ("cityblock", 250, 2000, 20, 0),
    ("angular", 250, 2000, 20, 0.1),
]
SCRIPT = """
import sys, numpy as np, pandas as pd
from sklearn.metrics import pairwise_distances
frame = pd.read_csv(sys.argv[1], index_col=0)
result = np.arccos(1 - pairwise_distances(frame.to_numpy(), metric="cosine")) / np.pi
pd.DataFrame(result, frame.index, frame.index).to_csv(sys.argv[2])
"""


def run(options):
    logging.getLogger("codep_cli").setLevel(logging.ERROR)
    wanted, rng = re.compile(options.only).search, np.random.default_rng(0)
    print_header("Static", "SciPy, s", "scikit-learn, s", "codep, s", "Ratio to the faster")
    for metric, assets, features, skewed in STATIC:
        if wanted(name := f"{metric}, {assets:,} × {features:,}{', skewed' * skewed}"):
            rows = rng.normal(size=(assets, features))
            _static(name, metric, np.exp(rows + rng.normal(0, 2, features)) if skewed else rows)
    print_header("`distances`", "SciPy loop, s", "codep, s", "Ratio", "MB: a tenth, all dates")
    for metric, *shape, missing in DATED:
        name = f"{metric}, {' × '.join(f'{size:,}' for size in shape)}{', gaps' * bool(missing)}"
        if wanted(name):
            history = rng.normal(size=shape)
            history[rng.random(shape[:2]) < missing] = np.nan
            _dated(name, metric, history)
    if wanted(name := "command, CSV to CSV, 3,000 assets"):
        _command(name, rng.normal(size=(3000, 100)))


def _through(function, metric, rows):
    name, _, power = metric.partition(":")
    if name != "angular":
        return function(rows, metric=name, **({"p": float(power)} if power else {}))
    cells = function(rows, metric="cosine")
    np.arccos(np.subtract(1, cells, out=cells), out=cells)
    return np.divide(cells, np.pi, out=cells)


def _static(name, metric, rows):
    job = partial(feature_distance, rows, metric=metric, scale="none")
    ours, frame = time_call(job, 3)
    scipy, expected = time_call(lambda: squareform(_through(pdist, metric, rows)), 2)
    _check(name, frame, expected)
    learn = min(
        time_call(partial(_through, partial(pairwise_distances, n_jobs=jobs), metric, rows), n)[0]
        for jobs, n in ((None, 1 + 4 * (metric in ("angular", "euclidean", "cosine"))), (-1, 1))
    )
    # Whoever goes first pays for memory that the system has not handed out before.
    del frame, expected
    ours = min(ours, time_call(job, 2)[0])
    print_row(name, scipy, learn, ours, min(scipy, learn) / ours)


def _scipy_loop(metric, history):
    sums, counts = 0.0, 0
    for rows in history:
        cells = _through(pdist, metric, rows)
        if np.isnan(rows).any():
            valued = ~np.isnan(cells)
            cells[~valued] = 0
            counts += valued
        else:
            counts += 1
        sums += cells
    return squareform(sums / counts)


def _dated(name, metric, history):
    job = partial(feature_distance, metric=metric, collapse="distances", fill="drop")
    peaks = []
    job(history[:2])
    for dates in (len(history) // 10, len(history)):
        tracemalloc.start()
        job(history[:dates])
        peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
        tracemalloc.stop()
    ours, frame = time_call(partial(job, history), 2)
    scipy, expected = time_call(partial(_scipy_loop, metric, history), 1)
    _check(name, frame, expected)
    print_row(name, scipy, ours, scipy / ours, ", ".join(peaks))


def _command(name, rows):
    print_header("Whole command", "pandas and scikit-learn, s", "codep, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        panel, ours, theirs = (Path(folder, f"{stem}.csv") for stem in ("panel", "ours", "theirs"))
        names = pl.Series("asset", [f"s{i}" for i in range(len(rows))])
        pl.DataFrame(rows).insert_column(0, names).write_csv(panel)
        command = [*CODEP, "feature-distance", panel, "-o", ours]
        seconds = min(time_command(command).seconds for _ in range(2))
        script = time_command([sys.executable, "-c", SCRIPT, panel, theirs]).seconds
        _check(name, pl.read_csv(ours), pl.read_csv(theirs)[:, 1:].to_numpy())
    print_row(name, script, seconds, script / seconds)


def _check(name, frame, expected):
    difference = np.abs(frame[:, 1:].to_numpy() - expected).max() / expected.max()
    if not difference < AGREEMENT:
        raise AssertionError(f"{name}: the answers differ by {difference:.2g}")
