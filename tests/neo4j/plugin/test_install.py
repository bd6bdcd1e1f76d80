"""install-plugin as the Dockerfile runs it, on a server without the plugin, and the operator's limits."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import neo4j
import pytest
from neo4j.exceptions import ClientError, Neo4jError
from typer.testing import CliRunner

from graphclust.cli.app import app
from graphclust.neo4j import local_server
from graphclust.neo4j.jvm import toolchain
from graphclust.neo4j.plugin.codegen import generate_sources
from graphclust.neo4j.server.local import LocalServer
from tests.conftest import TEST_JAVA_OPTIONS
from tests.support.procedure_calls import (
    ENDLESS_QUERY,
    call_procedure,
    list_running_transactions,
    list_workers,
    run_query,
    wait_until,
)

ROOT = Path(__file__).parents[3]


MOUNTED_PLUGIN = "package other; public class Other { @org.neo4j.procedure.UserFunction public long one() {return 1;} }"


def run_dockerfile_steps(image_root, home):
    """Run the steps that install the package, with the image's paths under ``image_root``. Dependencies are shared."""
    context, environment_directory = image_root / "usr/src/graphclust", image_root / "opt/graphclust"
    for line in (ROOT / "docker" / "Dockerfile.dockerignore").read_text().splitlines():
        if line.startswith("!") and (path := ROOT / line[1:]).is_dir():
            shutil.copytree(path, context / line[1:], ignore=shutil.ignore_patterns("__pycache__"))
        elif line.startswith("!"):
            (context / line[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, context / line[1:])
    dockerfile = re.sub(r"(?<=[ =])/(opt|usr/src)/", r'"$IMAGE_ROOT"/\1/', (ROOT / "docker/Dockerfile").read_text())
    (script,) = re.findall(r"^RUN (python.*)", dockerfile.replace("\\\n", ""), re.MULTILINE)
    create_environment, install_package = script.split("&&", 1)
    environment = os.environ | {"IMAGE_ROOT": str(image_root), "NEO4J_HOME": str(home)}
    environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment |= {"PIP_NO_DEPS": "1", "PIP_COMPILE": "0", "PIP_QUIET": "1"}

    def run_script(text, **variables):
        subprocess.run(["bash", "-euc", text], env=environment | variables, check=True, cwd=home)

    run_script(create_environment)
    (site,) = environment_directory.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text("\n".join(path for path in sys.path if path.endswith("site-packages")))
    run_script(install_package)
    (extension_script,) = re.findall(r"EXTENSION_SCRIPT=(\S+)", dockerfile)
    return environment_directory / "bin", site, lambda **variables: run_script(f". {extension_script}", **variables)


def test_dockerfile_steps_install_limited_procedures_beside_mounted_plugins(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # or the worker could import the checkout
    home, mount = tmp_path / "neo4j é", tmp_path / "mounted plugins"
    monkeypatch.setenv("NEO4J_AUTH", "neo4j/not-for-the-worker")
    mount.mkdir()
    settings = {"server.directories.plugins": mount}  # as the image's entrypoint sets it
    start_server = LocalServer.start
    monkeypatch.setattr(LocalServer, "start", lambda server: None)  # as in the image, installation precedes any start
    with local_server(home, settings=settings, java_options=TEST_JAVA_OPTIONS, plugin=False) as server:
        (home / "lib").symlink_to(libraries := toolchain.fetch_server_jars(server.version))
        shutil.copy(toolchain.build_jar("other", {"Other.java": MOUNTED_PLUGIN}, libraries, server.version), mount)
        binaries, site, run_extension_script = run_dockerfile_steps(tmp_path / "image é", home)
        limits = ["--workers", "1", "--wait-seconds", "1", "--max-nodes", "5", "--max-values", "8"]
        subprocess.run([binaries / "graphclust", "neo4j", "install-plugin", home, *limits], check=True, cwd=home)
        run_extension_script()
        for _ in range(2):  # a container may be restarted
            run_extension_script(NEO4J_server_directories_plugins=str(mount))
        assert len(os.listdir(mount)) == 1
        with zipfile.ZipFile(home / "plugins" / "graphclust.jar") as jar:
            assert {jar.read(name)[7] for name in jar.namelist()} == {61}  # the class file version of Java 17
        start_server(server)
        with neo4j.GraphDatabase.driver(server.uri, auth=server.auth) as driver:
            run_query(driver, "UNWIND range(1, 6) AS i CREATE (:Many {at: [i]}), (:Wide {at: [i, i]})")
            run_query(driver, "MATCH (n:Wide) WITH n LIMIT 1 DELETE n")
            assert run_query(driver, "CALL graphclust.runs()") == []
            assert run_query(driver, "RETURN other.one() AS one") == [{"one": 1}]
            (worker,) = list_workers(server)
            assert Path(worker.cmdline()[0]).parent == binaries
            assert not any(name.startswith("NEO4J") for name in worker.environ())
            with pytest.raises(ClientError, match=r"6 nodes.*limit is 5"):
                call_procedure(driver, "mst.stream", {"label": "Many", "vector": "at", "k": 2})
            with pytest.raises(ClientError, match=r"10 numbers.*limit is 8"):
                call_procedure(driver, "mst.stream", {"label": "Wide", "vector": "at", "k": 2})
            check_calls_queue(driver)
            check_changed_package_is_detected(server, driver, site / "graphclust")


def check_calls_queue(driver):
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(call_procedure, driver, "mst.stats", {"k": 2, "query": ENDLESS_QUERY})
        ids = wait_until(lambda: list_running_transactions(driver, "sum(i % j)"))
        try:
            with pytest.raises(ClientError, match=r"workers \(1\) stayed busy for 1 s"):
                run_query(driver, "CALL graphclust.runs()")
        finally:
            run_query(driver, "TERMINATE TRANSACTIONS $ids", ids=ids)
        with pytest.raises(Neo4jError, match="terminated"):
            pending.result()
    assert run_query(driver, "CALL graphclust.runs()") == []


def check_changed_package_is_detected(server, driver, package):
    (worker,) = list_workers(server)
    worker.kill()
    wait_until(lambda: not worker.is_running())
    package.rename(package.with_name("gone"))
    with pytest.raises(ClientError, match=r"worker died.*No module named 'graphclust'"):
        run_query(driver, "CALL graphclust.runs()")
    package.with_name("gone").rename(package)
    (package / "neo4j" / "plugin" / "java" / "Newer.java").write_text("class Newer {}")
    with pytest.raises(ClientError, match=r"another version.*install-plugin"):
        run_query(driver, "CALL graphclust.runs()")


def invoke_install(*arguments):
    return CliRunner().invoke(app, ["neo4j", "install-plugin", *map(str, arguments)], env={"NEO4J_HOME": None})


def test_install_plugin_twice_keeps_limits_and_other_plugins(tmp_path):
    (tmp_path / "other.jar").write_text("theirs")
    assert invoke_install("--plugins", tmp_path, "--workers", 7).exit_code == 0
    assert invoke_install("--plugins", tmp_path, "--max-nodes", 9).exit_code == 0
    assert {"workers=7", "max_nodes=9"} <= set((tmp_path / "graphclust.properties").read_text().splitlines())
    assert sorted(os.listdir(tmp_path)) == ["graphclust.jar", "graphclust.properties", "other.jar"]
    assert (tmp_path / "graphclust.jar").stat().st_mode & 0o777 == 0o644


def test_install_plugin_with_invalid_arguments_writes_nothing(tmp_path):
    (tmp_path / "lib").mkdir()
    assert "Name Neo4j's home" in invoke_install().stderr
    assert "is not a directory" in invoke_install(tmp_path).stderr
    (tmp_path / "plugins").mkdir()
    assert "does not hold the jars" in invoke_install(tmp_path).stderr
    assert "workers=0 must be an integer from 1" in invoke_install(tmp_path, "--workers", 0).stderr
    assert os.listdir(tmp_path / "plugins") == []


def test_plugin_links_to_the_same_methods_in_oldest_and_newest_release():
    """The shim calls the kernel's API, and a jar that was compiled against one release is installed in another."""
    class_files = []
    for version in (toolchain.LTS_VERSION, toolchain.DEFAULT_VERSION):
        path = toolchain.build_jar("plugin", generate_sources(), toolchain.fetch_server_jars(version), version)
        with zipfile.ZipFile(path) as jar:
            class_files.append({name: jar.read(name) for name in jar.namelist()})
    assert class_files[0] == class_files[1]
