"""Find the stored nodes of a result that does not carry its origin, such as one computed from loaded points."""

import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.errors import InputError
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import Data
from graphclust.graph.keys import Keys
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import reader
from graphclust.neo4j.reading.identity import DataOrigin
from graphclust.neo4j.reading.selection import Selection
from graphclust.partition.result import Result

_MAX_ENTRIES = 16  # each holds the ids and keys of its nodes
_MAX_DIGESTED_VALUES = 1 << 20  # an even sample of this size distinguishes data sets, at no cost to a read


class _Entry(NamedTuple):
    keys: Keys
    digests: list[int]  # of each form of the data; none for a table
    origin: DataOrigin
    weight_names: Sequence[str]  # the numeric edge properties of a loaded graph whose weight type was not given


class OriginCache:
    """The origins of the data that one connection has most recently loaded or read."""

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=_MAX_ENTRIES)

    def add_origin(
        self, keys: Keys, forms: Sequence[Data], origin: DataOrigin, weight_names: Sequence[str] = ()
    ) -> None:
        """Record that data in any of these ``forms``, under these ``keys``, stands for the nodes of ``origin``."""
        self._entries.append(_Entry(keys, [_compute_digest(form) for form in forms], origin, weight_names))

    def find_origin(self, result: Result) -> DataOrigin:
        """Return the one set of stored nodes that ``result`` can refer to, or raise ``InputError``."""
        digest = None if result.data is None else _compute_digest(result.data)
        has_named_keys = not hasattr(result.keys.values, "step")  # neither a range nor a RangeIndex
        matches = [
            entry
            for entry in self._entries
            if (digest in entry.digests or (has_named_keys and (digest is None or not entry.digests)))
            and entry.keys.equals(result.keys)
        ]
        if not matches or not all(np.array_equal(entry.origin.ids, matches[0].origin.ids) for entry in matches):
            cause = "was stored more than once" if matches else "did not come from this connection's read or load"
            raise InputError(
                f"The result's data {cause}, so name its nodes: pass label= and key=, the property that holds the "
                "result's node keys (after load, key='id'). Or cluster what db.read returns."
            )
        return _add_weight_option(matches[-1], result.data)


def find_origin_by_key(store: Store, result: Result, selection: Selection) -> DataOrigin:
    """Return the origin of the nodes of ``selection`` that have the keys of ``result``."""
    keys = reader.read_nodes(store, selection)[0]
    indices = keys.get_indices(result.nodes)
    if len(np.unique(indices)) < len(indices):
        raise InputError("The result's node keys repeat, so they cannot be matched with stored nodes.")
    return keys.origin.take(indices)


def _add_weight_option(entry: _Entry, data: Data | None) -> DataOrigin:
    """Return the origin with a selection that reads the weights as the result did, so that ``assign`` can."""
    if not (entry.weight_names and isinstance(data, Graph)):
        return entry.origin
    names = [name for name in entry.weight_names if len(entry.weight_names) == 1 or name == data.weight_type]
    option: dict[str, Any] = {data.weight_type: next(iter(names), None)} if data.weight_type else {"weighted": False}
    return replace(entry.origin, selection=replace(entry.origin.selection, **option))


def _compute_digest(data: Data) -> int:
    arrays: list[Any]
    if isinstance(data, Graph):
        arrays = [data.source, data.target]
    else:
        arrays = [data.values.data if data.is_sparse else data.values.ravel()]
    return zlib.crc32(b"".join(array[:: 1 + len(array) // _MAX_DIGESTED_VALUES].tobytes() for array in arrays))
