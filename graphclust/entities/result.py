"""The result of entity resolution: pair probabilities, explanations and the review queue."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit
lazy import pandas as pd

from graphclust.core.typing import FloatArray, IntArray
from graphclust.core.validation import validate_integer
from graphclust.entities.link_forest import ACCEPTANCE_PROBABILITY, LinkForest
from graphclust.graph.edge_list import EdgeList
from graphclust.linkage.spanning_tree import Chain, SpanningTree
from graphclust.partition.result import Result

_FOREST_FIELDS = ("records", "probabilities", "cores", "pair_counts")
_SIMILARITY_DISCOUNT = 0.2  # halves the impact of the sixth question of a kind
_SIZE_EXPONENT = 0.7  # below 1, since an answer on one pair says less about a large cluster, which can be mixed


class EntityResult(Result):
    """The entities that ``resolve_entities`` found. Every record has one, possibly of size 1."""

    @cached_property
    def _forest(self) -> LinkForest:
        return LinkForest(len(self.labels), *(self.details[f"link_{name}"] for name in _FOREST_FIELDS))

    @cached_property
    def _tree(self) -> SpanningTree:
        source, target = np.ascontiguousarray(self._forest.records.T)
        return SpanningTree(self.keys, source, target, self._forest.probabilities, "similarity")

    @property
    def probability_kind(self) -> str:
        """Always ``"calibrated"``."""
        return "calibrated"

    def pair_probabilities(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the match probability of many pairs of records, scored or not.

        Parameters
        ----------
        first, second : ndarray of shape (n_pairs,)
            Record indices.

        Returns
        -------
        ndarray of shape (n_pairs,)
        """
        first, second = np.asarray(first), np.asarray(second)
        probabilities = self._forest.compute_path_probabilities(first, second)
        if len(scored_codes := self.details["pair_codes"]):
            codes = _encode_pairs(first, second)
            indices = np.searchsorted(scored_codes, codes).clip(max=len(scored_codes) - 1)
            is_scored = scored_codes[indices] == codes
            probabilities[is_scored] = self.details["pair_probabilities"][indices[is_scored]]
        return probabilities

    def chain(self, i: Any, j: Any) -> Chain:
        """Explain why two records are one entity, or why they are not.

        Parameters
        ----------
        i, j : hashable
            Record keys.

        Returns
        -------
        Chain
            The path of scored and must-link pairs between the records. Each weight is the probability of the merge
            that the pair stands for, and 1 for a must-link pair. Within an entity, every weight is at least 0.4.

        Raises
        ------
        InputError
            If a key is unknown, or no plausible path joins the records.

        Examples
        --------
        >>> from graphclust.entities.resolution import resolve_entities
        >>> pairs = pd.DataFrame({"source": ["a", "c"], "target": ["b", "d"], "score": [0.99, 0.98]})
        >>> resolve_entities(pairs, similarity="score", must_link=[("b", "c")]).chain("a", "d").nodes
        ['a', 'b', 'c', 'd']
        """
        return self._tree.chain(i, j)

    def select_review_pairs(self, n: int) -> pd.DataFrame:
        """Select the questions whose answers are expected to correct the most pairs of records.

        A question names a typical record of each side of an uncertain merge. There is at most one question for each
        pair of entities and one within each entity, and none that the constraints already answer.

        Parameters
        ----------
        n : int
            The maximum number of questions.

        Returns
        -------
        DataFrame
            ``source`` and ``target`` (record keys), ``probability`` (that they match), ``same_entity`` (the current
            result) and ``impact`` (the priority), in descending order of impact. With a ``decision`` column added, it
            is a value for the ``decisions`` parameter of ``resolve_entities``.

        Examples
        --------
        >>> from graphclust.entities.resolution import resolve_entities
        >>> pairs = pd.DataFrame({"source": ["a", "c"], "target": ["b", "d"], "score": [0.99, 0.6]})
        >>> resolve_entities(pairs, similarity="score").select_review_pairs(1)[["source", "target"]]
          source target
        0      c      d
        """
        n = validate_integer("n", n, 0)
        forest = self._forest
        entities, probabilities = forest.entity_cores[forest.records], forest.probabilities
        is_accepted = probabilities >= ACCEPTANCE_PROBABILITY
        pair_counts = np.where(is_accepted, forest.pair_counts, np.bincount(forest.entity_cores)[entities].prod(axis=1))
        expected_losses = np.minimum(
            probabilities * (1 - ACCEPTANCE_PROBABILITY), (1 - probabilities) * ACCEPTANCE_PROBABILITY
        )
        impacts = expected_losses * pair_counts**_SIZE_EXPONENT
        links = np.argsort(-impacts, kind="stable")[: np.count_nonzero(impacts)]
        links = links[np.sort(np.unique(_encode_pairs(*entities[links].T), return_index=True)[1])]
        # Similar merges teach the model the same, so each is discounted by the number of better ones in its stratum.
        strata = pd.DataFrame({"size": pair_counts[links], "log_odds": np.round(2 * logit(probabilities[links]))})
        impacts[links] /= 1 + _SIMILARITY_DISCOUNT * strata.groupby(["size", "log_odds"]).cumcount().to_numpy()
        links = links[np.argsort(-impacts[links], kind="stable")[:n]]
        first, second = np.sort(np.where(is_accepted[links, None], forest.cores[links], entities[links]), axis=1).T
        keys = self.keys.to_index().to_flat_index()
        return pd.DataFrame(
            {
                "source": keys[first],
                "target": keys[second],
                "probability": self.pair_probabilities(first, second),
                "same_entity": is_accepted[links],
                "impact": impacts[links],
            }
        )


def build_details(forest: LinkForest, pairs: EdgeList) -> dict[str, Any]:
    """Return the ``details`` of an ``EntityResult``, given its forest and sorted ``pairs`` with their probabilities."""
    return {f"link_{name}": getattr(forest, name) for name in _FOREST_FIELDS} | {
        "pair_codes": _encode_pairs(pairs.source, pairs.target),
        "pair_probabilities": pairs.weight.astype(np.float32),
    }


def _encode_pairs(first: IntArray, second: IntArray) -> IntArray:
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
