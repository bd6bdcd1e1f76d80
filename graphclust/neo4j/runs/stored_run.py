"""A stored run, read back, and the queries on it."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import DatabaseError, InputError
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import Data
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.io.captions import attach_captions
from graphclust.neo4j.client.batches import (
    as_objects,
    find_id_indices,
    is_among,
    read_node_columns,
    read_node_properties,
)
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import nodes, reader, selection
from graphclust.neo4j.reading.attributes import read_attributes, read_shared_neighbors
from graphclust.neo4j.reading.captions import read_captions
from graphclust.neo4j.reading.identity import DataOrigin, format_key
from graphclust.neo4j.runs.continuity import get_cluster_levels
from graphclust.neo4j.runs.ownership import read_ownership
from graphclust.neo4j.runs.run_objects import ClusterNode, read_clusters_by_level
from graphclust.neo4j.runs.snapshot import Snapshot, read_original, read_result
from graphclust.neo4j.schema import run_record
from graphclust.partition import label_matching, representatives
from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result
from graphclust.registry import METHODS
lazy from graphclust.construction.neighbor_graph import build_neighbor_graph
lazy from graphclust.metrics.external import compare


@dataclass(frozen=True, eq=False, repr=False)
class StoredRun:
    """A run as the database holds it: the nodes that still exist and still have the cluster that it wrote.

    Attributes
    ----------
    store : Store
    record : Run
    result : Result
    confidence : ndarray of shape (n_nodes,) or None
        As on the nodes: NaN for the nodes of a deterministic run that were not assigned later.
    centrality : ndarray of shape (n_nodes,)
    snapshot : Snapshot
    rows : ndarray of shape (n_nodes,)
        Each node's row in ``snapshot``.
    """

    store: Store
    record: run_record.Run
    result: Result
    confidence: FloatArray | None
    centrality: FloatArray
    snapshot: Snapshot
    rows: IntArray

    @property
    def summary(self) -> dict[str, Any]:
        """The run's entry in ``Database.runs``."""
        return self.record.summary

    def clusters(self, level: int | None = None) -> pd.DataFrame:
        """Tabulate the clusters.

        Parameters
        ----------
        level : int, optional
            A level of the hierarchy, from 0 for the coarsest. The default is that of ``result.labels``.

        Returns
        -------
        DataFrame
            ``size``, ``mean_confidence`` and ``typical`` by cluster, and ``title`` if any cluster has one.
        """
        level, labels = self._get_level(level)
        table = representatives.build_cluster_table(labels, self.result.confidence, self.centrality)
        typical = [self.result.nodes[index] for index in table.typical_indices.tolist()]
        columns = {"size": table.sizes, "mean_confidence": table.mean_confidence, "typical": typical}
        titles = self.read_titles()
        if any(column := [titles.get((level, label)) for label in table.labels.tolist()]):
            columns["title"] = column
        return pd.DataFrame(columns, index=pd.Index(table.labels, name="cluster"))

    def get_hierarchy(self) -> pd.DataFrame:
        """Tabulate the clusters of every level.

        Returns
        -------
        DataFrame
            The columns of ``Result.get_hierarchy``, and ``title``. ``changed`` refers to the run's last write.
        """
        levels = get_cluster_levels(self.result.labels, self.result.levels).labels
        table, stored = replace(self.result, levels=levels).get_hierarchy(), self._read_cluster_nodes()
        matches = [stored.get(key) for key in zip(table["level"].tolist(), table["cluster"].tolist(), strict=True)]
        is_changed = [not node or node.properties.changed is not False for node in matches]
        return table.assign(changed=is_changed, title=[node and node.title for node in matches])

    def members(self, cluster: int, level: int | None = None) -> pd.DataFrame:
        """List the nodes of one cluster, the most typical first.

        Parameters
        ----------
        cluster : int
        level : int, optional
            As for ``clusters``.

        Returns
        -------
        DataFrame
            The columns of ``Result.to_frame``.

        Raises
        ------
        InputError
            If the cluster or the level does not exist.
        """
        labels = self._get_level(level)[1]
        order = self._argsort(labels)
        return self._to_frame(order[self._mask_cluster(cluster, labels)[order]])

    def typical(self, cluster: int | None = None, limit: int = 5) -> pd.DataFrame:
        """List the ``limit`` most confident and most central nodes of one cluster, or of each."""
        order = self._argsort(self.result.labels)
        members = self._to_frame(order[self._mask_cluster(cluster, self.result.labels)[order]])
        return members.groupby("cluster").head(_validate_limit(limit))

    def doubtful(self, cluster: int | None = None, limit: int = 10) -> pd.DataFrame:
        """List the ``limit`` least confident nodes, of one cluster or of all. A deterministic run has none."""
        confidence = np.full(len(self.rows), np.nan) if self.confidence is None else self.confidence
        order = np.argsort(confidence, kind="stable")
        mask = self._mask_cluster(cluster, self.result.labels) & ~np.isnan(confidence)
        return self._to_frame(order[mask[order]][: _validate_limit(limit)])

    def partners(self, node: Any, limit: int = 10) -> pd.DataFrame:
        """List the ``limit`` nodes most likely to share a cluster with the node of key ``node``, adjacent or not."""
        (index,) = self.result.keys.get_indices([node])
        others = np.delete(np.arange(len(self.rows)), index)
        probabilities = self.result.pair_probabilities(np.full(len(others), index), others)
        order = np.argsort(-probabilities, kind="stable")[: _validate_limit(limit)]
        order = order[probabilities[order] > 0]
        return self._to_frame(others[order]).assign(probability=probabilities[order])

    def bridges(self, limit: int = 10) -> pd.DataFrame:
        """List the ``limit`` likeliest pairs across clusters or, for a run without probabilities, the closest."""
        result = self.result
        if result.consensus_pairs is not None and result.probability_kind:
            source, target = result.consensus_pairs.T
            original, indices = self.read_original()
            column, values = "probability", original.pair_probabilities(indices[source], indices[target])
        elif (data := self._read_data()) is not None:
            graph = data if isinstance(data, Graph) else build_neighbor_graph(data)
            source, target, column, values = graph.source, graph.target, graph.weight_type or "similarity", graph.weight
        else:
            raise InputError(f"The run {self.record.name!r} has no probabilities, and its data cannot be read again.")
        order = np.argsort(values if column == "distance" else -values, kind="stable")
        order = order[(result.labels[source] != result.labels[target])[order]][: _validate_limit(limit)]
        keys, endpoints = result.keys.to_index(), {"source": source[order], "target": target[order]}
        table = {end: keys[indices] for end, indices in endpoints.items()}
        table |= {f"{end}_cluster": result.labels[indices] for end, indices in endpoints.items()}
        return pd.DataFrame({**table, column: values[order]})

    def select_review_pairs(self, n: int) -> pd.DataFrame:
        """Select the most useful questions about a run of entities, among the records that it resolved.

        Parameters
        ----------
        n : int
            The maximum number of questions.

        Returns
        -------
        DataFrame
            As from ``select_review_pairs`` of a result of ``resolve_entities``.

        Raises
        ------
        InputError
            If the run's method has no review queue.
        """
        original, indices = self.read_original()
        if not hasattr(original, "select_review_pairs"):
            raise InputError(f"The run {self.record.name!r} has method={original.method!r}, which has no review queue.")
        n = validation.validate_integer("n", n, 0)
        queue = original.select_review_pairs(len(original.labels))  # its keys are indices
        source, target = (find_id_indices(indices, queue[end].to_numpy(np.int64)) for end in ("source", "target"))
        kept, keys = np.flatnonzero((source != NOT_FOUND) & (target != NOT_FOUND))[:n], self.result.keys.to_index()
        return queue.iloc[kept].assign(source=keys[source[kept]], target=keys[target[kept]]).reset_index(drop=True)

    def compare(self, other: StoredRun | str) -> dict[str, Any]:
        """Compare with another run on the nodes that both hold.

        Parameters
        ----------
        other : StoredRun or str
            The run, or its name.

        Returns
        -------
        dict
            ``nodes``, the external ``scores``, and the ``changes`` that lead from this run to the other.

        Raises
        ------
        InputError
            If the runs share no node.
        """
        other = read_stored_run(self.store, other) if isinstance(other, str) else other
        indices = find_id_indices(self.result.keys.origin.ids, other.result.keys.origin.ids)
        if not (is_shared := indices != NOT_FOUND).any():
            raise InputError(f"The runs {self.record.name!r} and {other.record.name!r} have no node in common.")
        labels, other_labels = np.where(is_shared, self.result.labels[indices], NOT_FOUND), other.result.labels
        matched_labels = label_matching.match_labels(other_labels, labels, int(labels.max()) + 1)
        return {
            "nodes": int(is_shared.sum()),
            "scores": compare(labels[is_shared], other_labels[is_shared]).to_dict(),
            "changes": label_matching.summarize_changes(labels, other_labels, len(self.rows), matched_labels),
        }

    def with_data(self, caption: str | None = None) -> Result:
        """Return the result with its graph or points as they are now, for reports and scores. A table has neither.

        Parameters
        ----------
        caption : str, optional
            The property by which reports show nodes. The default is the key, or else a name or a title.

        Returns
        -------
        Result
        """
        captions = read_captions(self.store, self.result.keys, caption)
        return attach_captions(replace(self.result, data=self._read_data()), captions)

    def read_titles(self, *, include_generated: bool = True) -> dict[tuple[int, int], str]:
        """Read the titles of the cluster nodes, by (level, cluster)."""
        return {
            key: str(node.title)
            for key, node in self._read_cluster_nodes().items()
            if node.title is not None and (include_generated or node.has_user_title)
        }

    def read_report_options(self) -> dict[str, Any]:
        """Read the keywords ``attributes``, ``shared_neighbors`` and ``titles`` for ``Result.report``."""
        keys, titles = self.result.keys, self.read_titles()
        primary = self._get_level(None)[0]
        return {
            "attributes": read_attributes(self.store, keys, self.record.described_by or None).reset_index(drop=True),
            "shared_neighbors": read_shared_neighbors(self.store, keys),
            "titles": titles | {cluster: title for (level, cluster), title in titles.items() if level == primary},
        }

    def read_original(self) -> tuple[Result, IntArray]:
        """Read the result as its method computed it, and each node's index in it. An assigned node has none."""
        assert self.record.snapshot_token
        original, indices = read_original(self.store, self.record.name, self.record.snapshot_token, self.snapshot)
        return original, indices[self.rows]

    def _read_cluster_nodes(self) -> dict[tuple[int, int], ClusterNode]:
        return read_clusters_by_level(self.store, self.record.name, self._get_level(None)[0])

    def _read_data(self) -> Data | None:
        stored_selection, keys, method = self.summary["selection"], self.result.keys, METHODS.get(self.result.method)
        if not selection.is_repeatable(stored_selection) or (method and method.input_types == ("table",)):
            return None
        try:
            pairs = reader.read_nodes(self.store, keys.origin.selection)[1] if "query" in stored_selection else None
            data = reader.read_data(self.store, keys, pairs, domain=method.weight_domain if method else "positive")
        except InputError:  # the properties are text, or the data no longer fits the selection
            return None
        return data if data.n_nodes == len(keys) else None

    def _get_level(self, level: int | None) -> tuple[int, IntArray]:
        levels, primary = get_cluster_levels(self.result.labels, self.result.levels)
        level = primary if level is None else validation.validate_integer("level", level, -len(levels), len(levels) - 1)
        return level % len(levels), levels[level]

    def _argsort(self, labels: IntArray) -> IntArray:
        return representatives.argsort_by_typicality(labels, self.result.confidence, self.centrality)

    def _mask_cluster(self, cluster: int | None, labels: IntArray) -> BoolArray:
        if cluster is None:
            return np.ones(len(labels), bool)
        if not validation.is_number(cluster) or cluster not in labels:
            clusters = validation.format_values(np.unique(labels).tolist())
            raise InputError(f"The run {self.record.name!r} has no cluster {cluster!r}. Its clusters are {clusters}.")
        return labels == cluster

    def _to_frame(self, indices: IntArray) -> pd.DataFrame:
        return replace(self.result, confidence=self.confidence).to_frame().iloc[indices]

    def __repr__(self) -> str:
        return f"<StoredRun {self.record.name!r}: {self.result!r}>"


