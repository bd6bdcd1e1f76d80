"""Reading from and writing to a real Neo4j, beside plain driver code.

    python -m benchmarks.speed.neo4j_adapter [graph] [vectors]

It starts a private server. With NEO4J_URI set it uses that server instead, and leaves its Bench* nodes there.
"""

import os
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import neo4j
import numpy as np
from scipy.sparse import coo_array

import graphclust
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.neo4j import Database
from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result

N_NODES, N_RELATIONSHIPS, N_VECTORS, N_DIMENSIONS, N_CLUSTERS = 200_000, 1_000_000, 100_000, 384, 100
BATCH_SIZE = 10_000


def create_inputs(db: Database, driver: neo4j.Driver, parts: list[str]) -> None:
    """Store the inputs, and the index that plain code needs to find nodes by key."""
    rng = np.random.default_rng(0)
    if "graph" in parts and not db.query("MATCH (n:BenchPerson) RETURN 1 LIMIT 1"):
        size, first = N_NODES // N_CLUSTERS, rng.integers(N_NODES, size=N_RELATIONSHIPS)
        near = first // size * size + rng.integers(size, size=N_RELATIONSHIPS)
        second = np.where(rng.random(N_RELATIONSHIPS) < 0.9, near, rng.integers(N_NODES, size=N_RELATIONSHIPS))
        matrix = coo_array((rng.random(N_RELATIONSHIPS), (first, second)), shape=(N_NODES, N_NODES))
        db.load(matrix, "BenchPerson", "BENCH_KNOWS", similarity=True, weight="weight")
    if "vectors" in parts and not db.query("MATCH (n:BenchChunk) RETURN 1 LIMIT 1"):
        db.load(rng.normal(size=(N_VECTORS, N_DIMENSIONS)), "BenchChunk", None, vector="embedding")
    for label in ("BenchPerson", "BenchChunk"):
        driver.execute_query(f"CREATE INDEX IF NOT EXISTS FOR (n:{label}) ON n.id")
    driver.execute_query("CALL db.awaitIndexes()")


def read_graph_plainly(driver: neo4j.Driver) -> Any:
    with driver.session() as session:
        keys = [record["id"] for record in session.run("MATCH (n:BenchPerson) RETURN n.id AS id")]
        text = "MATCH (a:BenchPerson)-[r:BENCH_KNOWS]->(b:BenchPerson) RETURN a.id AS a, b.id AS b, r.weight AS w"
        return keys, [(record["a"], record["b"], record["w"]) for record in session.run(text)]


def read_vectors_plainly(driver: neo4j.Driver) -> Any:
    keys, vectors = [], []
    with driver.session() as session:
        for record in session.run("MATCH (n:BenchChunk) RETURN n.id AS id, n.embedding AS vector"):
            keys.append(record["id"])
            vectors.append(record["vector"])
    return keys, np.array(vectors)


def write_plainly(driver: neo4j.Driver, label: str, result: Result) -> None:
    """Set the same cluster, confidence and consensus lists as graphclust does, and create the same relationships."""
    assert isinstance(result.coclustering, Memberships)
    columns = result.labels, result.confidence, result.coclustering.cluster, result.coclustering.probability
    nodes = zip(result.nodes, *(np.asarray(column).tolist() for column in columns), strict=True)
    edges = result.consensus_edges()
    work = {
        f"MATCH (n:{label} {{id: row[0]}}) SET n.plain = row[1], n.plainConfidence = row[2], "
        "n.plainCandidates = row[3], n.plainProbabilities = row[4]": list(map(list, nodes)),
        f"MATCH (a:{label} {{id: row.source}}) MATCH (b:{label} {{id: row.target}}) "
        "CREATE (a)-[:BENCH_PLAIN {run: 'plain', probability: row.probability}]->(b)": edges.to_dict("records"),
    }
    with driver.session() as session:
        for text, rows in work.items():
            for start in range(0, len(rows), BATCH_SIZE):
                session.run(f"UNWIND $rows AS row {text}", rows=rows[start : start + BATCH_SIZE]).consume()


