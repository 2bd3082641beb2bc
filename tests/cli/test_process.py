"""What only a real process shows: start-up, terminals, pipes and signals."""

import gzip
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from tests.bench.timing import time_command
from tests.search.cases import made_up

CODEP = [sys.executable, "-m", "codep_cli"]

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs terminals and signals")


def on_terminal(*arguments):
    """What a user sees, without the colours."""
    import pty

    ours, theirs = pty.openpty()
    command, environment = (
        [*CODEP, *map(str, arguments)],
        os.environ | {"COLUMNS": "100", "TERM": "xterm"},
    )
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        seen = b""
        try:
            while chunk := os.read(ours, 65536):
                seen += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    assert process.returncode == 0, seen
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", seen.decode())


@pytest.mark.parametrize("arguments", [["--version"], ["-h"], ["detect", "--help"]])
def test_help_imports_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", *CODEP[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "codep" in done.stdout
    assert not re.search("<(bool|list|int)", done.stdout)
    assert not re.search(r"\| +(numpy|polars|numba)$", done.stderr, re.MULTILINE)


def test_a_terminal_gets_a_table_with_names_as_text(tmp_path):
    names = ["temp[degC]", "[bold]x", "bell\a\x1b]0;title"]
    pl.DataFrame(dict(zip(names, made_up("near twins", 3, 30, seed=0), strict=True))).write_parquet(
        tmp_path / "in.parquet"
    )
    seen = on_terminal("detect", tmp_path / "in.parquet", "--tau", 0.5)
    assert re.search(r"temp\[degC\] ~ \[bold\]x +0\.99999", seen)
    assert r'"bell\u0007\u001b]0;title"' in seen
    assert "6 results." in seen


def test_a_terminal_is_never_refused(fixtures):
    seen = on_terminal(
        "detect", fixtures / "prices.csv", "--pattern", "2,4", "--tau", 0.05, "--max-results", 10
    )
    assert re.search(r"The best 100 of about [\d,]{9} results", seen)


