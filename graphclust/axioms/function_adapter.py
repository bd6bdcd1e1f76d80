"""The function under test, as a map from condensed distances to a partition."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from graphclust.axioms.results import Change, Partition
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray
from graphclust.graph.keys import Keys
from graphclust.partition.alignment import align_codes
from graphclust.partition.label_encoding import MISSING, read_labeling


def canonicalize_labels(labels: list[Any]) -> Partition:
    """Renumber labels in order of first occurrence, so that equal partitions compare equal."""
    index_by_label: dict[Any, int] = {}
    return tuple(index_by_label.setdefault(label, len(index_by_label)) for label in labels)


def count_pairs(n_items: int) -> int:
    return n_items * (n_items - 1) // 2


def mask_same_cluster(labels: Partition) -> np.ndarray[Any, np.dtype[np.bool_]]:
    """Return the mask of the pairs, in condensed order, that are in one cluster."""
    first, second = np.triu_indices(len(labels), 1)
    return np.take(labels, first) == np.take(labels, second)


class FunctionAdapter:
    """Calls a function on new square matrices, and counts the calls and the errors."""

    def __init__(self, function: Callable[[FloatArray], Any]) -> None:
        self.function = function
        self.n_calls = self.n_refused = 0
        self.error: Exception | None = None

    def __call__(self, distances: FloatArray) -> Partition | None:
        """Return the partition, or None if the function raises an error. Noise items become singletons."""
        self.n_calls += 1
        matrix = squareform(distances, checks=False)
        try:
            output = self.function(matrix)
        except Exception as error:  # such as too few items: the axioms apply only to accepted inputs
            self.n_refused, self.error = self.n_refused + 1, error
            return None
        labeling = read_labeling(output, "The function's output")
        codes = labeling.split_noise(align_codes(labeling, Keys(range(len(matrix)))), -1).tolist()
        return canonicalize_labels([-1 - item if code == MISSING else code for item, code in enumerate(codes)])

    def require_deterministic(self, distances: FloatArray, labels: Partition | None, n_repeats: int) -> None:
        """Raise ``InputError`` if repeated calls differ, since randomness would appear to violate every axiom."""
        if any(self(distances) != labels for _ in range(n_repeats)):
            raise InputError("The function gave two partitions for the same distances. Fix its random seed.")

    def build_counterexample(self, before: FloatArray, after: FloatArray) -> Change:
        """Return the counterexample of two inputs, verified by calling the function again."""
        first, second = self(before), self(after)
        self.require_deterministic(before, first, 3)
        self.require_deterministic(after, second, 3)
        if first is None or second is None or first == second:
            raise InputError("The function is not deterministic. Fix its random seed.")
        return Change(squareform(before), first, squareform(after), second)
