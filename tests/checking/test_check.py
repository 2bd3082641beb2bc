"""`check` against its definition, and as an alarm."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codep_cli import DataError, UsageError, check, detect, matrix
from codep_cli.checking.relations import RelationParser, relation_text
from tests.oracle.check import checked
from tests.oracle.residuals import residuals
from tests.search.cases import made_up

TIMES = np.datetime64("2024-01-01T00:00") + np.arange(2600).astype("m8[m]")
FAULTS = {
    "none": lambda b: b,
    "dead": lambda b: np.nan * b,
    "stuck": lambda b: 0 * b + b[0],
    "offset": lambda b: b + 10,
    "gain": lambda b: 50 + 1.5 * (b - 50),
    "drift": lambda b: b + np.linspace(0, 10, len(b)),
}


def framed(series, names="ABCDEF"):
    times = TIMES[: series.shape[1]].astype("M8[ms]")
    return pl.DataFrame({"time": times} | dict(zip(names, series, strict=False)), nan_to_null=True)


def sensors(fault):
    noise = made_up("noise", 3, 900, seed=0)
    series = 50 + 4 * np.sin(np.arange(900) / 9) * np.c_[[1, 1, 0]] + 0.1 * noise
    series[1, 600:] = FAULTS[fault](series[1, 600:])
    return framed(series)


@given(
    shape=st.sampled_from([(1, 1), (1, 3), (2, 2), (2, 1)]),
    n_rows=st.sampled_from([90, 2500]),
    adds_up=st.booleans(),
    fit_to=st.sampled_from([None, 50]),
    data=st.data(),
)
def test_every_figure_of_every_window(shape, n_rows, adds_up, fit_to, data):
    size, seed = sum(shape), data.draw(st.integers(0, 999))
    series = made_up("walks", size, n_rows, seed) * np.c_[[1, 30, 0.1, 2][:size]] + 1000
    if not adds_up:
        series[np.random.default_rng(seed).integers(0, 40, n_rows) == np.c_[:size]] = np.nan
    others = {"min_size": size - 1, "max_size": size - 1}
    lags = [0, *data.draw(st.lists(st.integers(0, 3), **others))]
    signs = [1, *data.draw(st.lists(st.sampled_from([1, -1]), **others))]
    text = relation_text("ABCD"[:size], shape[0], lags, signs)
    found = check(
        framed(series),
        relation=text,
        window=30,
        step=n_rows // 4,
        transform="diff" if adds_up else None,
        fit_to=fit_to and TIMES[fit_to],
        missing="drop-series",
    )
    values = np.diff(series) if adds_up else series
    members = np.array(
        [np.r_[[np.nan] * x, own[: len(own) - x]] for own, x in zip(values, lags, strict=True)]
    )
    assert len(found) > 1
    for back, row in enumerate(found.reverse().rows(named=True)):
        end = values.shape[1] - back * (n_rows // 4)
        fitted = slice(fit_to + 1 - adds_up if fit_to else end - 30)
        expected = checked(members, signs, shape[0], fitted, slice(end - 30, end), adds_up)
        assert (row["relation"], row["to"][:16]) == (text, str(TIMES[end - 1 + adds_up]))
        for key, value in expected.items():
            assert row[key] == (value and pytest.approx(value, rel=1e-6, abs=1e-8)), key


@pytest.mark.parametrize("fault", FAULTS)
def test_a_frozen_model_raises_the_alarm_for_each_fault(codep, fault):
    sensors(fault)[:500].write_csv("history.csv")
    sensors(fault)[500:].write_csv("updates.csv")
    codep("check", "history.csv", "--relation", "A ~ B", "-o", "model.json")
    run = codep("check", "updates.csv", "--relations", "model.json", "--exit-code")
    row = pl.read_csv(run.stdout.encode()).row(0, named=True)
    status = {"none": "holds", "dead": "stale", "stuck": "stale"}.get(fault, "broken")
    assert (run.exit_code, row["status"]) == (4 * (fault != "none"), status)
    assert row["rmse"] == json.loads(Path("model.json").read_text())[0]["rmse"]


def test_a_fit_that_holds_a_fault_is_pointed_out(caplog):
    check(sensors("none"), relation="A ~ B")
    assert not caplog.text
    check(sensors("offset"), relation="A ~ B")
    assert "--fit-to" in caplog.text


def test_a_fit_that_only_equal_weights_put_under_tau_is_pointed_out(caplog):
    b, c, noise = made_up("noise", 3, 300, seed=8)
    frame = framed(np.array([b - c + noise / 9, b, c]))
    assert check(frame, relation="A ~ B + C", tau=0.9, measure="r2")["status"][0] == "holds"
    assert check(frame, relation="A ~ B", tau=0.9)["status"][0] == "broken"
    assert not caplog.text
    assert check(frame, relation="A ~ B + C", tau=0.9)["status"][0] == "broken"
    assert "measure" in caplog.text


def test_it_breaks_after_so_many_steps_in_a_row():
    def statuses(n_rows, **asked):
        asked |= {"relation": "A ~ B", "fit_to": TIMES[500], "window": 20}
        return check(sensors("offset")[:n_rows], **asked)["status"].to_list()

    assert [statuses(n, for_=3)[0] for n in (602, 603)] == ["holds", "broken"]
    assert statuses(640, step=10, for_=3)[-5:] == ["holds"] * 3 + ["broken"] * 2
    assert statuses(600, tau=0.99999) == ["broken"]


@pytest.mark.parametrize("transform", [None, "diff"])
def test_live_series_are_judged_on_the_last_rows_when_most_others_are_dead(transform):
    series = made_up("factors", 6, 300, seed=1)
    series[2:5, 200:], series[5] = np.nan, np.nan
    found = check(framed(series), relation=["A ~ B", "A ~ C", "A ~ F"], transform=transform)
    assert found["status"].to_list() == ["holds", "stale", "stale"]
    assert found["to"][0][:16] == str(TIMES[299])


@pytest.mark.parametrize(
    ("dead", "asked"),
    [([2], {"confounds": "C"}), ([0, 1], {"confounds": "C"}), ([2], {"missing": "drop-rows"})],
)
def test_nothing_holds_on_old_rows_when_the_latest_are_left_out(dead, asked):
    series = made_up("factors", 3, 300, seed=1)
    for n_lost, status in ((2, "holds"), (30, "stale")):
        series[dead, -n_lost:] = np.nan
        assert check(framed(series), relation="A ~ B", **asked)["status"][0] == status


@pytest.mark.parametrize(("row", "n_rows"), [(-20, 58), (-1, 59)])
def test_a_gap_does_not_break_a_tight_relation_of_moves(row, n_rows):
    b, c, noise = made_up("walks", 3, 400, seed=3)
    series = np.array([b + c + 1e-4 * noise, b, c])
    series[1, row] = np.nan
    found = check(framed(series), relation="A ~ B + C", transform="diff")
    assert (found["status"][0], found["n"][0]) == ("holds", n_rows)


def test_a_series_is_stale_by_its_own_pace():
    series = made_up("factors", 2, 300, seed=2)
    series[1] = series[1, ::10].repeat(10)
    for frozen, status in ((40, "holds"), (55, "stale")):
        series[1, -frozen:] = series[1, -frozen]
        assert check(framed(series), relation="A ~ B", max_error=99)["status"][0] == status
    assert check(framed(series), relation="A ~ B", max_error=99, stale=70)["status"][0] == "holds"


def test_an_exact_identity_does_not_break_by_rounding():
    b, c = made_up("walks", 2, 400, seed=3)
    found = check(framed(np.array([b + 3 * c, b, c])), relation="A ~ B + C", step=7)
    assert set(found["status"]) == {"holds"}


def test_residuals_are_fitted_before_the_window():
    series = made_up("factors", 6, 200, seed=4)
    found = check(framed(series), relation="B ~ C", transform="residual:mean", confounds="A")
    rest = residuals(series[1:], series[:1], mean=True, n_fitted=160)
    expected = checked(rest[:2], [1, 1], 1, slice(160), slice(160, None), False)
    assert found["error"][0] == pytest.approx(expected["error"])


NAMES = ["=x", "-y", "a-b", "a", "b, c", "ü ~ 1"]


@pytest.mark.parametrize(
    "file", ["out.csv", "out.json", "out.jsonl", "out.parquet", "dir", "dir/results.csv", "-"]
)
@pytest.mark.parametrize("flags", ["--signed --lags 0:1", "--measure multipole", "--pattern 2,2"])
def test_what_detect_and_check_wrote_is_read_back(codep, file, flags):
    frame = framed(made_up("factors", 6, 100, seed=5), NAMES)
    frame.write_csv("in.csv")
    asked = ("detect", "in.csv", *flags.split(), "--top-k", 30)
    wrote = json.loads(codep(*asked, "--format", "json").stdout)
    piped = codep(*asked, *(("--output-dir", "dir") if "dir" in file else ("-o", file))).stdout
    codep("check", "in.csv", "--relations", file, "-o", "first.csv", stdin=piped)
    again = json.loads(
        codep("check", "in.csv", "--relations", "first.csv", "--format", "json").stdout
    )
    assert [row["relation"] for row in again] == [row["relation"] for row in wrote]
    if "multipole" not in flags and file != "dir/results.csv":
        assert [row["weights"] for row in again] == [row["weights"] for row in wrote]


def test_lines_frames_and_lists_of_pairs(tmp_path):
    frame, lines = sensors("none"), tmp_path / "relations.txt"
    lines.write_text("\ufeff# the boiler\r\n\r\n a~b \r\nC ~ -A[-2]\r\n", encoding="utf-8")
    assert check(frame, relations=lines)["relation"].to_list() == ["A ~ B", "C ~ -A[-2]"]
    found = detect(frame, top_k=2)
    for given_as in (found, found.results.to_pandas()):
        assert check(frame, relations=given_as)["weights"].equals(found.results["weights"])
    pairs = pl.DataFrame(
        {"a": ["A", "A"], "b": ["B", "C"], "lag": [0, -2], "hedge_ratio": [0.5, None]}
    )
    found = check(frame, relations=pairs)
    assert found["relation"].to_list() == ["A ~ B", "C ~ A[-2]"]
    assert found["weights"][0].to_list() == [1, 0.5]
    assert found["intercept"][0] == pytest.approx((frame["A"] - 0.5 * frame["B"])[:840].mean())


@pytest.mark.parametrize("asked", [{}, {"lags": "-2:2"}])
def test_a_list_of_neighbours_is_read(tmp_path, asked):
    a, c, noise = made_up("noise", 3, 200, seed=6)
    frame = framed(np.array([a, a + noise / 9, c, c + noise / 9]))
    matrix(frame, neighbours=1, **asked).write_csv(path := tmp_path / "list.csv")
    assert check(frame, relations=path)["relation"].to_list() == [
        "A ~ B",
        "B ~ A",
        "C ~ D",
        "D ~ C",
    ]


@pytest.mark.parametrize(
    "text",
    [
        '"A ~ b, c"\r\n"A ~ ""-d"""\r\n',
        '"A ~ b, c",,\r\n,,\r\nA ~ `-d`,,\r\n',
        "Relation ;note\nA ~ b, c;x\nA ~ `-d`;y\n",
        "sep=;\rrelation;note\rA ~ b, c;x\rA ~ `-d`;y\r",
        None,
    ],
)
def test_relations_as_a_spreadsheet_saves_them(tmp_path, text):
    frame = framed(made_up("factors", 3, 100, seed=7), ["A", "b, c", "-d"])
    meant, path = ["A ~ b, c", 'A ~ "-d"'], tmp_path / f"list.{'csv' if text else 'xlsx'}"
    if text:
        path.write_text(text)
    else:
        pl.Series(meant).to_pandas().to_excel(path, header=False, index=False)
    assert check(frame, relations=path)["relation"].to_list() == meant


