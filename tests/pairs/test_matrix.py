import filecmp
import io
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from codep_cli import UsageError, matrix
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.measures.table import MEASURES
from codep_cli.pairs.output import PairSink, fitted
from codep_cli.pairs.source import PairSource
from codep_cli.runtime.resources import Resources
from codep_cli.series.unit_root import engle_granger_p

RETURNS = ("--transform", "log-returns")


def frame_of(result):
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout))


@pytest.fixture
def prices(fixtures):
    return fixtures / "prices.csv"


@pytest.fixture
def noise(tmp_path):
    def write(names, rows=80):
        values = np.random.default_rng(0).normal(size=(rows, len(names)))
        pl.from_numpy(values, names, orient="row").write_parquet(tmp_path / "noise.parquet")
        return tmp_path / "noise.parquet"

    return write


def test_the_default_is_a_silent_square_of_angular_distances(codep, prices):
    result = codep("matrix", prices, *RETURNS)
    found = frame_of(result)
    rho = np.log(pd.read_csv(prices, index_col=0)).diff().corr()
    assert result.stderr == ""
    assert found.columns == ["name", *rho.columns]
    expected = squareform(np.sqrt((1 - rho.to_numpy()) / 2), checks=False)
    assert squareform(found[:, 1:].to_numpy()) == pytest.approx(expected, abs=1e-12)


def test_the_closest_currencies_are_pegged(codep, prices):
    found = frame_of(codep("matrix", prices, *RETURNS, "--top-k", 2, "--measure", "kendall"))
    assert found.columns == ["a", "b", "value", "n"]
    assert found.row(0)[:2] == ("USD", "HKD")
    against = frame_of(codep("matrix", prices, *RETURNS, "--against", "HKD", "--tau", 0.1))
    assert against["a", "b"].rows() == [("HKD", "USD")]


def test_no_pair_close_enough_leaves_the_header(codep, prices):
    assert codep("matrix", prices, *RETURNS, "--tau", 0).stdout == "a,b,value,n\n"


def test_levels_get_a_warning(codep, prices):
    assert "--transform log-returns" in codep("matrix", prices).stderr


