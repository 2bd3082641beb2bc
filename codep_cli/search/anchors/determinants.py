"""Growth for the Gaussian measures: every set is tried, with its last member in one scan.

See "Determinants" in docs/theory.md.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.paging import fetch_rows
from codep_cli.search.anchors.scanning import (
    Marks,
    Order,
    Rising,
    Scan,
    batch_for,
    list_marked,
    mark_unbarred,
    write_extension,
)
from codep_cli.search.walks import DigestArrays, WalkSetting

CORRELATION_ERROR = 5e-7  # of one that was rounded to float32 once, and of a scan's work on it
_VECTOR = 16  # series


class Information(IntEnum):
    """Which function of a correlation matrix is scored."""

    TOTAL = 0
    REDUNDANCY = 1
    SYNERGY = 2


class DeterminantScratch(NamedTuple):
    """One thread's working arrays for a scan."""

    inverse: Floats  # minus that of the prefix's correlations
    weights: Floats32  # row i has member i's weight in the regression of each series on the prefix
    rests: Floats32  # what that regression leaves of each series' variance
    ratios: Floats32


class DeterminantGrower:
    """Extends prefixes in rising order, and tests only the last member."""

    stays_in_root, setting = True, WalkSetting()

    def __init__(
        self, pairs: Floats32, kind: Information, size: int, biased: Callable[[Floats], Floats]
    ) -> None:
        """`biased` gives the uncorrected value that scores each cut."""
        self._pairs, self._kind, self._size, self._biased = pairs, kind, size, biased
        self.batch, self.rising = batch_for(len(pairs)) // size, Rising(size)
        self.digest_arrays: DigestArrays = ()

    def extend(self, scan: Scan) -> tuple[int, int]:
        fetch_rows(self._pairs, scan.prefixes)
        width, n_series = scan.prefixes.shape[1], len(self._pairs)
        rows = np.empty((width + 2, n_series), np.float32)
        scratch = DeterminantScratch(np.empty((width, width)), rows[2:], rows[0], rows[1])
        scan = scan._replace(cuts=self._biased(scan.cuts))
        return _extend(self._pairs, int(self._kind), self._size, scan, scratch)


@scan_kernel
def sweep(matrix: Floats, start: int) -> float:
    """Sweep a symmetric matrix on its pivots from `start`, and return that block's determinant.

    The block becomes minus its inverse. The rows before it get their regressions on it, and what
    those leave. NaN if the block is not positive definite.
    """
    size, determinant = len(matrix), 1.0
    for p in range(start, size):
        pivot = matrix[p, p]
        if not pivot > 0:
            return np.nan
        determinant, inverse = determinant * pivot, 1 / pivot
        for i in range(size):
            if i != p:
                weight = matrix[i, p] * inverse
                for j in range(size):
                    matrix[i, j] -= weight * matrix[p, j]
                matrix[i, p] = weight
        for j in range(size):
            matrix[p, j] = matrix[j, p]
        matrix[p, p] = -inverse
    return determinant


@scan_kernel
def _extend(
    pairs: Floats32, kind: int, size: int, scan: Scan, scratch: DeterminantScratch
) -> tuple[int, int]:
    prefixes, cuts, _, order, marks, out = scan
    width, count = prefixes.shape[1], 0
    rising = order == Order.CANONICAL or (order == Order.FROM_TARGET and width > 1)
    for at in range(len(prefixes)):
        if count + len(pairs) > len(out):
            return at, count
        prefix, inverse = prefixes[at], scratch.inverse
        start = prefix[-1] + 1 if rising else 0
        for i in range(width):
            for j in range(width):
                inverse[i, j] = pairs[prefix[i], prefix[j]] if i != j else 1.0
        determinant = sweep(inverse, 0) if width + 1 == size else np.nan
        if not determinant > 0:
            mark_unbarred(pairs, prefix, marks)
        elif not _mark(pairs, prefix, start, kind, determinant, cuts[at], scratch, marks):
            continue
        for member in range(start):
            marks.flags[member] = 0
        for found in range(list_marked(marks)):
            write_extension(prefix, marks.series[found], out[count])
            count += 1
    return len(prefixes), count


@inlined(fastmath={"contract"})
def _mark(
    pairs: Floats32,
    prefix: Ints32,
    start: int,
    kind: int,
    determinant: float,
    cut: float,
    scratch: DeterminantScratch,
    marks: Marks,
) -> bool:
    """Compare exp(−2 × the information) with its limit, both without the prefix's own factor."""
    f, inverse, width = np.float32, scratch.inverse, len(prefix)
    first = start - start % _VECTOR
    rests, ratios, flags = scratch.rests[first:], scratch.ratios[first:], marks.flags[first:]
    _regress(pairs, prefix, first, scratch)
    trace, factor = 0.0, determinant if kind == Information.TOTAL else determinant * determinant
    for d in range(len(rests)):
        ratios[d] = rests[d]
    for i in range(width):
        trace -= inverse[i, i]
        if kind != Information.TOTAL:
            factor *= -inverse[i, i]
            weights, own = scratch.weights[i, first:], f(-1 / inverse[i, i])
            for d in range(len(rests)):
                ratios[d] *= f(1) + own * weights[d] * weights[d] / rests[d]
    sign = -1.0 if kind == Information.SYNERGY else 1.0
    limit = f(sign * math.exp(-2 * sign * cut) / factor)
    blur = f(6 * (width + 1) ** 2 * CORRELATION_ERROR * (1 + 2 * trace))
    marked, side = False, f(sign)
    for d in range(len(rests)):
        passes = side * ratios[d] * (rests[d] - side * blur) <= limit * rests[d]
        flags[d] = passes = passes | (rests[d] <= f(2) * blur)
        marked |= passes
    return marked


@inlined(fastmath={"contract"})
def _regress(pairs: Floats32, prefix: Ints32, first: int, scratch: DeterminantScratch) -> None:
    rests = scratch.rests[first:]
    for d in range(len(rests)):
        rests[d] = 1
    for i in range(len(prefix)):
        weights, own = scratch.weights[i, first:], pairs[prefix[i], first:]
        entry = np.float32(-scratch.inverse[i, i])
        for d in range(len(rests)):
            weights[d] = entry * own[d]
        for j in range(len(prefix)):
            if j != i:
                entry, row = np.float32(-scratch.inverse[i, j]), pairs[prefix[j], first:]
                for d in range(len(rests)):
                    weights[d] += entry * row[d]
        for d in range(len(rests)):
            rests[d] -= weights[d] * own[d]
