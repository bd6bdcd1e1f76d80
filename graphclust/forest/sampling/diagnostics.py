"""Convergence diagnostics: rank-normalized split R-hat and bulk effective sample size (Vehtari et al., 2021)."""

import numpy as np
lazy from scipy.special import ndtri

from graphclust.core.typing import FloatArray

_MIN_DRAWS_PER_CHAIN = 4  # so that each half has a variance


def compute_r_hat_and_ess(trace: FloatArray) -> tuple[float, float]:
    """Compute R-hat and the effective sample size of one quantity.

    Parameters
    ----------
    trace : ndarray of shape (n_chains, n_draws)

    Returns
    -------
    r_hat, ess : float
        NaN if the chains are too short. R-hat is the maximum over the ranks and the folded ranks.

    Examples
    --------
    >>> r_hat, ess = compute_r_hat_and_ess(np.random.default_rng(0).normal(size=(4, 1000)))
    >>> round(r_hat, 1), round(ess, -3)
    (1.0, 4000.0)
    """
    if trace.shape[1] < _MIN_DRAWS_PER_CHAIN:
        return np.nan, np.nan
    half = trace.shape[1] // 2
    halves = np.concatenate([trace[:, :half], trace[:, -half:]])
    if halves.min() == halves.max():
        return 1.0, float(trace.size)
    scores, folded = _rank_normalize(halves), _rank_normalize(np.abs(halves - np.median(halves)))
    return max(_compute_r_hat(scores), _compute_r_hat(folded)), _compute_ess(scores)


def _rank_normalize(values: FloatArray) -> FloatArray:
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - (ties - 1) / 2)[inverse]
    return ndtri((ranks - 3 / 8) / (values.size + 1 / 4))


def _compute_variances(chains: FloatArray) -> tuple[float, float]:
    """Return the within-chain variance, and the pooled estimate that includes the between-chain variance."""
    within = float(chains.var(axis=1, ddof=1).mean())
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(ddof=1)


def _compute_r_hat(chains: FloatArray) -> float:
    if chains.min() == chains.max():
        return 1.0
    within, pooled = _compute_variances(chains)
    return float(np.sqrt(pooled / within)) if np.ptp(chains, axis=1).any() else np.inf


def _compute_ess(chains: FloatArray) -> float:
    """Return the effective sample size by Geyer's initial monotone sequence estimator."""
    length, (within, pooled) = chains.shape[1], _compute_variances(chains)
    power = np.abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)) ** 2
    correlation = 1 - (within - np.fft.irfft(power)[:, :length].mean(axis=0) / length) / pooled
    correlation[0] = 1
    pairs = np.minimum.accumulate(correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1))
    return float(chains.size / max(2 * pairs[pairs > 0].sum() - 1, 1.0))
