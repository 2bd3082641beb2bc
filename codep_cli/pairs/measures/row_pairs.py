"""Sums over all pairs of rows: by a matrix product for short series, else by a tree of totals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.jit import intrinsic, scan_kernel
from codep_cli.runtime.blocks import spans

# For one float32 product. The work grows with the square of the rows, so a tree soon does better.
_MOST_ROWS = 512
_FEWEST_SERIES = 32  # on each side of a block, to repay listing each series' pairs of rows
_SIDE = 300
_PAIRS_AT_ONCE = 512

Array = NDArray[Any]

Levels = tuple[int, ...]

_BITS = 4
_CHILDREN = 1 << _BITS
_CACHE_LINE = 64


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


# A tree that adds at a place, and totals everything below a place, in O(log n) each.
#
# It does a Fenwick tree's job with sixteen children a node. Each slot holds the total of the
# siblings before it, so a query reads one slot a level and an update is one vector addition a
# level. A thousand places need three levels, and no branch depends on the data.


def level_starts(places: int) -> tuple[Levels, int]:
    """Where each level of a tree begins, from the leaves up, and the slots in all.

    The levels are a tuple so that kernels unroll their loop. To spare compiling, there are 3 (to
    4,096 places), 5 (to a million) or 8.
    """
    levels = next(count for count in (3, 5, 8) if places <= _CHILDREN**count)
    sizes = [-(-places // _CHILDREN ** (level + 1)) * _CHILDREN for level in range(levels)]
    *starts, slots = np.cumsum([0, *sizes]).tolist()
    return tuple(starts), slots


def new_tree(slots: int, dtype: type) -> NDArray[Any]:
    """Aligned, since a node that straddles two cache lines is several times slower to update."""
    room: NDArray[Any] = np.empty(slots + _CACHE_LINE, dtype)
    return room[-room.ctypes.data % _CACHE_LINE // room.itemsize :][:slots]


@scan_kernel(inline="always")
def total_below(tree: NDArray[Any], starts: Levels, place: int) -> Any:
    total = tree[np.uint64(place)]
    for level in range(1, len(starts)):
        total += tree[np.uint64(starts[level] + (place >> (_BITS * level)))]
    return total


@scan_kernel(inline="always")
def add_at(tree: NDArray[Any], starts: Levels, place: int, amount: float) -> None:
    for level in range(len(starts)):
        _add_to_later_siblings(tree, starts[level] + (place >> (_BITS * level)), amount)


def _vector_addition(typing: Any, tree: Any, slot: Any, amount: Any) -> Any:
    """`tree[slot + 1 : end of its node] += amount` as one masked vector operation.

    Numba does not vectorise so short a loop. LLVM lowers this to whatever the processor has.
    """
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, position, addend = arguments

        def repeated(value: Any) -> Any:
            lanes = ir.Constant(ir.VectorType(value.type, _CHILDREN), None)
            first = builder.insert_element(lanes, value, ir.IntType(32)(0))
            everywhere = ir.Constant(ir.VectorType(ir.IntType(32), _CHILDREN), None)
            return builder.shuffle_vector(first, lanes, everywhere)

        own_lane = builder.trunc(
            builder.and_(position, position.type(_CHILDREN - 1)), ir.IntType(32)
        )
        lanes = ir.Constant(ir.VectorType(ir.IntType(32), _CHILDREN), list(range(_CHILDREN)))
        addends = repeated(addend)
        later = builder.icmp_signed(">", lanes, repeated(own_lane))
        addends = builder.select(later, addends, ir.Constant(addends.type, None))
        data = context.make_array(tree)(context, builder, array).data
        start = builder.gep(data, [builder.and_(position, position.type(-_CHILDREN))])
        node = builder.bitcast(start, addends.type.as_pointer())
        add = builder.fadd if isinstance(tree.dtype, types.Float) else builder.add
        builder.store(add(builder.load(node, align=1), addends), node, align=1)

    return types.void(tree, types.int64, tree.dtype), generate


@intrinsic(_vector_addition)
def _add_to_later_siblings(tree: Any, slot: int, amount: Any) -> None:
    tree[slot + 1 : (slot | (_CHILDREN - 1)) + 1] += amount
