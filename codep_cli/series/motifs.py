"""The parts of a series that have a shape of their own: a jump, cycles, shocks, wild spells."""

import math

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from codep_cli.arrays import Bools, Floats32, Ints
from codep_cli.jit import scan_kernel

_MOST_CYCLES = 12
_FINER = 4  # frequencies tried for each that the series' length tells apart
_NEIGHBOURS = 8  # frequencies on each side, against which a cycle must stand out
_HUGE = 8  # times the mean size of a shock
_STRAY = 0.15  # of a shock, by which the next value may miss the way that it should fade
_LEAST_MEMORY = 0.3  # a shock that fades faster is one value, and has no shape
_SPELL = 21  # rows over which the size of a series' moves is taken to be steady
_CLEAR_JUMP = 5  # standard errors


def take_jumps(series: Floats32) -> tuple[Ints, Floats32]:
    """Subtract each series' one clear jump in level. Returns its row, and its size or 0."""
    n_rows = series.shape[1]
    rows, totals = np.arange(1, n_rows), series.cumsum(axis=1)[:, :-1]
    weights = rows * (n_rows - rows) / n_rows
    at = (np.square(totals) / weights).argmax(axis=1)
    sizes = (-totals[np.arange(len(at)), at] / weights[at]).astype(np.float32)
    after = np.arange(n_rows) > at[:, None]
    steps = sizes[:, None] * (after - after.mean(axis=1, keepdims=True, dtype=np.float32))
    rest = series - steps
    # Slow swings move a mean more than their spread suggests, which the totals of the rest show.
    wander = 15 * np.square(rest.cumsum(axis=1)).mean(axis=1) / n_rows
    clear = np.square(sizes) * weights[at] > _CLEAR_JUMP**2 * 2 * np.maximum(
        wander, rest.var(axis=1) / 2
    )
    series[clear] = rest[clear]
    return at + 1, sizes * clear


def take_motifs(series: Floats32) -> Floats32:
    """Subtract them from standardised series, and return them, continued to twice the length."""
    n_series, n_rows = series.shape
    motifs = np.zeros((n_series, 2 * n_rows), np.float32)
    cyclic, length = np.ones(n_series, bool), _FINER * fft.next_fast_len(n_rows, real=True)
    for _ in range(_MOST_CYCLES):
        if cyclic.any():
            powers = np.square(np.abs(fft.rfft(series[cyclic], length)))
            _take_cycles(powers, cyclic, series, motifs)
    _take_shocks(series, motifs)
    return motifs


def take_spreads(series: Floats32) -> Floats32:
    """Divide out how wild each stretch is, if spells show, and return that twice over.

    A persistent series is left alone: its values are not the size of its moves.
    """
    spreads, chance = np.ones_like(series), 2 / series.shape[1] ** 0.5
    sizes = np.sqrt(np.abs(series - np.median(series, axis=1, keepdims=True)))  # tames lone spikes
    spells = np.mean([_memory(sizes, lag) for lag in (2, 3, 4, 5)], axis=0) > chance / 2
    spells &= np.abs(_memory(series, 1)) < _LEAST_MEMORY
    local = uniform_filter1d(sizes[spells], _SPELL)
    spreads[spells] = np.square(local / local.mean(axis=1, keepdims=True)).clip(0.1)
    series /= spreads
    return np.tile(spreads, 2)


def _memory(series: Floats32, lag: int) -> Floats32:
    centred = series - series.mean(axis=1, keepdims=True)
    return np.vecdot(centred[:, lag:], centred[:, :-lag]) / (np.vecdot(centred, centred) + 1e-20)


@scan_kernel
def _take_cycles(powers: Floats32, cyclic: Bools, series: Floats32, motifs: Floats32) -> None:
    """The strongest wave of each series that is still `cyclic`, if noise would rarely have it."""
    at, n_rows = 0, series.shape[1]
    for own in range(len(series)):
        if not cyclic[own]:
            continue
        power, at = powers[at], at + 1
        peak = _peak(power, math.log(n_rows) + 3)
        cyclic[own] = peak > 0
        if peak:
            below, top, above = power[peak - 1], power[peak], power[peak + 1]
            place = peak + (below - above) / (below - 2 * top + above) / 2
            _take_wave(math.pi * place / (len(power) - 1), series[own], motifs[own])


@scan_kernel
def _peak(power: Floats32, prominence: float) -> int:
    """The highest that is so many times the mean on its higher side; 0 if there is none."""
    peak, highest = 0, 1.0
    for at in range(3 * _FINER, len(power) - 2 * _FINER):
        if power[at] > highest and power[at - 1] < power[at] >= power[at + 1]:
            below, above, n_below = 0.0, 0.0, 0
            for step in range(2 * _FINER, (2 + _NEIGHBOURS) * _FINER, _FINER):
                above += power[min(at + step, len(power) - 1)]
                if at - step >= _FINER:
                    below, n_below = below + power[at - step], n_below + 1
            if power[at] > prominence * max(below / n_below, above / _NEIGHBOURS):
                peak, highest = at, power[at]
    return peak


@scan_kernel
def _take_wave(angle: float, series: Floats32, motif: Floats32) -> None:
    """Fit a wave that turns by this angle in each row, and move it to the motif."""
    turn, wave, product, square = complex(math.cos(angle), math.sin(angle)), 1 + 0j, 0j, 0j
    for value in series:
        product, square, wave = product + value * wave, square + wave * wave, wave * turn
    count = len(series)
    wave = 2 * (count * product.conjugate() - square.conjugate() * product)
    wave *= 1 / (count * count - square.real * square.real - square.imag * square.imag)
    for row in range(len(motif)):
        motif[row] += wave.real
        if row < count:
            series[row] -= wave.real
        wave *= turn


@scan_kernel
def _take_shocks(series: Floats32, motifs: Floats32) -> None:
    """A shock is what a value adds to the share of the one before that the series remembers."""
    n_rows = series.shape[1]
    for own in range(len(series)):
        values, linked, squares, size = series[own], 0.0, 1e-20, 0.0
        for row in range(1, n_rows):
            linked += values[row] * values[row - 1]
            squares += values[row - 1] * values[row - 1]
        memory = min(linked / squares, 1.0)
        if memory < _LEAST_MEMORY:
            continue
        for row in range(1, n_rows):
            size += abs(values[row] - memory * values[row - 1]) / n_rows
        before, fading = values[0], 0.0
        for row in range(1, n_rows - 1):
            shock, before = values[row] - memory * before, values[row]
            fades = abs(values[row + 1] - memory * before) < _STRAY * abs(shock)
            fading = memory * fading + (shock if fades and abs(shock) > _HUGE * size else 0.0)
            values[row] -= fading
            motifs[own, row] += fading
            motifs[own, row + n_rows] += fading
