"""Convert user input to a ``Graph`` or ``Points``. What the weights measure is never guessed."""

from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import Array, IntArray
from graphclust.graph import frames
from graphclust.graph.adjacency import NEIGHBORS_ATTRIBUTE, RECALL_ATTRIBUTE, WEIGHT_TYPE_ATTRIBUTE, Graph, WeightType
from graphclust.graph.column_names import find_edge_columns
from graphclust.graph.edge_table import EdgeTable, build_graph, find_numeric_attributes
from graphclust.graph.edge_weights import WeightDomain, build_simple_graph, to_weight_array, validate_weights
from graphclust.graph.endpoints import concatenate_keys, to_index
from graphclust.graph.graph_libraries import get_node_keys as get_node_keys
from graphclust.graph.graph_libraries import is_library_graph, read_library_graph
from graphclust.graph.keys import Keys
from graphclust.graph.partitioned_table import PartitionedEdgeTable, WeightRules
from graphclust.graph.points import ROUNDING_TOLERANCE, Points, convert_points, read_matrix, validate_finite
from graphclust.graph.subset import select_edges

Data = Graph | Points


class WeightOptions(TypedDict, total=False):
    """How to read the weights of a graph."""

    distance: str | bool | None  # the edge attribute that holds distances, or True for a matrix's entries
    similarity: str | bool | None  # the same for similarities
    weighted: bool  # False ignores all weights
    combine: str | None  # how parallel edges merge: min, max, sum or mean


class DataOptions(WeightOptions, total=False):
    """How to read ``data``. Every method takes these keywords."""

    metric: str | None  # for points: euclidean (default), cosine, manhattan, haversine or precomputed


def convert_data(data: Any, domain: WeightDomain = "positive", /, **options: Unpack[DataOptions]) -> Data:
    """Convert any accepted input, without modifying it.

    Parameters
    ----------
    data : graph, edge table, sparse matrix, data frame or array-like
        See docs/inputs.md.
    domain : {"positive", "signed", "scores"}, default="positive"
        The weights that the calling method accepts. See ``WeightDomain``.
    **options
        ``DataOptions``.

    Returns
    -------
    Graph or Points

    Raises
    ------
    InputError
        If the data is invalid, or the options do not say how to read it.

    Examples
    --------
    >>> convert_data([0, 1, 5])
    <Points: 3 x 1, euclidean>
    """
    given = validate_options(options)
    if isinstance(data, Graph | Points):
        return _convert_internal(data, given, domain)
    if is_library_graph(data):
        return _convert_library_graph(data, given, domain)
    if isinstance(data, EdgeTable):
        return _convert_edge_table(data, given, domain)
    if (table := find_partitioned_table(data, options)) is not None:
        rules = read_weight_rules(table, options, domain)
        edges = *table.load_edges(rules.column), rules.weight_type
        return build_simple_graph(table.keys, *edges, directed=True, combine=rules.combine, domain=domain)
    if frames.is_sparse(data):
        return _convert_sparse(data, given, domain)
    data = frames.to_pandas(data)
    if frames.is_instance(data, "pandas", "DataFrame") and _has_edge_columns(data, given):
        return convert_data(build_graph(data), domain, **options)
    if given.keys() <= {"metric"} and given.get("metric") != "precomputed":
        return convert_points(data, given.get("metric"))
    return _convert_dense_matrix(data, given, domain)


def is_graph(data: Any) -> bool:
    """Return whether ``data`` is of a type that is read as a graph when no metric is given."""
    return (
        isinstance(data, Graph | EdgeTable | PartitionedEdgeTable) or is_library_graph(data) or frames.is_sparse(data)
    )


def validate_options(options: DataOptions) -> dict[str, Any]:
    """Return the ``options`` that differ from their defaults. An unknown or conflicting one is an InputError."""
    for name in options:
        validation.validate_choice("option", name, DataOptions.__annotations__)
    given = {
        name: value
        for name, value in options.items()
        if value is not None and (not value if name == "weighted" else value is not False)
    }
    if given.get("metric") == "precomputed" and given.get("distance") is True:  # synonyms
        del given["distance"]
    if len(conflicts := [name for name in given if name != "combine"]) > 1:
        raise InputError(f"Pass only one of {' and '.join(conflicts)}: each says by itself how to read the data.")
    return given


def _get_weight_type(given: dict[str, Any]) -> WeightType | None:
    return "distance" if "distance" in given else "similarity" if "similarity" in given else None


def _convert_internal(data: Data, given: dict[str, Any], domain: WeightDomain) -> Data:
    if isinstance(data, Points) and given.keys() == {"metric"}:
        if given["metric"] == data.metric:
            return data
        return convert_points(
            data.values if data.offset is None else data.values + data.offset, given["metric"], data.keys
        )
    if isinstance(data, Graph) and given.keys() == {"weighted"}:
        return Graph(data.keys, data.source, data.target, np.ones(data.n_edges), None, features=data.features)
    if given and not (isinstance(data, Graph) and given.keys() == {data.weight_type}):
        raise InputError(f"{data!r} already carries its meaning. Pass {' and '.join(given)} where it is read instead.")
    if isinstance(data, Points) or data.weight_type != "similarity" or domain != "positive":
        return data
    if data.weight.min(initial=1) <= 0:
        validate_weights(data.keys, data.source, data.target, data.weight, "similarity", domain)
        return select_edges(data, data.weight > 0)
    return data


