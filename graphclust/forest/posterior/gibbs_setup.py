"""Build the Gibbs sampler for the distinct points, and map its draws back to all points."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.forest.posterior.gibbs import CandidateEdges, GibbsChain, TreeCountPrior
from graphclust.forest.posterior.metric_spaces import MetricObjects, build_support_graph
from graphclust.forest.sampling.configuration import SamplingConfig, run_chain
from graphclust.forest.sampling.distribution import ForestDistribution, logsumexp_by_group
from graphclust.forest.sampling.draws import ForestArrays
from graphclust.forest.sampling.tree_count import estimate_initial_tilt, read_tree_count_prior
from graphclust.forest.sampling.weights import build_distribution
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.duplicates import find_unique_rows
from graphclust.linkage.kruskal import argsort_weights, mark_acyclic_edges
from graphclust.neighbors.distances import build_metric_space
from graphclust.partition.relabeling import relabel_by_size
from graphclust.runtime import memory
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import get_thread_count

_N_ALWAYS_ACTIVE = 3  # nearest neighbors carry most of the weight; beyond them, inclusion falls as 1 / rank^2
_N_CENTER_CANDIDATES = 200  # the medoid of this many objects is accurate enough for a Cauchy root
_MIN_RELATIVE_DISTANCE = 1e-100  # of the data's radius: products of two such scales do not underflow


def sample_with_learned_scales(
    source: Graph | MetricObjects,
    n_neighbors: int | None,
    dimension: Any,
    log_roots: FloatArray,
    condition: tuple[Any, Any],
    config: SamplingConfig,
) -> tuple[Graph, ForestArrays]:
    """Return the graph of the distinct points, and draws for all points. ``condition`` is (n_trees, tree_prior)."""
    if isinstance(source, Graph):
        raise InputError(
            "Learned scales need points, since roots are drawn about their center. Pass sigma, or the points."
        )
    if dimension is None and source.dimension is None:
        raise InputError("To learn scales from distances alone, pass the dimension of their space. Or pass sigma.")
    dimension = validation.validate_float("dimension", source.dimension if dimension is None else dimension, above=True)
    unique_indices, inverse = _find_distinct_points(source)
    graph = build_support_graph(source, n_neighbors, unique_indices)
    memory.require_memory(
        150 * graph.n_edges + 2000 * graph.n_nodes * get_thread_count(),
        f"Learning scales on {graph.n_edges:,} edges",
        "Use fewer neighbors.",
    )
    distribution = build_distribution(
        graph, logsumexp_by_group(inverse, log_roots) - np.log(np.bincount(inverse)), is_log=True
    )
    center_distances = _compute_center_distances(source, unique_indices)
    scale = float(center_distances.max()) or 1.0
    log_prior = read_tree_count_prior(distribution, *condition)
    chain = _build_chain(distribution, center_distances / scale, scale, dimension)
    if log_prior is not None:
        tilt, n_trees = estimate_initial_tilt(_build_initial_distribution(chain, graph), log_prior)
        chain = replace(chain, count_prior=TreeCountPrior(log_prior, tilt, round(n_trees**0.5)))
    distinct_config = replace(config, retention=config.retention._replace(pairs=inverse[config.retention.pairs]))
    forests = run_chain(chain, log_prior, len(unique_indices), distinct_config)
    learned = {"scales": forests.learned["scales"][inverse] * scale} if forests.learned else {}
    return graph, _expand_duplicates(forests, unique_indices, inverse)._replace(
        pairs=config.retention.pairs, learned=learned
    )


def _find_distinct_points(objects: MetricObjects) -> tuple[IntArray, IntArray]:
    """Return the first index of each distinct point, and each point's index among those."""
    points = objects.points
    if points.metric != "precomputed":
        return find_unique_rows(build_metric_space(points).coordinates)
    inverse = label_components(points.n_nodes, *(ends.astype(np.int32) for ends in np.nonzero(points.values == 0)))
    return np.unique(inverse, return_index=True)[1], inverse


def _compute_center_distances(objects: MetricObjects, members: IntArray) -> FloatArray:
    """Return the distances of ``members`` from their mean, or from a sample medoid in a non-Euclidean space."""
    if objects.is_euclidean:
        values = objects.points.values[members]
        values = values - values[0]
        scale = np.abs(values).max() or 1.0
        return np.linalg.norm(values / scale - (values / scale).mean(axis=0), axis=1) * scale
    sample = members[np.linspace(0, len(members) - 1, min(len(members), _N_CENTER_CANDIDATES)).astype(int)]
    table = objects.compute_distances(np.repeat(sample, len(sample)), np.tile(sample, len(sample))).reshape(
        len(sample), -1
    )
    center = sample[((table / (table.max() or 1.0)) ** 2).sum(axis=1).argmin()]
    return objects.compute_distances(np.full(len(members), center), members)


