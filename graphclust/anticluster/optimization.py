"""Optimize each objective from feasible labels, and score the solution and a random partition from scratch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphclust.anticluster import pairwise
from graphclust.anticluster.assignment import sum_centered_rows
from graphclust.anticluster.balance import Statistics
from graphclust.anticluster.constraints import ConstraintSet
from graphclust.anticluster.dispersion import maximize_dispersion
from graphclust.anticluster.local_search import improve_labels
from graphclust.anticluster.objectives import DistanceObjective, MomentObjective, NeighborObjective
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.points import Points
from graphclust.graph.similarity import convert_to_similarities
from graphclust.neighbors.distances import MetricSpace, build_metric_space
from graphclust.neighbors.exact import compute_locality_order

_MAX_UNORDERED_ITEMS = 1_000  # up to this size, starting from a locality order does not improve the result
_MIN_SUM_OF_SQUARES = 1e-100  # beyond this or its inverse, the columns are scaled to avoid underflow and overflow
_TIE_BREAK_BUDGET = 0.2  # for maximizing diversity among the partitions of equal dispersion


class Solution(NamedTuple):
    """The optimized partition and a random one, in that order, with their objective values."""

    objective: str
    partitions: IntArray  # (2, n_items)
    values: FloatArray  # (2,)
    gap: float | None
    statistics: tuple[Statistics, ...] = ()


@dataclass(frozen=True)
class Optimizer:
    """Feasible unit labels, with one method per objective that optimizes them."""

    constraints: ConstraintSet
    labels: IntArray
    budget: float
    rng: np.random.Generator

    def optimize_moments(self, name: str, columns: FloatArray, center: FloatArray) -> Solution:
        """Minimize the between-group sum of squares, which is the gap.

        ``center`` is the mean of ``columns``. Columns of an extreme scale must be centered, and are scaled in place.
        """
        exponent = 0
        if (total := np.vdot(columns, columns)) < _MIN_SUM_OF_SQUARES or total > 1 / _MIN_SUM_OF_SQUARES:
            exponent = max(int(np.frexp(max(columns.max(), -columns.min()))[1]), -1000)
            columns *= 2.0**-exponent  # exact
            total = np.vdot(columns, columns)
        partitions = self._pair_with_random(
            improve_labels(MomentObjective(self.constraints, columns, center), self.labels, self.budget, self.rng)
        )
        sums = np.array(
            [sum_centered_rows(columns, center, labels, self.constraints.n_groups) for labels in partitions]
        )
        between = np.vecdot(sums, sums) @ (1 / np.bincount(partitions[0]))  # both have the same sizes
        within = np.maximum(total - len(columns) * (center @ center) - between, 0)
        return Solution(name, partitions, np.ldexp(within, 2 * exponent), np.ldexp(between[0], 2 * exponent))

    def optimize_diversity(self, points: Points) -> Solution:
        space, order = self._prepare_distances(points)
        partitions = self._pair_with_random(
            improve_labels(DistanceObjective(self.constraints, space, order), self.labels, self.budget, self.rng)
        )
        sizes = np.bincount(partitions[0])
        sums = np.array([pairwise.sum_within_groups(space, labels, len(sizes)) for labels in partitions])
        lower, upper = self.constraints.size_bounds
        possible_sizes = (
            np.arange(lower.min(), min(int(upper.max()), len(space)) + 1) if self.constraints.spec.slack else sizes
        )
        has_equal_sizes = possible_sizes.min() == possible_sizes.max()
        scale = sizes[0] if has_equal_sizes else 1
        values, bound = scale * (sums / sizes).sum(axis=1), pairwise.compute_diversity_bound(space, possible_sizes)
        gap = None if bound is None else max(0.0, scale * bound - values[0])
        means = sums / np.where(sizes > 1, sizes * (sizes - 1) / 2, np.nan)
        statistic = _build_relative_statistics("distance within the group", "mean", means)
        return Solution("diversity" if has_equal_sizes else "average_diversity", partitions, values, gap, (statistic,))

    def optimize_dispersion(self, points: Points) -> Solution:
        space, order = self._prepare_distances(points)
        constraints, labels, bound = maximize_dispersion(
            self.constraints, space, order, self.labels, self.budget, self.rng
        )
        labels = improve_labels(
            DistanceObjective(constraints, space, order), labels, _TIE_BREAK_BUDGET * self.budget, self.rng
        )
        partitions = self._pair_with_random(labels)
        minima = np.array(
            [pairwise.find_within_group_minima(space, labels, constraints.n_groups) for labels in partitions]
        )
        values = minima.min(axis=1)
        statistic = _build_relative_statistics(
            "distance within the group", "least", np.where(minima < np.inf, minima, np.nan)
        )
        gap = max(0.0, bound - values[0]) if bound < np.inf else None
        return Solution("dispersion", partitions, values, gap, (statistic,))

    def optimize_neighbors(self, graph: Graph) -> Solution:
        """Minimize the edge weight within groups, which is the gap to the total weight."""
        source, target, weight = graph.source, graph.target, convert_to_similarities(graph).weight
        partitions = self._pair_with_random(
            improve_labels(
                NeighborObjective(self.constraints, source, target, weight), self.labels, self.budget, self.rng
            )
        )
        internal_weights = np.array(
            [
                np.bincount(labels[source], weight * (labels[source] == labels[target]), self.constraints.n_groups)
                for labels in partitions
            ],
            float,
        )
        statistic = _build_relative_statistics("edge weight within the group", "total", internal_weights)
        return Solution(
            "neighbors",
            partitions,
            weight.sum() - internal_weights.sum(axis=1),
            internal_weights[0].sum(),
            (statistic,),
        )

    def _prepare_distances(self, points: Points) -> tuple[MetricSpace, IntArray]:
        space = build_metric_space(points)
        pairwise.require_pair_limit(space, self.constraints.spec.size_ratios)
        return space, compute_locality_order(points) if len(space) > _MAX_UNORDERED_ITEMS else self.rng.permutation(
            len(space)
        )

    def _pair_with_random(self, labels: IntArray) -> IntArray:
        if not self.constraints.is_satisfied(labels):
            raise AssertionError("The search violated a constraint. Please report this as a bug in graphclust.")
        item_labels = labels[self.constraints.unit_indices]
        return np.array([item_labels, self.rng.permutation(item_labels)])


def _build_relative_statistics(feature: str, name: str, values: FloatArray) -> Statistics:
    """Wrap a statistic without an overall value, using the random groups' mean and deviation as reference."""
    random_values = values[1][~np.isnan(values[1])]
    scale = random_values.max(initial=0) or 1.0
    center, deviation = (
        (random_values.mean(), scale * (random_values / scale).std()) if len(random_values) else (np.nan, np.nan)
    )
    return Statistics([feature], [name], np.array([center]), np.array([deviation]), values[None])
