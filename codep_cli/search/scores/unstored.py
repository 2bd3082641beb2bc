"""Correlations and R² without a matrix of pairs: for a few targets among very many series."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from codep_cli.arrays import Bools, Floats, Floats32, Ints, Ints32
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors.scanning import GrowerRequest
from codep_cli.search.members import BarredPairs, PairMask, with_mirrors
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.measure import Extremes, Measure
from codep_cli.search.scores.pearson import correlations
from codep_cli.search.scores.products import lazy_products
from codep_cli.search.scores.regression import shares_explained
from codep_cli.series.standardise import average_ranks, unit_vectors

_SERIES_AT_ONCE = 256


class Unstored(Measure):
    """Scores groups from their series. Its bounds are the scores themselves."""

    floors_pay = False

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        threads, self._query = resources.threads, query
        units = unit_vectors(
            average_ranks(values, threads) if query.traits.on_ranks else values, threads
        )
        self.vectors = with_mirrors(units) if query.signed else units
        self._products, count = lazy_products(self.vectors, resources), len(self.vectors)
        self.pairs, self.own = np.empty((count, 0), np.float32), np.ones(count, np.float32)
        self.varies = np.asarray(self.vectors.any(axis=1))
        self.series = query.members.series(np.arange(count, dtype=np.int32))
        self.barred = BarredPairs(None, (), count // query.members.per_series)

    def exclude_by(self, excluded: PairMask | None) -> None:
        self.barred = replace(self.barred, excluded=excluded)

    def exclude(self, some: Ints, others: Ints) -> None:
        """With every other member of their series."""
        both = np.unique(self.series[some]), np.unique(self.series[others])
        self.barred = replace(self.barred, sets=(*self.barred.sets, both))

    def barred_series(self, members: Ints32) -> tuple[Bools, Ints]:
        """A row of the series that may not join, for each of theirs; and which row each has."""
        series, rows = np.unique(self.series[members], return_inverse=True)
        barred = self.barred(series)
        barred[np.arange(len(series)), series] = True
        return barred, rows

    def are_barred(self, some: Ints32, others: Ints32) -> Bools:
        found, order = ~(self.varies[some] & self.varies[others]), np.argsort(some)
        firsts = np.unique(self.series[some[order]], return_index=True)[1]
        for part in np.split(order, firsts[_SERIES_AT_ONCE::_SERIES_AT_ONCE]):
            barred, rows = self.barred_series(some[part])
            found[part] |= barred[rows, self.series[others[part]]]
        return found

    def score(self, groups: Ints32, shape: Shape) -> Floats:
        if self._query.traits.predicts:
            return shares_explained(self._products, groups)
        return correlations(self._products, groups, shape.left)

    def forget_products(self) -> None:
        self._products = self._products.without_memo()

    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        scores = self.score(nodes, shape)
        for some, others in combinations(nodes.T, 2):
            scores[self.are_barred(some, others)] = np.nan
        return np.fmax(scores, -np.inf), scores

    def lower_bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> Floats:
        return np.fmax(self.score(nodes, shape), -np.inf)

    def affinity(self, series: Ints32) -> Floats32:
        nearness = (self.vectors[series] @ self.vectors.T).astype(np.float32)
        barred, rows = self.barred_series(series)
        lags = self._query.members.lags(np.arange(self.n_series))
        can_join = self.varies & np.isin(lags, self._query.lags or [0])
        nearness[barred[rows][:, self.series] | ~can_join | ~self.varies[series, None]] = np.nan
        return np.abs(nearness) if self._query.traits.predicts else nearness

    def promise(self, prefixes: Ints32, shape: Shape) -> Floats:
        return sum(self.affinity(members).astype(float) for members in prefixes.T)  # type: ignore[return-value]

    def grower(self, request: GrowerRequest) -> None:
        """`TileWalk` serves in place of one."""
