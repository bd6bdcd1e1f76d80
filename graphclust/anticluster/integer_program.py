"""Decide the feasibility of the constraints by integer programming."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.optimize import Bounds, LinearConstraint, milp

from graphclust.anticluster.constraints import UNASSIGNED, ConstraintSet
from graphclust.core.typing import IntArray

MAX_MATRIX_ENTRIES = 300_000  # beyond this, the first linear relaxation alone takes minutes
_BRANCH_AND_BOUND_WORK = 4_000_000  # nodes times matrix entries: a few seconds at budget=1
_TIMEOUT_SECONDS = 120  # the node limit does not bound the presolve; a timeout means undecided
_INFEASIBLE_STATUS = 2  # scipy also returns this for a model that the solver rejects


class UndecidedError(Exception):
    """Neither feasible labels nor a proof of infeasibility was found within the budget."""


def solve_integer_program(constraints: ConstraintSet, budget: float) -> IntArray | None:
    """Return feasible unit labels, or None if none exist.

    There is one integer variable per unit type and group, so the size does not grow with exchangeable units.
    """
    _, representatives, type_sizes = np.unique(constraints.unit_types, return_index=True, return_counts=True)
    type_entries, n_groups = constraints.entries[representatives].T, constraints.n_groups
    if (n_entries := type_entries.nnz * n_groups) > MAX_MATRIX_ENTRIES * max(budget, 1):
        raise UndecidedError
    lower, upper = constraints.compute_bounds(np.arange(len(constraints.totals)))
    inequalities = [
        LinearConstraint(
            sparse.kron(type_entries, sparse.eye_array(n_groups), format="csr"), lower.ravel(), upper.ravel()
        ),
        LinearConstraint(
            sparse.kron(sparse.eye_array(len(type_sizes)), np.ones((1, n_groups)), format="csr"), type_sizes, type_sizes
        ),
    ]
    fixed = constraints.fixed_labels[representatives, None]
    bounds = Bounds(0, (type_sizes[:, None] * ((fixed == UNASSIGNED) | (fixed == np.arange(n_groups)))).ravel())
    limits = {
        "node_limit": int(min(1 + budget * _BRANCH_AND_BOUND_WORK / n_entries, 2**31 - 1)),
        "time_limit": _TIMEOUT_SECONDS * max(budget, 1),
    }
    cost = np.zeros(len(type_sizes) * n_groups)
    solution = _call_interruptibly(
        lambda: milp(cost, integrality=1, bounds=bounds, constraints=inequalities, options=limits)
    )
    if solution.status == _INFEASIBLE_STATUS and "infeasible" in solution.message.lower():
        return None
    if solution.x is None:
        raise UndecidedError
    labels = np.empty(len(constraints.unit_types), np.int64)
    labels[np.argsort(constraints.unit_types, kind="stable")] = np.repeat(
        np.arange(len(cost)) % n_groups, solution.x.round().astype(int)
    )
    return labels


def _call_interruptibly(function: Callable[[], Any]) -> Any:
    """Call ``function`` in a daemon thread, because the solver does not handle Ctrl-C."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result()
