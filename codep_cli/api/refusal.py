"""A query with too many results, and the changes to it that would serve."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from codep_cli.errors import CodepError, UsageError
from codep_cli.search.census import two_figures
from codep_cli.search.problem import Problem
from codep_cli.search.query import DEFAULT_TOP_K
from codep_cli.search.scores.measure import prepare_measure
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import Transform

_READABLE = 10_000  # rows
_ROUNDS = 10

Remedy = tuple[dict[str, Any], str]  # the keywords to change, and what that gives


class TooManyResultsError(UsageError):
    def __init__(self, estimate: float, limit: int, remedies: list[Remedy]) -> None:
        self.estimate, self.remedies = two_figures(estimate), remedies
        self.cause = (
            f"This query has about {self.estimate:,} results, and --max-results is {limit:,}. "
            "Raise that, or try:"
        )
        ways = [
            f"{', '.join(f'{key}={value!r}' for key, value in change.items())}  # {effect}"
            for change, effect in remedies
        ]
        super().__init__("\n  ".join([self.cause, *ways]))


def remedies_for(
    problem: Problem, limit: int, trending: SeriesTable | None, transforms: Sequence[Transform]
) -> list[Remedy]:
    """`trending` is the searched block if its series trend, after these transforms."""
    k = min(DEFAULT_TOP_K, limit)
    remedies: list[Remedy] = [({"top_k": k}, f"the best {k}")]
    if trending:
        remedies.insert(0, _on_moves(problem, limit, trending, transforms))
    # Under --irreducible a higher threshold admits other groups, so no estimate would hold.
    if not problem.query.irreducible:
        tau, count = _threshold_for(problem, min(_READABLE, limit / 2))
        if 0 < count <= limit:
            remedies.append(({"tau": tau}, f"about {two_figures(count):,} results"))
    return remedies


def _on_moves(
    problem: Problem, limit: int, table: SeriesTable, transforms: Sequence[Transform]
) -> Remedy:
    """Returns or differences; with --top-k, unless a trial shows that they have few results."""
    step = Transform("log-returns" if not transforms and table.values.min() > 0 else "diff")
    change: dict[str, Any] = {"transform": [*map(str, transforms), str(step)]}
    query, few = problem.query, False
    with suppress(CodepError):  # no room for a second matrix
        measure = prepare_measure(step(table).values, query, None, problem.means.resources)
        trial = Problem(measure, query, problem.targets, problem.means)
        few = trial.census(query.tau or 0.0).total < limit / 2
    capped = {} if few else {"top_k": min(DEFAULT_TOP_K, limit)}
    return change | capped, "moves, as these series trend"


def _threshold_for(problem: Problem, wanted: float) -> tuple[float, float]:
    """A short threshold with about that many results, and their estimated count."""
    high = problem.query.score_range[1]
    tau = problem.query.tau or 0.0
    census = loose = problem.census(tau)
    low, tight = tau, None
    for _ in range(_ROUNDS):
        if wanted / 2 <= census.total <= 1.5 * wanted or not loose.total:
            break
        if census.total > wanted:
            low, loose = tau, census
        else:
            tight = tau
        # A sample of a far larger set says little about its very top, so that guess can overshoot.
        score = loose.threshold_for(wanted) if tight is None else (low + tight) / 2
        decimals = 2 - math.floor(math.log10(max(min(high - score, abs(score)), 1e-10)))
        if round(score, decimals) in (low, tight):
            break
        tau = round(score, decimals)
        census = problem.census(tau)
    return tau, census.total
