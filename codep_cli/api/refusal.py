"""A query with too many results, and the changes to it that would serve."""

import math
from typing import Any

from codep_cli.errors import UsageError
from codep_cli.search.census import two_figures
from codep_cli.search.problem import Problem
from codep_cli.search.query import DEFAULT_TOP_K

_READABLE = 10_000  # rows
_ROUNDS = 8


class TooManyResultsError(UsageError):
    """`remedies` has, for each way out, the keywords to change and what that gives."""

    def __init__(
        self, estimate: float, limit: int, remedies: list[tuple[dict[str, Any], str]]
    ) -> None:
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
    problem: Problem, limit: int, detrended: list[str] | None
) -> list[tuple[dict[str, Any], str]]:
    """`detrended` is the list of transforms to offer when the series trend."""
    k = min(DEFAULT_TOP_K, limit)
    remedies: list[tuple[dict[str, Any], str]] = [({"top_k": k}, f"the best {k}")]
    if detrended:
        remedies.insert(0, ({"transform": detrended}, "moves, as these series trend"))
    wanted = min(_READABLE, limit / 2)
    tau, high = problem.query.score_range
    tau = tau if problem.query.tau is None else problem.query.tau
    census = problem.census(tau)
    for _ in range(_ROUNDS):
        if census.total <= 1.5 * wanted:
            break
        score = census.threshold_for(wanted)
        decimals = 2 - math.floor(math.log10(max(min(high - score, abs(score)), 1e-10)))
        if (higher := round(score, decimals)) <= tau:
            break
        tau, census = higher, problem.census(higher)
    # Under --irreducible a higher threshold admits other groups, so the estimate would not hold.
    if 0 < census.total <= limit and not problem.query.irreducible:
        remedies.append(({"tau": tau}, f"about {two_figures(census.total):,} results"))
    return remedies
