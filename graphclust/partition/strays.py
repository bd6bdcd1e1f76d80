"""Find strays: isolated nodes and negligible components, which do not count as clusters."""

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, FloatArray, IntArray

_MAX_FRACTION = 1 / 8  # a stray is at most this fraction of a cluster...
_MAX_SQUARE_ROOTS = 1.5  # ...and at most this many square roots of its size, so that 50 nodes beside 1,000 still count


def compute_stray_size_limit(typical_size: float) -> float:
    """Return the size up to which a group is negligible beside clusters of ``typical_size``."""
    return float(min(_MAX_FRACTION * typical_size, _MAX_SQUARE_ROOTS * typical_size**0.5))


def is_stray_size(sizes: IntArray | FloatArray, typical_size: float) -> BoolArray:
    """Return whether each of ``sizes`` is that of a stray, beside clusters of ``typical_size``."""
    return (sizes <= compute_stray_size_limit(typical_size)) | ((sizes == 1) & (typical_size > 1))


def compute_typical_size(sizes: IntArray | FloatArray) -> float:
    """Return the size of the group that contains the median node, excluding isolated nodes."""
    sorted_sizes = np.sort(sizes[sizes > 1])
    return (
        float(sorted_sizes[np.searchsorted(sorted_sizes.cumsum(), sorted_sizes.sum() / 2)])
        if len(sorted_sizes)
        else 1.0
    )


def find_strays(sizes: IntArray | FloatArray, n_clusters: int | None, min_cluster_size: int = 1) -> BoolArray:
    """Flag the components that are isolated nodes, negligible or smaller than ``min_cluster_size``.

    Parameters
    ----------
    sizes : ndarray of shape (n_components,)
        The number of nodes in each connected component.
    n_clusters : int or None
        The requested number of clusters.
    min_cluster_size : int, default=1
        The minimum number of nodes in a cluster.

    Returns
    -------
    is_stray : ndarray of shape (n_components,)

    Raises
    ------
    InputError
        If every component is a stray, or more than ``n_clusters`` components are not.

    Examples
    --------
    >>> find_strays(np.array([400, 2, 1]), 4).tolist()
    [False, True, True]
    """
    typical_size = compute_typical_size(sizes)
    if n_clusters is not None:
        typical_size = min(max(float(sizes[sizes > 1].sum()) / n_clusters, 2), float(sizes.max()))
    is_stray = is_stray_size(sizes, typical_size) | (sizes < min_cluster_size)
    if is_stray.all():
        raise InputError(
            f"min_cluster_size={min_cluster_size} exceeds the size of the largest component ({sizes.max():.0f} nodes)."
        )
    if n_clusters is None:
        return is_stray
    if (n_components := np.count_nonzero(~is_stray)) > n_clusters:
        raise InputError(
            f"n_clusters={n_clusters} is too small: the graph has {n_components} components, excluding strays, and no "
            f"edge joins them. Set n_clusters to at least {n_components}, omit it, or increase min_cluster_size."
        )
    if min_cluster_size == 1:  # more clusters may be asked for than the other components have nodes
        is_stray[np.flatnonzero(is_stray)[: max(0, n_clusters - int(sizes[~is_stray].sum()))]] = False
    return is_stray
