"""Flags that are given twice, and keywords that are empty or None."""

import re

import polars as pl
import pytest

from codep_cli import UsageError, detect, feature_distance, matrix, pairwise
from codep_cli.cli.app import COMMANDS


def test_a_flag_that_is_given_twice_loses_nothing_in_silence(codep, fixtures):
    def run(*flags):
        return codep("matrix", fixtures / "prices.csv", "--transform", "diff", *flags)

    twice = run("--measure", "pearson", "--measure=spearman")
    assert (twice.exit_code, "given as pearson and as spearman" in twice.stderr) == (2, True)
    assert run("-o", "a.csv", "--output", "b.csv").exit_code == 2
    assert run("--measure", "pearson", "--measure", "pearson").exit_code == 0
    twice = run("--top-k", 5, "--top-k", 2)
    assert (twice.stdout, "The last counts" in twice.stderr) == (run("--top-k", 2).stdout, True)


@pytest.mark.parametrize("top_k", [None, 7])
def test_against_several_lists_each_pair_once(codep, fixtures, top_k):
    flags = ["--against", "USD", "--against", "GBP", *(["--top-k", top_k] if top_k else [])]
    found = pl.read_csv(codep("matrix", fixtures / "prices.csv", *flags).stdout.encode())
    usd, gbp = (matrix(fixtures / "prices.csv", against=name) for name in ("USD", "GBP"))
    expected = pl.concat([usd, gbp.filter(pl.col("b") != "USD")])
    expected = expected.sort("value").head(top_k) if top_k else expected
    assert found["a", "b"].equals(expected["a", "b"])


def test_an_empty_choice_is_not_taken_for_all(fixtures):
    prices, panel = fixtures / "prices.csv", {"asset": list("abc"), "size": [1, 2, 4]}
    with pytest.raises(UsageError, match="select is empty"):
        feature_distance(panel, select=[])
    for keyword in ("columns", "target"):
        with pytest.raises(UsageError, match=f"{keyword} is empty"):
            detect(prices, **{keyword: []})


@pytest.mark.parametrize("job", [matrix, pairwise])
def test_none_is_the_default(fixtures, job):
    given = {"columns": ["USD", "GBP"], "transform": "diff"}
    unset = dict.fromkeys(["bins", "measure", "seed"])
    assert job(fixtures / "prices.csv", **given, **unset).equals(
        job(fixtures / "prices.csv", **given)
    )


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_the_help_leads_with_a_few_flags_and_lists_each_once(codep, command):
    _, _, _, first, *others = codep(command.name, "-h").stdout.split("╭─ ")
    leading, rest = (re.findall(r"^│ (--[\w-]+)", text, re.M) for text in (first, "".join(others)))
    assert first.startswith("Most used")
    assert 4 < len(leading) < 10
    assert "--threads" in set(rest) - set(leading)
    assert not set(leading) & set(rest)
