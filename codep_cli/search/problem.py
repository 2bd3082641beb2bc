"""A query on one set of series, with all that its passes share."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.runtime.checkpoint import fingerprint
from codep_cli.runtime.paging import bands
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.search.anchor_walk import AnchorWalk
from codep_cli.search.anchors.jumps import JUMPS_FROM, LEAST_JUMP, JumpWalk
from codep_cli.search.anchors.quadratic_grower import QuadraticGrower
from codep_cli.search.anchors.scanning import Grower, GrowerRequest, Order
from codep_cli.search.anchors.tiles import Sides, TileWalk
from codep_cli.search.cluster_walk import ClusterTree, ClusterWalk, build_tree
from codep_cli.search.members import PairMask
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.measure import Measure, ProductMeasure, needs_pairs, prepare_measure
from codep_cli.search.scores.unstored import Unstored
from codep_cli.search.scoring import BoundFilter, ExactScorer, Roles
from codep_cli.search.tolerances import SCORE_SLACK
from codep_cli.search.walks import (
    CLUSTERING,
    WALK_VERSION,
    Walk,
    WalkSetting,
    estimate_result_count,
)

_BRIEF = 16  # scans for each root, which is less than choosing another walk would take
_SCANS_WITH_PARTS = 2  # what one costs with the bounds on its prefix's parts


class SearchContext(NamedTuple):
    """How to search. None of it changes the answer."""

    resources: Resources
    stopwatch: Stopwatch
    strategy: str = "auto"
    seed: int = 0


class PassKey(NamedTuple):
    """What fixes a pass's walk, so that another process can take blocks of the same one."""

    shape: Shape
    cut: float  # when the pass began
    setting: WalkSetting


class Inputs(NamedTuple):
    """The series of a search, and the limits that name some of them."""

    values: Floats
    targets: Ints32 | None
    excluded: PairMask | None
    left_only: Ints | None = None  # series that may not be on the right


