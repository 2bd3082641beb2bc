"""Small jobs run without Numba, large ones are compiled, and no bit tells which."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

from codep_cli import Stream, check, detect, feature_distance, matrix, pairwise
from codep_cli.jit import interpreting
from codep_cli.jit.kernels import ALWAYS_COMPILE, Kernel, Part
from codep_cli.reading.series import read_series
from codep_cli.runtime.resources import Resources
from codep_cli.series.standardise import _fill_ranks, sorting_order
from tests.jit.both_ways import BothWays
from tests.search.cases import made_up

RETURNS = "--transform log-returns"
SMALL_JOBS = [
    f"detect prices.csv --pattern 1,2 --tau 0.7 {RETURNS} --min-jump 0.05",
    f"detect prices.csv {RETURNS} --top-k 10 --min-jump 0.05 --min-size 3 --holdout 0.3",
    f"detect prices.csv {RETURNS} --measure r2 --top-k 10",
    f"check prices.csv {RETURNS} --relation USD~CNY+INR",
    f"pairwise a.csv b.csv {RETURNS}",
    f"matrix prices.csv {RETURNS} --measure nvi",
    f"matrix prices.csv --from 2024 --resample week {RETURNS} --top-k 10",
    "feature-distance panel.csv --neighbours 2",
    f"stream feed/history.csv feed/ticks.csv {RETURNS} --slot 1m --window 30 --tau 0.9",
]


def run_afresh(job, folder, **environment):
    """What it prints, and whether it imported Numba."""
    command = [sys.executable, "-X", "importtime", "-m", "codep_cli", *job.split()]
    environment = os.environ | {ALWAYS_COMPILE: "", "PYTHONPATH": str(folder.parent)} | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout, " numba\n" in done.stderr


@pytest.mark.parametrize("job", SMALL_JOBS)
def test_a_first_run_needs_no_numba_and_prints_the_same(job, codep, fixtures, tmp_path):
    first = run_afresh(job, fixtures, NUMBA_CACHE_DIR=str(tmp_path))
    os.chdir(fixtures)
    assert first == (codep(*job.split()).stdout, False)


def test_much_work_on_little_data_is_compiled_midway(codep, fixtures):
    job = f"detect prices.csv {RETURNS} --pattern 2,3 --top-k 20 --threads 2"
    os.chdir(fixtures)
    assert run_afresh(job, fixtures)[::-1] == (True, codep(*job.split()).stdout)


@pytest.fixture(autouse=True)
def _unspent(monkeypatch):
    monkeypatch.setattr(interpreting, "_budget", interpreting._Budget())


def test_a_call_that_is_given_up_changes_nothing():
    values, ranks = made_up("noise", 50, 20, seed=0), np.zeros((50, 20))
    with pytest.raises(interpreting.GivenUp):
        interpreting.attempt(_fill_ranks.interpreted, (values, sorting_order(values), ranks), 500)
    assert interpreting._budget.spent < 510
    assert not ranks.any()


def test_nothing_is_interpreted_once_a_large_table_has_been_read():
    read_series([np.eye(30)], Resources.of())
    assert interpreting.attempt(len, ("ab",), 500) == 2
    read_series([np.eye(500)], Resources.of())
    with pytest.raises(interpreting.GivenUp):
        interpreting.attempt(len, ("ab",), 500)


def test_views_stay_shared_and_others_writes_are_kept():
    words = np.zeros(2, np.uint64)

    def mark(flags, same):
        flags[0] = 1
        words[1] = 7  # as another thread might
        return same[0] != 0

    assert interpreting.attempt(mark, (words.view(np.uint8), words), 500) is True
    assert (words.view(np.uint8)[0], words[1]) == (1, 7)


def interpretable():
    return {own for own in gc.get_objects() if type(own) is Kernel and own.interpretable}


def test_every_interpretable_kernel_gives_the_bits_of_its_machine_code(monkeypatch, fixtures):
    both_ways = BothWays(400_000)
    monkeypatch.setattr(Kernel, "__call__", both_ways)
    series = made_up("factors", 7, 45, seed=1).T
    series[:, 1] = 3 * series[:, 0] + 1e-9 * series[:, 1]
    gappy = series.copy()
    gappy[[5, 9, 10], 0] = gappy[20, 2] = np.nan
    detect(series, pattern="2,2", signed=True, holdout=0.3, transform="zscore").head(100)
    detect(series, holdout=0.3, transform="rank").head(100)
    detect(series, measure="r2", pattern="1,3", min_gain=0).head(100)
    check(gappy, relation=["s0 ~ s2 + s3[-1]", "s4 ~ s5"], transform="diff", step=5)
    for measure in ("pearson", "nvi", "dcor"):
        matrix(gappy, measure=measure, transform="diff", top_k=9)
    matrix(series, clusters=2)
    pairwise(gappy[:, 0], gappy[:, 2], transform="diff")
    for metric in ("angular", "cosine", "euclidean"):
        feature_distance(fixtures / "panel.csv", metric=metric, neighbours=2)
    stream = Stream(series[:30], tau=0.9)
    for row in series[30:]:
        stream.push(row[None])
    assert {own.__name__ for own in interpretable() - both_ways.compared} == set()
    for kernel in both_ways.compared:
        assert not any(map(reorders_sums, reached_from(kernel))), kernel.__name__


def reached_from(part):
    callees = [own for own in part.callees.values() if isinstance(own, Part)]
    return [part, *(own for callee in callees for own in reached_from(callee))]


def reorders_sums(part):
    return "reassoc" in part.options.get("fastmath", ())
