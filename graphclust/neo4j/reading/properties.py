"""Read node properties as a table."""

from collections.abc import Sequence
from typing import Any

lazy import pandas as pd

from graphclust.core.json_values import to_json_value
from graphclust.graph.keys import Keys
from graphclust.neo4j.client.batches import read_node_properties
from graphclust.neo4j.client.cypher import validate_identifier
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog, nodes

_PLAIN_TYPES = {type(None), bool, int, float, str}


def read_property_table(store: Store, keys: Keys, names: Sequence[str], native: bool = False) -> pd.DataFrame:
    """Read node properties into a DataFrame indexed by key.

    Parameters
    ----------
    store : Store
    keys : Keys
        The nodes, with their origin.
    names : sequence of str
        The properties.
    native : bool, default=False
        Whether temporal values, points and bytes keep their types. Otherwise they become text, as in the plugin.

    Returns
    -------
    DataFrame of shape (n_nodes, len(names))
        Integers stay exact beside missing values, and lists become tuples.

    Raises
    ------
    InputError
        If no node has one of the properties.
    """
    table = {}
    for name, values in zip(names, read_property_columns(store, keys, names), strict=True):
        types = set(map(type, values))
        if types == {type(None)}:
            raise catalog.build_missing_property_error(store, keys.origin.ids, name)
        if not types <= _PLAIN_TYPES:
            values = list(map(_to_native if native else _to_plain, values))
        table[name] = pd.Series(values, index=keys.to_index(), dtype="Int64" if types == {int, type(None)} else None)
    return pd.DataFrame(table)


def read_property_columns(store: Store, keys: Keys, names: Sequence[str]) -> list[list[Any]]:
    """Return the values of each property of ``names`` in node order, with None where it is absent."""
    names = [validate_identifier("property", name) for name in names]
    return nodes.align_columns(len(keys), *read_node_properties(store, keys.origin.ids, names, "Reading properties"))


def _to_plain(value: Any) -> Any:
    return value if type(value) in _PLAIN_TYPES else tuple(to_json_value(value)) if type(value) is list else str(value)


def _to_native(value: Any) -> Any:
    """Convert the driver's temporal types to Python's or pandas' where that is exact."""
    if type(value) is list:
        return tuple(map(_to_native, value))
    if not hasattr(value, "to_native"):
        return value
    if not (nanoseconds := getattr(value, "nanosecond", 0) % 1000):
        return value.to_native()
    if hasattr(value, "year") and pd.Timestamp.min.year < value.year < pd.Timestamp.max.year:
        return pd.Timestamp(value.to_native()) + pd.Timedelta(nanoseconds, "ns")
    return value
