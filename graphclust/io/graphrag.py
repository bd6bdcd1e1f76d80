"""Read the graph of a GraphRAG index, and write its communities table."""

import base64
import datetime
import io
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys
from graphclust.io.binary_formats import read_parquet
from graphclust.io.graph_tables import validate_ids
from graphclust.io.serialization import deserialize_result, serialize_result
from graphclust.io.table import Table
from graphclust.partition.result import Result

ENTITIES_FILE, RELATIONSHIPS_FILE, COMMUNITIES_FILE = "entities.parquet", "relationships.parquet", "communities.parquet"

_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "human_readable_id": pa.int64(),
        "community": pa.int64(),
        "level": pa.int64(),
        "parent": pa.int64(),
        "children": pa.list_(pa.int64()),
        "title": pa.string(),
        "entity_ids": pa.list_(pa.string()),
        "relationship_ids": pa.list_(pa.string()),
        "text_unit_ids": pa.list_(pa.string()),
        "period": pa.string(),
        "size": pa.int64(),
        "confidence": pa.float64(),
    }
)
# The Parquet metadata holds the result, keyed by entity title, since GraphRAG draws new entity ids in every full run.
_RESULT_KEY = b"graphclust"
_COMMUNITY_NUMBERS, _FIRST_UNUSED = "graphrag_communities", "graphrag_first_unused"  # keys of its details
_MAX_METADATA_BYTES = 64_000_000  # pyarrow refuses to read more than 100 MB, and stores a copy in base64
_NO_PARENT = -1


@dataclass(frozen=True, eq=False)
class GraphragIndex:
    """The entities and relationships of an index.

    Attributes
    ----------
    graph : Graph
        Keyed by title. The entities are its first nodes. Titles that only relationships mention follow.
    entities, relationships : Table
        The two files.
    endpoints : ndarray of shape (2, n_relationships)
        The node indices of each relationship.
    """

    graph: Graph
    entities: Table
    relationships: Table
    endpoints: IntArray


@dataclass(frozen=True, eq=False)
class PreviousCommunities:
    """An earlier communities table.

    Attributes
    ----------
    result : Result
        Its hierarchy, for ``previous=``.
    rows : dict
        Its row for each (level, cluster) of ``result`` that has one.
    first_unused : int
        A number above that of every community so far, including those that have vanished.
    """

    result: Result
    rows: dict[tuple[int, int], dict[str, Any]]
    first_unused: int


def read_index(directory: Path) -> GraphragIndex:
    """Read entities.parquet and relationships.parquet from GraphRAG's output directory."""
    for name in (ENTITIES_FILE, RELATIONSHIPS_FILE):
        if not (directory / name).exists():
            raise InputError(f"{directory} has no {name}. Name the output directory of a GraphRAG index.")
    entities, relationships = read_parquet(directory / ENTITIES_FILE), read_parquet(directory / RELATIONSHIPS_FILE)
    validate_ids(entities, entities.find_column("id"))
    titles = entities.get_text("title").fillna("")
    # Entities of different types can share a title. Each is a node, so that it counts towards max_cluster_size.
    is_duplicate = titles.duplicated().to_numpy()
    entity_keys = titles.mask(is_duplicate, titles + " #" + (titles.groupby(titles).cumcount() + 1).astype(str))
    mentions = [relationships.get_text(side).fillna("") for side in ("source", "target")]
    keys = pd.Index([*entity_keys, *pd.Index(pd.concat(mentions).unique()).difference(entity_keys)], name="title")
    endpoints = np.array([Keys(keys).get_indices(mention) for mention in mentions])
    weights = relationships.get_numbers(relationships.find_column("weight"))
    graph = build_simple_graph(
        Keys(keys),
        np.r_[endpoints[0], np.flatnonzero(is_duplicate)],
        np.r_[endpoints[1], Keys(keys).get_indices(titles[is_duplicate])],
        np.r_[weights, np.full(is_duplicate.sum(), weights.max())],
        "similarity",
        directed=True,
    )
    return GraphragIndex(graph, entities, relationships, endpoints)


