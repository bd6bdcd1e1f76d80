"""The return value of every clustering method."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import numpy as np
lazy import igraph
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Graph, build_igraph
from graphclust.graph.conversion import Data, get_node_keys
from graphclust.graph.keys import Keys
from graphclust.partition.coclustering import Coclustering
from graphclust.partition.levels import build_hierarchy_table
lazy from graphclust.description.api import DescriptionOptions, describe_clusters, summarize_clusters
lazy from graphclust.io.serialization import save_result
lazy from graphclust.report import notebook_html, plot, write_report


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """A partition of the nodes, with the method's confidence in it.

    Only ``labels`` and ``levels`` hold cluster labels, so replacing them relabels a result. A method's subclass adds
    views of ``details``, never fields, so that every result is saved in the same way.

    Attributes
    ----------
    labels : ndarray of shape (n_nodes,)
        The cluster of each node, in input order.
    keys : Keys
        The key of each node.
    method : str
        The method's name in the registry.
    parameters : mapping
        The options of the call, as JSON values.
    confidence : ndarray of shape (n_nodes,) or None
        The probability that each node's label is correct.
    coclustering : Memberships, Partitions or None
        The model of pair probabilities. None for a deterministic method.
    consensus_pairs : ndarray of shape (n_pairs, 2) or None
        The node indices of the consensus edges.
    stray_indices : ndarray of shape (n_strays,) or None
        The indices of the isolated nodes and the nodes of negligible components.
    levels : ndarray of shape (n_levels, n_nodes) or None
        Nested partitions, from coarse to fine.
    details : mapping
        The method's diagnostics, as JSON values or numeric arrays.
    data : Graph, Points or None
        The clustered input, if it was one graph or set of points.

    Examples
    --------
    >>> import graphclust
    >>> result = graphclust.mst_clusters([0, 1, 5], 2)
    >>> result.labels.tolist(), result.n_clusters
    ([0, 0, 1], 2)
    """

    labels: IntArray
    keys: Keys
    method: str
    parameters: Mapping[str, Any]
    confidence: FloatArray | None = None
    coclustering: Coclustering | None = None
    consensus_pairs: IntArray | None = None
    stray_indices: IntArray | None = None
    levels: IntArray | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    data: Data | None = None

    @property
    def nodes(self) -> list[Any]:
        """The node keys, aligned with ``labels``."""
        return self.keys.as_list

    @cached_property
    def strays(self) -> BoolArray:
        """Whether each node is isolated or in a negligible component. Their labels follow those of the clusters."""
        is_stray = np.zeros(len(self.labels), bool)
        if self.stray_indices is not None:
            is_stray[self.stray_indices] = True
        return is_stray

    @cached_property
    def n_clusters(self) -> int:
        """The number of clusters, excluding strays."""
        return int(np.count_nonzero(np.bincount(self.labels[~self.strays])))

    @property
    def probability_kind(self) -> str | None:
        """``"calibrated"``, ``"share"`` (of draws or runs), or None if pairs are only ever 0 or 1."""
        return self.coclustering.kind if self.coclustering else None

    def pair_probabilities(self, first: IntArray, second: IntArray) -> FloatArray:
        """Compute ``same_cluster`` for many pairs of node indices.

        Parameters
        ----------
        first, second : ndarray of shape (n_pairs,)
            The indices of the two nodes of each pair.

        Returns
        -------
        ndarray of shape (n_pairs,)
        """
        if self.coclustering is None:
            return (self.labels[first] == self.labels[second]).astype(float)
        return self.coclustering.compute_pair_probabilities(np.ascontiguousarray(first), np.ascontiguousarray(second))

    def same_cluster(self, i: Any, j: Any) -> float:
        """Return the probability that two nodes share a cluster, whether they are adjacent or not.

        Parameters
        ----------
        i, j : hashable
            The keys of the nodes.

        Returns
        -------
        float

        Raises
        ------
        InputError
            If a key is unknown.

        Examples
        --------
        >>> import graphclust
        >>> result = graphclust.mst_clusters([0, 1, 5], 2)
        >>> result.same_cluster(0, 1), result.same_cluster(0, 2)
        (1.0, 0.0)
        """
        return float(self.pair_probabilities(self.keys.get_indices([i]), self.keys.get_indices([j]))[0])

    def consensus_edges(self) -> pd.DataFrame:
        """List each node's likeliest pairs inside its cluster and across its boundary.

        Returns
        -------
        pandas.DataFrame
            The columns ``source``, ``target`` and ``probability``. It is empty for a deterministic method.

        Examples
        --------
        >>> import graphclust
        >>> result = graphclust.mst_clusters([0, 1, 5], 2)
        >>> list(result.consensus_edges().columns)
        ['source', 'target', 'probability']
        """
        first, second = (np.empty((0, 2), np.int64) if self.consensus_pairs is None else self.consensus_pairs).T
        index = self.keys.to_index().to_flat_index()
        return pd.DataFrame(
            {"source": index[first], "target": index[second], "probability": self.pair_probabilities(first, second)}
        )

    def to_frame(self) -> pd.DataFrame:
        """Convert to a table indexed by node key.

        Returns
        -------
        pandas.DataFrame
            The column ``cluster``, and ``confidence`` and ``stray`` for the methods that have them. A hierarchy adds
            ``level_1``, ``level_2`` and so on, from coarse to fine.

        Examples
        --------
        >>> import graphclust
        >>> result = graphclust.mst_clusters([0, 1, 5], 2)
        >>> result.to_frame()["cluster"].to_dict()
        {0: 0, 1: 0, 2: 1}
        """
        columns = {
            "cluster": self.labels,
            "confidence": self.confidence,
            "stray": None if self.stray_indices is None else self.strays,
        }
        columns_present = {name: values for name, values in columns.items() if values is not None}
        if self.levels is not None:
            columns_present |= {f"level_{number}": labels for number, labels in enumerate(self.levels, 1)}
        return pd.DataFrame(columns_present, index=self.keys.to_index())

    def get_levels(self) -> IntArray:
        """Return ``levels``, or ``labels`` as the only level if the result has no hierarchy.

        Returns
        -------
        ndarray of shape (n_levels, n_nodes)

        Examples
        --------
        >>> import graphclust
        >>> graphclust.mst_clusters([0, 1, 5], 2).get_levels().tolist()
        [[0, 0, 1]]
        """
        return self.labels[None] if self.levels is None else self.levels

    def get_hierarchy(self) -> pd.DataFrame:
        """List the communities of every level as a tree.

        Returns
        -------
        pandas.DataFrame
            One row per community: ``community`` (unique across levels), ``level`` (0 is the coarsest), ``cluster`` (its
            number in ``levels[level]``), ``parent`` (-1 at level 0), ``size``, and ``changed`` (since ``previous``).

        Examples
        --------
        >>> import graphclust
        >>> graphclust.mst_clusters([0, 1, 5], 2).get_hierarchy()["size"].tolist()
        [2, 1]
        """
        return build_hierarchy_table(self.get_levels(), self.details.get("changed_communities"))

    def to_sets(self) -> list[set[Any]]:
        """Convert to the form that networkx's community functions take.

        Returns
        -------
        list of set
            The node keys of each cluster, in order of label.

        Examples
        --------
        >>> import graphclust
        >>> result = graphclust.mst_clusters([0, 1, 5], 2)
        >>> result.to_sets()
        [{0, 1}, {2}]
        """
        clusters: dict[int, set[Any]] = {}
        for node, label in zip(self.nodes, self.labels.tolist(), strict=True):
            clusters.setdefault(label, set()).add(node)
        return [clusters[label] for label in sorted(clusters)]

    def to_igraph(self) -> igraph.VertexClustering:
        """Convert to an igraph clustering.

        Returns
        -------
        igraph.VertexClustering
            A clustering of a copy of the graph. For points, the graph has the consensus edges.

        Examples
        --------
        >>> import graphclust
        >>> result = graphclust.mst_clusters([0, 1, 5], 2)
        >>> result.to_igraph().sizes()
        [2, 1]
        """
        weights = None
        if isinstance(self.data, Graph):
            graph = self.data.to_igraph()
            weights = "similarity" if self.data.weight_type == "similarity" else None
        else:
            graph = build_igraph(
                self.keys, *(np.empty((0, 2), np.int64) if self.consensus_pairs is None else self.consensus_pairs).T
            )
        return igraph.VertexClustering(
            self.annotate(graph), self.labels.tolist(), modularity_params={"weights": weights}
        )

    def annotate(self, graph: Any, name: str = "cluster", *, replace: bool = False) -> Any:
        """Set the cluster and the confidence as node attributes of a graph, matching nodes by key.

        Parameters
        ----------
        graph : igraph.Graph or networkx.Graph
            The graph, which is modified in place.
        name : str, default="cluster"
            The attribute for the cluster. That for the confidence is ``confidence`` with the default, and otherwise
            ``name + "Confidence"``.
        replace : bool, default=False
            Whether to overwrite attributes that exist.

        Returns
        -------
        igraph.Graph or networkx.Graph
            The same graph.

        Raises
        ------
        InputError
            If the graph has a node that the result lacks, or an attribute exists and ``replace=False``.

        Examples
        --------
        >>> import graphclust, networkx
        >>> graphclust.mst_clusters([0, 1, 5], 2).annotate(networkx.path_graph(3)).nodes[2]
        {'cluster': 1}
        """
        keys = get_node_keys(graph)
        indices = slice(None) if keys.equals(self.keys) else self.keys.get_indices(keys.as_list)
        columns = {name: self.labels[indices].tolist()}
        if self.confidence is not None:
            columns["confidence" if name == "cluster" else f"{name}Confidence"] = self.confidence[indices].tolist()
        is_igraph = hasattr(graph, "vs")
        attribute_names = (
            graph.vs.attributes() if is_igraph else {key for values in graph.nodes.values() for key in values}
        )
        if not replace and (existing_columns := [column for column in columns if column in attribute_names]):
            raise InputError(
                f"The graph's nodes already have {existing_columns[0]!r}. Pass another name, or replace=True."
            )
        for column, values in columns.items():
            if is_igraph:
                graph.vs[column] = values
            else:
                graph.add_nodes_from((node, {column: value}) for node, value in zip(graph, values, strict=True))
        return graph

    def describe_clusters(self, attributes: Any = None, **options: Unpack[DescriptionOptions]) -> pd.DataFrame:
        """Find the values that distinguish each cluster from the other nodes.

        Parameters
        ----------
        attributes : data frame, optional
            Indexed by node key, or with a default index in node order. By default, the input's node attributes.
        **options
            ``level``, an index into ``levels``; ``max_findings`` for each cluster (10); ``shared_neighbors`` of a
            projection; ``titles``, a mapping from cluster to a title that always wins; and ``title_function``, which
            takes a row of ``summarize_clusters`` as a dict and returns a title or None.

        Returns
        -------
        DataFrame
            One row for each significant finding, each cluster's strongest first: ``cluster``, ``column``, ``value``,
            ``kind``, ``effect_size`` (Cohen's h), ``coverage`` (share of the members), ``baseline`` (share of the other
            nodes), ``count``, ``p_value`` and ``title``. Random clusters have none.

        Raises
        ------
        InputError
            If ``attributes`` matches no node, or ``level`` is out of range.
        """
        return describe_clusters(self, attributes, **options)

    def summarize_clusters(self, attributes: Any = None, **options: Unpack[DescriptionOptions]) -> pd.DataFrame:
        """Give each cluster a title, a description and representative members.

        Parameters
        ----------
        attributes, **options
            As for ``describe_clusters``.

        Returns
        -------
        DataFrame
            One row for each cluster: ``cluster``, ``size``, ``title``, ``description``, ``typical_members``,
            ``central_members`` and ``findings``.
        """
        return summarize_clusters(self, attributes, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result and its data to one file without pickle, for ``graphclust.load``.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced atomically.

        Raises
        ------
        InputError
            If a node key has a type that cannot be saved.
        """
        save_result(self, path)

    def plot(self, view: str = "map") -> Any:
        """Draw one view of the report.

        Parameters
        ----------
        view : {"map", "sizes", "heatmap", "k", "doubt"}, default="map"
            The view.

        Returns
        -------
        plotly.graph_objects.Figure

        Raises
        ------
        InputError
            If ``view`` is unknown.
        """
        return plot(self, view)

    def report(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write the report as one HTML page that works offline.

        Parameters
        ----------
        path : str or path-like
            The file.
        **options
            ``title`` for the page, and ``attributes``, ``titles`` and ``shared_neighbors`` as for
            ``describe_clusters``.
        """
        write_report(self, path, **options)

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        strays = f", {self.strays.sum()} strays" if self.strays.any() else ""
        confidence = "" if self.confidence is None else f", mean confidence {self.confidence.mean():.2f}"
        return f"<Result of {self.method}: {len(self.labels)} nodes in {self.n_clusters} clusters{strays}{confidence}>"
