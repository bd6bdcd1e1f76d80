"""The labels, types and properties that a run stores, and the run's own node. docs/neo4j.md describes the format."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from graphclust.core import validation
from graphclust.core.errors import DatabaseError, InputError
from graphclust.neo4j.client.batches import read_rows
from graphclust.neo4j.client.cypher import validate_identifier
from graphclust.neo4j.client.store import Store, Transaction

FORMAT = 2  # increase it when an older release would misread a run, and keep reading every earlier format

RUN_LABEL = "GraphclustRun"
CLUSTER_LABEL = "GraphclustCluster"
SNAPSHOT_LABEL = "GraphclustLedger"
ARCHIVE_LABEL = "GraphclustArchive"
LOADING_LABEL = "GraphclustLoading"
LOCK_LABEL = "GraphclustLock"
PAIR_TYPE = "CO_CLUSTERED"
TYPICAL_MEMBER_TYPE = "TYPICAL_MEMBER"
PARENT_TYPE = "PARENT_CLUSTER"
OWN_LABELS = (RUN_LABEL, CLUSTER_LABEL, SNAPSHOT_LABEL, ARCHIVE_LABEL, LOADING_LABEL, LOCK_LABEL)
OWN_TYPES = (PAIR_TYPE, TYPICAL_MEMBER_TYPE)  # the types that touch the user's nodes

COMPLETE, STAGING, WRITING, DROPPING = "complete", "staging", "writing", "dropping"

_SCALAR_FIELDS = ("name", "status", "method", "seed", "probability", "properties", "format", "version")
_JSON_FIELDS = ("parameters", "selection", "counts", "changes", "times")  # a property cannot hold a map
_STATE_FIELDS = ("revision", "ledger", "pending", "links", "describedBy", "partitionWeights")

# The properties that graphclust sets on its own nodes. Any other one is the user's.
RUN_PROPERTIES = (*_SCALAR_FIELDS, *_JSON_FIELDS, *_STATE_FIELDS)
SNAPSHOT_PROPERTIES = ("run", "ledger", "part", "index", "data")
FORMAT_1_CLUSTER_PROPERTIES = ("run", "id", "size", "meanConfidence", "generatedTitle")
# Format 2 has these in addition.
FORMAT_2_CLUSTER_PROPERTIES = ("level", "community", "primary", "typicalMarker", "changed", "changeCount")


class NodePropertyNames(NamedTuple):
    """The properties that a run may set on the user's nodes."""

    cluster: str
    confidence: str
    levels: str
    candidates: str
    probabilities: str
    partitions: str
    partners: str
    marker: str


def get_node_property_names(name: str) -> NodePropertyNames:
    """Return the names of the node properties of the run ``name``.

    >>> get_node_property_names("topic")[:3]
    ('topic', 'topicConfidence', 'topicLevels')
    """
    return NodePropertyNames(name, *(name + field.capitalize() for field in NodePropertyNames._fields[1:]))


class Run(NamedTuple):
    """The content of a run's node.

    Attributes
    ----------
    summary : dict
        The fields that ``Database.runs`` returns.
    revision : str
        A token that changes in every transaction of a writer.
    snapshot_token : str or None
        The last snapshot that was applied completely.
    pending_tokens : list of str
        The snapshots that were applied in part.
    has_relationships : bool
        Whether the run attaches relationships to the user's nodes.
    described_by : list of str or None
        The properties from which titles are generated: an empty list for all, and None for no titles.
    """

    summary: dict[str, Any]
    revision: str
    snapshot_token: str | None
    pending_tokens: list[str]
    has_relationships: bool
    described_by: list[str] | None

    @property
    def name(self) -> str:
        return self.summary["name"]

    @property
    def status(self) -> str:
        return self.summary["status"]

    @property
    def snapshot_tokens(self) -> list[str]:
        """Every snapshot of which nodes may hold values, the oldest first."""
        return [self.snapshot_token, *self.pending_tokens] if self.snapshot_token else self.pending_tokens


def encode_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a summary to properties of the run's node."""
    return {field: json.dumps(value) if field in _JSON_FIELDS else value for field, value in summary.items()}


def read_runs(store: Store) -> list[Run]:
    """Read every run, in order of name."""
    text = f"MATCH (run:{RUN_LABEL}) WHERE run.format IS NOT NULL RETURN properties(run) ORDER BY run.name"
    return [_decode_run(properties) for (properties,) in read_rows(store, text)]


def find_run(store: Store, name: str) -> Run | None:
    """Read the run ``name`` in a transaction of its own. See ``read_run``."""
    validate_identifier("run's name", name)
    return store.read(lambda transaction: read_run(transaction, name))


def read_run(transaction: Transaction, name: str) -> Run | None:
    """Read the run ``name``, or return None if there is none.

    Raises
    ------
    DatabaseError
        If graphclust did not create the node, or its format is newer than this release.
    """
    text = f"MATCH (run:{RUN_LABEL} {{name: $name}}) RETURN properties(run)"
    nodes = [properties for (properties,) in transaction.run(text, {"name": name})]
    if not nodes:
        return None
    if len(nodes) > 1 or not isinstance(nodes[0].get("format"), int):
        raise DatabaseError(
            f"A {RUN_LABEL} node with name={name!r} was not created by graphclust. Remove it, or use another name."
        )
    if nodes[0]["format"] > FORMAT:
        raise DatabaseError(
            f"The run {name!r} has format={nodes[0]['format']}, from graphclust {nodes[0].get('version')}, "
            f"and this release reads formats up to {FORMAT}. Upgrade graphclust."
        )
    return _decode_run(nodes[0])


def build_unknown_run_error(store: Store, name: str) -> InputError:
    """Build the error for a name that no run has, with a suggestion."""
    suggestion = validation.format_suggestion(name, [run.name for run in read_runs(store)])
    return InputError(f"There is no run named {name!r}. {suggestion}")


def _decode_run(properties: Mapping[str, Any]) -> Run:
    summary = {field: properties.get(field) for field in _SCALAR_FIELDS}
    summary |= {field: json.loads(properties.get(field, "null")) for field in _JSON_FIELDS}
    return Run(
        summary,
        properties.get("revision", ""),
        properties.get("ledger"),
        properties.get("pending", []),
        properties.get("links", False),
        json.loads(properties.get("describedBy", "null")),
    )
