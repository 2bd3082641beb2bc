"""Cointegration, windows, clusters, denoising and small calls, beside what people use for them.

A peer that is slow gets the first few series only, so its time is scaled by the pairs.
"""

import logging
import re
from itertools import combinations

import numpy as np
import pandas as pd

from codep_cli import matrix, pairwise
from tests.bench.suite_pairs import AGREEMENT, returns_in
from tests.bench.timing import print_header, print_row, time_call

WINDOW = 60


def run(options):
    logging.getLogger("codep_cli").setLevel(logging.ERROR)
    returns = pd.DataFrame(returns_in(options.data)).add_prefix("s")
    print_header("Job", "Peer", "Peer, ms", "Ours, ms", "Ratio")
    for name, peer, compare, *arguments in CASES:
        if re.search(options.only, name):
            slow, fast = compare(returns, *arguments)
            print_row(name, peer, 1e3 * slow, 1e3 * fast, slow / fast)


def _agree(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=AGREEMENT)


def _cointegration(returns):
    from statsmodels.tsa.stattools import coint

    levels, few = returns.cumsum(), list(combinations(range(15), 2))

    def loop(x):
        ways = ((x[i], x[j]) for pair in few for i, j in (pair, pair[::-1]))
        return np.reshape([coint(*two, maxlag=1, autolag=None)[0] for two in ways], (-1, 2))

    slow, expected = time_call(lambda: loop(levels.to_numpy().T).max(axis=1), 2)
    fast, found = time_call(lambda: matrix(levels, measure="cointegration"), 4)
    _agree(found[:, 1:].to_numpy()[tuple(np.transpose(few))], expected)
    return slow / len(few) * levels.shape[1] * (levels.shape[1] - 1) / 2, fast


def _windows(returns, count, step, gaps):
    frame = returns.iloc[:, :count]
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < gaps)
    slow, expected = time_call(lambda: frame.rolling(WINDOW, WINDOW // 2).corr(), 1)
    fast, found = time_call(lambda: matrix(frame, measure="pearson", window=WINDOW, step=step), 4)
    squares = expected.to_numpy().reshape(-1, count, count)[WINDOW - 1 :: step]
    _agree(found["value"], squares[:, *np.triu_indices(count, 1)].ravel())
    return slow, fast


def _clusters(returns, count, clusters):
    from skfolio.cluster import HierarchicalClustering
    from skfolio.distance import PearsonDistance
    from sklearn.metrics import adjusted_rand_score

    frame, most = returns.iloc[:, :count], None if clusters == "auto" else clusters
    slow, theirs = time_call(
        lambda: HierarchicalClustering(most).fit(PearsonDistance().fit(frame).distance_)
    )
    fast, found = time_call(lambda: matrix(frame, clusters=clusters))
    if most:  # each has its own rule for the count
        _agree(adjusted_rand_score(found["cluster"], theirs.labels_), 1)
    return slow, fast


def _denoising(returns, count):
    from skfolio.moments import DenoiseCovariance, EmpiricalCovariance
    from skfolio.utils.stats import cov_to_corr

    frame = returns.iloc[:, :count]
    peer = DenoiseCovariance(EmpiricalCovariance(nearest=False), nearest=False)
    slow, theirs = time_call(lambda: peer.fit(frame))
    fast, found = time_call(lambda: matrix(frame, measure="pearson", denoise=True))
    _agree(found[:, 1:], cov_to_corr(theirs.covariance_)[0])
    return slow, fast


def _small_matrix(returns, name):
    frame = returns.iloc[:250, :10].copy()
    slow, expected = time_call(lambda: frame.corr(name), 200)
    fast, found = time_call(lambda: matrix(frame, measure=name), 200)
    _agree(found[:, 1:], expected)
    return slow, fast


def _rolling_pair(returns):
    x, y = returns.s0, returns.s1
    slow, expected = time_call(lambda: x.rolling(WINDOW).corr(y), 50)
    fast, found = time_call(lambda: pairwise(x, y, measure="pearson", window=WINDOW, step=1), 50)
    _agree(found["value"], expected[WINDOW - 1 :])
    return slow, fast


CASES = [
    ("cointegration, 1,440 series", "statsmodels", _cointegration),
    ("window 60, step 1, 30 series", "pandas", _windows, 30, 1, 0),
    ("window 60, step 1, 100 series", "pandas", _windows, 100, 1, 0),
    ("window 60, step 20, 100 series", "pandas", _windows, 100, 20, 0),
    ("window 60, step 1, 100 series, gaps", "pandas", _windows, 100, 1, 0.01),
    ("window 60, step 1, one pair", "pandas", _rolling_pair),
    *(
        (f"clusters {k}, {n:,} series", "skfolio", _clusters, n, k)
        for k in (10, "auto")
        for n in (500, 1440)
    ),
    *((f"denoise, {n:,} series", "skfolio", _denoising, n) for n in (100, 500, 1440)),
    *(
        (f"250 × 10, {name}", "pandas", _small_matrix, name)
        for name in ("pearson", "spearman", "kendall")
    ),
]
