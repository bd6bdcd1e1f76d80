"""Read the options of a method that name node properties or relationship types."""

from collections.abc import Mapping
from typing import Any

from graphclust.graph.keys import Keys
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading.decisions import read_decisions
from graphclust.neo4j.reading.properties import read_property_table
from graphclust.registry import Method


def select_column_options(method: Method, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of ``options`` that name node properties."""
    names = [option.name for option in method.options if option.kind in ("column", "columns")]
    return {name: options[name] for name in names if options.get(name) is not None}


def read_method_inputs(store: Store, method: Method, keys: Keys, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of the method's function that the database holds for the nodes ``keys``.

    They are the columns that ``options`` name, and the pairs whose relationship types the selection names.
    """
    inputs: dict[str, Any] = read_decisions(store, keys)
    for name, value in select_column_options(method, options).items():
        is_table = method.get_option(name).kind == "columns"
        table = read_property_table(
            store, keys, list(value) if is_table and isinstance(value, list | tuple) else [value]
        )
        inputs[name] = table if is_table else table[value]
    return inputs
