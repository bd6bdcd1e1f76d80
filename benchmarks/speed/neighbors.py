"""The neighbor graph beside other neighbor searches. Run ``python -m benchmarks.speed.neighbors [PEER ...]``.

graphclust is timed for the whole connected graph, and a peer for the neighbor lists alone. A peer that is not installed
(faiss-cpu, usearch) is left out.
"""

import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from benchmarks.support.embeddings import make_embeddings
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.construction.neighbor_graph import build_neighbor_graph
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.points import convert_points

N_NEIGHBORS = 15


def search_by_graphclust(points: FloatArray, metric: str = "euclidean") -> Graph:
    return build_neighbor_graph(convert_points(points, metric), N_NEIGHBORS)


def search_by_kd_tree(points: FloatArray) -> IntArray:
    return KDTree(points).query(points, N_NEIGHBORS + 1, workers=-1)[1]


def search_by_faiss(vectors: FloatArray) -> IntArray:
    import faiss

    index = faiss.index_factory(vectors.shape[1], "HNSW16", faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = 48
    index.add(vectors)
    return index.search(vectors, N_NEIGHBORS + 1)[1]


def search_by_usearch(vectors: FloatArray) -> IntArray:
    from usearch.index import Index

    index = Index(ndim=vectors.shape[1], metric="cos", expansion_add=40, expansion_search=48)
    index.add(np.arange(len(vectors)), vectors)
    return index.search(vectors, N_NEIGHBORS + 1).keys


APPROXIMATE_PEERS = {"faiss": search_by_faiss, "usearch": search_by_usearch}


def compute_recall(indices: IntArray, vectors: FloatArray) -> float:
    """Return the recall on the first 300 unit vectors."""
    true_indices = np.argpartition(vectors[:300] @ -vectors.T, N_NEIGHBORS + 1)[:, : N_NEIGHBORS + 1]
    return float(
        np.mean(
            [
                (np.isin(expected, row).sum() - 1) / N_NEIGHBORS
                for expected, row in zip(true_indices, indices, strict=False)
            ]
        )
    )


def benchmark_low_dimensions() -> None:
    for n_points, n_features in ((100_000, 2), (100_000, 6)):
        points = np.random.default_rng(0).normal(size=(n_points, n_features))
        search_by_graphclust(points[:1000])
        seconds, peer_seconds = (
            measure_best_time(partial(search_by_graphclust, points))[0],
            measure_best_time(partial(search_by_kd_tree, points), 1)[0],
        )
        print_ratio(f"neighbor graph, {n_points:,} x {n_features}", seconds, "scipy KDTree", peer_seconds)


def benchmark_high_dimensions(peers: list[str]) -> None:
    vectors = make_embeddings("topics", 100_000)[0]
    search_by_graphclust(vectors[:30_000], "cosine")
    seconds, graph = measure_best_time(partial(search_by_graphclust, vectors, "cosine"), 1)
    for name in peers:
        APPROXIMATE_PEERS[name](vectors[:5000])
        peer_seconds, indices = measure_best_time(partial(APPROXIMATE_PEERS[name], vectors), 1)
        note = f"recall {graph.recall:.2f} against {compute_recall(indices, vectors):.2f}"
        print_ratio("neighbor graph, 100,000 x 384", seconds, name, peer_seconds, note=note)


def benchmark_exact_search() -> None:
    """Time the sizes at which the search is exact: dense embeddings, and sparse term weights with Zipf frequencies."""
    rng, frequencies = np.random.default_rng(0), 1 / np.arange(10, 20_010)
    terms = np.repeat(np.arange(8000), 60), rng.choice(20_000, 8000 * 60, p=frequencies / frequencies.sum())
    documents = sparse.csr_array((rng.random(8000 * 60), terms), (8000, 20_000))
    for name, points in (("6,000 x 384", make_embeddings("topics", 6000)[0]), ("8,000 x 20,000 sparse", documents)):
        seconds = measure_best_time(partial(search_by_graphclust, points, "cosine"), 2)[0]
        peer = NearestNeighbors(n_neighbors=N_NEIGHBORS, metric="cosine").fit(points)
        print_ratio(f"neighbor graph, {name}", seconds, "scikit-learn", measure_best_time(peer.kneighbors, 1)[0])


def main(names: list[str] | None = None) -> None:
    if not names or "scipy" in names:
        benchmark_low_dimensions()
    if not names or "sklearn" in names:
        benchmark_exact_search()
    if peers := [name for name in names or APPROXIMATE_PEERS if name in APPROXIMATE_PEERS and find_spec(name)]:
        benchmark_high_dimensions(peers)


if __name__ == "__main__":
    main(sys.argv[1:])
