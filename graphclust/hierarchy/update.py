"""Update nested partitions after the data has changed.

The unit of work is a block: a coarsest community that no change touches, or a single node of a touched finest
community. A block moves only as a whole, and at the levels where it consists of whole communities it is frozen.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.contraction import compact_labels, compute_strengths, contract_graph, sum_by_label
from graphclust.hierarchy.changes import NEW, Changes
from graphclust.hierarchy.local_search import (
    FROZEN,
    NO_CAP,
    Nodes,
    label_connected_parts,
    optimize_partition,
    select_edges,
)
from graphclust.hierarchy.splitting import RESOLUTION, compute_parent_penalties, pack_singletons

# A node leaves its community only for a gain of this share of its strength. The lowest cost is used that keeps the
# nodes with a new number within the budget; the highest still admits a merge or a split that the data clearly shows.
MOVE_COSTS = (0.001, 0.004, 0.008, 0.015, 0.025, 0.04, 0.07, 0.12, 0.2)
_MAX_RENUMBERED_SHARE = 0.09  # of the old nodes, at one level
_MAX_RENUMBERED_PER_CHANGE = 2  # old nodes for each node's worth of changed edges
# A community is searched for splits and merges with probability (its changed share / this value) ** 2, so that a small
# change costs little.
_CERTAIN_REVIEW_SHARE = 0.04
_HEAVY_CHANGE_SHARE = 0.2  # of a community's edges; beyond it, its merge or split is due to the data
_MIN_HEAVY_CHANGE = 3  # nodes' worth of changed edges; less is no evidence of a merge or split
_HEAVY_CHANGE_DISCOUNT = 0.1  # of the move costs in such a community
_SMALL_SHARE = 0.02  # of its parent's nodes; a smaller community has proportionally lower move costs


@dataclass(frozen=True, eq=False)
class Blocks:
    """The graph of blocks. Arrays have the shape (n_blocks,) unless noted."""

    node_blocks: IntArray  # (n_nodes,)
    adjacency: Adjacency
    sizes: IntArray
    strengths: FloatArray  # including the edges inside the block
    previous_levels: IntArray  # (n_levels, n_blocks), NEW for a new node
    n_touched_levels: IntArray  # from this level on, the block is frozen
    is_touched: BoolArray
    changed_shares: FloatArray

    @cached_property
    def old_sizes(self) -> IntArray:
        """The number of previous nodes."""
        return self.sizes * (self.previous_levels[0] != NEW)

    @property
    def max_budget(self) -> float:
        """The budget after a large change."""
        return _MAX_RENUMBERED_SHARE * int(self.old_sizes.sum())

    @cached_property
    def budget(self) -> float:
        """The number of old nodes that may get a new number at one level without strong evidence."""
        return min(self.max_budget, _MAX_RENUMBERED_PER_CHANGE * float(self.changed_shares.sum()))

    @cached_property
    def internal_strengths(self) -> FloatArray:
        """The strength of the edges inside the block."""
        return (self.strengths - compute_strengths(self.adjacency)).clip(0)

    def get_initial_labels(self, level: int, parents: IntArray) -> IntArray:
        """Return the previous communities divided by ``parents``, with each new node and each frozen block alone."""
        labels = self.previous_levels[level]
        is_alone = (labels == NEW) | (self.n_touched_levels <= level)
        return pd.factorize(np.where(is_alone, -1 - np.arange(len(labels)), labels.astype(np.int64) << 32 | parents))[0]

    def compute_changed_shares(self, labels: IntArray) -> FloatArray:
        """Return the mean changed share of the nodes in each block's community."""
        return (sum_by_label(labels, self.changed_shares) / np.bincount(labels, self.sizes).clip(1))[labels]

    def mask_heavy_changes(self, labels: IntArray) -> BoolArray:
        """Return whether the old nodes of each block's community changed enough for it to have merged or split."""
        changes = sum_by_label(labels, self.changed_shares * (self.old_sizes > 0))
        return (changes >= np.maximum(_HEAVY_CHANGE_SHARE * np.bincount(labels, self.sizes), _MIN_HEAVY_CHANGE))[labels]

    def count_renumbered(self, level: int, labels: IntArray) -> int:
        """Count the old nodes outside the largest overlap of their previous community or of their new one."""
        previous, labels, sizes = _sum_pairs(self.previous_levels[level] + 1, labels, self.old_sizes)
        is_kept = _find_heaviest(previous, labels, sizes)[previous] == labels
        is_kept &= _find_heaviest(labels, previous, sizes)[labels] == previous
        return int(sizes[~is_kept].sum())

    def expand_labels(self, level: int, labels: IntArray, changes: Changes) -> IntArray:
        """Return the labels (n_nodes,) of the nodes, in which frozen blocks have their previous communities."""
        is_frozen = (self.n_touched_levels <= level)[self.node_blocks]
        return np.where(is_frozen, changes.levels[level] + labels.max() + 1, labels[self.node_blocks])


