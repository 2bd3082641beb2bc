"""Growth for Manhattan distance.

All members but the last fix the point t where the last must lie. Its known distances to those
members rule out most series at once; the rest are measured against t until they pass the limit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.blocks import run_blocks, spans
from codep_cli.search.anchors.scanning import (
    Marks,
    Order,
    Scan,
    batch_for,
    list_marked,
    write_extension,
)
from codep_cli.search.shapes import Shape
from codep_cli.search.tolerances import SCAN_ROUNDING, UNDERFLOW
from codep_cli.series.gram import gram_error

_STRETCH = 256  # rows summed in float32, between two looks at the total
_TILE = 64


class Metric(NamedTuple):
    series: Floats32  # padded with zeros to whole stretches, and to a multiple of four series
    pairs: Floats32
    lengths: Floats32
    error: float  # of a distance, as a share of the lengths of the series in it
    means: bool


def city_block_metric(vectors: Floats, means: bool, threads: int) -> Metric:
    count, n_rows = vectors.shape
    series = np.zeros((-(-count // 4) * 4, -(-n_rows // _STRETCH) * _STRETCH), np.float32)
    series[:count, :n_rows] = vectors
    pairs = np.empty((count, count), np.float32)
    run_blocks(
        lambda tile: _fill_distances(series, tile.start, tile.stop, pairs),
        spans(count, _TILE)[::-1],
        threads,
    )
    lengths = np.abs(series[:count]).sum(axis=1)
    return Metric(series, pairs, lengths, gram_error(n_rows, np.float32) + SCAN_ROUNDING, means)


class TriangleGrower:
    stays_in_root = True

    def __init__(self, metric: Metric, shape: Shape, distances: Callable[[Floats], Floats]) -> None:
        self._metric, self._shape, self._distances = metric, shape, distances
        self.batch = batch_for(len(metric.pairs)) // 8

    def extend(self, scan: Scan) -> tuple[int, int]:
        point = np.empty(self._metric.series.shape[1], np.float32)
        scan = scan._replace(cuts=self._distances(scan.cuts))
        return _extend(
            self._metric,
            *self._shape,
            scan,
            np.empty((2, len(self._metric.pairs)), np.float32),
            point,
        )


@scan_kernel(fastmath={"reassoc"})
def _fill_distances(series: Floats32, start: int, stop: int, pairs: Floats32) -> None:
    """A band of the lower triangle and its mirror, one series against four at a time."""
    for first in range(0, stop, 4):
        for a in range(max(start, first), stop):
            t0 = t1 = t2 = t3 = 0.0
            for row in range(0, series.shape[1], 8 * _STRETCH):
                stretch = slice(row, row + 8 * _STRETCH)
                x, y0, y1 = series[a][stretch], series[first][stretch], series[first + 1][stretch]
                y2, y3 = series[first + 2][stretch], series[first + 3][stretch]
                s0 = s1 = s2 = s3 = np.float32(0)
                for i in range(len(x)):
                    s0 += abs(x[i] - y0[i])
                    s1 += abs(x[i] - y1[i])
                    s2 += abs(x[i] - y2[i])
                    s3 += abs(x[i] - y3[i])
                t0, t1, t2, t3 = t0 + float(s0), t1 + float(s1), t2 + float(s2), t3 + float(s3)
            for b in range(first, min(first + 4, a + 1)):
                pairs[a, b] = pairs[b, a] = (t0, t1, t2, t3)[b - first]


@scan_kernel
def _extend(
    metric: Metric, n_left: int, n_right: int, scan: Scan, scratch: Floats32, point: Floats32
) -> tuple[int, int]:
    """Members come in rising order on each side; cuts are distances."""
    prefixes, limits, _, order, marks, out = scan
    width, n_series = prefixes.shape[1], len(metric.pairs)
    count = 0
    for at in range(len(prefixes)):
        if count + n_series > len(out):
            return at, count
        prefix = prefixes[at]
        first = prefix[-1] + 1
        if width == n_left:
            first = prefix[0] + 1 if n_left == n_right and order == Order.CANONICAL else 0
        if width + 1 < n_left + n_right:
            for member in range(first, n_series):
                known = np.float32(0)
                for other in prefix:
                    known += metric.pairs[other, member]
                write_extension(prefix, member, out[count])
                count += not math.isnan(known)
            continue
        # The last member has weight 1 here; each on the left has `ratio`.
        ratio = n_right / n_left if metric.means else 1.0
        limit = limits[at] * (n_right if metric.means else 1) + UNDERFLOW
        for place in range(width):
            limit += 4 * (width + 1) * metric.error * metric.lengths[prefix[place]]
        first = 0 if order == Order.ANY else first
        if not _mark_near(metric, prefix, n_left, ratio, limit, first, scratch, marks):
            continue
        _place_point(metric.series, prefix, n_left, ratio, point)
        for found in range(list_marked(marks)):
            member = marks.series[found]
            slack = 4 * metric.error * metric.lengths[member]
            write_extension(prefix, member, out[count])
            count += _is_within(point, metric.series[member], limit + slack)
    return len(prefixes), count


@scan_kernel
def _mark_near(
    metric: Metric,
    prefix: Ints32,
    n_left: int,
    ratio: float,
    limit: float,
    first: int,
    scratch: Floats32,
    marks: Marks,
) -> bool:
    """Seen from any one series, no term of the difference can outweigh all the others by `limit`.

    The series to see it from are the last member, and the first on the left. Sums are seen from
    the origin as well, which is what a difference in the sides' sizes leaves over.
    """
    pairs, lengths = metric.pairs, metric.lengths
    left_over = np.float32(abs(ratio * n_left - (len(prefix) + 1 - n_left)))
    total, largest = scratch[0, first:], scratch[1, first:]
    own = lengths[first:]
    for d in range(len(total)):
        total[d] = largest[d] = left_over * own[d]
    others = farthest = left_over * lengths[prefix[0]]
    for place in range(len(prefix)):
        weight, row = np.float32(ratio if place < n_left else 1), pairs[prefix[place], first:]
        for d in range(len(total)):
            term = weight * row[d]
            total[d] += term
            largest[d] = term if term > largest[d] else largest[d]
        if place:
            others += weight * pairs[prefix[0], prefix[place]]
            farthest = max(farthest, weight * pairs[prefix[0], prefix[place]])
    flags, row, marked = marks.flags[first:], pairs[prefix[0], first:], False
    room, slack = np.float32(limit), np.float32(4 * len(prefix) * metric.error)
    nearest = farthest + farthest - others
    for d in range(first):
        marks.flags[d] = 0
    for d in range(len(total)):
        allowed = room + slack * own[d]
        passes = largest[d] + largest[d] - total[d] <= allowed
        passes &= (row[d] - others <= allowed) & (nearest - row[d] <= allowed)
        flags[d] = passes
        marked |= passes
    return marked


@scan_kernel
def _place_point(
    series: Floats32, prefix: Ints32, n_left: int, ratio: float, point: Floats32
) -> None:
    for row in range(len(point)):
        point[row] = 0
    for place in range(len(prefix)):
        weight, member = np.float32(ratio if place < n_left else -1), series[prefix[place]]
        for row in range(len(point)):
            point[row] += weight * member[row]


@scan_kernel(fastmath={"reassoc"}, forceinline=True)
def _is_within(point: Floats32, series: Floats32, limit: float) -> bool:
    distance = 0.0
    for start in range(0, len(point), _STRETCH):
        part = np.float32(0)
        for step in range(_STRETCH):
            row = np.uint64(start + step)
            part += abs(point[row] - series[row])
        distance += float(part)
        if distance > limit:
            return False
    return True
