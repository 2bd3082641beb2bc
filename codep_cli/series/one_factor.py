"""Parts series into one shared factor and their own noise, of which their mean holds both."""

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.series.standardise import unit_vectors

_ROUNDS = 8  # of Newton's steps, from loadings that are nearly right
_MOST_NOISE = 0.5  # of the mean; with more, the factor could be a relation of a few series
_LEAST_OWN = 1e-3  # of a series' variance


def with_other_noise(values: Floats, replaced: Bools, noise: Floats) -> Floats | None:
    """Some series as their factor and this noise, at the size of their own. None if it is weak.

    A fit on the mean is off by about 1 / the number of series, which many rows reveal. The loadings
    here are Thurstone's centroid: they match each series' total correlation with the others.
    """
    units = unit_vectors(values)
    total = units.sum(axis=0)
    if len(units) > _MOST_NOISE * (total @ total):
        return None
    with_others, loadings = units @ total - 1, units @ total / np.linalg.norm(total)
    for _ in range(_ROUNDS):
        loadings = ((loadings + with_others / (loadings.sum() - loadings)) / 2).clip(-1, 1)
    own = np.maximum(1 - loadings**2, _LEAST_OWN)
    # The factor is what the series that stay tell of it, made up to its size from the rest.
    weights = np.where(replaced, 0, loadings / own)
    told = weights @ units / (1 + weights @ loadings)
    rest = units[replaced].sum(axis=0) - loadings[replaced].sum() * told
    factor = told + np.sqrt(max(1 - told @ told, 0)) * unit_vectors(rest[None])[0]
    drawn = np.c_[loadings] * factor + np.c_[np.sqrt(own)] * unit_vectors(noise)
    return np.where(np.c_[replaced], drawn * np.c_[np.vecdot(values, units)], values)
