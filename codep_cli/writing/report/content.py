"""What the report shows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.search.query import Query
from codep_cli.series.gaps import Split

LONGEST_NAME = 60  # longer ones are cut short


class Rolling(NamedTuple):
    window: int
    ends: Ints  # the last row of each window
    scores: Floats


class Carrier(NamedTuple):
    """One row, without which a result scores far less."""

    row: int
    score_without: float


@dataclass(frozen=True)
class Portrait:
    """A leading result, drawn over the searched rows and any that were held out."""

    labels: list[list[int]]  # for each line, the places of the members that it is made of
    lines: Floats
    drawn_as: str
    points: NDArray[Any] | None  # the two sides, row by row
    rolling: Rolling
    pairs: Floats  # between the members, without their signs
    carrier: Carrier | None


@dataclass(frozen=True)
class Page:
    source: str
    query: Query
    flags: list[str]
    split: Split
    n_candidates: int
    n_results: int
    n_results_estimated: bool
    n_surrogates: int | None
    complete: bool
    trends: bool
    standardised: bool  # whether the score is a correlation, and so comparable on any rows
    pair_measure: str
    best: pl.DataFrame  # the results in the table, with members as lists
    portraits: list[Portrait]
    recurring: list[tuple[str, int]]  # series, each with the number of results that it is in
