"""Settings of glibc's malloc, whose defaults suit some jobs badly. Elsewhere they do nothing."""

import sys
from contextlib import suppress

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h


def return_freed_memory() -> None:
    """glibc otherwise keeps freed arrays for reuse, 100 MB or more that `--memory` cannot spare."""
    _set(_MMAP_THRESHOLD, 1 << 20)


def keep_freed_memory() -> None:
    """Dask has glibc return each freed buffer at once, which slows a search by a third."""
    for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
        _set(setting, 16 << 20)


def share_one_arena() -> None:
    """Or glibc reserves 64 MB of address space for each thread."""
    _set(_ARENA_MAX, 1)


def _set(setting: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(setting, value)
