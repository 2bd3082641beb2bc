"""Sums in a fixed order, which are the same to the bit in NumPy and on every processor.

Term i is added to lane i mod 16. The lanes are folded in halves, and any last terms follow one by
one. Letting the compiler choose the order would be no faster.
"""

import inspect
from collections.abc import Callable
from functools import partial, partialmethod, update_wrapper
from typing import Any, TypeVar

import numpy as np

from codep_cli.jit.kernels import Intrinsic

Total = TypeVar("Total")

_LANES = 16


def summed(terms: Callable[..., Total]) -> Callable[..., Total]:
    """Turn a formula for one term, or a tuple of them, into a function that sums them.

    In place of each number it takes a float, a tuple of floats, or a float64 array no
    shorter than the first argument, which must be one. The formula may use + − × /, `==`,
    `>` and `only_if`.
    """

    def typed(typing: Any, *kinds: Any) -> Any:
        return _typed(terms, kinds)

    # Numba reads the parameters, and wants one of its own in front.
    own = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_ONLY)
    typed.__signature__ = inspect.Signature([own, *inspect.signature(terms).parameters.values()])  # type: ignore[attr-defined]
    return Intrinsic(update_wrapper(partial(_in_numpy, terms), terms), typed)


def only_if(condition: Any, term: Any) -> Any:
    """The term where the condition holds, and 0 elsewhere."""
    if isinstance(condition, _Lanes):
        return condition.chosen(term)
    return np.where(condition, term, 0.0)


def _in_numpy(terms: Callable[..., Any], *arguments: Any) -> Any:
    count = len(arguments[0])
    found = terms(*(own[:count] if isinstance(own, np.ndarray) else own for own in arguments))
    return tuple(map(_total, found)) if isinstance(found, tuple) else _total(found)


def _total(terms: Any) -> Any:
    whole = len(terms) - len(terms) % _LANES
    lanes = np.add.reduce(terms[:whole].reshape(-1, _LANES), axis=0, initial=0.0)
    while len(lanes) > 1:
        lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
    return np.concatenate([lanes, terms[whole:]]).cumsum()[-1]


class _Lanes:
    """A vector of LLVM's, on which a formula's operators write instructions."""

    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder, self.vector = builder, vector

    def _of(self, other: Any) -> Any:
        from llvmlite import ir

        if isinstance(other, _Lanes):
            return other.vector
        width = self.vector.type.count
        return ir.VectorType(ir.DoubleType(), width)([float(other)] * width)

    def _apply(self, instruction: str, other: Any) -> "_Lanes":
        return _Lanes(
            self.builder, getattr(self.builder, instruction)(self.vector, self._of(other))
        )

    def _compare(self, relation: str, other: Any) -> "_Lanes":
        return _Lanes(
            self.builder, self.builder.fcmp_ordered(relation, self.vector, self._of(other))
        )

    def chosen(self, term: Any) -> "_Lanes":
        return _Lanes(self.builder, self.builder.select(self.vector, self._of(term), self._of(0)))

    __add__ = __radd__ = partialmethod(_apply, "fadd")
    __mul__ = __rmul__ = partialmethod(_apply, "fmul")
    __sub__ = partialmethod(_apply, "fsub")
    __truediv__ = partialmethod(_apply, "fdiv")
    __eq__ = partialmethod(_compare, "==")
    __gt__ = partialmethod(_compare, ">")


def _typed(terms: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    from numba import types

    def example(kind: Any) -> Any:
        return tuple(map(example, kind)) if isinstance(kind, types.BaseTuple) else np.ones(1)

    for kind in kinds:
        if isinstance(kind, types.Array) and (kind.dtype, kind.ndim) != (types.float64, 1):
            return None
    with np.errstate(all="ignore"):
        found = terms(*map(example, kinds))
    count = len(found) if isinstance(found, tuple) else 1
    result = types.UniTuple(types.float64, count) if isinstance(found, tuple) else types.float64
    return result(*kinds), partial(_generate, terms, count)


def _generate(
    terms: Callable[..., Any], count: int, context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def picked(vector: Any, lanes: list[int]) -> Any:
        return builder.shuffle_vector(
            vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes)
        )

    def loaded(kind: Any, array: Any, at: Any, form: Any) -> Any:
        if kind.layout == "C":
            start = builder.bitcast(builder.gep(array.data, [at]), form.as_pointer())
            return builder.load(start, align=8)
        vector = form(None)
        for lane in range(form.count):
            place = [builder.add(at, at.type(lane))]
            cell = builder.load(cgutils.get_item_pointer(context, builder, kind, array, place))
            vector = builder.insert_element(vector, cell, ir.IntType(32)(lane))
        return vector

    def operand(kind: Any, value: Any, at: Any, form: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            return tuple(operand(*part, at, form) for part in parts)
        if isinstance(kind, types.Array):
            return _Lanes(
                builder, loaded(kind, context.make_array(kind)(context, builder, value), at, form)
            )
        number = context.cast(builder, value, kind, types.float64)
        first = builder.insert_element(form(None), number, ir.IntType(32)(0))
        return _Lanes(builder, picked(first, [0] * form.count))

    def add_up(totals: list[Any], start: Any, stop: Any) -> list[Any]:
        form, slots = totals[0].type, [cgutils.alloca_once_value(builder, own) for own in totals]
        with cgutils.for_range_slice(builder, start, stop, stop.type(form.count)) as (at, _):
            found = terms(
                *(operand(*x, at, form) for x in zip(signature.args, values, strict=True))
            )
            for slot, term in zip(slots, found if count > 1 else [found], strict=True):
                builder.store(builder.fadd(builder.load(slot), term.vector), slot)
        return list(map(builder.load, slots))

    def folded(total: Any) -> Any:
        while half := total.type.count // 2:
            lanes = list(range(2 * half))
            total = builder.fadd(picked(total, lanes[:half]), picked(total, lanes[half:]))
        return total

    length = context.make_array(signature.args[0])(context, builder, values[0]).nitems
    whole = builder.and_(length, length.type(-_LANES))
    totals = add_up([ir.VectorType(ir.DoubleType(), _LANES)(None)] * count, length.type(0), whole)
    totals = add_up(list(map(folded, totals)), whole, length)
    sums = [builder.extract_element(total, ir.IntType(32)(0)) for total in totals]
    return context.make_tuple(builder, signature.return_type, sums) if count > 1 else sums[0]


@summed
def dot(x: float, y: float) -> float:
    return x * y
