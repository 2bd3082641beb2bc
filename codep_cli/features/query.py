"""What `feature-distance` is asked to do, as given and as settled."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from codep_cli.choices import COLLAPSES, SCALES, SIMILARITIES, Choice
from codep_cli.errors import UsageError

Texts = str | Sequence[str] | None

_WEIGHTED = ("mean", "median", "distances")


def listed(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or [])


@dataclass
class FeatureQuery:
    """What `feature-distance` is asked to do, with a field for each option."""

    asset: str | None = None
    time: str | None = None
    categorical: Texts = None
    from_: Any = None
    to: Any = None
    select: Texts = None
    select_file: Any = None
    strict: bool = False
    fill: Texts = None
    scale: str = "auto"
    metric: str | Callable[..., float] = "angular"
    collapse: str = "last"
    weights: Any = None
    half_life: float | None = None
    similarity: str | Callable[..., Any] | None = None
    similarity_output: Any = None
    features_output: Any = None
    produce: str | Callable[..., Any] | None = None
    returns: Any = None
    factors: Any = None
    transform: Texts = None
    separation: str | None = None
    decay: str | None = None

    def __post_init__(self) -> None:
        if str(self.collapse).strip().lower().replace("_", "-") == "median-distances":
            raise UsageError(
                "There is no --collapse median-distances: a median of distances can break the "
                "triangle inequality. Use distances for their mean, or median for the distance "
                "between median features."
            )
        self.collapse = COLLAPSES.parse(self.collapse).name
        self.scale = SCALES.parse(self.scale).name
        self.chosen_similarity()
        weighing = [flag for flag in (self.weights, self.half_life) if flag is not None]
        if len(weighing) > 1:
            raise UsageError("Give --weights or --half-life, not both.")
        if weighing and self.collapse not in _WEIGHTED:
            raise UsageError(
                f"--weights and --half-life need --collapse mean, median or distances; "
                f"{self.collapse} weighs no dates."
            )
        if self.half_life is not None and not 0 < self.half_life < math.inf:
            raise UsageError(f"--half-life takes a number of dates above 0; not {self.half_life}.")

    def chosen_similarity(self, metric: str = "") -> Choice | Callable[..., Any] | None:
        if callable(self.similarity):
            return self.similarity
        if self.similarity is None and self.similarity_output is None:
            return None
        choice = SIMILARITIES.parse("auto" if self.similarity is None else self.similarity)
        if choice.name == "auto":
            return Choice("angular" if metric == "angular" else "complement")
        return choice
