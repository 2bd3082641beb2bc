"""Judges relations of one shape in each window: their models, figures, scores and statuses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.checking.fitting import FIGURES, fitted_models, window_figures
from codep_cli.checking.relation_files import Listed
from codep_cli.checking.relations import Relation
from codep_cli.errors import DataError, UsageError
from codep_cli.messages import first_few, warn
from codep_cli.runtime.blocks import spans
from codep_cli.runtime.resources import Resources
from codep_cli.search.catalogue import MEASURES
from codep_cli.search.query import Query, Shape, default_bins
from codep_cli.search.records import record_type
from codep_cli.search.rescoring import Rescorer
from codep_cli.series.table import SeriesTable

STATUSES = ("holds", "broken", "stale")

_TERMS_AT_ONCE = 2000  # of one scorer, which computes all their pairs


class Verdicts(NamedTuple):
    """Arrays of relations × windows."""

    statuses: Ints  # places in `STATUSES`
    scores: Floats
    figures: Floats  # × `FIGURES`
    models: Floats  # × the weights, the intercept and the RMS residual


@dataclass(frozen=True)
class Judge:
    """The rows that relations are fitted and judged on, and the limits that they must keep."""

    table: SeriesTable  # after all transforms; it may have gaps
    size: int  # of a window
    ends: Ints  # the row after each window
    fit_ends: Ints  # and after the rows that its weights are fitted on
    stale: Bools  # series × windows
    adds_up: bool  # whether the rows are moves, so that a spread is their total
    fit_grows: bool  # whether it takes in every row that leaves the window
    measure: str | None
    tau: float | None
    max_error: float
    patience: int  # bad windows in a row that break a relation
    resources: Resources

    def __call__(self, relations: Sequence[Relation], listed: Sequence[Listed]) -> Verdicts:
        """All must have as many members on each side as the first."""
        n_left, size = relations[0].n_left, len(relations[0].terms)
        cells = [number for relation in relations for term in relation.terms for number in term]
        series, lags, signs = np.array(cells).reshape(-1, size, 3).transpose(2, 0, 1)
        terms, groups = self.terms_of(series, lags)
        given, n_left = _given_models(listed, signs, n_left or 1), n_left or 1
        models = fitted_models(terms, groups, n_left, given, self.fit_ends)
        figures = window_figures(
            terms, groups, n_left, models, self.ends, self.size, adds_up=self.adds_up
        )
        if self.fit_grows and (third := self.fit_ends[-1:] // 3)[0] >= self.size:
            early = fitted_models(terms, groups, n_left, given, third)
            self._warn_of_breaks(relations, models[:, -1, -1] / early[:, 0, -1])
        query = self._query(relations[0])
        scores = np.vstack(
            [
                self._scores(terms, groups[part], signs[part], query)
                for part in spans(
                    len(groups),
                    len(groups) if len(terms) < _TERMS_AT_ONCE else _TERMS_AT_ONCE // size,
                )
            ]
        )
        errors = figures[..., FIGURES.index("error")]
        is_bad = errors > self.max_error
        if self.tau is not None:
            is_low = ~query.reach(scores, self.tau)
            is_bad |= is_low
            if self.measure is None and relations[0].n_left:
                fits = figures[:, -1, FIGURES.index("r2")] >= max(self.tau, 0)
                _warn_of_equal_weights(relations, is_low[:, -1] & fits)
        # A relation that cannot be judged must not pass for one that holds.
        is_stale = self.stale[series].any(axis=1) | np.isnan(errors)
        steps = np.arange(len(self.ends))
        run = steps - np.maximum.accumulate(np.where(is_bad, -1, steps), axis=1)
        return Verdicts(np.where(is_stale, 2, run >= self.patience), scores, figures, models)

    def terms_of(self, series: Ints, lags: Ints) -> tuple[Floats, Ints32]:
        """The values of these series at these lags, each once, and which row each has there."""
        values, n_rows = self.table.values, self.table.n_rows
        if not lags.any():
            return values, series.astype(np.int32, order="C")
        keys, groups = np.unique(lags * len(values) + series, return_inverse=True)
        self.resources.require(8 * len(keys) * n_rows, "That many lags")
        terms = np.full((len(keys), n_rows), np.nan)
        for term, lag, own in zip(terms, *divmod(keys, len(values)), strict=True):
            term[lag:] = values[own, : max(n_rows - lag, 0)]
        return terms, groups.reshape(series.shape).astype(np.int32, order="C")

    def _warn_of_breaks(self, relations: Sequence[Relation], ratios: Floats) -> None:
        """A fault that lasts enters the fit, and from then on looks normal."""
        if names := [each.text for each in compress(relations, ratios > self.max_error)]:
            warn(
                f"The fit of {first_few(names, 3)} is far worse than on its first third, so it may "
                "hold a fault, and hide it. Fit on sound rows: --fit-to DATE, or a model from -o."
            )

    def _query(self, relation: Relation) -> Query:
        n_left, size = relation.n_left, len(relation.terms)
        traits = MEASURES[measure := self.measure or ("pearson" if n_left else "multipole")]
        n_left = n_left or size * (not traits.two_sided)
        shape = Shape(n_left, size - n_left) if traits.two_sided else Shape(size, 0)
        if not n_left or (traits.predicts and n_left > 1) or size < traits.fewest_members:
            raise UsageError(f"--measure {measure} cannot score {relation.text}.")
        bins = default_bins(size, self.size)
        return Query(measure, shape, tau=self.tau, min_size=size, bins=bins)

    def _scores(self, terms: Floats, groups: Ints32, signs: Ints, query: Query) -> Floats:
        """As `detect` would score them on each window's complete rows."""
        if query.pattern.left > query.pattern.right > 0:  # the search has the smaller side first
            turned = np.roll(np.arange(query.pattern.size), query.pattern.right)
            groups, signs = groups[:, turned], signs[:, turned]
            query = replace(query, pattern=Shape(*query.pattern[::-1]))
        keys, members = np.unique(2 * groups + (signs < 0), return_inverse=True)
        records = np.zeros(len(groups), record_type(query.pattern))
        records["members"] = members = members.reshape(groups.shape)
        alone = np.zeros(1, records.dtype)
        alone["members"] = np.arange(query.pattern.size)
        fewest = query.fewest_rows
        scores = np.full((len(groups), len(self.ends)), np.nan)
        for number, end in enumerate(self.ends if self.size >= fewest else ()):
            values = terms[keys // 2, end - self.size : end] * np.c_[1 - 2 * (keys % 2)]
            scores[:, number] = Rescorer(values, query, self.resources)(records)
            for at in np.flatnonzero(np.isnan(values).any(axis=1)[members].any(axis=1)):
                own = values[members[at]]
                if (own := own.compress(~np.isnan(own).any(axis=0), axis=1)).shape[1] >= fewest:
                    (scores[at, number],) = Rescorer(own, query, self.resources)(alone)
        return scores


def _warn_of_equal_weights(relations: Sequence[Relation], wronged: Bools) -> None:
    if names := [each.text for each in compress(relations, wronged)]:
        warn(
            f"{first_few(names, 3)}: the score, with equal weights and the signs as written, is "
            "under --tau, and the r2 of the fitted weights is not. --measure r2 scores the fit."
        )


def _given_models(listed: Sequence[Listed], signs: Ints, n_left: int) -> Floats:
    """As `fitted_models` takes them."""
    size = signs.shape[1]
    models = np.full((len(listed), size + 2), np.nan)
    models[:, :n_left] = signs[:, :n_left]
    for at, each in enumerate(listed):
        if each.weights:
            if (
                len(each.weights) != size
                or not all(map(math.isfinite, each.weights))
                or each.rmse <= 0
            ):
                raise DataError(
                    f"{each.place}: {each.text} needs {size} finite weights, and any rmse above 0."
                )
            models[at] = (*each.weights, each.intercept, each.rmse)
    return models
