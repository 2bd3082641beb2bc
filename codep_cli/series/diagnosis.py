"""Shapes of data that make correlations mislead: trends, shared cycles and single huge rows."""

from collections.abc import Callable, Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats
from codep_cli.jit import only_if, scan_kernel, summed
from codep_cli.messages import counted, first_few, note, warn
from codep_cli.runtime.blocks import run_blocks
from codep_cli.series.cycles import shared_cycle
from codep_cli.series.standardise import (
    Centring,
    centring,
    series_blocks,
    standardised,
    unit_vectors,
)
from codep_cli.series.table import SeriesTable

TREND = 0.95  # the median lag-1 autocorrelation above which series trend
LEADING = 20  # the results that are checked for resting on a spike

# A spike is a row that holds this share of a series' variance, and lies this many standard
# deviations of the other rows from the mean.
_SPIKE_SHARE, _SPIKE_SIZE = 0.1, 6
_NOTABLE, _GROSS = 0.25, 0.9  # shares of the variance, held by all spikes of a series
_FEWEST_ROWS = 10
_DECISIVE = 0.1  # the change in a score by which spikes decide it
_REMEDY = "--measure spearman or --transform winsorize:0.01 tames such rows."


class SpikeCheck(NamedTuple):
    """One result, to be scored again without its members' spikes."""

    name: str
    members: SeriesTable  # without gaps
    score: Callable[[Floats], float]  # of the members on any rows


class Diagnosis(NamedTuple):
    """What a job must allow for."""

    trends: bool
    spiky: Bools  # per series: whether it has a spike, which may decide a score


def diagnose(table: SeriesTable, *, threads: int = 1, outliers_matter: bool = True) -> Diagnosis:
    """Tell the user of any such shape."""
    values = np.require(table.values, np.float64, ["C", "W"])
    median, suspect = _shapes(values, threads)
    beyond_cycle = median
    if cycle := shared_cycle(table):
        warn(
            f"A shared cycle explains {cycle.share:.0%} of a typical series, and makes unrelated "
            f"ones correlate. To remove it, use --transform {cycle.transform}."
        )
        beyond_cycle = _shapes(cycle.rest, 1)[0]
    if beyond_cycle > TREND:
        warn(
            f"The series trend (median lag-1 autocorrelation {min(beyond_cycle, 1):.3f}), and "
            "unrelated trends correlate strongly. To compare moves, use --transform log-returns or "
            "diff. If the levels are what matters, test the results on later rows."
        )
    held = np.zeros(table.n_series)
    if outliers_matter and suspect.any():
        held[suspect] = _spikes(values[suspect]).sum(axis=1)
    # A gross spike hides its series' relations, which no check of the leading results would show.
    for tell, marked, share in (
        (warn, held > _GROSS, "nearly all"),
        (note, (held > _NOTABLE) & (held <= _GROSS), "over a quarter"),
    ):
        if names := list(compress(table.names, marked)):
            tell(
                f"In {counted(len(names), 'series')}, a row or two hold {share} of the variance "
                f"(a faulty value?): {first_few(names)}. {_REMEDY}"
            )
    return Diagnosis(median > TREND, held > 0)


def warn_of_spikes(results: Iterable[SpikeCheck]) -> None:
    """Name those of the results that are quite different without their members' spikes."""
    found = []
    for name, members, score in results:
        shares = _spikes(members.values)
        if not shares.any():
            continue
        whole, rest = score(members.values), score(members.values.compress(~shares.any(axis=0), 1))
        if not abs(whole - rest) <= _DECISIVE * max(1, abs(whole)):
            series, row = np.unravel_index(shares.argmax(), shares.shape)
            without = "undefined" if np.isnan(rest) else f"{rest:.2f}"
            place = f"{members.names[series]} at {members.row_label(int(row))}"
            found.append(f"{name} ({whole:.2f}, or {without} without {place})")
    if found:
        lead = "A result rests" if len(found) == 1 else f"{len(found)} leading results rest"
        warn(f"{lead} on a row or two: {first_few(found)}. {_REMEDY}")


def _shapes(values: Floats, threads: int) -> tuple[float, Bools]:
    """The median lag-1 autocorrelation, and the series that spikes may dominate."""
    persistence, suspect = np.empty(len(values)), np.empty(len(values), np.bool_)

    def fill(part: slice) -> None:
        _fill_shapes(values[part], persistence[part], suspect[part])

    run_blocks(fill, series_blocks(values), threads)
    known = persistence[~np.isnan(persistence)]
    return float(np.median(known)) if len(known) else 0.0, suspect


def _spikes(values: Floats) -> Floats:
    """The share of its series' variance that each spike holds, and 0 in all other cells."""
    shares = np.nan_to_num(unit_vectors(values), copy=False) ** 2
    large, counts = shares > _SPIKE_SHARE, np.count_nonzero(values == values, axis=1)
    others = (shares * ~large).sum(axis=1) / np.maximum(counts - large.sum(axis=1), 1)
    # Where nothing else varies, as in a signal that is seldom 1, the large rows are the data.
    usual = np.where(large, np.nan, values)
    varies = np.fmin.reduce(usual, axis=1) < np.fmax.reduce(usual, axis=1)
    bar = np.where(varies & (counts >= _FEWEST_ROWS), _SPIKE_SIZE**2 * others, np.inf)
    return shares * (large & (shares > bar[:, None]))


@scan_kernel(interpretable=True)
def _fill_shapes(values: Floats, persistence: Floats, suspect: Bools) -> None:
    """Each series' lag-1 autocorrelation (NaN if it has none), and whether spikes may dominate."""
    for series in range(len(values)):
        own, how = values[series], centring(values[series])
        first = standardised(own[0], how)
        products, links, n_later, n_large = _shape_sums(own[1:], own, how)
        # Scaled to the rows that have a neighbour, so that gaps do not hide a trend.
        steps = n_later + (first == first) - 1
        persistence[series] = products * steps / links if how[3] and links else np.nan
        suspect[series] = n_large > 0 or first * first > _SPIKE_SHARE


@summed
def _shape_sums(value: float, earlier: float, how: Centring) -> tuple[float, ...]:
    unit = standardised(value, how)
    product = unit * standardised(earlier, how)
    linked, is_large = product == product, unit * unit > _SPIKE_SHARE
    counts = only_if(linked, 1.0), only_if(unit == unit, 1.0), only_if(is_large, 1.0)
    return only_if(linked, product), *counts
