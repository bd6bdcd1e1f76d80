"""The base clusterings of an ensemble. Each depends only on the shared plan and its index, so it can run remotely."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
lazy from sklearn.cluster import KMeans
lazy from threadpoolctl import threadpool_limits

from graphclust.community.leiden import run_leiden
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.ensemble.subsampling import SubgraphSampler
from graphclust.forest.clustering.mixture import supports_mixture
from graphclust.forest.clustering.pipeline import cluster_prepared_data, merge_clusters
from graphclust.forest.clustering.preparation import PreparedData, prepare_data, select_subgraph
from graphclust.forest.clustering.stages import Clustering, ClusteringConfig
from graphclust.graph.contraction import compact_labels
from graphclust.graph.conversion import Data
from graphclust.graph.duplicates import find_unique_rows
from graphclust.graph.points import Points, reduce_dimensions
from graphclust.graph.subset import select_nodes, select_points
from graphclust.linkage.spanning_tree import spanning_tree
from graphclust.neighbors.distances import build_metric_space
from graphclust.partition.label_encoding import MISSING

_MIN_SIZE_FRACTION = 0.1  # of the mean cluster size: smaller subtrees are outliers, not clusters
_MAX_RESOLUTION_STEPS = 16  # each multiplies the resolution by at least 1.5
_N_FOREST_DRAWS = 3  # fewer than in forest_clusters, since the consensus averages over many runs
_MAX_SPARSE_KMEANS_FEATURES = 128  # sparse points are projected to this many by truncated SVD


@dataclass(frozen=True, eq=False)
class EnsemblePlan:
    """The state that all runs share. The optional fields are set only if a member needs them."""

    members: tuple[str, ...]  # run i uses members[i % len(members)]
    n_clusters: int | None
    seed: int
    guaranteed_run: IntArray  # (n_items,) for each item, a run that always contains it
    sample_size: int  # the number of items per run
    points: Points | None = None
    prepared: PreparedData | None = None
    similarity_sampler: SubgraphSampler | None = None  # of the prepared graph, if runs are subsampled
    weight_sampler: SubgraphSampler | None = None  # the same with the input's weights, for the spanning tree
    resolution: float = 1.0
    is_mixture: bool = False  # whether forest_clusters fits a Gaussian mixture to the whole data


def plan_runs(
    data: Data, members: tuple[str, ...], n_runs: int, n_clusters: int | None, subsample: float, seed: int
) -> EnsemblePlan:
    """Compute once what the runs share: the neighbor graph, the number of clusters and Leiden's resolution.

    Each item is in at least one of the first ``n_runs`` runs. More runs may follow.
    """
    n_items, graph_members = data.n_nodes, set(members) - {"kmeans"}
    prepared = prepare_data(data, n_clusters or 1) if graph_members or n_clusters is None else None
    # Without n_clusters, modularity divides a neighbor graph into far more communities than it has clusters.
    if prepared and n_clusters is None and {"mst", "kmeans", *["leiden"] * prepared.is_spatial} & set(members):
        n_clusters = len(np.unique(cluster_prepared_data(prepared, ClusteringConfig(None, seed=seed))[0].labels))
    guaranteed_run = np.random.default_rng([seed, 2]).permutation(n_items) % n_runs
    plan = EnsemblePlan(
        members,
        n_clusters,
        seed,
        guaranteed_run,
        max(round(subsample * n_items), -(-n_items // n_runs), n_clusters or 1),
    )
    if isinstance(data, Points) and "kmeans" in members:
        plan = replace(plan, points=reduce_dimensions(data, _MAX_SPARSE_KMEANS_FEATURES))
    if not (prepared and graph_members):
        return plan
    graph, distances = prepared.graph, prepared.distances
    weighted = graph if distances is None else replace(graph, weight=distances, weight_type="distance")
    if "forest" in members and plan.sample_size < n_items and supports_mixture(prepared):
        details = _cluster_by_forest(prepared, n_clusters, seed, n_draws=None).details
        plan = replace(plan, is_mixture=details["route"] == "gaussians")
    return replace(
        plan,
        prepared=prepared,
        similarity_sampler=SubgraphSampler.from_graph(graph)
        if plan.sample_size < n_items and graph_members - {"mst"}
        else None,
        weight_sampler=SubgraphSampler.from_graph(weighted) if "mst" in members else None,
        resolution=_find_resolution(prepared, n_clusters, seed) if n_clusters and "leiden" in members else 1.0,
    )


def run_member(plan: EnsemblePlan, run: int) -> IntArray:
    """Return the labels (n_items,) of the run with the index ``run``, with ``MISSING`` outside its subsample."""
    rng, name = np.random.default_rng([plan.seed, 1, run]), plan.members[run % len(plan.members)]
    items, labels = _draw_subsample(plan, run, rng), np.full(len(plan.guaranteed_run), MISSING, np.int32)
    if name == "kmeans":
        labels[items] = _run_kmeans_member(plan, items, rng)
    else:
        assert plan.prepared is not None
        nodes = plan.prepared.node_indices[items]
        labels[items] = _GRAPH_MEMBERS[name](plan, np.flatnonzero(np.bincount(nodes)), rng)[compact_labels(nodes)]
    return labels


def _find_resolution(prepared: PreparedData, n_clusters: int, seed: int) -> float:
    """Return a resolution, from 1 upwards, at which Leiden finds at least ``n_clusters`` communities."""
    rng, resolution = np.random.default_rng([seed, 3]), 1.0
    for _ in range(_MAX_RESOLUTION_STEPS):
        n_found = run_leiden(prepared.graph.adjacency, rng, resolution).max() + 1
        if n_found >= min(n_clusters, prepared.graph.n_nodes):
            break
        resolution *= max(n_clusters / n_found, 1.5)
    return resolution


def _draw_subsample(plan: EnsemblePlan, run: int, rng: np.random.Generator) -> IntArray:
    """Return the ascending item indices of a run: its guaranteed items and a random sample of the others."""
    if plan.sample_size == (n_items := len(plan.guaranteed_run)):
        return np.arange(n_items)
    return np.sort(
        np.argpartition(rng.random(n_items) - (plan.guaranteed_run == run), plan.sample_size)[: plan.sample_size]
    )


def _select_prepared(plan: EnsemblePlan, nodes: IntArray) -> PreparedData:
    assert plan.prepared is not None
    return (
        select_subgraph(plan.prepared, nodes, plan.similarity_sampler.build_subgraph(nodes))
        if plan.similarity_sampler
        else plan.prepared
    )


def _run_leiden_member(plan: EnsemblePlan, nodes: IntArray, rng: np.random.Generator) -> IntArray:
    """Return communities merged down to ``n_clusters``, since a consensus cannot merge what no run joins."""
    prepared = _select_prepared(plan, nodes)
    labels = run_leiden(prepared.graph.adjacency, rng, plan.resolution)
    return merge_clusters(prepared, labels, plan.n_clusters) if plan.n_clusters else labels


def _run_forest_member(plan: EnsemblePlan, nodes: IntArray, rng: np.random.Generator) -> IntArray:
    assert plan.prepared is not None
    seed = int(rng.integers(2**63))
    if not (plan.is_mixture and plan.prepared.points):
        return _cluster_by_forest(_select_prepared(plan, nodes), plan.n_clusters, seed).labels
    # The mixture stage needs complete neighbor lists, which a subgraph lacks and which are cheap in few dimensions.
    prepared = prepare_data(select_points(plan.prepared.points, nodes), len(nodes))
    return _cluster_by_forest(prepared, plan.n_clusters, seed).labels[prepared.node_indices]


def _cluster_by_forest(
    prepared: PreparedData, n_clusters: int | None, seed: int, n_draws: int | None = _N_FOREST_DRAWS
) -> Clustering:
    config = ClusteringConfig(None, seed=seed, n_draws=n_draws)
    if n_clusters:
        with suppress(InputError):  # the subsample has too few nodes outside strays
            return cluster_prepared_data(prepared, config._replace(n_clusters=min(n_clusters, len(prepared.sizes))))[0]
    return cluster_prepared_data(prepared, config)[0]


def _run_mst_member(plan: EnsemblePlan, nodes: IntArray, rng: np.random.Generator) -> IntArray:
    assert plan.weight_sampler is not None and plan.n_clusters is not None
    tree, n_clusters = spanning_tree(plan.weight_sampler.build_subgraph(nodes)), min(plan.n_clusters, len(nodes))
    # A random min_cluster_size diversifies the cuts, which are otherwise the same in every run.
    min_cluster_size = int(rng.uniform(1, 4) * _MIN_SIZE_FRACTION * len(nodes) / n_clusters)
    while min_cluster_size > 1:
        with suppress(InputError):  # the tree has no such cut
            return tree.cut(n_clusters, min_cluster_size).labels
        min_cluster_size //= 2
    return tree.cut(max(n_clusters, tree.n_components)).labels


def _run_kmeans_member(plan: EnsemblePlan, items: IntArray, rng: np.random.Generator) -> IntArray:
    assert plan.points is not None and plan.n_clusters is not None
    values = build_metric_space(select_nodes(plan.points, items)).coordinates
    n_clusters = min(plan.n_clusters, len(find_unique_rows(values)[0]))
    with threadpool_limits(1, "openmp"):  # with several threads, its sums and hence its labels are not reproducible
        return KMeans(n_clusters, n_init=1, random_state=int(rng.integers(2**32))).fit_predict(values - values[0])


_GRAPH_MEMBERS: dict[str, Callable[[EnsemblePlan, IntArray, np.random.Generator], IntArray]] = {
    "forest": _run_forest_member,
    "mst": _run_mst_member,
    "leiden": _run_leiden_member,
}
