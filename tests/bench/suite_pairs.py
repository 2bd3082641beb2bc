"""`matrix` and `pairwise` beside NumPy, pandas, SciPy, scikit-learn, dcor and skfolio.

A peer that is slow gets the first few series only, so times are compared per pair.
"""

import logging
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from codep_cli import matrix, pairwise
from tests.bench.timing import CODEP, print_header, print_row, time_call, time_command

SERIES, ROWS, LONG_ROWS, SHORT_ROWS = 1440, 1244, 1_000_000, 250
AGREEMENT = 1e-9

# Each peer is source text, so that the same lines run in this process and as a script.
NUMPY = "import numpy as np\nresult = np.corrcoef(frame.to_numpy(), rowvar=False)"
ANGULAR = NUMPY + "\nresult = np.sqrt((1 - result) / 2)"
RANKS = """
import numpy as np, scipy.stats
result = np.corrcoef(scipy.stats.rankdata(frame.to_numpy(), axis=0), rowvar=False)
"""
DCOR = """
import dcor, numpy as np
x = np.ascontiguousarray(frame.to_numpy().T)
result = np.eye(len(x))
for i, j in zip(*np.triu_indices(len(x), 1)):
    result[i, j] = result[j, i] = dcor.distance_correlation(x[i], x[j], method="mergesort")
"""
SKFOLIO = """
from skfolio.distance import MutualInformation
result = MutualInformation({}).fit(frame).{}
"""
XI = """
import numpy as np, scipy.stats
x = frame.to_numpy().T
result = np.array([scipy.stats.chatterjeexi(one, x, axis=1).statistic for one in x])
result = np.maximum(result, result.T)
"""
GERBER = """
import numpy as np
x = frame.to_numpy()
marks = (np.sign(x) * (np.abs(x) >= 0.5 * x.std(axis=0))).astype(np.float32)
both = (any_mark := np.abs(marks)).T @ any_mark
result = (marks.T @ marks).astype(float) / (np.add.outer(*[both.diagonal()] * 2) - both)
"""
LOWER_TAIL = """
import numpy as np
x = frame.to_numpy()
tails = (x <= np.quantile(x, 0.05, axis=0, method="inverted_cdf")).astype(np.float32)
both = (tails.T @ tails).astype(float)
result = both / np.maximum.outer(*[both.diagonal()] * 2)
"""
PANDAS = "result = frame.corr({!r})"


class Case(NamedTuple):
    flags: str
    shape: str  # of the data: see `_frame`
    peer: str
    source: str
    peer_series: int = SERIES  # through the API
    our_series: int = SERIES
    command_series: int | None = None  # with which the peer's script takes some seconds

    @property
    def name(self):
        return ", ".join(filter(None, [self.flags.split()[0], self.shape]))


MATRICES = [
    Case("pearson", "", "NumPy", NUMPY, command_series=SERIES),
    Case("angular", "", "NumPy", ANGULAR, command_series=SERIES),
    Case("pearson", "5,000 series", "NumPy", NUMPY, 5000, 5000, 5000),
    Case("angular", "5,000 series", "NumPy", ANGULAR, 5000, 5000, 5000),
    Case("pearson", "tall", "NumPy", NUMPY, 50, 50),
    Case("pearson", "short", "NumPy", NUMPY, 6000, 6000),
    Case("pearson", "gaps", "pandas", PANDAS.format("pearson"), 600, SERIES, SERIES),
    Case("pearson", "staggered", "pandas", PANDAS.format("pearson"), 600),
    Case("spearman", "", "SciPy", RANKS, command_series=SERIES),
    Case("spearman", "tall", "SciPy", RANKS, 16, 16),
    Case("spearman", "ties", "SciPy", RANKS),
    Case("spearman", "gaps", "pandas", PANDAS.format("spearman"), 130, 600, 400),
    Case("spearman", "staggered", "pandas", PANDAS.format("spearman"), 130, 600),
    Case("kendall", "", "pandas", PANDAS.format("kendall"), 100, 500, 350),
    Case("kendall", "short", "pandas", PANDAS.format("kendall"), 100, 3000),
    Case("kendall", "ties", "pandas", PANDAS.format("kendall"), 100, 500),
    Case("dcor", "", "dcor", DCOR, 50, 400, 150),
    Case("dcor", "short", "dcor", DCOR, 100, 3000),
    Case(
        "nmi --bins 10", "", "skfolio", SKFOLIO.format("n_bins=10", "codependence_"), 40, 600, 120
    ),
    Case("nvi --bins 10", "", "skfolio", SKFOLIO.format("n_bins=10", "distance_"), 40, 600, 120),
    Case("xi", "untied", "SciPy", XI, 60),
    Case("gerber", "", "NumPy", GERBER),
    Case("lower-tail", "", "NumPy", LOWER_TAIL),
]


def run(options):
    logging.getLogger("codep_cli").setLevel(logging.ERROR)
    returns, wanted = returns_in(options.data), re.compile(options.only).search
    if cases := [case for case in MATRICES if wanted(f"api {case.name}")]:
        print_header("Matrix", "Peer", "Peer, µs a pair", "Ours, µs a pair", "Ratio")
        for case in cases:
            _time_api(returns, case)
    for rows, calls in ((LONG_ROWS, 5), (SHORT_ROWS, 200)):
        if cases := [case for case in _pair_peers() if wanted(f"pair {rows} {case[0]}")]:
            print_header(f"{rows:,} rows", "Peer", "Peer, ms", "Ours, ms", "Ratio")
            for case in cases:
                _time_pair(rows, calls, *case)
    if cases := [x for x in MATRICES if x.command_series and wanted(f"command {x.name}")]:
        print_header(
            "Command", "Series", "Peer", "Peer, s", "Ours, s", "Ratio", "Peer, MB", "Ours, MB"
        )
        for case in cases:
            with tempfile.TemporaryDirectory() as folder:
                _time_command(returns, Path(folder), case)


