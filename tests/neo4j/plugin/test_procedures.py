"""What the procedures return and store, on a real server."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import neo4j
import networkx as nx
import numpy as np
import pytest
from neo4j.exceptions import ClientError
from sklearn.metrics import adjusted_rand_score, silhouette_score

import graphclust
from graphclust.neo4j.job import list_option_names
from graphclust.neo4j.plugin.case_conversion import to_camel_case
from graphclust.neo4j.plugin.procedures import PROCEDURES
from graphclust.registry import METHODS
from tests.support.procedure_calls import CLUB, call_procedure, load_club, run_query, wait_until

POINTS = {"label": "Member", "vector": "place", "key": "id"}
JOBS = {
    "forest": {**CLUB, "k": 3, "seed": 7, "hierarchy": True},
    "mst": {**CLUB, "n_clusters": 4},
    "threshold": {**CLUB, "r": 3},
    "diameter": {**POINTS, "max_diameter": 1.0},
    "entities": CLUB,
    "consensus": {"label": "Member", "key": "id", "properties": ["side", "third", "club"], "k": 2},
    "ensemble": {**POINTS, "k": 2, "members": ["mst", "kmeans"], "n_runs": 4, "seed": 3},
    "anticluster": {**POINTS, "k": 2, "categories": ["club"], "seed": 5},
}


@pytest.fixture
def club(driver):
    return load_club(driver)


def read_database(driver):
    """Return the content of the database, without times and random tokens."""
    return [
        run_query(driver, "MATCH (n:Member) RETURN n {.*, foundMarker: 0} AS n ORDER BY n.id"),
        run_query(
            driver, "MATCH (a)-[r]->(b) RETURN [a.id, b.id, type(r), a.level, properties(r)] AS row ORDER BY row"
        ),
        run_query(driver, "MATCH (c:GraphclustCluster) RETURN c {.*, typicalMarker: 0} ORDER BY c.level, c.id"),
        run_query(driver, "MATCH (r:GraphclustRun) RETURN r {.*, times: 0, ledger: 0, revision: 0}"),
        run_query(driver, "MATCH (n:!Member) RETURN labels(n) AS labels, count(*) ORDER BY labels"),
    ]


def get_groups(rows):
    found = {}
    for row in rows:
        found.setdefault(row["cluster"], set()).add(row["node"]["id"])
    return sorted(map(sorted, found.values()))


def test_procedures_exist_for_every_method_and_mode(driver):
    listed = run_query(driver, "SHOW PROCEDURES YIELD name, mode WHERE name STARTS WITH 'graphclust.'")
    modes = {row["name"].removeprefix("graphclust."): row["mode"] for row in listed}
    for method in METHODS:
        assert [modes[f"{method}.{mode}"] for mode in ("stream", "stats", "write")] == ["READ", "READ", "WRITE"]
    assert set(JOBS) == set(METHODS)


@pytest.mark.parametrize("method", JOBS)
def test_write_stores_the_same_as_the_adapter(driver, club, method):
    options, before = JOBS[method], read_database(driver)
    rows, (stats,) = (
        call_procedure(driver, f"{method}.stream", options),
        call_procedure(driver, f"{method}.stats", options),
    )
    (plan,) = call_procedure(driver, f"{method}.dryRun", {**options, "name": "found"})
    assert read_database(driver) == before
    (run,) = call_procedure(driver, f"{method}.write", {**options, "name": "found"})
    by_procedure = read_database(driver)
    assert run_query(driver, "CALL graphclust.runs()") == [run]
    (dropped,) = run_query(driver, "CALL graphclust.drop('found')")
    assert read_database(driver) == before
    with graphclust.neo4j.connect(driver) as db:
        result = db.cluster(method, name="found", **options)
    assert read_database(driver) == by_procedure != before
    assert [(row["node"]["id"], row["cluster"]) for row in rows] == list(zip(result.nodes, result.labels, strict=True))
    assert [row["confidence"] for row in rows] == [row["n"].get("foundConfidence") for row in by_procedure[0]]
    assert stats["clusterCount"] == run["clusterCount"] == result.n_clusters
    assert dropped["clusterCount"] == len(by_procedure[2])
    assert stats["nodeCount"] == run["nodeCount"] == plan["nodeCount"] == dropped["nodeCount"] == 34
    assert stats["clusterSizes"]["max"] == np.bincount(result.labels).max()


def test_write_on_rerun_stores_the_same_as_the_adapter(driver, club):
    def run_sequence(write):
        write("forest", {**JOBS["forest"], "relationships": True})
        write("forest", {**JOBS["forest"], "k": 2})
        middle = read_database(driver)
        write("mst", JOBS["mst"])
        return middle, read_database(driver), run_query(driver, "CALL graphclust.drop('found')")

    by_procedure = run_sequence(lambda method, job: call_procedure(driver, f"{method}.write", {**job, "name": "found"}))
    with graphclust.neo4j.connect(driver) as db:
        assert run_sequence(lambda method, job: db.cluster(method, name="found", **job)) == by_procedure


@pytest.mark.parametrize(
    "n_unselected", [0, 9000]
)  # many unselected nodes make the plugin expand nodes instead of scanning a type
def test_threshold_stream_matches_connected_components(driver, club, n_unselected):
    run_query(driver, "UNWIND range(1, $n) AS i CREATE (:Other)-[:KNOWS {weight: 9.5}]->(:Other)", n=n_unselected)
    club.remove_edges_from([(a, b) for a, b, weight in club.edges(data="weight") if weight <= 3])
    expected = sorted(map(sorted, nx.connected_components(club)))
    assert get_groups(call_procedure(driver, "threshold.stream", {**CLUB, "threshold": 3})) == expected
    if n_unselected:
        config_without_label = {"relationship": "KNOWS", "similarity": "weight", "r": 3}
        assert (
            call_procedure(driver, "threshold.stats", config_without_label)[0]["clusterCount"]
            == len(expected) + n_unselected
        )


def test_stream_with_entity_lists_selects_those(driver, club):
    rows = run_query(
        driver,
        "MATCH (n:Member {side: 1}) OPTIONAL MATCH (n)-[r:KNOWS WHERE r.weight > 3]->(:Member {side: 1}) "
        "WITH collect(DISTINCT n) AS nodes, collect(r) AS links "
        "CALL graphclust.threshold.stream({nodes: nodes, relationships: links, similarity: 'weight', r: 0}) "
        "YIELD node, cluster RETURN node, cluster",
    )
    part = club.subgraph(node for node, side in club.nodes(data="side") if side).copy()
    part.remove_edges_from([(a, b) for a, b, weight in part.edges(data="weight") if weight <= 3])
    assert get_groups(rows) == sorted(map(sorted, nx.connected_components(part)))


@pytest.mark.parametrize("n_unselected", [0, 3000])  # a scan, or an expansion of the selected nodes
def test_stream_reads_uncommitted_relationships_of_selected_types(driver, n_unselected):
    run_query(driver, "UNWIND range(1, $n) AS i CREATE (:Other)-[:KNOWS {weight: 9.5}]->(:Other)", n=n_unselected)
    run_query(
        driver,
        "UNWIND range(0, 8, 2) AS i CREATE (a:Member {id: i})-[:KNOWS {weight: 5}]->(:Member {id: i + 1}), "
        "(a)-[:KNOWS {weight: 5}]->(a)",
    )
    changes = (
        "MATCH (:Member {id: 0})-[r]->({id: 1}) DELETE r",
        "MATCH (:Member {id: 2})-[r]->({id: 3}) SET r.weight = 1",
        "MATCH (a:Member {id: 5}), (b:Member {id: 6}) CREATE (a)-[:KNOWS {weight: 4}]->(b)",
        "MATCH (a:Member {id: 1}), (b:Member {id: 2}) CREATE (a)-[:AVOIDS {weight: 4}]->(b)",
        "MATCH (n:Member {id: 9}) DETACH DELETE n CREATE (:Member {id: 10})",
    )
    with driver.session() as session, session.begin_transaction() as transaction:
        for text in changes:
            transaction.run(text).consume()
        rows = transaction.run("CALL graphclust.threshold.stream($config)", config={**CLUB, "r": 3}).data()
    assert get_groups(rows) == [[0], [1], [2], [3], [4, 5, 6, 7], [8], [10]]


def test_stream_without_weight_option_refuses_what_cypher_converts_to_a_number(driver):
    run_query(driver, "CREATE (:Member)-[:KNOWS {userId: 7, note: 'a'}]->(:Member)-[:KNOWS {weight: 1}]->(:Other)")
    texts = ["2", " -1.5e3 ", ".5", "1f", "1_0", "0x1p3", "0x10", "NaN", "-Infinity", "2020-01-01", "1.2.3", "", "two"]
    config = {"label": "Member", "relationship": "KNOWS", "name": "found"}
    assert call_procedure(driver, "forest.dryRun", config)[0]["edgeCount"] == 1  # the weight leaves the selection
    run_query(driver, "MATCH (n:Other) DETACH DELETE n")
    for value in [2, 0.5, True, [1], *texts]:
        text = "MATCH ()-[r]->() SET r.x = $value RETURN toFloatOrNull(r.x) IS NOT NULL AS isNumber"
        (row,) = run_query(driver, text, value=value)
        with pytest.raises(ClientError, match=r"carry numbers \('x'\)") if row["isNumber"] else nullcontext():
            call_procedure(driver, "forest.dryRun", config)


@pytest.mark.clears_query_cache
def test_write_rerun_and_drop_maintain_the_users_index(driver, club):
    run_query(driver, "CREATE INDEX FOR (n:Member) ON (n.found, n.side)")
    run_query(driver, "CALL db.awaitIndexes()")
    seek = "MATCH (n:Member) USING INDEX n:Member(found, side) WHERE n.found = 1 AND n.side >= 0 RETURN n.id AS id"
    for k in (2, 5):
        call_procedure(driver, "mst.write", {**CLUB, "k": k, "name": "found"})
        members = [row["n"]["id"] for row in read_database(driver)[0] if row["n"]["found"] == 1]
        assert sorted(row["id"] for row in run_query(driver, seek)) == members != []
    run_query(driver, "CALL graphclust.drop('found')")
    assert run_query(driver, seek) == []


def test_evaluate_reads_each_property_type_as_cypher_distinguishes_it(driver):
    values = ["i > 1", "'' + i", "i / 2.0", "[i]", "[i / 2.0]", "['a' + i]", "[i > 1]", "date({year: 2000 + i})"]
    values += ["CASE i WHEN 0 THEN [] ELSE [i] END", "CASE i WHEN 0 THEN 'a' ELSE i END", "point({x: i, y: 0})"]
    properties = ", ".join(f"p{column}: {value}" for column, value in enumerate(values))
    run_query(driver, f"UNWIND [0, 0, 1, 2, 2, 2] AS i CREATE (:Member {{truth: i, {properties}}})")
    for column in range(len(values)):
        (expected,) = run_query(driver, "MATCH (n) RETURN count(DISTINCT n[$name]) AS n", name=f"p{column}")
        (scores,) = call_procedure(driver, "evaluate", {"label": "Member", "clusters": f"p{column}", "truth": "truth"})
        assert scores["clusterCount"] == expected["n"], values[column]


def test_write_in_open_transaction_sees_changes_and_rolls_back(driver):
    with driver.session() as session, session.begin_transaction() as transaction:
        transaction.run("UNWIND [[0, 2], [1, 2], [2, 7]] AS p CREATE (:Point {id: p[0], at: [p[1]]})").consume()
        transaction.run("CALL graphclust.mst.write({label: 'Point', vector: 'at', k: 2, name: 'part'})").consume()
        assert transaction.run("MATCH (n:Point) RETURN n.part ORDER BY n.id").value() == [0, 0, 1]
        transaction.rollback()
    assert run_query(driver, "MATCH (n) RETURN n") == []


def test_stream_with_query_parameters_keeps_their_types(driver):
    run_query(driver, "UNWIND range(1, 6) AS i CREATE (:Visit {id: i, day: date({year: 2020, month: i}), at: [i * i]})")
    rows = run_query(
        driver,
        "MATCH (out:Visit {id: 5}) CALL graphclust.mst.stream({vector: 'at', k: 2, query: $query, "
        "queryParameters: {since_day: date('2020-02-15'), out: [out]}}) YIELD node, cluster RETURN node, cluster",
        query="MATCH (node:Visit) WHERE node.day > $since_day AND NOT node IN $out RETURN node",
    )
    assert get_groups(rows) == [[3, 4], [6]]


def test_codec_transfers_mixed_vectors_and_unusual_text(driver):
    keys = ["", "a\0b", "日本 😀", "`'\"\\", "x" * 70_000]
    vectors = [[0, 0], [0.5, 0.0], [1, 0], [2**40, 1], [2.0**40, 0.5]]
    run_query(
        driver, "UNWIND range(0, 4) AS i CREATE (:`Ü b` {id: $keys[i], v: $vectors[i]})", keys=keys, vectors=vectors
    )
    config = {"label": "Ü b", "vector": "v", "key": "id", "k": 2}
    assert get_groups(call_procedure(driver, "mst.stream", config)) == [sorted(keys[:3]), sorted(keys[3:])]
    call_procedure(driver, "mst.write", {**config, "name": "it`s 😀\\"})
    found = run_query(driver, "MATCH (node:`Ü b`) RETURN node, node[$name] AS cluster", name="it`s 😀\\")
    assert get_groups(found) == [sorted(keys[:3]), sorted(keys[3:])]


def test_codec_transfers_vector_type_as_numbers(server, driver, club):
    # Community cannot store one, so it travels as a faulty weight, which the error quotes.
    value = "[1.5, 2.0]" if server.version.startswith("5.") else "vector([1.5, 2], 2, FLOAT32)"
    query = f"MATCH (source)-[:KNOWS]->(target) RETURN source, target, {value} AS similarity"
    with pytest.raises(ClientError, match=r"similarity \[1\.5, 2\.0\]"):
        call_procedure(driver, "mst.stream", {"query": query, "k": 2})


def test_evaluate_matches_sklearn_and_networkx(driver, club):
    third, side, place = ([value for _, value in club.nodes(data=name)] for name in ("third", "side", "place"))
    (alone,) = call_procedure(driver, "evaluate", {"label": "Member", "clusters": "third", "truth": "club"})
    assert alone["external"]["adjustedRand"] == pytest.approx(adjusted_rand_score(side, third))
    assert (alone["nodeCount"], alone["clusterCount"], alone["internal"]) == (34, 3, {})
    (on_graph,) = call_procedure(driver, "evaluate", {**CLUB, "clusters": "third"})
    parts = [[node for node in club if third[node] == number] for number in range(3)]
    assert on_graph["internal"]["modularity"] == pytest.approx(nx.community.modularity(club, parts))
    (on_points,) = call_procedure(driver, "evaluate", {**POINTS, "clusters": "third"})
    assert on_points["internal"]["silhouette"] == pytest.approx(silhouette_score(place, third))


def test_assign_labels_new_node(driver, club):
    call_procedure(driver, "mst.write", {**POINTS, "k": 2, "name": "found", "writeRelationships": False})
    run_query(driver, "CREATE (:Member {id: 99, place: [10.5, 0.5]})")
    assert run_query(driver, "CALL graphclust.assign('found') YIELD assigned") == [{"assigned": 1}]
    assert run_query(driver, "MATCH (a {id: 99}), (b:Member {id: 33}) RETURN a.found = b.found AS same") == [
        {"same": True}
    ]
    assert run_query(driver, "MATCH ()-[r:!KNOWS]->() RETURN r") == []


def test_forest_with_max_cluster_size_streams_stores_and_updates_levels(driver, club):
    config = {**CLUB, "hierarchy": True, "maxClusterSize": 5}
    levels = [row["levels"] for row in call_procedure(driver, "forest.stream", config)]
    assert len(levels[0]) > 1 and np.bincount([row[-1] for row in levels]).max() <= 5
    assert {row["levels"] for row in call_procedure(driver, "mst.stream", {**CLUB, "k": 2})} == {None}
    call_procedure(driver, "forest.write", {**config, "name": "found"})
    read_levels = "MATCH (n:Member WHERE n.id < 99) WITH n ORDER BY n.id RETURN collect(n.foundLevels) AS levels"
    assert run_query(driver, read_levels) == [{"levels": levels}]
    tree = {row["community"]: row for row in run_query(driver, "CALL graphclust.hierarchy('found')")}
    assert {(row["level"], row["cluster"]): row["size"] for row in tree.values()} == Counter(
        pair for row in levels for pair in enumerate(row)
    )
    assert all(tree[row["parent"]]["level"] == row["level"] - 1 for row in tree.values() if row["level"])
    assert {row["parent"] for row in tree.values() if not row["level"]} == {None}
    run_query(driver, "MATCH (n:Member {id: 16}) CREATE (n)-[:KNOWS {weight: 1}]->(:Member {id: 99})")
    call_procedure(driver, "forest.write", {**config, "name": "found"})
    assert run_query(driver, read_levels)[0]["levels"][33] == levels[33]
    assert {row["changed"] for row in run_query(driver, "CALL graphclust.hierarchy('found')")} == {True, False}


def test_forest_with_relationship_and_vector_clusters_isolated_node_by_features(driver, club):
    run_query(driver, "CREATE (:Member {id: 99, place: [10.5, 0.5]})")
    config = {**CLUB, "relationship": {"KNOWS": 2}, "vector": "place", "k": 2}
    clusters = {row["node"]["id"]: row["cluster"] for row in call_procedure(driver, "forest.stream", config)}
    assert clusters[99] == clusters[33] != clusters[0]
    with pytest.raises(ClientError, match="names both"):
        call_procedure(driver, "mst.stream", config)


def test_stats_with_mappings_keeps_the_users_names(driver):
    run_query(driver, "UNWIND [1, 2] AS i CREATE (:a_b {c_d: i})-[:e_f]->(:G {h: i})")
    selection = {"relationship": {"e_f": 1.0}, "key": {"a_b": "c_d", "G": "h"}}
    (stats,) = call_procedure(driver, "mst.stats", {**selection, "k": 2})
    assert stats["selection"] == {**selection, "label": ["G", "a_b"]}


def test_describe_returns_findings_and_stores_titles(driver, club):
    config = {**POINTS, "k": 2}
    rows = call_procedure(driver, "mst.describe", {**config, "attributes": "club"})
    for row in rows:
        (name,) = {node["club"] for node in row["typicalMembers"] + row["centralMembers"]}
        assert (row["size"], row["findings"][0]["value"], row["findings"][0]["effectSize"] > 1) == (17, name, True)
        assert name in row["title"]
    call_procedure(driver, "mst.write", {**config, "name": "found"})
    run_query(driver, "MATCH (c:GraphclustCluster {id: 0}) SET c.title = 'Mine'")
    expected = [{"title": "Mine"}, {"title": rows[1]["title"]}]
    assert run_query(driver, "CALL graphclust.describe('found', {attributes: ['club']}) YIELD title") == expected
    assert run_query(driver, "MATCH (c:GraphclustCluster) RETURN c.title AS title ORDER BY c.id") == expected


def test_review_returns_pairs_whose_decisions_bind_the_rerun(driver):
    run_query(
        driver,
        "UNWIND range(0, 19) AS i CREATE (:Record {id: 2 * i})-[:SCORED {score: i / 20.0}]->(:Record {id: 2 * i + 1})",
    )
    config = {"label": "Record", "similarity": "score", "key": "id", "mustLink": "SAME", "cannotLink": "DIFFERENT"}
    call_procedure(driver, "entities.write", {**config, "name": "entity"})
    overrule = (
        "CALL graphclust.review('entity', 4) YIELD source, target, probability, sameEntity "
        "FOREACH (_ IN CASE WHEN sameEntity THEN [1] END | CREATE (source)-[:DIFFERENT]->(target)) "
        "FOREACH (_ IN CASE WHEN NOT sameEntity THEN [1] END | CREATE (source)-[:SAME]->(target)) "
        "RETURN 0 < probability < 1 AND sameEntity = (source.entity = target.entity) AS isConsistent"
    )
    assert run_query(driver, overrule) == [{"isConsistent": True}] * 4
    call_procedure(driver, "entities.write", {**config, "name": "entity"})
    holds = "MATCH (a)-[r:SAME|DIFFERENT]->(b) RETURN (a.entity = b.entity) = (r:SAME) AS holds"
    assert run_query(driver, holds) == [{"holds": True}] * 4
    assert len(run_query(driver, "CALL graphclust.review('entity')")) <= 16


def test_assign_with_outlier_leaves_it_unassigned_by_default(driver, club):
    call_procedure(driver, "forest.write", {**POINTS, "k": 2, "name": "found"})
    run_query(driver, "CREATE (:Member {id: 99, place: [5.0, 900.0]})")
    columns = "YIELD assigned, unassigned RETURN [assigned, unassigned] AS counts"
    assert run_query(driver, f"CALL graphclust.assign('found') {columns}") == [{"counts": [0, 1]}]
    assert run_query(driver, f"CALL graphclust.assign('found', {{assignAll: true}}) {columns}") == [{"counts": [1, 0]}]


def test_write_in_read_transaction_raises(driver, club):
    before, config = read_database(driver), {**CLUB, "k": 2}
    with driver.session(default_access_mode=neo4j.READ_ACCESS) as session:
        assert len(session.run("CALL graphclust.mst.stream($c)", c=config).data()) == 34
        for query in ("CALL graphclust.mst.write($c)", "CALL graphclust.drop('found')"):
            with pytest.raises(ClientError, match=r"(?i)read"):
                session.run(query, c={**config, "name": "found"}).consume()
    assert read_database(driver) == before


@pytest.mark.parametrize(("deleted", "edited"), [(0, 33), (33, 0)])  # the write may wait for either node
def test_write_keeps_value_that_is_set_concurrently(driver, club, deleted, edited):
    with ThreadPoolExecutor(1) as pool, driver.session() as session, session.begin_transaction() as other:
        other.run("MATCH (n:Member {id: $id}) SET n.found = 'mine'", id=edited).consume()
        other.run("MATCH (n:Member {id: $id}) DETACH DELETE n", id=deleted).consume()
        writing = pool.submit(call_procedure, driver, "mst.write", {**CLUB, "k": 2, "name": "found"})
        wait_until(lambda: run_query(driver, "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'"))
        other.commit()
        (run,) = writing.result()
    assert (run["nodeCount"], run["skippedCount"]) == (32, 2)
    assert run_query(driver, "MATCH (n:Member {found: 'mine'}) RETURN n.id AS id") == [{"id": edited}]


def test_invalid_calls_name_the_cause_and_change_nothing(driver, club):
    before, graph = read_database(driver), "label: 'Member', relationship: 'KNOWS', similarity: 'weight'"
    nested = "CALL graphclust.runs() YIELD name MATCH (node) RETURN node"
    for text, message in {
        f"mst.stream({{{graph}, nCluster: 2}})": "Unknown option 'nCluster'. Did you mean 'nClusters'",
        f"mst.stream({{{graph}, k: 2, nClusters: 3}})": "are the same option",
        f"mst.write({{{graph}, k: 2, writeProperty: 'a'}})": "Here it is called name",
        f"mst.stream({{{graph}, k: 2.5}})": "from 1 to 34",
        f"mst.stream({{{graph}, k: date()}})": "k takes numbers",
        f"mst.write({{{graph}, k: 2}})": "Give the run a name",
        f"mst.write({{{graph}, k: 2, name: 'club'}})": "never overwrites",
        f"forest.stream({{{graph}, client: 'x'}})": "Unknown option 'client'",
        f"forest.stream({{{graph}, python: 'x'}})": "Unknown option 'python'",
        f"forest.stream({{{graph}, maxNodes: 9}})": "Unknown option 'maxNodes'",
        "mst.stream({label: 'Member', k: 2})": "similarity: 'weight'.*distance: 'weight'.*weighted: false",
        "mst.stream({label: 'Member', relationship: 'KNOWS', similarity: 'wieght', k: 2})": "Did you mean 'weight'",
        "mst.stream({label: 'Membre', k: 2})": "Did you mean 'Member'",
        "mst.stream({nodes: null, vector: 'place', k: 2})": "must be a list of nodes",
        "mst.stream({nodes: [], vector: 'place', k: 2})": "empty",
        "mst.stream({nodes: COLLECT { MATCH ()-[r]->() RETURN r }, k: 2})": "must be a list of nodes",
        "mst.write({name: 'a', k: 2, query: 'MATCH (node) SET node.a = 1 RETURN node'})": "may only read",
        "mst.stream({k: 2, query: 'MATCH (node) WHERE 1 / node.id > 0 RETURN node'})": "by zero",
        f"mst.stream({{k: 2, query: '{nested}'}})": "cannot call another",
        "mst.stream(null)": "needs the option",
        "evaluate({label: 'Member'})": "clusters: 'community'",
        "drop('nothing')": "no run named 'nothing'",
        "review('nothing')": "no run named 'nothing'",
        "assign('nothing', {all: true})": "Unknown option 'all'",
        f"forest.stream({{{graph}, previous: 'x'}})": "Unknown option 'previous'",
        "drop(null)": "name must be text",
    }.items():
        with pytest.raises(ClientError, match=message):
            run_query(driver, f"CALL graphclust.{text}")
    assert read_database(driver) == before


def test_manual_names_every_procedure_option_and_column():
    manual = (Path(__file__).parents[3] / "docs" / "cypher.md").read_text()
    names = {column for procedure in PROCEDURES.values() for column in procedure.columns}
    names |= {to_camel_case(name) for method in METHODS for name in list_option_names(method, "write")}
    assert [procedure.action for procedure in PROCEDURES.values() if f".{procedure.action}(" not in manual] == []
    assert [name for name in {*names, *METHODS} - {"nodeIds", "relationshipIds"} if f"`{name}`" not in manual] == []
