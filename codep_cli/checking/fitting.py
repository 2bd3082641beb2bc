"""Fits relations on the rows up to each of some ends, and measures how windows depart from that.

Each relation has its own rows: those on which all its members have a value. A *model* is a row of
weights, followed by the intercept and the RMS residual of the fit.
"""

import math
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.jit import dot, inlined, scan_kernel, squared
from codep_cli.search.rescoring import SeriesMoments, fit_hedges
from codep_cli.search.scores.products import Products
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.series.unit_root import half_life, room_for_test, spread_test

FIGURES = ("n", "r2", "error", "z", "adf", "half_life")

_LEAST_RMSE = 1e-7  # of the left side's spread: below it, residuals are rounding
_STRETCH = 1024  # rows, so that they stay in the cache


class _Sums(NamedTuple):
    """Running sums over a relation's rows, of its members less their first values."""

    anchors: Floats
    totals: Floats
    products: Floats
    shifted: Floats  # room for a stretch of rows, with a last row of 1 where they are complete


class _FitRoom(NamedTuple):
    moments: SeriesMoments
    members: Ints32  # one group of all of them
    matrix: Floats
    fit: Floats


def fitted_models(terms: Floats, groups: Ints32, n_left: int, given: Floats, ends: Ints) -> Floats:
    """Relations × ends × model. `given` has the left side's signs if the next weight is NaN."""
    size = groups.shape[1]
    models = given[:, None].repeat(len(ends), axis=1)
    sums = _Sums(*np.empty((2, size)), np.empty((size, size)), np.empty((size + 1, _STRETCH)))  # type: ignore[call-arg]
    products = Products(np.empty((size, 0)), np.empty(size * (size + 1) // 2), False)
    moments = SeriesMoments(products, np.empty(size), np.empty(size))
    members, matrix = np.arange(size, dtype=np.int32)[None], np.empty((size - n_left + 1,) * 2)
    room = _FitRoom(moments, members, matrix, np.empty((1, size + 2)))
    _fill_models(terms, groups, n_left, ends, sums, room, models)
    return models


def window_figures(
    terms: Floats,
    groups: Ints32,
    n_left: int,
    models: Floats,
    ends: Ints,
    size: int,
    *,
    adds_up: bool,
) -> Floats:
    """Relations × windows × `FIGURES`. With `adds_up`, the spread is the residuals' total."""
    figures = np.full((len(groups), len(ends), len(FIGURES)), np.nan)
    room = np.empty((2, size))
    _fill_figures(terms, groups, n_left, models, ends, adds_up, room, *room_for_test(1), figures)
    return figures


@scan_kernel(interpretable=True)
def _fill_models(
    terms: Floats,
    groups: Ints32,
    n_left: int,
    ends: Ints,
    sums: _Sums,
    room: _FitRoom,
    models: Floats,
) -> None:
    for at in range(len(groups)):
        if not math.isnan(models[at, 0, -1]):
            continue
        done, count = 0, 0.0
        for number in range(len(ends)):
            for start in range(done, ends[number], _STRETCH):
                count = _add(
                    terms, groups[at], start, min(start + _STRETCH, ends[number]), count, sums
                )
            done = ends[number]
            _complete(sums, count, n_left, room, models[at, number])


@scan_kernel
def _add(terms: Floats, group: Ints32, start: int, stop: int, count: float, sums: _Sums) -> float:
    size, shifted = len(group), sums.shifted
    complete = shifted[size, : stop - start]
    for row in range(len(complete)):
        complete[row] = 1.0
    for i in range(size):
        own = terms[group[i], start:stop]
        for row in range(len(own)):
            complete[row] = complete[row] if own[row] == own[row] else 0.0
    first = 0
    while first + 1 < len(complete) and not complete[first]:
        first += 1
    for i in range(size):
        own, mine = terms[group[i], start:stop], shifted[i, : stop - start]
        if not count:
            sums.anchors[i], sums.totals[i] = own[first], 0.0
        anchor = sums.anchors[i]
        for row in range(len(own)):
            mine[row] = own[row] - anchor if complete[row] else 0.0
        sums.totals[i] += dot(mine, complete)
        for j in range(i + 1):
            so_far = sums.products[i, j] if count else 0.0
            sums.products[i, j] = so_far + dot(mine, shifted[j, : stop - start])
    return count + dot(complete, complete)


@inlined
def _centred(sums: _Sums, count: float, i: int, j: int) -> float:
    return sums.products[max(i, j), min(i, j)] - sums.totals[i] * sums.totals[j] / count


@scan_kernel
def _complete(sums: _Sums, count: float, n_left: int, room: _FitRoom, model: Floats) -> None:
    """Fill in what a model lacks. All is NaN if the rows are too few, or a left member is flat."""
    size, (products, means, lengths) = len(model) - 2, room.moments
    can_fit = count > size + 1
    for i in range(size if can_fit else 0):
        means[i], squares = sums.anchors[i] + sums.totals[i] / count, _centred(sums, count, i, i)
        lengths[i] = math.sqrt(squares) if squares > 0 else 1.0
        can_fit &= squares > 0 or i >= n_left
        for j in range(i + 1):
            products.memo[i * (i + 1) // 2 + j] = (
                _centred(sums, count, i, j) / lengths[i] / lengths[j]
            )
    if math.isnan(model[n_left]):
        for i in range(n_left):
            room.fit[0, i] = model[i]
        if can_fit:
            fit_hedges(room.moments, room.members, n_left, room.matrix, room.fit)
        for i in range(size):
            model[i] = room.fit[0, i] if can_fit else np.nan
    if not can_fit:
        return
    mean, squares = 0.0, 0.0
    for i in range(size):
        own = model[i] if i < n_left else -model[i]
        mean += own * means[i]
        for j in range(size):
            squares += own * (model[j] if j < n_left else -model[j]) * _centred(sums, count, i, j)
    model[size] = mean if math.isnan(model[size]) else model[size]
    least = _LEAST_RMSE * abs(model[0]) * lengths[0] / math.sqrt(count)
    model[-1] = max(least, math.sqrt(max(squares, 0.0) / count + squared(mean - model[size])))


@scan_kernel(interpretable=True)
def _fill_figures(
    terms: Floats,
    groups: Ints32,
    n_left: int,
    models: Floats,
    ends: Ints,
    adds_up: bool,
    room: Floats,
    summary: Floats,
    sums: Floats,
    figures: Floats,
) -> None:
    for at in range(len(groups)):
        for number in range(len(ends)):
            model, own = models[at, number], figures[at, number]
            own[0] = n = _residuals(terms, groups[at], n_left, model, ends[number], room)
            if n < FEWEST_ROWS:
                continue
            left, rest = room[0, :n], room[1, :n]
            missed = dot(rest, rest)
            _centre(left)
            total = dot(left, left)
            own[1] = 1 - missed / total if total > 0 else np.nan
            own[2], own[3] = math.sqrt(missed / n) / model[-1], rest[-1] / model[-1]
            for row in range(1, n if adds_up else 0):
                rest[row] += rest[row - 1]
            _centre(rest)
            own[4], slope = spread_test(rest, True, summary, sums)
            own[5] = half_life(slope)


@inlined
def _residuals(
    terms: Floats, group: Ints32, n_left: int, model: Floats, end: int, room: Floats
) -> int:
    """The left side and the residual on a window's complete rows. Returns their number."""
    n = 0
    for row in range(end - room.shape[1], end):
        left, right = 0.0, model[-2]
        for i in range(n_left):
            left += model[i] * terms[group[i], row]
        for i in range(n_left, len(group)):
            right += model[i] * terms[group[i], row]
        room[0, n], room[1, n] = left, left - right
        n += left - right == left - right
    return n


@inlined
def _centre(values: Floats) -> None:
    first, total = values[0], 0.0
    for row in range(len(values)):
        total += values[row] - first
    for row in range(len(values)):
        values[row] = values[row] - first - total / len(values)
