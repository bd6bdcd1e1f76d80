"""Apply the model: pair probabilities, agglomeration, merge probabilities, and the forest of links."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import expit, logit

from graphclust.core.typing import FloatArray, IntArray
from graphclust.entities.agglomeration import (
    JudgedPairs,
    MergeCandidates,
    Merges,
    agglomerate_records,
    collect_candidates,
    select_candidates,
)
from graphclust.entities.constraints import Constraints
from graphclust.entities.exclusions import Exclusions, tag_sources
from graphclust.entities.link_forest import ACCEPTANCE_PROBABILITY, NO_LINK, LinkForest, build_link_forest
from graphclust.entities.model import ROWS_PER_TASK, EntityModel, Network, adapt_log_odds
from graphclust.entities.pair_features import Neighborhoods, compute_features
from graphclust.entities.scored_pairs import Pairs, ScoredPairs
from graphclust.graph.edge_list import EdgeList, merge_sorted_edges, sort_edges, take_rows
from graphclust.graph.edge_shards import count_degrees, reduce_arrays
from graphclust.linkage.kruskal import run_kruskal
from graphclust.runtime.parallel import run_tasks, split_into_slices
from graphclust.runtime.shards import Shards

MIN_PROBABILITY = 0.003  # estimates are not resolved nearer than this to 0 or 1
_MAX_REJECTED_PROBABILITY = 0.9 * ACCEPTANCE_PROBABILITY  # of a link that a rule rejects; review can still accept it
_MIN_TRUSTED_PROBABILITY = 0.5  # of a link that the user's threshold accepts
_CENTRALITY_UNIT = 2.0**-24  # sums of its multiples are exact, so the order of the pairs does not matter


@dataclass(frozen=True, eq=False)
class Inference:
    """The model's estimates for one set of scored pairs."""

    pairs: ScoredPairs
    constraints: Constraints
    model: EntityModel
    threshold: float | None = None

    @cached_property
    def judged_pairs(self) -> Shards[JudgedPairs]:
        """The scored pairs with their match probabilities, judged by their neighborhoods alone."""
        pairs = self.pairs
        if not pairs.n_pairs:
            return pairs.shards.map(lambda shard: _add_probabilities(shard, np.empty(0)))
        predictions = pairs.shards.map(
            _predict_shard, pairs.neighborhoods, network=self.model.pair, context=pairs.context
        )
        return pairs.shards.map(_add_probabilities, predictions.persist())

    @cached_property
    def merge_context(self) -> FloatArray:
        """The context of the pairs, and how their probabilities and scores are distributed."""
        probabilities = expit(self.model.pair.predict_log_odds(self.pairs.sample.features, self.pairs.context))
        scores, weights = self.pairs.sample.scores, self.pairs.sample_weights
        statistics = [
            np.average(probabilities, weights=weights),
            np.average(probabilities * (1 - probabilities), weights=weights),
            np.average(scores, weights=probabilities * weights + 1e-9),
            np.average(scores, weights=(1 - probabilities) * weights + 1e-9),
            np.log(0.1 + 2 * probabilities.sum() / weights.sum()),
        ]
        return np.concatenate([self.pairs.context, statistics], dtype=np.float32)

    @cached_property
    def centralities(self) -> FloatArray:
        """The expected number (n_records,) of each record's matching pairs."""
        return reduce_arrays(self.judged_pairs.map(_sum_probabilities, n_records=self.pairs.n_records), np.add)

    @cached_property
    def _candidates(self) -> MergeCandidates:
        if self.threshold is None:
            return select_candidates(self.judged_pairs, self.pairs.records.degrees)
        trusted = self.judged_pairs.map(_select_trusted).persist()
        return select_candidates(trusted, count_degrees(trusted, self.pairs.n_records))

    def get_records(self, merges: Merges) -> IntArray:
        """Return the two records (n_merges, 2) of the best scored pair of each of ``merges``."""
        pairs = self._candidates.pairs
        return np.column_stack([pairs.source[merges.pairs], pairs.target[merges.pairs]])

    def agglomerate(self, exclusions: Exclusions) -> Merges:
        """Return the dendrogram of the pairs that reach the threshold, or of all pairs if there is none."""
        return agglomerate_records(self._candidates, exclusions)

    def propose_links(self) -> tuple[IntArray, FloatArray]:
        """Return the records (n_candidates, 2) and probabilities of the must-link pairs and the merges."""
        must_link = self.constraints.must_link
        if not self.pairs.n_pairs:
            return must_link, np.ones(len(must_link))
        merges = self.agglomerate(self.constraints.exclusions)
        records, probabilities = self.get_records(merges), expit(self._predict_merge_log_odds(merges))
        # Neither one false pair nor one ambiguous record may chain two entities.
        is_rejected = merges.has_cut_record & (merges.sizes[:, 0] > np.where(merges.n_links == 1, 1, 2))
        if self.threshold is not None:
            is_rejected |= 2 * merges.n_links <= merges.sizes[:, 0]
            probabilities = np.where(is_rejected, probabilities, probabilities.clip(_MIN_TRUSTED_PROBABILITY))
            near_misses = self._collect_near_misses()
            records = np.concatenate([records, np.column_stack([near_misses.source, near_misses.target])])
            probabilities = np.concatenate([probabilities, near_misses.weight])
            is_rejected = np.concatenate([is_rejected, np.ones(len(near_misses.weight), bool)])
        probabilities = np.minimum(probabilities, np.where(is_rejected, _MAX_REJECTED_PROBABILITY, 1 - 1e-9))
        return np.concatenate([must_link, records]), np.append(np.ones(len(must_link)), probabilities)

    def _collect_near_misses(self) -> EdgeList:
        """Return the plausible pairs below the threshold that may become links, with their probabilities."""
        near_misses = self.judged_pairs.map(_select_near_misses)
        if len(self.constraints.exclusions.records):  # which can forbid a link, so that a weaker pair replaces it
            return collect_candidates(near_misses)
        merge = partial(_merge_near_misses, self.pairs.n_records)
        return near_misses.map(lambda edges: merge([edges])).reduce(merge)

    def build_forest(self) -> LinkForest:
        """Return the forest of the proposed links that the constraints allow."""
        return build_link_forest(*self.propose_links(), self.constraints.exclusions, self.centralities)

    def _predict_merge_log_odds(self, merges: Merges) -> FloatArray:
        """Predict, and learn from the merges that would have joined the answered pairs without constraints."""
        log_odds = self._predict_bounded_log_odds(merges.features)
        must_link, cannot_link = self.constraints.must_link, self.constraints.cannot_link
        if not len(answers := np.concatenate([must_link, cannot_link])):
            return log_odds
        exclusions = tag_sources(self.constraints.sources)
        free_merges = self.agglomerate(exclusions) if len(cannot_link) else merges
        order = np.linspace(1, 0, len(free_merges.pairs))  # keeps the links in the order of the merges
        dendrogram = build_link_forest(self.get_records(free_merges), order, exclusions, self.centralities)
        links = dendrogram.find_joining_links(*answers.T)
        features = free_merges.features[links[links != NO_LINK]]
        is_match = (np.arange(len(answers)) < len(must_link))[links != NO_LINK]
        return adapt_log_odds(log_odds, merges.features, self._predict_bounded_log_odds(features), features, is_match)

    def _predict_bounded_log_odds(self, features: FloatArray) -> FloatArray:
        """Keep the order of the predictions, but none so certain that answers could not overturn it."""
        probabilities = expit(self.model.merge.predict_log_odds(features, self.merge_context))
        return logit(MIN_PROBABILITY + (1 - 2 * MIN_PROBABILITY) * probabilities)


