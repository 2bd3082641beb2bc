"""Turns a search's records into frames: flat for CSV, with lists for JSON and Parquet."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.detection.advice import advice_for_none
from codep_cli.detection.appraisal import Appraiser, narrowed
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.spilling import joined
from codep_cli.search.collecting import BestCollector, FullCollector, SortedRecords
from codep_cli.search.engine import Search
from codep_cli.search.members import Members, operator_before, term_text
from codep_cli.search.problem import Inputs, Problem, SearchContext
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import Records, rows_of
from codep_cli.search.rescoring import Rescorer
from codep_cli.search.significance import p_values
from codep_cli.search.walks import Tally
from codep_cli.series.diagnosis import SpikeCheck
from codep_cli.series.split import Split
from codep_cli.series.table import SeriesTable

# `java` is the six columns of the Java library's results.csv; `flat` adds the rest as text.
ResultLayout = Literal["java", "flat", "lists"]
_SIGN_TEXTS = pl.Series([None, "1", "-1"])


def layout_for(form: str) -> ResultLayout:
    return "flat" if form == "csv" else "lists"


def decimals_for(scores: pl.Series) -> int:
    """Enough to tell these falling scores apart when they are near 1."""
    nines = -math.log10(max(abs(1 - scores[len(scores) // 2]), 1e-5)) if len(scores) else 0
    return max(3, int(nines) + 2)


def readable(flat: pl.DataFrame, query: Query) -> pl.DataFrame:
    """The columns that a person reads results by."""
    window = [name for name in ("from", "to") if name in flat]
    checks = [name for name in ("own_past", "holdout", "holdout_r2", "p_value") if name in flat]
    part = (pl.col("sim") - pl.col("jump")).alias("best part")
    table = flat.select(*window, "relation", pl.col("sim").alias("score"), part, *checks)
    if not query.traits.predicts:
        return table
    texts = [" ".join(f"{float(x):.3g}" for x in text.split()[1:]) for text in flat["weights"]]
    return table.with_columns(weights=pl.Series(texts, dtype=pl.String))


class ResultFrames:
    """Lays out records as frames, with their members named."""

    def __init__(self, names: Sequence[str], positions: Ints, query: Query) -> None:
        # A last entry of null is what the padding of −1 picks.
        self._names = pl.Series([*names, None], dtype=pl.String)
        self._positions = pl.Series([*positions.tolist(), None], dtype=pl.Int64)
        self._position_texts = self._positions.cast(pl.String)
        self._pattern, self._members = query.pattern, query.members
        self._lag_texts = pl.Series([*map(str, query.members.all_lags), None])
        self._terms = pl.Series(
            [term_text(name, lag) for name in names for lag in self._members.all_lags] + [None]
        )

    def frame(
        self, records: Records, layout: ResultLayout, jumps: Floats | None = None
    ) -> pl.DataFrame:
        members = records["members"]
        series = self._members.series(members)
        signs = self._members.signs(members) if self._members.signed else None
        timed = "timestamp" in (records.dtype.names or ())
        timestamps = records["timestamp"] if timed else np.zeros(len(records), np.int64)
        figures = [pl.Series("score", records["score"]), pl.Series("timestamp", timestamps)]
        figures += [pl.Series("jump", jumps, nan_to_null=True)] * (jumps is not None)
        lags = self._members.lags(members) if self._members.look_back else None
        if layout == "lists":
            listed = self._with_lists(pl.DataFrame(figures), series, signs)
            return listed if lags is None else listed.with_columns(lags=ragged(lags, lags >= 0))
        picks = _picks(series, len(self._names))
        frame = pl.DataFrame(
            [self._position_texts.gather(pick).alias(f"number{i}") for i, pick in enumerate(picks)]
            + [self._names.gather(pick).alias(f"name{i}") for i, pick in enumerate(picks)]
            + figures
        )
        lhs, rhs = self._sides("number")
        left, right = self._sides("name")
        columns = {
            "lhs": _joined(lhs, "-"),
            "rhs": _joined(rhs, "-"),
            "headers1": _joined(left, "-"),
            "headers2": _joined(right, "-"),
            "sim": pl.col("score"),
            "timestamp": pl.col("timestamp"),
        }
        if layout == "flat":
            columns |= {"jump": pl.col("jump"), "relation": self.relations(members)}
        if signs is not None:
            texts = [pl.lit(_SIGN_TEXTS.gather(pick)) for pick in _picks(signs, len(_SIGN_TEXTS))]
            columns["signs"] = _joined(texts, " ")
        if lags is not None:
            places = np.where(lags < 0, -1, np.searchsorted(self._members.all_lags, lags))
            picks = _picks(places, len(self._lag_texts))
            columns["lags"] = _joined([pl.lit(self._lag_texts.gather(x)) for x in picks], " ")
        return frame.select(**columns)

    def _with_lists(
        self, figures: pl.DataFrame, series: NDArray[Any], signs: NDArray[Any] | None
    ) -> pl.DataFrame:
        left, right = np.hsplit(series, [self._pattern.left])
        return figures.select(
            LHS=ragged(left, left >= 0, self._positions),
            RHS=ragged(right, right >= 0, self._positions),
            similarity="score",
            lHeaders=ragged(left, left >= 0, self._names),
            rHeaders=ragged(right, right >= 0, self._names),
            timestamp="timestamp",
            jump="jump",
            **({} if signs is None else {"signs": ragged(signs, signs != 0)}),
        )

    def relations(self, members: NDArray[Any]) -> pl.Expr:
        """From the terms of each place: the operator that a member has there, and its name."""
        signs = [1, -1][: self._members.n_signs]
        n_left, terms = self._pattern.left if self._pattern.right else None, []
        count = len(signs) * (len(self._terms) - 1)
        names = self._terms.gather(np.arange(count + 1) // len(signs))
        for place, pick in enumerate(_picks(members, count + 1)):
            operators = pl.Series([operator_before(place, sign, n_left) for sign in signs])
            own = operators.gather(np.arange(count + 1) % len(signs)) + names
            terms.append(pl.lit(own.gather(pick)))
        return _joined(terms, "")

    def _sides(self, prefix: str) -> tuple[list[pl.Expr], list[pl.Expr]]:
        columns = [pl.col(f"{prefix}{place}") for place in range(self._pattern.size)]
        return columns[: self._pattern.left], columns[self._pattern.left :]


def ragged(cells: NDArray[Any], present: Bools, lookup: pl.Series | None = None) -> pl.Series:
    """Each row's present cells as a list or, with `lookup`, the entries that they point to.

    Rows of one length are built as a block, several times faster than dropping nulls from lists.
    """
    kind = pl.List(pl.Series(cells[:0].ravel()).dtype if lookup is None else lookup.dtype)
    if not cells.size:
        return pl.repeat([], len(cells), dtype=kind, eager=True)
    lengths, places = present.sum(axis=1), np.empty(len(cells), np.uint32)
    parts: list[pl.Series] = []
    for length in np.flatnonzero(np.bincount(lengths)):
        fits = lengths == length
        flat = pl.Series(cells[present & fits[:, None]])
        flat = flat if lookup is None else lookup.gather(flat)
        places[fits] = sum(map(len, parts)) + np.arange(len(flat) // length)
        parts.append(flat.reshape((-1, int(length))).arr.to_list())
    return parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True).gather(places)


def _picks(numbers: NDArray[Any], count: int) -> list[pl.Series]:
    """Each column as places in a list of `count` entries, in which −1 is the last."""
    return [pl.Series(column.astype(np.uint32)) for column in numbers.T % count]


def _joined(parts: list[pl.Expr], separator: str) -> pl.Expr:
    if len(parts) < 2:
        return parts[0] if parts else pl.lit(None, pl.String)
    return pl.concat_str(parts, separator=separator, ignore_nulls=True)


class ResultFormatter:
    """Turns a search's records into frames, with the columns that need more scoring."""

    def __init__(self, problem: Problem, split: Split, *, holds_out: bool) -> None:
        self._split, self._holds_out, self._many = split, holds_out, True
        self._measure, self._scorer, self._shapes = problem.measure, problem.scorer, problem.shapes
        self._resources, table = problem.context.resources, split.searched
        self._query = query = problem.query
        self._frames = ResultFrames(table.names, table.positions, query)
        self.row_bytes = query.pattern.size * (56 + max(map(len, table.names)))
        self.surrogate_bests: Floats | None = None  # known only after the search

    def keep_only_scoring(self, *, many: bool) -> None:
        """Once the search is over, free what grows with the square of the series."""
        self._measure.keep_only_scoring()
        self._many = many
        if not many:
            self._measure.forget_products()

    def __call__(self, records: Records, layout: ResultLayout) -> pl.DataFrame:
        merits, records, query = records["score"], self._scorer.scored(records), self._query
        jumps = None if layout == "java" else self._scorer.jumps(records)
        fits = layout != "java" and query.traits.weights == "regression"
        appraiser, own = self._appraiser_for(records)
        figures = {"own_past": self._own_past(records)} if query.lags else {}
        if self._holds_out:
            figures["holdout"] = appraiser.holdout_scores(own)
        if self.surrogate_bests is not None:
            figures["p_value"] = p_values(merits, self.surrogate_bests)
        columns: dict[str, Any] = {name: _numbers(values) for name, values in figures.items()}
        if fits:
            hedges = appraiser.hedges(own)
            if self._holds_out and not query.traits.predicts:
                columns["holdout_r2"] = _numbers(appraiser.holdout_r2(own, hedges))
            columns["weights"] = _listed(hedges.weights, records, layout)
            columns |= {"intercept": _numbers(hedges.intercepts), "r2": _numbers(hedges.r2)}
        elif layout != "java" and query.traits.weights:
            columns["weights"] = _listed(self._mixes(records), records, layout)
        if layout == "lists":
            columns["relation"] = self._frames.relations(records["members"])
        return self._frames.frame(records, layout, jumps).with_columns(**columns)

    def relations(self, records: Records) -> list[str]:
        return pl.select(self._frames.relations(records["members"])).to_series().to_list()

    def to_check(self, records: Records, spiky: Bools) -> Iterator[SpikeCheck]:
        """Those results that have a member with a spike, each able to score itself anew."""
        query, members = self._query, records["members"]
        has_spike = (spiky[query.members.series(members)] & (members >= 0)).any(axis=1)
        plain, resources = replace(query, lags=()), replace(self._resources, threads=1)
        for at in np.flatnonzero(has_spike):
            alone = records[at : at + 1].copy()
            (name,) = self.relations(alone)
            table, alone["members"] = _terms_of(self._split.searched, alone["members"], query)
            yield SpikeCheck(name, table, partial(_rescored, alone, plain, resources))

    def _appraiser_for(self, records: Records) -> tuple[Appraiser, Records]:
        """A few results are quicker to appraise on their own series alone."""
        if self._many or not len(records):
            return self._appraiser_of_all, records
        split, records = narrowed(self._split, records, self._query)
        return Appraiser(split, self._query, self._resources), records

    @cached_property
    def _appraiser_of_all(self) -> Appraiser:
        return Appraiser(self._split, self._query, self._resources)

    def _own_past(self, records: Records) -> Floats:
        """The left side's score against itself, at the least positive lag of each result."""
        query, members, scores = self._query, self._query.members, np.full(len(records), np.nan)
        for shape in self._shapes if query.traits.fewest_members == 2 else ():
            rows, groups = rows_of(records, shape, query.pattern)
            lags = members.lags(groups)
            rows, groups, lags = (each[lags.any(axis=1)] for each in (rows, groups, lags))
            least = np.where(lags > 0, lags, members.look_back).min(axis=1, keepdims=True)
            first = lags.argmin(axis=1)[:, None]
            now = groups[:, : shape.left] if shape.right else np.take_along_axis(groups, first, 1)
            past = members.numbered(members.series(now), least, members.signs(now))
            both = Shape(shape.left, shape.left) if shape.right else Shape(2, 0)
            scores[rows] = self._measure.score(np.c_[now, past].astype(np.int32), both)
        return scores

    def _mixes(self, records: Records) -> Floats:
        mixes = np.empty(records["members"].shape)
        for shape in self._shapes:
            rows, groups = rows_of(records, shape, self._query.pattern)
            mixes[rows, : shape.size] = self._measure.weights(groups)  # type: ignore[attr-defined]
        return mixes


