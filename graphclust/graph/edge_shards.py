"""Operations on the shards of an edge list. Their results do not depend on how the edges are divided."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
lazy import dask.dataframe as dd
lazy import pandas as pd
lazy import pyarrow as pa

from graphclust.core.typing import Array, IntArray
from graphclust.graph.components import label_components, unite_endpoints
from graphclust.graph.edge_list import EdgeList, concatenate_edges, merge_sorted_edges, take_rows
from graphclust.graph.grouping import group_by_label
from graphclust.runtime.jit import kernel
from graphclust.runtime.random_streams import mix_bits
from graphclust.runtime.shards import Shards

_RECORD = np.dtype([("source", np.int32), ("target", np.int32), ("weight", np.float64)])


class Grid(NamedTuple):
    """A layout in which the nodes are hashed into groups, and a shard holds the edges between two groups."""

    n_groups: int = 1

    @classmethod
    def for_shard_count(cls, n_shards: int) -> Grid:
        """Return the smallest grid whose shards hold at most ``1 / n_shards`` of the edges on average."""
        return cls(math.ceil(math.sqrt(2 * n_shards)) if n_shards > 1 else 1)

    @property
    def n_shards(self) -> int:
        return self.n_groups * (self.n_groups + 1) // 2

    @property
    def shard_groups(self) -> tuple[IntArray, ...]:
        """The first and the second group (n_shards,) of each shard."""
        return np.triu_indices(self.n_groups)

    @property
    def shard_indices(self) -> IntArray:
        """The shard (n_groups, n_groups) of each pair of groups."""
        indices = np.zeros((self.n_groups, self.n_groups), np.int32)
        indices[self.shard_groups] = np.arange(self.n_shards)
        return np.maximum(indices, indices.T)

    def assign_edges(self, source: IntArray, target: IntArray) -> IntArray:
        """Return the shard (n_edges,) of each edge."""
        return self.shard_indices[hash_nodes(source, self.n_groups), hash_nodes(target, self.n_groups)]


def hash_nodes(nodes: IntArray, n_groups: int) -> IntArray:
    """Return a pseudorandom group below ``n_groups`` for each of the node indices ``nodes``."""
    return hash_pairs(nodes, nodes, n_groups)


@kernel
def hash_pairs(source: IntArray, target: IntArray, n_groups: int) -> IntArray:
    """Return a pseudorandom group (n_edges,) below ``n_groups`` for each ordered pair of node indices."""
    groups = np.empty(len(source), np.int32)
    for edge in range(len(source)):
        bits = mix_bits(np.uint64((np.int64(source[edge]) + 1) << 32 | target[edge])) >> np.uint64(32)
        groups[edge] = bits * np.uint64(n_groups) >> np.uint64(32)
    return groups


def shuffle_edges(
    shards: Shards[EdgeList], assign: Callable[[IntArray, IntArray], IntArray], n_shards: int
) -> Shards[EdgeList]:
    """Move each edge to another shard with dask's shuffle. The edges of a new shard keep their order.

    Parameters
    ----------
    shards : Shards of EdgeList
    assign : callable
        Maps ``source`` and ``target`` to the new shards, of shape (n_edges,) or (n_edges, n_copies). -1 is no shard.
    n_shards : int
        The number of new shards.
    """
    # One row holds all edges from one shard to another, since dask's cost per row exceeds that of the methods.
    frames = shards.map(_pack_edges, range(len(shards)), assign=assign, n_shards=n_shards)
    meta = _pack_edges(concatenate_edges([]), 0, assign, n_shards)[:0]
    method = {} if shards.client is None else {"shuffle_method": "p2p"}  # the client need not be the default one
    shuffled = dd.from_delayed(frames.parts, meta, verify_meta=False).set_index(
        "destination", divisions=list(range(n_shards + 1)), **method
    )
    return Shards(shuffled.to_delayed(), shards.client).map(_unpack_edges)


def _pack_edges(edges: EdgeList, origin: int, assign: Callable[..., IntArray], n_shards: int) -> pd.DataFrame:
    members, indptr = group_by_label(assign(edges.source, edges.target), n_shards)
    records = np.empty(len(members), _RECORD)
    for name, column in zip(EdgeList._fields, edges, strict=True):
        records[name] = column[members]
    buffers = [None, pa.py_buffer(indptr * _RECORD.itemsize), pa.py_buffer(records.view(np.uint8))]
    payloads = pd.arrays.ArrowExtensionArray(pa.Array.from_buffers(pa.large_binary(), n_shards, buffers))
    return pd.DataFrame({"destination": np.arange(n_shards), "origin": origin, "records": payloads})


def _unpack_edges(frame: pd.DataFrame) -> EdgeList:
    records = np.frombuffer(b"".join(frame.sort_values("origin")["records"]), _RECORD)
    return EdgeList(*(records[name].copy() for name in EdgeList._fields))


def reduce_arrays(shards: Shards[Any], operation: np.ufunc) -> Array:
    """Combine arrays of one shape by ``operation``, such as ``np.add`` or ``np.maximum``."""
    return np.asarray(shards.reduce(partial(reduce, operation)))


def count_edges(shards: Shards[Any]) -> int:
    """Return the number of edges in all ``shards``."""
    return sum(shards.map(lambda edges: len(edges.source)).compute())


def count_degrees(shards: Shards[Any], n_nodes: int) -> IntArray:
    """Return the number of edges (n_nodes,) at each node."""
    counts = shards.map(lambda edges: np.bincount(np.append(edges.source, edges.target), minlength=n_nodes))
    return reduce_arrays(counts, np.add)


def collect_edges[T: tuple[Any, ...]](shards: Shards[T]) -> T:
    """Return the sorted edges of all ``shards`` in this process, sorted by (source, target)."""
    return merge_sorted_edges(shards.compute())


def sample_edges[T: tuple[Any, ...]](edges: T, stride: int) -> T:
    """Return about one in ``stride`` of ``edges``, selected by a hash of the endpoints."""
    return edges if stride == 1 else take_rows(edges, hash_pairs(edges[0], edges[1], stride) == 0)


def label_shard_components(shards: Shards[Any], n_nodes: int) -> IntArray:
    """Return ``label_components`` of the edges in all ``shards``."""
    return label_components(n_nodes, *find_spanning_forest(shards, n_nodes))


def find_spanning_forest(shards: Shards[Any], n_nodes: int) -> tuple[IntArray, IntArray]:
    """Return the endpoints of some spanning forest of all ``shards``, each of which reduces to its own."""
    merge = partial(_merge_forests, n_nodes)
    return shards.map(lambda edges: merge([edges])).reduce(merge)


def _merge_forests(n_nodes: int, parts: list[Any]) -> tuple[IntArray, IntArray]:
    source, target = (np.concatenate([part[side] for part in parts]) for side in range(2))
    is_acyclic = unite_endpoints(np.arange(n_nodes, dtype=np.int32), source, target)
    return source[is_acyclic], target[is_acyclic]
