from datetime import date

import networkx as nx
import numpy as np
import pytest

import graphclust
from graphclust import DatabaseError, InputError, LimitError
from graphclust.graph.conversion import convert_data
from graphclust.neo4j import Database
from graphclust.neo4j.client import batches
from graphclust.neo4j.reading.selection import JobLimits
from tests.support.procedure_calls import get_edges
from tests.support.sample_graph import PEOPLE, create_sample_graph, make_result, read_snapshot


@pytest.mark.parametrize(
    "options", [{"similarity": "w"}, {"distance": "w"}, {"distance": "w", "combine": "sum"}, {"weighted": False}]
)
def test_read_multigraph_equals_graph_in_memory(db, options):
    rng, graph = np.random.default_rng(1), nx.MultiDiGraph()
    graph.add_nodes_from(range(30))
    graph.add_edges_from((int(a), int(b), {"w": int(w)}) for a, b, w in rng.integers(0, [25, 25, 4], (200, 3)))
    db.load(graph, "N", "E")
    stored = db.read("N", "E", key="id", **options)
    assert stored.keys.as_list == list(range(30))
    assert get_edges(stored) == get_edges(convert_data(graph, **options))


def test_read_with_several_labels_and_types_selects_any(db, cypher):
    cypher(
        "CREATE (a:A {id: 'a'}), (b:B {id: 'b'}), (c:A:B {id: 3}), (d:C {id: 'd'}), "
        "(a)-[:X]->(b), (c)-[:Y]->(b), (a)-[:Z]->(c), (a)-[:X]->(d)"
    )
    graph = db.read(["A", "B"], ["X", "Y"], key="id")
    assert graph.keys.as_list == [3, "a", "b"]
    assert set(get_edges(graph)) == {(3, "b"), ("a", "b")}
    assert db.read(relationship="X", key="id").keys.as_list == ["a", "b", "d"]
    assert db.read(key="id").n_edges == 4


def test_read_without_key_uses_element_ids(db, cypher):
    create_sample_graph(cypher)
    graph = db.read("Person", "KNOWS", similarity="weight")
    assert set(graph.keys.as_list) == {name for (name,) in cypher("MATCH (n:Person) RETURN elementId(n)")}


def test_read_after_write_matches_own_relationships_only_by_name(db, cypher):
    create_sample_graph(cypher)
    before = db.read(weighted=False)
    result = db.write(make_result(db.read(**PEOPLE), np.arange(18) // 6), "community", relationships=True)
    after = db.read(weighted=False)
    assert (after.keys.as_list, get_edges(after)) == (before.keys.as_list, get_edges(before))
    assert db.read("Person", "CO_CLUSTERED", similarity="probability").n_edges == len(result.consensus_pairs)
    for pattern in (
        "-[r]->",
        "--",
        "-[*1..2]-",
        "<-[r {run: 'x'}]-",
        "-[:!BLOCKS]->",
        "-[r:%]-",
        "-[IS !(A|B)]-",
        "-[:KNOWS]-()--",
    ):
        with pytest.raises(InputError, match="no relationship type"):
            db.read(query=f"MATCH (source:Person){pattern}(target:Person) RETURN source, target")
    with pytest.raises(InputError, match="include CO_CLUSTERED"):
        db.read(relationship_ids=cypher("MATCH ()-[r]->() RETURN collect(elementId(r))")[0][0], weighted=False)
    for pattern in (
        "-[:$('KNOWS')]->(target)",
        "-[:!CO_CLUSTERED&!TYPICAL_MEMBER]->(target)",
        "-[r]->(target) WHERE type(r) <> 'CO_CLUSTERED'",
        "-[:`KNOWS`]->(target) WHERE source.name <> '()--()' // (a)--(b)\n",
    ):
        assert db.read(query=f"MATCH (source){pattern} RETURN source, target").n_edges == before.n_edges


def test_read_with_query_returns_its_pairs_or_nodes(db, cypher):
    create_sample_graph(cypher)
    text = (
        "MATCH (a)-[r:KNOWS]->(b) WHERE r.weight < $most RETURN a AS source, b AS target, 2 * r.weight AS {} // why\n;"
    )
    options = {"query_parameters": {"most": 2}, "key": "id"}
    graph = db.read(query=text.format("distance"), **options)
    assert (graph.weight_type, get_edges(graph)) == ("distance", {(5, 6): 2, (11, 12): 2})
    assert db.read("Person", query=text.format("w"), similarity="w", **options).n_nodes == 18
    with pytest.raises(InputError, match="similarity='w'"):
        db.read(query=text.format("w"), **options)
    optional = "MATCH (source:Person) OPTIONAL MATCH (source)-[r:KNOWS {weight: 1}]->(target) RETURN source, target, "
    sparse = db.read(query=optional + "r.weight AS similarity")
    assert (sparse.n_nodes, sparse.n_edges) == (18, 2)
    young = db.read(query="MATCH (node:Person) WHERE node.id < 4 RETURN node", properties="age", key="id")
    assert young.values.ravel().tolist() == [20, 21, 22, 23]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("MATCH (node) SET node.x = 1 RETURN node", "writes"),
        ("MATCH (n) RETURN n", "source and target"),
        ("MATCH (n RETURN n", "not valid"),
        ("MATCH (n:Person) RETURN n.id AS source, n.age AS target", "nodes"),
    ],
)
def test_read_with_invalid_query_raises_and_changes_nothing(db, cypher, query, message):
    create_sample_graph(cypher)
    before = read_snapshot(cypher)
    with pytest.raises(InputError, match=message):
        db.read(query=query)
    assert read_snapshot(cypher) == before


