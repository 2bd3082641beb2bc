"""`--collapse`: from the assets' rows at many dates to one distance for each pair."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Ints
from codep_cli.errors import DataError
from codep_cli.features.metrics import Distances, Metric
from codep_cli.features.prepared import PreparedPanel
from codep_cli.features.snapshots import medians
from codep_cli.jit import scan_kernel
from codep_cli.messages import warn
from codep_cli.pairs.source import PairBlock, upper_blocks
from codep_cli.runtime.blocks import Progress, run_blocks, spans
from codep_cli.runtime.resources import Resources
from codep_cli.series.standardise import scale_to_one

Dated = Iterator[tuple[int, Ints, Floats]]  # as `PreparedPanel.rows`

COPIES_TO_MEASURE = 4  # of the rows: as read, as scaled, and what a metric prepares
_CELLS_PER_MEDIAN = 1 << 18


def one_row_each(
    prepared: PreparedPanel, collapse: str, weights: Floats, metric: Metric, resources: Resources
) -> Floats:
    """Assets × what the metric reads, for every collapse but `distances`."""
    shape = len(prepared.names), len(prepared.snapshots.columns)
    dated = _checked(prepared, metric)
    if len(weights) == 1:
        return next(dated)[2]
    if collapse == "mean":
        return _means(dated, weights, shape)
    copies = COPIES_TO_MEASURE if collapse == "stack" else 1
    resources.require(copies * 8 * len(weights) * math.prod(shape), f"--collapse {collapse}")
    history = np.full((shape[0], len(weights), shape[1]), np.nan)
    for step, (_, assets, values) in enumerate(dated):
        history[assets, step] = values
    if collapse == "stack":
        return history.reshape(shape[0], -1)
    rows = np.empty(shape)

    def fill(part: slice) -> None:
        over_time = history[part].transpose(0, 2, 1).reshape(-1, len(weights))
        rows[part] = medians(over_time, weights).reshape(-1, shape[1])

    run_blocks(
        fill, spans(shape[0], max(1, _CELLS_PER_MEDIAN // history[0].size)), resources.threads
    )
    return rows


def mean_distances(
    prepared: PreparedPanel,
    weights: Floats,
    metric: Metric,
    resources: Resources,
    progress: Progress,
    order: Ints | None,
) -> Callable[[slice, slice], Floats]:
    """Σw·D/Σw over the dates at which a pair has a distance, for any block above the diagonal.

    The blocks count the assets in `order`, if there is one.
    """
    count, side = len(prepared.names), metric.side(len(prepared.snapshots.columns))
    uneven = prepared.has_gaps or metric.kind.may_be_empty
    resources.require(8 * (1 + uneven) * count**2, f"--collapse distances on {count:,} assets")
    if prepared.has_gaps:
        warn(
            "Pairs are averaged over different dates, so the distances can break the triangle "
            "inequality. --collapse mean keeps it."
        )
    sums: NDArray[Any] = np.zeros((count, count), np.complex128 if uneven else np.float64)

    def add_date(distances: Distances, assets: Ints, weight: float) -> None:
        def add(block: PairBlock) -> None:
            cells = distances.between(block.rows, block.columns)
            if uneven:
                rows, columns = assets[block.rows], assets[block.columns]
                _add_weighted_with_totals(cells, weight, rows, columns, sums)
            else:
                _add_weighted(cells, weight, block.top, block.left, sums)

        run_blocks(add, upper_blocks(len(assets), side), resources.threads)

    whole = 0.0
    for step, (date, assets, values) in enumerate(_checked(prepared, metric)):
        if len(assets):
            names = [prepared.names[asset] for asset in assets.tolist()]
            add_date(metric.of(values, names, prepared.panel.when(date)), assets, weights[step])
        whole += weights[step]
        progress((step + 1) / len(weights))

    def between(left: slice, right: slice) -> Floats:
        with np.errstate(invalid="ignore"):
            if order is None:
                own = sums[left, right]
            else:
                a, b = order[left, None], order[right]
                own = sums[np.minimum(a, b), np.maximum(a, b)]
            return own.real / own.imag if uneven else own / whole

    return between


def half_life_weights(count: int, half_life: float) -> Floats:
    with np.errstate(over="ignore"):
        return 2.0 ** (-np.arange(count - 1, -1, -1) / half_life)


def summing_below_one(weights: Floats) -> Floats:
    """The same proportions exactly, such that no weighted sum can overflow."""
    return weights * scale_to_one(weights.max()) / 2 ** len(weights).bit_length()


def _means(dated: Dated, weights: Floats, shape: tuple[int, int]) -> Floats:
    sums, totals = np.zeros(shape), np.zeros((shape[0], 1))
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    for weight, (_, assets, values) in zip(weights, dated, strict=True):
        which = assets if len(assets) < shape[0] else slice(None)
        sums[which] += weight * values
        totals[which] += weight
        low[which], high[which] = np.minimum(low[which], values), np.maximum(high[which], values)
    return (sums / totals).clip(low, high)  # so that a value which never changes stays exact


def _checked(prepared: PreparedPanel, metric: Metric) -> Dated:
    for date, assets, values in prepared.rows():
        if metric.kind.needs_no_negatives and values.min(initial=0) < 0:
            row, place = np.argwhere(values < 0)[0]
            column, asset = (
                prepared.snapshots.columns[place],
                np.flatnonzero(prepared.kept)[assets[row]],
            )
            label = "" if column.label is None else f" for {column.label!r}"
            after = "" if prepared.scale == "none" else f" after --scale {prepared.scale}"
            raise DataError(
                f"{prepared.panel.about(column.field, date, asset)} is "
                f"{values[row, place]:g}{label}"
                f"{after}, and {metric.label} takes no negative value. Give --scale minmax or "
                "--scale rank, or another --metric."
            )
        yield date, assets, values


@scan_kernel
def _add_weighted(cells: Floats, weight: float, top: int, left: int, sums: Floats) -> None:
    """Add w·D to the sums of a run of assets against another."""
    for i in range(len(cells)):
        line, run = cells[i], sums[top + i, left:]
        for j in range(len(line)):
            run[j] += weight * line[j]


@scan_kernel
def _add_weighted_with_totals(
    cells: Floats, weight: float, rows: Ints, columns: Ints, sums: NDArray[np.complex128]
) -> None:
    """Add w·D + w·i for the pairs that have a value: a sum and its total move in one step."""
    for i in range(len(cells)):
        line, run = cells[i], sums[rows[i]]
        for j in range(len(line)):
            if line[j] == line[j]:
                run[np.uint64(columns[j])] += complex(weight * line[j], weight)
