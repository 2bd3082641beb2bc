"""`--metric`: each prepares the assets' rows once, then measures blocks of pairs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.features import kernels
from codep_cli.series.standardise import unit_vectors

_HUGE = 1e140  # below this, no sum of squares overflows
_ROWS_TO_CENTRE_ON = 63


class Metric(NamedTuple):
    name: str
    label: str
    kind: type["Distances"]
    power: float = 0.0
    function: Callable[[Floats, Floats], Any] | None = None

    def side(self, n_columns: int) -> int:
        """Of a block. It depends on the data alone, so no bit of a result moves with threads."""
        return min(504, max(24, math.isqrt(int(self.kind.block_work / n_columns))))

    def of(self, rows: Floats, names: Sequence[str], when: str = "") -> "Distances":
        with np.errstate(all="ignore"):
            return self.kind(self, np.require(rows, np.float64, ["C", "W"]), names, when)


class Distances(ABC):
    """Between the rows of one array. After construction any thread may use it."""

    block_work: ClassVar[float] = 1e8  # pairs × columns in some tens of milliseconds
    needs_no_negatives: ClassVar[bool] = False
    undefined_at_zero: ClassVar[bool] = False  # then the zero rule gives the distance
    may_be_empty: ClassVar[bool] = False

    def __init__(self, metric: Metric, rows: Floats, names: Sequence[str], when: str) -> None:
        self.metric, self.rows, self.names, self.when = metric, rows, names, when
        self.sizes = np.abs(rows).max(axis=1)
        self.zero, self.largest = self.sizes == 0, float(self.sizes.max())
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Do the work that is per asset."""

    @abstractmethod
    def measure(self, left: slice, right: slice) -> Floats:
        """A new array, left × right."""

    def between(self, left: slice, right: slice) -> Floats:
        """Of two runs of assets that are the same or disjoint; NaN where undefined."""
        with np.errstate(all="ignore"):
            cells = self.measure(left, right)
        if self.undefined_at_zero and self.zero.any():
            cells[self.zero[left]] = ~self.zero[right]
            cells[:, self.zero[right]] = ~self.zero[left, None]
        if left == right:
            np.fill_diagonal(cells, 0)
        if self.largest > _HUGE:
            for i, j in np.argwhere(np.isinf(cells))[:1]:
                pair = self.pair(left.start + i, right.start + j)
                raise DataError(f"{pair} overflows. Give a --scale, such as zscore.")
        return cells

    def pair(self, a: int, b: int) -> str:
        return f"{self.metric.label} of {self.names[a]!r} and {self.names[b]!r}{self.when}"

    def at_most_one(self) -> Floats:
        """Each row over its largest magnitude, which makes proportional rows equal."""
        return self.rows / np.where(self.zero, 1, self.sizes)[:, None]


class Cosine(Distances):
    """1 − u·v, for the rows u and v at length 1."""

    block_work = 4e8
    undefined_at_zero = True

    def prepare(self) -> None:
        self.units = self.at_most_one()
        lengths = np.sqrt(np.square(self.units).sum(axis=1))
        self.units /= np.where(self.zero, 1, lengths)[:, None]

    def measure(self, left: slice, right: slice) -> Floats:
        cells = self.units[left] @ self.units[right].T
        kernels.finish_cosines(cells, self.units[left], self.units[right])
        return cells


class Angular(Cosine):
    """arccos(u·v)/π."""

    def measure(self, left: slice, right: slice) -> Floats:
        cells = self.units[left] @ self.units[right].T
        np.arccos(cells.clip(-1, 1, out=cells), out=cells)
        kernels.finish_angles(cells, self.units[left], self.units[right])
        return cells


class Correlation(Cosine):
    """The cosine distance of the centred rows; undefined for a constant row."""

    may_be_empty = True

    def prepare(self) -> None:
        if self.rows.shape[1] < 2:
            raise DataError("--metric correlation needs two columns or more, and there is one.")
        self.units = unit_vectors(self.rows)
        self.constant = np.count_nonzero(self.units, axis=1) == 0

    def measure(self, left: slice, right: slice) -> Floats:
        cells = super().measure(left, right)
        cells[self.constant[left]] = cells[:, self.constant[right]] = np.nan
        return cells


