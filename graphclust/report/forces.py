"""Force-directed layout."""

import random

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import build_igraph
from graphclust.graph.keys import Keys

GOLDEN_ANGLE = 2.399963  # radians; its multiples spread evenly around a circle
_N_ITERATIONS = 150


def convert_from_polar(radii: FloatArray | float, angles: FloatArray) -> FloatArray:
    """Return coordinates of shape (n_points, 2)."""
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def compute_force_layout(initial: FloatArray, edges: IntArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the Fruchterman-Reingold layout (n_nodes, 2) of ``edges`` (n_edges, 2), widest along the x axis."""
    graph = build_igraph(Keys(range(len(initial))), *edges.T)
    jitter = np.random.default_rng(0).normal(scale=0.01, size=initial.shape)
    seed = (initial / (initial.std() or 1) + jitter) * np.sqrt(len(initial))
    rng_state = random.getstate()  # igraph draws from Python's global generator, which belongs to the caller
    try:
        random.seed(0)
        layout = graph.layout_fruchterman_reingold(
            None if weights is None else weights.tolist(), niter=_N_ITERATIONS, seed=seed.tolist(), grid=False
        )
    finally:
        random.setstate(rng_state)
    coordinates = np.array(layout.coords)
    coordinates -= coordinates.mean(axis=0)
    return coordinates @ np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1]
