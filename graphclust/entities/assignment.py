"""Assign new records to existing entities."""

from typing import Any

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.entities.calibration import calibrate_pairs
from graphclust.entities.constraints import validate_constraints
from graphclust.entities.link_forest import build_link_forest
from graphclust.entities.resolution import create_inference
from graphclust.graph.adjacency import Graph


def assign_records(
    graph: Graph,
    labels: IntArray,
    *,
    first_unused_label: int | None = None,
    threshold: float | None = None,
    record_sources: Any = None,
    must_link: Any = None,
    cannot_link: Any = None,
) -> tuple[IntArray, FloatArray]:
    """Label new records under the rules of ``resolve_entities``, without changing the label of any other record.

    Parameters
    ----------
    graph : Graph
        All records, old and new, with their scored pairs.
    labels : ndarray of shape (n_records,)
        The entity of each old record, and -1 for a new record.
    first_unused_label : int, optional
        The number of the first new entity. The default follows the highest label.
    threshold, record_sources, must_link, cannot_link
        As for ``resolve_entities``.

    Returns
    -------
    labels : ndarray of shape (n_records,)
    confidence : ndarray of shape (n_records,)
        Meaningful for the new records.

    Raises
    ------
    InputError
        If the constraints contradict each other, or cannot hold unless existing entities merge or split.
    """
    constraints = validate_constraints(graph.keys, record_sources, must_link, cannot_link)
    remedy = "which assign cannot change. Run the entity resolution again."
    is_old = labels >= 0
    if (pair := constraints.find_excluded_pair(np.where(is_old, labels, -1 - np.arange(len(labels))))) is not None:
        first, second = (graph.keys.as_list[record] for record in pair)
        raise InputError(f"The constraints separate {first!r} and {second!r}, but they are one entity, {remedy}")

    old_records = np.flatnonzero(is_old)
    _, first_indices, entities = np.unique(labels[old_records], return_index=True, return_inverse=True)
    anchors = old_records[first_indices]  # one record of each entity; a common tag keeps them apart
    inference = create_inference(graph, constraints, threshold)
    records, probabilities = inference.propose_links()
    forest = build_link_forest(
        np.concatenate([np.column_stack([anchors[entities], old_records]), records]),
        np.append(np.ones(len(old_records)), probabilities),
        constraints.exclusions.add_groups(anchors[None]),
        inference.centralities,
    )
    cores = forest.entity_cores
    if (is_violated := np.not_equal(*cores[constraints.must_link].T)).any():
        first, second = (graph.keys.as_list[record] for record in constraints.must_link[is_violated.argmax()])
        raise InputError(f"must_link joins {first!r} and {second!r}, against the existing entities, {remedy}")

    core_labels = np.full(len(labels), -1)
    core_labels[cores[anchors]] = labels[anchors]
    new_cores = np.unique(cores[core_labels[cores] < 0])
    first_label = max(int(labels.max()) + 1, first_unused_label or 0)
    core_labels[new_cores] = first_label + np.arange(len(new_cores))
    new_labels = core_labels[cores]
    return new_labels, calibrate_pairs(inference, forest).compute_confidence(new_labels)
