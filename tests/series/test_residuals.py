"""Trends, cycles, components and confounds, removed in one fit."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codep_cli import DataError, Stream, UsageError, detect, matrix, pairwise
from codep_cli.series.split import Split
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import parse_transforms
from tests.oracle.residuals import indicators, residuals
from tests.search.cases import made_up

MONTHS = np.arange("2000-01", "2005-01", dtype="M8[M]").astype("M8[D]")


def removed(series, index, transform, n_fitted=None):
    table = SeriesTable(
        tuple(map(str, range(len(series)))), series, index, np.arange(len(series)), ""
    )
    return Split.at(table, n_fitted or len(index), parse_transforms(transform)).whole.values


def framed(series, index=MONTHS, prefix="s"):
    return pl.DataFrame({"date": index} | {f"{prefix}{i}": own for i, own in enumerate(series)})


def pairs_of(found):
    return {
        (lhs[0], rhs[0]): x for lhs, rhs, x in found["lHeaders", "rHeaders", "similarity"].rows()
    }


def assert_correlate_as(found, expected, first=0):
    squares = np.corrcoef(expected)
    wanted = {
        (f"s{first + a}", f"s{first + b}"): squares[a, b]
        for b in range(len(squares))
        for a in range(b)
    }
    assert pairs_of(found) == pytest.approx(wanted, abs=1e-9)


@given(
    words=st.sets(
        st.sampled_from(["detrend", "anomaly", "residual:mean", "residual:pca:2"]), min_size=1
    ),
    n_fitted=st.sampled_from([None, 40]),
    kind=st.sampled_from(["noise", "factors", "walks"]),
    seed=st.integers(0, 999),
)
def test_all_are_one_fit_on_the_searched_rows(words, n_fitted, kind, seed):
    series = made_up(kind, 8, 60, seed) * np.c_[1:9] + 50
    regressors = [MONTHS.astype(float)] * ("detrend" in words)
    regressors += indicators(np.arange(60) % 12) * ("anomaly" in words)
    components = 2 * ("residual:pca:2" in words)
    expected = residuals(series, regressors, "residual:mean" in words, components, n_fitted)
    assert removed(series, MONTHS, sorted(words), n_fitted) == pytest.approx(expected, abs=1e-7)


@given(seed=st.integers(0, 999))
def test_with_gaps_each_series_has_its_own_rows(seed):
    series = made_up("walks", 4, 60, seed)
    series[np.random.default_rng(seed).random(series.shape) < 0.1] = np.nan
    expected = residuals(series, [MONTHS.astype(float), *indicators(np.arange(60) % 5)])
    found = removed(series, MONTHS, "anomaly:5,detrend")
    assert found == pytest.approx(expected, abs=1e-8, nan_ok=True)


@pytest.mark.parametrize(
    ("word", "unit", "n_rows", "period"), [("day", "h", 100, 24), ("week", "D", 40, 7)]
)
def test_days_and_weeks(word, unit, n_rows, period):
    series, index = (
        made_up("noise", 3, n_rows, 0),
        np.datetime64("2024-03-05", unit) + np.arange(n_rows),
    )
    expected = residuals(series, indicators(np.arange(n_rows) % period))
    assert removed(series, index, f"anomaly:{word}") == pytest.approx(expected)


def test_daily_rows_lose_a_smooth_year():
    days, noise = np.datetime64("2020-01-01") + np.arange(1461), made_up("noise", 2, 1461, 0)
    angles = 2 * np.pi * np.arange(1461) / 365.25
    rest = removed(noise + 30 * np.sin(angles + 1) + 9 * np.cos(2 * angles), days, "anomaly")
    assert np.abs(rest - noise).max() < 0.3


def test_confounds_by_name_and_from_a_file_in_every_job(tmp_path):
    series = made_up("factors", 6, 60, seed=1).cumsum(axis=1)
    expected, whole = residuals(np.diff(series[2:]), np.diff(series[:2])), framed(series)
    whole["date", "s0", "s1"].reverse().write_csv(tmp_path / "factors.csv")
    ways = [(whole, "s0,s1"), (whole.drop("s0", "s1"), tmp_path / "factors.csv")]
    for data, confounds in ways:
        asked = {"transform": "diff", "confounds": confounds}
        assert_correlate_as(detect(data, pattern="1,1", tau=-1, **asked).results, expected, 2)
        listed = matrix(data, measure="pearson", long=True, **asked)
        assert sorted(listed["value"]) == pytest.approx(
            sorted(np.corrcoef(expected)[np.triu_indices(4, 1)])
        )
        one = pairwise(data, columns="s2,s3", measure="pearson", **asked)
        assert one["value"][0] == pytest.approx(np.corrcoef(expected)[0, 1])


def test_factors_that_are_returns_already_are_taken_as_they_are():
    moves = 0.01 * made_up("factors", 5, 60, seed=2)
    prices, factor = framed(np.exp(moves[:4].cumsum(axis=1))), framed(moves[4:], prefix="f")
    found = detect(prices, pattern="1,1", tau=-1, transform="log-returns", confounds=factor)
    assert_correlate_as(found.results, residuals(moves[:4, 1:], moves[4:, 1:]))


def test_a_stream_fits_on_its_window():
    series = made_up("factors", 7, 60, seed=3)
    asked = {"transform": ["detrend", "residual:mean"], "confounds": "s0", "pattern": "1,1"}
    stream = Stream(series[:, :30].T, window=30, tau=-1, **asked)
    stream.push(series[:, 30:].T)
    stream.flush()
    expected = residuals(series[1:, 30:], [np.arange(30), series[0, 30:]], mean=True)
    assert_correlate_as(stream.results, expected, 1)
    with pytest.raises(UsageError, match="anomaly:N"):
        Stream(series.T, transform="anomaly")


def test_a_shared_cycle_is_named_until_it_is_removed(caplog):
    seasonal = framed(made_up("noise", 5, 60, 0) + 4 * np.sin(np.arange(60) * np.pi / 6))
    detect(seasonal, transform="anomaly")
    assert not caplog.text
    detect(seasonal)
    assert "use --transform anomaly." in caplog.text


@pytest.mark.parametrize(
    ("n_series", "n_rows", "asked", "cause"),
    [
        (3, 60, {"transform": "residual:mean"}, "needs 4 series"),
        (5, 20, {"transform": "anomaly"}, "two whole cycles"),
        (5, 60, {"transform": "anomaly:day"}, "too far apart"),
        (5, 60, {"confounds": "s9"}, "no file or series"),
        (5, 60, {"confounds": "s*"}, "leaves no series"),
        (5, 60, {"transform": "anomaly:3,anomaly:4"}, "once"),
    ],
)
def test_a_fit_that_cannot_be_made_is_refused(n_series, n_rows, asked, cause):
    with pytest.raises((DataError, UsageError), match=cause):
        detect(framed(made_up("noise", n_series, n_rows, 0), MONTHS[:n_rows]), **asked)


def one_factor(seed):
    random = np.random.default_rng(seed)
    return random.uniform(0.5, 2, (12, 1)) * random.standard_normal(200) + random.standard_normal(
        (12, 200)
    )


@pytest.mark.parametrize("transform", ["residual:mean", "residual:pca:1"])
def test_one_factor_alone_passes_by_chance_and_a_planted_triple_surely(transform):
    def least_p(series):
        asked = {"transform": transform, "null": 9, "top_k": 1, "signed": True, "threads": 1}
        return detect(series.T, **asked).results["p_value"][0]

    assert np.mean([least_p(one_factor(seed)) <= 0.1 for seed in range(40)]) <= 0.2
    planted = one_factor(0)
    planted[0] += planted[1] + planted[2]
    assert least_p(planted) == 0.1


@pytest.mark.parametrize("asked", [{}, {"target": "s1", "measure": "r2"}])
def test_unequal_shares_in_one_factor_pass_by_chance_on_many_rows(asked):
    def least_p(seed, planted=0):
        noise = np.random.default_rng(seed).standard_normal((3000, 11))
        series = noise[:, :1] * np.linspace(2.5, 0.2, 10) + noise[:, 1:]
        series[:, 1] += planted * (noise[:, 4] + noise[:, 5])
        frame = pl.DataFrame(series, [f"s{at}" for at in range(10)])
        found = detect(frame, transform="residual:mean", null=9, top_k=1, threads=1, **asked)
        return found.results["p_value"].min() or 1

    assert np.mean([least_p(seed) <= 0.1 for seed in range(20)]) <= 0.35
    assert least_p(0, planted=0.5) == 0.1


def test_a_common_factor_is_named_when_everything_passes(caplog):
    detect(one_factor(0).T, null=19, top_k=20)
    assert "residual:mean" in caplog.text