class Problem:
    """A query on one set of series: its measure, filter and scorer, and each shape's walk."""

    def __init__(
        self, measure: Measure, query: Query, inputs: Inputs, context: SearchContext
    ) -> None:
        self.measure, self.query, self.inputs, self.context = measure, query, inputs, context
        self.targets = targets = inputs.targets
        self.targeted = targets is not None
        self.rooted = self.targeted or query.directed  # whether a group's first member has a role
        self.n_series = measure.n_series // query.members.per_series
        series = np.arange(self.n_series, dtype=np.int32) if targets is None else targets
        self.roots = query.members.first_of(series)  # the members that can come first
        self.shapes = query.shapes(self.n_series, self.targeted)
        self.roles = self._roles()
        self.scorer = ExactScorer(measure, query, targets, self.roles)
        self.bound_filter = BoundFilter(measure, query, measure.singles)
        self._clusters: tuple[ClusterTree, BoundFilter] | None = None
        self._digests: dict[tuple[str, WalkSetting], str] = {}

    @classmethod
    def of(
        cls,
        values: Floats,
        query: Query,
        context: SearchContext,
        targets: Ints32 | None,
        excluded: PairMask | None,
    ) -> "Problem":
        """With its pairwise values computed."""
        return cls.prepared(Inputs(values, targets, excluded), query, context)

    @classmethod
    def prepared(
        cls, inputs: Inputs, query: Query, context: SearchContext, stores_pairs: bool | None = None
    ) -> "Problem":
        values, targets, excluded, _ = inputs
        if stores_pairs is None:
            stores_pairs = needs_pairs(query, len(values), targets, context.strategy)
        measure = prepare_measure(
            values, query, excluded, context.resources, stores_pairs=stores_pairs
        )
        return cls(measure, query, inputs, context)

    @property
    def n_candidates(self) -> int:
        return self.query.n_groups(self.n_series, len(self.roots) if self.targeted else None)

    def _roles(self) -> Roles | None:
        query, left_only = self.query, self.inputs.left_only
        if not query.lags and left_only is None:
            return None
        everyone = np.arange(self.measure.n_series)
        lags = query.members.lags(everyone)
        right = np.isin(lags, query.lags or [0])
        if left_only is not None:
            right &= ~np.isin(query.members.series(everyone), left_only)
        return Roles(lags == 0, right)

    def asking(self, **changes: Any) -> "Problem":
        """With another threshold or count, on the measure as it stands now."""
        return Problem(self.measure, replace(self.query, **changes), self.inputs, self.context)

    def walk(
        self,
        shape: Shape,
        cut: float,
        setting: WalkSetting | None = None,
        usual_cut: float = -np.inf,
    ) -> Walk:
        """By anchors wherever the measure has that path, unless clusters were asked for.

        Given an earlier walk's setting, it is that very walk, whatever was searched in between.
        """
        if isinstance(measure := self.measure, Unstored):
            rights = np.flatnonzero(measure.varies & (self.roles.right if self.roles else True))
            lefts = self.roots[measure.varies[self.roots]]
            sides = Sides(
                measure.vectors,
                measure.series,
                lefts,
                rights.astype(np.int32),
                measure.barred_series,
            )
            return TileWalk(sides, self.query, shape)
        if self.context.strategy != "clusters":
            # The first member of a set can have any lag.
            every = self.query.lags and not self.rooted
            roots = np.arange(self.measure.n_series, dtype=np.int32) if every else self.roots
            by_jump = self._jump_walk(shape)
            jump_cost = by_jump.cost(cut) if by_jump and not setting else np.inf
            if by_jump and (setting.right_first if setting else jump_cost < _BRIEF * len(roots)):
                return by_jump
            grower = self.measure.grower(GrowerRequest(shape, cut, len(roots), setting, usual_cut))
            if by_jump and not setting and jump_cost < self._cost_of(grower, cut):
                return by_jump
            if grower:
                order = Order.FROM_TARGET if self.rooted else Order.CANONICAL
                return AnchorWalk(grower, self.bound_filter, shape, roots, order, self.roles)
        if self._clusters is None:
            with self.context.stopwatch.stage(CLUSTERING):
                tree, extremes = build_tree(self.measure, self.context.seed, self.context.resources)
            self._clusters = tree, BoundFilter(self.measure, self.query, extremes)
        return ClusterWalk(*self._clusters, shape, self.roots if self.rooted else None)

    def _jump_walk(self, shape: Shape) -> JumpWalk | None:
        query, measure, jump = self.query, self.measure, self.query.min_jump or 0
        suits = query.traits.takes_signs and shape.left == 1 < shape.right and not query.per_target
        pays = jump > LEAST_JUMP and measure.n_series**shape.size > JUMPS_FROM
        if not (suits and pays and isinstance(measure, ProductMeasure)):
            return None
        return JumpWalk(measure.spaces.plain, shape, self.roots, jump)

    def _cost_of(self, grower: Grower | None, cut: float) -> float:
        """In scans of a row, as `JumpWalk.cost` is."""
        if not isinstance(grower, QuadraticGrower):
            return np.inf
        return _SCANS_WITH_PARTS * grower.cost(cut, len(self.roots))

    def digest(self, walk: Walk) -> str:
        """Where two processes' digests agree, each block holds the same groups in both."""
        key = walk.name, walk.setting
        if key not in self._digests:
            self._digests[key] = fingerprint(
                WALK_VERSION, walk.name, *map(_sums, walk.digest_arrays)
            )
        return self._digests[key]

    def estimate_count(self, seed: int = 0) -> float:
        """An estimate of how many results the query's threshold gives."""
        cut = float(self.query.merit_of(self.query.tau or 0.0)) - SCORE_SLACK

        def count_results(groups: Ints32, shape: Shape) -> int:
            hopeful = self.bound_filter.survivors(groups, shape, cut)[0]
            return len(self.scorer.passing(hopeful, shape, cut)[0])

        walks = [self.walk(shape, cut) for shape in self.shapes]
        return estimate_result_count(walks, cut, count_results, seed)


def _sums(array: NDArray[Any]) -> NDArray[np.uint32]:
    """Of each row's bits, which takes a fraction of the time that hashing them would."""
    bits = array.view(np.uint32).reshape(len(array), -1)
    return np.concatenate([bits[band].sum(1, np.uint32) for band in bands(array)])
