"""Contraction against a product of sparse matrices."""

import numpy as np
import pytest
from scipy import sparse

from graphclust.graph.adjacency import Adjacency
from graphclust.graph.contraction import compact_labels, contract_graph, number_by_occurrence


@pytest.mark.parametrize("n_labels", [1, 3, 25, 150, 2000])
@pytest.mark.parametrize("density", [0, 0.003, 0.05])
def test_contract_graph_matches_matrix_product(n_labels, density):
    rng = np.random.default_rng(n_labels)
    upper = sparse.triu(sparse.random_array((200, 200), density=density, rng=rng), 1)
    matrix, labels = (upper + upper.T).tocsr(), compact_labels(rng.integers(n_labels, size=200))
    matrix.data[matrix.data < 0.2] = 0
    indicator = np.eye(labels.max() + 1)[labels]
    expected = indicator.T @ matrix @ indicator
    np.fill_diagonal(expected, 0)
    graph = Adjacency(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)
    indptr, indices, weights = contract_graph(graph, labels)
    assert len(weights) == np.count_nonzero(expected)
    assert sparse.csr_array((weights, indices, indptr), expected.shape).toarray() == pytest.approx(expected)


def test_number_by_occurrence_follows_first_nodes():
    assert number_by_occurrence(np.array([4, 1, 4, 0, 1], np.int32)).tolist() == [0, 1, 0, 2, 1]
