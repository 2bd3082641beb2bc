"""`--produce`: builds features from returns, such as loadings on factors or nearness in a tree."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.choices import DECAYS, PRODUCERS, SEPARATIONS, Choice
from codep_cli.errors import DataError, UsageError
from codep_cli.features.panel import Field
from codep_cli.features.panel_reader import PanelPart
from codep_cli.features.query import FeatureQuery
from codep_cli.features.user_functions import as_numbers, name_of, result_of
from codep_cli.options.shared import FileOptions, ReadOptions
from codep_cli.pairs.lists.ranking import DECIMALS
from codep_cli.pairs.loading import load_series
from codep_cli.pairs.matrix import matrix
from codep_cli.reading.names import first_twins
from codep_cli.runtime.resources import Resources
from codep_cli.series.diagnosis import diagnose
from codep_cli.series.standardise import unit_vectors
from codep_cli.series.table import SeriesTable

_COLLINEAR = 1e-7  # of a factor's length: with less left by the others, slopes keep too few digits
_ROUNDING = 1e-26  # of a series' squares: a residual below it is an exact fit

_USUAL_P = 0.05
_SQUARES_HELD = 5  # the distances, the separations, and the steps to the field
_TAKES = {
    None: (),
    "loadings": ("returns", "factors", "transform"),
    "stepwise": ("returns", "factors", "transform"),
    "proximity": ("returns", "transform", "separation", "decay"),
    "clusters": ("returns", "transform"),
}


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


def produced_part(
    query: FeatureQuery, options: ReadOptions, for_factors: FileOptions, resources: Resources
) -> PanelPart | None:
    if callable(query.produce):
        return _custom_part(query.produce, query, options, for_factors, resources)
    producer = None if query.produce is None else PRODUCERS.parse(query.produce)
    _check_flags(query, producer.name if producer else None)
    if producer is None:
        return None
    if producer.name in ("loadings", "stepwise"):
        returns = load_series([query.returns], query.transform, resources, options)
        diagnose(returns, threads=resources.threads)
        factors = load_series([query.factors], None, resources, cast(ReadOptions, for_factors))
        most_p = producer.number(_USUAL_P) if producer.name == "stepwise" else None
        if most_p and most_p > 1:
            raise UsageError(f"--produce stepwise:P takes a p-value, up to 1; not {most_p:g}.")
        slopes = loadings(*_on_shared_dates(returns, factors), factors.names, most_p)
        return _part("loadings", returns.names, factors.names, slopes)
    names, nearness = _nearness(producer, query, options, resources)
    return _part("proximity", names, names, nearness)


def _custom_part(
    function: Callable[..., Any],
    query: FeatureQuery,
    options: ReadOptions,
    for_factors: FileOptions,
    resources: Resources,
) -> PanelPart:
    """From dates × assets, and dates × factors if there are any, to assets × features."""
    if query.returns is None or query.separation or query.decay:
        raise UsageError(
            "A function for --produce needs --returns, and takes no --separation or --decay."
        )
    returns = load_series([query.returns], query.transform, resources, options)
    series: Sequence[Floats] = [returns.values]
    if query.factors is not None:
        factors = load_series([query.factors], None, resources, cast(ReadOptions, for_factors))
        series = _on_shared_dates(returns, factors)
    result = result_of("--produce", function, *(own.T.copy() for own in series))
    if isinstance(result, Mapping):
        labels, values = list(result), as_numbers("--produce", function, list(result.values())).T
    else:
        labels, values = (
            list(getattr(result, "columns", ())),
            as_numbers("--produce", function, result),
        )
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or len(values) != returns.n_series or not values.size:
        raise DataError(
            f"--produce: {name_of(function)} gave the shape {values.shape} for "
            f"{returns.n_series:,} assets. Give assets × features."
        )
    names = list(map(str, labels or range(values.shape[1])))
    if first_twins(names):
        raise DataError(f"--produce: {name_of(function)} gave two features the same name.")
    return _part("produced", returns.names, names, values)


def _check_flags(query: FeatureQuery, producer: str | None) -> None:
    for flag in ("returns", "factors", "transform", "separation", "decay"):
        given = getattr(query, flag) is not None
        if given and flag not in _TAKES[producer]:
            takers = " or ".join(name for name, flags in _TAKES.items() if name and flag in flags)
            raise UsageError(f"--{flag} belongs to --produce {takers}.")
        if not given and flag in ("returns", "factors") and flag in _TAKES[producer]:
            raise UsageError(f"--produce {producer} needs --{flag} FILE.")


def _on_shared_dates(returns: SeriesTable, factors: SeriesTable) -> tuple[Floats, Floats]:
    """By their labels, or by position where one has none."""
    a, b = returns.index, factors.index
    counted = a.dtype.kind == "i" and a[-1] != b[-1] and 1 in (a[0], b[0])
    if a.dtype.kind == b.dtype.kind and not counted:
        _, own, theirs = np.intersect1d(a, b, return_indices=True)
        return returns.values[:, own], factors.values[:, theirs]
    if len(a) != len(b):
        raise DataError(
            f"{returns.source} gives {len(a):,} rows of returns and {factors.source} "
            f"{len(b):,} of factors. Give both a column of dates, or the same length."
        )
    return returns.values, factors.values


def _nearness(
    producer: Choice, query: FeatureQuery, options: ReadOptions, resources: Resources
) -> tuple[list[str], Floats]:
    separation = SEPARATIONS.parse(query.separation or "hops")
    decay = DECAYS.parse(query.decay or "linear")
    square = matrix(
        query.returns,
        transform=query.transform,
        min_rows=2,
        threads=resources.threads,
        memory=resources.memory,
        **options,
    )
    names = square.columns[1:]
    resources.require(_SQUARES_HELD * 8 * len(names) ** 2, f"--produce {producer.name}")
    distances = square[:, 1:].to_numpy().T
    for a, b in np.argwhere(np.triu(np.isnan(distances), 1))[:1]:
        raise DataError(
            f"--returns: {names[a]!r} and {names[b]!r} have no correlation: one is constant on "
            "the dates that they share, or they share too few. Leave one out with --exclude."
        )
    if producer.name == "clusters":
        return names, memberships(distances, int(producer.number(1)))
    return names, proximities(distances, separation, decay)


def _part(name: str, assets: Sequence[str], labels: Sequence[str], values: Floats) -> PanelPart:
    columns = {label: column for column, label in enumerate(labels)}
    field, rows = Field(name, "tensor", tuple(columns.values()), columns), np.arange(len(assets))
    return PanelPart("--produce", assets, values, [field], lambda row: "--produce", rows, rows)
