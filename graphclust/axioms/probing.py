"""``probe`` and Kleinberg's table."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
lazy from sklearn.base import clone

from graphclust.axioms.counterexamples import CounterexampleSearch
from graphclust.axioms.function_adapter import FunctionAdapter
from graphclust.axioms.results import Finding, Report
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray
from graphclust.graph.points import convert_points
from graphclust.registry import METHODS, get_method
from graphclust.runtime import progress

MAX_ITEMS = 8  # richness tries every partition, and 8 items have 4,140
_N_PILOT_MATRICES = 4  # per size, to test that the function accepts the size and is deterministic
_TABLE: tuple[tuple[str, dict[str, Any]], ...] = (
    ("mst", {"n_clusters": 2}),
    ("threshold", {"r": 1}),
    ("threshold", {"fraction": 0.5}),
    ("diameter", {"max_diameter": 1}),
    ("diameter", {"fraction": 0.5}),
)


def probe(
    function: Any,
    *,
    max_items: int = 5,
    n_trials: int = 200,
    scale: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Report:
    """Search for counterexamples to scale invariance, richness and consistency.

    Parameters
    ----------
    function : callable, estimator or str
        A deterministic function from a square distance matrix to a partition, an estimator with ``fit_predict``, one of
        graphclust's functions, or the name of a method.
    max_items : int, default=5
        The largest number of items in a matrix, from 2 to 8.
    n_trials : int, default=200
        The number of random matrices for each size and axiom.
    scale : float, optional
        Distances range from 1e-14 to 1e14 times this. The default is the method's threshold or cap, or 1.
    seed : int, default=0
        The random seed.
    **options
        Passed to ``function``.

    Returns
    -------
    report : Report

    Raises
    ------
    InputError
        If ``function`` is not deterministic, or raises an error on every matrix.

    Examples
    --------
    >>> print(probe("mst", n_clusters=2, max_items=3, n_trials=20).richness.counterexample.labels)
    (0, 0, 0)
    >>> nearest_to_first = lambda d: [i == 0 or d[0, i] == d[0, 1:].min() for i in range(len(d))]
    >>> probe(nearest_to_first, max_items=3).scale_invariance.verdict
    'none found'
    """
    name, call = _wrap_function(function, options)
    sizes = range(2, validation.validate_integer("max_items", max_items, 2, MAX_ITEMS) + 1)
    if scale is None:
        limits = (options.get(name) for name in ("r", "threshold", "max_diameter"))
        scale = next((limit for limit in limits if limit and validation.is_number(limit) and limit > 0), 1)
    adapter, rng = FunctionAdapter(call), np.random.default_rng(validation.validate_seed(seed))
    n_trials = validation.validate_integer("n_trials", n_trials, 1)
    search = CounterexampleSearch(adapter, [], n_trials, validation.validate_float("scale", scale, 1e-100, 1e100), rng)
    search.sizes = [n_items for n_items in sizes if _accepts_size(search, n_items)]
    if not search.sizes:
        raise InputError(
            f"{name} raised an error on every distance matrix of 2 to {max_items} items. If it needs more, "
            f"increase max_items. The last was {type(adapter.error).__name__}: {adapter.error}"
        ) from adapter.error
    adapter.n_refused = 0
    findings = []
    axioms = {
        "Scale invariance": search.find_scale_dependence,
        "Richness": search.find_unreached_partition,
        "Consistency": search.find_inconsistency,
    }
    for n_done, (axiom, run) in enumerate(axioms.items()):
        progress.report_progress(f"Probing {name}", n_done, len(axioms))
        n_earlier_calls = adapter.n_calls
        with progress.listen_to_progress(lambda *_: None):  # suppresses the progress of thousands of tiny runs
            findings.append(Finding(axiom, run(), adapter.n_calls - n_earlier_calls))
    return Report(name, findings[0], findings[1], findings[2], adapter.n_refused)


def kleinberg_table(*, max_items: int = 5, n_trials: int = 200, seed: int = 0) -> list[Report]:
    """Probe the cuts at a number of clusters, and at an absolute and a relative threshold and diameter.

    Parameters
    ----------
    max_items : int, default=5
        The largest number of items in a matrix, from 2 to 8.
    n_trials : int, default=200
        The number of random matrices for each size and axiom.
    seed : int, default=0
        The random seed.

    Returns
    -------
    reports : list of Report

    Examples
    --------
    >>> [finding.verdict for finding in kleinberg_table(max_items=3, n_trials=5)[0].findings]
    ['none found', 'no', 'none found']
    """
    return [probe(name, max_items=max_items, n_trials=n_trials, seed=seed, **options) for name, options in _TABLE]


def _accepts_size(search: CounterexampleSearch, n_items: int) -> bool:
    is_accepted = False
    with progress.listen_to_progress(lambda *_: None):
        for _ in range(_N_PILOT_MATRICES):
            distances = search.sample_distances(n_items) * search.scale
            labels = search.adapter(distances)
            search.adapter.require_deterministic(distances, labels, 1)
            is_accepted |= labels is not None
    return is_accepted


def _wrap_function(function: Any, options: Mapping[str, Any]) -> tuple[str, Callable[[FloatArray], Any]]:
    formatted_options = f"({', '.join(f'{name}={value!r}' for name, value in options.items())})" if options else ""
    if isinstance(function, str):
        method = get_method(function)
        method.validate_options(options)
        return function + formatted_options, lambda matrix: method.run(convert_points(matrix, "precomputed"), options)
    if hasattr(function, "fit_predict") and not isinstance(function, type):
        return repr(function) + formatted_options, partial(_fit_predict, function, options)
    if not callable(function):
        raise InputError(f"Probe a function, an estimator or the name of a method, not {type(function).__name__}.")
    inner = getattr(function, "func", function)
    name = getattr(inner, "__name__", type(inner).__name__) + formatted_options
    if any(inner is method.function for method in METHODS.values() if name.startswith(method.function_name)):
        return name, lambda matrix: function(convert_points(matrix, "precomputed"), **options)
    return name, partial(function, **options)


def _fit_predict(estimator: Any, options: Mapping[str, Any], matrix: FloatArray) -> Any:
    return clone(estimator, safe=False).fit_predict(matrix, **options)