@pytest.mark.parametrize("weights", ["1 0.5", "[1.0, 0.5]"])
def test_weights_without_an_intercept_are_kept(weights):
    frame = sensors("none")
    model = pl.DataFrame({"relation": "A ~ B", "weights": weights, "rmse": 9})
    with pytest.raises(DataError, match="row 1"):
        check(frame, relations=model.with_columns(intercept=np.inf))
    found = check(frame, relations=model)
    assert found["weights"][0].to_list() == [1, 0.5]
    assert found["intercept"][0] == pytest.approx((frame["A"] - 0.5 * frame["B"])[:840].mean())


@given(
    names=st.lists(
        st.text("aA -+~[]1\"'\\#\n\xa0", max_size=5) | st.text(),
        min_size=4,
        max_size=6,
        unique=True,
    ),
    n_left=st.integers(0, 2),
    lags=st.lists(st.integers(0, 1), min_size=4, max_size=4),
    signs=st.lists(st.sampled_from([1, -1]), min_size=4, max_size=4),
)
def test_every_printed_relation_parses_back(names, n_left, lags, signs):
    text = relation_text(names[:4], n_left, lags, signs)
    assert RelationParser(names)(text) == (
        text,
        n_left,
        tuple(zip(range(4), lags, signs, strict=True)),
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("x~brk-b-t 1", "X ~ BRK-B - T 1"),
        ("  'T 1' ~ `X`[ -2 ]+BRK", "T 1 ~ X[-2] + BRK"),
        ('X ~ "BRK"-X[-1]', "X ~ BRK - X[-1]"),
    ],
)
def test_relations_as_people_type_them(typed, meant):
    assert RelationParser(["X", "BRK", "BRK-B", "T 1"])(typed).text == meant


