"""Sets up quadratic growth for one shape, and decides whether flattening would pay."""

import math
from collections.abc import Callable

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.scheduling.paging import fetch_rows
from codep_cli.search.anchors.quadratic import Form, Geometry, extend, least_needs
from codep_cli.search.anchors.scanning import Order, Scan, batch_for, new_marks
from codep_cli.search.anchors.shortlist import floors_of, may_have_partners
from codep_cli.search.anchors.spaces import Space, Spaces
from codep_cli.search.shapes import Shape
from codep_cli.search.walks import Ground

_SCANS_PER_CELL = 0.2  # flattening costs about this many row scans per value in the input
_TRIAL_ANCHORS = 32
_SIFTED_FROM = 4096  # series; shorter rows are scanned in less time than a shortlist takes

Reach = Callable[[Floats], Floats]  # from cuts on the score


class QuadraticGrower:
    stays_in_root = True

    def __init__(self, form: Form, reach: Reach, *, sifts: bool) -> None:
        self.form, self._reach, self.batch = form, reach, batch_for(len(form.needs))
        self._floors = floors_of(form) if sifts else None
        self.ground: Ground = (form.growth.pairs,)

    def extend(self, scan: Scan) -> tuple[int, int]:
        frozen = float(self._reach(np.array(scan.frozen)))
        scan = scan._replace(cuts=self._reach(scan.cuts), frozen=frozen)
        if not (self._floors and scan.prefixes.shape[1] > self.form.n_left):
            return self._scan(scan)
        kept = np.flatnonzero(may_have_partners(self.form, self._floors, scan.prefixes, scan.cuts))
        taken, count = self._scan(scan._replace(prefixes=scan.prefixes[kept], cuts=scan.cuts[kept]))
        return int(kept[taken]) if taken < len(kept) else len(scan.prefixes), count

    def _scan(self, scan: Scan) -> tuple[int, int]:
        size = self.form.n_left + self.form.n_right
        last = scan.prefixes.shape[1] + 1 == size
        fetch_rows((self.form.final if last else self.form.growth).pairs, scan.prefixes)
        sums = np.zeros((size, len(self.form.needs)), np.float32)
        return extend(self.form, scan, sums, np.empty(size, np.int32), np.empty(size))


def quadratic_grower(
    spaces: Spaces, geometry: Geometry, reach_of: Reach, shape: Shape, cut: float, n_roots: int
) -> QuadraticGrower:
    reach = float(reach_of(np.array(cut)))
    leads = n_roots > 0 and shape.right > 1
    sifts = leads and shape.right == 2 and len(spaces.vectors) >= _SIFTED_FROM

    def grower(space: Space) -> QuadraticGrower:
        needs = least_needs(space, shape.right) if leads else np.empty_like(space.squares)
        final = spaces.sharper(space, reach) if space.flattened else space
        form = Form(
            int(geometry), *shape, space, final, needs, float(space.squares.max()), spaces.vectors
        )
        return QuadraticGrower(form, reach_of, sifts=sifts)

    if not spaces.is_ready(reach):
        plain = grower(spaces.plain)
        if not leads or _scans(plain, cut, n_roots) < _SCANS_PER_CELL * spaces.vectors.size:
            return plain
    return grower(spaces.flat(reach))


def _scans(grower: QuadraticGrower, cut: float, n_roots: int) -> float:
    """Roughly how many rows the search would scan, from a trial on a few anchors."""
    n_series, n_left = len(grower.form.needs), grower.form.n_left
    spread = np.linspace(0, n_series - n_left, _TRIAL_ANCHORS, dtype=np.int32)
    anchors = (spread[:, None] + np.arange(n_left)).astype(np.int32)
    out = np.empty((_TRIAL_ANCHORS * n_series, n_left + 1), np.int32)
    trial = Scan(anchors, np.full(len(anchors), cut), cut, int(Order.ANY), new_marks(n_series), out)
    leaders = grower.extend(trial)[1] / _TRIAL_ANCHORS
    n_anchors = n_roots * math.comb(n_series, n_left) / n_series
    return n_anchors * leaders * 4 ** (grower.form.n_right - 2)
