"""What is drawn for each leading result, and the scoring that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.linalg import norm

from codep_cli.arrays import Floats, Ints
from codep_cli.detection.appraisal import narrowed
from codep_cli.runtime.resources import Resources
from codep_cli.search.catalogue import MEASURES
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import Records, record_type
from codep_cli.search.rescoring import Rescorer
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.series.split import Split
from codep_cli.series.standardise import average_ranks, unit_vectors
from codep_cli.series.transforms import Transform, gives_moves

_WINDOWS = 80
_WINDOW_SHARE = 0.1  # of the rows
_SHORTEST_WINDOW = 20
_CARRIED = 0.2  # one row carries a result that loses this share of its score without it
_ROUNDING = 1e-13  # of a fit's terms, below which what it leaves is not worth drawing


class RollingScores(NamedTuple):
    """The scores of some results in a window that moves over the rows."""

    window: int
    ends: Ints  # the last row of each window
    scores: Floats


class DecisiveRow(NamedTuple):
    """One row, without which a result scores far less."""

    row: int
    score_without: float


class Spread(NamedTuple):
    """What a fit leaves on each row. Of moves, it is their running total."""

    values: Floats
    is_total: bool
    band: float | None  # two standard deviations on the fitted rows; a total has no steady one

    @classmethod
    def of(cls, residuals: Floats, n_fitted: int, transforms: Sequence[Transform]) -> "Spread":
        if gives_moves(transforms):
            return cls(residuals.cumsum(), True, None)
        return cls(
            residuals, False, 2 * norm(residuals[:n_fitted], check_finite=False) / n_fitted**0.5
        )


@dataclass(frozen=True)
class ResultCharts:
    """What the report draws for a leading result, over the searched and the held-out rows."""

    sides: list[list[int]]  # for each line, the places of the members that it is made of
    is_mixed: bool  # whether a line's members have fitted weights, and not just signs
    lines: Floats
    drawn_as: str
    points: NDArray[Any] | None  # the two sides, row by row
    spread: Spread | None
    rolling: RollingScores
    pairs: Floats  # between the members, without their signs
    decisive_row: DecisiveRow | None


class ResultCharter:
    """Scores a few results again, from their members alone, on whichever rows a chart needs."""

    def __init__(self, split: Split, query: Query, resources: Resources) -> None:
        self._split, self._query, self._resources = split, query, resources
        # Of a pair, these measures tell only the correlation less the sign, which is worth seeing.
        measure = query.measure
        if query.traits.weights == "eigenvector" or query.traits.inverts:
            measure = "spearman" if query.traits.on_ranks else "pearson"
        pair = Shape(1, 1) if MEASURES[measure].two_sided else Shape(2, 0)
        self.pair_query = Query(measure, pair, combine=query.combine, bins=query.bins)

    def charted_results(self, records: Records, frame: pl.DataFrame) -> list[ResultCharts]:
        """`frame` starts with the same results, with their members as lists."""
        if not len(records):
            return []
        split, records = narrowed(self._split, records, self._query)
        rolling = self._rolling(split, records)
        return [
            self._charted(
                *narrowed(split, records[at : at + 1], self._query),
                rolling._replace(scores=rolling.scores[:, at]),
                frame.row(at, named=True),
            )
            for at in range(len(records))
        ]

    def _rolling(self, split: Split, records: Records) -> RollingScores:
        back = self._query.members.look_back
        n_rows = split.whole.n_rows - back
        shortest = max(FEWEST_ROWS, min(_SHORTEST_WINDOW, n_rows // 2))
        window = min(n_rows, max(shortest, round(_WINDOW_SHARE * n_rows)))
        stops = np.unique(np.linspace(window, n_rows, _WINDOWS).round().astype(np.int64))
        parts = (split.on(slice(stop - window, stop + back)).values for stop in stops)
        scores = [Rescorer(values, self._query, self._resources)(records) for values in parts]
        return RollingScores(window, stops - 1, np.array(scores))

    def _charted(
        self, split: Split, record: Records, rolling: RollingScores, result: dict[str, Any]
    ) -> ResultCharts:
        traits, numbering = self._query.traits, self._query.members
        members = record["members"][0][record["members"][0] >= 0]

        def own(values: Floats) -> Floats:
            """A row for each member, moved by its lag."""
            return numbering.lagged(values)[numbering.terms(members)]

        searched, as_searched = own(split.searched.values), own(split.as_searched(slice(None)))
        values = as_searched if traits.predicts else own(split.on(slice(None)).values)
        values, n_searched = average_ranks(values) if traits.on_ranks else values, searched.shape[1]
        groups, weights = self._lines_of(result, numbering.signs(members).astype(float))
        with np.errstate(all="ignore"):
            sides = self._sides(values, weights, groups, n_searched)
            lines, drawn_as = self._over_time(sides, n_searched)
            spread = self._spread(as_searched, n_searched, result) if "weights" in result else None
        return ResultCharts(
            groups,
            traits.predicts or traits.weights == "eigenvector",
            lines,
            drawn_as,
            self._centred(sides, n_searched) if traits.two_sided or traits.weights else None,
            spread,
            rolling,
            self._pairs(searched),
            self._decisive_row(searched, record, sides),
        )

    def _lines_of(self, result: dict[str, Any], signs: Floats) -> tuple[list[list[int]], Floats]:
        """The places of the members of each line, and every member's weight in its own."""
        traits, places, n_left = self._query.traits, list(range(len(signs))), len(result["LHS"])
        if traits.two_sided:
            weights = np.array(result["weights"], float) if traits.predicts else signs
            return [places[:n_left], places[n_left:]], weights
        if not traits.weights:
            return [[place] for place in places], signs
        # The weightiest member against the mix of the others that cancels it.
        mix = np.array(result["weights"])
        lone = int(np.abs(mix).argmax())
        weights = -mix * np.sign(mix[lone])
        weights[lone] = 1
        return [[lone], places[:lone] + places[lone + 1 :]], weights

    def _sides(
        self, values: Floats, weights: Floats, groups: list[list[int]], n_searched: int
    ) -> Floats:
        """Distances keep their units. All else is in standard deviations of the searched rows."""
        traits = self._query.traits
        if traits.has_units:
            merge = np.mean if self._query.combine == "mean" else np.sum
            return np.array([merge(values[places], axis=0) for places in groups])
        values = values if traits.predicts else _in_deviations(values, n_searched)
        sides = np.array([weights[places] @ values[places] for places in groups])
        # A fit is on the scale of what it explains, so that it shows how much it misses.
        return _in_deviations(sides, n_searched, sides[:1] if traits.predicts else sides)

    def _centred(self, sides: Floats, n_searched: int) -> Floats:
        if self._query.traits.has_units:
            return sides
        return sides - sides[:, :n_searched].mean(axis=1, keepdims=True)

    def _over_time(self, sides: Floats, n_searched: int) -> tuple[Floats, str]:
        """Moves look like noise however well they agree, so they are added up again."""
        traits, transforms = self._query.traits, self._split.transforms
        ranked = traits.on_ranks or any(x.name == "rank" for x in transforms)
        if traits.has_units:
            words = "values"
        else:
            words = "standardised ranks" if ranked else "standardised values"
        if not gives_moves(transforms):
            return self._centred(sides, n_searched), words.capitalize()
        if ranked:
            sides = sides - sides.mean(axis=1, keepdims=True)
        elif traits.predicts:  # the intercept
            sides = sides + (sides[0] - sides)[:, :n_searched].mean(axis=1, keepdims=True)
        return sides.cumsum(axis=1), f"Running total of {words.replace('values', 'moves')}"

    def _spread(self, values: Floats, n_searched: int, result: dict[str, Any]) -> Spread:
        weights = np.array(result["weights"], float)
        if self._query.traits.weights == "eigenvector":
            values = _in_deviations(values, n_searched)
        else:
            weights[len(result["LHS"]) :] *= -1
        # The intercept is the mean of the rest on the searched rows.
        residuals = weights @ (values - values[:, :n_searched].mean(axis=1, keepdims=True))
        residuals[np.abs(residuals) < _ROUNDING * (np.abs(weights) @ np.abs(values)).mean()] = 0
        return Spread.of(residuals, n_searched, self._split.transforms)

    def _pairs(self, searched: Floats) -> Floats:
        """Filled below the diagonal."""
        below = np.tril_indices(len(searched), -1)
        pairs = np.zeros(len(below[0]), record_type(self.pair_query.pattern))
        pairs["members"] = np.stack(below, axis=1)
        square = np.full((len(searched), len(searched)), np.nan)
        square[below] = Rescorer(searched, self.pair_query, self._resources)(pairs)
        return square

    def _decisive_row(self, searched: Floats, record: Records, sides: Floats) -> DecisiveRow | None:
        """The suspect adds most to the sides' product. No row can shorten a distance."""
        query, n_searched, score = self._query, searched.shape[1], float(record["score"][0])
        if query.traits.has_units or n_searched <= FEWEST_ROWS or score <= 0:
            return None
        units = unit_vectors(sides[:, :n_searched])
        shares = units if query.traits.two_sided or query.traits.weights else np.abs(units)
        row, plain = int(shares.prod(axis=0).argmax()), replace(query, lags=())
        record, present = record.copy(), record["members"] >= 0
        signs = query.members.signs(record["members"][present])
        record["members"][present] = plain.members.numbered(np.arange(len(searched)), 0, signs)
        without = float(Rescorer(np.delete(searched, row, 1), plain, self._resources)(record)[0])
        return None if without > (1 - _CARRIED) * score else DecisiveRow(row, without)


def _in_deviations(values: Floats, n_searched: int, model: Floats | None = None) -> Floats:
    """Those of the model, or their own. Scaled down first, so that no square overflows."""
    model = (values if model is None else model)[:, :n_searched]
    largest = np.abs(model).max(axis=1, keepdims=True)
    return values / largest / (model / largest).std(axis=1, keepdims=True)
