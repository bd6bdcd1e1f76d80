"""The checks and decisions of a write that need no result. A dry run and the write itself share them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import DatabaseError, InputError
from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.graph.points import Points
from graphclust.neo4j.client.batches import is_among, read_rows
from graphclust.neo4j.client.cypher import quote_identifier, validate_identifier
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog
from graphclust.neo4j.reading.selection import is_same_selection
from graphclust.neo4j.runs import preconditions
from graphclust.neo4j.runs.node_values import CONSENSUS_FIELDS
from graphclust.neo4j.runs.ownership import PropertyOwnership, read_ownership
from graphclust.neo4j.runs.run_objects import IS_FORMAT_1, RunObjects, read_run_objects
from graphclust.neo4j.schema import run_record
from graphclust.neo4j.schema.run_record import CLUSTER_LABEL, Run
from graphclust.neo4j.transactions import NUMBERS_PER_CHANGE

_MAX_LISTED_NODES = 10
_MAX_CORRECTED_SHARE = 0.9  # beyond this, another tool has taken the property over


@dataclass(frozen=True)
class WriteOptions:
    """The options of ``Database.write`` and ``Database.cluster``. None keeps the choice of the run's last write."""

    name: str
    replace: bool = False
    relationships: bool | None = None
    incremental: bool = True
    describe: bool | None = None
    attributes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        validate_identifier("run's name", self.name)
        for option in ("replace", "relationships", "incremental", "describe"):
            if (value := getattr(self, option)) is not None:
                validation.validate_boolean(option, value)
        if self.attributes is not None:
            if self.describe is False:
                raise InputError("attributes= names what to describe the clusters by, and describe=False. Pass one.")
            object.__setattr__(self, "attributes", validate_attribute_names(self.attributes))

    def get_described_by(self, run: Run | None) -> list[str] | None:
        """Return the ``Run.described_by`` that results from these options."""
        stored = run.described_by if run and not self.replace else None
        if self.attributes is not None:
            return list(self.attributes)
        return stored if self.describe is None else (stored or []) if self.describe else None


class ResultShape(NamedTuple):
    """What a result has, or what a method's result will have."""

    has_confidence: bool
    has_levels: bool
    coclustering_type: str | None
    n_features: int


@dataclass(frozen=True, eq=False)
class WritePlan:
    """A write that has passed all checks against one revision of the run.

    Attributes
    ----------
    ids : ndarray of shape (n_nodes,)
        The nodes that get values, and ``NOT_FOUND`` for those that are gone or were corrected by hand.
    n_corrected : int
    property_names : list of str
    has_relationships : bool
    described_by : list of str or None
        As in ``Run``.
    has_new_attributes : bool
        Whether ``described_by`` differs from the run's.
    node_weight : int
        The number of changes that the update of one node counts as.
    ownership : PropertyOwnership
    objects : RunObjects
    """

    ids: IntArray
    n_corrected: int
    property_names: list[str]
    has_relationships: bool
    described_by: list[str] | None
    has_new_attributes: bool
    node_weight: int
    ownership: PropertyOwnership
    objects: RunObjects

    def count_changes(self, n_nodes: int, n_objects: int) -> int:
        """Return the size of a change of ``n_nodes`` nodes of the user's and ``n_objects`` objects of the run's."""
        return n_nodes * self.node_weight + n_objects


def validate_attribute_names(attributes: Any) -> list[str] | None:
    """Return one property name or several as a list. None stays None."""
    if attributes is None:
        return None
    names = attributes if isinstance(attributes, list | tuple) and attributes else [attributes]
    return [validate_identifier("property in attributes", name) for name in names]


def count_features(data: Any) -> int:
    """Return the number of values on each node from which a graph, points or a table were read."""
    if isinstance(data, Graph):
        data = data.features and data.features.points
    return 0 if data is None else (data.values if isinstance(data, Points) else data).shape[1]


def is_rerun(run: Run | None, selection: Mapping[str, Any]) -> bool:
    """Return whether ``run`` has begun to write values for the same selection."""
    return bool(run and run.snapshot_tokens and is_same_selection(run.summary["selection"], selection))


