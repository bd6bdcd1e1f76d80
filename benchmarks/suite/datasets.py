"""Generated inputs with known clusters, in shuffled order. No method was tuned to them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from benchmarks.support.datasets import make_planted_edges
from benchmarks.support.embeddings import make_embeddings
from graphclust.core.typing import FloatArray, IntArray

N_CLUSTERS = 12
ROW_DIVISOR = 10  # exact methods cost n² d on long vectors, so those shapes get a tenth of the rows


class Sample(NamedTuple):
    """``data`` is an array of points, a sparse matrix with each edge once, or a DataFrame of partitions."""

    kind: Literal["points", "distances", "links", "partitions"]
    data: Any
    true_labels: IntArray
    threshold: float = 0.0  # a threshold that joins a node to a few others
    max_diameter: float = 0.0  # a diameter that holds many nodes

    @property
    def n_clusters(self) -> int:
        return len(np.unique(self.true_labels))

    @property
    def is_graph(self) -> bool:
        return self.kind in ("distances", "links")


def _draw_unequal_classes(rng: np.random.Generator, n_nodes: int, n_clusters: int = N_CLUSTERS) -> IntArray:
    class_weights = np.linspace(1, 5, n_clusters)
    return rng.choice(n_clusters, n_nodes, p=class_weights / class_weights.sum())


def _build_point_sample(points: FloatArray, true_labels: IntArray) -> Sample:
    distinct = np.unique(points, axis=0) if points.shape[1] < 8 else points
    distances = np.sort(cdist(points[:25], distinct))
    return Sample(
        "points", points, true_labels, float(np.median(distances[:, 4])) * 1.01, float(np.quantile(distances, 0.05))
    )


def _build_graph_sample(
    edges: IntArray, lengths: FloatArray | None, true_labels: IntArray, threshold: float, max_diameter: float
) -> Sample:
    n_nodes, edges = len(true_labels), np.sort(edges)
    kept = np.unique(edges[:, 0].astype(np.int64) * n_nodes + edges[:, 1], return_index=True)[1]
    kept = kept[edges[kept, 0] != edges[kept, 1]]
    values = np.ones(len(kept)) if lengths is None else lengths[kept]
    matrix = sparse.csr_array((values, tuple(edges[kept].T.astype(np.int32))), shape=(n_nodes, n_nodes))
    return Sample("links" if lengths is None else "distances", matrix, true_labels, threshold, max_diameter)


def make_arcs(n_nodes: int) -> Sample:
    """Curved bands of unequal density in the plane."""
    rng = np.random.default_rng(1)
    true_labels = _draw_unequal_classes(rng, n_nodes)
    angle = rng.uniform(0, 4, n_nodes) + true_labels
    points = np.c_[np.cos(angle), np.sin(angle)] + 2.6 * np.c_[true_labels % 4, true_labels // 4]
    return _build_point_sample(points + rng.normal(0, 0.08, (n_nodes, 2)), true_labels)


def make_ellipsoids(n_nodes: int, n_features: int) -> Sample:
    """Heavy-tailed clusters, each stretched along axes of its own."""
    rng = np.random.default_rng(2)
    centers, axes = (
        rng.normal(0, 4, (N_CLUSTERS, n_features)),
        rng.normal(size=(N_CLUSTERS, n_features, n_features)) / np.arange(1, n_features + 1)[:, None],
    )
    true_labels, points = _draw_unequal_classes(rng, n_nodes), rng.standard_t(6, (n_nodes, n_features))
    for cluster in range(N_CLUSTERS):
        points[true_labels == cluster] = centers[cluster] + points[true_labels == cluster] @ axes[cluster]
    return _build_point_sample(points, true_labels)


def make_duplicates(n_nodes: int) -> Sample:
    """A tenth as many distinct points as rows, of which some are far more frequent."""
    unique_points = make_arcs(n_nodes // 10)
    chosen = (np.random.default_rng(3).random(n_nodes) ** 2 * (n_nodes // 10)).astype(int)
    return _build_point_sample(unique_points.data[chosen], unique_points.true_labels[chosen])


def make_embedding_sample(n_nodes: int, n_features: int) -> Sample:
    return _build_point_sample(*make_embeddings("hierarchy", n_nodes // ROW_DIVISOR, n_features, seed=4))


def make_neighbor_graph(n_nodes: int) -> Sample:
    """Each point of the arcs with its ten nearest."""
    points = make_arcs(n_nodes)
    lengths, neighbors = (found[:, 1:].ravel() for found in KDTree(points.data).query(points.data, 11))
    return _build_graph_sample(
        np.c_[np.arange(n_nodes).repeat(10), neighbors],
        lengths,
        points.true_labels,
        points.threshold,
        points.max_diameter,
    )


def make_power_law_graph(n_nodes: int) -> Sample:
    """Degrees with the exponent 2.5 and a mean of about 8. A fifth of the edges ignore the blocks, and are longer."""
    rng, size, n_edges = np.random.default_rng(5), n_nodes // N_CLUSTERS, 4 * n_nodes
    rank, block = (rng.random((n_edges, 2)) ** 3 * size).astype(int), rng.integers(N_CLUSTERS, size=(n_edges, 2))
    is_internal = rng.random(n_edges) < 0.8
    block[is_internal, 1] = block[is_internal, 0]
    later_nodes = np.arange(
        N_CLUSTERS, n_nodes
    )  # each is tied to an earlier node of its block, so that none is isolated
    connecting_edges = np.c_[
        later_nodes,
        (rng.random(len(later_nodes)) * (later_nodes // N_CLUSTERS)).astype(int) * N_CLUSTERS
        + later_nodes % N_CLUSTERS,
    ]
    edges, permutation = np.r_[rank * N_CLUSTERS + block, connecting_edges], rng.permutation(n_nodes)
    lengths = rng.uniform(1, 2, len(edges)) + 0.5 * (edges[:, 0] % N_CLUSTERS != edges[:, 1] % N_CLUSTERS)
    return _build_graph_sample(permutation[edges], lengths, np.argsort(permutation) % N_CLUSTERS, 1.4, 4)


def make_small_world_graph(n_nodes: int) -> Sample:
    """Planted blocks without weights, where a diameter of four edges reaches thousands of nodes."""
    edges, true_labels = make_planted_edges(n_nodes, 10, 10, 0.2, seed=6)
    return _build_graph_sample(edges, None, true_labels, 0, 4)


def make_path_graph(n_nodes: int) -> Sample:
    """One path, with a long step between its segments."""
    rng = np.random.default_rng(7)
    true_labels, permutation = np.sort(_draw_unequal_classes(rng, n_nodes)), rng.permutation(n_nodes)
    lengths = rng.uniform(1, 2, n_nodes - 1) + 20 * np.diff(true_labels)
    return _build_graph_sample(
        np.c_[permutation[:-1], permutation[1:]], lengths, true_labels[np.argsort(permutation)], 1.9, n_nodes / 50
    )


def make_components(n_nodes: int) -> Sample:
    """Separate dense groups of 20 nodes."""
    edges, true_labels = make_planted_edges(n_nodes, n_nodes // 20, 12, 0, seed=8)
    return _build_graph_sample(edges, np.random.default_rng(8).uniform(1, 2, len(edges)), true_labels, 1.2, 3)


def make_partitions(n_nodes: int, n_clusters: int, noise: float) -> Sample:
    """Ten runs, in each of which the fraction ``noise`` of the labels is random."""
    rng = np.random.default_rng(9)
    true_labels = _draw_unequal_classes(rng, n_nodes, n_clusters)
    runs = {
        f"run{run}": np.where(rng.random(n_nodes) < noise, rng.integers(n_clusters, size=n_nodes), true_labels)
        for run in range(10)
    }
    return Sample("partitions", pd.DataFrame(runs), true_labels)


SHAPES: dict[str, Callable[[int], Sample]] = {
    "2d": make_arcs,
    "12d": partial(make_ellipsoids, n_features=12),
    "duplicates": make_duplicates,
    "128d": partial(make_embedding_sample, n_features=128),
    "1536d": partial(make_embedding_sample, n_features=1536),
    "neighbors": make_neighbor_graph,
    "power-law": make_power_law_graph,
    "small-world": make_small_world_graph,
    "path": make_path_graph,
    "components": make_components,
    "noisy-runs": partial(make_partitions, n_clusters=N_CLUSTERS, noise=0.4),
    "alike-runs": partial(make_partitions, n_clusters=N_CLUSTERS, noise=0.02),
    "fine-runs": lambda n_nodes: make_partitions(n_nodes, n_nodes // 100, 0.2),
}
