"""The quick readings of numbers against the plain rule, and numbers that stand for gaps."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codep_cli.errors import DataError
from codep_cli.reading.cells import gap_marks, number_pattern
from codep_cli.reading.dialect import Dialect
from codep_cli.reading.numbers import parse_numbers

UNITS = [("", ""), ("$", ""), ("", "%"), ("", " €"), (" ", " "), ("CHF ", ""), ("", " %")]
BODIES = st.sampled_from(
    ["1", "-12", "1.5", "1,5", "1,234", "1.234", "1,234.5", "-1.234,5", "1 234,5", "12,34", "1'000"]
) | st.text("0159.,-+e%$ ", max_size=6)


def plainly(cell, decimal):
    if not re.fullmatch(number_pattern(decimal), cell := cell.strip()):
        return np.nan
    digits = re.sub(f"[^-0-9e%{decimal}]", "", cell).replace(",", ".").replace("%", "e-2")
    return float("-" + digits[:-1] if digits.endswith("-") else digits)


@given(
    st.sampled_from(UNITS), st.sampled_from(".,"), st.lists(BODIES, min_size=1), st.lists(BODIES)
)
def test_cells_read_as_they_would_alone(unit, decimal, most, others):
    cells = [body.join(unit) for body in most] + others
    gaps = gap_marks(None)
    values, bad, _ = parse_numbers([pl.Series(cells)], Dialect(gaps, ";", decimal, True))
    expected = np.array([plainly(cell, decimal) for cell in cells])
    np.testing.assert_array_equal(values[0], expected)
    assert bad[0].tolist() == (np.isnan(expected) & [x.strip() not in gaps for x in cells]).tolist()


@pytest.mark.parametrize("code", ["-999", "-99.99", "9999.9", "9.96921e+36"])
def test_a_far_off_code_is_asked_about(read, code):
    content = f"x,y\n1.5,1\n{code},2\n2.5,3\n4,1\n"
    with pytest.raises(DataError, match=f"'x' holds {re.escape(code)}.*--na {re.escape(code)} "):
        read(content)
    np.testing.assert_array_equal(read(content, na=code).values[0], [1.5, np.nan, 2.5, 4])
    assert read(content, na="none").values[0, 1] == float(code)
    assert read(content, exclude="x").names == ("y",)


def test_a_code_among_like_values_is_a_value(read):
    assert read("x\n-999\n-700\n300\n20\n999\n").values.min() == -999
