"""Means, and plain or weighted medians, that pass over gaps."""

import numpy as np

from codep_cli.arrays import Floats


def means(values: Floats) -> Floats:
    """The mean of each row; NaN if it has only gaps. That of equal values is exact."""
    headroom = 2.0 ** values.shape[1].bit_length()  # so that no sum overflows
    with np.errstate(invalid="ignore"):
        shrunk = np.nansum(values / headroom, axis=1) / np.count_nonzero(values == values, axis=1)
    return (shrunk * headroom).clip(np.fmin.reduce(values, 1), np.fmax.reduce(values, 1))


def medians(values: Floats, weights: Floats | None = None) -> Floats:
    """The median of each row; NaN if it has only gaps. `weights` are positive, one per column.

    With values in order (ties by weight), running weights C and h = (total + w₁)/2, it is
    xₖ₋₁ + (xₖ − xₖ₋₁)(h − Cₖ₋₁)/wₖ at the first Cₖ > h. Equal weights give the usual median.
    """
    if weights is None or (weights == weights[0]).all():
        ascending = np.sort(values, axis=1)  # gaps last
        carried = np.ones(1)
    else:
        lightest_first = np.argsort(weights, kind="stable")
        values = values[:, lightest_first]
        order = np.argsort(values, axis=1, kind="stable")
        ascending, carried = np.take_along_axis(values, order, 1), weights[lightest_first][order]
    valued = ~np.isnan(ascending)
    carried = carried * valued
    running = np.cumsum(carried, axis=1)
    half = (running[:, -1] + running[:, 0]) / 2
    rows, last = np.arange(len(values)), np.maximum(valued.sum(axis=1) - 1, 0)
    before = np.minimum((running <= half[:, None]).sum(axis=1) - 1, last)
    after = np.minimum(before + 1, last)
    low, high = ascending[rows, before], ascending[rows, after]
    with np.errstate(invalid="ignore"):
        share = np.where(after > before, (half - running[rows, before]) / carried[rows, after], 0)
    half_step = (high / 2 - low / 2) * share  # the whole step might overflow
    return low + half_step + half_step
