"""`--similarity`: turns distances into scores that are larger for closer assets."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.choices import Choice
from codep_cli.errors import DataError
from codep_cli.features.user_functions import name_of, numbers_from
from codep_cli.messages import note, warn
from codep_cli.pairs.squares.square import Square
from codep_cli.runtime.resources import Resources

Places = Callable[[], tuple[Any, Any]]  # gives the rows and columns of some cells in the square

_COPIES_TO_CALL = 4  # of the square: the function's own, what it makes of that, and their checks


class Similarity:
    """A rule that gives the similarities of some cells."""

    label: str

    def __call__(self, distances: Floats, places: Places) -> Floats:
        raise NotImplementedError

    def advise(self) -> None:
        """Once all pairs are done, tell of distances that this similarity does not suit."""


class NamedSimilarity(Similarity):
    """A formula of the distance."""

    def __init__(self, choice: Choice, largest_distance: float = 0.0) -> None:
        """Only `max-distance` needs the largest distance."""
        self._choice, self._largest = choice, largest_distance
        self.label, self._farthest = choice.label, 0.0
        if math.isinf(largest_distance * largest_distance):
            raise DataError("--similarity max-distance overflows. Give a --scale, such as zscore.")

    def __call__(self, distances: Floats, places: Places) -> Floats:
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
        advice = "--similarity exponential stays between 0 and 1."
        if self._choice.name == "complement" and self._farthest > 2:
            note(f"Similarities go down to {1 - self._farthest:.3g}. {advice}")
        if self._choice.name == "angular" and self._farthest > 1:
            warn(f"Distances pass 1, where the angular similarity rises again. {advice}")


class CustomSimilarity(Similarity):
    """A function that the user gave. It gets the whole square, so it may scale by the largest."""

    def __init__(self, function: Callable[..., Any], square: Square, resources: Resources) -> None:
        self.label, shape = name_of(function), square.values.shape
        resources.require(_COPIES_TO_CALL * square.values.nbytes, "A function for --similarity")
        self._values = values = numbers_from("--similarity", function, square.values.copy())
        if values.shape != shape or not np.allclose(values, values.T, equal_nan=True):
            raise DataError(
                f"--similarity: {self.label} must give a symmetric square of the shape {shape}."
            )

    def __call__(self, distances: Floats, places: Places) -> Floats:
        return self._values[places()]
