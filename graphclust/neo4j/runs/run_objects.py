"""The nodes and relationships that a run created, as the database holds them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from graphclust.core.errors import DatabaseError
from graphclust.core.typing import Array, IntArray
from graphclust.neo4j.client.batches import as_objects, read_columns, read_node_properties, read_rows, to_id_array
from graphclust.neo4j.client.element_ids import format_element_ids, format_id
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.schema.run_record import (
    CLUSTER_LABEL,
    PAIR_TYPE,
    PARENT_TYPE,
    SNAPSHOT_LABEL,
    TYPICAL_MEMBER_TYPE,
    Run,
)
from graphclust.runtime.garbage_collection import suspend_garbage_collection

# A cluster node of format 1 lacks this property, and its relationships lack the property ``generated``.
IS_FORMAT_1 = "c.typicalMarker IS NULL"

_MATCH_CLUSTERS = f"MATCH (c:{CLUSTER_LABEL} {{run: $name}})"
_MATCH_PAIRS = f"MATCH (c)-[r:{PAIR_TYPE} {{run: $name}}]->(n)"


class ClusterProperties(NamedTuple):
    """The properties of a cluster node that follow from the result, under their stored names."""

    id: int
    level: int
    community: int
    primary: bool
    size: int
    meanConfidence: float | None
    typicalMarker: int | None
    changed: bool


class ClusterNode(NamedTuple):
    """A stored cluster node. One of format 1 is the primary level 0."""

    element_id: str
    node_id: int
    properties: ClusterProperties
    title: Any
    generated_title: str | None

    @property
    def has_user_title(self) -> bool:
        return self.title is not None and self.title != self.generated_title


class Relationships(NamedTuple):
    """Arrays of shape (n_relationships,). A merge of nodes may have left two relationships between one pair."""

    element_ids: Array
    sources: IntArray
    targets: IntArray
    values: Array  # as objects, since users may have changed them


@dataclass(frozen=True, eq=False)
class RunObjects:
    """What a run created.

    Attributes
    ----------
    pairs : Relationships
        Between node ids, with the probability as the value.
    clusters : list of ClusterNode
    links : Relationships
        From the id of a cluster node to that of its parent or typical member, with the type as the value.
    chunk_ids : list of str
        The element ids of the snapshots' nodes.
    """

    pairs: Relationships
    clusters: list[ClusterNode]
    links: Relationships
    chunk_ids: list[str]


def read_run_objects(store: Store, name: str, run: Run | None) -> RunObjects:
    """Read all nodes and relationships that belong to the run ``name``.

    Raises
    ------
    DatabaseError
        If some exist although ``run`` has not written yet, so that they are somebody else's.
    """
    if not (run and run.snapshot_tokens):
        _check_no_objects(store, name)
    if not run:
        empty = Relationships(as_objects([]), to_id_array([]), to_id_array([]), as_objects([]))
        return RunObjects(empty, [], empty, [])
    pairs = _read_relationships(store, name, _MATCH_PAIRS, "r.probability")
    match = (
        f"{_MATCH_CLUSTERS}-[r:{TYPICAL_MEMBER_TYPE}|{PARENT_TYPE} {{run: $name}}]->(n) "
        f"WHERE r.generated = true OR {IS_FORMAT_1}"
    )
    links = _read_relationships(store, name, match, "type(r)")
    (chunk_ids,) = read_columns(store, f"MATCH (c:{SNAPSHOT_LABEL} {{run: $name}})", ["elementId(c)"], {"name": name})
    return RunObjects(pairs, read_clusters(store, name), links, chunk_ids)


@suspend_garbage_collection()
def read_clusters(store: Store, name: str) -> list[ClusterNode]:
    """Read the cluster nodes of the run ``name``."""
    ids = to_id_array(read_columns(store, _MATCH_CLUSTERS, [format_id("c")], {"name": name})[0])
    names = ["run", "title", "generatedTitle", *ClusterProperties._fields]
    indices, columns = read_node_properties(store, ids, names, "Reading cluster nodes")
    ids, nodes = ids[indices], []
    rows = zip(format_element_ids(store, ids), ids.tolist(), *columns, strict=True)
    for element_id, node_id, run, title, generated_title, *fields in rows:
        properties = ClusterProperties._make(fields)
        if properties.typicalMarker is None:
            properties = properties._replace(level=0, community=None, primary=True, changed=None)  # type: ignore[arg-type]
        if run == name:  # the id may have been reused between the two reads
            nodes.append(ClusterNode(element_id, node_id, properties, title, generated_title))
    return nodes


def read_clusters_by_level(store: Store, name: str, primary: int) -> dict[tuple[int, int], ClusterNode]:
    """Read the cluster nodes by (level, label). Those of format 1 belong to the level ``primary``."""
    nodes = read_clusters(store, name)
    return {(primary if node.properties.primary else node.properties.level, node.properties.id): node for node in nodes}


def _check_no_objects(store: Store, name: str) -> None:
    for match, objects in ((_MATCH_CLUSTERS, f"{CLUSTER_LABEL} nodes"), (_MATCH_PAIRS, f"{PAIR_TYPE} relationships")):
        if read_rows(store, f"{match} RETURN 1 LIMIT 1", name=name):
            raise DatabaseError(
                f"There are {objects} with run={name!r} that no stored run created. Choose another name."
            )


def _read_relationships(store: Store, name: str, match: str, value: str) -> Relationships:
    columns = read_columns(store, match, ["elementId(r)", format_id("c"), format_id("n"), value], {"name": name})
    return Relationships(
        as_objects(columns[0]), to_id_array(columns[1]), to_id_array(columns[2]), as_objects(columns[3])
    )
