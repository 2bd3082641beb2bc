import csv
import io
import json
import re
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from codep_cli import UsageError, detect
from codep_cli.detection import refusal
from tests.search.cases import made_up

CURRENCIES = ("--pattern", "1,2", "--tau", 0.7, "--transform", "log-returns", "--min-jump", 0.05)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def write_series(path, series, names=None):
    names = names or [f"s{i}" for i in range(len(series))]
    pl.DataFrame(dict(zip(names, series, strict=True))).write_csv(path)


@pytest.fixture
def prices(fixtures):
    return fixtures / "prices.csv"


def test_currencies_that_track_a_basket(codep, prices):
    result = codep("detect", prices, *CURRENCIES)
    assert (result.exit_code, result.stderr) == (0, "")
    header = "lhs,rhs,headers1,headers2,sim,timestamp,jump,relation,weights,intercept,r2\n"
    assert result.stdout.startswith(header)
    rows = {row["relation"]: row for row in rows_of(result.stdout)}
    assert len(rows) == 61
    basket = rows["USD ~ CNY + INR"]
    assert float(basket["sim"]) == pytest.approx(0.900, abs=5e-4)
    assert [basket[key] for key in ("lhs", "rhs", "headers2", "timestamp")] == [
        "0",
        "16-20",
        "CNY-INR",
        "0",
    ]
    assert rows["USD ~ HKD"]["jump"] == ""


def test_the_same_bytes_for_any_threads_and_strategy(codep, prices):
    query = ("detect", prices, "--pattern", "2,2", "--tau", 0.7, "--transform", "diff")
    ways = [("--threads", 1), ("--threads", 5), ("--strategy", "clusters", "--seed", 3)]
    outputs = {codep(*query, *way).stdout for way in ways}
    assert len(outputs) == 1
    assert outputs.pop().count("\n") > 1000


def test_every_format_holds_the_same_results(codep, prices):
    expected = detect(prices, tau=0.7, transform="log-returns", min_jump=0.05).results
    assert expected.columns == [
        "LHS",
        "RHS",
        "similarity",
        "lHeaders",
        "rHeaders",
        "timestamp",
        "jump",
        "weights",
        "intercept",
        "r2",
        "relation",
    ]
    for name, read in (
        ("r.json", pl.read_json),
        ("r.jsonl", pl.read_ndjson),
        ("r.parquet", pl.read_parquet),
    ):
        assert codep("detect", prices, *CURRENCIES, "-o", name).stdout == ""
        assert read(name).rows() == expected.rows()


def test_no_results_is_a_header_and_success(codep, prices):
    result = codep("detect", prices, "--tau", 1, "-q", "--exit-code")
    assert (result.exit_code, result.stdout.count("\n")) == (0, 1)
    assert json.loads(codep("detect", prices, "--tau", 1, "--format", "json").stdout) == []
    assert codep("detect", prices, "--exit-code").exit_code == 4


def test_output_dir_has_the_java_layout(codep, prices):
    assert codep("detect", prices, *CURRENCIES, "--output-dir", "out/run").stdout == ""
    folder = Path("out/run")
    assert len(list(folder.iterdir())) == 5
    results = pl.read_csv(folder / "results.csv", infer_schema=False)
    assert results.columns == ["lhs", "rhs", "headers1", "headers2", "sim", "timestamp"]
    assert len(results) == len(pl.read_json(folder / "results.json")) == 61
    stats = json.loads((folder / "stats.json").read_text())
    assert (stats["nResults"], stats["complete"], stats["strategy"]) == (61, True, "anchors")
    assert stats["nCandidates"] == 29 * 28 // 2 + 29 * 28 * 27 // 2
    assert stats["nCCs"] >= stats["nPosDCCs"] == 61
    stages = {stage["name"]: stage["duration"] for stage in stats["stageDurations"]}
    assert list(stages)[:3] == [
        "Compute pairwise distances",
        "Hierarchical clustering",
        "Recursive bounding",
    ]
    assert min(stages["Read"], stages["Write"], stages["Recursive bounding"]) > 0
    assert stats["totalDuration"] == pytest.approx(sum(stages.values()))
    (row,) = rows_of((folder / "stats.csv").read_text())
    assert (row["simMetricName"], row["queryType"], row["nResults"]) == (
        "PEARSON_CORRELATION",
        "THRESHOLD",
        "61",
    )


def test_stats_name_what_was_left_out_and_the_strategy_that_ran(codep):
    series = made_up("noise", 5, 20, seed=0)
    series[1], series[3, 4] = 2.5, np.nan
    write_series("in.csv", series)
    result = codep("detect", "in.csv", "--tau", 0, "--stats", "stats.json")
    assert "Left out 1 series (gaps): s3" in result.stderr
    stats = json.loads(Path("stats.json").read_text())
    assert [(entry["name"], entry["reason"]) for entry in stats["leftOut"]] == [
        ("s3", "gaps"),
        ("s1", "constant"),
    ]
    assert stats["strategy"] == "clusters"
    assert codep("detect", "in.csv", "-q").stderr == ""


