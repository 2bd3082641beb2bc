"""Runs kernels interpreted as well as compiled, and compares all that they leave behind.

`pytest -p tests.jit.both_ways` does so throughout any tests, for as many calls as are quick.
"""

import inspect
import threading
from collections import Counter

import numpy as np

from codep_cli.jit import interpreting
from codep_cli.jit.kernels import Kernel

# Only one way needs the first. The others have float32 sums, which the margins allow to be fused.
_SCRATCH = {"_entropies(tallies)", "_extend(scratch)", "extend(table)"}
_one_at_a_time = threading.Lock()


class BothWays:
    """Stands in for `Kernel.__call__`."""

    def __init__(self, steps_per_kernel):
        self.compared, self._spent, self._most = set(), Counter(), steps_per_kernel

    def __get__(self, kernel, _):
        return lambda *arguments: self._call(kernel, arguments)

    def _call(self, kernel, arguments):
        arrays = list(interpreting._arrays_in(arguments))
        is_small = sum(own.nbytes for own in arrays) <= interpreting._MOST_BYTES
        if not (kernel.interpretable and is_small and self._spent[kernel] < self._most):
            return kernel.compiled(*arguments)
        # Both start from one copy, as other threads may be writing to the arrays.
        drafts = interpreting.Drafts(arrays)
        ours = drafts.in_place_of(arguments)
        theirs = interpreting.Drafts(list(interpreting._arrays_in(ours))).in_place_of(ours)
        expected = kernel.compiled(*theirs)
        try:
            with _one_at_a_time:
                interpreting._budget.spent = 0
                try:
                    result = interpreting.attempt(kernel.interpreted, ours, self._most // 4)
                finally:
                    self._spent[kernel] += min(interpreting._budget.spent, self._most // 4)
        except interpreting.GivenUp:
            return kernel.compiled(*arguments)
        np.testing.assert_equal(result, expected, kernel.__name__)
        for name, *given in zip(inspect.signature(kernel).parameters, ours, theirs, strict=True):
            place = f"{kernel.__name__}({name})"
            for own, other in zip(*map(interpreting._arrays_in, given), strict=True):
                if place not in _SCRATCH and not np.array_equal(own, other, equal_nan=True):
                    np.testing.assert_array_equal(own, other, place)
        self.compared.add(kernel)
        drafts.commit()
        return expected


def pytest_configure():
    Kernel.__call__ = BothWays(4_000_000)
