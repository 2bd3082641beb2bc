"""The start and the end of the `codep` process. It imports little, as it must act first."""

import gc
import math
import os
import signal
import sys
from contextlib import suppress

from codep_cli.scheduling.address_space import address_space

INTERRUPTED = 130
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from glibc's malloc.h


def main() -> None:
    for sign in ending_signals():
        signal.signal(sign, lambda *_: os._exit(INTERRUPTED))
    # A daemon may start us with these closed.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    # Our own threads call BLAS; its idle pool would only spin and take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a great many objects and no garbage, so frequent collections only cost time.
    gc.set_threshold(200_000)
    if address_space() < math.inf:
        _tune_malloc(_M_ARENA_MAX, 1)  # or glibc reserves 64 MB of it for each thread

    from codep_cli.commands.app import app

    try:
        app(prog_name="codep")
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        # All files are closed by now, and taking the libraries apart is slower than a small job.
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(stop.code)


def ending_signals() -> list[signal.Signals]:
    """Less any that the caller has us ignore, as `nohup` does."""
    known = [sign for sign in signal.Signals if sign.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    return [sign for sign in known if signal.getsignal(sign) != signal.SIG_IGN]


def return_freed_memory() -> None:
    """glibc otherwise keeps freed arrays for reuse, 100 MB or more that `--memory` cannot spare."""
    _tune_malloc(_M_MMAP_THRESHOLD, 1 << 20)


def _tune_malloc(setting: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(setting, value)
