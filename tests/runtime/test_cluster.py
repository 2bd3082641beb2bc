"""On a real scheduler and worker processes, all on loopback."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import psutil
import pytest
from distributed import Client, LocalCluster

import codep_cli
from codep_cli import detect, matrix
from codep_cli.errors import CodepError
from codep_cli.runtime import cluster as connecting
from codep_cli.runtime import workers
from codep_cli.search import remote
from codep_cli.search.anchors import spaces
from tests.runtime.slow import ROOT, slow_down, start_slowly, table, wait_until

LONG = {"pattern": "2,2", "tau": 0.95}


@contextmanager
def started(n_workers):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with started(2) as client:
        yield client


@pytest.fixture
def address(client, monkeypatch):
    """Turns are so short that even small jobs are handed back and forth."""
    monkeypatch.setattr(workers, "_SHORTEST_TURN", 0.005)
    monkeypatch.setattr(workers, "_TURNS_PER_SECOND", 1e6)
    client.wait_for_workers(2)
    client.run(slow_down, 0)
    return client.scheduler.address


@pytest.fixture
def reports(monkeypatch):
    """The turns that workers have finished, as they come in."""
    turns, accept = [], remote.RemoteRunner._accept

    def noted(self, current, turn, report):
        turns.append(turn)
        accept(self, current, turn, report)

    monkeypatch.setattr(remote.RemoteRunner, "_accept", noted)
    return turns


@pytest.mark.parametrize(
    "query",
    [
        LONG,
        {"pattern": "1,3", "top_k": 500, "min_jump": 0.001},
        {"pattern": "1,3", "target": "s3", "signed": True},
        {"strategy": "clusters", "tau": 0.9},
        {"null": 2},
        {"measure": "r2", "per_target": 2, "lags": "0:1", "max_per_series": 3},
        {"measure": "synergy", "distinct": 0.8, "top_k": 20, "transform": "detrend"},
        {"pattern": "1,3", "min_jump": 0.3, "signed": True},
        {"measure": "multipole", "pattern": 4, "target": "s5"},
        {"groups": pl.DataFrame({"name": table().columns, "group": list("abcd") * 10})},
    ],
    ids=lambda query: "-".join(query),
)
def test_a_search_gives_the_rows_of_one_thread(address, reports, query):
    expected = detect(table(), threads=1, **query).results
    assert detect(table(), scheduler=address, **query).results.equals(expected)
    assert len(reports) >= 2


def test_progressive_rows_come_once_each(address):
    batches = []
    detect(table(), scheduler=address, progressive=batches.append, **LONG)
    expected = detect(table(), **LONG).results.select("LHS", "RHS").rows()
    assert sorted(pl.concat(batches).select("LHS", "RHS").rows()) == sorted(expected)


def test_the_threshold_is_shared_as_it_rises(address, reports):
    detect(table("noise"), scheduler=address, pattern="1,2", min_size=3, top_k=2000)
    cuts = [turn.cut for turn in reports if turn.pass_key == reports[-1].pass_key]
    assert max(cuts) > min(cuts)


@pytest.mark.parametrize("layout", [{}, {"long": True}, {"top_k": 50}, {"order": "cluster"}])
def test_a_matrix_is_that_of_one_thread(address, layout, tmp_path):
    frame = table(n_series=300).with_columns(pl.col("s9").shift(40))
    expected = matrix(frame, measure="mi", threads=1, **layout)
    for _ in range(2):
        found = matrix(frame, measure="mi", scheduler=address, checkpoint=tmp_path / "c", **layout)
        assert found.equals(expected)


def test_a_job_leaves_nothing_on_the_cluster(client, address):
    detect(table(), scheduler=address)
    wait_until(
        lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)), 10
    )


def test_a_checkpoint_moves_between_a_cluster_and_threads(client, address, tmp_path, caplog):
    expected, job = detect(table(), **LONG).results, {"checkpoint": tmp_path / "c", **LONG}
    client.run(slow_down, 0.02)
    for _ in range(3):
        assert not detect(table(), scheduler=address, time_limit=0.4, **job).complete
    assert detect(table(), **job).results.equals(expected)
    assert "starts again" not in caplog.text


def round_differently(really):
    from codep_cli.series.standardise import fill_gram

    def backwards(vectors, *rest):
        fill_gram(vectors[:, ::-1].copy(), *rest)

    spaces.fill_gram = backwards if really else fill_gram


def test_a_worker_that_rounds_differently_is_left_out(client, address, caplog):
    client.run(round_differently, True, workers=[min(client.nthreads())])
    try:
        found = detect(table(), scheduler=address, **LONG).results
    finally:
        client.run(round_differently, False)
    assert found.equals(detect(table(), **LONG).results)
    assert "rounds differently" in caplog.text


def set_version(version):
    codep_cli.__version__ = version


def test_another_release_on_a_worker_is_refused(client, address):
    client.run(set_version, "0.0.0", workers=[min(client.nthreads())])
    try:
        with pytest.raises(CodepError, match=r"worker at tcp://127.* has codep 0\.0\.0, and this"):
            detect(table(), scheduler=address)
    finally:
        client.run(set_version, codep_cli.__version__)


def test_another_release_of_dask_is_refused(address, monkeypatch):
    monkeypatch.setattr("distributed.__version__", "2001.1.0")
    with pytest.raises(CodepError, match=r"has Dask 20.*, and this is Dask 2001\.1\.0"):
        detect(table(), scheduler=address)


@pytest.mark.parametrize("killed", [1, 2])
def test_workers_killed_in_mid_run_lose_nothing(client, address, reports, killed):
    client.run(slow_down, 0.01)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(detect, table(), scheduler=address, **LONG)
        wait_until(lambda: running.done() or (reports and reports[-1].pass_key.shape.size == 4))
        before = client.run(os.getpid)
        for pid in list(before.values())[:killed]:
            os.kill(pid, signal.SIGKILL)
        assert not running.done()
        assert running.result(90).results.equals(detect(table(), **LONG).results)
    wait_until(lambda: len(client.nthreads().keys() - before.keys()) == killed)


def test_a_scheduler_that_goes_away_is_reported(reports, monkeypatch):
    monkeypatch.setattr(connecting, "_CONNECT_WITHIN", 1)
    with ThreadPoolExecutor(1) as pool:
        with started(1) as client:
            client.run(slow_down, 0.1)
            running = pool.submit(detect, table(), scheduler=client.scheduler.address, **LONG)
            wait_until(lambda: reports or running.done())
        with pytest.raises(CodepError, match="Lost the Dask scheduler"):
            running.result(30)


def test_a_scheduler_without_workers_is_reported(monkeypatch):
    monkeypatch.setattr(connecting, "_WORKERS_WITHIN", 0.2)
    with started(0) as client, pytest.raises(CodepError, match="dask worker"):
        matrix(table(), scheduler=client.scheduler.address)


def test_an_unreachable_scheduler_is_reported_before_the_input_is_read(codep, monkeypatch):
    monkeypatch.setattr(connecting, "_CONNECT_WITHIN", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = codep("detect", "missing.csv", "--scheduler", address)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Error: Cannot reach a Dask scheduler at {address}")
    assert result.stderr.count("\n") == 1


def test_a_local_cluster_listens_on_loopback_only_and_ends_with_the_command(codep):
    table("noise", 600, 200).write_csv("in.csv")
    process = start_slowly(
        *("detect", "in.csv", "--pattern", "4,4", "--min-size", 8, "--tau", 0.9),
        *("--scheduler", "local", "--threads", 2, "-v"),
        start_new_session=True,
    )
    try:
        assert "Running on 2 Dask workers" in process.stderr.readline()
        children = psutil.Process(process.pid).children(recursive=True)
        listening = {
            connection.laddr.ip
            for each in (psutil.Process(process.pid), *children)
            for connection in each.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        time.sleep(1)
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert listening == {"127.0.0.1"}
    assert process.communicate(timeout=20)[1] == ""  # it ends once no child holds the pipe
    assert process.returncode == 130


def test_a_plain_run_imports_no_dask(fixtures):
    script = (
        "import sys, codep_cli; codep_cli.detect(sys.argv[1]); codep_cli.matrix(sys.argv[1]);"
        "sys.exit('distributed' in sys.modules or 'dask' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, fixtures / "prices.csv"], cwd=ROOT, check=True)
