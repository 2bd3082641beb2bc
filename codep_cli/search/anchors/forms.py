"""The quadratic form that a right side must meet, for Pearson, Spearman and Euclidean.

Fix the left side, with sum x. Let g[b] = x·b among the products P that are scanned, and p[b] the
same before flattening. With G and Π their sums over a right side, one that reaches the cut has

    Σ Σ P[b,d] − (quadratic·G² + 2·cross·G·Π + along·Π²)
               − Σ (linear·g[b] + constant + trim·P[b,b] + loose·p[b]²) ≤ 0

Flattening keeps no angles, so there a cone has two forms. The *free* one has the side near some
multiple of x. The *tied* one has it near the very multiple that p gives, which rules out far more
pairs but can leave more leaders. Only it has terms in p.

See "Ball", "Cone" and "Flattening" in docs/theory.md.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.search.anchors.spaces import Space


class Geometry(IntEnum):
    """Where the right side's sum must lie. The `reach` says how far from the left side's."""

    CONE = 0  # within an angle of x; the reach is its squared sine
    BALL_OF_MEANS = 1  # the reach is the squared distance
    BALL_OF_SUMS = 2


class QuadraticForm(NamedTuple):
    """The condition that a right side must meet to reach the cut, as a quadratic in its members."""

    geometry: int
    n_left: int
    n_right: int
    growth: Space  # in which members are ordered, and all but the last are found
    final: Space
    plain: Space
    tied: bool  # in the space of growth
    needs: Floats32  # each series leads no pair while its pull is under this
    largest_square: float  # in the space of growth
    vectors: Floats


class FormTerms(NamedTuple):
    """The coefficients of the quadratic form for one left side."""

    quadratic: float
    linear: float
    constant: float
    trim: float
    cross: float
    along: float
    loose: float
    slant: float  # adding (g − slant·p)²·cross/slant leaves no negative square


class FormRows(NamedTuple):
    """A value for every series."""

    g: Floats32
    p: Floats32
    squares: Floats32


class Curve(NamedTuple):
    """A quadratic in a series' g and p, plus a multiple of its square."""

    gg: np.float32
    g: np.float32
    square: np.float32
    constant: np.float32
    gp: np.float32
    pp: np.float32
    p: np.float32


@inlined
def square_and_length(space: Space, side: Ints32) -> tuple[float, float]:
    """The squared length of a side's sum, and the sum of its members' lengths."""
    square, length = 0.0, 0.0
    for i in range(len(side)):
        square += space.squares[side[i]]
        length += math.sqrt(space.squares[side[i]])
        for j in range(i):
            square += 2.0 * space.pairs[side[j], side[i]]
    return square, length


@inlined
def free_terms(
    form: QuadraticForm, space: Space, anchor: tuple[float, float], reach: float
) -> FormTerms:
    """The coefficients, widened by all that the float32 products can be off: "Ball" and "Cone"."""
    error, k, (square, length) = space.error, form.n_right, anchor
    if form.geometry != Geometry.CONE:
        means = form.geometry == Geometry.BALL_OF_MEANS
        ratio = k / form.n_left if means else 1.0
        room = reach * (k * k if means else 1) * (1 + error)
        room -= ratio * ratio * (square - 2 * error * length * length)
        return _free(0.0, 2 * ratio, room / k, 2 * k * error)
    least = square - error * length * length
    if least <= 3 * error * length * length:
        return _free(0.0, 0.0, 0.0, 2.0 * k)  # x has no known direction, so everything passes
    # When flattened, the sum stays within k times the sine of the line through x.
    cone = not space.flattened
    widening = 1 / (1 - reach) if cone else 1.0
    trim = k * error * (1 + 2 * widening * length / math.sqrt(least))
    return _free(widening / least, 0.0, 0.0 if cone else k * reach * (1 + error), trim)


@inlined
def _free(quadratic: float, linear: float, constant: float, trim: float) -> FormTerms:
    return FormTerms(quadratic, linear, constant, trim, 0.0, 0.0, 0.0, 1.0)


