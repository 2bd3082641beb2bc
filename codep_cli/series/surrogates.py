"""Draws surrogates: unrelated series with the values and about the autocorrelation of real ones."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import uniform_filter1d

from codep_cli.arrays import Bools, Floats, Floats32, Ints
from codep_cli.jit import scan_kernel
from codep_cli.runtime.blocks import run_blocks, spans
from codep_cli.series.standardise import unit_vectors

_MOST_CYCLES = 12
_FINER = 4  # frequencies tried for each that the series' length tells apart
_NEIGHBOURS = 8  # frequencies on each side, against which a cycle must stand out
_HUGE = 8  # times the mean size of a shock
_STRAY = 0.15  # of a shock, by which the next value may miss the way that it should fade
_LEAST_MEMORY = 0.3  # a shock that fades faster is one value, and has no shape
_SPELL = 21  # rows over which the size of a series' moves is taken to be steady
_CLEAR_JUMP = 5  # standard errors

_CELLS_PER_BLOCK = 1 << 17  # fixed, as each block has its own random numbers; it fits the cache
_TUNING_ROUNDS = 6
_BAND_GROWTH = 1.5  # the slowest waves weigh most in a persistent series, so their bands are narrow
_FAINT = np.float32(1e-2)  # keeps gains finite in an empty band; an average wave has 1
_ROWS_OF_SHORT_KEYS = 1 << 13  # a key of 32 bits then has 19 left for the value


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


def take_components(series: Floats32) -> Floats32:
    """Subtract them from standardised series, and return them, continued to twice the length."""
    n_series, n_rows = series.shape
    components = np.zeros((n_series, 2 * n_rows), np.float32)
    cyclic, length = np.ones(n_series, bool), _FINER * fft.next_fast_len(n_rows, real=True)
    for _ in range(_MOST_CYCLES):
        if cyclic.any():
            powers = np.square(np.abs(fft.rfft(series[cyclic], length)))
            _take_cycles(powers, cyclic, series, components)
    _take_shocks(series, components)
    return components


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
def _take_cycles(powers: Floats32, cyclic: Bools, series: Floats32, components: Floats32) -> None:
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
            _take_wave(math.pi * place / (len(power) - 1), series[own], components[own])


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
def _take_wave(angle: float, series: Floats32, component: Floats32) -> None:
    """Fit a wave that turns by this angle in each row, and move it to the component."""
    turn, wave, product, square = complex(math.cos(angle), math.sin(angle)), 1 + 0j, 0j, 0j
    for value in series:
        product, square, wave = product + value * wave, square + wave * wave, wave * turn
    count = len(series)
    wave = 2 * (count * product.conjugate() - square.conjugate() * product)
    wave *= 1 / (count * count - square.real * square.real - square.imag * square.imag)
    for row in range(len(component)):
        component[row] += wave.real
        if row < count:
            series[row] -= wave.real
        wave *= turn


@scan_kernel
def _take_shocks(series: Floats32, components: Floats32) -> None:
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
            components[own, row] += fading
            components[own, row + n_rows] += fading


class Surrogates:
    """Draws unrelated series that have the values and about the autocorrelation of real ones."""

    def __init__(self, values: Floats, seed: int, threads: int) -> None:
        self._seed, self._threads, self._shape = seed, threads, values.shape
        self._parts = spans(len(values), max(1, _CELLS_PER_BLOCK // values.shape[1]))
        self._moulds: dict[int, _Mould] = {}

        def prepare(part: slice) -> None:
            random = np.random.default_rng([seed, 0, part.start])
            self._moulds[part.start] = _Mould(values[part], random)

        run_blocks(prepare, self._parts, threads)

    def draw(self, number: int) -> Floats:
        """The same seed and number, from 0, give the same series."""
        drawn = np.empty(self._shape)

        def fill(part: slice) -> None:
            random = np.random.default_rng([self._seed, 1 + number, part.start])
            mould = self._moulds[part.start]
            mould.cast(mould.ascending, random, drawn[part])

        run_blocks(fill, self._parts, self._threads)
        return drawn


class _Mould:
    """Some series, each taken apart into its components and the cosine waves that make up the rest.

    Components move whole, by a random number of rows, and the waves get random signs. The series'
    own values are then dealt out in the order of the sum. Fourier waves would not do: they join a
    series' end to its start, and the jump there would blur the slow waves that matter most.
    """

    def __init__(self, values: Floats, random: np.random.Generator) -> None:
        self.ascending = np.sort(values, axis=1)
        standard = unit_vectors(values) * values.shape[1] ** 0.5
        rest = standard.astype(np.float32)
        self._jump_rows, self._jumps = take_jumps(rest)
        self._components = take_components(rest)
        wanted = _waves(rest)
        self._spreads = take_spreads(rest)
        self._waves = _waves(rest)
        self._gains = np.ones(len(values), np.float32)  # of the components
        self._tune(np.sort(standard, axis=1), wanted, random)

    def cast(self, ascending: Floats, random: np.random.Generator, drawn: Floats) -> Ints:
        """Fill `drawn`, and return the row at which each component starts."""
        n_series, n_rows = drawn.shape
        starts = random.integers(0, n_rows, (n_series,), np.int64)
        signs = np.unpackbits(np.frombuffer(random.bytes(self._waves.size // 8 + 1), np.uint8))
        waves = np.empty_like(self._waves)
        _flip(self._waves.ravel(), signs, waves.ravel())
        sums = fft.idct(waves, norm="ortho", overwrite_x=True)
        _add_components(self._components, self._spreads, starts, self._gains, sums)
        self._add_jumps(self._gains, sums)
        keys = np.empty(drawn.shape, np.uint32 if n_rows <= _ROWS_OF_SHORT_KEYS else np.uint64)
        row_bits = (n_rows - 1).bit_length()
        levels = 2.0 ** min(8 * keys.itemsize - row_bits - 1, 30)
        _fill_keys(sums, np.abs(sums).max(axis=1), levels, row_bits, keys)
        keys.sort(axis=1)
        _deal(ascending, keys, row_bits, drawn)
        return starts

    def _add_jumps(self, gains: Floats32, sums: Floats32) -> None:
        """They stay in place, since a series' values fix how long each of its levels lasts."""
        for at in np.flatnonzero(self._jumps):
            sums[at, self._jump_rows[at] :] += gains[at] * self._jumps[at]

    def _tune(self, ascending: Floats, waves: Floats32, random: np.random.Generator) -> None:
        """Dealing out the values of a skewed or mostly zero series flattens its spectrum.

        Its surrogates would be less persistent than it is, and chance would pass for a finding. So
        trial surrogates show, band by band, how much to make up for.
        """
        (n_series, n_rows), edges = ascending.shape, [0, 2]
        while (edge := int(np.ceil(edges[-1] * _BAND_GROWTH))) < n_rows - 8:
            edges.append(edge)
        widths = np.diff([*edges, self._waves.shape[1]])

        def powers(waves: Floats32) -> Floats32:
            return np.add.reduceat(np.square(waves), edges, axis=1) + _FAINT

        wanted, trial = powers(waves), np.empty_like(ascending)
        moved = np.lib.stride_tricks.sliding_window_view(self._components, n_rows, axis=1)
        for _ in range(_TUNING_ROUNDS):
            components = moved[np.arange(n_series), self.cast(ascending, random, trial)]
            self._add_jumps(np.ones_like(self._gains), components)
            components -= components.mean(axis=1, keepdims=True)
            rest = trial.astype(np.float32)
            kept = (np.vecdot(rest, components) + _FAINT) / (
                np.vecdot(components, components) + _FAINT
            )
            self._gains /= np.clip(kept, 0.5, 2)
            # Linear in the power, which a single trial shows without bias. Its logarithm has one.
            lack = 1 - powers(_waves(rest - kept[:, None] * components)) / wanted
            self._waves *= np.exp(np.maximum(lack, -1.5) / 2).repeat(widths, axis=1)


