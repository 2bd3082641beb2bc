"""Small, awkward inputs, and the comparison of a search with brute force."""

import numpy as np
import pytest
from hypothesis import strategies as st

from codep_cli import detect
from tests.oracle.search import POWERS, brute_force

TWO_SIDED = ["pearson", "spearman", "euclidean", "manhattan"]
ONE_SIDED = ["multipole", "total-correlation"]
GAUSSIAN = ["gaussian-total-correlation", "redundancy", "synergy"]


def made_up(kind, n_series, n_rows, seed):
    """A series per row."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((n_series, n_rows))
    factors = random.standard_normal((n_series, 2)) @ random.standard_normal((2, n_rows))
    series = {
        "noise": noise,
        "factors": factors + 0.2 * noise,
        "walks": noise.cumsum(axis=1),
        "near twins": factors[0] + 1e-3 * noise,
        "totals": (3 + noise).cumsum(axis=1) + 40 * noise * (np.c_[:n_series] == 1),
        "counts": random.integers(0, 3, noise.shape).astype(float),
    }[kind]
    series[:, 0] += np.ptp(series, axis=1) == 0
    return series


@st.composite
def tables(draw, most=9, rescaled=True):
    """With duplicates, mirror images, exact sums, and often more series than rows."""
    count = draw(st.integers(2, most))
    kind = draw(st.sampled_from(["noise", "factors", "walks", "near twins", "counts"]))
    series = made_up(kind, count, draw(st.sampled_from([3, 5, 12, 40])), draw(st.integers(0, 999)))
    one = st.integers(0, count - 1)
    changes = ["copy", "mirror", "sum", "offset"] + ["tiny", "huge"] * rescaled
    for change, a, b in draw(st.lists(st.tuples(st.sampled_from(changes), one, one), max_size=3)):
        if change in ("copy", "mirror"):
            series[a] = series[b] if change == "copy" else -series[b]
        elif 1e-3 < np.abs(series[a]).max() < 1e3:
            changed = {
                "sum": series[b] + series[b - 1],
                "offset": series[a] + 1024,
                "tiny": series[a] * 2.0**-660,
                "huge": series[a] * 2.0**660,
            }[change]
            series[a] = changed if np.ptp(changed) > 0 else series[a]
    return series


def rows_found(series, **options):
    """As brute force gives them: members are numbered by series, then lag, then sign."""
    every, n_signs = sorted({0, *options.get("lags", ())}), 1 + bool(options.get("signed"))
    rows = []
    for row in detect(series.T, **options).results.iter_rows(named=True):
        members, n_left = row["LHS"] + row["RHS"], len(row["LHS"])
        lags, signs = row.get("lags", [0] * len(members)), row.get("signs", [1] * len(members))
        members = tuple(
            (i * len(every) + every.index(lag)) * n_signs + {1: 0, -1: 1}[sign]
            for i, lag, sign in zip(members, lags, signs, strict=True)
        )
        rows.append((members[:n_left], members[n_left:], row["similarity"], row["jump"]))
    return rows


def _tied_as(found, expected):
    """A score that lies just between two roundings may take either, and its rank follows that."""
    scores = {row[:2]: row[2] for row in found}

    def rank(row):
        ours = scores.get(row[:2], row[2])
        score = ours if abs(ours - row[2]) < 1e-13 else row[2]
        return -np.rint(score * 1e12), len(row[0] + row[1]), row[:2]

    return sorted(expected, key=rank)


def assert_exact(series, pattern, strategies=("anchors", "clusters"), oracle=None, **query):
    """Both strategies give brute force's rows in its order, and each other's very bits."""
    asked = {key: value for key, value in query.items() if key not in ("target", "groups")}
    expected = brute_force(series, pattern, **asked, **(oracle or {}))
    found = [
        rows_found(series, pattern=pattern, strategy=strategy, threads=1 + number, **query)
        for number, strategy in enumerate(strategies)
    ]
    if query.get("measure") not in POWERS:
        expected = _tied_as(found[0], expected)
    assert [row[:2] for row in found[0]] == [row[:2] for row in expected]
    for row, wanted in zip(found[0], expected, strict=True):
        assert row[2:] == pytest.approx(wanted[2:], abs=1e-11)
    assert all(rows == found[0] for rows in found)
    return found[0]
