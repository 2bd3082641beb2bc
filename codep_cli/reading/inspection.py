"""`inspect`: how inputs are read, and which series show signs of faulty prices."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from codep_cli.arrays import Floats
from codep_cli.keywords import public
from codep_cli.options.declaration import picked
from codep_cli.options.shared import AlignOptions, InspectOptions
from codep_cli.reading.series import read_inputs
from codep_cli.reading.table.input_series import InputSeries
from codep_cli.reading.values.cells import NO_SEPARATOR
from codep_cli.runtime.resources import Resources
from codep_cli.series.table import Omission, SeriesTable

STALE_RUN = 10  # rows
_CHANCE = 0.01  # of so long a run anywhere in the series, if repeats fell at random
_SPLITS = np.log([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_SPLIT_TOLERANCE = 0.06  # in log terms: the day's own move
_JUMP_OVER_USUAL = 8  # times the move that nine in ten stay under
_FEWEST_MOVES = 10

_SCHEMA = {
    "name": pl.String,
    "n": pl.Int64,
    "gaps": pl.Int64,
    "first": pl.String,
    "last": pl.String,
    "min": pl.Float64,
    "max": pl.Float64,
    "stale_run": pl.Int64,
    "stale_from": pl.String,
    "jump": pl.Float64,
    "jump_at": pl.String,
}


class Quirks(NamedTuple):
    """The longest run of one value in a series, and its largest split-sized jump."""

    stale_run: int | None = None  # its length
    stale_row: int | None = None  # where it starts
    jump: float | None = None  # the value over the one before
    jump_row: int | None = None


def find_quirks(series: Floats) -> Quirks:
    """The longest stale run and the largest split-sized jump. Gaps are passed over."""
    rows = np.flatnonzero(~np.isnan(series))
    values, found = series[rows], Quirks()
    if stale := _stale_run(values):
        found = found._replace(stale_run=stale[1], stale_row=int(rows[stale[0]]))
    if at := _split(values):
        found = found._replace(jump=float(values[at] / values[at - 1]), jump_row=int(rows[at]))
    return found


def _stale_run(values: Floats) -> tuple[int, int] | None:
    """Runs are no news in a series that often repeats itself, nor are runs of 0."""
    edges = np.r_[0, np.flatnonzero(values[1:] != values[:-1]) + 1, len(values)]
    lengths = np.diff(edges)
    longest = int(lengths.max())
    if longest < STALE_RUN or values[edges[lengths.argmax()]] == 0:
        return None
    repeat_rate = (len(values) - longest - len(lengths) + 1) / max(1, len(values) - longest)
    if len(values) * repeat_rate ** (longest - 1) > _CHANCE:
        return None
    return int(edges[lengths.argmax()]), longest


def _split(values: Floats) -> int | None:
    if len(values) <= _FEWEST_MOVES or values.min() <= 0:
        return None
    moves = np.abs(np.diff(np.log(values)))
    large = np.flatnonzero(moves > _SPLITS[0] - _SPLIT_TOLERANCE)
    if not len(large) or not (usual := np.quantile(moves, 0.9, method="lower")):
        return None
    large = large[moves[large] > _JUMP_OVER_USUAL * usual]
    sized = large[np.abs(moves[large, None] - _SPLITS).min(axis=1) < _SPLIT_TOLERANCE]
    return int(sized[moves[sized].argmax()]) + 1 if len(sized) else None


@dataclass(frozen=True)
class Inspection:
    """What `inspect` returns: a frame with a row for each series, and the stats of the read."""

    series: pl.DataFrame  # a row for each
    stats: dict[str, Any]  # what `--stats` writes
    omissions: tuple[Omission, ...]


@public(InspectOptions)
def inspect(*data: Any, **options: Unpack[InspectOptions]) -> Inspection:
    """Read inputs as every other function does, and describe the outcome.

    Parameters
    ----------
    *data : frames, arrays (rows × series), xarray objects or paths
        Several inputs are joined on their dates.
    {options}

    Returns
    -------
    Inspection
        Its `series` are a frame with a row for each, and its `stats` tell how each input was read.

    Examples
    --------
    >>> inspect("fixtures/prices.csv", columns="USD,GBP").series["name"].to_list()
    ['USD', 'GBP']
    """
    resources = Resources.of(options.get("threads"), options.get("memory"))
    table, parts, _ = read_inputs(data, resources, **picked(options, AlignOptions))
    rows = [_describe_series(table, series) for series in range(table.n_series)]
    series = pl.DataFrame(rows, _SCHEMA, orient="row")
    inputs = [_describe_input(part) for part in parts]
    stats = {"inputs": inputs, "nGaps": series["gaps"].sum(), **table.stats()}
    return Inspection(series, stats, table.omissions)


def _describe_input(part: InputSeries) -> dict[str, Any]:
    frame, dates = part.frame, part.index.dates
    is_text = frame.form == "text"
    return {
        "source": frame.label,
        "format": frame.form,
        "separator": None
        if frame.dialect.separator == NO_SEPARATOR or not is_text
        else frame.dialect.separator,
        "decimal": frame.dialect.decimal if is_text else None,
        "header": frame.has_header,
        "firstDataLine": None if frame.lines is None else int(frame.lines[0]),
        "layout": part.layout,
        "index": [frame.names[column] for column in part.index.columns],
        "dated": dates is not None,
        "dateOrder": dates.order if dates else None,
        "dateOrderIsGuess": part.index.doubt is not None,
        "utc": dates is not None and dates.zoned,
        "nEmptyRows": part.empty_rows,
    }


def _describe_series(table: SeriesTable, series: int) -> tuple[Any, ...]:
    values = table.values[series]
    rows = np.flatnonzero(~np.isnan(values))
    stale_run, stale_row, jump, jump_row = find_quirks(values)
    first, last, stale_from, jump_at = (
        None if row is None else table.row_label(row)
        for row in (rows[0], rows[-1], stale_row, jump_row)
    )
    extent = (
        len(rows),
        len(values) - len(rows),
        first,
        last,
        np.fmin.reduce(values),
        np.fmax.reduce(values),
    )
    return (table.names[series], *extent, stale_run, stale_from, jump, jump_at)
