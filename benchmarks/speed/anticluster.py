"""Compare anticlusters with recorded results of anticlust, and measure the peak memory.

``python -m benchmarks.speed.anticluster [speed] [seeds] [memory]``. The R package is not run: its results and times are
recorded (anticlust 0.8.14, one run each on the same inputs, on a two-core machine).
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy.spatial.distance import pdist

import graphclust
from benchmarks.support.timing import measure_best_time, print_ratio

# items, columns, groups, objective, anticlust's result and seconds, and our floor in seconds
BASELINE = (
    (480, 5, 10, "diversity", 34206.290, 2.4, 0.5),
    (2_000, 5, 20, "diversity", 302045.609, 120, 4),
    (100_000, 10, 100, "variance", 0.317, 8.2, 1.5),
)
LARGE = ((1_000_000, 10, 1_000, "kplus"), (100_000, 5, 100, "diversity"), (100_000, 5, 2, "diversity"))
MAX_GB = 2


def make_points(n_items: int, n_features: int) -> np.ndarray:
    return np.random.default_rng(n_items).normal(size=(n_items, n_features))


def compute_objective(objective: str, points: np.ndarray, labels: np.ndarray) -> float:
    """Diversity, or the between-group sum of squares, computed without graphclust."""
    groups, mean = [points[labels == group] for group in np.unique(labels)], points.mean(axis=0)
    if objective == "diversity":
        return sum(pdist(group).sum() for group in groups)
    return sum(len(group) * ((group.mean(axis=0) - mean) ** 2).sum() for group in groups)


def compare_speed() -> None:
    for n_items, n_features, n_groups, objective, baseline_value, baseline_seconds, floor in BASELINE:
        points = make_points(n_items, n_features)
        graphclust.anticlusters(points[:4000], n_groups, objective, budget=0.01)
        seconds, result = measure_best_time(partial(graphclust.anticlusters, points, n_groups, objective), 2)
        note = _format_verdict(objective, compute_objective(objective, points, result.labels), baseline_value)
        title = f"{objective}, {n_items:,} items, {n_groups} groups"
        print_ratio(title, seconds, "anticlust (stated)", baseline_seconds, baseline_seconds / floor, note)


def compare_seeds(n_seeds: int = 5) -> None:
    """Report the worst result of several seeds."""
    for n_items, n_features, n_groups, objective, baseline_value, _, _ in BASELINE:
        points = make_points(n_items, n_features)
        values = [
            compute_objective(objective, points, graphclust.anticlusters(points, n_groups, objective, seed=seed).labels)
            for seed in range(n_seeds)
        ]
        worst = min(values) if objective == "diversity" else max(values)
        verdict = _format_verdict(objective, worst, baseline_value)
        print(f"{objective}, {n_items:,} items, worst of {n_seeds} seeds: {verdict}", flush=True)


def _format_verdict(objective: str, value: float, baseline_value: float) -> str:
    is_met = value >= baseline_value if objective == "diversity" else value <= baseline_value
    return f"result {value:.3f} against {baseline_value:.3f}: {'met' if is_met else 'MISSED'}"


def _measure_peak(n_items: int, n_features: int, n_groups: int, objective: str) -> str:
    seconds, result = measure_best_time(
        partial(graphclust.anticlusters, make_points(n_items, n_features), n_groups, objective), 1
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return (
        f"{objective}, {n_items:,} items, {n_groups:,} groups: {seconds:.1f} s, {peak:.2f} GB "
        f"(floor {MAX_GB} GB: {'met' if peak <= MAX_GB else 'MISSED'}); "
        f"gap to the bound {result.gap:.4g}, at random {result.bound - result.random_value:.4g}"
    )


def measure_memory() -> None:
    for case in LARGE:
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            print(executor.submit(_measure_peak, *case).result(), flush=True)


def main() -> None:
    benchmarks = {"speed": compare_speed, "seeds": compare_seeds, "memory": measure_memory}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()


if __name__ == "__main__":
    main()