def find_partitioned_table(data: Any, options: DataOptions) -> PartitionedEdgeTable | None:
    """Return ``data`` as a partitioned edge table if it is one, or is a dask frame of edges. Otherwise return None."""
    if frames.is_instance(data, "dask.dataframe", "DataFrame") and _has_edge_columns(data, validate_options(options)):
        data = build_graph(data)
    return data if isinstance(data, PartitionedEdgeTable) else None


def read_weight_rules(table: PartitionedEdgeTable, options: DataOptions, domain: WeightDomain) -> WeightRules:
    """Return the rules that ``options`` give for the weights of ``table``."""
    given = validate_options(options)
    return WeightRules(*select_weight_attribute(table.sample_attributes(), given), given.get("combine"), domain)


def _has_edge_columns(frame: Any, given: dict[str, Any]) -> bool:
    """Return whether ``frame`` has endpoint columns, and no option declares it to be points or a matrix."""
    is_declared = "metric" in given or given.get("distance") is True or given.get("similarity") is True
    if is_declared or (names := find_edge_columns(frame.columns)) is None:
        return False
    # Fractions are measurements, such as the bounds "from" and "to" of an interval, and never node keys.
    is_local = frames.is_instance(frame, "pandas", "DataFrame")
    return not (is_local and (frame[list(names)].select_dtypes("floating") % 1 > 0).any(axis=None))


def select_weight_attribute(attributes: Any, given: dict[str, Any]) -> tuple[Any, WeightType | None]:
    """Return the name and the weight type of the edge attribute that the options select, or (None, None).

    Parameters
    ----------
    attributes : mapping
        The edge attributes, or a sample of them.
    given : dict
        The result of ``validate_options``.

    Raises
    ------
    InputError
        If the attribute does not exist, or there are numeric attributes and no option says what they measure.
    """
    if "metric" in given:
        raise InputError("metric is for points. For a graph, name the edge attribute with distance= or similarity=.")
    if weight_type := _get_weight_type(given):
        if (name := given[weight_type]) in (names := list(attributes)):
            return name, weight_type
        if not names:
            raise InputError(f"The edges have no attribute {name!r}, nor any other. Leave out {weight_type}=.")
        suggestion = validation.format_suggestion(name, names)
        raise InputError(f"The edges have no attribute {name!r} for {weight_type}=. {suggestion}")
    if "weighted" not in given and (names := find_numeric_attributes(attributes)):
        raise InputError(
            f"The edges have numeric attributes ({validation.format_values(names)}), so say what they mean: "
            f"similarity={names[0]!r} if larger is closer, distance={names[0]!r} if larger is further apart, "
            "or weighted=False to ignore them."
        )
    return None, None


def _convert_edge_table(table: EdgeTable, given: dict[str, Any], domain: WeightDomain) -> Graph:
    if (weight_type := _get_weight_type(given)) and not table.n_edges and not table.attributes:
        weight: Any = []  # a graph without edges has no attribute names to check
    else:
        name, weight_type = select_weight_attribute(table.attributes, given)
        weight = to_weight_array(table.attributes[name]) if weight_type else None
    edges = table.source, table.target, weight, weight_type
    return build_simple_graph(table.keys, *edges, directed=table.directed, combine=given.get("combine"), domain=domain)


def _convert_library_graph(graph: Any, given: dict[str, Any], domain: WeightDomain) -> Graph:
    is_igraph = frames.is_instance(graph, "igraph", "Graph")
    metadata = {name: graph[name] for name in graph.attributes()} if is_igraph else {}
    if WEIGHT_TYPE_ATTRIBUTE in metadata and given.keys() <= {"combine"}:
        weight_type = metadata[WEIGHT_TYPE_ATTRIBUTE]
        given = given | {"distance" if weight_type == "distance" else "similarity": weight_type}
    result = _convert_edge_table(read_library_graph(graph), given, domain)
    if NEIGHBORS_ATTRIBUTE not in metadata:
        return result
    recall = metadata.get(RECALL_ATTRIBUTE, 1)
    return replace(result, n_neighbors=int(metadata[NEIGHBORS_ATTRIBUTE]), recall=None if recall == 1 else recall)


def _get_matrix_weight_type(given: dict[str, Any]) -> WeightType | None:
    weight_type = "distance" if given.get("metric") == "precomputed" else _get_weight_type(given)
    if weight_type in given and (name := given[weight_type]) is not True:
        raise InputError(
            f"Only graphs have edge attributes such as {name!r}. For a matrix, pass {weight_type}=True. "
            "For a table of edges, name its endpoint columns with build_graph(edges, source, target)."
        )
    return weight_type


