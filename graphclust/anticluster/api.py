"""``anticlusters``: partition items into groups that are as similar as possible."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from graphclust.anticluster import balance, constraint_inputs
from graphclust.anticluster.constraints import ConstraintSpec
from graphclust.anticluster.encoding import FeatureTable
from graphclust.anticluster.initialization import find_feasible_labels
from graphclust.anticluster.inputs import read_features
from graphclust.anticluster.optimization import Optimizer, Solution
from graphclust.anticluster.result import Anticlusters
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.options import OBJECTIVES
from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import Data, DataOptions
from graphclust.graph.frames import to_pandas
from graphclust.graph.points import Points
from graphclust.neighbors.distances import build_metric_space
from graphclust.runtime.parallel import single_threaded_blas

MAX_BUDGET = 1e6  # several days of CPU time


def anticlusters(
    data: Any,
    n_groups: int | None = None,
    objective: str = "kplus",
    *,
    sizes: Iterable[int] | None = None,
    categories: Any = None,
    must_link: Any = None,
    cannot_link: Any = None,
    assigned: Any = None,
    slack: int = 0,
    standardize: bool | None = None,
    budget: float = 1.0,
    seed: int = 0,
    **options: Unpack[DataOptions],
) -> Anticlusters:
    """Partition items into groups that are as similar as possible.

    Each of ``categories``, ``must_link``, ``cannot_link`` and ``assigned`` is the name of a column or node attribute,
    or one value per item. All constraints can be combined.

    Parameters
    ----------
    data : array-like, data frame or graph
        Points, a table that may contain strings, dates, vectors and missing values, or a graph. For a graph, the weight
        of the edges between groups is maximized.
    n_groups : int, optional
        The number of groups, whose sizes differ by at most 1. Optional with ``sizes`` or ``assigned``.
    objective : {"kplus", "variance", "diversity", "dispersion"}, default="kplus"
        Equal means and variances, equal means, maximum sum of distances within groups, or maximum minimum distance
        within a group.
    sizes : iterable of int, optional
        The size of each group.
    categories : str, array-like or list of these, optional
        Each group gets its proportional share of each value, rounded up or down.
    must_link, cannot_link : str, array-like or list of tuples of keys, optional
        Items with the same value, or in the same tuple, are in one group, or all in different groups.
    assigned : str, array-like or dict, optional
        The groups of the items that already have one.
    slack : int, default=0
        The number of items by which each size and each share may deviate.
    standardize : bool, optional
        Scale the columns to unit variance. By default, only ``"kplus"`` does.
    budget : float, default=1.0
        A factor on the search effort, which is counted and not timed, so results are reproducible.
    seed : int, default=0
        The random seed.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods.

    Returns
    -------
    result : Anticlusters
        The labels, the objective's value and bound, and per-group statistics.

    Raises
    ------
    InputError
        If an argument is invalid, or the constraints are provably infeasible.
    LimitError
        If feasibility is undecided within ``budget``, or the groups are too large for a distance objective.

    Examples
    --------
    >>> result = anticlusters([1, 2, 3, 4, 5, 6, 7, 8], 2, must_link=[(0, 3)], assigned={0: 0})
    >>> result.labels.tolist()
    [0, 1, 1, 0, 1, 0, 0, 1]
    >>> result.group_table().round(2)["column 0 sd"].tolist()
    [2.65, 2.65]
    """
    validation.validate_choice("objective", objective, OBJECTIVES)
    budget = validation.validate_float("budget", budget, high=MAX_BUDGET, above=True)
    seed = validation.validate_seed(seed)
    standardize = None if standardize is None else validation.validate_boolean("standardize", standardize)
    item_options = {"categories": categories, "must_link": must_link, "cannot_link": cannot_link, "assigned": assigned}
    data = to_pandas(data)
    item_options |= {option: to_pandas(values) for option, values in item_options.items() if values is not None}
    sources = {
        option: constraint_inputs.describe_source(data, values)
        for option, values in item_options.items()
        if values is not None
    }
    features, item_options = constraint_inputs.resolve_column_names(data, item_options)
    with single_threaded_blas:  # once for all stages, since setting the limit is slow relative to small inputs
        table, source = read_features(features, objective, standardize, options)
        standardize = objective == "kplus" and table is not None if standardize is None else bool(standardize)
        reader = constraint_inputs.ConstraintReader(source.keys, keyed=not isinstance(data, np.ndarray | list | tuple))
        spec = _build_spec(reader, n_groups, sizes, slack, **item_options)
        if table and table.ignored and not (table.names or table.texts or spec.categories):
            raise InputError(
                f"No column can be balanced: {validation.format_values(table.ignored)} are empty, or text that "
                "never repeats. If they hold numbers, convert them first, with pandas.to_numeric for example."
            )
        rng = np.random.default_rng(seed)
        optimizer = Optimizer(*find_feasible_labels(spec, budget, rng), budget, rng)
        solution = _optimize(optimizer, objective, table, source, standardize)
    if table and constraint_inputs.is_dataframe(data):  # for the report and describe_clusters
        source = replace(source, keys=replace(source.keys, attributes=data.copy(deep=False)))
    parameters = {"n_groups": len(spec.size_ratios), "objective": objective, "standardize": standardize}
    parameters |= {} if sizes is None else {"sizes": spec.size_ratios.tolist()}
    parameters |= {**sources, "slack": spec.slack, "budget": budget, "seed": seed}
    return Anticlusters(
        labels=solution.partitions[0].copy(),
        keys=source.keys,
        method="anticluster",
        parameters=parameters,
        details=_build_details(solution, table, spec),
        data=source,
    )


def _build_spec(
    reader: constraint_inputs.ConstraintReader, n_groups: Any, sizes: Any, slack: Any, **item_options: Any
) -> ConstraintSpec:
    n_items = len(reader.keys)
    size_ratios = None if sizes is None else _validate_sizes(sizes, n_items)
    if n_groups is not None:
        n_groups = validation.validate_integer("n_groups", n_groups, 1, n_items)
    if size_ratios is not None:
        if n_groups not in (None, len(size_ratios)):
            raise InputError(
                f"n_groups={n_groups}, but sizes lists {len(size_ratios)} groups. Pass only one of the two."
            )
        n_groups = len(size_ratios)
    assigned, names = None, list[str]()
    if item_options["assigned"] is not None:
        assigned, names, n_groups = reader.read_assignments(item_options["assigned"], n_groups)
    if not n_groups:
        raise InputError(
            "The number of groups is not specified: pass n_groups, or sizes with one number for each group."
        )
    return ConstraintSpec(
        reader.keys,
        np.ones(n_groups, np.int64) if size_ratios is None else size_ratios,
        validation.validate_integer("slack", slack, 0, n_items),
        tuple(reader.read_category(name, values) for name, values in item_options["categories"]),
        reader.read_links(item_options["must_link"], "must_link"),
        reader.read_links(item_options["cannot_link"], "cannot_link"),
        assigned,
        names,
    )


def _validate_sizes(sizes: Any, n_items: int) -> IntArray:
    if isinstance(sizes, str) or not isinstance(sizes, Iterable):
        raise InputError(f"sizes={sizes!r} is invalid. Pass one integer for each group.")
    size_ratios = np.array(
        [validation.validate_integer(f"sizes[{index}]", size, 1, n_items) for index, size in enumerate(sizes)], np.int64
    )
    if size_ratios.sum() != n_items:
        raise InputError(
            f"The sizes add up to {size_ratios.sum():,}, but there are {n_items:,} items. Every item needs a group."
        )
    return size_ratios


def _optimize(
    optimizer: Optimizer, objective: str, table: FeatureTable | None, source: Data, standardize: bool
) -> Solution:
    if isinstance(source, Graph):
        return optimizer.optimize_neighbors(source)
    if objective == "diversity":
        return optimizer.optimize_diversity(source)
    if objective == "dispersion":
        return optimizer.optimize_dispersion(source)
    assert table is not None
    if source.metric in ("cosine", "haversine"):
        table = FeatureTable.from_points(Points(source.keys, build_metric_space(source).coordinates, "euclidean"))
    if objective == "variance" and not standardize and (center := table.find_center()) is not None:
        return optimizer.optimize_moments(objective, np.ascontiguousarray(table.numbers), center)
    columns = table.compute_coordinates(standardize=standardize, moments=objective == "kplus")
    return optimizer.optimize_moments(objective, columns, np.zeros(columns.shape[1]))


def _build_details(solution: Solution, table: FeatureTable | None, spec: ConstraintSpec) -> dict[str, Any]:
    value, random_value = (value if math.isfinite(value) else None for value in solution.values.tolist())
    statistics = [
        *balance.compute_statistics(table, spec.categories, solution.partitions, len(spec.size_ratios)),
        *solution.statistics,
    ]
    return {
        "objective": solution.objective,
        "value": value,
        "random_value": random_value,
        "gap": None if solution.gap is None else float(solution.gap),
        "group_names": spec.group_names,
        "ignored_columns": list(table.ignored) if table else [],
        **balance.to_details(statistics, solution.partitions[0]),
    }
