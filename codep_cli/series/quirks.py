"""Signs of faulty prices in a series: a value that sticks, and a jump the size of a split."""

from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats

STALE_RUN = 10  # rows
_CHANCE = 0.01  # of so long a run anywhere in the series, if repeats fell at random
_SPLITS = np.log([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_SPLIT_TOLERANCE = 0.06  # in log terms: the day's own move
_JUMP_OVER_USUAL = 8  # times the move that nine in ten stay under
_FEWEST_MOVES = 10


class Quirks(NamedTuple):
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
