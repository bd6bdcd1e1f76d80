"""A counterexample search for each axiom, by increasing size. Distances are condensed and need not be a metric."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.spatial.distance import num_obs_y, pdist

from graphclust.axioms.function_adapter import FunctionAdapter, count_pairs, mask_same_cluster
from graphclust.axioms.results import Change, Partition, Unreached
from graphclust.axioms.shrinking import shrink_counterexample
from graphclust.core.typing import FloatArray

# Scales are powers of two, which are exact in floating point, so rounding cannot cause a counterexample.
_EXPONENTS = sorted(range(-48, 49, 4), key=abs)  # 1e-14 to 1e14, whose squares still fit single precision
# The ratio of far to near distances in a matrix built for a target partition.
_CONTRASTS = (16.0, 2.0, 2.0**10, 2.0**30)
_RETRY_FACTOR = 5  # more trials at one item fewer than a counterexample: the smallest ones are the rarest
_MIN_RICHNESS_ITEMS = 3  # two items have one distance, so no scale-invariant function is rich on them


@dataclass
class CounterexampleSearch:
    """The three searches, which share ``critical_scales``: the scales at which the function's output changes."""

    adapter: FunctionAdapter
    sizes: list[int]
    n_trials: int
    scale: float
    rng: np.random.Generator
    critical_scales: list[float] = field(default_factory=list)

    def sample_distances(self, n_items: int) -> FloatArray:
        """Return distinct random distances near 1: log-normal, uniform, or between random points."""
        kind = self.rng.integers(4)
        if kind < 2:
            return (
                self.rng.uniform(0.2, 2, count_pairs(n_items))
                if kind
                else np.exp(self.rng.normal(0, 1.5, count_pairs(n_items)))
            )
        return pdist(self.rng.normal(size=(n_items, kind - 1)))

    def find_scale_dependence(self) -> Change | None:
        """Find distances whose partition changes when they are doubled."""
        for n_items, _ in product(self.sizes, range(1 + self.n_trials // len(_EXPONENTS))):
            distances = self.sample_distances(n_items) * self.scale
            labels = self.adapter(distances)
            for exponent in _EXPONENTS[1:] if labels else ():
                if self.adapter(np.ldexp(distances, exponent)) in (labels, None):
                    continue
                steps = (np.ldexp(distances, step)[None] for step in range(min(exponent, 0), max(exponent, 0)))
                if (case := next(filter(self._is_changed_by_doubling, steps), None)) is not None:
                    self.critical_scales.append(float(np.median(case)))
                    shrunk = shrink_counterexample(case, self._is_changed_by_doubling)[0]
                    return self.adapter.build_counterexample(shrunk, 2 * shrunk)
        return None

    def _is_changed_by_doubling(self, case: FloatArray) -> bool:
        outputs = self.adapter(case[0]), self.adapter(2 * case[0])
        return None not in outputs and outputs[0] != outputs[1]

    def _sample_scale(self) -> float:
        return self.rng.choice([self.scale, *self.critical_scales * 3]) * 2 ** self.rng.uniform(-1, 1)

    def find_inconsistency(self) -> Change | None:
        """Find distances whose partition changes when within-cluster distances shrink or the others grow."""
        cases = (self._sample_inconsistent_case(n_items, self.n_trials) for n_items in self.sizes)
        shrunk = None
        case = next((case for case in cases if case is not None), None)
        while case is not None:
            shrunk = shrink_counterexample(case, self._is_inconsistent)
            n_smaller = num_obs_y(shrunk[0]) - 1
            case = (
                self._sample_inconsistent_case(n_smaller, _RETRY_FACTOR * self.n_trials)
                if n_smaller in self.sizes and n_smaller > 2
                else None
            )
        return None if shrunk is None else self.adapter.build_counterexample(*shrunk)

    def _sample_inconsistent_case(self, n_items: int, n_trials: int) -> FloatArray | None:
        for _ in range(n_trials):
            before = self.sample_distances(n_items) * self._sample_scale()
            if (labels := self.adapter(before)) is None:
                continue
            changed = self.rng.random(len(before)) < self.rng.choice([0.3, 0.6, 1])
            growth = self.rng.random(len(before)) * self.rng.choice([0.5, 2, 6]) * changed
            after = before * np.exp(np.where(mask_same_cluster(labels), -growth, growth))
            if self.adapter(after) not in (labels, None) and self._is_inconsistent(case := np.array([before, after])):
                return case
        return None

    def _is_inconsistent(self, case: FloatArray) -> bool:
        """Return whether ``case`` violates consistency. Ties are excluded, since tie-breaking is arbitrary."""
        before, after = case
        if any(len(np.unique(row)) < len(row) for row in case) or (labels := self.adapter(before)) is None:
            return False
        is_consistent_change = np.where(mask_same_cluster(labels), after <= before, after >= before).all()
        return bool(is_consistent_change) and self.adapter(after) not in (labels, None)

    def find_unreached_partition(self) -> Unreached | None:
        """Find a partition that none of the distances tried produces."""
        for n_items in (n_items for n_items in self.sizes if n_items >= min(_MIN_RICHNESS_ITEMS, self.sizes[-1])):
            reached: set[Partition | None] = set()
            first_call = self.adapter.n_calls
            for labels in iter_partitions(n_items):
                attempts = self._iter_targeted_distances(labels)
                while labels not in reached:
                    if (distances := next(attempts, None)) is None:
                        return Unreached(labels, self.adapter.n_calls - first_call)
                    reached.add(self.adapter(distances))
        return None

    def _iter_targeted_distances(self, labels: Partition) -> Iterator[FloatArray]:
        """Yield distances with the clusters as cliques and as paths at every scale, then random ones."""
        first, second = np.triu_indices(len(labels), 1)
        is_same_cluster = mask_same_cluster(labels)
        next_member = [next((j for j in range(i + 1, len(labels)) if labels[j] == labels[i]), -1) for i in first]
        shapes = (is_same_cluster, second == next_member)
        scales = [*self.critical_scales, *np.ldexp(self.scale, _EXPONENTS)]
        for scale, contrast, is_near in product(scales, _CONTRASTS, shapes):
            yield scale * contrast ** np.where(is_near, -0.5, 0.5)
        for trial in range(self.n_trials):
            is_near = is_same_cluster & (self.rng.random(len(is_same_cluster)) < self.rng.choice([0, 0.6, 1]))
            base_distances = self.sample_distances(len(labels)) ** self.rng.choice([0.05, 1])
            yield (
                base_distances
                * self._sample_scale()
                * _CONTRASTS[trial % len(_CONTRASTS)] ** np.where(is_near, -0.5, 0.5)
            )


def iter_partitions(n_items: int) -> Iterator[Partition]:
    """Yield every partition of ``n_items`` items.

    Examples
    --------
    >>> list(iter_partitions(3))
    [(0, 0, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, 2)]
    """
    for prefix in iter_partitions(n_items - 1) if n_items > 1 else [()]:
        for label in range(max(prefix, default=-1) + 2):
            yield (*prefix, label)
