"""Feature distances by their definitions, one value at a time. None is a gap."""

import math
import statistics
from decimal import Decimal, localcontext
from itertools import accumulate

import numpy as np
from scipy import stats

METRICS = [
    *("angular", "cosine", "correlation", "euclidean", "sqeuclidean", "cityblock", "chebyshev"),
    *("minkowski:3", "minkowski:1.5", "minkowski:6.5", "minkowski:2.2"),
    *("hamming", "jaccard", "braycurtis", "chisq", "hellinger"),
]
NO_NEGATIVES = ("jaccard", "braycurtis", "chisq", "hellinger")
_ZERO_RULE = ("angular", "cosine", "correlation", "jaccard", "braycurtis", "hellinger")


def distance(metric, a, b):
    """In 60 digits, so that nothing cancels or overflows. NaN where it is undefined."""
    if metric in _ZERO_RULE and not (any(a) and any(b)):
        return float(any(a) or any(b))
    if metric == "correlation" and (len(set(a)) == 1 or len(set(b)) == 1):
        return math.nan
    with localcontext(prec=60):
        a, b = ([Decimal(float(x)) for x in row] for row in (a, b))
        return float(_distance(metric, a, b))


def _distance(metric, a, b):
    name, _, power = metric.partition(":")
    gaps = [abs(x - y) for x, y in zip(a, b, strict=True)]
    if name == "correlation":
        return _distance("cosine", *([x - sum(row) / len(row) for x in row] for row in (a, b)))
    if name in ("angular", "cosine"):
        u, v = ([x / _length(row) for x in row] for row in (a, b))
        apart, along = (_length([x + s * y for x, y in zip(u, v, strict=True)]) for s in (-1, 1))
        return apart**2 / 2 if name == "cosine" else 2 * math.atan2(apart, along) / math.pi
    if name == "hellinger":
        roots = ([(x / sum(row) / 2).sqrt() for x in row] for row in (a, b))
        return _distance("euclidean", *roots)
    return {
        "euclidean": lambda: _length(gaps),
        "sqeuclidean": lambda: _length(gaps) ** 2,
        "cityblock": lambda: sum(gaps),
        "chebyshev": lambda: max(gaps),
        "minkowski": lambda: sum(d ** Decimal(power) for d in gaps) ** (1 / Decimal(power)),
        "hamming": lambda: sum(d != 0 for d in gaps),
        "jaccard": lambda: sum(gaps) / sum(map(max, a, b)),
        "braycurtis": lambda: sum(gaps) / (sum(a) + sum(b)),
        "chisq": lambda: sum(d * d / (x + y) for d, x, y in zip(gaps, a, b, strict=True) if d),
    }[name]()


def _length(row):
    return sum(x * x for x in row).sqrt()


def square(metric, rows):
    cells = np.array([[distance(metric, a, b) for b in rows] for a in rows])
    np.fill_diagonal(cells, 0)
    return cells


def weighted_median(values, weights):
    pairs = sorted((x, w) for x, w in zip(values, weights, strict=True) if w)
    running = list(accumulate(w for _, w in pairs))
    half = (running[-1] + pairs[0][1]) / 2
    for k, (x, w) in enumerate(pairs):
        if running[k] > half:
            return pairs[k - 1][0] + (x - pairs[k - 1][0]) * (half - running[k - 1]) / w
    return pairs[-1][0]


def scaled(scale, column):
    if scale == "none":
        return column
    if scale == "rank":
        places = [sum(y < x for y in column) + sum(y == x for y in column) / 2 for x in column]
        return [place / len(column) for place in places]
    if len(set(column)) == 1:
        return [0.0] * len(column)
    centre, spread = min(column), max(column) - min(column)
    if scale == "zscore":
        centre, spread = statistics.mean(column), statistics.pstdev(column)
    if scale == "robust":
        low, centre, high = statistics.quantiles(column, method="inclusive")
        spread = high - low or statistics.pstdev(column)
    return [(x - centre) / spread for x in column]


