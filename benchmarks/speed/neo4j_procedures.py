"""From a stored graph to stored labels in Cypher, beside the open edition of Graph Data Science; and small calls.

Usage: python -m benchmarks.speed.neo4j_procedures [small] [threshold] [forest] [forest-labels] [vectors]
                                       [--repeats N] [--directory DIRECTORY]
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import neo4j
import networkx as nx
import numpy as np
from scipy.sparse import coo_array

import graphclust
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.neo4j.jvm import toolchain

N_NODES, N_RELATIONSHIPS, N_COMMUNITIES = 200_000, 1_000_000, 50
N_VECTORS, N_FEATURES = 100_000, 384
THRESHOLD = 0.5  # the edges between communities are weaker
SMALL_CALL_SECONDS = 0.2
PARTS = ("small", "threshold", "forest", "forest-labels", "vectors")

RunQuery = Callable[..., list[dict[str, Any]]]

_GRAPH = "label: 'Person', relationship: 'KNOWS', similarity: 'similarity'"
_PEER_OPTIONS = "writeProperty: $name, relationshipWeightProperty: 'similarity'"


def add_gds(plugins: Path) -> None:
    """Copy in the jars of GDS, except for libraries that the server has in a version of its own."""
    present = {jar.name.rsplit("-", 1)[0] for jar in toolchain.fetch_server_jars(toolchain.LTS_VERSION).iterdir()}
    with tempfile.TemporaryDirectory() as temporary_directory:
        toolchain.fetch_jars(
            Path(__file__).with_name("gds.xml"), Path(temporary_directory, "gds"), toolchain.LTS_VERSION
        )
        jars = list(Path(temporary_directory, "gds").iterdir())
        own = next(
            jar.name.removeprefix("opengds-extension") for jar in jars if jar.name.startswith("opengds-extension")
        )
        for jar in jars:
            if jar.name.endswith(own) or jar.name.rsplit("-", 1)[0] not in present:
                shutil.copy(jar, plugins)


def make_planted_graph() -> Any:
    """Equal communities in shuffled order. A tenth of the edges go anywhere, and are weak."""
    rng = np.random.default_rng(0)
    source, other = rng.integers(N_NODES, size=(2, N_RELATIONSHIPS))
    inside = rng.random(N_RELATIONSHIPS) < 0.9
    target = np.where(inside, other - other % N_COMMUNITIES + source % N_COMMUNITIES, other)
    weight = np.where(inside, rng.uniform(0.3, 1, N_RELATIONSHIPS), rng.uniform(0.1, THRESHOLD, N_RELATIONSHIPS))
    permutation = rng.permutation(N_NODES)
    return coo_array((weight, (permutation[source], permutation[target])), shape=(N_NODES, N_NODES))


def make_planted_vectors() -> Any:
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(N_COMMUNITIES, N_FEATURES))
    return centers[rng.integers(N_COMMUNITIES, size=N_VECTORS)] + rng.normal(size=(N_VECTORS, N_FEATURES))


def prepare_database(directory: Path) -> None:
    """Load the data and add GDS, once for each directory."""
    if (directory / "plugins").exists():
        return
    with (
        graphclust.neo4j.local_server(directory, version=toolchain.LTS_VERSION) as server,
        graphclust.neo4j.connect(server.uri, server.auth) as db,
    ):
        db.load(make_planted_graph(), "Person", "KNOWS", similarity=True)
        db.load(nx.karate_club_graph(), "Member", "MEETS")
        db.load(make_planted_vectors(), "Chunk", None)
    add_gds(directory / "plugins")


def time_small_calls(run_query: RunQuery) -> None:
    """The karate club, inside the large database."""
    club = "label: 'Member', relationship: 'MEETS', similarity: 'weight', k: 2"
    for name, more in (("mst.stream", ""), ("forest.stream", ""), ("forest.write", ", name: 'faction'")):
        call = f"CALL graphclust.{name}({{{club}{more}}})"
        first, *later = (measure_best_time(partial(run_query, call), 1)[0] for _ in range(11))
        verdict = "met" if statistics.median(later) <= SMALL_CALL_SECONDS else "MISSED"
        print(
            f"{name} on 34 nodes: first {first:.3g} s, second {later[0]:.3g} s, "
            f"then a median of {statistics.median(later):.3g} s (floor {SMALL_CALL_SECONDS} s: {verdict})",
            flush=True,
        )


def make_unused_name(run_query: RunQuery) -> str:
    """An unused name, as long as "community": a much longer one takes a further record on each relationship."""
    (row,) = run_query("CALL db.propertyKeys() YIELD propertyKey RETURN count(*) AS keys")
    return f"result{row['keys']:03}"


def measure_write(
    run_query: RunQuery, label: str, write: Callable[[str], dict[str, Any]], repeats: int
) -> tuple[float, dict[str, Any]]:
    """Return the best time of ``write(name)`` and its last row.

    Each repeat has a new name and is removed afterwards, since a write takes longer the more properties a node has.
    """
    times = []
    for _ in range(repeats):
        seconds, row = measure_best_time(partial(write, name := make_unused_name(run_query)), 1)
        times.append(seconds)
        if "status" in row:
            run_query("CALL graphclust.drop($name)", name=name)
        else:
            run_query(f"MATCH (n:{label}) REMOVE n.{name}")
    return min(times), row


def run_gds(run_query: RunQuery, projection: str, call: str, name: str) -> dict[str, Any]:
    run_query(f"CALL gds.graph.project($name, {projection})", name=name)
    (row,) = run_query(call, name=name)
    run_query("CALL gds.graph.drop($name) YIELD graphName", name=name)
    return row


def compare_on_graph(
    run_query: RunQuery, method: str, options: str, peer: str, peer_options: str, floor: float, repeats: int
) -> None:
    orientation = "UNDIRECTED" if peer == "leiden" else "NATURAL"
    projection = f"'Person', {{KNOWS: {{properties: 'similarity', orientation: '{orientation}'}}}}"
    run_peer = partial(
        run_gds, run_query, projection, f"CALL gds.{peer}.write($name, {{{_PEER_OPTIONS}{peer_options}}})"
    )
    call = f"CALL graphclust.{method}.write({{{_GRAPH}, name: $name{options}}})"
    peer_seconds, found = measure_write(run_query, "Person", run_peer, repeats)
    seconds, run = measure_write(run_query, "Person", lambda name: run_query(call, name=name)[0], repeats)
    note = f"clusters {run['clusterCount']:,} and {found.get('componentCount') or found['communityCount']:,}; "
    note += f"{run['relationshipCount']:,} consensus relationships; {run['times']}"
    print_ratio(f"{method}.write{options}", seconds, f"GDS project + {peer} + write", peer_seconds, floor, note)


def compare_on_vectors(run_query: RunQuery, repeats: int) -> None:
    """Beside k-means, which is the quickest way that GDS has from vectors to labels."""
    peer_call = f"CALL gds.kmeans.write($name, {{writeProperty: $name, nodeProperty: 'vector', k: {N_COMMUNITIES}}})"
    run_peer = partial(run_gds, run_query, "{Chunk: {properties: 'vector'}}, '*'", peer_call)
    call = f"CALL graphclust.forest.write({{label: 'Chunk', vector: 'vector', k: {N_COMMUNITIES}, name: $name}})"
    seconds, run = measure_write(run_query, "Chunk", lambda name: run_query(call, name=name)[0], repeats)
    peer_seconds = measure_write(run_query, "Chunk", run_peer, repeats)[0]
    print_ratio(
        "forest.write on vectors", seconds, "GDS project + kmeans + write", peer_seconds, note=str(run["times"])
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--directory", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args(arguments or [])
    with tempfile.TemporaryDirectory() as temporary_directory:
        prepare_database(directory := options.directory or Path(temporary_directory))
        settings = {"dbms.security.procedures.unrestricted": "gds.*"}
        with (
            graphclust.neo4j.local_server(
                directory, version=toolchain.LTS_VERSION, settings=settings, java_options=["-Xms6g", "-Xmx6g"]
            ) as server,
            neo4j.GraphDatabase.driver(server.uri, auth=server.auth, notifications_min_severity="OFF") as driver,
        ):

            def run_query(query: str, **parameters: Any) -> list[dict[str, Any]]:
                return [record.data() for record in driver.execute_query(query, parameters).records]

            if "small" in options.parts:
                time_small_calls(run_query)
            if "threshold" in options.parts:
                compare_on_graph(
                    run_query,
                    "threshold",
                    f", r: {THRESHOLD}",
                    "wcc",
                    f", threshold: {THRESHOLD}",
                    1,
                    options.repeats + 1,
                )
            if "forest" in options.parts:
                compare_on_graph(
                    run_query, "forest", ", writeRelationships: true", "leiden", "", 1 / 3, options.repeats
                )
            if "forest-labels" in options.parts:
                compare_on_graph(run_query, "forest", ", writeRelationships: false", "leiden", "", 1, options.repeats)
            if "vectors" in options.parts:
                compare_on_vectors(run_query, options.repeats)


if __name__ == "__main__":
    main(sys.argv[1:])
