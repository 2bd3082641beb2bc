"""`--null`: how often the same search finds as much among series that are unrelated."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.jit import working_seconds
from codep_cli.runtime.timing import Stopwatch
from codep_cli.search.collecting import SearchControl
from codep_cli.search.engine import Search, search
from codep_cli.search.problem import Inputs, Problem, SearchContext
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import rounded
from codep_cli.series.split import Split
from codep_cli.series.standardise import average_ranks
from codep_cli.series.transforms import removes_components

SURROGATE_COPIES = 5.5  # of the series, in the model and in one draw
_SIDE_BY_SIDE = 100  # surrogates of one target in one search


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
    query = query.for_best_alone()
    context.resources.require(SURROGATE_COPIES * values.nbytes, "--null")
    if split.unremoved:  # removing ties residuals together, and must do so in surrogates too
        values = split.residuals
    elif query.traits.on_ranks:  # it is the ranks' persistence that counts
        is_spearman = query.measure == "spearman" and not query.lags  # each lag has its own ranks
        values = average_ranks(values, context.resources.threads)
        query = replace(query, measure="pearson") if is_spearman else query
    # A target is tested against the other series as they are. Unrelated ones would offer more
    # chances than a smooth field or a market does, and hide a true lead.
    keeps_others = targets is not None and query.traits.two_sided
    replaced: Any = targets if keeps_others else slice(None)
    surrogates = Surrogates(values[replaced], context.seed, context.resources.threads)

    # The surrogates of one target can be searched side by side, on one matrix of the others.
    is_alone = keeps_others and len(replaced) == 1 and not removes_components(split.transforms)

    def drawn(number: int) -> Floats:
        series = surrogates.draw(number)
        if keeps_others:
            series, of_targets = values.copy(), series
            series[replaced] = of_targets
        return split.with_residuals(series) if split.unremoved else series

    def bests_from(first: int) -> list[float]:
        left = control.time_limit - (working_seconds() - began)
        own = SearchControl(time_limit=left, backend=control.backend._replace(checkpoint=None))
        if is_alone:
            numbers = range(first, min(count, first + _SIDE_BY_SIDE))
            copies = np.vstack([drawn(number)[replaced] for number in numbers])
            others = real.problem.inputs.values if split.unremoved else values
            found = _of_each_copy(Inputs(others, targets, excluded), copies, query, context, own)
        else:
            one = search(drawn(first), query, context, own, targets=targets, excluded=excluded)
            found = [float(next(one.results.batches(1))["score"].max(initial=-math.inf))]
            found *= one.complete
        return found * (left > 0)

    checkpoint, shelf = control.backend.checkpoint, f"surrogates of seed {context.seed}"
    shelf = f"targets' {shelf}" if keeps_others else shelf
    bests = [float(best) for (best,) in checkpoint.read(shelf)] if checkpoint else []
    if checkpoint and query.traits.has_units:  # that shelf is of releases that saved similarities
        with np.errstate(divide="ignore", invalid="ignore"):
            bests = np.fmax(-np.log(1 / np.array(bests) - 1), -np.inf).tolist()
        shelf = f"merits of {shelf}"
        bests += [float(best) for (best,) in checkpoint.read(shelf)]
    del bests[count:]
    while len(bests) < count and (more := bests_from(len(bests))):
        bests += more
        if checkpoint:
            for best in more:
                checkpoint.append(shelf, [np.array(best)])
            checkpoint.save(checkpoint.state)
        control.progress(len(bests) / count)
    return np.array(bests)


def _of_each_copy(
    inputs: Inputs, copies: Floats, query: Query, context: SearchContext, control: SearchControl
) -> list[float]:
    """The best merit with each of these in place of the one target; none if the time ran out."""
    values, (target,), excluded, _ = cast(Any, inputs)
    others = np.delete(np.arange(len(values)), target)
    new = np.arange(len(others), len(others) + len(copies), dtype=np.int32)
    excluded = excluded and excluded.among(np.r_[others, np.full(len(copies), target)])
    values = np.vstack([values[others], copies])
    query = replace(query, pattern=Shape(1, query.pattern.right), top_k=None, per_target=1)
    problem = Problem.prepared(Inputs(values, new, excluded, new.astype(np.int64)), query, context)
    found = Search(problem, control)
    records, bests = next(found.run().results.batches(len(copies))), np.full(len(copies), -np.inf)
    bests[query.members.series(records["members"][:, 0]) - len(others)] = records["score"]
    return bests.tolist() * found.complete


def p_values(scores: Floats, bests: Floats) -> Floats:
    """(1 + the surrogates whose best is at least the score) / (1 + their number); NaN if none."""
    beaten = np.searchsorted(np.sort(rounded(bests)), rounded(scores))
    return (1 + len(bests) - beaten) / (1 + len(bests) if len(bests) else np.nan)
