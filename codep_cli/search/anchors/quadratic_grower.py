"""Sets up quadratic growth for one shape, in whichever space and form a trial finds quickest."""

import math
from collections.abc import Callable

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints32
from codep_cli.runtime.paging import fetch_rows, is_paged
from codep_cli.search.anchors.forms import Geometry, QuadraticForm
from codep_cli.search.anchors.quadratic import (
    LookaheadTable,
    extend,
    least_needs,
    new_scratch,
    new_table,
)
from codep_cli.search.anchors.scanning import (
    GrowerRequest,
    Order,
    Rising,
    Scan,
    batch_for,
    new_marks,
)
from codep_cli.search.anchors.sieves import ANCHORS, BLOCKS_FROM, may_have_partners, sieve_table
from codep_cli.search.anchors.spaces import Spaces
from codep_cli.search.walks import DigestArrays, WalkSetting

_SCANS_PER_LOOK = 0.15  # what a look at two rows of steps costs
_SCANS_PER_SIEVE = 16  # what a series' row of the sieve costs to make
_TRIAL_PREFIXES = 32
_SIFTED_FROM = 4096  # series; longer rows come from main memory, so a sieve always pays

Sieve = Callable[[Ints32, float], Bools]  # which leaders may have a partner at this cut
Reach = Callable[[Floats], Floats]  # from cuts on the score


class QuadraticGrower:
    """Extends prefixes by the series that could meet a quadratic form."""

    stays_in_root = True

    def __init__(self, form: QuadraticForm, reach: Reach, setting: WalkSetting) -> None:
        self.form, self._reach, self.batch = form, reach, batch_for(len(form.needs))
        self.sieve: Sieve | None = None
        self.setting, self.rising = setting, Rising(form.n_left)
        self.digest_arrays: DigestArrays = (form.growth.pairs, *[form.plain.pairs] * form.tied)

    def extend(self, scan: Scan) -> tuple[int, int]:
        form, placed = self.form, scan.prefixes.shape[1] - self.form.n_left
        if placed == 0 and self.sieve:
            return self._sifted_leaders(scan, self.sieve)
        looks_ahead = 0 < placed == form.n_right - 2 and not is_paged(form.growth.pairs)
        return self._scan(scan, new_table(len(form.needs)) if looks_ahead else None)

    def cost(self, cut: float, n_roots: int) -> float:
        """Roughly how many rows the search would scan, from a few prefixes on each level."""
        n_series, n_left = len(self.form.needs), self.form.n_left
        spread = np.linspace(0, n_series - n_left, _TRIAL_PREFIXES, dtype=np.int32)
        prefixes = (spread[:, None] + np.arange(n_left)).astype(np.int32)
        nodes, total = n_roots * math.comb(n_series, n_left) / n_series, 0.0
        for placed in range(self.form.n_right - 1):
            out = np.empty((len(prefixes) * n_series, n_left + placed + 1), np.int32)
            cuts, marks = np.full(len(prefixes), cut), new_marks(n_series)
            count = self._scan(Scan(prefixes, cuts, cut, int(Order.FROM_TARGET), marks, out))[1]
            if not count:
                break
            nodes *= count / len(prefixes)
            if self.sieve:
                look = _SCANS_PER_LOOK / (1 + 4 * (n_series >= BLOCKS_FROM))
                return nodes * (look + float(self.sieve(out[:count], cut).mean()))
            total += nodes * (_SCANS_PER_LOOK if 0 < placed == self.form.n_right - 2 else 1)
            prefixes = out[: count : count // (4 * _TRIAL_PREFIXES) + 1].copy()
        return total

    def _sifted_leaders(self, scan: Scan, sieve: Sieve) -> tuple[int, int]:
        """Those of many anchors at once, as few will be left."""
        room = max(len(scan.out), ANCHORS * len(self.form.needs))
        leaders = np.empty((room, scan.out.shape[1]), np.int32)
        taken, count = self._scan(scan._replace(out=leaders))
        kept = leaders[:count].compress(sieve(leaders[:count], scan.frozen), axis=0)
        if len(kept) > len(scan.out):
            return self._scan(scan)
        scan.out[: len(kept)] = kept
        return taken, len(kept)

    def _scan(self, scan: Scan, table: LookaheadTable | None = None) -> tuple[int, int]:
        form, frozen = self.form, float(self._reach(np.array(scan.frozen)))
        last = scan.prefixes.shape[1] + 1 == form.n_left + form.n_right
        space = form.final if last else form.growth
        fetch_rows(space.pairs, scan.prefixes)
        if space.flattened:
            fetch_rows(form.plain.pairs, scan.prefixes[:, : form.n_left])
        scan = scan._replace(cuts=self._reach(scan.cuts), frozen=frozen)
        return extend(form, scan, new_scratch(form), table)


def quadratic_grower(
    spaces: Spaces, geometry: Geometry, reach_of: Reach, request: GrowerRequest
) -> QuadraticGrower:
    shape, cut, n_roots, given, _ = request
    reach, n_series = float(reach_of(np.array(cut))), len(spaces.vectors)
    leads = n_roots > 0 and shape.right > 1

    def grower(setting: WalkSetting) -> QuadraticGrower:
        space = spaces.flattened(setting.flattening)
        needs = least_needs(space, shape.right) if leads else np.empty_like(space.squares)
        final = spaces.sharper(space, reach)
        largest, plain, vectors = float(space.squares.max()), spaces.plain, spaces.vectors
        form = QuadraticForm(
            int(geometry), *shape, space, final, plain, setting.tied, needs, largest, vectors
        )
        made = QuadraticGrower(form, reach_of, setting)
        if leads and shape.right == 2:
            is_large = n_series >= _SIFTED_FROM and n_roots * _SCANS_PER_SIEVE > n_series
            pays = (
                spaces.sieve_table
                or is_large
                or made.cost(cut, n_roots) > _SCANS_PER_SIEVE * n_series
            )
            if pays and sieve_table(spaces, geometry):
                made.sieve = lambda leaders, cut: may_have_partners(
                    spaces, leaders, float(reach_of(np.array(cut)))
                )
        return made

    return grower(given) if given else _chosen(grower, spaces, geometry, reach, request)


def _chosen(
    grower: Callable[[WalkSetting], QuadraticGrower],
    spaces: Spaces,
    geometry: Geometry,
    reach: float,
    request: GrowerRequest,
) -> QuadraticGrower:
    shape, cut, n_roots = request[:3]
    leads = n_roots > 0 and shape.right > 1
    can_tie = leads and shape.right > 2 and geometry == Geometry.CONE
    wanted = reach / 2 if can_tie else reach  # the tied form bears a stronger flattening
    if spaces.is_ready(wanted) and not leads:
        return grower(WalkSetting(spaces.flattening_for(wanted)))
    plain = grower(WalkSetting())
    cost = plain.cost(cut, n_roots) if leads else -math.inf
    if cost < spaces.flattening_cost and not spaces.is_ready(wanted):
        return plain
    if (flattening := spaces.flattening_for(wanted)) == math.inf:
        return plain
    flat = [grower(WalkSetting(flattening, tied)) for tied in (True, False)[not can_tie :]]
    return _quickest([plain, *flat], cut, n_roots)


def _quickest(growers: list[QuadraticGrower], cut: float, n_roots: int) -> QuadraticGrower:
    return min(growers, key=lambda grower: grower.cost(cut, n_roots))
