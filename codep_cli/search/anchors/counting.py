"""Count one bin in many series at once, and turn the counts into entropy."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from codep_cli.arrays import Floats32, Ints32
from codep_cli.jit import inlined

LANES = 128  # series side by side, a byte each
_ROWS_PER_BYTE = 255

_LOG_2 = np.float32(np.log(2))
# ln(1 + x) / x from 0 to 1, highest power first.
_LOG = tuple(
    np.polynomial.Chebyshev.interpolate(lambda x: np.log1p(x) / x, 6, [0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)


@inlined(fastmath={"contract"})
def sum_c_log_c(
    tile: NDArray[np.uint8], rows: Ints32, bins: int, counts: Ints32, totals: Floats32
) -> None:
    """For each lane of the tile, Σ c·ln c over the counts of its bins in these rows."""
    for lane in range(LANES):
        totals[lane] = 0
    for code in range(bins):
        for start in range(0, len(rows), _ROWS_PER_BYTE):
            _count_code(tile, rows[start : start + _ROWS_PER_BYTE], code, counts, start > 0)
        for lane in range(LANES):
            totals[lane] += c_log_c(counts[lane])


@inlined(fastmath={"contract"})
def c_log_c(count: int) -> np.float32:
    """To within 4e-6 × count, by arithmetic that vectorises where a table's look-ups do not."""
    value = np.float32(count)
    bits = np.float32(value).view(np.int32)
    exponent = np.float32(np.int32((bits >> 23) - 127))
    x = np.int32((bits & 0x7FFFFF) | 0x3F800000).view(np.float32) - np.float32(1)
    series = _LOG[0]
    for coefficient in _LOG[1:]:
        series = series * x + coefficient
    return value * (series * x + exponent * _LOG_2)


@intrinsic  # type: ignore[untyped-decorator]
def _count_code(typing: Any, tile: Any, rows: Any, code: Any, counts: Any, adds: Any) -> Any:
    """`counts = (counts if adds else 0) + (tile[rows] == code).sum(axis=0)`, for up to 255 rows.

    Spelled in vector instructions, since LLVM would keep the running bytes in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        codes, picked, totals = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 3)
        )
        narrow, wide = (ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 32))
        wanted = builder.insert_element(narrow(None), arguments[2], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(wanted, wanted, wide(None))
        running = cgutils.alloca_once_value(builder, narrow(None))
        lines = builder.bitcast(codes.data, narrow.as_pointer())
        with cgutils.for_range(builder, picked.nitems) as loop:
            row = builder.load(builder.gep(picked.data, [loop.index]))
            line = builder.load(builder.gep(lines, [row]), align=1)
            equal = builder.zext(builder.icmp_unsigned("==", line, wanted), narrow)
            builder.store(builder.add(builder.load(running), equal), running)
        target = builder.bitcast(totals.data, wide.as_pointer())
        found = builder.zext(builder.load(running), wide)
        with builder.if_else(arguments[4]) as (adding, starting):
            with adding:
                builder.store(builder.add(builder.load(target, align=4), found), target, align=4)
            with starting:
                builder.store(found, target, align=4)

    if not all(array.layout == "C" for array in (tile, rows, counts)):
        return None
    return types.void(tile, rows, types.uint8, counts, types.boolean), generate
