"""What surrounds every command: flag groups, messages, signals and the exit status."""

import errno
import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import fields, is_dataclass
from types import FrameType
from typing import Any

import typer

from codep_cli.cleanup import clean_up_now
from codep_cli.commands.flags import RunFlags
from codep_cli.commands.process import INTERRUPTED, ending_signals
from codep_cli.commands.terminal import print_error, show_messages
from codep_cli.errors import CodepError
from codep_cli.scheduling.address_space import require_address_space
from codep_cli.scheduling.allocator import return_freed_memory


def as_command(function: Callable[..., int | None]) -> Callable[..., None]:
    """Wrap a function for Typer. What it returns, if anything, is the exit status.

    Each parameter whose type is a dataclass becomes one flag per field.
    """
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    def command(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field.name: flags.pop(field.name) for field in fields(group)})
        run = next((value for value in flags.values() if isinstance(value, RunFlags)), RunFlags())
        if run.threads and run.threads > 0:
            os.environ["POLARS_MAX_THREADS"] = str(min(run.threads, os.cpu_count() or 1))
        if run.memory:
            return_freed_memory()
        with show_messages(quiet=run.quiet, verbose=run.verbose):
            raise typer.Exit(_exit_status(lambda: function(**flags)))

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def _exit_status(job: Callable[[], int | None]) -> int:
    try:
        require_address_space()
        status = _interruptibly(job)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        _discard_pending_output()
        return 0
    except CodepError as error:
        print_error(str(error))
        return error.exit_status
    except (MemoryError, OSError) as error:
        _discard_pending_output()
        print_error(_explanation(error))
    return CodepError.exit_status


def _explanation(error: MemoryError | OSError) -> str:
    if isinstance(error, MemoryError) or error.errno == errno.ENOMEM:
        return "Out of memory. Set --memory to what this machine can give."
    # Every other write names its own target.
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    place = "Cannot write standard output" if is_full else "Input or output failed"
    return f"{error.filename or place}: {error.strerror or error}."


def _discard_pending_output() -> None:
    """Or Python would try to write it again at exit, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _interruptibly(job: Callable[[], int | None]) -> int | None:
    """Run the job on another thread: Python handles signals only between the main one's calls."""
    outcome: Future[int | None] = Future()

    def work() -> None:
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)

    previous = {sign: signal.signal(sign, _stop) for sign in ending_signals()}
    try:
        threading.Thread(target=work, daemon=True).start()
        while not outcome.done():
            wait([outcome], timeout=0.1)
        return outcome.result()
    finally:
        for sign, handler in previous.items():
            signal.signal(sign, handler)


def _stop(sign: int, frame: FrameType | None) -> None:
    clean_up_now()
    os._exit(INTERRUPTED)
