"""The selected columns of a panel at each date, with their gaps filled."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.errors import DataError
from codep_cli.features.averages import means, medians
from codep_cli.features.carrying import Carrier
from codep_cli.features.fills import CARRYING, NO_LEVEL, Policy
from codep_cli.features.panel import Panel, as_run
from codep_cli.features.selector import Column

_MOST_LACKING = 0.5 + 1e-9  # of an asset's fields, for `auto` to fill them; the sum is rounded


class Snapshot(NamedTuple):
    date: int
    values: Floats  # usable assets × columns
    usable: Bools
    filled: Ints  # per cell of `Snapshots`, over the usable assets
    lacking: tuple[Ints, Ints]  # the assets and cells of the gaps that stay, in rows that exist


class Snapshots:
    """A *cell* is one stored value of an asset: a category's levels all come from one."""

    def __init__(self, panel: Panel, columns: Sequence[Column], policies: Sequence[Policy]) -> None:
        self.panel, self.columns = panel, columns
        cells: dict[tuple[str, int], int] = {}
        sources, codes = np.zeros(len(columns), np.int64), np.full(len(columns), np.nan)
        for place, (name, label, mask) in enumerate(columns):
            field = panel.fields[name]
            stored = field.columns
            if label is not None and field.kind == "tensor":
                stored = (field.labels[label],)
            elif label is not None:
                codes[place] = field.labels[label]
            if flaw := next(filter(None, map(field.flaws.get, stored)), None):
                raise DataError(flaw)
            if not mask:
                sources[place] = cells.setdefault((name, stored[0]), len(cells))
        self.cell_fields = [panel.fields[name] for name, _ in cells]
        masks = np.array([column.mask for column in columns])
        self.numeric = ~masks & np.isnan(codes)
        self._masks, self._levels = np.flatnonzero(masks), np.flatnonzero(~np.isnan(codes))
        self._sources, self._codes = sources, codes
        self._stored = np.array([column for _, column in cells], np.int64)
        self._tables = np.array([field.table for field in self.cell_fields], np.int64)
        self._is_category = np.array([x.kind == "category" for x in self.cell_fields], np.bool_)
        widths = Counter(name for name, _ in cells)
        self._shares = np.array([1 / widths[name] / len(widths) for name, _ in cells])
        self._steps = [
            (policy, np.flatnonzero([name in policy.fields for name, _ in cells]))
            for policy in policies
        ]
        self._reads = [
            (panel.tables[table], as_run(own), as_run(self._stored[own]))
            for table, own in self._by_table(np.arange(len(cells)))
        ]

    def read(self, dates: Iterable[int]) -> Iterator[Snapshot]:
        """At these dates, which ascend."""
        carriers = [
            [
                (own, Carrier(self.panel.tables[table], self._stored[own], policy))
                for table, own in self._by_table(cells)
                if policy.name in CARRYING
            ]
            for policy, cells in self._steps
        ]
        for date in dates:
            values, present = self._cells(date), self.panel.present(date)
            given_gaps = np.isnan(values)
            if present.all() and not given_gaps.any():
                none, filled = np.empty(0, np.int64), np.zeros(values.shape[1], np.int64)
                whole = self._as_columns(values, date, present)
                yield Snapshot(date, whole, present, filled, (none, none))
                continue
            for (policy, cells), own_carriers in zip(self._steps, carriers, strict=True):
                for own, carrier in own_carriers:
                    carried, before = carrier.at(date), values[:, own]
                    values[:, own] = np.where(np.isnan(before), carried, before)
                    present |= ~np.isnan(carried).all(axis=1)
                if policy.name == "error" and len(cells):
                    self._refuse_gaps(values, cells, date, present)
                elif policy.name not in (*CARRYING, "drop"):
                    self._fill(policy, values, cells, present)
            gaps = np.isnan(values) & present[:, None]
            usable = present & ~gaps.any(axis=1)
            assets, cells = np.nonzero(gaps)
            rows = self._as_columns(values[usable], date, usable)
            yield Snapshot(date, rows, usable, given_gaps[usable].sum(axis=0), (assets, cells))

    def _by_table(self, cells: Ints) -> list[tuple[int, Ints]]:
        tables = self._tables[cells]
        return [(table, cells[tables == table]) for table in sorted(set(tables.tolist()))]

    def _cells(self, date: int) -> Floats:
        if len(self._reads) == 1:
            return self._reads[0][0].at(date, self._reads[0][2])
        values = np.empty((len(self.panel.assets), len(self._stored)))
        for table, own, stored in self._reads:
            values[:, own] = table.at(date, stored)
        return values

    def _fill(self, policy: Policy, values: Floats, cells: Ints, present: Bools) -> None:
        all_gaps = np.isnan(values) & present[:, None]
        cells = cells[np.asarray(all_gaps.any(axis=0))[cells]]
        gaps = all_gaps[:, cells]
        if not len(cells):
            return
        if policy.name in ("zero", "constant"):
            fills = np.array([policy.value(self.cell_fields[cell]) for cell in cells], np.float64)
        elif policy.name == "mean":
            fills = means(values.T[np.ix_(cells, present)])
        else:
            fills = medians(values.T[np.ix_(cells, present)])
        if policy.name == "auto":
            fills[self._is_category[cells]] = NO_LEVEL
            gaps &= (all_gaps @ self._shares <= _MOST_LACKING)[:, None]
        assets, places = np.nonzero(gaps)
        values[assets, cells[places]] = fills[places]

    def _refuse_gaps(self, values: Floats, cells: Ints, date: int, present: Bools) -> None:
        panel, advice = self.panel, "Mend it, or give another --fill than error."
        if not present.all():
            asset = panel.assets[int(present.argmin())]
            raise DataError(f"{panel.source}: {asset!r} has no row{panel.when(date)}. {advice}")
        for asset, place in np.argwhere(np.isnan(values[:, cells]))[:1]:
            name = self.cell_fields[cells[place]].name
            raise DataError(f"{panel.about(name, date, asset)} is a gap. {advice}")

    def _as_columns(self, cells: Floats, date: int, usable: Bools) -> Floats:
        if self.numeric.all():
            return cells
        values = np.empty((len(cells), len(self.columns)))
        values[:, self.numeric] = cells[:, self._sources[self.numeric]]
        values[:, self._levels] = cells[:, self._sources[self._levels]] == self._codes[self._levels]
        for place in self._masks.tolist():
            field = self.panel.fields[self.columns[place].field]
            given = self.panel.tables[field.table].at(date, np.array(field.columns))
            values[:, place] = ~np.isnan(given[usable]).any(axis=1)
        return values
