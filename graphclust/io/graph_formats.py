"""Read graph files into a node table and an edge table. networkx and igraph do the parsing."""

import gzip
import html
import json
import re
import tempfile
import unicodedata
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
lazy import igraph
lazy import networkx as nx

from graphclust.core.errors import InputError
from graphclust.io.graph_tables import GraphTables, join_tables
from graphclust.io.streams import open_bytes, open_text
from graphclust.io.table import Table, make_unique_name

_GML_TOKEN = re.compile(r'"[^"]*"|\b(?!id\b|source\b|target\b)([A-Za-z]\w*\s+)(-?\d{16,})(?=[\s\]])')
_GML_ENTITY = re.compile(r"&#?\w+;")
_GML_ESCAPES = {'"': "&quot;", "&": "&amp;"}
_PAJEK_OBJECT = re.compile(r"(?im)^[ \t]*\*(network|partition|vector|permutation|cluster|hierarchy)\b(.*)$")
_IGNORED_IGRAPH_WARNINGS = "Composite .* ignored|One or more unknown entities"


def read_graph_file(path: Path, format_name: str, encoding: str | None) -> GraphTables:
    """Return the graph in a file, with all attributes as text. Its id is the first unique conventional attribute."""
    try:
        if format_name in ("graphml", "graphmlz", "gexf"):  # XML declares its own encoding
            with open_bytes(path) as stream:
                root = ElementTree.parse(
                    gzip.GzipFile(fileobj=stream) if format_name == "graphmlz" else stream
                ).getroot()
            tables = (_parse_gexf if format_name == "gexf" else _parse_graphml)(root, str(path))
        elif format_name == "graphdb":
            with open_bytes(path) as stream:
                tables = _parse_with_igraph(stream.read(), format_name, str(path))
        else:
            with open_text(path, encoding) as stream:
                tables = _parse_text(stream.read(), format_name, str(path))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, SyntaxError, nx.NetworkXError, igraph.InternalError) as error:
        cause = re.sub(r"^Error at \S+ | -- [\w ]+$", "", " ".join(str(error).split()))
        cause = f"{cause} is missing or unknown" if isinstance(error, KeyError) else cause
        raise InputError(f"{path} is not a valid {format_name} file: {cause}") from error
    names = ("name", "label", "id") if format_name in ("gml", "gexf") else ("name", "id", "label")
    unique_names = (name for name in names if name in tables.nodes.columns and tables.nodes.is_unique(name))
    return replace(tables, id_column=next(unique_names, tables.id_column))


def _parse_text(text: str, format_name: str, title: str) -> GraphTables:
    if parse := {"json": _parse_node_link, "sif": _parse_sif, "dimacs": _parse_dimacs}.get(format_name):
        return parse(text, title)
    if format_name == "pajek":
        return _parse_pajek(text, title)
    if format_name == "gml":
        # igraph rounds integers to floats, and knows only the entities of markup characters.
        text = _GML_TOKEN.sub(lambda match: f'{match[1]}"{match[2]}"' if match[1] else match[0], text)
        text = _GML_ENTITY.sub(lambda match: _GML_ESCAPES.get(letter := html.unescape(match[0]), letter), text)
    return _parse_with_igraph(f"{text}\n".encode(), format_name, title)  # the DL parser needs a final newline


def _parse_with_igraph(content: bytes, format_name: str, title: str) -> GraphTables:
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(record=True, action="always") as caught:
        warnings.filterwarnings("ignore", _IGNORED_IGRAPH_WARNINGS)
        (path := Path(directory, "graph")).write_bytes(content)
        graph = igraph.Graph.Read(str(path), format=format_name)
    for warning in caught:
        if warning.category is RuntimeWarning:  # igraph warns when it skips a part of the file
            raise ValueError(str(warning.message).partition(" Location:")[0])
    edge_columns = {name: graph.es[name] for name in graph.es.attributes()}
    if format_name == "pajek" and "weight" in edge_columns:  # the format's default weight is 1
        edge_columns["weight"] = [1 if weight != weight else weight for weight in edge_columns["weight"]]
    return GraphTables(
        Table.from_values(title, {name: graph.vs[name] for name in graph.vs.attributes()}, graph.vcount()),
        Table.from_values(f"the edge list of {title}", edge_columns, graph.ecount()),
        np.array(graph.get_edgelist(), np.int64).reshape(-1, 2).T,
        is_directed=graph.is_directed(),
    )


