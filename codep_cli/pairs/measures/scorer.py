"""What every pair measure shares: prepare each series once, then score blocks on shared rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.errors import UsageError
from codep_cli.jit import inlined
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.runtime.blocks import spans
from codep_cli.series.bins import MOST_BINS, bins_for_pairs
from codep_cli.series.row_sets import count_rows
from codep_cli.series.standardise import STRETCH, is_constant
from codep_cli.series.steps import PairSteps, Patches

# Kernels widen with np.int64, since Numba compiles anew for each literal and each integer type.
Whole = int | np.int64

_LONGEST_SIDE = 360  # of a block; near a power of two, it would be slow to mirror


@dataclass(frozen=True)
class ScorerSettings:
    """The options that scorers share."""

    bins: int | None = None  # None lets each pair have its own
    seed: int = 0
    threads: int = 1  # for the preparation
    both_ways: bool = True  # whether a directed measure gives the larger of its two directions


class ListedPairs(NamedTuple):
    """Some wanted pairs one after another, for a kernel."""

    left: Ints  # positions in the table
    right: Ints
    shared: Ints
    places: Ints  # among all the wanted pairs, row by row
    patches: Patches | None  # None spares compiling all that deals with them


class PairBatch(NamedTuple):
    """Series in `left` against series in `right`. Arrays are left × right."""

    left: slice
    right: slice
    shared: Ints32  # the rows that each pair has in common
    wanted: Bools  # a scorer may leave anything in the other cells
    steps: PairSteps | None = None  # given if some pairs have patches
    patched: Bools | np.bool_ = np.False_

    def listed(self, *, plain: bool = True) -> Iterator[ListedPairs]:
        """The wanted pairs: all that are `plain`, then those with patches a few at a time."""
        rows, columns = np.divmod(np.flatnonzero(self.wanted), self.wanted.shape[1])
        left, right = rows + self.left.start, columns + self.right.start
        shared = self.shared[self.wanted].astype(np.int64)
        patched = np.broadcast_to(self.patched, self.wanted.shape)[self.wanted]
        if plain and len(at := np.flatnonzero(~patched)):
            yield ListedPairs(left[at], right[at], shared[at], at, None)
        if self.steps and len(places := np.flatnonzero(patched)):
            for some, patches in self.steps.patches(left[places], right[places]):
                at = places[some]
                yield ListedPairs(left[at], right[at], shared[at], at, patches)

    def spread(self, listed: Floats) -> Floats:
        """One value per wanted pair, laid out left × right."""
        cells = np.full(self.wanted.shape, np.nan)
        cells[self.wanted] = listed
        return cells

    def one_by_one(self, kernel: Callable[..., None], *arguments: Any) -> Floats:
        """A value per wanted pair, which `kernel(listed, values, *arguments)` puts in its place."""
        values = np.empty(np.count_nonzero(self.wanted))
        for listed in self.listed():
            kernel(listed, values, *arguments)
        return values

    def only(self, cells: Bools | np.bool_) -> "PairBatch":
        return self._replace(wanted=self.wanted & cells)


class Sample:
    """Series (one per row of `values`) and where their gaps are."""

    def __init__(self, values: Floats) -> None:
        self.values = np.require(values, np.float64, ["C", "W"])
        self.n_series, self.n_rows = values.shape
        self.present = self.values == self.values
        self.complete = self.present.all(axis=1)
        self.counts = np.full(self.n_series, self.n_rows, np.int32)
        self.counts[~self.complete] = count_rows(self.present[~self.complete])
        self.varied = ~is_constant(self.values)

    def has_gaps(self, left: slice, right: slice) -> bool:
        return not (self.complete[left].all() and self.complete[right].all())

    def have_the_same_gaps(self) -> bool:
        if self.complete.all():
            return True
        return bool(np.isin(self.counts, [0, int(self.present.any(axis=0).sum())]).all())

    def shared_rows(self, left: slice, right: slice) -> Ints32:
        if self.complete[left].all():
            return np.broadcast_to(self.counts[right], (_size(left), _size(right)))
        if self.complete[right].all():
            return np.broadcast_to(self.counts[left, None], (_size(left), _size(right)))
        return count_products(self.present[left], self.present[right]).astype(np.int32)

    def with_unlike_gaps(self, pairs: PairBatch) -> PairBatch | None:
        """Those with patches, or with fewer rows than one of their series has, if there are any."""
        if not self.has_gaps(pairs.left, pairs.right):
            return None
        most = np.maximum(self.counts[pairs.left, None], self.counts[pairs.right])
        unlike = pairs.only((pairs.shared < most) | pairs.patched)
        return unlike if unlike.wanted.any() else None


class Scorer(ABC):
    """Scores the measures of one family. After construction any thread may use it.

    A family's module, such as `lower_tail`, has a subclass named for it: `LowerTailScorer`.
    """

    bytes_per_cell: ClassVar[int]  # of what it prepares, at its peak, per series and row
    # A block has about this many pairs × rows, which makes it some tens of milliseconds of work.
    block_work: ClassVar[float] = 5e6

    def __init__(self, sample: Sample, measure: PairMeasure, settings: ScorerSettings) -> None:
        self.sample, self.measure, self.settings = sample, measure, settings
        self.parameter = measure.parameter.value if measure.parameter else 0.0
        self.defined = sample.varied  # per series: whether it can have a score at all
        self.prepare()

    @classmethod
    def block_side(cls, n_rows: int) -> int:
        return max(1, min(_LONGEST_SIDE, math.isqrt(int(cls.block_work / n_rows))))

    @abstractmethod
    def prepare(self) -> None:
        """Do the work that is per series."""

    @abstractmethod
    def score(self, pairs: PairBatch) -> Floats:
        """A new array of the measure, left × right, with NaN where it is undefined."""

    def score_with_kin(
        self, pairs: PairBatch, kin: Sequence[PairMeasure]
    ) -> dict[PairMeasure, Floats]:
        """`score`, and that of any others in `kin` which come from the same work."""
        return {self.measure: self.score(pairs)}

    def bins(self, pairs: PairBatch) -> Ints | None:
        """The bins of each wanted pair, if the measure has any."""
        return None

    def bounded(self, pairs: PairBatch) -> Floats:
        """`score`, kept from leaving the measure's range by a rounding error."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return within_range(self.measure, self.score(pairs))


