import itertools
import math
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from codep_cli import detect, matrix
from codep_cli.errors import CodepError, DataError, UsageError
from codep_cli.pairs.measures.blocks import MeasureMatrix
from codep_cli.runtime.checkpoint import Checkpoint, open_checkpoint
from codep_cli.search import anchor_walk as walk
from codep_cli.search import cluster_walk, passes, problem
from codep_cli.search.anchors import quadratic_grower, spaces
from codep_cli.search.collecting import CandidateSink
from codep_cli.series.surrogates import Surrogates
from tests.runtime.slow import start_slowly, table, wait_until

LONG = ["detect", "in.csv", "--transform", "diff", "--pattern", "2,2", "--tau", "0.9"]
SAVING = [*LONG, "--checkpoint", "job.ckpt", "-o", "out.csv"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.ckpt"


@pytest.fixture
def small_steps(monkeypatch):
    """A turn is one short step, and the time is up after a few of them."""
    monkeypatch.setattr(passes, "_LONG_TURN", 0)
    monkeypatch.setattr(walk, "_ROOM", 200)
    monkeypatch.setattr(cluster_walk, "_BATCH", 64)
    luck, late = random.Random(0), set()

    def is_late(sink):
        if sink.control.time_limit < math.inf and luck.random() < 0.3:
            late.add(sink)
        return sink in late

    monkeypatch.setattr(CandidateSink, "is_late", is_late)


def in_stages(frame, path, most=40, **query):
    """The search after many stops, and their number. Each run has other threads."""
    for stops in range(most):
        found = detect(frame, checkpoint=path, time_limit=1, threads=1 + stops % 3, **query)
        if found.complete:
            return found, stops
    return detect(frame, checkpoint=path, **query), most


def stop_in(size, frame, path, **query):
    """Leave a checkpoint in the middle of a pass over groups of this size."""
    while True:
        assert not detect(frame, checkpoint=path, time_limit=1, threads=1, **query).complete
        with open_checkpoint(path) as checkpoint:
            saved = checkpoint.state["pass"]
            if sum(saved["shape"]) == size and any(
                checkpoint.read("found {},{}".format(*saved["shape"]))
            ):
                return saved


@pytest.mark.parametrize("wanted", [{"tau": 0.9}, {"top_k": 3000}], ids=["tau", "top"])
@pytest.mark.parametrize(
    "query",
    [
        {"pattern": "2,2"},
        {"pattern": "1,3", "min_jump": 0.001},
        {"pattern": "1,3", "target": ["s3", "s4"]},
        {"signed": True},
        {"strategy": "clusters"},
        {"measure": "multipole", "pattern": 4},
        {"measure": "total-correlation", "bins": 10},
        {"measure": "r2", "lags": "0:1", "min_gain": 0},
        {"measure": "manhattan", "transform": "unit", "tau": 0.3},
    ],
    ids=str,
)
def test_a_search_stopped_many_times_gives_the_rows_of_an_unbroken_one(
    small_steps, path, query, wanted
):
    frame, query = table(), wanted | query
    expected = detect(frame, **query).results
    found, stops = in_stages(frame, path, **query)
    assert stops > 0
    assert len(expected) > 100
    assert found.results.equals(expected)


@pytest.mark.parametrize("flat_first", [True, False])
def test_a_resumed_pass_is_flattened_as_it_was(small_steps, monkeypatch, path, caplog, flat_first):
    frame, query = table(), {"pattern": "2,2", "tau": 0.98}
    expected = detect(frame, **query).results
    monkeypatch.setattr(spaces, "_SCANS_PER_CELL", 0)
    monkeypatch.setattr(quadratic_grower, "_quickest", lambda growers, *_: growers[-1])
    monkeypatch.setattr(spaces, "_WORTHWHILE_SHRINK", 1 if flat_first else math.inf)
    assert (stop_in(4, frame, path, **query)["flattening"] < math.inf) == flat_first
    monkeypatch.setattr(spaces, "_WORTHWHILE_SHRINK", math.inf if flat_first else 1)
    assert detect(frame, checkpoint=path, **query).results.equals(expected)
    assert "starts again" not in caplog.text


@pytest.mark.parametrize("wanted", [{"tau": 0.95}, {"top_k": 3000}])
@pytest.mark.parametrize("change", ["rounding", "strategy"])
def test_a_pass_that_would_mean_something_else_starts_again(
    small_steps, monkeypatch, path, caplog, change, wanted
):
    frame, query = table(), {"pattern": "2,2", **wanted}
    expected = detect(frame, **query).results
    stop_in(4, frame, path, **query)
    if change == "rounding":
        fill = spaces.fill_gram
        monkeypatch.setattr(spaces, "fill_gram", lambda v, *rest: fill(v[:, ::-1].copy(), *rest))
    else:
        query["strategy"] = "clusters"
    assert detect(frame, checkpoint=path, **query).results.equals(expected)
    assert "starts again" in caplog.text


def test_the_shortest_time_limit_still_gets_to_the_end(monkeypatch, path):
    monkeypatch.setattr(passes, "_LONG_TURN", 0)
    frame = table()
    found = [detect(frame, tau=0.9, checkpoint=path, time_limit=1e-9) for _ in range(30)]
    assert not found[0].complete
    assert found[-1].complete
    assert found[-1].results.equals(detect(frame, tau=0.9).results)


def test_a_finished_checkpoint_gives_its_rows_without_a_search(monkeypatch, path):
    first = detect(table(), checkpoint=path).results
    monkeypatch.delattr(problem.Problem, "walk")
    assert detect(table(), checkpoint=path).results.equals(first)


def test_a_resumed_progressive_search_reports_each_row_once(small_steps, path):
    frame, query, batches = table(), {"pattern": "2,2", "tau": 0.95}, []
    stop_in(4, frame, path, progressive=True, **query)
    detect(frame, checkpoint=path, progressive=batches.append, **query)
    rows = [
        found.select("LHS", "RHS").rows()
        for found in (pl.concat(batches), detect(frame, **query).results)
    ]
    assert sorted(rows[0]) == sorted(rows[1])


def test_another_job_is_refused_and_spoils_nothing(path):
    frame = table()
    detect(frame, checkpoint=path)
    before = path.read_bytes()
    groups = pl.DataFrame({"name": frame.columns, "group": ["a", "b"] * 20})
    for other in ({"top_k": 99}, {"pattern": "1,3"}, {"target": "s1"}, {"groups": groups}):
        with pytest.raises(DataError, match="another query"):
            detect(frame, checkpoint=path, **other)
    with pytest.raises(DataError, match="other data"):
        detect(frame.with_columns(pl.col("s7") + 1), checkpoint=path)
    with pytest.raises(DataError, match="another command"):
        matrix(frame, checkpoint=path)
    assert path.read_bytes() == before


def test_the_same_groups_are_the_same_query_in_another_process(codep):
    frame = table()
    frame.write_csv("in.csv")
    pl.DataFrame({"name": frame.columns, "group": list("abcde") * 8}).write_csv("groups.csv")
    for seed in "12":
        command = ["detect", "in.csv", "--groups", "groups.csv", "--checkpoint", "c", "-o", "o.csv"]
        process = start_slowly(
            *command, before="slow_down(0)", env=os.environ | {"PYTHONHASHSEED": seed}
        )
        assert process.communicate()[1] == ""


@pytest.mark.parametrize("fault", ["text", "database", "flipped bit", "cut short", "later"])
def test_a_file_that_cannot_be_used_is_left_as_it_is(path, fault):
    if fault == "text":
        path.write_text("date,close\n" * 100)
    elif fault != "database":
        detect(table(), tau=0.5, checkpoint=path)
    if fault in ("database", "later"):
        with closing(sqlite3.connect(path)) as base:
            base.execute("PRAGMA user_version = 99")
    elif fault != "text":
        content = bytearray(path.read_bytes())
        content[-5000] ^= 1
        path.write_bytes(content[: 40_000 if fault == "cut short" else None])
    before = path.read_bytes()
    with pytest.raises(DataError, match="later release" if fault == "later" else "damaged"):
        detect(table(), tau=0.5, checkpoint=path)
    assert path.read_bytes() == before


def test_a_run_that_saved_nothing_leaves_no_file(path):
    with pytest.raises(UsageError, match="max_results"):
        detect(table(), tau=0.1, max_results=10, checkpoint=path)
    assert list(path.parent.iterdir()) == []


def test_one_run_at_a_time(path):
    with open_checkpoint(path):
        with pytest.raises(CodepError, match="Another run"):
            detect(table(), checkpoint=path)
        assert path.exists()


@pytest.mark.parametrize("command", ["detect", "matrix"])
@pytest.mark.parametrize(("target", "cause"), [("in.csv", "is an input"), ("out.csv", "two")])
def test_a_checkpoint_is_no_other_file_of_the_run(codep, command, target, cause):
    table().write_csv("in.csv")
    result = codep(command, "in.csv", "-o", "out.csv", "--checkpoint", target)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize("ending", ["kill", "interrupt", "time limit", "full disk"])
def test_the_same_command_resumes_after(codep, ending):
    table().write_csv("in.csv")
    expected, saved = codep(*LONG).stdout, Path("job.ckpt")
    Path("out.csv").write_text("earlier")
    if ending == "time limit":
        process = start_slowly(*SAVING, "--time-limit", 0.3)
    elif ending == "interrupt":
        never = "import codep_cli.runtime.checkpoint as c; c._LEAST_INTERVAL = 1e9"
        process = start_slowly(*SAVING, "--progressive", before=never, stdout=subprocess.PIPE)
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
    else:
        process = start_slowly(*SAVING)
        wait_until(lambda: saved.exists() and saved.stat().st_size)
        time.sleep(0.3)
        if ending == "kill":
            process.kill()
        else:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (saved.stat().st_size,) * 2)
    errors = process.communicate(timeout=60)[1]
    statuses = {"kill": -9, "interrupt": 130, "time limit": 3, "full disk": 1}
    assert process.returncode == statuses[ending]
    assert ("Cannot write job.ckpt" in errors) == (ending == "full disk")
    assert (Path("out.csv").read_text() == "earlier") == (ending != "time limit")
    resumed = codep(*SAVING, "-v")
    assert resumed.exit_code == 0
    assert "Resuming from" in resumed.stderr
    assert "starts again" not in resumed.stderr
    assert Path("out.csv").read_text() == expected


