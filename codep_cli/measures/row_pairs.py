"""For short series, a sum over all pairs of rows is quickest as a matrix product."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.scheduling.blocks import spans

# For one float32 product. The work grows with the square of the rows, so a tree soon does better.
_MOST_ROWS = 512
_FEWEST_SERIES = 32  # on each side of a block, to repay listing each series' pairs of rows
_SIDE = 300
_PAIRS_AT_ONCE = 512

Array = NDArray[Any]


def block_side(n_rows: int) -> int | None:
    """A side that keeps a product busy, if the series are short enough for one."""
    return _SIDE if n_rows <= _MOST_ROWS else None


def suits(n_rows: int, shape: tuple[int, ...], products: int) -> bool:
    """Whether a block of this shape is quicker by so many float32 products' worth of work."""
    return products * n_rows <= _MOST_ROWS and min(shape) >= _FEWEST_SERIES


def summed(left: Array, right: Array, term: Callable[[Array, Array], Array]) -> Array:
    """The sum of `term` of the two sides' differences, each pairs of rows × series."""
    later, earlier = np.tril_indices(left.shape[1], -1)
    x, y = np.ascontiguousarray(left.T), np.ascontiguousarray(right.T)

    def differences(values: Array, part: slice) -> Array:
        found = values.take(later[part], axis=0)
        return np.subtract(found, values.take(earlier[part], axis=0), out=found)

    first, *rest = spans(len(later), _PAIRS_AT_ONCE)
    total = term(differences(x, first), differences(y, first))
    for part in rest:
        total += term(differences(x, part), differences(y, part))
    return total
