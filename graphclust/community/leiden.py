"""The Leiden algorithm for modularity (Traag, Waltman and van Eck, 2019), with greedy refinement.

igraph's implementation holds the GIL and uses one global random generator. This one releases the GIL, and takes the
visiting order and all tie-breaking from the generator that it is given.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from graphclust.community.best_community import (
    ANY_GROUP,
    NO_COMMUNITY,
    CommunitySearch,
    create_search,
    find_best_community,
)
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.contraction import (
    compact_labels,
    compute_strengths,
    contract_graph,
    number_by_occurrence,
    sum_by_label,
)
from graphclust.runtime.intrinsics import multiply_high, prefetch
from graphclust.runtime.jit import kernel, nonallocating_kernel
from graphclust.runtime.parallel import raise_if_cancelled
from graphclust.runtime.random_streams import mix_bits

_MIN_VISITS_PER_CALL = 1 << 18  # Ctrl-C is handled between calls, each of which sets up arrays over the nodes
_MIN_BLOCKS, _MAX_BLOCK_SIZE = 256, 256  # consecutive nodes are visited several times as fast as random ones
_MAX_UNSORTED_SHARE = 1 / 32  # of the nodes: a longer queue is put back into the visiting order
_PREFETCH_DISTANCE = 3  # nodes


def run_leiden(
    adjacency: Adjacency,
    rng: np.random.Generator,
    resolution: float = 1.0,
    start: IntArray | None = None,
    iterations: int = 2,
) -> IntArray:
    """Find connected communities with high modularity.

    Parameters
    ----------
    adjacency : Adjacency
        The graph, whose weights are similarities.
    rng : numpy.random.Generator
        Source of the visiting order and of tie-breaking.
    resolution : float
        Higher values give smaller communities.
    start : ndarray of shape (n_nodes,), optional
        Initial labels. The default is one community for each node.
    iterations : int
        Number of passes. The second corrects early mistakes, and more change little.

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
        Consecutive from 0.
    """
    labels = np.arange(len(adjacency.indptr) - 1, dtype=np.int32)
    if len(adjacency.weights):
        labels, volumes = labels if start is None else compact_labels(start), compute_strengths(adjacency)
        for _ in range(iterations):
            labels = _run_iteration(adjacency, volumes, resolution / float(volumes.sum()), labels, rng)
    return labels.astype(np.int64)


def move_nodes(
    adjacency: Adjacency,
    volumes: FloatArray,
    resolution: float,
    labels: IntArray,
    rng: np.random.Generator,
    max_visits: float = np.inf,
) -> IntArray:
    """Run only the local moving phase: move single nodes until no move raises the modularity.

    Parameters
    ----------
    adjacency : Adjacency
        The graph, whose weights are similarities.
    volumes : ndarray of shape (n_nodes,)
        Weighted degree of each node, self-loops included.
    resolution : float
        Higher values give smaller communities.
    labels : ndarray of shape (n_nodes,)
        Initial labels, from 0 to n_nodes - 1.
    rng : numpy.random.Generator
        Source of the visiting order and of tie-breaking.
    max_visits : float, optional
        Stops earlier, after about this mean number of visits to a node.

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
        Consecutive from 0. A community may be disconnected.
    """
    return _move_until_stable(
        adjacency, volumes, resolution / float(volumes.sum()), labels, _draw_salt(rng), max_visits
    )


def _run_iteration(
    adjacency: Adjacency, volumes: FloatArray, penalty: float, labels: IntArray, rng: np.random.Generator
) -> IntArray:
    """Move nodes, refine the communities and contract the refined parts, until no part grows."""
    levels: list[IntArray] = []
    while True:
        labels = _move_until_stable(adjacency, volumes, penalty, labels, salt := _draw_salt(rng), np.inf)
        parts = number_by_occurrence(_refine_communities(adjacency, volumes, penalty, labels, salt))
        if (n_parts := int(parts.max()) + 1) == len(labels):
            return reduce(np.take, reversed(levels), parts)
        part_labels = np.empty(n_parts, np.int32)
        part_labels[parts] = labels  # below n_parts, since each community has a part
        adjacency, volumes, labels = contract_graph(adjacency, parts), sum_by_label(parts, volumes), part_labels
        levels.append(parts)


def _draw_salt(rng: np.random.Generator) -> int:
    return int(rng.bit_generator.random_raw()) >> 32


def _move_until_stable(
    adjacency: Adjacency, volumes: FloatArray, penalty: float, labels: IntArray, salt: int, max_visits: float
) -> IntArray:
    """Return the labels after the local moving phase, numbered in order of their first nodes."""
    labels, is_queued, n_remaining = labels.astype(np.int32), np.ones(len(labels), bool), max_visits * len(labels)
    while True:
        raise_if_cancelled()
        n_visits = int(min(n_remaining, max(2 * len(labels), _MIN_VISITS_PER_CALL)))
        n_remaining -= n_visits
        if not _move_queued(adjacency, volumes, penalty, labels, salt, is_queued, n_visits, n_remaining < 1):
            return number_by_occurrence(labels)


@kernel
def _list_visiting_order(n_nodes: int, salt: int) -> IntArray:
    """Return the nodes in a random order that keeps blocks of them together."""
    block_size = 1 + min(n_nodes // _MIN_BLOCKS, _MAX_BLOCK_SIZE)
    blocks, order, n_listed = np.zeros(-(-n_nodes // block_size), np.int32), np.empty(n_nodes, np.int32), 0
    for index in range(len(blocks)):  # Fisher-Yates
        other = multiply_high(mix_bits(np.uint64(salt << 32 | index)), np.uint64(index + 1))
        blocks[index], blocks[other] = blocks[other], index
    for index in range(len(blocks)):
        start = int(blocks[index]) * block_size
        for node in range(start, min(start + block_size, n_nodes)):
            order[n_listed], n_listed = node, n_listed + 1
    return order


class _MoveState(NamedTuple):
    labels: IntArray  # (n_nodes,)
    sizes: IntArray  # (n_nodes,) of the communities
    empty_labels: IntArray  # (n_nodes + 1,) a stack of the empty communities
    is_queued: BoolArray  # (n_nodes,) whether a neighbor has moved since the node's last visit
    queue: IntArray  # (n_nodes + 1,) the nodes of the next round


@kernel
def _move_queued(
    adjacency: Adjacency,
    volumes: FloatArray,
    penalty: float,
    labels: IntArray,
    salt: int,
    is_queued: BoolArray,
    max_visits: int,
    is_last_call: bool,
) -> bool:
    """Visit the queued nodes in rounds, updating ``labels`` and ``is_queued``. Returns whether to call again."""
    n_nodes, n_empty, search = len(labels), 0, create_search(labels, volumes, penalty, salt)
    sizes, empty_labels = np.zeros(n_nodes, np.int32), np.zeros(n_nodes + 1, np.int32)
    for label in labels:
        sizes[label] += 1
    for label in range(n_nodes):
        empty_labels[n_empty], n_empty = label, n_empty + (sizes[label] == 0)
    nodes, queue = np.zeros(n_nodes + 1, np.int32), np.zeros(n_nodes + 1, np.int32)
    order, n_queued = _list_visiting_order(n_nodes, salt), n_nodes
    while n_queued and max_visits:
        if n_queued > _MAX_UNSORTED_SHARE * n_nodes:
            n_queued = 0
            for node in order:
                queue[n_queued], n_queued = node, n_queued + is_queued[node]
        n_visits, nodes, queue = min(n_queued, max_visits), queue, nodes
        max_visits -= n_visits
        state, should_queue = (
            _MoveState(labels, sizes, empty_labels, is_queued, queue),
            max_visits > 0 or not is_last_call,
        )
        n_added, n_empty = _move_listed_nodes(
            nodes[:n_visits], adjacency, volumes, search, state, should_queue, n_empty
        )
        n_queued += n_added - n_visits
    return n_queued > 0 and not is_last_call


@nonallocating_kernel
def _move_listed_nodes(
    nodes: IntArray,
    adjacency: Adjacency,
    volumes: FloatArray,
    search: CommunitySearch,
    state: _MoveState,
    should_queue: bool,
    n_empty: int,
) -> tuple[int, int]:
    """Move each of ``nodes`` to its best community. Returns the length of the queue and ``n_empty``. O(their edges).

    With ``should_queue``, a move queues the neighbors outside the node's new community.
    """
    (indptr, indices, weights), (labels, sizes, empty_labels, is_queued, queue) = adjacency, state
    n_queued = 0
    for index in range(len(nodes)):
        upcoming = indptr[np.uint32(nodes[min(index + _PREFETCH_DISTANCE, len(nodes) - 1)])]
        prefetch(indices, upcoming)
        prefetch(weights, upcoming)
        node = np.uint32(nodes[index])
        label, volume, is_queued[node] = labels[node], volumes[node], False
        best = find_best_community(adjacency, node, volume, label, labels, search, labels, ANY_GROUP)
        if best == label or (best == NO_COMMUNITY and sizes[label] == 1):
            continue
        if best == NO_COMMUNITY:
            best, n_empty = empty_labels[n_empty - 1], n_empty - 1
        labels[node], sizes[best], sizes[label] = best, sizes[best] + 1, sizes[label] - 1
        search.communities[best].volume += volume
        search.communities[label].volume = (search.communities[label].volume - volume) * (sizes[label] > 0)
        empty_labels[n_empty], n_empty = label, n_empty + (sizes[label] == 0)
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1] * should_queue)):
            neighbor = np.uint32(indices[edge])
            is_new = (labels[neighbor] != best) & (not is_queued[neighbor])
            is_queued[neighbor] |= is_new
            queue[np.uint64(n_queued)], n_queued = neighbor, n_queued + is_new
    return n_queued, n_empty


@kernel
def _refine_communities(
    adjacency: Adjacency, volumes: FloatArray, penalty: float, labels: IntArray, salt: int
) -> IntArray:
    """Merge each node that is still alone into the best adjacent part of its own community. O(n_edges).

    Returns the part (n_nodes,) of each node. Parts grow only along edges, so each is connected.
    """
    parts, is_singleton = np.zeros(len(labels), np.int32), np.zeros(len(labels), np.bool_)
    for node in range(len(labels)):
        parts[node], is_singleton[node] = node, True
    search = create_search(parts, volumes, penalty, salt)
    for node in _list_visiting_order(len(labels), salt):
        if is_singleton[node]:
            group = np.uint32(labels[node])
            best = find_best_community(adjacency, np.uint32(node), volumes[node], node, parts, search, labels, group)
            if best != node:
                parts[node], is_singleton[node], is_singleton[best] = best, False, False
                search.communities[best].volume += volumes[node]
    return parts
