import json
from pathlib import Path

import numpy as np
import pytest

from tests.detection.test_detect import rows_of, write_series
from tests.search.cases import made_up


@pytest.fixture
def spreads(codep):
    b, c, d, noise = made_up("noise", 4, 300, seed=0)
    series = [np.ones(300), b - c + 0.1 * noise, b, c, d, -d]
    write_series("in.csv", series, ["flat", "A", "B", "C", "D", "E"])
    return lambda *flags: codep("detect", "in.csv", "--signed", "--irreducible", "-q", *flags)


def test_spreads_and_inverses_in_csv(spreads):
    rows = rows_of(spreads("--tau", 0.99).stdout)
    assert [[row[key] for key in ("relation", "lhs", "rhs", "signs")] for row in rows] == [
        ["D ~ -E", "4", "5", "1 -1"],
        ["A ~ B - C", "1", "2-3", "1 1 -1"],
    ]
    relations = {row["relation"] for row in rows_of(spreads("--tau", 0.9).stdout)}
    assert relations == {"D ~ -E", "A ~ B - C", "B ~ A + C", "C ~ -A + B"}


def test_signs_reach_every_file_and_the_run_repeats(spreads, codep):
    spreads("--tau", 0.99, "--output-dir", "out")
    assert (
        Path("out/results.csv")
        .read_text()
        .startswith("lhs,rhs,headers1,headers2,sim,timestamp,signs\n")
    )
    records = json.loads(Path("out/results.json").read_text())
    assert [(r["LHS"], r["RHS"], r["signs"]) for r in records] == [
        ([4], [5], [1, -1]),
        ([1], [2, 3], [1, 1, -1]),
    ]
    again = codep("detect", "--params", "out/parameters.json", "--format", "json")
    relations = ["D ~ -E", "A ~ B - C"]
    assert json.loads(again.stdout) == [
        r | {"relation": x} for r, x in zip(records, relations, strict=True)
    ]


def test_no_signed_results_keep_their_columns(spreads):
    flags = ("--tau", 1, "--exclude", "E")
    assert spreads(*flags).stdout.endswith("relation,signs,weights,intercept,r2\n")
    assert json.loads(spreads(*flags, "--format", "json").stdout) == []


def test_signs_are_for_correlations(spreads):
    result = spreads("--tau", 0.5, "--measure", "euclidean")
    assert result.exit_code == 2
    assert "pearson and spearman" in result.stderr
