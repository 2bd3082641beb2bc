"""Series that rest on one value for much of the time, as sea ice or an unexpressed gene does."""

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError, UsageError
from codep_cli.messages import first_few, warn
from codep_cli.series.standardise import series_blocks
from codep_cli.series.table import SeriesTable

_SAMPLED_SERIES, _SAMPLED_ROWS = 200, 500
_FEWEST_SERIES, _FEWEST_ROWS = 5, 24
_LEAST_SHARE = 0.05  # of the series, for flat ones to crowd a ranking


def without_flat(table: SeriesTable, most: float | None) -> SeriesTable:
    """Without the series that have one value on more than this share of their rows."""
    if most is None:
        return table
    if not 0 < most < 1:
        raise UsageError(f"--max-flat takes a share between 0 and 1, such as 0.25; not {most:g}.")
    shares = np.concatenate([_flat_shares(table.values[at]) for at in series_blocks(table.values)])
    if (shares > most).all():
        raise DataError(f"{table.source}: --max-flat {most:g} leaves no series.")
    return table.without_series(shares > most, f"one value on over {most * 100:g}% of the rows")


def warn_of_flat(table: SeriesTable) -> None:
    """Judged on a sample. Where most series are flat, as rare counts are, that is the data."""
    if table.n_series <= 2 * _FEWEST_SERIES or table.n_rows < _FEWEST_ROWS:
        return
    series = np.arange(0, table.n_series, -(-table.n_series // _SAMPLED_SERIES))
    shares = _flat_shares(table.values[series, :: -(-table.n_rows // _SAMPLED_ROWS)])
    flat = series[(shares > 0.5) & (shares < 1)]
    if max(_FEWEST_SERIES, _LEAST_SHARE * len(series)) <= len(flat) < len(series) / 2:
        warn(
            f"About {len(flat) / len(series):.0%} of the series, such as "
            f"{first_few([table.names[at] for at in flat[:3]])}, have one value on most rows, so "
            "a few rows decide their scores. --max-flat 0.25 leaves them out."
        )


def _flat_shares(values: Floats) -> Floats:
    """The share of each series' values that its commonest one has, if that repeats."""
    ordered, places = np.sort(values, axis=1), np.arange(1, values.shape[1])
    run_starts = np.maximum.accumulate(places * (ordered[:, 1:] != ordered[:, :-1]), axis=1)
    repeats = (places - run_starts).max(axis=1, initial=0)
    return (repeats + (repeats > 0)) / np.maximum(np.count_nonzero(values == values, axis=1), 1)
