"""Test which values are over-represented in which clusters, with control of false discoveries."""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse
lazy from scipy.special import gammaln

from graphclust.core.typing import Array, FloatArray, IntArray

MIN_EFFECT_SIZE = 0.2  # Cohen's bound for a small effect: in large data, weaker ones are significant but useless


class Candidates(NamedTuple):
    """The tested (cluster, value) pairs of one column that have at least ``MIN_EFFECT_SIZE``.

    ``table`` has the columns of ``build_candidate_table``. ``n_tests`` also counts the pairs that were left out.
    """

    table: Any
    n_tests: int


def build_candidate_table(
    labels: IntArray, clusters: IntArray, counts: IntArray, totals: IntArray, **columns: Array
) -> pd.DataFrame:
    """Tabulate values by their frequency inside and outside a cluster, and drop those with a negligible effect.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
    clusters, counts, totals : ndarray of shape (n_pairs,)
        The cluster, the number of its members with the value, and the number of all nodes with the value.
    **columns : ndarray of shape (n_pairs,)
        Further columns of the table.

    Returns
    -------
    DataFrame
        ``cluster``, ``count``, ``total``, ``size``, ``coverage``, ``baseline``, ``effect_size`` (Cohen's h) and
        ``columns``.
    """
    sizes = np.bincount(labels)[clusters]
    coverage, baseline = counts / sizes, (totals - counts) / np.maximum(len(labels) - sizes, 1)
    effect_size = 2 * (np.arcsin(np.sqrt(coverage)) - np.arcsin(np.sqrt(baseline)))
    columns |= {"cluster": clusters, "count": counts, "total": totals, "size": sizes}
    table = pd.DataFrame(columns | {"coverage": coverage, "baseline": baseline, "effect_size": effect_size})
    return table[(effect_size >= MIN_EFFECT_SIZE) & (counts >= 2) & (sizes < len(labels))]


def count_by_cluster(labels: IntArray, indicators: Any) -> Any:
    """Sum a sparse 0/1 matrix of shape (n_nodes, n_values) into a COO array of shape (n_labels, n_values)."""
    membership = sparse.csr_array((np.ones(len(labels), np.int64), (labels, np.arange(len(labels)))))
    return (membership @ indicators).sorted_indices().tocoo()


def find_enriched_values(labels: IntArray, indicators: Any) -> Candidates:
    """Apply Fisher's one-sided exact test to each pair of a cluster and a value.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
    indicators : sparse array of shape (n_nodes, n_values)
        1 where a node has a value.

    Returns
    -------
    Candidates
        With the further columns ``value_index`` and ``p_value``.
    """
    counts, totals = count_by_cluster(labels, indicators), indicators.sum(axis=0)
    table = build_candidate_table(labels, counts.row, counts.data, totals[counts.col], value_index=counts.col)
    p_values = compute_p_values(
        table["count"].to_numpy(), table["total"].to_numpy(), table["size"].to_numpy(), len(labels)
    )
    n_tests = np.count_nonzero(np.bincount(labels) >= 2) * np.count_nonzero(totals >= 2)
    return Candidates(table.assign(p_value=p_values), int(n_tests))


def compute_p_values(counts: IntArray, totals: IntArray, sizes: IntArray, n_nodes: int) -> FloatArray:
    """Bound the probability that a random cluster of ``sizes`` nodes holds ``counts`` or more of ``totals`` nodes.

    The ratio of successive hypergeometric terms decreases, so a geometric series bounds the tail. The bound is tight
    where the probability is small, and costs O(1) for each value, whereas scipy sums the tail.
    """

    def log_binomial(n: Any, k: Any) -> FloatArray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    log_mass = log_binomial(totals, counts) + log_binomial(n_nodes - totals, sizes - counts)
    ratio = (totals - counts) / (counts + 1) * (sizes - counts) / (n_nodes - totals - sizes + counts + 1)
    bound = np.exp(log_mass - log_binomial(n_nodes, sizes)) / np.maximum(1 - ratio, 1e-12)
    return np.where(ratio < 1, np.minimum(bound, 1), 1.0)


def select_discoveries(candidates: Candidates, alpha: float) -> pd.DataFrame:
    """Return the rows that the Benjamini-Hochberg procedure accepts at the false discovery rate ``alpha``."""
    p_values = np.sort(candidates.table["p_value"].to_numpy())
    is_accepted = p_values * candidates.n_tests <= alpha * np.arange(1, len(p_values) + 1)
    return candidates.table[candidates.table["p_value"] <= p_values[is_accepted].max(initial=-1)]
