"""Several draws of Wilson's algorithm on one thread, interleaved so that their cache misses overlap."""

import numpy as np

from graphclust.core.typing import Array, BoolArray, IntArray
from graphclust.forest.sampling.wilson import STEPS_PER_CALL, AliasTables, is_tie, pick_slot, unpack_node
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import raise_if_cancelled
from graphclust.runtime.random_streams import draw_bits, draw_uniform

_PARENT, _ROOT = range(2)
_WALK_START, _PREVIOUS, _CURRENT = range(3)  # the columns of a walk's cursor


def draw_interleaved(tables: AliasTables, rng_states: Array, max_steps: int) -> tuple[IntArray, IntArray, BoolArray]:
    """Draw one forest per row of ``rng_states`` (n_draws, 1). Each depends only on its own row.

    Returns the parents and the roots (n_draws, n_nodes), and the mask of draws completed within ``max_steps``.
    """
    n_active, n_nodes = len(rng_states), len(tables.indptr) - 1
    forests, cursors = np.full((n_active, n_nodes + 1, 2), -1, np.int32), np.zeros((n_active, 3), np.int64)
    forests[:, n_nodes, _ROOT] = n_nodes
    remaining_steps = max_steps + 1
    active_walks = np.arange(n_active)
    pending_slots = np.empty((n_active, 2), np.uint64)
    while remaining_steps and n_active:
        n_steps = min(remaining_steps, 1 + STEPS_PER_CALL // n_active)
        raise_if_cancelled()
        n_active = _advance_walks(tables, rng_states, forests, cursors, pending_slots, active_walks[:n_active], n_steps)
        remaining_steps = remaining_steps - n_steps
    return forests[:, :n_nodes, _PARENT], forests[:, :n_nodes, _ROOT], cursors[:, _WALK_START] == n_nodes


@kernel
def _advance_walks(
    tables: AliasTables,
    rng_states: Array,
    forests: IntArray,
    cursors: IntArray,
    pending_slots: Array,
    active_walks: IntArray,
    n_steps: int,
) -> int:
    """Advance ``active_walks`` round-robin. Move the incomplete ones to the front and return their number.

    Each half of a step prefetches what the other half reads. O(n_steps * len(active_walks)).
    """
    indptr, slots, remainder, node_bits = tables
    n_active, n_nodes = len(active_walks), forests.shape[1] - 1
    for _ in range(n_steps):
        index = 0
        while index < n_active:
            walk = np.uint64(active_walks[np.uint64(index)])
            node = cursors[walk, _CURRENT]
            root = forests[walk, np.uint64(node), _ROOT]
            if root >= 0:  # the walk has hit the forest: add its path and find the next unvisited node
                if node == n_nodes:
                    root = cursors[walk, _PREVIOUS]
                    forests[walk, root, _PARENT], forests[walk, root, _ROOT] = -1, root
                node = cursors[walk, _WALK_START]
                while forests[walk, np.uint64(node), _ROOT] < 0:
                    forests[walk, np.uint64(node), _ROOT] = root
                    node = forests[walk, np.uint64(node), _PARENT]
                node = cursors[walk, _WALK_START] + 1
                while node < n_nodes and forests[walk, np.uint64(node), _ROOT] >= 0:
                    node += 1
                cursors[walk, _WALK_START] = node
                if node == n_nodes:
                    n_active -= 1
                    active_walks[index] = active_walks[n_active]
                    continue
            slot, bits = pick_slot(indptr, node, draw_bits(rng_states[walk]))
            cursors[walk, _PREVIOUS], pending_slots[walk, 0], pending_slots[walk, 1] = node, slot, bits
            prefetch(slots, slot)
            index += 1
        if n_active == 0:
            break
        for index in range(n_active):
            walk = np.uint64(active_walks[index])
            slot, bits = pending_slots[walk, 0], pending_slots[walk, 1]
            is_primary = bits < slots[slot]
            if is_tie(slots[slot], bits, node_bits):
                is_primary = draw_uniform(rng_states[walk]) < remainder[slot]
            node = unpack_node(slots[slot], is_primary, node_bits)
            forests[walk, np.uint64(cursors[walk, _PREVIOUS]), _PARENT] = cursors[walk, _CURRENT] = node
            prefetch(forests, 2 * (active_walks[index] * (n_nodes + 1) + node))
            prefetch(indptr, node)
    return n_active
