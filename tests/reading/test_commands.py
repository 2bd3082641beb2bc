"""The commands print the same bytes for the fixture in any form."""

import gzip

import polars as pl
import pytest

COMMANDS = {
    "pairwise": ["--columns", "USD,JPY", "--measure", "pearson"],
    "matrix": ["--measure", "pearson"],
    "detect": ["--pattern", "1,1", "--top-k", "20"],
}


def european(prices):
    return prices.reverse().write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")


def american(prices):
    dollars = prices.with_columns(("$" + pl.col(pl.Float64).cast(pl.String)).name.keep())
    return dollars.write_csv(date_format="%m/%d/%y", quote_style="always", line_terminator="\r\n")


FORMS = {
    "european": lambda prices: european(prices).encode("utf-8-sig"),
    "american report": lambda prices: f"Rates\n\n{american(prices)}\nSource: ECB\n".encode(),
    "long": lambda prices: gzip.compress(prices.unpivot(index="Date").write_csv().encode()),
    "rows": lambda prices: (
        prices.drop("Date")
        .transpose(include_header=True, column_names=prices["Date"].cast(pl.String))
        .write_csv(separator="\t")
        .encode("utf-16")
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("command", COMMANDS)
def test_same_output(codep, fixtures, command, form):
    clean = fixtures / "prices.csv"
    content = FORMS[form](pl.read_csv(clean, try_parse_dates=True, infer_schema_length=None))
    flags = [*COMMANDS[command], "--transform", "log-returns"]
    expected, found = codep(command, clean, *flags), codep(command, "-", *flags, stdin=content)
    assert (expected.exit_code, found.exit_code) == (0, 0)
    assert found.stdout == expected.stdout
    assert "USD" in expected.stdout or "pearson" in expected.stdout