@pytest.mark.parametrize("name", MEASURES)
def test_each_measure_clusters_on_its_distance(name, prices, tmp_path):
    def condensed(measure, **options):
        found = matrix(prices, measure=measure, transform="diff", columns="[CHI]*", **options)
        return squareform(found[:, 1:].to_numpy(), checks=False), found["name"].to_list()

    values, names = condensed(name, linkage=tmp_path / "tree.csv")
    if name in ("mi", "nmi"):
        values = condensed(name.replace("m", "v"))[0]
    elif name in ("pearson", "spearman", "kendall", "bicor", "gerber"):
        values = np.sqrt((1 - values) / 2)
    elif name in ("dcor", "dcor2-corrected", "xi", "lower-tail"):
        values = np.sqrt(1 - np.maximum(values, 0))
    elif name == "cointegration":
        values = engle_granger_p(values)
    saved = np.loadtxt(tmp_path / "tree.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(saved, linkage(values, "ward"))
    assert pl.read_csv(tmp_path / "tree.leaves.csv").rows() == list(enumerate(names))


def test_pairs_with_few_shared_rows_are_empty_and_counted(codep):
    values = np.random.default_rng(0).normal(size=(100, 4))
    values[60:, 0] = values[:31, 1] = np.nan
    values[:, 3] = 7
    pl.from_numpy(values, list("abcd"), orient="row").write_csv("gaps.csv")
    result = codep("matrix", "gaps.csv", "--long", "--stats", "stats.json")
    assert frame_of(result)["n"].to_list() == [29, 60, 60, 69, 69, 100]
    assert frame_of(result)["value"].is_not_null().arg_true().to_list() == [1, 3]
    assert "1 of 6 pairs: fewer than 30 shared rows" in result.stderr
    stats = json.loads(Path("stats.json").read_text())
    assert (stats["nTooFewRows"], stats["nUndefined"], stats["constant"]) == (1, 3, ["d"])
    assert frame_of(codep("matrix", "gaps.csv", "--long", "--min-rows", 29))["value"][0] > 0


def test_threads_do_not_change_a_byte(codep, noise):
    file = noise([f"s{i}" for i in range(450)], rows=40)
    one, two = (codep("matrix", file, "--threads", count).stdout for count in (1, 2))
    assert one == two
    assert one.count("\n") == 451


@pytest.mark.parametrize("extension", ["parquet", "json", "jsonl"])
@pytest.mark.parametrize("long", [False, True])
def test_every_format_holds_the_same_table(codep, prices, extension, long):
    codep("matrix", prices, *RETURNS, "-o", f"out.{extension}", *["--long"] * long)
    read = {"parquet": pl.read_parquet, "json": pl.read_json, "jsonl": pl.read_ndjson}[extension]
    assert read(f"out.{extension}").equals(matrix(prices, transform="log-returns", long=long))


def test_awkward_names_stay_text(codep, noise):
    names = ["name", "=1+1", "$x^$", "<b>&", "^.*$"]
    result = codep("matrix", noise(names), "--plot", "map.svg")
    assert result.stdout.startswith("name_,name,'=1+1,$x^$,<b>&,^.*$\nname,0.0,")
    assert ElementTree.parse("map.svg").getroot().tag.endswith("svg")


def test_a_plot_is_the_same_picture_whatever_the_table(codep, prices):
    codep("matrix", prices, *RETURNS, "--plot", "one.png", "--top-k", 3)
    codep("matrix", prices, *RETURNS, "--plot", "two.png", "--order", "cluster")
    assert Path("one.png").read_bytes().startswith(b"\x89PNG")
    assert Path("one.png").read_bytes() == Path("two.png").read_bytes()


def test_a_plot_without_matplotlib_names_the_extra(codep, prices, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = codep("matrix", prices, "--plot", "map.png")
    assert (result.exit_code, "`plot` extra" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--measure kendal", 2, "Did you mean 'kendall'"),
        ("--measure gerber:1", 2, "above 0 and below 1"),
        ("--measure dcor:2", 2, "takes no number"),
        ("--bins 1", 2, "--bins takes"),
        ("--top-k 0", 2, "--top-k takes"),
        ("--min-rows 1", 2, "--min-rows takes"),
        ("--tau nan", 2, "--tau takes"),
        ("--tau 70", 2, "outside the range"),
        ("--against usd", 2, "Did you mean 'USD'"),
        ("--against USD --plot map.png", 2, "Leave out"),
        ("--top-k 3 --order cluster", 2, "Leave out --order"),
        ("--linkage-method median", 2, "--linkage-method takes"),
        ("--plot map.bmp", 2, ".png, .svg or .pdf"),
        ("--linkage tree.csv -o tree.leaves.csv", 2, "two outputs"),
        ("--linkage tree.txt", 2, "--linkage tree.txt: the extension"),
        ("--linkage .", 2, "plain file"),
        ("--linkage -", 2, "name of a file"),
        ("--plot nowhere/map.png", 1, "Cannot write"),
        ("--columns USD", 1, "needs two series"),
    ],
)
def test_bad_requests_get_one_message_and_no_file(codep, prices, flags, status, words):
    result = codep("matrix", prices, *RETURNS, *flags.split())
    assert (result.exit_code, result.stdout) == (status, "")
    assert words in result.stderr
    assert not list(Path().iterdir())


def test_the_api_does_not_overwrite_its_input(noise):
    file = noise(["a", "b"])
    with pytest.raises(UsageError, match="is an input"):
        matrix(file, linkage=file)


@pytest.mark.parametrize(
    ("flags", "cause"), [("-o big.parquet", "a CSV file"), ("--order cluster", "for a tree")]
)
def test_a_square_that_must_be_held_and_cannot_is_refused(codep, noise, flags, cause):
    file = noise([f"s{i}" for i in range(25_000)], rows=3)
    result = codep("matrix", file, "--memory", "4GB", *flags.split())
    assert result.exit_code == 1
    assert cause in result.stderr


@pytest.mark.parametrize("flags", ["", "--tau 1"])
def test_a_table_larger_than_the_memory_goes_to_its_file(codep, noise, monkeypatch, flags):
    command = ["matrix", noise([f"s{i}" for i in range(3400)], rows=4), *flags.split()]
    codep(*command, "-o", "held.csv")
    monkeypatch.setattr("codep_cli.runtime.resources._memory_in_use", lambda: 0)
    assert codep(*command, "-o", "passed.csv", "--memory", "130MB").exit_code == 0
    assert filecmp.cmp("held.csv", "passed.csv", shallow=False)


def test_an_empty_or_constant_series_is_told_of_once(codep):
    Path("in.csv").write_text("a,b,flat,void\n1.5,2,7,\n2.5,1,7,\n0.5,4,7,\n3.5,3,7,\n")
    too_few, undefined = codep("matrix", "in.csv").stderr.splitlines()
    assert "3 of 6 pairs" in too_few
    assert too_few.endswith(": void.")
    assert "2 of 6 pairs" in undefined
    assert undefined.endswith(": flat.")


def test_a_linkage_without_an_extension_is_csv(codep, prices):
    assert codep("matrix", prices, *RETURNS, "--linkage", "tree").exit_code == 0
    assert pl.read_csv("tree").height + 1 == pl.read_csv("tree.leaves.csv").height == 29


def test_threads_give_way_to_the_memory_limit():
    source = PairSource(["a", "b"], "score", cells=None, side=2, block_bytes=10**9)
    plenty = Resources(8, 10**12)
    tight = Resources(8, plenty.memory - plenty.spare() + 3_500_000_000)
    threads = [
        fitted(each, source, PairLayout(), PairSink(list)).threads for each in (plenty, tight)
    ]
    assert threads == [8, 3]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_the_corner_that_fits(prices):
    script = "import pty, sys; pty.spawn([sys.executable, '-m', 'codep_cli', *sys.argv[1:]])"
    command = [sys.executable, "-c", script, "matrix", prices, *RETURNS]
    root = Path(__file__).parents[2]
    shown = subprocess.run(command, capture_output=True, input=b"", cwd=root).stdout.decode()
    assert "of 29 rows and columns" in shown
    assert "0.000" in shown
    assert "ZAR" not in shown


@pytest.mark.parametrize(("measure", "warns"), [("vi", True), ("nvi", False)])
def test_series_that_outliers_crowd_into_a_bin_are_named(caplog, measure, warns):
    values = np.random.default_rng(0).standard_normal((200, 4))
    values[5, 1] = values[9, 3] = 500
    matrix(values, measure=measure)
    assert ("related or not: s1, s3." in caplog.text) == warns
