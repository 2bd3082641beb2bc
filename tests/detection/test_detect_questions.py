"""What comes with lagged, fitted and selected results, and the walk over windows."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from codep_cli import DataError, Stream, UsageError, detect
from tests.oracle.search import scorer
from tests.search.cases import made_up

DAYS = np.datetime64("2020-01-01") + np.arange(300)


def framed(series):
    columns = dict(zip("ABCDEFGH", series, strict=False))
    return pl.DataFrame({"date": DAYS[: series.shape[1]]} | columns)


@pytest.fixture
def leads():
    series = made_up("noise", 6, 300, seed=0)
    series[0, 6:] += 4 * series[1, :-6] + 2 * series[2, 3:-3]
    return series


@pytest.fixture
def flow():
    series = made_up("noise", 4, 300, seed=1) * np.c_[[1e-3, 5, 1, 1]]
    series[0] += series[1] + series[2]
    return framed(series)


def test_a_lead_reads_as_one_and_passes_its_checks(leads, codep):
    framed(leads).write_csv("in.csv")
    flags = ("--lags", "1:6", "--measure", "r2", "--holdout", 0.3, "--null", 19, "--top-k", 1)
    row = pl.read_csv(codep("detect", "in.csv", *flags).stdout.encode()).row(0, named=True)
    assert (row["relation"], row["lags"], row["p_value"]) == ("A ~ B[-6] + C[-3]", "0 6 3", 0.05)
    assert list(map(float, row["weights"].split())) == pytest.approx([1, 4, 2], abs=0.2)
    assert row["own_past"] == pytest.approx(
        np.corrcoef(leads[0, 6:210], leads[0, 3:207])[0, 1] ** 2
    )
    codep("detect", "in.csv", *flags, "--output-dir", "out")
    again = codep("detect", "--params", "out/parameters.json").stdout
    assert pl.read_csv(again.encode()).row(0, named=True) == row


@pytest.mark.parametrize("measure", ["pearson", "euclidean", "multipole"])
def test_own_past_is_the_score_at_the_least_positive_lag(measure):
    series = made_up("walks", 4, 50, seed=1)
    found = detect(series.T, measure=measure, lags=[0, 2, 5], top_k=200).results
    for lhs, lags, own_past in found["LHS", "lags", "own_past"].rows():
        own, lag = series[lhs[lags.index(0)]], min(filter(None, lags), default=0)
        sides = ((0, 1), ()) if measure == "multipole" else ((0,), (1,))
        expected = scorer(np.array([own[5:], own[5 - lag : 50 - lag]]), measure)(*sides)
        assert own_past == (pytest.approx(expected) if lag else None)


@pytest.mark.parametrize("top_k", [3, 60])
@pytest.mark.parametrize(
    "asked", [{"measure": "r2"}, {"signed": True, "pattern": "2,2"}, {"lags": "0:2"}]
)
def test_frozen_weights_are_scored_on_later_rows(asked, top_k):
    series = made_up("factors", 6, 100, seed=2) * np.c_[1:7] + np.c_[10:16]
    found = detect(series.T, holdout=0.3, top_k=top_k, **asked).results
    for row in found.rows(named=True):
        members, n_left = row["LHS"] + row["RHS"], len(row["LHS"])
        lags = row.get("lags", [0] * len(members))
        later = np.array([series[i, 70 - x : 100 - x] for i, x in zip(members, lags, strict=True)])
        terms = later * np.c_[row["weights"]]
        left, right = terms[:n_left].sum(axis=0), terms[n_left:].sum(axis=0) + row["intercept"]
        expected = 1 - np.mean((left - right) ** 2) / left.var()
        assert row.get("holdout_r2", row["holdout"]) == pytest.approx(expected)


def test_weights_of_rescaled_series_keep_their_scale_on_later_rows(flow):
    plain, scaled = (
        detect(flow, measure="r2", holdout=0.3, transform=each).results["holdout"]
        for each in (None, "zscore")
    )
    assert scaled.to_list() == pytest.approx(plain.to_list())


def test_a_balance_of_unequal_parts_wins_by_fitted_weights(flow):
    best = detect(flow, measure="r2", target="A", pattern="1,3").results.row(0, named=True)
    assert (best["relation"], best["weights"]) == ("A ~ B + C", pytest.approx([1, 1, 1], abs=1e-3))


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (
            "--measure r2 --target A --min-size 3 --min-jump 0.6 --tau 0.9",
            "Without --min-jump 0.6, the best is",
        ),
        ("--tau 0.999", "Without --tau 0.999, the best is A ~ B, at 0.97"),
        ("--tau 0.9999 --min-size 3 --min-jump 0.9", "--tau 0.9999 and --min-jump 0.9 and"),
    ],
)
def test_no_results_name_the_flag_that_removed_them(codep, flow, flags, told):
    flow.write_csv("in.csv")
    assert told in codep("detect", "in.csv", *flags.split(), "-v").stderr
    assert told not in codep("detect", "in.csv", *flags.split()).stderr


def test_the_advised_threshold_gives_a_result(flow):
    (sentence,) = detect(flow, tau=0.999).advice
    assert len(detect(flow, tau=float(sentence.split("--tau ")[-1].split()[0]))) == 1


def test_a_hidden_simpler_relation_is_shown(flow, caplog):
    detect(flow, target="A", top_k=5)
    detect(flow, target="A", measure="r2", min_size=3)
    assert not caplog.text
    detect(flow, target="A", min_size=3)
    assert "--min-size hides a simpler relation" in caplog.text
    assert "A ~ B (0.977)" in caplog.text


@pytest.mark.parametrize(("n_rows", "bins"), [(30, 2), (269, 2), (270, 3), (20_000, 10)])
def test_bins_follow_the_rows_and_are_stored(n_rows, bins):
    series = made_up("factors", 3, n_rows, seed=0).T
    found = detect(series, measure="total-correlation")
    assert found.parameters["bins"] == bins
    assert found.results.equals(detect(series, measure="total-correlation", bins=bins).results)


def test_what_was_stored_without_bins_keeps_ten(codep, flow):
    flow.write_csv("in.csv")
    asked = ("detect", "in.csv", "--measure", "total-correlation")
    ten = codep(*asked, "--bins", 10, "--checkpoint", "saved").stdout
    assert codep(*asked, "--checkpoint", "saved").stdout == ten != codep(*asked).stdout
    codep(*asked, "--output-dir", "out")
    stored = json.loads(Path("out/parameters.json").read_text())
    Path("old.json").write_text(json.dumps({k: x for k, x in stored.items() if k != "bins"}))
    assert codep("detect", "--params", "old.json").stdout == ten


@pytest.mark.parametrize(
    "asked",
    [
        {"measure": "r2", "per_target": 2, "lags": "0:1"},
        {"distinct": 0.7, "top_k": 12},
        {"measure": "synergy", "max_per_series": 2, "transform": "residual:mean"},
    ],
)
def test_a_checkpoint_that_is_stopped_again_and_again_gives_the_same(asked, tmp_path, monkeypatch):
    monkeypatch.setattr("codep_cli.search.selection._FIRST_DEPTH", 2)
    series, saved = made_up("factors", 30, 60, seed=4).T, tmp_path / "saved"
    for _ in range(200):
        if (found := detect(series, checkpoint=saved, time_limit=1e-9, **asked)).complete:
            break
    assert found.complete
    assert found.results.equals(detect(series, **asked).results)


@pytest.mark.parametrize("date", ["2020-08", "2020-08-01", np.datetime64("2020-08-01")])
def test_a_holdout_date_is_the_first_held_out(flow, date):
    found = detect(flow, holdout=date)
    assert found.stats["firstHoldoutRow"] == "2020-08-01"
    assert found.results.equals(detect(flow, holdout=87 / 300).results)


@pytest.mark.parametrize(
    "asked", [{}, {"measure": "r2", "target": "B", "lags": "1"}, {"transform": "residual:mean"}]
)
def test_each_window_is_a_run_on_its_rows(asked):
    series = made_up("factors", 6, 100, seed=5)
    series[0, :45] = np.nan
    frame = framed(series)
    found = detect(frame, window=40, step=20, top_k=5, **asked)
    windows = found.results.partition_by("from", maintain_order=True)
    assert [each["to"][0] for each in windows] == DAYS[[39, 59, 79, 99]].astype(str).tolist()
    for start, window in zip(range(0, 61, 20), windows, strict=True):
        rows = frame[start : start + 60].drop(["A"] * (start < 45))
        alone = detect(rows, top_k=5, holdout=1 / 3 if start < 60 else None, **asked).results
        assert window["relation"].equals(alone["relation"])
        assert window["similarity"].to_list() == pytest.approx(alone["similarity"].to_list())
        later = alone["holdout"].to_list() if start < 60 else [None] * 5
        assert window["holdout"].to_list() == pytest.approx(later)
    stats, counts = found.stats, found.results["relation"].value_counts()["count"]
    assert stats["medianHoldout"] == found.results["holdout"].median()
    assert (stats["nRelations"], stats["nRecurring"]) == (len(counts), (counts > 1).sum())


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"lags": "-1:1"}, "0 or more"),
        ({"lags": "299"}, "`lags` leaves 1"),
        ({"measure": "r2", "pattern": "2,2"}, "1,K"),
        ({"measure": "synergy", "pattern": 2}, "from 3"),
        ({"measure": "synergy", "min_gain": 0.1}, "end at 1"),
        ({"measure": "multipole", "per_target": 1}, "left side"),
        ({"distinct": 0.5, "tau": 0.5, "progressive": True}, "cannot go with"),
        ({"window": 50, "holdout": 0.3}, "cannot go with"),
        ({"window": 301}, "more than its 300 rows"),
        ({"holdout": "2021"}, "0 to hold out"),
    ],
)
def test_a_query_without_meaning_is_refused(flow, asked, cause):
    with pytest.raises((UsageError, DataError), match=cause):
        detect(flow, **asked)


def test_a_notebook_shows_relations_as_text(flow):
    page = detect(flow.rename({"A": "<b>A"}), top_k=1)._repr_html_()
    assert "&lt;b&gt;A ~ B" in page


def test_a_stream_keeps_the_bins_of_its_state(tmp_path):
    series, asked = made_up("factors", 4, 60, seed=8).T, {"measure": "total-correlation"}
    with Stream(series, bins=10, state=tmp_path / "state", **asked) as stream:
        ten = stream.results
    with Stream(series, state=tmp_path / "state", **asked) as stream:
        stream.push(series[:1])
        stream.flush()
        later = detect(np.vstack([series[1:], series[:1]]), bins=10, **asked).results
        assert stream.results["similarity"].to_list() == pytest.approx(
            later["similarity"].to_list()
        )
    assert Stream(series, **asked).results["similarity"][0] < ten["similarity"][0] / 2
