"""The few directions that explain most of a set of series, and shrinking them."""

import numpy as np

from codep_cli.arrays import Floats

_FACTORS = 48
_SAMPLE = 256  # series from which the factors are estimated


class Factors:
    """Roughly the leading principal directions. Any orthonormal ones keep the search exact."""

    def __init__(self, vectors: Floats) -> None:
        sample = vectors[:: max(1, len(vectors) // _SAMPLE)]
        products = sample @ sample.T
        count = min(_FACTORS, *sample.shape)
        basis = np.random.default_rng(0).standard_normal((len(sample), count))
        for _ in range(2):
            basis = np.linalg.qr(products @ basis)[0]
        variances, rotation = np.linalg.eigh(basis.T @ products @ basis)
        self.variances = variances[::-1] * len(vectors) / len(sample)
        self._directions = np.linalg.qr(sample.T @ (basis @ rotation[:, ::-1]))[0]

    def shrunk(self, vectors: Floats, kept: float) -> Floats:
        """The vectors, with each factor cut down to a variance of `kept`."""
        strong = self.variances > kept
        directions = self._directions[:, strong]
        removed = (vectors @ directions) * (np.sqrt(kept / self.variances[strong]) - 1)
        shrunk = removed @ directions.T
        shrunk += vectors
        return shrunk