def read_stored_run(store: Store, name: str) -> StoredRun:
    """Read the complete run ``name``.

    Raises
    ------
    InputError
        If there is no such run.
    DatabaseError
        If the run is incomplete, or no node has its values.
    """
    if not (run := run_record.find_run(store, name)):
        raise run_record.build_unknown_run_error(store, name)
    if run.status != run_record.COMPLETE or not run.snapshot_token:
        raise DatabaseError(
            f"The run {name!r} has status={run.status!r}: a job is writing it, or was cut short. "
            "Wait for the job, run it again, or drop the run."
        )
    ownership = read_ownership(store, name, run, is_brief=True)
    snapshot, ids = ownership.snapshots[0]
    if not len(rows := np.flatnonzero(is_among(ids, ownership.get_owned_ids(name)))):
        raise DatabaseError(f"No node has a cluster of the run {name!r} any more. Run it again, or drop it.")
    keys = _read_present_keys(store, snapshot, ids[rows], rows)
    rows = find_id_indices(ids, keys.origin.ids)
    result, centrality = read_result(store, name, run.snapshot_token, snapshot)
    confidence = None if snapshot.values.confidence is None else snapshot.values.confidence[rows]
    is_whole = np.array_equal(rows, np.arange(len(ids)))
    result = replace(result, keys=keys) if is_whole else select_result_rows(result, rows, keys)
    return StoredRun(store, run, result, confidence, centrality[rows], snapshot, rows)


