"""Consensus clustering of given partitions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphclust.consensus import agreement
from graphclust.consensus.candidates import sample_candidate_pairs
from graphclust.consensus.dendrogram import Dendrogram, run_average_linkage, select_n_merges
from graphclust.consensus.label_matrix import read_runs
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.conversion import Data
from graphclust.graph.duplicates import find_unique_rows
from graphclust.graph.keys import Keys
from graphclust.partition.coclustering import Partitions
from graphclust.partition.consensus_edges import select_consensus_edges
from graphclust.partition.relabeling import relabel_with_strays
from graphclust.partition.result import Result
from graphclust.partition.strays import compute_typical_size, is_stray_size


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConsensusResult(Result):
    """A result whose probabilities are co-clustering frequencies over the runs.

    Examples
    --------
    >>> result = consensus_clusters([[0, 0, 1], [0, 0, 1], [0, 1, 1]])
    >>> result.stability.round(2).tolist(), result.approximate
    ([0.67, 0.67], False)
    """

    @property
    def approximate(self) -> bool:
        """Whether there were too many distinct label rows for exact linkage. Frequencies are always exact."""
        return bool(self.details["approximate"])

    @property
    def ambiguous_share(self) -> float:
        """The fraction of pairs with a co-clustering frequency between 0.1 and 0.9. Lower is more stable."""
        return float(self.details["ambiguous_share"])

    @property
    def stability(self) -> FloatArray:
        """The mean confidence (n_clusters,) of each cluster's members."""
        sizes = np.bincount(self.labels)
        return np.bincount(self.labels, self.confidence) / np.where(sizes, sizes, np.nan)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}{', approximate' if self.approximate else ''}>"


def consensus_clusters(
    partitions: Any,
    n_clusters: int | None = None,
    weights: Any = None,
    seed: int = 0,
    *,
    noise: Any = None,
    refine: bool = False,
) -> ConsensusResult:
    """Combine partitions by average linkage on the weighted co-clustering frequency of each pair.

    Up to 5,000 distinct rows of labels, the linkage equals scipy's on the dense matrix. Beyond that it is approximate
    and always refined, and ``result.approximate`` is True.

    Parameters
    ----------
    partitions : list of partitions, data frame, array or ForestDraws
        A frame has one partition per column, and an array one per row. Partitions with keys are matched by key. None or
        NaN means that an item is absent from a run. A pair that no run contains has the frequency 0.
    n_clusters : int, optional
        By default, the cut with the highest mean adjusted Rand index against the runs.
    weights : sequence or dict of float, optional
        A non-negative weight for each partition, in order or by name.
    seed : int, default=0
        The seed for the candidate consensus edges and for the approximation.
    noise : label, optional
        Each item with this label is a singleton in that run.
    refine : bool, default=False
        After the cut, move items to the cluster with which they co-cluster most often. This is more accurate on noisy
        runs, but the result is then not a cut of the dendrogram.

    Returns
    -------
    result : ConsensusResult

    Raises
    ------
    InputError
        If the partitions cannot be aligned or have no label, or an option is invalid.

    Examples
    --------
    >>> result = consensus_clusters([[0, 0, 0, 1, 1], ["a", "a", "b", "b", "b"], [7, 7, 7, None, 9]])
    >>> result.labels.tolist(), round(result.same_cluster(0, 2), 2)
    ([0, 0, 0, 1, 1], 0.67)
    """
    seed, refine = validation.validate_seed(seed), validation.validate_boolean("refine", refine)
    keys, runs, run_weights = read_runs(partitions, weights, noise)
    is_unlabeled = runs.labels[:, 0] < 0
    is_unlabeled[is_unlabeled] = runs.labels[is_unlabeled].max(axis=1) < 0
    if is_unlabeled.all():
        raise InputError("The partitions hold no label at all: every entry is None or NaN.")
    if n_clusters is not None:
        n_clusters = validation.validate_integer("n_clusters", n_clusters, 1, int((~is_unlabeled).sum()))
    parameters: dict[str, Any] = {"n_clusters": n_clusters, "weights": None if weights is None else run_weights}
    if refine:
        parameters["refine"] = True
    if noise is not None:
        parameters["noise"] = noise if isinstance(noise, str) else np.asarray(noise).tolist()
    return build_consensus(keys, runs, is_unlabeled, "consensus", {**parameters, "seed": seed})


def build_consensus(
    keys: Keys,
    runs: Partitions,
    strays: BoolArray,
    method: str,
    parameters: Mapping[str, Any],
    data: Data | None = None,
) -> ConsensusResult:
    """Compute the consensus of aligned runs.

    Parameters
    ----------
    keys : Keys
        The items.
    runs : Partitions
        The label matrix and the weights of the runs.
    strays : ndarray of shape (n_items,)
        The mask of items that do not count towards ``n_clusters``. They are merged only along edges of ``data``.
    method : str
        The result's method name.
    parameters : mapping
        The result's parameters, from which ``n_clusters``, ``seed`` and ``refine`` are read.
    data : Graph or Points, optional
        The clustered data.

    Returns
    -------
    result : ConsensusResult
    """
    rng, n_clusters = np.random.default_rng(parameters["seed"]), parameters["n_clusters"]
    items, (unique_indices, inverse) = np.flatnonzero(~strays), find_unique_rows(runs.labels)
    tree = run_average_linkage(runs, items, unique_indices[inverse], rng, ties_as_scipy=data is None)
    labels = tree.cut(select_n_merges(tree, runs, rng) if n_clusters is None else len(items) - n_clusters)
    if tree.approximate or parameters.get("refine"):  # corrects early merges, which rest on few frequencies
        labels = agreement.refine_labels(runs, labels)
    if isinstance(data, Graph) and strays.any():
        component = label_components(len(keys), data.source, data.target)
        labels[strays] = len(keys) + component[strays]
        if n_clusters is None:  # the stray size limit depends on the cluster sizes
            strays = (
                strays & is_stray_size(np.bincount(component), compute_typical_size(np.bincount(labels)))[component]
            )
    labels = relabel_with_strays(labels, strays)
    first, second = select_candidate_pairs(runs, data, rng)
    return ConsensusResult(
        labels=labels,
        keys=keys,
        method=method,
        parameters=parameters,
        confidence=agreement.compute_confidences(runs, labels),
        coclustering=runs,
        consensus_pairs=select_consensus_edges(labels, first, second, runs.compute_pair_probabilities(first, second)),
        stray_indices=np.flatnonzero(strays) if strays.any() else None,
        data=data,
        details={
            "n_runs": len(runs.weights),
            "distinct_rows": len(unique_indices),
            **_summarize_ambiguity(tree, runs, rng),
        },
    )


def select_candidate_pairs(runs: Partitions, data: Data | None, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return the candidate consensus edges: a graph's edges, or else a sample of often co-clustered pairs."""
    return (data.source, data.target) if isinstance(data, Graph) else sample_candidate_pairs(runs, rng)


def _summarize_ambiguity(tree: Dendrogram, runs: Partitions, rng: np.random.Generator) -> dict[str, Any]:
    if tree.n_ambiguous is None:
        share, error = agreement.estimate_ambiguous_share(runs, rng)
    else:
        share, error = tree.n_ambiguous / max(math.comb(tree.n_items, 2), 1), 0.0
    return {"approximate": tree.approximate, "ambiguous_share": share, "ambiguous_share_error": error}