def build_blocks(adjacency: Adjacency, changes: Changes) -> Blocks:
    """Contract the untouched communities of the similarity graph ``adjacency``."""
    is_touched, nodes = changes.is_changed.copy(), np.arange(len(changes.is_new))
    is_touched[adjacency.indices[np.repeat(changes.is_new, np.diff(adjacency.indptr))]] = True  # neighbors by features
    depths, n_levels = changes.count_touched_levels(is_touched), len(changes.levels)
    frozen_labels = changes.levels[depths.clip(max=n_levels - 1), nodes]
    node_blocks = pd.factorize(np.where(depths == n_levels, -1 - nodes, frozen_labels * n_levels + depths))[0]
    members = np.empty(node_blocks.max() + 1, np.int64)
    members[node_blocks] = nodes
    return Blocks(
        node_blocks,
        contract_graph(adjacency, node_blocks),
        np.bincount(node_blocks),
        sum_by_label(node_blocks, compute_strengths(adjacency)),
        changes.levels[:, members],
        depths[members],
        is_touched[members],
        sum_by_label(node_blocks, changes.changed_shares),
    )


def find_plurality(groups: IntArray, values: IntArray, weights: IntArray) -> IntArray:
    """Return the non-negative value with the most weight in each of ``groups``, or -1 for a group without weight."""
    return _find_heaviest(*_sum_pairs(groups, values, weights))


