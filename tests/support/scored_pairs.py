"""Scored pairs with known entities."""

from itertools import combinations

import numpy as np
from sklearn.metrics import pair_confusion_matrix

from graphclust.graph.adjacency import Graph
from graphclust.graph.keys import Keys


def build_scored_graph(scores, n_records=None):
    """Return the graph of a mapping from pairs of record indices to scores."""
    ordered = sorted((min(pair), max(pair), score) for pair, score in scores.items())
    source, target, weight = np.array(ordered, float).reshape(-1, 3).T.copy()
    keys = Keys(range(n_records or int(target.max()) + 1))
    return Graph(keys, source.astype(np.int32), target.astype(np.int32), weight, "similarity")


def score_clique(records, score):
    return dict.fromkeys(combinations(records, 2), score)


def make_scored_pairs(seed, n_entities=300, true_mean=0.85, false_mean=0.45, false_per_record=1.0):
    """Return a graph and its labels: entities of 1 to 5 records, and random false pairs."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(n_entities), rng.choice([1, 1, 1, 2, 2, 3, 4, 5], n_entities))
    true_pairs = np.argwhere(np.triu(labels[:, None] == labels, 1))
    random_pairs = np.sort(rng.integers(len(labels), size=(int(false_per_record * len(labels)), 2)))
    pairs = np.vstack([true_pairs, random_pairs[np.not_equal(*labels[random_pairs].T)]])
    scores = rng.normal(np.where(np.equal(*labels[pairs].T), true_mean, false_mean), 0.09).clip(0.01, 0.99)
    return build_scored_graph(dict(zip(map(tuple, pairs), scores, strict=True)), len(labels)), labels


def compute_pair_f1(true_labels, labels):
    (_, n_false), (n_missed, n_correct) = pair_confusion_matrix(true_labels, labels)
    return 2 * n_correct / (2 * n_correct + n_false + n_missed)
