import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from codep_cli import feature_distance


@pytest.fixture
def panel(fixtures):
    return fixtures / "panel.csv"


@pytest.fixture
def table(codep, panel):
    def run(*flags):
        done = codep("feature-distance", panel, *flags)
        assert done.exit_code == 0, done.stderr
        return pl.read_csv(io.StringIO(done.stdout))

    return run


def test_with_no_flags_the_nearest_is_in_the_same_sector(table, panel):
    sectors = dict(pl.read_csv(panel).select("Ticker", "Sector").rows())
    nearest = table("--neighbours", 1)
    assert nearest.columns == ["asset", "rank", "neighbour", "distance"]
    assert nearest.height == 9
    assert all(sectors[a] == sectors[b] for a, b in nearest.select("asset", "neighbour").rows())


def test_the_command_gives_what_the_function_gives(table, panel):
    flags = ["--from", "2025-06", "--collapse", "distances", "--half-life", 2, "--long"]
    options = {"from_": "2025-06", "collapse": "distances", "half_life": 2, "long": True}
    assert table(*flags).equals(feature_distance(panel, **options))


def test_what_is_changed_or_left_out_is_told(codep, panel):
    done = codep("feature-distance", panel, "--stats", "stats.json")
    for told in ("Left out 1 asset (no row at 2025-12-31", "Filled 1 gap", "'Cap' is"):
        assert told in done.stderr
    stats = json.loads(Path("stats.json").read_text())
    assert [entry["name"] for entry in stats["leftOut"]] == ["CEDR"]
    assert stats["filled"] == [{"field": "PE", "cells": 1}]
    assert (stats["nAssets"], stats["nPairs"], stats["scale"]) == (9, 36, "rank")
    assert not codep("feature-distance", panel, "--to", "2025-09", "--scale", "rank").stderr
    assert "triangle" in codep("feature-distance", panel, "--collapse", "distances").stderr


@pytest.mark.parametrize("flags", [[], ["--neighbours", 2]])
def test_empty_cells_are_counted(codep, flags):
    rows = "asset,x,y|A,1,2|B,3,3|C,5,1".replace("|", "\n")
    done = codep("feature-distance", "-", "--metric", "correlation", *flags, stdin=rows)
    assert "No value for 2 of 3 pairs" in done.stderr
    assert ("B" in done.stdout) == (not flags)


@pytest.mark.parametrize("similarity", [[], ["--similarity", "max-distance"]])
def test_the_tree_is_built_on_distances(table, similarity):
    plain = table()
    tree = linkage(squareform(plain[:, 1:].to_numpy()), "ward")
    ordered = table("--order", "cluster", "--linkage", "tree.csv", "--plot", "map.svg", *similarity)
    assert ordered["name"].equals(plain["name"][leaves_list(tree)])
    assert np.array_equal(pl.read_csv("tree.csv").to_numpy(), tree)
    assert "<svg" in Path("map.svg").read_text()


@pytest.mark.parametrize(
    "layout",
    [
        [],
        ["--order", "cluster"],
        ["--long"],
        ["--top-k", 4],
        ["--against", "GINK"],
        ["--neighbours", 2],
    ],
)
def test_similarities_beside_the_distances_or_in_their_place(table, layout):
    distances = table(*layout, "--similarity-output", "alike.parquet")
    beside = pl.read_parquet("alike.parquet")
    assert distances.equals(table(*layout))
    assert beside.equals(table(*layout, "--similarity", "angular"))
    d, s = (frame.select(pl.col(pl.Float64)).to_numpy() for frame in (distances, beside))
    np.testing.assert_allclose(s, np.cos(np.pi * d), atol=1e-15)


def test_labels_feed_the_selector(codep, table, panel):
    select = ["--select", "Sector=Energy,Banks", "--select", "PE:observed", "--select", "beta"]
    listed = codep("feature-distance", panel, *select, "--labels").stdout
    assert listed == "Sector=Energy\nSector=Banks\nPE:observed\nbeta=market\nbeta=value\n"
    codep("feature-distance", panel, *select, "--labels", "-o", "labels.txt")
    assert Path("labels.txt").read_text() == listed
    Path("windows.txt").write_text(listed, "utf-8-sig", newline="\r\n")
    assert table("--select-file", "windows.txt", "--strict").equals(table(*select))


def test_a_function_in_the_working_directory_runs_once_a_pair(table):
    source = "calls = []\ndef gap(a, b):\n    calls.append(1)\n    return abs(a - b).sum()\n"
    Path("own_metrics.py").write_text(source)
    flags = ["--similarity", "exponential", "--order", "cluster"]
    own, ours = (table("--metric", name, *flags) for name in ("own_metrics:gap", "cityblock"))
    np.testing.assert_allclose(own[:, 1:].to_numpy(), ours[:, 1:].to_numpy(), rtol=1e-14)
    assert len(__import__("own_metrics").calls) == 36


def test_features_from_returns_need_no_panel(codep, fixtures):
    returns = ["--returns", fixtures / "prices.csv", "--transform", "log-returns"]
    flags = ["--columns", "USD,HKD,SEK,NOK", "--produce", "clusters:2", "--tau", 0]
    assert codep("feature-distance", *returns, *flags).stdout.split() == [
        "a,b,value,n",
        "USD,HKD,0.0,1",
        "SEK,NOK,0.0,1",
    ]


@pytest.mark.parametrize("flag", ["-o", "--features-output", "--similarity-output"])
def test_no_output_replaces_an_input(codep, panel, flag):
    Path("w.csv").write_text("weight\n1\n2\n3\n4\n")
    done = codep(
        "feature-distance", panel, "--collapse", "mean", "--weights", "w.csv", flag, "w.csv"
    )
    assert done.exit_code == 2
    assert "is an input" in done.stderr


def test_help_shows_optional_numbers(codep):
    assert "ffill[:N]" in codep("feature-distance", "--help").stdout


def test_labels_go_to_a_parquet_file_as_a_table(codep, fixtures):
    command = ["feature-distance", fixtures / "panel.csv", "--labels"]
    codep(*command, "-o", "labels.parquet")
    assert pl.read_parquet("labels.parquet")["label"].to_list() == codep(*command).stdout.split()
