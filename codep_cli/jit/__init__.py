"""Kernels: hot loops that Numba compiles, unless a job is too small to be worth it."""

from codep_cli.jit.clock import loading_seconds, working_seconds
from codep_cli.jit.interpreting import expect_table
from codep_cli.jit.kernels import inlined, intrinsic, kernel, scan_kernel
from codep_cli.jit.scalars import leading_zeros, squared, trailing_zeros
from codep_cli.jit.sums import dot, only_if, summed

__all__ = [
    "dot",
    "expect_table",
    "inlined",
    "intrinsic",
    "kernel",
    "leading_zeros",
    "loading_seconds",
    "only_if",
    "scan_kernel",
    "squared",
    "summed",
    "trailing_zeros",
    "working_seconds",
]
