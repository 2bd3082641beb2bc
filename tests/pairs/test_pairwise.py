import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from codep_cli import DataError, pairwise
from codep_cli.pairs.measures.table import MEASURES, PAIRWISE_DEFAULT
from tests.oracle import measures as oracle


def test_the_default_measures(codep, fixtures):
    prices = fixtures / "prices.csv"
    result = codep("pairwise", prices, "--columns", "USD,GBP", "--transform", "returns")
    found = pl.read_csv(io.StringIO(result.stdout))
    returns = pd.read_csv(prices, index_col=0).pct_change()
    assert result.stderr == ""
    assert found.columns == ["measure", "value", "n", "bins"]
    assert found["measure"].to_list() == list(PAIRWISE_DEFAULT)
    assert found.row(0)[1:] == (pytest.approx(returns.USD.corr(returns.GBP), abs=1e-12), 1279, None)
    assert found["bins"].drop_nulls().to_list() == [9] * 4


def test_measures_may_be_repeated_listed_or_all(codep, fixtures):
    flags = ["--columns", "USD,GBP", "--measure", "Gerber:.40,xi", "--measure", "all"]
    lines = codep("pairwise", fixtures / "prices.csv", *flags).stdout.splitlines()[1:]
    rest = [name for name in MEASURES if name not in ("xi", "cointegration")]
    assert [line.split(",")[0] for line in lines] == ["gerber:0.4", "xi", *rest]


@pytest.mark.parametrize("name", [name for name in MEASURES if name != "cointegration"])
def test_p_values_count_the_rotations(name):
    random = np.random.default_rng(1)
    x = random.integers(0, 9, 14).astype(float)
    y = np.round(random.normal(size=14) - 0.2 * x, 1)
    *_, bins, found = pairwise(np.c_[x, y], measure=name, permutations=99).row(0)
    tested = "pearson" if "angular" in name else name
    scores = np.array([oracle.measure(tested, x, np.roll(y, k), bins) for k in range(14)])
    if tested in ("pearson", "spearman", "kendall", "bicor", "gerber"):
        scores = np.abs(scores)
    elif tested in ("vi", "nvi"):
        scores = -scores
    assert found == np.mean(scores >= scores[0] - 1e-12)


def test_p_values_follow_the_seed_and_not_the_threads():
    pair = np.random.default_rng(2).normal(size=(3000, 2))

    def p(**options):
        return pairwise(pair, measure="pearson", permutations=200, **options)["p_value"][0]

    assert p(threads=1) == p(threads=2) != p(seed=1)
    pair[:, 1] += pair[:, 0]
    assert p() == 1 / 201


def test_p_values_on_levels_must_be_insisted_on(codep, fixtures):
    command = ("pairwise", fixtures / "prices.csv", "--columns", "USD,GBP", "--permutations", 9)
    refused = codep(*command)
    assert (refused.exit_code, "--allow-levels" in refused.stderr) == (2, True)
    assert codep(*command, "--allow-levels").stdout.startswith("measure,value,n,bins,p_value\n")


@pytest.mark.parametrize(("columns", "advice"), [("*", "--columns X,Y"), ("USD", "a second file")])
def test_it_takes_exactly_two_series(codep, fixtures, columns, advice):
    result = codep("pairwise", fixtures / "prices.csv", "--columns", columns)
    assert (result.exit_code, advice in result.stderr) == (2, True)


def test_series_that_never_meet():
    with pytest.raises(DataError, match="share 0 rows"):
        pairwise(np.array([[1, 2, np.nan, np.nan], [np.nan, np.nan, 3, 4]]).T)


def test_the_callers_array_is_left_alone():
    pair = np.asfortranarray(np.random.default_rng(3).normal(size=(40, 2)))
    before = pair.copy()
    pairwise(pair, measure="all", transform="winsorize:0.1")
    np.testing.assert_array_equal(pair, before)


def test_the_manual_defines_every_measure(fixtures):
    manual = (fixtures.parent / "docs" / "measures.md").read_text(encoding="utf-8")
    assert [each.usage for each in MEASURES.values() if f"| `{each.usage}` |" not in manual] == []


def test_two_files_are_joined_on_their_dates(codep, fixtures):
    files = [fixtures / "a.csv", fixtures / "b.csv"]
    flags = ["--transform", "log-returns", "--measure", "pearson,dcor", "--permutations", "199"]
    linear, curved = pl.read_csv(io.StringIO(codep("pairwise", *files, *flags).stdout)).rows()
    a, b = (pd.read_csv(file, index_col=0)["close"] for file in files)
    returns = np.log(pd.concat([a, b], axis=1, join="inner")).diff().dropna()
    assert linear[1:3] == (pytest.approx(returns.corr().iloc[0, 1], abs=1e-12), len(returns))
    assert curved[-1] == 0.005 < 0.1 < linear[-1]


def test_two_arrays_pair_by_position_and_two_pandas_series_by_date():
    x = pd.Series([1.0, 4, 2, 8, 5], pd.date_range("2024-01-01", periods=5), name="x")
    y = -x[:0:-1].rename("y")
    assert pairwise(x, y, measure="pearson").row(0)[1:3] == (-1, 4)
    assert pairwise(x.to_numpy(), x.to_numpy() ** 2, measure="kendall").row(0)[1:3] == (1, 5)