def _build_chain(
    distribution: ForestDistribution, center_distances: FloatArray, scale: float, dimension: float
) -> GibbsChain:
    graph, length = distribution.graph, distribution.graph.weight / scale
    if length.min(initial=1) < _MIN_RELATIVE_DISTANCE:
        raise LimitError(
            f"Two distinct points are closer than {_MIN_RELATIVE_DISTANCE:g} of the data's radius, the limit for "
            "learned scales. Round the data so that they are equal, or pass sigma."
        )
    nearest = np.full(graph.n_nodes, length.max(initial=0) or 1.0)
    for ends in (graph.source, graph.target):
        np.minimum.at(nearest, ends, length)
    return GibbsChain(
        _build_candidates(distribution, length, center_distances),
        nearest / dimension**0.5,
        float((center_distances**2).mean() or 1) / dimension,
        dimension,
    )


def _build_candidates(
    distribution: ForestDistribution, length: FloatArray, center_distances: FloatArray
) -> CandidateEdges:
    """Return the edges to the ground, which are always active, followed by the others by group."""
    graph, group = distribution.graph, _assign_edge_groups(distribution.graph, length)
    roots = np.flatnonzero(np.isfinite(distribution.log_roots))
    group_indptr, root_edges = np.append(0, len(roots) + np.bincount(group, minlength=1).cumsum()), slice(len(roots))
    ends, values = np.empty((2, group_indptr[-1]), np.int32), np.empty((2, group_indptr[-1]))
    edges = CandidateEdges(ends[0], ends[1], values[0], values[1], group_indptr)
    edges.source[root_edges], edges.target[root_edges] = roots, graph.n_nodes
    edges.squared_distances[root_edges] = center_distances[roots] ** 2
    edges.log_factor[root_edges] = distribution.log_roots[roots]
    _scatter_by_group(graph.source, graph.target, length, group, edges)
    return edges


def _assign_edge_groups(graph: Graph, length: FloatArray) -> Array:
    """Group edges by their lower rank at either end. Minimum spanning tree edges are always active."""
    n_nodes, order = graph.n_nodes, argsort_weights(length)
    source, target = graph.source[order], graph.target[order]
    by_rank = np.ceil(2 * np.log2(np.arange(n_nodes).clip(min=_N_ALWAYS_ACTIVE) / _N_ALWAYS_ACTIVE) - 1e-9).astype(
        np.uint8
    )
    group = np.empty(len(order), np.uint8)
    group[order] = by_rank[_compute_min_ranks(n_nodes, source, target)] * ~mark_acyclic_edges(n_nodes, source, target)
    return group


@kernel
def _scatter_by_group(
    source: IntArray, target: IntArray, length: FloatArray, group: Array, edges: CandidateEdges
) -> None:
    """Write the given edges into their groups of ``edges``, filling each group from its end. O(n_edges)."""
    end = edges.group_indptr[1:].copy()
    for edge in range(len(source)):
        end[group[edge]] -= 1
        index = end[group[edge]]
        edges.source[index], edges.target[index] = source[edge], target[edge]
        edges.squared_distances[index], edges.log_factor[index] = length[edge] ** 2, group[edge] * np.log(2.0)


@kernel
def _compute_min_ranks(n_nodes: int, source: IntArray, target: IntArray) -> IntArray:
    """Return each sorted edge's lower rank (n_edges,), from 1, among the edges of its two ends. O(n_edges)."""
    degrees, ranks = np.zeros(n_nodes, np.int32), np.empty(len(source), np.int32)
    for edge in range(len(source)):
        degrees[source[edge]] += 1
        degrees[target[edge]] += 1
        ranks[edge] = min(degrees[source[edge]], degrees[target[edge]])
    return ranks


def _build_initial_distribution(chain: GibbsChain, graph: Graph) -> ForestDistribution:
    """Return the distribution on the always active edges, at the prior's scales."""
    n_nodes, ground, source, target, logs = chain.build_weighted_graph(
        np.arange(chain.edges.group_indptr[1]), chain.prior_scale, chain.prior_variance
    )
    log_roots, is_edge = np.full(n_nodes - 1, -np.inf), target != ground
    log_roots[source[~is_edge]] = logs[~is_edge]
    return ForestDistribution(
        replace(graph, source=source[is_edge], target=target[is_edge], weight=logs[is_edge]), log_roots, True
    )


def _expand_duplicates(forests: ForestArrays, unique_indices: IntArray, inverse: IntArray) -> ForestArrays:
    """Make each duplicate a child of its first occurrence."""
    if len(unique_indices) == len(inverse):
        return forests
    shape = len(forests.parents), len(inverse)
    parents, labels = np.empty(shape, np.int32), np.empty(shape, np.int32)
    for row, (distinct_parents, tree) in enumerate(zip(forests.parents, forests.labels, strict=True)):
        parents[row], labels[row] = unique_indices[inverse], relabel_by_size(tree[inverse])
        parents[row, unique_indices] = np.where(distinct_parents < 0, -1, unique_indices[distinct_parents])
    parents.flags.writeable = labels.flags.writeable = False
    return forests._replace(parents=parents, labels=labels)