@pytest.mark.parametrize(
    ("text", "cause", "place"),
    [
        ("A ~ B + Cc", "Did you mean 'C'", 8),
        ("A ~ B +", "name is missing", 7),
        ("A + B", "other side", 5),
        ("A ~ B[3]", "counts back", 6),
        ("A ~ B[-99999999999999999999]", "that many rows", 6),
        ("A ~ B + A", "twice", 8),
        ('A ~ "B" C', "is missing here", 7),
        ("A ~ B + C ~ A[-1]", "two sides", 10),
    ],
)
def test_an_error_shows_its_place(text, cause, place):
    with pytest.raises(UsageError, match=cause) as caught:
        check(sensors("none"), relation=text)
    assert str(caught.value).splitlines()[1:] == [f"  {text}", " " * (2 + place) + "^"]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"relation": None}, "Give a"),
        ({"relation": None, "relations": []}, "no relation"),
        ({"window": 901}, "more than its 900 rows"),
        ({"window": 899}, "too few to fit"),
        ({"for_": 5000}, "too few for"),
        ({"tau": 2}, "from -1 to 1"),
        ({"measure": "synergy"}, "cannot score"),
        ({"relations": pl.DataFrame({"x": [1]})}, "no column named relation"),
        (
            {"relations": pl.DataFrame({"relation": "A ~ C", "weights": "1", "intercept": 0})},
            "2 finite",
        ),
    ],
)
def test_a_check_without_meaning_is_refused(asked, cause):
    with pytest.raises((UsageError, DataError), match=cause):
        check(sensors("none"), **{"relation": "A ~ B"} | asked)


