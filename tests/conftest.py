"""One real Neo4j, with the plugin, for all tests that need a server."""

import gc
import os
import signal

import pytest

TEST_JAVA_OPTIONS = (
    "-XX:TieredStopAtLevel=1",  # tests are too short to repay the optimizing compiler
    "-XX:ReservedCodeCacheSize=240m",  # the option above lowers it to 48 MB
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",  # a quarter of a server's start; .ci/wheel runs with the defaults
    "-Xmx2g",
)
SHARED_SERVER_SETTINGS = {
    "dbms.cypher.min_replan_interval": "1h",  # each test changes the statistics, and a plan takes 0.1 s
    "internal.db.idcontroller.maintenance_interval": "50ms",  # tests wait until the id of a deleted node is reused
}


def pytest_configure():
    """Configure this process and those that the tests start."""
    # A shell makes its background jobs ignore Ctrl-C, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.setdefault("JDK_JAVA_OPTIONS", " ".join(TEST_JAVA_OPTIONS))
    # Idle BLAS and OpenMP threads would spin on the cores that the other test processes need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_collection_finish():
    """Exempt the imported modules and the test items from every later garbage collection."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need the server, and keep them in one process, so that only one server starts."""
    for item in items:
        if "server" in getattr(item, "fixturenames", ()) or item.get_closest_marker("neo4j"):
            item.add_marker(pytest.mark.neo4j)
            item.add_marker(pytest.mark.xdist_group("neo4j"))


@pytest.fixture(scope="session")
def server():
    """The shared server. A test that kills it calls ``server.start()`` before it ends."""
    from graphclust.neo4j.server.local import local_server

    with local_server(java_options=TEST_JAVA_OPTIONS, settings=SHARED_SERVER_SETTINGS) as running:
        yield running


@pytest.fixture
def driver(server):
    """A driver on the shared server, whose database is empty and has no index or constraint of a user."""
    import neo4j

    server.start()
    with neo4j.GraphDatabase.driver(server.uri, auth=server.auth, notifications_min_severity="OFF") as opened:
        with opened.session(database="neo4j") as session:
            session.run("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 5000 ROWS").consume()
            for kind, listing in (("CONSTRAINT", "CONSTRAINTS"), ("INDEX", "INDEXES WHERE type <> 'LOOKUP'")):
                for name in session.run(f"SHOW {listing}").value("name"):
                    session.run(f"DROP {kind} $name", name=name).consume()
        yield opened
