"""The table of relations that every report has, with its labels and the names for its filter."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl
from markupsafe import escape

from codep_cli.detection.report.labels import labels_of, short
from codep_cli.search.members import relation_operators
from codep_cli.series.table import SeriesTable

_MOST_LISTED = 2000
_TABLE_BYTES = 2_500_000
_ROW_BYTES, _MEMBER_BYTES = 550, 50  # of markup and figures
_OTHER_NAMES_BYTES = 100_000
_BRIEF = 16  # letters of a name in the table of pairs


class Column(NamedTuple):
    """A figure that relations may have."""

    key: str
    heading: str
    decimals: int | None = None  # by default, as for scores
    first: str = "descending"  # its order after one click


def most_listed(names: Sequence[str], n_members: int, more_bytes: int = 0) -> int:
    """How many rows keep the page small."""
    row_bytes = _ROW_BYTES + more_bytes + n_members * max(map(_member_bytes, names))
    return min(_MOST_LISTED, max(1, _TABLE_BYTES // row_bytes))


def listing(
    relations: pl.DataFrame,
    columns: Sequence[Column],
    table: SeriesTable,
    more_names: Iterable[str] = (),
) -> dict[str, Any]:
    """What `listing.html` needs. Members come as in `detect`'s results; empty columns go."""
    rows = relations.rows(named=True)
    counts = Counter(name for row in rows for name in row["lHeaders"] + row["rHeaders"])
    labels = labels_of([*counts, *more_names])
    numbers = {name: number for number, name in enumerate(labels)}
    return {
        "results": [_laid_out(row, numbers) for row in rows],
        "columns": [own for own in columns if own.key in relations and relations[own.key].count()],
        "counts": counts,
        "labels": labels,
        "numbers": numbers,
        "filter_names": _filter_names(table, labels),
    }


def _laid_out(result: dict[str, Any], numbers: dict[str, int]) -> dict[str, Any]:
    """Add lists with an entry for each member."""
    names, n_left = result["lHeaders"] + result["rHeaders"], len(result["lHeaders"])
    signs, briefs = result.get("signs", [1] * len(names)), labels_of(names, _BRIEF)
    suffixes = [f"[−{lag}]" if lag else "" for lag in result.get("lags", [0] * len(names))]
    return result | {
        "names": names,
        "numbers": [numbers[name] for name in names],
        "signs": signs,
        "operators": relation_operators(signs, n_left, "−"),
        "suffixes": suffixes,
        "briefs": [briefs[name] + suffix for name, suffix in zip(names, suffixes, strict=True)],
    }


def _filter_names(table: SeriesTable, labels: dict[str, str]) -> list[list[str]]:
    """The filter must know the series in no result too, or it takes them for parts of names.

    Where there are too many, it gets the shortest, as those are the ones found within others.
    """
    left_out = [name for each in table.omissions if each.kind == "series" for name in each.names]
    others = sorted((x for x in (*table.names, *left_out) if x not in labels), key=len)
    sizes = accumulate(len(json.dumps([name])) for name in others)
    return [list(dict.fromkeys(pair)) for pair in labels.items()] + [
        [name] for name, size in zip(others, sizes, strict=True) if size <= _OTHER_NAMES_BYTES
    ]


def _member_bytes(name: str) -> int:
    """A label comes twice in a row. A whole name is in a tooltip and in the filter's list."""
    label = short(name)
    in_full = 0 if label == name else 3 * len(ascii(escape(name)))
    return _MEMBER_BYTES + 2 * len(ascii(str(escape(label)))) + in_full
