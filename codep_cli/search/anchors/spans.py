"""For correlations with a right side of two: rule out leaders by rows of steps.

The side {b, d} reaches τ just when its span, |b + d|, is at most (g[b] + g[d]) / (τ·|x|). The spans
are the same for every anchor, so they are rounded down once, to a quarter of the products' size.
"""

import math

import numpy as np

from codep_cli.arrays import Bools, Floats, Floats32, Ints, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.search.anchors.forms import square_and_length
from codep_cli.search.anchors.scanning import first_change
from codep_cli.search.anchors.spaces import Space
from codep_cli.search.anchors.steps import (
    STEPS_PER_SPAN,
    Steps,
    least_of,
    may_sum_within,
    new_values,
    round_down,
)

_FEWEST_LEADERS = 3  # of an anchor; fewer are scanned in less time than its row takes to round
_ANCHORS = 32  # that take turns on a band of the spans while it is in the cache
_BAND_BYTES = 1 << 18


def may_be_spanned(plain: Space, steps: Steps, prefixes: Ints32, cut: float) -> Bools:
    """Which prefixes, each a left side and one leader, some last member may complete."""
    rows, limits = np.empty((_ANCHORS, steps.shape[1]), np.uint8), np.empty(len(prefixes))
    found, runs = np.ones(len(prefixes), bool), np.empty((_ANCHORS, 2), np.int64)
    _sift(plain, steps, prefixes, cut, new_values(len(steps)), rows, runs, limits, found)
    return found


@scan_kernel
def _sift(
    plain: Space,
    steps: Steps,
    prefixes: Ints32,
    cut: float,
    values: Floats32,
    rows: Steps,
    runs: Ints,
    limits: Floats,
    found: Bools,
) -> None:
    """An anchor's prefixes come together, and by rising leader."""
    n_left, stop = prefixes.shape[1] - 1, 0
    while stop < len(prefixes):
        n_runs = 0
        while stop < len(prefixes) and n_runs < _ANCHORS:
            start, left, stop = stop, prefixes[stop, :n_left], stop + 1
            while stop < len(prefixes) and first_change(prefixes, stop) >= n_left:
                stop += 1
            square = square_and_length(plain, left)[0] - plain.error * n_left * n_left
            if stop - start < _FEWEST_LEADERS or square <= 0:
                continue
            row = plain.pairs[left[0]]
            for d in range(len(row)):
                values[d] = -row[d]
            for member in left[1:]:
                row = plain.pairs[member]
                for d in range(len(row)):
                    values[d] -= row[d]
            least, per_step = least_of(values), STEPS_PER_SPAN / (cut * math.sqrt(square))
            round_down(values, least, per_step, rows[n_runs])
            for at in range(start, stop):
                reached = 2 * plain.error * n_left - least - values[prefixes[at, n_left]]
                limits[at] = reached * per_step
            runs[n_runs, 0], runs[n_runs, 1] = start, stop
            n_runs += 1
        height = 1 + _BAND_BYTES // len(values)
        for end in range(height, len(steps) + height, height):
            for run in range(n_runs):
                at = runs[run, 0]
                while at < runs[run, 1] and prefixes[at, n_left] < end:
                    found[at] = may_sum_within(rows[run], steps[prefixes[at, n_left]], limits[at])
                    at += 1
                runs[run, 0] = at
