"""Shapes of groups. A batch of groups is an array with a row of members each, left side first."""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints, Ints32

_PARTS_AT_ONCE = 1 << 17


class Shape(NamedTuple):
    """How many members each side has. A one-sided measure has none on the right."""

    left: int
    right: int

    @property
    def size(self) -> int:
        return self.left + self.right

    def n_groups(self, n_series: int, n_targets: int | None) -> int:
        """How many groups of this shape there are."""
        if n_targets is None:
            sides = comb(n_series, self.left) * comb(max(n_series - self.left, 0), self.right)
            return sides // 2 if self.left == self.right else sides
        if self.right > 1:
            return n_targets * comb(n_series - 1, self.right)
        return comb(n_series, self.size) - comb(n_series - n_targets, self.size)


def best_part(
    value: Callable[[Ints32, Shape], Floats], groups: Ints32, shape: Shape, *, whole: bool = False
) -> Floats:
    """Each group's highest `value` among its sub-combinations; NaN if none has one.

    With `whole`, the group counts as one of them.
    """
    best = np.full(len(groups), np.nan)
    for part, columns in _parts(shape):
        if part == shape and not whole:
            continue
        step = max(1, _PARTS_AT_ONCE // len(columns))
        for start in range(0, len(groups), step):
            members = groups[start : start + step].take(columns, axis=1)
            values = value(members.reshape(-1, part.size), part).reshape(-1, len(columns))
            so_far = best[start : start + step]
            for column in values.T:
                np.fmax(so_far, column, out=so_far)
    return best


@cache
def _parts(shape: Shape) -> list[tuple[Shape, Ints]]:
    """Each shape within this one, with the columns of every way to pick it."""
    lefts, rights = range(shape.left), range(shape.left, shape.size)
    return [
        (
            Shape(left, right),
            np.array(
                [x + y for x in combinations(lefts, left) for y in combinations(rights, right)]
            ),
        )
        for left in range(1, shape.left + 1)
        for right in range(min(1, shape.right), shape.right + 1)
        if left + right >= 2
    ]