def drop_plainly(driver: neo4j.Driver, label: str) -> None:
    driver.execute_query("MATCH ()-[r:BENCH_PLAIN]->() DELETE r")
    driver.execute_query(
        f"MATCH (n:{label}) REMOVE n.plain, n.plainConfidence, n.plainCandidates, n.plainProbabilities"
    )


def make_synthetic_result(data: Any) -> Result:
    """A result of the forest's shape, with two pairs a node, so that no clustering is timed or compiled."""
    rng, n = np.random.default_rng(1), data.n_nodes
    labels, confidence = np.arange(n) * N_CLUSTERS // n, rng.uniform(0.5, 1, n)
    candidates = np.column_stack([labels, (labels + 1) % N_CLUSTERS]).astype(np.int32)
    first = np.tile(np.arange(n), 2)
    second = (first + np.concatenate([rng.integers(1, 500, n), rng.integers(500, 1000, n)])) % n
    return Result(
        labels=labels,
        keys=data.keys,
        method="forest",
        parameters={},
        confidence=confidence,
        coclustering=Memberships(candidates, np.column_stack([confidence, 1 - confidence])),
        consensus_pairs=np.column_stack([first, second]),
        data=data,
    )


def measure_first_write(write: Callable[[], Any], undo: Callable[[], Any], n_repeats: int) -> float:
    times = []
    for _ in range(n_repeats):
        start = time.perf_counter()
        write()
        times.append(time.perf_counter() - start)
        undo()
    return min(times)


def compare_writes(db: Database, driver: neo4j.Driver, label: str, result: Result, n_repeats: int = 2) -> None:
    """Each of graphclust's writes is the first of its name, as a user's first is."""
    names = [f"b{secrets.token_hex(2)}"]

    def drop() -> None:
        db.drop(names[-1])
        names.append(f"b{secrets.token_hex(2)}")

    seconds = measure_first_write(
        lambda: db.write(result, names[-1], relationships=result.consensus_pairs is not None), drop, n_repeats
    )
    peer_seconds = measure_first_write(
        lambda: write_plainly(driver, label, result), lambda: drop_plainly(driver, label), n_repeats
    )
    pairs = 0 if result.consensus_pairs is None else len(result.consensus_pairs)
    print_ratio(
        f"write {len(result.labels):,} {label} nodes and {pairs:,} pairs", seconds, "UNWIND", peer_seconds, floor=1
    )


def run_part(db: Database, driver: neo4j.Driver, part: str) -> None:
    options: dict[str, Any]
    if part == "graph":
        label, read_plainly, options = (
            "BenchPerson",
            read_graph_plainly,
            {"relationship": "BENCH_KNOWS", "similarity": "weight"},
        )
    else:
        label, read_plainly, options = "BenchChunk", read_vectors_plainly, {"vector": "embedding"}
    seconds, data = measure_best_time(lambda: db.read(label, key="id", **options))
    print_ratio(
        f"read {data!r}", seconds, "record loop", measure_best_time(lambda: read_plainly(driver), 2)[0], floor=3
    )
    result = make_synthetic_result(data)
    compare_writes(db, driver, label, replace(result, consensus_pairs=None))
    compare_writes(db, driver, label, result)


def main() -> None:
    parts: list[str] = [part for part in ("graph", "vectors") if part in sys.argv[1:]] or ["graph", "vectors"]
    with ExitStack() as stack:
        if uri := os.environ.get("NEO4J_URI"):
            auth = os.environ.get("NEO4J_USERNAME", "neo4j"), os.environ["NEO4J_PASSWORD"]
        else:
            memory = {"server.memory.pagecache.size": "2g"}
            server = stack.enter_context(
                graphclust.neo4j.local_server(settings=memory, java_options=["-Xmx4g"], plugin=False)
            )
            uri, auth = server.uri, server.auth
        driver = stack.enter_context(neo4j.GraphDatabase.driver(uri, auth=auth, notifications_min_severity="OFF"))
        db = graphclust.neo4j.connect(driver)
        create_inputs(db, driver, parts)
        for part in parts:
            run_part(db, driver, part)


if __name__ == "__main__":
    main()
