"""`--holdout` and `--null`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.stats import rankdata

from codep_cli import detect
from codep_cli.series.surrogates import Surrogates
from tests.detection.test_detect import rows_of, write_series
from tests.oracle.search import brute_force, scorer
from tests.search.cases import ONE_SIDED, TWO_SIDED, made_up


def noise(kind, seed, n_series=10, n_rows=160):
    random = np.random.default_rng(seed)
    shape = (n_series, n_rows)
    shocks = random.standard_t(2, shape) if kind == "heavy" else random.standard_normal(shape)
    persistent = lfilter([1], [1, -0.8], shocks)
    return {
        "autocorrelated": persistent,
        "events": 1.0 * (persistent > 1.5),
        "jumps": shocks + 3 * (np.arange(n_rows) > random.integers(n_rows, size=(n_series, 1))),
        "walks": shocks.cumsum(axis=1),
        "seasons": shocks
        + 1.5 * np.sin(np.arange(n_rows) / 4 + random.uniform(0, 7, (n_series, 1))),
    }.get(kind, shocks)


def winsorized(series):
    return np.clip(series, *np.quantile(series, [0.1, 0.9], axis=1, keepdims=True))


@pytest.mark.parametrize("measure", TWO_SIDED + ONE_SIDED)
def test_each_part_is_scored_as_if_alone(measure):
    series = made_up("factors", 6, 50, seed=0)
    query = {"measure": measure, "top_k": 30, "transform": "winsorize:0.1"}
    found = detect(series.T, holdout=0.3, **query).results
    assert found.drop("^holdout.*$").equals(detect(series[:, :35].T, **query).results)
    score = scorer(winsorized(series[:, 35:]), measure, bins=2)
    expected = [score(tuple(lhs), tuple(rhs)) for lhs, rhs in found["LHS", "RHS"].rows()]
    assert found["holdout"].to_list() == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("transform", ["rank", "zscore", "unit", "winsorize:0.2", "diff"])
@pytest.mark.parametrize("measure", ["euclidean", "total-correlation"])
def test_later_rows_never_reach_the_search(measure, transform):
    series = made_up("factors", 6, 161, seed=1)
    changed = series.copy()
    changed[:, -40:] = 100 * made_up("noise", 6, 40, seed=2)
    one, other = (
        detect(each.T, measure=measure, transform=transform, holdout=0.25).results
        for each in (series, changed)
    )
    assert one.drop("holdout").equals(other.drop("holdout"))
    assert not one["holdout"].equals(other["holdout"])


def test_signs_hold_on_later_rows_and_a_series_that_stops_has_no_score():
    series = made_up("noise", 4, 40, seed=3)
    series[3, 20:] = 5
    found = detect(series.T, signed=True, tau=-1, holdout=0.5).results
    for lhs, rhs, signs, holdout in found["LHS", "RHS", "signs", "holdout"].rows():
        members = series[lhs + rhs, 20:] * np.c_[signs]
        right = tuple(range(1, len(members)))
        expected = None if 3 in lhs + rhs else scorer(members, "pearson")((0,), right)
        assert holdout == pytest.approx(expected)


@pytest.mark.parametrize(
    "query",
    [
        {"top_k": 20},
        {"top_k": 20, "signed": True, "min_jump": 0.05, "min_size": 3},
        {"tau": 0.2, "irreducible": True, "top_k": 4, "signed": True, "min_size": 3},
        {"tau": 0.1, "target": "s2", "groups": {"s0": "x", "s1": "x", "s2": "x"}},
        {"top_k": 20, "target": "s2", "groups": {"s0": "x", "s1": "x", "s2": "x"}, "lags": (0, 2)},
        *[{"top_k": 9, "measure": measure} for measure in TWO_SIDED[1:] + ONE_SIDED],
    ],
    ids=str,
)
def test_p_values_by_their_definition(query):
    series = made_up("noise", 6, 40, seed=4)
    series[2] += 0.5 * (series[3] + series[4])
    pattern = (3,) if query.get("measure") in ONE_SIDED else (1, 2)
    query = query | ({"bins": 10} if query.get("measure") == "total-correlation" else {})
    found = detect(series.T, null=9, seed=5, holdout=0.25, **query).results
    searched = series[:, :30].copy()
    searched = rankdata(searched, axis=1) if query.get("measure") == "spearman" else searched
    asked = {key: value for key, value in query.items() if key not in ("target", "groups")}
    if "target" in query:
        asked |= {"targets": [2], "barred": lambda a, b: max(a, b) < 3}
    replaced = asked.get("targets", slice(None))
    surrogates, searches = Surrogates(searched[replaced].copy(), seed=5, threads=1), []
    for number in range(9):
        searched[replaced] = surrogates.draw(number)
        searches.append(brute_force(searched, pattern, **asked))
    bests = [round(rows[0][2], 12) for rows in searches if rows]
    expected = [
        (1 + sum(best >= round(score, 12) for best in bests)) / 10 for score in found["similarity"]
    ]
    assert found["p_value"].to_list() == pytest.approx(expected)
    assert len(set(expected)) > 1


@pytest.mark.parametrize("kind", ["white", "heavy", "autocorrelated", "events"])
def test_noise_fails_both_checks(kind):
    runs = pl.concat(
        detect(noise(kind, seed).T, top_k=1, null=19, holdout=0.25, seed=seed, threads=1).results
        for seed in range(100)
    )
    # At a true rate of 5%, more than 10 in 100 comes about once in 90.
    assert (runs["p_value"] <= 0.05).sum() <= 10
    assert runs["p_value"].mean() == pytest.approx(0.5, abs=0.1)
    assert runs["similarity"].mean() > 0.25
    assert abs(runs["holdout"].mean()) < 3 * runs["holdout"].std() / 10


@pytest.mark.parametrize("kind", ["walks", "seasons", "jumps"])
def test_unrelated_walks_seasons_and_jumps_are_no_finding(kind):
    query = {"top_k": 1, "null": 19, "allow_levels": True, "threads": 1}
    runs = pl.concat(detect(noise(kind, seed).T, seed=seed, **query).results for seed in range(60))
    assert (runs["p_value"] <= 0.05).sum() <= 7
    assert runs["p_value"].mean() == pytest.approx(0.525, abs=0.1)


@pytest.mark.parametrize(("n_series", "n_rows"), [(20, 400), (300, 80)])
def test_a_planted_relation_passes_both(n_series, n_rows):
    series = noise("white", 0, n_series, n_rows)
    series[3] = series[7] - series[11] + 0.3 * series[3]
    query = {"signed": True, "top_k": 200, "null": 39, "holdout": 0.25}
    found = detect(series.T, **query).results
    best = found.row(0, named=True)
    assert (best["LHS"], best["RHS"], best["signs"]) == ([3], [7, 11], [1, 1, -1])
    assert (best["p_value"], best["holdout"] > 0.9) == (1 / 40, True)
    unrelated = found.filter(~pl.concat_list("LHS", "RHS").list.contains(3))
    assert unrelated["p_value"].min() > 0.05


def test_checks_reach_every_file_and_the_run_repeats(codep, fixtures):
    flags = ["--transform", "log-returns", "--top-k", 5, "--holdout", 0.3, "--null", 19]
    printed = codep("detect", fixtures / "prices.csv", *flags).stdout
    assert printed.startswith("lhs,rhs,headers1,headers2,sim,timestamp,jump,relation,holdout,p_v")
    codep("detect", fixtures / "prices.csv", *flags, "--output-dir", "out")
    assert (
        Path("out/results.csv")
        .read_text()
        .startswith("lhs,rhs,headers1,headers2,sim,timestamp,holdout,p_value\n")
    )
    records = json.loads(Path("out/results.json").read_text())
    assert [(r["holdout"], r["p_value"]) for r in records] == [
        (float(row["holdout"]), 0.05) for row in rows_of(printed)
    ]
    stats = json.loads(Path("out/stats.json").read_text())
    assert (stats["nRows"], stats["nHoldoutRows"], stats["nSurrogates"]) == (895, 384, 19)
    assert stats["lastRow"] < stats["firstHoldoutRow"] < stats["lastHoldoutRow"]
    assert codep("detect", "--params", "out/parameters.json", "--threads", 3).stdout == printed


def test_no_results_keep_the_columns(codep, fixtures):
    flags = ["--transform", "diff", "--tau", 1, "--holdout", 0.3, "--null", 5]
    assert codep("detect", fixtures / "prices.csv", *flags).stdout.endswith(
        "holdout,p_value,holdout_r2,weights,intercept,r2\n"
    )


def test_progressive_results_have_their_holdout_score(codep, fixtures):
    query = ["detect", fixtures / "prices.csv", "--transform", "diff", "--tau", 0.95]
    live, late = (
        {row["relation"]: row["holdout"] for row in rows_of(codep(*query, *flags).stdout)}
        for flags in (["--holdout", 0.3, "--progressive"], ["--holdout", 0.3])
    )
    assert live == late != {}


def test_trending_levels_get_no_p_values_unless_asked(codep, fixtures):
    result = codep("detect", fixtures / "prices.csv", "--null", 3)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--allow-levels" in result.stderr
    assert codep("detect", fixtures / "prices.csv", "--null", 3, "--allow-levels").exit_code == 0


def test_the_time_limit_covers_the_surrogates(codep):
    write_series("in.csv", noise("white", 0))
    result = codep("detect", "in.csv", "--null", 10**8, "--time-limit", 1, "--stats", "s.json")
    searched = json.loads(Path("s.json").read_text())["nSurrogates"]
    assert result.exit_code == 3
    assert f"rest on {searched:,} surrogates" in result.stderr
    assert float(rows_of(result.stdout)[0]["p_value"]) >= 1 / (1 + searched)


@pytest.mark.parametrize(
    ("flags", "status", "hint"),
    [
        ("--holdout 30", 2, "between 0 and 1"),
        ("--holdout 0", 2, "between 0 and 1"),
        ("--holdout nan", 2, "between 0 and 1"),
        ("--holdout 0.001", 1, "1 to hold out"),
        ("--holdout 0.999", 1, "1 to search"),
        ("--null 0", 2, "1 or more"),
        ("--null 9 --tau 0.9 --progressive", 2, "cannot go with"),
    ],
)
def test_bad_checks_are_refused(codep, fixtures, flags, status, hint):
    result = codep("detect", fixtures / "prices.csv", "-q", *flags.split())
    assert (result.exit_code, result.stdout) == (status, "")
    assert hint in result.stderr
