import numpy as np
import pandas as pd
import pytest

from codep_cli.errors import DataError

DAYS = "date,x\n2024-01-02,1\n2024-01-03,2\n2024-01-15,3\n"


def test_files_meet_on_their_shared_dates_however_they_spell_them(read):
    found = read(
        DAYS, "y;Tag;z\n5,5;15.01.2024;7\nNA;03.01.2024;\n4;02.01.2024;6\n0;01.01.2024;0\n"
    )
    assert (found.names, found.positions.tolist()) == (("x", "y", "z"), [0, 1, 2])
    assert found.values.tolist() == [[1, 3], [4, 5.5], [6, 7]]
    assert found.omissions == (("row", ["2024-01-01", "2024-01-03"], "not in every input"),)


def test_midnight_in_any_zone_is_that_day(read):
    tokyo = "date,y\n2024-01-03 00:00:00+09:00,5\n2024-01-15 00:00:00+09:00,6\n"
    assert read(DAYS, tokyo).values.tolist() == [[2, 3], [5, 6]]


def test_times_meet_in_utc(read, caplog):
    london = "t,x\n2024-01-02T14:30:00Z,1\n2024-01-02T15:30:00Z,2\n"
    assert read(london, "t,y\n2024-01-02 10:30-05:00,5\n").values.tolist() == [[2], [5]]
    assert not caplog.messages
    local = "t,y\n2024-01-02 10:30,5\n"
    with pytest.raises(DataError, match=r"a\.csv have a zone and those in b\.csv.*--time-zone"):
        read(london, local)
    assert read(london, local, time_zone="America/New_York").values.tolist() == [[2], [5]]


def test_steps_meet_whatever_their_last_digit(read):
    assert read("t,x\n0.2,1\n0.3,2\n", "t,y\n0.2,3\n0.30000000000000004,4\n").n_rows == 2


def test_clashing_headings_give_way_to_file_names(read, save, tmp_path):
    assert read(DAYS, DAYS).names == ("a", "b")
    paths = [tmp_path / save(DAYS, name) for name in ("BRK.B.csv", "gold.csv.gz")]
    assert read(*paths).names == ("BRK.B", "gold")
    assert read(paths[0], paths[0]).n_series == 2


@pytest.mark.parametrize(
    ("header", "close"),
    [
        ("Open,High,Low,Close,Adj Close", 5),
        ("open,high,low,close,volume", 4),
        ("Close/Last,Volume,Open,High,Low", 1),
        ("Price,Open,High,Low,Vol.", 1),
        ("X.Open,X.High,X.Low,X.Close,X.Adjusted", 5),
        ("<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>", 4),
        ("Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen", 4),
        ("ABERTURA,FECHAMENTO,VARIAÇÃO,MÍNIMO,MÁXIMO", 2),
    ],
)
def test_a_quote_file_gives_its_close(read, header, close):
    quotes = f"Date,{header}\n2024-01-03,1,2,3,4,5\n"
    found = read(quotes, DAYS)
    assert (found.names, found.values.tolist()) == (("a", "x"), [[close], [2]])
    assert read(quotes).n_series == 5
    assert read(quotes, quotes, value=header.split(",")[2]).values.tolist() == [[3], [3]]


def test_files_without_an_index_pair_by_position(read):
    found = read("x\n1\nNA\n3\n", '"","y"\n"1",4\n"2",5\n"3",6\n', ",z\n0,7\n1,8\n2,9\n")
    np.testing.assert_array_equal(found.values, [[1, np.nan, 3], [4, 5, 6], [7, 8, 9]])


def test_files_meet_on_other_labels_too(read):
    assert read("k,x\nb,1\na,2\n", "k,y\na,3\nc,0\nb,4\n").values.tolist() == [[1, 2], [4, 3]]
    assert read("t,x\n1,1\n2,2\n", "t,y\n2,3\n2.5,4\n").values.tolist() == [[2], [3]]


def test_an_open_order_of_day_and_month_matters_only_beside_other_dates(read):
    months = "d,y\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3\n"
    assert read(months, months).n_rows == 3
    with pytest.raises(DataError, match="--date-format"):
        read(DAYS, months)
    assert read(DAYS, months, date_format="%m/%d/%Y").values.tolist() == [[1, 2], [2, 3]]


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (DAYS, "date,y\n2020-01-01,1\n", "share no row: a.csv runs from 2024-01-02 to 2024-01-15"),
        (DAYS, "y\n1\n2\n3\n", "a.csv has dates and b.csv has no index.*--index none"),
        ("x\n1\n2\n3\n", "y\n1\n2\n", "a.csv has 3 rows and b.csv has 2"),
        ("x,y\n1,2\n", "y,z\n1,2\n", "a.csv and b.csv both have a series named 'y'"),
        ("k,x\na,1\na,2\n", "k,y\na,1\n", "a.csv: row labels repeat"),
    ],
)
def test_inputs_that_cannot_be_joined(read, one, other, message):
    with pytest.raises(DataError, match=message):
        read(one, other)


def test_pandas_series_are_matched_on_an_index_that_counts(read):
    a, b = pd.Series([1.5, 2, 3, 4], name="a"), pd.Series([5.5, 6, 7, 8], name="b")
    for one, other in ((a[1:], b[:-1]), (a[1:].to_frame(), b.drop(3)), (a[1:3], b)):
        found = read(one, other)
        assert (found.index.tolist(), found.values.tolist()) == ([1, 2], [[2, 3], [6, 7]])
    assert read(a[1:], b[:-1], index="none").values.tolist() == [[2, 3, 4], [5.5, 6, 7]]
    with pytest.raises(DataError, match="cannot be matched"):
        read(a[1:], b[:-1].to_numpy())
