"""`search`: runs a query shape by shape, each with a local search and then an exhaustive pass."""

import math
from dataclasses import replace

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.errors import UsageError
from codep_cli.jit import working_seconds
from codep_cli.messages import warn
from codep_cli.runtime.timing import SlowJobWarner
from codep_cli.search.collecting import (
    BestCollector,
    CandidateSink,
    FullCollector,
    PerTargetCollector,
    SearchControl,
    SortedRecords,
    Stopped,
)
from codep_cli.search.journal import Journal, SavedPass
from codep_cli.search.local_search import (
    climb,
    collect_reachable,
    falling_floors,
    seed_each_root,
    seed_groups,
)
from codep_cli.search.members import PairMask
from codep_cli.search.passes import Block, Frontier, Pass, Runner, ThreadRunner, first_blocks
from codep_cli.search.problem import PassKey, Problem, SearchContext
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import Records
from codep_cli.search.remote import RemoteRunner, WorkerSpec
from codep_cli.search.selection import Selection
from codep_cli.search.tolerances import SCORE_SLACK
from codep_cli.search.walks import PAIRWISE, Tally

_CLIMBING_SEEDS = 64
_PROBED = 16  # one root in so many is walked to try a floor
_LONG_PASS = 2e7  # groups
_COST_PER_MEMBER = 10  # how many times as long one more member takes, as a low guess
_ADVICE = (
    "A smaller --pattern, a higher --tau or a --target makes it shorter; --scheduler shares it "
    "among machines, and with --checkpoint it can be stopped and resumed."
)


def search(
    values: Floats,
    query: Query,
    context: SearchContext,
    control: SearchControl,
    *,
    targets: Ints32 | None = None,
    excluded: PairMask | None = None,
) -> "Search":
    """Find the results of a query among series × rows without gaps.

    Every result holds one of the `targets`, and no pair that is `excluded`.
    """
    with context.stopwatch.stage(PAIRWISE):
        problem = Problem.of(values, query, context, targets, excluded)
        if control.on_prepared:
            control.on_prepared(problem)
    return (SelectiveSearch if query.selects else Search)(problem, control).run()


