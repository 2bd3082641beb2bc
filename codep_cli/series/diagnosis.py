"""Shapes of data that make correlations mislead: trending levels and single huge rows."""

from itertools import compress

import numpy as np

from codep_cli.messages import counted, first_few, note, warn
from codep_cli.series.standardise import series_blocks, unit_vectors
from codep_cli.series.table import SeriesTable

TREND = 0.95  # the median lag-1 autocorrelation above which series trend
DOMINANT_SHARE = 0.25  # of a series' variance, held by one row
_ROWS_TO_JUDGE_OUTLIERS = 50  # in shorter series, plain noise often has such a row


def diagnose(table: SeriesTable) -> bool:
    """Tell the user of either shape, and return whether the series trend."""
    persistence, largest = np.empty(table.n_series), np.empty(table.n_series)
    for part in series_blocks(table.values):
        units = unit_vectors(table.values[part])
        units[np.isnan(units)] = 0
        # Scaled to the rows that have a neighbour, so that gaps do not hide a trend.
        present = ~np.isnan(table.values[part])
        links = np.count_nonzero(present[:, 1:] & present[:, :-1], axis=1)
        scale = (np.count_nonzero(present, axis=1) - 1) / np.maximum(links, 1)
        persistence[part] = np.einsum("ij,ij->i", units[:, 1:], units[:, :-1]) * scale
        largest[part] = np.maximum(units.max(axis=1), -units.min(axis=1))
    varied = largest > 0
    median = float(np.median(persistence[varied])) if varied.any() else 0.0
    if median > TREND:
        warn(
            f"The series trend (median lag-1 autocorrelation {min(median, 1):.3f}), and unrelated "
            "trends correlate strongly. To compare moves, use --transform log-returns or diff."
        )
    spiky = list(compress(table.names, largest**2 > DOMINANT_SHARE))
    if spiky and table.n_rows >= _ROWS_TO_JUDGE_OUTLIERS:
        note(
            f"In {counted(len(spiky), 'series')}, one row holds over a quarter of the variance "
            f"(a split or a bad tick?): {first_few(spiky)}. --measure spearman or "
            "--transform winsorize:0.01 tames such rows."
        )
    return median > TREND
