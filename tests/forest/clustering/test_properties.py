"""forest_clusters recovers obvious planted clusters under random nuisances."""

import itertools

import igraph
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from graphclust import forest_clusters


def draw_labels(rng, min_size):
    """Return the labels of 2 to 12 groups, whose sizes are equal or vary up to threefold."""
    base_size = max(min_size, rng.choice([2, 3, 5, 8, 15, 40]))
    sizes = rng.integers(base_size, rng.choice([1, 3]) * base_size + 1, rng.integers(2, 13))
    return np.repeat(np.arange(len(sizes)), sizes)


def make_points(rng):
    labels, n_features = draw_labels(rng, 2), rng.choice([2, 3, 10, 50, 384])
    n_groups = labels.max() + 1
    if n_features < n_groups:
        centers = np.zeros((n_groups, n_features))
        centers[:, :2] = np.column_stack(np.divmod(np.arange(n_groups), 4)) + rng.uniform(0, 0.2, (n_groups, 2))
    else:
        centers = np.eye(n_groups, n_features)
    points = rng.choice([30, 100]) * n_features**0.5 * centers[labels] + rng.normal(size=(len(labels), n_features))
    rows = np.append(np.arange(len(labels)), rng.integers(len(labels), size=rng.choice([0, len(labels) // 3])))
    points = np.column_stack([points, np.full((len(points), rng.choice([0, 3])), 7.0)])
    return points[rows] * 10 ** rng.uniform(-6, 6), labels[rows], {}


def make_graph(rng):
    """Return a ring of cliques with optional hubs, leaves and one heavy edge. Hubs and leaves are not scored."""
    labels = draw_labels(rng, 5)
    n_nodes, starts = len(labels), np.unique(labels, return_index=True)[1]
    edges = [(a, b) for a, b in itertools.combinations(range(n_nodes), 2) if labels[a] == labels[b]]
    edges += list(zip(starts, np.roll(starts, 1) + 1, strict=True))
    n_hubs, n_leaves = rng.choice([0, 1, 2]), rng.choice([0, n_nodes // 2])
    edges += [(n_nodes + hub, node) for hub in range(n_hubs) for node in range(n_nodes) if rng.random() < 0.6]
    edges += [(n_nodes + n_hubs + leaf, rng.integers(n_nodes)) for leaf in range(n_leaves)]
    weights = rng.uniform(1, rng.choice([1, 2]), len(edges))
    weights[0] *= rng.choice([1, 1000])
    graph = igraph.Graph(edges, edge_attrs={"weight": weights * 10 ** rng.uniform(-9, 9)})
    return graph, labels, {"similarity": "weight"}


def make_similarity_matrix(rng):
    labels = draw_labels(rng, 2)
    noise = rng.uniform(0, rng.choice([0, 0.03]), (len(labels), len(labels)))
    return (
        np.where(labels[:, None] == labels, 0.9, rng.uniform(0.05, 0.7)) + noise + noise.T,
        labels,
        {"similarity": True},
    )


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("make_input", [make_points, make_graph, make_similarity_matrix])
def test_forest_clusters_obvious_clusters_are_recovered(make_input, seed):
    data, true_labels, options = make_input(np.random.default_rng(seed))
    for n_clusters in (None, true_labels.max() + 1):
        labels = forest_clusters(data, n_clusters, **options).labels
        assert adjusted_rand_score(true_labels, labels[: len(true_labels)]) == 1
