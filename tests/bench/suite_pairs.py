"""`matrix` and `pairwise` beside NumPy, pandas, SciPy, scikit-learn, dcor and skfolio.

A peer that is slow gets the first few series only, so times are compared per pair.
"""

import logging
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from codep_cli import matrix, pairwise
from tests.bench.timing import CODEP, print_header, print_row, time_call, time_command

SERIES, ROWS, LONG_ROWS = 1440, 1244, 1_000_000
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

# Name, our flags, share of gaps, peer, its source, and its and our series through the API.
MATRICES = [
    ("pearson", "pearson", 0, "NumPy", NUMPY, SERIES, SERIES),
    ("angular", "angular", 0, "NumPy", ANGULAR, SERIES, SERIES),
    ("pearson, 5,000 series", "pearson", 0, "NumPy", NUMPY, 5000, 5000),
    ("angular, 5,000 series", "angular", 0, "NumPy", ANGULAR, 5000, 5000),
    ("pearson, gaps", "pearson", 0.1, "pandas", "result = frame.corr()", 600, SERIES),
    ("spearman", "spearman", 0, "SciPy", RANKS, SERIES, SERIES),
    ("spearman, gaps", "spearman", 0.1, "pandas", "result = frame.corr('spearman')", 130, 600),
    ("kendall", "kendall", 0, "pandas", "result = frame.corr('kendall')", 100, 500),
    ("dcor", "dcor", 0, "dcor", DCOR, 50, 400),
    ("nmi", "nmi --bins 10", 0, "skfolio", SKFOLIO.format("n_bins=10", "codependence_"), 40, 600),
    ("nvi", "nvi --bins 10", 0, "skfolio", SKFOLIO.format("n_bins=10", "distance_"), 40, 600),
]
# The series with which each peer's script takes several seconds, where that differs.
COMMAND_SERIES = {
    "pearson, gaps": SERIES,
    "spearman, gaps": 400,
    "kendall": 350,
    "dcor": 150,
    "nmi": 120,
    "nvi": 120,
}


def run(options):
    logging.getLogger("codep_cli").setLevel(logging.ERROR)
    returns = _returns(options.data)

    def chosen(group, cases):
        return [case for case in cases if re.search(options.only, f"{group} {case[0]}")]

    if cases := chosen("api", MATRICES):
        print_header("Matrix", "Peer", "Peer, µs a pair", "Ours, µs a pair", "Ratio")
        for case in cases:
            _time_api(returns, *case)
    if cases := chosen("pair", _long_pair_peers()):
        print_header("A million rows", "Peer", "Peer, s", "Ours, s", "Ratio")
        for case in cases:
            _time_long_pair(*case)
    if cases := chosen("command", MATRICES):
        print_header(
            "Command", "Series", "Peer", "Peer, s", "Ours, s", "Ratio", "Peer, MB", "Ours, MB"
        )
        for case in cases:
            with tempfile.TemporaryDirectory() as folder:
                _time_command(returns, Path(folder), *case[:6])


def _returns(data):
    if data:
        prices = pl.read_parquet(data / "stocks_nyse_2013_2017.parquet").select(
            pl.selectors.numeric()
        )
        returns = np.diff(np.log(prices.to_numpy().astype(float)), axis=0)
        return returns[:, ~np.isnan(returns).any(axis=0)][:, :SERIES]
    random = np.random.default_rng(0)
    factors = random.normal(size=(ROWS, 8)) @ random.normal(size=(8, SERIES))
    return 0.003 * factors + 0.01 * random.standard_t(4, (ROWS, SERIES))


def _frame(returns, gaps, series):
    """Series beyond those that there are repeat them, some rows later."""
    values = np.hstack([np.roll(returns, lag, axis=0) for lag in range(-(-series // SERIES))])
    values[np.random.default_rng(1).random(values.shape) < gaps] = np.nan
    return pd.DataFrame(values[:, :series]).add_prefix("s")


def _check(name, ours, theirs):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    above = np.triu_indices(len(theirs), 1)
    np.testing.assert_allclose(ours[above], theirs[above], rtol=0, atol=AGREEMENT, err_msg=name)


def _time_api(returns, name, flags, gaps, peer, source, peer_series, our_series):
    def theirs(frame):
        scope = {"frame": frame}
        exec(source, scope)
        return scope["result"]

    measure, _, bins = flags.partition(" --bins ")
    few, many = _frame(returns, gaps, peer_series), _frame(returns, gaps, our_series)
    theirs(few.iloc[:, :3])
    repeats = 5 if peer in ("NumPy", "SciPy") else 2
    slow, expected = time_call(lambda: theirs(few), repeats)
    fast, found = time_call(lambda: matrix(many, measure=measure, bins=bins or "auto"), repeats + 1)
    _check(name, found.drop("name"), expected)
    slow, fast = (2e6 * s / (n * (n - 1)) for s, n in ((slow, peer_series), (fast, our_series)))
    print_row(name, peer, slow, fast, slow / fast)


def _long_pair_peers():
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


def _time_long_pair(name, peer, theirs):
    x, noise = np.random.default_rng(2).normal(size=(2, LONG_ROWS))
    y = x + x**2 + noise
    frame = pl.DataFrame({"x": x, "y": y})
    fast, found = time_call(lambda: pairwise(frame, measure=name), 4)
    slow, expected = time_call(lambda: theirs(x, y, found["bins"][0]))
    np.testing.assert_allclose(found["value"][0], expected, rtol=0, atol=AGREEMENT, err_msg=name)
    print_row(name, peer, slow, fast, slow / fast)


def _time_command(returns, folder, name, flags, gaps, peer, source, series):
    series = COMMAND_SERIES.get(name, series)
    data, ours, theirs = (str(folder / f"{stem}.csv") for stem in ("data", "ours", "theirs"))
    pl.from_pandas(_frame(returns, gaps, series)).write_csv(data)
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
