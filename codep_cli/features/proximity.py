"""Features from returns: how near each asset lies to each other one, by their correlations."""

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import UsageError
from codep_cli.features.choices import Choice
from codep_cli.pairs.ranking import DECIMALS


def proximities(distances: Floats, separation: Choice, decay: Choice) -> Floats:
    """decay(s) for assets at most the budget apart along the minimum spanning tree, else 0."""
    apart = _along_tree(distances, in_hops=separation.name == "hops")
    if separation.name == "hops":
        budget = separation.number(1)
    else:
        budget = min(separation.number(np.inf), float(apart.max()))
    if decay.name == "linear":
        nearness = budget + 1 - apart
    elif decay.name == "exponential":
        with np.errstate(over="ignore"):
            nearness = np.exp(-decay.number(1) * apart)
    elif decay.name == "reciprocal":
        nearness = (1 + apart) ** -decay.number(1)
    else:
        nearness = np.ones_like(apart)
    return np.where(apart <= budget, nearness, 0)


def memberships(distances: Floats, count: int) -> Floats:
    """1 for assets in the same one of `count` Ward clusters, else 0."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if count > len(distances):
        raise UsageError(f"--produce clusters:{count:g}: there are only {len(distances):,} assets.")
    merges = linkage(distances[~np.tri(len(distances), dtype=np.bool_)], "ward")
    merges[:, 2] = np.arange(1, len(distances))  # so that equal heights cannot merge past `count`
    clusters = fcluster(merges, len(distances) - count, "distance")
    return (clusters[:, None] == clusters).astype(np.float64)


def _along_tree(distances: Floats, *, in_hops: bool) -> Floats:
    """The separation of every pair, by Prim's method. Of equal edges, the earlier pair wins.

    SciPy's spanning tree would take an edge of length 0 for none.
    """
    count = len(distances)
    assets, apart = np.arange(count), np.zeros((count, count))
    inside, parents, shortest = assets == 0, np.zeros(count, np.int64), np.full(count, np.inf)
    newest = 0
    for _ in range(count - 1):
        offered = distances[newest].round(DECIMALS)
        better = (offered < shortest) | ((offered == shortest) & (newest < parents))
        better &= ~inside
        shortest[better], parents[better] = offered[better], newest
        tied = np.flatnonzero(shortest == shortest.min())
        ends = np.sort([tied, parents[tied]], axis=0)
        newest = int(tied[(ends[0] * count + ends[1]).argmin()])
        parent = parents[newest]
        edge = 1.0 if in_hops else distances[newest, parent]
        apart[newest] = apart[:, newest] = np.where(inside, apart[parent] + edge, 0)
        inside[newest], shortest[newest] = True, np.inf
    return apart
