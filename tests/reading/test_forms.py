"""One table, saved in each form that people use. Every form must give the same series."""

import gzip
import sys
from datetime import date

import numpy as np
import pytest

NAMES = ("gold", "oil", "wheat")
DAYS = [date(2023, 12, 28), date(2023, 12, 29), *(date(2024, 1, d) for d in (2, 3, 4, 15))]
VALUES = np.array(
    [
        [2077.49, 2062.98, 2058.96, 2041.5, 2043.65, 1002056.0],
        [71.77, np.nan, 70.38, -0.725, 72.19, 72.68],
        [631.0, 628.0, 1606.0, 600.0, 613.0, np.nan],
    ]
)


def table(
    separator=",", number=repr, day=date.isoformat, gap="", cell=str, end="\n", names=NAMES, step=1
):
    rows = [
        [day(when), *(gap if np.isnan(value) else number(float(value)) for value in values)]
        for when, values in zip(DAYS, VALUES.T, strict=True)
    ]
    return "".join(
        separator.join(map(cell, row)) + end for row in [["Date", *names], *rows[::step]]
    )


def quoted(cell):
    return f'"{cell}"'


def grouped(group, decimal):
    return lambda value: f"{value:,}".translate({ord(","): group, ord("."): decimal})


def with_line(at, line, text=None):
    lines = (text or table()).splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]]) + "\n"


def each_line(change, text=None):
    return "".join(change(i, line) + "\n" for i, line in enumerate((text or table()).splitlines()))


def long_table(order):
    rows = [("date", "ticker", "close")] + [
        (day, name, "" if np.isnan(value) else value)
        for name, values in zip(NAMES, VALUES, strict=True)
        for day, value in zip(DAYS, values, strict=True)
    ]
    return "".join(",".join(str(row[i]) for i in order) + "\n" for row in rows)


def zstd(data):
    package = "compression" if sys.version_info >= (3, 14) else "backports"
    return pytest.importorskip(f"{package}.zstd").compress(data)


