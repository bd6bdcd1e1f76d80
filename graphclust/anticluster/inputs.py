"""Read ``data`` as a feature table, a distance matrix or a graph."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.anticluster import constraint_inputs
from graphclust.anticluster.encoding import FeatureTable
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.graph.adjacency import Graph
from graphclust.graph.column_names import find_edge_columns
from graphclust.graph.conversion import Data, DataOptions, convert_data
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points, convert_points, to_dense


def read_features(
    data: Any, objective: str, standardize: bool | None, options: DataOptions
) -> tuple[FeatureTable | None, Data]:
    """Return the feature table, or None if the data has no columns, and the graph or points that define distances."""
    for name in options:
        validation.validate_choice("option", name, DataOptions.__annotations__)
    is_matrix = options.get("distance") or options.get("similarity") or not options.get("weighted", True)
    table = _read_table(data) if options.get("metric") in (None, "euclidean", "manhattan") and not is_matrix else None
    if table is not None and not options.get("metric") and (ends := find_edge_columns(getattr(data, "columns", ()))):
        raise InputError(
            f"The columns {ends[0]!r} and {ends[1]!r} suggest an edge table. Pass graphclust.build_graph(data) to "
            "partition its nodes, or metric='euclidean' to partition its rows."
        )
    if table is None:
        source = convert_data(data, **options)
        if isinstance(source, Graph) or source.metric == "precomputed":
            _validate_without_columns(source, objective, standardize)
            return None, source
        table, source = FeatureTable.from_points(source), to_dense(source)
    elif table.texts or not table.names or np.isnan(table.numbers).any():
        coordinates = table.compute_coordinates(
            standardize=standardize is not False and objective == "kplus", moments=False
        )
        source = Points(table.keys, coordinates, options.get("metric") or "euclidean")
    else:
        source = replace(convert_data(table.numbers, **options), keys=table.keys)
    assert isinstance(source, Points)
    if standardize and source.metric == "haversine":
        raise InputError("Latitudes and longitudes cannot be standardized. Omit standardize or the metric.")
    if standardize and objective != "kplus":
        source = convert_points(table.compute_coordinates(standardize=True, moments=False), source.metric, source.keys)
    return table, source


def _read_table(data: Any) -> FeatureTable | None:
    """Read a DataFrame, a Series or rows with missing values. Return None for what ``convert_data`` reads."""
    if constraint_inputs.is_dataframe(data):
        return FeatureTable.from_frame(data)
    if hasattr(data, "to_frame") and hasattr(data, "index"):
        return FeatureTable.from_frame(data.to_frame())
    if not isinstance(data, np.ndarray | list | tuple):
        return None
    try:
        values = np.ma.filled(np.ma.asarray(data, float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError:
        return None
    # Keeps numbers numeric in rows that also have strings.
    values = np.asarray(data, object) if values.dtype.kind == "U" else values
    if values.ndim not in (1, 2) or not (
        values.dtype == object or (values.dtype.kind == "f" and np.isnan(values).any())
    ):
        return None
    frame = pd.DataFrame(values).add_prefix("column ")
    return replace(FeatureTable.from_frame(frame), keys=Keys(range(len(frame))))


def _validate_without_columns(source: Data, objective: str, standardize: bool | None) -> None:
    if standardize:
        raise InputError("Only columns can be standardized, not a graph or a distance matrix. Omit standardize.")
    if isinstance(source, Points) and objective in ("kplus", "variance"):
        raise InputError(
            f"The {objective} objective balances columns, and a distance matrix has none. "
            "Pass objective='diversity' or objective='dispersion'."
        )
    if isinstance(source, Graph) and objective == "dispersion":
        raise InputError(
            "Dispersion needs the distance of every pair, and a graph has only edges. Omit the objective to "
            "spread neighbors over the groups, or pass the distances with metric='precomputed'."
        )
