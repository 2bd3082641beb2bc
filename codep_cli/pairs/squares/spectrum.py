"""The eigenvalues of a square of correlations: `--denoise`, `--detone`, and any below 0."""

import math
from typing import Any

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.jit import scan_kernel
from codep_cli.messages import counted, first_few, warn
from codep_cli.pairs.source import PairSource
from codep_cli.pairs.squares.square import Square
from codep_cli.runtime.blocks import one_blas_thread

BYTES_PER_CELL = 44  # the square with its counts, a copy, the eigenvectors and LAPACK's room

_BANDWIDTH = 0.01  # of the kernel that smooths the eigenvalues, as in López de Prado (2020)
_REACH = 8 * _BANDWIDTH
_POINTS = 1000  # at which the two densities are compared
_LEAST_VARIANCE = 1e-5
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
    """That whose Marchenko-Pastur density, for `ratio` series a row, fits the eigenvalues.

    The misfit has several minima. This goes to the one that López de Prado's code and skfolio find.
    """
    from scipy.optimize import minimize

    low, high = (1 - math.sqrt(ratio)) ** 2, (1 + math.sqrt(ratio)) ** 2
    points, density = np.linspace(low, high, _POINTS), np.empty(_POINTS)
    shape, inside = np.zeros(_POINTS), points[1:-1]
    shape[1:-1] = np.sqrt((high - inside) * (inside - low)) / (2 * np.pi * ratio * inside)

    def misfit(variance: Floats) -> float:
        _fill_density(eigenvalues, variance[0] * points, density)
        return np.sum((density - shape / variance[0]) ** 2)

    return float(minimize(misfit, 0.5, bounds=[(_LEAST_VARIANCE, 1 - _LEAST_VARIANCE)]).x[0])


@scan_kernel
def _fill_density(ascending: Floats, points: Floats, density: Floats) -> None:
    """The Gaussian kernel density of the eigenvalues, at points that ascend too."""
    start = 0
    for at, point in enumerate(points):
        total = 0.0
        while start < len(ascending) and ascending[start] < point - _REACH:
            start += 1
        for value in ascending[start:]:
            if value > point + _REACH:
                break
            total += math.exp(-0.5 * ((value - point) / _BANDWIDTH) ** 2)
        density[at] = total / (len(ascending) * _BANDWIDTH * math.sqrt(2 * math.pi))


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
