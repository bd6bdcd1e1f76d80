import copy
from collections import defaultdict
from decimal import Decimal

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import graphclust
from graphclust import InputError
from graphclust.graph import edge_weights
from graphclust.graph.conversion import convert_data
from graphclust.neighbors.exact import find_nearest_neighbors


def get_weights(graph):
    return dict(zip(zip(graph.source.tolist(), graph.target.tolist(), strict=True), graph.weight.tolist(), strict=True))


def merge_by_reference(edges, weight_type, directed, combine):
    weights_by_pair = defaultdict(lambda: ([], []))
    for a, b, weight in edges:
        if a != b and (weight or weight_type == "distance"):
            weights_by_pair[min(a, b), max(a, b)][directed and a > b].append(weight)
    if combine is None and weight_type == "similarity":
        return {pair: max(map(sum, sides)) for pair, sides in sorted(weights_by_pair.items())}
    rule = {None: min, "min": min, "max": max, "sum": sum, "mean": np.mean}[combine]
    return {pair: rule(forward + backward) for pair, (forward, backward) in sorted(weights_by_pair.items())}


def build_input(form, n_nodes, edges):
    source, target, weight = zip(*edges, strict=True)
    if form == "sparse":
        return sparse.coo_array((weight, (source, target)), shape=(n_nodes, n_nodes))
    if form.startswith("igraph"):
        return igraph.Graph(
            n_nodes, list(zip(source, target, strict=True)), "directed" in form, edge_attrs={"w": weight}
        )
    graph = nx.empty_graph(n_nodes, nx.MultiDiGraph if "directed" in form else nx.MultiGraph)
    graph.add_weighted_edges_from(edges, "w")
    return graph


@pytest.mark.parametrize("form", ["igraph", "igraph directed", "networkx", "networkx directed", "sparse"])
@pytest.mark.parametrize("weight_type", ["distance", "similarity"])
@pytest.mark.parametrize("combine", [None, "min", "max", "sum", "mean"])
def test_convert_data_parallel_edges_match_reference(form, weight_type, combine, monkeypatch):
    monkeypatch.setattr(edge_weights, "_EDGES_PER_CALL", 7)
    edges = np.random.default_rng(0).integers(0, [12, 12, 4], (150, 3)).tolist()
    graph = convert_data(build_input(form, 14, edges), combine=combine, **{weight_type: form == "sparse" or "w"})
    expected = merge_by_reference(edges, weight_type, form == "sparse" or "directed" in form, combine)
    assert list(get_weights(graph).items()) == list(expected.items())
    assert (graph.n_nodes, graph.weight_type) == (14, weight_type)
    indptr, indices, weight = graph.adjacency
    dense = sparse.csr_array((weight, indices, indptr), shape=(14, 14)).toarray()
    assert all(dense[a, b] == dense[b, a] == value for (a, b), value in expected.items())


@pytest.mark.parametrize("weight_type", ["distance", "similarity"])
@pytest.mark.parametrize("combine", [None, "min", "max", "sum", "mean"])
@pytest.mark.parametrize("form", ["sparse", "igraph"])
def test_convert_data_sorted_edges_match_reference(form, weight_type, combine, monkeypatch):
    monkeypatch.setattr(edge_weights, "_EDGES_PER_CALL", 7)
    rng = np.random.default_rng(0)
    upper = np.triu(rng.integers(0, 3, (9, 9)))
    mirrored = upper + upper.T
    changed = [mirrored + (np.arange(81) == cell).reshape(9, 9) * step for cell in range(0, 81, 5) for step in (1, -1)]
    for dense in (upper, upper.T, mirrored, *changed):
        edges = [(a, b, int(dense[a, b])) for a, b in np.argwhere(dense > 0).tolist()]
        graph = convert_data(build_input(form, 9, edges), combine=combine, **{weight_type: form == "sparse" or "w"})
        assert list(get_weights(graph).items()) == list(
            merge_by_reference(edges, weight_type, form == "sparse", combine).items()
        )


