"""The order of a search: shape by shape, each with its scouting and then its exhaustive pass."""

from functools import partial

import numpy as np

from codep_cli.search.collectors import BestCollector
from codep_cli.search.intake import Intake, OverflowOfResults, Stopped, Watch
from codep_cli.search.passes import plan_blocks, run_on_threads
from codep_cli.search.problem import Problem
from codep_cli.search.scouting import climb, flood
from codep_cli.search.seeds import falling_floors, seed_groups
from codep_cli.search.shapes import Shape
from codep_cli.search.tolerances import SCORE_SLACK
from codep_cli.search.walks import Cut

__all__ = ["OverflowOfResults", "Search", "Watch"]

_CLIMBING_SEEDS = 64


class Search:
    def __init__(self, problem: Problem, watch: Watch) -> None:
        self.problem, self._intake = problem, Intake(problem, watch)
        self.results, self.tally = self._intake.results, self._intake.tally
        self.complete = True
        self.strategies: set[str] = set()

    def run(self) -> "Search":
        try:
            for shape in self.problem.shapes:
                if isinstance(self.results, BestCollector):
                    self._find_best(shape, self.results)
                else:
                    if self._intake.watch.on_found:
                        flood(self._intake, shape)
                    self._pass(shape, self._intake.cut(shape))
        except Stopped:
            self.complete = False
        return self

    def _find_best(self, shape: Shape, best: BestCollector) -> None:
        """Lower a floor until the k-th best score is known to lie above it."""
        problem, intake = self.problem, self._intake
        if best.bar(shape.size) > problem.query.score_range[1]:
            return
        seeds, share = seed_groups(problem.measure, shape, problem.roots)
        scores = problem.measure.score(seeds, shape)
        seeds = seeds[np.argsort(-scores)]
        intake.offer(seeds, shape, intake.cut(shape))
        for floor in falling_floors(scores, (problem.query.top_k or 0) * share):
            cut = intake.cut(shape, floor)
            climb(intake, best, shape, seeds[:_CLIMBING_SEEDS], cut)
            self._pass(shape, cut)
            best.settle()
            if intake.cut(shape)() >= floor - SCORE_SLACK:
                return

    def _pass(self, shape: Shape, cut: Cut) -> None:
        walk = self.problem.walk(shape, cut())
        self.strategies.add(walk.name)
        blocks = plan_blocks(walk, cut, self._intake)
        run_on_threads(walk, blocks, cut, self._intake, partial(self._show_progress, shape))

    def _show_progress(self, shape: Shape, share: float) -> None:
        """Only the largest shapes count: each smaller one costs a small part of the next."""
        shapes = self.problem.shapes
        largest = [other for other in shapes if other.size == shapes[-1].size]
        if shape in largest:
            self._intake.watch.progress((largest.index(shape) + share) / len(largest))
