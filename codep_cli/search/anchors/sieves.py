"""Finds which leaders of a right side of two can have a partner, without scanning their rows.

The side {b, d} passes only if value[b, d] + term[b] + term[d] is within a limit, where the values
are the same for every anchor. So they are rounded down to steps once. Among many series, only the
least value of each block of similar ones is kept, and few blocks pass.

See "Sieve" in docs/theory.md.
"""

import math
import threading
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Floats32, Ints, Ints32
from codep_cli.jit import inlined, scan_kernel
from codep_cli.runtime.blocks import run_blocks, spans
from codep_cli.runtime.paging import LEAST_ROOM, bands, fetch_rows, is_paged
from codep_cli.search.anchors.forms import Geometry, square_and_length
from codep_cli.search.anchors.scanning import Marks, first_change, list_marked, new_marks
from codep_cli.search.anchors.spaces import Space, Spaces
from codep_cli.search.anchors.steps import (
    STEP_ROUNDING,
    Steps,
    least_of,
    may_sum_within,
    new_values,
    padded,
    round_down,
    sum_of_steps,
)

BLOCKS_FROM = 12_000  # series; among fewer, each is a block of its own if memory allows
_BLOCK = 8  # series

_FEWEST_LEADERS = 3  # of an anchor; fewer are scanned in less time than its row takes to round
ANCHORS = 32  # that take turns on a band of the steps while it is in the cache
_BAND_BYTES = 1 << 18
_SHORT = 96  # rows, whose product takes less time than a look-up in main memory

_LEAN = 0.5  # of the offsets, more: the terms vary twice as much with a series as its values do
_MOST_LOOKS = 0.002  # for each leader, as a share of the series; more cost more than blocks save
_REMAKING = threading.Lock()

_SAMPLE = 48  # series whose values set the offsets and the step
_STEPS_BELOW_MEDIAN = 200  # that a sum of a value and a term usually spans
_ROUNDING = 1e-6  # of the float32 sums that make a value or a term, as a share of their parts


class SieveTable(NamedTuple):
    """The values of all pairs, less an offset for each partner, in steps above each row's least."""

    geometry: int
    steps: Steps  # series × blocks
    least: Floats
    per_step: float
    offsets: Floats32
    errors: Floats32  # a product is off by at most the sum of its two series'
    blocks: Ints32  # the series in each; the number of series pads the last


class _Anchors(NamedTuple):
    """One thread's room for the anchors that are sifted together, with a row for each."""

    terms: Floats32  # with the offsets
    steps: Steps
    least: Floats
    limits: Floats
    leaders: Ints32  # the series to try, rising
    runs: Ints  # the first and the end of its prefixes, then of its leaders still to try
    paired: Steps  # 1 for a series that may be in a side that passes
    coarse: Floats32
    partners: Ints32


def sieve_table(spaces: Spaces, geometry: Geometry) -> SieveTable | None:
    """Made once for these series, if it fits in memory."""
    widths = (_BLOCK,) if len(spaces.vectors) >= BLOCKS_FROM else (1, _BLOCK)
    for width in widths:
        spaces.sieve_table = spaces.sieve_table or _new_table(spaces, geometry, width)
    return spaces.sieve_table


