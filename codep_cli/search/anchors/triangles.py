"""Growth for Manhattan distance.

Scale the difference of the sides so that each member on the right has weight −1. Two bounds hold
for its length, whatever members are still to come:

- Seen from any one member, no term outweighs all the others by more than that length.
- Summed under any signs, the difference is at most that length. A member's own signs show up a
  noisy series that nothing else cancels.

All members but the last then fix the point where the last must lie, and the series that the first
bound leaves are measured against that point until they pass the limit.

See "Triangles" in docs/theory.md.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.blocks import run_blocks, spans
from codep_cli.runtime.paging import fetch_rows, new_square, threads_for
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors.scanning import (
    Marks,
    Order,
    Rising,
    Scan,
    batch_for,
    list_marked,
    scan_bytes,
    write_extension,
)
from codep_cli.search.query import Shape
from codep_cli.search.tolerances import SCAN_ROUNDING, UNDERFLOW
from codep_cli.search.walks import DigestArrays, WalkSetting
from codep_cli.series.standardise import STRETCH, gram_error, products_of

ROWS_AT_ONCE = 128  # series are padded with zeros to a multiple of this
_BAND = 64
_POINT_ROUNDING = 2e-7  # for each member, as a share of the lengths that make up a point
_SUM_ROUNDING = 1e-5  # of a distance that is added up in float32 for `ROWS_AT_ONCE` rows at a time


class ManhattanBounds(NamedTuple):
    """The pairwise values from which a Manhattan distance between two sides is bounded."""

    series: Floats32
    pairs: Floats32  # distances
    lengths: Floats32
    ranks: Ints32  # each series' place by falling distance from the most central one
    farthest: Floats32  # each series' greatest distance
    shadows: Floats32  # [m, i] is series i summed under the signs of m, seen from that centre
    least_shadow: Floats32  # of any other series, under each one's signs
    most_shadow: Floats32
    error: float  # of a distance or shadow, as a share of the lengths of the series in it
    means: bool


def city_block_metric(vectors: Floats, means: bool, resources: Resources) -> ManhattanBounds:
    count, n_rows = vectors.shape
    series = np.zeros((-(-count // 4) * 4, -(-n_rows // ROWS_AT_ONCE) * ROWS_AT_ONCE), np.float32)
    series[:count, :n_rows] = vectors
    beside = scan_bytes(count, resources.threads)
    pairs, shadows = (new_square(count, resources, beside, copies=2) for _ in range(2))
    threads = threads_for(pairs, resources)
    lengths, least, most = np.empty((3, count), np.float32)

    def measure(band: slice) -> None:
        _fill_distances(series, band.start, band.stop, pairs)
        lengths[band] = np.abs(series[band]).sum(axis=1)

    run_blocks(measure, spans(count, _BAND)[::-1], threads)
    centre = int((pairs @ np.ones(count, np.float32)).argmin())
    origin, from_origin = (series[centre], pairs[centre]) if means else (np.float32(0), lengths)

    def cast(band: slice) -> None:
        signs, block = np.copysign(np.float32(1), series[band] - origin), shadows[band]
        products_of(signs[:, :n_rows], series[:count, :n_rows], block)
        own = block[:, band].diagonal().copy()
        for extreme, pick, neutral in ((least, np.min, np.inf), (most, np.max, -np.inf)):
            np.fill_diagonal(block[:, band], neutral)
            extreme[band] = pick(block, axis=1)
        np.fill_diagonal(block[:, band], own)

    run_blocks(cast, spans(count, 6 * _BAND), threads)
    ranks = np.argsort(np.argsort(-from_origin, kind="stable")).astype(np.int32)
    error = gram_error(n_rows, np.float32) + SCAN_ROUNDING
    return ManhattanBounds(
        series, pairs, lengths, ranks, pairs.max(axis=1), shadows, least, most, error, means
    )


@scan_kernel(fastmath={"reassoc"})
def _fill_distances(series: Floats32, start: int, stop: int, pairs: Floats32) -> None:
    """A band of the lower triangle and its mirror, one series against four at a time."""
    for first in range(0, stop, 4):
        for a in range(max(start, first), stop):
            t0 = t1 = t2 = t3 = 0.0
            for row in range(0, series.shape[1], STRETCH):
                end = row + STRETCH
                s0, s1, s2, s3 = _four_distances(
                    series[a, row:end],
                    series[first, row:end],
                    series[first + 1, row:end],
                    series[first + 2, row:end],
                    series[first + 3, row:end],
                )
                t0, t1, t2, t3 = t0 + s0, t1 + s1, t2 + s2, t3 + s3
            for b in range(first, min(first + 4, a + 1)):
                pairs[a, b] = pairs[b, a] = (t0, t1, t2, t3)[b - first]


@scan_kernel(fastmath={"reassoc"})
def _four_distances(
    x: Floats32, y0: Floats32, y1: Floats32, y2: Floats32, y3: Floats32
) -> tuple[float, float, float, float]:
    s0 = s1 = s2 = s3 = np.float32(0)
    for i in range(len(x)):
        s0 += abs(x[i] - y0[i])
        s1 += abs(x[i] - y1[i])
        s2 += abs(x[i] - y2[i])
        s3 += abs(x[i] - y3[i])
    return float(s0), float(s1), float(s2), float(s3)


class SideWeights(NamedTuple):
    """The weight of each member in the two sides of a Manhattan distance."""

    n_left: int
    n_right: int
    left: float  # of each member there
    left_over: float  # the origin's, which makes the weights of unequal sums add up to 0


class TriangleGrower:
    """Extends prefixes by the series that the triangle inequality leaves possible."""

    stays_in_root, setting = True, WalkSetting()

    def __init__(
        self, metric: ManhattanBounds, shape: Shape, distances: Callable[[Floats], Floats]
    ) -> None:
        self._metric, self._distances = metric, distances
        self.digest_arrays: DigestArrays = (metric.ranks,)
        self.rising = Rising(shape.left, metric.ranks)
        self._stretch = shape.right if metric.means else 1
        left_over = 0 if metric.means else abs(shape.left - shape.right)
        self._weights = SideWeights(
            *shape, self._stretch / shape.left if metric.means else 1.0, float(left_over)
        )
        self.batch = batch_for(len(metric.pairs)) // 4

    def extend(self, scan: Scan) -> tuple[int, int]:
        for square in (self._metric.pairs, self._metric.shadows):
            fetch_rows(square, scan.prefixes)
        point = np.empty(self._metric.series.shape[1], np.float32)
        scratch = np.empty((2, len(self._metric.pairs)), np.float32)
        scan = scan._replace(cuts=self._distances(scan.cuts) * self._stretch + UNDERFLOW)
        return _extend(self._metric, self._weights, scan, scratch, point)


@scan_kernel
def _extend(
    metric: ManhattanBounds, weights: SideWeights, scan: Scan, scratch: Floats32, point: Floats32
) -> tuple[int, int]:
    """Each side's members come by rank, the outlying first. Cuts are limits on the length."""
    prefixes, limits, _, order, marks, out = scan
    width, n_series = prefixes.shape[1], len(metric.pairs)
    size = weights.n_left + weights.n_right
    error = 4 * size * metric.error
    count = 0
    for at in range(len(prefixes)):
        if count + n_series > len(out):
            return at, count
        prefix, lengths = prefixes[at], 0.0
        for member in prefix:
            lengths += metric.lengths[member]
        limit = limits[at] + error * lengths
        first = metric.ranks[prefix[-1]] + 1
        is_free = order == Order.ANY or (order == Order.FROM_TARGET and width == 1)
        if is_free or width == weights.n_left:
            mirrored = weights.n_left == weights.n_right and order == Order.CANONICAL
            first = metric.ranks[prefix[0]] + 1 if mirrored else 0
        if not _mark_near(metric, weights, prefix, limit, error, first, scratch, marks):
            continue
        if width + 1 == size:
            _place_point(metric.series, prefix, weights, point)
        for found in range(list_marked(marks)):
            member = marks.series[found]
            own = metric.lengths[member]
            write_extension(prefix, member, out[count])
            if width + 1 == size:
                allowed = limits[at] * (1 + _SUM_ROUNDING)
                allowed += _POINT_ROUNDING * size * max(weights.left, 1.0) * (lengths + own)
                count += _is_within(point, metric.series[member], allowed)
            else:
                count += not _is_hopeless(metric, weights, out[count], limit + error * own)
    return len(prefixes), count