def _predict_shard(pairs: Pairs, neighborhoods: Neighborhoods, network: Network, context: FloatArray) -> FloatArray:
    def predict_pairs(rows: slice) -> FloatArray:
        features = compute_features(pairs.source[rows], pairs.target[rows], pairs.scores[rows], neighborhoods)
        return expit(network.predict_log_odds(features, context))

    return np.concatenate([np.empty(0), *run_tasks(predict_pairs, split_into_slices(len(pairs.source), ROWS_PER_TASK))])


def _add_probabilities(pairs: Pairs, probabilities: FloatArray) -> JudgedPairs:
    return JudgedPairs._make([*pairs, probabilities])


def _sum_probabilities(pairs: JudgedPairs, n_records: int) -> FloatArray:
    probabilities = np.round(pairs.probabilities / _CENTRALITY_UNIT) * _CENTRALITY_UNIT
    return np.add(*(np.bincount(end, probabilities, n_records) for end in (pairs.source, pairs.target)), dtype=float)


def _select_trusted(pairs: JudgedPairs) -> JudgedPairs:
    """Return the trusted pairs, with probabilities in the range above ``_MIN_TRUSTED_PROBABILITY``, in their order."""
    pairs = take_rows(pairs, pairs.is_trusted)
    return pairs._replace(probabilities=_MIN_TRUSTED_PROBABILITY + (1 - _MIN_TRUSTED_PROBABILITY) * pairs.probabilities)


def _select_near_misses(pairs: JudgedPairs) -> EdgeList:
    edges = EdgeList(pairs.source, pairs.target, pairs.probabilities.clip(max=_MAX_REJECTED_PROBABILITY))
    return edges.take(~pairs.is_trusted & (pairs.probabilities > MIN_PROBABILITY))


def _merge_near_misses(n_records: int, parts: list[EdgeList]) -> EdgeList:
    return sort_edges(run_kruskal(n_records, merge_sorted_edges(parts), largest=True))
