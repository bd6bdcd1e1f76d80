"""Helpers for the tests of selections and procedures."""

import time

import networkx as nx
import psutil

import graphclust

CLUB = {"label": "Member", "relationship": "KNOWS", "similarity": "weight", "key": "id"}

# A source that keeps its worker waiting on Neo4j until the query is cancelled.
ENDLESS_QUERY = (
    "UNWIND range(1, 1000000) AS i UNWIND range(1, 1000000) AS j WITH sum(i % j) AS s MATCH (node) RETURN node"
)


def run_query(driver, query, /, **parameters):
    """Rows as dicts, in one transaction that the driver does not retry."""
    with driver.session(database="neo4j") as session:
        return session.run(query, parameters).data()


def call_procedure(driver, procedure, config):
    return run_query(driver, f"CALL graphclust.{procedure}($config)", config=config)


def load_club(driver):
    """The karate club, with a vector and two partitions on each member."""
    graph = nx.karate_club_graph()
    for node, values in graph.nodes.items():
        side = values["club"] == "Officer"
        values.update(place=[10.0 * side + node * 0.618 % 1, node * 0.414 % 1], side=int(side), third=node // 12)
    with graphclust.neo4j.connect(driver) as db:
        db.load(graph, "Member", "KNOWS")
    return graph


def get_edges(graph):
    """Return the weight of each edge, by its pair of keys."""
    keys = graph.keys.as_list
    return {(keys[a], keys[b]): w for a, b, w in zip(graph.source, graph.target, graph.weight, strict=True)}


def list_workers(server):
    return [child for child in psutil.Process(server.pid).children() if not has_ended(child)]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def list_running_transactions(driver, text):
    """The ids of other transactions whose query holds this text."""
    result = run_query(driver, "SHOW TRANSACTIONS YIELD transactionId, currentQuery")
    return [row["transactionId"] for row in result if text in (row["currentQuery"] or "")]
