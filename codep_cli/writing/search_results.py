"""A search's records as frames: flat for CSV, with lists for JSON and Parquet."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints
from codep_cli.search.records import Records
from codep_cli.search.shapes import Shape

# `java` is the six columns of the Java library's results.csv; `flat` adds jump and relation.
Layout = Literal["java", "flat", "lists"]


def layout_for(form: str) -> Layout:
    return "flat" if form == "csv" else "lists"


class ResultFrames:
    def __init__(self, names: Sequence[str], positions: Ints, pattern: Shape) -> None:
        # A last entry of null is what the padding of −1 picks.
        self._names = pl.Series([*names, None], dtype=pl.String)
        self._positions = pl.Series([*positions.tolist(), None], dtype=pl.Int64)
        self._position_texts = self._positions.cast(pl.String)
        self._pattern = pattern

    def frame(self, records: Records, layout: Layout, jumps: Floats | None = None) -> pl.DataFrame:
        members = records["members"].T % len(self._names)
        picks = [pl.Series(column.astype(np.uint32)) for column in members]
        timed = "timestamp" in (records.dtype.names or ())
        timestamps = records["timestamp"] if timed else np.zeros(len(records), np.int64)
        numbers = self._positions if layout == "lists" else self._position_texts
        frame = pl.DataFrame(
            [numbers.gather(pick).alias(f"number{i}") for i, pick in enumerate(picks)]
            + [self._names.gather(pick).alias(f"name{i}") for i, pick in enumerate(picks)]
            + [pl.Series("score", records["score"]), pl.Series("timestamp", timestamps)]
            + [pl.Series("jump", jumps, nan_to_null=True)] * (jumps is not None)
        )
        lhs, rhs = self._sides("number")
        left, right = self._sides("name")
        if layout == "lists":
            return frame.select(
                LHS=_listed(lhs, pl.Int64),
                RHS=_listed(rhs, pl.Int64),
                similarity="score",
                lHeaders=_listed(left, pl.String),
                rHeaders=_listed(right, pl.String),
                timestamp="timestamp",
                jump="jump",
            )
        columns = {
            "lhs": _joined(lhs, "-"),
            "rhs": _joined(rhs, "-"),
            "headers1": _joined(left, "-"),
            "headers2": _joined(right, "-"),
            "sim": pl.col("score"),
            "timestamp": pl.col("timestamp"),
        }
        if layout == "flat":
            related = [_joined(left, " + "), _joined(right, " + ")] if right else left
            columns |= {"jump": pl.col("jump"), "relation": _joined(related, " ~ ")}
        return frame.select(**columns)

    def _sides(self, prefix: str) -> tuple[list[pl.Expr], list[pl.Expr]]:
        columns = [pl.col(f"{prefix}{place}") for place in range(self._pattern.size)]
        return columns[: self._pattern.left], columns[self._pattern.left :]


def _joined(parts: list[pl.Expr], separator: str) -> pl.Expr:
    if len(parts) < 2:
        return parts[0] if parts else pl.lit(None, pl.String)
    return pl.concat_str(parts, separator=separator, ignore_nulls=True)


def _listed(parts: list[pl.Expr], dtype: type[pl.DataType]) -> pl.Expr:
    return pl.concat_list(parts).list.drop_nulls() if parts else pl.lit([], pl.List(dtype))
