"""Quick guesses at good groups. They change how soon results are found, never which."""

import math

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.scheduling.paging import fetch_rows
from codep_cli.search.scores.measure import Measure
from codep_cli.search.shapes import Shape

_SEEDS = 256
_FIRST_RANK = 16


def seed_groups(measure: Measure, shape: Shape, roots: Ints32) -> tuple[Ints32, float]:
    """Some of the roots, each with its nearest series; and the share of the roots that it took."""
    sampled = roots[:: math.ceil(len(roots) / _SEEDS)]
    fetch_rows(measure.pairs, sampled)
    nearness = np.fmax(measure.affinity(sampled), -np.inf)
    tries = min(_SEEDS // len(sampled), measure.n_series)
    seconds = np.argsort(-nearness)[:, :tries] if tries > 1 else nearness.argmax(axis=1)
    members = [sampled.repeat(tries), seconds.ravel()]
    nearness = nearness.repeat(tries, axis=0)
    possible = nearness[np.arange(len(nearness)), members[-1]] > -np.inf
    while len(members) < shape.size:
        fetch_rows(measure.pairs, members[-1])
        nearness += measure.affinity(members[-1].astype(np.int32))
        np.fmax(nearness, -np.inf, out=nearness)
        members.append(nearness.argmax(axis=1))
        possible &= nearness[np.arange(len(nearness)), members[-1]] > -np.inf
    return np.stack(members, axis=1).astype(np.int32)[possible], len(sampled) / len(roots)


def falling_floors(scores: Floats, rank: float) -> list[float]:
    """Thresholds to try in turn: the seeds' score at about `rank`, at twice that, and so on.

    A search is far cheaper at a high threshold, so it pays to try one that may prove too high.
    """
    falling = np.sort(scores[~np.isnan(scores)])[::-1]
    places, place = [], min(math.ceil(rank), _FIRST_RANK)
    while place < len(falling):
        places.append(place - 1)
        place += min(place, max(1, (len(falling) - place) // 2))
    return [*dict.fromkeys(falling[places].tolist()), -math.inf]
