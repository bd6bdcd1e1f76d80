"""Turn the stored cluster nodes into those of a new result, at every level. A node that persists is kept."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import to_id_array
from graphclust.neo4j.client.element_ids import format_id, format_id_seek
from graphclust.neo4j.client.store import BulkOperations, Column, Row
from graphclust.neo4j.runs import object_statements
from graphclust.neo4j.runs.continuity import Continuation
from graphclust.neo4j.runs.object_statements import CLUSTER_WEIGHT, format_member_match, format_node_match
from graphclust.neo4j.runs.run_objects import IS_FORMAT_1, ClusterNode, ClusterProperties, RunObjects
from graphclust.neo4j.schema.run_record import CLUSTER_LABEL, PARENT_TYPE, TYPICAL_MEMBER_TYPE
from graphclust.neo4j.transactions import Execute, Statement
from graphclust.partition.levels import encode_communities
from graphclust.partition.representatives import build_cluster_table

_STAGE = "Writing cluster nodes"
_LINK_PROPERTIES = "{run: $name, generated: true}"
_FLAG_FORMAT_1_LINK = (
    f"CALL (c) {{ MATCH (c)-[r:{TYPICAL_MEMBER_TYPE} {{run: $name}}]->() WHERE {IS_FORMAT_1} SET r.generated = true }}"
)


class Cluster(NamedTuple):
    """A cluster of the new result, with the community number of its parent and the id of its typical member."""

    properties: ClusterProperties
    parent: int | None
    typical_id: int


def iter_clusters(
    continuation: Continuation, ids: IntArray, markers: IntArray, is_written: BoolArray, centrality: FloatArray
) -> Iterator[Cluster]:
    """Yield the clusters of every level, from coarse to fine, counting only the nodes that are written."""
    (levels, primary), confidence = continuation.levels, continuation.result.confidence
    for level, labels in enumerate(levels):
        table = build_cluster_table(np.where(is_written, labels, -1), confidence, centrality)
        typical = table.typical_indices
        parents = encode_communities(levels[level - 1, typical], level - 1) if level else np.full(len(typical), None)
        means = np.where(np.isnan(table.mean_confidence), np.array(None), table.mean_confidence)
        statistics = table.labels, encode_communities(table.labels, level), table.sizes, means, markers[typical]
        columns = parents, ids[typical], *statistics, continuation.is_changed[level, typical]
        for parent, typical_id, label, community, *fields in zip(*(each.tolist() for each in columns), strict=True):
            yield Cluster(ClusterProperties(label, level, community, level == primary, *fields), parent, typical_id)


class ClusterUpdate:
    """The difference between the stored cluster nodes and those of a new result.

    Parameters
    ----------
    name : str
        The run.
    objects : RunObjects
    clusters : list of Cluster
    is_continued : bool
        Whether labels mean what they meant before. If not, no stored node is kept.
    has_relationships : bool
        Whether each cluster links to its typical member.
    """

    def __init__(
        self,
        name: str,
        objects: RunObjects,
        clusters: list[Cluster],
        *,
        is_continued: bool,
        has_relationships: bool,
    ) -> None:
        def get_key(properties: ClusterProperties) -> tuple[object, object]:
            return None if properties.primary else properties.level, properties.id  # as ``continue_run`` pairs levels

        self._name, self._links, self._clusters = name, objects.links, clusters
        self._has_relationships = has_relationships
        stored = {get_key(node.properties): node for node in objects.clusters} if is_continued else {}
        self._nodes: list[ClusterNode | None] = [stored.get(get_key(cluster.properties)) for cluster in clusters]
        kept_ids = {node.element_id for node in self._nodes if node}
        self._obsolete_ids = [node.element_id for node in objects.clusters if node.element_id not in kept_ids]
        self._changed = [
            i
            for i, (node, (properties, *_)) in enumerate(zip(self._nodes, clusters, strict=True))
            if node and (properties.changed or properties != node.properties)
        ]
        self._new = [i for i, node in enumerate(self._nodes) if not node]

    def __len__(self) -> int:
        return len(self._obsolete_ids) + len(self._changed) + len(self._new)

    def apply(self, execute: Execute) -> int:
        """Run the statements, and return the number of archived objects."""
        expected, obsolete_links = self._compare_links()
        removals = [
            object_statements.build_relationship_removal(self._name, obsolete_links, "generated"),
            object_statements.build_cluster_removal(self._name, self._obsolete_ids),
        ]
        n_archived = object_statements.execute_removals(execute, removals)
        execute(self._build_node_update())
        ids = to_id_array([node.node_id if node else NOT_FOUND for node in self._nodes])
        new = to_id_array(self._new)
        for rows, created_ids in execute(self._build_node_creation()):
            ids[new[rows]] = created_ids
        for statement in self._build_link_creations(expected, ids):
            execute(statement)
        return n_archived

    def _build_node_update(self) -> Statement:
        assignments = ", ".join(f"c.{field} = ${field}[i]" for field in ClusterProperties._fields)
        assignments += ", c.changeCount = coalesce(c.changeCount + toInteger($changed[i]), 0)"
        text = f"{format_node_match(CLUSTER_LABEL)} {_FLAG_FORMAT_1_LINK} SET {assignments}"
        element_ids = [node and node.element_id for node in map(self._nodes.__getitem__, self._changed)]
        columns = self._get_columns(self._changed) | {"ids": element_ids}
        return Statement(_STAGE, text, columns, {"name": self._name}, CLUSTER_WEIGHT)

    def _build_node_creation(self) -> Statement:
        """Build the statement that creates the new clusters' nodes, and returns its rows and their ids."""

        def create_in_bulk(bulk: BulkOperations, batch: Mapping[str, Any]) -> list[Row]:
            count, columns = batch["count"], {field: batch[field] for field in ClusterProperties._fields}
            columns |= {"run": [self._name] * count, "changeCount": [0] * count}
            return [[batch["start"] + np.arange(count), bulk.create_nodes(count, CLUSTER_LABEL, columns)]]

        properties = ", ".join(f"{field}: ${field}[i]" for field in ClusterProperties._fields)
        text = (
            f"CREATE (c:{CLUSTER_LABEL} {{run: $name, {properties}, changeCount: 0}}) "
            f"RETURN collect($start + i), collect({format_id('c')})"
        )
        columns = self._get_columns(self._new)
        return Statement(_STAGE, text, columns, {"name": self._name}, CLUSTER_WEIGHT, create_in_bulk)

    def _compare_links(self) -> tuple[dict[tuple[int, str], int], list[str]]:
        """Return the links to create, as (cluster index, type) -> parent index or member id, and those to remove."""
        index_by_community = {cluster.properties.community: i for i, cluster in enumerate(self._clusters)}
        expected: dict[tuple[int, str], int] = {}
        for i, cluster in enumerate(self._clusters):
            if cluster.parent is not None:
                expected[i, PARENT_TYPE] = index_by_community[cluster.parent]
            if self._has_relationships:
                expected[i, TYPICAL_MEMBER_TYPE] = cluster.typical_id
        index_by_id = {node.node_id: i for i, node in enumerate(self._nodes) if node}
        obsolete = []
        for element_id, source, target, link_type in zip(*(column.tolist() for column in self._links), strict=True):
            key = index_by_id.get(source, -1), link_type
            if expected.get(key, -1) == (index_by_id.get(target) if link_type == PARENT_TYPE else target):
                del expected[key]
            else:
                obsolete.append(element_id)
        return expected, obsolete

    def _build_link_creations(self, links: dict[tuple[int, str], int], ids: IntArray) -> Iterator[Statement]:
        children = [i for i, link_type in links if link_type == PARENT_TYPE]
        parents = [links[i, PARENT_TYPE] for i in children]
        yield self._build_link_creation(
            PARENT_TYPE, _format_cluster_match("n"), {"c": ids[children], "n": ids[parents]}
        )
        sources = [i for i, link_type in links if link_type == TYPICAL_MEMBER_TYPE]
        columns: dict[str, Column] = {
            "c": ids[sources],
            "n": [self._clusters[i].typical_id for i in sources],
            "nMarkers": [self._clusters[i].properties.typicalMarker for i in sources],
        }
        yield self._build_link_creation(TYPICAL_MEMBER_TYPE, format_member_match("n", self._name), columns)

    def _build_link_creation(self, link_type: str, match: str, columns: dict[str, Column]) -> Statement:
        """Build the statement that links the cluster nodes of the column ``c`` to the nodes ``n`` of ``match``."""

        def create_in_bulk(bulk: BulkOperations, batch: Mapping[str, Any]) -> list[Row]:
            properties: dict[str, Column] = {"run": [self._name] * batch["count"], "generated": [True] * batch["count"]}
            bulk.create_relationships(batch["c"], batch["n"], link_type, properties)
            return []

        text = f"{_format_cluster_match('c')} {match} CREATE (c)-[:{link_type} {_LINK_PROPERTIES}]->(n)"
        return Statement(_STAGE, text, columns, {"name": self._name}, shortcut=create_in_bulk)

    def _get_columns(self, indices: list[int]) -> dict[str, Column]:
        rows = [self._clusters[i].properties for i in indices]
        return {field: [row[column] for row in rows] for column, field in enumerate(ClusterProperties._fields)}


def _format_cluster_match(variable: str) -> str:
    """Return the clause that matches a cluster node of the run by its id in the column ``variable``."""
    seek = format_id_seek(variable, f"${variable}[i]")
    return f"MATCH ({variable}) WHERE {seek} AND {variable}:{CLUSTER_LABEL} AND {variable}.run = $name"
