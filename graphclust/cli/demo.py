"""``graphclust demo``: cluster a real graph with text, store it in a private Neo4j, and query it."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from graphclust.cli import terminal
from graphclust.cli.command import command
from graphclust.cli.reporting import save_report
from graphclust.core.errors import SetupError
lazy from graphclust.cli.demo_data import load_api_graph
lazy from graphclust.forest.clustering.api import forest_clusters
lazy from graphclust.graph.edge_table import build_graph
lazy from graphclust.io.atomic import validate_output_paths
lazy from graphclust.neo4j.database import Database, connect
lazy from graphclust.neo4j.server.local import local_server
lazy from graphclust.partition.result import Result

_TITLE = "The API of scikit-learn"
_N_ROWS = 8
_METHOD_OPTIONS: dict[str, Any] = {"metric": "cosine", "hierarchy": True, "max_cluster_size": 20}
_ATTRIBUTES = ["summary"]
_EXAMPLE_NODE = "KMeans"
_QUERIES = {
    "The largest topics": f"""\
MATCH (c:GraphclustCluster {{run: 'topic', primary: true}})
RETURN c.id AS topic, c.size AS size, c.title AS title
ORDER BY size DESC, topic LIMIT {_N_ROWS}""",
    f"The topics of {_EXAMPLE_NODE}, from coarse to fine": f"""\
MATCH (n:Api {{name: '{_EXAMPLE_NODE}'}}), (c:GraphclustCluster {{run: 'topic'}})
WHERE c.id = n.topicLevels[c.level]
RETURN c.level AS level, c.size AS size, c.title AS title ORDER BY level""",
    "The least certain nodes": f"""\
MATCH (n:Api)
RETURN n.name AS name, n.topic AS topic, round(n.topicConfidence, 2) AS confidence
ORDER BY n.topicConfidence, name LIMIT {_N_ROWS}""",
    "Doubtful pairs between topics": f"""\
MATCH (a:Api)-[r:CO_CLUSTERED {{run: 'topic'}}]->(b)
WHERE a.topic <> b.topic
RETURN a.name AS source, b.name AS target, round(r.probability, 2) AS probability
ORDER BY r.probability DESC, source, target LIMIT {_N_ROWS}""",
}


@command
def demo(
    neo4j: Annotated[bool, typer.Option(help="Start a private Neo4j, which is deleted afterwards.")] = True,
    directory: Annotated[Path, typer.Option("--directory", "--folder", help="Where the report goes.")] = Path(),
) -> None:
    """Find nested topics in scikit-learn's API, store and query them in a private Neo4j, and write a report."""
    validate_output_paths([report_path := directory / "graphclust-demo.html"])
    nodes, edges = load_api_graph()
    terminal.print_output(
        f"{_TITLE}: {len(nodes):,} estimators and functions, their docstrings, and {len(edges):,} 'See Also' links."
    )
    with ExitStack() as stack:
        database = _start_database(stack) if neo4j else None
        graph = build_graph(edges, nodes=nodes, key="name")
        attributes = nodes.set_index("name")[_ATTRIBUTES]
        result = _cluster_in_neo4j(graph, database) if database else _cluster_in_process(graph, attributes)
    save_report(result, report_path, _TITLE, "graphclust demo", attributes=attributes)
    terminal.print_output(f"\nOpen {report_path} in a browser.")
    terminal.print_output("For your own data: graphclust cluster FILE, or graphclust neo4j cluster --help")


def _start_database(stack: ExitStack) -> Database | None:
    try:
        server = stack.enter_context(local_server(plugin=False))
    except SetupError as error:
        terminal.print_warning(f"Clustering without Neo4j. {error}")
        return None
    terminal.print_output(f"A private Neo4j {server.version} runs at {server.uri} until the demo ends.")
    return stack.enter_context(connect(server.uri, auth=server.auth, database="neo4j"))


def _cluster_in_neo4j(graph: Any, database: Database) -> Result:
    summary = database.load(graph, "Api", "SEE_ALSO", key="name")
    terminal.print_output(f"Loaded {summary['nodes']:,} :Api nodes and {summary['relationships']:,} relationships.")
    selection: dict[str, Any] = {"label": "Api", "relationship": "SEE_ALSO", "vector": "embedding", "key": "name"}
    write_options: dict[str, Any] = {
        "name": "topic",
        "relationships": True,
        "describe": True,
        "attributes": _ATTRIBUTES,
    }
    result = database.cluster(**selection, **_METHOD_OPTIONS, **write_options)
    _print_hierarchy(result)
    terminal.print_output("Stored them as n.topic, n.topicConfidence and n.topicLevels, with a node for each topic.")
    for title, query in _QUERIES.items():
        terminal.print_output(f"\n// {title}\n{query}\n")
        if rows := database.query(query):
            terminal.print_table(list(rows[0]), [list(row.values()) for row in rows])
        else:
            terminal.print_output("No rows.")
    return result


def _cluster_in_process(graph: Any, attributes: pd.DataFrame) -> Result:
    result = forest_clusters(graph, features="embedding", **_METHOD_OPTIONS)
    _print_hierarchy(result)
    frame, pairs = result.to_frame(), result.consensus_edges()
    is_between_topics = pairs["source"].map(frame["cluster"]) != pairs["target"].map(frame["cluster"])
    levels = result.get_levels()
    summaries = [result.summarize_clusters(attributes, level=level) for level in range(len(levels))]
    example_labels = levels[:, result.nodes.index(_EXAMPLE_NODE)]
    ancestors = [rows[rows["cluster"] == label] for rows, label in zip(summaries, example_labels, strict=True)]
    tables = (
        summaries[-1].nlargest(_N_ROWS, "size")[["cluster", "size", "title"]],
        pd.concat(ancestors, ignore_index=True)[["size", "title"]].rename_axis("level").reset_index(),
        frame.nsmallest(_N_ROWS, "confidence")[["cluster", "confidence"]].rename_axis("name").reset_index(),
        pairs[is_between_topics].nlargest(_N_ROWS, "probability"),
    )
    for title, table in zip(_QUERIES, tables, strict=True):
        header = ["topic" if name == "cluster" else name for name in table]
        terminal.print_table(header, table.round(2).itertuples(index=False), f"\n{title}")
    return result


def _print_hierarchy(result: Result) -> None:
    counts = ", ".join(map(str, result.get_hierarchy().groupby("level").size()))
    terminal.print_output(f"Found nested topics from the links and the text together. From coarse to fine: {counts}.")
