"""Shapes of data that make correlations mislead: trending levels and single huge rows."""

from itertools import compress

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.jit import scan_kernel
from codep_cli.messages import counted, first_few, note, warn
from codep_cli.scheduling.blocks import run_blocks
from codep_cli.series.standardise import centring, series_blocks, standardised
from codep_cli.series.table import SeriesTable

TREND = 0.95  # the median lag-1 autocorrelation above which series trend
DOMINANT_SHARE = 0.25  # of a series' variance, held by one row
_ROWS_TO_JUDGE_OUTLIERS = 50  # in shorter series, plain noise often has such a row


def diagnose(table: SeriesTable, *, threads: int = 1, outliers_matter: bool = True) -> bool:
    """Tell the user of either shape, and return whether the series trend."""
    persistence, spiky = np.empty(table.n_series), np.empty(table.n_series)
    values = np.require(table.values, np.float64, ["C", "W"])

    def fill(part: slice) -> None:
        _fill_shapes(values[part], persistence[part], spiky[part])

    run_blocks(fill, series_blocks(values), threads)
    known = persistence[~np.isnan(persistence)]
    median = float(np.median(known)) if len(known) else 0.0
    if median > TREND:
        warn(
            f"The series trend (median lag-1 autocorrelation {min(median, 1):.3f}), and unrelated "
            "trends correlate strongly. To compare moves, use --transform log-returns or diff."
        )
    if outliers_matter and spiky.any():
        names = list(compress(table.names, spiky))
        note(
            f"In {counted(len(names), 'series')}, one row holds over a quarter of the variance "
            f"(a split or a bad tick?): {first_few(names)}. --measure spearman or "
            "--transform winsorize:0.01 tames such rows."
        )
    return median > TREND


@scan_kernel(fastmath={"reassoc"})
def _fill_shapes(values: Floats, persistence: Floats, spiky: Floats) -> None:
    """Each series' lag-1 autocorrelation (NaN if it has none), and whether one row dominates."""
    for series in range(len(values)):
        own, later, how = values[series], values[series, 1:], centring(values[series])
        last = standardised(own[-1], how)
        products, links, n, dominant = 0.0, 0, int(last == last), int(last**2 > DOMINANT_SHARE)
        for row in range(len(later)):
            unit = standardised(own[row], how)
            product = unit * standardised(later[row], how)
            products += product if product == product else 0.0
            links += product == product
            n += unit == unit
            dominant += unit * unit > DOMINANT_SHARE
        # Scaled to the rows that have a neighbour, so that gaps do not hide a trend.
        persistence[series] = products * (n - 1) / links if how[3] and links else np.nan
        spiky[series] = dominant > 0 and n >= _ROWS_TO_JUDGE_OUTLIERS
