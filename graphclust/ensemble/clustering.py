"""Run an ensemble of clustering methods, and compute the consensus of the runs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from graphclust.consensus.combine import ConsensusResult, build_consensus, select_candidate_pairs
from graphclust.consensus.label_matrix import stack_label_columns
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.options import ENSEMBLE_MEMBERS
from graphclust.core.typing import BoolArray, IntArray
from graphclust.ensemble.base_clusterings import plan_runs, run_member
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.conversion import Data, DataOptions, convert_data
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points
from graphclust.graph.subset import select_nodes
from graphclust.partition.coclustering import Partitions
from graphclust.partition.strays import find_strays
from graphclust.runtime.parallel import iter_task_results, single_threaded_blas, use_dask_client

MAX_RUNS = 10_000  # gives frequencies a standard error of at most 0.005
_DEFAULT_RUNS_RANGE = (16, 96)  # the minimum is ECG's; the maximum gives frequencies a standard error of at most 0.05
_RUNS_PER_PAIR = 11  # with subsampling, the expected number of runs that contain both items of a pair
_TARGET_STANDARD_ERROR = 0.015  # runs are added until the frequencies of candidate pairs have this standard error...
_MAX_TOTAL_WORK = 2_000_000  # ...or until their cost equals that of Leiden on this many edges
_WORK_PER_POINT, _WORK_PER_RUN = 8, 55_000  # in those edges: per point, and per run of other members
_POINT_SUBSAMPLE = 0.8  # the conventional fraction in consensus clustering (Monti et al., 2003)


def ensemble_clusters(
    data: Any,
    n_clusters: int | None = None,
    members: Sequence[str] | str | None = None,
    n_runs: int | None = None,
    subsample: float | None = None,
    seed: int = 0,
    client: Any = None,
    **options: Unpack[DataOptions],
) -> ConsensusResult:
    """Cluster the data many times, and combine the runs as ``consensus_clusters`` does.

    Parameters
    ----------
    data : array-like or graph
        Points or a graph. Isolated nodes and tiny components are strays.
    n_clusters : int, optional
        The number of clusters, excluding strays. By default it is chosen from the data.
    members : str or sequence of {"forest", "mst", "leiden", "kmeans"}, optional
        The methods, used round-robin. The default is Leiden for a graph, and the first three for points.
    n_runs : int, optional
        The number of runs. The default is 16 to 96, more if the runs disagree.
    subsample : float, optional
        The fraction of the nodes in each run. The default is 1 for a graph and 0.8 for points.
    seed : int, default=0
        The random seed.
    client : dask.distributed.Client, optional
        A cluster on which to compute the runs. It changes no result.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the other methods.

    Returns
    -------
    result : ConsensusResult

    Raises
    ------
    InputError
        If an option is invalid, or a member does not apply to the data.

    Examples
    --------
    >>> import igraph
    >>> result = ensemble_clusters(igraph.Graph.Full(5) + igraph.Graph.Full(4))
    >>> result.labels.tolist(), result.stability.tolist(), result.ambiguous_share
    ([0, 0, 0, 0, 0, 1, 1, 1, 1], [1.0, 1.0], 0.0)
    """
    data = convert_data(data, **options)
    if n_clusters is not None:
        n_clusters = validation.validate_integer("n_clusters", n_clusters, 1, data.n_nodes)
    names, seed = _validate_members(members, data), validation.validate_seed(seed)
    if subsample is None:
        subsample = 1.0 if isinstance(data, Graph) else _POINT_SUBSAMPLE
    subsample = validation.validate_float("subsample", subsample, 0, 1, above=True)
    min_runs = _compute_min_runs(subsample, len(names))
    n_initial_runs = min_runs if n_runs is None else validation.validate_integer("n_runs", n_runs, len(names), MAX_RUNS)
    component, strays = _find_components_and_strays(data, n_clusters)
    core = replace(select_nodes(data, np.flatnonzero(~strays)), keys=Keys(range(int((~strays).sum()))))

    def compute_label_matrix(runs: range) -> IntArray:
        run_labels = iter_task_results(partial(run_member, plan), runs, "Running the ensemble", portable=True)
        return stack_label_columns(_iter_labels_with_strays(run_labels, component, strays), data.n_nodes, len(runs))

    with use_dask_client(client), single_threaded_blas:
        plan = plan_runs(core, names, min(n_initial_runs, min_runs), n_clusters, subsample, seed)
        label_matrix = compute_label_matrix(range(n_initial_runs))
        if n_runs is None and (
            additional_runs := range(n_initial_runs, _estimate_required_runs(label_matrix, data, names))
        ):
            label_matrix = np.hstack([label_matrix, compute_label_matrix(additional_runs)])
    runs = Partitions(label_matrix, np.ones(label_matrix.shape[1]))
    parameters = {
        "n_clusters": n_clusters,
        "members": list(names),
        "n_runs": label_matrix.shape[1],
        "subsample": subsample,
        "seed": seed,
    }
    return build_consensus(data.keys, runs, strays, "ensemble", parameters, data)


def _validate_members(members: Any, data: Data) -> tuple[str, ...]:
    choices = ENSEMBLE_MEMBERS
    has_coordinates = isinstance(data, Points) and data.metric != "precomputed"
    if members is None:
        return ("leiden",) if isinstance(data, Graph) else ("forest", "mst", "leiden")
    requested = (
        list(members) if isinstance(members, Sequence | np.ndarray) and not isinstance(members, str) else [members]
    )
    if not requested:
        raise InputError(f"members is empty. Choose from: {validation.format_values(choices)}.")
    names = tuple(str(validation.validate_choice("member", name, choices)) for name in requested)
    if "kmeans" in names and not has_coordinates:
        raise InputError("The member 'kmeans' needs the coordinates of points. Remove it from members.")
    if "mst" in names and isinstance(data, Graph) and data.weight_type is None:
        raise InputError("The member 'mst' needs weights. Name them with distance= or similarity=, or remove it.")
    return names


def _compute_min_runs(subsample: float, n_members: int) -> int:
    target = np.clip(_RUNS_PER_PAIR / max(subsample**2, 1e-9), *_DEFAULT_RUNS_RANGE)
    return math.ceil(target / n_members) * n_members


def _estimate_required_runs(label_matrix: IntArray, data: Data, members: tuple[str, ...]) -> int:
    """Return the number of runs that the variance of the first ones requires, within the work limit."""
    work = data.n_edges if isinstance(data, Graph) else _WORK_PER_POINT * data.n_nodes
    max_runs = min(
        _DEFAULT_RUNS_RANGE[1], _MAX_TOTAL_WORK // max(work + _WORK_PER_RUN * (set(members) != {"leiden"}), 1)
    )
    if max_runs <= label_matrix.shape[1]:
        return 0
    runs = Partitions(label_matrix, np.ones(label_matrix.shape[1]))
    frequencies = runs.compute_pair_probabilities(*select_candidate_pairs(runs, data, np.random.default_rng(0)))
    variance = (frequencies * (1 - frequencies)).sum() / max(len(frequencies), 1)
    return int(min(max_runs, variance / _TARGET_STANDARD_ERROR**2)) // len(members) * len(members)


def _find_components_and_strays(data: Data, n_clusters: int | None) -> tuple[IntArray, BoolArray]:
    if isinstance(data, Points):
        return np.zeros(data.n_nodes, np.int64), np.zeros(data.n_nodes, bool)
    component = label_components(data.n_nodes, data.source, data.target)
    return component, find_strays(np.bincount(component), n_clusters)[component]


def _iter_labels_with_strays(
    run_labels: Iterable[IntArray], component: IntArray, strays: BoolArray
) -> Iterator[IntArray]:
    """Yield each run's labels for all nodes, with every stray component as one cluster."""
    for core_labels in run_labels:
        labels = component + core_labels.max() + 1
        labels[~strays] = core_labels
        yield labels
