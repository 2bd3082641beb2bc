"""Find what moves together in tables of series.

Each public name is imported on first use, so that `codep --help` needs no numerical library.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from codep_cli.errors import CodepError, DataError, UsageError

__version__ = "0.1.0"

__all__ = ["CodepError", "DataError", "UsageError"]


def __getattr__(name: str) -> Any:
    home = f"codep_cli.api.{name.lower()}"
    if name == "api" or not find_spec(home):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(home), name)
