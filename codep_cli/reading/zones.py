"""How far the clocks of a time zone are ahead of UTC."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from codep_cli.errors import UsageError
from codep_cli.reading.date_order import Moments


def offsets_in(zone: str, local: Moments) -> NDArray[np.timedelta64]:
    """NaT for a time that the clocks skip. Of an hour that they repeat, the rows' order tells."""
    clock = pl.Series(local.astype("M8[us]"))
    try:
        first, second = (
            clock.to_numpy()
            - clock.dt.replace_time_zone(zone, ambiguous=turn, non_existent="null").to_numpy()
            for turn in ("earliest", "latest")
        )
    except pl.exceptions.PolarsError as error:
        raise UsageError(
            f"--time-zone takes a name such as UTC or America/New_York; not {zone!r}."
        ) from error
    twice = np.flatnonzero(first > second)[:: -1 if local[0] > local[-1] else 1]
    for rows in np.split(twice, np.flatnonzero(abs(np.diff(twice)) > 1) + 1):
        times = local[rows]
        back = np.flatnonzero(times[1:] < times[:-1])
        if len(back):
            again = rows[back[0] + 1 :]
        elif len(rows) % 2 == 0 and (times == times[:1]).all():  # a row an hour
            again = rows[len(rows) // 2 :]
        else:
            continue
        first[again] = second[again]
    return first
