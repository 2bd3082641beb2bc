"""A search's records as frames: flat for CSV, with lists for JSON and Parquet."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.search.records import Records
from codep_cli.search.shapes import Shape
from codep_cli.search.signs import series_and_signs

# `java` is the six columns of the Java library's results.csv; `flat` adds jump and relation.
Layout = Literal["java", "flat", "lists"]
_SIGN_TEXTS = pl.Series([None, "1", "-1"])


def layout_for(form: str) -> Layout:
    return "flat" if form == "csv" else "lists"


def decimals_for(scores: pl.Series) -> int:
    """Enough to tell these falling scores apart when they are near 1."""
    nines = -math.log10(max(abs(1 - scores[len(scores) // 2]), 1e-5)) if len(scores) else 0
    return max(3, int(nines) + 2)


class ResultFrames:
    def __init__(
        self, names: Sequence[str], positions: Ints, pattern: Shape, *, signed: bool = False
    ) -> None:
        # A last entry of null is what the padding of −1 picks.
        self._names = pl.Series([*names, None], dtype=pl.String)
        self._positions = pl.Series([*positions.tolist(), None], dtype=pl.Int64)
        self._position_texts = self._positions.cast(pl.String)
        self._pattern, self._signed = pattern, signed
        if signed:
            # By member: how it reads at the start of a side, and after another.
            self._openers, self._followers = (
                pl.Series([*(sign + name for name in names for sign in signs), None])
                for signs in (("", "-"), (" + ", " - "))
            )

    def frame(self, records: Records, layout: Layout, jumps: Floats | None = None) -> pl.DataFrame:
        members = records["members"]
        series, signs = series_and_signs(members) if self._signed else (members, None)
        picks = _picks(series, len(self._names))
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
                **({} if signs is None else {"signs": ragged(signs, signs != 0)}),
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
            related = self._signed_sides(members) if self._signed else related
            columns |= {"jump": pl.col("jump"), "relation": _joined(related, " ~ ")}
        if signs is not None:
            texts = [pl.lit(_SIGN_TEXTS.gather(pick)) for pick in _picks(signs, len(_SIGN_TEXTS))]
            columns["signs"] = _joined(texts, " ")
        return frame.select(**columns)

    def _signed_sides(self, members: NDArray[Any]) -> list[pl.Expr]:
        cut = self._pattern.left
        terms = [
            pl.lit((self._openers if place in (0, cut) else self._followers).gather(pick))
            for place, pick in enumerate(_picks(members, len(self._openers)))
        ]
        return [_joined(terms[:cut], ""), _joined(terms[cut:], "")]

    def _sides(self, prefix: str) -> tuple[list[pl.Expr], list[pl.Expr]]:
        columns = [pl.col(f"{prefix}{place}") for place in range(self._pattern.size)]
        return columns[: self._pattern.left], columns[self._pattern.left :]


def ragged(cells: NDArray[Any], present: Bools) -> pl.Series:
    """Each row's present cells as a list."""
    flat = pl.Series(cells.ravel())
    if present.all():
        return flat.reshape(cells.shape).arr.to_list() if len(cells) else flat.implode().clear()
    flat = flat.scatter(np.flatnonzero(~present), None)
    return flat.reshape(cells.shape).arr.to_list().list.drop_nulls()


def _picks(numbers: NDArray[Any], count: int) -> list[pl.Series]:
    """Each column as places in a list of `count` entries, in which −1 is the last."""
    return [pl.Series(column.astype(np.uint32)) for column in numbers.T % count]


def _joined(parts: list[pl.Expr], separator: str) -> pl.Expr:
    if len(parts) < 2:
        return parts[0] if parts else pl.lit(None, pl.String)
    return pl.concat_str(parts, separator=separator, ignore_nulls=True)


def _listed(parts: list[pl.Expr], dtype: type[pl.DataType]) -> pl.Expr:
    return pl.concat_list(parts).list.drop_nulls() if parts else pl.lit([], pl.List(dtype))
