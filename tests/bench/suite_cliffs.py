"""Queries that are hard for `detect`: known kinds, and seeded random ones ranked by time."""

import logging
import re

import numpy as np
import psutil

from codep_cli import CodepError, detect
from codep_cli.search.catalogue import MEASURES
from tests.bench.search_data import dataset, factor_returns, genes, with_copies
from tests.bench.timing import print_header, print_row, search_seconds

JUMP = {"min_jump": 0.05, "min_size": 3}
LIMIT = 20  # seconds
_BARE = 200_000_000  # bytes
KNOWN = [
    ("returns", {"measure": "total-correlation", "bins": 10}),
    ("voxels", {"measure": "total-correlation", "bins": 10}),
    ("returns", {"measure": "total-correlation"}),
    *((data, {"pattern": x}) for x in ("1,4", "2,3") for data in ("returns", "levels", "voxels")),
    ("SST", {"signed": True, "pattern": "1,3"}),
    ("returns", {"pattern": "1,3", "top_k": 10, "min_jump": 0.2, "min_size": 4}),
    ("returns", {"pattern": "1,3", "min_jump": 0.1, "min_size": 4}),
    ("one factor", JUMP),
    ("400 returns", {"measure": "manhattan", **JUMP}),
    ("8,000 meters", {}),
    ("genes", {**JUMP, "memory": "3000MB"}),
    ("10,000 x 30", {"memory": "640MB"}),
    ("1,000,000 rows", {"measure": "manhattan"}),
    ("copies", {"pattern": "1,3", "min_size": 4}),
]
_SPECIAL = {
    "one factor": lambda _: factor_returns(2000, 500) + 0.04 * _noise(500, 1),
    "400 returns": lambda folder: dataset("returns", folder)[:, :400],
    "8,000 meters": lambda _: dataset("meters", None, 8000),
    "genes": genes,
    "10,000 x 30": lambda _: factor_returns(10_000, 30),
    "1,000,000 rows": lambda _: _noise(1_000_000, 30),
    "copies": lambda _: with_copies(factor_returns(200, 500)),
}


def run(options):
    logging.disable(logging.WARNING)
    if options.only.startswith("hunt"):
        return _hunt(options.data, int(options.only.removeprefix("hunt") or 0))
    print_header("Data", "Query", "Search, s")
    for name, query in KNOWN:
        if re.search(options.only, f"{name} {query}"):
            make = _SPECIAL.get(name)
            values = make(options.data) if make else dataset(name, options.data)
            print_row(name, query, _shown(_seconds(values, query, LIMIT), LIMIT))


def _noise(*shape):
    return np.random.default_rng(7).standard_normal(shape)


def _seconds(values, query, limit):
    if "memory" in query:  # beyond what a bare process takes
        size = int(query["memory"].removesuffix("MB")) * 10**6
        query = query | {"memory": size + psutil.Process().memory_info().rss - _BARE}
    found = detect(values, time_limit=limit, **query)
    return search_seconds(found) if found.complete else np.inf


def _shown(seconds, limit):
    return seconds if seconds < np.inf else f"over {limit}"


def _hunt(folder, seed, count=60, limit=2):
    """Queries of three or four members, among up to 500 series."""
    random, timed = np.random.default_rng(seed), []

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    while len(timed) < count:
        name = one_of("returns", "SST", "levels", "bus", "walks", "voxels", "meters")
        values = dataset(name, folder)[: one_of(40, 250, 2000), : one_of(150, 500)]
        traits, size = MEASURES[measure := one_of(*MEASURES, "pearson", "r2")], one_of(3, 3, 4)
        query = {"measure": measure, "pattern": f"1,{size - 1}" if traits.two_sided else size}
        query |= one_of({}, {}, {"min_size": size}, {**JUMP, "min_size": size}, {"min_jump": 0.2})
        query |= one_of(
            *({}, {}, {"distinct": 0.7, "top_k": 20}, {"max_per_series": 2}, {"per_target": 1}),
            *({"lags": "1:3"}, {"signed": True}, {"target": "s3"}, {"min_gain": 0.3}),
        )
        try:
            timed.append((_seconds(values, query, limit), name, values.shape[::-1], query))
        except CodepError:  # options that do not go together
            continue
    print_header("Search, s", "Data", "Series, rows", "Query")
    for seconds, *rest in sorted(timed, key=lambda row: -row[0])[:20]:
        print_row(_shown(seconds, limit), *rest)
