"""The largest distance in a set of points, with pruning of the pairs that cannot attain it."""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.duplicates import find_unique_rows
from graphclust.graph.grouping import group_by_label
from graphclust.neighbors.distances import PRECOMPUTED, SQUARED, MetricSpace, compute_reduced_distance
from graphclust.neighbors.kd_tree import compute_tree_order
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices, split_range

_CELL_SIZE = 256  # points that are pruned together; a power of two, so that runs in tree order are compact
_MAX_BRUTE_FORCE_WORK = 1 << 20  # size squared times dimension, up to which brute force beats pruning
_SPARSE_BLOCK_SIZE = 1024  # sparse points have no useful bounds, so all pairs are computed, in blocks
_PRUNING_MARGIN = 1 - 1e-9  # bounds are rounded too, so one must be this much smaller to prune a pair


def compute_diameter(space: MetricSpace, members: IntArray | None = None) -> float:
    """Return the exact diameter of a set of points.

    Only points far from the center can attain it. They are grouped in cells, and two cells are skipped if their upper
    bound is below the best distance so far. That is about linear in low dimensions, and at worst quadratic.

    Parameters
    ----------
    space : MetricSpace
    members : ndarray of int, optional
        The indices of the points. The default is all.

    Examples
    --------
    >>> compute_diameter(MetricSpace(np.array([[0.0], [1.0], [5.0]]), "euclidean"))
    5.0
    """
    space = space if members is None else space.take(members)
    if space.kind == PRECOMPUTED:
        reduced_distance = float(space.coordinates.max())
    elif space.is_sparse or len(space) <= _CELL_SIZE:
        blocks = list(combinations_with_replacement(split_into_slices(len(space), _SPARSE_BLOCK_SIZE), 2))
        reduced_distance = max(run_tasks(partial(_compute_block_maximum, space), blocks))
    else:
        reduced_distance = _compute_reduced_diameter(space)
    return float(space.to_distances(np.array([reduced_distance]))[0])


def compute_cluster_diameters(space: MetricSpace, labels: IntArray) -> FloatArray:
    """Return the diameter (n_clusters,) of each cluster of ``space``, for consecutive ``labels`` (n_points,) from 0."""
    members, indptr = group_by_label(labels, int(labels.max()) + 1)
    sizes = np.diff(indptr)
    work = sizes.astype(float) ** 2 * (1 if space.kind == PRECOMPUTED else space.n_features)
    is_small = (sizes <= 1) if space.is_sparse else (work <= _MAX_BRUTE_FORCE_WORK)
    small = np.flatnonzero(is_small)
    batches = np.split(small, np.flatnonzero(np.diff(np.cumsum(work[small]) // (32 * _MAX_BRUTE_FORCE_WORK))) + 1)
    diameters = np.empty(len(sizes))
    reduced_distances = run_tasks(
        partial(_compute_group_maxima, space.dense_coordinates, space.kind, members, indptr), batches
    )
    diameters[small] = space.to_distances(np.concatenate(reduced_distances))
    for group in np.flatnonzero(~is_small):
        diameters[group] = compute_diameter(space, members[indptr[group] : indptr[group + 1]])
    return diameters


def _compute_block_maximum(space: MetricSpace, block: tuple[slice, slice]) -> float:
    return float(space.compute_reduced_distances(space.get_coordinates(block[0]), block[1]).max())


@kernel
def _compute_group_maxima(
    coordinates: FloatArray, kind: int, members: IntArray, indptr: IntArray, groups: IntArray
) -> FloatArray:
    """Return the largest reduced distance within each of ``groups``, by brute force. Quadratic in their sizes."""
    maxima = np.zeros(len(groups))
    for index, group in enumerate(groups):
        maximum = 0.0
        for a in range(indptr[group], indptr[group + 1]):
            for b in range(indptr[group], a):
                maximum = max(maximum, compute_reduced_distance(coordinates, members[a], coordinates, members[b], kind))
        maxima[index] = maximum
    return maxima


def _compute_reduced_diameter(space: MetricSpace) -> float:
    values, power = space.coordinates, 2 if space.kind == SQUARED else 1
    center = np.array([[column.min() / 2 + column.max() / 2 for column in values.T]]) if values.shape[1] < 8 else None
    center = values.mean(axis=0, keepdims=True) if center is None else center
    radius = space.compute_reduced_distances(center, slice(None))[0] ** (1 / power)
    best, endpoint = 0.0, int(radius.argmax())
    for _ in range(3):
        reduced_distances = space.compute_reduced_distances(values[endpoint : endpoint + 1], slice(None))[0]
        best, endpoint = max(best, reduced_distances.max()), int(reduced_distances.argmax())
    candidates = np.flatnonzero((radius + radius.max()) ** power >= best * _PRUNING_MARGIN)
    candidates = candidates[find_unique_rows(space.get_coordinates(candidates))[0]]
    candidates = candidates[compute_tree_order(space.get_coordinates(candidates))]
    return _search_cells(space.take(candidates), center, radius[candidates], best)


def _search_cells(space: MetricSpace, center: FloatArray, radius: FloatArray, best: float) -> float:
    cells, starts = split_range(len(space), _CELL_SIZE), np.arange(0, len(space), _CELL_SIZE)
    low, high = (extreme.reduceat(space.coordinates, starts) - center for extreme in (np.minimum, np.maximum))
    cell_radius = np.maximum.reduceat(radius, starts)
    shared_best = [best]  # shared by the tasks, where a stale value costs time only

    def search_cell(cell: int) -> float:
        extent = np.maximum(high[cell:] - low[cell], high[cell] - low[cell:])
        if space.kind == SQUARED:
            # |a - b|^2 = 2|a|^2 + 2|b|^2 - |a + b|^2, which is tight on spheres, where boxes are not.
            min_sum = np.maximum(low[cell:] + low[cell], -high[cell:] - high[cell]).clip(min=0)
            norm_bound = 2 * (cell_radius[cell:] ** 2 + cell_radius[cell] ** 2) - (min_sum**2).sum(axis=1)
            upper = np.minimum((extent**2).sum(axis=1), norm_bound)
        else:
            upper = np.minimum(extent.sum(axis=1), cell_radius[cell:] + cell_radius[cell])
        maximum, rows = best, space.get_coordinates(slice(*cells[cell]))
        for other in np.flatnonzero(upper >= shared_best[0] * _PRUNING_MARGIN):
            maximum = max(maximum, float(space.compute_reduced_distances(rows, slice(*cells[cell + other])).max()))
        shared_best[0] = max(shared_best[0], maximum)
        return maximum

    return max(run_tasks(search_cell, range(len(cells))))