def _parse_pajek(text: str, title: str) -> GraphTables:
    """Parse a network, or a project with one network, whose partitions and vectors become node attributes."""
    preamble, *parts = _PAJEK_OBJECT.split(text)
    objects = list(zip(map(str.lower, parts[0::3]), map(str.strip, parts[1::3]), parts[2::3], strict=True))
    networks = [body for kind, _, body in [("network", "", preamble), *objects] if kind == "network"]
    networks = [body for body in networks if re.search(r"(?im)^\s*\*vertices", body)]
    if len(networks) != 1:
        raise InputError(f"{title} has {len(networks)} networks, and one is needed. Save it alone as a .net file.")
    # igraph takes the direction of all edges from the last section, and would add up reciprocal arcs.
    last_section = "*Arcs\n" if re.search(r"(?im)^\s*\*arcs(list)?\b.*\s+\d", networks[0]) else ""
    network = re.sub(r"(?m)^\s*\n", "", networks[0]).rstrip()  # igraph stops at an empty line
    tables = _parse_with_igraph(f"{network}\n{last_section}".encode(), "pajek", title)
    columns = dict(tables.nodes.columns)
    for kind, name, body in objects:
        values = re.sub(r"(?m)^\s*[*%].*", "", body).split()
        if kind in ("partition", "vector") and len(values) == len(tables.nodes):
            columns |= Table.from_values(title, {make_unique_name(name or kind, columns): values}, len(values)).columns
    return replace(tables, nodes=replace(tables.nodes, columns=columns))


def _find_graph_element(root: ElementTree.Element, title: str) -> tuple[ElementTree.Element, str]:
    """Return the only top-level graph and its XML namespace, which varies between exporters."""
    if len(graphs := root.findall("{*}graph")) != 1:
        raise InputError(f"{title} has {len(graphs)} <graph> elements, and one is needed. Save one graph per file.")
    return graphs[0], graphs[0].tag.rpartition("}")[0].lstrip("{")


def _parse_graphml(root: ElementTree.Element, title: str) -> GraphTables:
    """Decode the nodes and edges at any depth. ``networkx.read_graphml`` would skip nested graphs."""
    reader = nx.GraphMLReader()
    reader.NS_GRAPHML = _find_graph_element(root, title)[1]

    def list_elements(tag: str) -> list[ElementTree.Element]:
        return list(root.iter(f"{{{reader.NS_GRAPHML}}}{tag}".removeprefix("{}")))

    if list_elements("hyperedge"):
        raise ValueError("graphclust does not read hyperedges")
    # All values are read as text, so that none is rounded and types may be absent or mixed. APOC omits some keys.
    names = {data.get("key"): data.get("key") for data in list_elements("data")}
    defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
    for key in list_elements("key"):
        name = names[key.attrib["id"]] = key.get("attr.name") or key.get("yfiles.type") or key.attrib["id"]
        for scope, scope_defaults in defaults.items():
            if (default := key.findtext("{*}default")) and key.get("for", "all") in (scope, "all"):
                scope_defaults[name] = default
    decode = partial(reader.decode_data_elements, {key: {"name": name, "type": str} for key, name in names.items()})
    nodes = {node.attrib["id"]: defaults["node"] | decode(node) for node in list_elements("node")}
    edges = list_elements("edge")
    is_directed = any(graph.get("edgedefault") == "directed" for graph in list_elements("graph"))
    return _build_tables(
        nodes,
        [(edge.attrib["source"], edge.attrib["target"], defaults["edge"] | decode(edge)) for edge in edges],
        is_directed or any(edge.get("directed") == "true" for edge in edges),
        title,
    )


