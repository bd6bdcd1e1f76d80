"""The pretrained networks that turn features into probabilities, and their adaptation to reviewed pairs.

``python -m benchmarks.quality.entity_training`` writes the coefficients.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit
lazy from scipy.optimize import minimize

from graphclust.core.typing import BoolArray, FloatArray
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices

MODEL_PATH = Path(__file__).with_name("model.npz")
ROWS_PER_TASK = 8000  # their hidden layers fit the cache; with a power of 2 they would share its sets

_ROWS_PER_BLOCK = 128  # whose inputs fit the first-level cache
_BIAS_SCALE, _SLOPE_SCALE, _FEATURE_SCALE = 1.5, 0.1, 0.4  # prior standard deviations of the corrections, in log odds
_ANSWER_ERROR_RATE = 0.02  # bounds the influence of one surprising answer
_MAX_CLASS_RATIO, _MIN_CLASS_SIZE = 4, 5  # users who record one kind of answer only must not bias the model


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron with ReLU activations. The last row of each layer is its bias."""

    layers: tuple[FloatArray, ...]

    def predict_log_odds(self, features: FloatArray, context: FloatArray) -> FloatArray:
        """Return log odds (n_rows,) for ``features`` (n_rows, n_features), each followed by the same ``context``."""
        first_layer, n_features = self.layers[0], features.shape[1]
        bias = first_layer[-1] + np.einsum("i,ij->j", context, first_layer[n_features:-1])

        def predict_rows(rows: slice) -> FloatArray:
            values = _apply_layer(features[rows].T.astype(np.float32, order="C"), first_layer[:n_features], bias)
            for layer in self.layers[1:]:
                values = _apply_layer(np.maximum(values, 0, out=values), layer[:-1], layer[-1])
            return values[0]

        return np.concatenate([np.empty(0), *run_tasks(predict_rows, split_into_slices(len(features), ROWS_PER_TASK))])


@kernel
def _apply_layer(values: FloatArray, weights: FloatArray, bias: FloatArray) -> FloatArray:
    """Return ``weights.T @ values + bias[:, None]`` for ``values`` (n_inputs, n_rows), in float32.

    Unlike in BLAS, the rounding of a row never depends on the other rows, so batches change no result.
    """
    (n_inputs, n_outputs), n_rows = weights.shape, values.shape[1]
    result = np.empty((n_outputs, n_rows), np.float32)
    for start in range(0, n_rows, _ROWS_PER_BLOCK):
        first, stop = np.uint64(start), np.uint64(min(start + _ROWS_PER_BLOCK, n_rows))
        for output in range(n_outputs):
            result[output, first:stop] = bias[output]
            for i in range(0, n_inputs - 3, 4):
                a, b, c, d = weights[i, output], weights[i + 1, output], weights[i + 2, output], weights[i + 3, output]
                for row in range(first, stop):
                    result[output, row] += (a * values[i, row] + b * values[i + 1, row]) + (
                        c * values[i + 2, row] + d * values[i + 3, row]
                    )
            for i in range(n_inputs - n_inputs % 4, n_inputs):
                a = weights[i, output]
                for row in range(first, stop):
                    result[output, row] += a * values[i, row]
    return result


class EntityModel(NamedTuple):
    """The three networks, in the order of their use."""

    pair: Network  # whether a scored pair matches, from its neighborhood
    merge: Network  # the share of matching pairs between two clusters
    calibration: Network  # whether a scored pair matches, from both of the above


@cache
def load_model() -> EntityModel:
    """Read the coefficients that are distributed with the package."""
    with np.load(MODEL_PATH) as arrays:
        layers = [[arrays[key] for key in sorted(arrays) if key.startswith(name)] for name in EntityModel._fields]
    return EntityModel(*(Network(tuple(network_layers)) for network_layers in layers))


def adapt_log_odds(
    log_odds: FloatArray,
    features: FloatArray,
    answered_log_odds: FloatArray,
    answered_features: FloatArray,
    is_match: BoolArray,
) -> FloatArray:
    """Correct log odds by a Bayesian logistic regression on the answers, whose prior mean is no correction.

    Parameters
    ----------
    log_odds : ndarray of shape (n_merges,)
    features : ndarray of shape (n_merges, n_features)
    answered_log_odds : ndarray of shape (n_answers,)
    answered_features : ndarray of shape (n_answers, n_features)
    is_match : ndarray of shape (n_answers,)

    Returns
    -------
    ndarray of shape (n_merges,)
    """
    if not len(is_match) or not len(log_odds):
        return log_odds
    center, scale = (
        (answered_features.mean(axis=0) + features.mean(axis=0)) / 2,
        answered_features.std(axis=0) + features.std(axis=0) + 0.1,
    )

    def build_design(offsets: FloatArray, rows: FloatArray) -> FloatArray:
        bounded = np.tanh((rows - center) / scale)  # so that nothing is extrapolated far beyond the answers
        return np.column_stack([np.full(len(rows), _BIAS_SCALE), _SLOPE_SCALE * offsets, _FEATURE_SCALE * bounded])

    design, class_sizes = build_design(answered_log_odds, answered_features), np.bincount(is_match, minlength=2)
    signs = np.where(is_match, 1, -1)
    # Answers of one kind that the model expected anyway were selected by their outcome, as known matches are.
    surprise = min(2 * expit(-signs * answered_log_odds).mean(), 1)
    max_class_weight = _MAX_CLASS_RATIO * (class_sizes.min() + _MIN_CLASS_SIZE * surprise)
    weights = np.minimum(1, max_class_weight / class_sizes[is_match.astype(int)])

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        agreement = expit(signs * (answered_log_odds + np.einsum("ij,j->i", design, coefficients)))
        likelihood = _ANSWER_ERROR_RATE + (1 - 2 * _ANSWER_ERROR_RATE) * agreement
        slopes = weights * signs * (1 - 2 * _ANSWER_ERROR_RATE) * agreement * (1 - agreement) / likelihood
        loss = (coefficients**2).sum() / 2 - (weights * np.log(likelihood)).sum()
        return loss, coefficients - np.einsum("i,ij->j", slopes, design)

    coefficients = minimize(compute_loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    return log_odds + np.einsum("ij,j->i", build_design(log_odds, features), coefficients)
