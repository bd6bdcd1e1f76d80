"""The worker process: reuse, cancellation, crash and replacement."""

import signal
from concurrent.futures import ThreadPoolExecutor

import neo4j
import pytest
from neo4j.exceptions import Neo4jError

from tests.support.procedure_calls import (
    CLUB,
    ENDLESS_QUERY,
    call_procedure,
    has_ended,
    list_running_transactions,
    list_workers,
    load_club,
    run_query,
    wait_until,
)

SMALL_JOB = {**CLUB, "k": 2}


@pytest.fixture
def worker(server, driver):
    """The only running worker."""
    load_club(driver)
    if len(workers := list_workers(server)) > 1:
        for process in workers:
            process.kill()
        wait_until(lambda: not list_workers(server))
    call_procedure(driver, "mst.stats", SMALL_JOB)
    (process,) = list_workers(server)
    return process


def test_worker_is_reused_after_errors_and_partial_reads(server, driver, worker):
    for bad in ({"k": 0}, {"k": 2, "query": "no Cypher"}):
        with pytest.raises(Neo4jError):
            call_procedure(driver, "mst.stream", bad)
    assert len(run_query(driver, "CALL graphclust.mst.stream($c) YIELD node RETURN node LIMIT 1", c=SMALL_JOB)) == 1
    each = "UNWIND [2, 3] AS k CALL graphclust.mst.stream({similarity: 'weight', k: k}) YIELD cluster AS c "
    inner = "CALL graphclust.runs() YIELD name RETURN name"
    found = run_query(
        driver, f"{each} WITH k, c, COUNT {{ {inner} }} AS runs RETURN k, max(c + runs) AS last ORDER BY k"
    )
    assert found == [{"k": 2, "last": 1}, {"k": 3, "last": 2}]
    assert list_workers(server) == [worker]


def test_cancellation_during_computation_kills_worker(driver, worker):
    long = {"label": "Member", "vector": "place", "k": 2, "members": ["kmeans"], "nRuns": 10_000, "name": "found"}
    idle_cpu_seconds = worker.cpu_times().user
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(call_procedure, driver, "ensemble.write", long)
        wait_until(lambda: worker.cpu_times().user > idle_cpu_seconds + 0.3 or pending.done())
        run_query(driver, "TERMINATE TRANSACTIONS $ids", ids=list_running_transactions(driver, "ensemble.write"))
        with pytest.raises(Neo4jError, match="terminated"):
            pending.result()
    wait_until(lambda: has_ended(worker))
    assert run_query(driver, "CALL graphclust.runs()") == []


def test_timeout_with_hung_worker_ends_call(driver, worker):
    worker.send_signal(signal.SIGSTOP)
    with pytest.raises(Neo4jError) as raised:
        run_query(driver, neo4j.Query("CALL graphclust.mst.stats($c)", timeout=1), c=SMALL_JOB)
    assert "TimedOut" in raised.value.code
    wait_until(lambda: has_ended(worker))


def test_cancellation_during_read_ends_call(driver, worker):
    with pytest.raises(Neo4jError, match="terminated"):
        run_query(driver, neo4j.Query("CALL graphclust.mst.stats({k: 2, query: $q})", timeout=1), q=ENDLESS_QUERY)
    assert call_procedure(driver, "mst.stats", SMALL_JOB)[0]["clusterCount"] == 2


def test_worker_killed_during_write_raises_and_is_replaced(server, driver, worker):
    with ThreadPoolExecutor(1) as pool, driver.session() as session, session.begin_transaction() as other:
        other.run("MATCH (n:Member {id: 20}) SET n.busy = true").consume()
        writing = pool.submit(call_procedure, driver, "mst.write", {**SMALL_JOB, "name": "found"})
        wait_until(lambda: run_query(driver, "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'"))
        worker.kill()
        other.rollback()
        with pytest.raises(Neo4jError, match=r"worker died \(exit code 137.*Nothing was written"):
            writing.result()
    assert run_query(driver, "MATCH (n) WHERE n.found IS NOT NULL OR NOT n:Member RETURN n") == []
    assert call_procedure(driver, "mst.stats", SMALL_JOB)[0]["clusterCount"] == 2
    (replacement,) = list_workers(server)
    replacement.kill()  # one that dies while idle is replaced without an error
    wait_until(lambda: not replacement.is_running())
    assert call_procedure(driver, "mst.stats", SMALL_JOB)[0]["clusterCount"] == 2
