"""Point sets on which searches tend to go wrong, and their distances by independent means."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

SHAPES = ("normal", "lattice", "duplicates", "islands", "specks")


def make_points(shape, n, d, seed=0):
    rng = np.random.default_rng(seed)
    if shape == "lattice":
        return rng.integers(1, 2 + max(2, round(n ** (1 / d))), (n, d)).astype(float)
    points = rng.normal(size=(n, d))
    if shape == "duplicates":
        return points[rng.zipf(1.3, n) % n]
    if shape == "normal":
        return points
    spread = 1e7 if shape == "specks" else 20
    return points + spread * rng.normal(size=(7, d))[rng.integers(7, size=n)]


def compute_distance_matrix(points, metric="euclidean", others=None):
    others = points if others is None else others
    if metric == "haversine":
        return 6371.0088 * haversine_distances(np.radians(points), np.radians(others))
    return cdist(points, others, {"manhattan": "cityblock"}.get(metric, metric))


def run_reference_kruskal(distances):
    """The tree's edges in order, with ties going to the earlier pair."""
    first, second = np.triu_indices(len(distances), 1)
    order = np.argsort(distances[first, second], kind="stable")
    first, second = first[order], second[order]
    label, edges = np.arange(len(distances)), []
    for start in range(0, len(first), 2000):
        a, b = first[start : start + 2000], second[start : start + 2000]
        apart = label[a] != label[b]
        for i, j in zip(a[apart].tolist(), b[apart].tolist(), strict=True):
            if label[i] != label[j]:
                label[label == label[j]] = label[i]
                edges.append((i, j))
    return edges
