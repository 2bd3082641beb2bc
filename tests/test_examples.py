"""Each worked example of the manual finds what tests/example_data.py planted."""

from itertools import combinations
from pathlib import Path

import polars as pl
import pytest

from tests.test_docs import ROOT, commands_in


@pytest.fixture
def work(codep, fixtures):
    """Run the commands under the heading that starts so."""
    Path("fixtures").symlink_to(fixtures)
    sections = (ROOT / "docs" / "examples.md").read_text().split("\n## ")

    def run(heading):
        (section,) = [text for text in sections if text.startswith(heading)]
        for words, status in commands_in(section):
            assert codep(*words).exit_code == status

    return run


def statuses(table):
    return dict(table["relation", "status"].rows())


def test_hedges_and_pairs(work):
    work("Hedges")
    hedges, model = pl.read_csv("hedges.csv"), pl.read_json("model.json")
    assert hedges["relation"].to_list() == ["OIL1 ~ OIL2 + OIL3"] * 7
    assert hedges["holdout"].min() > 0.85
    for weights in hedges["weights"]:
        assert list(map(float, weights.split())) == pytest.approx([1, 0.6, 0.4], abs=0.05)
    expected = {"BANK1 ~ BANK2": "holds", "TECH1 ~ TECH2": "broken"}
    assert statuses(model) == statuses(pl.read_csv("tonight.csv")) == expected
    assert model.filter(pl.col("adf") < -2.9)["relation"].to_list() == ["BANK1 ~ BANK2"]


def test_clusters(work):
    work("Clusters")
    clusters = pl.read_csv("clusters.csv").group_by("cluster").agg(pl.col("name").sort())
    sectors = [[f"{name}{at}" for at in range(1, 5)] for name in ("BANK", "OIL", "TECH")]
    assert sorted(clusters["name"].to_list()) == sectors


def test_teleconnections_and_a_predictor(work):
    work("Teleconnections")
    links, lead = pl.read_csv("links.csv"), pl.read_csv("lead.csv").row(0, named=True)
    assert (links["p_value"] == 0.01).to_list() == [True, True, False, False]
    assert (links["holdout"] > 0.8).to_list() == [True, True, False, False]
    assert links["relation"].str.replace_all(r"_\w+", "")[:2].to_list() == ["0N ~ -0N", "40S ~ 40N"]
    assert "Where the members are" in Path("links.html").read_text()
    assert (lead["relation"], lead["p_value"]) == ("20S_120W ~ 20N_160E[-4]", 0.01)
    assert lead["holdout"] > 0.5 > lead["own_past"]


def test_regions_and_genes(work):
    work("Brain")
    passing = pl.read_csv("synergy.csv").filter(pl.col("p_value") < 0.05, pl.col("holdout") > 0.02)
    assert passing["relation"].to_list() == ["PCC ~ Angular ~ Frontal"]
    modules = [[f"p{at}_at" for at in range(first, first + 5)] for first in (1, 6)]
    planted = {pair for module in modules for pair in combinations(module, 2)}
    assert set(pl.read_csv("genes.csv")["a", "b"].rows()) == planted


def test_stand_ins_and_an_alarm(work):
    work("Stand-ins")
    pairs = {"T_attic T_roof": "broken", "T_hall T_kitchen": "holds", "RH_bath RH_laundry": "holds"}
    expected = {" ~ ".join(two.split()[::way]): x for two, x in pairs.items() for way in (1, -1)}
    assert statuses(pl.read_csv("alarm.csv")) == expected
