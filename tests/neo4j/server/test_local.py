"""The private server: isolation, persistence, and termination with its parent process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import neo4j
import psutil
import pytest

from graphclust.core.errors import InputError, SetupError
from graphclust.neo4j import local_server
from graphclust.neo4j.jvm import toolchain
from tests.conftest import TEST_JAVA_OPTIONS
from tests.support.procedure_calls import has_ended, wait_until

READ_VERSION = "CALL dbms.components() YIELD name, versions WHERE name = 'Neo4j Kernel' RETURN versions[0]"


def query_column(uri, auth, query):
    with neo4j.GraphDatabase.driver(uri, auth=auth) as driver:
        return [record[0] for record in driver.execute_query(query).records]


def start_and_stop(*arguments, **options):
    with local_server(*arguments, **options):
        pass


def test_local_server_listens_on_loopback_without_telemetry(server, driver):
    sockets = psutil.Process(server.pid).net_connections("inet")
    assert {s.laddr.ip.removeprefix("::ffff:") for s in sockets} == {"127.0.0.1"}
    assert [s.laddr.port for s in sockets if s.status == "LISTEN"] == [int(server.uri.rsplit(":", 1)[1])]
    assert server.uri.startswith("bolt://127.0.0.1:") and server.auth[0] == "neo4j"
    assert all(s.type == socket.SOCK_STREAM for s in sockets)
    reporting = "SHOW SETTINGS YIELD name, value WHERE name =~ '.*(usage_report|fleet.*|telemetry).enabled'"
    assert {record["value"] for record in driver.execute_query(reporting).records} == {"false"}


def test_local_server_requires_password_and_keeps_it_private(server, driver):
    password = server.auth[1]
    with pytest.raises(neo4j.exceptions.AuthError):
        query_column(server.uri, ("neo4j", "neo4j"), "RETURN 1")
    assert query_column(server.uri, server.auth, "RETURN 1") == [1]
    process = psutil.Process(server.pid)
    assert password not in repr((server, process.cmdline(), process.environ()))
    files_with_password = [
        path for path in server.folder.rglob("*") if path.is_file() and password.encode() in path.read_bytes()
    ]
    assert [(path.name, path.stat().st_mode & 0o777) for path in files_with_password] == [
        ("graphclust-server.json", 0o600)
    ]


def test_local_server_runs_configured_version_and_language(server, driver):
    expected = os.environ.get("GRAPHCLUST_NEO4J_VERSION", toolchain.DEFAULT_VERSION)
    assert query_column(server.uri, server.auth, READ_VERSION) == [expected]
    language = "SHOW SETTINGS 'db.query.default_language' YIELD value"
    assert query_column(server.uri, server.auth, language) == ([] if server.version.startswith("5.") else ["CYPHER_25"])


def test_local_server_with_directory_in_use_raises(server, driver):
    with pytest.raises(SetupError, match="already running"):
        start_and_stop(server.folder)
    assert query_column(server.uri, server.auth, "RETURN 1") == [1]


def check_serve(arguments, expected_node_count, signal_number, expected_code):
    """Run the serve command on the LTS release, add a node, and end the command by a signal."""
    command = [sys.executable, "-c", "from graphclust.cli import main; main()", "neo4j", "serve", *map(str, arguments)]
    environment = {**os.environ, "JAVA_TOOL_OPTIONS": " ".join(TEST_JAVA_OPTIONS)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            output = process.stdout.readline() + process.stdout.readline()
            shell = output.split("another shell: ")[1] + 'echo "$NEO4J_URI $NEO4J_USERNAME $NEO4J_PASSWORD"'
            uri, *auth = subprocess.check_output(["sh", "-c", shell], text=True).split()
            assert uri in output and auth[1] not in output
            assert query_column(uri, tuple(auth), READ_VERSION) == [toolchain.LTS_VERSION]
            assert query_column(uri, tuple(auth), "CREATE () RETURN COUNT { () }") == [expected_node_count]
            assert query_column(uri, tuple(auth), "CALL graphclust.runs() YIELD name RETURN name") == []
            descendants = psutil.Process(process.pid).children(recursive=True)
            assert len(descendants) == 2  # Neo4j and its worker
        finally:
            process.send_signal(signal_number)
        assert process.wait() == expected_code
    wait_until(lambda: all(map(has_ended, descendants)))


def test_serve_stops_with_its_command_and_directory_keeps_data_and_release_until_upgraded(tmp_path, monkeypatch):
    monkeypatch.delenv("GRAPHCLUST_NEO4J_VERSION", raising=False)
    directory = tmp_path / "my données"
    check_serve([directory, "--version", toolchain.LTS_VERSION], 1, signal.SIGKILL, -signal.SIGKILL)
    check_serve([directory], 2, signal.SIGINT, 130)
    with local_server(directory, version=toolchain.DEFAULT_VERSION, java_options=TEST_JAVA_OPTIONS) as server:
        assert query_column(server.uri, server.auth, READ_VERSION) == [server.version] == [toolchain.DEFAULT_VERSION]
        assert query_column(server.uri, server.auth, "CREATE () RETURN COUNT { () }") == [3]
    with pytest.raises(InputError, match="cannot downgrade"):
        start_and_stop(directory, version=toolchain.LTS_VERSION)


def test_local_server_with_killed_parent_deletes_temporary_directory(tmp_path):
    code = "import graphclust; graphclust.neo4j.local_server(plugin=False).__enter__()"
    with subprocess.Popen([sys.executable, "-c", code], env={**os.environ, "TMPDIR": str(tmp_path)}) as parent:
        wait_until(lambda: list(tmp_path.glob("*/run/server.lock")))
        (orphan,) = psutil.Process(parent.pid).children()
        parent.kill()
    wait_until(lambda: has_ended(orphan))
    assert list(tmp_path.iterdir()) == []


def test_local_server_with_unknown_setting_raises_and_leaves_no_process():
    before = psutil.Process().children()
    with pytest.raises(SetupError, match=r"did not start.*no\.such\.setting"):
        start_and_stop(settings={"no.such.setting": 1}, java_options=TEST_JAVA_OPTIONS, plugin=False)
    assert psutil.Process().children() == before


def test_local_server_with_foreign_directory_raises_and_changes_nothing(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "neo4j.conf").write_text("mine")
    with pytest.raises(InputError, match="not created by graphclust"):
        start_and_stop(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["conf", "neo4j.conf"]
    with pytest.raises(InputError, match="cannot be the server's directory"):
        start_and_stop(tmp_path / "conf" / "neo4j.conf")


def test_local_server_with_port_in_use_raises():
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(SetupError, match="is not free"):
        start_and_stop(port=listener.getsockname()[1], plugin=False)


@pytest.mark.parametrize("version", ["4.4.0", "latest", "5.26.30/../x", 5.26])
def test_local_server_with_unsupported_version_raises(version):
    with pytest.raises(InputError, match=r"release from 5\.26 on"):
        start_and_stop(version=version)


def test_local_server_with_missing_tool_names_it_in_one_line(tmp_path, monkeypatch):
    java = shutil.which(toolchain.find_java(toolchain.LTS_VERSION))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(toolchain, "user_cache_path", lambda name: tmp_path / name)
    with pytest.raises(SetupError, match=r"\AInstall a Java JDK, 17 or later, and Maven: .*\Z"):
        start_and_stop(version="5.26.30")
    (tmp_path / "java").symlink_to(java)
    with pytest.raises(SetupError, match=r"\AInstall Maven.*\Z"):
        start_and_stop(version="5.26.30")
    (tmp_path / "java").unlink()
    (tmp_path / "java").write_text("#!/bin/sh\necho openjdk 17.0.1 2021-10-19\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(SetupError, match=r"25 or later.*too old"):
        start_and_stop(version=toolchain.DEFAULT_VERSION)


def test_build_jar_caches_one_complete_jar_under_concurrency(tmp_path, monkeypatch):
    monkeypatch.setattr(toolchain, "user_cache_path", lambda name: tmp_path / name)
    with pytest.raises(SetupError, match="does not compile"):
        toolchain.build_jar("sample", {"A.java": "class {"}, tmp_path, toolchain.LTS_VERSION)
    barrier = threading.Barrier(4)

    def build(_):
        barrier.wait()
        jar = toolchain.build_jar("sample", {"A.java": "class A {}"}, tmp_path, toolchain.LTS_VERSION)
        return jar, jar.stat().st_ino, b"A.class" in jar.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        ((jar, _, is_complete),) = set(pool.map(build, range(4)))
    assert is_complete
    assert {path.name for path in jar.parent.iterdir()} - {"lock"} == {jar.name}
