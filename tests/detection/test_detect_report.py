"""`--report`, read as a parser reads it."""

import re
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codep_cli import UsageError, detect
from codep_cli.detection.report.charts import Axis, Timeline
from codep_cli.detection.report.content import content_of
from codep_cli.detection.report.labels import labels_of
from codep_cli.detection.report.maps import Map
from codep_cli.search.catalogue import MEASURES
from tests.detection.test_detect import rows_of, write_series
from tests.oracle.search import scorer
from tests.search.cases import ONE_SIDED, TWO_SIDED, made_up


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()
        self.handle_endtag, self.handle_data = self.tree.end, self.tree.data

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in ("meta", "input"):
            self.tree.end(tag)


def opened(path="r.html"):
    parser = Parser()
    parser.feed(Path(path).read_text(encoding="utf-8"))
    return parser.tree.close()


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def table_of(page):
    rows = page.findall(".//table[@id='results']/tbody/tr")
    return [
        [cell.get("data-value", text_of(next(cell.iter("summary"), cell))) for cell in row]
        for row in rows
    ]


def test_the_page_has_the_results_and_needs_nothing_else(codep, fixtures):
    flags = "--transform log-returns --signed --holdout 0.3 --null 9 --top-k 30 --report r.html"
    printed = rows_of(codep("detect", fixtures / "prices.csv", *flags.split()).stdout)
    page = opened()
    for cells, row in zip(table_of(page), printed, strict=True):
        assert cells[1].replace("−", "-") == row["relation"]
        figures = [float(row[key]) for key in ("sim", "holdout", "p_value")]
        assert [float(cells[column]) for column in (2, 4, 5)] == figures
    assert len(page.findall(".//article")) == 20
    text = text_of(page.find("body"))
    for fact in ("--holdout 0.3", "--signed", "29 series, 895 rows", "384 rows", "9 surrogates"):
        assert fact in text
    counts = Counter(name for row in printed for name in re.findall("[A-Z]{3}", row["relation"]))
    for name, count in page.findall(".//div[@id='recurring']/button"):
        assert counts[name.text] == int(count.text)
    html = Path("r.html").read_text(encoding="utf-8")
    assert not re.search(r'src=|href="[^#]|url\(|@import|https?:', html)
    assert str(fixtures) not in html
    codep("detect", fixtures / "prices.csv", *flags.split(), "--threads", 3)
    assert Path("r.html").read_text(encoding="utf-8") == html


def test_names_stay_text(codep):
    names = ["<script>x</script>", "$x$", '"><img src=x>', "{{ 7 * 7 }}", "a&amp;b", "</b><u>"]
    series = np.r_[made_up("factors", 5, 30, seed=0), np.ones((1, 30))]
    labels = [f"<u>{row}" for row in range(30)]
    write_series("<u>.csv", [labels, *series], ["row", *names])
    assert codep("detect", "<u>.csv", "--target", "$x$", "--report", "r.html").exit_code == 0
    page = opened()
    assert {name.text for name in page.iter("b")} == set(names[:5])
    assert [len(list(page.iter(tag))) for tag in ("script", "img", "u")] == [1, 0, 0]
    assert "Left out 1 series (constant): </b><u>." in text_of(page)
    assert "<u>0 to <u>29" in text_of(page)


@pytest.mark.parametrize("measure", TWO_SIDED + ONE_SIDED)
def test_rolling_and_pair_scores_are_the_measure_s_own(measure):
    series = made_up("factors", 6, 60, seed=1)
    found = detect(series.T, measure=measure, holdout=0.25, top_k=4, min_size=3)
    page = content_of(found._findings)
    pair_score = scorer(series[:, :45], page.pair_measure, bins=2)
    for (lhs, rhs), charted in zip(
        found.results["LHS", "RHS"].rows(), page.charted_results, strict=True
    ):
        window, ends, scores = charted.rolling
        assert (ends[0], ends[-1]) == (window - 1, 59)
        for end, score in list(zip(ends, scores, strict=True))[::10]:
            rows = series[:, end + 1 - window : end + 1]
            assert score == pytest.approx(scorer(rows, measure, bins=2)(tuple(lhs), tuple(rhs)))
        a, _, b = lhs + rhs
        pair = ((a, b), ()) if measure == "total-correlation" else ((a,), (b,))
        assert charted.pairs[2, 0] == pytest.approx(pair_score(*pair))