@pytest.mark.parametrize(
    "layout",
    [{}, {"long": True}, {"top_k": 50}, {"tau": 0.5}, {"against": "s70"}, {"order": "cluster"}],
    ids=str,
)
@pytest.mark.parametrize("measure", ["dcor", "mi"])
def test_a_matrix_scores_only_the_blocks_that_are_missing(monkeypatch, path, measure, layout):
    frame = table(n_series=260).with_columns(pl.col("s9").shift(40))
    cells, calls, breaking_at = MeasureMatrix.cells, itertools.count(), math.inf

    def counted(*arguments):
        if next(calls) >= breaking_at:
            raise KeyboardInterrupt
        return cells(*arguments)

    monkeypatch.setattr(MeasureMatrix, "cells", counted)
    monkeypatch.setattr("codep_cli.pairs.measures.blocks.block_side", lambda *_: 100)
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    expected = matrix(frame, measure=measure, **layout)
    n_blocks = next(calls)
    calls, breaking_at = itertools.count(), n_blocks - 1
    with pytest.raises(KeyboardInterrupt):
        matrix(frame, measure=measure, checkpoint=path, threads=1, **layout)
    calls = itertools.count()
    assert matrix(frame, measure=measure, checkpoint=path, **layout).equals(expected)
    assert next(calls) == 1
    with pytest.raises(DataError, match="another query"):
        matrix(frame, measure="kendall", checkpoint=path, **layout)