def select_result_rows(result: Result, rows: IntArray, keys: Keys, is_copy: BoolArray | None = None) -> Result:
    """Return a result for the nodes ``keys``, each of which takes the values of its entry of ``rows``.

    A node that ``is_copy`` takes over no consensus edge and is no stray. Arrays among the details are dropped, and
    pair probabilities that rest on them are replaced by the product of the nodes' confidences.
    """
    source_rows = rows if is_copy is None else np.where(is_copy, NOT_FOUND, rows)
    pairs, strays, coclustering = result.consensus_pairs, result.stray_indices, result.coclustering
    if pairs is not None:
        pairs = find_id_indices(source_rows, pairs.ravel()).reshape(-1, 2)
        pairs = pairs[(pairs != NOT_FOUND).all(axis=1)]
    if strays is not None:
        strays = find_id_indices(source_rows, strays)
        strays = strays[strays != NOT_FOUND]
    if isinstance(coclustering, Memberships):
        coclustering = coclustering.take(rows)
    elif coclustering is not None:
        coclustering = replace(coclustering, labels=coclustering.labels[rows])
    elif result.probability_kind and result.confidence is not None:
        coclustering = Memberships(result.labels[rows, None].astype(np.int32), result.confidence[rows, None])
    return Result(
        labels=result.labels[rows],
        keys=keys,
        method=result.method,
        parameters=result.parameters,
        confidence=None if result.confidence is None else result.confidence[rows],
        coclustering=coclustering,
        consensus_pairs=pairs,
        stray_indices=strays,
        levels=None if result.levels is None else result.levels[:, rows],
        details={name: value for name, value in result.details.items() if not isinstance(value, np.ndarray)},
    )


def _read_present_keys(store: Store, snapshot: Snapshot, ids: IntArray, rows: IntArray) -> Keys:
    """Read the keys of the nodes ``ids``. A node that has lost its key goes by the one in its row of ``snapshot``."""
    stored_selection = selection.restore_selection(snapshot.selection)
    if snapshot.keys is None:
        return nodes.read_keys(store, stored_selection, ids)
    if isinstance(key := stored_selection.key, str):
        indices, (present_keys,) = read_node_properties(store, ids, [key], "Reading nodes")
    else:
        indices, (present_keys,) = read_node_columns(store, ids, [format_key(key)])
    is_valid = np.fromiter(map(isinstance, present_keys, repeat((int, float, str))), bool, len(indices))
    keys = as_objects(snapshot.keys)[rows]
    keys[indices[is_valid]] = as_objects(present_keys)[is_valid]
    return Keys(values := keys.tolist(), DataOrigin(stored_selection, ids, values))


def _validate_limit(limit: Any) -> int:
    return validation.validate_integer("limit", limit, 1)
