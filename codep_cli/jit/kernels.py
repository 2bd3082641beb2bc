"""The decorators for kernels, and the choice between interpreting and compiling a call."""

import os
import sys
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast, overload

from codep_cli.jit import interpreting
from codep_cli.jit.cache import is_cached
from codep_cli.jit.clock import loading

Function = TypeVar("Function", bound=Callable[..., Any])

ALWAYS_COMPILE = "CODEP_ALWAYS_COMPILE"  # in the environment

# The steps that a process may interpret, at about a microsecond each. Compiling takes seconds,
# and loading what is cached, with Numba itself, a fifth of one.
_STEPS_BEFORE_COMPILING = 500_000
_STEPS_BEFORE_LOADING = 100_000


class Routine:
    """What kernels may call. It has a form for Python and one for Numba, each made when needed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @cached_property
    def interpreted(self) -> Callable[..., Any]:
        return interpreting.as_one_step(self.function)

    @cached_property
    def compiled(self) -> Any:
        raise NotImplementedError


class Intrinsic(Routine):
    """A function whose compiled form is written in LLVM's own terms."""

    def __init__(self, function: Callable[..., Any], typed: Callable[..., Any]) -> None:
        super().__init__(function)
        self._typed = typed

    @cached_property
    def compiled(self) -> Any:
        from numba.extending import intrinsic

        return intrinsic(self._typed)


class Part(Routine):
    """A function that Numba compiles for kernels to call. Python calls it as it stands."""

    def __init__(self, function: Any, in_numpy: Any = None, **options: Any) -> None:
        super().__init__(function)
        self.in_numpy, self.options = in_numpy, options

    @property
    def callees(self) -> dict[str, Routine]:
        known = self.function.__globals__
        names = self.function.__code__.co_names
        return {name: known[name] for name in names if isinstance(known.get(name), Routine)}

    @cached_property
    def interpreted(self) -> Callable[..., Any]:
        if self.in_numpy:
            return interpreting.as_one_step(self.in_numpy)
        callees = {name: callee.interpreted for name, callee in self.callees.items()}
        return interpreting.with_numba_s_arithmetic(self._calling(callees))

    @cached_property
    def compiled(self) -> Any:
        with loading:
            from codep_cli.jit import compiling

            if compiling.IS_DISABLED:
                return partial(interpreting.run_in_place, self.interpreted)
            callees = {name: callee.compiled for name, callee in self.callees.items()}
            return compiling.dispatcher(self._calling(callees), self.options)

    def _calling(self, callees: dict[str, Any]) -> FunctionType:
        """A copy of the function, to which its callees' names mean these."""
        own = self.function
        return FunctionType(own.__code__, own.__globals__ | callees, None, own.__defaults__)


class Kernel(Part):
    """A hot loop that Python calls."""

    def __init__(self, function: Any, interpretable: bool = False, **options: Any) -> None:
        super().__init__(function, **options)
        self.interpretable = interpretable
        self._run: Callable[..., Any] = self._choose

    def __call__(self, *arguments: Any) -> Any:
        return self._run(*arguments)

    def _choose(self, *arguments: Any) -> Any:
        if self.interpretable and not os.environ.get(ALWAYS_COMPILE):
            try:
                with loading:
                    return interpreting.attempt(self.interpreted, arguments, self._most_steps())
            except interpreting.GivenUp:
                pass
        self._run = self.compiled
        return self._run(*arguments)

    def _most_steps(self) -> int:
        if not is_cached(self.function):
            return _STEPS_BEFORE_COMPILING
        return 0 if "codep_cli.jit.compiling" in sys.modules else _STEPS_BEFORE_LOADING


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first use, as serial code that releases the GIL.

    An `interpretable` kernel runs as Python for as long as the work is small, so it must give the
    same bits either way. `in_numpy` is a quicker function to run then. Other options are Numba's.

    Threads come from the scheduler: Numba's own can abort a process that has several callers.
    Kernels must not recurse, take other kernels as arguments or close over them, or the cache
    fails.
    """
    return Kernel(function, **options) if function else partial(Kernel, **options)


_NO_COUNTS = {"_nrt": False, "no_cfunc_wrapper": True}


@overload
def scan_kernel(function: Function, /) -> Function: ...
@overload
def scan_kernel(**options: Any) -> Callable[[Function], Function]: ...
def scan_kernel(function: Any = None, /, **options: Any) -> Any:
    """A kernel that allocates nothing, and so can do without reference counts.

    Counting references to every row view makes threads that share a matrix wait on each other.
    """
    decorate = kernel(**_NO_COUNTS, **options)
    return decorate(function) if function else decorate


@overload
def inlined(function: Function, /) -> Function: ...
@overload
def inlined(**options: Any) -> Callable[[Function], Function]: ...
def inlined(function: Any = None, /, **options: Any) -> Any:
    """Part of a kernel. Its entry from Python, slow to compile, is left out."""
    options |= _NO_COUNTS | {"forceinline": True, "no_cpython_wrapper": True}
    return Part(function, **options) if function else partial(Part, **options)


def intrinsic(typed: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compile a function as `typed` says, which is what `numba.extending.intrinsic` takes."""
    return cast(Any, partial(Intrinsic, typed=typed))
