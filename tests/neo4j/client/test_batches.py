import numpy as np
import pytest

from graphclust.neo4j.client.batches import find_id_indices


@pytest.mark.parametrize("max_id", [30, 10**12])
def test_find_id_indices_handles_dense_and_sparse_ids(max_id):
    ids, query_ids = np.array([5, -1, max_id, 0]), np.array([0, 7, max_id, -1, max_id + 9, 5])
    assert find_id_indices(ids, query_ids).tolist() == [3, -1, 2, -1, -1, 0]
