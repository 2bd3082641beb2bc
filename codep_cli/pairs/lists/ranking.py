"""`--top-k` and `--tau`: finds the closest pairs without holding the square."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from codep_cli.arrays import Floats, Ints
from codep_cli.jit import inlined, scan_kernel
from codep_cli.pairs.lists.pair_list import ROWS_PER_BATCH, PairList
from codep_cli.pairs.scan import PairScan
from codep_cli.pairs.source import PairSource, Tile
from codep_cli.runtime.spilling import SortedRuns, ascending, sorting_bytes

# Values are compared to this many decimals, so that rounding errors do not break ties. Those that
# may be of any size are compared without their last bits instead, which leaves as many digits.
DECIMALS = 12
_IGNORED_BITS = 12
_NO_SUCH_DECIMALS = 1e4  # a float this large has fewer, and scaling it to round could overflow
_AT_TAU = 1e-13  # as a share of it; a decimal τ may lie just where the last bits round


@inlined
def rounded(value: float, any_size: bool) -> float:
    """As it is compared."""
    if any_size:
        bits = np.float64(value).view(np.int64) + (1 << _IGNORED_BITS - 1)
        return np.int64(bits >> _IGNORED_BITS << _IGNORED_BITS).view(np.float64)
    if abs(value) >= _NO_SUCH_DECIMALS:
        return value
    return np.rint(value * 10.0**DECIMALS) / 10.0**DECIMALS


@scan_kernel(interpretable=True)
def _round_all(values: Floats, any_size: bool) -> None:
    for at in range(len(values)):
        values[at] = rounded(values[at], any_size)


@dataclass(frozen=True)
class PairFilter:
    """Which pairs to keep. Cutting parts and then their union is the same as cutting the whole."""

    largest_first: bool
    any_size: bool
    top_k: int | None
    bar: float = np.inf  # the worst key that may stay

    @classmethod
    def of(cls, source: PairSource, top_k: int | None, tau: float | None) -> "PairFilter":
        cut = cls(source.largest_first, source.any_size, top_k)
        if tau is None:
            return cut
        slack = _AT_TAU * source.any_size
        return replace(
            cut, bar=cut.keys(np.array([tau * (1 - slack), tau * (1 + slack)], float)).max()
        )

    def keys(self, values: Floats) -> Floats:
        """Smaller is closer."""
        keys = np.array(values, np.float64)
        _round_all(keys, self.any_size)
        return np.negative(keys, out=keys) if self.largest_first else keys

    def of_tile(self, tile: Tile) -> PairList:
        loose = self.bar + 10.0**-DECIMALS * (abs(self.bar) if self.any_size else 1)
        near = tile.values >= -loose if self.largest_first else tile.values <= loose
        return self.applied(PairList.of(tile, near))

    def applied(self, pairs: PairList) -> PairList:
        """The pairs that stay, in no particular order."""
        keys = self.keys(pairs.values)
        bar = self.bar
        if self.top_k and len(keys) > self.top_k:
            bar = min(bar, np.partition(keys, self.top_k - 1)[self.top_k - 1])
        kept = pairs.take(keys <= bar)
        return self.ranked(kept) if self.top_k and len(kept.a) > self.top_k else kept

    def order(self, pairs: PairList) -> Ints:
        """Closest first, and ties by position."""
        return ascending(self.keys(pairs.values), lambda tied: [pairs.positions(tied)])

    def ranked(self, pairs: PairList) -> PairList:
        return pairs.take(self.order(pairs)[: self.top_k])

    def in_each_row(self, values: Floats, positions: Ints) -> tuple[Ints, Ints]:
        """The rows and columns of the cells that stay, with each row ranked on its own."""
        keys: Floats = self.keys(values.ravel()).reshape(values.shape)
        bar: Floats | float = self.bar
        if self.top_k and self.top_k < keys.shape[1]:
            bar = np.fmin(bar, np.partition(keys, self.top_k - 1)[:, self.top_k - 1, None])
        rows, columns = np.divmod(np.flatnonzero(keys <= bar), keys.shape[1])
        columns = columns[np.lexsort((positions[columns], keys[rows, columns], rows))]
        stays = np.arange(len(rows)) - rows.searchsorted(rows) < (self.top_k or np.inf)
        return rows[stays], columns[stays]

    def tightened(self, kept: PairList) -> "PairFilter":
        """The same cut, knowing that whatever is worse than a full list cannot stay."""
        full = len(kept.a) == self.top_k
        return replace(self, bar=float(self.keys(kept.values).max())) if full else self


class Leaders:
    """The closest few pairs of a scan, whatever the layout that it serves."""

    def __init__(self, source: PairSource, count: int, tau: float | None) -> None:
        self._cut, self._pairs = PairFilter.of(source, count, tau), PairList.none(source)

    def add(self, kept: Tile | PairList) -> None:
        pairs = self._cut.of_tile(kept) if isinstance(kept, Tile) else kept
        self._pairs = self._cut.applied(
            PairList.joined([self._pairs, pairs.take(~np.isnan(pairs.values))])
        )
        self._cut = self._cut.tightened(self._pairs)

    def first(self, count: int | None) -> PairList:
        return self._cut.ranked(self._pairs).take(slice(count))


@dataclass
class _Sieve:
    """Cuts a tile by the cut as it stands when the tile is handed out, which only saves work."""

    cut: PairFilter

    def __call__(self, tile: Tile) -> PairList:
        return self.cut.of_tile(tile)


def closest_pairs(scan: PairScan, cut: PairFilter, room: float) -> Callable[[], Iterator[PairList]]:
    """Scan now, and return what lists the pairs. Those beyond `room` bytes wait on disk."""
    none = PairList.none(scan.source).records()
    if cut.top_k and 2 * cut.top_k * sorting_bytes(none) <= room:
        best = _best(scan, cut, cut.top_k)
        return lambda: iter([best])
    runs = SortedRuns(none, lambda records: cut.order(PairList.of_records(records)), room)
    for pairs in scan.results(_Sieve(cut)):
        runs.add(pairs.records())
    return lambda: first_pairs(map(PairList.of_records, runs.batches(ROWS_PER_BATCH)), cut.top_k)


def first_pairs(lists: Iterable[PairList], count: int | None) -> Iterator[PairList]:
    """So many of them, or without a count all."""
    for pairs in lists:
        yield pairs.take(slice(count))
        if count is not None and (count := count - len(pairs.a)) <= 0:
            return


def _best(scan: PairScan, cut: PairFilter, top_k: int) -> PairList:
    keep = _Sieve(cut)
    found = [PairList.none(scan.source)]
    count = 0
    for pairs in scan.results(keep):
        found.append(pairs)
        count += len(pairs.a)
        if count >= 2 * top_k:
            found = [cut.applied(PairList.joined(found))]
            count, keep.cut = len(found[0].a), cut.tightened(found[0])
    found = [PairList.joined(found)]
    return cut.ranked(found[0])
