"""The selection of each cluster's first members, against a full sort."""

import numpy as np
import pytest

from graphclust.description.ranking import select_top_members


@pytest.mark.parametrize("seed", range(10))
def test_select_top_members_matches_lexsort(seed):
    rng = np.random.default_rng(seed)
    labels, count = rng.integers(-1, 30, 100), 1 + seed % 4
    scores = rng.choice([np.nan, -1.0, 0.0, 2.5], (1 + seed % 3, 100))
    order = np.lexsort(-scores[::-1])
    expected = [[*order[labels[order] == label], *[-1] * count][:count] for label in range(labels.max() + 1)]
    assert select_top_members(labels, list(scores), count).tolist() == expected
