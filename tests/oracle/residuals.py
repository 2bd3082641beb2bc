"""Residuals by their definition: one call of least squares for each series."""

import numpy as np


def left_by(series, design, n_fitted):
    """Each series is fitted on those of the first rows that it has."""
    design, rest = np.vstack([np.ones(series.shape[1]), *design]).T, []
    for own in series:
        rows = np.flatnonzero(~np.isnan(own[:n_fitted]))
        rest.append(own - design @ np.linalg.lstsq(design[rows], own[rows])[0])
    return np.array(rest)


def residuals(series, regressors=(), mean=False, components=0, n_fitted=None):
    """Components come from what the regressors before them leave, standardised."""
    design = list(regressors)

    def standardised():
        rest = left_by(series, design, n_fitted)
        return rest / rest[:, :n_fitted].std(axis=1, keepdims=True)

    if mean:
        design.append(standardised().mean(axis=0))
    if components:
        rest = standardised()
        design += list(np.linalg.svd(rest[:, :n_fitted])[0][:, :components].T @ rest)
    return left_by(series, design, n_fitted)


def indicators(labels):
    return [1.0 * (labels == label) for label in np.unique(labels)[1:]]