def filled(history, policy):
    """`history` is a list of dates, each {asset: its numbers}. Gaps that stay are None."""
    name, _, argument = policy.partition(":")
    width = len(next(row for rows in history for row in rows.values()))
    result = [{asset: list(row) for asset, row in rows.items()} for rows in history]
    for date, rows in enumerate(result):
        for asset in {asset for some in history for asset in some}:
            row = rows.get(asset, [None] * width)
            too_empty = 2 * row.count(None) > width
            for column in [column for column, x in enumerate(row) if x is None]:
                others = [x[column] for x in history[date].values() if x[column] is not None]
                if name in ("ffill", "bfill"):
                    near = history[:date][::-1] if name == "ffill" else history[date + 1 :]
                    near = near[: int(argument or len(near))]
                    known = (some[asset][column] for some in near if asset in some)
                    row[column] = next((x for x in known if x is not None), None)
                    rows[asset] = row
                elif name in ("zero", "constant"):
                    row[column] = float(argument or 0)
                elif others and name != "drop" and not (name == "auto" and too_empty):
                    row[column] = (statistics.mean if name == "mean" else statistics.median)(others)
    return result


def collapsed(history, assets, metric, collapse, scale, weights):
    """The assets that stay, and {(a, b): (distance, shared dates)} for their pairs."""
    read = [(rows, w) for rows, w in zip(history, weights, strict=True) if w]
    usable = []
    for rows, weight in read[-1:] if collapse == "last" else read:
        whole = {asset: row for asset, row in rows.items() if None not in row}
        columns = [scaled(scale, list(column)) for column in zip(*whole.values(), strict=True)]
        usable.append((dict(zip(whole, zip(*columns, strict=True), strict=True)), weight))
    needed = all if collapse == "stack" else any
    kept = [asset for asset in assets if needed(asset in rows for rows, _ in usable)]

    def row_of(asset):
        rows, own = zip(*((rows[asset], w) for rows, w in usable if asset in rows), strict=True)
        if collapse in ("last", "stack"):
            return [x for row in rows for x in row]
        average = statistics.fmean if collapse == "mean" else weighted_median
        return [average(column, own) for column in zip(*rows, strict=True)]

    def pair(a, b):
        shared = [(rows, w) for rows, w in usable if a in rows and b in rows]
        if collapse != "distances":
            return distance(metric, row_of(a), row_of(b)), len(shared)
        each = [(distance(metric, rows[a], rows[b]), w) for rows, w in shared]
        defined = [(d, w) for d, w in each if not math.isnan(d)]
        return statistics.fmean(*zip(*defined, strict=True)) if defined else math.nan, len(shared)

    return kept, {(a, b): pair(a, b) for at, a in enumerate(kept) for b in kept[at + 1 :]}


def regression(returns, factors):
    """The slopes of a fit with an intercept, and their two-sided p-values."""
    design = np.column_stack([np.ones(len(returns)), factors])
    inverse = np.linalg.inv(design.T @ design)
    fit, freedom = inverse @ design.T @ returns, len(returns) - design.shape[1]
    errors = np.sqrt(np.diag(inverse) * np.sum((returns - design @ fit) ** 2) / freedom)
    return fit[1:], 2 * stats.t.sf(np.abs(fit / errors), freedom)[1:]


def stepwise(returns, factors, most_p):
    chosen, slopes = [], np.zeros(factors.shape[1])
    while True:
        rest = [factor for factor in range(len(slopes)) if factor not in chosen]
        tried = {factor: regression(returns, factors[:, [*chosen, factor]])[1] for factor in rest}
        passing = [factor for factor in rest if (tried[factor] <= most_p).all()]
        if passing or not chosen:
            chosen.append(min(passing or rest, key=lambda factor: tried[factor][-1]))
        if not passing:
            slopes[chosen] = regression(returns, factors[:, chosen])[0]
            return slopes


def tree_separations(distances, in_hops):
    """Kruskal's tree, with ties in the order of the pairs, and then Floyd's shortest paths."""
    count = len(distances)
    groups, apart = list(range(count)), np.where(np.eye(count), 0, np.inf)
    edges = [(distances[a, b], a, b) for a in range(count) for b in range(a + 1, count)]
    for length, a, b in sorted(edges):
        if groups[a] != groups[b]:
            groups = [groups[a] if group == groups[b] else group for group in groups]
            apart[a, b] = apart[b, a] = 1 if in_hops else length
    for via in range(count):
        apart = np.minimum(apart, apart[:, [via]] + apart[via])
    return apart
