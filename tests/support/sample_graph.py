"""A small stored graph, results for it, and views of the database that bypass graphclust."""

import time

import numpy as np

from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result

PEOPLE = {"label": "Person", "relationship": "KNOWS", "similarity": "weight", "key": "id"}
RELATIONSHIP_COLUMNS = "elementId(a), elementId(b), type(r), properties(r)"
THIRDS = np.arange(18) // 6


def create_sample_graph(cypher, groups=3, size=6):
    """Create cliques of weight 5 in a chain of weight 1, out of key order, and an unrelated node."""
    n = groups * size
    order = np.random.default_rng(0).permutation(n).tolist()
    cypher("UNWIND $ids AS i CREATE (:Person {id: i, name: 'p' + i, age: 20 + i % 5})", ids=order)
    edges = [[a, b, 5] for a in range(n) for b in range(a + 1, a // size * size + size)]
    edges += [[a - 1, a, 1] for a in range(size, n, size)]
    cypher(
        "MATCH (n:Person) WITH n ORDER BY n.id WITH collect(n) AS p UNWIND $edges AS e "
        "WITH p[e[0]] AS a, p[e[1]] AS b, e CREATE (a)-[:KNOWS {weight: e[2]}]->(b)",
        edges=edges,
    )
    cypher("CREATE (:City {name: 'Oslo', community: 'north'})")


def make_result(data, labels, seed=0):
    """Build a result with confidences and consensus edges, whose labels the test chooses."""
    rng, labels = np.random.default_rng(seed), np.asarray(labels)
    n, confidence = len(labels), rng.uniform(0.5, 1, len(labels))
    likeliest = np.column_stack([labels, (labels + 1) % (labels.max() + 1)]).astype(np.int32)
    first = np.arange(n - 3)
    return Result(
        labels=labels,
        keys=data.keys,
        method="forest",
        parameters={"seed": seed},
        confidence=confidence,
        coclustering=Memberships(likeliest, np.column_stack([confidence, 1 - confidence])),
        consensus_pairs=np.column_stack([first, first + rng.integers(1, 4, len(first))]),
        data=data,
    )


def read_snapshot(cypher):
    """Read all nodes, relationships, indexes and constraints."""
    return (
        cypher("MATCH (n) RETURN elementId(n) AS id, labels(n), properties(n) ORDER BY id"),
        cypher(f"MATCH (a)-[r]->(b) RETURN elementId(r) AS id, {RELATIONSHIP_COLUMNS} ORDER BY id"),
        cypher("SHOW INDEXES YIELD name RETURN name ORDER BY name"),
        cypher("SHOW CONSTRAINTS YIELD name RETURN name ORDER BY name"),
    )


def read_visible_run(cypher, name="community"):
    """Read what a query sees of a run: values by key, pairs, and clusters."""
    nodes = "MATCH (n:Person) RETURN n.id, n[$name], n[$name + 'Confidence'] ORDER BY n.id"
    pairs = "MATCH (a)-[r:CO_CLUSTERED {run: $name}]->(b) RETURN a.id, b.id, r.probability ORDER BY a.id, b.id"
    clusters = (
        "MATCH (c:GraphclustCluster {run: $name}) "
        "RETURN c.id, c.size, c.meanConfidence, [(c)-[:TYPICAL_MEMBER]->(n) | n.id] ORDER BY c.id"
    )
    return tuple(cypher(text, name=name) for text in (nodes, pairs, clusters))


def read_labels(cypher, name="community", label="Person"):
    return dict(cypher(f"MATCH (n:{label}) RETURN n.id, n[$name]", name=name))


def read_run_properties(cypher, name="community"):
    """Read the names of the run's properties on each of the user's nodes that has any, by key."""
    text = "MATCH (n) WHERE NOT labels(n)[0] STARTS WITH 'Graphclust' AND NOT n:City UNWIND keys(n) AS key "
    rows = cypher(text + "WITH n, key WHERE key STARTS WITH $name RETURN n.id, collect(key)", name=name)
    return {node: set(keys) for node, keys in rows}


def reuse_ids(cypher, match, pattern):
    """Delete the nodes ``n`` of ``match``, and create nodes from ``pattern`` until one has a deleted node's id."""
    deleted = {node for (node,) in cypher(f"{match} WITH n, elementId(n) AS id DETACH DELETE n RETURN id")}
    for attempt in range(600):
        text = f"UNWIND range(1, 200) AS j CREATE (n{pattern}) RETURN elementId(n)"
        if deleted & (created := {node for (node,) in cypher(text, i=1000 + 200 * attempt)}):
            return list(created)
        time.sleep(0.1)
    raise AssertionError("Neo4j reused no id")


class InstrumentedStore:
    """A real store that calls ``hook(text)`` before each statement of a write transaction, and before its commit."""

    is_one_transaction = False

    def __init__(self, store, hook):
        self.read, self._write, self._hook = store.read, store.write, hook

    def write(self, work):
        def run_with_hook(transaction):
            self._transaction = transaction
            value = work(self)
            self._hook("COMMIT")
            return value

        value = self._write(run_with_hook)
        self._hook("COMMITTED")
        return value

    def run(self, text, parameters):
        self._hook(text)
        return self._transaction.run(text, parameters)
