"""Warnings for results that fade, for copies, and for series that are mostly flat."""

import logging

import numpy as np
import pandas as pd
import pytest

from codep_cli import DataError, UsageError, detect, matrix


def noise(n_rows, n_series):
    return np.random.default_rng(0).normal(size=(n_rows, n_series))


def test_a_lead_that_is_chance_is_told_from_a_real_one(caplog):
    caplog.set_level(logging.INFO, "codep_cli")
    values, query = noise(100, 30), {"measure": "r2", "target": "s0", "lags": "1:3", "top_k": 1}
    detect(values, **query)
    assert "--holdout 0.3 and --null 99" in caplog.text
    detect(values, holdout=0.3, **query)
    assert ("under half its score" in caplog.text, "detrend" in caplog.text) == (True, False)
    bent = values.copy()
    bent[70:, 0] += 5
    detect(bent, holdout=0.3, transform="detrend", **query)
    assert "line of detrend" in caplog.text
    caplog.clear()
    values[2:, 0] += 3 * values[:-2, 1]
    detect(values, holdout=0.3, **query)
    assert not caplog.text


def test_a_copy_is_no_stand_in_but_a_total_is(caplog):
    values = noise(100, 6)
    values[:, 1], values[:, 2] = 1.8 * values[:, 0] + 32, values[:, 3] + values[:, 4]
    detect(values, measure="r2", per_target=1)
    assert "copies, up to their unit: s0 and s1. If" in caplog.text


@pytest.mark.parametrize("transform", [None, "detrend"])
def test_flat_series_are_named_and_can_be_left_out(caplog, transform):
    values = noise(100, 20)
    values[:80, :6], values[:26, 6], values[::4, 7] = -1.8, 0, 9
    for job in (detect, matrix):
        caplog.clear()
        job(values, transform=transform)
        assert "About 30% of the series, such as s0, s1, s2, have one value" in caplog.text
    found = detect(values, transform=transform, max_flat=0.25)
    assert [each["name"] for each in found.stats["leftOut"]] == [f"s{at}" for at in range(7)]
    values[50:, 7] = np.nan  # which leaves it one value on 13 of 50 rows
    assert matrix(values, transform=transform, max_flat=0.25)["name"][0] == "s8"


def test_series_that_are_all_flat_are_the_data(caplog):
    counts = (noise(100, 20) > 0.8) * 1.0
    matrix(counts)
    assert "--max-flat" not in caplog.text
    with pytest.raises(DataError, match="leaves no series"):
        matrix(counts, max_flat=0.25)
    with pytest.raises(UsageError, match="between 0 and 1"):
        matrix(counts, max_flat=25)


@pytest.mark.parametrize("n_rows", [2000, 8000])
@pytest.mark.parametrize("drifts", [False, True])
def test_a_cycle_neither_hides_a_trend_nor_passes_for_one(caplog, n_rows, drifts):
    times = pd.date_range("2024", periods=n_rows, freq="10min")
    rest = noise(n_rows, 4).cumsum(axis=0) if drifts else noise(n_rows, 4)
    day = np.sin(np.c_[:n_rows] * 2 * np.pi / 144)
    matrix(pd.DataFrame(12 * day + rest / rest.std(axis=0), times, list("abcd")))
    assert ("anomaly:day" in caplog.text, "series trend" in caplog.text) == (True, drifts)
