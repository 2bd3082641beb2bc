"""The report of `detect`, used as a reader uses it."""

import re

import numpy as np
import polars as pl
import pytest

from codep_cli import detect
from tests.browser.looks import assert_fits, assert_legible, shown
from tests.search.cases import made_up

NAMES = ["USD", "CNY", "AT", "MAT", "Rate, 10 y", "BRK-B", "<img src=x onerror=alert(1)>"]
RELATIONS = "#results tbody td:nth-child(2)"


def write_report(path, series, names, **options):
    return detect(pl.DataFrame(series.T, names, orient="row"), report=path, **options).results


@pytest.fixture(scope="module")
def tickers(tmp_path_factory):
    """The page, and each result's members. `T` is searched, but is in no result."""
    path = tmp_path_factory.mktemp("report") / "r.html"
    noise = made_up("noise", len(NAMES) + 2, 120, seed=0)
    series = np.r_[noise[2:] + 2 * noise[0], noise[1:2]]
    results = write_report(path, series, [*NAMES, "T"], top_k=60, holdout=0.25, null=3)
    return path, [{*left, *right} for left, right in results["lHeaders", "rHeaders"].rows()]


def ranks_shown(page):
    return [int(rank) for rank in shown(page, "#results tbody td:first-child")]


def ranks_with(members, *names):
    return [rank for rank, own in enumerate(members, 1) if own.issuperset(names)]


def test_the_filter_takes_lists_and_relations_and_the_charts_follow(visit, tickers):
    path, members = tickers
    page = visit(path)
    asked = {
        "AT": ["AT"],
        "usd cny": ["USD", "CNY"],
        "USD, CNY": ["USD", "CNY"],
        "Rate, 10 y": ["Rate, 10 y"],
        "BRK-B,Rate, 10 y": ["BRK-B", "Rate, 10 y"],
        'USD ~ -"AT"[-3]': ["USD", "AT"],
        "onerror": [NAMES[-1]],
        shown(page, RELATIONS)[30]: members[30],
        "": [],
    }
    for text, names in asked.items():
        page.fill("#filter", text)
        ranks = ranks_with(members, *names)
        assert ranks_shown(page) == ranks != [], text
        assert shown(page, "article .rank") == [str(rank) for rank in ranks if rank <= 20]


def test_the_filter_says_how_it_took_a_word(visit, tickers):
    page = visit(tickers[0])
    for text, remark, matches in (
        ("T", "“T” is in none of these results.", False),
        ("MA", "“MA” is taken as part of a name.", True),
        ("zzz", "No name here holds “zzz”.", False),
    ):
        page.fill("#filter", text)
        assert (page.inner_text("#matching"), bool(ranks_shown(page))) == (remark, matches)


def test_the_filter_still_applies_after_back(visit, tickers):
    path, members = tickers
    page = visit(path)
    page.locator("#filter").press_sequentially("MAT")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("#results tr[hidden]", state="attached")
    assert page.input_value("#filter") == "MAT"
    assert ranks_shown(page) == ranks_with(members, "MAT")


def test_a_recurring_series_filters_and_a_heading_sorts(visit, tickers):
    path, members = tickers
    page = visit(path)
    page.click("#recurring button:has-text('Rate, 10 y')")
    assert ranks_shown(page) == ranks_with(members, "Rate, 10 y")
    for falling in (True, False):
        page.get_by_role("button", name="Hold-out").first.press("Enter")
        scores = list(map(float, shown(page, "#results tbody td:nth-child(5)")))
        assert scores == sorted(scores, reverse=falling)


def test_every_row_leads_to_its_weights(visit, tickers):
    page = visit(tickers[0])
    page.locator(f"{RELATIONS} summary").last.click()
    assert "≈" in shown(page, RELATIONS)[-1]
    assert "--target" in page.inner_text("#uncharted")
    page.locator(f"{RELATIONS} a").last.click()
    assert page.inner_text("article:target .rank") == "20"
    assert "≈" in page.inner_text("article:target .fit")
    assert page.locator("article:target .spread .line").bounding_box()["width"] > 500


def test_the_notation_and_every_column_are_explained(visit, tickers):
    page = visit(tickers[0])
    assert shown(page, ".legend dt") == ["A ~ B + C", *shown(page, "#results th")[2:]]
    assert shown(page, "#result-1 .dots-key .key") == ["searched", "held out"]


