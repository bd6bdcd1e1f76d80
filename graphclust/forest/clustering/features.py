"""Combine the links of a graph and the features of its nodes into one similarity graph.

The data decides the weighting. If linked nodes have similar features, the features are averaged over forest roots and
both are used. If not, one of the two is noise, and the links are used only if they have communities of their own.
"""

from dataclasses import replace

import numpy as np
lazy from scipy import sparse

from graphclust.community.leiden import run_leiden
from graphclust.core.typing import Array, BoolArray, FloatArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.embedding import average_over_roots, normalize_rows
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.null_models import count_significant_eigenvalues
from graphclust.forest.clustering.preparation import PreparedData, prepare_data
from graphclust.graph.adjacency import Graph
from graphclust.graph.contraction import compute_strengths
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.features import NodeFeatures
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points, reduce_dimensions
from graphclust.neighbors.distances import build_metric_space
from graphclust.runtime.parallel import single_threaded_blas
from graphclust.runtime.row_vectors import WIDTH

_MAX_FEATURES = 128  # principal components that are averaged over the links
_MAX_SAMPLE = 20_000  # rows from which principal axes are estimated


def prepare_with_features(graph: Graph, features: NodeFeatures, seed: int) -> PreparedData:
    """Return the union of the links and a neighbor graph of the features, over the same nodes as ``graph``."""
    prepared_links = prepare_data(replace(graph, features=None))
    links = prepared_links.build_input_graph(graph.keys)
    with single_threaded_blas:
        coordinates = _compute_coordinates(features.points)
        vectors = np.zeros((graph.n_nodes, coordinates.shape[1]), np.float32)
        vectors[features.mask] = coordinates
        agreement = _measure_agreement(links, vectors)
        if agreement:
            return _combine(links, *_average_features(links, vectors, features, agreement), agreement)
    neighbors = _link_neighbors(features.points, features.mask, graph.keys)
    if _has_communities(prepared_links, seed):
        return prepare_data(_complete(links, neighbors))
    return prepare_data(_complete(neighbors, links))._replace(is_spatial=True, geometry=0.5)


def _compute_coordinates(points: Points) -> FloatArray:
    """Return centered float32 coordinates of unit mean square length, on at most ``_MAX_FEATURES`` principal axes."""
    values = build_metric_space(reduce_dimensions(points, _MAX_FEATURES)).coordinates
    values = values - values.mean(axis=0)
    values = (values / (np.abs(values).max() or 1)).astype(np.float32)
    if values.shape[1] > _MAX_FEATURES:
        values = values @ _find_principal_axes(values, _MAX_FEATURES)[1]
    return values / np.float32(np.sqrt(np.square(values).sum(axis=1).mean()) or 1)


