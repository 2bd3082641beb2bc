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
        timed = "timestamp" in (records.dtype.names or ())
        timestamps = records["timestamp"] if timed else np.zeros(len(records), np.int64)
        figures = [pl.Series("score", records["score"]), pl.Series("timestamp", timestamps)]
        figures += [pl.Series("jump", jumps, nan_to_null=True)] * (jumps is not None)
        if layout == "lists":
            return self._with_lists(pl.DataFrame(figures), series, signs)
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
            related = [_joined(left, " + "), _joined(right, " + ")] if right else left
            related = self._signed_sides(members) if self._signed else related
            columns |= {"jump": pl.col("jump"), "relation": _joined(related, " ~ ")}
        if signs is not None:
            texts = [pl.lit(_SIGN_TEXTS.gather(pick)) for pick in _picks(signs, len(_SIGN_TEXTS))]
            columns["signs"] = _joined(texts, " ")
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