def check_selection(run: Run | None, selection: Mapping[str, Any], options: WriteOptions) -> None:
    """Raise ``DatabaseError`` for another selection under an existing name, unless it is to replace the run."""
    if run and run.snapshot_tokens and not options.replace and not is_rerun(run, selection):
        raise DatabaseError(
            f"The run {run.name!r} was made from another selection, {run.summary['selection']}. "
            "Pass replace=True to replace it, or choose another name."
        )


def plan_write(
    store: Store, options: WriteOptions, run: Run | None, keys: Keys, ids: IntArray, shape: ResultShape
) -> WritePlan:
    """Check a write, without changing anything.

    Parameters
    ----------
    store : Store
    options : WriteOptions
    run : Run or None
        The run of this name, if there is one.
    keys : Keys
        The nodes, with their origin.
    ids : ndarray of shape (n_nodes,)
        Their present ids, or ``NOT_FOUND``.
    shape : ResultShape

    Returns
    -------
    WritePlan

    Raises
    ------
    DatabaseError
        If the write would overwrite the user's values or another selection, or the server would reject it.
    """
    selection, names = keys.origin.selection, run_record.get_node_property_names(options.name)
    check_selection(run, selection.to_record(), options)
    fields = ["cluster", *["confidence"] * shape.has_confidence, *["levels"] * shape.has_levels]
    property_names = [
        getattr(names, field) for field in (*fields, *CONSENSUS_FIELDS[shape.coclustering_type], "marker")
    ]
    preconditions.check_privileges(store, names, selection.label)
    preconditions.check_constraints(store, names, property_names, ids[ids != NOT_FOUND], shape.has_levels)
    ownership, objects = read_ownership(store, options.name, run, ids), read_run_objects(store, options.name, run)
    for name in property_names:
        is_foreign = is_among(ids, ownership.get_foreign_ids(name))
        is_correction = is_rerun(run, selection.to_record()) and name in ownership.owned
        if is_foreign.sum() > _MAX_CORRECTED_SHARE * is_correction * len(ids):
            raise _build_foreign_value_error(name, keys, np.flatnonzero(is_foreign))
    if any(node.properties.typicalMarker is None for node in objects.clusters):
        _check_format_1_clusters(store, options.name)
    if described_by := options.get_described_by(run):
        for name in sorted(set(described_by) - set(catalog.filter_existing_properties(store, described_by))):
            raise catalog.build_missing_property_error(store, keys.origin.ids, name)
    is_corrected = is_among(ids, ownership.get_foreign_ids(names.cluster))
    has_relationships = bool(run and run.has_relationships) if options.relationships is None else options.relationships
    return WritePlan(
        np.where(is_corrected, NOT_FOUND, ids),
        int(is_corrected.sum()),
        property_names,
        has_relationships,
        described_by,
        described_by != (run and run.described_by),
        1 + shape.n_features // NUMBERS_PER_CHANGE,
        ownership,
        objects,
    )


def _build_foreign_value_error(name: str, keys: Keys, indices: IntArray) -> DatabaseError:
    nodes = validation.format_values([keys.as_list[index] for index in indices.tolist()], _MAX_LISTED_NODES)
    return DatabaseError(
        f"The property {name!r} has values that graphclust did not write, on the nodes {nodes}. graphclust never "
        "overwrites those, so nothing was written. Choose another name, or copy the values that you want to keep into "
        f"another property, REMOVE n.{quote_identifier(name)} from those nodes, and run again."
    )


def _check_format_1_clusters(store: Store, name: str) -> None:
    text = (
        f"MATCH (c:{CLUSTER_LABEL} {{run: $name}}) WHERE {IS_FORMAT_1} "
        "UNWIND keys(c) AS key WITH c, key WHERE key IN $reserved RETURN c.id, key LIMIT 1"
    )
    for cluster, key in read_rows(store, text, name=name, reserved=list(run_record.FORMAT_2_CLUSTER_PROPERTIES)):
        raise DatabaseError(
            f"The {CLUSTER_LABEL} node with run={name!r} and id={cluster} has your property {key!r}, which graphclust "
            "now sets itself. Rename that property, and run again."
        )