def test_convert_data_edges_sorted_only_per_chunk_are_sorted(monkeypatch):
    monkeypatch.setattr(edge_weights, "_EDGES_PER_CALL", 2)
    assert list(get_weights(convert_data(igraph.Graph([(1, 2), (1, 3), (0, 1), (1, 2)])))) == [(0, 1), (1, 2), (1, 3)]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr", "dense", "matrix"])
def test_convert_data_symmetric_matrix_is_not_doubled(form):
    dense = np.array([[5, 2, 0, 0], [2, 0, 3, 0], [0, 3, 0, 0], [0, 0, 0, 0]])
    special = {"dense": dense, "matrix": sparse.csr_matrix(dense), "bsr": sparse.bsr_array(dense, blocksize=(2, 2))}
    matrix = special[form] if form in special else sparse.coo_array(dense).asformat(form)
    for weight_type in ["similarity"] if form == "dense" else ["similarity", "distance"]:
        before = copy.deepcopy(matrix)
        assert get_weights(convert_data(matrix, **{weight_type: True})) == {(0, 1): 2, (1, 2): 3}
        assert form in ("dense", "dok", "lil") or np.array_equal(before.data, matrix.data)


def test_convert_data_labeled_matrix_is_aligned_by_key():
    frame = pd.DataFrame([[0, 1, 4], [1, 0, 2], [4, 2, 0]], index=list("abc"), columns=list("abc"))[list("cab")]
    assert get_weights(convert_data(frame, similarity=True)) == {(0, 1): 1, (0, 2): 4, (1, 2): 2}
    for options in ({"distance": True}, {"metric": "precomputed"}, {"metric": "precomputed", "distance": True}):
        assert convert_data(frame, **options).values[0].tolist() == [0, 1, 4]


@pytest.mark.parametrize("form", ["igraph", "networkx", "sparse"])
@pytest.mark.parametrize("nine", [9, np.float32(9)])
def test_convert_data_undeclared_weights_raise(form, nine):
    triangle = build_input(form, 3, [(0, 1, nine), (1, 2, 1), (0, 2, 1)])
    with pytest.raises(InputError, match=r"similarity=.*distance=.*weighted=False"):
        convert_data(triangle)
    ignored = convert_data(triangle, weighted=False)
    assert (ignored.weight_type, ignored.weight.tolist()) == (None, [1, 1, 1])


def test_convert_data_decimals_are_weights():
    graph = nx.Graph([(0, 1, {"price": Decimal("2.5")})])
    assert convert_data(graph, distance="price").weight.tolist() == [2.5]
    with pytest.raises(InputError, match="'price'"):
        convert_data(graph)


def test_convert_data_nonnumeric_attributes_are_ignored():
    assert convert_data(nx.Graph([(0, 1, {"kind": "friend", "seen": True})])).weight_type is None
    assert convert_data(sparse.csr_array(np.array([[0, 1], [1, 0]]))).n_edges == 1
    counted = convert_data(nx.MultiGraph([(0, 1), (1, 0)]), combine="sum")
    assert (counted.weight_type, counted.weight.tolist()) == ("similarity", [2])


@pytest.mark.parametrize("invalid", [None, float("nan"), float("inf"), -1, "far", True, 1j])
def test_convert_data_invalid_weight_names_edge(invalid):
    graph = nx.Graph([("a", "b", {"km": 1}), ("b", "c", {} if invalid is None else {"km": invalid})])
    for data in (graph, igraph.Graph.from_networkx(graph, vertex_attr_hashable="name")):
        with pytest.raises(InputError, match="between 'b' and 'c'"):
            convert_data(data, distance="km")


def test_convert_data_keeps_keys():
    assert convert_data(nx.Graph([("x", (1, 2))])).keys.as_list == ["x", (1, 2)]
    assert convert_data(igraph.Graph.Formula("p-q")).keys.as_list == ["p", "q"]
    assert convert_data(pd.Series([3, 4], index=["u", "v"])).keys.as_list == ["u", "v"]


