"""Edge tables in the partitions of a dask DataFrame. A process holds a few partitions and arrays over the nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import dask
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import WeightType
from graphclust.graph.edge_list import EdgeList
from graphclust.graph.edge_shards import Grid, shuffle_edges
from graphclust.graph.edge_weights import (
    COMBINE_RULES,
    WeightDomain,
    build_simple_graph,
    to_weight_array,
    validate_weights,
)
from graphclust.graph.endpoints import concatenate_keys, encode_endpoint_columns
from graphclust.graph.key_lookup import KeyLookup, has_integer_keys, select_distinct_keys
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.runtime import memory
from graphclust.runtime.shards import Shards

_SAMPLE_PARTITIONS, _SAMPLE_ROWS = 4, 1000  # that decide whether a column of text holds numbers
LOADED_BYTES_PER_EDGE = 72  # the partitions, their concatenation, and the sort in build_simple_graph


class WeightRules(NamedTuple):
    """How the rows of a table become the edges of a simple graph. See ``build_simple_graph``."""

    column: Any  # the edge attribute that holds the weights, or None
    weight_type: WeightType | None
    combine: str | None
    domain: WeightDomain

    @property
    def merged_type(self) -> WeightType | None:
        """The weight type of the simple graph."""
        return self.weight_type or ("similarity" if self.combine == "sum" else None)


@dataclass(frozen=True, eq=False, repr=False)
class PartitionedEdgeTable:
    """A graph whose edges are the rows of a dask DataFrame. Build one with ``build_graph``.

    Attributes
    ----------
    keys : Keys
        The key and the attributes of each node.
    frame : dask.dataframe.DataFrame
        The edges and their attributes.
    source_column, target_column : str
        The columns that hold the keys of the endpoints.
    n_edges : int
        The number of rows.
    """

    keys: Keys
    frame: Any
    source_column: Any
    target_column: Any
    n_edges: int

    @property
    def n_nodes(self) -> int:
        return len(self.keys)

    def sample_attributes(self) -> dict[Any, pd.Series]:
        """Return the first rows of each edge attribute."""
        attributes = self.frame.drop(columns=[self.source_column, self.target_column])
        if all(dtype.kind != "O" for dtype in attributes.dtypes):
            return dict(attributes._meta.items())
        return dict(
            attributes.map_partitions(pd.DataFrame.head, _SAMPLE_ROWS).partitions[:_SAMPLE_PARTITIONS].compute().items()
        )

    def load_edges(self, weight_column: Any) -> tuple[IntArray, IntArray, Any]:
        """Return the node indices of all endpoints, and the values of ``weight_column`` (None if that is None).

        Raises
        ------
        LimitError
            If the graph does not fit in the memory of this process.
        """
        memory.require_memory(
            self.n_edges * LOADED_BYTES_PER_EDGE,
            f"Loading the {self.n_edges:,} edges of a dask table",
            "docs/scale.md lists the methods and options that work on its partitions without loading it.",
        )
        parts = self._map_partitions(_encode_partition, weight_column, None).compute()
        source, target, weight = zip(*parts, strict=True)
        return np.concatenate(source), np.concatenate(target), None if weight_column is None else np.concatenate(weight)

    def build_shards(
        self, rules: WeightRules, client: Any, assign: Callable[..., IntArray] | None = None, n_shards: int = 0
    ) -> Shards[EdgeList]:
        """Return the edges of one simple graph per shard, each sorted as in a ``Graph``.

        Parameters
        ----------
        rules : WeightRules
        client : dask.distributed.Client or None
            None means dask's current scheduler.
        assign, n_shards : optional
            As in ``shuffle_edges``. If ``assign`` is symmetric in the endpoints, each edge has the weight that it has
            on one machine. By default each partition is a shard, so a pair of nodes can occur in several.
        """
        if rules.combine is not None:
            validation.validate_choice("combine", rules.combine, COMBINE_RULES)
        shards = self._map_partitions(_read_weights, rules.column, client, rules=rules)
        # Whether a similarity of 0 is an edge depends on the whole table.
        keep_zeros = False
        if rules.weight_type == "similarity" and rules.domain == "signed":
            column = self.frame[rules.column]
            if column.dtype.kind == "O" or (column <= 0).any().compute(scheduler=client):
                keep_zeros = any(shards.map(_has_negative_weight).compute())
        if assign is not None:
            shards = shuffle_edges(shards, assign, n_shards)
        return shards.map(merge_parallel_edges, n_nodes=self.n_nodes, rules=rules, keep_zeros=keep_zeros)

    def build_grid(self, rules: WeightRules, client: Any) -> tuple[Shards[EdgeList], Grid]:
        """Return the edges of the simple graph in a grid of shards, each about as large as a partition."""
        grid = Grid.for_shard_count(self.frame.npartitions)
        return self.build_shards(rules, client, grid.assign_edges if grid.n_shards > 1 else None, grid.n_shards), grid

    def require_shard_memory(self, bytes_per_edge: int, client: Any) -> None:
        """Raise a LimitError if persisted shards would stay in this process, for lack of a cluster, and not fit."""
        if client is None and dask.config.get("scheduler", None) not in ("dask.distributed", "distributed"):
            memory.require_memory(
                self.n_edges * bytes_per_edge,
                f"Keeping the {self.n_edges:,} edges of a dask table between passes",
                "Pass client=dask.distributed.Client(), whose workers spill them to disk.",
            )

    def _map_partitions[R](self, function: Callable[..., R], column: Any, client: Any, **shared: Any) -> Shards[R]:
        columns = [self.source_column, self.target_column] + [column] * (column is not None)
        partitions = Shards[Any](self.frame[columns].to_delayed(), client)
        return partitions.map(function, lookup=KeyLookup.from_keys(self.keys.to_index()), **shared)

    def __repr__(self) -> str:
        return f"<PartitionedEdgeTable: {self.n_nodes} nodes, {self.frame.npartitions} partitions>"


def scan_endpoints(frame: Any, source: Any, target: Any) -> tuple[pd.Index, int]:
    """Return the keys in two columns of a dask ``frame``, in order of first occurrence, and the number of rows."""
    partitions = Shards[Any](frame[[source, target]].to_delayed())
    return partitions.map(_scan_partition, range(len(partitions))).reduce(_merge_scans)


def _scan_partition(partition: pd.DataFrame, index: int) -> tuple[pd.Index, int]:
    source, target = partition.columns
    if partition[source].dtype == partition[target].dtype and has_integer_keys(partition[source]):
        return select_distinct_keys(pd.Index(partition.to_numpy().ravel(), copy=False)), len(partition)
    return encode_endpoint_columns(partition, source, target, f"partition {index} of edges")[0], len(partition)


def _merge_scans(scans: list[tuple[pd.Index, int]]) -> tuple[pd.Index, int]:
    keys, row_counts = zip(*scans, strict=True)
    return select_distinct_keys(concatenate_keys(list(keys))), sum(row_counts)


def _encode_partition(partition: pd.DataFrame, lookup: KeyLookup) -> tuple[IntArray, IntArray, Any]:
    """Return the endpoints' node indices and the weights of a partition with the columns source, target and weight."""
    indices = lookup.find_endpoints(partition.iloc[:, 0], partition.iloc[:, 1])
    if indices.min(initial=0) == NOT_FOUND:
        raise InputError("The edge table has nodes that it did not have in build_graph. Build the graph again.")
    return indices[0], indices[1], to_weight_array(partition.iloc[:, 2]) if partition.shape[1] > 2 else None


def _read_weights(partition: pd.DataFrame, lookup: KeyLookup, rules: WeightRules) -> EdgeList:
    source, target, weight = _encode_partition(partition, lookup)
    weight = np.ones(len(source)) if weight is None else weight
    return EdgeList(*validate_weights(Keys(lookup.keys), source, target, weight, rules.weight_type, rules.domain))


def _has_negative_weight(edges: EdgeList) -> bool:
    return bool(((edges.weight < 0) & (edges.source != edges.target)).any())


def merge_parallel_edges(edges: EdgeList, n_nodes: int, rules: WeightRules, keep_zeros: bool = False) -> EdgeList:
    """Return the edges that ``build_simple_graph`` makes of the directed ``edges`` under ``rules``."""
    graph = build_simple_graph(
        Keys(range(n_nodes)),
        edges.source,
        edges.target,
        edges.weight if rules.weight_type else None,
        rules.weight_type,
        directed=True,
        combine=rules.combine,
        domain=rules.domain,
        keep_zeros=keep_zeros,
    )
    return EdgeList(graph.source, graph.target, graph.weight)
