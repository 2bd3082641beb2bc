"""Pearson's ρ and the angular distances in many windows at once, as one stack of short series."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.pairs.measures.pearson import Correlations, holds_units, products_within
from codep_cli.pairs.measures.scorer import Sample, within_range
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.runtime.blocks import spans
from codep_cli.series.windows import Windows

_CELLS_AT_ONCE = 1 << 17  # of the stack or of its pairs
_MOST_PAIRS = 1 << 18  # beyond it, one window is work enough for a block


def can_roll(measure: PairMeasure, n_pairs: int, windows: Windows) -> bool:
    return measure.family == "pearson" and n_pairs <= _MOST_PAIRS and holds_units(windows.size)


def window_batches(n_windows: int, n_series: int, n_pairs: int, windows: Windows) -> list[slice]:
    return spans(n_windows, _CELLS_AT_ONCE // max(n_pairs, n_series * windows.size))


@np.errstate(divide="ignore", invalid="ignore")
def rolled(
    values: Floats, windows: Windows, batch: slice, pairs: tuple[Ints, Ints], measure: PairMeasure
) -> tuple[Floats, Ints32]:
    """Windows × pairs: the values, which are NaN where undefined, and the shared rows."""
    (a, b), size = pairs, windows.size
    views = sliding_window_view(values, size, axis=1)[:, :: windows.step][:, batch]
    sample = Sample(views.swapaxes(0, 1).reshape(-1, size))
    shape = -1, len(values)
    if sample.complete.all():
        shared = np.full((views.shape[1], len(a)), size, np.int32)
    else:
        present = sample.present.reshape(*shape, size).astype(np.float32)
        shared = products_within(present, present, a, b).astype(np.int32)
    correlations = Correlations(sample, sample.values, 1)
    found = correlations.within_groups(len(values), a, b, shared, measure.name)
    if not (sample.varied.all() and sample.complete.all()):
        varied = sample.varied.reshape(shape)
        found[~(varied[:, a] & varied[:, b]) | (shared < 2)] = np.nan
    return within_range(measure, found), shared