def _validate_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(f"The matrix of a graph must be square, not {shape}. If its rows are points, pass a metric.")


def _convert_sparse(matrix: Any, given: dict[str, Any], domain: WeightDomain) -> Data:
    if given.get("metric", "precomputed") != "precomputed":
        return convert_points(matrix, given["metric"])
    weight_type = _get_matrix_weight_type(given)
    _validate_square(matrix.shape)
    entries = matrix.tocoo(copy=matrix.format == "bsr")
    if matrix.format == "bsr":  # its zeros only pad the blocks
        entries.eliminate_zeros()
    return _convert_entries(
        Keys(range(matrix.shape[0])), entries.row, entries.col, entries.data, weight_type, given, domain
    )


def _convert_entries(
    keys: Keys,
    rows: IntArray,
    columns: IntArray,
    values: Array,
    weight_type: WeightType | None,
    given: dict[str, Any],
    domain: WeightDomain,
) -> Graph:
    if weight_type is None:
        if "weighted" not in given and not ((values == 0) | (values == 1)).all():
            raise InputError(
                "The matrix has entries other than 0 and 1, so say what they mean: similarity=True if larger is "
                "closer, distance=True if larger is further apart, or weighted=False to ignore them."
            )
        rows, columns = rows[values != 0], columns[values != 0]
    edges = rows, columns, values if weight_type else None, weight_type
    return build_simple_graph(keys, *edges, directed=True, combine=given.get("combine"), domain=domain)


def _convert_dense_matrix(data: Any, given: dict[str, Any], domain: WeightDomain) -> Data:
    weight_type, is_pivot_table = _get_matrix_weight_type(given), False
    if frames.is_instance(data, "pandas", "DataFrame"):
        data, is_pivot_table = _align_columns(data, weight_type)
    matrix = read_matrix(data)
    keys, values = matrix.keys, matrix.values
    row_nodes = column_nodes = np.arange(len(values))
    if is_pivot_table:
        codes, node_keys = concatenate_keys([to_index(data.index), to_index(data.columns)]).factorize(
            use_na_sentinel=False
        )
        keys, row_nodes, column_nodes = Keys(node_keys.rename("node")), codes[: len(values)], codes[len(values) :]
        is_edge = ~np.isnan(values)
    else:
        _validate_square(values.shape)
        is_edge = (values != (np.inf if weight_type == "distance" else -np.inf)) | (domain == "positive")
        if weight_type == "distance" and is_edge.all():
            return convert_points(values, "precomputed", keys)
        validate_finite(matrix if is_edge.all() else replace(matrix, values=np.where(is_edge, values, 0)))
    if weight_type != "distance" and not _has_meaningful_zeros(values, is_edge, is_pivot_table, domain):
        is_edge &= values != 0
    rows, columns = is_edge.nonzero()
    return _convert_entries(keys, row_nodes[rows], column_nodes[columns], values[is_edge], weight_type, given, domain)


def _has_meaningful_zeros(values: Array, is_edge: Array, is_pivot_table: bool, domain: WeightDomain) -> bool:
    """Return whether a similarity of 0 is a score. It is not in a triangular matrix, where it fills the other half."""
    if domain == "positive" or values.min(initial=0, where=is_edge) >= 0:
        return False
    return is_pivot_table or bool(np.triu(values, 1).any() and np.tril(values, -1).any())


def _align_columns(frame: pd.DataFrame, weight_type: WeightType | None) -> tuple[pd.DataFrame, bool]:
    """Put the columns of a matrix in the order of its rows. Also return whether it is a pivot table of pairs.

    In a pivot table the rows and the columns are different keys, or NaN marks the pairs without an edge.
    """
    index, columns = frame.index, frame.columns
    for row_keys, column_keys in ((index, columns), (index.map(str), columns.map(str))):  # CSV headers are text
        if column_keys.is_unique and set(column_keys) == set(row_keys):
            frame = frame.iloc[:, column_keys.get_indexer(row_keys)].set_axis(index, axis=1)
            return frame, columns.name is not None and bool(frame.isna().any(axis=None))
    if frames.has_default_labels(index) or frames.has_default_labels(columns) or index.equals(columns):
        return frame, False
    if columns.name is not None or not _is_symmetric(values := read_matrix(frame).values):
        return frame, True
    if weight_type == "distance" and np.allclose(values.diagonal(), 0, atol=ROUNDING_TOLERANCE * values.max()):
        return frame, False
    raise InputError(
        f"The matrix is symmetric, but its columns ({validation.format_values(columns.tolist(), 3)}) are not its "
        f"index ({validation.format_values(index.tolist(), 3)}). If they are the same nodes, set columns to the "
        "index. If they are different nodes, pass the pairs to build_graph."
    )


def _is_symmetric(values: Array) -> bool:
    return values.shape[0] == values.shape[1] and np.allclose(values, values.T, ROUNDING_TOLERANCE, 0)
