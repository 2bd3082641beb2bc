"""Numbers such as -999, which stand for a gap in many data sets and would pass for values."""

import numpy as np

from codep_cli.arrays import Floats

_NINES = (99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999)
_FILLS = (1e20, 9.96921e36, 9.969209968386869e36)  # of CMIP and of netCDF
_CODES = np.array([-99, *(sign * code for code in _NINES + _FILLS for sign in (1, -1))])
_FEWEST_OTHERS = 3
_FAR_IF_ALONE = 10  # times the range of the others; a code that repeats need only be once as far


def gap_codes(values: Floats) -> dict[int, str]:
    """For each of these series × rows that has one, such a number far outside its other values."""
    found = {}
    for extreme in (np.fmax, np.fmin):
        ends = extreme.reduce(values, axis=1)
        for series in np.flatnonzero(np.isin(ends, _CODES)).tolist():
            own, code = values[series], float(ends[series])
            others = own[(own != code) & ~np.isnan(own)]
            if len(others) >= _FEWEST_OTHERS:
                far = 1 if np.count_nonzero(own == code) > 1 else _FAR_IF_ALONE
                if abs(code - extreme.reduce(others)) > far * np.ptp(others):
                    found[series] = repr(code).removesuffix(".0")
    return found
