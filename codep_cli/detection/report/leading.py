"""What is drawn for each leading result, and the scoring that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.linalg import norm

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.runtime.resources import Resources
from codep_cli.search.catalogue import MEASURES
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import Records, record_type
from codep_cli.search.rescoring import Rescorer
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.series.split import Split
from codep_cli.series.standardise import average_ranks, unit_vectors
from codep_cli.series.transforms import Transform

_WINDOWS = 80
_WINDOW_SHARE = 0.1  # of the rows
_SHORTEST_WINDOW = 20
_CARRIED = 0.2  # one row carries a result that loses this share of its score without it
_DIFFERENCES = {"returns", "log-returns", "diff"}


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
        if _are_moves(transforms):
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
        # A multipole of two is an absolute correlation, and the sign is worth seeing.
        measure = "pearson" if query.traits.weights == "eigenvector" else query.measure
        pair = Shape(1, 1) if MEASURES[measure].two_sided else Shape(2, 0)
        self.pair_query = Query(measure, pair, combine=query.combine, bins=query.bins)

    def charted_results(self, records: Records, frame: pl.DataFrame) -> list[ResultCharts]:
        """`frame` starts with the same results, with their members as lists."""
        if not len(records):
            return []
        split, records = self._narrowed(self._split, records)
        rolling = self._rolling(split, records)
        return [
            self._charted(
                *self._narrowed(split, records[at : at + 1]),
                rolling._replace(scores=rolling.scores[:, at]),
                frame.row(at, named=True),
            )
            for at in range(len(records))
        ]

    def _narrowed(self, split: Split, records: Records) -> tuple[Split, Records]:
        """Only the series in these results, and the results renumbered to suit."""
        records = records.copy()
        series, records["members"] = self._query.members.narrowed(records["members"])
        return split.of_series(series), records

    def _scores(self, split: Split, records: Records, rows: slice | Bools) -> Floats:
        return Rescorer(split.on(rows).values, self._query, self._resources)(records)

    def _rolling(self, split: Split, records: Records) -> RollingScores:
        n_rows = split.whole.n_rows
        shortest = max(FEWEST_ROWS, min(_SHORTEST_WINDOW, n_rows // 2))
        window = max(shortest, round(_WINDOW_SHARE * n_rows))
        stops = np.unique(np.linspace(window, n_rows, _WINDOWS).round().astype(np.int64))
        scores = [self._scores(split, records, slice(stop - window, stop)) for stop in stops]
        return RollingScores(window, stops - 1, np.array(scores))

    def _charted(
        self, split: Split, record: Records, rolling: RollingScores, result: dict[str, Any]
    ) -> ResultCharts:
        query = self._query
        mix = np.array(result["weights"]) if query.traits.weights == "eigenvector" else None
        present = record["members"][0] >= 0
        members = record["members"][0][present]
        series, signs = query.members.series(members), query.members.signs(members).astype(float)
        values = split.on(slice(None)).values[series]
        values = average_ranks(values) if query.traits.on_ranks else values
        places, n_left = list(range(len(members))), int(present[: query.pattern.left].sum())
        if query.traits.two_sided:
            groups = [places[:n_left], places[n_left:]]
        elif mix is None:
            groups = [[place] for place in places]
        else:  # the weightiest member against the mix of the others that cancels it
            lone = int(np.abs(mix).argmax())
            groups, signs = [[lone], places[:lone] + places[lone + 1 :]], -mix * np.sign(mix[lone])
            signs[lone] = 1
        with np.errstate(all="ignore"):
            sides = self._sides(values, signs, groups, split.searched.n_rows)
            lines, drawn_as = self._over_time(sides, split)
            spread = self._spread(split, series, result) if "weights" in result else None
        return ResultCharts(
            groups,
            mix is not None,
            lines,
            drawn_as,
            None if query.traits.has_bins else self._centred(sides, split),
            spread,
            rolling,
            self._pairs(split, series),
            self._decisive_row(split, record, sides),
        )

    def _sides(
        self, values: Floats, weights: Floats, groups: list[list[int]], n_searched: int
    ) -> Floats:
        """Distances keep their units. All else is in standard deviations of the searched rows."""
        if self._query.traits.has_units:
            merge = np.mean if self._query.combine == "mean" else np.sum
            return np.array([merge(values[places], axis=0) for places in groups])
        values = _in_deviations(values, n_searched)
        sides = np.array([weights[places] @ values[places] for places in groups])
        return _in_deviations(sides, n_searched)

    def _centred(self, sides: Floats, split: Split) -> Floats:
        if self._query.traits.has_units:
            return sides
        return sides - sides[:, : split.searched.n_rows].mean(axis=1, keepdims=True)

    def _over_time(self, sides: Floats, split: Split) -> tuple[Floats, str]:
        """Moves look like noise however well they agree, so they are added up again."""
        ranked = self._query.traits.on_ranks or any(x.name == "rank" for x in split.transforms)
        if self._query.traits.has_units:
            words = "values"
        else:
            words = "standardised ranks" if ranked else "standardised values"
        if not _are_moves(split.transforms):
            return self._centred(sides, split), words.capitalize()
        moves = sides - sides.mean(axis=1, keepdims=True) if ranked else sides
        return moves.cumsum(axis=1), f"Running total of {words.replace('values', 'moves')}"

    def _spread(self, split: Split, series: Ints, result: dict[str, Any]) -> Spread:
        """The searched and the held-out rows are each transformed as they were for their score."""
        parts = [split.searched, *([split.on(split.held_out)] if split.held_out else [])]
        values = np.hstack([part.values[series] for part in parts])
        weights, n_searched = np.array(result["weights"], float), split.searched.n_rows
        if self._query.traits.weights == "eigenvector":
            values = _in_deviations(values, n_searched)
        else:
            weights[len(result["LHS"]) :] *= -1
        # The intercept is the mean of the rest on the searched rows.
        residuals = weights @ (values - values[:, :n_searched].mean(axis=1, keepdims=True))
        return Spread.of(residuals, n_searched, split.transforms)

    def _pairs(self, split: Split, series: Ints) -> Floats:
        """Filled below the diagonal."""
        below = np.tril_indices(len(series), -1)
        pairs = np.zeros(len(below[0]), record_type(self.pair_query.pattern))
        pairs["members"] = np.stack(below, axis=1)
        square = np.full((len(series), len(series)), np.nan)
        scorer = Rescorer(split.searched.values[series], self.pair_query, self._resources)
        square[below] = scorer(pairs)
        return square

    def _decisive_row(self, split: Split, record: Records, sides: Floats) -> DecisiveRow | None:
        """The suspect adds most to the sides' product. No row can shorten a distance."""
        n_searched, score = split.searched.n_rows, float(record["score"][0])
        if self._query.traits.has_units or n_searched <= FEWEST_ROWS or score <= 0:
            return None
        units = unit_vectors(sides[:, :n_searched])
        shares = units if self._query.traits.standardises else np.abs(units)
        row, rows = int(shares.prod(axis=0).argmax()), np.arange(split.whole.n_rows)
        without = float(self._scores(split, record, (rows < n_searched) & (rows != row))[0])
        return None if without > (1 - _CARRIED) * score else DecisiveRow(row, without)


def _are_moves(transforms: Sequence[Transform]) -> bool:
    return any(transform.name in _DIFFERENCES for transform in transforms)


def _in_deviations(values: Floats, n_searched: int) -> Floats:
    """Scaled by the largest value first, so that no square overflows."""
    values = values / np.abs(values[:, :n_searched]).max(axis=1, keepdims=True)
    return values / values[:, :n_searched].std(axis=1, keepdims=True)
