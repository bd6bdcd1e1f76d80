"""Read vectors, numeric properties or spatial points, as points or as the node features of a graph."""

import struct
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import Array, BoolArray, FloatArray
from graphclust.graph.features import NodeFeatures, convert_features
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points, convert_points
from graphclust.neo4j.client.batches import MATCH_BY_ID, fetch_ranges, read_in_batches
from graphclust.neo4j.client.cypher import format_collect_clause, quote_identifier
from graphclust.neo4j.client.element_ids import format_id, format_ids_seek, run_statement
from graphclust.neo4j.client.store import BulkOperations, Store, Transaction
from graphclust.neo4j.reading import catalog, nodes
from graphclust.neo4j.reading.properties import read_property_columns
from graphclust.neo4j.reading.selection import JobLimits, Selection
from graphclust.runtime import memory

_NUMBERS_PER_RECORD = 8000  # Python's floats for one record stay in the cache, and their memory is reused
_RECORDS_PER_BATCH = 100  # under a tenth of a second of work
_GEOGRAPHIC_SRIDS = (4326, 4979)  # WGS 84 in two and three dimensions
_CARTESIAN_3D_SRID = 9157


def read_points(store: Store, keys: Keys, limits: JobLimits) -> Points:
    """Read the points of the nodes ``keys``. A node without one is an error, or is dropped under skip_incomplete."""
    values, mask, metric = _read_values(store, keys, limits, allow_missing=False)
    return convert_points(values, metric, keys if mask.all() else nodes.select_keys(keys, np.flatnonzero(mask)))


def read_features(store: Store, keys: Keys, limits: JobLimits) -> NodeFeatures:
    """Read the features of the nodes ``keys`` of a graph. A node may have none."""
    values, mask, metric = _read_values(store, keys, limits, allow_missing=True)
    present_keys = Keys([key for key, is_present in zip(keys.as_list, mask, strict=True) if is_present])
    features = convert_features(
        values.set_axis(present_keys.to_index()) if isinstance(values, pd.DataFrame) else values, present_keys, metric
    )
    mask[mask] = features.mask
    return NodeFeatures(features.points, mask)


def _read_values(store: Store, keys: Keys, limits: JobLimits, allow_missing: bool) -> tuple[Any, BoolArray, str]:
    """Return the rows of the nodes that have values, the mask of those nodes, and the metric."""
    selection: Selection = keys.origin.selection
    values: Any
    default_metric = "euclidean"
    if selection.vector:
        values, mask = _read_vectors(store, keys, selection.vector, limits)
    elif selection.point:
        values, mask, default_metric = _read_spatial_points(store, keys, selection.point)
    else:
        limits.check("values", len(keys) * len(selection.properties), "numbers")
        values, mask = _read_numbers(store, keys, allow_missing)
    if name := selection.vector or selection.point:
        nodes.check_complete(store, keys, name, mask, allow_missing=allow_missing)
    return values, mask, selection.metric or default_metric


def _read_numbers(store: Store, keys: Keys, allow_missing: bool) -> tuple[pd.DataFrame, BoolArray]:
    names = keys.origin.selection.properties
    columns = read_property_columns(store, keys, names)
    for name, column in zip(names, columns, strict=True):
        for key, value in zip(keys.as_list, column, strict=True):
            if value is not None and type(value) not in (int, float, bool):
                raise InputError(f"Node {key!r} has {name!r} = {value!r:.80}, which is not a number.")
    is_present = ~np.isnan(np.array(columns, np.float64))
    is_exempt = ~is_present.any(axis=0) & allow_missing
    for name, has_value in zip(names, is_present, strict=True):
        nodes.check_complete(store, keys, name, has_value | is_exempt if has_value.any() else has_value)
    indices = np.flatnonzero(mask := is_present.all(axis=0)).tolist()
    table = {name: np.array([column[index] for index in indices]) for name, column in zip(names, columns, strict=True)}
    return pd.DataFrame(table), mask


