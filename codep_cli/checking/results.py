"""What a check gives: a row for each relation and window, and their counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from codep_cli.checking.fitting import FIGURES
from codep_cli.checking.judging import STATUSES, Judge, Verdicts
from codep_cli.checking.relation_files import Listed
from codep_cli.checking.relations import Relation

COLUMNS = (
    *("relation", "status", "score", "r2", "error", "z", "weights", "intercept", "rmse"),
    *("adf", "half_life", "n", "from", "to"),
)


@dataclass(frozen=True)
class Checked:
    """What a check found, with the series and the relations behind it."""

    results: pl.DataFrame  # by relation, and then by time
    relations: list[Relation]
    judge: Judge

    @property
    def latest(self) -> pl.DataFrame:
        """The last window of each relation."""
        return self.results.unique("relation", keep="last", maintain_order=True)

    def stats(self) -> dict[str, Any]:
        statuses = self.latest["status"]
        counts = {f"n{status.title()}": int((statuses == status).sum()) for status in STATUSES}
        sizes = {"nRelations": len(self.relations), "window": self.judge.size}
        return sizes | counts | self.judge.table.stats()


def results_of(
    judge: Judge, relations: Sequence[Relation], listed: Sequence[Listed], every_window: bool
) -> pl.DataFrame:
    """A row for each relation, in the last window or in every one."""
    by_shape: dict[tuple[int, int], list[int]] = {}
    for at, relation in enumerate(relations):
        by_shape.setdefault((relation.n_left, len(relation.terms)), []).append(at)
    texts, shown = (
        pl.Series([each.text for each in relations]),
        slice(0 if every_window else -1, None),
    )
    ends, frames = judge.ends[shown], []
    starts, stops = (
        pl.Series(judge.table.index[x].astype(str)) for x in (ends - judge.size, ends - 1)
    )
    for places in by_shape.values():
        found = judge([relations[at] for at in places], [listed[at] for at in places])
        owners, windows = np.repeat(places, len(ends)), np.tile(np.arange(len(ends)), len(places))
        labels = {"from": starts.gather(windows), "to": stops.gather(windows)}
        frame = _frame(found, shown)
        frames.append(frame.with_columns(at=owners, relation=texts.gather(owners), **labels))
    measure = [pl.lit(judge.measure).alias("measure")] * bool(judge.measure)
    return pl.concat(frames).sort("at", maintain_order=True).select(*COLUMNS, *measure)


def _frame(verdicts: Verdicts, windows: slice) -> pl.DataFrame:
    rows = Verdicts._make(each[:, windows].reshape(-1, *each.shape[2:]) for each in verdicts)
    numbers = dict(zip(FIGURES, rows.figures.T, strict=True))
    numbers |= {"score": rows.scores, "intercept": rows.models[:, -2], "rmse": rows.models[:, -1]}
    weights = pl.Series(np.ascontiguousarray(rows.models[:, :-2])).arr.to_list()
    return pl.DataFrame(numbers, nan_to_null=True).with_columns(
        pl.col("n").cast(pl.Int64),
        status=pl.Series(STATUSES).gather(rows.statuses),
        weights=pl.when(pl.Series(~np.isnan(rows.models[:, 0]))).then(weights),
    )
