"""What the Euclidean and Manhattan measures share: 1 / (1 + the distance between two sides)."""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.blocks import run_blocks
from codep_cli.series.standardise import series_blocks

_CENTRE_SAMPLE = 15
_FARTHEST = 1e15  # beyond any distance between series scaled to 1, and its square fits a float32


class Sides(NamedTuple):
    values: Floats
    means: bool  # whether a side is the mean of its members, or else their sum


class Scaled(NamedTuple):
    """The series near the origin and within ±1, where products keep their digits."""

    vectors: Floats
    scale: float

    def distances(self, cuts: Floats) -> Floats:
        """How far apart two scaled sides may be and still reach each cut."""
        with np.errstate(over="ignore"):
            return np.minimum(np.maximum(1 / cuts - 1, 0) * self.scale, _FARTHEST)


def scaled_series(sides: Sides, threads: int) -> Scaled:
    """Means are as far apart after any one series is taken from all of them; sums are not."""
    values = sides.values
    exponent = math.frexp(max(values.max(), -values.min()))[1]
    scale = math.ldexp(1.0, min(-exponent - 1, 1000))
    sample = values[:: math.ceil(len(values) / _CENTRE_SAMPLE)] * scale
    centre = np.sort(sample, axis=0)[len(sample) // 2] * sides.means
    vectors = np.empty_like(values)

    def fill(part: slice) -> None:
        np.multiply(values[part], scale, out=vectors[part])
        vectors[part] -= centre

    run_blocks(fill, series_blocks(values), threads)
    return Scaled(vectors, scale)


@scan_kernel
def difference(sides: Sides, group: Ints32, n_left: int, out: Floats) -> None:
    """The left side less the right, row by row. Means start from a member, so offsets cancel."""
    values, n_right = sides.values, len(group) - n_left
    origin = values[group[0]]
    for row in range(len(out)):
        out[row] = 0.0 if sides.means else origin[row]
    for place in range(1, len(group)):
        member, sign = values[group[place]], 1.0 if place < n_left else -1.0
        if sides.means:
            weight = sign / (n_left if place < n_left else n_right)
            for row in range(len(out)):
                out[row] += weight * (member[row] - origin[row])
        else:
            for row in range(len(out)):
                out[row] += sign * member[row]


@scan_kernel(forceinline=True)
def similarity(distance: float) -> float:
    """A distance that overflowed is as good as infinite."""
    return 1 / (1 + distance) if distance < np.inf else 0.0
