"""Align partitions item by item: by key if they have keys, otherwise by index."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, IntArray
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.partition.label_encoding import MISSING, Labeling

_INDEX_ALIGNMENT_HINT = "To match by index, pass plain vectors: result.labels, series.to_numpy()."


def collect_keys(labelings: Sequence[Labeling]) -> Keys:
    """Return the union of the keys of several partitions.

    Parameters
    ----------
    labelings : sequence of Labeling
        If any has no keys, its length defines the number of items.

    Returns
    -------
    keys : Keys
        The keys of the longest partition, followed by the other keys in order of appearance.

    Raises
    ------
    InputError
        If partitions without keys differ in length, or their item order is ambiguous.
    """
    keyed = [labeling.keys for labeling in labelings if labeling.keys is not None]
    unkeyed = [labeling for labeling in labelings if labeling.keys is None]
    if unkeyed:
        return _infer_vector_keys(unkeyed, labelings)
    longest = max(keyed, key=len)
    others = [keys.as_list for keys in keyed if not keys.equals(longest)]
    known = set(longest.as_list) if others else set()
    extra_keys = [key for key in dict.fromkeys(chain.from_iterable(others)) if key not in known]
    return Keys(longest.as_list + extra_keys) if extra_keys else longest


def align_codes(labeling: Labeling, keys: Keys) -> IntArray:
    """Return the label codes of a partition in the order of ``keys``.

    Parameters
    ----------
    labeling : Labeling
        The partition. Without keys, it must have one label per key.
    keys : Keys
        The items to look up.

    Returns
    -------
    codes : ndarray of shape (n_items,)
        ``MISSING`` for an item without a label.

    Raises
    ------
    InputError
        If the lengths differ, or the partition has a duplicate key or one that is not in ``keys``.
    """
    if labeling.keys is None and len(labeling) != len(keys):
        raise InputError(f"{labeling.name} has {len(labeling):,} labels, but there are {len(keys):,} items.")
    if labeling.keys is None or labeling.keys.equals(keys):
        return labeling.codes
    indices = keys.find_indices(labeling.keys.as_list)
    if (indices == NOT_FOUND).any():
        raise InputError(
            f"{labeling.name} is matched by key, but no item has its key {labeling.keys.as_list[indices.argmin()]!r}"
            f" (the first item's is {keys.as_list[0]!r}). {_INDEX_ALIGNMENT_HINT}"
        )
    if (counts := np.bincount(indices)).max() > 1:
        raise InputError(f"{labeling.name} has the key {keys.as_list[counts.argmax()]!r} more than once.")
    codes = np.full(len(keys), MISSING, labeling.codes.dtype)
    codes[indices] = labeling.codes
    return codes


def align_pair(first: Labeling, second: Labeling) -> tuple[Keys, IntArray, IntArray]:
    """Return the union of the keys of two partitions, and the codes (n_items,) of each in that order."""
    keys = collect_keys([first, second])
    require_common_keys([first, second], keys)
    return keys, align_codes(first, keys), align_codes(second, keys)


def mask_labeled(codes: IntArray, name: str, keys: Keys, skip_missing: bool) -> BoolArray:
    """Return the mask (n_items,) of labeled items. A missing label is an error unless ``skip_missing`` is set."""
    is_labeled = codes != MISSING
    if not (skip_missing or is_labeled.all()):
        raise InputError(
            f"{name} has no label for {len(keys) - is_labeled.sum():,} of {len(keys):,} items, such as "
            f"{keys.as_list[is_labeled.argmin()]!r}. Label them, or exclude them with skip_missing=True."
        )
    return is_labeled


def require_common_keys(labelings: Sequence[Labeling], keys: Keys) -> None:
    """Raise ``InputError`` if the partitions are pairwise disjoint, given the union ``keys`` of their keys."""
    if len(labelings) > 1 and len(keys) == sum(len(labeling) for labeling in labelings):
        first, second = labelings[:2]
        raise InputError(
            f"{first.name} and {second.name} are matched by key, and share no key. {_INDEX_ALIGNMENT_HINT}"
        )


def _infer_vector_keys(unkeyed: list[Labeling], labelings: Sequence[Labeling]) -> Keys:
    n_items = len(unkeyed[0])
    if mismatched := next((labeling for labeling in unkeyed if len(labeling) != n_items), None):
        raise InputError(
            f"{unkeyed[0].name} has {n_items:,} labels and {mismatched.name} has {len(mismatched):,}. "
            "Vectors need one label for each item, in the same order."
        )
    orders = [
        labeling.keys
        for labeling in labelings
        if labeling.keys is not None and labeling.ordered and len(labeling.keys) == n_items
    ]
    if any(not keys.equals(orders[0]) for keys in orders):
        raise InputError(
            f"{unkeyed[0].name} has no keys, and the other partitions list their items in different orders. "
            "Give it keys, as a Series or a dict."
        )
    return orders[0] if orders else Keys(range(n_items))
