"""What a measure gives the search."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Floats32, Ints, Ints32
from codep_cli.runtime.blocks import map_blocks, spans
from codep_cli.runtime.paging import fetch_rows, square_bytes
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors.scanning import THREAD_BYTES, Grower, GrowerRequest, scan_bytes
from codep_cli.search.anchors.spaces import Spaces, bar_pairs
from codep_cli.search.members import PairMask
from codep_cli.search.query import Query, Shape
from codep_cli.search.scores.products import Products, lazy_products
from codep_cli.series.standardise import is_constant, series_blocks, unit_vectors

UNSTORED_FROM = 12_000  # members, whose pairs would take over 500 MB
_MOST_UNSTORED_TARGETS = 128


class Extremes(NamedTuple):
    """The least and greatest pairwise value between two nodes, and a node's own values.

    A node is a series or a cluster. NaN marks nodes that have no pair of members that may meet.
    """

    low: Floats32
    high: Floats32
    own_low: Floats32
    own_high: Floats32


class Measure(ABC):
    """One measure on one set of series.

    `pairs` is a float32 value per pair, used only to filter. It is NaN on the diagonal and for
    barred pairs: NaN fails every comparison, so no scan needs a separate test for either.
    """

    pairs: Floats32
    own: Floats32  # what the diagonal would hold
    floors_pay = True  # whether a pass at a high threshold is much cheaper than one at a low
    only_grows = False  # whether no further member can lower a score

    @abstractmethod
    def __init__(self, values: Floats, query: Query, resources: Resources) -> None: ...

    @abstractmethod
    def score(self, groups: Ints32, shape: Shape) -> Floats:
        """Exact scores, which depend on nothing but the members. NaN where there is none."""

    def merit(self, groups: Ints32, shape: Shape) -> Floats:
        """What the search ranks and cuts by: the score, unless that keeps too few digits."""
        return self.score(groups, shape)

    def promise(self, prefixes: Ints32, shape: Shape) -> Floats:
        """For each prefix, a value for every last member that is higher where the group is better.

        `shape` is that of the whole group. It only guides guesses. NaN marks barred members.
        """
        groups = np.empty((len(prefixes), self.n_series, shape.size), np.int32)
        groups[:, :, :-1], groups[:, :, -1] = prefixes[:, None], np.arange(self.n_series)
        upper = self.bounds(groups.reshape(-1, shape.size), shape, self.singles)[1]
        return upper.reshape(len(prefixes), self.n_series)

    def exclude(self, some: Ints, others: Ints) -> None:
        """Bar from now on each pair of one of these members with one of those."""
        bar_pairs(self.pairs, some, others)

    def are_barred(self, some: Ints32, others: Ints32) -> Bools:
        """Which of these pairs of members may not be in one group."""
        return np.isnan(self.pairs[some, others])

    def keep_only_scoring(self) -> None:
        """Free the pairwise values that only a search needs."""
        self.pairs = np.empty((self.n_series, 0), np.float32)

    def forget_products(self) -> None:  # noqa: B027
        """Free those that speed up the scoring of many groups."""

    @abstractmethod
    def bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> tuple[Floats, Floats]:
        """Limits on the merit of any group with a member from each node of a row.

        The lower is -inf if such a group might have no score; the upper is NaN if there is no
        such group.
        """

    def lower_bounds(self, nodes: Ints32, shape: Shape, extremes: Extremes) -> Floats:
        return self.bounds(nodes, shape, extremes)[0]

    @abstractmethod
    def affinity(self, series: Ints32) -> Floats32:
        """A new array of how near each of these series is to every other: higher is nearer."""

    @abstractmethod
    def grower(self, request: GrowerRequest) -> Grower | None:
        """The fast path, if there is one."""

    @property
    def n_series(self) -> int:
        return len(self.pairs)

    @property
    def singles(self) -> Extremes:
        return Extremes(self.pairs, self.pairs, self.own, self.own)


class ProductMeasure(Measure):
    """A measure whose pairwise values are the inner products of its series' vectors."""

    def _stand_on(self, spaces: Spaces, products: Products, resources: Resources) -> None:
        self._spaces = spaces
        self._products, self._resources = products, resources
        self.pairs, self.own = spaces.plain.pairs, spaces.plain.squares

    @property
    def spaces(self) -> Spaces:
        return self._spaces

    def exclude(self, some: Ints, others: Ints) -> None:
        self._spaces.exclude(some, others)

    def keep_only_scoring(self) -> None:
        super().keep_only_scoring()
        del self._spaces

    def forget_products(self) -> None:
        self._products = self._products.without_memo()