@scan_kernel
def tied_terms(form: QuadraticForm, space: Space, left: Ints32, reach: float) -> FormTerms:
    """The side less Π/|x|² times x is at most |Π|/|x| times the tangent long, flattened or not.

    Rounding moves that multiple of x by up to `drift`. The true remainder is at right angles to x,
    so it grows by the drift's square alone. Where even that is too much, the free form serves.
    """
    error = max(space.error, form.plain.error)
    k, anchor = form.n_right, square_and_length(space, left)
    whole, blur = square_and_length(form.plain, left)[0], error * len(left) ** 2
    drift = 2 * k * blur / whole
    if whole <= 4 * blur or drift * drift >= k * k * reach:
        return free_terms(form, space, anchor, reach)
    (square, length), tangent = anchor, reach / (1 - reach) * (1 + error)  # squared
    width, trim = tangent * (whole + blur), 4 * k * error
    return FormTerms(
        0.0,
        0.0,
        (2 * k * tangent + drift) * drift / k,
        trim,
        1 / whole,
        (width - square) / (whole * whole),
        trim * (length * length + width) / (whole * whole),
        (square + 2 * error * (length * length + width)) / whole,
    )


@inlined
def own_weight(square: float, g: float, p: float, terms: FormTerms) -> float:
    free = square * (1 - terms.trim) - (terms.quadratic * g + terms.linear) * g - terms.constant
    return free - (2 * terms.cross * g + (terms.along + terms.loose) * p) * p


@inlined
def shared_weight(
    product: float, g: tuple[float, float], p: tuple[float, float], terms: FormTerms
) -> float:
    """What two members add beside their own weights."""
    tied = terms.cross * (g[0] * p[1] + p[0] * g[1]) + terms.along * p[0] * p[1]
    return 2 * (product - terms.quadratic * g[0] * g[1] - tied)


@inlined
def side_weight(
    space: Space, rows: FormRows, side: Ints32, terms: FormTerms, share: float
) -> float:
    """In which each member's own weight counts by `share`."""
    (g, p, squares), weight = rows, 0.0
    for i, b in enumerate(side):
        weight += share * own_weight(squares[b], g[b], p[b], terms)
        for c in side[:i]:
            weight += shared_weight(space.pairs[c, b], (g[b], g[c]), (p[b], p[c]), terms)
    return weight


@inlined
def pull_of(square: float, g: float, p: float, terms: FormTerms, k: int) -> float:
    """The most that a series can take off a pair's weight, less what any can, in proportion."""
    gg, gp, pp = _pull_squares(terms, k)
    return (gg * g + terms.linear / k) * g + terms.trim / k * square + (gp * g + pp * p) * p


@inlined
def pull_curve(terms: FormTerms, k: int) -> Curve:
    gg, gp, pp = _pull_squares(terms, k)
    return _curve(gg, terms.linear / k, terms.trim / k, terms.constant / k, gp, pp, 0.0)


@inlined
def _pull_squares(terms: FormTerms, k: int) -> tuple[float, float, float]:
    tie = 2 * (k - 1) / k * terms.cross
    pp = terms.along + terms.loose / k + tie * terms.slant
    return terms.quadratic + tie / terms.slant, 2 * (terms.cross - tie), pp


@inlined
def allowance_curve(
    space: Space, rows: FormRows, side: Ints32, terms: FormTerms, share: float
) -> Curve:
    """The most that a new member's products with a side may add up to, to keep its weight ≤ 0."""
    g = p = 0.0
    for member in side:
        g, p = g + rows.g[member], p + rows.p[member]
    weight = side_weight(space, rows, side, terms, share)
    half = share / 2
    return _curve(
        half * terms.quadratic,
        half * terms.linear + terms.quadratic * g + terms.cross * p,
        half * (terms.trim - 1),
        half * terms.constant - weight / 2,
        share * terms.cross,
        half * (terms.along + terms.loose),
        terms.cross * g + terms.along * p,
    )


@inlined(fastmath={"contract"})
def curve_at(curve: Curve, rows: FormRows, d: int, tied: bool) -> np.float32:
    """LLVM makes a loop for each value of `tied`, so that the free form never loads p."""
    g = rows.g[d]
    value = (curve.gg * g + curve.g) * g + (curve.square * rows.squares[d] + curve.constant)
    if tied:
        value += (curve.gp * g + curve.pp * rows.p[d] + curve.p) * rows.p[d]
    return value


@inlined
def _curve(gg: float, g: float, square: float, one: float, gp: float, pp: float, p: float) -> Curve:
    f = np.float32
    return Curve(f(gg), f(g), f(square), f(one), f(gp), f(pp), f(p))
