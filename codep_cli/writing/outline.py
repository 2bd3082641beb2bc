"""Which rows of a long series to draw, and which to name."""

import math

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.series.table import SeriesTable

_SHORT_LABEL = 12  # letters, as in a date with no time


def outline(line: Floats, n_columns: int) -> Ints:
    """The rows of the lowest and highest value in each column, so that every spike shows."""
    if len(line) <= 2 * n_columns:
        return np.arange(len(line))
    width = math.ceil(len(line) / n_columns)
    columns = np.pad(line, (0, -len(line) % width), "edge").reshape(-1, width)
    starts = np.arange(len(columns)) * width
    return np.unique(
        np.r_[0, starts + columns.argmin(axis=1), starts + columns.argmax(axis=1), len(line) - 1]
    )


def labelled_rows(table: SeriesTable) -> Ints:
    """The first, the last and as many between them as there is room to name."""
    count = 5 if len(table.row_label(-1)) <= _SHORT_LABEL else 3
    return np.unique(np.linspace(0, table.n_rows - 1, count).round().astype(np.int64))
