"""`--groups`, `--positions` and `--target`, from files and names."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from codep_cli import DataError, UsageError, detect
from tests.search.cases import made_up

NAMES = ["paris", "london", "brussels", "suva", "apia"]
PLACES = """paris,48.8566,2.3522
london,51.5074,-0.1278
brussels,50.8503,4.3517
suva,-18.14,178.44
apia,-13.83,-171.76
"""


@pytest.fixture
def cities(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pl.DataFrame(dict(zip(NAMES, made_up("factors", 5, 30, seed=0), strict=True)))


def barred_pairs(frame, **options):
    found = detect(frame, pattern=(1, 1), tau=-1, **options).results
    pairs = {(left[0], right[0]) for left, right in found.select("lHeaders", "rHeaders").rows()}
    return {(a, b) for i, a in enumerate(NAMES) for b in NAMES[i + 1 :]} - pairs


@pytest.mark.parametrize(
    ("km", "count"),
    # Paris to Brussels is 264 km, London to Brussels 321, Paris to London 344, Suva to Apia 1,152.
    [(0, 0), (263, 0), (265, 1), (343, 2), (345, 3), (1140, 3), (1160, 4), (30_000, 10)],
)
def test_distances_follow_the_globe(cities, km, count):
    Path("places.csv").write_text("name,lat,lon\n" + PLACES)
    assert len(barred_pairs(cities, positions="places.csv", min_distance=km)) == count


@pytest.mark.parametrize(
    "text",
    [
        PLACES,
        "Name;Latitude;Longitude\n" + PLACES.replace(",", ";").replace(".", ",").upper(),
        "lon,station,lat\n"
        + "".join(f"{c},{a},{b}\n" for a, b, c in (line.split(",") for line in PLACES.split())),
    ],
)
def test_positions_as_people_save_them(cities, text):
    Path("places.csv").write_text(text)
    assert barred_pairs(cities, positions="places.csv", min_distance=300) == {("paris", "brussels")}


@pytest.mark.parametrize("header", ["name,group\n", "ticker,class\n", ""])
def test_groups_bar_their_members_from_each_other(cities, header, caplog):
    Path("groups.csv").write_text(header + "paris,EU\nbrussels,EU\nsuva,NA\napia,NA\nrome,EU\n")
    assert barred_pairs(cities, groups="groups.csv") == {("paris", "brussels"), ("suva", "apia")}
    assert "no group for 1 series, which may join any: london" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLACES.replace("48.8566", "148.8"), "line 2.*beyond"),
        (PLACES.replace("london", "leeds"), "no place for london"),
        (PLACES + "paris,33.7,-95.6\n", "line 7.*twice"),
        ("rome,41.9,12.5\n", "none of the series"),
    ],
)
def test_bad_positions_name_the_cause(cities, text, cause):
    Path("places.csv").write_text("name,lat,lon\n" + text)
    with pytest.raises(DataError, match=cause):
        detect(cities, positions="places.csv", min_distance=1)


@pytest.mark.parametrize("target", ["paris", "*o*, paris"])
def test_a_target_that_was_left_out_is_an_error(cities, target):
    with pytest.raises(UsageError, match="'paris' is one of the"):
        detect(cities, target=target, confounds="paris")
    with pytest.raises(DataError, match=r"'paris' was left out \(constant\)"):
        detect(cities.with_columns(paris=pl.lit(1.0)), target=target)


def test_a_target_costs_only_its_share():
    series = made_up("factors", 20, 50, seed=1).T
    query = {"tau": 0.9, "min_size": 3}
    whole = detect(series, **query).stats
    shares = [detect(series, target=f"s{i}", **query).stats for i in range(20)]
    for count in ("nCandidates", "nLookups", "nResults"):
        assert sum(share[count] for share in shares) == whole[count] > 0
    assert np.all(detect(series, target="s7").results["LHS"].explode().to_numpy() == 7)
