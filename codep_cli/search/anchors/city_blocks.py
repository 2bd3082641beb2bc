"""The pairwise values that bound a Manhattan distance between two sides."""

from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.blocks import run_blocks, spans
from codep_cli.scheduling.paging import new_square, threads_for
from codep_cli.scheduling.resources import Resources
from codep_cli.search.anchors.scanning import scan_bytes
from codep_cli.search.tolerances import SCAN_ROUNDING
from codep_cli.series.gram import STRETCH, gram_error

ROWS_AT_ONCE = 128  # series are padded with zeros to a multiple of this
_BAND = 64


class Metric(NamedTuple):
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


def city_block_metric(vectors: Floats, means: bool, resources: Resources) -> Metric:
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
        first, *later = spans(n_rows, STRETCH)
        np.matmul(signs[:, first], series[:count, first].T, out=block)
        for rows in later:
            block += signs[:, rows] @ series[:count, rows].T
        own = block[:, band].diagonal().copy()
        for extreme, pick, neutral in ((least, np.min, np.inf), (most, np.max, -np.inf)):
            np.fill_diagonal(block[:, band], neutral)
            extreme[band] = pick(block, axis=1)
        np.fill_diagonal(block[:, band], own)

    run_blocks(cast, spans(count, 6 * _BAND), threads)
    ranks = np.argsort(np.argsort(-from_origin, kind="stable")).astype(np.int32)
    error = gram_error(n_rows, np.float32) + SCAN_ROUNDING
    return Metric(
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
