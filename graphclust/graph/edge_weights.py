"""The weight rules, which turn a raw edge list into a simple graph."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph import frames
from graphclust.graph.adjacency import Graph, WeightType
from graphclust.graph.keys import Keys
from graphclust.graph.points import ROUNDING_TOLERANCE
from graphclust.runtime import memory
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import split_into_slices

# The weights that a method accepts.
# "positive": finite and at least 0. A similarity of 0 is no edge.
# "signed": also negative similarities, beside which 0 is an edge. A distance of inf or similarity of -inf is no edge.
# "scores": as "signed", but a similarity of 0 is always an edge, and parallel similarities merge by their maximum.
WeightDomain = Literal["positive", "signed", "scores"]

MAX_NODES = 2**31 - 2  # node indices are int32
COMBINE_RULES = ("min", "max", "sum", "mean")
_MIN, _MAX, _SUM, _MEAN, _LARGER_DIRECTION = range(5)
_BYTES_PER_EDGE = 40  # two copies of its record while sorting, or one and the merged arrays
_EDGES_PER_CALL = 1 << 23  # well under a second, so that Ctrl-C is handled


def build_simple_graph(
    keys: Keys,
    source: IntArray,
    target: IntArray,
    weight: Array | Sequence[Any] | None = None,
    weight_type: WeightType | None = None,
    *,
    directed: bool = False,
    combine: str | None = None,
    domain: WeightDomain = "positive",
    keep_zeros: bool = False,
) -> Graph:
    """Validate the weights, drop self-loops and absent edges, and merge parallel edges.

    Parameters
    ----------
    keys : Keys
        The nodes.
    source, target : ndarray of shape (n_edges,)
        The node indices of the endpoints.
    weight : array-like of shape (n_edges,), optional
        Numbers, or their text.
    weight_type : {"distance", "similarity"}, optional
        What ``weight`` measures.
    directed : bool, default=False
        Whether (a, b) and (b, a) are the two directions of one edge rather than parallel edges.
    combine : {"min", "max", "sum", "mean"}, optional
        How the edges between two nodes merge. By default, distances merge by their minimum, and similarities by
        their sum within a direction and the maximum of the two directions. Unweighted edges count once, unless
        "sum" turns their number into a similarity.
    domain : {"positive", "signed", "scores"}, default="positive"
        The accepted weights. See ``WeightDomain``.
    keep_zeros : bool, default=False
        Whether a similarity of 0 is an edge in any domain, as in one partition of a table with negative weights.

    Returns
    -------
    Graph

    Raises
    ------
    InputError
        If there is no node, or a weight is missing or outside the domain.
    """
    validate_node_count(len(keys))
    source, target = np.ascontiguousarray(source, np.int32), np.ascontiguousarray(target, np.int32)
    if combine is not None:
        rule = COMBINE_RULES.index(validation.validate_choice("combine", combine, COMBINE_RULES))
    else:
        is_weighted = weight is not None
        rule = (
            _MIN if is_weighted and weight_type != "similarity" else _MAX if domain == "scores" else _LARGER_DIRECTION
        )
    values: FloatArray
    if weight is None:
        values, weight_type = np.ones(len(source)), "similarity" if rule == _SUM else None
    else:
        source, target, values = validate_weights(keys, source, target, weight, weight_type, domain)
    self_loop_weights = None
    if weight_type != "distance" and (is_loop := source == target).any():
        self_loop_weights = np.bincount(source[is_loop], values[is_loop], len(keys))
        source, target, values = source[~is_loop], target[~is_loop], values[~is_loop]
    if weight_type == "similarity" and domain != "scores" and not keep_zeros and values.min(initial=1) == 0:
        source, target, values = source[values > 0], target[values > 0], values[values > 0]
    source, target, values = _merge_edges(len(keys), source, target, values, directed, rule)
    if not np.isfinite(values.max(initial=0)) or (domain != "positive" and np.isinf(values.min(initial=0))):
        raise InputError("Parallel edges add up to more than a float holds. Scale the weights down.")
    multiplicity = None
    if weight is None and weight_type is None and values.max(initial=1) > 1:
        values, multiplicity = np.ones(len(values)), values
    return Graph(keys, source, target, values, weight_type, None, None, None, self_loop_weights, multiplicity)


def validate_node_count(n_nodes: int) -> None:
    """Raise an InputError unless ``n_nodes`` is from 1 to ``MAX_NODES``."""
    if not n_nodes:
        raise InputError("The graph has no nodes, so there is nothing to cluster.")
    if n_nodes > MAX_NODES:
        raise LimitError(f"The graph has {n_nodes:,} nodes. The limit is {MAX_NODES:,}.")


def is_number_type(cls: type) -> bool:
    """Return whether the instances of ``cls`` are real numbers. Booleans are not."""
    return issubclass(cls, Real | Decimal) and cls is not bool


def parse_weight(value: Any) -> float | None:
    """Return a number, or the text of one, as a float. Return None for anything else."""
    try:
        return float(value) if isinstance(value, str) or is_number_type(type(value)) else None
    except ValueError:
        return None


def to_weight_array(column: Any) -> Any:
    """Return an edge attribute as a list or an array, in which a missing value is None or NaN."""
    if not frames.is_frame(column):
        return column
    column = frames.to_pandas(column)
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    return column.astype(object).to_numpy(na_value=None)


def validate_weights(
    keys: Keys, source: IntArray, target: IntArray, weight: Any, weight_type: WeightType | None, domain: WeightDomain
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return ``source``, ``target`` and float64 weights, without the edges that an infinity marks as absent.

    The parameters are those of ``build_simple_graph``. A self-loop with an invalid weight is dropped.
    """
    is_numeric = isinstance(weight, np.ndarray) and weight.dtype.kind in "biuf"
    is_numeric = is_numeric or all(map(is_number_type, set(map(type, weight))))
    try:
        values = np.ascontiguousarray(weight if is_numeric else list(map(parse_weight, weight)), np.float64)
    except OverflowError as error:
        raise InputError(f"An edge's {weight_type} is more than a float holds. Scale the weights down.") from error
    if not len(values) or 0 <= values.min() <= values.max() < np.inf:
        return source, target, values
    is_edge, is_valid = source != target, np.isfinite(values)
    if domain != "positive":
        is_edge &= values != (np.inf if weight_type == "distance" else -np.inf)
    if weight_type == "distance":  # as in a dense matrix, a slightly negative distance is a rounded 0
        is_valid &= values >= -ROUNDING_TOLERANCE * values.max(initial=0, where=is_valid)
        values = values.clip(min=0)
    elif domain == "positive":
        is_valid &= values >= 0
    if (is_invalid := is_edge & ~is_valid).any():
        edge = int(is_invalid.argmax())
        value = weight[edge].item() if isinstance(weight[edge], np.generic) else weight[edge]
        actual = f"no {weight_type}" if value is None else f"the {weight_type} {value!r}"
        bound = "" if weight_type == "similarity" and domain != "positive" else " of at least 0"
        raise InputError(
            f"The edge between {keys.as_list[source[edge]]!r} and {keys.as_list[target[edge]]!r} has {actual}. "
            f"For this method, each must be a finite number{bound}. Correct or drop the edge."
        )
    is_kept = is_valid & (is_edge | (source == target))
    return source[is_kept], target[is_kept], values[is_kept]


