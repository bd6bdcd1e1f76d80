"""The consistency claims for the Bayesian spanning forest, with exact posteriors wherever they exist.

    python -m benchmarks.quality.paper [FIGURE.png]

The theorems need the root weight q to lie exponentially far from the weights within clusters and between them. With K
clusters whose centers are D apart, the schedule is log q = -n (1 + log K) and sigma^2 = D^2 / (8 n (1 + log K)): q is
the weight of a distance of D / 2. D grows faster than the clusters' radii, which are about (log n)^(1 / v) under a tail
of exp(-r^v). The conditions then hold with a probability that goes to 1, and the table shows how often they did.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy.sparse
from scipy.linalg import expm
from scipy.spatial.distance import pdist

import graphclust
from graphclust.core.typing import FloatArray, IntArray

SIZES = (10, 20, 40, 80, 160, 320)
SEPARATIONS = (3, 4, 5, 6, 7, 8)
N_REPEATS = 20
GRAPH_NODES = 12

Sample = tuple[Any, float, str | None]  # the data, D and the metric


def sample_vectors(noise: Callable[..., FloatArray], power: float, truth: IntArray, rng: np.random.Generator) -> Sample:
    separation = 1.6 * np.log(len(truth)) ** power
    return noise(rng, (len(truth), 2)) + np.outer(truth, [separation, 0]), separation, None


def sample_spd_matrices(truth: IntArray, rng: np.random.Generator) -> Sample:
    separation, noise = 1.6 * np.log(len(truth)) ** 1.5, rng.normal(0, 0.4, (len(truth), 2, 2))
    spread = expm(noise + noise.transpose(0, 2, 1))
    return spread * np.exp(separation * truth / 2**0.5)[:, None, None], separation, "affine_invariant"


def sample_graphs(truth: IntArray, rng: np.random.Generator) -> Sample:
    """Each cluster flips the edges of a random graph. The distance between those is bounded, so the flips thin out."""
    shape = (GRAPH_NODES, GRAPH_NODES)
    models = np.triu(rng.random((truth.max() + 1, *shape)) < 0.5, 1)
    edges = models[truth] ^ np.triu(rng.random((len(truth), *shape)) < 2 / np.log(len(truth)) ** 4.5, 1)
    both = 1.0 * (models | models.transpose(0, 2, 1))
    separation = pdist((both.sum(axis=2)[:, None] * np.eye(GRAPH_NODES) - both).reshape(len(both), -1)).min()
    return [scipy.sparse.coo_array(matrix) for matrix in edges], separation, "frobenius"


FAMILIES: dict[str, Callable[[IntArray, np.random.Generator], Sample]] = {
    "Gaussian": partial(sample_vectors, lambda rng, shape: rng.normal(0, 1, shape), 1.5),
    "skewed": partial(sample_vectors, lambda rng, shape: rng.exponential(1, shape), 1.5),
    "heavy-tailed": partial(
        sample_vectors, lambda rng, shape: rng.choice([-0.5, 0.5], shape) * rng.weibull(0.5, shape), 2.5
    ),
    "SPD matrices": sample_spd_matrices,
    "graphs": sample_graphs,
}


def compute_truth_posterior(family: str, n: int, k: int, seed: int) -> tuple[float, bool]:
    """The exact posterior of the truth, and whether the sample met the conditions."""
    truth, rate = np.arange(n) % k, n * (1 + np.log(k))
    data, separation, metric = FAMILIES[family](truth, np.random.default_rng([n, k, seed]))
    draws = graphclust.forest_posterior(
        data, separation / np.sqrt(8 * rate), log_root_weight=-rate, n_draws=0, metric=metric
    )
    graph, logs = draws.exact.distribution.graph, draws.exact.distribution.log_weight
    within = truth[graph.source] == truth[graph.target]
    meets_conditions = logs[within].min() + rate > 0.01 * n and -rate - logs[~within].max() > n * np.log(k + 0.01)
    return float(np.exp(draws.exact.log_posterior(truth))), bool(meets_conditions)


def measure_consistency(title: str, clusters: Callable[[int], int]) -> dict[str, FloatArray]:
    print(f"{title}: mean posterior of the truth (share of samples that met the conditions) at n = {SIZES}")
    curves = {}
    for family in FAMILIES:
        means = np.mean(
            [[compute_truth_posterior(family, n, clusters(n), seed) for seed in range(N_REPEATS)] for n in SIZES], 1
        )
        print(
            f"  {family:13}",
            "  ".join(f"{posterior:.3f} ({meets_conditions:.2f})" for posterior, meets_conditions in means),
            flush=True,
        )
        curves[family] = means[:, 0]
    return curves


@numba.njit
def sample_dirichlet_counts(values: FloatArray, n_sweeps: int, rng: np.random.Generator) -> IntArray:
    """The numbers of clusters in a collapsed Gibbs run: concentration 1, and N(m, 1) components with m ~ N(0, 1)."""
    n = len(values)
    label, size, total, counts = np.zeros(n, np.int64), np.zeros(n), np.zeros(n), np.empty(n_sweeps, np.int64)
    size[0], total[0], top = n, values.sum(), 1
    for sweep in range(n_sweeps):
        for i in range(n):
            size[label[i]] -= 1
            total[label[i]] -= values[i]
            running, offered = 0.0, False
            for c in range(min(top + 1, n)):
                if size[c] > 0 or not offered:
                    offered, variance = offered or size[c] == 0, 1 + 1 / (size[c] + 1)
                    weight = max(size[c], 1) * np.exp(-((values[i] - total[c] / (size[c] + 1)) ** 2) / (2 * variance))
                    running += weight / variance**0.5
                    if rng.random() * running < weight / variance**0.5:
                        label[i] = c
            size[label[i]] += 1
            total[label[i]] += values[i]
            top = max(top, label[i] + 1)
        counts[sweep] = (size > 0).sum()
    return counts


def measure_single_normal() -> dict[str, FloatArray]:
    """With sigma = 1 and log q = -n / 20, the least weight over q grows exponentially."""

    def compute_probabilities(n: int, seed: int) -> tuple[float, float]:
        rng = np.random.default_rng([n, seed])
        values = rng.normal(size=n)
        exact = graphclust.forest_posterior(values, 1.0, log_root_weight=-n / 20, n_draws=0).exact
        return exact.n_trees_distribution()[1], float(np.mean(sample_dirichlet_counts(values, 1200, rng)[200:] == 1))

    means = np.mean([[compute_probabilities(n, seed) for seed in range(N_REPEATS)] for n in SIZES], axis=1)
    curves = {"spanning forest": means[:, 0], "Dirichlet-process mixture": means[:, 1]}
    print(f"One standard normal: posterior of K = 1 at n = {SIZES}")
    for name, values in curves.items():
        print(f"  {name:26}", "  ".join(f"{value:.3f}" for value in values), flush=True)
    return curves


def measure_misclassification(n: int = 40, n_samples: int = 600) -> dict[str, FloatArray]:
    """Two unit Gaussians in the plane with K known, and sigma^2 = D^2 / (8 n)."""
    truth = np.arange(n) % 2

    def compute_error_rate(separation: float, seed: int) -> float:
        points = np.random.default_rng(seed).normal(size=(n, 2)) + np.outer(truth, [separation, 0])
        draws = graphclust.forest_posterior(points, separation / np.sqrt(8 * n), n_trees=2, n_draws=10, seed=seed)
        wrong = (draws.labels != truth).mean(axis=1)
        return float(np.minimum(wrong, 1 - wrong).mean())

    rates = np.array(
        [np.mean([compute_error_rate(separation, seed) for seed in range(n_samples)]) for separation in SEPARATIONS]
    )
    print(f"K known: expected misclassification at separations {SEPARATIONS}\n ", "  ".join(f"{r:.2g}" for r in rates))
    return {"two Gaussians": np.where(rates > 0, rates, np.nan)}


def plot_panels(panels: dict[str, dict[str, FloatArray]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 6), layout="constrained")
    for index, (axes, (title, curves)) in enumerate(zip(figure.subplots(2, 2).flat, panels.items(), strict=True)):
        for name, values in curves.items():
            axes.plot(SIZES if index < 3 else np.square(SEPARATIONS), values, "o-", label=name, markersize=3)
        if index < 3:
            axes.set(title=title, xscale="log", xlabel="n", ylabel="posterior of the truth", ylim=(-0.03, 1.03))
            axes.set_xticks(SIZES, map(str, SIZES))
            axes.minorticks_off()
        else:
            axes.set(title=title, yscale="log", xlabel="squared separation", ylabel="expected misclassification")
        axes.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=80)


def main(names: list[str] | None = None) -> None:
    panels = {
        "Three clusters": measure_consistency("K = 3", lambda n: 3),
        "K grows as the root of n": measure_consistency("K = ceil(sqrt(n) / 2)", lambda n: int(np.ceil(n**0.5 / 2))),
        "One standard normal": measure_single_normal(),
        "K known": measure_misclassification(),
    }
    if names:
        plot_panels(panels, Path(names[0]))


if __name__ == "__main__":
    main(sys.argv[1:])
