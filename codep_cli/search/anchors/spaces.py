"""The inner products that growth scans: of the series as they are, or flattened.

Where a few factors explain nearly everything, many pairs of series cancel by chance and growth
prunes little. Shrinking those factors can only shorten a combination of series, so no result is
lost, and what remains of the series is so diverse that few pairs pass.

See "Product error" and "Flattening" in docs/theory.md.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Floats32, Ints
from codep_cli.runtime.blocks import run_blocks, spans
from codep_cli.runtime.paging import (
    fetch_diagonal,
    fetch_rows,
    is_paged,
    new_square,
    square_bytes,
    store,
)
from codep_cli.runtime.resources import Resources
from codep_cli.search.anchors.scanning import scan_bytes
from codep_cli.search.members import mirrored_products, with_mirrors
from codep_cli.search.tolerances import SCAN_ROUNDING
from codep_cli.series.standardise import fill_gram, gram_error, gram_panels, series_blocks

_FACTORS = 48
_FEW = 16  # series that show whether most are alike
_SAMPLE = 256  # series from which the factors are estimated

_CELLS_AT_ONCE = 1 << 17
_SCANS_PER_CELL, _ROWS_OF_PASSES = 0.2, 400
_KEPT_VARIANCE = 0.6  # of each shrunk factor, per series, as a share of the reach
_WORTHWHILE_SHRINK = 8  # how much the first factor's variance must fall for flattening to pay
_FINEST = 1e-20  # reach, over the largest square, that float64's rounding in shrinking cannot blur
_ALIKE = 0.003  # unit vectors that correlate within this of 1 are multiplied about their middle
_LAST_ROUNDING = 2e-7  # for each series, of putting the middle back into a product
_CLEAR_MARGIN = 8  # a reach this many times the products' error is not blurred by it


class Factors:
    """Roughly the leading principal directions. Any orthonormal ones keep the search exact."""

    def __init__(self, vectors: Floats) -> None:
        sample = vectors[:: max(1, len(vectors) // _SAMPLE)]
        products = sample @ sample.T
        count = min(_FACTORS, *sample.shape)
        basis = np.random.default_rng(0).standard_normal((len(sample), count))
        for _ in range(2):
            basis = np.linalg.qr(products @ basis)[0]
        variances, rotation = np.linalg.eigh(basis.T @ products @ basis)
        self.variances = variances[::-1] * len(vectors) / len(sample)
        self._directions = np.linalg.qr(sample.T @ (basis @ rotation[:, ::-1]))[0]

    def loadings(self, vectors: Floats) -> Floats:
        return vectors @ self._directions

    def shrunk(self, vectors: Floats, kept: float) -> Floats:
        """The vectors, with each factor cut down to a variance of `kept`."""
        strong = self.variances > kept
        directions = self._directions[:, strong]
        removed = (vectors @ directions) * (np.sqrt(kept / self.variances[strong]) - 1)
        shrunk = removed @ directions.T
        shrunk += vectors
        return shrunk


class Space(NamedTuple):
    """The float32 inner products of the series, with a bound on their error."""

    pairs: Floats32
    squares: Floats32
    error: float  # of an entry, as a share of the two lengths' product, with a scan's rounding
    flattened: bool


def bar_pairs(pairs: Floats32, some: Ints, others: Ints) -> None:
    pairs[np.ix_(some, others)] = pairs[np.ix_(others, some)] = np.nan


class Spaces:
    """The plain and the flattened inner products of one set of series.

    A reach is the squared length, or squared sine, that a result's combination stays within.
    """

    def __init__(
        self, vectors: Floats, resources: Resources, *, signed: bool = False, units: bool = False
    ) -> None:
        self.vectors = with_mirrors(vectors) if signed else vectors
        self._series, self.resources, self._signed = vectors, resources, signed
        self.usual_error = gram_error(vectors.shape[1], np.float32) + SCAN_ROUNDING
        centred = self._about_the_middle() if units else None
        self.plain = centred[0] if centred else self._space(lambda part: part, flattened=False)
        self.forget(self.plain.error)
        self._errors: Floats32 | None = centred[1] if centred else None

    def forget(self, error: float) -> None:
        """All that came from the series, which have changed. `error` is now the products'."""
        self.plain = self.plain._replace(error=error)
        self._factors: Factors | None = None
        self._errors = None
        self.sieve_table: Any = None  # kept here for every pass
        self._flat, self._flat_reach = self.plain, math.inf

    def exclude(self, some: Ints, others: Ints) -> None:
        for space in (self.plain, *[self._flat] * self._flat.flattened):
            bar_pairs(space.pairs, some, others)

    def is_ready(self, reach: float) -> bool:
        """Whether `flattening_for` will cost nothing."""
        return reach / 2 <= self._flat_reach <= 2 * reach

    @property
    def flattening_cost(self) -> float:
        """Roughly, in scans of a row: a product of the series, and passes over its square."""
        return _SCANS_PER_CELL * len(self.vectors) * (self.vectors.shape[1] + _ROWS_OF_PASSES)

    def flattening_for(self, reach: float) -> float:
        """A reach near this one to flatten for; infinite if flattening would not pay or fit."""
        if not self.is_ready(reach):
            self._flat, self._flat_reach = self.plain, reach
            size = 1.5 * square_bytes(len(self.vectors)) + self.vectors.nbytes
            if self.resources.spare() > size and reach > _FINEST * self.plain.squares.max():
                self._factors = self._factors or Factors(self._series)
                if self._factors.variances.max() > _WORTHWHILE_SHRINK * self._kept_variance(reach):
                    self._flatten(reach)
        return self._flat_reach if self._flat.flattened else math.inf

    def flattened(self, flattening: float) -> Space:
        """The space of this flattening, whatever it costs."""
        if flattening == math.inf:
            return self.plain
        if not (self._flat.flattened and self._flat_reach == flattening):
            self._flatten(flattening)
        return self._flat

    def product_errors(self) -> Floats32:
        """A plain product is off by at most the sum of its two series' errors."""
        if self._errors is not None:
            return self._errors
        return self.plain.squares * np.float32(self.plain.error / 2)

    def similar_together(self, size: int) -> Ints:
        """An order in which each run of so many series are alike, by halving along their spread."""
        self._factors = self._factors or Factors(self._series)
        points, order = self._factors.loadings(self.vectors), np.arange(len(self.vectors))
        runs = [order]
        while runs:
            if len(run := runs.pop()) > size:
                own = points[run] - points[run].mean(axis=0)
                along = own @ own[np.vecdot(own, own).argmax()]
                for _ in range(2):
                    along = own @ (along / (np.abs(along).max() or 1) @ own)
                run[:] = run[np.argsort(along)]
                runs += np.split(run, [size * ((len(run) + size) // (2 * size))])
        return order

    def sharper(self, space: Space, reach: float) -> Space:
        """Where to test a last member: the plain test is exact, unless rounding blurs it."""
        return space if space.flattened and self.is_blurred(reach) else self.plain

    def is_blurred(self, reach: float) -> bool:
        return reach <= _CLEAR_MARGIN * self.plain.error * float(np.median(self.plain.squares))

    def _kept_variance(self, reach: float) -> float:
        return _KEPT_VARIANCE * reach * len(self._series)

    def _flatten(self, reach: float) -> None:
        factors = self._factors = self._factors or Factors(self._series)
        kept = self._kept_variance(reach)
        self._flat, self._flat_reach = self.plain, reach  # frees the last one first
        self._flat = self._space(lambda part: factors.shrunk(part, kept), flattened=True)
        flat, plain = self._flat.pairs, self.plain.pairs
        for band in spans(len(flat), max(1, _CELLS_AT_ONCE // len(flat))):
            for pairs in (flat, plain):
                fetch_rows(pairs, np.arange(band.start, band.stop))
            flat[band] += 0 * plain[band]  # carries over the NaN of barred pairs

    def _space(self, mapped: Callable[[Floats], Floats], *, flattened: bool) -> Space:
        narrow = np.empty(self._series.shape, np.float32)

        def fill(part: slice) -> None:
            narrow[part] = mapped(self._series[part])

        run_blocks(fill, series_blocks(self._series), self.resources.threads)
        pairs = self._products(narrow)
        fetch_diagonal(pairs)
        return Space(pairs, pairs.diagonal().copy(), self.usual_error, flattened)

    def _about_the_middle(self) -> tuple[Space, Floats32] | None:
        """Where series are nearly alike, as running totals are, the digits are in what differs."""
        sample = self._series[:: 1 + len(self._series) // _FEW]
        if len(sample) < 3 or np.median(np.vecdot(sample[1:], sample[:-1])) < 1 - _ALIKE:
            return None
        middle = np.sort(sample, axis=0)[len(sample) // 2]
        rest = self._series - middle
        shares = (rest @ middle + middle @ middle / 2).astype(np.float32)
        errors = (self.usual_error - SCAN_ROUNDING) * np.vecdot(rest, rest) / 2 + _LAST_ROUNDING
        pairs = self._products(rest.astype(np.float32), shares)
        fetch_diagonal(pairs)
        error = 2 * float(errors.max()) + SCAN_ROUNDING
        space = Space(pairs, pairs.diagonal().copy(), error, False)
        return space, errors.astype(np.float32).repeat(1 + self._signed)

    def _products(self, narrow: Floats32, shares: Floats32 | None = None) -> Floats32:
        """With the `shares` of its two series added to each."""
        resources, copies = self.resources, 1 + self._signed
        pairs = new_square(
            copies * len(narrow), resources, scan_bytes(len(self.vectors), resources.threads)
        )
        paged = is_paged(pairs)
        if not (paged or self._signed) and shares is None:
            fill_gram(narrow, pairs, resources.threads)
            return pairs
        room = resources.spare() - pairs.nbytes * (not paged)
        for top, left, panel in gram_panels(narrow, room / (2 * copies**2), resources.threads):
            if shares is not None:
                panel = panel + (shares[top:][: len(panel), None] + shares[left:][: len(panel.T)])
            top, left = copies * top, copies * left
            part = mirrored_products(panel) if self._signed else panel
            if paged:
                store(pairs, top, left, part)
            else:
                pairs[top : top + len(part), left : left + part.shape[1]] = part
        return pairs
