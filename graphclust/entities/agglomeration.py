"""Constrained agglomerative clustering of a sparse graph, which records the features of every merge."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, Index, IntArray
from graphclust.entities.exclusions import Exclusions, TagLists, build_tag_lists, try_merge_tags
from graphclust.graph.components import find_root, label_components
from graphclust.graph.edge_list import take_rows
from graphclust.graph.edge_shards import collect_edges, count_edges, label_shard_components
from graphclust.graph.grouping import group_by_label
from graphclust.runtime.jit import inline_kernel, kernel, nonallocating_kernel
from graphclust.runtime.memory import require_memory
from graphclust.runtime.parallel import raise_if_cancelled
from graphclust.runtime.shards import Shards

# linkage = mean probability of the scored pairs * (scored pairs / all pairs) ** _DENSITY_EXPONENT. An exponent of 1
# would take unscored pairs for non-matches, although blocking omits most pairs of a large entity.
_DENSITY_EXPONENT = 0.35
_MIN_MEAN_PROBABILITY = 0.08  # of the scored pairs of a merge; most pairs of a typical graph are below it
_MIN_LINKAGE = 0.01  # weaker merges have a negligible probability
_ORDER_TOLERANCE = 0.98  # a merge may precede one that is this much better, which avoids reordering near-ties
_MAX_RESCAN_LENGTH, _RESCAN_DELAY = 1024, 0.9  # a longer list is scanned only when the linkage has fallen this much
_STEPS_PER_CALL = 1 << 16  # keeps each call short, so that Ctrl-C is answered
_N_SHARED_FEATURES, _N_CLUSTER_FEATURES = 10, 9
_BYTES_PER_CANDIDATE = 150  # two entries, and the copies of the pair while it is sorted

# Totals over the scored pairs between two clusters, in a linked list for each cluster. `source` and `target` are the
# records on either side that all of those pairs contain, or -1.
_ENTRY = np.dtype(
    [(name, np.int32) for name in ("neighbor", "next", "best_pair", "source", "target")]
    + [(name, np.float32) for name in ("n_pairs", "probability_sum", "score_sum")]
)
_CLUSTER = np.dtype(
    [(name, np.int32) for name in ("first_entry", "last_entry", "n_entries", "size", "slot")]
    + [(name, np.float32) for name in ("n_pairs", "probability_sum", "score_sum", "last_linkage", "best_score_sum")]
    + [(name, np.float32) for name in ("n_external_pairs", "external_probability_sum", "second_linkage")]
)


class Merges(NamedTuple):
    """The merges of a dendrogram, in order."""

    pairs: IntArray  # (n_merges,) the index of the most probable candidate pair between the two clusters
    n_links: IntArray  # (n_merges,) the number of scored pairs between them
    has_cut_record: BoolArray  # (n_merges,) whether one record is in all of those pairs
    sizes: IntArray  # (n_merges, 2) the smaller and the larger cluster size
    features: FloatArray  # (n_merges, n_features)


class _State(NamedTuple):
    parent: IntArray  # (n_records,) union-find forest
    clusters: np.ndarray  # (n_records,) of _CLUSTER, valid at the roots
    entries: np.ndarray  # (2 * n_pairs,) of _ENTRY
    probabilities: FloatArray  # (n_pairs,)
    scores: FloatArray  # (n_pairs,)
    tag_lists: TagLists


class JudgedPairs(NamedTuple):
    """``Pairs`` with the match probability (n_pairs,) that their neighborhoods give them."""

    source: IntArray
    target: IntArray
    scores: FloatArray
    is_trusted: BoolArray
    is_in_triangle: BoolArray
    probabilities: FloatArray


class MergeCandidates(NamedTuple):
    """The pairs that can affect a merge."""

    pairs: JudgedPairs
    components: IntArray  # (n_records,) under the probable pairs; no merge joins two of them
    degrees: IntArray  # (n_records,) under all pairs


def select_candidates(shards: Shards[JudgedPairs], degrees: IntArray) -> MergeCandidates:
    """Collect the probable pairs, and the pairs in a triangle within one component of those.

    Another pair says nothing about a merge. ``degrees`` (n_records,) counts the pairs of each record in ``shards``.

    Raises
    ------
    LimitError
        If this process has too little memory to agglomerate the candidates.
    """
    probable = shards.map(lambda pairs: take_rows(pairs, pairs.probabilities >= _MIN_MEAN_PROBABILITY))
    components = label_shard_components(probable, len(degrees))
    candidates = collect_candidates(shards.map(_select_shard_candidates, components=components))
    return MergeCandidates(candidates, components, degrees)


def collect_candidates[T: tuple[Any, ...]](shards: Shards[T]) -> T:
    """Return ``collect_edges(shards)``, or raise a LimitError if merging along these pairs would not fit in memory."""
    shards = shards.persist()
    n_pairs, advice = count_edges(shards), "Drop the lowest scores, or set threshold= to ignore them in merges."
    require_memory(_BYTES_PER_CANDIDATE * n_pairs, f"Merging records along {n_pairs:,} plausible pairs", advice)
    return collect_edges(shards)


def _select_shard_candidates(pairs: JudgedPairs, components: IntArray) -> JudgedPairs:
    is_informative = (pairs.probabilities >= _MIN_MEAN_PROBABILITY) | pairs.is_in_triangle
    return take_rows(pairs, is_informative & (components[pairs.source] == components[pairs.target]))


def agglomerate_records(candidates: MergeCandidates, exclusions: Exclusions) -> Merges:
    """Merge the clusters with the highest linkage until none is left, skipping merges that ``exclusions`` forbid.

    Parameters
    ----------
    candidates : MergeCandidates
    exclusions : Exclusions

    Returns
    -------
    Merges
    """
    scored, components, degrees = candidates
    n_records, is_likely = len(degrees), scored.probabilities > 0.5
    # Components are independent. Their records, and those of a likely entity, are made adjacent in memory.
    likely_entities = label_components(n_records, scored.source[is_likely], scored.target[is_likely])
    order = group_by_label(likely_entities, n_records).members
    members, component_indptr = group_by_label(components[order], int(components.max()) + 1)
    order, ranks = order[members], np.empty(n_records, np.int32)
    ranks[order] = np.arange(n_records)
    kept = group_by_label(ranks[scored.source], n_records).members
    source, target = ranks[scored.source[kept]], ranks[scored.target[kept]]
    clusters, entries = np.zeros(n_records, _CLUSTER), np.empty(2 * len(kept), _ENTRY)
    clusters["size"], clusters["slot"], clusters["first_entry"] = 1, -1, -1
    tag_lists = build_tag_lists(n_records, Exclusions(ranks[exclusions.records].astype(np.int64), exclusions.tags))
    clusters["n_external_pairs"] = degrees[order]
    parent = np.arange(n_records, dtype=np.int32)
    state = _State(parent, clusters, entries, scored.probabilities[kept], scored.scores[kept], tag_lists)
    features = np.empty((n_records, _N_SHARED_FEATURES + 2 * _N_CLUSTER_FEATURES), np.float32)
    pairs, n_links = np.empty((2, n_records), np.int32)
    merges = Merges(pairs, n_links, np.empty(n_records, bool), np.empty((n_records, 2), np.int32), features)
    _fill_entries(source, target, np.bincount(np.append(source, target), minlength=n_records).cumsum(), state)
    n_merges = 0
    for n_merges in _iter_merge_counts(state, component_indptr, merges):  # noqa: B007
        raise_if_cancelled()
    merges = Merges._make(array[:n_merges] for array in merges)
    return merges._replace(pairs=kept[merges.pairs])


@nonallocating_kernel
def _fill_entries(source: IntArray, target: IntArray, list_ends: IntArray, state: _State) -> None:
    """Give each record a list with one entry for each of its pairs, contiguous in memory. O(n_pairs)."""
    for pair in range(len(source)):
        for record, neighbor in ((source[pair], target[pair]), (target[pair], source[pair])):
            cluster = state.clusters[record]
            index = list_ends[record] - 1 - cluster.n_entries
            entry = state.entries[index]
            entry.neighbor, entry.next, entry.best_pair, entry.n_pairs = neighbor, cluster.first_entry, pair, 1
            entry.source, entry.target = record, neighbor
            entry.probability_sum, entry.score_sum = state.probabilities[pair], state.scores[pair]
            cluster.first_entry, cluster.n_entries = index, cluster.n_entries + 1
            cluster.best_score_sum = max(cluster.best_score_sum, state.scores[pair])


@kernel
def _iter_merge_counts(state: _State, component_indptr: IntArray, merges: Merges):  # type: ignore[no-untyped-def]  # noqa: ANN202
    """Fill ``merges``, and yield their number at intervals and at the end. About O(n_pairs log(cluster size)).

    The heap holds each cluster's best linkage as last seen, and a popped cluster is scanned again before it merges.
    """
    parent, clusters, entries = state.parent, state.clusters, state.entries
    heap = [(0.0, np.int64(0))][:0]
    n_merges = n_steps = component = 0
    while heap or component < len(component_indptr) - 1:
        if not heap:
            for record in range(component_indptr[component], component_indptr[component + 1]):
                heap.append((-_scan_entries(state, np.int64(record))[1], np.int64(record)))
            heapq.heapify(heap)
            component += 1
        root = heapq.heappop(heap)[1]
        while parent[root] == root:
            n_steps += 1
            if n_steps % _STEPS_PER_CALL == 0:
                yield n_merges
            index, linkage = _scan_entries(state, root)
            if linkage < _MIN_LINKAGE:
                break
            if heap and linkage < -heap[0][0] * _ORDER_TOLERANCE:
                heapq.heappush(heap, (-linkage, root))
                break
            other_root = np.int64(entries[index].neighbor)
            if not try_merge_tags(state.tag_lists, root, other_root):
                entries[index].probability_sum = -np.inf  # which every later sum inherits
                continue
            if clusters[other_root].n_entries <= _MAX_RESCAN_LENGTH:
                _scan_entries(state, other_root)
            _record_merge(state, root, index, linkage, merges, n_merges)
            _merge_clusters(state, root, index, linkage)
            n_merges += 1
            if clusters[root].n_entries > _MAX_RESCAN_LENGTH:
                heapq.heappush(heap, (-linkage * _RESCAN_DELAY, root))
                break
    yield n_merges


@nonallocating_kernel
def _scan_entries(state: _State, root: Index) -> tuple[int, float]:
    """Combine a cluster's entries by neighboring cluster, and return the best entry and its linkage. O(entries)."""
    parent, clusters, entries, probabilities = state.parent, state.clusters, state.entries, state.probabilities
    cluster = clusters[root]
    index = cluster.first_entry
    cluster.first_entry, cluster.last_entry, cluster.n_entries = -1, -1, 0
    while index >= 0:
        entry = entries[index]
        next_index, neighbor = entry.next, find_root(parent, entry.neighbor)
        if clusters[neighbor].slot >= 0:
            total = entries[clusters[neighbor].slot]
            total.n_pairs += entry.n_pairs
            total.probability_sum += entry.probability_sum
            total.score_sum += entry.score_sum
            total.source = total.source if total.source == entry.source else -1
            total.target = total.target if total.target == entry.target else -1
            if probabilities[entry.best_pair] > probabilities[total.best_pair]:
                total.best_pair = entry.best_pair
        elif neighbor != root:
            clusters[neighbor].slot, entry.neighbor, entry.next = index, neighbor, -1
            if cluster.last_entry < 0:
                cluster.first_entry = index
            else:
                entries[cluster.last_entry].next = index
            cluster.last_entry, cluster.n_entries = index, cluster.n_entries + 1
        index = next_index
    index, best_index, best_linkage, second_linkage = cluster.first_entry, -1, 0.0, 0.0
    cluster.external_probability_sum = 0
    while index >= 0:
        entry = entries[index]
        other = clusters[entry.neighbor]
        other.slot = -1
        cluster.external_probability_sum += max(entry.probability_sum, 0)
        linkage = float(entry.probability_sum) / entry.n_pairs
        if linkage > max(second_linkage, _MIN_MEAN_PROBABILITY):  # the density can only lower it
            linkage *= (entry.n_pairs / (float(cluster.size) * other.size)) ** _DENSITY_EXPONENT
            second_linkage = max(second_linkage, min(linkage, best_linkage))
            if linkage > best_linkage:
                best_index, best_linkage = index, linkage
        index = entry.next
    cluster.second_linkage = second_linkage
    return best_index, best_linkage


