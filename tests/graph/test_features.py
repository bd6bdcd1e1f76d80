from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from graphclust import InputError
from graphclust.graph.conversion import convert_data
from graphclust.graph.features import convert_features
from graphclust.graph.keys import Keys
from graphclust.graph.subset import select_nodes

KEYS = Keys(list("abc"), attributes={"vector": [[1, 2], None, [5, 6]]})


@pytest.mark.parametrize(
    ("features", "metric"),
    [
        (np.array([[1, 2], [np.nan, np.nan], [5, 6]]), None),
        ([[1, 2], None, [5, 6]], None),
        ([[1, 2], [0, 0], [5, 6]], "cosine"),
        (pd.DataFrame([[5, 6], [9, 9], [1, 2]], index=list("cza")), None),
        (pd.DataFrame({"vector": [[1, 2], None, [5, 6]]}), None),
        (pl.Series([[1, 2], None, [5, 6]]), None),
        ({"c": [5, 6], "a": [1, 2]}, None),
        ("vector", None),
    ],
)
def test_convert_features_masks_nodes_without_features(features, metric):
    actual = convert_features(features, KEYS, metric)
    assert (actual.mask.tolist(), actual.points.values.tolist()) == ([True, False, True], [[1, 2], [5, 6]])


def test_select_nodes_keeps_features():
    graph = replace(convert_data(nx.path_graph("abc")), features=convert_features("vector", KEYS))
    selected = select_nodes(convert_data(graph, weighted=False), np.array([1, 2])).features
    assert (selected.mask.tolist(), selected.points.values.tolist()) == ([False, True], [[5, 6]])
    assert select_nodes(graph, np.array([1])).features is None


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.ones((2, 4)), "2 rows, but the graph has 3 nodes"),
        ([[1, 2], [1, np.nan], [5, 6]], "Point 'b' has nan"),
        ([[1, 2], [1], [5, 6]], "Row 1.*its length is 1"),
        (pd.DataFrame([[1]], index=["z"]), "shares no key"),
        (np.full((3, 2), np.nan), "Every row of features is missing"),
        ("vectors", "Did you mean 'vector'"),
    ],
)
def test_convert_features_invalid_input_raises(features, message):
    with pytest.raises(InputError, match=message):
        convert_features(features, KEYS)
