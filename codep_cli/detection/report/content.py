"""Gathers what the report of a search shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from codep_cli.detection.formatting import Findings
from codep_cli.detection.parameters import keywords_in
from codep_cli.detection.report.document import omissions_of, source_of, typed_flags
from codep_cli.detection.report.leading import ResultCharter, ResultCharts
from codep_cli.detection.report.listing import most_listed
from codep_cli.detection.report.maps import Map
from codep_cli.reading.names import place_in
from codep_cli.search.query import Query
from codep_cli.series.split import Split
from codep_cli.series.table import Omission, SeriesTable

_CHARTED = 20
_RECURRING = 15
_BATCH = 200_000


@dataclass(frozen=True)
class ReportContent:
    """All that a report shows."""

    source: str
    query: Query
    flags: list[str]
    split: Split
    omissions: list[Omission]
    n_candidates: int
    n_results: int
    n_results_estimated: bool
    n_surrogates: int | None
    complete: bool
    trends: bool
    advice: Sequence[str]  # why there are no results, and what would give some
    pair_measure: str
    best: pl.DataFrame  # the results in the table, with members as lists
    charted_results: list[ResultCharts]
    recurring: list[tuple[str, int]]  # series, each with the number of results that it is in
    map: Map | None

    @property
    def standardised(self) -> bool:
        """Whether scores on any rows can be compared."""
        return self.query.traits.standardises

    @property
    def score_range(self) -> list[float]:
        """What a chart of scores always shows, so that it does not magnify a steady one."""
        return [0.0, float(self.query.traits.highest == 1)] if self.standardised else []

    @property
    def drawn_rows(self) -> SeriesTable:
        """Without the first, which serve only as the past of lagged members."""
        nothing = self.split.whole.take_series(np.empty(0, np.int64))
        return nothing.take_rows(slice(self.query.members.look_back, None))

    @property
    def n_scored(self) -> int:
        """How many of those were searched."""
        return self.split.searched.n_rows - self.query.members.look_back


def content_of(findings: Findings) -> ReportContent:
    searched = findings.split.searched
    query, bests = findings.query, findings.formatter.surrogate_bests
    records = next(findings.results.batches(most_listed(searched.names, query.pattern.size)))
    best = findings.formatter(records, "lists")
    charter = ResultCharter(findings.split, query, findings.context.resources)
    return ReportContent(
        source=source_of(findings.parameters["inputPath"]),
        query=query,
        flags=flags_of(findings),
        split=findings.split,
        omissions=omissions_of(searched),
        n_candidates=findings.n_candidates,
        n_results=findings.estimated_count or len(findings.results),
        n_results_estimated=findings.estimated_count is not None,
        n_surrogates=None if bests is None else len(bests),
        complete=findings.complete,
        trends=findings.trends,
        advice=findings.advice,
        pair_measure=charter.pair_query.measure,
        best=best,
        charted_results=charter.charted_results(records[:_CHARTED], best),
        recurring=_recurring(findings),
        map=_map(searched),
    )


def _map(table: SeriesTable) -> Map | None:
    places = {name: table.places.get(name) or place_in(name) for name in table.names}
    known = {name: place for name, place in places.items() if place}
    return Map.of(known) if len(set(known.values())) > 1 else None


def flags_of(findings: Findings) -> list[str]:
    query, keywords = findings.query, keywords_in(findings.parameters)
    for key in ("partition", "seed"):
        keywords[key] = keywords[key] or False
    keywords["join"] = keywords.get("join") == "inner" and "inner"
    return typed_flags({"measure": query.measure, "pattern": str(query.pattern)} | keywords)


def _recurring(findings: Findings) -> list[tuple[str, int]]:
    """Counted over all results, also those that the table has no room for."""
    names = findings.split.searched.names
    counts = np.zeros(len(names), np.int64)
    for records in findings.results.batches(_BATCH):
        members = records["members"]
        series = findings.query.members.series(members[members >= 0])
        counts += np.bincount(series, minlength=len(names))
    leaders = np.argsort(-counts, kind="stable")[:_RECURRING]
    return [(names[series], int(counts[series])) for series in leaders if counts[series]]