DATE_SPELLINGS = [
    *("%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    *("%m/%d/%y", "%d.%m.%y", "%y/%m/%d", "%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%d%b%Y"),
    *("%b %d %Y", "%B %d, %Y", "%a, %d %b %Y", "%A, %B %d, %Y", "%Y-%b-%d", "%Y年%m月%d日"),
    *("%Y-%m-%d 00:00", "%Y-%m-%d 00:00:00", "%Y-%m-%dT00:00:00.000", "%Y-%m-%dT00:00:00Z"),
    *("%Y-%m-%d 00:00:00-05:00", "%Y-%m-%dT00:00:00+0900", "%Y-%m-%d 00:00:00 UTC"),
    *(
        "%m/%d/%Y 12:00:00 AM",
        "%d/%m/%Y 0:00",
        "%Y%m%d 000000",
        "%Y%m%d0000",
        "%a %b %d 00:00:00 %Y",
        "%Y-%m-%dT00",
    ),
]
GAP_MARKS = ["NA", "N/A", "n/a", "#N/A", ".", "-", "--", "NaN", "nan", "null", "NULL", "None", " "]

SILENT_FORMS = {
    "clean": table(),
    "semicolons": table(";"),
    "tabs": table("\t"),
    "bars": table("|"),
    "spaces": table(" ", gap="NA"),
    "aligned": table("", gap="NA", cell=lambda cell: cell.rjust(14)),
    "declared separator": "sep=;\n" + table(";"),
    "decimal commas": table(";", grouped("", ",")),
    "decimal commas and tabs": table("\t", grouped("", ",")),
    "quoted decimal commas": table(",", grouped("", ","), cell=quoted),
    "thousands commas": table(",", grouped(",", "."), cell=quoted),
    "thousands points": table(";", grouped(".", ",")),
    "thousands spaces": table(";", grouped(" ", ",")),
    "thousands narrow spaces": table(";", grouped("\u202f", ",")),
    "thousands apostrophes": table(";", grouped("'", ".")),
    "dollars": table(number=lambda value: f"${value}"),
    "dollars after the sign": table(number=lambda value: f"${value}".replace("$-", "-$")),
    "euros": table(";", lambda value: grouped(".", ",")(value) + "\u00a0€"),
    "reais": table(";", lambda value: "R$ " + grouped(".", ",")(value)),
    "brackets": table(number=lambda value: f"({-value})" if value < 0 else f"{value} "),
    "true minus": table(number=lambda value: f"{value:+}".replace("-", "−")),
    "exponents": table(number=lambda value: f"{value:.8E}"),
    "percent": table(number=lambda value: f"{value * 100:.1f}%"),
    "magnitudes": table(number=lambda v: f"{v / 1e6:.6f}M" if v > 1e6 else f"{v / 1e3:.6f}K"),
    "padded": table(cell=lambda cell: f"  {cell} "),
    "all quoted": table(cell=quoted),
    "quoted and padded": table(", ", grouped(",", "."), cell=quoted),
    "byte-order mark": "\ufeff" + table(cell=quoted),
    "utf-16": table("\t").encode("utf-16"),
    "crlf": table(end="\r\n"),
    "cr": table(end="\r"),
    "cr cr lf": table(end="\r\r\n"),
    "blank lines at the end": table(end="\r\n") + "\r\n\r\n",
    "no last line end": table().rstrip("\n"),
    "trailing separators": table(end=",\n"),
    "trailing separators in the header": each_line(lambda i, line: line + "," * (i == 0)),
    "trailing separators in the rows": each_line(lambda i, line: line + "," * (i > 0)),
    "trailing separators in one row": each_line(lambda i, line: line + ",," * (i == 3)),
    "empty first column": each_line(lambda i, line: "," + line),
    "empty middle column": each_line(lambda i, line: line.replace(",", ",,", 1)),
    "blank lines": "\n\n" + table(end="\n\n"),
    "empty rows": ",,,\n" + with_line(3, ",,,") + ",,,\n" * 200,
    "holiday": with_line(3, "2024-01-01,NA,NA,NA"),
    "holiday without cells": with_line(3, "2024-01-01"),
    "newest first": table(step=-1),
    "unnamed index": table().removeprefix("Date"),
    "date last": each_line(lambda i, line: ",".join(np.roll(line.split(","), -1))),
    "pandas counter": each_line(lambda i, line: f"{i - 1 if i else ''},{line}"),
    "r row names": each_line(lambda i, line: f'"{i or ""}",{line}'),
    "r write.table": each_line(lambda i, x: f'"{i}" {x}' if i else x, table(" ", gap="NA")),
    "commented header": "# " + table(),
    "index name on its own row": with_line(1, "Date,,,", "Ticker" + table().removeprefix("Date")),
    "unpadded dates": table(day=lambda day: f"{day.month}/{day.day}/{day.year}"),
    "french months": table(day=lambda d: f"{d.day} {'déc.' if d.month > 1 else 'janv.'} {d.year}"),
    "two date spellings": table().replace("2024-01-03", "Jan 3 2024"),
    "spreadsheet days": table(day=lambda day: str((day - date(1899, 12, 30)).days)),
    "unix seconds": table(day=lambda day: str((day - date(1970, 1, 1)).days * 86400)),
    "gzip": gzip.compress(table().encode()),
    "gzip of a messy file": gzip.compress(table(";", grouped(".", ",")).encode("utf-16")),
    "zstd": zstd(table().encode()),
    "long": long_table([0, 1, 2]),
    "long with unseen spaces": long_table([0, 1, 2]).replace("oil", "oil\u00a0", 1),
    "long by name": long_table([1, 0, 2]),
    "long by value": long_table([2, 1, 0]),
    **{f"gaps as {mark!r}": table(gap=mark) for mark in GAP_MARKS},
    **{
        f"dates as {form}": table(day=lambda day, form=form: quoted(day.strftime(form)))
        for form in DATE_SPELLINGS
    },
}

# Each with what it must say that it left out.
TOLD_FORMS = {
    "title": ("Commodity prices\n" + table(), ["1"]),
    "titles with commas": ("Prices, daily, in USD\nAs of: 2024-01-16\n\n" + table(), ["1", "2"]),
    "wider title": ("TOA5,a,b,c,d,e,f\n" + table(), ["1"]),
    "longer second table": (table() + "\nk,v\n" + "x,1\n" * 50, [str(n) for n in range(9, 60)]),
    "padded title": ("Prices,,,\n,,,\n" + table(), ["1"]),
    "title over semicolons": ("Preise, täglich\n" + table(";", grouped("", ",")), ["1"]),
    "title with a quote": ('Pipes of 5" and more\n' + table(), ["1"]),
    "keys and values": ("Rows,6\nMade,2024-01-16\n" + table(), ["1", "2"]),
    "comments": ("# made by us\n# a,b,c,d\n" + table(), ["1", "2"]),
    "many comments": ("# note\n" * 150 + table(), [str(line) for line in range(1, 151)]),
    "comment within": (with_line(3, "# the year ends"), ["4"]),
    "row commented out": (with_line(3, "#2023-12-30,1,2,3"), ["4"]),
    "units": (with_line(1, ",USD/oz,USD/bbl,USc/bu"), ["2"]),
    "labelled units": (with_line(1, "Unit,USD,USD,USD"), ["2"]),
    "numbers about the series": (with_line(1, "Multiplier,1,1,100"), ["2"]),
    "groups above": (",Metal,Other,\n" + table(), ["1"]),
    "one field above": ("Price,Close,Close,Close\n" + table(), ["1"]),
    "heading within": (with_line(3, "New year,,,"), ["4"]),
    "header again": (with_line(4, "Date,gold,oil,wheat"), ["5"]),
    "footer": (table() + "Source: the exchange, 2024\n", ["8"]),
    "padded footer": (table() + ",,,\nSource: the exchange,,,\n", ["9"]),
    "totals": (table() + "Total,1.5,2.5,3.5\n", ["8"]),
    "totals without a label": (table() + ",1012340.58,286.3,4078\n", ["line 8"]),
    "second table": (table() + "\nYearly\nDate,gold,oil,wheat\n2024,1,2,3\n", ["9", "10", "11"]),
    "second table of dates": (table() + "\nDate,tin\n2024-01-02,1\n", ["9", "10"]),
    "repeated row": (table() + table().splitlines()[2], ["2023-12-29"]),
    "counter": (each_line(lambda i, line: f"{i or 'id'},{line}"), ["id"]),
    "remarks": (each_line(lambda i, x: x + (',"fine,\nthanks"' if i else ",note")), ["note"]),
    "inches": (each_line(lambda i, line: line + (',5" pipe' if i else ",part")), ["part"]),
    "empty series": (each_line(lambda i, line: line + (",N/A" if i else ",tin")), ["tin"]),
}


def assert_is_the_table(found, names=NAMES):
    assert found.names == names
    assert found.index.astype(str).tolist() == [day.isoformat() for day in DAYS]
    np.testing.assert_array_equal(found.values, VALUES)
    assert found.values.flags.c_contiguous
    assert found.values.flags.writeable


@pytest.mark.parametrize("form", SILENT_FORMS)
def test_form_reads_as_the_clean_table_without_a_word(read, form, caplog):
    found = read(SILENT_FORMS[form])
    assert_is_the_table(found)
    assert (found.omissions, caplog.messages) == ((), [])


@pytest.mark.parametrize("form", TOLD_FORMS)
def test_form_reads_as_the_clean_table_and_says_what_it_left_out(read, form):
    content, left_out = TOLD_FORMS[form]
    found = read(content)
    assert_is_the_table(found)
    assert [name for omission in found.omissions for name in omission.names] == left_out


@pytest.mark.parametrize(
    "names",
    [
        ("NAN", "TRUE", "NA"),
        ("0700", "0005", "9988"),
        ("BRK-B", "a,b", 'say "hi"'),
        ("*", "^a$", "x[1]"),
        ("Złoty", "金", "Нефть"),
        ("gold", "Gold", "GOLD"),
        ("1M", "3M", "inf"),
        ("#1", "=A1", "a;b;c;d;e"),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_names_are_kept(read, names, separator):
    spelled = [quoted(name.replace('"', '""')) for name in names]
    assert_is_the_table(read(table(separator, names=spelled)), names)
    long = long_table([0, 1, 2])
    for old, new in zip(NAMES, spelled, strict=True):
        long = long.replace(f",{old},", f"{separator}{new}\0")
    long = long.replace("\0", separator).replace(
        "date,ticker,", f"date{separator}ticker{separator}"
    )
    assert_is_the_table(read(long), names)


def test_header_rows_are_joined_when_no_one_row_tells_the_columns_apart(read):
    body = table().split("\n", 1)[1]
    names = ("Close A", "Close B", "Open A")
    assert_is_the_table(read("Price,Close,Close,Open\nTicker,A,B,A\nDate,,,\n" + body), names)
    assert_is_the_table(read(",Close,,Open\nDate,A,B,A\n" + body), names)


def test_series_in_rows(read, caplog):
    columns = zip(*(line.split(",") for line in table(step=-1).splitlines()), strict=True)
    content = "".join(",".join(column) + "\n" for column in columns)
    assert_is_the_table(read(content, layout="rows"))
    assert not caplog.messages
    assert_is_the_table(read(content))
    assert "--layout rows" in caplog.text


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (table("~"), {"separator": "~"}),
        (table("\t"), {"separator": "tab"}),
        (table(names=("gold", "oil", "wheat")).encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (gzip.compress(("Blé\n" + table()).encode("cp1252")), {"encoding": "cp1252"}),
        ("1,2,3,4\n" * 9 + table(), {"skip_rows": 9}),
        (table(gap="missing"), {"na": ["missing"]}),
        (table(gap="-999.00"), {"na": "-999"}),
        (table(day=lambda day: day.strftime("day %j of %Y")), {"date_format": "day %j of %Y"}),
        (table(day=lambda day: day.strftime("%d%m%Y")), {"date_format": "%d%m%Y"}),
    ],
)
def test_options_settle_the_rest(read, content, options):
    assert_is_the_table(read(content, **options))
