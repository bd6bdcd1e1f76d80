"""An order of the nodes in which neighbors are near, so that the stages find them in the processor's cache."""

import numpy as np

from graphclust.community.leiden import move_nodes
from graphclust.core.typing import IntArray
from graphclust.forest.clustering.network import Network
from graphclust.graph.grouping import group_by_label

MIN_ORDERED_NODES = 1 << 17  # a smaller network gains less than the ordering costs

_MIN_GROUPS, _MAX_LEVEL_RATIO = 1000, 0.8  # coarser levels, and those that merge few nodes, add little locality


def order_by_community(network: Network, rng: np.random.Generator) -> IntArray:
    """Return the nodes (n_nodes,) so that each community of a rough Louvain hierarchy is a range."""
    resolution, singletons = network.n_nodes**0.5 / 8, np.arange(network.n_nodes, dtype=np.int32)
    labels = move_nodes(network.adjacency, network.volumes, resolution, singletons, rng, 2.0)
    if _MIN_GROUPS < (n_groups := int(labels.max()) + 1) < _MAX_LEVEL_RATIO * network.n_nodes:
        labels = np.argsort(order_by_community(network.contract(labels), rng))[labels]
    return group_by_label(labels, n_groups).members
