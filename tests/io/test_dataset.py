import gzip

import igraph
import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from graphclust import InputError
from tests.support.edge_weights import get_edge_weights

FEATURES = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 2)), columns=["height", "width"])
EDGES = "source,target,weight\n01,1,2.5\n1,b,4\nb,1,3\n"
WEIGHTS = {("01", "1"): 2.5, ("1", "b"): 4}
SIMILARITY = {"similarity": "weight"}


def format_with_column(name, values):
    return pd.concat([pd.Series(values, name=name), FEATURES], axis=1).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", [5, 9, 2, 77, 4, 1, 8, 30]),
        ("CustomerID", [5, 5, 2, 2, 4, 1, 8, 30]),
        ("account", [f"{i * i:03}" for i in range(8)]),
        ("", range(8)),
        ("true_label", [0, 1] * 4),
        ("Cluster 2", [0, 1] * 4),
        ("day", ["10.03.2024"] * 8),
    ],
)
def test_find_feature_columns_excludes_ids_and_labels_with_note(read_file, name, values):
    dataset = read_file(format_with_column(name, values))
    assert np.array_equal(dataset.data.values, FEATURES)
    assert repr(name or "column 1") in " ".join(dataset.notes)


@pytest.mark.parametrize(
    "values", [range(1, 9), [40113, 52999, 10001, 77777, 12345, 54321, 99999, 20202], [0, 1, 2, 1] * 2]
)
def test_find_feature_columns_ambiguous_values_raise(read_file, values):
    text = format_with_column("thing", values)
    with pytest.raises(InputError, match=r"--exclude 'thing'.*--include 'thing'"):
        read_file(text)
    assert read_file(text, exclude=("THING",)).used_columns == ("height", "width")
    assert read_file(text, include=("thing",)).used_columns == ("thing", "height", "width")


def test_find_feature_columns_follows_options(read_file):
    text = format_with_column("rooms", [3, 5, 4, 3, 9, 4, 3, 5])
    assert read_file(text).used_columns == ("rooms", "height", "width")
    assert read_file(text, columns=("w*", "2")).used_columns == ("width", "height")
    assert read_file(text, reserved=("Rooms",)).used_columns == ("height", "width")
    with pytest.raises(InputError, match="Did you mean 'height'"):
        read_file(text, columns=("heigth",))
    with pytest.raises(InputError, match="row 5, column 'rooms': '3' is also in row 2"):
        read_file(text, id="rooms")


def test_read_dataset_haversine_orders_latitude_first(read_file):
    assert read_file("lon,lat\n13.4,52.5\n2.3,48.9\n", data_options={"metric": "haversine"}).used_columns == (
        "lat",
        "lon",
    )


def test_read_dataset_table_keeps_categories_and_missing_values(read_file):
    text = "name,age,sex,mail\nAnn,31,f,a@x\nBo,,m,b@x\nCy,45,m,c@x\nDi,n/a,,d@x\nEd,50,m,e@x\nFlo,20,f,f@x\n"
    frame = read_file(text, input_types=("graph", "points", "table")).data
    assert (list(frame.columns), frame.index[1], frame.isna().sum().tolist()) == (["age", "sex"], "Bo", [2, 1])


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        EDGES.upper().replace("B", "b").replace(",", ";").replace(".", ","),
        "Exported,today,by me\n" + EDGES,
        "weight,To,From\n2.5,1,01\n4,b,1\n3,1,b\n",
        "# A graph, with a comment\n# nodes: 3\n01 1 2.5\n1 b 4\nb\t1 3\n",
    ],
)
def test_read_edge_list_keeps_ids_and_merges_reciprocal_pairs(read_file, text):
    assert get_edge_weights(read_file(text, "edges.txt", data_options=SIMILARITY).data) == WEIGHTS


def test_read_edge_list_merges_unicode_forms_and_notes_letter_case(read_file):
    dataset = read_file("from,to\nJos\u00e9,ann\nJose\u0301,Ann\n")
    assert dataset.data.keys.as_list == ["Jos\u00e9", "ann", "Ann"]
    assert "'ann', 'Ann' differ only in letter case" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        (EDGES, {}, "similarity='weight'.*distance='weight'.*weighted=False"),
        (EDGES.replace("4", "-4"), {"data_options": SIMILARITY}, "row 3, column 'weight'"),
        (EDGES.replace(",b,", ",,"), {"data_options": SIMILARITY}, "row 3, column 'target'"),
        ("1,2\n2,3\n3,1\n", {}, "--kind points or --kind edges"),
        ("person,friend\nann,bo\nbo,cy\n", {}, "--kind"),
        ("user_id,item_id,rating\n1,70,5\n1,80,3\n", {}, "--kind"),
        ("ann,bo\ncy,di\n", {"kind": "edges"}, "--header.*--no-header"),
        (EDGES, {"columns": ("weight",), "data_options": SIMILARITY}, "Drop one"),
        (",a,b\na,1,0.5\nb,0.5,1\n", {}, "--matrix distance"),
    ],
)
def test_read_dataset_ambiguous_input_names_option(read_file, text, roles, message):
    with pytest.raises(InputError, match=message):
        read_file(text, **roles)


