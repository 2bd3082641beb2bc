"""Lays out the report of a search for its template: columns, labels and the filter's names."""

import json
from collections import Counter
from itertools import accumulate, chain
from typing import Any, NamedTuple

from codep_cli.detection.formatting import Findings, decimals_for
from codep_cli.detection.report.charts import Timeline
from codep_cli.detection.report.content import ReportContent, content_of
from codep_cli.detection.report.document import write_page
from codep_cli.detection.report.labels import labels_of
from codep_cli.search.members import relation_operators

_OTHER_NAMES_BYTES = 100_000
_BRIEF = 16  # letters of a name in the table of pairs
_RADII = 2.5, 7.0  # of a dot on the map, in pixels


class Column(NamedTuple):
    """A figure that results may have."""

    key: str
    heading: str
    is_score: bool = True  # rounded as scores are, and better when higher


_COLUMNS = (
    Column("similarity", "Score"),
    Column("best_part", "Best part"),
    Column("holdout", "Hold-out"),
    Column("p_value", "p", is_score=False),
    Column("r2", "R²"),
)


def page_of(findings: Findings) -> ReportContent:
    return content_of(findings)


def save_page(page: ReportContent, target: str) -> None:
    best = page.best.with_columns(best_part=page.best["similarity"] - page.best["jump"])
    counts = Counter(
        chain.from_iterable([*best["lHeaders"].to_list(), *best["rHeaders"].to_list()])
    )
    labels = labels_of([*counts, *(name for name, _ in page.recurring)])
    numbers = {name: number for number, name in enumerate(labels)}
    placed = {name: n for name, n in counts.most_common() if page.map and name in page.map.places}
    split = page.split
    write_page(
        "page.html",
        target,
        page=page,
        results=[_laid_out(result, numbers) for result in best.rows(named=True)],
        columns=[column for column in _COLUMNS if column.key in best.columns],
        decimals=decimals_for(best["similarity"]),
        timeline=Timeline.of(split.whole, split.held_out.start if split.held_out else None),
        labels=labels,
        numbers=numbers,
        filter_names=_filter_names(page, labels),
        radii=_radii(placed),
        unplaced=len(counts) - len(placed),
    )


def _laid_out(result: dict[str, Any], numbers: dict[str, int]) -> dict[str, Any]:
    """Add lists with an entry for each member."""
    names, n_left = result["lHeaders"] + result["rHeaders"], len(result["lHeaders"])
    signs, briefs = result.get("signs", [1] * len(names)), labels_of(names, _BRIEF)
    return result | {
        "names": names,
        "numbers": [numbers[name] for name in names],
        "signs": signs,
        "operators": relation_operators(signs, n_left, "−"),
        "suffixes": [""] * len(names),
        "briefs": [briefs[name] for name in names],
    }


def _filter_names(page: ReportContent, labels: dict[str, str]) -> list[list[str]]:
    """The filter must know the series in no result too, or it takes them for parts of names.

    Where there are too many, it gets the shortest, as those are the ones found within others.
    """
    left_out = [name for each in page.omissions if each.kind == "series" for name in each.names]
    others = sorted(
        (x for x in (*page.split.searched.names, *left_out) if x not in labels), key=len
    )
    sizes = accumulate(len(json.dumps([name])) for name in others)
    return [list(dict.fromkeys(pair)) for pair in labels.items()] + [
        [name] for name, size in zip(others, sizes, strict=True) if size <= _OTHER_NAMES_BYTES
    ]


def _radii(counts: dict[str, int]) -> dict[str, float]:
    """A dot's area grows with its count, over a least size that can be clicked."""
    (least, greatest), most = _RADII, max([2, *counts.values()])
    return {
        name: round(least + (greatest - least) * ((count - 1) / (most - 1)) ** 0.5, 1)
        for name, count in counts.items()
    }
