"""Growth for measures whose threshold is a quadratic form: Pearson, Spearman and Euclidean.

Sharing each member's own terms among its k − 1 pairs makes the form a sum of one weight per pair.
Without its heaviest member the sum is still at most 0, so a right side can be grown from a pair of
weight ≤ 0 by always adding what becomes the heaviest member. Few pairs qualify.

See "Growth", "Leaders" and "Steps" in docs/theory.md.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.paging import bands
from codep_cli.search.anchors.forms import (
    Curve,
    FormRows,
    FormTerms,
    Geometry,
    QuadraticForm,
    allowance_curve,
    curve_at,
    free_terms,
    own_weight,
    pull_curve,
    pull_of,
    shared_weight,
    side_weight,
    square_and_length,
    tied_terms,
)
from codep_cli.search.anchors.scanning import (
    Marks,
    Order,
    Scan,
    first_change,
    list_marked,
    sort_into,
    write_extension,
)
from codep_cli.search.anchors.spaces import Space
from codep_cli.search.anchors.steps import (
    Steps,
    least_of,
    may_sum_within,
    new_values,
    padded,
    round_down,
)
from codep_cli.search.tolerances import SHORTEST_SIDE, UNDERFLOW

_TABLE_BYTES = 12_000_000
_STEPS_DOWN = 50  # from 0 to the least value of the side for which a step is chosen
_MOST_STEPS_DOWN = 85  # three rows' worth must fit under the top

_CLEARLY_STRONGER = 0.01  # in g; no rounding of the other terms of a pull makes up for that
_WORTH_A_LOOK = 4  # marked members; fewer are scanned in less time than a look ahead takes


# Rule out a side's second to last member without a scan for the last.
#
# Where many pairs pass, an anchor's sides come back to the same members again and again. So each
# member's weights with all series are rounded down to steps, once for the anchor.


class LookaheadTable(NamedTuple):
    """Weights with every series, rounded down to bytes. Row 0 is for the side so far."""

    rows: Steps
    least: Floats  # by row
    row_of: Ints32  # by series; out of date unless `series_of` agrees
    series_of: Ints32
    used: Ints32  # one number: the rows in use
    step: Floats  # one number
    values: Floats32  # the row that is being entered


def new_table(n_series: int) -> LookaheadTable:
    width = padded(n_series)
    height = 1 + min(n_series, _TABLE_BYTES // width)
    return LookaheadTable(
        np.empty((height, width), np.uint8),
        np.empty(height),
        np.zeros(n_series, np.int32),
        np.full(height, -1, np.int32),
        np.ones(1, np.int32),
        np.zeros(1),
        new_values(n_series),
    )


@inlined
def clear(table: LookaheadTable) -> None:
    table.used[0], table.step[0] = 1, UNDERFLOW


@inlined
def keep_hopeful(
    table: LookaheadTable,
    space: Space,
    rows: FormRows,
    others: Floats32,
    side: Ints32,
    terms: FormTerms,
    members: Ints32,
) -> int:
    """Move to the front the members that some last one may follow, and return how many they are.

    With w for half a weight, the whole side has w(side, c) + w(side, d) − w(side) + w(c, d).
    """
    share, tied = 1 / (len(side) + 1), terms.cross != 0
    curve = allowance_curve(space, rows, side, terms, len(side) * share)
    least = _weigh(table, others, curve, rows, tied)
    if -least > _MOST_STEPS_DOWN * table.step[0]:
        table.used[0], table.step[0] = 1, -least / _STEPS_DOWN
    count, per_step = 0, 1 / table.step[0]
    round_down(table.values, least, per_step, table.rows[0])
    spare = side_weight(space, rows, side, terms, (len(side) - 1) * share) / 2 - least
    for at in range(len(members)):
        member = members[count] = members[at]
        row = table.row_of[member]
        if row >= table.used[0] or table.series_of[row] != member:
            row = table.used[0]
            if row == len(table.rows):
                count += 1
                continue
            table.row_of[member], table.series_of[row], table.used[0] = row, member, row + 1
            own = allowance_curve(space, rows, members[at : at + 1], terms, share)
            table.least[row] = _weigh(table, space.pairs[member], own, rows, tied)
            round_down(table.values, table.least[row], per_step, table.rows[row])
        room = spare - table.least[row] - (others[member] - curve_at(curve, rows, member, tied))
        count += may_sum_within(table.rows[0], table.rows[row], room * per_step)
    return count


@inlined
def _weigh(
    table: LookaheadTable, others: Floats32, curve: Curve, rows: FormRows, tied: bool
) -> float:
    """Fill `values` with half the weight that a side has with each series. Returns the least."""
    values = table.values
    for d in range(len(others)):
        values[d] = others[d] - curve_at(curve, rows, d, tied)
    return min(least_of(values), 0.0)


class QuadraticScratch(NamedTuple):
    """One thread's working arrays for quadratic growth."""

    sums: Floats32  # as `sum_rows` leaves them
    plain_sums: Floats32  # the left side's, before flattening
    ordered: Ints32
    g: Floats  # of a side's members
    p: Floats


