"""Build one graph from relationships of several types, both direct and through shared neighbors."""

from collections.abc import Mapping

import numpy as np

from graphclust.construction.bipartite import project_bipartite_graph
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.edge_weights import WeightDomain, build_simple_graph, parse_weight
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.neo4j.client.batches import find_id_indices
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog, relationships
from graphclust.neo4j.reading.relationships import Relationships
from graphclust.neo4j.reading.selection import JobLimits, Selection


def read_graph(store: Store, keys: Keys, pairs: Relationships | None, limits: JobLimits, domain: WeightDomain) -> Graph:
    """Read the graph on the nodes ``keys``.

    Each type that has its own weight is merged into a simple graph and scaled. These graphs and the projection are
    then merged as parallel edges.

    Parameters
    ----------
    store : Store
    keys : Keys
        The nodes. Their origin holds the selection.
    pairs : Relationships or None
        The pairs of a query or a list. If None, the selected relationships are read.
    limits : JobLimits
    domain : WeightDomain
        The weights that the method accepts.

    Returns
    -------
    Graph

    Raises
    ------
    InputError
        If a weight is missing or invalid, or the graph has no edge.
    """
    selection: Selection = keys.origin.selection
    ids, groups = keys.origin.ids, list(relationships.iter_groups(selection))
    direct, incidence = [] if pairs is None else [pairs], []
    if pairs is None:
        catalog.check_connections(store, selection)
        if selection.through:
            incidence = [relationships.read_incidence(store, selection, group, ids, limits) for group in groups]
        if selection.relationship or not selection.through:
            direct = [relationships.read_direct_relationships(store, selection, g, ids, limits) for g in groups]
    direct = [_select_internal(ids, part) for part in direct]
    limits.check("values", sum(len(part.source) for part in direct + incidence), "relationships")
    if selection.type_weights and selection.similarity and not isinstance(selection.similarity, Mapping):
        direct, incidence = _drop_absent_weights(store, selection, direct, incidence)
    direct, incidence = (
        [relationships.resolve_weights(store, selection, part) for part in parts if len(part.source)]
        for parts in (direct, incidence)
    )
    graphs = [(_build_direct_graph(keys, part, domain), part.group.factor) for part in direct]
    graphs += [(_project(keys, incidence), None)] if incidence else []
    if not any(graph.n_edges for graph, _ in graphs):
        raise InputError(
            f"The selection has {len(keys):,} nodes and no edge: no relationship joins two selected nodes, or all "
            "weights are 0. Check label=, relationship= and through=, or cluster values with vector= or properties=."
        )
    if len(graphs) == 1 and graphs[0][1] is None:
        return graphs[0][0]
    edges = [(graph.source, graph.target, graph.weight * (factor or 1)) for graph, factor in graphs]
    source, target, weight = map(np.concatenate, zip(*edges, strict=True))
    weight_type = "distance" if selection.distance else "similarity"
    return build_simple_graph(keys, source, target, weight, weight_type, combine=selection.combine, domain=domain)  # type: ignore[arg-type]


def _select_internal(ids: IntArray, part: Relationships) -> Relationships:
    is_internal = (find_id_indices(ids, part.source) != NOT_FOUND) & (find_id_indices(ids, part.target) != NOT_FOUND)
    return part if is_internal.all() else part.select(is_internal)


def _drop_absent_weights(
    store: Store, selection: Selection, direct: list[Relationships], incidence: list[Relationships]
) -> list[list[Relationships]]:
    """Mark as unweighted each type of which no relationship has the property ``similarity``."""
    weighted_groups = {part.group for part in direct + incidence if relationships.has_any_weight(part)}
    if not weighted_groups and (parts := [part for part in direct + incidence if len(part.source)]):
        all_types = parts[0].group._replace(types=selection.relationship)
        raise relationships.build_missing_weight_error(store, selection, parts[0]._replace(group=all_types))

    def drop_weight(part: Relationships) -> Relationships:
        return part._replace(values=None, group=part.group._replace(weight_name=None, weight_type=None))

    return [[p if p.group in weighted_groups else drop_weight(p) for p in parts] for parts in (direct, incidence)]


def _build_direct_graph(keys: Keys, part: Relationships, domain: WeightDomain) -> Graph:
    source, target = (find_id_indices(keys.origin.ids, ids) for ids in (part.source, part.target))
    options = {"directed": True, "combine": keys.origin.selection.combine, "domain": domain}
    return build_simple_graph(keys, source, target, part.values, part.group.weight_type, **options)


def _project(keys: Keys, incidence: list[Relationships]) -> Graph:
    parts = (_weigh_incidence(keys, part) for part in incidence)
    return project_bipartite_graph(keys, *map(np.concatenate, zip(*parts, strict=True)))


def _weigh_incidence(keys: Keys, part: Relationships) -> tuple[IntArray, IntArray, FloatArray]:
    """Return node indices, neighbor ids and weights. A pair multiplies two weights, so each has the factor's root."""
    nodes, neighbors = find_id_indices(keys.origin.ids, part.source), part.target
    scale = np.sqrt(part.group.factor or 1.0)
    if part.values is None:  # parallel relationships count once
        neighbors, nodes = np.divmod(np.unique(neighbors * len(keys) + nodes), len(keys))
        return nodes, neighbors, np.full(len(nodes), scale)
    weights = np.array(list(map(parse_weight, part.values)), float) if part.values.dtype == object else part.values
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        index = int(is_valid.argmin())
        raise InputError(
            f"A relationship of node {keys.as_list[nodes[index]]!r} has {part.group.weight_name!r} = "
            f"{part.values.tolist()[index]!r:.80}. Each must be a finite number of at least 0."
        )
    return nodes, neighbors, weights * scale