def within_range(measure: PairMeasure, values: Floats) -> Floats:
    return np.clip(values, measure.low, measure.high, out=values)


def scorer_class(measure: PairMeasure) -> type[Scorer]:
    """Imported only now, so that a run loads no kernels but those it uses."""
    module = import_module(f"{__package__}.{measure.family}")
    return getattr(module, measure.family.title().replace("_", "") + "Scorer")


def count_products(left: NDArray[Any], right: NDArray[Any]) -> Floats:
    """The exact Gram product of arrays that hold −1, 0 and 1."""
    exact: Any = np.float32 if left.shape[1] <= 1 << 24 else np.float64
    parts = (
        left[:, rows].astype(exact) @ right[:, rows].astype(exact).T
        for rows in spans(left.shape[1], STRETCH)
    )
    return reduce(np.add, parts)


def parse_bins(bins: str | int, n_rows: int) -> int | None:
    """`--bins` as one count for all pairs, or None for `auto`."""
    word = str(bins).strip().lower()
    if word == "auto":
        return None
    if word == "shared":
        return int(bins_for_pairs(np.array([max(n_rows, 2)]), np.zeros(1))[0])
    if word.isdecimal() and 2 <= int(word) <= MOST_BINS:
        return int(word)
    raise UsageError(
        f"--bins takes auto, shared or a whole number from 2 to {MOST_BINS:,}; not {bins!r}."
    )


def _size(span: slice) -> int:
    return span.stop - span.start


@inlined
def copy_patched(
    values: Floats, pairs: ListedPairs, patches: Patches | None, pair: int, room: Floats
) -> bool:
    """Put a pair's two series in `room`, with its patches in their rows; False without patches.

    They are an argument of their own, as only then does Numba leave out the code for them.
    """
    if patches is None:
        return False
    for side, series in enumerate((pairs.left[pair], pairs.right[pair])):
        own, copy = values[series], room[side]
        for row in range(len(own)):
            copy[row] = own[row]
        for at in range(np.uint64(patches.ends[pair]), np.uint64(patches.ends[pair + 1])):
            copy[np.uint64(patches.rows[at])] = patches.values[at, side]
    return True


@inlined
def mark_unpatched(
    present: Bools, pairs: ListedPairs, patches: Patches, pair: int, keep: Bools
) -> None:
    """Mark the rows that both series have and that no patch replaces."""
    here, there = present[pairs.left[pair]], present[pairs.right[pair]]
    for row in range(len(keep)):
        keep[row] = here[row] & there[row]
    for row in patches.rows[patches.ends[pair] : patches.ends[pair + 1]]:
        keep[np.uint64(row)] = False


@inlined
def copy_shared(first: Floats, second: Floats, x: Floats, y: Floats) -> None:
    """Put the values of two series in the rows that both have at the start of `x` and `y`.

    Those may be the series themselves.
    """
    n = np.uint64(0)
    for row in range(len(first)):
        a, b = first[row], second[row]
        x[n], y[n] = a, b
        n += np.uint64((a == a) & (b == b))


@inlined
def range_within(series: Floats, partner: Floats) -> tuple[float, float]:
    """The least and greatest value in the rows that `partner` has too; NaN if there is none.

    They are compared as integers in the same order, whose extremes vectorise.
    """
    bits, top = series.view(np.int64), 0x7FFFFFFFFFFFFFFF
    low, high = top, -top
    for row in range(len(bits)):
        key = bits[row] ^ ((bits[row] >> 63) & top)
        counts = (partner[row] == partner[row]) & (series[row] == series[row])
        low, high = min(low, key if counts else top), max(high, key if counts else -top)
    low, high = low ^ ((low >> 63) & top), high ^ ((high >> 63) & top)
    return np.int64(low).view(np.float64), np.int64(high).view(np.float64)
