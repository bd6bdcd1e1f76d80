"""The mapping from node keys to indices."""

import pytest

from graphclust import InputError
from graphclust.graph.keys import Keys


@pytest.mark.parametrize("known", [range(5), range(2, 9), range(0)])
@pytest.mark.parametrize("queries", [range(-2, 8), range(7, -3, -3), range(0)])
def test_find_indices_of_ranges_matches_list_index(known, queries):
    expected = [known.index(key) if key in known else -1 for key in queries]
    assert Keys(known).find_indices(queries).tolist() == expected


def test_find_indices_raises_only_for_repeated_key():
    keys = Keys(["a", "b", "a", "c", "a"])
    assert keys.find_indices(["c", "b", "d"]).tolist() == [3, 1, -1]
    with pytest.raises(InputError, match="'a'"):
        keys.find_indices(["b", "a"])
