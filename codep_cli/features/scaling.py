"""`--scale`: put columns of different units on one footing."""

from collections.abc import Callable, Sequence

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.features.selector import Column
from codep_cli.messages import warn
from codep_cli.series.standardise import average_ranks, scale_to_one, unit_vectors

_MOST_RATIO = 10  # between the sizes of two fields, before one is taken to drown the other
_SAFE_SQUARES = 1e280


def scaled(values: Floats, numeric: Bools, scale: str, threads: int) -> Floats:
    """Assets × columns, with each `numeric` column scaled over the assets."""
    if scale == "none" or not (len(values) and numeric.any()):
        return values
    result = values.copy()
    result[:, numeric] = _SCALES[scale](values.T[numeric], threads).T
    return result


def column_lengths(values: Floats) -> Floats:
    squares = np.einsum("ij,ij->j", values, values)
    lengths, extreme = np.sqrt(squares), (squares > _SAFE_SQUARES) | (squares < 1 / _SAFE_SQUARES)
    with np.errstate(over="ignore"):
        lengths[extreme] = np.hypot.reduce(values[:, extreme], axis=0, initial=0)
    return lengths


def automatic_scale(columns: Sequence[Column], lengths: Floats) -> str:
    """`rank` if one field would drown another, else `none`."""
    sizes: dict[str, float] = {}
    for column, length in zip(columns, lengths.tolist(), strict=True):
        if length:
            name = column.entry if column.mask else column.field
            sizes[name] = float(np.hypot(sizes.get(name, 0), length))
    if not sizes:
        return "none"
    large, small = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
    if sizes[large] <= _MOST_RATIO * sizes[small]:
        return "none"
    warn(
        f"Numbers are replaced by their ranks, since {large!r} is "
        f"{sizes[large] / sizes[small]:.3g} times the size of {small!r} and would drown it. "
        "--scale rank says so outright; --scale none keeps the values."
    )
    return "rank"


def _zscore(columns: Floats, threads: int) -> Floats:
    return unit_vectors(columns, threads) * np.sqrt(columns.shape[1])


def _robust(columns: Floats, threads: int) -> Floats:
    columns = _below_one(columns)
    low, middle, high = np.quantile(columns, [0.25, 0.5, 0.75], axis=1, keepdims=True)
    centred = columns - middle
    return _divided(centred, np.where(high > low, high - low, centred.std(axis=1, keepdims=True)))


def _minmax(columns: Floats, threads: int) -> Floats:
    columns = _below_one(columns)
    above = columns - columns.min(axis=1, keepdims=True)
    return _divided(above, above.max(axis=1, keepdims=True))


def _rank(columns: Floats, threads: int) -> Floats:
    return (average_ranks(columns, threads) - 0.5) / columns.shape[1]


def _below_one(columns: Floats) -> Floats:
    """Exactly, by a power of two, so that differences and squares stay in range."""
    return columns * np.array([[scale_to_one(size)] for size in np.abs(columns).max(axis=1)])


def _divided(columns: Floats, spreads: Floats) -> Floats:
    return columns / np.where(spreads > 0, spreads, 1)


_SCALES: dict[str, Callable[[Floats, int], Floats]] = {
    "zscore": _zscore,
    "robust": _robust,
    "minmax": _minmax,
    "rank": _rank,
}
