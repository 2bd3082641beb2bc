"""The walk for a few targets among very many series: products are made a tile at a time.

Nothing that grows with the square of the series is kept. See "Tiles" in docs/theory.md.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Floats32, Ints, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.search.anchors.scanning import Marks, list_marked, new_marks
from codep_cli.search.query import Query, Shape
from codep_cli.search.tolerances import SCAN_ROUNDING, SCORE_SLACK
from codep_cli.search.walks import DigestArrays, Tally, WalkSetting, WalkStep
from codep_cli.series.standardise import gram_error, products_of

_BAND, _WIDTH = 96, 2048  # members down and across a tile, which stays in the cache
_ROOM = 1 << 15  # candidates that one step may produce, beyond those of its last scan


class Sides(NamedTuple):
    """The unit vectors of all members, and which of them may stand where."""

    vectors: Floats
    series: Ints32  # of each member
    lefts: Ints32
    rights: Ints32
    barred: Callable[[Ints32], tuple[Bools, Ints]]  # as `Unstored.barred_series`


class _Tile(NamedTuple):
    products: Floats32
    top: int  # the places of its first row and column among the right members
    left: int
    barred: Bools  # by row and series


class TileWalk:
    """The walk whose nodes are a band of first right members, and the place to go on from.

    That is a column of tiles and the count of scans that are done in that tile. A pair has one
    node for each left member.
    """

    name, refreezes, setting = "anchors", True, WalkSetting()
    digest_arrays: DigestArrays = ()

    def __init__(self, sides: Sides, query: Query, shape: Shape) -> None:
        self._sides, self._query, self.shape = sides, query, shape
        self.bars: Callable[[Ints32], Floats] | None = None  # where each left has its own
        self._error = gram_error(sides.vectors.shape[1], np.float32) + SCAN_ROUNDING
        self._narrow = sides.vectors[sides.rights].astype(np.float32)
        self._series = sides.series[sides.rights]
        self._shared = (sides.vectors[sides.lefts] @ sides.vectors.T)[:, sides.rights]
        barred, rows = sides.barred(sides.lefts)
        self._shared[barred[rows][:, self._series]] = np.nan
        self._singles = self._shared**2 if query.traits.predicts else self._shared
        tops = np.arange(0, len(sides.rights) * bool(len(sides.lefts)), _BAND, dtype=np.int32)
        by_band = np.c_[tops, tops, 0 * tops]
        self.roots = (
            by_band if shape.right > 1 else np.arange(len(sides.lefts), dtype=np.int32)[:, None]
        )
        if shape.right > 1:
            self._across, self._needs = self._shared.astype(np.float32, order="C"), self._needed()

    def sizes(self, nodes: Ints32) -> Floats | None:
        return (len(self._series) - nodes[:, 1]).astype(float) if self.shape.right > 1 else None

    def step(self, nodes: Ints32, frozen: float, cut: float, tally: Tally) -> WalkStep:
        lefts, rights = self._sides.lefts, self._sides.rights
        cuts = np.full(len(lefts), max(cut, -1.0))
        cuts = np.maximum(cuts, self.bars(lefts) - SCORE_SLACK) if self.bars else cuts
        if self.shape.right == 1:
            at = nodes[0, 0]
            found = rights[self._singles[at] >= cuts[at] - self._error]
            groups, tried, onward = (
                np.c_[np.full(len(found), lefts[at]), found],
                len(rights),
                nodes[:0],
            )
        else:
            groups, tried, onward = self._scan_band(nodes[0], cuts)
        tally.add(Tally(tried, tried, tried, tried * self.shape.size, 0, tried - len(groups)))
        return WalkStep(1, onward, groups.astype(np.int32))

    def _needed(self) -> Floats32:
        """What a group must score, given that each of these is one of its parts."""
        query, needs = self._query, np.full(self._singles.shape, -np.inf)
        parts = self._singles - self._error
        if query.min_jump is not None:
            np.fmax(needs, parts + query.min_jump, out=needs)
        if query.min_gain is not None:
            np.fmax(needs, parts + query.min_gain * (1 - parts), out=needs)
        if query.irreducible and query.tau is not None:
            needs[parts >= query.tau] = np.inf
        return np.minimum(needs, 2).astype(np.float32, order="C")

    def _scan_band(self, node: Ints32, cuts: Floats) -> tuple[Ints32, int, Ints32]:
        top, left, done = node.tolist()
        lefts, rights, band = self._sides.lefts, self._sides.rights, slice(top, top + _BAND)
        barred, rows = self._sides.barred(rights[band])
        out, marks, barred = (
            np.empty((_ROOM + _WIDTH, 3), np.int32),
            new_marks(_WIDTH),
            barred[rows],
        )
        count, tried, most = 0, 0, len(rows) * len(lefts)
        regresses = self._query.traits.predicts
        while left < len(rights) and count < _ROOM // 8:
            tile = _Tile(
                products_of(self._narrow[band], self._narrow[left:][:_WIDTH]), top, left, barred
            )
            reached, found = _scan(
                tile,
                self._across,
                self._needs,
                self._series,
                cuts,
                regresses,
                self._error,
                done,
                marks,
                out[count:],
            )
            count, tried = count + found, tried + (reached - done) * tile.products.shape[1]
            left, done = (left + _WIDTH, 0) if reached == most else (left, reached)
        groups = np.c_[lefts[out[:count, 0]], rights[out[:count, 1:]]]
        return groups, tried, np.array([[top, left, done]], np.int32)[: int(left < len(rights))]


@scan_kernel
def _scan(
    tile: _Tile,
    shared: Floats32,
    needs: Floats32,
    series: Ints32,
    cuts: Floats,
    regresses: bool,
    error: float,
    done: int,
    marks: Marks,
    out: Ints32,
) -> tuple[int, int]:
    """Each row of the tile for each left member. Returns the scans done, and the groups found."""
    (height, width), count = tile.products.shape, 0
    for place in range(width, len(marks.flags)):
        marks.flags[place] = 0
    for scan in range(done, height * len(cuts)):
        if count + width > len(out):
            return scan, count
        own, row = divmod(scan, height)
        b, across = tile.top + row, slice(tile.left, tile.left + width)
        g, least = shared[own, b], max(np.float32(cuts[own]), needs[own, b])
        if math.isnan(g) or least > 1 + error:
            continue
        others = shared[own, across], needs[own, across]
        if _mark(tile.products[row], others, g, least, regresses, error, marks):
            for found in range(list_marked(marks)):
                d = tile.left + marks.series[found]
                out[count, 0], out[count, 1], out[count, 2] = own, b, d
                count += d > b and not tile.barred[row, series[d]]
    return height * len(cuts), count


@inlined(fastmath={"contract"})
def _mark(
    products: Floats32,
    others: tuple[Floats32, Floats32],
    g: np.float32,
    least: np.float32,
    regresses: bool,
    error: float,
    marks: Marks,
) -> bool:
    (shared, needs), f, flags, marked = others, np.float32, marks.flags, False
    slack = f(8 * error)
    for d in range(len(products)):
        h, rho = shared[d], products[d]
        cut = needs[d] if needs[d] > least else least
        if regresses:
            passes = g * g + h * (h - f(2) * rho * g) + slack >= cut * (f(1) - rho * rho)
        else:
            passes = (g + h) * abs(g + h) + slack >= cut * abs(cut) * (f(2) + f(2) * rho)
        flags[d] = passes
        marked |= passes
    return marked
