"""The values that a run sets on the user's nodes, the consensus among them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.neo4j.client.ragged import RaggedColumn
from graphclust.neo4j.client.store import ArrayColumn
from graphclust.neo4j.schema.run_record import get_node_property_names
from graphclust.partition.coclustering import Memberships, Partitions
from graphclust.partition.contingency import build_contingency_table
from graphclust.partition.matching import UNMATCHED, match_clusters
from graphclust.partition.result import Result

# For each ``Method.coclustering_type``, the fields of ``NodePropertyNames`` that hold the consensus.
CONSENSUS_FIELDS: Mapping[str | None, tuple[str, ...]] = {
    None: (),
    "memberships": ("candidates", "probabilities"),
    "partitions": ("partitions",),
    "pairs": ("partners", "probabilities"),
}

_PROBABILITY_SCALE = 1_000_000  # probabilities are kept as integer millionths, so that they compare exactly
_MIN_PROBABILITY = 1e-4  # a less likely candidate is omitted, which leaves most nodes with one


@dataclass(frozen=True, eq=False)
class NodeValues:
    """The property values of each node.

    Attributes
    ----------
    labels : ndarray of shape (n_nodes,)
    confidence : ndarray of shape (n_nodes,) or None
        NaN where a node has none.
    levels : ndarray of shape (n_levels, n_nodes) or None
    markers : ndarray of shape (n_nodes,) or None
        A number that identifies the node within the run. None in format 1.
    consensus : mapping of RaggedColumn
        Lists of integers, by field of ``NodePropertyNames``.
    """

    labels: IntArray
    confidence: FloatArray | None
    levels: IntArray | None
    markers: IntArray | None
    consensus: Mapping[str, RaggedColumn] = field(default_factory=dict)

    def to_columns(self, name: str) -> dict[str, ArrayColumn]:
        """Return a column of shape (n_nodes,) for each property of the run ``name``, with None for no value."""
        names = get_node_property_names(name)
        columns: dict[str, ArrayColumn] = {names.cluster: self.labels}
        if self.confidence is not None:
            is_missing = np.isnan(self.confidence)
            has_gaps = is_missing.any()
            columns[names.confidence] = (
                np.where(is_missing, np.array(None), self.confidence) if has_gaps else self.confidence
            )
        if self.levels is not None:
            columns[names.levels] = RaggedColumn.from_matrix(self.levels.T)
        for field_name, column in self.consensus.items():
            values = column.values / _PROBABILITY_SCALE if field_name == "probabilities" else column.values
            columns[getattr(names, field_name)] = RaggedColumn(column.sizes, values)
        if self.markers is not None:
            columns[names.marker] = self.markers
        return columns


def get_coclustering_type(result: Result) -> str | None:
    """Return the key of ``CONSENSUS_FIELDS`` that applies to ``result``."""
    if result.coclustering is None:
        return "pairs" if result.probability_kind else None
    return "memberships" if isinstance(result.coclustering, Memberships) else "partitions"


def encode_consensus(
    result: Result, coclustering_type: str | None, markers: IntArray, pairs: IntArray, pair_probabilities: FloatArray
) -> dict[str, RaggedColumn]:
    """Encode the pair probabilities of a result as lists on its nodes.

    Parameters
    ----------
    result : Result
        With its final labels.
    coclustering_type : str or None
        A key of ``CONSENSUS_FIELDS``.
    markers : ndarray of shape (n_nodes,)
    pairs : ndarray of shape (n_pairs, 2)
        The consensus edges. They are used for the type "pairs".
    pair_probabilities : ndarray of shape (n_pairs,)

    Returns
    -------
    dict of RaggedColumn
        The columns that ``CONSENSUS_FIELDS`` names.
    """
    columns: tuple[RaggedColumn, ...] = ()
    if coclustering_type == "pairs":
        nodes, partners = pairs.T.ravel(), pairs[:, ::-1].T.ravel()
        columns = _encode_ranked(len(markers), nodes, markers[partners], np.tile(pair_probabilities, 2))
    elif isinstance(result.coclustering, Memberships):
        columns = _encode_memberships(result.coclustering, result.labels)
    elif isinstance(result.coclustering, Partitions):
        columns = (RaggedColumn.from_matrix(result.coclustering.labels),)
    return dict(zip(CONSENSUS_FIELDS[coclustering_type], columns, strict=True))


def _encode_memberships(memberships: Memberships, labels: IntArray) -> tuple[RaggedColumn, RaggedColumn]:
    """Name each candidate by its label. One that is no cluster of the result gets a negative number."""
    probabilities = np.where(memberships.cluster >= 0, memberships.probability, 0).astype(np.float32)  # as stored
    likeliest = memberships.cluster[np.arange(len(labels)), probabilities.argmax(axis=1)]
    matches = match_clusters(build_contingency_table(likeliest[likeliest >= 0], labels[likeliest >= 0]))
    numbers = -1 - np.arange(memberships.cluster.max() + 1)
    numbers[np.flatnonzero(matches != UNMATCHED)] = matches[matches != UNMATCHED]
    nodes, columns = np.nonzero(probabilities >= _MIN_PROBABILITY)
    candidates = numbers[memberships.cluster[nodes, columns]]
    return _encode_ranked(len(labels), nodes, candidates, probabilities[nodes, columns])


def _encode_ranked(
    n_nodes: int, nodes: IntArray, values: IntArray, probabilities: FloatArray
) -> tuple[RaggedColumn, RaggedColumn]:
    """Group ``values`` and ``probabilities`` by node, in descending order of probability and then by value."""
    scaled = np.rint(probabilities.astype(float) * _PROBABILITY_SCALE).astype(np.int32)
    ranks = nodes.astype(np.int64) * (_PROBABILITY_SCALE + 1) - scaled
    order, sizes = np.argsort(ranks, kind="stable"), np.bincount(nodes, minlength=n_nodes)
    is_repeated = np.diff(ranks[order]) == 0
    tied = np.flatnonzero(np.r_[is_repeated, False] | np.r_[False, is_repeated]) if len(order) else order
    order[tied] = order[tied][np.lexsort((values[order[tied]], ranks[order[tied]]))]  # slow, so only for the ties
    return RaggedColumn(sizes, values[order]), RaggedColumn(sizes, scaled[order])
