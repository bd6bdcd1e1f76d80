"""Read a selection as a ``Graph``, ``Points`` or a table, whose keys record the stored nodes that they stand for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.graph.conversion import Data
from graphclust.graph.edge_weights import WeightDomain
from graphclust.graph.keys import Keys
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog, graphs, nodes, points, properties, user_query
from graphclust.neo4j.reading.query_pairs import read_query_pairs
from graphclust.neo4j.reading.relationships import Relationships, read_listed_relationships
from graphclust.neo4j.reading.selection import NO_LIMITS, JobLimits, Selection


def read_selection(
    store: Store, selection: Selection, limits: JobLimits = NO_LIMITS, domain: WeightDomain = "positive"
) -> Data:
    """Read the selected graph or points.

    Parameters
    ----------
    store : Store
    selection : Selection
    limits : JobLimits, optional
    domain : WeightDomain, default="positive"
        The weights that the method accepts.

    Returns
    -------
    Graph or Points
        A graph has ``features`` if the selection names both relationships and node values.

    Raises
    ------
    InputError
        If a name is unknown, a value is missing or invalid, or there is no node or no edge.
    LimitError
        If the data exceeds ``limits`` or the available memory.
    """
    return read_data(store, *read_nodes(store, selection, limits), limits, domain)


def read_nodes(store: Store, selection: Selection, limits: JobLimits = NO_LIMITS) -> tuple[Keys, Relationships | None]:
    """Read the selected nodes, and the pairs if a query or a list gives them. This is the first half of a read."""
    catalog.check_names(store, selection)
    query, pairs = user_query.prepare_query(store, selection), None
    if selection.relationship_ids is not None:
        pairs = read_listed_relationships(store, selection)
    elif query and query.returns_pairs:
        pairs = read_query_pairs(store, selection, query)
    limits.check("values", 0 if pairs is None else len(pairs.source), "relationships")
    endpoints = None if pairs is None else np.concatenate([pairs.source, pairs.target])
    keys = nodes.read_selected_keys(store, selection, query, endpoints)
    limits.check("nodes", len(keys), "nodes")
    return keys, pairs


def read_data(
    store: Store,
    keys: Keys,
    pairs: Relationships | None,
    limits: JobLimits = NO_LIMITS,
    domain: WeightDomain = "positive",
) -> Data:
    """Read the graph or points for the result of ``read_nodes``. This is the second half of ``read_selection``."""
    selection: Selection = keys.origin.selection
    if selection.is_points and pairs is None:
        return points.read_points(store, keys, limits)
    graph = graphs.read_graph(store, keys, pairs, limits, domain)
    return replace(graph, features=points.read_features(store, keys, limits)) if selection.has_features else graph


def read_table(
    store: Store, selection: Selection, names: Sequence[str], limits: JobLimits = NO_LIMITS, native: bool = False
) -> tuple[Keys, pd.DataFrame]:
    """Read the selected nodes and ``read_property_table`` for them. Only ``skip_incomplete`` drops incomplete rows."""
    keys, pairs = read_nodes(store, selection, limits)
    if selection.properties and (pairs is not None or not selection.is_points):
        raise InputError("Here properties= are the columns of a table, so relationships cannot be used. Pass only one.")
    limits.check("values", len(keys) * len(names), "values")
    table = properties.read_property_table(store, keys, names, native)
    if selection.skip_incomplete:
        indices = np.flatnonzero(table.notna().all(axis=1))
        return nodes.select_keys(keys, indices), table.iloc[indices]
    return keys, table
