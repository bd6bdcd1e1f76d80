"""Group membership lists, from which a block is sampled in time independent of the units outside it."""

import numpy as np

from graphclust.core.typing import BoolArray, IntArray
from graphclust.graph.grouping import group_by_label


def _split_by_label(labels: IntArray, n_groups: int, order: IntArray) -> list[IntArray]:
    """Split ``order`` into one array per group, preserving the order."""
    members, indptr = group_by_label(labels[order], n_groups)
    return np.split(order[members], indptr[1:-1])


class GroupMembership:
    """Indices of the free and the preassigned units of each group.

    Free units are approximately sorted along ``order``. Threads may work on disjoint sets of groups.
    """

    def __init__(self, labels: IntArray, n_groups: int, is_free: BoolArray, order: IntArray) -> None:
        self.free = _split_by_label(labels, n_groups, order[is_free[order]])
        self.assigned = _split_by_label(labels, n_groups, np.flatnonzero(~is_free))
        self.rank = np.empty_like(order)
        self.rank[order] = np.arange(len(order))

    def get_members(self, group: int) -> IntArray:
        """Return all units of ``group``."""
        return np.concatenate([self.free[group], self.assigned[group]])

    def sample_units(
        self, groups: IntArray, n_units: int, rng: np.random.Generator, *, nearby: bool
    ) -> tuple[IntArray, list[IntArray]]:
        """Return about ``n_units`` sorted free units, and their indices in each group's list.

        They are random, or with ``nearby`` from one contiguous range of the order.
        """
        per_group, start = max(2, 2 * n_units // len(groups)), rng.random()
        if sum(min(len(self.free[group]), per_group) for group in groups) > 1.5 * n_units:
            per_group = max(2, n_units // len(groups))
        slots = []
        for size in (len(self.free[group]) for group in groups):
            if size <= per_group:
                slots.append(np.arange(size))
            else:
                group_slots = (
                    (int(start * size) + np.arange(per_group)) % size if nearby else rng.choice(size, per_group, False)
                )
                slots.append(np.sort(group_slots))
        return np.sort(
            np.concatenate([self.free[group][group_slots] for group, group_slots in zip(groups, slots, strict=True)])
        ), slots

    def replace_units(self, groups: IntArray, slots: list[IntArray], units: IntArray, block_labels: IntArray) -> None:
        """Write ``units``, whose groups are now ``groups[block_labels]``, back to the sampled ``slots``."""
        incoming = _split_by_label(block_labels, len(groups), np.argsort(self.rank[units]))
        for group, group_slots, group_incoming in zip(groups, slots, incoming, strict=True):
            if len(group_slots) == len(group_incoming):
                self.free[group][group_slots] = units[group_incoming]
            else:
                merged = np.concatenate([np.delete(self.free[group], group_slots), units[group_incoming]])
                self.free[group] = merged[np.argsort(self.rank[merged], kind="stable")]
