"""Read what describes clusters: the properties and labels of the nodes, and their shared neighbors."""

from collections.abc import Sequence

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from graphclust.core.typing import IntArray
from graphclust.graph.keys import Keys
from graphclust.io.captions import choose_caption_column
from graphclust.neo4j.client.batches import MATCH_BY_ID, find_id_indices, read_in_batches, to_id_array
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import captions, catalog, nodes, relationships
from graphclust.neo4j.reading.identity import sample_ids
from graphclust.neo4j.reading.properties import read_property_table
from graphclust.neo4j.reading.selection import NO_LIMITS, Selection
lazy from graphclust.description.neighbors import SharedNeighbors

_DESCRIPTIVE_TYPES = "STRING | BOOLEAN | INTEGER | FLOAT | DATE | LOCAL DATETIME | ZONED DATETIME | LIST<STRING>"


def read_attributes(store: Store, keys: Keys, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Read the attributes of the nodes ``keys``.

    Parameters
    ----------
    store : Store
    keys : Keys
        The nodes, with their origin.
    names : sequence of str, optional
        The properties. The default is every text, number, boolean, date and list of texts other than the key and
        the properties of stored runs, and a column "labels" if the labels differ between nodes.

    Returns
    -------
    DataFrame
        Indexed by key, in node order.
    """
    if names is not None:
        return read_property_table(store, keys, names)
    ids, selection = keys.origin.ids, keys.origin.selection
    excluded = catalog.read_run_property_names(store) | ({selection.key} if isinstance(selection.key, str) else set())
    found = _scan_attributes(store, to_id_array(sample_ids(ids)), excluded)[0]  # their types need no second check
    further, label_sets = _scan_attributes(store, ids, excluded | found)
    names = sorted(name for name in found | further if "\\u" not in name)
    table = read_property_table(store, keys, names) if names else pd.DataFrame(index=keys.to_index())
    if len(label_sets) > 1 and "labels" not in table:
        (labels,) = nodes.read_aligned_columns(store, ids, ["labels(n)"], "Reading labels")
        table["labels"] = pd.Series([tuple(sorted(row or ())) for row in labels], index=table.index)
    return table


def _scan_attributes(store: Store, ids: IntArray, excluded: set[str]) -> tuple[set[str], set[frozenset[str]]]:
    """Return the descriptive properties of the nodes ``ids`` other than ``excluded``, and their sets of labels."""
    match = (
        f"{MATCH_BY_ID} WITH DISTINCT labels(n) AS labels, "
        f"[name IN keys(n) WHERE CASE WHEN NOT name IN $excluded THEN n[name] IS :: {_DESCRIPTIVE_TYPES} END] AS names"
    )
    names, label_sets = set[str](), set[frozenset[str]]()
    batches = read_in_batches(store, ids, match, ["names", "labels"], list, excluded=sorted(excluded))
    for name_lists, label_lists in batches:
        names.update(*name_lists)
        label_sets.update(map(frozenset, label_lists))
    return names, label_sets


def read_shared_neighbors(store: Store, keys: Keys) -> SharedNeighbors | None:
    """Read the neighbors that at least two of the nodes ``keys`` share, or return None if they are not projected.

    A neighbor's caption is a property that is named like a title, or else the one with the most distinct values.
    """
    selection: Selection = keys.origin.selection
    if not selection.through:
        return None
    groups = [relationships.RelationshipGroup(g.types, None, None, 1.0) for g in relationships.iter_groups(selection)]
    parts = [relationships.read_incidence(store, selection, group, keys.origin.ids, NO_LIMITS)[:2] for group in groups]
    node_ids, neighbor_ids = map(np.concatenate, zip(*parts, strict=True))
    ids, columns = np.unique(neighbor_ids, return_inverse=True)
    coordinates = find_id_indices(keys.origin.ids, node_ids), columns
    incidence = sparse.csc_array((np.ones(len(columns), bool), coordinates), shape=(len(keys), len(ids)))
    is_shared = np.diff(incidence.indptr) > 1
    (node_labels,) = nodes.read_aligned_columns(store, ids, ["labels(n)"], "Reading labels")
    labels = np.array([min(set(row or ()) & set(selection.through), default="") for row in node_labels], object)
    values = np.array([f"#{node_id}" for node_id in ids.tolist()], object)
    for label in selection.through:
        if (mask := is_shared & (labels == label)).any():
            sample = captions.sample_captions(store, ids[labels == label])
            n_distinct = {name: len(set(texts)) for name, texts in sample.items()}
            if name := choose_caption_column(sample) or max(n_distinct, key=n_distinct.__getitem__, default=None):
                values[mask] = captions.read_property_text(store, ids[mask], name)
    return SharedNeighbors(incidence[:, is_shared].tocsr(), labels[is_shared].tolist(), values[is_shared].tolist())