def test_convert_data_reads_every_point_container():
    expected = [[1, 2], [3, 4], [5, 7]]
    forms = (expected, np.asfortranarray(expected, np.float32), pd.DataFrame(expected).convert_dtypes())
    assert all(convert_data(form).values.tolist() == expected for form in forms)
    assert convert_data(sparse.csr_array(np.array(expected)), metric="cosine").values.tolist() == expected


def test_convert_data_rounded_distance_matrix_is_corrected_on_copy():
    matrix = np.array([[1e-8, 1, 2], [1 + 1e-8, -1e-8, 3], [2, 3, 0]])
    assert convert_data(matrix, metric="precomputed").values.tolist() == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    assert matrix[0, 0] == 1e-8


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (nx.Graph(), {}, "no nodes"),
        (igraph.Graph(), {}, "no nodes"),
        ([], {}, "no points"),
        (nx.Graph([(0, 1, {"weight": 2})]), {"distance": "wieght"}, "Did you mean 'weight'"),
        (nx.Graph([(0, 1, {"w": 10**400})]), {"distance": "w"}, "more than a float holds"),
        (nx.path_graph(2), {"distance": "km"}, "nor any other"),
        (nx.path_graph(2), {"metric": "cosine"}, "metric is for points"),
        (nx.path_graph(2), {"distance": "a", "similarity": "b"}, "only one of"),
        (nx.path_graph(2), {"combine": "median"}, "Unknown combine"),
        ([1, 2], {"distances": True}, "Did you mean 'distance'"),
        ([1, 2], {"metric": "euclid"}, "Did you mean 'euclidean'"),
        ([[0, 2], [2, 0]], {}, "looks like a distance matrix.*metric='precomputed'.*metric='euclidean'"),
        ([[0, 2], [3, 0]], {"metric": "precomputed"}, "symmetric"),
        ([[0, -2], [-2, 0]], {"metric": "precomputed"}, "negative"),
        ([[1, 2, 3]], {"similarity": True}, "must be square"),
        ([[1, 2], [3]], {}, "all of one length"),
        ([10**400], {}, "real numbers"),
        (["a", "b"], {}, "real numbers"),
        ("points.csv", {}, "found str"),
        (np.zeros((2, 2, 2)), {}, "one row each"),
        (pd.DataFrame({"x": [1, None]}, index=["p", "q"]), {}, "Point 'q' has nan in column 'x'"),
        (pd.DataFrame({"x": [1], "name": ["p"]}), {}, "not numeric: 'name'"),
        (np.ma.masked_equal([1, 2], 2), {}, "Point 1 has nan"),
        ([[1, 1], [0, 0]], {"metric": "cosine"}, "Point 1 is all zeros"),
        ([[120, 30]], {"metric": "haversine"}, "swapped"),
    ],
)
def test_convert_data_invalid_input_raises(data, options, message):
    with pytest.raises(InputError, match=message):
        convert_data(data, **options)


def test_convert_data_numeric_text_is_a_weight():
    graph = nx.Graph([(0, 1, {"weight": "9", "id": "1"}), (1, 2, {"weight": " 0.5", "id": "2"})])
    assert convert_data(graph, similarity="weight").weight.tolist() == [9, 0.5]
    with pytest.raises(InputError, match=r"numeric attributes \('weight'\)"):
        convert_data(graph)


@pytest.mark.parametrize(
    ("domain", "weights", "expected"),
    [
        ("signed", [-1, -2, -4, 0], {(0, 1): -3, (1, 2): 0}),
        ("signed", [1, 2, -np.inf, 0], {(0, 1): 3}),
        ("scores", [1, 2, 0.5, 0], {(0, 1): 2, (1, 2): 0}),
    ],
)
def test_convert_data_domain_keeps_signed_similarities(domain, weights, expected):
    edges = pd.DataFrame({"source": [0, 0, 1, 2], "target": [1, 1, 0, 1], "w": weights})
    assert get_weights(convert_data(edges, domain, similarity="w")) == expected