def _find_principal_axes(values: FloatArray, n_axes: int) -> tuple[FloatArray, FloatArray]:
    """Return the highest variances (n_axes,) of centered ``values`` in descending order, and their axes."""
    sample = values[:: 1 + len(values) // _MAX_SAMPLE]
    _, deviations, axes = np.linalg.svd(sample.T @ sample if len(sample) > sample.shape[1] else sample, False)
    variances = deviations if len(sample) > sample.shape[1] else np.square(deviations)
    return variances[:n_axes] / len(sample), axes[:n_axes].T


def _measure_agreement(links: Graph, vectors: FloatArray) -> float:
    """Return how well a node's neighbors predict its features, from 0 to 1, and 0 if that may be chance.

    The test is Moran's I of all columns together. The strength is the autocorrelation along the direction in which it
    is highest, times the square root of the mean degree, by which averaging reduces the noise.
    """
    if not links.n_edges:
        return 0.0
    indptr, indices, weights = links.adjacency
    scales = compute_strengths(links.adjacency).clip(min=1e-300) ** -0.5
    weights = (weights * np.repeat(scales, np.diff(indptr)) * scales[indices]).astype(np.float32)
    matrix = sparse.csr_array((weights, indices, indptr), shape=(links.n_nodes, links.n_nodes))
    cross_covariance, covariance = vectors.T @ (matrix @ vectors), vectors.T @ vectors
    deviation = np.sqrt(2 * np.square(weights).sum()) * np.linalg.norm(covariance) / len(vectors)
    if np.trace(cross_covariance) <= constants.SIGNIFICANCE * deviation:
        return 0.0
    direction = np.linalg.eigh(cross_covariance)[1][:, -1]
    correlation = direction @ cross_covariance @ direction / (direction @ covariance @ direction)
    return float(min(1, correlation * np.sqrt(2 * links.n_edges / links.n_nodes)))


def _average_features(
    links: Graph, vectors: FloatArray, features: NodeFeatures, agreement: float
) -> tuple[FloatArray, BoolArray]:
    """Return each node's expected features at its forest root, and whether any features are within its reach.

    Many dimensions are reduced to the leading principal axes, half whitened.
    """
    volumes = compute_strengths(links.adjacency)
    network = Network(links.adjacency, np.where(volumes > 0, volumes, 1), np.ones(links.n_nodes))
    stop_probability = 1 - agreement * (1 - constants.ROOT_RATE)
    vectors, n_axes = _average_columns(network, vectors, stop_probability), WIDTH // 2
    is_reached = _average_columns(network, features.mask[:, None], stop_probability)[:, 0] > 0
    if features.points.metric == "cosine" or vectors.shape[1] > n_axes:  # length then reflects the averaging
        variances, axes = _find_principal_axes(vectors := normalize_rows(vectors), n_axes)
        vectors = normalize_rows(vectors @ (axes / (variances + 1e-6) ** 0.25))
    return vectors * is_reached[:, None] / np.float32(np.sqrt(np.square(vectors).sum(axis=1).mean()) or 1), is_reached


def _average_columns(network: Network, values: Array, stop_probability: float) -> FloatArray:
    """Apply ``average_over_roots`` to any number of columns."""
    padded = np.pad(values.astype(np.float32, copy=False), ((0, 0), (0, -values.shape[1] % WIDTH)))
    blocks = map(np.ascontiguousarray, np.hsplit(padded, padded.shape[1] // WIDTH))
    averages = [average_over_roots(network, block, stop_probability, constants.WALK_LENGTH) for block in blocks]
    return np.hstack(averages)[:, : values.shape[1]]


def _combine(links: Graph, vectors: FloatArray, mask: BoolArray, agreement: float) -> PreparedData:
    """Add the links, weighted by how close their ends are, to the neighbor graph of ``vectors[mask]``."""
    points = Points(Keys(range(mask.sum())), vectors[mask].astype(float), "euclidean")
    neighbors, volumes = _link_neighbors(points, mask, links.keys), compute_strengths(links.adjacency)
    distances = np.square(vectors[links.source] - vectors[links.target]).sum(axis=1)
    weights = links.weight / np.sqrt(volumes[links.source] * volumes[links.target]) * np.exp(-np.minimum(distances, 4))
    scale = agreement * 2 * neighbors.weight.sum() / links.n_nodes
    prepared = prepare_data(_unite(neighbors, replace(links, weight=scale * weights)))
    return prepared._replace(is_spatial=True, geometry=0.5, features=vectors)


def _link_neighbors(points: Points, mask: BoolArray, keys: Keys) -> Graph:
    """Return the similarity graph of ``points``, which belong to the nodes in ``mask``, over all nodes."""
    graph, nodes = prepare_data(points).build_input_graph(points.keys), np.flatnonzero(mask).astype(np.int32)
    return Graph(keys, nodes[graph.source], nodes[graph.target], graph.weight, "similarity")


def _has_communities(links: PreparedData, seed: int) -> bool:
    """Return whether the links differ from a random graph, by description length or else by their spectrum."""
    if not links.graph.n_edges:
        return False
    network = links.build_networks(np.diff(links.graph.adjacency.indptr) > 0)[0]
    communities = network.contract(run_leiden(network.adjacency, np.random.default_rng(seed)))
    is_compressible = communities.compute_compression(network.count_effective_edges()) > 0
    return is_compressible or count_significant_eigenvalues(network, seed) > 1


def _complete(primary: Graph, secondary: Graph) -> Graph:
    """Add to ``primary`` the edges of ``secondary`` at the nodes that it leaves isolated, too weak to join clusters."""
    is_isolated = np.diff(primary.adjacency.indptr) == 0
    edges = np.flatnonzero(is_isolated[secondary.source] | is_isolated[secondary.target])
    if not len(edges) or not primary.n_edges:
        return primary if primary.n_edges else secondary
    weights = secondary.weight[edges] * constants.JUMP_DISCOUNT * primary.weight.mean() / secondary.weight.mean()
    return _unite(primary, Graph(primary.keys, secondary.source[edges], secondary.target[edges], weights, "similarity"))


def _unite(first: Graph, second: Graph) -> Graph:
    source, target = np.append(first.source, second.source), np.append(first.target, second.target)
    return build_simple_graph(first.keys, source, target, np.append(first.weight, second.weight), "similarity")
