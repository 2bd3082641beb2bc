"""`--null`: how often the same search finds as much among series that are unrelated."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.jit import working_seconds
from codep_cli.runtime.timing import Stopwatch
from codep_cli.search.collecting import SearchControl
from codep_cli.search.engine import Search, search
from codep_cli.search.query import Shape
from codep_cli.search.records import rounded
from codep_cli.series.split import Split
from codep_cli.series.standardise import average_ranks

SURROGATE_COPIES = 5.5  # of the series, in the model and in one draw


def surrogate_bests(real: Search, split: Split, count: int, control: SearchControl) -> Floats:
    """The best merit in each of `count` surrogates, or in as many as the time limit allows.

    A best below every real result changes no p-value, so it is not sought, and is −inf here.
    """
    from codep_cli.series.surrogates import Surrogates  # SciPy is slow to import

    began, (values, targets, excluded, _) = working_seconds(), real.problem.inputs
    query, context = real.problem.query, real.problem.context._replace(stopwatch=Stopwatch())
    if query.keeps_best and not query.irreducible:  # there, tau also says what is reducible
        (results,) = real.results.batches(len(real.results))
        query = replace(query, tau=query.threshold_at(results["score"][-1]))
    if query.per_target:
        query = replace(query, pattern=Shape(1, query.pattern.right))
    query = replace(query, top_k=1, per_target=None, distinct=None, max_per_series=None)
    context.resources.require(SURROGATE_COPIES * values.nbytes, "--null")
    if split.unremoved:  # removing ties residuals together, and must do so in surrogates too
        values = split.residuals
    elif query.traits.on_ranks:  # it is the ranks' persistence that counts
        values = average_ranks(values, context.resources.threads)
        query = replace(query, measure="pearson") if query.measure == "spearman" else query
    # A target is tested against the other series as they are. Unrelated ones would offer more
    # chances than a smooth field or a market does, and hide a true lead.
    keeps_others = targets is not None and query.traits.two_sided
    replaced: Any = targets if keeps_others else slice(None)
    surrogates = Surrogates(values[replaced], context.seed, context.resources.threads)

    def best_in(number: int) -> float | None:
        left = control.time_limit - (working_seconds() - began)
        own = SearchControl(time_limit=left, backend=control.backend._replace(checkpoint=None))
        drawn = surrogates.draw(number)
        if keeps_others:
            drawn, of_targets = values.copy(), drawn
            drawn[replaced] = of_targets
        drawn = split.with_residuals(drawn) if split.unremoved else drawn
        found = search(drawn, query, context, own, targets=targets, excluded=excluded)
        if not found.complete or left <= 0:
            return None
        return float(next(found.results.batches(1))["score"].max(initial=-math.inf))

    checkpoint, shelf = control.backend.checkpoint, f"surrogates of seed {context.seed}"
    shelf = f"targets' {shelf}" if keeps_others else shelf
    bests = [float(best) for (best,) in checkpoint.read(shelf)] if checkpoint else []
    if checkpoint and query.traits.has_units:  # that shelf is of releases that saved similarities
        with np.errstate(divide="ignore", invalid="ignore"):
            bests = np.fmax(-np.log(1 / np.array(bests) - 1), -np.inf).tolist()
        shelf = f"merits of {shelf}"
        bests += [float(best) for (best,) in checkpoint.read(shelf)]
    del bests[count:]
    while len(bests) < count and (best := best_in(len(bests))) is not None:
        bests.append(best)
        if checkpoint:
            checkpoint.append(shelf, [np.array(best)])
            checkpoint.save(checkpoint.state)
        control.progress(len(bests) / count)
    return np.array(bests)


def p_values(scores: Floats, bests: Floats) -> Floats:
    """(1 + the surrogates whose best is at least the score) / (1 + their number); NaN if none."""
    beaten = np.searchsorted(np.sort(rounded(bests)), rounded(scores))
    return (1 + len(bests) - beaten) / (1 + len(bests) if len(bests) else np.nan)
