"""Killed clients and servers, and concurrent writers.

CI kills the server at one seeded point. GRAPHCLUST_SERVER_KILLS=20 runs the full number.
"""

import multiprocessing
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import networkx as nx
import numpy as np
import pytest

import graphclust
from graphclust import DatabaseError, InputError
from graphclust.neo4j import Database
from graphclust.neo4j.client import bolt
from tests.support.sample_graph import (
    PEOPLE,
    InstrumentedStore,
    create_sample_graph,
    make_result,
    read_labels,
    read_snapshot,
    read_visible_run,
)

THIRDS, HALVES = np.arange(18) // 6, np.arange(18) // 9


class CrashScenario:
    """An earlier run, a rerun of it, and what a reader may see when that is interrupted."""

    def __init__(self, db, cypher):
        create_sample_graph(cypher)
        self.db, self.cypher, self.before = db, cypher, read_snapshot(cypher)
        graph = db.read(**PEOPLE)
        self.first, self.second = make_result(graph, THIRDS), make_result(graph, HALVES, seed=1)
        db.write(self.first, "community", relationships=True)
        self.old, statements = read_visible_run(cypher), []
        Database(InstrumentedStore(db.store, statements.append)).write(self.second, "community")
        self.new, self.n_points = read_visible_run(cypher), len(statements)
        db.drop("community")
        self.seen = set()

    def assert_repairable(self, repair_by_drop):
        (status,) = [run["status"] for run in self.db.runs()]
        now = read_visible_run(self.cypher)
        self.seen.add("old" if now == self.old else "new" if now == self.new else "mixed")
        assert status == "writing" or (status == "complete" and now in (self.old, self.new))
        if status == "writing":
            with pytest.raises(DatabaseError, match="cut short"):
                self.db.show("community")
        if not repair_by_drop:
            self.db.write(self.second, "community")
            assert (read_visible_run(self.cypher), self.db.runs()[0]["status"]) == (self.new, "complete")
        self.db.drop("community")
        assert read_snapshot(self.cypher) == self.before


def kill_client(server, point, work):
    def run_child():
        reached = count()
        store = graphclust.neo4j.connect(server.uri, server.auth).store
        work(
            Database(
                InstrumentedStore(store, lambda _: next(reached) == point and os.kill(os.getpid(), signal.SIGKILL))
            )
        )

    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


@pytest.mark.parametrize(("is_batched", "n_kills"), [(True, 12), (False, 3)])
def test_write_after_client_kill_is_consistent_and_repairable(db, cypher, server, request, is_batched, n_kills):
    if is_batched:
        request.getfixturevalue("in_batches")
    scenario = CrashScenario(db, cypher)
    for i, point in enumerate(random.Random(0).sample(range(scenario.n_points), n_kills)):
        db.write(scenario.first, "community", relationships=True)
        kill_client(server, point, lambda other: other.write(scenario.second, "community"))
        scenario.assert_repairable(repair_by_drop=i % 3 == 0)
    assert "old" in scenario.seen
    assert ("mixed" in scenario.seen) == is_batched


@pytest.mark.clears_query_cache
def test_write_continues_after_server_restart(server, in_batches, driver, monkeypatch):
    monkeypatch.setattr(bolt, "RETRY_TIMEOUT_SECONDS", 120)  # a loaded machine restarts slowly

    def cypher(text, **parameters):
        return [tuple(row) for row in driver.execute_query(text, parameters).records]

    db, rng = graphclust.neo4j.connect(driver), random.Random(1)
    scenario = CrashScenario(db, cypher)
    points = rng.sample(range(scenario.n_points - 1), int(os.environ.get("GRAPHCLUST_SERVER_KILLS", 1)))
    for i, point in enumerate(points):
        db.write(scenario.first, "community", relationships=True)
        reached, restarter = count(), threading.Timer(rng.uniform(0, 0.003), lambda: (server.kill(), server.start()))
        instrumented = InstrumentedStore(db.store, lambda _: next(reached) == point and restarter.start())  # noqa: B023
        Database(instrumented).write(scenario.second, "community")
        restarter.join()
        scenario.assert_repairable(repair_by_drop=i % 3 == 1)
    assert scenario.seen == {"new"}