def _new_table(spaces: Spaces, geometry: int, width: int) -> SieveTable | None:
    pairs, resources, count = spaces.plain.pairs, spaces.resources, len(spaces.vectors)
    if (
        resources.spare()
        < 2 * count * padded(count // width) + is_paged(pairs) * LEAST_ROOM / width
    ):
        return None
    order = spaces.similar_together(width) if width > 1 else np.arange(count)
    blocks = np.r_[order, np.full(-count % width, count)].astype(np.int32).reshape(-1, width)
    steps, errors = np.empty((count, padded(len(blocks))), np.uint8), spaces.product_errors()
    offsets, per_step = _offsets_and_step(spaces.plain, geometry)
    table = SieveTable(int(geometry), steps, np.empty(count), per_step, offsets, errors, blocks)

    def fill(rows: slice) -> None:
        room = new_values(count + 1), new_values(len(blocks))
        _fill_steps(table, pairs, rows.start, rows.stop, *room)

    for band in bands(pairs):
        parts = spans(band.stop - band.start, 1 + 2_000_000 // count)
        rows = [slice(band.start + part.start, band.start + part.stop) for part in parts]
        run_blocks(fill, rows, resources.threads)
    return table


def _offsets_and_step(plain: Space, geometry: int) -> tuple[Floats32, float]:
    """Any keep it exact. These make a row's values about alike, so that steps can be fine."""
    sample = np.linspace(0, len(plain.pairs) - 1, _SAMPLE).astype(np.int64)
    fetch_rows(plain.pairs, sample)
    products = plain.pairs[sample]
    products = np.where(products == products, products, np.fmax.reduce(products, None, initial=0))
    is_cone = geometry == Geometry.CONE
    values = np.sqrt(np.maximum(2 + 2 * products, 0)) if is_cone else 2 * products
    values -= values[:, :: 1 + len(values.T) // 64].mean(axis=1, keepdims=True)
    offsets, lowest = values.mean(axis=0), values.min(axis=0)
    # A series that is unlike all others would be the least of every row, and leave no room.
    offsets -= 3 * np.maximum(offsets - lowest - 3 * np.median(offsets - lowest), 0)
    offsets += _LEAN * values.mean(axis=0)
    terms = offsets + (-products if is_cone else plain.squares - 4 * products)
    stride = 1 + len(offsets) // 200
    ranges = sum(
        np.median(x[:, ::stride], axis=1) - x.min(axis=1) for x in (values - offsets, terms)
    )
    usual = float(np.sort(ranges)[_SAMPLE * 3 // 4])
    return offsets, _STEPS_BELOW_MEDIAN / min(max(usual, 1e-20), 1e20)


@inlined
def _value(geometry: int, product: np.float32) -> np.float32:
    """For a cone the span, |b + d|."""
    twice = product + product
    if geometry != Geometry.CONE:
        return twice
    square = np.float32(2) + twice
    return np.sqrt(np.float32(0) if square < 0 else square)


@scan_kernel
def _fill_steps(
    table: SieveTable, pairs: Floats32, start: int, stop: int, values: Floats32, coarse: Floats32
) -> None:
    errors, offsets = table.errors, table.offsets
    for b in range(start, stop):
        row, own = pairs[b], errors[b]
        for d in range(len(row)):
            values[d] = _value(table.geometry, row[d] - (own + errors[d])) - offsets[d]
        table.least[b] = _round_blocks(table, values, coarse, table.steps[b])


@inlined
def _round_blocks(table: SieveTable, values: Floats32, coarse: Floats32, steps: Steps) -> float:
    """The least of each block's values, in steps above the least of all, which is returned."""
    n_blocks, width = table.blocks.shape
    for block in range(n_blocks if width > 1 else 0):
        low = np.float32(np.inf)
        for place in range(_BLOCK):
            value = values[np.uint32(table.blocks[block, place])]
            low = value if value < low else low
        coarse[block] = low
    own = coarse if width > 1 else values
    least = least_of(own)
    round_down(own, least, table.per_step, steps)
    return least


def may_have_partners(spaces: Spaces, prefixes: Ints32, reach: float) -> Bools:
    """Which prefixes, each a left side and one leader, some last member may complete."""
    table: SieveTable = spaces.sieve_table
    (count, n_rows), width = spaces.vectors.shape, table.steps.shape[1]
    room = _Anchors(
        np.full((ANCHORS, padded(count + 1)), np.nan, np.float32),
        np.empty((ANCHORS, width), np.uint8),
        np.empty(ANCHORS),
        np.empty(ANCHORS),
        np.empty((ANCHORS, count + 1), np.int32),
        np.empty((ANCHORS, 4), np.int64),
        np.empty((ANCHORS, count), np.uint8),
        new_values(len(table.blocks)),
        np.empty(table.blocks.size + 1, np.int32),
    )
    recomputes = n_rows <= _SHORT or is_paged(spaces.plain.pairs)
    vectors, found = spaces.vectors[: count * recomputes], np.ones(len(prefixes), bool)
    if is_paged(spaces.plain.pairs):
        fetch_rows(spaces.plain.pairs, prefixes[np.diff(prefixes[:, -2], prepend=-1) != 0, :-1])
    looks = _sift(spaces.plain, vectors, table, prefixes, reach, room, new_marks(width), found)
    if looks > _MOST_LOOKS * count * len(prefixes) and len(prefixes) > count // 8:
        with _REMAKING:  # as among random walks, where many blocks pass
            if spaces.sieve_table is table:
                spaces.sieve_table = _new_table(spaces, table.geometry, 1) or table
    return found


@scan_kernel
def _sift(
    plain: Space,
    vectors: Floats,
    table: SieveTable,
    prefixes: Ints32,
    reach: float,
    room: _Anchors,
    marks: Marks,
    found: Bools,
) -> int:
    """An anchor's prefixes come together, and by rising leader. Returns the products looked up."""
    n_left, stop, looks, runs = prefixes.shape[1] - 1, 0, 0, room.runs
    by_blocks, height = table.blocks.shape[1] > 1, 1 + _BAND_BYTES // table.steps.shape[1]
    while stop < len(prefixes):
        n_runs = 0
        while stop < len(prefixes) and n_runs < ANCHORS:
            start, stop = stop, stop + 1
            while stop < len(prefixes) and first_change(prefixes, stop) >= n_left:
                stop += 1
            runs[n_runs, 0], runs[n_runs, 1], runs[n_runs, 2] = start, stop, 0
            if stop - start >= _FEWEST_LEADERS:
                n_runs += _prepare(plain, table, prefixes[start:stop], reach, room, n_runs)
        for end in range(height, len(table.steps) + height, height):
            for run in range(n_runs):
                at, own, terms = runs[run, 2], room.steps[run], room.terms[run]
                by_terms = runs[run, 3] < runs[run, 1] - runs[run, 0]
                while at < runs[run, 3] and room.leaders[run, at] < end:
                    b, at = room.leaders[run, at], at + 1
                    limit = room.limits[run] - _own_term(table, terms, b)
                    steps = (limit - room.least[run] - table.least[b]) * table.per_step
                    if not by_blocks:
                        room.paired[run, b] = may_sum_within(own, table.steps[b], steps)
                        continue
                    lowest = float(terms[b]) if by_terms else -np.inf
                    floor = (lowest - room.least[run]) * table.per_step - STEP_ROUNDING
                    if _mark_blocks(own, table.steps[b], floor, steps, marks):
                        count = _list_partners(table, b, terms, lowest, limit, marks, room.partners)
                        partners, paired = room.partners[:count], room.paired[run]
                        looks += count
                        _pair(plain.pairs, vectors, table, b, terms, limit, partners, paired)
                runs[run, 2] = at
        for run in range(n_runs):
            for at in range(runs[run, 0], runs[run, 1]):
                found[at] = room.paired[run, np.uint32(prefixes[at, n_left])] != 0
    return looks


@inlined
def _prepare(
    plain: Space, table: SieveTable, prefixes: Ints32, reach: float, room: _Anchors, run: int
) -> bool:
    """Fill one anchor's rows. False if it rules nothing out."""
    terms, leaders, paired = room.terms[run], room.leaders[run], room.paired[run]
    room.limits[run] = limit = _fill_terms(plain, table, prefixes[0, :-1], reach, terms)
    if not math.isfinite(limit):
        return False
    room.least[run], count = (
        _round_blocks(table, terms, room.coarse, room.steps[run]),
        len(prefixes),
    )
    if table.blocks.shape[1] > 1:
        # Of a side that passes, the member with the lesser term passes with that term twice.
        count = 0
        for b in range(len(paired)):
            leaders[np.uint32(count)], paired[b] = b, 0
            count += table.least[b] + terms[b] + _own_term(table, terms, b) <= limit
    if count >= len(prefixes):
        count = len(prefixes)
        for at in range(count):
            leaders[at] = prefixes[at, -1]
    room.runs[run, 3] = count
    return True


@inlined
def _own_term(table: SieveTable, terms: Floats32, b: int) -> float:
    """Without its offset, and lowered by what offsets have cost its row in rounding."""
    return np.float64(terms[b]) - table.offsets[b] - 2 * _ROUNDING * abs(table.offsets[b])


@inlined
def _fill_terms(
    plain: Space, table: SieveTable, left: Ints32, reach: float, terms: Floats32
) -> float:
    """Each series' term with its offset, rounded down. Returns the limit; NaN if all may pass."""
    square, count, errors = square_and_length(plain, left)[0], len(left), table.errors
    blur = 0.0
    for member in left:
        blur += errors[member]
    square -= 2 * count * blur
    if table.geometry == Geometry.CONE:
        weight = 1 / math.sqrt((1 - reach) * square) if square > 0 and reach < 1 else np.nan
        own, limit = 0.0, 2 * _ROUNDING * (1 + count * weight)
    else:
        means = table.geometry == Geometry.BALL_OF_MEANS
        ratio = 2 / count if means else 1.0
        weight, own = 2 * ratio, 1.0
        limit = reach * (4 if means else 1) * (1 + _ROUNDING) - ratio * ratio * square
    f, scale = np.float32, np.float32(weight)
    per_error, per_square = f(weight * count + 2 * own), f(own)
    for d in range(len(errors)):
        offset = table.offsets[d] - f(_ROUNDING) * abs(table.offsets[d])
        terms[d] = offset + per_square * plain.squares[d] - per_error * errors[d]
    for member in left:
        row = plain.pairs[member]
        for d in range(len(row)):
            terms[d] -= scale * row[d]
    return limit + 2 * weight * blur


@inlined
def _mark_blocks(one: Steps, other: Steps, floor: float, limit: float, marks: Marks) -> bool:
    """No partner counts as fewer steps than `floor`."""
    flags, marked = marks.flags, False
    if limit + STEP_ROUNDING >= 0:
        most, least = np.uint8(min(limit + STEP_ROUNDING, 255)), np.uint8(min(max(floor, 0), 255))
        for block in range(len(one)):
            flags[block] = passes = bool(sum_of_steps(max(one[block], least), other[block]) <= most)
            marked |= passes
    return marked


@inlined
def _list_partners(
    table: SieveTable,
    b: int,
    terms: Floats32,
    lowest: float,
    limit: float,
    marks: Marks,
    partners: Ints32,
) -> int:
    """The series in the marked blocks that their own terms leave possible."""
    spare, step, count = limit - table.least[b], 1 / table.per_step, 0
    for at in range(list_marked(marks)):
        block = np.uint32(marks.series[at])
        if block < len(table.blocks):
            most = spare - (table.steps[b, block] - STEP_ROUNDING) * step
            for place in range(_BLOCK):  # without a branch, which would often be mispredicted
                partners[np.uint32(count)] = d = table.blocks[block, place]
                count += (lowest <= terms[np.uint32(d)]) & (terms[np.uint32(d)] <= most)
    return count


@inlined(fastmath={"reassoc", "contract"})
def _product(vectors: Floats, b: int, d: int) -> np.float32:
    total = 0.0
    for row in range(vectors.shape[1]):
        total += vectors[b, row] * vectors[d, row]
    return np.float32(total)


@inlined
def _pair(
    pairs: Floats32,
    vectors: Floats,
    table: SieveTable,
    b: int,
    terms: Floats32,
    limit: float,
    partners: Ints32,
    paired: Steps,
) -> None:
    """Mark both members of each side that passes. With `vectors`, products are computed afresh."""
    for at in range(len(partners)):
        d = partners[at]
        product = _product(vectors, b, d) if len(vectors) else pairs[b, d]
        value = _value(table.geometry, product - (table.errors[b] + table.errors[d]))
        if np.float64(value) - table.offsets[d] + terms[d] <= limit:
            paired[b] = paired[d] = 1