@inlined
def _is_hopeless(
    metric: ManhattanBounds, weights: SideWeights, members: Ints32, limit: float
) -> bool:
    """The second bound, under the signs of the newest member."""
    return _shadow(metric, weights, members, len(members) - 1, len(members)) > limit


@inlined
def _shadow(
    metric: ManhattanBounds, weights: SideWeights, members: Ints32, place: int, placed: int
) -> float:
    """The members' sum under the signs of one, with all after `placed` as helpful as can be."""
    own, total = members[place], 0.0
    for other in range(len(members)):
        weight = weights.left if other < weights.n_left else -1.0
        total += weight * metric.shadows[own, members[other]]
    on_left, on_right = _to_come(weights, placed)
    least, most = metric.least_shadow[own], metric.most_shadow[own]
    # A member to come is no longer than this one and its farthest distance together.
    slack = metric.error * (on_left + on_right) * metric.farthest[own]
    if place < weights.n_left:
        return total + on_left * least - on_right * most - slack
    return on_right * least - on_left * most - total - slack


@inlined
def _to_come(weights: SideWeights, placed: int) -> tuple[float, float]:
    left = max(weights.n_left - placed, 0) * weights.left
    return left, float(min(weights.n_right, weights.n_left + weights.n_right - placed))


@inlined(fastmath={"contract"})
def _mark_near(
    metric: ManhattanBounds,
    weights: SideWeights,
    prefix: Ints32,
    limit: float,
    error: float,
    first: int,
    scratch: Floats32,
    marks: Marks,
) -> bool:
    """The first bound from each possible next member, and the second from the prefix's ends."""
    lengths, farthest, ranks = metric.lengths, metric.farthest, metric.ranks
    total, largest = scratch[0], scratch[1]
    left_over = np.float32(weights.left_over)
    weight, row = np.float32(weights.left), metric.pairs[prefix[0]]
    for d in range(len(total)):
        term, own = weight * row[d], left_over * lengths[d]
        total[d], largest[d] = term + own, term if term > own else own
    for place in range(1, len(prefix)):
        weight = np.float32(weights.left if place < weights.n_left else 1)
        row = metric.pairs[prefix[place]]
        for d in range(len(total)):
            term = weight * row[d]
            total[d] += term
            largest[d] = term if term > largest[d] else largest[d]
    left_to_come, right_to_come = _to_come(weights, len(prefix) + 1)
    to_come = np.float32((left_to_come + right_to_come) * (1 + error))
    room, slack, least = np.float32(limit), np.float32(error), np.int32(first)
    width = len(prefix)
    weight = np.float32(weights.left if width < weights.n_left else -1)
    oldest, newest = metric.shadows[prefix[0]], metric.shadows[prefix[-1]]
    old_sum = np.float32(_shadow(metric, weights, prefix, 0, width + 1))
    new_sum = np.float32(_shadow(metric, weights, prefix, width - 1, width + 1))
    new_weight = weight if width <= weights.n_left else -weight
    flags, marked = marks.flags, False
    for d in range(len(total)):
        allowed = room + slack * lengths[d]
        passes = largest[d] + largest[d] - total[d] <= allowed + to_come * farthest[d]
        passes &= old_sum + weight * oldest[d] <= allowed
        passes &= (new_sum + new_weight * newest[d] <= allowed) & (ranks[d] >= least)
        flags[d] = passes
        marked |= passes
    return marked


@scan_kernel
def _place_point(series: Floats32, prefix: Ints32, weights: SideWeights, point: Floats32) -> None:
    weight, member = np.float32(weights.left), series[prefix[0]]
    for row in range(len(point)):
        point[row] = weight * member[row]
    for place in range(1, len(prefix)):
        weight = np.float32(weights.left if place < weights.n_left else -1)
        member = series[prefix[place]]
        for row in range(len(point)):
            point[row] += weight * member[row]


@inlined(fastmath={"reassoc"})
def _is_within(point: Floats32, series: Floats32, limit: float) -> bool:
    distance = 0.0
    for start in range(0, len(point), ROWS_AT_ONCE):
        part = np.float32(0)
        for step in range(ROWS_AT_ONCE):
            row = np.uint64(start + step)
            part += abs(point[row] - series[row])
        distance += np.float64(part)
        if distance > limit:
            return False
    return True