def test_read_dataset_kind_resolves_ambiguity(read_file):
    assert read_file("1,2\n2,3\n3,1\n", kind="points").data.values.tolist() == [[1, 2], [2, 3], [3, 1]]
    assert read_file("1,2\n2,3\n3,1\n", kind="edges").data.n_edges == 3
    assert read_file("person,friend\nann,bo\nbo,cy\n", source="person", target="friend").data.n_edges == 2


def test_read_dataset_matrix_is_matched_by_name(read_file):
    points = read_file(",b,c,a\na,1,2,0\nb,0,3,1\nc,3,0,2\n", matrix="distance").data
    assert (points.metric, points.values.tolist()) == ("precomputed", [[0, 1, 2], [1, 0, 3], [2, 3, 0]])


def test_read_edge_list_node_table_gives_order_columns_and_isolated_nodes(read_file, tmp_path):
    (nodes := tmp_path / "nodes.csv").write_text("id,team\nb,x\nalone,y\n1,x\n01,z\n")
    dataset = read_file(EDGES, data_options=SIMILARITY, nodes=nodes)
    assert get_edge_weights(dataset.data) == WEIGHTS
    assert dataset.get_text("team").to_dict() == {"b": "x", "alone": "y", "1": "x", "01": "z"}
    with pytest.raises(InputError, match="row 5, column 'target': 'new' is not in"):
        read_file(EDGES + "b,new,1\n", data_options=SIMILARITY, nodes=nodes)


@pytest.mark.parametrize("extension", ["graphml", "graphmlz", "gml", "net", "ncol", "lgl"])
def test_read_graph_file_matches_igraph_writer(read_file, tmp_path, extension):
    graph = igraph.Graph.TupleList([(*pair, weight) for pair, weight in WEIGHTS.items()], weights=True)
    graph.write(str(path := tmp_path / f"written.{extension}"))
    compressed = gzip.compress(path.read_bytes())
    assert (
        get_edge_weights(read_file(compressed, f"graph.{extension}.gz", data_options={"distance": "Weight"}).data)
        == WEIGHTS
    )
    with pytest.raises(InputError, match="say what they mean"):
        read_file(compressed, f"graph.{extension}.gz")


@pytest.mark.parametrize("extension", ["graphml", "gml"])
def test_read_graph_file_keeps_networkx_names_and_attributes(read_file, tmp_path, extension):
    graph = networkx.Graph([("Zoë", '007 & "Q"')])
    networkx.set_node_attributes(graph, 3, "floor")
    getattr(networkx, f"write_{extension}")(graph, path := tmp_path / "written")
    assert read_file(path.read_bytes(), f"graph.{extension}").get_text("floor").to_dict() == {
        "Zoë": "3",
        '007 & "Q"': "3",
    }


@pytest.mark.parametrize(("extension", "write"), [("npz", sparse.save_npz), ("mtx", io.mmwrite)])
def test_read_sparse_matrix_gives_graph(read_file, tmp_path, extension, write):
    write(path := tmp_path / f"written.{extension}", sparse.csr_array([[0, 2.0, 0], [2, 0, 5], [0, 5, 0]]))
    assert get_edge_weights(read_file(path.read_bytes(), f"a.{extension}", matrix="similarity").data) == {
        (0, 1): 2,
        (1, 2): 5,
    }


@pytest.mark.parametrize("prefix", ["", "+", "+49 "])
def test_find_feature_columns_never_takes_phone_numbers(read_file, prefix):
    numbers = [
        f"{prefix}151 {index % 6}37 482" if " " in prefix else f"{prefix}415555{index % 6}137" for index in range(8)
    ]
    assert read_file(format_with_column("Home phone", numbers)).used_columns == ("height", "width")
    with pytest.raises(InputError, match="'contact' looks like a phone"):
        read_file(format_with_column("contact", numbers))


def test_find_feature_columns_takes_measurement_named_phone(read_file):
    assert "phone hours" in read_file(format_with_column("phone hours", np.arange(8) / 7)).used_columns


def test_read_dataset_symmetric_table_needs_option(read_file):
    text = "1,0.9,0.1\n0.9,1,0.2\n0.1,0.2,1\n"
    with pytest.raises(InputError, match="--matrix similarity"):
        read_file(text)
    assert get_edge_weights(read_file(text, matrix="similarity").data) == {(0, 1): 0.9, (0, 2): 0.1, (1, 2): 0.2}
    assert read_file(text, kind="points").data.values.shape == (3, 3)


def test_read_dataset_pivot_table_keeps_column_keys(read_file):
    dataset = read_file("left,b,d\na,0.9,\nc,,0.8\n", matrix="similarity")
    assert get_edge_weights(dataset.data) == {("a", "b"): 0.9, ("c", "d"): 0.8}
    assert dataset.index.tolist() == list("acbd")


def test_read_dataset_keeps_precision_of_integer_timestamps(read_file):
    text = "time\n" + "".join(f"{1_700_000_000_000_000_000 + offset}\n" for offset in (0, 1, 50))
    assert np.diff(read_file(text).data.values.ravel()).tolist() == [1, 49]
