"""Every pair measure straight from its definition, in exact fractions wherever that is possible."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, pairwise
from statistics import median

import numpy as np


def measure(name, x, y, bins=None, seed=0):
    """The measure over the rows that both have, or NaN where it is undefined."""
    shared = [(a, b) for a, b in zip(x, y, strict=True) if a == a and b == b]
    x, y = ([Fraction(float(row[side])) for row in shared] for side in (0, 1))
    if len(set(x)) < 2 or len(set(y)) < 2:
        return math.nan
    name, _, number = name.partition(":")
    if name in ("mi", "nmi", "vi", "nvi"):
        return information(x, y, bins or pair_bins(x, y))[name]
    if "angular" in name:
        return angular(x, y)[name]
    definitions = {
        "pearson": lambda: pearson(x, y),
        "spearman": lambda: pearson(ranks(x), ranks(y)),
        "kendall": lambda: kendall(x, y),
        "bicor": lambda: root(signed_square(biweights(x), biweights(y))),
        "dcor": lambda: math.sqrt(squared_dcor(x, y, double_centred)),
        "dcor2-corrected": lambda: squared_dcor(x, y, u_centred) if len(x) > 3 else math.nan,
        "xi": lambda: xi(x, y, seed),
        "gerber": lambda: gerber(x, y, Fraction(number or "0.5")),
        "lower-tail": lambda: lower_tail(x, y, Fraction(number or "0.05")),
    }
    return float(definitions[name]())


def cell(name, x, y, **options):
    """As `measure`, but for xi the larger direction."""
    there = measure(name, x, y, **options)
    return max(there, measure(name, y, x, **options)) if name == "xi" else there


def dot(a, b):
    return sum(p * q for p, q in zip(a, b, strict=True))


def signed_square(a, b):
    """The cosine between two vectors, times its own magnitude: still a fraction."""
    return dot(a, b) * abs(dot(a, b)) / (dot(a, a) * dot(b, b))


def root(square):
    return math.copysign(math.sqrt(abs(square)), square)


def centred(x):
    mean = sum(x) / len(x)
    return [value - mean for value in x]


def pearson(x, y):
    return root(signed_square(centred(x), centred(y)))


def angular(x, y):
    square = signed_square(centred(x), centred(y))
    rho, unexplained = root(square), float(1 - abs(square))
    short_of_one = unexplained / (1 + abs(rho))  # 1 − |ρ| with nothing cancelling
    return {
        "angular": math.sqrt((short_of_one if rho > 0 else 1 - rho) / 2),
        "absolute-angular": math.sqrt(short_of_one / 2),
        "squared-angular": math.sqrt(unexplained / 2),
    }


def ranks(x):
    return [sum(b < a for b in x) + Fraction(x.count(a) + 1, 2) for a in x]


def kendall(x, y):
    signs = ([(a > b) - (a < b) for a, b in combinations(side, 2)] for side in (x, y))
    return root(signed_square(*signs))


def biweights(x):
    """As in WGCNA, which takes a series with no median deviation as Pearson's ρ does."""
    middle = median(x)
    if not (reach := 9 * median(abs(value - middle) for value in x)):
        return centred(x)
    shares = [(value - middle) / reach for value in x]
    return [share * (1 - share**2) ** 2 * (abs(share) < 1) for share in shares]


def distances(x):
    table = [[abs(a - b) for b in x] for a in x]
    return table, [sum(row) for row in table], sum(map(sum, table))


def double_centred(x):
    (table, rows, total), n = distances(x), len(x)
    return [
        table[i][j] - (rows[i] + rows[j]) / n + total / n**2 for i in range(n) for j in range(n)
    ]


def u_centred(x):
    (table, rows, total), n = distances(x), len(x)
    return [
        table[i][j] - (rows[i] + rows[j]) / (n - 2) + total / ((n - 1) * (n - 2))
        for i, j in combinations(range(n), 2)
    ]


def squared_dcor(x, y, centring):
    a, b = centring(x), centring(y)
    return root(signed_square(a, b)) if any(a) and any(b) else math.nan


def pair_bins(x, y):
    n, rho = len(x), pearson(x, y)
    if 1 - abs(rho) > 1e-4:
        return round(math.sqrt((1 + math.sqrt(1 + 24 * n / (1 - rho**2))) / 2))
    z = (8 + 324 * n + 12 * math.sqrt(36 * n + 729 * n**2)) ** (1 / 3)
    return round(z / 6 + 2 / (3 * z) + 1 / 3)


def binned(x, bins):
    low, width = float(min(x)), (float(max(x)) - float(min(x))) / bins
    return [sum(float(value) >= low + k * width for k in range(1, bins)) for value in x]


def entropy(labels):
    return -sum(c / len(labels) * math.log(c / len(labels)) for c in Counter(labels).values())


def information(x, y, bins):
    a, b = binned(x, bins), binned(y, bins)
    hx, hy, joint = entropy(a), entropy(b), entropy(list(zip(a, b, strict=True)))
    mi = hx + hy - joint
    return {"mi": mi, "nmi": mi / min(hx, hy), "vi": joint - mi, "nvi": (joint - mi) / joint}


def xi(x, y, seed):
    n = len(x)
    lots = np.random.default_rng(seed).random(n)
    y = [y[row] for row in sorted(range(n), key=lambda row: (x[row], lots[row]))]
    up_to, from_here = ([sum(b <= a for b in y) for a in y], [sum(b >= a for b in y) for a in y])
    jumps = sum(abs(after - before) for before, after in pairwise(up_to))
    return 1 - Fraction(n * jumps, 2 * sum(count * (n - count) for count in from_here))


def gerber(x, y, cut):
    def marks(series):
        variance = dot(centred(series), centred(series)) / len(series)
        return [(1 if value > 0 else -1) * (value**2 >= cut**2 * variance) for value in series]

    a, b = marks(x), marks(y)
    return Fraction(dot(a, b), sum(bool(p or q) for p, q in zip(a, b, strict=True)))


def lower_tail(x, y, share):
    def tail(series):
        cut = sorted(series)[math.ceil(share * len(series)) - 1]
        return {row for row, value in enumerate(series) if value <= cut}

    return Fraction(len(tail(x) & tail(y)), max(len(tail(x)), len(tail(y))))
