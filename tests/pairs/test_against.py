import io
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from codep_cli import DataError, feature_distance, matrix
from codep_cli.pairs.measures.blocks import MeasureMatrix
from codep_cli.runtime.checkpoint import fingerprint, open_checkpoint
from tests.pairs.made_up import persistent, with_gaps

NAMES = ["tf1", "x", "a,b", "tf2", "y"]


@pytest.fixture
def frame():
    dates = pd.date_range("2024-01-01", periods=50, name="date")
    return pd.DataFrame(with_gaps(persistent(50, 5, 1, 0), 0.05), dates, NAMES)


def listed(square, chosen):
    names, cells = square["name"].to_list(), square[:, 1:].to_numpy()
    return [
        (a, b, pytest.approx(cells[names.index(a), names.index(b)], abs=1e-12))
        for at, a in enumerate(chosen)
        for b in names
        if b not in chosen[: at + 1]
    ]


@pytest.mark.parametrize(
    ("entries", "chosen"),
    [
        (["tf*"], ["tf1", "tf2"]),
        (["y,x", "y"], ["y", "x"]),
        (["a,b"], ["a,b"]),
        (["names.txt"], ["tf2", "a,b"]),
        (["names.csv", "x"], ["y", "x"]),
    ],
)
def test_names_globs_and_files_of_names(codep, frame, entries, chosen):
    frame.to_csv("in.csv")
    Path("names.txt").write_text("tf2\r\n\r\na,b\r\n")
    Path("names.csv").write_text('gene\n"y"\n')
    flags = [word for entry in entries for word in ("--against", entry)]
    found = pl.read_csv(
        io.StringIO(codep("matrix", "in.csv", "--transform", "diff", *flags).stdout)
    )
    assert found["a", "b", "value"].rows() == listed(matrix(frame, transform="diff"), chosen)


@pytest.mark.parametrize("inputs", [["rest.csv"], ["rest.csv", "set.csv"]])
def test_a_file_of_series(codep, frame, inputs):
    frame[NAMES[:3]].to_csv("rest.csv")
    frame[NAMES[3:]].to_csv("set.csv")
    found = matrix(*inputs, against="set.csv")
    assert found["a", "b", "value"].rows() == listed(matrix(frame), NAMES[3:])
    assert (
        "is an input" in codep("matrix", "rest.csv", "--against", "set.csv", "-o", "set.csv").stderr
    )


def test_only_their_share_of_the_cells_is_scored(monkeypatch):
    sizes, cells = [], MeasureMatrix.cells
    monkeypatch.setattr(
        MeasureMatrix, "cells", lambda *a: sizes.append(cells(*a)[0].size) or cells(*a)
    )
    assert matrix(persistent(20, 1000, 0, 0), against="s?7,s??7").height == 99 * 901 + 99 * 49
    assert (sum(sizes), len(sizes)) == (99 * 1000, 4)


@pytest.mark.parametrize("collapse", ["last", "distances"])
def test_assets_against_the_rest(fixtures, collapse):
    square = feature_distance(fixtures / "panel.csv", collapse=collapse)
    found = feature_distance(fixtures / "panel.csv", collapse=collapse, against="IRON,[BD]*")
    assert found["a", "b", "value"].rows() == listed(square, ["IRON", "BRCH", "DOGW"])
    every = feature_distance(fixtures / "panel.csv", collapse=collapse, long=True)
    counts = {frozenset((a, b)): n for a, b, _, n in every.rows()}
    assert all(counts[frozenset((a, b))] == n for a, b, _, n in found.rows())


def test_a_checkpoint_of_an_earlier_release_starts_again(tmp_path, caplog):
    values, path = persistent(60, 4, 0, 0), tmp_path / "saved"
    with open_checkpoint(path) as checkpoint:
        query = fingerprint("angular", None, 0, 30, [None, None, "s2"])
        checkpoint.claim(
            command="matrix", query=query, data=fingerprint(["s0", "s1", "s2", "s3"], values.T)
        )
        checkpoint.save({"side": 3})
    for _ in range(2):
        assert matrix(values, against="s2", checkpoint=path).equals(matrix(values, against="s2"))
    assert caplog.text.count("starts again") == 1
    with pytest.raises(DataError, match="another query"):
        matrix(values, against="s1", checkpoint=path)
