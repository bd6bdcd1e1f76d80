"""The final probability of each scored pair, given the forest of links, and what a result keeps of them."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from graphclust.core.typing import FloatArray, IntArray
from graphclust.entities.agglomeration import JudgedPairs
from graphclust.entities.constraints import Constraints
from graphclust.entities.inference import MIN_PROBABILITY, Inference
from graphclust.entities.link_forest import ACCEPTANCE_PROBABILITY, NO_LINK, LinkForest
from graphclust.entities.model import Network
from graphclust.entities.scored_pairs import find_record_maxima
from graphclust.graph.edge_list import EdgeList, merge_sorted_edges, take_rows
from graphclust.graph.edge_shards import collect_edges, reduce_arrays
from graphclust.partition.consensus_edges import mark_consensus_edges
from graphclust.runtime.shards import Shards

# A result stores the larger of these numbers of pairs at most, so that its size depends on the records alone.
_MAX_STORED_PAIRS, _MAX_STORED_PER_RECORD = 1 << 22, 8
_NO_CONTEXT = np.empty(0, np.float32)


class _PlausiblePairs(NamedTuple):
    source: IntArray
    target: IntArray
    probabilities: FloatArray  # final, and positive
    local_probabilities: FloatArray  # judged by the neighborhood alone
    deviations: IntArray  # uint8: the distance from the probability of an unscored pair, in steps of 1 / 255


@dataclass(frozen=True, eq=False)
class CalibratedPairs:
    """The scored pairs whose final probability is positive. Create them with ``calibrate_pairs``."""

    shards: Shards[_PlausiblePairs]
    forest: LinkForest

    def compute_confidence(self, labels: IntArray) -> FloatArray:
        """Return the probability (n_records,) that a record matches its entity's core and no other entity."""
        records, cores = np.arange(len(labels)), self.forest.entity_cores
        confidence = self.forest.compute_path_probabilities(records, cores)
        is_core = (cores == records) & (np.bincount(cores)[cores] > 1)
        confidence[is_core] = self.forest.compute_best_link_probabilities()[is_core]
        maxima = reduce_arrays(self.shards.map(_find_best_pairs, labels=labels), np.maximum)
        confidence = np.minimum(confidence, 1 - maxima[0])
        own_odds, rival_odds = maxima[1:] / (1 + MIN_PROBABILITY - maxima[1:])
        is_contested = (own_odds > 0) & (confidence < 1)
        shares = own_odds[is_contested] / (own_odds + rival_odds)[is_contested]
        confidence[is_contested] = np.minimum(confidence[is_contested], shares)
        return confidence

    def select_consensus_pairs(self, labels: IntArray) -> IntArray:
        """Return ``select_consensus_edges`` of all pairs: a pair that a shard rejects has enough better ones."""
        merge = partial(_merge_consensus_edges, labels.astype(np.int32))
        source, target, _ = self.shards.map(lambda pairs: merge([EdgeList(*pairs[:3])])).reduce(merge)
        return np.column_stack([source, target]).astype(np.int64)

    def select_stored_pairs(self) -> EdgeList:
        """Return the pairs and their probabilities. If they are too many, omit those that the forest predicts best."""
        counts = reduce_arrays(self.shards.map(lambda pairs: np.bincount(pairs.deviations, minlength=256)), np.add)
        max_pairs = max(_MAX_STORED_PAIRS, _MAX_STORED_PER_RECORD * self.forest.n_records)
        min_deviation = int(np.count_nonzero(counts[::-1].cumsum() > max_pairs))
        return collect_edges(
            self.shards.map(lambda pairs: EdgeList(*pairs[:3]).take(pairs.deviations >= min_deviation))
        )


def calibrate_pairs(inference: Inference, forest: LinkForest) -> CalibratedPairs:
    """Compute the final probability of each scored pair: exactly 0 or 1 where constraints decide it."""
    # Two records without a path are improbable or kept apart by better links, which can be wrong.
    link_probabilities = forest.compute_best_link_probabilities()
    doubt = np.where(link_probabilities >= ACCEPTANCE_PROBABILITY, 1 - link_probabilities, 0)
    shards = inference.judged_pairs.map(
        _calibrate_shard,
        forest=forest,
        doubt=doubt,
        constraints=inference.constraints,
        network=inference.model.calibration,
    )
    return CalibratedPairs(shards.persist(), forest)


def compute_calibration_features(forest: LinkForest, links: IntArray, pair_probabilities: FloatArray) -> FloatArray:
    """Return the features (n_pairs, 3) of scored pairs, which the ``links`` (n_pairs,) of ``forest`` join."""
    probabilities = np.column_stack([forest.probabilities[links], pair_probabilities])
    log_odds = logit(probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY).astype(np.float32))
    return np.column_stack([log_odds, np.log(forest.pair_counts[links], dtype=np.float32)])


def _calibrate_shard(
    pairs: JudgedPairs, forest: LinkForest, doubt: FloatArray, constraints: Constraints, network: Network
) -> _PlausiblePairs:
    source, target = pairs.source, pairs.target
    links = forest.find_joining_links(source, target)
    probabilities = np.minimum(pairs.probabilities, np.maximum(doubt[source], doubt[target]))
    joined = np.flatnonzero(links != NO_LINK)
    features = compute_calibration_features(forest, links[joined], pairs.probabilities[joined])
    probabilities[joined] = expit(network.predict_log_odds(features, _NO_CONTEXT))
    if len(constraints.must_link) or len(constraints.cannot_link):
        probabilities[constraints.components[source] == constraints.components[target]] = 1
        apart = np.flatnonzero((links == NO_LINK) & (probabilities > MIN_PROBABILITY))
        probabilities[apart[constraints.mask_excluded_pairs(source[apart], target[apart])]] = 0
    deviations = (255 * np.abs(probabilities - np.append(forest.probabilities, 0)[links])).astype(np.uint8)
    columns = _PlausiblePairs(source, target, probabilities, pairs.probabilities, deviations)
    return take_rows(columns, probabilities > MIN_PROBABILITY)


def _find_best_pairs(pairs: _PlausiblePairs, labels: IntArray) -> FloatArray:
    """Return each record's best (3, n_records) final probability to another entity, and local one within and to it."""
    is_rival = labels[pairs.source] != labels[pairs.target]
    rows = pairs.probabilities * is_rival, pairs.local_probabilities * ~is_rival, pairs.local_probabilities * is_rival
    return np.array([find_record_maxima(pairs, values, len(labels)) for values in rows])


def _merge_consensus_edges(labels: IntArray, parts: list[EdgeList]) -> EdgeList:
    edges = merge_sorted_edges(parts)
    return edges.take(mark_consensus_edges(labels, *edges))
