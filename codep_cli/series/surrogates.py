"""Surrogates: series with the values and about the autocorrelation of real ones, but unrelated."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats, Floats32
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.blocks import run_blocks, spans
from codep_cli.series.standardise import unit_vectors

_CELLS_PER_BLOCK = 1 << 16  # fixed, as each block has its own random numbers; it fits the cache
_BAND = 8  # neighbouring frequencies that are tuned together
_TUNING_ROUNDS = 6
_FAINT = np.float32(1e-4)  # keeps gains finite in an empty band; an average frequency has 1


class Surrogates:
    """Each series gets random Fourier phases, and then its own values in the resulting order.

    Handing the values back flattens the spectrum of a skewed or mostly zero series. Its surrogates
    would be less persistent than it is, and chance would pass for a finding. So the amplitudes are
    first tuned, band by band, to bring the finished surrogates near the series' own spectrum.
    """

    def __init__(self, values: Floats, seed: int, threads: int) -> None:
        self._seed, self._threads = seed, threads
        n_series, n_rows = values.shape
        self._blocks = spans(n_series, _CELLS_PER_BLOCK // n_rows)
        self._ascending = np.empty_like(values)
        self._amplitudes = np.empty((n_series, _padded_length(n_rows) // 2), np.float32)

        def prepare(part: slice) -> None:
            self._ascending[part] = np.sort(values[part], axis=1)
            random = np.random.default_rng([seed, 0, part.start])
            self._amplitudes[part] = _tuned_amplitudes(unit_vectors(values[part]), random)

        run_blocks(prepare, self._blocks, threads)

    def draw(self, number: int) -> Floats:
        """The same seed and number, from 0, give the same series."""
        drawn = np.empty_like(self._ascending)

        def fill(part: slice) -> None:
            random = np.random.default_rng([self._seed, 1 + number, part.start])
            _fill(self._amplitudes[part], self._ascending[part], random, drawn[part])

        run_blocks(fill, self._blocks, self._threads)
        return drawn


def _tuned_amplitudes(units: Floats, random: np.random.Generator) -> Floats32:
    amplitudes = _amplitudes(units)
    ascending, trial = np.sort(units, axis=1), np.empty_like(units)
    wanted = _power_in_bands(amplitudes)
    for _ in range(_TUNING_ROUNDS):
        _fill(amplitudes, ascending, random, trial)
        gains = np.sqrt(wanted / _power_in_bands(_amplitudes(trial)))
        amplitudes *= gains.repeat(_BAND, axis=1)[:, : amplitudes.shape[1]]
    return amplitudes


def _amplitudes(units: Floats) -> Floats32:
    """Of every frequency but 0."""
    spectra = np.fft.rfft(units.astype(np.float32), _padded_length(units.shape[1]), norm="ortho")
    return np.abs(spectra[:, 1:]) * np.float32(math.sqrt(units.shape[1]))


@cache
def _padded_length(n_rows: int) -> int:
    """Even, with small factors only. A large prime factor makes a transform many times slower."""
    odd_parts = (1, 3, 5, 9, 15, 25, 27, 45)
    return min(odd << max(1, ((n_rows - 1) // odd).bit_length()) for odd in odd_parts)


def _power_in_bands(amplitudes: Floats32) -> Floats32:
    starts = np.arange(0, amplitudes.shape[1], _BAND)
    return np.add.reduceat(np.square(amplitudes), starts, axis=1) + _FAINT


def _fill(
    amplitudes: Floats32, ascending: Floats, random: np.random.Generator, drawn: Floats
) -> None:
    waves = _with_random_phases(amplitudes, random)
    keys = np.empty(drawn.shape, np.int64)
    _fill_keys(waves.view(np.int32), keys)
    keys.sort(axis=1)
    _deal(ascending, keys, drawn)


def _with_random_phases(amplitudes: Floats32, random: np.random.Generator) -> Floats32:
    angles = random.random(amplitudes.shape, np.float32) * np.float32(2 * np.pi)
    spectra = np.zeros((len(amplitudes), amplitudes.shape[1] + 1), np.complex64)
    np.multiply(amplitudes, np.cos(angles), out=spectra.real[:, 1:])
    np.multiply(amplitudes, np.sin(angles), out=spectra.imag[:, 1:])
    # The fastest wave is real, so its phase is only a sign.
    spectra[:, -1] = np.copysign(amplitudes[:, -1], spectra[:, -1].real)
    return np.asarray(np.fft.irfft(spectra), np.float32)


@scan_kernel
def _fill_keys(bits: NDArray[np.int32], keys: NDArray[np.int64]) -> None:
    """Each float as an integer of the same order, above its row: sorting these beats argsort."""
    for series in range(len(bits)):
        for row in range(keys.shape[1]):
            word = np.int64(bits[series, row])
            keys[series, row] = (word ^ ((word >> 31) & 0x7FFFFFFF)) << 32 | row


@scan_kernel
def _deal(ascending: Floats, keys: NDArray[np.int64], drawn: Floats) -> None:
    for series in range(len(keys)):
        for rank in range(keys.shape[1]):
            drawn[series, keys[series, rank] & 0xFFFFFFFF] = ascending[series, rank]
