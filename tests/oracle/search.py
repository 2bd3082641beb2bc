"""The search by its definition: score every group from the series, one at a time."""

from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import combinations, permutations, product
from math import fsum, inf, log

import numpy as np
from scipy.special import digamma
from scipy.stats import norm, rankdata

POWERS = {"euclidean": 2, "manhattan": 1}


def unit(series):
    series = np.ldexp(series, -np.frexp(np.abs(series).max())[1])
    series = series - series[0]
    series = series - series.mean()
    return series / np.linalg.norm(series)


def pearson(left, right):
    x, y = sum(map(unit, left)), sum(map(unit, right))
    if min(np.linalg.norm(x), np.linalg.norm(y)) < 1e-7:
        return None
    return float(x @ y / np.linalg.norm(x) / np.linalg.norm(y))


def side_distance(left, right, power, combine):
    def merged(values):
        return sum(map(Fraction, values)) / (len(values) if combine == "mean" else 1)

    gap = [float(merged(x) - merged(y)) for x, y in zip(left.T, right.T, strict=True)]
    with np.errstate(over="ignore"):
        return float(np.sum(np.abs(gap) ** power)) ** (1 / power)


def multipole(members):
    units = np.array([unit(series) for series in members])
    return 1 - float(np.linalg.eigvalsh(units @ units.T)[0])


def total_correlation(members, bins):
    def codes(series):
        edges = np.linspace(series.min(), series.max(), bins + 1)
        return [sum(value >= edge for edge in edges[1:-1]) for value in series]

    def entropy(labels):
        shares = [count / len(labels) for count in Counter(labels).values()]
        return -fsum(share * log(share) for share in shares)

    binned = [codes(series) for series in members]
    return fsum(map(entropy, binned)) - entropy(list(zip(*binned, strict=True)))


def r2(target, predictors):
    """None where the predictors are nearly collinear."""
    design = np.array([unit(series) for series in predictors])
    for place, own in enumerate(design if len(design) > 1 else ()):
        if _unexplained(own, np.delete(design, place, axis=0)) < 1e-6:
            return None
    return 1 - _unexplained(unit(target), design)


def _unexplained(target, design):
    return float(np.sum((target - np.linalg.lstsq(design.T, target)[0] @ design) ** 2))


def gaussian_entropy(scores):
    """In nats, less the bias of a sample's log determinant, up to a term for each series."""
    size, n_rows = scores.shape
    units = np.array([unit(series) for series in scores])
    correlations = (1 - 1e-10) * units @ units.T + 1e-10 * np.eye(size)
    bias = sum(digamma((n_rows - i) / 2) for i in range(1, size + 1))
    return (np.linalg.slogdet(correlations)[1] - bias) / 2


def gaussian_information(members, measure):
    scores = norm.ppf(rankdata(members, axis=1) / (members.shape[1] + 1))
    whole, size = gaussian_entropy(scores), len(scores)
    alone = fsum(gaussian_entropy(scores[[i]]) for i in range(size))
    if measure == "gaussian-total-correlation":
        return alone - whole
    rest = fsum(gaussian_entropy(np.delete(scores, i, axis=0)) for i in range(size))
    return ((size - 2) * whole + alone - rest) * (1 if measure == "redundancy" else -1)


def scorer(series, measure, combine="mean", bins=10):
    """A function from two tuples of positions to their score, or None."""

    @cache
    def score(lhs, rhs):
        left, right = series[list(lhs)], series[list(rhs)]
        match measure:
            case "pearson":
                return pearson(left, right)
            case "spearman":
                return pearson(rankdata(left, axis=1), rankdata(right, axis=1))
            case "euclidean" | "manhattan":
                return 1 / (1 + side_distance(left, right, POWERS[measure], combine))
            case "multipole":
                return multipole(left)
            case "total-correlation":
                return total_correlation(left, bins)
            case "r2":
                return r2(left[0], right)
            case "gaussian-total-correlation" | "redundancy" | "synergy":
                return gaussian_information(left, measure)

    return score


def subsets(members, least=1, most=None):
    sizes = range(least, (most or len(members)) + 1)
    return [subset for size in sizes for subset in combinations(members, size)]


def all_groups(count, pattern, targets, both_ways=False):
    if len(pattern) == 1:
        sets = subsets(range(count), 2, pattern[0])
        return [(lhs, ()) for lhs in sets if not targets or set(lhs) & set(targets)]
    groups = []
    for lhs in subsets(range(count), most=min(pattern)):
        for rhs in subsets([i for i in range(count) if i not in lhs], len(lhs), max(pattern)):
            if not targets:
                wanted = len(lhs) < len(rhs) or lhs < rhs or both_ways
            else:
                other_way = len(rhs) == 1 and rhs[0] in targets and rhs < lhs and not both_ways
                wanted = len(lhs) == 1 and lhs[0] in targets and not other_way
            if wanted:
                groups.append((lhs, rhs))
    return groups


