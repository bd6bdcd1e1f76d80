"""Align a previous result with the current data, and find the communities that the changes touch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.core.validation import format_values
from graphclust.hierarchy.digests import Digests, compute_digests
from graphclust.partition.result import Result

NEW = -1  # the previous label of a node that the previous result lacks


@dataclass(frozen=True, eq=False)
class Changes:
    """The differences between the data of ``previous`` and the current data, in the current node order."""

    previous: Result
    previous_indices: IntArray  # (n_nodes,), -1 for a new node
    is_changed: BoolArray  # (n_nodes,) whether the node is new, or its edges or features may differ
    changed_shares: FloatArray  # (n_nodes,) the share of its edges that is known to differ

    @cached_property
    def is_new(self) -> BoolArray:
        """Whether each node is absent from the previous result."""
        return self.previous_indices < 0

    @cached_property
    def levels(self) -> IntArray:
        """The previous labels (n_levels, n_nodes), and ``NEW`` for new nodes."""
        return np.where(self.is_new, NEW, self.previous.get_levels()[:, self.previous_indices])

    @cached_property
    def removed_levels(self) -> IntArray:
        """The labels (n_levels, n_removed) of the nodes that only the previous result has."""
        return np.delete(self.previous.get_levels(), self.previous_indices[~self.is_new], axis=1)

    @property
    def changed_share(self) -> float:
        """The mean share of a node's edges that differs, which is about twice the share of new nodes."""
        n_replaced = np.count_nonzero(self.is_new) + self.removed_levels.shape[1]
        return float(max(self.changed_shares.sum(), 2 * n_replaced)) / len(self.is_new)

    def count_touched_levels(self, is_touched: BoolArray) -> IntArray:
        """Return how many communities (n_nodes,) of each node, from the coarsest, have a touched or removed member."""
        counts = np.zeros(len(is_touched), np.int64)
        for labels, removed in zip(self.levels, self.removed_levels, strict=True):
            has_change = np.zeros(max(labels.max(), removed.max(initial=0)) + 2, bool)
            has_change[np.concatenate([labels[is_touched], removed, [NEW]])] = True
            counts += has_change[labels]
        return counts


def find_changes(previous: Result, digests: Digests) -> Changes:
    """Compare the data of ``digests`` with the data that ``previous`` clustered.

    Raises
    ------
    InputError
        If ``previous`` is no result, or has none of the keys of the data.
    """
    if not isinstance(previous, Result):
        raise InputError(
            f"previous must be a result, not {type(previous).__name__}. graphclust.load reads a saved one."
        )
    keys = digests.data.keys
    indices = previous.keys.find_indices(keys.values if isinstance(keys.values, range) else keys.as_list)
    if (indices < 0).all():
        raise InputError(
            f"previous shares no key with the data: its keys are {format_values(previous.nodes, 3)}, and those of the "
            f"data are {format_values(keys.as_list, 3)}. Give the nodes the same keys in both runs, or omit previous."
        )
    comparison = digests.compare_nodes(previous.details)
    if comparison is None and previous.data is not None:
        comparison = digests.compare_nodes(compute_digests(previous.data).to_details())
    return Changes(previous, indices, *(comparison or (np.ones(len(keys), bool), (indices < 0).astype(float))))
