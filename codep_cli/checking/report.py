"""The report of a check: each relation with its spread, its rolling score and where it broke."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from codep_cli.arrays import Bools, Floats
from codep_cli.checking.judging import STATUSES, Judge
from codep_cli.checking.relations import Relation
from codep_cli.checking.results import Checked
from codep_cli.detection.formatting import decimals_for
from codep_cli.detection.report.charts import SIZE, Timeline, stretches
from codep_cli.detection.report.document import omissions_of, source_of, typed_flags, write_page
from codep_cli.detection.report.listing import Column, listing, most_listed

_DRAWN = 40
_NOT_OF_THE_QUERY = {"relation", "report", "threads", "memory"}
_MEMBERS = {
    **dict.fromkeys(("lHeaders", "rHeaders"), pl.List(pl.String)),
    **dict.fromkeys(("lags", "signs"), pl.List(pl.Int64)),
}
_COLUMNS = (
    Column("status", "Status", first="ascending"),
    Column("score", "Score"),
    Column("r2", "R²"),
    Column("error", "Error", 2),
    Column("z", "z", 2),
    Column("adf", "ADF", 2, "ascending"),
    Column("half_life", "Half-life", 1, "ascending"),
)


class History(NamedTuple):
    """What is drawn of one relation."""

    sides: Floats  # the left one and its fit, by the last window's weights
    scores: Floats  # in each window
    errors: Floats
    troubles: dict[str, str]  # for each status but `holds`, a path over the rows that had it
    since: str | None  # the end of the first window in the last run of one status, if any is before
    n_breaks: int  # that have ended
    stale_members: list[int]  # by their places


def _in_order_of_concern(checked: Checked) -> list[int]:
    """The places of the relations: broken ones, stale ones and the rest, each by falling error."""
    concern = pl.col("status").replace_strict({"broken": 0, "stale": 1, "holds": 2})
    ranked = checked.latest.with_row_index().sort(concern, -pl.col("error"), maintain_order=True)
    return ranked["index"].to_list()


def to_draw(checked: Checked) -> list[int]:
    return _in_order_of_concern(checked)[:_DRAWN]


def save_check_page(
    checked: Checked, past: Checked, sources: Sequence[Any], options: Mapping[str, Any]
) -> None:
    """`past` has every window of the relations `to_draw`, or of more."""
    table, judge = checked.judge.table, checked.judge
    most = most_listed(table.names, max(len(each.terms) for each in checked.relations))
    order = _in_order_of_concern(checked)[:most]
    relations = [checked.relations[at] for at in order]
    members = pl.DataFrame([_members(relation, table.names) for relation in relations], _MEMBERS)
    latest = checked.latest[order].hstack(members)
    listed = listing(latest, _COLUMNS, table)
    histories = [
        _history(relation, result, past)
        for relation, result in zip(relations[:_DRAWN], listed["results"], strict=False)
    ]
    write_page(
        "check.html",
        str(options["report"]),
        **listed,
        source=source_of(sources),
        flags=typed_flags({key: x for key, x in options.items() if key not in _NOT_OF_THE_QUERY}),
        judge=judge,
        stats=checked.stats(),
        omissions=omissions_of(table),
        is_fitted_here="fit_to" in options or judge.fit_grows,
        has_list="relations" in options,
        histories=histories,
        ends=past.judge.ends - 1,
        timeline=Timeline.of(table, table.n_rows - judge.size),
        decimals=decimals_for(latest["score"].drop_nulls().sort(descending=True)),
    )


def _members(relation: Relation, names: Sequence[str]) -> dict[str, Any]:
    """As the results of `detect` have them."""
    series, lags, signs = map(list, zip(*relation.terms, strict=True))
    own, n_left = [names[at] for at in series], relation.n_left or len(series)
    return {"lHeaders": own[:n_left], "rHeaders": own[n_left:], "lags": lags, "signs": signs}


def _history(relation: Relation, result: dict[str, Any], past: Checked) -> History:
    judge, windows = past.judge, past.results.filter(relation=relation.text)
    # The verdict is exact, where these windows may skip some of the rows that --for counts.
    statuses = np.array([*windows["status"][:-1], result["status"]])
    changes = np.flatnonzero(statuses[1:] != statuses[:-1]) + 1
    series, lags, _ = np.array(relation.terms).T
    return History(
        _sides(judge, *judge.terms_of(series, lags), relation.n_left or 1, result),
        windows["score"].to_numpy(),
        windows["error"].to_numpy(),
        {status: stretches(_on_rows(statuses == status, judge), SIZE) for status in STATUSES[1:]},
        windows["to"][int(changes[-1])] if len(changes) else None,
        int(np.count_nonzero(statuses[changes - 1] == "broken")),
        np.flatnonzero(judge.stale[series, -1]).tolist(),
    )


def _sides(judge: Judge, terms: Floats, group: Any, n_left: int, result: dict[str, Any]) -> Floats:
    """Of moves, their running totals over the rows that have all members."""
    weights, values = np.array(result["weights"] or [np.nan] * len(group), float), terms[group]
    with np.errstate(all="ignore"):
        fit = weights[n_left:] @ values[n_left:] + np.array(result["intercept"], float)
        sides = np.array([weights[:n_left] @ values[:n_left], fit])
        if not judge.adds_up:
            return sides
        is_whole = np.isfinite(sides).all(axis=0)
        return np.where(is_whole, np.where(is_whole, sides, 0).cumsum(axis=1), np.nan)


def _on_rows(marked: Bools, judge: Judge) -> Bools:
    """Each window stands for the rows since the one before it ended."""
    counts = np.diff(judge.ends, prepend=judge.ends[0] - 1)
    return np.r_[np.zeros(judge.ends[0] - 1, np.bool_), marked.repeat(counts)]
