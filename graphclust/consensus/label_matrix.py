"""Read partitions of any form into one compact label matrix (n_items, n_runs)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.frames import is_frame, to_pandas
from graphclust.graph.keys import Keys
from graphclust.partition.alignment import align_codes, collect_keys, require_common_keys
from graphclust.partition.coclustering import Partitions
from graphclust.partition.label_encoding import Labeling, read_labeling
from graphclust.runtime import memory, progress
from graphclust.runtime.parallel import split_range

_RUNS_PER_WRITE = 16  # half a cache line per row; single columns would cause a cache miss per item
_WORKING_BYTES = 500  # per item, excluding the matrix: the measured peak of the linkage and the consensus edges


def read_runs(partitions: Any, weights: Any, noise: Any) -> tuple[Keys, Partitions, list[float]]:
    """Return the keys, the aligned runs with a positive weight, and the weights of all runs."""
    names, labelings = _read_labelings(partitions)
    all_weights = _validate_weights(weights, names)
    # Scaling by a power of two is exact, and prevents overflow.
    run_weights = np.ldexp(all_weights, 1 - np.frexp(max(all_weights))[1])
    keys = collect_keys(labelings)
    # Runs on disjoint subsets are valid, unless some have string keys and others integer keys.
    if len({isinstance(next(iter(labeling.keys.values)), str) for labeling in labelings if labeling.keys}) > 1:
        require_common_keys(labelings, keys)
    labelings = [labeling for labeling, weight in zip(labelings[::-1], run_weights[::-1], strict=True) if weight]
    n_runs = len(labelings)
    # Each labeling is released once written, so that the codes are never stored twice.
    remaining_labelings = (labelings.pop() for _ in range(n_runs))
    columns = (labeling.split_noise(align_codes(labeling, keys), noise) for labeling in remaining_labelings)
    matrix = stack_label_columns(columns, len(keys), n_runs)
    return keys, Partitions(matrix, run_weights[run_weights > 0]), all_weights


def stack_label_columns(columns: Iterable[IntArray], n_items: int, n_runs: int) -> IntArray:
    """Stack ``n_runs`` code vectors as the columns of a matrix: int16 if the codes fit, otherwise int32."""
    job = f"The consensus of {n_runs:,} partitions of {n_items:,} items"
    advice = "Combine fewer partitions or items."
    memory.require_memory(n_items * (2 * n_runs + _WORKING_BYTES), job, advice)
    matrix: IntArray = np.zeros((n_items, n_runs), np.int16)
    remaining = iter(columns)
    for start, stop in split_range(n_runs, _RUNS_PER_WRITE):
        block = np.empty((stop - start, n_items), np.int32)
        for row in block:
            row[:] = next(remaining)
        if block.max() > np.iinfo(matrix.dtype).max:
            memory.require_memory(n_items * (4 * n_runs + _WORKING_BYTES), job, advice)
            matrix = matrix.astype(np.int32)
        matrix[:, start:stop] = block.T
        progress.report_progress("Collecting partitions", stop, n_runs)
    return matrix


def _read_labelings(partitions: Any) -> tuple[list[Any], list[Labeling]]:
    """Return the names or indices of the partitions, and the partitions."""
    if getattr(getattr(partitions, "labels", None), "ndim", 0) == 2 and hasattr(partitions, "keys"):
        partitions = [Labeling(f"Draw {i}", labels, partitions.keys) for i, labels in enumerate(partitions.labels)]
    if is_frame(partitions) and (frame := to_pandas(partitions)) is not partitions:
        partitions = {name: column.array for name, column in pd.DataFrame(frame).items()}  # no keys: match by index
    if isinstance(partitions, Mapping) or hasattr(partitions, "iloc"):
        named = list(partitions.items())
    elif isinstance(partitions, Iterable) and not isinstance(partitions, str) and not hasattr(partitions, "membership"):
        named = list(enumerate(partitions))
    else:
        raise InputError(f"partitions must be a list of partitions or a DataFrame, not {type(partitions).__name__}.")
    if not named:
        raise InputError("There are no partitions to combine. Pass at least one.")
    if np.isscalar(named[0][1]):
        raise InputError("partitions holds single labels, not partitions. Pass a list of them, as in [first, second].")
    return [name for name, _ in named], [read_labeling(partition, f"Partition {name!r}") for name, partition in named]


def _validate_weights(weights: Any, names: list[Any]) -> list[float]:
    if weights is None:
        return [1.0] * len(names)
    if hasattr(weights, "items") and set(by_name := dict(weights.items())) == set(names):
        weights = [by_name[name] for name in names]
    elif hasattr(weights, "items") and (isinstance(weights, Mapping) or isinstance(names[0], str)):
        raise InputError(
            f"weights is matched by name, so it needs exactly the names {validation.format_values(names)}."
        )
    if not np.iterable(weights) or len(weight_list := list(weights)) != len(names):
        raise InputError(f"weights must be a list of {len(names)} numbers, one for each partition, not {weights!r}.")
    values = [validation.validate_float(f"weights[{index}]", weight) for index, weight in enumerate(weight_list)]
    if not any(values):
        raise InputError("All weights are 0. At least one partition needs a weight above 0.")
    return values