def test_read_with_element_ids_selects_those(db, cypher):
    create_sample_graph(cypher)
    ((nodes,),) = cypher("MATCH (n:Person) WHERE n.id < 7 RETURN collect(elementId(n))")
    ((weak,),) = cypher("MATCH ()-[r {weight: 1}]->() RETURN collect(elementId(r))")
    assert db.read(node_ids=nodes, similarity="weight").n_edges == 16
    assert get_edges(db.read(node_ids=nodes, relationship_ids=weak, similarity="weight", key="id")) == {(5, 6): 1}
    assert db.read(relationship_ids=weak, weighted=False, key="id").keys.as_list == [5, 6, 11, 12]


def test_read_points_from_vectors_properties_and_spatial_points(db, cypher):
    cypher(
        "UNWIND [2, 0, 1] AS i CREATE (:P {id: i, v: [i, 0.5], whole: [i, 1], a: i, b: i / 2.0, "
        "geo: point({latitude: 60.0, longitude: 10.0 + i}), flat: point({x: i, y: 1, z: 2})})"
    )
    assert db.read("P", vector="v", key="id").values.tolist() == [[0, 0.5], [1, 0.5], [2, 0.5]]
    assert db.read("P", vector="whole", metric="cosine", key="id").values.tolist() == [[0, 1], [1, 1], [2, 1]]
    assert db.read("P", properties=["b", "a"], key="id").values.tolist() == [[0, 0], [0.5, 1], [1, 2]]
    assert db.read("P", point="flat", key="id").values.tolist() == [[0, 1, 2], [1, 1, 2], [2, 1, 2]]
    ((metres,),) = cypher("MATCH (a:P {id: 0}), (b:P {id: 1}) RETURN point.distance(a.geo, b.geo)")
    tree = graphclust.spanning_tree(db.read("P", point="geo", key="id"))
    assert tree.weight[0] == pytest.approx(metres / 1000, rel=0.002)  # the two differ in the Earth's radius


def test_convert_vector_accepts_vector_type(db, cypher, server):
    """Community cannot store one, so the conversion is fed from a query where the server has the type."""
    from neo4j.vector import Vector

    from graphclust.neo4j.reading.points import convert_vector

    if server.version.startswith("5."):
        value = Vector([1.5, 2.0], "f32")
    else:
        ((value,),) = batches.read_rows(db.store, "RETURN vector([1.5, 2.0], 2, FLOAT32)")
    assert convert_vector(value, "v", 0, 2).tolist() == [1.5, 2.0]