def test_a_closed_pipe_is_silent(fixtures):
    command = [*CODEP, "detect", fixtures / "prices.csv", "--pattern", "1,3", "--tau", "0.1", "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"lhs,")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_a_full_disk_is_one_message(codep, fixtures, form):
    result = codep("detect", fixtures / "prices.csv", "-q", "-o", "/dev/full", "--format", form)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "No space left" in result.stderr


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_writing_leaves_the_earlier_file(fixtures, tmp_path, sign):
    target = tmp_path / "out.csv"
    target.write_text("earlier")
    command = [
        *CODEP,
        "detect",
        fixtures / "prices.csv",
        "--pattern",
        "2,4",
        "--tau",
        "0.3",
        "-q",
        "-o",
        target,
    ]
    heeded = partial(signal.signal, sign, signal.SIG_DFL)  # these tests may run under nohup
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heeded) as process:
        while process.poll() is None and len(list(tmp_path.iterdir())) == 1:
            time.sleep(0.005)
        process.send_signal(sign)
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("setting", ["exec >&- 2>&-", "exec 2>/dev/full", "ulimit -v 4000000"])
def test_closed_streams_and_a_capped_address_space(fixtures, tmp_path, setting):
    command = [
        *CODEP,
        "detect",
        fixtures / "prices.csv",
        "--threads",
        "2",
        "-o",
        tmp_path / "out.csv",
    ]
    subprocess.run(["sh", "-c", f'{setting}; exec "$@"', "sh", *command], check=True)
    assert len(pl.read_csv(tmp_path / "out.csv", infer_schema=False)) == 100


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
@pytest.mark.parametrize(
    ("setting", "command", "said"),
    [
        ("ulimit -v 600000", "detect", "limited to 614MB (ulimit -v)"),
        ("exec >/dev/full", "inspect", "Cannot write standard output: No space left"),
    ],
)
def test_a_hostile_shell_gets_one_message(fixtures, setting, command, said):
    script = ["sh", "-c", f'{setting}; exec "$@"', "sh", *CODEP, command, fixtures / "prices.csv"]
    done = subprocess.run([*script, "-q"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert said in done.stderr


def test_standard_output_by_name_shares_its_place_in_a_file(fixtures, tmp_path):
    command = [
        *CODEP,
        "detect",
        fixtures / "prices.csv",
        "-q",
        "-o",
        "/dev/stdout",
        "--format",
        "csv",
    ]
    with open(tmp_path / "log", "w") as log:
        script = ["sh", "-c", 'echo before; "$@"; echo after', "sh", *command]
        subprocess.run(script, stdout=log, check=True)
    first, header, *rows, last = (tmp_path / "log").read_text().splitlines()
    assert (first, header[:8], len(rows), last) == ("before", "lhs,rhs,", 100, "after")


@pytest.mark.parametrize(
    "words",
    [
        "detect prices.csv",
        "matrix prices.csv --long",
        "pairwise a.csv b.csv",
        "feature-distance panel.csv",
    ],
)
def test_a_closed_pipe_does_not_cost_the_stats(fixtures, tmp_path, words):
    command = [fixtures / word if word.endswith(".csv") else word for word in words.split()]
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run([*CODEP, *command, "--stats", tmp_path / "s.json"], stdout=writing, check=True)
    os.close(writing)
    assert "totalDuration" in (tmp_path / "s.json").read_text()


@pytest.mark.parametrize("name", ["/dev/stdin", "/dev/fd/0"])
def test_a_file_behind_standard_input_is_never_replaced(fixtures, tmp_path, name):
    (tmp_path / "kept").write_text("earlier")
    command = [*CODEP, "detect", fixtures / "prices.csv", "-q", "-o", name, "--format", "csv"]
    with open(tmp_path / "kept") as kept:
        done = subprocess.run(command, stdin=kept, capture_output=True)
    assert (done.returncode, (tmp_path / "kept").read_text()) == (1, "earlier")


def test_a_hang_up_is_ignored_under_nohup(fixtures, tmp_path):
    command = [*CODEP, "detect", fixtures / "prices.csv", "-q", "-o", tmp_path / "out.csv"]
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    ) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGHUP)
            time.sleep(0.02)
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is tuned for glibc")
def test_millions_of_results_are_written_within_the_memory_limit(fixtures, tmp_path):
    command = [*CODEP, "detect", fixtures / "prices.csv", "-q", "--pattern", "2,4", "--threads", 2]
    command += ["-o", tmp_path / "out.parquet"]
    time_command([*command, "--tau", 0.99])  # compiles, which takes memory of its own
    assert time_command([*command, "--tau", 0.3, "--memory", "400MB"]).peak_bytes < 400e6
    scores = pl.read_parquet(tmp_path / "out.parquet", columns=["similarity"]).to_series()
    assert len(scores) > 2_000_000
    assert scores.diff().max() < 1e-12


@pytest.mark.parametrize("job", ["detect --pattern 1,1 --holdout 0.5", "matrix --top-k 3"])
def test_the_size_that_a_refusal_names_works(tmp_path, job):
    values = np.random.default_rng(0).integers(100, size=(300, 5000))
    (tmp_path / "in.gz").write_bytes(gzip.compress(pl.DataFrame(values).write_csv().encode(), 1))

    def run(memory):
        command = [sys.executable, "-m", "codep_cli", *job.split(), "in.gz", "--memory", memory]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    run("4GB")  # compiling kernels takes memory of its own
    assert run(re.search(r"needs about (\S+)", run("50MB").stderr)[1]).returncode == 0


def test_a_terminal_sums_up_windows_and_shows_where_a_status_changes(fixtures):
    prices = fixtures / "prices.csv", "--transform", "log-returns"
    seen = on_terminal("detect", *prices, "--window", 400, "--top-k", 1, "--pattern", "1,1")
    assert seen.count("USD ~ HKD") == 3
    assert "Over 3 windows" in seen
    seen = on_terminal("check", *prices, "--relation", "USD ~ JPY", "--step", 60, "--tau", 0.3)
    statuses = re.findall(r"USD ~ JPY +(\w+)", seen)
    assert set(statuses) == {"holds", "broken"}
    assert all(one != other for one, other in pairwise(statuses[:-1]))
