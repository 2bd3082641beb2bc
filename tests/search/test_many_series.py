"""What takes over among many series: sieves of partners, and pairwise values in a file."""

import shutil
import tempfile
from collections import namedtuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codep_cli import detect
from codep_cli.errors import CodepError
from codep_cli.runtime import paging
from codep_cli.runtime import spilling as scratch
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors import quadratic_grower, sieves
from tests.bench.search_data import factor_returns
from tests.bench.timing import CODEP, time_command
from tests.search.cases import assert_exact, made_up, rows_found, tables


@pytest.fixture
def always_paged(monkeypatch):
    """Returns the files that were made."""
    files = []

    def scratch_file():
        files.append(scratch.scratch_file())
        return files[-1]

    def start():
        monkeypatch.setattr(paging, "LEAST_ROOM", 1)
        monkeypatch.setattr(paging, "scratch_file", scratch_file)
        for user in ("spaces", "entropies", "triangles"):
            monkeypatch.setattr(f"codep_cli.search.anchors.{user}.scan_bytes", lambda *_: 1e15)
        return files

    return start


def sift_by(sieve, patch):
    patch.setattr(quadratic_grower, "_SCANS_PER_SIEVE", -1)
    patch.setattr(sieves, "BLOCKS_FROM", 0 if "blocks" in sieve else 10**9)
    patch.setattr(sieves, "_MOST_LOOKS", 0 if "given up" in sieve else np.inf)
    patch.setattr(sieves, "_SHORT", 10**9 if "computed" in sieve else 0)


SIEVES = ["series", "blocks", "blocks with computed products", "blocks given up"]


@pytest.mark.parametrize("sieve", SIEVES)
@settings(max_examples=150)
@given(
    tables(),
    st.sampled_from([(1, 2), (2, 2)]),
    st.sampled_from(
        [{}, {"signed": True}, {"measure": "euclidean"}, {"measure": "euclidean", "combine": "sum"}]
    ),
    st.sampled_from([{"top_k": 5}, {"tau": 0.3}, {"tau": 0.9}, {"top_k": 3, "min_jump": 0.01}]),
)
def test_sieves_lose_nothing(sieve, series, pattern, measure, query):
    with pytest.MonkeyPatch.context() as patch:
        sift_by(sieve, patch)
        assert_exact(series, pattern, ("anchors",), **measure, **query)


@pytest.mark.parametrize("kind", ["returns", "factors", "walks", "counts", "totals"])
@pytest.mark.parametrize(
    "query", [{}, {"signed": True}, {"measure": "euclidean"}, {"pattern": (2, 2)}]
)
@pytest.mark.parametrize("sieve", SIEVES)
def test_sieves_give_the_rows_of_whole_scans(monkeypatch, sieve, kind, query):
    monkeypatch.setattr(quadratic_grower, "_SCANS_PER_SIEVE", 1e9)
    series = factor_returns(300, 80).T if kind == "returns" else made_up(kind, 300, 80, 0)
    expected = rows_found(series, top_k=2000, **query)
    sift_by(sieve, monkeypatch)
    assert rows_found(series, top_k=2000, **query) == expected


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"signed": True},
        {"pattern": (1, 3)},
        {"measure": "manhattan"},
        {"measure": "multipole"},
        {"measure": "total-correlation"},
        {
            "groups": pl.DataFrame(
                {"name": list(map(str, range(420))), "group": ["a", "b", "c"] * 140}
            )
        },
    ],
)
def test_a_file_gives_the_rows_of_memory(always_paged, query):
    frame = pl.DataFrame(made_up("walks", 420, 40, 0).T, list(map(str, range(420))))
    expected = detect(frame, **query).results
    files = always_paged()
    assert detect(frame, **query).results.equals(expected)
    assert files


def test_the_peak_keeps_within_a_limit_that_the_pairwise_values_exceed(tmp_path):
    values, source = factor_returns(14_000, 200), tmp_path / "wide.npy"
    np.save(source, values)
    expected = detect(values, top_k=5).results["similarity"].to_list()
    script = (
        "import sys, numpy, codep_cli;"
        "found = codep_cli.detect(numpy.load(sys.argv[1]), top_k=5, memory='750MB', threads=2);"
        "print(found.results['similarity'].to_list())"
    )
    process = time_command([CODEP[0], "-c", script, source])
    assert process.output.strip() == str(expected)
    assert process.peak_bytes < 750e6 < 4 * 14_000**2


def test_what_cannot_fit_is_refused_with_its_size():
    in_use = 10**12 - Resources(1, 10**12).spare()
    with pytest.raises(CodepError, match=r"20,000 series by 10 rows needs about [\d.]+[MG]B"):
        detect(factor_returns(20_000, 10), memory=in_use + 150_000_000)


def test_too_little_disk_is_refused_with_the_size(always_paged, monkeypatch):
    always_paged()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
    with pytest.raises(CodepError, match=r"Cannot hold 1MB of pairwise values in .*TMPDIR"):
        detect(factor_returns(500, 10))


def test_scratch_files_avoid_folders_that_are_memory(monkeypatch, tmp_path):
    memory, disk = tmp_path / "memory", tmp_path / "disk"
    memory.mkdir(), disk.mkdir()
    mount = namedtuple("Mount", "mountpoint fstype")
    mounts = [mount("/", "ext4"), mount(str(memory), "tmpfs")]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    monkeypatch.setattr(tempfile, "tempdir", str(memory))
    monkeypatch.setattr(scratch, "_FOR_LARGE_FILES", str(disk))
    assert scratch.disk_folder() == str(disk)
    mounts.append(mount(str(disk), "tmpfs"))
    with pytest.raises(CodepError, match="TMPDIR"):
        scratch.disk_folder()
