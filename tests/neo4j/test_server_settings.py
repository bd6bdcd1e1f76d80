"""Servers with a small transaction memory limit, or with a read-only database."""

import numpy as np
import pytest

import graphclust
from graphclust import DatabaseError
from graphclust.neo4j import Database, local_server
from graphclust.neo4j.client.store import TransactionTooLarge
from tests.conftest import TEST_JAVA_OPTIONS
from tests.support.sample_graph import InstrumentedStore, make_result

pytestmark = pytest.mark.xdist_group("server_settings")


@pytest.fixture(scope="module")
def server_directory(tmp_path_factory):
    """Shared, because a read-only database cannot be created and would need a further start."""
    return tmp_path_factory.mktemp("server")


class RejectionCountingStore(InstrumentedStore):
    """Counts the transactions that the server rolled back as too large."""

    n_rejections = 0

    def write(self, work):
        try:
            return super().write(work)
        except TransactionTooLarge:
            self.n_rejections += 1
            raise


def test_write_under_small_memory_limit_shrinks_its_batches(server_directory):
    settings, n = {"db.memory.transaction.max": "2m"}, 3000
    with (
        local_server(server_directory, settings=settings, java_options=TEST_JAVA_OPTIONS, plugin=False) as server,
        graphclust.neo4j.connect(server.uri, server.auth) as db,
    ):
        db.load(np.random.default_rng(0).normal(size=(n, 30)), "Person", None)
        points = db.read("Person", vector="vector", key="id")
        for seed in (0, 1):
            store = RejectionCountingStore(db.store, lambda text: None)
            result = make_result(points, np.arange(n) % (5 + seed), seed)
            stored = Database(store).write(result, "community", relationships=True)
            assert store.n_rejections >= 2  # the single transaction, and then a batch
        rows = db.query("MATCH (n:Person) RETURN n.id AS id, n.community AS cluster")
        assert {row["id"]: row["cluster"] for row in rows} == dict(enumerate(stored.labels))
        assert db.query("MATCH ()-[r:CO_CLUSTERED]->() RETURN count(r) AS n") == [{"n": n - 3}]
        db.drop("community")
        assert db.query("MATCH (n) RETURN count(n) AS n, sum(size(keys(n))) AS values") == [{"n": n, "values": 2 * n}]


def test_dry_run_on_read_only_database_is_refused(server_directory):
    if not any(server_directory.iterdir()):
        with local_server(server_directory, java_options=TEST_JAVA_OPTIONS, plugin=False):
            pass
    settings = {"server.databases.read_only": "neo4j"}
    with (
        local_server(server_directory, settings=settings, java_options=TEST_JAVA_OPTIONS) as server,
        graphclust.neo4j.connect(server.uri, server.auth) as db,
    ):
        with pytest.raises(DatabaseError, match=r"read.only"):
            db.dry_run("mst", k=2, label="Person", name="community")
        with pytest.raises(DatabaseError, match="read-only"):
            db.query("CALL graphclust.mst.dryRun({k: 2, label: 'Person', name: 'community'})")
