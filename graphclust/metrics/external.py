"""External scores of one partition against another, and the refinement order of partitions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.core.typing import Array, IntArray
from graphclust.graph.keys import Keys
from graphclust.metrics import information
from graphclust.partition.alignment import align_pair, mask_labeled
from graphclust.partition.contingency import Contingency, build_contingency_table, compute_cell_indices
from graphclust.partition.label_encoding import read_labeling
from graphclust.partition.matching import UNMATCHED, match_clusters
from graphclust.partition.relabeling import relabel_by_size
from graphclust.partition.result import Result

SCORES = (
    "adjusted_rand",
    "adjusted_mutual_information",
    "rand",
    "jaccard",
    "precision",
    "recall",
    "f1",
    "fowlkes_mallows",
    "normalized_mutual_information",
    "variation_of_information",
    "misclassification_rate",
    "tp",
    "fp",
    "tn",
    "fn",
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The external scores that ``compare`` returns, each computed on first use.

    ``tp``, ``fp``, ``tn`` and ``fn`` are exact counts of unordered pairs. A ratio 0/0 is 1 if the partitions are
    identical, otherwise 0.

    Attributes
    ----------
    table : Contingency
        True classes in the rows and clusters in the columns.
    class_names : ndarray
        The label of each row.
    cluster_names : ndarray
        The label of each column. Any further columns are noise items, one per column.
    n_skipped : int
        The number of items that were not scored.

    Examples
    --------
    >>> compare([0, 0, 1, 1], [0, 0, 0, 1])
    <Comparison of 4 items: adjusted_rand 0.0000, precision 0.3333, recall 0.5000>
    """

    table: Contingency
    class_names: Array
    cluster_names: Array
    n_skipped: int = 0

    @cached_property
    def n_items(self) -> int:
        """The number of items scored."""
        return int(self.table.count.sum())

    @cached_property
    def tp(self) -> int:
        """Pairs that both partitions join."""
        return _count_pairs(self.table.count)

    @cached_property
    def fp(self) -> int:
        """Pairs that the labels join and the truth separates."""
        return _count_pairs(self.table.column_sizes) - self.tp

    @cached_property
    def fn(self) -> int:
        """Pairs that the truth joins and the labels separate."""
        return _count_pairs(self.table.row_sizes) - self.tp

    @property
    def tn(self) -> int:
        """Pairs that both partitions separate."""
        return math.comb(self.n_items, 2) - self.tp - self.fp - self.fn

    @property
    def identical(self) -> bool:
        """Whether the partitions are equal up to a permutation of the labels."""
        return self.fp == self.fn == 0

    @property
    def rand(self) -> float:
        """(TP + TN) / all pairs."""
        return self._divide(self.tp + self.tn, math.comb(self.n_items, 2))

    @property
    def jaccard(self) -> float:
        """TP / (TP + FP + FN)."""
        return self._divide(self.tp, self.tp + self.fp + self.fn)

    @property
    def precision(self) -> float:
        """TP / (TP + FP)."""
        return self._divide(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        """TP / (TP + FN)."""
        return self._divide(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return self._divide(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def fowlkes_mallows(self) -> float:
        """The geometric mean of precision and recall."""
        return math.sqrt(self.precision * self.recall)

    @property
    def adjusted_rand(self) -> float:
        """The Rand index, adjusted for chance."""
        tp, fp, tn, fn = self.tp, self.fp, self.tn, self.fn
        return self._divide(2 * (tp * tn - fp * fn), (tp + fn) * (fn + tn) + (tp + fp) * (fp + tn))

    @cached_property
    def variation_of_information(self) -> float:
        """H(truth | labels) + H(labels | truth) in nats: a distance, 0 for identical partitions."""
        return information.compute_variation(self.table)

    @property
    def normalized_mutual_information(self) -> float:
        """Mutual information divided by the arithmetic mean of the two entropies."""
        entropy_sum = information.compute_entropy(self.table.row_sizes) + information.compute_entropy(
            self.table.column_sizes
        )
        return self._divide(max(entropy_sum - self.variation_of_information, 0), entropy_sum)

    @cached_property
    def adjusted_mutual_information(self) -> float:
        """Normalized mutual information adjusted for chance, which equals 1 - VI / E[VI]."""
        expected = information.compute_expected_variation(self.table)
        return self._divide(expected - self.variation_of_information, expected)

    @property
    def misclassification_rate(self) -> float:
        """The fraction of misclassified items under the best one-to-one matching of clusters to classes."""
        n_matched = int(self.table.count[self._matched_column[self.table.row] == self.table.column].sum())
        return (self.n_items - n_matched) / self.n_items

    @property
    def matching(self) -> dict[Any, Any]:
        """The best one-to-one matching, from cluster label to true label. Unmatched clusters are omitted."""
        rows = np.flatnonzero((self._matched_column != UNMATCHED) & (self._matched_column < len(self.cluster_names)))
        return dict(
            zip(self.cluster_names[self._matched_column[rows]].tolist(), self.class_names[rows].tolist(), strict=True)
        )

    def to_dict(self) -> dict[str, float]:
        """Return every score by name, as built-in numbers."""
        return {name: getattr(self, name) for name in SCORES}

    def to_frame(self) -> pd.DataFrame:
        """Return the nonzero cells of the contingency table: ``truth``, ``cluster`` (None for noise) and ``count``."""
        clusters = np.append(self.cluster_names.astype(object), np.array([None]))
        cluster = clusters[self.table.column.clip(max=len(self.cluster_names))]
        cells = {"truth": self.class_names[self.table.row], "cluster": cluster, "count": self.table.count}
        return pd.DataFrame(cells).infer_objects()

    @cached_property
    def _matched_column(self) -> IntArray:
        return match_clusters(self.table)

    def _divide(self, numerator: float, denominator: float) -> float:
        return numerator / denominator if denominator else float(self.identical)

    def __repr__(self) -> str:
        return (
            f"<Comparison of {self.n_items} items: adjusted_rand {self.adjusted_rand:.4f}, "
            f"precision {self.precision:.4f}, recall {self.recall:.4f}>"
        )


def compare(
    truth: Any, labels: Any, *, noise: Any = None, truth_noise: Any = None, skip_missing: bool = False
) -> Comparison:
    """Score a clustering against the true classes.

    Parameters
    ----------
    truth, labels : array-like, Series, dict, list of sets, igraph.Clustering or Result
        The two partitions. Vectors are matched by index, and forms with keys by key.
    noise : label, optional
        Each item with this label counts as a singleton cluster, so declaring noise does not raise a score.
    truth_noise : label, optional
        Items of this true class are not scored.
    skip_missing : bool, default=False
        Exclude items without a label instead of raising an error.

    Returns
    -------
    comparison : Comparison

    Raises
    ------
    InputError
        If the partitions cannot be aligned, a label is missing, or no item is left to score.

    Examples
    --------
    >>> scores = compare(["a", "a", "b", "b"], [7, 7, 7, -1])
    >>> scores.tp, scores.fp, scores.tn, scores.fn, scores.jaccard, scores.misclassification_rate
    (1, 2, 2, 1, 0.25, 0.25)
    """
    labelings = read_labeling(truth, "truth"), read_labeling(labels, "labels")
    keys, classes, clusters = align_pair(*labelings)
    is_scored = mask_labeled(classes, "truth", keys, skip_missing) & mask_labeled(
        clusters, "labels", keys, skip_missing
    )
    if truth_noise is not None:
        is_scored &= ~labelings[0].mask_label(classes, truth_noise)
    if not is_scored.any():
        raise InputError("No item has both a true class and a label, so there is nothing to compare.")
    if not is_scored.all():
        classes, clusters = classes[is_scored], clusters[is_scored]
    clusters = labelings[1].split_noise(clusters, noise)
    return Comparison(
        build_contingency_table(classes, clusters), labelings[0].names, labelings[1].names, len(keys) - len(classes)
    )


def common_refinement(first: Any, second: Any) -> Result:
    """Compute the coarsest partition that refines two partitions.

    Parameters
    ----------
    first, second : partition
        In any form that ``compare`` accepts.

    Returns
    -------
    result : Result
        Two items share a cluster if and only if they do in both partitions.

    Raises
    ------
    InputError
        If the partitions cannot be aligned, or a label is missing.

    Examples
    --------
    >>> common_refinement([0, 0, 0, 1], ["x", "y", "y", "y"]).labels.tolist()
    [1, 0, 0, 2]
    """
    keys, first_codes, second_codes = _align_complete_pair(first, "first", second, "second")
    labels = relabel_by_size(np.unique(compute_cell_indices(first_codes, second_codes)[0], return_inverse=True)[1])
    return Result(labels=labels, keys=keys, method="common refinement", parameters={})


def refines(fine: Any, coarse: Any) -> bool:
    """Test whether every cluster of ``fine`` is a subset of a cluster of ``coarse``.

    Parameters
    ----------
    fine, coarse : partition
        In any form that ``compare`` accepts.

    Returns
    -------
    is_refinement : bool
        True also for equal partitions.

    Raises
    ------
    InputError
        If the partitions cannot be aligned, or a label is missing.

    Examples
    --------
    >>> refines([0, 1, 2, 2], [5, 5, 6, 6]), refines([5, 5, 6, 6], [0, 1, 2, 2])
    (True, False)
    """
    table = build_contingency_table(*_align_complete_pair(fine, "fine", coarse, "coarse")[1:])
    return bool(len(table.count) == np.count_nonzero(table.row_sizes))


def _align_complete_pair(first: Any, first_name: str, second: Any, second_name: str) -> tuple[Keys, IntArray, IntArray]:
    keys, first_codes, second_codes = align_pair(read_labeling(first, first_name), read_labeling(second, second_name))
    if (is_missing := (first_codes < 0) | (second_codes < 0)).any():
        raise InputError(
            f"Item {keys.as_list[is_missing.argmax()]!r} has no label in one of the partitions. Label it in both."
        )
    return keys, first_codes, second_codes


def _count_pairs(sizes: IntArray) -> int:
    return int((sizes * (sizes - 1) // 2).sum())
