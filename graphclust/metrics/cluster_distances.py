"""Distances from items to clusters, computed in blocks: directly for points, by shortest paths for graphs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points, compute_max_abs
from graphclust.graph.shortest_paths import create_search_state, run_dijkstra
from graphclust.metrics.inputs import ClusteredData, NotApplicableError
from graphclust.neighbors.diameter import compute_cluster_diameters
from graphclust.neighbors.distances import PRECOMPUTED, SQUARED, build_metric_space
from graphclust.neighbors.exact import find_nearest_other_cluster
from graphclust.runtime.parallel import iter_task_results, run_tasks, split_range

_STAGE = "Measuring distances"
_TASK_SECONDS = 0.1  # bounds the duration of a task, so that Ctrl-C is handled
_STRIP_ROWS = 384  # enough for a matrix product to run at full speed
_BLOCK_CELLS = 1 << 17  # distances per block, so that a block fits in the CPU cache
_MAX_TABLE_CELLS = 1 << 21  # in one table of rows by clusters or rows by nodes
_MAX_BLOCK_ROWS = 128  # more would waste work when each row needs only its own small cluster
_MAX_BRUTE_FORCE_POINTS = 3_000  # computing all pairs takes less time than compiling the k-d tree
_TREE_SECONDS = 1e-6  # per point in two dimensions; it doubles with every further one
_MIN_MATMUL_FEATURES = 32  # from this many features, matrix products are faster than coordinate differences
_CANCELLATION_THRESHOLD = 1e-3  # a squared distance below this fraction of the squared norms has lost too many digits


class DistanceProfile(NamedTuple):
    """The distances from each of some items to its own cluster and to the others. Each is (n_rows,)."""

    own_sum: FloatArray
    own_max: FloatArray
    other_mean: FloatArray  # to the cluster that is nearest on average
    other_min: FloatArray


class ClusterDistances(ABC):
    """Computes distances to clusters. The time estimates derive from the input size, never from a clock."""

    row_seconds: float  # from one item to all others
    nearest_seconds: float  # of ``compute_nearest_other``
    diameter_seconds: float  # of ``compute_diameters``
    max_rows: int

    def __init__(self, clustered: ClusteredData) -> None:
        self.clustered = clustered

    @abstractmethod
    def iter_blocks(self, rows: IntArray, columns: IntArray) -> Iterator[tuple[int, FloatArray]]:
        """Yield (offset, block): the distances from ``rows`` to consecutive chunks of ``columns``."""

    @abstractmethod
    def compute_nearest_other(self) -> FloatArray:
        """Return each item's distance (n_items,) to the nearest item of another cluster."""

    def compute_diameters(self) -> FloatArray:
        """Return the maximum distance (n_clusters,) within each cluster."""
        return self.clustered.reduce_by_cluster(np.maximum, self.full_profile.own_max)

    def compute_silhouette_terms(self) -> tuple[FloatArray, FloatArray]:
        """Return ``own_sum`` and ``other_mean`` (n_items,) of the profile of all items."""
        return self.full_profile.own_sum, self.full_profile.other_mean

    @cached_property
    def full_profile(self) -> DistanceProfile:
        """The profile of every item, in input order."""
        return self.compute_profile(np.arange(len(self.clustered.codes)))

    def compute_profile(self, indices: IntArray, *, own_only: bool = False) -> DistanceProfile:
        """Compute the profile of the items at ``indices``. With ``own_only``, the ``other_*`` fields are undefined."""
        order = np.argsort(self.clustered.codes[indices], kind="stable")
        max_rows = min(self.max_rows, _MAX_TABLE_CELLS // (1 if own_only else len(self.clustered.names)))
        chunk_size = max(1, min(max_rows, int(_TASK_SECONDS / self.row_seconds)))
        table = np.empty((len(DistanceProfile._fields), len(indices)))

        def fill_chunk(bounds: tuple[int, int]) -> None:
            chunk = order[slice(*bounds)]
            table[:, chunk] = self._compute_rows(indices[chunk], own_only)

        run_tasks(fill_chunk, split_range(len(indices), chunk_size), _STAGE)
        return DistanceProfile(*table)

    def _compute_rows(self, rows: IntArray, own_only: bool) -> DistanceProfile:
        own_codes, sizes, (columns, bounds) = self.clustered.codes[rows], self.clustered.sizes, self.clustered.groups
        if own_only:
            clusters, own_codes = np.unique(own_codes, return_inverse=True)
            sizes = sizes[clusters]
            columns = np.concatenate([columns[bounds[code] : bounds[code + 1]] for code in clusters])
        starts = sizes.cumsum() - sizes
        total, maximum, minimum = (np.full((len(rows), len(sizes)), value) for value in (0.0, 0.0, np.inf))
        for offset, block in self.iter_blocks(rows, columns):
            overlapping, offsets = _find_overlapping_clusters(starts, offset, block.shape[1])
            for accumulator, reduction in ((total, np.add), (maximum, np.maximum), (minimum, np.minimum)):
                reduction(
                    accumulator[:, overlapping],
                    reduction.reduceat(block, offsets, axis=1),
                    out=accumulator[:, overlapping],
                )
        own_cells = np.arange(len(rows)), own_codes
        own_sum = total[own_cells]
        total[own_cells] = minimum[own_cells] = np.inf
        return DistanceProfile(own_sum, maximum[own_cells], (total / sizes).min(axis=1), minimum.min(axis=1))


def _find_overlapping_clusters(starts: IntArray, start: int, length: int) -> tuple[slice, IntArray]:
    """Return the clusters that overlap an index range, and their offsets in it, given their ``starts``."""
    overlapping = slice(np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, start + length))
    return overlapping, np.maximum(starts[overlapping] - start, 0)


