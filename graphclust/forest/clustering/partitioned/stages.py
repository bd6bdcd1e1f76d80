"""The stages that read the edges of a network, for a ``PartitionedNetwork``. Each uses the single-machine kernel."""

# A PartitionedNetwork has the methods of a Network, but cannot be the subtype that mypy requires for dispatch.
# mypy: disable-error-code="misc"

import numpy as np

from graphclust.community.leiden import move_nodes
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.forest.clustering.block_model import sweep_beliefs, update_beliefs
from graphclust.forest.clustering.criterion import measure_cuts, sum_cuts
from graphclust.forest.clustering.draws import Draw, draw_partitions
from graphclust.forest.clustering.embedding import compute_centroids, fill_walk_step, take_walk_step
from graphclust.forest.clustering.kmeans import run_kmeans
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.null_models import count_significant_eigenvalues
from graphclust.forest.clustering.partitioned.network import PartitionedNetwork, compute_node_values
from graphclust.forest.clustering.partitioned.rows import Rows, prefetch_neighbor
from graphclust.forest.clustering.partitioned.spectrum import count_outlying_eigenvalues
from graphclust.forest.clustering.regrouping import improve_modularity
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.contraction import sum_by_label
from graphclust.graph.edge_shards import reduce_arrays
from graphclust.partition.coclustering import Memberships
from graphclust.runtime.jit import kernel
from graphclust.runtime.progress import report_progress
from graphclust.runtime.row_vectors import compute_squared_distance, create_rows, load_row

_MIN_EDGES_PER_NODE = 4  # of a sample: a sparser one loses weak communities, and so do larger groups
_N_CANDIDATES = 3  # clusters to which k-means may move a node
_TOTALS = ["volume", "size", "internal_weight"]


def _reduce_network(network: PartitionedNetwork, rng: np.random.Generator) -> tuple[Network, IntArray]:
    """Contract groups of nodes until the edges between them fit in memory, or their sample is dense enough.

    Each round halves the nodes of a sample by local moves, and samples again. Returns the last network, and the group
    (n_nodes,) of each node.
    """
    groups, max_nodes = np.arange(network.n_nodes, dtype=np.int32), network.max_edges / _MIN_EDGES_PER_NODE
    sample, is_sampled = network.sample(rng), network.n_edges > network.max_edges
    resolution = sample.n_nodes**2 / sample.n_edges  # at half of it, a mean edge just joins two nodes of mean volume
    while is_sampled and (n_linked := np.count_nonzero(sample.degrees)) > max_nodes:
        while np.count_nonzero(sample.degrees) > max(max_nodes, n_linked / 2):
            resolution /= 2
            labels = move_nodes(sample.adjacency, sample.volumes, resolution, np.arange(sample.n_nodes), rng)
            sample, groups = sample.contract(labels), labels[groups]
        sample = network.contract(groups, rng)
        is_sampled = network.is_sampled(sample)
    return sample, groups


@draw_partitions.register
def _draw_partitions(network: PartitionedNetwork, seed: int, n_draws: int) -> list[Draw]:
    """Make each draw on a reduction of its own, so that the consensus averages over the samples too."""
    draws = []
    for index in range(n_draws):
        report_progress("Sampling the edges", index, n_draws)
        sample, groups = _reduce_network(network, np.random.default_rng([seed, 3, index]))
        (draw,) = draw_partitions(sample, seed, n_draws, slice(index, index + 1))
        draws.append(draw._replace(labels=draw.labels[groups]))
    report_progress("Sampling the edges", n_draws, n_draws)
    return draws