def test_a_lagged_relation_is_explained_and_can_be_pasted(visit, tmp_path):
    series = made_up("noise", 3, 80, seed=5)
    series[0, 3:] += 2 * series[1, :-3]
    options = {"measure": "r2", "lags": "1:3", "per_target": 1, "holdout": 0.3}
    write_report(tmp_path / "r.html", series, ["a", "b", "c"], pattern="1,1", **options)
    page = visit(tmp_path / "r.html")
    assert shown(page, RELATIONS)[0] == "a ~ b[−3]"
    assert shown(page, "#results th")[2:] == ["Score", "Own past", "Hold-out"]
    assert shown(page, ".legend dt") == ["A ~ B + C", "B[−3]", "Score", "Own past", "Hold-out"]
    page.fill("#filter", "a ~ b[−3]")
    assert (ranks_shown(page)[0], page.inner_text("#matching")) == (1, "")


def test_an_empty_report_says_why_and_what_to_do(visit, tmp_path):
    write_report(tmp_path / "r.html", made_up("factors", 3, 40, seed=6), ["a", "b", "c"], tau=1)
    (advice,) = shown(visit(tmp_path / "r.html"), ".advice")
    assert re.fullmatch(r"Without --tau 1, the best is .* --tau 0\.\d+ would keep it\.", advice)


@pytest.mark.parametrize("width", [390, 1200])
def test_focus_never_hides_under_the_headings(visit, tickers, width):
    page = visit(tickers[0], width)
    page.locator(f"{RELATIONS} a").last.focus()
    for _ in range(19):
        page.keyboard.press("Shift+Tab")
        headings = page.locator("#results thead").bounding_box()
        assert page.locator(":focus").bounding_box()["y"] >= headings["y"] + headings["height"]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_both_themes_can_be_read(visit, tickers, theme):
    assert_legible(visit(tickers[0], theme=theme), theme)


@pytest.mark.parametrize("width", [320, 390, 800, 1200])
def test_long_names_stay_apart_and_everything_fits(visit, tmp_path, width):
    names = [f"{'plant/north/' * 4}sensor_{number}{'/calibrated' * 4}" for number in range(5)]
    series = made_up("factors", 5, 60, seed=1)
    write_report(tmp_path / "r.html", series, names, top_k=5, holdout=0.3, null=3, lags=[0, 1, 2])
    page = visit(tmp_path / "r.html", width)
    assert_fits(page)
    for name in page.locator("#recurring b").all():
        assert name.get_attribute("title").split("/")[8] in name.inner_text()


def test_an_outlier_leaves_the_scatter_its_room(visit, tmp_path):
    series = made_up("factors", 2, 200, seed=2)
    series[:, 77] = 500
    write_report(tmp_path / "r.html", series, ["a", "b"], pattern="1,1")
    page = visit(tmp_path / "r.html")
    dots, chart = (page.locator(own).bounding_box() for own in (".dots.searched", ".scatter"))
    assert min(dots[side] / chart[side] for side in ("width", "height")) > 0.8
    assert "1 row beyond the edge" in page.inner_text(".dots-key")


def test_the_map_has_the_grid_s_coasts_and_its_dots_filter(visit, tmp_path):
    cells = [(north, east) for north in range(0, 60, 10) for east in range(0, 80, 10)]
    names = [f"{north}N_{east}E" for north, east in cells if (north, east) != (20, 30)]
    series = made_up("noise", len(names), 60, seed=3)
    series[-1] += 9 * series[0]
    series[9] += 3 * series[1]
    write_report(tmp_path / "r.html", series, names, pattern="1,1", top_k=2)
    page = visit(tmp_path / "r.html", 390)
    assert_fits(page)
    is_sea = "([x, y]) => document.getElementById('cells').isPointInFill(new DOMPoint(x, y))"
    for north, east in cells[16:24]:
        place = [1000 * (east + 5) / 80, 1000 * (55 - north) / 60]
        assert page.evaluate(is_sea, place) == (east != 30)
    south_west, north_east = (x.bounding_box() for x in page.locator("#result-1 .map circle").all())
    assert south_west["x"] < north_east["x"]
    assert south_west["y"] > north_east["y"]
    page.click("#overview circle:has-text('10N_10E')")
    assert shown(page, RELATIONS) == ["0N_10E ~ 10N_10E"]
    assert page.locator("#overview circle:visible").count() == 2


def test_positions_alone_give_a_map(visit, tmp_path):
    positions = {"a": (52.1, 4.3), "b": (48.9, 2.4)}
    series = made_up("factors", 3, 30, seed=4)
    write_report(tmp_path / "r.html", series, ["a", "b", "c"], positions=positions)
    page = visit(tmp_path / "r.html")
    assert sorted(page.locator("#overview circle").all_text_contents()) == ["a", "b"]
    assert "No position is known for 1 member" in page.inner_text("#overview")
