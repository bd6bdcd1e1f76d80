"""All applicable scores as JSON values, for scripts, reports and procedures."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, Unpack

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.json_values import to_json_value
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import DataOptions, convert_data
from graphclust.metrics.community import EdgeScores
from graphclust.metrics.external import compare
from graphclust.metrics.inputs import ClusteredData, NotApplicableError, Score, read_clustered_data
from graphclust.metrics.internal import DistanceScores
from graphclust.metrics.variance import compute_variance_split
from graphclust.partition.alignment import align_codes
from graphclust.partition.label_encoding import MISSING, Labeling, read_labeling

MAX_ESTIMATED_SECONDS = 10.0  # a score estimated to take longer on one core requires exact=True

# The silhouette comes first, because the other two reuse its distances.
_SAMPLED_SCORES = ("silhouette", "intra_distance", "intra_distance_per_member")
_NEAREST_SCORES = ("nearest_cluster_distance", "separation")
_DIAMETER_SCORES = ("diameter", "dunn")


def evaluate(
    data: Any,
    labels: Any,
    truth: Any = None,
    *,
    sample: int | None = None,
    exact: bool = False,
    noise: Any = None,
    truth_noise: Any = None,
    skip_missing: bool = False,
    seed: int = 0,
    **options: Unpack[DataOptions],
) -> dict[str, Any]:
    """Compute all applicable external and internal scores of a clustering.

    Parameters
    ----------
    data : array-like, graph or None
        The clustered data. None omits the internal scores.
    labels : partition
        The cluster of each item, in any form that ``compare`` accepts.
    truth : partition, optional
        The true classes. None omits the external scores.
    sample : int, optional
        Estimate the silhouette and the intra-cluster distances from about this many items.
    exact : bool, default=False
        Also compute the scores that are estimated to take over 10 seconds.
    noise, truth_noise, skip_missing
        As in ``compare``. Internal scores exclude noise items.
    seed : int, default=0
        The seed of the sample.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods.

    Returns
    -------
    scores : dict
        JSON values only. ``external`` and ``internal`` map names to scores, with None if infinite or undefined.
        ``errors`` has the standard errors of sampled scores, ``omitted`` the reason for each omitted score, and
        ``clusters`` one dict per cluster, largest first.

    Raises
    ------
    InputError
        If ``data`` and ``truth`` are both None, or the partitions do not match the data.

    Examples
    --------
    >>> scores = evaluate([0, 1, 3, 10, 11], [0, 0, 0, 1, 1], truth=["a", "a", "b", "b", "b"])
    >>> scores["external"]["rand"], scores["internal"]["separation"], scores["clusters"][0]["diameter"]
    (0.6, 7.0, 3.0)
    """
    if data is None and truth is None:
        raise InputError("data=None and truth=None, so no score is defined. Pass the data, the truth, or both.")
    exact = validation.validate_boolean("exact", exact)
    skip_missing = validation.validate_boolean("skip_missing", skip_missing)
    sample = None if sample is None else validation.validate_integer("sample", sample, 2)
    seed = validation.validate_seed(seed)
    labeling = read_labeling(labels, "labels")
    rows = _build_cluster_rows(labeling, noise)
    output: dict[str, Any] = {"external": {}, "internal": {}, "errors": {}, "omitted": {}}
    n_items, n_skipped = len(labeling), int((labeling.codes == MISSING).sum())
    data = None if data is None else convert_data(data, **options)
    if data is not None:
        n_items, n_skipped = data.n_nodes, int((align_codes(labeling, data.keys) == MISSING).sum())
    if truth is not None:
        # A vector without keys is in the order of the data, whatever the order of the other partition.
        labelings = [read_labeling(truth, "truth"), labeling]
        labelings = [
            Labeling(each.name, each.values, data.keys) if data and _is_aligned_vector(each, n_items) else each
            for each in labelings
        ]
        comparison = compare(*labelings, noise=noise, truth_noise=truth_noise, skip_missing=skip_missing)
        output["external"] = comparison.to_dict()
        n_items = max(n_items, comparison.n_items + comparison.n_skipped)
        n_skipped = n_items - comparison.n_items
    if data is not None and (rows or (n_skipped and not skip_missing)):
        clustered = read_clustered_data(data, labeling, noise=noise, skip_missing=skip_missing)
        for name, compute in _iter_scores(clustered, sample, exact, seed):
            _record_score(output, rows, name, compute)
    rows.sort(key=lambda row: -row["size"])
    return {"n_items": n_items, "n_clusters": len(rows), "n_skipped": n_skipped, **output, "clusters": rows}


def _is_aligned_vector(labeling: Labeling, n_items: int) -> bool:
    return labeling.keys is None and len(labeling) == n_items


def _build_cluster_rows(labeling: Labeling, noise: Any) -> list[dict[str, Any]]:
    sizes = np.bincount(labeling.codes[labeling.codes != MISSING])
    is_cluster = ~labeling.mask_label(np.arange(len(sizes)), noise)
    names = labeling.names[is_cluster].tolist()
    return [
        {"cluster": to_json_value(name), "size": size}
        for name, size in zip(names, sizes[is_cluster].tolist(), strict=True)
    ]


def _iter_scores(
    clustered: ClusteredData, sample: int | None, exact: bool, seed: int
) -> Iterator[tuple[str, Callable[[], float]]]:
    get_distance_scores = cache(partial(DistanceScores, clustered, sample, seed))

    def compute_distance_score(name: str) -> Score:
        distances = get_distance_scores().distances
        seconds = distances.nearest_seconds if name in _NEAREST_SCORES else distances.diameter_seconds
        if name in _SAMPLED_SCORES:
            seconds = 0 if sample else distances.row_seconds * len(clustered.codes)
        if seconds > MAX_ESTIMATED_SECONDS and not exact:
            sample_hint = ", or sample=2000 for an estimate" if name in _SAMPLED_SCORES else ""
            raise NotApplicableError(f"This score is slow at this size. Pass exact=True{sample_hint}.")
        return getattr(get_distance_scores(), name)()

    if isinstance(clustered.data, Graph):
        get_edge_scores = cache(partial(EdgeScores, clustered))
        yield "modularity", lambda: get_edge_scores().modularity()
        yield "conductance", lambda: get_edge_scores().conductance()
    yield from (
        (name, partial(compute_distance_score, name)) for name in _SAMPLED_SCORES + _NEAREST_SCORES + _DIAMETER_SCORES
    )
    if not isinstance(clustered.data, Graph):
        get_variance_split = cache(partial(compute_variance_split, clustered))
        yield "within_sum_of_squares", lambda: get_variance_split().within
        yield "between_sum_of_squares", lambda: get_variance_split().between
        yield "explained_variance", lambda: get_variance_split().explained


def _record_score(output: dict[str, Any], rows: list[dict[str, Any]], name: str, compute: Callable[[], float]) -> None:
    try:
        score = compute()
    except NotApplicableError as reason:
        output["omitted"][name] = str(reason)
        return
    output["internal"][name] = _to_finite_or_none(score)
    if not isinstance(score, Score):
        return
    columns = {name: score.per_cluster}
    if score.error != 0:
        output["errors"][name], columns[f"{name}_error"] = _to_finite_or_none(score.error), score.per_cluster_error
    for column, values in columns.items():
        for row, value in zip(rows, values.tolist(), strict=True):
            row[column] = _to_finite_or_none(value)


def _to_finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
