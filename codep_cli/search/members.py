"""What a group's members stand for, and which series may not be in one group."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codep_cli.arrays import Bools, Floats, Floats32, Ints

PairMask = Callable[[slice | Ints], Bools]  # for some series, which of all they may not join

EARTH_RADIUS_KM = 6371.0088
_ROUNDING = 1e-15  # so that places exactly the least distance apart are allowed
# What could be read as part of a relation's syntax, or would break its line.
_NEEDS_QUOTES = re.compile(r'^$|^[-+"#\s]|\s$|~|\s[-+](\s|$)|\[[-+]?\d+\]$|[\x00-\x1f]')


@dataclass(frozen=True)
class Members:
    """Maps the members of a search to their series, lags and signs.

    A *term* is a series at one of the lags; terms are numbered by series, then by lag. A signed
    search has two members for each: 2i is term i, and 2i + 1 its negative. The padding of −1 in
    records stays −1.
    """

    signed: bool = False
    all_lags: tuple[int, ...] = (0,)  # rising from 0

    @property
    def n_signs(self) -> int:
        return 2 if self.signed else 1

    @property
    def per_series(self) -> int:
        return self.n_signs * len(self.all_lags)

    @property
    def look_back(self) -> int:
        """The first rows, which serve only as the past of later ones."""
        return self.all_lags[-1]

    def series(self, members: Any) -> Any:
        return members // self.per_series

    def terms(self, members: Any) -> Any:
        return members // self.n_signs

    def lags(self, members: Any) -> Any:
        """And −1 for padding."""
        lags = np.array(self.all_lags)[self.terms(members) % len(self.all_lags)]
        return np.where(members < 0, -1, lags)

    def signs(self, members: Any) -> Any:
        """1 or −1, and 0 for padding."""
        return np.where(members < 0, 0, 1 - 2 * (members % self.n_signs))

    def numbered(self, series: Any, lags: Any, signs: Any) -> Any:
        """The members with these series, lags and signs."""
        places = np.searchsorted(self.all_lags, lags)
        return self.first_of(series) + self.n_signs * places + (np.asarray(signs) < 0)

    def lagged(self, values: Floats) -> Floats:
        """The values of every term, on the rows after the largest lag."""
        if not (back := self.look_back):
            return values
        shifted = [values[:, back - lag : values.shape[1] - lag] for lag in self.all_lags]
        return np.stack(shifted, axis=1).reshape(len(values) * len(shifted), -1)

    def first_of(self, series: Any) -> Any:
        """The member that is each series as it stands."""
        return series * self.per_series

    def with_series(self, members: Any, series: Any) -> Any:
        """The members that stand to these series as the given ones do to theirs."""
        return np.where(members < 0, -1, self.first_of(series) + members % self.per_series)

    def narrowed(self, members: Any) -> tuple[Ints, Any]:
        """The series that occur, and the members as they are numbered among just those."""
        series = np.unique(self.series(members[members >= 0]))
        return series, self.with_series(members, series.searchsorted(self.series(members)))

    def with_first_a_plus(self, groups: Any) -> Any:
        """A group scores as much with every sign flipped."""
        return groups ^ (groups[:, :1] & 1) if self.signed else groups


def with_mirrors(vectors: Floats) -> Floats:
    return np.stack([vectors, -vectors], axis=1).reshape(2 * len(vectors), -1)


def mirrored_products(products: Floats32) -> Floats32:
    """The products among members, from those of their series, so that a flip changes no bit."""
    height, width = products.shape
    doubled = np.empty((height, 2, width, 2), np.float32)
    doubled[:, 0, :, 0] = products
    np.negative(products, out=doubled[:, 0, :, 1])
    np.negative(doubled[:, 0], out=doubled[:, 1])
    return doubled.reshape(2 * height, 2 * width)


def relation_operators(signs: Sequence[int], n_left: int, minus: str = "-") -> list[str]:
    """What stands before each member's name in `A ~ B - C`, or in a set's `A ~ B ~ C`."""
    return [
        operator_before(place, sign, n_left if n_left < len(signs) else None, minus)
        for place, sign in enumerate(signs)
    ]


def term_text(name: str, lag: int = 0) -> str:
    """`A` or `A[-6]`. A name that would be misread is quoted as in JSON."""
    text = json.dumps(name, ensure_ascii=False) if _NEEDS_QUOTES.search(name) else name
    return f"{text}[-{lag}]" if lag else text


def operator_before(place: int, sign: int, n_left: int | None, minus: str = "-") -> str:
    """`n_left` is None for a set, which has no sides."""
    if place and n_left is not None and place != n_left:
        return " + " if sign > 0 else f" {minus} "
    return (" ~ " if place else "") + (minus if sign < 0 else "")


@dataclass(frozen=True)
class ExcludedPairs:
    """The pairs of series that may not be in one result: of one group, or too near each other."""

    groups: Ints | None = None  # a number per series; those without a group each have their own
    directions: Floats | None = None  # from the Earth's centre
    min_distance: float = 0.0

    def __call__(self, part: slice | Ints) -> Bools:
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

    def among(self, series: Ints) -> "ExcludedPairs":
        groups, directions = (x if x is None else x[series] for x in (self.groups, self.directions))
        return replace(self, groups=groups, directions=directions)  # type: ignore[arg-type]

    def identity(self) -> list[object]:
        """The same for equal exclusions, however the groups were numbered or the angles rounded."""
        firsts = directions = None
        if self.groups is not None:
            _, first, kind = np.unique(self.groups, return_index=True, return_inverse=True)
            firsts = first[kind].tolist()
        if self.directions is not None:
            directions = np.rint(self.directions * 1e9).astype(np.int64).tolist()
        return [firsts, directions, float(self.min_distance)]


@dataclass(frozen=True)
class BarredPairs:
    """The excluded pairs, and those of one series from each of two sets."""

    excluded: PairMask | None
    sets: tuple[tuple[Ints, Ints], ...]
    n_series: int

    def __call__(self, part: slice | Ints) -> Bools:
        series = np.arange(self.n_series)[part]
        barred = np.zeros((len(series), self.n_series), bool)
        for both in self.sets:
            for some, others in (both, both[::-1]):
                barred[np.ix_(np.isin(series, some), others)] = True
        return barred | self.excluded(part) if self.excluded else barred


def directions_of(degrees: Floats) -> Floats:
    """Unit vectors from rows of latitude and longitude."""
    north, east = np.radians(degrees).T
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], 1)
