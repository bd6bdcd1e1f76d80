"""The result of ``sample_forests`` and ``forest_posterior``."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.sampling.diagnostics import compute_r_hat_and_ess
from graphclust.forest.sampling.distribution import ForestDistribution
from graphclust.forest.sampling.exact import ExactDistribution
from graphclust.graph.conversion import Data
from graphclust.graph.keys import Keys
lazy from graphclust.forest.sampling.point_estimates import (
    CredibleBall,
    compute_credible_ball,
    compute_losses,
    compute_point_estimate,
)
lazy from graphclust.partition.result import Result


class ForestArrays(NamedTuple):
    """The arrays of one sampling run."""

    sampler: str
    parents: IntArray  # (n_kept, n_nodes) int32
    labels: IntArray  # (n_kept, n_nodes) int32
    kept: IntArray  # (n_kept,) the index of each kept draw
    traces: dict[str, FloatArray]  # (n_draws,) each
    pairs: IntArray  # (2, n_pairs)
    pair_counts: IntArray  # (n_pairs,) the number of draws with both nodes in one tree
    chain_bounds: IntArray | None  # (n_chains + 1,) the first draw of each chain
    learned: dict[str, FloatArray]  # posterior means


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForestDraws:
    """Draws of rooted forests, and their summaries. Each tree of a draw is a cluster.

    Examples
    --------
    >>> import graphclust
    >>> draws = graphclust.sample_forests([[0, 1], [1, 0]], n_trees=1, n_draws=3, similarity=True)
    >>> draws.labels.tolist(), draws.co_clustering(0, 1)
    ([[0, 0], [0, 0], [0, 0]], 1.0)
    """

    keys: Keys
    support: str  # a description of the edges that a forest may use
    parameters: Mapping[str, Any]
    forests: ForestArrays
    distribution: ForestDistribution | None  # None if the weights were learned
    log_prior: FloatArray | None
    data: Data | None

    @property
    def nodes(self) -> list[Any]:
        """The node keys, aligned with the columns of ``labels`` and ``parents``."""
        return self.keys.as_list

    @property
    def labels(self) -> IntArray:
        """Each node's tree in each kept draw (n_kept, n_nodes), numbered from 0 in descending order of size."""
        return self.forests.labels

    @property
    def parents(self) -> IntArray:
        """The index of each node's parent in each kept draw (n_kept, n_nodes), or -1 for a root."""
        return self.forests.parents

    @property
    def n_draws(self) -> int:
        """The number of draws that were made, whether kept or not."""
        return len(self.forests.traces["n_trees"])

    @property
    def n_trees(self) -> IntArray:
        """The number of trees in every draw (n_draws,)."""
        return self.forests.traces["n_trees"].astype(np.int64)

    @property
    def sampler(self) -> str:
        """``"wilson"`` or ``"elimination"`` for independent draws, and ``"chain"`` or ``"gibbs"`` for Markov chains."""
        return self.forests.sampler

    @property
    def independent(self) -> bool:
        """Whether the draws are exact and independent. Otherwise they are from Markov chains, stored chain by chain."""
        return self.forests.chain_bounds is None

    @property
    def r_hat(self) -> float | None:
        """The maximum R-hat in ``diagnostics``, which is near 1 if the chains agree. None for independent draws."""
        return None if self.independent else float(np.max([r_hat for r_hat, _ in self._diagnostics.values()]))

    @property
    def ess(self) -> float:
        """The minimum effective sample size in ``diagnostics``, or ``n_draws`` for independent draws."""
        return float(self.n_draws if self.independent else np.min([ess for _, ess in self._diagnostics.values()]))

    @property
    def scales(self) -> FloatArray | None:
        """The posterior mean (n_nodes,) of each point's local scale, if scales were learned."""
        return self.forests.learned.get("scales")

    @cached_property
    def exact(self) -> ExactDistribution:
        """Exact probabilities of partitions, edges, roots and tree counts under the same distribution."""
        if self.distribution is None:
            raise InputError("With learned scales there are no exact probabilities. Pass sigma, or use the draws.")
        return ExactDistribution(self.distribution, self.log_prior)

    def co_clustering(self, i: Any, j: Any) -> float:
        """Return the fraction of draws in which two nodes are in one tree.

        Parameters
        ----------
        i, j : key
            The nodes. All draws count if the pair is in ``pairs``, otherwise only the kept ones.

        Returns
        -------
        probability : float
        """
        first, second = sorted(self.keys.get_indices([i, j]).tolist())
        if (first, second) in self._pair_indices and self.n_draws:
            return float(self.forests.pair_counts[self._pair_indices[first, second]] / self.n_draws)
        return float(np.mean(self._kept_labels[:, first] == self._kept_labels[:, second]))

    def n_trees_distribution(self) -> pd.Series:
        """Return the relative frequency of each number of trees that occurred."""
        counts, frequencies = np.unique(self.n_trees, return_counts=True)
        return pd.Series(frequencies / max(self.n_draws, 1), pd.Index(counts, name="n_trees"), name="probability")

    def point_estimate(self, loss: str = "vi") -> Result:
        """Search for the partition with the minimum expected loss.

        Parameters
        ----------
        loss : {"vi", "binder"}, default="vi"
            The variation of information or Binder's loss.

        Returns
        -------
        result : Result
            Its confidences and pair probabilities are frequencies in the kept draws.
        """
        return compute_point_estimate(self._kept_labels, loss, self.keys, self.parameters, self.data)

    def expected_loss(self, partition: Any, loss: str = "vi") -> float:
        """Compute the mean loss between a partition and the kept draws.

        Parameters
        ----------
        partition : array-like, dict, list of sets or Result
            A label for every node.
        loss : {"vi", "binder"}, default="vi"
            In nats, or the fraction of pairs on which the partitions disagree.

        Returns
        -------
        expected_loss : float
        """
        return float(compute_losses(self._kept_labels, partition, loss, self.keys).mean())

    def credible_ball(self, center: Any = None, level: float = 0.95, loss: str = "vi") -> CredibleBall:
        """Compute the smallest ball around a partition that contains a fraction of the kept draws.

        Parameters
        ----------
        center : partition, optional
            By default, the point estimate.
        level : float, default=0.95
            The fraction of draws.
        loss : {"vi", "binder"}, default="vi"
            The distance between partitions.

        Returns
        -------
        ball : CredibleBall
        """
        center = self.point_estimate(loss) if center is None else center
        return compute_credible_ball(self._kept_labels, center, level, loss, self.keys)

    def diagnostics(self) -> pd.DataFrame:
        """Return R-hat and the effective sample size of each traced quantity. Empty for independent draws."""
        return pd.DataFrame.from_dict(self._diagnostics, orient="index", columns=["r_hat", "ess"])

    def traces(self) -> pd.DataFrame:
        """Return one row per draw: its number of trees and, for Markov chains, its chain and traced quantities."""
        table = pd.DataFrame({**self.forests.traces, "n_trees": self.n_trees}).rename_axis("draw")
        if (bounds := self.forests.chain_bounds) is not None:
            table.insert(0, "chain", np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)))
        return table

    @property
    def _kept_labels(self) -> IntArray:
        if not len(self.labels):
            raise InputError("No draw was kept, so there is nothing to summarize. Increase n_draws or keep.")
        return self.labels

    @cached_property
    def _pair_indices(self) -> dict[tuple[int, int], int]:
        return {(i, j): index for index, (i, j) in enumerate(np.sort(self.forests.pairs, axis=0).T.tolist())}

    @cached_property
    def _diagnostics(self) -> dict[str, tuple[float, float]]:
        if (bounds := self.forests.chain_bounds) is None:
            return {}
        rows = bounds[:-1, None] + np.arange(np.diff(bounds).min())
        return {name: compute_r_hat_and_ess(trace[rows]) for name, trace in self.forests.traces.items()}

    def __repr__(self) -> str:
        kind = "exact and independent"
        if (bounds := self.forests.chain_bounds) is not None:
            kind = f"from {len(bounds) - 1} Markov chains, R-hat {self.r_hat:.3f}, effective size {self.ess:,.0f}"
        trees = f", {self.n_trees.mean():,.2f} trees on average, {kind}" if self.n_draws else ""
        return f"<ForestDraws: {self.n_draws} draws of {len(self.keys)} nodes on {self.support}{trees}>"
