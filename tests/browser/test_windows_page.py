"""The report of `detect --window`."""

import polars as pl
import pytest

from codep_cli import detect
from tests.browser.looks import assert_fits, assert_legible, shown
from tests.search.cases import made_up


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Of four windows, `a ~ <b>` holds in all but the third, and `c ~ d` in that one."""
    path = tmp_path_factory.mktemp("report") / "r.html"
    series = made_up("noise", 4, 200, seed=0)
    series[1, :100] += 4 * series[0, :100]
    series[1, 150:] += 4 * series[0, 150:]
    series[3, 100:150] += 4 * series[2, 100:150]
    frame = pl.DataFrame(series.T, ["a", "<b>", "c", "d"], orient="row")
    return path, detect(frame, pattern="1,1", top_k=1, window=50, report=path).results


def test_it_tells_which_relations_came_back_and_when(visit, walk):
    page = visit(walk[0])
    assert page.inner_text(".lead") == "2 relations in 4 windows. 1 came back."
    assert shown(page, "#results tbody td:is(:nth-child(2), :nth-child(3))") == [
        *("a ~ <b>", "3"),
        *("c ~ d", "1"),
    ]
    filled = "(path) => [125, 375, 625, 875].map((x) => path.isPointInFill(new DOMPoint(x, 500)))"
    strips = [path.evaluate(filled) for path in page.locator(".strip path").all()]
    assert strips == [[True, True, False, True], [False, False, True, False]]
    assert shown(page, "#windows td:nth-child(3)") == ["0", "1", "0", "1"]
    page.fill("#filter", "d")
    assert shown(page, "#results tbody td:nth-child(2)") == ["c ~ d"]


def test_it_tells_how_scores_held(visit, walk):
    path, results = walk
    page = visit(path)
    medians = results[:3]["similarity", "holdout"].median().row(0)
    told = [float(text.replace("−", "-")) for text in shown(page, "#held b")]
    assert told == pytest.approx(medians, abs=6e-4)
    assert [own.get_attribute("d").count("M") for own in page.locator(".points").all()] == [4, 3, 3]


@pytest.mark.parametrize(("width", "theme"), [(390, "dark"), (1200, "light")])
def test_it_fits_and_can_be_read(visit, walk, width, theme):
    page = visit(walk[0], width, theme)
    assert_fits(page)
    assert_legible(page, theme)


def test_without_results_it_advises(visit, tmp_path):
    detect(made_up("noise", 3, 40, seed=1).T, tau=1, window=20, report=tmp_path / "r.html")
    assert "In the last window: Without --tau 1" in visit(tmp_path / "r.html").inner_text(".advice")