def _waves(series: Floats32) -> Floats32:
    """Without the mean. A large prime factor in the length would make the transform slow."""
    extra = fft.next_fast_len(series.shape[1], real=True) - series.shape[1]
    waves = fft.dct(np.pad(series, ((0, 0), (0, extra)), "symmetric"), norm="ortho")
    waves[:, 0] = 0
    return np.asarray(waves, np.float32)


@scan_kernel
def _flip(waves: Floats32, signs: NDArray[np.uint8], flipped: Floats32) -> None:
    for at in range(len(waves)):
        flipped[at] = -waves[at] if signs[at] else waves[at]


@scan_kernel
def _add_components(
    components: Floats32, spreads: Floats32, starts: Ints, gains: Floats32, sums: Floats32
) -> None:
    for series in range(len(sums)):
        total, component, gain = sums[series], components[series, starts[series] :], gains[series]
        spread = spreads[series, starts[series] :]
        for row in range(components.shape[1] // 2):
            total[row] = total[row] * spread[row] + gain * component[row]


@scan_kernel
def _fill_keys(
    sums: Floats32, largest: Floats32, levels: float, row_bits: int, keys: NDArray[Any]
) -> None:
    """Each sum as a whole number, above its row: sorting these is far quicker than argsort."""
    for series in range(len(keys)):
        total, key, scale = sums[series], keys[series], (levels - 1) / (largest[series] + 1e-30)
        for row in range(len(key)):
            key[row] = np.int64(np.int32(total[row] * scale) + levels) << row_bits | row


@scan_kernel
def _deal(ascending: Floats, keys: NDArray[Any], row_bits: int, drawn: Floats) -> None:
    mask = np.uint64((1 << row_bits) - 1)
    for series in range(len(keys)):
        for rank in range(keys.shape[1]):
            drawn[series, keys[series, rank] & mask] = ascending[series, rank]
