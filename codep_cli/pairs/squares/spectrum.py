"""The eigenvalues of a square of correlations: `--denoise`, `--detone`, and any below 0."""

import math
from typing import Any

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.messages import counted, first_few, warn
from codep_cli.pairs.source import PairSource
from codep_cli.pairs.squares.square import Square
from codep_cli.runtime.blocks import one_blas_thread

BYTES_PER_CELL = 44  # the square with its counts, a copy, the eigenvectors and LAPACK's room

_BANDWIDTH = 0.01  # of the kernel that smooths the eigenvalues, as in López de Prado (2020)
_BINS_PER_BANDWIDTH, _KERNEL_REACH = 20, 6
_POINTS, _VARIANCES = 1000, 200  # at which the two densities are compared; and that are tried
_NOTHING = 1e-9  # of a unit diagonal
_LEAST_NOISE = 1e-3  # the eigenvalue that stands in for a mean that is not above 0
_MOST_SOLVED, _MOST_CHECKED = 300, 2000  # series, as eigenvalues and the check take cubic time


def cleaned(square: Square, denoise: bool, detone: int | None) -> tuple[Square, dict[str, Any]]:
    """From correlations with their counts, less the series that have empty cells; and the stats."""
    assert square.shared is not None
    kept, fewest = square.without_empty_cells(), max(2, (detone or 0) + 2)
    if len(kept) < fewest:
        flag = f"--detone {detone}" if detone else "--denoise"
        raise DataError(
            f"{flag} needs {fewest:,} series with a value for every pair, and has "
            f"{len(kept):,}. --min-rows sets how many rows a pair must share."
        )
    left_out = [
        square.names[item] for item in np.delete(np.arange(len(square.names)), kept).tolist()
    ]
    rho, shared = square.values, square.shared
    if left_out:
        warn(
            f"Left out {counted(len(left_out), 'series')} (eigenvalues need a value for every "
            f"pair): {first_few(left_out)}."
        )
        rho, shared = rho[np.ix_(kept, kept)], shared[np.ix_(kept, kept)]
    stats: dict[str, Any] = {"leftOutOfSquare": left_out}
    with one_blas_thread():
        if denoise:
            rho, stats["nEigenvaluesKept"] = denoised(rho, shared.mean())
        if detone:
            rho = detoned(rho, detone)
    names = [square.names[item] for item in kept]
    return Square(names, rho, shared, bool(np.isnan(rho.diagonal()).any())), stats


def denoised(rho: Floats, n_rows: float) -> tuple[Floats, int]:
    """With the eigenvalues under the Marchenko-Pastur edge at their mean; and how many are not."""
    values, vectors = np.linalg.eigh(rho)
    ratio = len(rho) / n_rows
    edge = noise_variance(values, ratio) * (1 + math.sqrt(ratio)) ** 2
    n_noise = int(values.searchsorted(edge))
    level = values[:n_noise].mean() if n_noise else 0.0
    level = _LEAST_NOISE if n_noise and level <= _NOTHING else level
    level = min(level, edge)
    signals = vectors[:, n_noise:] * np.sqrt(values[n_noise:] - level)
    rebuilt = signals @ signals.T
    rebuilt[np.diag_indices(len(rho))] += level
    return _with_unit_diagonal(rebuilt), len(rho) - n_noise


def detoned(rho: Floats, count: int) -> Floats:
    """Without its leading components. A series that they explain in full is left empty."""
    from scipy.linalg import eigh

    values, vectors = eigh(rho, subset_by_index=(len(rho) - count, len(rho) - 1))
    leading = vectors * np.sqrt(np.maximum(values, 0))
    return _with_unit_diagonal(rho - leading @ leading.T)


def noise_variance(eigenvalues: Floats, ratio: float) -> float:
    """That whose Marchenko-Pastur density, for `ratio` series a row, fits the eigenvalues best."""
    from scipy.optimize import minimize_scalar

    low, high = (1 - math.sqrt(ratio)) ** 2, (1 + math.sqrt(ratio)) ** 2
    points = np.linspace(low, high, _POINTS)[1:-1]
    shape = np.sqrt((high - points) * (points - low)) / (2 * np.pi * ratio * points)
    places, density = _smoothed(eigenvalues, high)

    def misfit(variance: float) -> float:
        return np.sum((np.interp(variance * points, places, density) - shape / variance) ** 2)

    tried = np.linspace(0, 1, _VARIANCES + 1)
    best = 1 + int(np.argmin([misfit(variance) for variance in tried[1:]]))
    bounds = tried[best - 1], tried[min(best + 1, _VARIANCES)]
    return float(minimize_scalar(misfit, bounds=bounds, method="bounded").x)


def _smoothed(eigenvalues: Floats, high: float) -> tuple[Floats, Floats]:
    """Their Gaussian kernel density from 0 to `high`, on a fine grid."""
    width, reach = _BANDWIDTH / _BINS_PER_BANDWIDTH, _KERNEL_REACH * _BINS_PER_BANDWIDTH
    edges = width * (np.arange(-reach, int(high / width) + reach + 3) - 0.5)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / _BINS_PER_BANDWIDTH) ** 2)
    density = np.convolve(np.histogram(eigenvalues, edges)[0], bell, "valid")
    return width * np.arange(len(density), dtype=np.float64), density / (
        bell.sum() * width * len(eigenvalues)
    )


def _with_unit_diagonal(products: Floats) -> Floats:
    lengths = np.sqrt(np.where(products.diagonal() > _NOTHING, products.diagonal(), np.nan))
    products /= lengths
    products /= lengths[:, None]
    np.fill_diagonal(products, lengths / lengths)
    return np.clip(products, -1, 1, out=products)


def warn_if_indefinite(square: Square | None, source: PairSource) -> None:
    """For a square whose pairs rest on different rows; None if it was too large to hold."""
    assert source.correlations
    kept = square.without_empty_cells() if square else np.arange(len(source.names))
    cause = "Each pair has its own rows, so the matrix of correlations"
    for most in (_MOST_SOLVED, _MOST_CHECKED) if square else ():
        assert square
        some = kept[:: max(1, -(-len(kept) // most))]
        rho = source.correlations(square.values[np.ix_(some, some)])
        if not _is_semidefinite(rho):
            found = ""
            if len(kept) <= _MOST_SOLVED:
                found = f" (least eigenvalue {np.linalg.eigvalsh(rho)[0]:.2g})"
            warn(
                f"{cause} is not positive semidefinite{found}: a mix of the series could get a "
                "negative variance. --denoise mends that."
            )
            return
        if len(some) == len(kept):
            return
    warn(f"{cause} may not be positive semidefinite. --denoise makes sure.")


def _is_semidefinite(rho: Floats) -> bool:
    try:
        np.linalg.cholesky(rho + _NOTHING * np.eye(len(rho)))
    except np.linalg.LinAlgError:
        return False
    return True
