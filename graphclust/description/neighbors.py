"""The shared neighbors that connect the clusters of a bipartite projection."""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.description.enrichment import count_by_cluster, find_enriched_values

_N_PERMUTATIONS = 20  # enough to estimate the mean and the deviation of the null distribution
_MIN_Z_SCORE = 5.0  # far beyond the normal quantile, since the null distribution is skewed


class SharedNeighbors(NamedTuple):
    """The links of the projected nodes to the nodes that they were projected through.

    Attributes
    ----------
    incidence : sparse array of shape (n_nodes, n_neighbors)
        Nonzero where a node links to a neighbor.
    columns : sequence of str
        The kind of each neighbor, such as its label ``"Phone"``.
    values : sequence
        The caption of each neighbor, such as ``"555-0100"``.
    """

    incidence: Any
    columns: Any
    values: Any


def find_shared_neighbors(labels: IntArray, shared_neighbors: SharedNeighbors) -> pd.DataFrame:
    """Return the neighbors that are over-represented in a cluster, if the clusters follow the neighbors at all.

    A phone that two accounts share holds their cluster together, yet can never be significant among thousands of
    tests. So one permutation test covers all neighbors: it compares the share of their pairs of nodes that lie in one
    cluster with that under shuffled labels.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
    shared_neighbors : SharedNeighbors

    Returns
    -------
    DataFrame
        A candidate table with ``value_index`` and ``p_value``. It is empty if the test fails.

    Raises
    ------
    InputError
        If the shape of ``incidence`` does not match the nodes and the neighbors.
    """
    incidence, columns, values = shared_neighbors
    if incidence.shape != (len(labels), len(values)) or len(columns) != len(values):
        raise InputError(
            f"shared_neighbors has incidence.shape={incidence.shape}, {len(columns)} columns and {len(values)} values, "
            f"for {len(labels)} nodes. Pass one row per node, and one column and value per neighbor."
        )
    indicators = sparse.csr_array(incidence != 0, dtype=np.int64)
    degrees = np.maximum(indicators.sum(axis=0), 2)

    def compute_cohesion(node_labels: IntArray) -> float:
        counts = count_by_cluster(node_labels, indicators)
        return float((counts.data * (counts.data - 1) / (degrees[counts.col] - 1)).sum())

    rng = np.random.default_rng(0)
    null = [compute_cohesion(rng.permutation(labels)) for _ in range(_N_PERMUTATIONS)]
    table = find_enriched_values(labels, indicators).table
    if compute_cohesion(labels) <= np.mean(null) + _MIN_Z_SCORE * max(np.std(null), 0.3):
        return table[:0]
    # A hub is frequent in some cluster by chance, so it must be mostly inside, or significant on its own.
    return table[(2 * table["count"] > table["total"]) | (table["p_value"] * len(values) < 0.01)]
