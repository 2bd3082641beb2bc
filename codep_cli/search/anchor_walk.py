"""The tree of prefixes: a node is the first few members of a group."""

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.search.anchors.scanning import Grower, Order, Scan, new_marks
from codep_cli.search.query import Shape
from codep_cli.search.scoring import BoundFilter, Roles
from codep_cli.search.walks import Tally, WalkStep

_ROOM = 1 << 15  # rows that one step may produce, beyond those of its last scan


class AnchorWalk:
    """The walk whose nodes are prefixes: the first few members of a group."""

    name = "anchors"

    def __init__(
        self,
        grower: Grower,
        bound_filter: BoundFilter,
        shape: Shape,
        first: Ints32,
        order: Order,
        roles: Roles | None = None,
    ) -> None:
        self._roles = roles if shape.right else None
        self._grower, self._bound_filter, self._order = grower, bound_filter, order
        self.shape, self.roots, self.refreezes = shape, first[:, None], grower.stays_in_root
        self.digest_arrays, self.setting = grower.digest_arrays, grower.setting

    def sizes(self, nodes: Ints32) -> Floats | None:
        """Where members must rise, a prefix that ends late has few ways to go on."""
        places, ranks = self._grower.rising
        if self._order != Order.CANONICAL or nodes.shape[1] >= places:
            return None
        last = nodes[:, -1] if ranks is None else ranks[nodes[:, -1]]
        return (self._bound_filter.measure.n_series - last).astype(float) ** (
            places - nodes.shape[1]
        )

    def step(self, nodes: Ints32, frozen: float, cut: float, tally: Tally) -> WalkStep:
        prefixes = nodes[: self._grower.batch]
        taken, width = prefixes.shape
        n_series = self._bound_filter.measure.n_series
        kept = None
        cuts = np.full(taken, cut)
        part = (
            Shape(self.shape.left, width - self.shape.left) if self.shape.right else Shape(width, 0)
        )
        if self._bound_filter.query.constrained and (part.right > 0 or not self.shape.right):
            cuts = self._bound_filter.needed(prefixes, part, cut, whole=True)
            kept = np.flatnonzero(cuts <= self._bound_filter.query.merit_range[1])
            prefixes, cuts = prefixes.take(kept, axis=0), cuts[kept]
        out = np.empty((_ROOM + n_series, width + 1), np.int32)
        scan = Scan(prefixes, cuts, frozen, int(self._order), new_marks(n_series), out)
        scanned, count = self._grower.extend(scan)
        if scanned < len(prefixes):
            taken = scanned if kept is None else int(kept[scanned])
        tried = scanned * n_series
        tally.lookups += tried
        longer = out[:count]
        if self._roles:
            longer = longer.compress(self._roles.admit(longer, self.shape), axis=0)
        if width + 1 < self.shape.size:
            return WalkStep(taken, longer, out[:0])
        tally.add(Tally(0, tried, tried, tried * self.shape.size, 0, tried - count))
        return WalkStep(taken, out[:0], longer)
