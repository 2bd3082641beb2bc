"""Hands kernels to Numba. Importing this takes a fifth of a second and 100 MB."""

import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache as once
from functools import partial
from typing import Any

import numba
from numba.core.event import Listener, register

from codep_cli.jit import cache
from codep_cli.jit.clock import loading

IS_DISABLED = bool(numba.config.DISABLE_JIT)

_CHANGED = (ImportError, AttributeError, TypeError)  # from a Numba whose inner parts differ
_setting_folder = threading.Lock()


def dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """It compiles, or loads, the function for each new set of types that it is called with."""
    # Left unset, `fastmath` would be inherited from whichever caller was compiled first.
    options = {"nogil": True, "error_model": "numpy", "fastmath": False} | options
    decorate = partial(numba.njit, function, **options)
    with suppress(*_CHANGED):
        compiled = decorate()
        compiled._cache = _cache_class()(function)
        return compiled
    if not (root := cache.writable_root()):
        return decorate()
    # Numba reads this global as it decorates; other code in the process keeps its own setting.
    with _setting_folder:
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(root / cache.folder_name(function.__module__))
        try:
            return decorate(cache=True)
        finally:
            numba.config.CACHE_DIR = theirs


@once
def _cache_class() -> type:
    """A cache that checks its files, and does not first import all that Numba can compile.

    Those imports are a third of a short command. This uses private parts of Numba, so it gives way
    to Numba's own cache, or to compiling, wherever they turn out to have changed.
    """
    from numba.core.caching import NullCache
    from numba.core.compiler import CompileResult
    from numba.core.runtime import rtsys
    from numba.core.serialize import dumps

    rebuild, reduce = CompileResult._rebuild, CompileResult._reduce

    class QuickCache(NullCache):  # type: ignore[misc]
        def __init__(self, function: Callable[..., Any]) -> None:
            self._function = function

        def load_overload(self, signature: Any, context: Any) -> Any:
            with suppress(*_CHANGED):
                if content := cache.load(self._function, _variant(signature, context.codegen())):
                    saved_signature, compiled = pickle.loads(content)
                    rtsys.initialize(context)
                    return rebuild(context, *compiled) if saved_signature == signature else None

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with suppress(*_CHANGED):
                # Such code holds addresses within this process.
                if not compiled.library.has_dynamic_globals:
                    content = dumps((signature, reduce(compiled)))
                    cache.save(self._function, _variant(signature, compiled.codegen), content)

    return QuickCache


def _variant(signature: Any, generator: Any) -> str:
    """All that machine code depends on but the source. The processor is among it."""
    versions = numba.__version__, sys.implementation.cache_tag
    return str([*map(str, signature), generator.magic_tuple(), versions])


class _LockListener(Listener):  # type: ignore[misc]
    """Numba holds one lock while it compiles a kernel or loads it from the cache."""

    def on_start(self, event: object) -> None:
        loading.count(+1)

    def on_end(self, event: object) -> None:
        loading.count(-1)


register("numba:compiler_lock", _LockListener())
