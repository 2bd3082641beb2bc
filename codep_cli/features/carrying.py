"""`ffill` and `bfill`, one date at a time, with no filled copy of the panel."""

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.features.fills import Policy
from codep_cli.features.panel import Table

_NEVER = 1 << 40  # a date that no reach covers
_CELLS_PER_LOOK = 1 << 18


class Carrier:
    """Remembers the date of each cell's nearest value, so that no stretch is searched twice."""

    def __init__(self, table: Table, columns: Ints, policy: Policy) -> None:
        self._table, self._columns = table, columns
        self._from_earlier = policy.name == "ffill"
        self._reach = min(policy.reach or _NEVER, len(table.rows))
        self._nearest = np.full((table.rows.shape[1], len(columns)), -_NEVER)
        self._previous = 0

    def at(self, date: int) -> Floats:
        """Assets × columns, with NaN where no value is within reach. Dates must ascend."""
        values = self._table.at(date, self._columns)
        gaps = np.isnan(values)
        if self._from_earlier:
            oldest = max(self._previous, date - self._reach)
            self._search(gaps, np.arange(date - 1, oldest - 1, -1))
        else:
            passed = gaps & (self._nearest <= date)
            self._nearest[passed] = _NEVER
            self._search(passed, np.arange(date + 1, len(self._table.rows)))
        self._previous = date
        assets, places = np.nonzero(gaps & (np.abs(self._nearest - date) <= self._reach))
        dates = self._nearest[assets, places]
        values[assets, places] = self._table.cells(dates, assets, self._columns[places])
        return values

    def _search(self, cells: Bools, dates: Ints) -> None:
        """Note the first of `dates` at which each cell has a value, looking ever further."""
        (assets, places), size = np.nonzero(cells), 1
        while len(assets) and len(dates):
            near, dates = dates[:size], dates[size:]
            valued = ~np.isnan(self._table.cells(near[:, None], assets, self._columns[places]))
            found = valued.any(axis=0)
            self._nearest[assets[found], places[found]] = near[valued.argmax(axis=0)[found]]
            assets, places = assets[~found], places[~found]
            size = max(1, min(4 * size, _CELLS_PER_LOOK // max(1, len(assets))))
