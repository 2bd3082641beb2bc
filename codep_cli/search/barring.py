"""Pairs of series that may not be in one result: of one group, or too near each other."""

import math
from dataclasses import dataclass

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints

EARTH_RADIUS_KM = 6371.0088
_ROUNDING = 1e-15  # so that places exactly the least distance apart are allowed


@dataclass(frozen=True)
class Barring:
    groups: Ints | None = None  # a number per series; those without a group each have their own
    directions: Floats | None = None  # from the Earth's centre
    min_distance: float = 0.0

    def __call__(self, part: slice) -> Bools:
        """For these series, which of all series they may not join."""
        masks = []
        if self.groups is not None:
            masks.append(self.groups[part, None] == self.groups)
        if self.directions is not None:
            angle = self.min_distance / EARTH_RADIUS_KM
            widest = math.cos(angle) + _ROUNDING if angle <= math.pi else -math.inf
            cosines = sum(axis[part, None] * axis for axis in self.directions.T)
            masks.append(cosines > widest)
        return np.logical_or.reduce(masks)

    def identity(self) -> list[object]:
        """The same for equal barrings, however the groups were numbered or the angles rounded."""
        firsts = directions = None
        if self.groups is not None:
            _, first, kind = np.unique(self.groups, return_index=True, return_inverse=True)
            firsts = first[kind].tolist()
        if self.directions is not None:
            directions = np.rint(self.directions * 1e9).astype(np.int64).tolist()
        return [firsts, directions, float(self.min_distance)]


def directions_of(degrees: Floats) -> Floats:
    """Unit vectors from rows of latitude and longitude."""
    north, east = np.radians(degrees).T
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1)
