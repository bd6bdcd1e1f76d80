"""Edge-based internal scores. Distances are first converted to similarities, as in ``forest_clusters``."""

from typing import Any, Unpack

import numpy as np

from graphclust.core import validation
from graphclust.graph.adjacency import Graph
from graphclust.graph.similarity import convert_to_similarities
from graphclust.metrics.inputs import ClusteredData, NotApplicableError, Score, ScoreOptions, read_clustered_data


class EdgeScores:
    """The scores of one clustering, from each cluster's cut and volume."""

    def __init__(self, clustered: ClusteredData) -> None:
        if not isinstance(clustered.data, Graph):
            raise NotApplicableError("This score needs a graph. graphclust.neighbor_graph makes one from points.")
        graph, codes, n_clusters = convert_to_similarities(clustered.data), clustered.codes, len(clustered.names)
        weight = graph.weight if graph.edge_multiplicity is None else graph.edge_multiplicity
        loop_weights = np.zeros(graph.n_nodes) if graph.self_loop_weights is None else graph.self_loop_weights
        if not (scale := max(weight.max(initial=0), loop_weights.max())):
            raise NotApplicableError("This score needs edges, and the graph has none.")
        source_codes, target_codes = codes[graph.source], codes[graph.target]
        weight, is_cut = weight / scale, source_codes != target_codes
        self.clustered = clustered
        internal_weight = np.bincount(source_codes[~is_cut], weight[~is_cut], n_clusters)
        self._internal_volume = 2 * (internal_weight + clustered.sum_by_cluster(loop_weights / scale))
        self._cut = sum(np.bincount(ends[is_cut], weight[is_cut], n_clusters) for ends in (source_codes, target_codes))
        self._volume = self._internal_volume + self._cut

    def modularity(self, resolution: float = 1.0) -> Score:
        total_volume = self._volume.sum()
        per_cluster = self._internal_volume / total_volume - resolution * (self._volume / total_volume) ** 2
        return Score(per_cluster.sum(), self.clustered.names, per_cluster)

    def conductance(self) -> Score:
        self.clustered.require_two_clusters()
        min_volume, largest = self._volume.astype(float), self._volume.argmax()
        # Only this cluster can exceed half the volume.
        min_volume[largest] = min(min_volume[largest], np.delete(min_volume, largest).sum())
        values = self._cut / np.where(min_volume > 0, min_volume, np.nan)
        return Score(values[min_volume > 0].mean() if min_volume.any() else np.nan, self.clustered.names, values)


def modularity(data: Any, labels: Any, *, resolution: float = 1.0, **options: Unpack[ScoreOptions]) -> Score:
    """Compute the fraction of the edge weight within clusters minus its expected value. Higher is better.

    As in igraph and networkx, parallel edges add up, and a self-loop adds twice its weight to its node's degree.

    Parameters
    ----------
    data : graph
        A graph in any form that the clustering methods accept.
    labels : partition
        The cluster of each node, in any form that ``compare`` accepts.
    resolution : float, default=1.0
        The factor of the expected value. Larger values favor smaller clusters.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    score : Score
        The per-cluster values sum to the score.

    Raises
    ------
    InputError
        If ``labels`` does not match ``data``, or ``data`` is not a graph with edges.

    Examples
    --------
    >>> import igraph
    >>> modularity(igraph.Graph([(0, 1), (2, 3)]), [0, 0, 1, 1])
    0.5
    """
    resolution = validation.validate_float("resolution", resolution)
    return EdgeScores(read_clustered_data(data, labels, **options)).modularity(resolution)


def conductance(data: Any, labels: Any, **options: Unpack[ScoreOptions]) -> Score:
    """Compute the mean over clusters of cut / min(volume, volume of the complement). Lower is better.

    Parallel edges and self-loops count as in ``modularity``.

    Parameters
    ----------
    data : graph
        A graph in any form that the clustering methods accept.
    labels : partition
        The cluster of each node, in any form that ``compare`` accepts.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    score : Score
        A cluster whose denominator is 0 has the value NaN, and is excluded from the mean.

    Raises
    ------
    InputError
        If ``labels`` does not match ``data`` or has one cluster, or ``data`` is not a graph with edges.

    Examples
    --------
    >>> import igraph
    >>> conductance(igraph.Graph([(0, 1), (1, 2), (2, 3)]), [0, 1, 1, 1]).per_cluster.tolist()
    [1.0, 1.0]
    """
    return EdgeScores(read_clustered_data(data, labels, **options)).conductance()
