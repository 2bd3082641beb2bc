"""Queries that would give no useful answer, and the changes to them that would serve."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from codep_cli.errors import CodepError, UsageError
from codep_cli.search.collecting import SearchControl
from codep_cli.search.engine import Search
from codep_cli.search.problem import Problem
from codep_cli.search.query import DEFAULT_TOP_K
from codep_cli.search.walks import two_figures
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import Transform

_READABLE = 10_000  # rows
_TRIAL_SECONDS = 1
_ROUNDS = 12

Remedy = tuple[dict[str, Any], str]  # the keywords to change, and what that gives


class TooManyResultsError(UsageError):
    """A query has more results than allowed. `remedies` are changes that would serve."""

    def __init__(self, estimate: float, limit: int, remedies: list[Remedy]) -> None:
        self.estimate, self.limit, self.remedies = two_figures(estimate), limit, remedies
        self.cause = (
            f"This query has about {self.estimate:,} results, and --max-results is {limit:,}. "
            "Raise that, or try:"
        )
        ways = [
            f"{', '.join(f'{key}={value!r}' for key, value in change.items())}  # {effect}"
            for change, effect in remedies
        ]
        super().__init__("\n  ".join([self.cause, *ways]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.estimate, self.limit, self.remedies), {"args": self.args}


def remedies_for(
    problem: Problem, limit: int, trending: SeriesTable | None, transforms: Sequence[Transform]
) -> list[Remedy]:
    """`trending` is the searched block if its series trend, after these transforms."""
    k = min(DEFAULT_TOP_K, limit)
    remedies: list[Remedy] = [({"top_k": k}, f"the best {k}")]
    if trending:
        remedies.insert(0, _on_moves(problem, limit, trending, transforms))
    # Under --irreducible a higher threshold admits other groups, so no count would hold.
    if not problem.query.irreducible:
        remedies += _at_higher_threshold(problem, min(_READABLE, limit))
    return remedies


def _on_moves(
    problem: Problem, limit: int, table: SeriesTable, transforms: Sequence[Transform]
) -> Remedy:
    """Returns or differences; with --top-k, unless a trial shows that they have few results."""
    step = Transform("log-returns" if not transforms and table.values.min() > 0 else "diff")
    change: dict[str, Any] = {"transform": [*map(str, transforms), str(step)]}
    query, few = problem.query, False
    with suppress(CodepError):  # no room for a second matrix
        trial = Problem.of(step(table).values, query, problem.context, problem.targets, None)
        few = trial.estimate_count() < limit / 2
    capped = {} if few else {"top_k": min(DEFAULT_TOP_K, limit)}
    return change | capped, "moves, as these series trend"


def _at_higher_threshold(problem: Problem, most: int) -> list[Remedy]:
    """A short threshold with up to so many results.

    A brief search for the best gives their count, or if it does not finish a floor under a sample,
    which by itself can miss results that crowd under a few nodes.
    """
    search = Search(problem.asking(top_k=most + 1), SearchControl(time_limit=_TRIAL_SECONDS)).run()
    scores = problem.query.score_of(next(search.results.batches(most + 1))["score"])
    low = scores[-1] if len(scores) > most else problem.query.tau or 0.0
    high, found = problem.query.score_range[1], []
    if problem.query.score_range[0] < -1:  # no score comes near the end of such a range
        high = max(low, *scores[:1])
    for _ in range(_ROUNDS):
        decimals = math.ceil(-math.log10(max(high - low, 1e-11) / 4))
        tau = round(float(low + high) / 2, decimals)
        count = float(np.count_nonzero(problem.query.reach(scores, tau)))
        if not search.complete:
            count = max(count, problem.asking(tau=tau).estimate_count())
        if 0 < count <= most:
            found = [({"tau": tau}, f"about {two_figures(count):,} results")]
        if most / 2 <= count <= most:
            break
        low, high = (tau, high) if count > most else (low, tau)
    return found