def lagged_groups(count, pattern, targets, both_ways, lags):
    """In terms, which are numbered by series and then by lag, from 0."""
    every = sorted({0, *lags})

    def terms(series, own_lags):
        return tuple(len(every) * i + every.index(x) for i, x in zip(series, own_lags, strict=True))

    groups, unlagged = set(), set(all_groups(count, pattern, targets, both_ways))
    for lhs, rhs in all_groups(count, pattern, targets, both_ways=True):
        for own in product(lags, repeat=len(rhs or lhs[1:])):
            if not rhs:
                places = [at for at, i in enumerate(lhs) if not targets or i in targets]
                groups |= {(terms(lhs, (*own[:at], 0, *own[at:])), ()) for at in places}
            elif any(own) or (lhs, rhs) in unlagged:
                groups.add((terms(lhs, [0] * len(lhs)), terms(rhs, own)))
    return sorted(groups)


def selected(rows, series, per_member, targets, per_target, distinct, max_per_series):
    """Going down the ranking, the rows that the earlier ones leave room for."""
    kept, uses, leads = [], Counter(), Counter()

    def alike(a, b):
        return a == b or round(abs(unit(series[a]) @ unit(series[b])), 12) >= round(distinct, 12)

    def repeats(members, earlier):
        return any(
            alike(a, x) and alike(b, y)
            for a, b in permutations(members, 2)
            for x, y in combinations(earlier, 2)
        )

    for row in rows:
        members = [member // per_member for member in row[0] + row[1]]
        counted = [i for i in members[bool(per_target) :] if i not in targets]
        if per_target and leads[members[0]] == per_target:
            continue
        if max_per_series and any(uses[i] == max_per_series for i in counted):
            continue
        if distinct and any(repeats(members, earlier) for earlier, _ in kept):
            continue
        kept.append((members, row))
        uses.update(counted)
        leads[members[0]] += 1
    return [row for _, row in kept]


def with_signs(lhs, rhs):
    """Every way to sign a group whose first member is a plus: 2i is series i, 2i + 1 its minus."""
    for minuses in product([0], *[(0, 1)] * (len(lhs + rhs) - 1)):
        members = tuple(2 * i + minus for i, minus in zip(lhs + rhs, minuses, strict=True))
        yield members[: len(lhs)], members[len(lhs) :]


def sub_combinations(lhs, rhs):
    if rhs:
        parts = [(x, y) for x in subsets(lhs) for y in subsets(rhs)]
    else:
        parts = [(x, ()) for x in subsets(lhs, 2)]
    return [part for part in parts if part != (lhs, rhs)]


def brute_force(
    series,
    pattern,
    measure="pearson",
    tau=None,
    top_k=None,
    min_jump=None,
    irreducible=False,
    min_size=2,
    targets=(),
    barred=lambda a, b: False,
    signed=False,
    lags=(0,),
    min_gain=None,
    per_target=None,
    distinct=None,
    max_per_series=None,
    **settings,
):
    """Rows of (lhs, rhs, score, jump), in the order of results. `series` has a series per row."""
    given, every, n_rows = series, sorted({0, *lags}), series.shape[1]
    series = np.array([x[every[-1] - lag : n_rows - lag] for x in given for lag in every])
    pattern = (1, max(pattern)) if per_target else pattern
    both_ways = measure == "r2" or bool(per_target)
    groups = [
        (lhs, rhs)
        for lhs, rhs in lagged_groups(len(given), pattern, targets, both_ways, lags)
        if not any(barred(a // len(every), b // len(every)) for a, b in combinations(lhs + rhs, 2))
        and (len(every) == 1 or all(series[i].min() < series[i].max() for i in lhs + rhs))
    ]
    if measure == "r2" and min_gain is None:
        min_gain = min(0.5, 3 * log((len(given) - 1) * len(lags)) / series.shape[1])
    min_size = max(min_size, 3 * (measure in ("redundancy", "synergy")))
    if signed:
        groups = [way for group in groups for way in with_signs(*group)]
        series = np.array([sign * values for values in series for sign in (1, -1)])
    score = scorer(series, measure, **settings)
    rows, power = [], POWERS.get(measure)

    def reaches(value, bar):
        near = not power or bar <= 0 or value >= bar * (1 - 1e-9)
        return near and round(value, 12) >= round(bar, 12)

    def merit(lhs, rhs, value, _):
        if not power:
            return value
        sides = series[list(lhs)], series[list(rhs)]
        distance = side_distance(*sides, power, settings.get("combine", "mean"))
        return -log(distance) if distance else inf

    for lhs, rhs in groups:
        members, value = lhs + rhs, score(lhs, rhs)
        if value is None or len(members) < min_size:
            continue
        if tau is not None and not reaches(value, tau):
            continue
        parts = [score(*part) for part in sub_combinations(lhs, rhs)]
        best = max((part for part in parts if part is not None), default=None)
        if best is not None:
            if min_jump is not None and not reaches(value - best, min_jump):
                continue
            if min_gain is not None and not reaches(value - best - min_gain * (1 - best), 0):
                continue
            if min_gain and reaches(best, 1):
                continue
            if irreducible and reaches(best, tau):
                continue
        rows.append((lhs, rhs, value, None if best is None else value - best))
    rows.sort(key=lambda row: (-round(merit(*row), 12), len(row[0] + row[1]), row[0], row[1]))
    limits = per_target, distinct, max_per_series
    return selected(rows, given, len(series) // len(given), targets, *limits)[:top_k]
