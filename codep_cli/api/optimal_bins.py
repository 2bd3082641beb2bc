"""`optimal_bins`: the bin counts that the information measures use."""

import numpy as np

from codep_cli.errors import UsageError, require_at_least
from codep_cli.series.bins import bins_for_one, bins_for_pairs


def optimal_bins(n: int, corr: float | None = None) -> int:
    """How many equal-width bins suit `n` rows of one series, or of two that correlate at `corr`.

    A correlation within 1e-4 of ±1 gets the count for one series.
    """
    require_at_least("n", n, 2)
    if corr is None:
        return bins_for_one(int(n))
    if not -1 <= corr <= 1:
        raise UsageError(f"corr takes a correlation, from -1 to 1; not {corr}.")
    return int(bins_for_pairs(np.array([n]), np.array([corr], np.float64))[0])