class Search:
    """Runs a query shape by shape, and holds its results and its counts."""

    def __init__(self, problem: Problem, control: SearchControl) -> None:
        self.problem, self._sink = problem, CandidateSink(problem, control)
        sink = self._sink
        self.results: BestCollector | FullCollector | SortedRecords = sink.results
        self.tally = sink.tally
        self.complete = True
        self.strategies: set[str] = set()
        self._runner: Runner = ThreadRunner(sink)
        checkpoint = control.backend.checkpoint
        self._journal = Journal(checkpoint, sink, self.strategies) if checkpoint else None
        self._slow_job = SlowJobWarner(_ADVICE, sink.elapsed)

    def run(self) -> "Search":
        """Search to the end or to the time limit, here or on the backend's cluster."""
        with self._sink.control.backend.worker_pool(WorkerSpec.of(self.problem)) as pool:
            self._runner = RemoteRunner(self._sink, pool) if pool else self._runner
            self._search_shapes()
        return self

    def offer_known(self, results: Records) -> None:
        """Results that are known before the search runs, and raise its threshold."""
        self._sink.results.add(results)

    def _search_shapes(self) -> None:
        journal = self._journal
        try:
            for shape in self.problem.shapes:
                if journal and shape in journal.finished:
                    journal.recall(shape)
                elif isinstance(self.results, BestCollector):
                    self._find_best(shape, self.results)
                elif not self._resume(shape):
                    # What local search has reported is held in memory only, and cannot be resumed.
                    if self._sink.control.on_found and not journal:
                        collect_reachable(self._sink, shape)
                    self._pass(shape)
        except Stopped:
            self.complete = False
        if journal and self.complete:
            journal.save(None)

    def _find_best(self, shape: Shape, best: BestCollector) -> None:
        """Lower a floor until the k-th best score is known to lie above it."""
        problem, sink = self.problem, self._sink
        tried = math.inf
        if isinstance(best, PerTargetCollector):
            if not self._resume(shape):
                seed_each_root(sink, best, shape)
                self._pass(shape, usual=float(np.median(best.bars_of(problem.roots, shape.size))))
            return
        if resumed := self._resume(shape):
            tried = resumed.floor
            if self._has_all_above(tried, shape, best):
                return
        if best.bar(shape.size) > problem.query.merit_range[1]:
            return
        seeds, share = seed_groups(problem.measure, shape, problem.roots)
        scores = problem.measure.merit(seeds, shape)
        seeds = seeds[np.argsort(-scores)]
        sink.offer(seeds, shape, sink.cut(shape))
        rank = (problem.query.top_k or 0) * share
        floors = falling_floors(scores, rank) if problem.measure.floors_pay else [-math.inf]
        floors = [floor for floor in floors if floor < tried]
        again, cost, stride = bool(resumed), 0, 1
        while floors:
            floor, before = floors[0], self.tally.lookups
            climb(sink, best, shape, seeds[:_CLIMBING_SEEDS], sink.cut(shape, floor))
            if self._may_fill(shape, floor, best):
                self._pass(shape, floor, again=again)
                if self._has_all_above(floor, shape, best):
                    return
                again = True
            # Where a lower floor costs little more, the passes on the way down are wasted.
            earlier, cost = cost, self.tally.lookups - before
            stride = 2 * stride if cost < 2 * earlier else 1
            floors = floors[min(stride, max(1, len(floors) - 1)) :]

    def _may_fill(self, shape: Shape, floor: float, best: BestCollector) -> bool:
        """Whether a pass at this floor is likely to be the last, by one over some of its roots.

        Seeds tell little of where constrained results lie, and a pass that falls short is wasted.
        """
        problem, sink = self.problem, self._sink
        is_long = len(problem.roots) * problem.measure.n_series ** (shape.size - 1) > _LONG_PASS
        is_guess = problem.query.constrained and not self._has_all_above(floor, shape, best)
        if not (is_guess and is_long and len(problem.roots) >= 8 * _PROBED) or sink.is_late():
            return True
        cut, before = sink.cut(shape, floor), sink.n_collected
        walk = problem.walk(shape, cut())
        frontier = Frontier(first_blocks(walk, cut(), _PROBED * _PROBED)[::_PROBED])
        key, skipped = PassKey(shape, cut(), walk.setting), frontier.done
        probe = Pass(walk, key, cut, lambda share: self._report(share - skipped))
        self._announce(shape, again=False)
        while frontier and not sink.is_late():
            ThreadRunner(sink).advance(probe, frontier, sink.is_late)
        expected = _PROBED * (sink.n_collected - before)
        return expected >= (problem.query.top_k or 0) or self._has_all_above(floor, shape, best)

    def _has_all_above(self, floor: float, shape: Shape, best: BestCollector) -> bool:
        best.settle()
        return self._sink.cut(shape)() >= floor - SCORE_SLACK

    def _pass(
        self,
        shape: Shape,
        floor: float = -math.inf,
        *,
        again: bool = False,
        usual: float = -math.inf,
    ) -> None:
        cut = self._sink.cut(shape, floor)
        first = cut()
        walk = self.problem.walk(shape, first, usual_cut=usual)
        current = Pass(walk, PassKey(shape, first, walk.setting), cut, self._report)
        self._finish(current, floor, self._runner.plan(current), again=again)

    def _resume(self, shape: Shape) -> SavedPass | None:
        """Finish the checkpoint's pass, if it is one over this shape and can be finished here."""
        journal = self._journal
        if not (journal and (saved := journal.bookmark)):
            return None
        journal.bookmark, cut = None, self._sink.cut(shape, saved.floor)
        current = Pass(self.problem.walk(*saved.pass_key), saved.pass_key, cut, self._report)
        fits = self._runner.digest(current) == saved.digest
        if fits or isinstance(self.results, BestCollector):
            journal.recall(shape)
        if fits:
            self._finish(current, saved.floor, saved.blocks, again=False)
            return saved
        journal.forget(shape)
        warn(
            f"{journal.checkpoint.path} was saved with other rounding or another --strategy, so "
            f"the step for pattern {shape} starts again. The earlier steps are kept."
        )
        return None

    def _finish(self, current: Pass, floor: float, blocks: list[Block], *, again: bool) -> None:
        frontier, journal, sink = Frontier(blocks), self._journal, self._sink
        self.strategies.add(current.walk.name)
        self._announce(current.walk.shape, again=again)
        self._report(frontier.done)

        def must_stop() -> bool:
            """Not before a turn has ended, so that every run of a checkpoint gets somewhere."""
            return frontier.turns > 0 and sink.is_late()

        def must_save() -> bool:
            return journal is not None and (journal.checkpoint.is_due() or must_stop())

        while frontier:
            self._runner.advance(current, frontier, must_save)
            if journal and frontier and must_save():
                stopping, digest = must_stop(), self._runner.digest(current)
                journal.save(SavedPass(current.pass_key, floor, digest, frontier.blocks()))
                if stopping:
                    raise Stopped

    def _announce(self, shape: Shape, *, again: bool) -> None:
        """No pass tells how long the next will take, so each has an estimate of its own."""
        shapes = self.problem.shapes
        step = f"pattern {shape} (step {shapes.index(shape) + 1} of {len(shapes)})"
        self._sink.control.announce(f"Searching {step}{' at a lower score' * again}")
        more = shapes[-1].size - shape.size
        self._slow_job.begin(f"the search of {step}", _COST_PER_MEMBER**more - 1)

    def _report(self, share: float) -> None:
        self._sink.control.progress(share)
        self._slow_job(share)


class SelectiveSearch(Search):
    """Goes down the ranking for `--distinct` and `--max-per-series`, a search at a time.

    Each search leaves out what the results so far have barred, and so starts where the last ended.
    """

    def __init__(self, problem: Problem, control: SearchControl) -> None:
        self.problem, self._control, self.tally = problem, control, Tally()
        self.complete, self.strategies = True, set()

    def run(self) -> "Search":
        control, began = self._control, working_seconds()
        selection = Selection(self.problem, control.backend.checkpoint)
        while self.complete and (problem := selection.next_problem()):
            left = control.time_limit - (working_seconds() - began)
            found = Search(problem, replace(control, time_limit=left, max_results=math.inf)).run()
            self.tally.add(found.tally)
            self.strategies |= found.strategies
            self.complete = found.complete
            selection.take(next(found.results.batches(len(found.results) + 1)), self.complete)
            if len(selection.kept) > control.max_results:
                raise UsageError("This query has more results than --max-results. Give --top-k.")
        self.results = SortedRecords(selection.records())
        return self
