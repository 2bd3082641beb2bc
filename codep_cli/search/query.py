"""What to search for, and the shapes that its groups can have.

A batch of groups is an array with a row of members each, the left side first.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.errors import UsageError, require_at_least
from codep_cli.search.catalogue import MEASURES, MeasureTraits
from codep_cli.search.members import Members
from codep_cli.search.tolerances import SCORE_SCALE, SCORE_SLACK, SMALL_SCORE_SLACK, TOP_MERIT
from codep_cli.series.gaps import FEWEST_ROWS

_PARTS_AT_ONCE = 1 << 17

LARGEST_SIDE = 10
DEFAULT_TOP_K = 100
MOST_BINS = 255  # a bin is stored in a byte
MOST_DEFAULT_BINS = 10  # and what a stored query that names none has
_LEAST_JUMP = 1e-9  # a smaller one may be rounding


class Shape(NamedTuple):
    """How many members each side has. A one-sided measure has none on the right."""

    left: int
    right: int

    def __str__(self) -> str:
        """As `--pattern` takes it."""
        return f"{self.left},{self.right}" if self.right else str(self.left)

    @property
    def size(self) -> int:
        return self.left + self.right


def best_part(
    value: Callable[[Ints32, Shape], Floats],
    groups: Ints32,
    shape: Shape,
    *,
    whole: bool = False,
    largest: bool = False,
) -> Floats:
    """Each group's highest `value` among its sub-combinations; NaN if none has one.

    With `whole`, the group counts as one of them. With `largest`, only the largest do.
    """
    best = np.full(len(groups), np.nan)
    for part, columns in _parts(shape):
        if (part == shape and not whole) or (largest and part.size < shape.size - (not whole)):
            continue
        step = max(1, _PARTS_AT_ONCE // len(columns))
        for start in range(0, len(groups), step):
            members = groups[start : start + step].take(columns, axis=1)
            values = value(members.reshape(-1, part.size), part).reshape(-1, len(columns))
            so_far = best[start : start + step]
            for column in values.T:
                np.fmax(so_far, column, out=so_far)
    return best


@cache
def _parts(shape: Shape) -> list[tuple[Shape, Ints]]:
    """Each shape within this one, with the columns of every way to pick it."""
    lefts, rights = range(shape.left), range(shape.left, shape.size)
    return [
        (
            Shape(left, right),
            np.array(
                [x + y for x in combinations(lefts, left) for y in combinations(rights, right)]
            ),
        )
        for left in range(1, shape.left + 1)
        for right in range(min(1, shape.right), shape.right + 1)
        if left + right >= 2
    ]


@dataclass(frozen=True)
class Query:
    """What counts as a result of a search."""

    measure: str
    pattern: Shape
    tau: float | None = None
    top_k: int | None = None
    min_jump: float | None = None
    irreducible: bool = False
    min_size: int = 2
    combine: str = "mean"
    bins: int = MOST_DEFAULT_BINS
    signed: bool = False
    lags: tuple[int, ...] = ()  # of the right side's members, rising
    min_gain: float | None = None
    per_target: int | None = None
    distinct: float | None = None
    max_per_series: int | None = None

    def __post_init__(self) -> None:
        require_at_least("--top-k", self.top_k, 1)
        require_at_least("--min-size", self.min_size, 2)
        require_at_least("--per-target", self.per_target, 1)
        require_at_least("--max-per-series", self.max_per_series, 1)
        if self.lags and self.lags[0] < 0:
            raise UsageError(
                "--lags counts rows back from the left side, so each is 0 or more. Every series "
                "can take either side."
            )
        if self.min_gain is not None and self.traits.highest != 1:
            raise UsageError(f"--min-gain needs scores that end at 1; not {self.measure}.")
        if self.min_gain is not None and not 0 <= self.min_gain <= 1:
            raise UsageError(f"--min-gain must be from 0 to 1; not {self.min_gain:g}.")
        if self.distinct is not None and not 0 < self.distinct <= 1:
            raise UsageError(
                f"--distinct takes a correlation above 0, up to 1; not {self.distinct:g}."
            )
        if self.per_target and not self.traits.two_sided:
            raise UsageError(f"--per-target needs a left side, and {self.measure} scores one set.")
        if not 2 <= self.bins <= MOST_BINS:
            raise UsageError(f"--bins takes 2 to {MOST_BINS}; not {self.bins}.")
        if self.min_size > self.pattern.size:
            raise UsageError(
                f"--min-size {self.min_size} is more than the {self.pattern.size} members that "
                "the pattern allows. Lower it, or use a larger --pattern."
            )
        low, high = self.score_range
        own = f"for {self.measure}" + f" with {self.bins} bins" * self.traits.has_bins
        if self.tau is not None and not low <= self.tau <= high:
            raise UsageError(f"--tau must be from {low:g} to {high:.6g} {own}; not {self.tau:g}.")
        if self.min_jump is not None and not 0 <= self.min_jump <= high - low:
            raise UsageError(
                f"--min-jump must be from 0 to {high - low:.6g} {own}; not {self.min_jump:g}."
            )
        if self.signed and not self.traits.takes_signs:
            raise UsageError(f"--signed is for pearson and spearman; not {self.measure}.")
        if self.irreducible and self.tau is None:
            raise UsageError("--irreducible needs --tau. With --top-k alone, use --min-jump.")

    @property
    def traits(self) -> MeasureTraits:
        return MEASURES[self.measure]

    @property
    def members(self) -> Members:
        return Members(self.signed, tuple(sorted({0, *self.lags})))

    @property
    def both_ways(self) -> bool:
        """Whether `A ~ B` and `B ~ A` are two results."""
        return self.traits.predicts or bool(self.per_target)

    @property
    def directed(self) -> bool:
        """Whether the sides have different roles."""
        return self.both_ways or (self.traits.two_sided and bool(self.lags))

    @property
    def keeps_best(self) -> bool:
        """Whether results that are found raise the threshold for the rest."""
        return bool(self.top_k or self.per_target)

    @property
    def selects(self) -> bool:
        """Whether a result can bar others that rank below it."""
        return bool(self.distinct or self.max_per_series)

    @property
    def fewest_rows(self) -> int:
        """On which its largest groups have a score."""
        return self.pattern.size + 2 if self.traits.inverts else FEWEST_ROWS

    def for_best_alone(self) -> "Query":
        """The query whose one result is this one's first."""
        pattern = Shape(1, self.pattern.right) if self.per_target else self.pattern
        return replace(
            self, pattern=pattern, top_k=1, per_target=None, distinct=None, max_per_series=None
        )

    def identity(self) -> dict[str, Any]:
        """Its fields as plain values, by which a stored file knows the query that made it."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value.item() if hasattr(value, "item") else value
            for name, value in values.items()
        }

    @property
    def constrained(self) -> bool:
        return self.irreducible or self.min_jump is not None or self.min_gain is not None

    @property
    def score_range(self) -> tuple[float, float]:
        most_information = (self.pattern.size - 1) * math.log(self.bins) + 1e-12
        return self.traits.lowest, self.traits.highest or most_information

    @property
    def merit_range(self) -> tuple[float, float]:
        return (-TOP_MERIT, TOP_MERIT) if self.traits.has_units else self.score_range

    def merit_of(self, scores: Any) -> Any:
        """The least merit, as `Measure.merit` has it, of a group that may round to these scores."""
        if not self.traits.has_units:
            return scores
        scores = np.clip(scores - np.minimum(SCORE_SLACK, 2 * SMALL_SCORE_SLACK * scores), 0, 1)
        with np.errstate(divide="ignore"):
            return np.clip(np.log(scores) - np.log1p(-scores), -TOP_MERIT, TOP_MERIT)

    def score_of(self, merits: Any) -> Any:
        """To about 14 digits."""
        if not self.traits.has_units:
            return merits
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-merits))

    def threshold_at(self, merit: float) -> float:
        """A `tau` that groups of this merit reach."""
        return float(np.clip(self.score_of(merit), *self.score_range))

    def reach(self, scores: Any, bar: float) -> Any:
        """Which scores are at least `bar`, but for rounding."""
        reached = np.rint(scores * SCORE_SCALE) >= np.rint(bar * SCORE_SCALE)
        if self.traits.has_units and bar > 0:
            reached &= scores >= bar * (1 - SMALL_SCORE_SLACK)
        return reached

    def least_merit(self, shape: Shape) -> float:
        """That a result of this shape can have.

        No group with a negative score beats its best pair, and one with a positive score has a
        positive pair. So a group that jumps at all scores at least the jump.
        """
        least = self.score_range[0] if self.tau is None else self.tau
        jump = max(self.min_jump or 0, self.min_gain or 0)
        is_corrected = self.score_range[0] < -1  # for bias, so a part may score below 0
        jumps = jump > _LEAST_JUMP and shape.size > 2 and not is_corrected
        return float(self.merit_of(max(least, jump) if jumps else least))

    def n_groups(self, n_series: int, n_targets: int | None) -> int:
        """How many candidates there are."""
        return sum(
            self._n_unsigned(shape, n_series, n_targets) * self.members.n_signs ** (shape.size - 1)
            for shape in self.shapes(n_series, n_targets is not None)
        )

    def _n_unsigned(self, shape: Shape, n_series: int, n_targets: int | None) -> int:
        lags, (left, right) = self.lags or (0,), shape
        n_lags, leaders = len(lags), n_series if n_targets is None else n_targets
        if not right:  # by the number of targets in it, one of which is at lag 0
            return sum(
                comb(leaders, j)
                * comb(n_series - leaders, left - j)
                * n_lags ** (left - j)
                * (n_lags**j - (n_lags - 1) ** j if 0 in lags else j * n_lags ** (j - 1))
                for j in range(1, left + 1)
            )
        count = comb(leaders, left) * comb(n_series - left, right) * n_lags**right
        if left == right and 0 in lags and not self.both_ways:
            count -= comb(leaders, left) * comb(max(leaders - left, 0), right) // 2
        return count

    def shapes(self, n_series: int, targeted: bool) -> list[Shape]:
        """The shapes that results can have, the smallest first."""
        most_left, most_right = self.pattern
        if self.traits.two_sided:
            lefts = range(1, 2 if targeted or self.per_target else most_left + 1)
            shapes = [Shape(x, y) for x in lefts for y in range(x, most_right + 1)]
        else:
            shapes = [Shape(size, 0) for size in range(2, most_left + 1)]
        least = max(self.min_size, self.traits.fewest_members)
        fitting = [shape for shape in shapes if least <= shape.size <= n_series]
        return sorted(fitting, key=lambda shape: shape.size)


def default_bins(size: int, n_rows: int) -> int:
    """As many as leave ten rows for each cell of the joint histogram of so many members."""
    return max([2, *(bins for bins in range(MOST_DEFAULT_BINS + 1) if 10 * bins**size <= n_rows)])


def parse_pattern(pattern: str | int | Sequence[int] | None, measure: str) -> Shape:
    """Read `1,2` for a two-sided measure, or `3` or `3,0` for a one-sided one."""
    traits = MEASURES[measure]
    two_sided, fewest = traits.two_sided, traits.fewest_members
    if pattern is None:
        return Shape(1, 2) if two_sided else Shape(3, 0)
    text = str(pattern) if isinstance(pattern, str | int) else ",".join(map(str, pattern))
    if match := re.fullmatch(r"\s*(\d{1,3})\s*(?:,\s*(\d{1,3})\s*)?", text):
        smaller, larger = sorted(int(side or 0) for side in match.groups())
        if traits.predicts and smaller != 1:
            raise UsageError(
                f"{measure} explains one series, so --pattern takes 1,K; not {text!r}."
            )
        if two_sided and smaller >= 1 and larger <= LARGEST_SIDE:
            return Shape(smaller, larger)
        if not two_sided and smaller == 0 and fewest <= larger <= LARGEST_SIDE:
            return Shape(larger, 0)
    others = " or ".join(name for name, entry in MEASURES.items() if entry.two_sided != two_sided)
    if two_sided:
        raise UsageError(
            f"{measure} compares two sides, so --pattern takes L,R, each from 1 to {LARGEST_SIDE}, "
            f"such as 1,2; not {text!r}. A single number suits --measure {others}."
        )
    raise UsageError(
        f"{measure} scores one set, so --pattern takes its size, from {fewest} to {LARGEST_SIDE}, "
        f"such as 3; not {text!r}. Two numbers suit --measure {others}."
    )
