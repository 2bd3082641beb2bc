"""Growth for measures whose threshold is a quadratic form: Pearson, Spearman and Euclidean.

Fix the left side, with sum x, and let g[b] = x·b. A right side of k members that reaches the
threshold has

    Σ Σ P[b,d] − quadratic·(Σ g[b])² − Σ (linear·g[b] + constant + trim·P[b,b]) ≤ 0

over the products P. Sharing each member's own terms among its k − 1 pairs makes that a sum of one
weight per pair. Without its heaviest member the sum is still at most 0, so the side can be grown
from a pair of weight ≤ 0 by always adding what becomes the heaviest member. Few pairs qualify.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.paging import bands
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
from codep_cli.search.tolerances import SHORTEST_SIDE


class Geometry(IntEnum):
    """Where the right side's sum must lie. The `reach` says how far from the left side's."""

    CONE = 0  # within an angle of x; the reach is its squared sine
    BALL_OF_MEANS = 1  # the reach is the squared distance
    BALL_OF_SUMS = 2


class Form(NamedTuple):
    geometry: int
    n_left: int
    n_right: int
    growth: Space  # in which members are ordered, and all but the last are found
    final: Space
    needs: Floats32  # from `least_needs`
    largest_square: float  # in the space of growth
    vectors: Floats


class Terms(NamedTuple):
    quadratic: float
    linear: float
    constant: float
    trim: float


def least_needs(space: Space, n_right: int) -> Floats32:
    """For each series, the pull below which no pair that it leads has a weight ≤ 0."""
    shares = space.squares * np.float32(1 / (n_right - 1))
    least = column_minima(space.pairs, shares / np.float32(2), np.full_like(shares, -1))
    return (2 * least + shares) * np.float32((n_right - 1) / (2 * n_right))


def column_minima(pairs: Floats32, down: Floats32, across: Floats32) -> Floats32:
    """For each d, the least pairs[b, d] − down[b]·across[d]."""
    least = np.full(len(pairs), np.inf, np.float32)
    for band in bands(pairs):
        _lower_to(pairs[band], down[band], across, least)
    return least


@scan_kernel
def _lower_to(rows: Floats32, down: Floats32, across: Floats32, least: Floats32) -> None:
    """The matrix is symmetric, and minima down columns vectorise where those along rows do not."""
    for b in range(len(rows)):
        own = down[b]
        for d in range(len(least)):
            rest = rows[b, d] - own * across[d]
            least[d] = rest if rest < least[d] else least[d]


@scan_kernel
def extend(
    form: Form, scan: Scan, sums: Floats32, ordered: Ints32, along: Floats
) -> tuple[int, int]:
    """`Grower.extend`, with reaches in place of the scan's cuts. The last three are scratch."""
    prefixes, reaches, frozen, order, marks, out = scan
    n_left, n_right, growth = form.n_left, form.n_right, form.growth
    width = prefixes.shape[1]
    placed = width - n_left  # on the right so far
    last = placed + 1 == n_right
    space = form.final if last else growth
    mirrored = n_left == n_right and order == Order.CANONICAL  # either side could be the anchor
    count, square, anchor = 0, 0.0, (0.0, 0.0)
    fixed = Terms(0.0, 0.0, 0.0, 0.0)
    for at in range(len(prefixes)):
        if count + len(space.pairs) > len(out):
            return at, count
        prefix = prefixes[at]
        changed = first_change(prefixes, at)
        sum_rows(space.pairs, prefix, n_left, changed, sums)
        if placed < 0:
            for member in range(prefix[-1] + 1, len(space.pairs)):
                write_extension(prefix, member, out[count])
                count += not math.isnan(sums[width, member])
            continue
        left, g = prefix[:n_left], sums[n_left]
        if changed < n_left:
            anchor = square_and_length(growth, left)
            square, fixed = anchor[0], form_terms(form, growth, anchor, frozen)
            anchor = square_and_length(space, left) if last else anchor
        if placed == 0 and fixed.trim >= 2 and _has_cancelled(form.vectors, left):
            continue
        if placed == 0 and not last:
            # Of two equal sides the shorter is the anchor, which takes a leader with a strong pull.
            floor = square / 4 if mirrored and n_right == 2 else -np.inf
            marked = _mark_leaders(form, g, floor, fixed, marks)
        else:
            terms = form_terms(form, space, anchor, reaches[at]) if last else fixed
            share = 1.0 if last else placed / (n_right - 1)
            others = sums[width if placed else 0]
            marked = _mark_members(space, g, others, prefix[n_left:], terms, share, marks)
        for found in range(list_marked(marks) if marked else 0):
            member = marks.series[found]
            write_extension(prefix, member, out[count])
            if order != Order.ANY and (placed or last):
                right = ordered[: placed + 1]
                sort_into(out[count, n_left:], right)
                if _last_to_join(growth, left, right, fixed, n_right, along) != member:
                    continue
                if last and mirrored:
                    theirs = square_and_length(growth, right)[0]
                    if theirs < square or (theirs == square and right[0] < left[0]):
                        continue
            count += 1
    return len(prefixes), count


@scan_kernel(forceinline=True)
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


