"""Synthetic vectors that behave like text embeddings, for benchmarks."""

import numpy as np

from graphclust.core.typing import FloatArray, IntArray

KINDS = ("topics", "hierarchy", "blobs")


def make_embeddings(kind: str, n_rows: int, n_features: int = 384, seed: int = 0) -> tuple[FloatArray, IntArray]:
    """Return unit vectors (n_rows, n_features) in float32, and the 50 topics that they were drawn from.

    In "topics", sizes fall as 1 / rank, and each topic varies along ten directions under noise. In "hierarchy", topics
    hold subtopics, and variance falls off over the axes. In "blobs" there is only noise inside a topic, so that no
    search short of the exact one finds most neighbors.
    """
    rng = np.random.default_rng(seed)

    def draw_directions(count: int) -> FloatArray:
        return rng.standard_normal((count, n_features), np.float32) / np.float32(n_features**0.5)

    topic_weights = 1 / np.arange(1, 51)
    true_labels = rng.choice(50, n_rows, p=topic_weights / topic_weights.sum())
    centers = draw_directions(1) + 0.6 * draw_directions(6)[np.arange(50) % 6] + 0.6 * draw_directions(50)
    vectors = np.empty((n_rows, n_features), np.float32)
    for topic in range(50):
        size = int((true_labels == topic).sum())
        noise = draw_directions(size)
        if kind == "topics":
            noise += 0.25 * rng.standard_normal((size, 10), np.float32) @ draw_directions(10)
        elif kind == "hierarchy":
            for subtopic_size in (30, 600):
                noise += (
                    0.6 * draw_directions(1 + size // subtopic_size)[rng.integers(1 + size // subtopic_size, size=size)]
                )
            noise *= rng.permutation(5 / np.sqrt(np.arange(5, n_features + 5, dtype=np.float32)))
        vectors[true_labels == topic] = centers[topic] + rng.uniform(0.7, 1.3) * noise
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors, true_labels
