"""`parameters.json`: ours, a stored one of each format version, and the Java library's."""

import json
from datetime import date, timedelta
from pathlib import Path

import pytest

from codep_cli import UsageError, detect
from codep_cli.detection import parameters
from codep_cli.options.search import DetectOptions


@pytest.fixture
def java(fixtures, tmp_path):
    def write(**changes):
        record = {
            "inputPath": str(fixtures / "prices.csv"),
            "simMetricName": "PEARSON_CORRELATION",
            "maxPLeft": 1,
            "maxPRight": 2,
            "queryType": "TOPK",
            "tau": 0.9999,
            "topK": 40,
            "minJump": 0.0,
            "irreducibility": False,
            "nVectors": 12,
            "nDimensions": 200,
            "partition": 1,
            "allowVectorOverlap": False,
            "kMeans": 30,
            "shrinkFactor": 0,
        }
        (tmp_path / "java.json").write_text(json.dumps(record | changes))
        return tmp_path / "java.json"

    return write


def test_a_run_s_own_file_reproduces_it_from_any_folder(codep, fixtures, monkeypatch):
    Path("groups.csv").write_text("name,group\nUSD,dollar\nHKD,dollar\n")
    flags = "--measure spearman --pattern 1,3 --tau 0.3 --top-k 30 --min-jump 0 --min-size 3 "
    flags += "--transform returns --transform winsorize:0.05 --exclude C* --target USD "
    flags += "--groups groups.csv --n-dimensions 300 --partition 2 --output-dir first"
    codep("detect", fixtures / "prices.csv", *flags.split())
    monkeypatch.chdir("first")
    assert codep("detect", "--params", "parameters.json", "--output-dir", "../again").exit_code == 0
    assert Path("results.csv").read_text().count("\n") == 31
    for name in ("results.csv", "results.json", "parameters.json"):
        assert Path(name).read_bytes() == Path("../again", name).read_bytes()
    assert codep("detect", "--params", "parameters.json", "--top-k", 3).stdout.count("\n") == 4


def test_every_keyword_that_can_change_the_answer_is_stored():
    stored = {keyword for keyword, _ in (parameters._SHARED | parameters._OWN).values()}
    elsewhere = {"measure", "pattern", "progressive"}
    assert DetectOptions.__optional_keys__ - stored - elsewhere == {
        "params",
        "threads",
        "memory",
        "scheduler",
        "checkpoint",
        "report",
    }


def test_format_1_opens(fixtures):
    found = detect(fixtures / "prices.csv", params=fixtures / "parameters-1.json")
    assert len(found) == 61


@pytest.mark.parametrize(
    ("changes", "meaning"),
    [
        ({}, {"top_k": 40}),
        ({"queryType": "THRESHOLD", "tau": 0.9, "minJump": 0.01}, {"tau": 0.9, "min_jump": 0.01}),
        (
            {"simMetricName": "EUCLIDEAN_SIMILARITY"},
            {"measure": "euclidean", "top_k": 40, "transform": "unit", "combine": "sum"},
        ),
        (
            {
                "simMetricName": "TOTAL_CORRELATION",
                "maxPLeft": 3,
                "maxPRight": 0,
                "queryType": "THRESHOLD",
                "tau": 1.2,
            },
            {"measure": "total-correlation", "tau": 1.2, "irreducible": True, "bins": 10},
        ),
    ],
)
def test_a_java_file_has_the_java_meaning(java, fixtures, caplog, changes, meaning):
    found = detect(params=java(**changes)).results
    assert "kMeans, shrinkFactor" in caplog.text
    block = {"n_vectors": 12, "n_dimensions": 200, "partition": 1}
    assert len(found) > 0
    assert found.equals(detect(fixtures / "prices.csv", **block, **meaning).results)


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"allowVectorOverlap": True}, 2, "overlap"),
        ({"topK": "ten"}, 1, "topK"),
        ({"queryType": "ALL"}, 1, "THRESHOLD"),
        ({"codepFormat": 99}, 1, "newer"),
        ({"inputPath": None}, 2, "Give a file"),
    ],
)
def test_a_bad_file_is_refused(codep, java, changes, status, cause):
    result = codep("detect", "--params", java(**changes), "-q")
    assert result.exit_code == status
    assert cause in result.stderr


def test_another_measure_leaves_behind_what_it_cannot_take(codep, fixtures):
    query = ("detect", fixtures / "prices.csv", "--transform", "diff")
    codep(*query, "--signed", "--output-dir", "run")
    again = codep("detect", "--params", "run/parameters.json", "--measure", "multipole")
    assert (again.exit_code, again.stdout) == (0, codep(*query, "--measure", "multipole").stdout)


def test_a_file_from_before_the_outer_join_keeps_its_meaning(tmp_path):
    path = tmp_path / "parameters.json"
    record = {"simMetricName": "PEARSON_CORRELATION", "codepFormat": 1, "target": ["-4 220"]}
    path.write_text(json.dumps(record | {"inputPath": ["a.csv", "b.csv"]}))
    options = parameters.read_parameters(path)[1]
    assert (options["join"], options["target"]) == ("inner", ["4S_140W"])


def test_a_range_and_a_period_are_stored(fixtures, tmp_path):
    found = detect(fixtures / "prices.csv", from_=date(2024, 1, 1), resample=timedelta(7), top_k=3)
    found.save(tmp_path)
    assert detect(params=tmp_path / "parameters.json").results.equals(found.results)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"simMetricName": "MANHATTAN_SIMILARITY"}, {"measure": "manhattan", "combine": "sum"}),
        ({"queryType": "PROGRESSIVE", "tau": 0.3}, {"tau": 0.3}),
        (
            {"dimensionalityReduction": True, "nDimensions": 27_650},
            {"n_dimensions": None, "partition": None},
        ),
        (
            {"simMetricName": "TOTAL_CORRELATION", "queryType": "THRESHOLD", "minJump": 0.1},
            {
                "measure": "total-correlation",
                "tau": 0.9999,
                "top_k": None,
                "min_jump": 0.1,
                "bins": 10,
            },
        ),
    ],
)
def test_the_java_library_s_own_meanings(java, fixtures, caplog, written, meant):
    usual = {"top_k": 40, "n_vectors": 12, "n_dimensions": 200, "partition": 1}
    found = detect(params=java(**written)).results
    assert found.equals(detect(fixtures / "prices.csv", **usual | meant).results)
    assert ("projection" if "nDimensions" in written else "short last one") in caplog.text


def test_the_form_that_the_java_library_reads(fixtures, tmp_path):
    prices, path = str(fixtures / "prices.csv"), tmp_path / "input.json"
    asked = {"simMetricName": "spearman_correlation", "maxPLeft": 1, "maxPRight": 1}
    path.write_text(json.dumps({"input": [prices], "parameters": asked}))
    expected = detect(prices, measure="spearman", pattern="1,1").results
    assert detect(params=path).results.equals(expected)
    path.write_text(json.dumps({"input": [prices, prices], "parameters": asked}))
    with pytest.raises(UsageError, match="several inputs"):
        detect(params=path)
