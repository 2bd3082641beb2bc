"""Looks again at given results: their scores on other rows, and their least-squares weights."""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.runtime.resources import Resources
from codep_cli.search.query import Query
from codep_cli.search.records import Records, columns_of, rows_of
from codep_cli.search.scores.measure import prepare_measure
from codep_cli.search.scores.products import Products, lazy_products, product
from codep_cli.series.standardise import is_constant, unit_vectors

# A member with less than this share of its variance left, after those before it, adds only noise.
_REDUNDANT = 1e-13


class Rescorer:
    """Gives the scores that a search of these rows alone would, and NaN where there is none."""

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        self._query, members = query, query.members
        has_gaps = np.asarray(np.isnan(values).any(axis=1))
        values = np.where(has_gaps[:, None], 0.0, values) if has_gaps.any() else values
        self._measure = prepare_measure(values, query, None, resources, stores_pairs=False)
        self._measure.keep_only_scoring()
        constant = is_constant(members.lagged(values)) & query.traits.standardises
        self._undefined = constant.repeat(members.n_signs) | has_gaps.repeat(members.per_series)

    def __call__(self, records: Records) -> Floats:
        scores = np.full(len(records), np.nan)
        for shape in self._query.shapes(self._measure.n_series, targeted=False):
            rows, groups = rows_of(records, shape, self._query.pattern)
            defined = ~self._undefined[groups].any(axis=1)
            scores[rows[defined]] = self._measure.score(groups[defined], shape)
        return scores


class Hedges(NamedTuple):
    """The fits Σ weight × left member ≈ intercept + Σ weight × right member of some results."""

    weights: Floats  # laid out as the records' members
    intercepts: Floats
    r2: Floats


class SeriesMoments(NamedTuple):
    """All that least squares needs of some series."""

    products: Products  # of the unit vectors
    means: Floats
    lengths: Floats  # once centred


class Hedger:
    """Regresses the left side on the right side's members.

    The left side stays the mix that was scored, scaled so that its first member's weight is 1.
    So R² is never below the squared score.
    """

    def __init__(self, values: Floats, query: Query, resources: Resources) -> None:
        self._query, values = query, query.members.lagged(values)
        units = unit_vectors(values, resources.threads)
        lengths = np.einsum("ij,ij->i", values, units)
        means = values.mean(axis=1)
        # The sum is 0 but for rounding, which an offset swells.
        lengths -= means * units.sum(axis=1)
        self._series = SeriesMoments(lazy_products(units, resources), means, lengths)
        self._n_rows = values.shape[1]

    def __call__(self, records: Records) -> Hedges:
        pattern = self._query.pattern
        fits = np.zeros((len(records), pattern.size + 2))
        for shape in self._query.shapes(pattern.size, targeted=False):
            rows, groups = rows_of(records, shape, pattern)
            fit, scratch = np.empty((len(rows), shape.size + 2)), np.empty((shape.right + 1,) * 2)
            members = self._query.members
            fit[:, : shape.left] = members.signs(groups[:, : shape.left])
            fit_hedges(self._series, members.terms(groups), shape.left, scratch, fit)
            if shape == pattern:
                fits[rows] = fit
            else:
                fits[rows[:, None], [*columns_of(shape, pattern), -2, -1]] = fit
        return Hedges(fits[:, :-2], fits[:, -2], fits[:, -1])

    def r2_of(self, records: Records, hedges: Hedges) -> Floats:
        """Of weights that were fitted on other rows. It is below 0 where they do harm."""
        terms, r2 = self._query.members.terms(records["members"]), np.empty(len(records))
        weights, intercepts = map(np.ascontiguousarray, hedges[:2])
        _fill_r2(
            self._series, terms, self._query.pattern.left, weights, intercepts, self._n_rows, r2
        )
        return r2


@scan_kernel(interpretable=True)
def _fill_r2(
    series: SeriesMoments,
    groups: Ints32,
    n_left: int,
    weights: Floats,
    intercepts: Floats,
    n_rows: int,
    r2: Floats,
) -> None:
    """Sums of squares are in units of the first member's, which keeps them within range."""
    for at in range(len(groups)):
        group, unit = groups[at], series.lengths[groups[at, 0]]
        missed, total, bias = 0.0, 0.0, -intercepts[at]
        for i in range(len(group)):
            if group[i] < 0 or not unit > 0:
                continue
            bias += weights[at, i] * series.means[group[i]] * (1 if i < n_left else -1)
            for j in range(i + 1):
                if group[j] >= 0:
                    term = product(series.products, group[i], group[j]) * (1 + (i != j))
                    term *= weights[at, i] * series.lengths[group[i]] / unit
                    term *= weights[at, j] * series.lengths[group[j]] / unit
                    missed += term if (i < n_left) == (j < n_left) else -term
                    total += term if i < n_left else 0.0
        bias /= unit
        r2[at] = 1 - (max(0.0, missed) + n_rows * bias * bias) / total if total > 0 else np.nan
        r2[at] += 0 * missed  # a gap in any member


@scan_kernel(interpretable=True)
def fit_hedges(
    series: SeriesMoments, groups: Ints32, n_left: int, matrix: Floats, fits: Floats
) -> None:
    """A row of `fits` comes with the left side's signs, and gets the weights, intercept and R²."""
    n_right = groups.shape[1] - n_left
    for at in range(len(groups)):
        group, fit = groups[at], fits[at]
        _fill_normal_equations(series.products, group, fit[:n_left], matrix)
        total = matrix[n_right, n_right]
        _solve(matrix, fit[n_left : len(group)])
        intercept = 0.0
        for place in range(len(group)):
            member = group[place]
            fit[place] *= series.lengths[group[0]] / series.lengths[member]
            intercept += fit[place] * series.means[member] * (1 if place < n_left else -1)
        fit[-2], fit[-1] = intercept, min(1.0, 1 - matrix[n_right, n_right] / total)


@scan_kernel
def _fill_normal_equations(products: Products, group: Ints32, mix: Floats, matrix: Floats) -> None:
    """The lower triangle of the products among the right side's members and, last, the mix."""
    n_left, last = len(mix), len(matrix) - 1
    for i in range(last):
        member, across = group[n_left + i], 0.0
        for j in range(i + 1):
            matrix[i, j] = product(products, member, group[n_left + j])
        for j in range(n_left):
            across += mix[j] * product(products, member, group[j])
        matrix[last, i] = across
    own = 0.0
    for i in range(n_left):
        for j in range(n_left):
            own += mix[i] * mix[j] * product(products, group[i], group[j])
    matrix[last, last] = own


@scan_kernel
def _solve(matrix: Floats, weights: Floats) -> None:
    """By Cholesky's method, which leaves the residual sum of squares in the last cell."""
    last = len(weights)
    for j in range(last):
        inverse = 1 / math.sqrt(matrix[j, j]) if matrix[j, j] > _REDUNDANT else 0.0
        matrix[j, j] = inverse
        for i in range(j + 1, last + 1):
            matrix[i, j] *= inverse
            for k in range(j + 1, i + 1):
                matrix[i, k] -= matrix[i, j] * matrix[k, j]
    for j in range(last - 1, -1, -1):
        rest = matrix[last, j]
        for i in range(j + 1, last):
            rest -= matrix[i, j] * weights[i]
        weights[j] = rest * matrix[j, j]
