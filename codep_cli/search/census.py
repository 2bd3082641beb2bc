"""Estimate how many results a threshold gives, by walking a random part of the search."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.search.shapes import Shape
from codep_cli.search.walks import Tally, Walk, expand

_NODES = 2048  # expanded on each level
_GROUPS = 8192  # scored on each level


class Census(NamedTuple):
    scores: Floats
    weights: Floats  # how many results each score stands for

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def threshold_for(self, count: float) -> float:
        """The score that about `count` results reach, or the best seen if that is too fine."""
        order = np.argsort(-self.scores)
        place = np.searchsorted(self.weights[order].cumsum(), count)
        return float(self.scores[order[min(max(int(place), 16), len(order) - 1)]])


def take_census(
    walks: list[Walk], cut: float, result_scores: Callable[[Ints32, Shape], Floats], seed: int
) -> Census:
    """Thin each level of each walk at random, and weight what is left to make up for it."""
    random = np.random.default_rng(seed)
    scores, weights = [np.empty(0)], [np.empty(0)]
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
                scores.append(result_scores(np.concatenate(leaves.batches), walk.shape))
                weights.append(np.full(len(scores[-1]), leaves.weight))
    return Census(np.concatenate(scores), np.concatenate(weights))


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
