"""Inputs with known clusters: the public suites in a directory, and generated ones."""

import random
import warnings
from collections.abc import Iterator
from pathlib import Path

import igraph
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from graphclust.core.typing import BoolArray, FloatArray, IntArray


def iter_point_sets(directory: Path) -> Iterator[tuple[str, FloatArray, list[IntArray]]]:
    """Yield the name, points and reference labelings of each set of Gagolewski's suite. Label 0 is noise."""
    for path in sorted(directory.glob("points/*/*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        references = [np.loadtxt(labels, dtype=int) for labels in sorted(path.parent.glob(f"{name}.labels*"))]
        yield f"{path.parent.name}/{name}", np.loadtxt(path), references


def iter_small_graphs(directory: Path) -> Iterator[tuple[str, igraph.Graph, IntArray]]:
    """Yield the name, simple unweighted graph and labels of each of Ivashkin's community graphs."""
    for path in sorted(directory.glob("graphs/*.gml")):
        with warnings.catch_warnings(action="ignore"):
            graph = igraph.Graph.Read_GML(str(path))
        true_labels = np.unique(graph.vs["gt"], return_inverse=True)[1]
        yield path.name, igraph.Graph(graph.vcount(), graph.get_edgelist()).simplify(), true_labels


def score_points(reference: IntArray, labels: IntArray) -> float:
    """The adjusted Rand index, noise aside."""
    return adjusted_rand_score(reference[reference > 0], labels[reference > 0])


def mark_correct_nodes(true_labels: IntArray, labels: IntArray) -> BoolArray:
    """Whether each node is in the cluster that best matches its class."""
    true_labels, labels = np.unique(true_labels, return_inverse=True)[1], np.unique(labels, return_inverse=True)[1]
    clusters, classes = linear_sum_assignment(contingency_matrix(labels, true_labels), maximize=True)
    class_of = np.full(labels.max() + 1, -1)
    class_of[clusters] = classes
    return class_of[labels] == true_labels


def make_planted_edges(
    n_nodes: int, n_blocks: int, degree: float, mixing: float, seed: int = 0
) -> tuple[IntArray, IntArray]:
    """Return edges and each node's block, in random order. The fraction ``mixing`` of edges ignores blocks."""
    rng, size = np.random.default_rng(seed), n_nodes // n_blocks
    n_nodes, n_edges = size * n_blocks, int(n_nodes * degree / 2)
    source = rng.integers(n_nodes, size=n_edges, dtype=np.int32)
    target = source // size * size + rng.integers(size, size=n_edges, dtype=np.int32)
    is_mixed = rng.random(n_edges, np.float32) < mixing
    target[is_mixed] = rng.integers(n_nodes, size=int(is_mixed.sum()))
    permutation = rng.permutation(n_nodes).astype(np.int32)
    return permutation[np.column_stack([source, target])], np.argsort(permutation) // size


def make_planted_graph(
    n_nodes: int, n_blocks: int, degree: float, mixing: float, seed: int = 0
) -> tuple[igraph.Graph, IntArray]:
    """``make_planted_edges`` as a simple graph."""
    edges, true_labels = make_planted_edges(n_nodes, n_blocks, degree, mixing, seed)
    return igraph.Graph(len(true_labels), edges.tolist()).simplify(), true_labels


def make_lfr_graph(n_nodes: int, mixing: float, seed: int = 0) -> tuple[igraph.Graph, IntArray]:
    """A Lancichinetti-Fortunato-Radicchi graph with communities of 20 to 100 nodes."""
    import networkit

    networkit.setNumberOfThreads(1)
    networkit.setSeed(seed, False)
    generator = networkit.generators.LFRGenerator(n_nodes)
    generator.generatePowerlawDegreeSequence(15, 50, -2)
    generator.generatePowerlawCommunitySizeSequence(20, 100, -1)
    generator.setMu(mixing)
    generator.run()
    return igraph.Graph(n_nodes, list(generator.getGraph().iterEdges())), np.array(generator.getPartition().getVector())


def make_blobs(
    n_nodes: int, n_clusters: int, n_features: int, separation: float, seed: int = 0
) -> tuple[FloatArray, IntArray]:
    """Unit Gaussians whose nearest centers are ``separation`` apart: on a grid, or on the axes if there are enough."""
    rng, side = np.random.default_rng(seed), int(np.ceil(n_clusters**0.5))
    true_labels = rng.integers(n_clusters, size=n_nodes)
    centers = np.zeros((n_clusters, n_features))
    if n_clusters <= n_features:
        centers[np.arange(n_clusters), np.arange(n_clusters)] = separation / 2**0.5
    else:
        centers[:, :2] = separation * np.column_stack(np.divmod(np.arange(n_clusters), side))
    points = rng.normal(size=(n_nodes, n_features))
    points += centers[true_labels]
    return points, true_labels


def run_igraph_leiden(graph: igraph.Graph, weights: str | None = None) -> IntArray:
    """igraph's Leiden for modularity, with its defaults and a fixed seed."""
    random.seed(0)
    return np.array(graph.community_leiden("modularity", weights=weights).membership)
