"""Runs kernels as Python, on a budget, so that a call can be given up and compiled instead."""

import ctypes
import math
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

_MOST_BYTES = 3_000_000  # of a call's arrays; less than one block of a large table
_BYTES_PER_STEP = 2000  # to copy and compare
_CELLS_PER_STEP = 100  # in NumPy
_STEPS_PER_CALL = 10  # of NumPy
_STEPS_PER_ATTEMPT = 50


class GivenUp(Exception):
    """The call must be compiled after all. It has changed nothing."""


class _Budget:
    """Counts the turns of loops, which unlike seconds are the same on a busy machine."""

    spent = 0.0
    most = math.inf

    def spend(self, steps: float) -> None:
        self.spent += steps
        if self.spent > self.most:
            raise GivenUp


_budget = _Budget()


def attempt(function: Callable[..., Any], arguments: tuple[Any, ...], most_steps: int) -> Any:
    """Call a kernel, unless the process would then have interpreted more than so many steps."""
    if _budget.spent >= most_steps:
        raise GivenUp
    arrays = list(_arrays_in(arguments))
    size = sum(array.nbytes for array in arrays)
    _budget.most = most_steps
    # A job with large arrays has more of them to come.
    _budget.spend(_STEPS_PER_ATTEMPT + size / _BYTES_PER_STEP if size <= _MOST_BYTES else math.inf)
    drafts = Drafts(arrays)
    try:
        with np.errstate(all="ignore"):
            result = function(*drafts.in_place_of(arguments))
    except (ArithmeticError, ValueError) as error:  # as from int(NaN), which machine code bears
        raise GivenUp from error
    drafts.commit()
    return _mapped(result, lambda x: x.item() if isinstance(x, np.generic) else x)


def expect_table(n_bytes: int) -> None:
    """A large one will be compiled for in the end, so nothing is worth interpreting before."""
    if 2 * n_bytes > _MOST_BYTES:
        _budget.spent = math.inf


def run_in_place(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a kernel however long it takes."""
    _budget.spent = _budget.most = math.inf
    with np.errstate(all="ignore"):
        return function(*_mapped(arguments, _widened))


class Drafts:
    """Copies of the arrays that a call may write to. Those that overlap, overlap here too."""

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        writable = {id(own): own for own in arrays if own.size and own.flags.writeable}
        self._arrays = sorted(writable.values(), key=byte_bounds)
        self._drafts: dict[int, NDArray[Any]] = {}
        self._originals: dict[int, NDArray[Any]] = {}
        spans: list[tuple[list[int], list[NDArray[Any]]]] = []
        for array in self._arrays:
            low, high = byte_bounds(array)
            if not spans or low >= spans[-1][0][1]:
                spans.append(([low, high], []))
            spans[-1][0][1] = max(spans[-1][0][1], high)
            spans[-1][1].append(array)
        for (low, high), members in spans:
            original = ctypes.string_at(low, high - low)
            draft = bytearray(original)
            for own in members:
                at = own.ctypes.data - low
                self._drafts[id(own)] = np.ndarray(own.shape, own.dtype, draft, at, own.strides)
                self._originals[id(own)] = np.ndarray(
                    own.shape, _bits(own), original, at, own.strides
                )

    def in_place_of(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return _mapped(arguments, lambda own: self._drafts.get(id(own), _widened(own)))

    def commit(self) -> None:
        """Only the cells that changed, as other threads may be filling the rest."""
        for array in self._arrays:
            draft = self._drafts[id(array)]
            np.copyto(array, draft, where=draft.view(_bits(array)) != self._originals[id(array)])


def with_numba_s_arithmetic(function: FunctionType) -> FunctionType:
    """Change a copy of a kernel so that its loops are counted and its floats are NumPy's.

    Python's own would raise errors in place of NaN, and give way to a float32.
    """
    code, known = function.__code__, function.__globals__
    function.__code__ = code.replace(co_consts=_mapped(code.co_consts, _widened))
    known |= {name: _mapped(known[name], _widened) for name in code.co_names if name in known}
    known |= {"range": _counted_range, "float": np.float64, "math": _MATH}
    return function


def as_one_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose loops are NumPy's."""

    def counted(*arguments: Any) -> Any:
        cells = getattr(arguments[0], "size", 1)
        _budget.spend(_STEPS_PER_CALL + cells / _CELLS_PER_STEP if cells > 1 else 1)
        return function(*arguments)

    return counted


def _counted_range(*limits: Any) -> range:
    turns = range(*limits)
    _budget.spend(1 + len(turns))
    return turns


def _log(value: Any) -> Any:
    """That of the C library, as when compiled. NumPy's own may differ in the last bit."""
    return np.float64(math.log(value)) if value > 0 else np.log(np.float64(value))


_MATH = SimpleNamespace(**vars(math) | {"sqrt": np.sqrt, "log": _log})


def _bits(array: NDArray[Any]) -> str:
    return f"u{array.itemsize}"


def _widened(value: Any) -> Any:
    return np.float64(value) if type(value) is float else value


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Through nested tuples, named or not."""
    if not isinstance(value, tuple):
        return change(value)
    return tuple.__new__(type(value), [_mapped(part, change) for part in value])


def _arrays_in(value: Any) -> Iterator[NDArray[Any]]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for part in value:
            yield from _arrays_in(part)
