"""Splits a block into the rows to search or fit and those to test on, and takes its residuals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.series.one_factor import with_other_noise
from codep_cli.series.standardise import is_constant
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import Transform, regressors_in, removal_for, rescaled, transformed


class Split(NamedTuple):
    """The rows to search, and the same series with any held-out rows after those."""

    searched: SeriesTable
    whole: SeriesTable  # before the transforms over a whole series, which depend on the rows
    transforms: Sequence[Transform]
    unremoved: SeriesTable | None = None  # the searched rows as they were, if these are residuals

    @classmethod
    def at(cls, block: SeriesTable, n_searched: int, transforms: Sequence[Transform]) -> "Split":
        """Residuals are fitted on the searched rows. Series that are constant there go."""
        is_all = n_searched == block.n_rows
        earlier = unremoved = block if is_all else block.take_rows(slice(n_searched))
        if removal := removal_for(earlier, transforms):
            block = removal(block)
            earlier = block if is_all else block.take_rows(slice(n_searched))
        searched = rescaled(earlier, transforms)
        constant = is_constant(searched.values)
        reason = "constant" + " on the searched rows" * (not is_all)
        reason += ", or wholly explained" * bool(removal)
        return cls(
            searched.without_series(constant, reason),
            block.without_series(constant, reason),
            transforms,
            unremoved.without_series(constant, reason) if removal else None,
        )

    @property
    def held_out(self) -> slice | None:
        start = self.searched.n_rows
        return slice(start, None) if start < self.whole.n_rows else None

    def on(self, rows: slice | Bools) -> SeriesTable:
        """These rows, rescaled as if there were no others."""
        return rescaled(self.whole.take_rows(rows), self.transforms)

    def as_searched(self, rows: slice) -> Floats:
        """These rows, rescaled by what was done to the searched ones."""
        return rescaled_alike(
            self.whole.values[:, rows],
            self.whole.values[:, : self.searched.n_rows],
            self.transforms,
        )

    def of_series(self, series: Ints) -> "Split":
        return Split(
            self.searched.take_series(series), self.whole.take_series(series), self.transforms
        )

    @property
    def residuals(self) -> Floats:
        """On the searched rows, before any rescaling."""
        return np.ascontiguousarray(self.whole.values[:, : self.searched.n_rows])

    def with_residuals(self, others: Floats) -> Floats:
        """What would be searched, had the fitted part come with these in place of its own."""
        assert self.unremoved is not None
        table, residuals = self.unremoved, self.residuals
        values = table.values - residuals + others
        known = [each for each in self.transforms if each.name != "residual:mean"]
        if len(known) < len(self.transforms) and "residual:pca" not in regressors_in(known):
            removal = removal_for(table, known)
            rest = (removal(table) if removal else table).values
            replaced = np.asarray((others != residuals).any(axis=1))
            if (drawn := with_other_noise(rest, replaced, others)) is not None:
                values = table.values - rest + drawn
        return transformed(table.with_values(values), self.transforms, over_time=False).values


def rescaled_alike(values: Floats, model: Floats, transforms: Sequence[Transform]) -> Floats:
    """Values, after the very rescalings that these transforms make of the model's rows."""
    values, model = np.ascontiguousarray(values), np.ascontiguousarray(model)
    for transform in transforms:
        if transform.rescales:
            values = transform.fitted(model)(values, np.arange(len(values)))
            model = transform.unchecked(model)
    return values
