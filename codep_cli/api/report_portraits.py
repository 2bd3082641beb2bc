"""What the report draws for each leading result."""

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.scheduling.resources import Resources
from codep_cli.search.query import Query
from codep_cli.search.records import Records, record_type
from codep_cli.search.rescoring import CORRELATIONS, Rescorer
from codep_cli.search.shapes import Shape
from codep_cli.series.gaps import FEWEST_ROWS, Split
from codep_cli.series.standardise import average_ranks, unit_vectors
from codep_cli.writing.report.content import Carrier, Portrait, Rolling

_WINDOWS = 80
_WINDOW_SHARE = 0.1  # of the rows
_SHORTEST_WINDOW = 20
_CARRIED = 0.2  # one row carries a result that loses this share of its score without it
_DIFFERENCES = {"returns", "log-returns", "diff"}
_DISTANCES = ("euclidean", "manhattan")


class Sitting:
    """Scores a few results again, from their members alone, on whichever rows a chart needs."""

    def __init__(self, split: Split, query: Query, resources: Resources) -> None:
        self._split, self._query, self._resources = split, query, resources
        # A multipole of two is an absolute correlation, and the sign is worth seeing.
        measure = "pearson" if query.measure == "multipole" else query.measure
        pair = Shape(2, 0) if measure == "total-correlation" else Shape(1, 1)
        self.pair_query = Query(measure, pair, combine=query.combine, bins=query.bins)

    def portraits(self, records: Records, frame: pl.DataFrame) -> list[Portrait]:
        """`frame` starts with the same results, with their members as lists."""
        if not len(records):
            return []
        split, records = self._narrowed(self._split, records)
        rolling = self._rolling(split, records)
        return [
            self._portrait(
                *self._narrowed(split, records[at : at + 1]),
                rolling._replace(scores=rolling.scores[:, at]),
                frame["weights"][at].to_numpy() if self._query.measure == "multipole" else None,
            )
            for at in range(len(records))
        ]

    def _narrowed(self, split: Split, records: Records) -> tuple[Split, Records]:
        """Only the series in these results, and the results renumbered to suit."""
        signed, records = int(self._query.signed), records.copy()
        present = records["members"] >= 0
        members = records["members"][present]
        series, places = np.unique(members >> signed, return_inverse=True)
        records["members"][present] = places << signed | members & signed
        return split.of_series(series), records

    def _scores(self, split: Split, records: Records, rows: slice | Bools) -> Floats:
        return Rescorer(split.on(rows).values, self._query, self._resources)(records)

    def _rolling(self, split: Split, records: Records) -> Rolling:
        n_rows = split.whole.n_rows
        shortest = max(FEWEST_ROWS, min(_SHORTEST_WINDOW, n_rows // 2))
        window = max(shortest, round(_WINDOW_SHARE * n_rows))
        stops = np.unique(np.linspace(window, n_rows, _WINDOWS).round().astype(np.int64))
        scores = [self._scores(split, records, slice(stop - window, stop)) for stop in stops]
        return Rolling(window, stops - 1, np.array(scores))

    def _portrait(
        self, split: Split, record: Records, rolling: Rolling, mix: Floats | None
    ) -> Portrait:
        query, signed = self._query, int(self._query.signed)
        present = record["members"][0] >= 0
        members = record["members"][0][present]
        series, signs = members >> signed, 1.0 - 2 * (members & signed)
        values = split.on(slice(None)).values[series]
        values = average_ranks(values) if query.measure == "spearman" else values
        places, n_left = list(range(len(members))), int(present[: query.pattern.left].sum())
        if query.entry.two_sided:
            labels = [places[:n_left], places[n_left:]]
        elif mix is None:
            labels = [[place] for place in places]
        else:  # the weightiest member against the mix of the others that cancels it
            lone = int(np.abs(mix).argmax())
            labels, signs = [[lone], places[:lone] + places[lone + 1 :]], -mix * np.sign(mix[lone])
            signs[lone] = 1
        with np.errstate(all="ignore"):
            sides = self._sides(values, signs, labels, split.searched.n_rows)
            lines, drawn_as = self._over_time(sides, split)
        return Portrait(
            labels,
            lines,
            drawn_as,
            None if query.measure == "total-correlation" else self._centred(sides, split),
            rolling,
            self._pairs(split, series),
            self._carrier(split, record, sides),
        )

    def _sides(
        self, values: Floats, weights: Floats, labels: list[list[int]], n_searched: int
    ) -> Floats:
        """Distances keep their units. All else is in standard deviations of the searched rows."""
        if self._query.measure in _DISTANCES:
            merge = np.mean if self._query.combine == "mean" else np.sum
            return np.array([merge(values[places], axis=0) for places in labels])
        values = _in_deviations(values, n_searched)
        sides = np.array([weights[places] @ values[places] for places in labels])
        return _in_deviations(sides, n_searched)

    def _centred(self, sides: Floats, split: Split) -> Floats:
        if self._query.measure in _DISTANCES:
            return sides
        return sides - sides[:, : split.searched.n_rows].mean(axis=1, keepdims=True)

    def _over_time(self, sides: Floats, split: Split) -> tuple[Floats, str]:
        """Moves look like noise however well they agree, so they are added up again."""
        transforms = {transform.name for transform in split.transforms}
        ranked = self._query.measure == "spearman" or "rank" in transforms
        if self._query.measure in _DISTANCES:
            words = "values"
        else:
            words = "standardised ranks" if ranked else "standardised values"
        if not transforms & _DIFFERENCES:
            return self._centred(sides, split), words.capitalize()
        moves = sides - sides.mean(axis=1, keepdims=True) if ranked else sides
        return moves.cumsum(axis=1), f"Running total of {words.replace('values', 'moves')}"

    def _pairs(self, split: Split, series: Ints) -> Floats:
        """Filled below the diagonal."""
        below = np.tril_indices(len(series), -1)
        pairs = np.zeros(len(below[0]), record_type(self.pair_query.pattern))
        pairs["members"] = np.stack(below, axis=1)
        square = np.full((len(series), len(series)), np.nan)
        scorer = Rescorer(split.searched.values[series], self.pair_query, self._resources)
        square[below] = scorer(pairs)
        return square

    def _carrier(self, split: Split, record: Records, sides: Floats) -> Carrier | None:
        """The suspect adds most to the sides' product. No row can shorten a distance."""
        n_searched, score = split.searched.n_rows, float(record["score"][0])
        if self._query.measure in _DISTANCES or n_searched <= FEWEST_ROWS or score <= 0:
            return None
        units = unit_vectors(sides[:, :n_searched])
        shares = units if self._query.measure in CORRELATIONS else np.abs(units)
        row, rows = int(shares.prod(axis=0).argmax()), np.arange(split.whole.n_rows)
        without = float(self._scores(split, record, (rows < n_searched) & (rows != row))[0])
        return None if without > (1 - _CARRIED) * score else Carrier(row, without)


def _in_deviations(values: Floats, n_searched: int) -> Floats:
    """Scaled by the largest value first, so that no square overflows."""
    values = values / np.abs(values[:, :n_searched]).max(axis=1, keepdims=True)
    return values / values[:, :n_searched].std(axis=1, keepdims=True)
