"""The inner loop of modularity's local moves: which adjacent community a node should join."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, Index, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.runtime.jit import inline_kernel, kernel

ANY_GROUP = -1  # as ``group``: no neighbor is excluded
NO_COMMUNITY = -1  # as a result: the node is best alone

_COMMUNITY = np.dtype([("volume", float), ("weight", float)])
_TOLERANCE, _EPSILON = 1e-10, 2.0**-52  # a smaller gain, as a fraction of the node's volume, may be a rounding error
_LOW_BITS = (1 << 32) - 1
_MULTIPLIER = 0x9E3779B1  # scrambles the labels, so that ties favor no region of the graph
_INVERSE = pow(_MULTIPLIER, -1, 1 << 32)


class CommunitySearch(NamedTuple):
    """The state that ``find_best_community`` keeps between nodes."""

    communities: Array  # (n_communities,) of _COMMUNITY; the caller updates ``volume`` after a move
    offset: FloatArray  # (1,) stands for zero in ``weight``; it rises for each node, so that no reset is needed
    penalty: float  # the resolution divided by the total volume
    salt: int  # below 2**32, for breaking ties


@kernel
def create_search(labels: IntArray, volumes: FloatArray, penalty: float, salt: int) -> CommunitySearch:
    """Return the state for nodes with ``volumes`` (n_nodes,) in the communities ``labels``, which are below n_nodes."""
    communities = np.zeros(len(volumes), _COMMUNITY)
    for node in range(len(labels)):
        communities[labels[node]].volume += volumes[node]
    return CommunitySearch(communities, np.zeros(1), penalty, salt)


@inline_kernel
def find_best_community(
    adjacency: Adjacency,
    row: Index,
    volume: float,
    label: int,
    labels: IntArray,
    search: CommunitySearch,
    groups: IntArray,
    group: Index,
) -> int:
    """Return the community that gives a node the highest modularity, or ``NO_COMMUNITY``. O(its edges).

    The node has the edges of ``row``, whose weights sum to at most ``volume``, and is counted in the community
    ``label``, which wins a tie. Only neighbors whose entry of ``groups`` (n_nodes,) equals ``group`` attract it.

    A community's gain only rises as its edges are added, so the highest running gain is the highest final one. The
    loop has no branch: a positive float orders like its bits, of which the lower half is replaced by the label.
    """
    communities, penalty, scale, best_key = search.communities, search.penalty, 1 / max(volume, 1e-300), np.int64(0)
    search.offset[0] = offset = search.offset[0] + 2
    start, stop = np.uint64(adjacency.indptr[row]), np.uint64(adjacency.indptr[np.uint64(row) + np.uint64(1)])
    own_volume, communities[label].volume = communities[label].volume, max(communities[label].volume - volume, 0.0)
    for edge in range(start, stop):
        neighbor = np.uint32(adjacency.indices[edge])
        other, is_allowed = np.uint32(labels[neighbor]), (group == ANY_GROUP) or groups[neighbor] == group
        community = communities[other]
        previous = community.weight if community.weight > offset else offset
        community.weight = total = previous + adjacency.weights[edge] * scale * is_allowed
        gain_bits = np.float64(total - offset - penalty * community.volume).view(np.int64)
        best_key = max(best_key, gain_bits & ~_LOW_BITS | (other ^ search.salt) * _MULTIPLIER & _LOW_BITS)
    best = (best_key * _INVERSE ^ search.salt) & _LOW_BITS if best_key > _LOW_BITS else np.int64(label)
    own_gain = max(communities[label].weight - offset, 0.0) - penalty * communities[label].volume
    best_gain = max(communities[best].weight - offset, 0.0) - penalty * communities[best].volume
    communities[label].volume, tolerance = own_volume, _TOLERANCE + _EPSILON * offset * (stop - start)
    if best_gain > max(own_gain + tolerance, 0.0):
        return int(best)
    return NO_COMMUNITY if own_gain < -tolerance else label