@scan_kernel(forceinline=True)
def square_and_length(space: Space, side: Ints32) -> tuple[float, float]:
    """The squared length of a side's sum, and the sum of its members' lengths."""
    square, length = 0.0, 0.0
    for i in range(len(side)):
        square += space.squares[side[i]]
        length += math.sqrt(space.squares[side[i]])
        for j in range(i):
            square += 2.0 * space.pairs[side[j], side[i]]
    return square, length


@scan_kernel(forceinline=True)
def form_terms(form: Form, space: Space, anchor: tuple[float, float], reach: float) -> Terms:
    """The form's coefficients, widened by all that the float32 products can be off."""
    error, k, (square, length) = space.error, form.n_right, anchor
    if form.geometry != Geometry.CONE:
        means = form.geometry == Geometry.BALL_OF_MEANS
        ratio = k / form.n_left if means else 1.0
        room = reach * (k * k if means else 1) * (1 + error)
        room -= ratio * ratio * (square - 2 * error * length * length)
        return Terms(0.0, 2 * ratio, room / k, 2 * k * error)
    least = square - error * length * length
    if least <= 3 * error * length * length:
        return Terms(0.0, 0.0, 0.0, 2.0 * k)  # x has no known direction, so everything passes
    # Flattening keeps no angles, but the sum stays within k times the sine of the line through x.
    cone = not space.flattened
    widening = 1 / (1 - reach) if cone else 1.0
    trim = k * error * (1 + 2 * widening * length / math.sqrt(least))
    return Terms(widening / least, 0.0, 0.0 if cone else k * reach * (1 + error), trim)


@scan_kernel
def _has_cancelled(vectors: Floats, side: Ints32) -> bool:
    square = 0.0
    for row in range(vectors.shape[1]):
        total = 0.0
        for member in side:
            total += vectors[member, row]
        square += total * total
    return square < SHORTEST_SIDE * SHORTEST_SIDE / 2


@scan_kernel(fastmath={"contract"}, forceinline=True)
def _mark_leaders(form: Form, g: Floats32, floor: float, terms: Terms, marks: Marks) -> bool:
    """The first of a side's two first members is the one with the greater pull."""
    k, squares, needs = form.n_right, form.growth.squares, form.needs
    quadratic, linear = np.float32(terms.quadratic), np.float32(terms.linear / k)
    constant, trim = np.float32(terms.constant / k), np.float32(terms.trim / k)
    # A pair whose leader points away from x does so as a whole, and a cone gives that no credit.
    one_way = form.geometry == Geometry.CONE and k == 2
    away = np.float32(constant + 2 * trim * form.largest_square if one_way else np.inf)
    least, flags, marked = np.float32(floor), marks.flags, False
    for d in range(len(g)):
        pull = (quadratic * g[d] + linear) * g[d] + (trim * squares[d] + constant)
        pull = away if (g[d] < 0) & (away < pull) else pull
        passes = (pull >= needs[d]) & (pull >= least)
        flags[d] = passes
        marked |= passes
    return marked


@scan_kernel(fastmath={"contract"}, forceinline=True)
def _mark_members(
    space: Space,
    g: Floats32,
    others: Floats32,
    side: Ints32,
    terms: Terms,
    share: float,
    marks: Marks,
) -> bool:
    """Mark the series that leave the side's total weight at most 0."""
    weight, g_sum = 0.0, 0.0
    for i in range(len(side)):
        b = side[i]
        weight += share * _own_weight(space.squares[b], g[b], terms)
        weight -= 2 * terms.quadratic * g_sum * g[b]
        for j in range(i):
            weight += 2.0 * space.pairs[side[j], b]
        g_sum += g[b]
    quadratic = np.float32(share * terms.quadratic / 2)
    linear = np.float32(share * terms.linear / 2 + terms.quadratic * g_sum)
    constant = np.float32((share * terms.constant - weight) / 2)
    kept = np.float32(share * (1 - terms.trim) / 2)
    squares, flags, marked = space.squares, marks.flags, False
    for d in range(len(g)):
        passes = others[d] + kept * squares[d] <= (quadratic * g[d] + linear) * g[d] + constant
        flags[d] = passes
        marked |= passes
    return marked


@scan_kernel(forceinline=True)
def _own_weight(square: float, g: float, terms: Terms) -> float:
    return square * (1 - terms.trim) - (terms.quadratic * g + terms.linear) * g - terms.constant


@scan_kernel(forceinline=True)
def _last_to_join(space: Space, left: Ints32, side: Ints32, terms: Terms, k: int, g: Floats) -> int:
    """The member that joins this side last in its one canonical growth.

    The side comes sorted, so every way to reach it rounds alike and picks the same member.
    """
    for i in range(len(side)):
        g[i] = 0.0
        for a in left:
            g[i] += space.pairs[a, side[i]]
    heaviest, most = side[0], -np.inf
    for i in range(len(side)):
        square = space.squares[side[i]]
        if len(side) <= 2:
            load = -(terms.quadratic * g[i] + terms.linear / k) * g[i] - terms.trim / k * square
        else:
            # Less the sum of all the own weights, which is the same for every member.
            load = _own_weight(square, g[i], terms) * (len(side) - 2) / (k - 1)
            for j in range(len(side)):
                if j != i:
                    load += 2 * (space.pairs[side[i], side[j]] - terms.quadratic * g[i] * g[j])
        if load > most:
            heaviest, most = side[i], load
    return heaviest