@measure_cuts.register
def _measure_cuts(
    origin: PartitionedNetwork, leaves: IntArray, network: Network, links: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Measure on all edges if ``network`` is a sample, whose noise the merges have selected for."""
    if not origin.is_sampled(network):
        return measure_cuts(network, leaves, network, links)
    totals = reduce_arrays(origin.shards.map(_sum_row_cuts, leaves=leaves.astype(np.int32), links=links), np.add)
    return sum_by_label(leaves, origin.volumes), totals[: network.n_nodes], totals[network.n_nodes :]


def _sum_row_cuts(rows: Rows, leaves: IntArray, links: IntArray) -> FloatArray:
    return np.concatenate(sum_cuts(rows.indptr, leaves.take(rows.indices), rows.weights, leaves[rows.nodes], links))


count_significant_eigenvalues.register(PartitionedNetwork, count_outlying_eigenvalues)


@improve_modularity.register
def _improve_modularity(
    network: PartitionedNetwork, labels: IntArray, resolution: float, rng: np.random.Generator
) -> IntArray:
    return improve_modularity(network.sample(rng), labels, resolution, rng)


@take_walk_step.register
def _take_walk_step(network: PartitionedNetwork, vectors: FloatArray, result: FloatArray) -> FloatArray:
    result[:] = compute_node_values(network.shards, _walk_rows, volumes=network.volumes, walked=vectors)
    return result


def _walk_rows(rows: Rows, volumes: FloatArray, walked: FloatArray) -> FloatArray:
    own, result = walked[rows.nodes], create_rows(len(rows.nodes))
    fill_walk_step(*rows.adjacency, volumes[rows.nodes], own, walked, result, (0, len(own)))
    return result


@run_kmeans.register
def _run_kmeans(
    network: PartitionedNetwork, vectors: FloatArray, labels: IntArray, *, is_rough: bool = False
) -> IntArray:
    """Run k-means in memory, on the edges from each node to the adjacent clusters with the nearest centroids."""
    labels = labels.astype(np.int32)
    shared = {"vectors": vectors, "labels": labels, "centroids": compute_centroids(vectors, labels, network.sizes)}
    neighbors = compute_node_values(network.shards, _select_candidates, **shared).ravel()
    adjacency = Adjacency(np.arange(network.n_nodes + 1) * _N_CANDIDATES, neighbors, np.ones(len(neighbors)))
    return run_kmeans(Network(adjacency, network.volumes, network.sizes), vectors, labels, is_rough=is_rough)


@kernel
def _select_candidates(rows: Rows, vectors: FloatArray, labels: IntArray, centroids: FloatArray) -> IntArray:
    """Return a neighbor (n_rows, _N_CANDIDATES) in each of the nearest other clusters, or the node. O(n_entries)."""
    nodes, indptr, indices, _ = rows
    neighbors, distances = np.empty((len(nodes), _N_CANDIDATES), np.int32), np.empty(_N_CANDIDATES, np.float32)
    last_visitor = np.full(len(centroids), -1)
    for row, node in enumerate(nodes):
        vector, neighbors[row], distances[:], last_visitor[labels[node]] = load_row(vectors, node), node, np.inf, row
        for edge in range(indptr[row], indptr[row + 1]):
            prefetch_neighbor(labels, indices, edge)
            neighbor = indices[edge]
            if last_visitor[labels[neighbor]] != row:
                last_visitor[labels[neighbor]] = row
                distance = compute_squared_distance(vector, load_row(centroids, labels[neighbor]))
                for rank in range(_N_CANDIDATES if distance < distances[-1] else 0):  # insertion sort
                    if distance < distances[rank]:
                        distances[rank], distance = distance, distances[rank]
                        neighbors[row, rank], neighbor = neighbor, neighbors[row, rank]
    return neighbors


@sweep_beliefs.register
def _sweep_beliefs(network: PartitionedNetwork, beliefs: Memberships, clusters: Array, use_cavity: bool) -> float:
    """Update one batch of nodes at a time. Its shards see the beliefs and totals from before the batch."""
    total_change = 0.0
    for batch in network.batches:
        previous = clusters.copy()
        shared = {"volumes": network.volumes, "beliefs": beliefs, "clusters": previous, "use_cavity": use_cavity}
        for nodes, new_beliefs, new_clusters, change in batch.map(_update_rows, **shared).compute():
            beliefs.cluster[nodes], beliefs.probability[nodes] = new_beliefs.cluster, new_beliefs.probability
            total_change += change
            for name in _TOTALS:
                clusters[name] += new_clusters[name] - previous[name]
    return total_change


def _update_rows(
    rows: Rows, volumes: FloatArray, beliefs: Memberships, clusters: Array, use_cavity: bool
) -> tuple[IntArray, Memberships, Array, float]:
    row_beliefs, clusters = beliefs.take(rows.nodes), clusters.copy()
    change = update_beliefs(rows.to_network(volumes), row_beliefs, beliefs, clusters, use_cavity)
    return rows.nodes, row_beliefs, clusters, change
