"""The edges of a table: no row of data is taken for a title or a footer, nor a total for data."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from codep_cli.errors import DataError

DAYS = "date,x,y\n2024-01-01,1,2\n2024-01-02,2,3\n2024-01-03,4,1\n"
LATER = "2024-01-04,5,2\n2024-01-05,6,7\n"
NAMED = "name,x,y\na,1,2\nb,2,3\nc,4,1\n"


def left_out(table):
    return [name for omission in table.omissions for name in omission.names]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,x\nA,oops\nB,1.5\nC,2.5\nD,3\n", "line 2: 'A,oops' has words.*--na.*--header"),
        ("name,x,y,z\nA,oops,bad,4\nB,1.5,1,2\nC,2.5,2,3\nD,3,3,1\n", "line 2: 'A,oops"),
        ("x\noops\n1.5\n2.5\n3.5\n", "line 2: 'oops' has words.*--skip-rows 1"),
        ("x,y\nlost,lost\n1.5,2\n2.5,3\n3.5,1\n", "line 2: 'lost,lost' has words"),
        ("x\n4.5x\n1.5\n2.5\n3.5\n", "line 2, column 'x': '4.5x'"),
        ("x,y\n<0.1,<0.1\n1.5,1\n2.5,2\n3.5,4\n", "line 2, column 'x': '<0.1'"),
        ("x,y,z,w\n1,2\n1,2,3,4\n2,3,4,1\n5,1,1,1\n", "line 2: 2 cells"),
        ("x\n1.5\n2.5\n3.5\noops\n", "line 5, column 'x': 'oops'"),
        ("x,y\n1.5,1\n2.5,2\n3.5,4\n<0.1,<0.1\n", "line 5, column 'x': '<0.1'"),
        ("x,y\n1.5,1\nERR,\n2.5,2\n3.5,4\n", "line 3, column 'x': 'ERR'"),
        ("x,y\n1,2\n2,3\n4,1\n\nERR,ERR\n1,2\n2,7\n", "line 6, column 'x': 'ERR'"),
        (DAYS + "O2024-01-04,5,2\n", "line 5, column 'date'"),
        (DAYS + "NaT,5,2\n", "line 5: there are values but no date"),
        (DAYS + LATER.replace(",", ";"), "line 5, column 'date': '2024-01-04;5;2'"),
        (DAYS.replace(",1,2", ";1;2") + LATER, "line 2: '2024-01-01;1;2' looks like data"),
        (DAYS + ",5,2\n", "line 5: there are values but no date"),
        (DAYS + "\ndate,y,x\n" + LATER, "line 6: the header comes again.*another order"),
        ("d,k,x\n2024-01,AB,1\n2024-01,C,2\n2024-02,ab,3\n", "'AB' and 'ab' may be one series"),
        (DAYS + ",5,2\n,6,7\n", "line 5: there are values but no date"),
        (DAYS.replace("2024-01-02", "########") + LATER, "line 3, column 'date'"),
        (DAYS.replace("2024-01-01", "########") + LATER, "line 2, column 'date'"),
        ("year,x\n2001,1\n2002,2\n2003,4\n2004E,7\n", "line 5, column 'year': '2004E'"),
        ("date,x\nDec-30,1\nDec-31,2\nJan-01,4\nJan-02,3\n", "'Dec-30' may be a day with no year"),
    ],
)
def test_a_flawed_row_at_an_edge_is_an_error(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_the_flags_settle_a_doubtful_second_line(read):
    content = "name,x\nA,oops\nB,1.5\nC,2.5\n"
    assert read(content, header=True).names == ("x",)
    assert read(content, skip_rows=1).names == ("oops",)
    assert read(content, na="oops").omissions == ()
    days = "date,x\nDec-30,1\nDec-31,2\nJan-01,4\nJan-02,3\n"
    assert read(days, index="none").values.tolist() == [[1, 2, 4, 3]]
    assert read(days, date_format="%b-%y").values.tolist() == [[4, 3, 1, 2]]


@pytest.mark.parametrize(
    "top", ["x\n[m/s]\n", "x\nkg\n", "Wind speeds\nx\n", "name,x\n,knots\n", "name,x\nUnit,knots\n"]
)
def test_plain_units_and_titles_need_no_flag(read, top):
    rows = "a,1\nb,2\nc,4\n" if "," in top else "1\n2\n4\n"
    found = read(top + rows)
    assert (found.names, found.values.tolist()) == (("x",), [[1, 2, 4]])


@pytest.mark.parametrize(
    "content",
    [
        DAYS + "\ndate,x,y\n" + LATER,
        "\ufeff" + DAYS + "\ufeffdate,x,y\n" + LATER,
        "Export\n" + DAYS + "Export\ndate,x,y\n" + LATER,
        DAYS + "\nDate,X,Y\n" + LATER,
        DAYS + "\nLogger restarted, battery low, ok\n" + LATER,
        DAYS + "\nSensor replaced, recalibrated\n" + LATER,
    ],
)
def test_a_table_goes_on_after_a_break(read, content):
    assert read(content).values[0].tolist() == [1, 2, 4, 5, 6]


@pytest.mark.parametrize("below", ["\n" + DAYS, "\nMeans\ndate,x,y\n" + LATER, "Avg 2024,2.3,2\n"])
def test_a_table_ends_where_another_starts(read, below):
    assert read(DAYS + below).values[0].tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("content", "lost"),
    [
        (NAMED + "Total,7,6\nStd dev,1.53,1\nMax,4,3\n", ["Total", "Std dev", "Max"]),
        (NAMED + "Summe,7,6\n", ["Summe"]),
        (NAMED + "All,7,6\n", ["All"]),
        (NAMED + "Total (3),7,6\n", ["Total (3)"]),
        (NAMED + ",7,6\n", ["line 5"]),
        (NAMED.replace("\n", "\nTotal,7,6\n", 1), ["Total"]),
    ],
)
def test_summaries_are_left_out(read, content, lost):
    found = read(content)
    assert (found.values.tolist(), left_out(found)) == ([[1, 2, 4], [2, 3, 1]], lost)


@pytest.mark.parametrize(
    "top", ['Plot 1\n"#",when,x,y\n', "#n,when,x,y\n#no,utc,m/s,m/s\n", "Plot 1\n# n,when,x,y\n"]
)
def test_a_header_may_look_like_a_comment(read, top):
    rows = "1,2024-01-01,1,2\n2,2024-01-02,2,3\n3,2024-01-03,4,1\n"
    assert read(top + rows).names[-2:] == ("x", "y")


@pytest.mark.parametrize("footer", ["", "The end\n"])
def test_many_rows_in_aligned_columns(read, footer):
    values = np.random.default_rng(0).normal(size=(20_000, 2)).round(6)
    lines = [f"{x:12} \t{y:<12}\r\n" for x, y in values.tolist()]
    np.testing.assert_array_equal(read("x y\n" + "".join(lines) + footer).values.T, values)
    lines[9000] = " 1.5  \n"
    with pytest.raises(DataError, match="line 9002: 1 cell"):
        read("x y\n" + "".join(lines))


def test_a_name_is_no_summary_and_a_total_needs_no_name(read):
    assert read(NAMED + "Max,3,2\n").n_rows == 4
    rows = "x,y\n1.5,2\n2,3\n4,1\n1,1\n3,2\n"
    assert left_out(read(rows + "11.5,9\n")) == ["line 7"]
    assert read(rows + "11.5,8\n").n_rows == 6


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (
            "date,T,Index\n2024-01-01,1.5,70.5\n2024-01-02,2.5,71\n2024-01-03,4.1,75\n",
            ("T", "Index"),
        ),
        ("time,x\n0.1,1\n0.2,2\n0.2,4\n0.3,4\n", ("x",)),
        ("id,x\n7,1\n3,2\n9,4\n", ("x",)),
        ("period,x\n1500,2\n1720,3\n1610,1\n", ("period", "x")),
    ],
)
def test_counters_are_told_from_series(read, content, names):
    assert read(content).names == names


@pytest.mark.parametrize(
    ("content", "dates"),
    [
        ("YEAR,MO,DY,x\n2020,1,1,2\n2020,1,2,3\n", ["2020-01-01", "2020-01-02"]),
        ("year,quarter,x\n2020,4,2\n2021,1,3\n", ["2020-10-01", "2021-01-01"]),
        ("d,x\n1/31/60,1\n1/31/65,2\n1/31/70,4\n", ["1960-01-31", "1965-01-31", "1970-01-31"]),
    ],
)
def test_dates(read, content, dates):
    assert read(content).index.astype(str).tolist() == dates


def tall(form, rows=6000):
    moments = [datetime(2024, 1, 1) + timedelta(minutes=7 * row) for row in range(rows)]
    lines = [f"{moment.strftime(form)},{row}.5,1\n" for row, moment in enumerate(moments)]
    return "time,x,y\n" + "".join(lines), np.array(moments, "datetime64[s]")


@pytest.mark.parametrize(
    ("form", "ahead"),
    [("%m/%d/%Y %H:%M", 0), ("%d.%m.%y %H:%M:%S", 0), ("%d-%b-%Y %I:%M %p", 0), ("%x %R EST", 5)],
)
def test_many_times_of_day(read, form, ahead):
    content, moments = tall(form)
    np.testing.assert_array_equal(read(content).index, moments + np.timedelta64(ahead, "h"))
    lines = content.splitlines()
    lines[4000] = lines[4000].replace(":", ":9", 1)
    with pytest.raises(DataError, match="line 4001, column 'time'"):
        read("\n".join(lines))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("footer", "lost"),
    [
        ("\nSource: us\n", [6003]),
        ("Total,1,2\nBy us", [6002, 6003]),
        ("\nk,v\na,1\n", [6003, 6004]),
    ],
)
def test_the_footer_of_a_large_file(read, footer, lost, end):
    content, moments = tall("%Y-%m-%d %H:%M")
    found = read((content + footer).replace("\n", end))
    np.testing.assert_array_equal(found.index, moments)
    assert (found.values[0, -1], left_out(found)) == (5999.5, list(map(str, lost)))
    with pytest.raises(DataError, match="line 6002, column 'x'"):
        read(content + "2025-01-01 00:00,oops,1\n" + footer)


def test_series_with_dates_of_their_own_are_not_paired_by_line(read):
    content = "d1,a,d2,b\n2020-01-01,1,2020-01-02,1\n2020-01-02,2,2020-01-03,3\n"
    with pytest.raises(DataError, match="'d1' and column 'd2' hold different dates"):
        read(content)
    assert read(content, index="d1").names == ("a", "b")
    assert read("d1,a,d2,b\n2020-01-01,1,2020-01-01,1\n").names == ("a", "b")


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("time,a\n0.3,1\n0.2,2\n0.1,4\n", [4, 2, 1]),
        ("at,a\n10:01,1\n10:00,2\n9:59,4\n", [4, 2, 1]),
        ("at,a\n23:58,1\n23:59,2\n00:00,4\n", [1, 2, 4]),
        ("id,a\n3,1\n2,2\n1,4\n", [1, 2, 4]),
    ],
)
def test_times_that_run_backwards_are_turned_round(read, content, values):
    assert read(content).values.tolist() == [values]


def test_a_number_that_marks_gaps_is_found_in_any_spelling(read):
    commas = read("a;b\n1,5;1\n-99,9;2\n-99,90;3\n", na="-99,9")
    narrow = read(pl.DataFrame({"a": [1.5, -99.9, -99.9], "b": 1}).cast(pl.Float32), na=-99.9)
    for found in (commas, narrow):
        np.testing.assert_array_equal(found.values[0], [1.5, np.nan, np.nan])