@pytest.mark.parametrize("flags", [(), ("--resample", "5m"), ("--transform", "diff")])
def test_a_file_whose_times_go_on_without_values_is_stale(codep, flags):
    series = made_up("factors", 2, 400, seed=6)
    for n_dead, status in ((2, 0), (40, 4)):
        series[:, -n_dead:] = np.nan
        framed(series).write_csv("in.csv")
        run = codep("check", "in.csv", "--relation", "A ~ B", "--exit-code", *flags)
        assert run.exit_code == status
    assert (
        codep("check", "in.csv", "--relation", "A ~ B", "--exit-code", "--to", TIMES[359]).exit_code
        == 0
    )


def test_relations_found_by_r2_are_scored_by_it_from_file_to_file(codep):
    b, c, noise = made_up("noise", 3, 300, seed=7)
    framed(np.array([b - 3 * c + 0.1 * noise, b, c])).write_csv("in.csv")
    codep("detect", "in.csv", "--measure", "r2", "--target", "A", "--top-k", 1, "-o", "found.csv")
    codep("check", "in.csv", "--relations", "found.csv", "-o", "model.json")
    run = codep("check", "in.csv", "--relations", "model.json", "--tau", 0.99, "--exit-code")
    assert (run.exit_code, run.stdout.split(",")[-1]) == (0, "r2\n")
