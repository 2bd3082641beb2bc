"""Estimate how many results a threshold gives, by walking a random part of the search."""

import math
from collections.abc import Callable

import numpy as np

from codep_cli.arrays import Ints32
from codep_cli.search.shapes import Shape
from codep_cli.search.walks import Tally, Walk, expand

_NODES = 2048  # expanded on each level
_GROUPS = 8192  # scored on each level


def take_census(
    walks: list[Walk], cut: float, count_results: Callable[[Ints32, Shape], int], seed: int
) -> float:
    """Thin each level of each walk at random, and weight what is left to make up for it."""
    random, total = np.random.default_rng(seed), 0.0
    for walk in walks:
        level = _Sample(_NODES, 1.0, random)
        level.add(walk.roots)
        while level.batches:
            nodes, weight = np.concatenate(level.batches), level.weight
            level, leaves = _Sample(_NODES, weight, random), _Sample(_GROUPS, weight, random)
            for step in expand(walk, nodes, cut, Tally()):
                level.add(step.nodes)
                leaves.add(step.groups)
            if leaves.batches:
                total += leaves.weight * count_results(np.concatenate(leaves.batches), walk.shape)
    return total


def two_figures(count: float) -> int:
    return int(round(count, 1 - int(math.log10(max(count, 10)))))


class _Sample:
    """An even sample of the rows offered: whenever it is too large, half of it is dropped."""

    def __init__(self, most: int, weight: float, random: np.random.Generator) -> None:
        self._most, self._random, self._share = most, random, 1.0
        self.weight = weight
        self.batches: list[Ints32] = []

    def add(self, rows: Ints32) -> None:
        rows = self._thinned(rows, self._share)
        if len(rows):
            self.batches.append(rows)
        while sum(map(len, self.batches)) > self._most:
            self.batches = [self._thinned(np.concatenate(self.batches), 0.5)]
            self._share, self.weight = self._share / 2, self.weight * 2

    def _thinned(self, rows: Ints32, share: float) -> Ints32:
        count = self._random.binomial(len(rows), share)
        return rows[np.sort(self._random.choice(len(rows), count, replace=False))]
