"""Best subsets, information, lags, distinct results and `check`, beside their peers."""

import logging
import re
from itertools import combinations

import numba
import numpy as np
from scipy.stats import norm, rankdata
from sklearn.linear_model import orthogonal_mp_gram
from statsmodels.tsa.stattools import adfuller

from codep_cli import check, detect
from tests.bench.search_data import dataset
from tests.bench.timing import print_header, print_row, time_call

SCANNED = 4  # targets, for which every triple is tried
SURVEY = {"min_jump": 0.05, "min_size": 3}


def run(options):
    logging.disable(logging.WARNING)
    print_header("Job", "Peer", "Peer, s", "codep, s", "Ratio", "Note")
    for job in (_best_subsets, _information, _lags, _distinct, _check):
        for data in ("returns", "SST"):
            if re.search(options.only, f"{job.__name__} {data}"):
                for name, peer, theirs, ours, note in job(dataset(data, options.data)):
                    print_row(f"{name}: {data}", peer, theirs, ours, theirs / ours, note)


@numba.njit(fastmath=True)
def _best_of_all_triples(products, target):
    count, best, r = len(products), np.float32(0), products[target]
    rest, shared, row = np.empty((3, count), np.float32)
    for b in range(count):
        rest[:], shared[:] = 1 - products[b] ** 2, r - r[b] * products[b]
        shared[target] = 0
        for c in range(b + 1, count if b != target else 0):
            if c != target and rest[c] > 1e-4:
                so_far, inverse = r[b] ** 2 + shared[c] ** 2 / rest[c], 1 / rest[c]
                own, other, gains = products[c, c + 1 :], products[b, c + 1 :], row[c + 1 :]
                left, along, top = rest[c + 1 :], shared[c + 1 :], 0
                for d in range(len(own)):
                    partial = own[d] - products[b, c] * other[d]
                    gain = along[d] - shared[c] * partial * inverse
                    gains[d] = (
                        gain * gain / max(left[d] - partial * partial * inverse, np.float32(1e-4))
                    )
                row[target] = 0
                for bits in gains.view(np.int32):
                    top = max(top, bits)
                best = max(best, so_far + np.int32(top).view(np.float32))
    return best


def _best_subsets(values):
    """Seconds for each target, on one thread."""
    count, products = values.shape[1], np.corrcoef(values.T)
    query = {"measure": "r2", "pattern": "1,3", "per_target": 1, "min_gain": 0, "threads": 1}
    detect(values[:, :200], **query)
    ours, found = time_call(lambda: detect(values, **query).results, 1)
    best = found.sort(found["LHS"].list.first())["similarity"].to_numpy()
    narrow, targets = products.astype(np.float32), np.arange(0, count, count // SCANNED)
    _best_of_all_triples(narrow[:9, :9].copy(), 0)
    theirs, scanned = time_call(lambda: [_best_of_all_triples(narrow, t) for t in targets], 1)
    assert np.allclose(scanned, best[targets], atol=1e-4)
    yield "`r2`, the best 3", "a compiled scan", theirs / len(targets), ours / count, ""

    def greedy(target):
        own, shared = products[target].copy(), products[target] * (np.arange(count) != target)
        products[target] = products[:, target] = 0
        weights = orthogonal_mp_gram(products.T, shared, n_nonzero_coefs=3)
        products[target] = products[:, target] = own
        return weights @ shared

    targets = np.arange(0, count, 10)
    theirs, reached = time_call(lambda: np.array([greedy(t) for t in targets]), 1)
    missed = f"it misses the best for {np.mean(reached < best[targets] - 1e-9):.0%}"
    yield "The same", "scikit-learn's OMP", theirs / len(targets), ours / count, missed


def _information(values):
    values = values[:, :200]

    def in_batches():
        scores = np.corrcoef(norm.ppf(rankdata(values, axis=0) / (len(values) + 1)).T)
        sets = np.array([*combinations(range(len(scores)), 3)])
        squares = scores[sets[:, :, None], sets[:, None]]
        inverse = np.diagonal(np.linalg.inv(squares), axis1=1, axis2=2)
        return sets[np.argmax(np.linalg.slogdet(squares)[1] + np.log(inverse).sum(axis=1) / 2)]

    ours, found = time_call(lambda: detect(values, measure="synergy").results)
    theirs, best = time_call(in_batches, 1)
    assert found["LHS"][0].to_list() == best.tolist()
    yield "`synergy`, triples of 200", "batched NumPy", theirs, ours, ""


def _lags(values, most=5):
    """By hand, groups keep a series from meeting itself, and targets fix the left side."""
    count, rows = values.shape[1], len(values)

    def by_hand():
        shifted = np.hstack([values[most - lag : rows - lag] for lag in range(most + 1)])
        groups = {f"s{i}": i % count for i in range(shifted.shape[1])}
        return detect(shifted, groups=groups, target=[f"s{i}" for i in range(count)]).results

    ours, found = time_call(lambda: detect(values, lags=f"0:{most}").results, 2)
    theirs, expected = time_call(by_hand, 2)
    assert np.allclose(found["similarity"], expected["similarity"])
    yield f"`--lags 0:{most}`", "`detect` on shifted columns", theirs, ours, ""


def _distinct(values):
    plain = time_call(lambda: detect(values, top_k=20, **SURVEY).results)[0]
    ours = time_call(lambda: detect(values, top_k=20, distinct=0.6, **SURVEY).results)[0]
    yield "`--distinct 0.6`, top 20", "the same without it", plain, ours, ""


def _check(values, count=10_000):
    triples = np.random.default_rng(0).random((count, values.shape[1])).argpartition(3)[:, :3]
    texts, columns = [f"s{a} ~ s{b} + s{c}" for a, b, c in triples], values.T.copy()

    def one(left, *right):
        design = np.c_[columns[list(right)].T, np.ones(len(values))]
        rest = columns[left] - design @ np.linalg.lstsq(design[:-60], columns[left, :-60])[0]
        return adfuller(rest[-60:], maxlag=1, autolag=None, result_object=False)[0]

    ours, found = time_call(lambda: check(values, relations=texts, window=60))
    theirs, expected = time_call(lambda: [one(*triple) for triple in triples[:1000]], 1)
    assert np.allclose(found["adf"][:1000], expected)
    yield "`check`, 10,000 relations", "`lstsq` and `adfuller`", theirs * count / 1000, ours, ""
