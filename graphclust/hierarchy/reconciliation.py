"""Update the level that the forest produced, which optimizes no objective that a local search could continue.

New nodes are placed locally. Once enough has changed, the forest runs again, and its differences are adopted if the
changes explain them, or if they raise modularity and the budget allows them.
"""

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.contraction import compact_labels, sum_by_label
from graphclust.hierarchy.local_search import FROZEN, Nodes, label_connected_parts, optimize_partition
from graphclust.hierarchy.update import (
    Blocks,
    estimate_penalty,
    find_plurality,
)
from graphclust.partition.label_matching import match_labels

_MOVE_COST = 0.4  # of its strength: an old node moves only if its edges have clearly shifted
_BUDGET_SHARE = 0.85  # the rest is left for the fragments that adoption disconnects
_MAX_FRAGMENT_SHARE = 0.2  # of its community; a smaller disconnected part joins a neighboring community


def place_blocks(
    blocks: Blocks, level: int, labels: IntArray, is_free: BoolArray, must_join: bool, rng: np.random.Generator
) -> IntArray:
    """Move the ``is_free`` blocks into communities, or into new ones unless they ``must_join`` a linked one."""
    penalties = np.full(len(labels), 0.0 if must_join else estimate_penalty(blocks, labels))
    move_costs = np.where(is_free, 0, np.where(blocks.changed_shares > 0, _MOVE_COST * blocks.strengths, np.inf))
    groups = np.where(blocks.n_touched_levels > level, 0, FROZEN)
    nodes = Nodes(blocks.strengths, penalties, blocks.sizes, move_costs, groups)
    labels = np.where(is_free, labels.max() + 1 + np.arange(len(labels)), labels)
    is_queued = is_free | (blocks.changed_shares > _MOVE_COST / 2)
    return optimize_partition(blocks.adjacency, nodes, labels, rng, is_queued=is_queued, is_refined=is_free)


def separate_fragments(blocks: Blocks, labels: IntArray) -> tuple[IntArray, BoolArray]:
    """Return the connected parts of the communities, and the blocks in parts that are small beside their community."""
    parts = label_connected_parts(blocks.adjacency, labels)
    part_sizes, sizes = (np.bincount(groups, blocks.sizes)[groups] for groups in (parts, labels))
    return compact_labels(parts), part_sizes < _MAX_FRAGMENT_SHARE * sizes


def adopt_differences(blocks: Blocks, level: int, labels: IntArray, fresh_labels: IntArray) -> IntArray:
    """Move blocks to their communities in ``fresh_labels`` (n_nodes,).

    A unit of change is adopted whole: the blocks that go from one community to another, or that form a new one.
    """
    targets = match_labels(fresh_labels, labels[blocks.node_blocks], int(labels.max()) + 1)
    targets = find_plurality(blocks.node_blocks, targets, np.ones_like(targets))
    is_frozen = blocks.n_touched_levels <= level
    is_moved = (targets != labels) & ~is_frozen & ~np.isin(targets, labels[is_frozen])
    units = pd.factorize(targets << 32 | np.where(targets > labels.max(), 0, labels))[0]
    costs = np.bincount(units, blocks.old_sizes * is_moved)
    is_heavy = blocks.mask_heavy_changes(blocks.previous_levels[level] + 1)
    is_adopted = 2 * np.bincount(units, blocks.old_sizes * (is_moved & is_heavy)) >= costs
    budget = _BUDGET_SHARE * blocks.max_budget - blocks.count_renumbered(level, labels) - costs[is_adopted].sum()
    gains = _compute_gains(blocks, labels, targets, np.where(is_moved, units, -1), len(costs))
    for unit in np.argsort(-gains / (costs + 1), kind="stable")[: np.count_nonzero(gains > 0)]:
        if not is_adopted[unit] and costs[unit] <= budget:
            is_adopted[unit], budget = True, budget - costs[unit]
    return compact_labels(np.where(is_moved & is_adopted[units], targets, labels))


def _compute_gains(blocks: Blocks, labels: IntArray, targets: IntArray, units: IntArray, n_units: int) -> FloatArray:
    """Estimate the modularity gain (n_units,) of moving each unit alone. Blocks that stay have the unit -1.

    Two runs of the forest differ by chance as well, and an update that followed those differences would degrade.
    """
    indptr, neighbors, weights = blocks.adjacency
    rows = np.repeat(np.arange(len(labels)), np.diff(indptr))
    is_together = units[rows] == units[neighbors]
    gained = np.where(is_together, 0.5, labels[neighbors] == targets[rows])
    lost = np.where(is_together, 0.5, 1) * (labels[neighbors] == labels[rows])
    volumes = sum_by_label(labels, blocks.strengths, int(targets.max()) + 1)
    unit_volumes = sum_by_label(units + 1, blocks.strengths)[units + 1]
    penalty = max(estimate_penalty(blocks, targets), 1 / float(volumes.sum() or 1))  # the fresh run's resolution, or 1
    expected = penalty * blocks.strengths * (volumes[targets] - volumes[labels] + unit_volumes)
    block_gains = sum_by_label(rows, weights * (gained - lost), len(labels)) - expected
    return sum_by_label(units + 1, block_gains, n_units + 1)[1:]


def update_coarser_levels(blocks: Blocks, level: int, labels: IntArray) -> list[IntArray]:
    """Return the levels up to ``level``: each community joins the previous parent of most of its nodes, if any."""
    levels = [labels]
    for previous in blocks.previous_levels[:level][::-1]:
        parents = find_plurality(levels[0], previous.clip(0), blocks.old_sizes)[levels[0]]
        levels.insert(0, np.where(parents < 0, previous.max() + 1 + levels[0], parents))
    return levels
