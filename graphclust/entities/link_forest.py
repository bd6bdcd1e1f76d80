"""The constrained maximum spanning forest of links between records. Its upper part defines the entities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.entities.exclusions import Exclusions, build_tag_lists, try_merge_tags
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices

# Pair F1 is highest when links above half of the attainable F1 are accepted, and that F1 is typically 0.8.
ACCEPTANCE_PROBABILITY = 0.4
NO_LINK = -1

_PAIRS_PER_TASK = 1 << 16


@dataclass(frozen=True, eq=False)
class LinkForest:
    """Links in descending order of probability. Each joins two clusters of the links before it.

    The core of a cluster is the core of its larger part, so it is a typical record. Cores are the roots of a
    union-find forest by size, whose depth is O(log n_records).
    """

    n_records: int
    records: IntArray  # (n_links, 2) a scored or must-link pair
    probabilities: FloatArray  # (n_links,) that a record of one cluster matches a record of the other
    cores: IntArray  # (n_links, 2) of the larger and the smaller cluster
    pair_counts: IntArray  # (n_links,) the product of the two cluster sizes

    @cached_property
    def n_accepted(self) -> int:
        """The number of leading links that form the entities."""
        return int(np.count_nonzero(self.probabilities >= ACCEPTANCE_PROBABILITY))

    @cached_property
    def _union_tree(self) -> tuple[IntArray, IntArray]:
        """The parent of each record, and the link that attached it to the parent (n_links for a root)."""
        parent, parent_link = np.arange(self.n_records), np.full(self.n_records, len(self.cores))
        parent[self.cores[:, 1]], parent_link[self.cores[:, 1]] = self.cores[:, 0], np.arange(len(self.cores))
        return parent, parent_link

    @cached_property
    def entity_cores(self) -> IntArray:
        """The core (n_records,) of each record's entity."""
        parent, parent_link = self._union_tree
        cores = np.where(parent_link < self.n_accepted, parent, np.arange(self.n_records))
        while not np.array_equal(ancestors := cores[cores], cores):
            cores = ancestors
        return cores

    def find_joining_links(self, first: IntArray, second: IntArray) -> IntArray:
        """Return the weakest link on the path between each pair of records, or ``NO_LINK`` if it has no link."""
        tree, first, second = self._union_tree, first.astype(np.int32), second.astype(np.int32)
        chunks = split_into_slices(len(first), _PAIRS_PER_TASK)
        links = run_tasks(lambda chunk: _find_joining_links(*tree, first[chunk], second[chunk]), chunks)
        return np.concatenate([np.empty(0, np.int32), *links])

    def compute_path_probabilities(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the probability of the joining link of each pair: 0 without a path, 1 for a record with itself."""
        return np.where(first == second, 1.0, np.append(self.probabilities, 0)[self.find_joining_links(first, second)])

    def compute_best_link_probabilities(self) -> FloatArray:
        """Return the probability (n_records,) of each record's best link, or 0."""
        probabilities = np.zeros(self.n_records)
        np.maximum.at(probabilities, self.records.ravel(), np.repeat(self.probabilities, 2))
        return probabilities


def build_link_forest(
    records: IntArray, probabilities: FloatArray, exclusions: Exclusions, centralities: FloatArray
) -> LinkForest:
    """Run Kruskal's algorithm on candidate links, skipping those that would violate ``exclusions``.

    Parameters
    ----------
    records : ndarray of shape (n_candidates, 2)
    probabilities : ndarray of shape (n_candidates,)
        Of equal candidates, the earlier is tried first.
    exclusions : Exclusions
    centralities : ndarray of shape (n_records,)
        Decides between the cores of two clusters of equal size.

    Returns
    -------
    LinkForest
    """
    order = np.argsort(-probabilities, kind="stable")
    records = records[order].astype(np.int32)
    cores, pair_counts = _unite_records(records, exclusions, centralities)
    is_link = pair_counts > 0
    return LinkForest(
        len(centralities), records[is_link], probabilities[order[is_link]], cores[is_link], pair_counts[is_link]
    )


@kernel
def _unite_records(records: IntArray, exclusions: Exclusions, centralities: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the cores (m, 2) and pair counts (m,) of the candidates; 0 pairs if skipped. O(m log n + m tags)."""
    n_records = len(centralities)
    parent, sizes = np.arange(n_records), np.ones(n_records, np.int64)
    tag_lists = build_tag_lists(n_records, exclusions)
    cores, pair_counts = np.empty_like(records), np.zeros(len(records), np.int64)
    for link in range(len(records)):
        large, small = np.int64(records[link, 0]), np.int64(records[link, 1])
        while parent[large] != large or parent[small] != small:
            large, small = parent[large], parent[small]
        if (sizes[large], centralities[large]) < (sizes[small], centralities[small]):
            large, small = small, large
        if large != small and try_merge_tags(tag_lists, large, small):
            cores[link, 0], cores[link, 1], pair_counts[link] = large, small, sizes[large] * sizes[small]
            parent[small] = large
            sizes[large] += sizes[small]
    return cores, pair_counts


@kernel
def _find_joining_links(parent: IntArray, parent_link: IntArray, first: IntArray, second: IntArray) -> IntArray:
    """Climb from both records of each pair (m,), along the earlier link first, until they meet. O(m log n)."""
    links = np.full(len(first), NO_LINK, np.int32)
    for pair in range(len(first)):
        record, other = np.int64(first[pair]), np.int64(second[pair])
        while record != other:
            if parent_link[record] > parent_link[other]:
                record, other = other, record
            if parent[record] == record:
                links[pair] = NO_LINK
                break
            links[pair], record = parent_link[record], parent[record]
    return links