@pytest.mark.parametrize("measure", ["pearson", "spearman"])
def test_the_sides_that_are_drawn_have_the_score(measure):
    series = made_up("noise", 6, 60, seed=2) * np.c_[1:7]
    found = detect(series.T, measure=measure, pattern=(2, 2), signed=True, min_size=3)
    for score, charted in zip(
        found.results["similarity"], content_of(found._findings).charted_results, strict=False
    ):
        assert np.corrcoef(charted.lines)[0, 1] == pytest.approx(score)


@pytest.mark.parametrize("transform", ["none", "diff"])
def test_the_spread_is_what_the_fit_on_the_searched_rows_leaves(transform):
    series = made_up("factors", 3, 80, seed=6) * np.c_[[1, 30, 0.2]] + 5
    found = detect(series.T, target="s0", min_size=3, holdout=0.25, transform=transform)
    (charted,), n_searched = content_of(found._findings).charted_results, found.stats["nRows"]
    left, *right = np.diff(series) if transform == "diff" else series
    design = np.c_[np.ones(len(left)), np.transpose(right)]
    residuals = left - design @ np.linalg.lstsq(design[:n_searched], left[:n_searched])[0]
    expected = residuals.cumsum() if transform == "diff" else residuals
    assert charted.spread.values == pytest.approx(expected, abs=1e-9)


@given(st.sets(st.tuples(*[st.text("ab /1", max_size=3)] * 3), min_size=1), st.integers(0, 90))
def test_no_two_names_get_one_label(parts, padding):
    names = {("x" * padding).join(own) for own in parts}
    labels = labels_of(names)
    assert len(set(labels.values())) == len(names)
    assert all(labels[name] == name for name in names if len(name) <= 60)


def test_a_map_across_the_date_line_is_in_one_piece():
    places = Map.of({"west": (0, 170), "middle": (10, -179), "east": (-10, -160)}).places
    assert places["west"][0] < places["middle"][0] < places["east"][0]
    assert places["middle"][1] < places["west"][1] < places["east"][1]


def test_a_series_that_is_left_out_is_not_also_told_as_filled(codep):
    series = made_up("noise", 4, 200, seed=7)
    series[0], series[:2, 50] = 1, np.nan
    write_series("in.csv", series)
    codep("detect", "in.csv", "--missing", "ffill", "--report", "r.html")
    told = {text_of(own).split()[0]: own.tail.strip() for own in opened().iter("summary")}
    assert told == {"Filled": "s1", "Left": "s0"}


@pytest.mark.parametrize("measure", ["pearson", "r2"])
def test_lagged_members_are_drawn_moved(measure):
    series = made_up("noise", 4, 200, seed=8)
    series[0, 5:] = 0.3 * series[0, 5:] + series[1, 3:-2] + 2 * series[2, :-5]
    found = detect(series.T, measure=measure, lags="1:5", top_k=1, holdout=0.25)
    assert found.results["relation"][0] == "s0 ~ s1[-2] + s2[-5]"
    (charted,) = content_of(found._findings).charted_results
    moved, score = np.array([series[0, 5:], series[1, 3:-2], series[2, :-5]]), found.results[0, 2]
    power = 2 if measure == "r2" else 1
    assert np.corrcoef(charted.lines[:, :145])[0, 1] ** power == pytest.approx(score)
    assert charted.pairs[2, 0] == pytest.approx(np.corrcoef(moved[:, :145])[2, 0])
    window, ends, scores = charted.rolling
    assert ends[-1] == 194
    assert scores[-1] == pytest.approx(scorer(moved[:, -window:], measure)((0,), (1, 2)))
    later = charted.spread.values[145:]
    explained = 1 - later @ later / (50 * moved[0, 145:].var())
    assert explained == pytest.approx(found.results["holdout" + "_r2" * (power == 1)][0])


