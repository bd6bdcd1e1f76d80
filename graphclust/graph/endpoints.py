"""Map the keys in the endpoint columns of an edge table to node indices."""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.frames import to_pandas
from graphclust.graph.keys import NOT_FOUND
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks


def encode_endpoints(source: Any, target: Any, node_keys: Any = None) -> tuple[pd.Index, IntArray]:
    """Number the nodes of an edge table. Text that differs only in its Unicode normal form is one key.

    Parameters
    ----------
    source, target : series or array of shape (n_edges,)
        The keys of the endpoints.
    node_keys : series or array of shape (n_nodes,), optional
        All nodes, in order. The default is the order of first occurrence, row by row.

    Returns
    -------
    keys : pandas.Index of shape (n_nodes,)
    indices : ndarray of shape (2, n_edges), int32
        ``NOT_FOUND`` where an endpoint is missing, empty text, or not in ``node_keys``.
    """
    (source_codes, source_keys), (target_codes, target_keys) = run_tasks(_factorize_keys, [source, target])
    spellings = concatenate_keys([source_keys, target_keys])
    codes = np.empty((2, len(source_codes)), np.int32)
    codes[0], codes[1] = source_codes, target_codes
    np.add(codes[1], len(source_keys), out=codes[1], where=codes[1] >= 0)
    if node_keys is None:
        key_codes = np.where(spellings.isin([""]), -1, _normalize_keys(spellings).factorize()[0])
        return spellings[_renumber_by_occurrence(codes, key_codes)], codes
    keys = to_index(node_keys)
    return keys, np.append(find_keys(keys, spellings), NOT_FOUND).astype(np.int32)[codes]


def _factorize_keys(column: Any) -> tuple[IntArray, pd.Index]:
    """Return a code for each key of ``column`` (-1 if it is missing), and the key of each code. Some may be unused."""
    keys = to_index(column)
    if isinstance(keys.dtype, np.dtype) and keys.dtype.kind in "iu" and len(keys):
        values = keys.to_numpy()
        low, high = int(values.min()), int(values.max())
        if high - low < len(keys) and keys.dtype.itemsize >= 4:  # a dense range of integers needs no hash table
            return values - low, pd.Index(np.arange(high - low + 1, dtype=keys.dtype) + low)
    return keys.factorize()


def encode_endpoint_columns(
    frame: pd.DataFrame, source: Any, target: Any, title: str = "edges"
) -> tuple[pd.Index, IntArray]:
    """Return ``encode_endpoints`` of two columns. A missing endpoint is an InputError that names ``title``."""
    try:
        keys, indices = encode_endpoints(frame[source], frame[target])
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"The columns {source!r} and {target!r} must hold one node key in each row ({error})."
        ) from error
    if indices.min(initial=0) == NOT_FOUND:
        row, side = divmod(int((indices == NOT_FOUND).T.argmax()), 2)
        raise InputError(
            f"Row {row} of {title} has no value in column {(source, target)[side]!r}. "
            "Drop that row, and list nodes without edges in nodes=."
        )
    return keys, indices


def find_keys(keys: pd.Index, queries: pd.Index) -> IntArray:
    """Return the first index in ``keys`` of each of ``queries``, or ``NOT_FOUND``, whatever the Unicode normal form."""
    if keys.dtype == queries.dtype and (keys.dtype.kind in "iu" or keys.dtype == "str"):
        haystack, needles = (pa.array(_normalize_keys(part)) for part in (keys, queries))
        return np.asarray(pc.index_in(needles, haystack, skip_nulls=True).fill_null(NOT_FOUND), np.int64)
    codes, distinct_keys = _normalize_keys(concatenate_keys([keys, queries])).factorize()
    first_index = np.full(len(distinct_keys) + 1, NOT_FOUND)
    first_index[codes[: len(keys)][::-1]] = np.arange(len(keys))[::-1]
    first_index[-1] = NOT_FOUND  # the code of a missing value
    return first_index[codes[len(keys) :]]


def to_index(values: Any) -> pd.Index:
    """Return a column of keys as a flat pandas index."""
    return pd.Index(to_pandas(values), tupleize_cols=False).to_flat_index()


def concatenate_keys(parts: list[pd.Index]) -> pd.Index:
    """Concatenate keys. Different types are joined as objects, since a common numeric type could round them."""
    parts = [part.astype(part.categories.dtype) if isinstance(part, pd.CategoricalIndex) else part for part in parts]
    if len({part.dtype for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    return pd.Index(pd.concat([pd.Series(part.array, dtype=part.dtype) for part in parts]), tupleize_cols=False)


def _normalize_keys(keys: pd.Index) -> pd.Index:
    if keys.inferred_type != "string":
        return keys
    text = pa.array(keys.astype("str"))
    return keys if pc.all(pc.string_is_ascii(text)).as_py() else to_index(pc.utf8_normalize(text, "NFD"))


@kernel
def _renumber_by_occurrence(codes: IntArray, key_codes: IntArray) -> IntArray:
    """Replace ``codes`` (2, n_edges) of spellings by node indices, in order of first occurrence. O(n_edges).

    ``key_codes`` (n_spellings,) is equal for the spellings of one key. Returns the first spelling of each node.
    """
    node_of_key, first_spelling = np.full(len(key_codes), -1, np.int32), np.empty(len(key_codes), np.int64)
    node_of_spelling, n_nodes = np.full(len(key_codes), -1, np.int32), 0
    for edge in range(codes.shape[1]):
        for side in range(2):
            spelling = codes[side, edge]
            if spelling < 0:
                continue
            if node_of_spelling[spelling] < 0 and key_codes[spelling] >= 0:
                key = key_codes[spelling]
                if node_of_key[key] < 0:
                    node_of_key[key], first_spelling[n_nodes] = n_nodes, spelling
                    n_nodes += 1
                node_of_spelling[spelling] = node_of_key[key]
            codes[side, edge] = node_of_spelling[spelling]
    return first_spelling[:n_nodes]
