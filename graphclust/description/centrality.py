"""How central each node is in its cluster."""

import numpy as np
lazy from scipy.sparse import csr_array

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import Data
from graphclust.graph.points import reduce_dimensions
from graphclust.runtime.parallel import split_into_slices

_VALUES_PER_BLOCK = 1 << 15  # a block stays in the cache
_N_SPARSE_DIMENSIONS = 50  # enough to rank the members of a topic


def compute_centrality(data: Data | None, labels: IntArray) -> FloatArray:
    """Score each node by its weighted degree within its cluster, or by its negated distance to the cluster's mean.

    Parameters
    ----------
    data : Graph, Points or None
        Without data, all scores are 0. Precomputed distances give the negated mean distance to the members.
    labels : ndarray of shape (n_nodes,)

    Returns
    -------
    ndarray of shape (n_nodes,)
        Larger is more central. Only scores within one cluster are comparable.
    """
    n_nodes = len(labels)
    if data is None:
        return np.zeros(n_nodes)
    if isinstance(data, Graph):
        is_inside = labels[data.source] == labels[data.target]
        weights = data.weight[is_inside]
        if data.weight_type == "distance":
            weights = 1 / (1 + weights / (weights.sum() / max(len(weights), 1) or 1))
        return np.add(*(np.bincount(ends[is_inside], weights, n_nodes) for ends in (data.source, data.target)))
    values, sizes = reduce_dimensions(data, _N_SPARSE_DIMENSIONS).values, np.bincount(labels)[labels]
    if data.metric == "precomputed":
        return -np.array([row[labels == label].sum() for row, label in zip(values, labels, strict=True)]) / sizes
    norms = np.sqrt(np.einsum("ij,ij->i", values, values)) if data.metric == "cosine" else np.ones(n_nodes)
    scales = 1 / np.where(norms > 0, norms, 1)
    means = csr_array((scales / sizes, (labels, np.arange(n_nodes)))) @ values
    squared_distances = np.empty(n_nodes)
    for block in split_into_slices(n_nodes, max(1, _VALUES_PER_BLOCK // values.shape[1])):
        offsets = means[labels[block]]
        offsets -= values[block] * scales[block, None] if data.metric == "cosine" else values[block]
        squared_distances[block] = np.einsum("ij,ij->i", offsets, offsets)
    return -np.sqrt(squared_distances)
