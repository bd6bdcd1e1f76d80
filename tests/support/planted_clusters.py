"""Seeded inputs with known clusters."""

import igraph
import numpy as np


def make_blobs(n, k, dimensions, apart, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=n)
    centers = np.zeros((k, dimensions))
    if k <= dimensions:
        centers += np.eye(k, dimensions) * apart / 2**0.5
    else:
        centers[:, :2] = apart * np.column_stack(np.divmod(np.arange(k), int(np.ceil(k**0.5))))
    return rng.normal(size=(n, dimensions)) + centers[truth], truth


def make_planted_graph(blocks, size, inside, outside, seed=0):
    """Equal blocks, in which a node has about ``inside`` neighbors in its own and ``outside`` in the others."""
    rng, n = np.random.default_rng(seed), blocks * size
    within, across = rng.integers(n, size=int(n * inside / 2)), rng.integers(n, size=int(n * outside / 2))
    near = within // size * size + rng.integers(size, size=len(within))
    far = (across // size * size + rng.integers(size, max(n, size + 1), size=len(across))) % n
    return igraph.Graph(n, np.c_[np.r_[within, across], np.r_[near, far]].tolist()).simplify(), np.arange(n) // size
