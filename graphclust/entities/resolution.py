"""``resolve_entities``: entities from the scored pairs of any matcher."""

import math
from typing import Any, Unpack

from graphclust.core.errors import InputError
from graphclust.core.validation import validate_float
from graphclust.entities.calibration import calibrate_pairs
from graphclust.entities.constraints import Constraints, validate_constraints
from graphclust.entities.inference import Inference
from graphclust.entities.model import load_model
from graphclust.entities.result import EntityResult, build_details
from graphclust.entities.scored_pairs import prepare_pairs
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import (
    DataOptions,
    WeightOptions,
    convert_data,
    find_partitioned_table,
    read_weight_rules,
)
from graphclust.graph.edge_list import EdgeList
from graphclust.graph.edge_shards import Grid
from graphclust.graph.partitioned_table import PartitionedEdgeTable
from graphclust.graph.points import Points
from graphclust.partition.relabeling import relabel_by_size
from graphclust.runtime.memory import require_memory
from graphclust.runtime.parallel import use_dask_client
from graphclust.runtime.shards import Shards

_BYTES_PER_PAIR, _BYTES_PER_RECORD = 150, 450  # measured peaks, beyond the input itself
_SHARD_BYTES_PER_PAIR = 80  # the persisted scores, neighbor rows and probabilities


def resolve_entities(
    data: Any,
    *,
    threshold: float | None = None,
    record_sources: Any = None,
    must_link: Any = None,
    cannot_link: Any = None,
    decisions: Any = None,
    client: Any = None,
    **options: Unpack[WeightOptions],
) -> EntityResult:
    """Group records into entities, given match scores of some pairs.

    A pretrained model judges each pair by its score and its neighborhood. Records then merge by a constrained average
    linkage, and a second model gives each merge a probability. A single scored pair never joins two groups of
    records. The result is deterministic.

    Parameters
    ----------
    data : graph or edge table
        The records and their scored pairs. Of several scores for one pair, the highest counts.
    threshold : float, optional
        Trust this score in place of the model's decision. Pairs below it never join records. Two groups merge if the
        pairs that reach it outnumber half of the smaller group's records.
    record_sources : sequence, mapping, Series or str, optional
        The duplicate-free source of each record, or None for a source that may hold duplicates: in node order, by key,
        or as the name of a node attribute. An entity has at most one record of each source.
    must_link, cannot_link : iterable of pairs of keys, optional
        Hard and transitive constraints. They also adapt the model to the scores of this data set.
    decisions : DataFrame, optional
        More constraints, in the columns ``source``, ``target`` and ``decision``. A decision is "match" or "non_match"
        (or yes and no, or a boolean); rows without one are ignored.
    client : dask.distributed.Client, optional
        The cluster on which a dask edge table is processed, with the same result and without being loaded. The default
        is dask's current scheduler.
    **options
        ``similarity`` names the scores: probabilities, cosines, counts, or match weights, which may be negative.

    Returns
    -------
    EntityResult
        Entities are numbered in descending order of size.

    Raises
    ------
    InputError
        If ``data`` holds points or distances, a constraint names an unknown key, or constraints contradict each other.
    LimitError
        If the pairs, or the plausible pairs of a dask edge table, do not fit in memory.

    Examples
    --------
    >>> import pandas as pd
    >>> pairs = pd.DataFrame({"source": list("aabcde"), "target": list("bccdef"), "score": [9, 8, 9, -7, -9, 8]})
    >>> [sorted(entity) for entity in resolve_entities(pairs, similarity="score").to_sets()]
    [['a', 'b', 'c'], ['e', 'f'], ['d']]
    """
    data_options = DataOptions(**options)
    graph = find_partitioned_table(data, data_options) or convert_data(data, "scores", **options)
    if isinstance(graph, Points):
        raise _create_score_error(graph)
    constraints = validate_constraints(graph.keys, record_sources, must_link, cannot_link, decisions)
    with use_dask_client(client):  # validates it
        inference = create_inference(graph, constraints, threshold, data_options, client)
    forest = inference.build_forest()
    labels, pairs = relabel_by_size(forest.entity_cores), calibrate_pairs(inference, forest)
    return EntityResult(
        labels=labels,
        keys=graph.keys,
        method="entities",
        parameters={"threshold": inference.threshold},
        confidence=pairs.compute_confidence(labels),
        consensus_pairs=pairs.select_consensus_pairs(labels),
        details=build_details(forest, pairs.select_stored_pairs()),
        data=graph if isinstance(graph, Graph) else None,
    )


def create_inference(
    data: Graph | PartitionedEdgeTable,
    constraints: Constraints,
    threshold: Any,
    options: DataOptions | None = None,
    client: Any = None,
) -> Inference:
    """Validate ``threshold`` and the available memory, and set up the pretrained model for ``data``.

    ``options`` and ``client`` say how to read a dask edge table.
    """
    if isinstance(data, Graph):
        require_memory(estimate_entity_memory(data), f"Resolving {data.n_edges:,} pairs", "Drop the lowest scores.")
        shards, grid = Shards[EdgeList]([EdgeList(data.source, data.target, data.weight)], is_local=True), Grid()
        weight_type = data.weight_type
    else:
        data.require_shard_memory(_SHARD_BYTES_PER_PAIR, client)
        rules = read_weight_rules(data, options or {}, "scores")
        (shards, grid), weight_type = data.build_grid(rules, client), rules.merged_type
    if weight_type == "distance":
        raise _create_score_error(data)
    if threshold is not None:
        threshold = validate_float("threshold", threshold, -math.inf)
        if weight_type is None and data.n_edges:
            raise InputError(
                f"threshold={threshold} needs scores, but the pairs have none. Name them with similarity=."
            )
    return Inference(prepare_pairs(shards, grid, constraints.sources, threshold), constraints, load_model(), threshold)


def _create_score_error(data: object) -> InputError:
    return InputError(
        f"resolve_entities needs scored pairs, not {data!r}. Pass a graph or an edge table, and name scores in "
        "which higher means more similar with similarity=."
    )


def estimate_entity_memory(graph: Graph) -> int:
    """Return the bytes that ``resolve_entities`` needs for ``graph``."""
    return _BYTES_PER_RECORD * graph.n_nodes + _BYTES_PER_PAIR * graph.n_edges