@nonallocating_kernel
def _record_merge(state: _State, root: Index, index: int, linkage: float, merges: Merges, merge: int) -> None:
    """Write the features of the merge of ``root`` along entry ``index``: the link, the smaller and larger cluster."""
    entry = state.entries[index]
    small, large = state.clusters[root], state.clusters[entry.neighbor]
    if (small.size, small.best_score_sum) > (large.size, large.best_score_sum):
        small, large = large, small
    merges.pairs[merge], merges.n_links[merge] = entry.best_pair, entry.n_pairs
    merges.has_cut_record[merge] = max(entry.source, entry.target) >= 0
    merges.sizes[merge, 0], merges.sizes[merge, 1] = small.size, large.size
    density = entry.n_pairs / (float(small.size) * large.size)
    mean_probability, mean_score = entry.probability_sum / entry.n_pairs, entry.score_sum / entry.n_pairs
    row = merges.features[merge]
    row[0], row[1], row[2] = np.log(entry.n_pairs), np.log(density), density
    row[3], row[4] = _compute_log_odds(mean_probability), _compute_log_odds(state.probabilities[entry.best_pair])
    row[5], row[6] = mean_score, state.scores[entry.best_pair]
    row[7], row[8], row[9] = np.log(linkage), mean_probability, linkage
    for side in range(2):
        cluster, column = large if side else small, _N_SHARED_FEATURES + side * _N_CLUSTER_FEATURES
        size, is_single = float(cluster.size), cluster.size == 1
        row[column] = np.log(size)
        row[column + 1] = 0 if is_single else cluster.score_sum / cluster.n_pairs - mean_score
        row[column + 2] = 1 if is_single else cluster.probability_sum / cluster.n_pairs
        row[column + 3] = 1 if is_single else cluster.n_pairs / (size * (size - 1) / 2)
        row[column + 4] = entry.probability_sum / max(cluster.external_probability_sum, entry.probability_sum)
        row[column + 5] = np.log(entry.n_pairs / max(cluster.n_external_pairs, entry.n_pairs))
        row[column + 6] = 1 if is_single else cluster.last_linkage
        row[column + 7] = min(cluster.second_linkage / linkage, 2)
        row[column + 8] = cluster.best_score_sum / size - mean_score


@inline_kernel
def _compute_log_odds(probability: float) -> float:
    return np.log((probability + 0.003) / (1.003 - probability))


@nonallocating_kernel
def _merge_clusters(state: _State, root: Index, index: int, linkage: float) -> None:
    """Add the neighbor of entry ``index`` to the cluster ``root``. O(1)."""
    entry = state.entries[index]
    cluster, other = state.clusters[root], state.clusters[entry.neighbor]
    state.parent[entry.neighbor] = root
    state.entries[cluster.last_entry].next, cluster.last_entry = other.first_entry, other.last_entry
    cluster.n_entries += other.n_entries
    cluster.size += other.size
    cluster.best_score_sum += other.best_score_sum
    cluster.n_pairs += other.n_pairs + entry.n_pairs
    cluster.probability_sum += other.probability_sum + entry.probability_sum
    cluster.score_sum += other.score_sum + entry.score_sum
    cluster.n_external_pairs += other.n_external_pairs - 2 * entry.n_pairs
    cluster.external_probability_sum += other.external_probability_sum - 2 * entry.probability_sum
    cluster.last_linkage = linkage