@pytest.mark.parametrize(
    ("sample", "command"),
    [
        ("detect-1.ckpt", ["detect", "--pattern", "2,2", "--tau", "0.8"]),
        ("matrix-1.ckpt", ["matrix", "--measure", "kendall", "--top-k", "20"]),
    ],
)
def test_checkpoints_of_format_1_open(codep, fixtures, monkeypatch, sample, command):
    """The search was stopped in its last step, and the matrix after 6 of its 10 blocks."""
    shutil.copy(fixtures / sample, sample)
    command = [*command, fixtures / "prices.csv", "--transform", "diff"]
    expected, shapes, blocks = codep(*command).stdout, set(), []
    walk_of, cells = problem.Problem.walk, MeasureMatrix.cells
    monkeypatch.setattr(
        problem.Problem, "walk", lambda *a, **k: shapes.add(a[1]) or walk_of(*a, **k)
    )
    monkeypatch.setattr(MeasureMatrix, "cells", lambda *a: blocks.append(a) or cells(*a))
    assert codep(*command, "--checkpoint", sample).stdout == expected
    assert (shapes, len(blocks)) == (({(2, 2)}, 0) if command[0] == "detect" else (set(), 4))


def test_finished_surrogates_are_kept(monkeypatch, path):
    frame, draw, drawn = table("noise"), Surrogates.draw, []
    expected = detect(frame, null=9).results
    detect(frame, null=5, checkpoint=path)
    monkeypatch.setattr(Surrogates, "draw", lambda self, n: drawn.append(n) or draw(self, n))
    assert detect(frame, null=9, checkpoint=path).results.equals(expected)
    assert drawn == [5, 6, 7, 8]


