"""Feature vectors of the nodes of a graph."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray
from graphclust.graph import frames
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.graph.points import Points, convert_points, find_zero_rows, read_matrix

_FEATURE_METRICS = ("euclidean", "cosine", "manhattan", "haversine")


@dataclass(frozen=True, eq=False)
class NodeFeatures:
    """The features of the nodes that have any.

    Attributes
    ----------
    points : Points
        One row for each true entry of ``mask``, in node order. Its keys are its row indices.
    mask : ndarray of shape (n_nodes,)
        Whether each node has features.
    """

    points: Points
    mask: BoolArray


def convert_features(features: Any, keys: Keys, metric: str | None = None) -> NodeFeatures:
    """Validate node features, and align them with the nodes.

    Parameters
    ----------
    features : array-like, sparse matrix, data frame, series, dict or str
        One row per node in node order; or a pandas object or a dict indexed by key; or the name of a node attribute.
        A node has no features if its row is absent, None, all NaN or, for "cosine", all zeros.
    keys : Keys
        The nodes of the graph.
    metric : str, default="euclidean"
        The metric of the features.

    Returns
    -------
    NodeFeatures

    Raises
    ------
    InputError
        If the rows do not match the nodes, a row is partly missing, or no node has features.
    """
    metric = validation.validate_choice("metric", "euclidean" if metric is None else metric, _FEATURE_METRICS)
    if isinstance(features, str):
        attributes = keys.get_attributes()
        if features not in attributes:
            suggestion = validation.format_suggestion(features, attributes.columns.tolist())
            raise InputError(f"features={features!r} is not a node attribute. {suggestion}")
        features = attributes[features].tolist()
    if isinstance(features, dict):
        features = pd.Series(list(features.values()), pd.Index(list(features), name="node", tupleize_cols=False))
    is_keyed = frames.is_instance(features, "pandas", "DataFrame", "Series")
    points = _read_rows(frames.to_pandas(features), metric)
    rows = _match_rows(points.keys, keys) if is_keyed else None
    if rows is None:
        if points.n_nodes != len(keys):
            raise InputError(
                f"features has {points.n_nodes:,} rows, but the graph has {len(keys):,} nodes. "
                "Pass one row per node, or a DataFrame indexed by node key."
            )
        rows = np.arange(len(keys))
    is_empty = np.zeros(points.n_nodes, bool) if points.is_sparse else np.isnan(points.values).all(axis=1)
    if metric == "cosine":
        is_empty |= find_zero_rows(points.values)
    if not (mask := (rows != NOT_FOUND) & ~is_empty[rows]).any():
        raise InputError(f"Every row of features is missing, for all {len(keys):,} nodes. Omit features.")
    values = points.values if np.array_equal(rows[mask], np.arange(points.n_nodes)) else points.values[rows[mask]]
    checked = convert_points(values, metric, Keys(keys.to_index()[mask]))
    return NodeFeatures(replace(points, keys=Keys(range(checked.n_nodes)), values=checked.values), mask)


def _read_rows(features: Any, metric: str) -> Points:
    if isinstance(features, list | tuple) or (isinstance(features, np.ndarray) and features.dtype == object):
        features = pd.Series(list(features))
    if frames.is_instance(features, "pandas", "DataFrame", "Series"):
        frame = pd.DataFrame(features)
        if len(vector_names := [name for name, column in frame.items() if frames.is_vector_column(column)]) == 1:
            values = frames.stack_vectors(frame[vector_names[0]], "features", allow_missing=True)
            return Points(Keys(frame.index), values, metric)
    return read_matrix(features, metric)


def _match_rows(row_keys: Keys, keys: Keys) -> Any:
    """Return the row of each node, or None if the rows have default labels that are not the node keys."""
    rows = row_keys.find_indices(keys.as_list)
    if (rows == NOT_FOUND).any() and frames.has_default_labels(row_keys.to_index()):
        n_matched = np.count_nonzero(rows != NOT_FOUND)
        if n_matched and len(row_keys) == len(keys):
            raise InputError(
                f"features has a default index, which matches only {n_matched:,} of the {len(keys):,} node keys. "
                "Index it by node key, or pass an array with one row per node."
            )
        return rows if n_matched == len(row_keys) else None
    if (rows == NOT_FOUND).all():
        raise InputError(
            f"The index of features ({validation.format_values(row_keys.as_list, 3)}) shares no key with the nodes "
            f"({validation.format_values(keys.as_list, 3)}). Index it by node key, or pass an array."
        )
    return rows