def _parse_gexf(root: ElementTree.Element, title: str) -> GraphTables:
    graph_element, namespace = _find_graph_element(root, title)
    graph_element.set("timeformat", "string")
    for attribute in graph_element.iterfind(".//{*}attribute"):
        attribute.set("type", "string")
    edges, default_type = graph_element.findall("{*}edges/{*}edge"), graph_element.get("defaultedgetype")
    edge_types = {edge.attrib.pop("type", default_type) for edge in edges}
    graph_element.set("defaultedgetype", "directed" if "directed" in edge_types else "undirected")
    for index, edge in enumerate(edges):
        edge.set("id", str(index))
    reader = nx.readwrite.gexf.GEXFReader()
    reader.NS_GEXF, reader.NS_VIZ, reader.simple_graph = namespace, "ignored", False
    graph = reader.make_graph(graph_element)
    edge_defaults = graph.graph["edge_default"]
    if any(weight is not None for *_, weight in graph.edges(data="weight")):
        edge_defaults.setdefault("weight", 1)  # the format's default
    nodes = {node: graph.graph.get("node_default", {}) | values for node, values in graph.nodes(data=True)}
    ordered_edges = sorted(graph.edges(data=True), key=lambda edge: int(edge[2].pop("id")))
    return _build_tables(nodes, [(*pair, edge_defaults | v) for *pair, v in ordered_edges], graph.is_directed(), title)


def _build_tables(nodes: dict[str, dict], edges: list[tuple], is_directed: bool, title: str) -> GraphTables:
    """Convert attributes by node id, and (source, target, attributes) tuples. An undeclared endpoint is a node."""
    indices = {node: index for index, node in enumerate(nodes)}
    endpoints = [indices.setdefault(node, len(indices)) for edge in edges for node in edge[:2]]
    return GraphTables(
        Table.from_records(title, [{"id": node} | nodes.get(node, {}) for node in indices]),
        Table.from_records(f"the edge list of {title}", [edge[2] for edge in edges]),
        np.array(endpoints, np.int64).reshape(-1, 2).T,
        is_directed=is_directed,
    )


def _join_records(nodes: list[dict], edges: list[dict], title: str, id_column: str = "node") -> GraphTables:
    """Join node records with an ``id_column`` to edge records with a ``source`` and a ``target``."""
    edge_table = Table.from_records(f"the edge list of {title}", edges)
    empty_endpoints = Table.from_values(title, dict.fromkeys(("source", "target"), [None] * len(edges)), len(edges))
    edge_table = replace(edge_table, columns=empty_endpoints.columns | edge_table.columns)
    return join_tables(edge_table, ("source", "target"), Table.from_records(title, nodes) if nodes else None, id_column)


def _parse_node_link(text: str, title: str) -> GraphTables:
    """Parse the JSON of networkx and D3, in which a node without an id is known by its index."""
    match json.loads(text):
        case ({"nodes": list(nodes), "links": list(edges)} | {"nodes": list(nodes), "edges": list(edges)}) as document:
            if all(isinstance(edge, dict) and "source" in edge for edge in edges):
                nodes = [{"id": index} | node for index, node in enumerate(nodes)]
                return replace(_join_records(nodes, edges, title, "id"), is_directed=document.get("directed", True))
    raise InputError(
        f"{title} is not node-link JSON, an object with the lists 'nodes' and 'links' or 'edges', whose entries have "
        "a 'source' and a 'target'. Convert it to that, or to CSV, Parquet or GraphML."
    )


def _parse_sif(text: str, title: str) -> GraphTables:
    """Parse lines of a source, an interaction type and any number of targets. Tabs, if present, delimit them."""
    delimiter, nodes, edges = "\t" if "\t" in text else None, dict[str, None](), []
    for number, line in enumerate(unicodedata.normalize("NFC", text).split("\n"), 1):
        cells = list(filter(None, map(str.strip, line.split(delimiter))))
        if len(cells) == 2:
            raise ValueError(f"line {number} has a source and an interaction type, but no target")
        nodes |= dict.fromkeys(cells[:1] + cells[2:])
        edges += [{"source": cells[0], "target": target, "interaction": cells[1]} for target in cells[2:]]
    return _join_records([{"node": node} for node in nodes], edges, title)


def _parse_dimacs(text: str, title: str) -> GraphTables:
    """Parse a coloring, shortest-path or maximum-flow problem. igraph reads only the last."""
    if not (problem := re.search(r"(?m)^p\s+(edges?|col|sp|max)\s+(\d+)", text)):
        raise ValueError("it has no line 'p edge', 'p col', 'p sp' or 'p max' with the number of nodes")
    names = ("source", "target", "capacity" if problem[1] == "max" else "weight")
    edges = [dict(zip(names, line.split(), strict=False)) for line in re.findall(r"(?m)^[ae][ \t](.*)", text)]
    return _join_records([{"node": node} for node in range(1, int(problem[2]) + 1)], edges, title)