def read_communities(path: Path, index: GraphragIndex, method: str) -> PreviousCommunities:
    """Read a communities table of graphclust or of GraphRAG."""
    table = read_parquet(path)
    names = ("id", "community", "level", "parent", "entity_ids", "relationship_ids", "period")
    rows = pa.table({name: table.columns[table.find_column(name)] for name in names}).to_pylist()
    first_unused = max(int(row["community"]) for row in rows) + 1
    if content := (parquet.read_schema(path).metadata or {}).get(_RESULT_KEY):
        result = deserialize_result(np.load(io.BytesIO(base64.b64decode(content)), allow_pickle=False))
        clusters = {
            community: (level, cluster) for level, cluster, community in result.details[_COMMUNITY_NUMBERS].tolist()
        }
        rows_by_cluster = {clusters[row["community"]]: row for row in rows if row["community"] in clusters}
        return PreviousCommunities(result, rows_by_cluster, max(first_unused, result.details[_FIRST_UNUSED]))
    rows_by_cluster = {(int(row["level"]), int(row["community"])): row for row in rows}
    entity_indices = {key: index for index, key in enumerate(index.entities.get_text("id"))}
    levels = np.full((max(rows_by_cluster)[0] + 1, len(entity_indices)), _NO_PARENT)
    for (level, community), row in sorted(rows_by_cluster.items()):
        members = np.array([entity_indices[key] for key in row["entity_ids"] if key in entity_indices], np.int64)
        levels[level:, members[levels[level, members] == int(row["parent"])]] = community  # a leaf repeats below
    if not (is_known := levels[0] != _NO_PARENT).any():
        raise InputError(f"No entity id in {path} is in {index.entities.title}. Omit --previous to start afresh.")
    keys = Keys(index.graph.keys.to_index()[np.flatnonzero(is_known)])
    result = Result(labels=levels[-1, is_known], levels=levels[:, is_known], keys=keys, method=method, parameters={})
    return PreviousCommunities(result, rows_by_cluster, first_unused)


def is_own_file(path: Path) -> bool:
    """Return whether ``build_communities`` made the table in a Parquet file."""
    return "confidence" in read_parquet(path).columns


def build_communities(result: Result, index: GraphragIndex, previous: PreviousCommunities | None = None) -> pa.Table:
    """Return the communities of a hierarchy in GraphRAG's columns, plus ``confidence``.

    As in GraphRAG, a cluster that is not divided has no child. With ``previous``, a community that persists keeps its
    number and id, and the column ``changed`` marks those that need a new report.
    """
    assert result.levels is not None and result.confidence is not None
    entity_ids = index.entities.get_text("id").to_numpy()
    relationship_ids = index.relationships.get_text("id").to_numpy()
    text_unit_ids = index.relationships.columns[index.relationships.find_column("text_unit_ids")].to_pylist()
    previous_rows, first_unused = (previous.rows, previous.first_unused) if previous else ({}, 0)
    changed_clusters = set(result.get_hierarchy().query("changed")[["level", "cluster"]].itertuples(False, None))
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    rows: dict[int, dict[str, Any]] = {}
    numbers, parents = [], np.full(len(entity_ids), _NO_PARENT)
    for level, labels in enumerate(result.levels):
        source_labels, target_labels = labels[index.endpoints]
        internal_edges = _group_indices(np.where(source_labels == target_labels, source_labels, -1))
        for cluster, members in _group_indices(labels[: len(entity_ids)]).items():
            parent = rows.get(int(parents[members[0]]))
            if parent and parent["size"] == len(members):
                continue
            previous_row, edges = previous_rows.get((level, cluster)), internal_edges.get(cluster, members[:0])
            community = int(previous_row["community"]) if previous_row else first_unused
            first_unused += previous_row is None
            row = rows[community] = {
                "id": str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join([str(community), *entity_ids[members]]))),
                "human_readable_id": community,
                "community": community,
                "level": parent["level"] + 1 if parent else 0,
                "parent": parent["community"] if parent else _NO_PARENT,
                "children": [],
                "title": f"Community {community}",
                "entity_ids": entity_ids[members].tolist(),
                "relationship_ids": sorted(set(relationship_ids[edges])),
                "text_unit_ids": sorted({key for edge in edges for key in text_unit_ids[edge] or ()}),
                "period": today,
                "size": len(members),
                "confidence": float(result.confidence[members].mean()),
                "changed": True,
            }
            if previous_row:
                row["id"] = previous_row["id"]
                has_same_counts = all(len(row[n]) == len(previous_row[n]) for n in ("entity_ids", "relationship_ids"))
                if has_same_counts and (level, cluster) not in changed_clusters:
                    row |= {"changed": False, "period": previous_row["period"]}
            if parent:
                parent["children"].append(community)
            parents[members] = community
            numbers.append((level, cluster, community))
    schema = _SCHEMA.append(pa.field("changed", pa.bool_())) if previous else _SCHEMA
    details = {**result.details, _COMMUNITY_NUMBERS: np.array(numbers), _FIRST_UNUSED: first_unused}
    table = pa.Table.from_pylist(sorted(rows.values(), key=lambda row: (row["level"], row["community"])), schema)
    content = _encode_result(replace(result, details=details))
    return table.replace_schema_metadata({_RESULT_KEY: content} if len(content) <= _MAX_METADATA_BYTES else {})


def _group_indices(labels: IntArray) -> dict[int, IntArray]:
    return {int(label): indices for label, indices in pd.Series(labels).groupby(labels).indices.items()}


def _encode_result(result: Result) -> bytes:
    result = replace(result, data=None, coclustering=None, consensus_pairs=None, confidence=None)
    np.savez_compressed(stream := io.BytesIO(), allow_pickle=False, **serialize_result(result))
    return base64.b64encode(stream.getvalue())
