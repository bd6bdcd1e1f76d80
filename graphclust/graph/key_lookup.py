"""Find the node indices of the endpoints in many partitions of one edge table."""

from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import BoolArray, IntArray
from graphclust.graph.endpoints import encode_endpoints, find_keys
from graphclust.graph.keys import NOT_FOUND
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.random_streams import mix_bits

type KeyIndex = pd.Index

_PREFETCH_DISTANCE = 16


class _IntegerTable(NamedTuple):
    """A hash table from integer keys to their first index. A dense range of keys is its own hash."""

    keys: IntArray  # (n_keys,) int64
    slots: IntArray  # int32: an index of ``keys``, or NOT_FOUND
    is_dense: bool
    low: int
    high: int


class KeyLookup(NamedTuple):
    """The keys of all nodes. Integers have a hash table, which is built once for all partitions."""

    keys: KeyIndex
    table: _IntegerTable | None

    @classmethod
    def from_keys(cls, keys: pd.Index) -> KeyLookup:
        return cls(keys, _build_table(keys)[0] if has_integer_keys(keys) else None)

    def find_endpoints(self, source: pd.Series, target: pd.Series) -> IntArray:
        """Return the node indices (2, n_edges) of the keys in two columns, or ``NOT_FOUND``."""
        if self.table is not None and has_integer_keys(source) and has_integer_keys(target):
            return _find_integers(self.table, np.array([source, target], np.int64).ravel()).reshape(2, -1)
        partition_keys, codes = encode_endpoints(source, target)
        # The hash table holds the partition's keys, which are the fewer.
        code_of_node = find_keys(partition_keys, self.keys)
        node_of_code, nodes = np.full(len(partition_keys) + 1, NOT_FOUND, np.int32), np.flatnonzero(code_of_node >= 0)
        node_of_code[code_of_node[nodes]] = nodes
        return node_of_code[codes]


def has_integer_keys(keys: pd.Index | pd.Series) -> bool:
    """Return whether the type of ``keys`` converts to int64 without loss, and has no missing values."""
    return isinstance(keys.dtype, np.dtype) and keys.dtype.kind in "iu" and np.can_cast(keys.dtype, np.int64)


def select_distinct_keys(keys: pd.Index) -> pd.Index:
    """Return the first occurrence of each of ``keys``, in order."""
    if not has_integer_keys(keys):
        return keys[find_keys(keys, keys) == np.arange(len(keys))]
    return keys[_build_table(keys)[1]]


def _build_table(keys: pd.Index) -> tuple[_IntegerTable, BoolArray]:
    """Return the table of integer ``keys``, and a mask of their first occurrences."""
    values = keys.to_numpy(np.int64, copy=True)
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    n_slots = 1 << (2 * len(values)).bit_length()
    is_dense = high - low < n_slots
    slots = np.full(high - low + 2 if is_dense else n_slots, NOT_FOUND, np.int32)
    table = _IntegerTable(values, slots, is_dense, low, high)
    return table, _insert_keys(table)


@inline_kernel
def _get_first_slot(table: _IntegerTable, key: int) -> int:
    if table.is_dense:
        return key - table.low if table.low <= key <= table.high else len(table.slots) - 1
    return np.int64(mix_bits(np.uint64(key))) & (len(table.slots) - 1)  # type: ignore[return-value]


@inline_kernel
def _find_slot(table: _IntegerTable, keys: IntArray, index: int) -> int:
    """Return the slot that holds ``keys[index]``, or else the empty one for it, by linear probing."""
    prefetch(table.slots, _get_first_slot(table, keys[min(index + _PREFETCH_DISTANCE, len(keys) - 1)]))
    slot = _get_first_slot(table, keys[index])
    while not table.is_dense and table.slots[slot] != NOT_FOUND and table.keys[table.slots[slot]] != keys[index]:
        slot = (slot + 1) & (len(table.slots) - 1)
    return slot


@kernel
def _insert_keys(table: _IntegerTable) -> BoolArray:
    """Fill ``table.slots``, and return a mask (n_keys,) of the keys that took a slot. O(n_keys)."""
    is_first = np.zeros(len(table.keys), np.bool_)
    for index in range(len(table.keys)):
        slot = _find_slot(table, table.keys, index)
        if table.slots[slot] == NOT_FOUND:
            table.slots[slot], is_first[index] = index, True
    return is_first


@kernel
def _find_integers(table: _IntegerTable, keys: IntArray) -> IntArray:
    """Return the index (n_queries,) that ``table`` has for each of ``keys``, or ``NOT_FOUND``. O(n_queries)."""
    indices = np.empty(len(keys), np.int32)
    for index in range(len(keys)):
        indices[index] = table.slots[_find_slot(table, keys, index)]
    return indices