class Euclidean(Distances):
    """‖a − b‖ or its square, from one matrix product."""

    block_work = 4e8

    def prepare(self) -> None:
        self.prepare_points(self.rows, self.largest)

    def prepare_points(self, points: Floats, largest: float) -> None:
        self.points, self.unit = points, _power_of_two_near(largest)
        self.centred = points / self.unit
        # Near the origin few pairs lose digits. A column's own value keeps whole numbers exact.
        sample = np.sort(self.centred[:: max(1, len(points) // _ROWS_TO_CENTRE_ON)], axis=0)
        self.centred -= sample[len(sample) // 2]
        self.squares = np.einsum("ij,ij->i", self.centred, self.centred)

    def measure(self, left: slice, right: slice) -> Floats:
        cells = self.centred[left] @ self.centred[right].T
        squares = self.squares[left], self.squares[right]
        points = self.points[left], self.points[right]
        kernels.finish_lengths(cells, squares, points, self.unit, self.metric.name == "sqeuclidean")
        return cells


class Hellinger(Euclidean):
    """‖√(a/Σa) − √(b/Σb)‖/√2."""

    needs_no_negatives = undefined_at_zero = True

    def prepare(self) -> None:
        shares = self.at_most_one()
        shares /= np.where(self.zero, 1, shares.sum(axis=1))[:, None]
        self.prepare_points(np.sqrt(shares / 2), 1.0)

    def measure(self, left: slice, right: slice) -> Floats:
        return np.minimum(super().measure(left, right), 1)


class Folded(Distances):
    """One running value per pair, taken through the columns."""

    def prepare(self) -> None:
        self.padded = np.pad(self.rows, ((0, 0), (0, -self.rows.shape[1] % kernels.FOLD_WIDTH)))

    def measure(self, left: slice, right: slice) -> Floats:
        return self.folded(_FOLDS[self.metric.name], left, right)

    def folded(self, fold: Callable[..., None], left: slice, right: slice) -> Floats:
        rows, across = self.padded[left], np.ascontiguousarray(self.padded[right].T)
        cells = np.zeros((len(rows), across.shape[1]))
        fold(cells, rows, across)
        return cells


class Minkowski(Folded):
    """(Σ|d|^P)^(1/P), with each pair's d in units of its largest."""

    block_work = 5e6

    def measure(self, left: slice, right: slice) -> Floats:
        largest = self.folded(kernels.fold_chebyshev, left, right)
        unit = np.where((largest > 0) & (largest < np.inf), largest, 1)
        total, term = np.zeros_like(unit), np.empty_like(unit)
        for a, b in zip(self.rows[left].T, self.rows[right].T.copy(), strict=True):
            np.abs(np.subtract(a[:, None], b, out=term), out=term)
            total += np.power(np.divide(term, unit, out=term), self.metric.power, out=term)
        return largest * total ** (1 / self.metric.power)


class ChiSquared(Folded):
    """Σ d²/(a + b), with 0/0 = 0."""

    needs_no_negatives = True

    def prepare(self) -> None:
        super().prepare()
        # Just enough that the sums of two rows stay in range.
        self.unit = _power_of_two_near(8 * self.rows.shape[1]) if self.largest > _HUGE else 1.0
        self.padded /= self.unit

    def measure(self, left: slice, right: slice) -> Floats:
        return self.unit * self.folded(kernels.fold_chisq, left, right)


class Overlap(ChiSquared):
    """Bray-Curtis, Σ|d|/Σ(a + b), and Jaccard, Σ|d|/Σmax(a, b), where 2·max = a + b + |d|."""

    undefined_at_zero = True

    def prepare(self) -> None:
        super().prepare()
        self.sums = self.padded.sum(axis=1)

    def measure(self, left: slice, right: slice) -> Floats:
        apart = self.folded(kernels.fold_cityblock, left, right)
        whole = self.sums[left, None] + self.sums[right]
        if self.metric.name == "jaccard":
            whole += apart
            whole /= 2
        return np.minimum(np.divide(apart, whole, out=apart), 1, out=apart)


class UsersOwn(Distances):
    """f(a, b), called once for each pair."""

    block_work = 1e4

    def prepare(self) -> None:
        self.rows = self.rows.view()
        self.rows.flags.writeable = False

    def measure(self, left: slice, right: slice) -> Floats:
        cells = np.zeros((left.stop - left.start, right.stop - right.start))
        for a in range(left.start, left.stop):
            for b in range(max(right.start, a + 1), right.stop):
                cells[a - left.start, b - right.start] = self._call(a, b)
        return cells

    def _call(self, a: int, b: int) -> float:
        assert self.metric.function
        has_zero = self.zero[a] or self.zero[b]
        try:
            value = float(self.metric.function(self.rows[a], self.rows[b]))
        except Exception as error:
            if not (has_zero and isinstance(error, ZeroDivisionError)):
                cause = f"{type(error).__name__}: {error}"
                raise DataError(f"{self.pair(a, b)} failed with {cause}") from error
            value = math.nan
        if math.isnan(value) and has_zero:
            return float(self.zero[a] != self.zero[b])
        if not 0 <= value < math.inf:
            raise DataError(f"{self.pair(a, b)} is {value}; a distance is finite and not negative.")
        return value + 0.0  # never −0


def _power_of_two_near(size: float) -> float:
    return math.ldexp(1.0, max(math.frexp(size)[1] - 1, -1000))


_FOLDS = {
    "cityblock": kernels.fold_cityblock,
    "chebyshev": kernels.fold_chebyshev,
    "hamming": kernels.fold_hamming,
}
KINDS: dict[str, type[Distances]] = {
    "angular": Angular,
    "cosine": Cosine,
    "correlation": Correlation,
    "euclidean": Euclidean,
    "sqeuclidean": Euclidean,
    "minkowski": Minkowski,
    "jaccard": Overlap,
    "braycurtis": Overlap,
    "chisq": ChiSquared,
    "hellinger": Hellinger,
} | dict.fromkeys(_FOLDS, Folded)