def new_scratch(form: QuadraticForm) -> QuadraticScratch:
    size = form.n_left + form.n_right
    sums, plain_sums = np.zeros((2, size, len(form.needs)), np.float32)
    return QuadraticScratch(
        sums, plain_sums, np.empty(size, np.int32), np.empty(size), np.empty(size)
    )


def least_needs(space: Space, n_right: int) -> Floats32:
    """For each series, the pull below which no pair that it leads has a weight ≤ 0."""
    shares = space.squares * np.float32(1 / (n_right - 1))
    least, halves = np.full_like(shares, np.inf), shares / np.float32(2)
    for band in bands(space.pairs):
        _lower_to(space.pairs[band], halves[band], least)
    return (2 * least + shares) * np.float32((n_right - 1) / (2 * n_right))


@scan_kernel(interpretable=True)
def _lower_to(rows: Floats32, added: Floats32, least: Floats32) -> None:
    """The matrix is symmetric, and minima down columns vectorise where those along rows do not."""
    for b in range(len(rows)):
        own = added[b]
        for d in range(len(least)):
            rest = rows[b, d] + own
            least[d] = rest if rest < least[d] else least[d]


@scan_kernel(interpretable=True)
def extend(
    form: QuadraticForm, scan: Scan, scratch: QuadraticScratch, table: LookaheadTable | None
) -> tuple[int, int]:
    """`Grower.extend`, with reaches in place of cuts. A table is for the second to last member."""
    prefixes, reaches, frozen, order, marks, out = scan
    n_left, n_right, growth, sums = form.n_left, form.n_right, form.growth, scratch.sums
    width = prefixes.shape[1]
    placed = width - n_left  # on the right so far
    last = placed + 1 == n_right
    space = form.final if last else growth
    tied = space.flattened and form.geometry == Geometry.CONE if last else form.tied
    rows = FormRows(sums[n_left], scratch.plain_sums[n_left], space.squares)
    mirrored = n_left == n_right and order == Order.CANONICAL  # either side could be the anchor
    count, square, anchor = 0, 0.0, (0.0, 0.0)
    fixed = FormTerms(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for at in range(len(prefixes)):
        if count + len(space.pairs) > len(out):
            return at, count
        prefix = prefixes[at]
        changed = first_change(prefixes, at)
        sum_rows(space.pairs, prefix[: width - (placed == 1)], n_left, changed, sums)
        if placed < 0:
            for member in range(prefix[-1] + 1, len(space.pairs)):
                write_extension(prefix, member, out[count])
                count += not math.isnan(sums[width, member])
            continue
        left, side = prefix[:n_left], prefix[n_left:]
        if changed < n_left:
            anchor = square_and_length(growth, left)
            square, fixed = anchor[0], free_terms(form, growth, anchor, frozen)
            fixed = tied_terms(form, growth, left, frozen) if form.tied else fixed
            anchor = square_and_length(space, left) if last else anchor
            if tied:
                sum_rows(form.plain.pairs, left, n_left, changed, scratch.plain_sums)
            if table is not None:
                clear(table)
        if placed == 0 and fixed.trim >= 2 and _has_cancelled(form.vectors, left):
            continue
        others = space.pairs[side[0]] if placed == 1 else sums[width if placed else 0]
        if placed == 0 and not last:
            # Of two equal sides the shorter is the anchor, which takes a leader with a strong pull.
            floor = square / 4 if mirrored and n_right == 2 else -np.inf
            marked = _mark_leaders(form, rows, floor, fixed, marks)
        else:
            terms = fixed
            if last and tied:
                terms = tied_terms(form, space, left, reaches[at])
            elif last:
                terms = free_terms(form, space, anchor, reaches[at])
            share = 1.0 if last else placed / (n_right - 1)
            marked = _mark_members(space, rows, others, side, terms, share, marks)
            is_plain_cone = fixed.quadratic > 0 and not growth.flattened
            if marked and is_plain_cone and placed == 1 and order != Order.ANY:
                _unmark_stronger(rows.g, side[0], marks)
        found = marks.series[: list_marked(marks) if marked else 0]
        if table is not None and len(found) >= _WORTH_A_LOOK:
            found = found[: keep_hopeful(table, space, rows, others, side, fixed, found)]
        for member in found:
            write_extension(prefix, member, out[count])
            if order != Order.ANY and (placed or last):
                right = scratch.ordered[: placed + 1]
                sort_into(out[count, n_left:], right)
                if _last_to_join(form, left, right, fixed, scratch) != member:
                    continue
                if last and mirrored:
                    theirs = square_and_length(growth, right)[0]
                    if theirs < square or (theirs == square and right[0] < left[0]):
                        continue
            count += 1
    return len(prefixes), count


@inlined
def sum_rows(pairs: Floats32, prefix: Ints32, n_left: int, start: int, sums: Floats32) -> None:
    """Row p + 1 of `sums` adds up the rows of a side's members as far as place p. Row 0 is 0."""
    for place in range(start, len(prefix)):
        before, row, total = (
            sums[0 if place == n_left else place],
            pairs[prefix[place]],
            sums[place + 1],
        )
        for d in range(len(total)):
            total[d] = before[d] + row[d]


@scan_kernel
def _has_cancelled(vectors: Floats, side: Ints32) -> bool:
    square = 0.0
    for row in range(vectors.shape[1]):
        total = 0.0
        for member in side:
            total += vectors[member, row]
        square += total * total
    return square < SHORTEST_SIDE * SHORTEST_SIDE / 2


@inlined
def _mark_leaders(
    form: QuadraticForm, rows: FormRows, floor: float, terms: FormTerms, marks: Marks
) -> bool:
    """The first of a side's two first members is the one with the greater pull."""
    curve, needs, tied = pull_curve(terms, form.n_right), form.needs, terms.cross != 0
    # A pair whose leader points away from x does so as a whole, and a cone gives that no credit.
    one_way = form.geometry == Geometry.CONE and form.n_right == 2
    away = np.float32(
        curve.constant + 2 * curve.square * form.largest_square if one_way else np.inf
    )
    least, flags, marked = np.float32(floor), marks.flags, False
    for d in range(len(needs)):
        pull = curve_at(curve, rows, d, tied)
        pull = away if (rows.g[d] < 0) & (away < pull) else pull
        passes = (pull >= needs[d]) & (pull >= least)
        flags[d] = passes
        marked |= passes
    return marked


@inlined
def _mark_members(
    space: Space,
    rows: FormRows,
    others: Floats32,
    side: Ints32,
    terms: FormTerms,
    share: float,
    marks: Marks,
) -> bool:
    """Mark the series that leave the side's total weight at most 0."""
    curve, tied = allowance_curve(space, rows, side, terms, share), terms.cross != 0
    flags, marked = marks.flags, False
    for d in range(len(others)):
        passes = others[d] <= curve_at(curve, rows, d, tied)
        flags[d] = passes
        marked |= passes
    return marked


@inlined
def _unmark_stronger(g: Floats32, leader: int, marks: Marks) -> None:
    """Those that would lead the pair themselves, which `_last_to_join` is slow to tell."""
    flags, most = marks.flags, abs(g[leader]) + np.float32(_CLEARLY_STRONGER)
    for d in range(len(g)):
        flags[d] = flags[d] if abs(g[d]) <= most else 0


@inlined
def _last_to_join(
    form: QuadraticForm, left: Ints32, side: Ints32, terms: FormTerms, scratch: QuadraticScratch
) -> int:
    """The member that joins this side last in its one canonical growth.

    The side comes sorted, so every way to reach it rounds alike and picks the same member.
    """
    space, k, g, p = form.growth, form.n_right, scratch.g, scratch.p
    for i in range(len(side)):
        g[i] = p[i] = 0.0
        for a in left:
            g[i] += space.pairs[a, side[i]]
            p[i] += form.plain.pairs[a, side[i]] if form.tied else 0.0
    heaviest, most = side[0], -np.inf
    for i in range(len(side)):
        square = space.squares[side[i]]
        if len(side) <= 2:
            load = -pull_of(square, g[i], p[i], terms, k)
        else:
            # Less the sum of all the own weights, which is the same for every member.
            load = own_weight(square, g[i], p[i], terms) * (len(side) - 2) / (k - 1)
            for j in range(len(side)):
                if j != i:
                    product = space.pairs[side[i], side[j]]
                    load += shared_weight(product, (g[i], g[j]), (p[i], p[j]), terms)
        if load > most:
            heaviest, most = side[i], load
    return heaviest
