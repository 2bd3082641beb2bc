"""Transforms over time for pairs, which run on the rows that the two series share.

Each series is first transformed alone, on its own rows. For most pairs that is the answer already.
Where one series lacks a row that the other has, the pair's next step is longer than the other's
own, and that row of the pair gets a *patch*: two values in place of what the series have alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.runtime.blocks import map_blocks, spans
from codep_cli.series.row_sets import (
    RowSets,
    count_rows,
    find_patched,
    list_patches,
    pack,
    room_for,
    row_sets,
)
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import Rescaling, Transform, look_back, transformed

# Sizes that keep the work within the processor's cache.
_PATCHES_AT_ONCE, _CELLS_AT_ONCE, _SERIES_IN_CACHE = 1 << 14, 1 << 15, 16


class Patches(NamedTuple):
    """The values that replace a series' own, for some pairs one after another."""

    ends: Ints  # pair k has those from `ends[k]` up to `ends[k + 1]`
    rows: Ints32
    values: Floats  # patches × 2; NaN where the pair has no such row


def transformed_for_pairs(
    table: SeriesTable, transforms: Sequence[Transform], threads: int
) -> tuple[SeriesTable, "PairSteps | None"]:
    """Each series transformed alone; and, if some pair may differ from that, how to tell."""
    # A residual needs each row to be the same step in every series, so none may span a gap.
    if look_back(transforms) and not table.covariates and np.isnan(table.values).any():
        present = ~np.isnan(table.values)
        n_breaks = count_rows(present[:, 1:] > present[:, :-1]) + present[:, 0] - 1
        if (n_breaks > 0).any():
            steps = PairSteps(table, transforms, row_sets(present), n_breaks, threads)
            return steps.table, steps
    table = transformed(table, transforms, over_time=True)
    return transformed(table, transforms, over_time=False), None


class PairSteps:
    """The transformed values of any pair, in a table whose series have gaps inside."""

    def __init__(
        self,
        levels: SeriesTable,
        transforms: Sequence[Transform],
        sets: RowSets,
        n_breaks: Ints32,  # per series: the runs of gaps between its first and its last value
        threads: int,
    ) -> None:
        self._levels, self._sets, self._n_breaks = levels, sets, n_breaks
        self.levels = np.require(levels.values, np.float64, ["C", "W"])
        self._over_time = [transform for transform in transforms if transform.over_time]
        self._transforms, self._look_back = transforms, look_back(transforms)
        self._rescalings: list[Rescaling] = []
        values = np.empty((levels.n_series, max(levels.n_rows - self._look_back, 0)))

        def fill(part: slice) -> None:
            series = np.arange(part.start, part.stop)
            values[part] = self._on_shared_rows(series, series)

        # In their order, so that an error always names the same series.
        list(map_blocks(fill, spans(len(values), _CELLS_AT_ONCE // levels.n_rows), threads))
        table = replace(levels, values=values, index=levels.index[self._look_back :])
        for transform in transforms:
            if not transform.over_time:
                self._rescalings.append(transform.fitted(table.values))
                table = transform(table)
        self.table = table  # each series alone

    def patched(self, left: slice, right: slice, counts: Ints32) -> Bools:
        """Which pairs of a block have patches. Their rows replace what `counts` holds for them.

        Of a run against itself, only the pairs above the diagonal are looked at.
        """
        sets, corner = self._sets, (left.start, right.start)
        patched = (self._n_breaks[left, None] > 0) | (self._n_breaks[right] > 0)
        patched &= sets.patterns[left, None] != sets.patterns[right]
        patched = np.triu(patched, 1) if left == right else patched
        find_patched(sets, corner, self._look_back, room_for(sets), patched, counts)
        return patched

    def adjacent_only(self) -> Floats:
        """What `table` would hold if every step across a gap were left out."""
        table = transformed(self._levels, self._transforms, over_time=True)
        return transformed(table, self._transforms, over_time=False).values

    def values_of(self, left: Ints, right: Ints) -> Floats:
        """The two series of each pair in turn, on the rows of `table`."""
        return self._on_shared_rows(np.c_[left, right].ravel(), np.c_[right, left].ravel())

    def patches(self, left: Ints, right: Ints) -> Iterator[tuple[Ints, Patches]]:
        """Some of these pairs at a time, by their places, with patches that last until the next."""
        if self._look_back > 1:
            yield from self._whole_patches(left, right)
            return
        places = self._in_cache_order(left, right)
        left, right = left[places], right[places]
        size, room = max(_PATCHES_AT_ONCE, self._levels.n_rows), room_for(self._sets)
        ends, rows = np.empty(len(left) + 1, np.int64), np.empty(size, np.int32)
        levels = np.empty((2, 2 * size))
        while len(places):
            count = list_patches(self.levels, self._sets, (left, right), room, ends, rows, levels)
            own_ends, filled = ends[: count + 1], ends[count]
            values = levels[:, : 2 * filled].T
            for transform in self._over_time:
                values = transform.unchecked(values)
            if np.isinf(values).any():
                for pair in spans(count, 1):
                    self.values_of(left[pair], right[pair])  # which names the cell that overflows
            if self._rescalings:
                series = np.stack([left[:count], right[:count]], 1).repeat(np.diff(own_ends), 0)
                values = self._rescaled(values, series.ravel())
            yield places[:count], Patches(own_ends, rows[:filled], values.reshape(-1, 2))
            places, left, right = places[count:], left[count:], right[count:]

    def _in_cache_order(self, left: Ints, right: Ints) -> Ints:
        """Each series with many gaps against a few others, whose patches are then often alike."""
        swapped = self._n_breaks[left] < self._n_breaks[right]
        down, across = left - left.min(), right - right.min()
        keys = np.where(swapped, down, across) // _SERIES_IN_CACHE * 2 + swapped
        keys = keys * (max(down.max(), across.max()) + 1) + np.where(swapped, across, down)
        return np.argsort(keys.astype(np.uint16), kind="stable")  # which only saves time

    def _whole_patches(self, left: Ints, right: Ints) -> Iterator[tuple[Ints, Patches]]:
        """Under a long look-back, a gap changes so many rows that all are patched."""
        n_rows = self.table.n_rows
        for part in spans(len(left), _CELLS_AT_ONCE // n_rows):
            count = part.stop - part.start
            values = self.values_of(left[part], right[part]).reshape(count, 2, n_rows)
            rows = np.tile(np.arange(n_rows, dtype=np.int32), count)
            by_row = np.ascontiguousarray(values.swapaxes(1, 2)).reshape(-1, 2)
            places = np.arange(part.start, part.stop)
            yield places, Patches(n_rows * np.arange(count + 1), rows, by_row)

    def _on_shared_rows(self, series: Ints, partners: Ints) -> Floats:
        levels, shape = self._levels, (len(series), self._levels.n_rows)
        values, rows = np.full(shape, np.nan), np.zeros(shape, np.int32)
        pack(self.levels, self._sets, (series, partners), room_for(self._sets), values, rows)

        def locate(at: int, place: int) -> tuple[str, str]:
            return levels.names[series[at]], levels.row_label(rows[at, place])

        for transform in self._over_time:
            values = transform.checked(values, levels.source, locate)
        # Gaps all land on the first row, which no transform over time keeps.
        spread = np.full(shape, np.nan)
        np.put_along_axis(spread, rows[:, self._look_back :], values, axis=1)
        return self._rescaled(np.ascontiguousarray(spread[:, self._look_back :]), series)

    def _rescaled(self, values: Floats, series: Ints) -> Floats:
        for rescaling in self._rescalings:
            values = rescaling(values, series)
        return values
