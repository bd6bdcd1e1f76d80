"""For each method: its shapes, its options, its peer, and how the two results are scored."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.suite import baselines
from benchmarks.suite.baselines import N_GROUPS, Peer
from benchmarks.suite.datasets import Sample
from graphclust.core.typing import IntArray

POINTS = ("2d", "12d", "duplicates", "128d", "1536d")
WEIGHTED = ("neighbors", "power-law", "path", "components")


class Score(NamedTuple):
    """``compute(sample, labels, the peer's labels)`` is higher for a better result."""

    name: str
    compute: Callable[[Sample, IntArray, IntArray | None], float]


class Case(NamedTuple):
    shapes: tuple[str, ...]
    interface_shape: str  # the shape that goes through every interface by default
    get_options: Callable[[Sample], dict[str, Any]]
    get_peer: Callable[[Sample], Peer]
    score: Score


def _score_balance(sample: Sample, labels: IntArray, _: IntArray | None) -> float:
    """Return the powers of ten by which the variance between groups is below a random split's."""
    points = sample.data - sample.data.mean(axis=0, dtype=float)
    between = sum(
        (points[labels == group].sum(axis=0) ** 2).sum() / (labels == group).sum() for group in range(N_GROUPS)
    )
    return np.log10((N_GROUPS - 1) * points.var(axis=0).sum() / between)


ACCURACY = Score("ARI", lambda sample, labels, _: adjusted_rand_score(sample.true_labels, labels))
AGREEMENT = Score(
    "same", lambda _, labels, peer_labels: np.nan if peer_labels is None else adjusted_rand_score(peer_labels, labels)
)
SIZE = Score("size", lambda _, labels, __: len(labels) / len(np.unique(labels)))
BALANCE = Score("balance", _score_balance)


def _select_peer_by_input(
    graph: Peer, low_dimensional: Peer, medium_dimensional: Peer, high_dimensional: Peer
) -> Callable[[Sample], Peer]:
    """Choose the peer by whether the sample is a graph, or has up to 3 columns, up to 50, or more."""

    def select_peer(sample: Sample) -> Peer:
        n_columns = sample.data.shape[1]
        return (
            graph
            if sample.is_graph
            else low_dimensional
            if n_columns <= 3
            else medium_dimensional
            if n_columns <= 50
            else high_dimensional
        )

    return select_peer


_HDBSCAN = Peer("fast_hdbscan", baselines.prepare_hdbscan)
_GENIE = Peer("genieclust", baselines.prepare_genie)
_DBSCAN = Peer("DBSCAN", baselines.prepare_dbscan, 1.5)

CASES = {
    "forest": Case(
        (*POINTS, *WEIGHTED, "small-world"),
        "small-world",
        lambda _: {},
        _select_peer_by_input(
            Peer("igraph Leiden", baselines.prepare_leiden), _HDBSCAN, _HDBSCAN, Peer("evoc", baselines.prepare_evoc)
        ),
        ACCURACY,
    ),
    "mst": Case(
        (*POINTS, *WEIGHTED),
        "2d",
        lambda sample: {"n_clusters": int(baselines.count_tree_clusters(sample))},
        _select_peer_by_input(Peer("scipy", baselines.prepare_tree_cut), _GENIE, _GENIE, _GENIE._replace(exponent=2)),
        AGREEMENT,
    ),
    "threshold": Case(
        (*POINTS, *WEIGHTED),
        "2d",
        lambda sample: {"r": sample.threshold},
        _select_peer_by_input(
            Peer("scipy", baselines.prepare_edge_threshold),
            Peer("scipy KDTree", baselines.prepare_radius_search),
            _DBSCAN,
            _DBSCAN,
        ),
        AGREEMENT,
    ),
    "diameter": Case(
        (*POINTS, *WEIGHTED, "small-world"),
        "2d",
        lambda sample: {"max_diameter": sample.max_diameter},
        lambda _: Peer("complete linkage", baselines.prepare_complete_linkage, 2, max_nodes=20_000),  # 6 GB
        SIZE,
    ),
    "consensus": Case(
        ("noisy-runs", "alike-runs", "fine-runs"),
        "alike-runs",
        lambda sample: {"n_clusters": sample.n_clusters},
        lambda _: Peer("k-means", baselines.prepare_kmeans_consensus),
        ACCURACY,
    ),
    "ensemble": Case(
        (*POINTS, *WEIGHTED, "small-world"),
        "small-world",
        lambda _: {},
        lambda _: Peer("ECG", baselines.prepare_ecg),
        ACCURACY,
    ),
    "anticluster": Case(
        POINTS,
        "2d",
        lambda _: {"n_groups": N_GROUPS, "objective": "variance"},
        lambda _: Peer("scipy assignments", baselines.prepare_batch_assignment),
        BALANCE,
    ),
}
