"""`--produce`: a static tensor field, built from returns."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from codep_cli.api.loading import load_series
from codep_cli.api.matrix import matrix
from codep_cli.arrays import Floats
from codep_cli.errors import DataError, UsageError
from codep_cli.features.choices import DECAYS, PRODUCERS, SEPARATIONS, Choice
from codep_cli.features.loadings import loadings
from codep_cli.features.panel import Field
from codep_cli.features.proximity import memberships, proximities
from codep_cli.features.query import FeatureQuery
from codep_cli.reading.options import FileOptions, ReadOptions
from codep_cli.reading.panel_parts import PanelPart
from codep_cli.scheduling.resources import Resources
from codep_cli.series.diagnosis import diagnose
from codep_cli.series.table import SeriesTable

_USUAL_P = 0.05
_SQUARES_HELD = 5  # the distances, the separations, and the steps to the field
_TAKES = {
    None: (),
    "loadings": ("returns", "factors", "transform"),
    "stepwise": ("returns", "factors", "transform"),
    "proximity": ("returns", "transform", "separation", "decay"),
    "clusters": ("returns", "transform"),
}


def produced_part(
    query: FeatureQuery, options: ReadOptions, for_factors: FileOptions, resources: Resources
) -> PanelPart | None:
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
