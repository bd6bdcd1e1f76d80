"""Refuse a write that the server's access mode, the user's privileges or a constraint would break."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from graphclust.core.errors import DatabaseError
from graphclust.core.typing import IntArray
from graphclust.neo4j.client.batches import read_node_columns, read_rows
from graphclust.neo4j.client.cypher import format_label_expression, quote_identifier
from graphclust.neo4j.client.store import BulkOperations, Row, Store, Transaction
from graphclust.neo4j.schema import run_record
from graphclust.neo4j.schema.run_record import CLUSTER_LABEL, LOCK_LABEL, NodePropertyNames

_READ_ACTIONS = ("read", "match")
_WRITE_ACTIONS = ("set_property", "write", "graph_actions")
_READ_ONLY_SETTINGS = [f"server.databases.{name}" for name in ("default_to_read_only", "read_only", "writable")]
_OWN_PROPERTIES: dict[str, tuple[str, ...]] = {
    f"NODE({run_record.RUN_LABEL})": run_record.RUN_PROPERTIES,
    f"NODE({LOCK_LABEL})": ("name", "revision"),
    f"NODE({run_record.SNAPSHOT_LABEL})": run_record.SNAPSHOT_PROPERTIES,
    f"NODE({CLUSTER_LABEL})": (
        "title",
        *run_record.FORMAT_1_CLUSTER_PROPERTIES,
        *run_record.FORMAT_2_CLUSTER_PROPERTIES,
    ),
    **{
        f"RELATIONSHIP({name})": ("run", "probability", "generated")
        for name in (*run_record.OWN_TYPES, run_record.PARENT_TYPE)
    },
}


class Privilege(NamedTuple):
    """A row of ``SHOW USER PRIVILEGES``, such as ("DENIED", "read", "property(age)", "*", "NODE(Person)")."""

    access: str
    action: str
    resource: str
    graph: str
    segment: str


class _Rollback(Exception):
    """Ends a trial transaction."""


def check_writable(store: Store) -> None:
    """Raise ``DatabaseError`` if the database or the user cannot write. Nothing is changed."""
    if not store.is_one_transaction:
        with suppress(_Rollback):
            store.write(_try_write)
    elif not _has_roles(store):  # a dry run inside the server may not write, even to roll back
        text = "SHOW SETTINGS YIELD name, value WHERE name IN $names RETURN name, value"
        settings = {name: value or "" for name, value in read_rows(store, text, names=_READ_ONLY_SETTINGS)}
        default, read_only, writable = (settings[name].strip("[]").replace(" ", "") for name in _READ_ONLY_SETTINGS)
        database = _read_database_name(store)
        if (default == "true" or database in read_only.split(",")) and database not in writable.split(","):
            raise DatabaseError(f"The database {database!r} is read-only. Make it writable, or only stream the result.")


def check_privileges(store: Store, names: NodePropertyNames, labels: Sequence[str]) -> None:
    """Raise ``DatabaseError`` unless the user may read and set all of a run's properties.

    Under role-based access control, a property that may not be read is null, and would be taken for absent.

    Parameters
    ----------
    store : Store
    names : NodePropertyNames
    labels : sequence of str
        The labels of the selection. Without any, all nodes count.
    """
    if store.is_one_transaction or not _has_roles(store):  # a procedure cannot run an administration command
        return
    rows = _read_if_allowed(store, f"SHOW USER PRIVILEGES YIELD {', '.join(Privilege._fields)}")
    graphs = {"*", "HOME", "DEFAULT", _read_database_name(store)}
    privileges = [privilege for privilege in map(Privilege._make, rows) if privilege.graph in graphs]
    if rows and (missing := find_missing_privilege(privileges, names, labels)):
        raise DatabaseError(
            f"The database user may not {missing}, so graphclust cannot distinguish its own values from yours, and "
            "changed nothing. Grant that privilege, or connect as another user."
        )


def find_missing_privilege(
    privileges: Sequence[Privilege], names: NodePropertyNames, labels: Sequence[str]
) -> str | None:
    """Describe the first access that a run needs and ``privileges`` do not give, or return None.

    >>> names = run_record.get_node_property_names("topic")
    >>> find_missing_privilege([Privilege("GRANTED", "match", "property(age)", "*", "NODE(*)")], names, ["Doc"])
    "read the property 'topic' of NODE(Doc)"
    """
    required = {f"NODE({label})": tuple(names) for label in labels or ["*"]} | _OWN_PROPERTIES
    for verb, actions in (("read", _READ_ACTIONS), ("set", _WRITE_ACTIONS)):
        relevant = [privilege for privilege in privileges if privilege.action in actions]
        for segment, property_names in required.items():
            for name in property_names:
                is_granted = any(each.access == "GRANTED" and _covers(each, segment, name) for each in relevant)
                if not is_granted or any(
                    each.access == "DENIED" and _affects(each, segment, name) for each in relevant
                ):
                    return f"{verb} the property {name!r} of {segment}"
    return None


def _covers(privilege: Privilege, segment: str, property_name: str) -> bool:
    """Return whether a privilege applies to the property on every entity of ``segment``."""
    is_resource = privilege.resource in ("all_properties", "graph", f"property({property_name})")
    return is_resource and privilege.segment in (segment, segment.partition("(")[0] + "(*)")


def _affects(denial: Privilege, segment: str, property_name: str) -> bool:
    """Return whether a denial may hide the property on some entity of ``segment``."""
    if _covers(denial, segment, property_name):
        return True
    if segment in _OWN_PROPERTIES:  # a property that the user added would be hidden, and deleted with its node
        return denial.segment == segment
    # A selected node may have further labels.
    is_on_nodes = not denial.segment.startswith("RELATIONSHIP")
    return (
        is_on_nodes
        and _covers(denial._replace(segment=segment), segment, property_name)
        and (denial.resource.startswith("property(") or segment == "NODE(*)")
    )


def check_constraints(
    store: Store, names: NodePropertyNames, property_names: Sequence[str], ids: IntArray, has_levels: bool
) -> None:
    """Raise ``DatabaseError`` if a uniqueness constraint rejects nodes that share a cluster, or the cluster nodes.

    Parameters
    ----------
    store : Store
    names : NodePropertyNames
    property_names : sequence of str
        The properties that will be set.
    ids : ndarray of shape (n_nodes,)
        The nodes that will get them.
    has_levels : bool
        Whether there will be cluster nodes on several levels.
    """
    if store.is_one_transaction and _has_roles(store):  # a refused request would end the caller's transaction
        return
    text = (
        "SHOW CONSTRAINTS YIELD name, type, entityType, labelsOrTypes, properties WHERE entityType = 'NODE' "
        "AND (type CONTAINS 'UNIQUE' OR type ENDS WITH 'KEY') RETURN name, labelsOrTypes, properties"
    )
    rows = store.read_unique_constraints() if isinstance(store, BulkOperations) else _read_if_allowed(store, text)
    for constraint, (label, *_), properties in rows:
        if label == CLUSTER_LABEL:
            is_violated = _is_violated_by_cluster_nodes(store, names.cluster, set(properties), has_levels)
        else:
            others = [f"n.{quote_identifier(name)}" for name in properties if name not in property_names]
            is_relevant = len(others) < len(properties) and names.marker not in properties
            is_violated = is_relevant and _has_duplicates(store, ids, label, others)
        if is_violated:
            raise DatabaseError(
                f"The constraint {constraint!r} requires unique values of {', '.join(properties)} on {label} nodes, "
                f"which the run {names.cluster!r} cannot give them. Choose another name, or drop the constraint."
            )


def _is_violated_by_cluster_nodes(store: Store, name: str, properties: set[str], has_levels: bool) -> bool:
    if not properties <= {"run", "id", "level", "community"}:
        return False
    has_other_runs = any(run.name != name for run in run_record.read_runs(store))
    is_unique_in_run = "community" in properties or ("id" in properties and ("level" in properties or not has_levels))
    return not is_unique_in_run or (has_other_runs and "run" not in properties)


def _has_duplicates(store: Store, ids: IntArray, label: str, expressions: Sequence[str]) -> bool:
    """Return whether two of the nodes ``ids`` have ``label`` and agree in all ``expressions``."""
    where = " AND ".join([f"n{format_label_expression([label])}", *(f"{each} IS NOT NULL" for each in expressions)])
    _, (rows,) = read_node_columns(store, ids, [f"[{', '.join(expressions)}]"], where=where)
    return max(Counter(map(repr, rows)).values(), default=0) > 1


def _try_write(transaction: Transaction) -> None:
    list(transaction.run(f"CREATE (:{LOCK_LABEL} {{name: ''}})", {}))
    raise _Rollback


def _has_roles(store: Store) -> bool:
    editions = read_rows(store, "CALL dbms.components() YIELD name, edition WHERE name = 'Neo4j Kernel' RETURN edition")
    return [edition for (edition,) in editions] != ["community"]


def _read_database_name(store: Store) -> str:
    return read_rows(store, "CALL db.info() YIELD name RETURN name")[0][0]


def _read_if_allowed(store: Store, text: str) -> list[Row]:
    """Run a ``SHOW`` command, which some editions lack and some roles may not use."""
    try:
        return read_rows(store, text)
    except DatabaseError as error:
        if "UnsupportedAdministrationCommand" in str(error) or "Security.Forbidden" in str(error):
            return []
        raise
