from itertools import permutations

import numpy as np
import pytest

import graphclust
from graphclust.partition import label_matching


@pytest.mark.parametrize("seed", range(20))
def test_match_labels_keeps_as_many_labels_as_the_best_permutation(seed):
    rng = np.random.default_rng(seed)
    labels, previous = rng.integers(4, size=25), rng.integers(-1, 4, size=25)
    matched = label_matching.match_labels(labels, previous, 4)
    assert graphclust.metrics.compare(labels, matched).rand == 1
    assert (matched == previous).sum() == max((np.array(p)[labels] == previous).sum() for p in permutations(range(4)))
