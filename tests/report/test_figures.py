"""The plotly views."""

import networkx
import numpy as np
import pandas as pd
import pytest

import graphclust
from graphclust import InputError
from graphclust.graph.conversion import convert_data
from graphclust.report import VIEWS


def test_plot_shows_values_of_result():
    result = graphclust.forest_clusters(networkx.karate_club_graph(), similarity="weight")
    assert all(result.plot(view).data for view in VIEWS)
    markers = result.plot().data[1]
    assert np.array_equal(markers.customdata, np.column_stack([result.labels, result.confidence]))
    assert (np.diff(markers.marker.opacity[np.argsort(result.confidence)]) >= 0).all()
    heatmap = result.plot("heatmap").data[0]
    assert np.allclose(heatmap.z, [[result.same_cluster(int(a), int(b)) for b in heatmap.x] for a in heatmap.y])
    assert result.plot("doubt").data[0].x[0] == result.confidence.min()
    assert list(result.plot("sizes").data[0].y) == np.bincount(result.labels).tolist()


def test_plot_with_tree_cut_shows_longest_edges():
    bars = graphclust.mst_clusters([0, 1, 5, 7, 20], 3).plot("k").data[0]
    assert bars.y.tolist() == [13, 4, 2, 1]
    assert bars.marker.color[0] == bars.marker.color[1] != bars.marker.color[2]


def test_plot_with_unavailable_view_raises():
    result = graphclust.mst_clusters([0, 1, 5], 2)
    with pytest.raises(InputError, match="nothing to show"):
        result.plot("doubt")
    with pytest.raises(InputError, match="Did you mean 'heatmap'"):
        result.plot("heat map")


def test_plot_with_named_columns_titles_axes():
    layout = graphclust.mst_clusters(pd.DataFrame({"age": [1, 2, 9], "income": [3, 4, 9]}), 2).plot().layout
    assert (layout.xaxis.title.text, layout.yaxis.title.text) == ("age", "income")


def test_plot_with_large_graph_samples_every_cluster():
    data = convert_data(networkx.path_graph(9020))
    result = graphclust.Result(
        labels=np.arange(9020) // 9000, keys=data.keys, method="forest", parameters={}, data=data
    )
    labels = result.plot().data[1].customdata[:, 0]
    assert (set(labels), len(labels)) == ({0, 1}, 6000)