def test_names_stay_text(codep):
    write_series("in.csv", made_up("factors", 3, 20, seed=0), ["=SUM(A1)", "-x", "a,b"])
    rows = rows_of(codep("detect", "in.csv", "--pattern", "1,1").stdout)
    assert {row["relation"] for row in rows} == {
        '\'=SUM(A1) ~ "-x"',
        "'=SUM(A1) ~ a,b",
        '"-x" ~ a,b',
    }
    assert (
        detect("in.csv", pattern=(1, 1), tau=-1).results["lHeaders"].explode().max() == "=SUM(A1)"
    )


def test_one_sided_results(codep, prices):
    query = ("detect", prices, "--measure", "MULTIPOLE", "--transform", "log-returns", "--top-k", 1)
    (row,) = rows_of(codep(*query).stdout)
    assert (row["rhs"], row["headers2"], row["relation"].count(" ~ ")) == ("", "", 2)
    (record,) = json.loads(codep(*query, "--format", "json").stdout)
    assert record["RHS"] == record["rHeaders"] == []
    returns = np.diff(np.log(pl.read_csv(prices).select(record["lHeaders"]).to_numpy()), axis=0)
    weights = np.array(record["weights"])
    assert weights @ np.corrcoef(returns.T) @ weights == pytest.approx(1 - record["similarity"])


