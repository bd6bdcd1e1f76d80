"""Map the scores of any matcher to the range from 0 to 1."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from graphclust.core.typing import FloatArray

_TOLERANCE = 1e-6  # a float32 cosine of identical records is this close to 1
_SATURATION_MARGIN, _MIN_SATURATED_SHARE = 1e-3, 0.1  # probabilities this near 0 or 1 differ only as log odds
_LOG_ODDS_CLIP = 1e-15
_TEMPERATURE_FACTOR = 0.7  # of the mean absolute weight, which keeps strong weights distinguishable
_N_PRIOR_PAIRS = 10  # a few weights say little about their scale, and are read as base-2 log odds
_UPPER_QUANTILE = 0.999  # ignores outliers among counts


class ScoreScale(NamedTuple):
    """A map of scores to [0, 1] that keeps their order. Create one with ``fit_score_scale``."""

    divisor: float
    is_logistic: bool = False
    is_probability: bool = False  # whether the logistic function applies to the log odds of the scores

    def normalize(self, scores: FloatArray) -> FloatArray:
        """Map ``scores`` (n_pairs,)."""
        scores = (_compute_match_weights(scores) if self.is_probability else scores) / self.divisor
        return expit(scores) if self.is_logistic else scores.clip(0, 1)


def fit_score_scale(min_score: float, max_score: float, sample: FloatArray) -> ScoreScale:
    """Recognize the kind of the scores.

    Cosines keep their values. Signed match weights pass through a logistic function, and so do the log odds of
    saturated probabilities. Non-negative scores above 1, such as counts and percentages, are divided by their maximum.

    Parameters
    ----------
    min_score, max_score : float
        The range of all scores.
    sample : ndarray of shape (n_sampled,)
        Finite scores; higher means more similar.

    Returns
    -------
    ScoreScale

    Examples
    --------
    >>> scores = np.array([-3.0, 0.0, 3.0])
    >>> fit_score_scale(-3, 3, scores).normalize(scores).round(2).tolist()
    [0.11, 0.5, 0.89]
    """
    if is_bounded := bool(min_score >= -1 - _TOLERANCE and max_score <= 1 + _TOLERANCE):
        is_near_zero = (sample > 0) & (sample < _SATURATION_MARGIN)
        is_near_one = (sample > 1 - _SATURATION_MARGIN) & (sample < 1 - _TOLERANCE)
        if min_score < 0 or np.count_nonzero(is_near_zero | is_near_one) <= _MIN_SATURATED_SHARE * len(sample):
            return ScoreScale(1)
        sample = _compute_match_weights(sample)
    elif min_score >= 0:
        return ScoreScale(max(float(np.quantile(sample, _UPPER_QUANTILE)), 1))
    temperature = _TEMPERATURE_FACTOR * np.abs(sample).sum() / (len(sample) + _N_PRIOR_PAIRS)
    return ScoreScale(max(temperature, 1 / np.log(2)), is_logistic=True, is_probability=is_bounded)


def _compute_match_weights(probabilities: FloatArray) -> FloatArray:
    return logit(probabilities.clip(_LOG_ODDS_CLIP, 1 - _LOG_ODDS_CLIP)) / np.log(2)