class CorrelationMatrixMeasure(ProductMeasure):
    """A function of the members' correlations, which no member's sign changes."""

    only_grows = True

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        units = unit_vectors(values, resources.threads)
        spaces = Spaces(units, resources, units=True)
        self._stand_on(spaces, lazy_products(units, resources), resources)

    def affinity(self, series: Ints32) -> Floats32:
        return np.abs(self.pairs[series])


class Refreshable(ProductMeasure):
    """A measure on inner products whose series can change in place, unless it is signed.

    `pairs` and `own` are left for the caller to bring in line with the new `spaces.vectors`. After
    a change that returns False, the measure is of no further use.
    """

    def refresh(self, series: Ints, values: Floats) -> bool:
        """Give some series new values."""
        self._spaces.forget(max(self._spaces.plain.error, self._spaces.usual_error))
        self.forget_products()  # too few would be asked twice
        return self._take(series, values)

    def slide(self, values: Floats, error: float) -> bool:
        """Drop the oldest row for a new one. From now on `pairs` may be off by `error`."""
        products, resources = self._products, self._resources
        self._spaces.forget(error)
        self._products = lazy_products(products.vectors, resources, apart=products.apart)
        parts = series_blocks(values)
        threads = min(resources.threads, len(parts))
        return all(map_blocks(lambda part: self._take(part, values[part]), parts, threads))

    @abstractmethod
    def _take(self, series: Ints | slice, values: Floats) -> bool:
        """Store the vectors of these series."""


def prepare_measure(
    values: Floats,
    query: Query,
    barred: PairMask | None,
    resources: Resources,
    *,
    stores_pairs: bool = True,
) -> Measure:
    """The query's measure, with its pairwise values computed unless it can do without."""
    n_series, copies = len(values), query.members.per_series
    resources = fitted_to_search(resources, values, query)
    members, terms = query.members, query.members.lagged(values)
    if not stores_pairs and query.traits.can_be_unstored:
        from codep_cli.search.scores.unstored import Unstored

        unstored = Unstored(terms, query, resources)
        unstored.exclude_by(barred)
        return unstored
    measure = measure_class(query)(terms, query, resources)
    by_series = measure.pairs.reshape(n_series, copies, n_series, copies).transpose(0, 2, 1, 3)
    by_series[np.arange(n_series), np.arange(n_series)] = np.nan
    if query.lags:
        everyone = np.arange(measure.n_series)
        measure.exclude(np.flatnonzero(is_constant(terms).repeat(members.n_signs)), everyone)
        if query.lags[0] and (query.pattern.left == 1 or not query.pattern.right):
            by_series[:, :, : members.n_signs, : members.n_signs] = np.nan  # only one is at lag 0
    if barred:
        for part in spans(n_series, 256):
            fetch_rows(measure.pairs, np.arange(copies * part.start, copies * part.stop))
            np.copyto(by_series[part], np.nan, where=barred(part)[:, :, None, None])
    return measure


def needs_pairs(query: Query, n_series: int, targets: Ints32 | None, strategy: str) -> bool:
    """Unless a few targets, with two members at most beside each, are among very many series."""
    is_large = n_series * query.members.per_series >= UNSTORED_FROM
    are_few = targets is not None and len(targets) <= _MOST_UNSTORED_TARGETS
    return not (is_large and are_few and query.pattern.right <= 2 and strategy != "clusters")


def fitted_to_search(resources: Resources, values: Floats, query: Query) -> Resources:
    """With as many threads as leave room for a search of these series, or else a refusal."""
    n_series, n_rows = values.shape
    at_lags = f", each at {len(query.lags):,} --lags," * bool(query.lags)
    job = f"A search of {n_series:,} series by {n_rows:,} rows{at_lags}"
    return resources.fitted(search_bytes(query, n_series, n_rows), THREAD_BYTES, job)


def search_bytes(query: Query, n_series: int, n_rows: int) -> float:
    """The least that a search takes, beside its threads."""
    copies = query.members.per_series
    size = query.traits.n_squares * square_bytes(copies * n_series)
    size += (16 * query.members.n_signs + 8 * bool(query.lags)) * copies * n_series * n_rows
    return size + scan_bytes(copies * n_series, 0)


def measure_class(query: Query) -> type[Measure]:
    module, name = query.traits.scorer.split(":")
    return getattr(import_module(f"codep_cli.search.scores.{module}"), name)
