"""Passes on a Dask cluster. Workers find the groups; scoring and collecting them happens here."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import working_seconds
from codep_cli.runtime.paging import threads_for
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.spilling import joined
from codep_cli.runtime.timing import Stopwatch
from codep_cli.runtime.workers import WorkerPool
from codep_cli.search.collecting import CandidateSink, PerTargetCollector, SearchControl
from codep_cli.search.passes import Block, Frontier, Pass, TurnOutcome, first_blocks, take_turn
from codep_cli.search.problem import Inputs, PassKey, Problem, SearchContext
from codep_cli.search.query import Query
from codep_cli.search.records import rows_of
from codep_cli.search.scores.unstored import Unstored
from codep_cli.search.walks import Tally, Walk

_BLOCKS_PER_PLACE = 16
_MOST_FOUND = 200_000  # results, at which a turn ends early


@dataclass(frozen=True)
class WorkerSpec:
    """What goes to each worker, once."""

    inputs: Inputs
    query: Query
    strategy: str
    seed: int
    stores_pairs: bool

    @classmethod
    def of(cls, problem: Problem) -> "WorkerSpec":
        context, stores_pairs = problem.context, not isinstance(problem.measure, Unstored)
        return cls(problem.inputs, problem.query, context.strategy, context.seed, stores_pairs)

    def __call__(self, resources: Resources) -> "_Site":
        context = SearchContext(resources, Stopwatch(), self.strategy, self.seed)
        return _Site(Problem.prepared(self.inputs, self.query, context, self.stores_pairs))


class _Turn(NamedTuple):
    pass_key: PassKey
    digest: str
    blocks: list[Block]
    cut: float  # as high as all the results so far have raised it
    seconds: float
    lasts: Floats | None  # as a `PerTargetCollector` has them


class _Report(NamedTuple):
    found: Ints32
    rest: TurnOutcome
    tally: Tally
    seconds: float


class RemoteRunner:
    """Runs the blocks of a pass on Dask workers."""

    def __init__(self, sink: CandidateSink, worker_pool: WorkerPool) -> None:
        self._sink, self._worker_pool = sink, worker_pool
        self._digests: dict[PassKey, str] = {}
        self._seconds = self._share = 0.0  # of this pass's turns so far

    def plan(self, current: Pass) -> list[Block]:
        """Only roots, which mean the same on a processor of any kind."""
        self._seconds = self._share = 0.0
        return first_blocks(
            current.walk, current.cut(), _BLOCKS_PER_PLACE * self._worker_pool.places
        )

    def digest(self, current: Pass) -> str:
        if current.pass_key not in self._digests:
            self._digests[current.pass_key] = self._worker_pool.ask(_Site.digest, current.pass_key)
        return self._digests[current.pass_key]

    def advance(self, current: Pass, frontier: Frontier, pause: Callable[[], bool]) -> None:
        worker_pool, digest = self._worker_pool, self.digest(current)
        while frontier:
            while frontier.waiting and worker_pool.has_room():
                share = worker_pool.turn_seconds * self._share / (self._seconds or 1)
                taken = frontier.take(share, worker_pool.places)
                results, seconds = self._sink.results, worker_pool.turn_seconds
                lasts = results.lasts if isinstance(results, PerTargetCollector) else None
                turn = _Turn(current.pass_key, digest, taken, current.cut(), seconds, lasts)
                worker_pool.submit(_Site.take_turn, turn)
            for turn, worker, report in worker_pool.outcomes():
                if report is False:
                    worker_pool.dismiss(
                        worker,
                        f"The worker at {worker} rounds differently from the others (another "
                        "processor or BLAS), so it could miss or repeat results.",
                    )
                if report:
                    self._accept(current, turn, report)
                frontier.settle(
                    turn.blocks,
                    report.rest if report else TurnOutcome(turn.blocks, 0),
                    worker_pool.places,
                )
            current.progress(frontier.done)
            if frontier:
                self._sink.check()
            if pause():
                return

    def _accept(self, current: Pass, turn: _Turn, report: _Report) -> None:
        """Scored again here, so that no digit depends on which machine found a group."""
        sink, shape = self._sink, current.walk.shape
        self._seconds += report.seconds
        self._share += report.rest.finished
        sink.tally.add(report.tally)
        found = report.found[sink.are_new(report.found, shape)]
        sink.collect(found, sink.problem.measure.merit(found, shape), shape)


class _Site:
    """A worker's side. Any of its threads may call it."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._lock = problem, threading.Lock()
        self._open: tuple[PassKey, Walk, str] | None = None
        pairs, resources = problem.measure.pairs, problem.context.resources
        self._seats = threading.Semaphore(threads_for(pairs, resources))

    def digest(self, pass_key: PassKey) -> str:
        return self._walk(pass_key)[1]

    def take_turn(self, turn: _Turn) -> _Report | bool:
        """False if the blocks would mean something else here."""
        walk, digest = self._walk(turn.pass_key)
        if digest != turn.digest:
            return False
        sink = CandidateSink(self._problem, SearchControl())
        own = sink.cut(walk.shape)
        if isinstance(sink.results, PerTargetCollector) and turn.lasts is not None:
            sink.results.lasts = turn.lasts
        with self._seats:
            began = working_seconds()
            rest = take_turn(
                walk,
                turn.blocks,
                lambda: max(turn.cut, own()),
                sink,
                lambda: working_seconds() - began > turn.seconds or sink.n_collected > _MOST_FOUND,
            )
        records = joined(list(sink.results.batches(_MOST_FOUND)))
        sink.tally.accepted -= sink.n_collected  # they count where they are finally collected
        found = rows_of(records, walk.shape, self._problem.query.pattern)[1]
        return _Report(found, rest, sink.tally, working_seconds() - began)

    def _walk(self, pass_key: PassKey) -> tuple[Walk, str]:
        with self._lock:
            if self._open is None or self._open[0] != pass_key:
                self._open = None  # its matrices go before the next are made
                walk = self._problem.walk(*pass_key)
                self._open = pass_key, walk, self._problem.digest(walk)
            return self._open[1:]
