"""`--metric module:function`, or a function from Python."""

import math

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.features.metrics import Distances


class UsersOwn(Distances):
    """f(a, b), called once for each pair."""

    block_work = 1e4

    def prepare(self) -> None:
        self.rows = self.rows.view()
        self.rows.flags.writeable = False

    def measure(self, left: slice, right: slice) -> Floats:
        cells = np.zeros((left.stop - left.start, right.stop - right.start))
        for a in range(left.start, left.stop):
            for b in range(max(right.start, a + 1), right.stop):
                cells[a - left.start, b - right.start] = self._call(a, b)
        return cells

    def _call(self, a: int, b: int) -> float:
        assert self.metric.function
        has_zero = self.zero[a] or self.zero[b]
        try:
            value = float(self.metric.function(self.rows[a], self.rows[b]))
        except Exception as error:
            if not (has_zero and isinstance(error, ZeroDivisionError)):
                cause = f"{type(error).__name__}: {error}"
                raise DataError(f"{self.pair(a, b)} failed with {cause}") from error
            value = math.nan
        if math.isnan(value) and has_zero:
            return float(self.zero[a] != self.zero[b])
        if not 0 <= value < math.inf:
            raise DataError(f"{self.pair(a, b)} is {value}; a distance is finite and not negative.")
        return value + 0.0  # never −0