class PointDistances(ClusterDistances):
    """Distances between points, by matrix products if there are many features."""

    def __init__(self, clustered: ClusteredData, points: Points) -> None:
        super().__init__(clustered)
        self.space, self.max_rows = build_metric_space(points), _MAX_BLOCK_ROWS
        n_items, is_sparse = len(self.space), self.space.is_sparse
        n_features = self._row_length = max(1, self.space.coordinates.size // n_items)  # stored values, if sparse
        self._uses_matmul = self.space.kind == SQUARED and n_features >= _MIN_MATMUL_FEATURES and not is_sparse
        self._uses_search = n_items > _MAX_BRUTE_FORCE_POINTS and self.space.kind != PRECOMPUTED
        feature_nanoseconds = 1.0 if is_sparse else 0.05 if self._uses_matmul else 0.1
        cell_nanoseconds = 2 + (0 if self.space.kind == PRECOMPUTED else n_features * feature_nanoseconds)
        self.row_seconds = n_items * cell_nanoseconds * 1e-9
        search_seconds = (
            _TREE_SECONDS * 2.0 ** min(n_features - 2, 64) if self._uses_search and not is_sparse else np.inf
        )
        self.nearest_seconds = self.diameter_seconds = n_items * min(self.row_seconds, search_seconds)

    def iter_blocks(self, rows: IntArray, columns: IntArray) -> Iterator[tuple[int, FloatArray]]:
        if self.space.kind == PRECOMPUTED:
            yield 0, self.space.compute_distance_block(rows, columns)
            return
        chunk_size = min(_BLOCK_CELLS // len(rows), 1 + _MAX_TABLE_CELLS // self._row_length)
        compute_block = self._compute_block_by_matmul if self._uses_matmul else self.space.compute_distance_block
        for start, stop in split_range(len(columns), chunk_size):
            yield start, compute_block(rows, columns[start:stop])

    def compute_silhouette_terms(self) -> tuple[FloatArray, FloatArray]:
        """Compute each distance once for both items, if an (n_clusters, n_items) table fits."""
        order, sizes, n_items = self.clustered.groups.members, self.clustered.sizes, len(self.space)
        if n_items * len(sizes) > _MAX_TABLE_CELLS or not self._uses_search:
            return super().compute_silhouette_terms()
        total = np.zeros((len(sizes), n_items))
        strips = split_range(n_items, int(np.clip(_TASK_SECONDS / self.row_seconds, 1, _STRIP_ROWS)))
        for (start, stop), (overlapping, row_sums, column_sums) in zip(
            strips, iter_task_results(self._sum_strip, strips, _STAGE), strict=True
        ):
            total[:, start:stop] += row_sums.T
            total[overlapping, stop:] += column_sums[:, stop - start :]
        own_cells, terms = (self.clustered.codes[order], np.arange(n_items)), np.empty((2, n_items))
        terms[0, order], total[own_cells] = total[own_cells], np.inf
        terms[1, order] = (total / sizes[:, None]).min(axis=0)
        return terms[0], terms[1]

    def _sum_strip(self, strip: tuple[int, int]) -> tuple[slice, FloatArray, FloatArray]:
        """Sum the distances from one strip of the items, sorted by cluster, to all items from its start onwards.

        Returns the clusters that overlap the strip, each strip item's sum per cluster (n_rows, n_clusters), and each
        later item's sum per overlapping cluster (n_overlapping, n_columns).
        """
        (order, indptr), (start, stop) = self.clustered.groups, strip
        own, own_offsets = _find_overlapping_clusters(indptr[:-1], start, stop - start)
        row_sums = np.zeros((stop - start, len(indptr) - 1))
        column_sums = np.empty((len(own_offsets), len(order) - start))
        is_member = np.equal.outer(np.arange(own.start, own.stop), self.clustered.codes[order[start:stop]]).astype(
            float
        )
        for offset, block in self.iter_blocks(order[start:stop], order[start:]):
            overlapping, offsets = _find_overlapping_clusters(indptr[:-1], start + offset, block.shape[1])
            row_sums[:, overlapping] += np.add.reduceat(block, offsets, axis=1)
            column_sums[:, offset : offset + block.shape[1]] = is_member @ block
        return own, row_sums, column_sums

    def compute_nearest_other(self) -> FloatArray:
        return (
            find_nearest_other_cluster(self.space, self.clustered.codes)
            if self._uses_search
            else self.full_profile.other_min
        )

    def compute_diameters(self) -> FloatArray:
        return (
            compute_cluster_diameters(self.space, self.clustered.codes)
            if self._uses_search
            else super().compute_diameters()
        )

    @cached_property
    def _centered(self) -> tuple[FloatArray, FloatArray]:
        values = self.space.coordinates - self.space.coordinates.mean(axis=0)
        return values, np.einsum("ij,ij->i", values, values)

    def _compute_block_by_matmul(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Compute distances to about 12 digits. Pairs that suffer cancellation are recomputed directly."""
        values, norms = self._centered
        norm_sums = norms[rows, None] + norms[columns]
        squared_distances = (-2 * values[rows]) @ values[columns].T
        squared_distances += norm_sums
        norm_sums *= _CANCELLATION_THRESHOLD
        row, column = np.divmod(np.flatnonzero(squared_distances < norm_sums), len(columns))
        if len(row) > squared_distances.size // 8:  # a single pair costs about 8 times as much as a pair in a block
            return self.space.compute_distance_block(rows, columns)
        squared_distances[row, column] = self.space.compute_reduced_pair_distances(rows[row], columns[column])
        return self.space.to_distances(squared_distances)


class PathDistances(ClusterDistances):
    """Shortest-path distances, by one Dijkstra search from each node."""

    def __init__(self, clustered: ClusteredData, graph: Graph) -> None:
        super().__init__(clustered)
        self.graph, self.max_rows = graph, min(_MAX_BLOCK_ROWS, _MAX_TABLE_CELLS // graph.n_nodes)
        self.row_seconds = self.nearest_seconds = (150 * graph.n_nodes + 15 * graph.n_edges) * 1e-9
        self.diameter_seconds = graph.n_nodes * self.row_seconds
        self._adjacency = graph.adjacency

    def iter_blocks(self, rows: IntArray, columns: IntArray) -> Iterator[tuple[int, FloatArray]]:
        search, block = create_search_state(self._adjacency), np.empty((len(rows), len(columns)))
        for source, distances in zip(rows.tolist(), block, strict=True):
            run_dijkstra(search, source, np.inf)
            distances[:] = search.distance[columns]
        yield 0, block

    def compute_nearest_other(self) -> FloatArray:
        """Run one search from an auxiliary node, to which both ends of each cut edge are connected.

        This is exact, because the shortest path to another cluster leaves the node's own cluster only on its last edge.
        """
        graph, codes, n_items = self.graph, self.clustered.codes, self.graph.n_nodes
        is_cut = codes[graph.source] != codes[graph.target]
        source = np.append(graph.source, graph.target[is_cut])
        target = np.append(np.where(is_cut, n_items, graph.target), np.full(is_cut.sum(), n_items))
        augmented = build_simple_graph(
            Keys(range(n_items + 1)), source, target, np.append(graph.weight, graph.weight[is_cut]), "distance"
        )
        search = create_search_state(augmented.adjacency)
        run_dijkstra(search, n_items, np.inf)
        return search.distance[:n_items]


def build_cluster_distances(clustered: ClusteredData) -> ClusterDistances:
    """Return the implementation for the data's type. In an unweighted graph, distances are hop counts."""
    data = clustered.data
    if isinstance(data, Graph) and data.weight_type == "similarity":
        raise NotApplicableError(
            "This score needs distances, and the graph has similarities. Pass weighted=False to count hops."
        )
    if isinstance(data, Points):
        max_distance = 2 * compute_max_abs(data.values) * data.values.shape[1]
    else:
        max_distance = 2 * float(data.weight.max(initial=0)) * data.n_edges
    if math.isinf(max_distance * data.n_nodes**2):
        raise InputError("The sum of the distances could overflow float64. Scale the data down.")
    return PointDistances(clustered, data) if isinstance(data, Points) else PathDistances(clustered, data)
