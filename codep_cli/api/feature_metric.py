"""`--metric` as a `Metric`: one of ours, or the user's function."""

import os
import sys
from collections.abc import Callable
from pkgutil import resolve_name

from codep_cli.errors import UsageError
from codep_cli.features.choices import METRICS
from codep_cli.features.folded_metrics import ChiSquared, Folded, Minkowski, Overlap
from codep_cli.features.metrics import Distances, Metric
from codep_cli.features.product_metrics import Angular, Correlation, Cosine, Euclidean, Hellinger
from codep_cli.features.users_metric import UsersOwn

_KINDS: dict[str, type[Distances]] = {
    "angular": Angular,
    "cosine": Cosine,
    "correlation": Correlation,
    "euclidean": Euclidean,
    "sqeuclidean": Euclidean,
    "minkowski": Minkowski,
    "jaccard": Overlap,
    "braycurtis": Overlap,
    "chisq": ChiSquared,
    "hellinger": Hellinger,
    "cityblock": Folded,
    "chebyshev": Folded,
    "hamming": Folded,
}
_SAME_AS = {1.0: "cityblock", 2.0: "euclidean"}


def parse_metric(metric: str | Callable[..., float]) -> Metric:
    if callable(metric):
        return Metric("own", getattr(metric, "__name__", "the metric"), UsersOwn, function=metric)
    module, _, function = str(metric).partition(":")
    if function[:1].isidentifier() and module.strip().lower() not in _KINDS:
        return Metric("own", metric, UsersOwn, function=_imported(metric))
    choice = METRICS.parse(metric)
    power = choice.number(0)
    if 0 < power < 1:
        raise UsageError(f"--metric minkowski:P needs P of 1 or more; not {power:g}.")
    name = _SAME_AS.get(power, choice.name)
    return Metric(name, choice.label, _KINDS[name], power)


def _imported(name: str) -> Callable[..., float]:
    # Last, so that a file in the working directory cannot stand in for an installed library.
    before = sys.path.copy()
    sys.path.append(os.getcwd())
    try:
        function = resolve_name(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UsageError(f"--metric {name} cannot be imported. {cause}") from error
    finally:
        sys.path[:] = before
    if not callable(function):
        raise UsageError(f"--metric {name} is not a function.")
    return function
