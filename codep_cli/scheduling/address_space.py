"""The limit of `ulimit -v`, which batch systems set. It also counts what is only reserved."""

import math
import sys

from codep_cli.errors import CodepError

RESERVED = 550_000_000  # bytes that the libraries map and never touch
_LEAST = 800_000_000  # with less they abort the process, where no error can be caught


def address_space() -> float:
    """In bytes; infinite if there is no limit."""
    if sys.platform != "linux":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def require_address_space() -> None:
    if address_space() < _LEAST:
        raise CodepError(
            f"The address space is limited to {address_space() / 1e6:,.0f}MB (ulimit -v), and "
            f"codep's libraries need {_LEAST / 1e6:,.0f}MB of it to run. Raise that limit; "
            "--memory bounds what is really used."
        )
