"""The part of ``forest_clusters`` that applies ``max_cluster_size`` and ``previous``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.community.leiden import run_leiden
from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, IntArray
from graphclust.core.validation import validate_integer
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.conversion import Data
from graphclust.hierarchy import reconciliation
from graphclust.hierarchy.changes import Changes, find_changes
from graphclust.hierarchy.confidence import compute_memberships, inherit_memberships
from graphclust.hierarchy.digests import Digests, compute_digests
from graphclust.hierarchy.local_search import NO_CAP
from graphclust.hierarchy.splitting import split_levels
from graphclust.hierarchy.update import Blocks, build_blocks, update_finer_levels
from graphclust.partition.coclustering import Memberships
from graphclust.partition.consensus_edges import select_consensus_edges
from graphclust.partition.label_matching import match_labels
from graphclust.partition.levels import encode_communities
from graphclust.partition.relabeling import relabel_with_strays
from graphclust.partition.result import Result
from graphclust.partition.strays import compute_typical_size, is_stray_size
lazy from graphclust.hierarchy.minimum_size import merge_small_communities

_MAX_UPDATED_SHARE = 0.7  # a greater change, such as 35% new nodes, leaves too little of the previous result to update
_N_ITERATIONS = 4  # of the Leiden algorithm at the coarsest level, whose modularity they still raise
_MAX_DRIFT = 0.08  # the changed share that may accumulate before the forest runs again


def cluster_with_hierarchy(
    data: Data,
    *,
    parameters: Mapping[str, Any],
    max_cluster_size: Any,
    previous: Any,
    get_similarity_graph: Callable[[], Graph],
    run_forest: Callable[[], Result],
) -> Result:
    """Cluster ``data`` under a size cap, as an update of a previous result, both or neither.

    Parameters
    ----------
    data : Graph or Points
    parameters : mapping
        The validated ``n_clusters``, ``min_cluster_size``, ``hierarchy`` and ``seed``.
    max_cluster_size : int or None
    previous : Result or None
    get_similarity_graph : callable
        Returns a graph of all nodes whose weights are similarities. Called only if needed.
    run_forest : callable
        Returns the result without a cap or a previous result. Called only if needed.

    Returns
    -------
    Result
        Its ``details`` hold the digests that a later update needs.

    Raises
    ------
    InputError
        If ``max_cluster_size`` is below ``min_cluster_size``, or ``previous`` shares no key with ``data``.
    """
    if max_cluster_size is not None:
        parameters = {**parameters, "max_cluster_size": validate_integer("max_cluster_size", max_cluster_size, 1)}
        if max_cluster_size < parameters["min_cluster_size"]:
            raise InputError(
                f"max_cluster_size={max_cluster_size} is less than min_cluster_size={parameters['min_cluster_size']}. "
                "Increase max_cluster_size or decrease min_cluster_size."
            )
    digests = compute_digests(data)
    changes = None if previous is None else find_changes(previous, digests)
    clusterer = _Clusterer(data, parameters, cache(get_similarity_graph), cache(run_forest))
    result = clusterer.update(changes) if changes and clusterer.can_update(changes) else None
    result = result or clusterer.build()
    return _record_communities(result if changes is None else _keep_numbers(result, changes), digests, changes)


@dataclass(frozen=True, eq=False)
class _Clusterer:
    data: Data
    parameters: Mapping[str, Any]
    get_graph: Callable[[], Graph]
    run_forest: Callable[[], Result]

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.parameters["seed"] % 2**64)

    @property
    def max_size(self) -> int:
        return min(self.parameters["max_cluster_size"], self.data.n_nodes) if self.is_capped else NO_CAP

    @property
    def is_capped(self) -> bool:
        return "max_cluster_size" in self.parameters

    @property
    def has_links_only(self) -> bool:
        return isinstance(self.data, Graph) and self.data.features is None and self.data.n_neighbors is None

    @property
    def uses_forest(self) -> bool:
        """Whether the forest gives the main level. Otherwise all levels optimize modularity."""
        return not (self.is_capped and self.has_links_only and self.parameters["n_clusters"] is None)

    @cached_property
    def components(self) -> IntArray:
        graph = self.get_graph()
        return label_components(graph.n_nodes, graph.source, graph.target)

    def find_strays(self) -> BoolArray:
        sizes = np.bincount(self.components)
        is_stray = sizes < max(self.parameters["min_cluster_size"], min(2, int(sizes.max())))
        return (is_stray | (is_stray_size(sizes, compute_typical_size(sizes)) & self.uses_forest))[self.components]

    def build(self) -> Result:
        """Cluster without a previous result."""
        if not self.is_capped:
            return self.run_forest()
        adjacency = self.get_graph().adjacency
        if self.uses_forest:
            labels, is_stray = self.run_forest().labels, self.run_forest().strays
        else:
            labels, is_stray = run_leiden(adjacency, self.rng, 1.0, None, _N_ITERATIONS), self.find_strays()
        return self._assemble(split_levels(adjacency, labels, self.max_size, self.rng), -1, is_stray, {})

    def can_update(self, changes: Changes) -> bool:
        """Return whether the previous result answers the same question about similar data."""
        previous = changes.previous
        names = ("n_clusters", "min_cluster_size", "hierarchy", "max_cluster_size")
        return (
            (
                not previous.parameters
                or all(previous.parameters.get(name) == self.parameters.get(name) for name in names)
            )
            and (previous.levels is not None) == self.parameters["hierarchy"]
            and changes.changed_share <= _MAX_UPDATED_SHARE
            and np.bincount(previous.get_levels()[-1]).max() <= self.parameters.get("max_cluster_size", NO_CAP)
        )

    def update(self, changes: Changes) -> Result | None:
        """Update the previous result, or return None if that would not give ``n_clusters`` clusters."""
        previous = changes.previous
        if self.is_capped and self.parameters["hierarchy"] and len(changes.levels) == 1:  # its communities may grow
            changes = replace(changes, previous=replace(previous, levels=np.tile(previous.labels, (2, 1))))
        blocks = build_blocks(self.get_graph().adjacency, changes)
        details: dict[str, Any] = {}
        is_stray, source = self.find_strays(), None
        label_level = -1 if self.is_capped else _find_label_level(previous)
        if not self.uses_forest or (self.is_capped and len(changes.levels) == 1):
            levels = update_finer_levels(blocks, np.zeros_like(blocks.sizes), 0, self.max_size, self.rng)
        else:
            level = max(label_level, 0)
            drift = previous.details.get("drift", 0) + changes.changed_share
            is_rerun = drift >= _MAX_DRIFT or bool(blocks.mask_heavy_changes(blocks.previous_levels[level] + 1).any())
            labels = self._update_forest_level(blocks, changes, level, is_rerun)
            levels = reconciliation.update_coarser_levels(blocks, level, labels)
            levels += update_finer_levels(blocks, labels, level + 1, self.max_size, self.rng)
            labels = blocks.expand_labels(level, labels, changes)
            was_real = ~changes.is_new & ~previous.strays[changes.previous_indices]
            is_stray = np.bincount(labels, ~is_stray | was_real)[labels] == 0
            if self.parameters["n_clusters"] not in (None, len(np.unique(labels[~is_stray]))):
                return None
            details = {"drift": 0.0 if is_rerun else float(drift)}
            if not self.is_capped:
                origin = self.run_forest() if is_rerun else previous
                rows = np.where(changes.changed_shares > 0, -1, changes.previous_indices)
                source = origin.coclustering, np.arange(len(rows)) if is_rerun else rows
                details = {name: value for name, value in origin.details.items() if np.isscalar(value)} | details
        levels = [blocks.expand_labels(level, labels, changes) for level, labels in enumerate(levels)]
        if len(levels) > len(previous.get_levels()) and len(np.unique(levels[0])) == len(np.unique(levels[1])):
            del levels[1]
        return self._assemble(levels, label_level, is_stray, details, source)

    def _update_forest_level(self, blocks: Blocks, changes: Changes, level: int, is_rerun: bool) -> IntArray:
        was_stray = np.bincount(blocks.node_blocks, changes.previous.strays[changes.previous_indices]) > 0
        is_free = (blocks.old_sizes == 0) | (was_stray & (blocks.n_touched_levels > level))
        must_join = self.parameters["n_clusters"] is not None
        labels = blocks.get_initial_labels(level, np.zeros_like(blocks.sizes))
        labels = reconciliation.place_blocks(blocks, level, labels, is_free, must_join, self.rng)
        if is_rerun:
            labels = reconciliation.adopt_differences(blocks, level, labels, self.run_forest().labels)
        if self.has_links_only:
            labels, is_fragment = reconciliation.separate_fragments(blocks, labels)
            if is_fragment.any():
                labels = reconciliation.place_blocks(blocks, level, labels, is_fragment, True, self.rng)
                labels = reconciliation.separate_fragments(blocks, labels)[0]
        return labels

    def _assemble(
        self,
        levels: list[IntArray],
        label_level: int,
        is_stray: BoolArray,
        details: dict[str, Any],
        source: tuple[Any, IntArray] | None = None,
    ) -> Result:
        graph, min_size = self.get_graph(), self.parameters["min_cluster_size"]
        is_stray = is_stray & ~is_stray.all()
        if min_size > 1:
            parents = np.where(is_stray, levels[0] + 1, 0) if self.uses_forest else self.components
            for level, labels in enumerate(levels):
                max_size = self.max_size if level == len(levels) - 1 else NO_CAP
                parents = levels[level] = merge_small_communities(graph.adjacency, parents, labels, min_size, max_size)
        levels = [relabel_with_strays(labels, is_stray) for labels in levels]
        labels = levels[label_level]
        if source and isinstance(source[0], Memberships):
            memberships = inherit_memberships(graph.adjacency, labels, *source)
        else:
            memberships = compute_memberships(graph.adjacency, labels)
        edge_probabilities = memberships.compute_pair_probabilities(graph.source, graph.target)
        return Result(
            labels=labels,
            keys=self.data.keys,
            method="forest",
            parameters=self.parameters,
            confidence=memberships.get_probabilities(labels),
            coclustering=memberships,
            consensus_pairs=select_consensus_edges(labels, graph.source, graph.target, edge_probabilities),
            stray_indices=np.flatnonzero(is_stray),
            levels=np.array(levels) if self.parameters["hierarchy"] else None,
            details=details | {"label_level": label_level % len(levels) if self.parameters["hierarchy"] else 0},
            data=self.data,
        )


def _find_label_level(result: Result) -> int:
    """Return the finest level that is the same partition as ``result.labels``, unless one is recorded."""
    if "label_level" in result.details:  # an update can make two levels equal
        return int(result.details["label_level"])
    sizes = np.bincount(result.labels)[result.labels]
    levels = result.get_levels()
    matches = [level for level, labels in enumerate(levels) if np.array_equal(np.bincount(labels)[labels], sizes)]
    return matches[-1] if matches else len(levels) - 1


def _get_first_unused_labels(result: Result) -> list[int]:
    """Return for each level the lowest number above all that this result or one before it has used."""
    first_unused = [int(labels.max()) + 1 for labels in result.get_levels()]
    recorded = [*result.details.get("first_unused_labels", []), *first_unused]
    return list(map(max, first_unused, recorded, strict=False))


def _keep_numbers(result: Result, changes: Changes) -> Result:
    """Renumber each level to agree best with its previous level, and the labels with the previous labels."""
    levels, label_level = result.get_levels(), _find_label_level(result)
    previous_label_level, first_unused = _find_label_level(changes.previous), _get_first_unused_labels(changes.previous)
    is_capped = "max_cluster_size" in result.parameters
    sources = np.arange(len(levels)) + (0 if is_capped else previous_label_level - label_level)
    sources[label_level] = previous_label_level
    sources = sources.clip(0, len(first_unused) - 1)
    first_labels = [
        max(first_unused[source], *first_unused[level : level + 1], 0) for level, source in enumerate(sources)
    ]
    levels = np.array(list(map(match_labels, levels, changes.levels[sources], first_labels, strict=True)))
    return replace(
        result,
        labels=levels[label_level],
        levels=None if result.levels is None else levels,
        details={**result.details, "first_unused_labels": first_labels},
    )


def _record_communities(result: Result, digests: Digests, changes: Changes | None) -> Result:
    """Add the digests to the details and, after an update, the communities whose content changed."""
    communities, community_digests = digests.digest_communities(result.get_levels())
    details = {**result.details, **digests.to_details()}
    details |= {"community_ids": communities, "community_digests": community_digests}
    if changes:
        previous = changes.previous
        if "community_digests" in previous.details:
            recorded = previous.details["community_ids"], previous.details["community_digests"]
        elif previous.data is not None:
            recorded = compute_digests(previous.data).digest_communities(previous.get_levels())
        else:  # only the members can be compared
            old_levels = np.where(changes.is_new, result.get_levels().max() + changes.levels.max() + 1, changes.levels)
            recorded = digests.digest_communities(old_levels)
            reduced = [encode_communities(labels, level) for level, labels in enumerate(changes.removed_levels)]
            recorded = recorded[0], recorded[1] + np.isin(recorded[0], reduced)
        indices = pd.Index(recorded[0]).get_indexer(communities)
        details["changed_communities"] = communities[(indices < 0) | (recorded[1][indices] != community_digests)]
    return replace(result, details=details)