def test_a_matrix_of_release_0_2_with_steps_across_gaps_starts_again(fixtures, path, caplog):
    values = np.arange(60.0).reshape(20, 3) ** 2 % 17
    values[[4, 9], 0] = np.nan
    path.write_bytes((fixtures / "matrix-gaps-1.ckpt").read_bytes())
    for _ in range(2):
        found = matrix(values, transform="diff", checkpoint=path)
        assert found.equals(matrix(values, transform="diff"))
    assert caplog.text.count("starts again") == 1


@pytest.mark.parametrize("job", [detect, matrix])
def test_no_damage_gives_other_rows(path, job):
    def rows():
        found = job(table(), tau=0.5, checkpoint=path)
        return getattr(found, "results", found)

    expected, whole, luck = rows(), path.read_bytes(), random.Random(0)
    filled = [at for at, byte in enumerate(whole) if byte]
    starts = [at + step for at in range(0, len(whole), 16384) for step in range(12)]
    damaged = [whole[:-lost] for lost in (1, 1000, 16384)]
    for at in [*range(16, 100, 3), *starts, *luck.sample(filled, 60), *filled[-40::4]]:
        damaged.append(whole[:at] + bytes([whole[at] ^ 1 << luck.randrange(8)]) + whole[at + 1 :])
    n_refused = 0
    for content in damaged:
        path.write_bytes(content)
        try:
            assert rows().equals(expected)
        except CodepError:
            n_refused += 1
            assert path.read_bytes() == content
    assert n_refused > len(damaged) / 2


def test_an_unfinished_search_for_distances_of_format_1_resumes(fixtures, path, caplog):
    shutil.copy(fixtures / "detect-euclidean-1.ckpt", path)
    query = {"measure": "euclidean", "pattern": "2,2", "top_k": 20, "transform": "rank"}
    found = detect(fixtures / "prices.csv", checkpoint=path, **query).results
    assert found.equals(detect(fixtures / "prices.csv", **query).results)
    assert "starts again" in caplog.text


def test_a_checkpoint_of_format_2_opens(fixtures, path):
    shutil.copy(fixtures / "detect-2.ckpt", path)
    query = {"measure": "euclidean", "pattern": "2,2", "top_k": 20, "transform": "rank"}
    found = detect(fixtures / "prices.csv", checkpoint=path, **query).results
    assert found.equals(detect(fixtures / "prices.csv", **query).results)
