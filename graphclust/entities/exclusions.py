"""Exclusion tags: two sets of records may merge only if they share no tag.

A duplicate-free source is a tag on each of its records, and a cannot-link pair is a tag on its two records.
"""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Index, IntArray
from graphclust.runtime.jit import inline_kernel, kernel


class Exclusions(NamedTuple):
    """Record ``records[i]`` has the tag ``tags[i]``."""

    records: IntArray  # (n_entries,) int64
    tags: IntArray  # (n_entries,) int64, non-negative

    def add_groups(self, groups: IntArray) -> Exclusions:
        """Return the exclusions with one new tag for each row of ``groups`` (n_groups, group_size)."""
        new_tags = self.tags.max(initial=-1) + 1 + np.repeat(np.arange(len(groups)), groups.shape[1])
        return Exclusions(np.concatenate([self.records, groups.ravel()]), np.concatenate([self.tags, new_tags]))


class TagLists(NamedTuple):
    """A linked list of the tags of each disjoint set, indexed by the set's root."""

    first_entry: IntArray  # (n_records,), -1 for an empty list
    next_entry: IntArray  # (n_entries,)
    tags: IntArray  # (n_entries,)
    last_owner: IntArray  # (n_tags,) the root whose list was last seen to contain the tag


def tag_sources(sources: IntArray) -> Exclusions:
    """Return the exclusions of the duplicate-free ``sources`` (n_records,), which are -1 where there is none."""
    records = np.flatnonzero(sources >= 0)
    return Exclusions(records, sources[records].astype(np.int64))


@kernel
def build_tag_lists(n_records: int, exclusions: Exclusions) -> TagLists:
    """Return the lists of single records. O(n_records + n_entries)."""
    records, tags = exclusions
    first_entry, next_entry = np.full(n_records, -1), np.empty(len(tags), np.int64)
    for entry, record in enumerate(records):
        next_entry[entry], first_entry[record] = first_entry[record], entry
    return TagLists(first_entry, next_entry, tags, np.full(tags.max() + 1 if len(tags) else 0, -1))


@inline_kernel
def try_merge_tags(lists: TagLists, root: Index, other_root: Index) -> bool:
    """Append the tags of ``other_root`` to those of ``root``, unless they share one. O(tags of both).

    A set never loses a tag, so an old value of ``last_owner`` that equals ``root`` is still correct.
    """
    first_entry, next_entry, tags, last_owner = lists
    if first_entry[other_root] < 0:
        return True
    entry = first_entry[root]
    while entry >= 0:
        last_owner[tags[entry]] = root
        entry = next_entry[entry]
    entry = last_entry = first_entry[other_root]
    while entry >= 0:
        if last_owner[tags[entry]] == root:
            return False
        last_entry, entry = entry, next_entry[entry]
    next_entry[last_entry], first_entry[root] = first_entry[root], first_entry[other_root]
    return True
