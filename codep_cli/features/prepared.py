"""Finds which assets can be measured, and puts columns of different units on one scale."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.errors import DataError
from codep_cli.features.selector import FeatureColumn
from codep_cli.features.snapshots import Snapshot, Snapshots
from codep_cli.messages import counted, first_few, warn
from codep_cli.pairs.measures.scorer import count_products
from codep_cli.series.standardise import average_ranks, scale_to_one, unit_vectors

_MOST_RATIO = 10  # between the sizes of two fields, before one is taken to drown the other
_SAFE_SQUARES = 1e280


def scaled(values: Floats, numeric: Bools, scale: str, threads: int) -> Floats:
    """Assets × columns, with each `numeric` column scaled over the assets."""
    if scale == "none" or not (len(values) and numeric.any()):
        return values
    result = values.copy()
    result[:, numeric] = _SCALES[scale](values.T[numeric], threads).T
    return result


def column_lengths(values: Floats) -> Floats:
    squares = np.einsum("ij,ij->j", values, values)
    lengths, extreme = np.sqrt(squares), (squares > _SAFE_SQUARES) | (squares < 1 / _SAFE_SQUARES)
    with np.errstate(over="ignore"):
        lengths[extreme] = np.hypot.reduce(values[:, extreme], axis=0, initial=0)
    return lengths


def automatic_scale(columns: Sequence[FeatureColumn], lengths: Floats) -> str:
    """`rank` if one field would drown another, else `none`."""
    sizes: dict[str, float] = {}
    for column, length in zip(columns, lengths.tolist(), strict=True):
        if length:
            name = column.entry if column.mask else column.field
            sizes[name] = float(np.hypot(sizes.get(name, 0), length))
    if not sizes:
        return "none"
    large, small = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
    if sizes[large] <= _MOST_RATIO * sizes[small]:
        return "none"
    warn(
        f"Numbers are replaced by their ranks, since {large!r} is "
        f"{sizes[large] / sizes[small]:.3g} times the size of {small!r} and would drown it. "
        "--scale rank says so outright; --scale none keeps the values."
    )
    return "rank"


def _zscore(columns: Floats, threads: int) -> Floats:
    return unit_vectors(columns, threads) * np.sqrt(columns.shape[1])


def _robust(columns: Floats, threads: int) -> Floats:
    columns = _below_one(columns)
    low, middle, high = np.quantile(columns, [0.25, 0.5, 0.75], axis=1, keepdims=True)
    centred = columns - middle
    return _divided(centred, np.where(high > low, high - low, centred.std(axis=1, keepdims=True)))


def _minmax(columns: Floats, threads: int) -> Floats:
    columns = _below_one(columns)
    above = columns - columns.min(axis=1, keepdims=True)
    return _divided(above, above.max(axis=1, keepdims=True))


def _rank(columns: Floats, threads: int) -> Floats:
    return (average_ranks(columns, threads) - 0.5) / columns.shape[1]


def _below_one(columns: Floats) -> Floats:
    """Exactly, by a power of two, so that differences and squares stay in range."""
    return columns * np.array([[scale_to_one(size)] for size in np.abs(columns).max(axis=1)])


def _divided(columns: Floats, spreads: Floats) -> Floats:
    return columns / np.where(spreads > 0, spreads, 1)


_SCALES: dict[str, Callable[[Floats, int], Floats]] = {
    "zscore": _zscore,
    "robust": _robust,
    "minmax": _minmax,
    "rank": _rank,
}


class PreparedPanel:
    """The assets that stay, and their scaled rows at each date that is read."""

    def __init__(
        self, snapshots: Snapshots, dates: Ints, scale: str, threads: int, *, at_every_date: bool
    ) -> None:
        self.snapshots, self.dates, self._threads = snapshots, dates, threads
        self.panel = panel = snapshots.panel
        count = len(panel.assets)
        lengths = np.zeros(len(snapshots.columns))
        usable_dates = np.zeros(count, np.int64)
        filled = np.zeros(len(snapshots.cell_fields), np.int64)
        self._lacking = np.zeros((count, len(filled)), np.bool_)
        self._skipped = np.zeros(count, np.int64)  # dates with a row, lost to a gap in it
        partial_dates = []
        for snapshot in snapshots.read(map(int, dates)):
            usable_dates += snapshot.usable
            filled += snapshot.filled
            self._lacking[snapshot.lacking] = True
            self._skipped[snapshot.lacking[0]] += 1
            if not snapshot.usable.all():
                partial_dates.append(np.packbits(snapshot.usable))
            if scale == "auto":
                lengths = np.hypot(lengths, column_lengths(snapshot.values))
        self._only = snapshot if len(dates) == 1 else None
        self.kept = usable_dates == len(dates) if at_every_date else usable_dates > 0
        self.names = panel.names_of(self.kept)
        self.has_gaps = bool((usable_dates[self.kept] < len(dates)).any())
        self._n_whole_dates = len(dates) - self.has_gaps * len(partial_dates)
        if self.has_gaps:  # a bit for each asset and date at which some asset is unusable
            usable = np.unpackbits(np.array(partial_dates), axis=1, count=count)
            self._usable = np.ascontiguousarray(usable.T[self.kept])
        self._filled = self._by_field(filled)
        self._left_out = self._reasons(at_every_date)
        self._report()
        if scale == "auto":
            scale = automatic_scale(snapshots.columns, lengths * snapshots.numeric.any())
        self.scale = scale

    def rows(self) -> Iterator[tuple[int, Ints, Floats]]:
        """Each date, its usable assets by their places in `names`, and their scaled rows."""
        places = np.cumsum(self.kept) - 1
        for snapshot in self._again():
            values = scaled(snapshot.values, self.snapshots.numeric, self.scale, self._threads)
            stay = self.kept[snapshot.usable]
            assets = places[snapshot.usable & self.kept]
            yield snapshot.date, assets, values if stay.all() else values[stay]

    def shared_dates(self, left: Ints, right: Ints) -> Ints32:
        """How many of the dates read each pair has in common."""
        if self.has_gaps:
            shared = count_products(self._usable[left], self._usable[right])
            return shared.astype(np.int32) + np.int32(self._n_whole_dates)
        return np.broadcast_to(np.int32(self._n_whole_dates), (len(left), len(right)))

    def stats(self) -> dict[str, Any]:
        dates = self.panel.dates
        span = [None, None] if dates is None else list(map(str, dates[self.dates[[0, -1]]]))
        return {
            "nAssets": len(self.names),
            "nColumns": len(self.snapshots.columns),
            "nDates": len(self.dates),
            "firstDate": span[0],
            "lastDate": span[1],
            "scale": self.scale,
            "leftOut": [
                {"kind": "asset", "name": name, "reason": reason}
                for reason, names in self._left_out.items()
                for name in names
            ],
            "filled": [{"field": name, "cells": cells} for name, cells in self._filled.items()],
        }

    def _again(self) -> Iterator[Snapshot]:
        return iter([self._only]) if self._only else self.snapshots.read(map(int, self.dates))

    def _by_field(self, counts: Ints) -> dict[str, int]:
        """Counts per cell, summed per field, the largest first."""
        totals = Counter[str]()
        for cell in np.flatnonzero(counts):
            totals[self.snapshots.cell_fields[cell].name] += int(counts[cell])
        return dict(totals.most_common())

    def _blamed(self, assets: Bools) -> str:
        return first_few(list(self._by_field(self._lacking[assets].sum(axis=0))))

    def _reasons(self, at_every_date: bool) -> dict[str, list[str]]:
        gappy = ~self.kept & (self._skipped > 0)
        when = " at some date" if at_every_date else " at any date read"
        when = self.panel.when(self.dates[0]) if len(self.dates) == 1 else when
        reasons = {
            f"gaps in {self._blamed(gappy)}; see --fill": gappy,
            f"no row{when}; --fill ffill carries rows forward": ~self.kept & ~gappy,
        }
        return {
            reason: self.panel.names_of(assets)
            for reason, assets in reasons.items()
            if assets.any()
        }

    def _report(self) -> None:
        sentences = [
            f"Left out {counted(len(names), 'asset')} ({reason}): {first_few(names)}."
            for reason, names in self._left_out.items()
        ]
        if len(self.names) < 2:
            found = f"{self.panel.source}: distances need two assets, and there"
            found += " is one." if self.names else " are none."
            raise DataError(" ".join([found, *sentences]))
        for sentence in sentences:
            warn(sentence)
        if skipped := int(self._skipped[self.kept].sum()):
            blamed = self._blamed(self.kept)
            warn(f"Skipped {counted(skipped, 'row')} (gaps in {blamed}; see --fill).")
        if self._filled:
            fields = first_few([f"{name} ({cells:,})" for name, cells in self._filled.items()])
            warn(f"Filled {counted(sum(self._filled.values()), 'gap')} (see --fill): {fields}.")