def test_read_properties_keeps_missing_values_and_types(db, cypher):
    cypher("CREATE (:T {id: 1, n: 9007199254740993, s: 'x', l: [1, 2]}), (:T {id: 0, s: 'y', d: date('2020-01-02')})")
    table = db.read_properties(["n", "s", "l", "d"], label="T", key="id")
    assert table.index.tolist() == [0, 1]
    assert table.isna().values.tolist() == [[True, False, True, False], [False, False, False, True]]
    assert (table.n[1], table.s[0], table.l[1], table.d[0]) == (9007199254740993, "y", (1, 2), date(2020, 1, 2))
    assert db.read_properties(["n", "s"], label="T", key="id", skip_incomplete=True).index.tolist() == [1]


def test_read_with_through_matches_networkx(db, cypher):
    shop = nx.bipartite.random_graph(20, 8, 0.3, seed=1)
    cypher("UNWIND range(0, 19) AS i CREATE (:Customer {id: i})")
    cypher("UNWIND range(20, 27) AS i CREATE (:Product {id: i})")
    text = "UNWIND $e AS e MATCH (c:Customer {id: e[0]}), (p:Product {id: e[1]}) CREATE (c)-[:BOUGHT]->(p)"
    cypher(text, e=[*map(sorted, shop.edges), sorted(next(iter(shop.edges)))])
    expected = nx.bipartite.collaboration_weighted_projected_graph(shop, range(20))
    actual = get_edges(db.read("Customer", "BOUGHT", through="Product", key="id"))
    assert actual == pytest.approx({(min(a, b), max(a, b)): w for a, b, w in expected.edges(data="weight")})


GRAPH_ERRORS = [
    ("", {"label": "Persn"}, "label 'Persn'. Did you mean 'Person'"),
    ("", {"relationship": "KNOW"}, "type 'KNOW'. Did you mean 'KNOWS'"),
    ("", {"similarity": "wieght"}, "'wieght'. Did you mean 'weight'"),
    ("", {"similarity": None}, "similarity='weight'.*distance='weight'.*weighted=False"),
    ("", {"key": "idd"}, "'idd'. Did you mean 'id'"),
    ("", {"key": "age"}, "not unique"),
    ("", {"label": "City", "key": None}, "joins two selected nodes"),
    ("", {"simlarity": "weight"}, "Did you mean 'similarity'"),
    ("", {"distance": "weight"}, "only one"),
    ("", {"label": []}, "empty list"),
    ("", {"query": "MATCH (node:Person {id: -1}) RETURN node"}, "selection is empty"),
    ("MATCH (n {id: 3}) REMOVE n.id", {}, "1 of 18 nodes have no 'id'"),
    ("MATCH (n {id: 3}) SET n.id = [3]", {}, "number or text"),
    ("MATCH ({id: 0})-[r]->({id: 1}) REMOVE r.weight", {}, "no 'weight', such as the one between 0 and 1"),
    ("MATCH ({id: 0})-[r]->({id: 1}) SET r.weight = 'x'", {}, "between 0 and 1 has the similarity 'x'"),
    ("MATCH ({id: 0})-[r]->({id: 1}) SET r.weight = true", {"skip_incomplete": True}, "similarity True"),
    ("MATCH ({id: 0})-[r]->({id: 1}) SET r.weight = 0.0 / 0", {}, "similarity nan"),
    ("MATCH ({id: 0})-[r]->({id: 1}) SET r.weight = -1", {}, "similarity -1"),
    ("MATCH ()-[r]->() SET r.weight = 0", {}, "no edge"),
    ("MATCH ()-[r]->() DELETE r", {"relationship": None}, "no edge"),
    (
        "",
        {"relationship": None, "query": "MATCH (source:Person) RETURN source, null AS target, 1 AS weight"},
        "no edge",
    ),
    ("MATCH (a {id: 0}), (b:City) CREATE (a)-[:IN]->(b)", {"relationship": ["KNOWS", "IN"]}, "No 'IN' relationship"),
    ("", {"through": "City"}, "joins the nodes to 'City'"),
]
POINT_ERRORS = [
    ("REMOVE n.v", {"vector": "v"}, "1 of 4 nodes have no 'v', such as 2"),
    ("SET n.v = []", {"vector": "v"}, "1 of 4 nodes have no 'v', such as 2"),
    ("SET n.v = [1.0]", {"vector": "v"}, "node 2 has length 1, and the first has 2"),
    ("SET n.v = ['1', '2']", {"vector": "v"}, "node 2 .* not a list of numbers"),
    ("SET n.v = [true, false]", {"vector": "v"}, "node 2 .* not a list of numbers"),
    ("SET n.v = [1, 0.0 / 0]", {"vector": "v"}, "Point 2 has nan"),
    ("SET n.y = 1", {"vector": "x"}, "properties="),
    ("SET n.y = 1", {"vector": "w"}, "property 'w'"),
    ("SET n.x = '1'", {"properties": "x"}, "Node 2 has 'x' = '1'"),
    ("REMOVE n.x", {"properties": "x"}, "have no 'x', such as 2"),
    ("SET n.p = point({latitude: 1, longitude: 1})", {"point": "p"}, "mix coordinate systems"),
    ("SET n.p = 1", {"point": "p"}, "node 2 is not a spatial point"),
]
POINTS = "UNWIND range(0, 3) AS i CREATE (:P {id: i, v: [i, 1.0], x: i, p: point({x: i, y: 0})})"


