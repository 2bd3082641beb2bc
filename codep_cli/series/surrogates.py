"""Surrogates: series with the values and about the autocorrelation of real ones, but unrelated."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from codep_cli.arrays import Floats, Floats32, Ints
from codep_cli.jit import scan_kernel
from codep_cli.scheduling.blocks import run_blocks, spans
from codep_cli.series.motifs import take_jumps, take_motifs, take_spreads
from codep_cli.series.standardise import unit_vectors

_CELLS_PER_BLOCK = 1 << 17  # fixed, as each block has its own random numbers; it fits the cache
_TUNING_ROUNDS = 6
_BAND_GROWTH = 1.5  # the slowest waves weigh most in a persistent series, so their bands are narrow
_FAINT = np.float32(1e-2)  # keeps gains finite in an empty band; an average wave has 1
_ROWS_OF_SHORT_KEYS = 1 << 13  # a key of 32 bits then has 19 left for the value


class Surrogates:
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
    """Some series, each taken apart into its motifs and the cosine waves that make up the rest.

    The motifs move whole, by a random number of rows, and the waves get random signs. The series'
    own values are then dealt out in the order of the sum. Fourier waves would not do: they join a
    series' end to its start, and the jump there would blur the slow waves that matter most.
    """

    def __init__(self, values: Floats, random: np.random.Generator) -> None:
        self.ascending = np.sort(values, axis=1)
        standard = unit_vectors(values) * values.shape[1] ** 0.5
        rest = standard.astype(np.float32)
        self._jump_rows, self._jumps = take_jumps(rest)
        self._motifs = take_motifs(rest)
        wanted = _waves(rest)
        self._spreads = take_spreads(rest)
        self._waves = _waves(rest)
        self._gains = np.ones(len(values), np.float32)  # of the motifs
        self._tune(np.sort(standard, axis=1), wanted, random)

    def cast(self, ascending: Floats, random: np.random.Generator, drawn: Floats) -> Ints:
        """Fill `drawn`, and return the row at which each motif starts."""
        n_series, n_rows = drawn.shape
        starts = random.integers(0, n_rows, (n_series,), np.int64)
        signs = np.unpackbits(np.frombuffer(random.bytes(self._waves.size // 8 + 1), np.uint8))
        waves = np.empty_like(self._waves)
        _flip(self._waves.ravel(), signs, waves.ravel())
        sums = fft.idct(waves, norm="ortho", overwrite_x=True)
        _add_motifs(self._motifs, self._spreads, starts, self._gains, sums)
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
        moved = np.lib.stride_tricks.sliding_window_view(self._motifs, n_rows, axis=1)
        for _ in range(_TUNING_ROUNDS):
            motifs = moved[np.arange(n_series), self.cast(ascending, random, trial)]
            self._add_jumps(np.ones_like(self._gains), motifs)
            motifs -= motifs.mean(axis=1, keepdims=True)
            rest = trial.astype(np.float32)
            kept = (np.vecdot(rest, motifs) + _FAINT) / (np.vecdot(motifs, motifs) + _FAINT)
            self._gains /= np.clip(kept, 0.5, 2)
            # Linear in the power, which a single trial shows without bias. Its logarithm has one.
            lack = 1 - powers(_waves(rest - kept[:, None] * motifs)) / wanted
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
def _add_motifs(
    motifs: Floats32, spreads: Floats32, starts: Ints, gains: Floats32, sums: Floats32
) -> None:
    for series in range(len(sums)):
        total, motif, gain = sums[series], motifs[series, starts[series] :], gains[series]
        spread = spreads[series, starts[series] :]
        for row in range(motifs.shape[1] // 2):
            total[row] = total[row] * spread[row] + gain * motif[row]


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
