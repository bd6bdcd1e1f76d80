"""Validate must-link pairs, cannot-link pairs, decisions and record sources."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, IntArray
from graphclust.core.validation import format_suggestion, format_values
from graphclust.entities.exclusions import Exclusions, tag_sources
from graphclust.graph.components import label_components
from graphclust.graph.frames import is_frame, to_pandas
from graphclust.graph.keys import NOT_FOUND, Keys

DECISION_COLUMNS = ("source", "target", "decision")
_DECISION_VALUES = (
    dict.fromkeys(["match", "yes", "y", "true", "same", "1", "1.0"], True)
    | dict.fromkeys(["non_match", "no", "n", "false", "different", "0", "0.0"], False)
    | dict.fromkeys(["", "unsure"])
)


@dataclass(frozen=True, eq=False)
class Constraints:
    """Hard constraints on record indices."""

    must_link: IntArray  # (n_must_link, 2) int64
    cannot_link: IntArray  # (n_cannot_link, 2) int64
    sources: IntArray  # (n_records,) the duplicate-free source of each record, or -1

    @cached_property
    def exclusions(self) -> Exclusions:
        """The sources and the cannot-link pairs as tags."""
        return tag_sources(self.sources).add_groups(self.cannot_link)

    @cached_property
    def components(self) -> IntArray:
        """The connected component (n_records,) of each record under the must-link pairs."""
        return label_components(len(self.sources), *self.must_link.T.astype(np.int32, order="C"))

    def mask_excluded_pairs(self, source: IntArray, target: IntArray) -> BoolArray:
        """Return whether the constraints, applied transitively, separate each pair of records."""
        records, tags = self.exclusions
        shape = len(self.sources), tags.max(initial=0) + 1
        tag_matrix = sparse.csr_array((np.ones(len(tags), bool), (self.components[records], tags)), shape=shape)
        first, second = self.components[source], self.components[target]
        return (first != second) & (tag_matrix[first].multiply(tag_matrix[second]).sum(axis=1) > 0)

    def find_excluded_pair(self, labels: IntArray) -> tuple[int, int] | None:
        """Return two records that have the same label (n_records,) and the same exclusion tag, if there are any."""
        records, tags = self.exclusions
        codes = labels[records].astype(np.int64) << 32 | tags
        order = np.argsort(codes, kind="stable")
        repeats = np.flatnonzero(np.diff(codes[order]) == 0)
        return (records[order[repeats[0]]], records[order[repeats[0] + 1]]) if len(repeats) else None


def validate_constraints(
    keys: Keys, record_sources: Any, must_link: Any, cannot_link: Any, decisions: Any = None
) -> Constraints:
    """Convert constraints on keys to indices, and verify that they can all hold.

    Parameters
    ----------
    keys : Keys
        The keys of the records.
    record_sources, must_link, cannot_link, decisions
        As for ``resolve_entities``.

    Returns
    -------
    Constraints

    Raises
    ------
    InputError
        If a key is unknown or a value malformed, or if the constraints contradict each other.
    """
    matches, non_matches = _split_decisions(decisions)
    constraints = Constraints(
        _merge_pairs(_convert_pairs("must_link", must_link, keys), _convert_pairs("decisions", matches, keys)),
        _merge_pairs(_convert_pairs("cannot_link", cannot_link, keys), _convert_pairs("decisions", non_matches, keys)),
        _encode_sources(record_sources, keys),
    )
    if (pair := constraints.find_excluded_pair(constraints.components)) is not None:
        raise InputError(_describe_contradiction(constraints, keys, *pair))
    return constraints


def _describe_contradiction(constraints: Constraints, keys: Keys, first: int, second: int) -> str:
    first_key, second_key = keys.as_list[first], keys.as_list[second]
    if first == second:
        return f"cannot_link separates the record {first_key!r} from itself. Remove that pair."
    matrix = sparse.csr_array((np.ones(len(constraints.must_link)), constraints.must_link.T), shape=(len(keys),) * 2)
    predecessors = sparse.csgraph.breadth_first_order(matrix, second, directed=False)[1]
    path = [first]
    while path[-1] != second:
        path.append(predecessors[path[-1]])
    is_same_source = constraints.sources[first] == constraints.sources[second] >= 0
    cause = "record_sources gives one duplicate-free source to" if is_same_source else "cannot_link separates"
    return (
        f"The constraints contradict each other: {cause} {first_key!r} and {second_key!r}, but must_link joins them "
        f"by the chain {' - '.join(repr(keys.as_list[record]) for record in path)}. Remove one of these constraints."
    )


def _merge_pairs(*pair_arrays: IntArray) -> IntArray:
    """Return each unordered pair once and sorted, so that neither order nor repetition affects the result."""
    return np.unique(np.sort(np.concatenate(pair_arrays), axis=1), axis=0)


def _convert_pairs(name: str, pairs: Any, keys: Keys) -> IntArray:
    if is_frame(pairs):
        pairs = to_pandas(pairs).itertuples(index=False, name=None)
    if pairs is not None and (isinstance(pairs, str) or not isinstance(pairs, Iterable)):
        raise InputError(f"{name}={pairs!r} is not a list of pairs of keys. Pass {name}=[(a, b), ...].")
    pair_keys: list[Any] = []
    for pair in () if pairs is None else pairs:
        ends = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else []
        if len(ends) != 2:
            raise InputError(f"{name} contains {pair!r}, which is not a pair of keys. Pass {name}=[(a, b), ...].")
        pair_keys += [tuple(key) if isinstance(key, list) else key for key in ends]
    return _get_record_indices(name, pair_keys, keys).reshape(-1, 2)


def _get_record_indices(name: str, record_keys: list[Any], keys: Keys) -> IntArray:
    indices = keys.find_indices(record_keys) if record_keys else np.empty(0, np.int64)
    if (indices == NOT_FOUND).any():
        raise InputError(
            f"{name} contains the key {record_keys[indices.argmin()]!r}, which no record has. The keys are "
            f"{format_values(keys.as_list, 5)}. Add a record without scored pairs as a node of the graph."
        )
    return indices


def _split_decisions(decisions: Any) -> tuple[list[Any], list[Any]]:
    """Return the pairs of keys that are decided to match, and those that are decided not to."""
    pairs: dict[bool | None, list[Any]] = {True: [], False: [], None: []}
    if decisions is not None:
        table = to_pandas(decisions)
        if not isinstance(table, pd.DataFrame) or not set(DECISION_COLUMNS) <= set(table.columns):
            found = format_values(list(table.columns)) if isinstance(table, pd.DataFrame) else type(table).__name__
            raise InputError(f"decisions must be a table with the columns source, target and decision, not {found}.")
        for source, target, value in table[list(DECISION_COLUMNS)].itertuples(index=False):
            text = "" if pd.isna(value) else str(value).strip().lower().replace("-", "_").replace(" ", "_")
            if text not in _DECISION_VALUES:
                raise InputError(
                    f"decisions has decision={value!r} for {source!r} and {target!r}. "
                    "Use 'match' or 'non_match' (or yes and no), or leave it empty."
                )
            pairs[_DECISION_VALUES[text]].append((source, target))
    return pairs[True], pairs[False]


def _encode_sources(record_sources: Any, keys: Keys) -> IntArray:
    if record_sources is None:
        return np.full(len(keys), -1)
    record_sources = to_pandas(record_sources)
    if isinstance(record_sources, str):
        attributes = keys.get_attributes()
        if record_sources not in attributes:
            suggestion = format_suggestion(record_sources, list(attributes))
            raise InputError(f"record_sources={record_sources!r} is not a node attribute. {suggestion}")
        record_sources = attributes[record_sources].to_numpy()
    elif isinstance(record_sources, Mapping) or _is_indexed_by_key(record_sources, keys):
        source_by_key = dict(record_sources.items())
        if source_by_key and not any(key in source_by_key for key in keys.as_list):
            _get_record_indices("record_sources", list(source_by_key), keys)
        record_sources = [source_by_key.get(key) for key in keys.as_list]
    shape = np.shape(record_sources)
    if shape != (len(keys),):
        raise InputError(
            f"record_sources has shape {shape}, but there are {len(keys)} records. "
            "Pass one source for each record, or a mapping from key to source."
        )
    return pd.factorize(pd.Series(record_sources))[0]


def _is_indexed_by_key(values: Any, keys: Keys) -> bool:
    """Return whether ``values`` is a Series whose index holds keys, as opposed to default row numbers."""
    if not isinstance(values, pd.Series):
        return False
    return not isinstance(values.index, pd.RangeIndex) or bool((keys.find_indices(values.index) != NOT_FOUND).all())
