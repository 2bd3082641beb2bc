"""`--similarity`: a score that is larger for closer assets, from their final distance."""

import math

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.features.choices import Choice
from codep_cli.messages import note, warn


class Similarity:
    def __init__(self, choice: Choice, largest_distance: float = 0.0) -> None:
        """Only `max-distance` needs the largest distance."""
        self._choice, self._largest = choice, largest_distance
        self._farthest = 0.0
        if math.isinf(largest_distance * largest_distance):
            raise DataError("--similarity max-distance overflows. Give a --scale, such as zscore.")

    def __call__(self, distances: Floats) -> Floats:
        name = self._choice.name
        if name == "exponential":
            with np.errstate(over="ignore"):
                return np.exp(-self._choice.number(1) * distances ** self._choice.number(1, 1))
        if name == "max-distance":
            return float(math.ceil(self._largest**2)) - distances**2
        farthest = float(np.fmax.reduce(distances, axis=None, initial=0))
        self._farthest = max(self._farthest, farthest)
        if name == "angular":
            return np.sin(np.pi * (0.5 - distances))  # cos(πD), but exactly 0 at a right angle
        return 1 - distances

    def advise(self) -> None:
        """Once all pairs are done, tell of distances that this similarity does not suit."""
        advice = "--similarity exponential stays between 0 and 1."
        if self._choice.name == "complement" and self._farthest > 2:
            note(f"Similarities go down to {1 - self._farthest:.3g}. {advice}")
        if self._choice.name == "angular" and self._farthest > 1:
            warn(f"Distances pass 1, where the angular similarity rises again. {advice}")
