"""Information-theoretic scores, in nats."""

import numpy as np

from graphclust.core.typing import IntArray
from graphclust.partition.contingency import Contingency
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks

_TAIL_TOLERANCE = 1e-20  # hypergeometric probabilities below this fraction of the mode's cannot change a float64 sum


def compute_entropy(sizes: IntArray) -> float:
    """Return the entropy of a partition with the given cluster sizes."""
    proportions = sizes[sizes > 0] / sizes.sum()
    return float(-(proportions * np.log(proportions)).sum())


def compute_variation(table: Contingency) -> float:
    """Return H(first | second) + H(second | first), summed per cell so that equal partitions give exactly 0."""
    ratios = (table.row_sizes[table.row] / table.count) * (table.column_sizes[table.column] / table.count)
    return float((table.count * np.log(ratios)).sum() / table.count.sum())


def compute_expected_variation(table: Contingency) -> float:
    """Return the expected variation of information under random permutations of the items.

    Clusters of equal size contribute equally and there are fewer than sqrt(2 n_items) distinct sizes, so the cost is
    about O(n_items) for any number of clusters.
    """
    n_items = int(table.count.sum())
    row_sizes, row_repeats = np.unique(table.row_sizes[table.row_sizes > 0], return_counts=True)
    column_sizes, column_repeats = np.unique(table.column_sizes[table.column_sizes > 0], return_counts=True)
    terms = run_tasks(lambda size: _sum_expected_terms(n_items, size, column_sizes, column_repeats), row_sizes.tolist())
    return float((row_repeats * terms).sum() / n_items)


@kernel
def _sum_expected_terms(n_items: int, a: int, sizes: IntArray, repeats: IntArray) -> float:
    """Sum E[x log(a b / x^2)] over clusters of size b, where x is the overlap with a cluster of size ``a``.

    x is hypergeometric. Its probabilities are computed by recurrence from the mode outwards, without factorials.
    O(sqrt(a b / n_items)) for each entry of ``sizes``.
    """
    total = 0.0
    for i in range(len(sizes)):
        b = sizes[i]
        mode = (a + 1) * (b + 1) // (n_items + 2)
        mass = term = 0.0
        for step in (1, -1):
            x, probability = float(mode), 1.0
            while probability > _TAIL_TOLERANCE:
                if step == 1 or x != mode:
                    mass += probability
                    term += probability * x * np.log(a / x * (b / x)) if x else 0.0
                if step == 1:
                    probability *= (a - x) * (b - x) / ((x + 1) * (n_items - a - b + x + 1))
                else:
                    probability *= x * (n_items - a - b + x) / ((a - x + 1) * (b - x + 1))
                x += step
        total += repeats[i] * term / mass
    return total
