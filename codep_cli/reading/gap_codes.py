"""Numbers such as -999, which stand for a gap in many data sets and would pass for values."""

import numpy as np

from codep_cli.arrays import Bools, Floats

_NINES = (99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999)
_FILLS = (2**15 - 1, 2**31 - 1, 1e20, 1e30, 9.96921e36, 3.40282e38, 3.402823e38, 3.4028235e38)
_WRITTEN = [-99, -(2**15), 2**16 - 1, *(sign * x for x in _NINES + _FILLS for sign in (1, -1))]
CODES = np.union1d(_WRITTEN, np.array(_WRITTEN, np.float32))
_FEWEST_OTHERS = 3


@np.errstate(over="ignore")
def gap_codes(values: Floats) -> dict[int, list[str]]:
    """For each of these series × rows that has some, such numbers unlike its other values."""
    found = {}
    ends = np.array([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)])
    for series in np.flatnonzero(np.isin(ends, CODES).any(axis=0)).tolist():
        own = values[series][~np.isnan(values[series])]
        is_code = np.isin(own, CODES)
        if len(others := own[~is_code]) >= _FEWEST_OTHERS:
            codes, counts = np.unique(own[is_code], return_counts=True)
            if unlike := codes[_stand_out(codes, counts > 1, others)].tolist():
                found[series] = list(map(_spelled, unlike))
    return found


def _stand_out(codes: Floats, repeated: Bools, others: Floats) -> Bools:
    least, most = others.min(), others.max()
    distance = np.maximum(least - codes, codes - most)
    # Real data has spikes, and they mostly point up.
    ranges = np.where(repeated, 1, np.where(codes < 0, 2, 10))
    is_far = distance > np.maximum(ranges * (most - least), abs(codes) / 2)
    are_prices = np.mean([_spelled(value).endswith("9") for value in others[:50].tolist()]) > 0.8
    return np.where(codes < 0, is_far | (least >= 0), is_far & ~(are_prices & (codes < 1e4)))


def _spelled(value: float) -> str:
    """As `--na` takes it: a 32-bit -99.9 is still -99.9."""
    is_short = abs(value) < 1e6 and float(np.float32(value)) == value
    return str(np.float32(value) if is_short else value).removesuffix(".0")
