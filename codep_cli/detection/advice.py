"""Explains results by brief further searches: why there are none, and what the flags hide."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from codep_cli.messages import first_few, warn
from codep_cli.options.declaration import as_flags
from codep_cli.runtime.blocks import one_blas_thread
from codep_cli.runtime.timing import Stopwatch
from codep_cli.search.collecting import SearchControl
from codep_cli.search.engine import Search
from codep_cli.search.problem import Inputs, Problem, SearchContext
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import Records

Namer = Callable[[Records], list[str]]

_TRIAL = SearchControl(time_limit=1)
# The conditions on a result, each with the value that lifts it.
_LIFTED = {"tau": None, "min_jump": None, "min_gain": None, "irreducible": False, "min_size": 2}


def advice_for_none(
    query: Query, inputs: Inputs, context: SearchContext, named: Namer
) -> list[str]:
    """A sentence for each flag without which there would be a result, or else for all together."""
    context = context._replace(stopwatch=Stopwatch())
    query = query.for_best_alone()
    given = {key: getattr(query, key) for key in _LIFTED if getattr(query, key) != _LIFTED[key]}

    def without(problem: Problem, keys: list[str], flags: str = "") -> list[str]:
        lifted: dict[str, Any] = {key: _LIFTED[key] for key in keys}
        trial = problem.asking(**lifted | ({"irreducible": False} if "tau" in keys else {}))
        best = trial.scorer.scored(next(Search(trial, _TRIAL).run().results.batches(1)))
        if not len(best):
            return []
        score, jump = float(best["score"][0]), float(trial.scorer.jumps(best)[0])
        most = {"tau": score, "min_jump": jump, "min_gain": jump / (1 - score + jump or 1)}
        lower = {key: _rounded_down(most[key]) for key in keys if most.get(key, 0) > 0}
        lower = {key: value for key, value in lower.items() if value < given[key]}
        flags = flags or _spelled({key: given[key] for key in keys})
        way = f" {_spelled(lower)} would keep it." if len(lower) == len(keys) > 0 else ""
        return [f"Without {flags}, the best is {named(best)[0]}, at {score:.6g}.{way}"]

    with one_blas_thread():
        problem = Problem.of(inputs.values, query, context, inputs.targets, inputs.excluded)
        if not problem.shapes:
            return [f"{problem.n_series} series are too few for groups of this size."]
        found = [sentence for key in given for sentence in without(problem, [key])]
        if not found and len(given) > 1:
            found = without(problem, list(given))
        if not found and inputs.excluded:
            problem = Problem.of(inputs.values, query, context, inputs.targets, None)
            found = without(problem, [], "--groups and --min-distance")
    return found


def warn_of_hidden(found: Search, named: Namer) -> None:
    """Of a target's relation that has fewer members than its best result, and scores more."""
    problem, query = found.problem, found.problem.query
    hides = query.min_size > 2 or (query.min_jump is not None and query.pattern.right > 2)
    if not (hides and query.pattern.right > 1 and (problem.targeted or query.per_target)):
        return
    smaller = Shape(1, query.pattern.right - 1)
    dropped = dict.fromkeys(("top_k", "min_jump", "distinct", "max_per_series"))
    trial = problem.asking(pattern=smaller, per_target=1, min_size=2, **dropped)
    simple = next(Search(trial, _TRIAL).run().results.batches(len(problem.roots)))
    scored, sizes = trial.scorer.scored(simple), (simple["members"] >= 0).sum(axis=1)
    too_small = sizes < query.min_size
    is_hidden = too_small | (trial.scorer.jumps(scored) < (query.min_jump or -math.inf))
    best = np.full(problem.measure.n_series, -np.inf)
    for records in found.results.batches(1 << 20):
        np.maximum.at(best, records["members"][:, 0], records["score"])
    is_hidden &= simple["score"] > best[simple["members"][:, 0]]
    if is_hidden.any():
        padded = np.zeros(np.count_nonzero(is_hidden), records.dtype)
        padded["members"] = -1
        columns = [0, *range(query.pattern.left, query.pattern.left + smaller.right)]
        padded["members"][:, columns] = simple["members"][is_hidden]
        scores = scored["score"][is_hidden]
        told = [f"{name} ({x:.3f})" for name, x in zip(named(padded), scores, strict=True)]
        flag = "--min-size" if too_small[is_hidden].any() else "--min-jump"
        warn(
            f"{flag} hides a simpler relation that beats every result of its target: "
            f"{first_few(told)}."
        )


def _spelled(options: dict[str, Any]) -> str:
    short = {key: f"{x:.6g}" if isinstance(x, float) else x for key, x in options.items()}
    return " and ".join(" ".join(words) for words in as_flags(short))


def _rounded_down(value: float) -> float:
    """To two figures, or to two of its gap to 1."""
    gap = min(value, abs(1 - value)) or 0.1
    scale = 10.0 ** min(1 - math.floor(math.log10(gap)), 6)
    return math.floor(value * scale) / scale