def _sum_pairs(groups: IntArray, values: IntArray, weights: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Return the distinct pairs of a group and a value, and the total weight of each."""
    cells, codes = pd.factorize(groups.astype(np.int64) << 32 | values)
    return codes >> 32, codes & 0xFFFFFFFF, np.bincount(cells, weights).astype(np.int64)


def _find_heaviest(groups: IntArray, values: IntArray, totals: IntArray) -> IntArray:
    """Return ``find_plurality`` of distinct pairs."""
    best = np.full(groups.max() + 1, -1)
    np.maximum.at(best, groups[totals > 0], (totals << 32 | values)[totals > 0])
    return np.where(best < 0, -1, best & 0xFFFFFFFF)


def estimate_penalty(blocks: Blocks, labels: IntArray) -> float:
    """Return the modularity penalty that the planted-partition model fits to ``labels`` (Newman, 2016)."""
    internal = select_edges(blocks.adjacency, labels, np.ones(len(labels), bool)).weights.sum()
    total = blocks.strengths.sum() or 1
    observed = np.clip((internal + blocks.internal_strengths.sum()) / total, 1e-3, 1 - 1e-3)
    expected = np.clip(((sum_by_label(labels, blocks.strengths) / total) ** 2).sum(), 1e-9, observed * (1 - 1e-3))
    inside, outside = observed / expected, (1 - observed) / (1 - expected)
    return (inside - outside) / np.log(inside / outside) / total


@dataclass(frozen=True, eq=False)
class LevelUpdate:
    """The update of one level within its already updated ``parents``."""

    blocks: Blocks
    adjacency: Adjacency  # the edges within a parent
    level: int
    parents: IntArray
    max_size: int
    rng: np.random.Generator

    def update_labels(self) -> IntArray:
        """Return the new community of each block."""
        blocks = self.blocks
        initial_labels = blocks.get_initial_labels(self.level, self.parents)
        is_reviewed = blocks.compute_changed_shares(initial_labels) >= (
            _CERTAIN_REVIEW_SHARE * np.sqrt(1 - self.rng.random(len(initial_labels)))[initial_labels]
        )
        n_forced = blocks.count_renumbered(self.level, initial_labels)
        budget = min(n_forced + blocks.budget, blocks.max_budget)
        for move_cost in MOVE_COSTS if blocks.budget else MOVE_COSTS[-1:]:
            labels = self._optimize(initial_labels, move_cost, is_reviewed)
            if blocks.count_renumbered(self.level, labels) <= budget:
                break
        return labels

    def _optimize(self, labels: IntArray, move_cost: float, is_reviewed: BoolArray) -> IntArray:
        blocks, adjacency, max_size = self.blocks, self.adjacency, self.max_size
        is_last = max_size != NO_CAP and self.level == len(blocks.previous_levels) - 1
        is_active, is_old = blocks.n_touched_levels > self.level, blocks.old_sizes > 0
        is_whole = is_active & (self._get_sizes(self.parents) <= max_size) & (max_size != NO_CAP) & (self.level > 0)
        is_active &= ~is_whole
        groups = np.where(is_active, self.parents, FROZEN).astype(int)
        penalties = np.full(len(labels), 1 / (blocks.strengths.sum() or 1))
        nodes = Nodes(blocks.strengths, penalties, blocks.sizes, move_cost * blocks.strengths * is_old, groups)
        if not is_last:
            is_divisible = (self._get_sizes(labels) > max_size) | (max_size == NO_CAP) | (self.level == 0)
            # A small community is seldom touched again, so it must not miss this opportunity to merge.
            discounts = np.minimum(self._get_sizes(labels) / (_SMALL_SHARE * self._get_sizes(self.parents)), 1)
            discounts[blocks.mask_heavy_changes(labels)] *= _HEAVY_CHANGE_DISCOUNT
            labels = optimize_partition(
                adjacency,
                self._fit_objective(nodes._replace(move_costs=nodes.move_costs * discounts), labels),
                labels,
                self.rng,
                is_queued=blocks.is_touched | is_reviewed,
                is_refined=is_reviewed & is_divisible,
                is_merged=is_reviewed | (discounts < 1),
            )
        if max_size != NO_CAP and (self.level or is_last):
            is_leaf = is_active & (self._get_sizes(labels) <= max_size)
            nodes = nodes._replace(groups=np.where(is_leaf, groups, FROZEN))
            is_queued, is_refined = blocks.is_touched & is_leaf, is_reviewed & is_leaf
            labels = optimize_partition(
                adjacency, nodes, labels, self.rng, is_queued=is_queued, is_refined=is_refined, max_size=max_size
            )
        parts = label_connected_parts(adjacency, labels)
        if is_last:  # a community without internal edges was packed, and stays so
            is_packed = np.bincount(labels, parts != np.arange(len(parts)))[labels] == 0
            members = np.empty(len(labels), np.int32)
            members[labels] = np.arange(len(labels))
            parts = pack_singletons(adjacency, np.where(is_packed, members[labels], parts), is_active, max_size)
        return compact_labels(np.where(is_whole, self.parents + len(parts), parts))

    def _fit_objective(
        self,
        nodes: Nodes,
        labels: IntArray,
    ) -> Nodes:
        """Return the objective under which this level was built, or else the one that fits it."""
        if self.max_size == NO_CAP:
            return nodes._replace(penalties=np.full(len(labels), estimate_penalty(self.blocks, labels)))
        if self.level == 0:
            return nodes
        strengths = compute_strengths(self.adjacency) + self.blocks.internal_strengths
        return nodes._replace(
            strengths=strengths, penalties=RESOLUTION * compute_parent_penalties(strengths, self.parents)
        )

    def _get_sizes(self, labels: IntArray) -> FloatArray:
        return np.bincount(labels, self.blocks.sizes)[labels]


def update_finer_levels(
    blocks: Blocks, parents: IntArray, first_level: int, max_size: int, rng: np.random.Generator
) -> list[IntArray]:
    """Return the labels (n_blocks,) of each level from ``first_level`` on, given those of the level above it."""
    levels, adjacency = [parents], blocks.adjacency
    for level in range(first_level, len(blocks.previous_levels)):
        adjacency = select_edges(adjacency, levels[-1], blocks.n_touched_levels >= level) if level else adjacency
        levels.append(LevelUpdate(blocks, adjacency, level, levels[-1], max_size, rng).update_labels())
    return levels[1:]