def returns_in(data):
    if data:
        prices = pl.read_parquet(data / "stocks_nyse_2013_2017.parquet").select(
            pl.selectors.numeric()
        )
        returns = np.diff(np.log(prices.to_numpy().astype(float)), axis=0)
        return returns[:, ~np.isnan(returns).any(axis=0)][:, :SERIES]
    random = np.random.default_rng(0)
    factors = random.normal(size=(ROWS, 8)) @ random.normal(size=(8, SERIES))
    return 0.003 * factors + 0.01 * random.standard_t(4, (ROWS, SERIES))


def _frame(returns, shape, series):
    """Series beyond those that there are repeat them, some rows later."""
    random = np.random.default_rng(1)
    lags = range(-(-series // SERIES))
    values = np.hstack([np.roll(returns, lag, axis=0) for lag in lags])[:, :series]
    if shape == "gaps":
        values[random.random(values.shape) < 0.1] = np.nan
    elif shape == "staggered":
        starts = random.integers(0.9 * len(values), size=series) * (random.random(series) < 0.5)
        values[np.arange(len(values))[:, None] < starts] = np.nan
    elif shape == "ties":
        values = np.round(values / values.std(axis=0) / 2)
    elif shape == "untied":  # or the two sides would settle ties differently
        values += 1e-9 * random.random(values.shape)
    elif shape == "short":
        values = values[:60]
    elif shape == "tall":
        values = values[random.integers(len(values), size=500_000)]
        values *= random.lognormal(0, 0.1, (len(values), 1))
    return pd.DataFrame(values).add_prefix("s")


def _check(name, ours, theirs):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    above = np.triu_indices(len(theirs), 1)
    np.testing.assert_allclose(ours[above], theirs[above], rtol=0, atol=AGREEMENT, err_msg=name)


def _time_api(returns, case):
    flags, shape, peer, source, peer_series, our_series, _ = case

    def theirs(frame):
        scope = {"frame": frame}
        exec(source, scope)
        return scope["result"]

    measure, _, bins = flags.partition(" --bins ")
    many = _frame(returns, shape, our_series)
    few = many.iloc[:, :peer_series]
    theirs(few.iloc[:, :3])
    repeats = 5 if peer in ("NumPy", "SciPy") else 2
    slow, expected = time_call(lambda: theirs(few), repeats)
    time.sleep(0.2)  # BLAS's threads spin for a while after the peer's product
    job = partial(matrix, many, measure=measure, bins=bins or "auto")
    fast, found = time_call(job, repeats - 1)
    _check(case.name, found.drop("name"), expected)
    # Whoever goes first pays for memory that the system has not handed out before.
    del found, expected
    fast = min(fast, time_call(job, 2)[0])
    slow, fast = (2e6 * s / (n * (n - 1)) for s, n in ((slow, peer_series), (fast, our_series)))
    print_row(case.name, peer, slow, fast, slow / fast)


def _pair_peers():
    from scipy import stats

    def distance_correlation(x, y, bins):
        import dcor

        return dcor.distance_correlation(x, y, method="mergesort")

    def information(x, y, bins):
        from sklearn.metrics import mutual_info_score

        return mutual_info_score(None, None, contingency=np.histogram2d(x, y, bins)[0])

    return [
        ("pearson", "SciPy", lambda x, y, bins: stats.pearsonr(x, y).statistic),
        ("spearman", "SciPy", lambda x, y, bins: stats.spearmanr(x, y).statistic),
        ("kendall", "SciPy", lambda x, y, bins: stats.kendalltau(x, y).statistic),
        ("xi", "SciPy", lambda x, y, bins: stats.chatterjeexi(x, y).statistic),
        ("dcor", "dcor", distance_correlation),
        ("mi", "scikit-learn", information),
    ]


def _time_pair(rows, calls, name, peer, theirs):
    x, noise = np.random.default_rng(2).normal(size=(2, rows))
    y = x + x**2 + noise
    frame = pl.DataFrame({"x": x, "y": y})
    fast, found = time_call(lambda: pairwise(frame, measure=name), calls)
    bins = found["bins"][0]
    slow, expected = time_call(lambda: theirs(x, y, bins), calls)
    np.testing.assert_allclose(found["value"][0], expected, rtol=0, atol=AGREEMENT, err_msg=name)
    print_row(name, peer, 1e3 * slow, 1e3 * fast, slow / fast)


def _time_command(returns, folder, case):
    name, (flags, shape, peer, source, _, _, series) = case.name, case
    data, ours, theirs = (str(folder / f"{stem}.csv") for stem in ("data", "ours", "theirs"))
    pl.from_pandas(_frame(returns, shape, series)).write_csv(data)
    script = (
        f"import pandas as pd\nframe = pd.read_csv({data!r})\n{source}\n"
        f"pd.DataFrame(result, frame.columns, frame.columns).to_csv({theirs!r})"
    )
    command = [*CODEP, "matrix", data, "--measure", *flags.split(), "-o", ours]
    fast = min(time_command(command) for _ in range(2))  # the first may have to compile
    slow = time_command([sys.executable, "-c", script])
    _check(name, *(pl.read_csv(file)[:, 1:] for file in (ours, theirs)))
    seconds, megabytes = (
        (slow.seconds, fast.seconds),
        (slow.peak_bytes / 1e6, fast.peak_bytes / 1e6),
    )
    print_row(name, series, peer, *seconds, slow.seconds / fast.seconds, *megabytes)
