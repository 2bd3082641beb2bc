"""The Python interface describes itself, and its results and errors are plain data."""

import doctest
import inspect
import os
import pickle
import subprocess
import sys

import pytest

import codep_cli
from codep_cli import CodepError, Stream, detect, matrix
from codep_cli.cli.app import COMMANDS
from codep_cli.options.declaration import options_in
from tests.search.cases import made_up

SERIES = made_up("factors", 12, 60, seed=0).T


def function_of(command):
    name = command.name.replace("-", "_")
    return Stream.__init__ if name == "stream" else getattr(codep_cli, name)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_a_function_shows_each_keyword_and_an_example_that_runs(command, fixtures, monkeypatch):
    function = function_of(command)
    for keyword in options_in(command.options):
        assert keyword in inspect.signature(function).parameters
        assert f"\n{keyword} : " in function.__doc__
    monkeypatch.chdir(fixtures.parent)
    names = {name: getattr(codep_cli, name) for name in codep_cli.__all__}
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, "", None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"top_k": 0}, "`top_k` takes a whole number"),
        ({"irreducible": True}, "irreducible=True needs `tau`"),
        ({"min_size": 5}, "min_size=5 is more than"),
        ({"tau": 0, "max_results": 5}, "`max_results` is 5"),
    ],
)
def test_an_error_names_keywords_and_pickles(options, words):
    with pytest.raises(CodepError, match=words) as caught:
        detect(SERIES, **options)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))


@pytest.mark.parametrize(
    "query",
    [{"tau": 0.5, "holdout": 0.3}, {"measure": "manhattan", "null": 2, "transform": "rank"}],
)
def test_a_detection_pickles(query, tmp_path):
    found = detect(SERIES, **query)
    copy = pickle.loads(pickle.dumps(found))
    assert copy.results.equals(found.results)
    assert (copy.parameters, len(copy)) == (found.parameters, len(found))
    copy.save_report(tmp_path / "report.html")


def test_other_results_pickle():
    epochs, inspection = Stream(SERIES).flush(), codep_cli.inspect(SERIES)
    assert pickle.loads(pickle.dumps(epochs)) == epochs
    assert pickle.loads(pickle.dumps(inspection)).series.equals(inspection.series)


def test_using_codep_leaves_the_environment_alone(tmp_path):
    script = """
import os, sys, numba, polars
before = dict(os.environ), numba.config.CACHE_DIR
import codep_cli
polars.DataFrame({"a": [1, 2, 4], "b": [2, 1, 5]}).write_parquet(sys.argv[1])
codep_cli.detect(sys.argv[1])
assert (dict(os.environ), numba.config.CACHE_DIR) == before
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "in.parquet"], check=True)


def small_jobs():
    gappy, frames = SERIES[:, :3].copy(), []
    gappy[[5, 9], 0] = float("nan")
    for measure in codep_cli.search.catalogue.MEASURES:
        frames.append(detect(SERIES[:20, :7], measure=measure, top_k=3).results["similarity"])
    for measure in codep_cli.pairs.measures.table.MEASURES:
        frames.append(matrix(gappy, measure=measure, transform="diff", long=True)["value"])
    frames.append(codep_cli.pairwise(*made_up("noise", 2, 300, seed=0), measure="all")["value"])
    stream = Stream(SERIES[:20, :6], top_k=2)
    stream.push(SERIES[20:24, :6])
    return [value for frame in [*frames, stream.results["similarity"]] for value in frame]


def test_everything_runs_uncompiled(fixtures):
    script = "from tests.test_public import small_jobs; print(*small_jobs())"
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=fixtures.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == pytest.approx(small_jobs(), abs=1e-9)