@pytest.mark.parametrize(("modification", "options", "message"), GRAPH_ERRORS)
def test_read_invalid_graph_names_the_cause(db, cypher, modification, options, message):
    create_sample_graph(cypher)
    cypher(modification or "RETURN 1")
    with pytest.raises(InputError, match=message):
        db.cluster("forest", k=2, name="c", **(PEOPLE | options))
    assert db.runs() == []


@pytest.mark.parametrize(("modification", "options", "message"), POINT_ERRORS)
def test_read_invalid_points_names_the_cause(db, cypher, modification, options, message):
    cypher(POINTS)
    cypher(f"MATCH (n:P {{id: 2}}) {modification}")
    with pytest.raises(InputError, match=message):
        db.read("P", key="id", **options)


def test_read_with_skip_incomplete_omits_nodes_and_relationships(db, cypher):
    create_sample_graph(cypher)
    cypher(POINTS)
    cypher("MATCH (n:P {id: 2}) REMOVE n.v, n.x, n.p")
    for options in ({"vector": "v"}, {"properties": ["id", "x"]}, {"point": "p"}):
        points = db.read("P", key="id", skip_incomplete=True, **options)
        assert points.keys.as_list == points.values[:, 0].tolist() == [0, 1, 3]
    cypher("MATCH (n:P {id: 0}) SET n.v = []")
    assert db.read("P", vector="v", key="id", skip_incomplete=True).keys.as_list == [1, 3]
    cypher("MATCH ({id: 0})-[r]->({id: 1}), (n:Person {id: 17}) REMOVE r.weight, n.id")
    graph = db.read(**PEOPLE, skip_incomplete=True)
    assert (graph.n_nodes, graph.n_edges) == (17, 47 - 1 - 5)


def test_read_beyond_record_limit_streams_rows(db, cypher, monkeypatch):
    create_sample_graph(cypher)
    whole = get_edges(db.read(**PEOPLE))
    monkeypatch.setattr(batches, "_MAX_COLLECTED_VALUES", 6)
    assert get_edges(db.read(**PEOPLE)) == whole


@pytest.mark.parametrize("limits", [JobLimits(nodes=17), JobLimits(values=46)])
def test_read_beyond_job_limits_raises(db, cypher, limits):
    create_sample_graph(cypher)
    with pytest.raises(LimitError, match="limit is"):
        Database(db.store, limits).read(**PEOPLE)


def test_connect_with_invalid_arguments_names_the_cause(server, driver):
    import socket

    with pytest.raises(DatabaseError, match="user name or password") as raised:
        graphclust.neo4j.connect(server.uri, ("neo4j", "not the password"))
    assert "not the password" not in str(raised.value)
    with pytest.raises(DatabaseError, match="no database named 'other'"):
        graphclust.neo4j.connect(server.uri, server.auth, "other")
    with socket.socket() as reserved:  # bound, so that the port is nobody else's, but not listening
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(DatabaseError, match="Cannot reach Neo4j at bolt://"):
            graphclust.neo4j.connect(f"bolt://127.0.0.1:{reserved.getsockname()[1]}", server.auth)
    with pytest.raises(InputError) as raised:
        graphclust.neo4j.connect(server.uri.replace("//", "//ann:secret@"))
    assert "secret" not in str(raised.value)
    with graphclust.neo4j.connect(driver):
        pass
    assert driver.execute_query("RETURN 1").records[0][0] == 1