def _merge_edges(
    n_nodes: int, source: IntArray, target: IntArray, weight: FloatArray, directed: bool, rule: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return one edge per unordered pair of distinct nodes, sorted. Linear time."""
    memory.require_memory(len(source) * _BYTES_PER_EDGE, f"A graph of {len(source):,} edges", "Leave out some edges.")
    chunks = split_into_slices(len(source), _EDGES_PER_CALL)
    merged = np.empty(len(source), np.int32), np.empty(len(source), np.int32), np.empty(len(source))
    next_forward, n_merged = np.zeros(n_nodes, np.int64), 0
    skip_reverse = rule in (_MIN, _MAX) or (directed and rule == _LARGER_DIRECTION)
    for chunk in chunks:
        edges = source[chunk], target[chunk], weight[chunk]
        n_merged = _copy_sorted_edges(*edges, skip_reverse, next_forward, *merged, n_merged)
    if n_merged < 0:
        n_merged = _combine_records(_sort_records(n_nodes, source, target, weight, directed, chunks), rule, *merged)
    for array in merged:
        array.resize(n_merged, refcheck=False)
    return merged


def _sort_records(
    n_nodes: int, source: IntArray, target: IntArray, weight: FloatArray, directed: bool, chunks: list[slice]
) -> IntArray:
    """Return the records of ``_pack_records``, sorted by a radix sort with one pass for each endpoint."""
    records, buffer = np.empty((len(source), 2), np.int64), np.empty((len(source), 2), np.int64)
    counts = np.zeros((2, n_nodes + 1), np.int64)
    for chunk in chunks:
        _pack_records(source[chunk], target[chunk], weight[chunk], directed, records[chunk], counts)
    for shift, endpoint_counts in zip((1, 32), counts, strict=True):
        cursor = np.cumsum(endpoint_counts)
        for chunk in chunks:
            _scatter_records(records[chunk], shift, cursor, buffer)
        records, buffer = buffer, records
    return records


@kernel
def _copy_sorted_edges(
    source: IntArray,
    target: IntArray,
    weight: FloatArray,
    skip_reverse: bool,
    next_forward: IntArray,
    out_source: IntArray,
    out_target: IntArray,
    out_weight: FloatArray,
    n_merged: int,
) -> int:
    """Append edges to the first ``n_merged`` output edges. Return their new number, or -1 if sorting is needed.

    The edges of a triangular or symmetric CSR matrix need none: forward edges ascend, and each backward edge repeats
    the edge at ``next_forward[target]``, which moves along that node's forward edges. O(n_edges).
    """
    previous_key = np.int64(out_source[n_merged - 1]) << 32 | out_target[n_merged - 1] if n_merged > 0 else -1
    for edge in range(len(source) if n_merged >= 0 else 0):
        a, b = source[edge], target[edge]
        if a < b:
            key = np.int64(a) << 32 | b
            if key <= previous_key:
                return -1
            next_forward[a] = next_forward[a] if previous_key >> 32 == a else n_merged
            out_source[n_merged], out_target[n_merged], out_weight[n_merged] = a, b, weight[edge]
            previous_key, n_merged = key, n_merged + 1
        elif a > b:
            forward = next_forward[b]
            if not (skip_reverse and forward < n_merged and out_source[forward] == b and out_target[forward] == a):
                return -1
            if out_weight[forward] != weight[edge]:
                return -1
            next_forward[b] += 1
    return n_merged


@kernel
def _pack_records(
    source: IntArray, target: IntArray, weight: FloatArray, directed: bool, records: IntArray, counts: IntArray
) -> None:
    """Fill ``records`` (n_edges, 2) with the key ``low << 32 | high << 1 | is_backward`` and the weight's bits.

    Adds to ``counts`` (2, n_nodes + 1) of the higher and the lower endpoints, shifted by one. O(n_edges).
    """
    for edge in range(len(source)):
        low, high = np.int64(min(source[edge], target[edge])), np.int64(max(source[edge], target[edge]))
        key = low << 32 | high << 1 | (directed & (source[edge] > target[edge]))
        records[edge, 0], records[edge, 1] = key, np.float64(weight[edge]).view(np.int64)
        counts[0, high + 1] += 1
        counts[1, low + 1] += 1


@kernel
def _scatter_records(records: IntArray, shift: int, cursor: IntArray, out: IntArray) -> None:
    """Run one pass of a counting sort, on the node index that starts at bit ``shift`` of the keys. O(n_edges)."""
    for edge in range(len(records)):
        node = records[edge, 0] >> shift & 0x7FFFFFFF
        index = cursor[node]
        cursor[node] = index + 1
        out[index, 0], out[index, 1] = records[edge, 0], records[edge, 1]


@kernel
def _combine_records(records: IntArray, rule: int, source: IntArray, target: IntArray, weight: FloatArray) -> int:
    """Write one edge for each run of sorted records between two distinct nodes. Return their number. O(n_edges)."""
    n_merged = stop = 0
    while stop < len(records):
        start, pair = stop, records[stop, 0] >> 1
        minimum, maximum, forward, backward, n_backward = np.inf, -np.inf, 0.0, 0.0, 0
        while stop < len(records) and records[stop, 0] >> 1 == pair:
            value, is_backward = np.int64(records[stop, 1]).view(np.float64), records[stop, 0] & 1
            minimum, maximum = min(minimum, value), max(maximum, value)
            forward, backward = forward + value * (1 - is_backward), backward + value * is_backward
            n_backward += is_backward
            stop += 1
        total = forward + backward
        larger_direction = max(forward, backward) if 0 < n_backward < stop - start else total
        source[n_merged], target[n_merged] = pair >> 31, pair & 0x7FFFFFFF
        weight[n_merged] = (minimum, maximum, total, total / (stop - start), larger_direction)[rule]
        n_merged += source[n_merged] != target[n_merged]
    return n_merged
