import io
import json

import networkx as nx
import pytest

from graphclust import InputError
from tests.support.edge_weights import get_edge_weights

SIMILARITY = {"similarity": "weight"}
PAJEK_VERTICES = '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n'


def format_graphml(body, keys="", direction="directed"):
    namespace = "http://graphml.graphdrawing.org/xmlns"
    return f'<graphml xmlns="{namespace}">{keys}<graph edgedefault="{direction}">{body}</graph></graphml>'


def write_node_link(graph, stream):
    stream.write(json.dumps(nx.node_link_data(graph, edges="links")).encode())


@pytest.mark.parametrize("graph_type", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize(
    ("extension", "write"),
    [("graphml", nx.write_graphml), ("gexf", nx.write_gexf), ("json", write_node_link), ("gml", nx.write_gml)],
)
def test_read_graph_file_matches_networkx_graph(read_file, graph_type, extension, write):
    graph = nx.relabel_nodes(graph_type(nx.gnm_random_graph(12, 30, seed=0, directed=True)), "n{}".format)
    graph.add_edges_from(list(graph.edges())[:5])
    graph.add_node("isolated")
    expected = {}
    for index, (source, target, values) in enumerate(graph.edges(data=True)):
        values["weight"] = index + 1 if index % 2 else index + 0.5  # networkx declares one key for each type
        pair = (source, target) if graph.is_directed() else tuple(sorted((source, target)))
        expected[pair] = expected.get(pair, 0) + values["weight"]
    expected = {tuple(sorted(pair)): max(weight, expected.get(pair[::-1], 0)) for pair, weight in expected.items()}
    nx.set_node_attributes(graph, 2**53 + 1, "account")
    write(graph, stream := io.BytesIO())
    dataset = read_file(stream.getvalue(), f"graph.{extension}", data_options=SIMILARITY)
    assert get_edge_weights(dataset.data) == expected
    assert dataset.get_text("account").to_dict() == dict.fromkeys(graph, "9007199254740993")


def test_graphml_nested_graphs_are_flattened(read_file):
    inner = '<graph edgedefault="undirected"><node id="b"/><node id="c"/><edge source="b" target="c"/></graph>'
    text = format_graphml(f'<node id="a">{inner}</node><node id="d"/><edge source="d" target="b"/>')
    graph = read_file(text, "g.graphml").data
    assert (sorted(graph.keys.as_list), get_edge_weights(graph)) == (list("abcd"), {("b", "c"): 1, ("b", "d"): 1})


def test_graphml_untyped_undeclared_and_default_values_are_read(read_file):
    keys = '<key id="w" for="edge" attr.name="weight"><default>4</default></key>'
    body = '<node id="a"><data key="born">1964</data></node><node id="b"/><node id="c"/>'
    body += '<edge id="e" source="a" target="b"><data key="w">2.5</data></edge><edge id="e" source="b" target="c"/>'
    text = format_graphml(body, keys)
    dataset = read_file(text, "g.graphml", data_options=SIMILARITY)
    assert (get_edge_weights(dataset.data), dataset.get_values("born")["a"]) == ({("a", "b"): 2.5, ("b", "c"): 4}, 1964)
    with pytest.raises(InputError, match="similarity='weight'"):
        read_file(text, "g.graphml")


def test_gexf_missing_weight_is_one_and_labels_are_ids(read_file):
    nodes = "".join(f'<node id="{index}.0" label="{name}"/>' for index, name in enumerate("abc"))
    edges = '<edge source="0.0" target="1.0" type="mutual"/><edge source="1.0" target="2.0" weight="8"/>'
    text = f'<gexf xmlns="http://gexf.net/1.2"><graph><nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>'
    assert get_edge_weights(read_file(text, "g.gexf", data_options=SIMILARITY).data) == {("a", "b"): 1, ("b", "c"): 8}


def test_node_link_without_ids_refers_to_indices(read_file):
    text = json.dumps({"nodes": [{"name": "a"}, {"name": "b"}, {"name": "c"}], "links": [{"source": 2, "target": 0}]})
    assert get_edge_weights(read_file(text, "g.json").data) == {("a", "c"): 1}


@pytest.mark.parametrize("text", ["a pp b c\nd\n", "a\tbinds to\tb\tc\nd\n"])
def test_sif_has_several_targets_and_isolated_nodes(read_file, text):
    graph = read_file(text, "g.sif").data
    assert (graph.keys.as_list, get_edge_weights(graph)) == (list("abcd"), {("a", "b"): 1, ("a", "c"): 1})


@pytest.mark.parametrize("sections", ["*Arcs\n1 2 2\n2 1 2\n*Edges\n2 3\n", "\n*Edges\n2 3\n\n*Arcs\n1 2 2\n2 1 2\n"])
def test_pajek_arcs_and_edges_keep_their_weights(read_file, sections):
    graph = read_file(PAJEK_VERTICES + sections, "g.net", data_options=SIMILARITY).data
    assert get_edge_weights(graph) == {("a", "b"): 2, ("b", "c"): 1}


def test_pajek_project_gives_network_and_partitions(read_file):
    text = f"% A project\n*partition kind\n*vertices 3\n1\n1\n2\n\n*network web\n{PAJEK_VERTICES}*arcs\n1 2\n"
    dataset = read_file(text, "g.paj")
    assert (get_edge_weights(dataset.data), dataset.get_values("kind").tolist()) == ({("a", "b"): 1}, [1, 1, 2])


@pytest.mark.parametrize(
    ("text", "options", "weights"),
    [
        ("c comment\np edge 4 2\ne 1 2\ne 2 3\n", {}, [1, 1]),
        ("p sp 4 3\na 1 2 7\na 2 1 7\na 2 3 5\n", {"distance": "weight"}, [7, 5]),
        ("p max 4 2\nn 1 s\nn 3 t\na 1 2 7\na 2 3 5\n", {"similarity": "capacity"}, [7, 5]),
    ],
)
def test_dimacs_problem_types_are_read(read_file, text, options, weights):
    graph = read_file(text, "g.dimacs", data_options=options).data
    assert (graph.n_nodes, get_edge_weights(graph)) == (4, {("1", "2"): weights[0], ("2", "3"): weights[1]})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graphml", "<graphml><graph/><graph/></graphml>", "2 <graph> elements"),
        ("g.graphml", format_graphml("<hyperedge/>"), "hyperedges"),
        ("g.json", '[{"x": 1}]', "not node-link JSON"),
        ("g.json", '{"nodes": [{"id": "a"}], "links": [{"source": "a", "target": 0}]}', "'0' is not in"),
        ("g.sif", "a pp b\nc pp\n", "line 2"),
        ("g.paj", 2 * f"*network n\n{PAJEK_VERTICES}", "2 networks"),
        ("g.net", f"{PAJEK_VERTICES}*Links\n1 2\n", "not a valid pajek"),
        ("g.dimacs", "p cnf 3 1\n1 -2 0\n", "'p edge'"),
    ],
)
def test_read_graph_file_invalid_content_names_cause(read_file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_file(text, name)
