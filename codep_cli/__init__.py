"""Find what moves together in tables of series.

Each public name is imported on first use, so that `codep --help` needs no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codep_cli.errors import CodepError, DataError, UsageError

if TYPE_CHECKING:
    from codep_cli.checking.check import check
    from codep_cli.detection.detect import detect
    from codep_cli.detection.result import Detection
    from codep_cli.features.distance import feature_distance
    from codep_cli.pairs.matrix import matrix
    from codep_cli.pairs.pairwise import optimal_bins, pairwise
    from codep_cli.reading.inspection import Inspection, inspect
    from codep_cli.streaming.events import Epoch
    from codep_cli.streaming.stream import Stream

__version__ = "0.4.0"

_HOMES = {
    "Detection": "detection.result",
    "Epoch": "streaming.events",
    "Inspection": "reading.inspection",
    "Stream": "streaming.stream",
    "check": "checking.check",
    "detect": "detection.detect",
    "feature_distance": "features.distance",
    "inspect": "reading.inspection",
    "matrix": "pairs.matrix",
    "optimal_bins": "pairs.pairwise",
    "pairwise": "pairs.pairwise",
}
__all__ = [
    "CodepError",
    "DataError",
    "Detection",
    "Epoch",
    "Inspection",
    "Stream",
    "UsageError",
    "check",
    "detect",
    "feature_distance",
    "inspect",
    "matrix",
    "optimal_bins",
    "pairwise",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"codep_cli.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