def test_convert_data_signed_graph_is_checked_for_positive_methods():
    edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "w": [0, 1], "v": [1, -1]})
    assert get_weights(convert_data(convert_data(edges, "scores", similarity="w"))) == {(1, 2): 1}
    with pytest.raises(InputError, match="between 'b' and 'c' has the similarity -1"):
        convert_data(convert_data(edges, "signed", similarity="v"))


def test_convert_data_records_self_loops_and_multiplicity():
    graph = convert_data(nx.MultiGraph([(0, 1), (1, 0), (1, 2), (2, 2)]))
    assert (graph.weight.tolist(), graph.edge_multiplicity.tolist()) == ([1, 1], [2, 1])
    assert graph.self_loop_weights.tolist() == [0, 0, 1]


def test_convert_data_rounding_errors_in_sparse_distances_are_zero():
    matrix = sparse.csr_array([[-2e-16, -2e-16, 3], [-2e-16, 0, 0], [3, 0, np.nan]])
    assert get_weights(convert_data(matrix, distance=True)) == {(0, 1): 0, (0, 2): 3}


@pytest.mark.parametrize("left", [["a", "c", "a"], ["a", "c", "e"], [1, 2, 3]])
@pytest.mark.parametrize("weight_type", ["distance", "similarity"])
def test_convert_data_pivot_table_matches_its_pairs(left, weight_type):
    pairs = pd.DataFrame({"source": left, "target": ["b", "d", "c"], "score": [0.9, 0.8, 0.2]})
    matrix = pairs.pivot(index="source", columns="target", values="score")
    graph = convert_data(matrix, **{weight_type: True})
    actual = {frozenset(graph.keys.as_list[node] for node in pair): w for pair, w in get_weights(graph).items()}
    assert actual == {frozenset((a, b)): score for a, b, score in pairs.itertuples(index=False)}


def test_convert_data_symmetric_matrix_with_other_column_names():
    frame = pd.DataFrame([[0, 2], [2, 0]], index=[7, 8], columns=["7", "8"])
    assert convert_data(frame, similarity=True).keys.as_list == [7, 8]
    frame.columns = ["V1", "V2"]
    assert convert_data(frame, distance=True).keys.as_list == [7, 8]
    with pytest.raises(InputError, match=r"columns .* are not its index"):
        convert_data(frame, similarity=True)


def test_convert_data_haversine_columns_are_matched_by_name():
    points = convert_data(pd.DataFrame({"Longitude": [10], "Latitude": [70]}), metric="haversine")
    assert (points.values.tolist(), points.columns) == ([[70, 10]], ("Latitude", "Longitude"))


def test_convert_data_vector_column_is_the_points():
    columns = {"title": ["x", "y", "z"], "embedding": [[1.0, 2], [3.0, 4], [5.0, 7]]}
    for data in (pd.DataFrame(columns), pl.DataFrame(columns, strict=False), pd.Series(columns["embedding"])):
        assert convert_data(data).values.tolist() == columns["embedding"]
    assert convert_data(pd.DataFrame(columns)).keys.get_attributes().columns.tolist() == ["title"]


@pytest.mark.parametrize("origin", [np.int64(1_700_000_000_000_000_000), np.int64(-(2**63)), np.uint64(2**63 - 9)])
def test_convert_data_large_integers_keep_their_differences(origin):
    timestamps = np.array([0, 1, 50, 51], origin.dtype) + origin
    for data in (timestamps, pd.DataFrame({"time": timestamps, "x": 0.5}), pl.Series(timestamps)):
        assert graphclust.spanning_tree(data).weight.tolist() == [1, 1, 49]
    neighbors = find_nearest_neighbors(convert_data(timestamps), 1, convert_data(timestamps[2:] + origin.dtype.type(3)))
    assert neighbors.distances.tolist() == [[2], [3]]


def test_convert_data_endpoint_names_with_fractions_or_a_metric_are_points():
    frame = pd.DataFrame({"from": [1.0, 2, 4], "to": [2.0, 3, 5]})
    assert convert_data(frame).n_edges == 3
    assert convert_data(frame, metric="euclidean").values.shape == convert_data(frame / 4).values.shape == (3, 2)
