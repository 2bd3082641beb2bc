"""Long tables whose series take several columns to name."""

import numpy as np
import pandas as pd
import pytest

from codep_cli.errors import DataError

VALUES = np.arange(12).reshape(3, 4) + 0.5


def grid(times):
    axes = pd.MultiIndex.from_product([times, [-2.5, 5], [10, 20]], names=["time", "lat", "lon"])
    return pd.DataFrame({"sst": VALUES.ravel()}, axes)


@pytest.mark.parametrize("times", [pd.date_range("2024-01-01", periods=3), range(3)])
@pytest.mark.parametrize("form", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet, pd.DataFrame.copy])
def test_a_grid_has_a_series_for_each_place(read, form, times):
    found = read(form(grid(times)))
    assert found.names == ("-2.5 10", "-2.5 20", "5.0 10", "5.0 20")
    assert (found.values.tolist(), found.omissions) == (VALUES.T.tolist(), ())


def test_a_track_is_no_grid(read):
    rows = "".join(f"{row // 2},{row / 8},{row / 4},{row % 7}\n" for row in range(50))
    assert read("time,lat,lon,speed\n" + rows).names == ("lat", "lon", "speed")


def test_any_columns_can_name_the_series(read):
    keys = ["US,01", "US,02", "FR,01", "FR,02"]
    rows = [f"2024-01-0{day + 1},{keys[i]},{x}\n" for (day, i), x in np.ndenumerate(VALUES)]
    content = "date,land,item,value\n" + "".join(rows)
    with pytest.raises(DataError, match="--series a,b"):
        read(content, series="land", value="value")
    found = read(content, series="land,item")
    assert found.names == ("US 01", "US 02", "FR 01", "FR 02")
    assert found.values.tolist() == VALUES.T.tolist()
    with pytest.raises(DataError, match="line 3, column 'item': the name is missing"):
        read(content.replace("US,02", "US,", 1), series="land,item")
