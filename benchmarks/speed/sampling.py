"""Forest draws beside igraph and networkx, draws over bottlenecks, and Gibbs sweeps.

python -m benchmarks.speed.sampling [draws] [million] [grid] [bottlenecks] [gibbs]
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np
import scipy.sparse

import graphclust
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.construction.neighbor_graph import build_neighbor_graph
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import convert_data
from graphclust.graph.points import convert_points
from graphclust.graph.similarity import convert_to_similarities

N_PARTS, PART_SIZE = 10, 10_000


def make_neighbor_graph(n_nodes: int, seed: int = 0) -> Graph:
    """The neighbor graph of uniform points in the plane, in random order."""
    return convert_to_similarities(
        build_neighbor_graph(convert_points(np.random.default_rng(seed).random((n_nodes, 2))), 15)
    )


def time_draws(n_nodes: int = 100_000, n_draws: int = 128, floor: float = 20) -> None:
    """The mean of a batch, with its tables, its trial draw and its labels."""
    graph = make_neighbor_graph(n_nodes)
    root_weight = 7.5 * graph.weight.sum() / n_nodes**2
    graphclust.sample_forests(make_neighbor_graph(100), 0.1, 2)
    seconds, result = measure_best_time(partial(graphclust.sample_forests, graph, root_weight, n_draws), 1)
    peer, lengths = graph.to_igraph(), (-graph.weight).tolist()
    peer_seconds, _ = measure_best_time(partial(peer.spanning_tree, lengths, return_tree=False), 1)
    note = f"[{n_draws} draws of {result.n_trees.mean():.0f} trees, {result.sampler}]"
    print_ratio(
        f"one forest draw, {n_nodes:,} nodes", seconds / n_draws, "igraph spanning_tree", peer_seconds, floor, note
    )


def time_grid() -> None:
    """A whole call for one tree, with the conversion from networkx."""
    graph, rng = nx.grid_2d_graph(14, 14), np.random.default_rng(0)
    nx.set_edge_attributes(graph, {edge: rng.uniform(0.5, 2) for edge in graph.edges}, "weight")
    seconds, _ = measure_best_time(
        partial(graphclust.sample_forests, graph, n_trees=1, n_draws=1, similarity="weight"), 10
    )
    peer_seconds, _ = measure_best_time(partial(nx.random_spanning_tree, graph, "weight", seed=0), 1)
    print_ratio("one weighted spanning tree, 14 x 14 grid", seconds, "networkx", peer_seconds, 1000)


def make_bridged_ring(part: scipy.sparse.coo_array, bridge: float, n_bridges: int) -> Graph:
    """Copies of a graph in a ring, each connected to the next by ``n_bridges`` random edges of weight ``bridge``."""
    rng, n_nodes = np.random.default_rng(0), N_PARTS * PART_SIZE
    offsets = np.repeat(np.arange(N_PARTS) * PART_SIZE, n_bridges)
    first, second = offsets + rng.integers(PART_SIZE, size=(2, len(offsets)))
    bridges = scipy.sparse.coo_array(
        (np.full(len(first), bridge), (first, (second + PART_SIZE) % n_nodes)), (n_nodes, n_nodes)
    )
    graph = convert_data(scipy.sparse.block_diag([part] * N_PARTS) + bridges, similarity=True)
    assert isinstance(graph, Graph)
    return graph


def time_bottlenecks(n_draws: int = 100) -> None:
    """Time whole calls on 100,000 nodes, against the same parts with strong bridges and as many trees."""
    plane, ends = make_neighbor_graph(PART_SIZE), np.random.default_rng(0).integers(PART_SIZE, size=(2, 10 * PART_SIZE))
    shapes = {
        "neighbor graphs": scipy.sparse.coo_array((plane.weight, (plane.source, plane.target)), (PART_SIZE,) * 2),
        "random graphs": scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (PART_SIZE,) * 2),
    }
    graphclust.sample_forests(nx.path_graph(3000), 1e-7, 4)
    for name, part in shapes.items():
        sample = partial(graphclust.sample_forests, n_draws=n_draws)
        easy, _ = measure_best_time(partial(sample, make_bridged_ring(part, 1.0, 2000), 2e-5), 1)
        hard, result = measure_best_time(partial(sample, make_bridged_ring(part, 1e-30, 2), 1e-34), 1)
        note = f"[{result.sampler}, R-hat {result.r_hat:.2f}, effective size {result.ess:.0f} of {n_draws}]"
        print_ratio(
            f"a draw on ten {name} connected by 1e-30", hard / n_draws, "the easy case", easy / n_draws, 0.1, note
        )


def measure_sweep_seconds(
    n_nodes: int, n_features: int, n_chains: int, warm_up: int = 200, n_draws: int = 1000
) -> float:
    """A whole call over its sweeps, with the set-up and the diagnostics. One chain runs on one thread."""
    points = np.random.default_rng(0).normal(size=(n_nodes, n_features)) + 8 * (np.arange(n_nodes) % 3)[:, None]
    with warnings.catch_warnings(action="ignore"):  # these chains are only timed
        graphclust.forest_posterior(points[:300], n_draws=20, warm_up=2, n_neighbors=15)
        sample = partial(graphclust.forest_posterior, points, n_draws=n_draws, n_chains=n_chains, warm_up=warm_up)
        return measure_best_time(sample, 1)[0] / (n_chains * warm_up + n_draws)


def time_gibbs() -> None:
    for n_features, n_chains in ((2, 1), (10, 1), (2, 4)):
        title = f"a Gibbs sweep, 2,000 x {n_features}, all pairs, n_chains={n_chains}"
        print_ratio(title, measure_sweep_seconds(2000, n_features, n_chains), "the target", 0.002, 1)
    print(f"a Gibbs sweep, 100,000 x 2, 15 neighbors, one chain: {measure_sweep_seconds(100_000, 2, 1, 10, 20):.3g} s")


CASES: dict[str, Callable[[], None]] = {
    "draws": time_draws,
    "million": partial(time_draws, 1_000_000, 64, 40),
    "grid": time_grid,
    "bottlenecks": time_bottlenecks,
    "gibbs": time_gibbs,
}


def main(names: list[str] | None = None) -> None:
    for name in names or CASES:
        CASES[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
