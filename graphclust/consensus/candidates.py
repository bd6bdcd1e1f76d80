"""Sample frequently co-clustered pairs without enumerating all pairs."""

import numpy as np

from graphclust.core.typing import Array, IntArray
from graphclust.partition.coclustering import Partitions
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_range
from graphclust.runtime.random_streams import mix_bits

MAX_SORT_DEPTH = 8  # runs per sort key: enough to make nearly identical rows adjacent
_BITS_PER_RUN = 4  # per run after the first: enough to distinguish the few labels within one cluster
_TARGET_N_PAIRS = 32_000  # small inputs get more sorts, up to this many pairs
_KEYS_PER_TASK = 1 << 15  # fewer do not amortize a task
_N_SORTS_RANGE = (6, 32)  # the minimum finds a cross-cluster pair for 98% of the items between two clusters


def sample_candidate_pairs(runs: Partitions, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return the endpoints (n_pairs,) of distinct pairs with high and medium frequency, for consensus edges."""
    n_sorts = int(np.clip(_TARGET_N_PAIRS // len(runs.labels), *_N_SORTS_RANGE))
    orders = sort_by_labels(runs, [1 if i % 3 else MAX_SORT_DEPTH for i in range(n_sorts)], rng)
    pairs = np.minimum(orders[:, 1:], orders[:, :-1], dtype=np.int64).ravel()
    pairs <<= 32
    pairs |= np.maximum(orders[:, 1:], orders[:, :-1]).ravel()
    pairs.sort()
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])[: len(pairs)]]
    second = pairs.astype(np.int32)
    pairs >>= 32
    return pairs.astype(np.int32), second


def sort_by_labels(runs: Partitions, depths: list[int], rng: np.random.Generator) -> IntArray:
    """Return orders (len(depths), n_items), each sorted by the labels in that many random runs, then randomly.

    At depth 1, adjacent items share a cluster in one run; at a greater depth, in many. Runs are chosen in proportion to
    their weight. O(len(depths) * n_items * log n_items).
    """
    n_items, index_bits = len(runs.labels), len(runs.labels).bit_length()
    shuffles = np.argsort(np.log(rng.exponential(size=(len(depths) + 1, len(runs.weights)))) - np.log(runs.weights))
    salts = rng.integers(2**64, size=(len(depths), MAX_SORT_DEPTH + 1), dtype=np.uint64)
    orders = np.empty((len(depths), n_items), np.int32)
    first_runs = np.resize(shuffles[-1], len(depths))

    def sort_chunk(bounds: tuple[int, int]) -> None:
        for i in range(*bounds):
            keys = _compute_sort_keys(
                runs.labels, np.append(first_runs[i], shuffles[i, : depths[i] - 1]), salts[i], index_bits
            )
            keys.sort()
            np.bitwise_and(keys, (1 << index_bits) - 1, orders[i], casting="unsafe")

    run_tasks(sort_chunk, split_range(len(depths), 1 + _KEYS_PER_TASK // n_items))
    return orders


@kernel
def _compute_sort_keys(labels: IntArray, columns: IntArray, salts: Array, index_bits: int) -> Array:
    """Return keys of the hashed labels in ``columns``, random bits and the row index. O(n_items * n_columns).

    Each hash is shifted further right than the previous one, so rows that agree in the first columns sort together.
    """
    keys, width = np.empty(len(labels), np.uint64), np.uint64(index_bits)
    for row in range(len(labels)):
        key, shift = np.uint64(0), 0
        for i in range(len(columns)):
            key ^= mix_bits(np.uint64(labels[row, columns[i]]) + salts[i]) >> np.uint64(shift)
            shift = min(max(shift, index_bits) + _BITS_PER_RUN, 63)
        key ^= mix_bits(np.uint64(row) + salts[-1]) >> np.uint64(shift)
        keys[row] = key >> width << width | np.uint64(row)
    return keys
