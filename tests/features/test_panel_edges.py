"""No asset is lost at the edge of a file, or between files."""

import polars as pl
import pytest

from codep_cli import DataError, feature_distance

ROWS = "ticker,sector,pe\nB,Bank,2\nC,Bank,3\nD,Tech,1\n"


@pytest.fixture
def features(tmp_path):
    def run(*contents, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content)
        feature_distance(*paths, scale="none", features_output=tmp_path / "out.csv", **options)
        return pl.read_csv(tmp_path / "out.csv")

    return run


@pytest.mark.parametrize(
    ("content", "assets"),
    [
        (ROWS + "A,Tech,\nE,Tech,NA\n\nSource: us\n", "B C D A E"),
        (ROWS + "MAX,Tech,3\n", "B C D MAX"),
        (ROWS + "Total,,6\nAverage,,2\n", "B C D"),
        ("ticker,asof,x\nA,2024-01-02,1\nB,2024-01-02,2\nC,2024-01-02,3\nE,,5\n", "A B C E"),
    ],
)
def test_last_rows(features, content, assets):
    assert features(content)["asset"].to_list() == assets.split()


def test_a_stray_word_in_the_first_or_last_row(features):
    with pytest.raises(DataError, match=r"line 5, column 'pe': 'n\.m\.'"):
        features(ROWS + "A,,n.m.\n")
    rated = "ticker,rating\nC,NR\nA,1\nB,2\nD,4\n"
    with pytest.raises(DataError, match="line 2: 'C,NR'"):
        features(rated)
    assert features(rated, categorical="rating")["rating=NR"].to_list() == [1, 0, 0, 0]


def test_files_of_one_date_each_settle_day_or_month_together(features):
    def file(day, x):
        return f"date,ticker,x\n{day},A,{x}\n{day},B,9\n"

    assert features(file("01/13/2024", 2), file("01/12/2024", 1))["x"][0] == 2
    assert features(file("13/01/2024", 2), file("12/01/2024", 1))["x"][0] == 2
    with pytest.raises(DataError, match=r"0\.csv, line 2, column 'date': '01/02/2024' may have"):
        features(file("01/02/2024", 2), file("02/01/2024", 1))


def test_headers_that_differ_in_case_are_appended(features):
    found = features("ticker,x,y\nA,1,2\n", "Ticker,Y,X\nB,4,3\n")
    assert found.rows() == [("A", 1, 2), ("B", 3, 4)]
