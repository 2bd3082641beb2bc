"""Among many series with no spans, find which leaders have a partner without reading their rows.

A side {b, d} needs |b + d|² ≤ F(g[b] + g[d]) for a convex F. With f each series' loading on the
strongest factor, b·d is at least f[b]·f[d] plus the lowest remainder in either one's row. That
leaves an anchor a short list of partners for all its leaders, and hardly any product to look up.
"""

from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats32, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.paging import fetch_rows
from codep_cli.search.anchors.forms import Form, free_terms, square_and_length
from codep_cli.search.anchors.quadratic import column_minima, sum_rows
from codep_cli.search.anchors.scanning import Marks, first_change, list_marked, new_marks
from codep_cli.search.tolerances import SCAN_ROUNDING

_LINE = 64  # flags that `list_marked` looks at together
_LOOKUP_COST = 32  # a row is scanned as fast as one in this many of its values is looked up
_SAMPLE = 512  # series from which the factor is estimated


class Floors(NamedTuple):
    """Any loadings keep the search exact."""

    loadings: Floats32
    lowest: Floats32  # of each series' products less the product of the two loadings


class Shortlist(NamedTuple):
    series: Ints32
    g: Floats32
    squares: Floats32
    loadings: Floats32
    lowest: Floats32


def floors_of(form: Form) -> Floors:
    loadings = np.zeros(len(form.needs), np.float32)
    if not form.growth.flattened:
        sample = form.vectors[:: len(form.vectors) // _SAMPLE + 1]
        direction = sample[0]
        for _ in range(6):
            direction = sample @ direction @ sample
            direction /= np.linalg.norm(direction) or 1
        loadings[:] = form.vectors @ direction
    return Floors(loadings, column_minima(form.growth.pairs, loadings, loadings))


def may_have_partners(form: Form, floors: Floors, prefixes: Ints32, reach: float) -> Bools:
    """Which prefixes, each a left side and one leader, some last member may complete."""
    count = len(form.needs)
    listed = Shortlist(np.empty(count, np.int32), *np.empty((4, count), np.float32))
    sums, found = np.zeros((form.n_left + 1, count), np.float32), np.zeros(len(prefixes), bool)
    fetch_rows(form.growth.pairs, prefixes[:, : form.n_left])
    _sift(form, floors, prefixes, reach, sums, listed, new_marks(count), found)
    return found


@scan_kernel(fastmath={"contract"})
def _sift(
    form: Form,
    floors: Floors,
    prefixes: Ints32,
    reach: float,
    sums: Floats32,
    listed: Shortlist,
    marks: Marks,
    found: Bools,
) -> None:
    """Both sides of the test are halved, so that it bounds b·d itself."""
    space, n_left, flags, half = form.growth, form.n_left, marks.flags, np.float32(0.5)
    squares, (loadings, lowest) = space.squares, floors
    g, stop = sums[n_left], 0
    while stop < len(prefixes):
        start, left = stop, prefixes[stop, :n_left]
        sum_rows(space.pairs, left, n_left, first_change(prefixes, start), sums)
        g_low = f_low = shortest = np.float32(np.inf)
        g_high = f_high = np.float32(-np.inf)
        while stop < len(prefixes) and (stop == start or first_change(prefixes, stop) >= n_left):
            b = prefixes[stop, n_left]
            g_low, g_high = min(g_low, g[b]), max(g_high, g[b])
            f_low, f_high = min(f_low, loadings[b]), max(f_high, loadings[b])
            shortest = min(shortest, squares[b])
            stop += 1
        terms = free_terms(form, space, square_and_length(space, left), reach)
        quadratic, linear = np.float32(terms.quadratic / 2), np.float32(terms.linear / 2)
        slack = (terms.trim + 4 * SCAN_ROUNDING) * form.largest_square
        constant = np.float32(terms.constant + slack)

        for d in range(len(g)):
            x, y = g_low + g[d], g_high + g[d]
            shared = loadings[d] * (f_high if loadings[d] < 0 else f_low)
            need = shared + lowest[d] + half * (shortest + squares[d]) - constant
            at_low, at_high = (quadratic * x + linear) * x, (quadratic * y + linear) * y
            flags[d] = (at_low >= need) | (at_high >= need)
        count = list_marked(marks)
        for place in range(count):
            d = listed.series[place] = marks.series[place]
            listed.g[place], listed.squares[place] = g[d], squares[d]
            listed.loadings[place], listed.lowest[place] = loadings[d], lowest[d]
        padded = (count + _LINE - 1) // _LINE * _LINE
        for place in range(count, padded):
            flags[place] = 0
        few = Marks(flags, marks.words[: padded // 8], marks.series)

        for at in range(start, stop):
            b = prefixes[at, n_left]
            pull, loading, own, offset = g[b], loadings[b], lowest[b], constant - half * squares[b]
            hopeful = 0
            for place in range(count):
                x = pull + listed.g[place]
                room = (quadratic * x + linear) * x + offset - half * listed.squares[place]
                room -= loading * listed.loadings[place]
                passes = (room >= own) & (room >= listed.lowest[place])
                flags[place] = passes
                hopeful += passes
            found[at] = hopeful * _LOOKUP_COST > len(g)
            for marked in range(list_marked(few) if hopeful and not found[at] else 0):
                d = listed.series[marks.series[marked]]
                x = pull + g[d]
                if space.pairs[b, d] <= (quadratic * x + linear) * x + offset - half * squares[d]:
                    found[at] = True
                    break
