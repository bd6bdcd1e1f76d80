"""Read igraph and networkx graphs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.edge_table import EdgeTable
from graphclust.graph.frames import is_instance
from graphclust.graph.keys import Keys
from graphclust.runtime.garbage_collection import suspend_garbage_collection


class _LazyColumns(Mapping[Any, list[Any]]):
    """Edge attributes that are copied out of a graph only when they are read."""

    def __init__(self, names: Iterable[Any], read_column: Callable[[Any], list[Any]]) -> None:
        self._names, self._read_column = dict.fromkeys(names), read_column

    def __getitem__(self, name: Any) -> list[Any]:
        if name not in self._names:
            raise KeyError(name)
        return self._read_column(name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def is_library_graph(value: Any) -> bool:
    """Return whether ``value`` is an igraph or networkx graph."""
    return is_instance(value, "igraph", "Graph") or is_instance(value, "networkx", "Graph")


def get_node_keys(graph: Any) -> Keys:
    """Return the nodes of a networkx graph, or the ``name`` attribute (else the indices) of an igraph graph.

    Raises
    ------
    InputError
        If ``graph`` is of another type.
    """
    if is_instance(graph, "igraph", "Graph"):
        return Keys(graph.vs["name"] if "name" in graph.vs.attributes() else range(graph.vcount()))
    if is_instance(graph, "networkx", "Graph"):
        return Keys(list(graph))
    raise InputError(f"Expected an igraph or networkx graph, not {type(graph).__name__}.")


def read_library_graph(graph: Any) -> EdgeTable:
    """Return every edge and attribute of an igraph or networkx ``graph``, without merging or checking them."""
    keys = get_node_keys(graph).values
    if is_instance(graph, "igraph", "Graph"):
        node_attributes = {name: graph.vs[name] for name in graph.vs.attributes() if name != "name"}
        with suspend_garbage_collection():
            endpoints = _to_endpoint_arrays(graph.get_edgelist(), graph.ecount())
        attributes = _LazyColumns(graph.es.attributes(), graph.es.get_attribute_values)
    else:
        node_attributes = dict(_transpose_records([data for _, data in graph.nodes(data=True)]))
        edges, index = list(graph.edges(data=True)), {node: index for index, node in enumerate(keys)}
        endpoints = _to_endpoint_arrays(((index[a], index[b]) for a, b, _ in edges), len(edges))
        attributes = _transpose_records([data for _, _, data in edges])
    return EdgeTable(Keys(keys, attributes=node_attributes), *endpoints, attributes, graph.is_directed())


def _transpose_records(records: list[dict[Any, Any]]) -> _LazyColumns:
    return _LazyColumns(chain.from_iterable(records), lambda name: [record.get(name) for record in records])


def _to_endpoint_arrays(pairs: Iterable[tuple[int, int]], n_edges: int) -> tuple[IntArray, IntArray]:
    endpoints = np.fromiter(chain.from_iterable(pairs), np.int32, 2 * n_edges)
    return endpoints[0::2], endpoints[1::2]
