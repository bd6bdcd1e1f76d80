"""Pack one disc for each cluster, with an area proportional to its size."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.report.forces import GOLDEN_ANGLE, compute_force_layout, convert_from_polar
from graphclust.report.links import WeightedPairs
from graphclust.report.sampling import get_first_per_group

_MAX_RELAXED_DISCS = 150  # the largest are placed by forces, at quadratic cost, and the rest in rings around them
_N_RELAXATION_STEPS = 200
_N_LINKS_PER_DISC = 3
_EXTENT = 1.35  # the radius of the relaxed discs together, over that of one disc with their total area
_SPACING = 1.15  # the distance between centers over the sum of the radii


class Discs(NamedTuple):
    """The ``labels`` (n_discs,) in descending order of size, their ``centers`` (n_discs, 2) and their ``radii``."""

    labels: IntArray
    centers: FloatArray
    radii: FloatArray

    def get_indices(self, labels: IntArray) -> IntArray:
        """Return the index of the disc of each of ``labels``."""
        order = np.argsort(self.labels)
        return order[np.searchsorted(self.labels[order], labels)]


def pack_discs(labels: IntArray, cluster_links: WeightedPairs) -> Discs:
    """Place discs of radius ``sqrt(size)`` without overlap, and linked ones near each other.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
        The label -1 gets a disc too.
    cluster_links : WeightedPairs
        As from ``compute_cluster_links``.

    Returns
    -------
    Discs
    """
    distinct, sizes = np.unique(labels, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    discs = Discs(distinct[order], np.zeros((len(order), 2)), np.sqrt(sizes[order]))
    links = np.column_stack([discs.get_indices(cluster_links.source), discs.get_indices(cluster_links.target)])
    n_relaxed = min(len(order), _MAX_RELAXED_DISCS)
    inner = np.flatnonzero(links.max(axis=1, initial=0) < n_relaxed)
    inner_links = links[get_first_per_group(cluster_links.source, inner, _N_LINKS_PER_DISC)]
    discs.centers[:n_relaxed] = _relax_discs(discs.radii[:n_relaxed], inner_links, is_wide=n_relaxed == len(order))
    _place_in_rings(discs, n_relaxed, links)
    return discs


def compute_member_coordinates(discs: Discs, labels: IntArray, confidence: FloatArray | None) -> FloatArray:
    """Fill each disc evenly along a Fermat spiral, the most confident members first. Returns (n_nodes, 2)."""
    order = np.lexsort((labels,) if confidence is None else (-confidence, labels))
    ranks = np.empty(len(labels))
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return discs.centers[discs.get_indices(labels)] + convert_from_polar(np.sqrt(ranks), ranks * GOLDEN_ANGLE)


def _relax_discs(radii: FloatArray, links: IntArray, *, is_wide: bool) -> FloatArray:
    """Return centers from a force layout, compacted and then separated. ``is_wide`` suits a landscape view."""
    indices = np.arange(len(radii))
    centers = convert_from_polar(np.sqrt(indices), indices * GOLDEN_ANGLE)
    centers = compute_force_layout(centers, links) if len(links) else centers
    # Only the order of the distances from the middle is kept, since forces push unlinked discs far away.
    order = np.argsort(np.linalg.norm(centers, axis=1), kind="stable")
    distances = np.empty(len(radii))
    distances[order] = _EXTENT * np.sqrt(np.cumsum(radii[order] ** 2) - radii[order] ** 2 / 2)
    centers = convert_from_polar(distances, np.arctan2(centers[:, 1], centers[:, 0])) * (1.25 if is_wide else 1, 1)
    min_distances = _SPACING * (radii[:, None] + radii) * (1 - np.eye(len(radii)))
    mobility = radii**2 / (radii[:, None] ** 2 + radii**2)  # the smaller disc of a pair moves further
    for step in range(_N_RELAXATION_STEPS):
        if not is_wide and step < _N_RELAXATION_STEPS // 2:  # a round boundary leaves no gap to the rings
            lengths = np.linalg.norm(centers, axis=1).clip(min=1e-9)
            centers *= np.minimum((_EXTENT * np.sqrt((radii**2).sum()) - radii) / lengths, 1)[:, None]
        offsets = centers[:, None] - centers
        ratios = min_distances / np.linalg.norm(offsets, axis=2).clip(min=1e-9)
        centers += 0.7 * np.einsum("ijk,ij->ik", offsets, mobility * (ratios - 1).clip(min=0))
    centers *= max((min_distances / np.linalg.norm(centers[:, None] - centers, axis=2).clip(min=1e-9)).max(), 1)
    return centers


def _place_in_rings(discs: Discs, start: int, links: IntArray) -> None:
    """Place the discs from index ``start`` in concentric rings, each toward its most strongly linked larger disc."""
    _, centers, radii = discs
    anchors = np.full(len(radii), -1)
    to_larger = links[links[:, 1] < links[:, 0]][::-1]
    anchors[to_larger[:, 0]] = to_larger[:, 1]
    angles = np.arange(len(radii)) * GOLDEN_ANGLE % (2 * np.pi)
    angles[:start] = np.arctan2(centers[:start, 1], centers[:start, 0]) % (2 * np.pi)
    inner_radius = (np.linalg.norm(centers[:start], axis=1) + radii[:start]).max()
    while start < len(radii):
        half_width = _SPACING * radii[start]
        ring_radius = inner_radius + half_width
        stop = min(start + int(np.pi / np.arcsin(half_width / ring_radius)), len(radii))
        ring = np.arange(start, stop)
        ring = ring[np.argsort(np.where(anchors[ring] >= 0, angles[anchors[ring]], angles[ring]), kind="stable")]
        angles[ring] = np.linspace(0, 2 * np.pi, len(ring), endpoint=False)
        centers[ring] = convert_from_polar(ring_radius, angles[ring])
        start, inner_radius = stop, ring_radius + half_width
