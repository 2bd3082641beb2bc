"""`--state`: runs that follow each other tell what one run would."""

import shutil
import zipfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from codep_cli import Stream
from codep_cli.writing import stream_state
from codep_cli.writing.event_log import EventLog, json_lines
from tests.streaming.feeds import TICK_FLAGS, events_in

KEYWORDS = {"transform": "log-returns", "slot": "1m", "window": 30, "tau": 0.9, "irreducible": True}


@pytest.fixture
def ticks(fixtures, codep):
    shutil.copytree(fixtures / "feed", ".", dirs_exist_ok=True)
    return Path("ticks.csv").read_bytes()


@pytest.fixture
def run(codep, ticks):
    def run(updates, *flags, status=0):
        result = codep("stream", "history.csv", *[updates] * bool(updates), *TICK_FLAGS, *flags)
        assert result.exit_code == status, result.stderr
        return result.stderr if status else result.stdout

    return run


def test_a_file_that_grows_by_any_bytes(run, ticks):
    flags = ["--epoch-arrivals", 1, "--aggregate", "mean", "--emit", "snapshots"]
    whole, told = run("ticks.csv", *flags), ""
    for end in [0, 7, 16, 30, 30, *np.sort(np.random.default_rng(0).integers(30, 8000, 12)), None]:
        Path("growing.csv").write_bytes(ticks[:end])
        told += run("growing.csv", *flags, "--state", "state")
    assert told == whole
    assert run("growing.csv", *flags, "--state", "state", "--exit-code") == ""


@pytest.mark.parametrize("form", ["folder", "parquet", "new files"])
def test_other_feeds_that_grow(run, form):
    ticks, told = pl.read_csv("ticks.csv"), ""
    Path("feed").mkdir()
    for start, end in pairwise([0, 60, 66, 150, 240]):
        if form == "folder":
            for (name,), own in ticks[:end].group_by("name"):
                own["time", "value"].write_csv(f"feed/{name}.csv")
        elif form == "parquet":
            ticks[:end].write_parquet("updates")
        else:
            ticks[start:end].write_csv("updates")
        told += run("feed" if form == "folder" else "updates", "--state", "state")
    assert told == run("ticks.csv")


def test_a_history_that_grows(run):
    whole, told = Path("history.csv").read_bytes(), ""
    lines = whole.splitlines(keepends=True)
    Path("rest.csv").write_bytes(b"".join(lines[:1] + lines[35:]))
    Path("history.csv").write_bytes(b"".join(lines[:35]))
    expected = run("rest.csv", "--emit", "snapshots")
    for history in (b"".join(lines[:35]), b"".join(lines[:50])[:-4], whole, whole):
        Path("history.csv").write_bytes(history)
        told += run(None, "--state", "state", "--emit", "snapshots")
    assert told == expected


def test_a_long_history_that_grows_within_a_time(ticks):
    long = pl.read_csv("history.csv").unpivot(index="time", variable_name="name").sort("time")
    options = KEYWORDS | {"slot": None}
    for end in (302, 303, 358, 360):
        with Stream(long[:end], state="state", **options) as stream:
            stream.flush()
    assert stream.results.equals(Stream(long, **options).results)


@pytest.mark.parametrize("form", ["file", "folder"])
def test_a_crash_at_each_delivery_repeats_it_and_loses_nothing(ticks, monkeypatch, form):
    monkeypatch.setattr("codep_cli.api.stream._SAVING_EVERY", 0)
    Path("folder").mkdir()
    for (name,), own in pl.read_csv("ticks.csv").group_by("name"):
        own["time", "value"].write_csv(f"folder/{name}.csv")
    updates = "folder" if form == "folder" else "ticks.csv"
    options = KEYWORDS | {"emit": "snapshots", "aggregate": "mean", "epoch": "150s"}
    expected = [epoch.events for epoch in Stream("history.csv", **options).feed(updates)]
    for number in range(1, len(expected)):
        with suppress(KeyboardInterrupt), Stream("history.csv", state="s", **options) as stream:
            epochs = stream.feed(updates)
            assert [next(epochs).events, next(epochs).events] == expected[number - 1 : number + 1]
            raise KeyboardInterrupt


def test_a_file_gets_each_line_once_wherever_the_crash_was(tmp_path):
    path, earlier = tmp_path / "events.jsonl", json_lines([{"epoch": 1}])
    lines = json_lines({"epoch": epoch} for epoch in (10, 11, 12))
    for written in range(len(lines) + 1):
        path.write_bytes(earlier + lines[:written])
        EventLog(str(path), lines, durable=False).write(lines)
        assert path.read_bytes() == earlier + lines


def test_a_time_far_ahead_waits_for_the_next_run(ticks):
    for second, name, arrivals in ((0, "ALFA", []), (1, "ECHO", [2])):
        with Stream("history.csv", state="state", **KEYWORDS) as stream:
            epochs = stream.tick(f"2024-03-11T09:30:0{second}", name, 100) + stream.flush()
        assert [epoch.arrivals for epoch in epochs if epoch.number] == arrivals


def test_the_state_of_the_first_release_opens(run, ticks):
    """It was saved after the first 18 ticks."""
    told, whole = events_in(run("ticks.csv", "--state", "state-1.npz")), events_in(run("ticks.csv"))
    later = [event for event in whole if event["epoch"] > 3]
    assert told == later != []


def test_a_second_run_is_refused(run):
    with Stream("history.csv", state="state", **KEYWORDS):
        assert "Another run is using state" in run("ticks.csv", "--state", "state", status=1)
    assert run("ticks.csv", "--state", "state") == run("ticks.csv")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--tau 0.8", "its --tau is 0.9, not 0.8"),
        ("--window 31", "its --window is 30, not 31"),
        ("--pattern 1,3", "its --pattern is 1,2, not 1,3"),
        ("--target ALFA", "its --target is none, not ALFA"),
        ("--exclude ALFA", "series that this run lacks (ALFA)"),
        ("--groups groups.csv", "--groups"),
    ],
)
def test_the_state_of_another_query_is_left_alone(run, flags, words):
    Path("groups.csv").write_text("name,group\nALFA,a\nECHO,a\n")
    before = Path("state-1.npz").read_bytes()
    assert words in run("ticks.csv", "--state", "state-1.npz", *flags.split(), status=2)
    assert Path("state-1.npz").read_bytes() == before


def test_a_damaged_state_is_left_alone(run, monkeypatch):
    whole = Path("state-1.npz").read_bytes()
    with zipfile.ZipFile("state-1.npz") as archive:
        inside = archive.getinfo("values.npy").header_offset + 400
    flipped = whole[:inside] + bytes([whole[inside] ^ 1]) + whole[inside + 1 :]
    np.savez("other.npz", values=[1])
    for damaged in (b"", b"text", whole[:-50], flipped, Path("other.npz").read_bytes()):
        Path("state").write_bytes(damaged)
        assert "state is damaged" in run("ticks.csv", "--state", "state", status=1)
        assert Path("state").read_bytes() == damaged
    monkeypatch.setattr(stream_state, "VERSION", 0)
    assert "later release" in run("ticks.csv", "--state", "state-1.npz", status=1)