def test_notes_name_the_constraint_that_would_help(codep, prices):
    assert (
        "--min-jump"
        in codep(
            "detect", prices, "--transform", "diff", "--top-k", 5, "--pattern", "1,3", "-v"
        ).stderr
    )
    assert "--min-size 3" in codep("detect", prices, *CURRENCIES[:-1], 0.2, "-v").stderr
    assert "trend" in codep("detect", prices).stderr


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("--pattern 3", "multipole"),
        ("--pattern 1,11", "1 to 10"),
        ("--pattern one", "such as 1,2"),
        ("--measure multipole --pattern 1,2", "such as 3"),
        ("--measure pearsen", "'pearson'"),
        ("--tau 70", "-1 to 1"),
        ("--tau nan", "-1 to 1"),
        ("--measure euclidean --tau -0.5", "0 to 1"),
        ("--measure total-correlation --tau 5", "0 to 4.6"),
        ("--top-k 0", "1 or more"),
        ("--min-jump -1", "--min-jump"),
        ("--min-size 4", "larger --pattern"),
        ("--irreducible", "needs --tau"),
        ("--progressive", "needs --tau"),
        ("--progressive --tau 0.9 --format json", "jsonl"),
        ("--combine sum", "euclidean"),
        ("--partition 1", "--n-dimensions"),
        ("--min-distance 5", "needs --positions"),
        ("--target USDD", "'USD'"),
        ("--target USD --pattern 2,2 --min-size 4", "--pattern 1,3"),
        ("--time-limit 0", "above 0"),
        ("--memory lots", "500MB"),
        ("--top-k 500 --max-results 100", "--max-results"),
        ("-o out.xls", "--format"),
    ],
)
def test_bad_usage_says_what_would_work(codep, prices, flags, hint):
    result = codep("detect", prices, "-q", *flags.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert hint in result.stderr


def test_an_unknown_keyword_is_an_error(prices):
    with pytest.raises(UsageError, match="top_k"):
        detect(prices, topk=5)


def test_a_failed_run_leaves_earlier_output_and_its_input_whole(codep):
    Path("out.csv").write_text("earlier")
    Path("bad.csv").write_text("a,b\n1,2\n2,3\n3,oops\n4,1\n5,2\n")
    result = codep("detect", "bad.csv", "-o", "out.csv")
    assert result.exit_code == 1
    assert "line 4" in result.stderr
    assert codep("detect", "bad.csv", "-o", "./bad.csv").exit_code == 2
    assert "Cannot write" in codep("detect", "absent.csv", "-o", "nowhere/out.csv").stderr
    assert {path.name: path.read_text()[:7] for path in Path().iterdir()} == {
        "out.csv": "earlier",
        "bad.csv": "a,b\n1,2",
    }


def test_a_job_that_cannot_fit_is_refused_with_its_size(codep, prices):
    result = codep("detect", prices, "--memory", "10MB")
    assert result.exit_code == 1
    assert re.search(r"needs about \d+(\.\d)?[MG]B", result.stderr)


def test_too_many_results_are_refused_with_commands_that_serve(codep):
    write_series("my prices.csv", np.exp(0.01 * made_up("walks", 150, 500, seed=1)))
    query = ("detect", "my prices.csv", "--tau", 0.5, "-q")
    true_count = len(detect("my prices.csv", tau=0.5))
    result = codep(*query, "--max-results", 5000)
    assert (result.exit_code, result.stdout) == (2, "")
    cause, *commands = result.stderr.splitlines()
    estimate = int(re.search(r"about ([\d,]+)", cause)[1].replace(",", ""))
    assert estimate == pytest.approx(true_count, rel=0.2)
    assert [
        "log-returns" in commands[0] and "--top-k" not in commands[0],
        "--top-k" in commands[1],
        len(commands),
    ] == [
        True,
        True,
        3,
    ]
    served = [codep(*shlex.split(command, comments=True)[1:]) for command in commands]
    assert [run.exit_code for run in served] == [0, 0, 0]
    assert 1000 < served[2].stdout.count("\n") < 5000
    assert codep(*query, "--max-results", true_count, "-o", "all.parquet").exit_code == 0
    assert codep(*query, "--max-results", true_count - 1, "-o", "all.parquet").exit_code == 2


@pytest.mark.parametrize("pattern", ["1,2", "1,3", "2,2"])
def test_progressive_prints_each_result_once_and_files_stay_sorted(codep, prices, pattern):
    query = ("detect", prices, "--transform", "diff", "--tau", 0.88, "--pattern", pattern)
    expected = [row["relation"] for row in rows_of(codep(*query).stdout)]
    printed = rows_of(codep(*query, "--progressive", "-o", "out.csv").stdout)
    assert sorted(row["relation"] for row in printed) == sorted(expected)
    times = [int(row["timestamp"]) for row in printed]
    assert times == sorted(times)
    assert times[0] > 0
    assert [row["relation"] for row in rows_of(Path("out.csv").read_text())] == expected


def test_a_progressive_function_gets_every_result(prices):
    frames = []
    found = detect(
        prices,
        measure="multipole",
        pattern=4,
        tau=0.99,
        transform="diff",
        progressive=frames.append,
    )
    assert len(frames) > 1
    assert sorted(pl.concat(frames).rows()) == sorted(found.results.rows())


def test_the_time_limit_gives_partial_results(codep):
    write_series("in.csv", made_up("noise", 300, 8, seed=2))
    result = codep("detect", "in.csv", "--pattern", "4,4", "--time-limit", 0.3, "--stats", "s.json")
    assert result.exit_code == 3
    assert "partial" in result.stderr
    assert len(rows_of(result.stdout)) == 100
    assert json.loads(Path("s.json").read_text())["complete"] is False


def test_threads_give_way_to_the_memory_limit(codep, fixtures, monkeypatch):
    monkeypatch.setattr("codep_cli.runtime.resources._memory_in_use", lambda: 0)
    command = ["detect", fixtures / "prices.csv", "-q"]
    limited = codep(*command, "--threads", 16, "--memory", "100MB")
    assert (limited.exit_code, limited.stdout) == (0, codep(*command).stdout)


@pytest.mark.parametrize("measure", ["euclidean", "manhattan"])
@pytest.mark.parametrize("query", [{"top_k": 30}, {"top_k": 5, "pattern": "2,2"}, {"tau": 0}])
def test_the_unit_of_the_series_changes_no_rank(measure, query):
    series = made_up("noise", 20, 30, seed=0).T
    found = [detect(unit * series, measure=measure, **query) for unit in (1, 1e-14, 1e-40, 1e12)]
    assert all(one.results["LHS", "RHS"].equals(found[0].results["LHS", "RHS"]) for one in found)


def test_a_threshold_holds_between_far_series():
    series, query = 1e13 * made_up("noise", 9, 30, seed=0).T, {"measure": "euclidean"}
    tenth = detect(series, top_k=10, **query).results["similarity"][-1]
    assert len(detect(series, tau=tenth, **query)) == 10


def test_a_threshold_is_suggested_even_if_the_trial_search_cannot_finish(monkeypatch):
    monkeypatch.setattr(refusal, "_TRIAL_SECONDS", 0)
    series = made_up("factors", 150, 100, seed=1).T
    with pytest.raises(refusal.TooManyResultsError) as refused:
        detect(series, tau=0.5, max_results=5000)
    assert 1000 < len(detect(series, **refused.value.remedies[-1][0])) < 10_000


def test_batches_leave_the_caller_s_blas_alone():
    with threadpool_limits(2):
        before = threadpool_info()
        batches = detect(made_up("noise", 20, 30, seed=0).T).batches()
        next(batches)
        assert threadpool_info() == before


@pytest.mark.parametrize("measure", ["pearson", "manhattan", "multipole", "total-correlation"])
def test_a_detection_holds_no_pairwise_values(measure):
    series = made_up("noise", 1500, 16, seed=0).T
    query = {"measure": measure, "top_k": 5, "holdout": 0.5}
    query["pattern"] = "1,1" if measure in ("pearson", "manhattan") else 2
    detect(series[:, :20], **query).head(1)
    tracemalloc.start()
    try:
        found = detect(series, **query)
        assert len(found.results) == 5
        assert tracemalloc.get_traced_memory()[0] < 1500**2
    finally:
        tracemalloc.stop()
