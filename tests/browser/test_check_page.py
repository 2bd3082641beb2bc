"""The report of `check`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from codep_cli import check
from tests.browser.looks import assert_fits, assert_legible, shown
from tests.search.cases import made_up

RELATIONS = ["a ~ sound", "a ~ dead", "a ~ <b>", "a ~ mended", "sound ~ -a[-1] ~ mended"]


def sensors():
    """Of 250 rows: `<b>` is off from the 151st, `dead` ends there, and `mended` is off for 10."""
    noise = made_up("noise", 5, 250, seed=0)
    series = noise[0] + 0.05 * noise
    series[2, 150:] += 2
    series[3, 150:] = np.nan
    series[4, 120:130] += 2
    return pl.DataFrame(series.T, ["a", "sound", "<b>", "dead", "mended"], orient="row")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    model = check(sensors()[:100], relation=RELATIONS, window=20)
    check(sensors(), relations=model, window=20, report=folder / "r.html")
    return folder / "r.html"


def test_the_worst_come_first_and_each_tells_when_it_broke(visit, report):
    page = visit(report)
    assert page.inner_text(".lead") == "Of 5 relations: 3 holding, 1 broken, 1 stale."
    assert shown(page, "#results tbody td:nth-child(3)") == ["broken", "stale"] + ["holds"] * 3
    told = dict(zip(shown(page, "#results a"), shown(page, ".verdict"), strict=True))
    assert told["a ~ <b>"] == "It has been broken since 151."
    assert told["a ~ dead"] == "It has been stale since 155. Stopped or stuck: dead."
    assert told["a ~ mended"] == "It has held since 150, and broke once before."
    assert told["a ~ sound"] == "It has held in every window drawn."


def test_the_charts_show_where_it_broke(visit, report):
    page = visit(report)
    page.fill("#filter", "<b>")
    assert shown(page, "article h3") == ["1 a ~ <b>"]
    extent = "(path) => { const { x, width } = path.getBBox(); return [x, x + width]; }"
    for chart in (".spread", ".error", ".score"):
        band = page.locator(f"#result-1 {chart} path.broken").evaluate(extent)
        assert band == pytest.approx([600, 1000], abs=5)
        assert page.locator(f"#result-1 {chart} .line").evaluate(extent)[1] == 1000
    # The sensor reads 2 too high, so the spread falls by as much: from the top to the bottom.
    line = page.locator("#result-1 .spread .line")
    first, last = (line.evaluate("(path, at) => path.getPointAtLength(at).y", x) for x in (0, 1e9))
    assert first < 250 < 750 < last


def test_it_sorts_by_status_and_explains_every_column(visit, report):
    page = visit(report)
    page.get_by_role("button", name="Status").click()
    assert shown(page, "#results tbody td:nth-child(3)") == ["broken", *["holds"] * 3, "stale"]
    assert shown(page, ".legend dt")[1:] == shown(page, "#results th")[2:]


@pytest.mark.parametrize(("width", "theme"), [(390, "dark"), (1200, "light")])
def test_it_fits_and_can_be_read(visit, report, width, theme):
    page = visit(report, width, theme)
    assert_fits(page)
    assert_legible(page, theme)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", ["--for 7", "--step 9 --transform diff", "--tau 0.9 --stale 3"])
def test_the_command_prints_the_same_with_a_report_even_of_an_empty_series(visit, codep, flags):
    pl.concat([sensors()] * 2).with_columns(empty=np.nan).write_csv("in.csv")
    job = ["check", "in.csv", *flags.split(), "--relation", "a ~ empty", "--relation", "a ~ dead"]
    plain, reported = codep(*job), codep(*job, "--report", "r.html")
    assert (reported.exit_code, reported.output) == (0, plain.output)
    page = visit(Path("r.html").absolute())
    assert shown(page, "#results tbody td:nth-child(3)") == ["stale"] * 2