def _read_spatial_points(store: Store, keys: Keys, name: str) -> tuple[list[Any], BoolArray, str]:
    point = f"n.{quote_identifier(name)}"
    expression = (
        f"CASE WHEN {point} IS :: POINT NOT NULL THEN [{point}.crs, {point}.srid, {point}.x, {point}.y] + "
        f"CASE WHEN {point}.srid = {_CARTESIAN_3D_SRID} THEN [{point}.z] ELSE [] END "
        f"WHEN {point} IS NOT NULL THEN false END"
    )
    (column,) = nodes.read_aligned_columns(store, keys.origin.ids, [expression], "Reading points")
    if False in column:
        raise InputError(f"{name!r} of node {keys.as_list[column.index(False)]!r} is not a spatial point.")
    rows, mask = [row for row in column if row is not None], np.array([row is not None for row in column])
    if all(srid in _GEOGRAPHIC_SRIDS for _, srid, *_ in rows):
        return [(latitude, longitude) for _, _, longitude, latitude in rows], mask, "haversine"
    if len(systems := sorted({crs for crs, *_ in rows})) > 1:
        raise InputError(
            f"The points in {name!r} mix coordinate systems ({validation.format_values(systems)}). Convert them to one."
        )
    return [row[2:] for row in rows], mask, "euclidean"


def _read_vector_length(store: Store, keys: Keys, name: str) -> int:
    vector = f"n.{quote_identifier(name)}"
    match = f"{MATCH_BY_ID} AND {vector} <> [] WITH n LIMIT 1"
    for ids, vectors in read_in_batches(store, keys.origin.ids, match, [format_id("n"), vector], list):
        if ids:
            return len(convert_vector(vectors[0], name, keys.as_list[int(np.argmax(keys.origin.ids == ids[0]))]))
    raise catalog.build_missing_property_error(store, keys.origin.ids, name)


def _read_vectors(store: Store, keys: Keys, name: str, limits: JobLimits) -> tuple[FloatArray, BoolArray]:
    ids, length = keys.origin.ids, _read_vector_length(store, keys, name)
    limits.check("values", len(ids) * length, "numbers")
    memory.require_memory(8 * len(ids) * length, f"Reading {len(ids):,} vectors of {length:,}", "Select fewer nodes.")
    values, mask = np.zeros((len(ids), length)), np.zeros(len(ids), bool)
    row_format, order, buffer = struct.Struct(f"{length}d"), np.argsort(ids), values.data
    nodes_per_record = max(1, _NUMBERS_PER_RECORD // length)
    text = (
        "UNWIND range(0, size($ids) - 1, $step) AS i "
        f"CALL (i) {{ MATCH (n) WHERE {format_ids_seek('n', '$ids[i..i + $step]')} "
        f"RETURN {format_collect_clause([format_id('n'), f'n.{quote_identifier(name)}'])} }} RETURN c0, c1"
    )

    def fill_rows(transaction: Transaction, indices: Array) -> None:
        index_by_id = dict(zip(ids[indices].tolist(), indices.tolist(), strict=True))
        parameters = {"ids": list(index_by_id), "step": nodes_per_record}
        if isinstance(transaction, BulkOperations):
            records = transaction.run_arrays(text, parameters)
        else:
            records = run_statement(transaction, text, parameters)
        for record in records:
            for node_id, vector in zip(*record, strict=True):
                index = index_by_id[node_id]
                mask[index] = type(vector) is not dict and not (
                    isinstance(vector, list | np.ndarray) and not len(vector)
                )
                # A stored list is of one type, and struct copies it three times as fast as numpy.
                if type(vector) is list and len(vector) == length and type(vector[0]) is float:
                    row_format.pack_into(buffer, index * row_format.size, *vector)
                elif mask[index]:
                    values[index] = convert_vector(vector, name, keys.as_list[index], length)

    def fetch_batch(span: slice) -> None:
        store.read(lambda transaction: fill_rows(transaction, order[span]))

    list(fetch_ranges(store, len(ids), nodes_per_record * _RECORDS_PER_BATCH, fetch_batch, "Reading vectors"))
    if keys.origin.selection.skip_incomplete:
        mask &= ~np.isnan(values.min(axis=1))
        mask &= values.any(axis=1) if keys.origin.selection.metric == "cosine" else True
    return values if mask.all() else values[mask], mask


def convert_vector(value: Any, name: str, key: Any, length: int | None = None) -> Array:
    """Return the ``value`` of the property ``name`` of the node ``key`` as numbers, of ``length`` if that is given."""
    vector = value.to_numpy() if hasattr(value, "to_numpy") else np.asarray(value)
    if vector.ndim != 1 or vector.dtype.kind not in "iuf":
        raise InputError(
            f"{name!r} of node {key!r} is {value!r:.60}, which is not a list of numbers. "
            "For single numbers, pass properties=."
        )
    if length and len(vector) != length:
        raise InputError(
            f"{name!r} of node {key!r} has length {len(vector)}, and the first has {length}. All must have one length."
        )
    return vector
