"""Order-independent hashes of nodes and communities, by which a later run finds what changed without the old data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import Data
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points
from graphclust.partition.levels import encode_communities
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.random_streams import mix_bits

_NODE_DETAILS = ("node_hashes", "node_digests", "node_degrees")


@dataclass(frozen=True, eq=False)
class Digests:
    """Hashes of the nodes of ``data``. Sums of hashes wrap around, so they do not depend on any order."""

    data: Data
    key_hashes: IntArray  # (n_nodes,)
    content_hashes: IntArray  # (n_nodes,) of the key and the features
    node_digests: IntArray  # (n_nodes,) of the key, the features and the edges
    degrees: IntArray  # (n_nodes,)

    def to_details(self) -> dict[str, Any]:
        """Return the entries of ``Result.details`` that ``compare_nodes`` reads."""
        return dict(zip(_NODE_DETAILS, (self.key_hashes, self.node_digests, self.degrees), strict=True))

    def compare_nodes(self, details: Any) -> tuple[BoolArray, FloatArray] | None:
        """Return whether each node differs from its record in ``details``, and at least which share of its edges does.

        Returns None if ``details`` has no digests.
        """
        if not all(name in details for name in _NODE_DETAILS):
            return None
        key_hashes, node_digests, degrees = (np.asarray(details[name]) for name in _NODE_DETAILS)
        if (index := pd.Index(key_hashes)).has_duplicates:  # distinct keys with one text, such as 1 and "1"
            return None
        indices = index.get_indexer(self.key_hashes)
        is_changed = (indices < 0) | (node_digests[indices] != self.node_digests)
        old_degrees = np.where(indices < 0, 0, degrees[indices])
        shares = np.abs(self.degrees - old_degrees).clip(1) / np.maximum(self.degrees, old_degrees).clip(1)
        return is_changed, shares * is_changed

    def digest_communities(self, levels: IntArray) -> tuple[IntArray, IntArray]:
        """Return the number of each community of ``levels``, and the hash of its nodes and internal edges."""
        edge_sums = np.zeros(levels.shape, np.int64)
        if isinstance(self.data, Graph):
            node_levels = np.ascontiguousarray(levels.T, np.int32)
            _sum_internal_edges(
                self.data.source, self.data.target, self.data.weight, self.key_hashes, node_levels, edge_sums
            )
        node_sums, communities, digests = self.content_hashes, [], []
        for level in reversed(range(len(levels))):
            node_sums = node_sums + edge_sums[level]
            totals = np.zeros(levels[level].max() + 1, np.int64)
            np.add.at(totals, levels[level], node_sums)
            clusters = np.flatnonzero(np.bincount(levels[level]))
            communities.append(encode_communities(clusters, level))
            digests.append(totals[clusters])
        return np.concatenate(communities), np.concatenate(digests)


def compute_digests(data: Data) -> Digests:
    """Hash the keys, features and edges of ``data``."""
    content_hashes = key_hashes = _hash_keys(data.keys)
    degrees = np.zeros(data.n_nodes, np.int32)
    if isinstance(data, Points):
        content_hashes = _hash_integers(key_hashes + _hash_rows(data))
        return Digests(data, key_hashes, content_hashes, content_hashes, degrees)
    if data.features is not None:
        content_hashes = key_hashes.copy()
        content_hashes[data.features.mask] += _hash_rows(data.features.points)
    content_hashes = _hash_integers(content_hashes)
    node_digests = content_hashes.copy()
    _sum_incident_edges(data.source, data.target, data.weight, key_hashes, node_digests, degrees)
    return Digests(data, key_hashes, content_hashes, node_digests, degrees)


def _hash_integers(values: Array) -> IntArray:
    return pd.util.hash_array(values.astype(np.int64) + 1).view(np.int64)  # its hash of 0 is 0


def _hash_keys(keys: Keys) -> IntArray:
    if (index := keys.to_index()).dtype.kind in "iu":
        return _hash_integers(index.to_numpy())
    return pd.util.hash_array(np.array(list(map(ascii, keys.as_list)), object), categorize=False).view(np.int64)


def _hash_rows(points: Points) -> IntArray:
    values: Any = points.values
    column_hashes = _hash_integers(np.arange(values.shape[1]))
    if not points.is_sparse:
        return _sum_rows(np.arange(len(values) + 1) * values.shape[1], column_hashes, values.ravel())
    return _sum_rows(values.indptr.astype(np.int64), column_hashes[values.indices], values.data)


@inline_kernel
def _hash_value(salt: int, value: float) -> np.int64:
    """Hash a value in single precision, which a round trip through a file or a database preserves."""
    return np.int64(mix_bits(np.uint64(salt + np.float32(value).view(np.int32))))


@kernel
def _sum_rows(indptr: IntArray, salts: IntArray, values: FloatArray) -> IntArray:
    """Return the hash (n_rows,) of each row's non-zero values. ``salts`` has an entry per column or per value."""
    sums = np.zeros(len(indptr) - 1, np.int64)
    for row in range(len(sums)):
        offset = 0 if len(salts) == len(values) else indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            sums[row] += _hash_value(salts[entry - offset], values[entry]) * (values[entry] != 0)
    return sums


@kernel
def _sum_incident_edges(
    source: IntArray, target: IntArray, weights: FloatArray, key_hashes: IntArray, sums: IntArray, degrees: IntArray
) -> None:
    """Add each edge's hash to the ``sums`` (n_nodes,) of both ends, and count it in ``degrees``. O(n_edges)."""
    for edge in range(len(source)):
        edge_hash = _hash_value(key_hashes[source[edge]] + key_hashes[target[edge]], weights[edge])
        for node in (source[edge], target[edge]):
            sums[node] += edge_hash
            degrees[node] += 1


@kernel
def _sum_internal_edges(
    source: IntArray, target: IntArray, weights: FloatArray, key_hashes: IntArray, node_levels: IntArray, sums: IntArray
) -> None:
    """Add each edge's hash to ``sums`` (n_levels, n_nodes) at the finest level that contains the edge. O(m levels)."""
    for edge in range(len(source)):
        first, second, depth = source[edge], target[edge], 0
        for level in range(len(sums)):
            depth += node_levels[first, level] == node_levels[second, level]
        if depth:
            sums[depth - 1, first] += _hash_value(key_hashes[first] + key_hashes[second], weights[edge])
