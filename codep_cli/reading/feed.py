"""Further lines of a text file whose start has been read: the same columns, spelled alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from codep_cli.reading.dialect import split_line
from codep_cli.reading.frame import Frame
from codep_cli.reading.header import is_comment


def further_rows(start: Frame, lines: Sequence[str], first_line: int) -> tuple[Frame, list[int]]:
    """The rows in `lines`, and the numbers of the lines that have too many or too few cells.

    `numbers_and_flaws` and `dates_or_gaps` read the rows without stopping at a bad cell.
    """
    dialect, width = start.dialect, len(start.names)
    rows, numbers, broken = [], [], []
    for number, line in enumerate(lines, first_line):
        cells = split_line(line.rstrip("\r\n"), dialect.separator or ",")
        if not any(map(str.strip, cells)) or is_comment(cells[0], dialect.gaps):
            continue
        if len(cells) < width or any(map(str.strip, cells[width:])):
            broken.append(number)
        else:
            rows.append(cells[:width])
            numbers.append(number)
    if "date" in start.kinds and not dialect.date_order:
        dialect = replace(dialect, date_order=start.dates_or_gaps(start.kinds.index("date")).order)
    columns = [pl.Series([row[i] for row in rows], dtype=pl.String) for i in range(width)]
    place = np.array(numbers, np.int64)
    return replace(start, columns=columns, dialect=dialect, lines=place, omissions=()), broken
