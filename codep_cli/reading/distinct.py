"""A column of text as codes, so that work on its cells is done once for each spelling."""

import numpy as np
import polars as pl

from codep_cli.arrays import Ints


def distinct_cells(text: pl.Series) -> tuple[pl.Series, Ints]:
    """Each spelling in order of appearance with null last, and the place of each cell in that."""
    if len(text) > 1000 and text.head(100).n_unique() < 10:
        runs = text.rle().struct.unnest()
        distinct, places = _coded(runs["value"])
        return distinct, np.repeat(places, runs["len"].to_numpy())
    return _coded(text)


def distinct_names(text: pl.Series) -> tuple[pl.Series, Ints]:
    """The same without null, whose place is -1."""
    distinct, places = distinct_cells(text)
    names = distinct.drop_nulls()
    return names, np.where(places < len(names), places, -1) if distinct.has_nulls() else places


def _coded(text: pl.Series) -> tuple[pl.Series, Ints]:
    filled = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(pl.Enum(filled)).to_physical().cast(pl.Int64).fill_null(len(filled))
    return filled.extend_constant(None, int(text.has_nulls())), codes.to_numpy()