@pytest.mark.parametrize("point", [3, 12, 30, 45, 60])
def test_first_write_drop_and_load_are_repaired_after_kill(db, cypher, server, in_batches, point):
    points = np.arange(40.0)[:, None] ** 2
    db.load(points, "Whole")
    kill_client(server, point * 2, lambda other: other.load(points, "Person"))
    with suppress(DatabaseError):  # the kill came after the last commit
        db.load(points, "Person")
    assert cypher("MATCH (n) RETURN count(n)") == [(80,)]
    assert db.read("Person", distance="distance").n_edges == db.read("Whole", distance="distance").n_edges
    before, result = read_snapshot(cypher), make_result(db.read("Person", vector="vector"), np.arange(40) // 20)
    kill_client(server, point, lambda other: other.write(result, "community"))
    assert "complete" not in [run["status"] for run in db.runs()]
    db.write(result, "community")
    kill_client(server, point, lambda other: other.drop("community"))
    db.drop("community")
    assert read_snapshot(cypher) == before


def test_load_interrupted_while_labeling_is_finished(db, cypher, in_batches):
    labeled = count()

    def interrupt(text):
        if "REMOVE n:" in text and next(labeled) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Database(InstrumentedStore(db.store, interrupt)).load(np.arange(12), "Sample")
    with pytest.raises(InputError, match="cut short"):
        db.read("Sample", vector="vector")
    db.load(np.arange(12), "Sample")
    assert db.read("Sample", vector="vector", key="id").values.ravel().tolist() == list(range(12))


@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize("first_keys", [(0, 0, 0), (0, 10, 20)])
def test_concurrent_loads_of_one_label_are_serialized(db, cypher, request, is_batched, first_keys):
    """The database starts empty, so no lock on another node serializes them by chance."""
    if is_batched:
        request.getfixturevalue("in_batches")
    barrier = threading.Barrier(3)

    def load(first):
        commits = count()  # after the third, all have their lock node, and plan against the same state
        synchronized = InstrumentedStore(
            db.store, lambda text: text == "COMMITTED" and next(commits) == 2 and barrier.wait()
        )
        try:
            return Database(synchronized).load(nx.path_graph(range(first, first + 10)), "Stop", "ROAD")["nodes"]
        except DatabaseError as error:
            assert "already have these keys" in str(error) or (is_batched and "took over" in str(error))
            return 0

    with ThreadPoolExecutor(3) as pool:
        loaded = [first for first, nodes in zip(first_keys, pool.map(load, first_keys), strict=True) if nodes]
    assert loaded == sorted(set(first_keys))
    assert cypher("MATCH (n) RETURN labels(n), count(*)") == [(["Stop"], 10 * len(loaded))]
    expected = [(a, a + 1) for first in loaded for a in range(first, first + 9)]
    assert cypher("MATCH (a)-->(b) RETURN a.id, b.id ORDER BY a.id") == expected


@pytest.mark.parametrize("is_batched", [False, True])
def test_concurrent_first_writes_of_one_name_are_serialized(db, cypher, request, is_batched):
    """Their selections are disjoint, so no lock on a shared node serializes them by chance."""
    if is_batched:
        request.getfixturevalue("in_batches")
    create_sample_graph(cypher)
    before = read_snapshot(cypher)
    parts = [db.read(query=f"MATCH (node:Person) WHERE node.id / 6 = {i} RETURN node", **PEOPLE) for i in range(3)]
    results = [make_result(part, [0, 0, 0, 1, 1, 1], seed) for seed, part in enumerate(parts)]
    expected_runs = []
    for result in results:
        db.write(result, "community")
        expected_runs.append(read_visible_run(cypher))
        db.drop("community")

    def write(result, barrier):
        commits = count()  # the first only reads the run, so all three then plan against the same state
        synchronized = InstrumentedStore(
            db.store, lambda text: text == "COMMITTED" and next(commits) == 0 and barrier.wait()
        )
        try:
            Database(synchronized).write(result, "community", replace=True)
        except DatabaseError as error:
            return str(error)

    for _ in range(3):
        with ThreadPoolExecutor(3) as pool:
            errors = list(pool.map(write, results, [threading.Barrier(3)] * 3))
        assert None in errors
        assert all(error is None or (is_batched and "took over" in error) for error in errors)
        (run,) = db.runs()
        assert (run["status"], read_visible_run(cypher)) == ("complete", expected_runs[run["seed"]])
        db.drop("community")
        assert read_snapshot(cypher) == before


def test_stalled_writer_is_stopped_after_takeover(db, cypher, in_batches):
    create_sample_graph(cypher)
    graph, commits = db.read(**PEOPLE), count()
    other_result = make_result(graph, HALVES, seed=1)

    def write_other_result(text):
        if text == "COMMITTED" and next(commits) == 5:
            db.write(other_result, "community")

    with pytest.raises(DatabaseError, match="took over"):
        Database(InstrumentedStore(db.store, write_other_result)).write(make_result(graph, THIRDS), "community")
    db.write(other_result, "expected")
    assert read_visible_run(cypher) == read_visible_run(cypher, "expected")


@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize("is_committed", [False, True])
def test_commit_of_unknown_outcome_takes_effect_exactly_once(db, cypher, request, is_batched, is_committed):
    """Each transaction runs twice, as after a connection that broke just after or just before its commit."""
    if is_batched:
        request.getfixturevalue("in_batches")

    class RepeatingStore:
        is_one_transaction, read = False, db.store.read

        def write(self, work):
            with suppress(ZeroDivisionError):
                db.store.write(lambda transaction: (work(transaction), 1 / is_committed))
            return db.store.write(work)

    scenario, repeating = CrashScenario(db, cypher), Database(RepeatingStore())
    repeating.write(scenario.first, "community", relationships=True)
    assert read_visible_run(cypher) == scenario.old
    assert repeating.write(scenario.second, "community").details["run"]["changes"]["kept"] < 18
    assert read_visible_run(cypher) == scenario.new
    assert repeating.drop("community")["nodes"] == 18
    assert read_snapshot(cypher) == scenario.before


@pytest.mark.parametrize("is_procedure", [False, True])
def test_first_write_does_not_wait_for_unrelated_nodes(db, cypher, driver, is_procedure):
    cypher("UNWIND range(1, 3000) AS i CREATE (:Other)")
    create_sample_graph(cypher)
    call = "CALL graphclust.mst.write($config) YIELD status RETURN status"
    with ThreadPoolExecutor(1) as pool, driver.session() as session, session.begin_transaction() as transaction:
        transaction.run("MATCH (n:!Person) SET n.locked = true").consume()
        config = PEOPLE | {"k": 3, "name": "community"}
        future = pool.submit(cypher, call, config=config) if is_procedure else pool.submit(db.cluster, "mst", **config)
        while not future.done():
            assert not cypher("SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'")
            time.sleep(0.05)
        future.result()
        transaction.rollback()
    assert len(set(read_labels(cypher).values())) == 3


def test_concurrent_first_writes_by_procedure_are_serialized(db, cypher):
    """Their selections are disjoint, so only the lock on the name can serialize them."""
    create_sample_graph(cypher)
    call = "CALL graphclust.mst.write($config) YIELD status RETURN status"
    queries = [f"MATCH (node:Person) WHERE node.id / 6 = {team} RETURN node" for team in range(3)]
    configs = [PEOPLE | {"query": query, "k": 1, "name": "community", "replace": True} for query in queries]
    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            assert list(pool.map(lambda config: cypher(call, config=config), configs)) == [[("complete",)]] * 3
            assert db.drop("community")["nodes"] == 6
            assert set(read_labels(cypher).values()) == {None}
