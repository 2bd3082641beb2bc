"""The start and the end of the `codep` process. It imports little, as it must act first."""

import gc
import math
import os
import signal
import sys
from contextlib import suppress

from codep_cli.scheduling.address_space import address_space
from codep_cli.scheduling.allocator import share_one_arena

INTERRUPTED = 130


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
        share_one_arena()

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
