"""Features from returns: each asset's slopes on a set of factors."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.errors import DataError
from codep_cli.series.standardise import unit_vectors

_COLLINEAR = 1e-7  # of a factor's length: with less left by the others, slopes keep too few digits
_ROUNDING = 1e-26  # of a series' squares: a residual below it is an exact fit


def loadings(
    returns: Floats, factors: Floats, names: Sequence[str], most_p: float | None
) -> Floats:
    """Assets × factors, from series × dates; NaN where an asset's dates cannot give them.

    Least squares with an intercept, on all factors or, given `most_p`, by forward selection.
    Assets with the same gaps share one decomposition.
    """
    complete = ~np.isnan(factors).any(axis=0)
    returns, factors = returns[:, complete], factors[:, complete]
    fewest = len(factors) + (1 if most_p is None else 2)
    if factors.shape[1] < fewest:
        raise DataError(
            f"--returns and --factors share {factors.shape[1]} complete dates, and these factors "
            f"need {fewest}."
        )
    if (redundant := _decomposed(factors)[2]).any():
        raise DataError(
            f"--factors: {names[int(redundant.argmax())]!r} is constant, or collinear with the "
            "factors before it. Leave it out."
        )
    alike = defaultdict(list)
    for asset, valued in enumerate(~np.isnan(returns)):
        alike[valued.tobytes()].append(asset)
    slopes = np.full((len(returns), len(factors)), np.nan)
    for pattern, assets in alike.items():
        dates = np.frombuffer(pattern, np.bool_)
        if dates.sum() >= fewest:
            slopes[assets] = _slopes(returns[assets][:, dates], factors[:, dates], most_p)
    return slopes


def _decomposed(factors: Floats) -> tuple[Floats, Floats, Bools]:
    """Q and R of the factors, centred and at length 1, and which add nothing to earlier ones."""
    basis, triangle = np.linalg.qr(unit_vectors(factors).T)
    return basis, triangle, np.abs(np.diag(triangle)) < _COLLINEAR


def _slopes(returns: Floats, factors: Floats, most_p: float | None) -> Floats | float:
    basis, triangle, redundant = _decomposed(factors)
    if redundant.any():
        return np.nan
    units = unit_vectors(returns).T
    projected = basis.T @ units
    if most_p is None:
        slopes = np.linalg.solve(triangle, projected)
    else:
        unexplained = np.square(units - basis @ projected).sum(axis=0)
        slopes = _forward(triangle, projected, unexplained, len(basis), most_p)
    return slopes.T * _lengths(returns, units.T)[:, None] / _lengths(factors, unit_vectors(factors))


def _lengths(series: Floats, units: Floats) -> Floats:
    """Of the centred series, with no square that could leave the range."""
    return np.vecdot(units, series - series[:, :1])


def _forward(
    factors: Floats, returns: Floats, unexplained: Floats, n_dates: int, most_p: float
) -> Floats:
    """Factors × assets, all in the factors' basis. Assets that chose alike go on together."""
    from scipy.special import stdtrit

    slopes = np.zeros_like(returns)
    waiting: list[tuple[list[int], Ints]] = [([], np.arange(returns.shape[1]))]
    while waiting:
        chosen, assets = waiting.pop()
        candidates = [factor for factor in range(len(factors)) if factor not in chosen]
        if not candidates:
            continue
        freedom = n_dates - len(chosen) - 2
        designs = np.array([factors[:, [*chosen, factor]] for factor in candidates])
        inverses = np.linalg.pinv(designs)
        fits = inverses @ returns[:, assets]  # candidates × slopes × assets
        squares = np.square(returns[:, assets] - designs @ fits).sum(axis=1) + unexplained[assets]
        variances = np.maximum(squares, _ROUNDING)[:, None] / freedom
        t = np.abs(fits) / np.sqrt(np.square(inverses).sum(axis=2, keepdims=True) * variances)
        passes = (t >= -stdtrit(freedom, most_p / 2)).all(axis=1)
        # The first factor is the best single one, whether or not it passes.
        best = (np.where(passes, t[:, -1], -1) if chosen else t[:, -1]).argmax(axis=0)
        for place, factor in enumerate(candidates):
            takes = (best == place) & (passes[place] | (not chosen))
            slopes[np.ix_([*chosen, factor], assets[takes])] = fits[place][:, takes]
            if (going_on := takes & passes[place]).any():
                waiting.append(([*chosen, factor], assets[going_on]))
    return slopes