def _listed(weights: Floats, records: Records, layout: ResultLayout) -> pl.Series | pl.Expr:
    """As lists, or for CSV as text with spaces between."""
    present = records["members"] >= 0
    if layout == "lists":
        return ragged(weights, present)
    columns = np.where(present, weights, np.nan).T
    return _joined([pl.lit(_numbers(column).cast(pl.String)) for column in columns], " ")


def _terms_of(table: SeriesTable, members: Ints32, query: Query) -> tuple[SeriesTable, Ints32]:
    """One group's series, each shifted by its lag; and its members among those."""
    series, members = query.members.narrowed(members)
    table, present = table.take_series(series), members >= 0
    values = query.members.lagged(table.values)[np.sort(query.members.terms(members[present]))]
    table = table.take_rows(slice(query.members.look_back, None)).with_values(values)
    plain = Members(query.signed).numbered(
        query.members.series(members), 0, query.members.signs(members)
    )
    return table, np.where(present, plain, -1)


def _rescored(record: Records, query: Query, resources: Resources, values: Floats) -> float:
    return float(Rescorer(values, query, resources)(record)[0])


def _numbers(values: Floats) -> pl.Series:
    return pl.Series(values, nan_to_null=True)


@dataclass(frozen=True)
class Findings:
    """All that a finished search leaves for its results, its stats and its report."""

    query: Query
    results: BestCollector | FullCollector | SortedRecords
    context: SearchContext
    inputs: Inputs
    tally: Tally
    n_candidates: int
    complete: bool
    strategies: set[str]
    split: Split
    formatter: ResultFormatter
    parameters: dict[str, Any]
    trends: bool
    estimated_count: int | None  # set when only the best of too many results were kept

    @classmethod
    def of(cls, search: Search, *rest: Any) -> "Findings":
        """Without the search itself, which holds the pairwise values."""
        problem = search.problem
        counts = search.tally, problem.n_candidates, search.complete, search.strategies
        return cls(problem.query, search.results, problem.context, problem.inputs, *counts, *rest)

    @cached_property
    def advice(self) -> list[str]:
        """If there are no results: which flag removed them, and what would give some."""
        if len(self.results) or not self.complete:
            return []
        return advice_for_none(self.query, self.inputs, self.context, self.formatter.relations)

    def __getstate__(self) -> dict[str, Any]:
        """For pickling, with the results in memory and not behind a lock or in a file."""
        records = joined(list(self.results.batches(1 << 20)))
        return self.__dict__ | {"results": SortedRecords(records)}

    def stats_of_checks(self) -> dict[str, Any]:
        stats: dict[str, Any] = {}
        whole, searched = self.split.whole, self.split.searched
        if self.split.held_out:
            stats["nHoldoutRows"] = whole.n_rows - searched.n_rows
            stats["firstHoldoutRow"] = whole.row_label(searched.n_rows)
            stats["lastHoldoutRow"] = whole.row_label(-1)
        if self.formatter.surrogate_bests is not None:
            stats["nSurrogates"] = len(self.formatter.surrogate_bests)
        return stats
