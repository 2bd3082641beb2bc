"""`--missing`: turns series with gaps and different calendars into one complete block of rows."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from codep_cli.arrays import Bools, Ints
from codep_cli.errors import DataError, UsageError, choose, require_at_least
from codep_cli.messages import counted, first_few
from codep_cli.series.row_sets import LONGEST_STEP, count_rows, same_rows
from codep_cli.series.standardise import series_blocks
from codep_cli.series.table import Omission, SeriesTable
from codep_cli.series.transforms import Transform, look_back, transformed

_SHORT_BY = 0.05  # of the rows; a series that lacks more at either end is short
_FEWEST_CLOSURES = 3  # runs of gaps, that make a calendar and not an accident
_MOST_CALENDARS = 4  # more are sensors that take turns, which would leave no row
_LEAST_INPUT = 0.05  # of the series, for an input's own gaps to count as its calendar
_LARGE_GROUP = 0.25  # of the series
_LONGEST_HOLIDAY, _MOST_HOLIDAYS = 10, 0.15  # rows in a run; and all, as a share of the rows

Closure = tuple[Bools, str]  # rows to leave out, and why

POLICIES = ("auto", "drop-rows", "drop-series", "ffill", "error")
LONGEST_CARRY = 5  # gaps in a row that `auto` bridges
FEWEST_ROWS = 3  # on two rows, every correlation is 1 or −1


def closed_rows(table: SeriesTable, present: Bools) -> Iterator[Closure]:
    """The rows that are not on every calendar. No row comes twice.

    Rows go only where that keeps more than it costs. A series that is short or patchy decides
    nothing, and is left with its gaps.
    """
    kept = 2 * np.count_nonzero(present, axis=0) >= table.n_series
    yield ~kept, "most series have a gap"
    for _ in range(_MOST_CALENDARS):
        if not kept.any() or (group := _recurring(present[:, kept])) is None:
            break
        closed = kept & (2 * np.count_nonzero(present[group], axis=0) <= len(group))
        kept &= ~closed
        yield closed, f"not on the calendar of {_owners(table, group)}"
    if not kept.any():
        return
    live, n_rows = ~is_short(present[:, kept]), np.count_nonzero(kept)
    before, costs = kept.copy(), []
    for group, closed in _holidays(table, present, kept.copy(), live):
        closed &= kept
        cost = int(np.count_nonzero(closed))
        if 0 < cost * np.count_nonzero(live) <= n_rows * len(group):
            kept &= ~closed
            costs.append((cost, _owners(table, group)))
    told = [f"{cost:,} not in {owners}" for cost, owners in sorted(costs, reverse=True)]
    yield before & ~kept, first_few(told)


def is_short(present: Bools, allowed: Ints | int = 0) -> Bools:
    """Which series start late or end early, by more than a little and than `allowed` rows."""
    lacking = np.maximum(present.argmax(axis=1), present[:, ::-1].argmax(axis=1))
    return (lacking > np.maximum(_SHORT_BY * present.shape[1], allowed)) | ~present.any(axis=1)


def largest_block(present: Bools) -> tuple[Ints, Bools]:
    """Two or more series and the rows that they share, with about as many cells as can be had.

    Series are taken in the order of how much they overlap with all others.
    """
    crowd = np.count_nonzero(present, axis=0)
    order = np.argsort([-crowd[own].sum() for own in present], kind="stable")
    shared = np.logical_and.accumulate(present[order])
    last = 1 + int(np.argmax((count_rows(shared) * np.arange(1, len(order) + 1))[1:]))
    return np.sort(order[: last + 1]), shared[last]


def inputs_of(table: SeriesTable, series: Ints) -> list[str]:
    """Those that the series came from; none if there was but one."""
    labels = dict.fromkeys(table.inputs[table.names[i]] for i in series if table.inputs)
    short = list(map(os.path.basename, labels))
    return short if len(set(short)) == len(short) else list(labels)


def _owners(table: SeriesTable, series: Ints) -> str:
    return first_few(inputs_of(table, series) or [table.names[i] for i in series], 3)


def _recurring(present: Bools) -> Ints | None:
    """Some series whose gaps come at fixed intervals, as weekends and nights do."""
    starts, counts = present[:, 1:] < present[:, :-1], count_rows(present)
    n_runs = count_rows(starts)
    # One that seldom has two rows running is sampled more coarsely, and follows no calendar.
    suspects = np.flatnonzero((n_runs >= _FEWEST_CLOSURES) & (2 * n_runs <= counts))
    patterns = same_rows(present[suspects])
    found = [at for at in np.unique(patterns) if _recurs(present[suspects[at]])]
    group = suspects[np.isin(patterns, found)]
    if not len(group):
        return None
    gaps = ~present[group[counts[group].argmax()]]
    return group[2 * count_rows(gaps & ~present[group]) > np.count_nonzero(gaps)]


def _recurs(present: Bools) -> bool:
    edges = np.flatnonzero(present[1:] != present[:-1])[int(not present[0]) :]
    intervals = np.bincount(np.diff(edges[::2]))
    longest = int((edges[1::2] - edges[:-1:2]).max())
    is_regular = intervals.argmax() * (intervals.max() + 1) >= len(present) / 2
    is_usual = 2 * intervals.max() > intervals.sum()
    return bool(is_regular and is_usual and not is_short(present[None], longest)[0])


def _holidays(
    table: SeriesTable, present: Bools, kept: Bools, live: Bools
) -> list[tuple[Ints, Bools]]:
    """Groups of series, each with the rows that it lacks and that might go for its sake.

    A small group loses only short closures within its span: for more, it is itself left out or
    filled. So are lone series, if their stray gaps come to more than holidays would.
    """
    found, rows = [], np.flatnonzero(kept)
    for group in _groups(table, present[:, kept], live):
        lacking = np.asarray(~present[group][:, kept].any(axis=0))
        if len(group) < _LARGE_GROUP * np.count_nonzero(live):
            edges = np.flatnonzero(np.diff(lacking, prepend=False, append=False)).reshape(-1, 2)
            for start, stop in edges:
                lacking[start:stop] = (
                    start and stop < len(rows) and stop - start <= _LONGEST_HOLIDAY
                )
        found.append((group, np.isin(np.arange(len(kept)), rows[lacking])))
    strays = np.any([closed for group, closed in found if len(group) == 1], axis=0)
    are_holidays = np.count_nonzero(strays) <= _MOST_HOLIDAYS * len(rows)
    return [each for each in found if are_holidays or len(each[0]) > 1 or live.sum() == 2]


def _groups(table: SeriesTable, present: Bools, live: Bools) -> Iterator[Ints]:
    """Series that may share a calendar of holidays: those of one input, or with the same gaps."""
    members: dict[str, list[int]] = {}
    for series in compress(range(table.n_series), live) if table.inputs else ():
        members.setdefault(table.inputs[table.names[series]], []).append(series)
    least = _LEAST_INPUT * np.count_nonzero(live)
    yield from (np.array(group) for group in members.values() if len(group) >= least)
    n_runs = count_rows(present[:, 1:] < present[:, :-1])
    broken = np.flatnonzero(live & (n_runs >= _FEWEST_CLOSURES))
    patterns = same_rows(present[broken])
    for pattern in np.flatnonzero(np.bincount(patterns) > 1):
        yield broken[patterns == pattern]


@dataclass(frozen=True)
class Preparation:
    """How to get from the series as read to the block that is searched."""

    transforms: Sequence[Transform] = ()
    missing: str = "auto"
    n_vectors: int | None = None
    n_dimensions: int | None = None
    partition: int = 0
    keeps_gaps: bool = False  # whether series that still have gaps stay, for some of their rows
    bridges: bool = True  # whether `auto` then fills short gaps for a transform over time

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", choose("--missing", self.missing, POLICIES))
        require_at_least("--n-vectors", self.n_vectors, 2)
        require_at_least("--n-dimensions", self.n_dimensions, FEWEST_ROWS)
        require_at_least("--partition", self.partition, 0)
        if self.partition and self.n_dimensions is None:
            raise UsageError("--partition needs --n-dimensions, the number of rows in each block.")


def block_of(table: SeriesTable, how: Preparation) -> SeriesTable:
    """Fill, transform over time, drop gaps, and cut out the block."""
    block = _without_gaps(table, how)
    if block.n_series < 2 or block.n_rows < FEWEST_ROWS:
        raise DataError(_too_little(table, block, how))
    if how.n_vectors and how.n_vectors < block.n_series:
        block = block.take_series(np.arange(how.n_vectors))
    if how.n_dimensions:
        start = how.partition * how.n_dimensions
        if how.partition and start + how.n_dimensions > block.n_rows:
            raise DataError(
                f"{table.source}: --partition {how.partition} is past the end. Partitions count "
                f"from 0, and {block.n_rows:,} rows make {block.n_rows // how.n_dimensions} "
                f"of {how.n_dimensions:,}."
            )
        block = block.take_rows(slice(start, start + how.n_dimensions))
    return block


def _without_gaps(table: SeriesTable, how: Preparation) -> SeriesTable:
    transforms, policy = how.transforms, how.missing
    gaps = np.isnan(table.values)
    if not gaps.any():
        return transformed(table, transforms, over_time=True)
    if policy == "error":
        series, row = np.unravel_index(gaps.argmax(), gaps.shape)
        raise DataError(
            f"{table.source}: {table.names[series]!r} has a gap at row "
            f"{table.row_label(int(row))}, and --missing is error. Use --missing auto to go on"
            + (", or --join inner." if table.inputs else ".")
        )
    empty = np.asarray(gaps.all(axis=1))
    table, present = table.without_series(empty, "no values"), ~gaps[~empty]
    if policy == "drop-rows":
        table = _on_open_rows(table, closed_rows(table, present), transforms, carries=False)
        return table.without_rows(np.asarray(np.isnan(table.values).any(axis=0)), "gaps")
    if policy == "drop-series":
        table = transformed(table, transforms, over_time=True)
    elif policy == "ffill":
        table = transformed(_carried(table, table.n_rows), transforms, over_time=True)
        lacking = 2 * np.isnan(table.values).sum(axis=0) > table.n_series
        table = table.without_rows(lacking, "most series have a gap")
    elif how.keeps_gaps:
        closures = closed_rows(table, _or_outside(present))
        carries = how.bridges and look_back(transforms) > 0
        table = _on_open_rows(table, closures, transforms, carries=carries, wholly=False)
    else:
        return _automatic(table, present, transforms)
    return table if how.keeps_gaps else _without_broken_series(table)


def _or_outside(present: Bools) -> Bools:
    """A series has no say on the rows long before it starts or after it ends."""
    rows, counted_as = np.arange(present.shape[1]), present.copy()
    for order in (slice(None), slice(None, None, -1)):
        lacking = present[:, order].argmax(axis=1, keepdims=True)
        counted_as[:, order] |= (rows < lacking) & (lacking > LONGEST_CARRY)
    return counted_as & present.any(axis=0)


def _automatic(table: SeriesTable, present: Bools, transforms: Sequence[Transform]) -> SeriesTable:
    """The rows of the shared calendar, unless following the majority there loses most cells."""
    closures, carries = closed_rows(table, present), look_back(transforms) > 0
    block = _without_broken_series(_on_open_rows(table, closures, transforms, carries=carries))
    cells = block.values.size if block.n_series >= 2 and block.n_rows >= FEWEST_ROWS else 0
    if table.n_series < 2 or 2 * cells >= np.count_nonzero(present):
        return block
    series, rows = largest_block(present)
    if len(series) * (np.count_nonzero(rows) - look_back(transforms)) <= 2 * cells:
        return block
    others = ~np.isin(np.arange(table.n_series), series)
    table = table.without_series(others, "too few rows in common" + _from_inputs(table, others))
    closure = (
        ~rows,
        "not in all of " + first_few(inputs_of(table, np.arange(len(series))) or table.names, 3),
    )
    return _on_open_rows(table, [closure], transforms, carries=False)


def _on_open_rows(
    table: SeriesTable,
    closures: Iterable[Closure],
    transforms: Sequence[Transform],
    *,
    carries: bool,
    wholly: bool = True,
) -> SeriesTable:
    """Transform over time on the rows that stay, leaving out steps as a pair of series would."""
    rows = np.arange(table.n_rows)
    for closed, reason in list(closures):
        table, rows = table.without_rows(closed[rows], reason), rows[~closed[rows]]
    if table.n_rows <= look_back(transforms):
        return table.take_rows(slice(0))
    if carries:
        table = _carried(table, LONGEST_CARRY, wholly=wholly)
    steps = np.diff(rows)
    ends = 1 + np.flatnonzero(steps > LONGEST_STEP * np.median(steps)) if len(steps) else steps
    if not len(ends) or not look_back(transforms):
        return transformed(table, transforms, over_time=True)
    # A row of gaps in each long step keeps any result from spanning it.
    table = table.take_rows(np.insert(np.arange(table.n_rows), ends, ends))
    table.values[:, ends + np.arange(len(ends))] = np.nan
    table = transformed(table, transforms, over_time=True)
    table = table.take_rows(np.insert(np.ones(len(rows), np.bool_), ends, False)[-table.n_rows :])
    return table.without_rows(np.asarray(np.isnan(table.values).all(axis=0)), "after a long gap")


def _without_broken_series(table: SeriesTable) -> SeriesTable:
    """Those with a gap go, and the reason names their inputs."""
    if not table.n_rows:
        return table
    present = ~np.isnan(table.values)
    broken, short = np.asarray(~present.all(axis=1)), is_short(present)
    table = table.without_series(short, "starts late or ends early" + _from_inputs(table, short))
    return table.without_series(broken[~short], "gaps" + _from_inputs(table, broken[~short]))


def _from_inputs(table: SeriesTable, series: Bools) -> str:
    inputs = inputs_of(table, np.flatnonzero(series))
    return f", in {first_few(inputs, 3)}" if inputs else ""


def _carried(table: SeriesTable, longest: int, *, wholly: bool = False) -> SeriesTable:
    """Carry the last value across each run of at most `longest` gaps. Longer runs stay whole.

    With `wholly`, only in series that then have no gap, and of which less than half is made up.
    """
    values, filled, count = table.values.copy(), np.zeros(table.n_series, bool), 0
    for part in series_blocks(values):
        cells = values[part].reshape(-1)
        gaps = np.flatnonzero(np.isnan(cells))
        runs = np.flatnonzero((np.diff(gaps, prepend=-2) > 1) | (gaps % table.n_rows == 0))
        starts, lengths = gaps[runs], np.diff(runs, append=len(gaps))
        owners = starts // table.n_rows
        short = (starts % table.n_rows > 0) & (lengths <= longest)
        if wholly:
            short &= (
                2 * np.bincount(owners, np.where(short, lengths, np.inf))[owners] < table.n_rows
            )
        cells[gaps[short.repeat(lengths)]] = cells[starts[short] - 1].repeat(lengths[short])
        filled[part][owners[short]] = True
        count += int(lengths[short].sum())
    reason = f"{counted(count, 'cell')} in all, each with the value before it"
    omission = Omission("filled", list(compress(table.names, filled)), reason)
    return table.with_values(values).noting(omission)


def _too_little(table: SeriesTable, block: SeriesTable, how: Preparation) -> str:
    def size(kept: SeriesTable) -> str:
        return f"{counted(kept.n_series, 'series')} by {counted(kept.n_rows, 'row')}"

    need = f"{table.source}: a search needs at least 2 series by {FEWEST_ROWS} rows"
    if not np.isnan(table.values).any():
        return f"{need}, and there are {size(block)}."
    others = [
        f"{policy} would keep {size(_without_gaps(table, replace(how, missing=policy)))}"
        for policy in POLICIES
        if policy not in (how.missing, "error")
    ]
    kept = f"--missing {how.missing} keeps {size(block)}; {'; '.join(others)}"
    return f"{need}, and {kept}.{table.resampling_advice()}"