def test_a_file_of_confounds_is_named_without_its_folder(tmp_path):
    series = made_up("noise", 4, 40, seed=9)
    write_series(tmp_path / "in.csv", series[:3])
    write_series(tmp_path / "motion.csv", series[3:], ["x"])
    detect(tmp_path / "in.csv", confounds=tmp_path / "motion.csv", report=tmp_path / "r.html")
    assert "--confounds motion.csv" in text_of(opened(tmp_path / "r.html"))


def test_a_result_that_one_row_carries_is_marked(codep):
    series = made_up("noise", 4, 200, seed=3)
    series[:2, 77] = 60
    series[3] += series[2]
    write_series("in.csv", series)
    codep("detect", "in.csv", "--pattern", "1,1", "--top-k", 2, "--report", "r.html")
    assert [row[1] for row in table_of(opened())] == ["s0 ~ s1 one row", "s2 ~ s3"]
    without = np.corrcoef(np.delete(series[:2], 77, axis=1))[0, 1]
    (warning,) = opened().findall(".//article/p[@class='warning']")
    assert f"row 78, marked in red, it scores {without:.3f}" in text_of(warning).replace("−", "-")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("kind", ["few rows", "huge and tiny", "mostly still"])
def test_awkward_series_can_be_drawn(tmp_path, measure, kind):
    fewest = 3 + 2 * MEASURES[measure].inverts
    series = made_up("noise", 3, fewest if kind == "few rows" else 24, seed=4)
    if kind == "huge and tiny":
        series *= np.c_[[1e200, 1e-200, 1]]
    if kind == "mostly still":
        series[:, 1:] = 0
    detect(series.T, measure=measure, top_k=2, report=tmp_path / "r.html")
    page = opened(tmp_path / "r.html")
    assert len(page.findall(".//article")) == (2 if MEASURES[measure].fewest_members == 2 else 1)
    assert not re.search("nan|inf", "".join(path.get("d") for path in page.iter("path")))


def test_the_page_stays_small(tmp_path):
    names = [f"{number:03}" + "&" * 500 for number in range(130)]
    frame = pl.DataFrame(made_up("noise", 130, 3000, seed=5).T, names)
    found = detect(frame, tau=-1, report=tmp_path / "r.html")
    assert len(found) > 1_000_000
    assert (tmp_path / "r.html").stat().st_size < 5e6
    assert f"{len(found):,} results" in text_of(opened(tmp_path / "r.html"))


def test_no_results_and_trends_are_told(codep, fixtures):
    codep("detect", fixtures / "prices.csv", "--tau", 1, "--report", "r.html")
    assert "0 results among" in text_of(opened())
    assert "These series trend" in text_of(opened())


def test_the_report_never_replaces_an_input(codep):
    write_series("in.csv", made_up("noise", 3, 9, seed=0))
    assert codep("detect", "in.csv", "--report", "in.csv").exit_code == 2
    with pytest.raises(UsageError, match="is an input"):
        detect(Path("in.csv"), report="in.csv")


@pytest.mark.parametrize("flags", [[], ["--progressive"]])
def test_a_closed_pipe_loses_no_file(fixtures, tmp_path, flags):
    command = [sys.executable, "-m", "codep_cli", "detect", fixtures / "prices.csv", "--tau", "0.5"]
    command += ["-q", "--report", tmp_path / "r.html", "--stats", tmp_path / "s.json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=fixtures.parent) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == {"r.html", "s.json"}


def test_a_line_breaks_only_at_gaps_that_can_be_seen():
    line = made_up("noise", 1, 5000, seed=0)[0]
    line[::3] = line[2000:3000] = np.nan
    (path,) = Timeline(Axis(0, 4999), [], None).chart([line]).paths
    assert list(map(int, re.findall(r"M(\d+)", path))) == pytest.approx([0, 600], abs=3)
