"""Encode any accepted form of a partition as integer codes. Labels are compared only for equality."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.core.typing import Array, BoolArray, IntArray
from graphclust.graph.conversion import get_node_keys
from graphclust.graph.frames import is_frame, is_instance, to_pandas
from graphclust.graph.keys import Keys
from graphclust.partition.result import Result

MISSING = -1
_ACCEPTED_FORMS = (
    "a vector of labels, a Series, a dict from node to label, a list of sets, an igraph clustering or a result"
)


@dataclass(frozen=True, eq=False)
class Labeling:
    """A partition whose labels are encoded on first use.

    Attributes
    ----------
    name : str
        The argument's name in error messages.
    values : list or array
        The labels as given.
    keys : Keys or None
        None for a plain vector, which is matched by index.
    ordered : bool
        False for a dict or sets, whose iteration order does not define indices.
    """

    name: str
    values: Any
    keys: Keys | None = None
    ordered: bool = True

    def __post_init__(self) -> None:
        if len(shape := getattr(self.values, "shape", (0,))) != 1:
            raise InputError(f"{self.name} must hold one label for each item, but it has the shape {shape}.")
        if not len(self):
            raise InputError(f"{self.name} is empty. It needs one label for each item.")

    def __len__(self) -> int:
        return len(self.values)

    @property
    def codes(self) -> IntArray:
        """The code (n_items,) of each item in the smallest sufficient dtype, or ``MISSING``."""
        return self._encoding[0]

    @property
    def names(self) -> Array:
        """The label (n_labels,) of each code, sorted if the labels are comparable."""
        return self._encoding[1]

    def mask_label(self, codes: IntArray, label: Any) -> BoolArray:
        """Return the mask of the ``codes`` that encode ``label``, which is all False for ``label=None``.

        If no label is equal, labels are compared as strings, because a command line cannot distinguish -1 from "-1".
        """
        names = [] if label is None else self.names.tolist()
        equal = [code for code, value in enumerate(names) if value == label]
        return np.isin(
            codes, equal or [code for code, value in enumerate(names) if _format_label(value) == _format_label(label)]
        )

    def split_noise(self, codes: IntArray, noise: Any) -> IntArray:
        """Return ``codes`` with a new, unique code for each item whose label is ``noise``."""
        if noise is None:
            return codes
        is_noise = self.mask_label(codes, noise)
        return np.where(is_noise, is_noise.cumsum() + (len(self.names) - 1), codes)

    @cached_property
    def _encoding(self) -> tuple[IntArray, Array]:
        vector = _to_array(self.values)
        if isinstance(vector, np.ndarray) and vector.dtype.kind in "iu":
            low, high = int(vector.min()), int(vector.max())
            if high - low <= 2 * len(vector) and high < 2**63:
                return _encode_dense_integers(vector.astype(np.int64, copy=False), low)
        try:
            return _factorize_sorted(vector)
        except TypeError as error:
            raise InputError(
                f"{self.name} must be {_ACCEPTED_FORMS}. A label must be a number or a string ({error})."
            ) from error


def read_labeling(partition: Any, name: str) -> Labeling:
    """Read a partition in any accepted form.

    Parameters
    ----------
    partition : array-like, Series, dict, list of sets, igraph.Clustering or Result
        None and NaN are missing labels.
    name : str
        The argument's name in error messages.

    Returns
    -------
    labeling : Labeling

    Raises
    ------
    InputError
        If ``partition`` is empty, has overlapping sets or is of another type.

    Examples
    --------
    >>> read_labeling(["b", None, "a", "b"], "labels").codes.tolist()
    [1, -1, 0, 1]
    """
    if is_frame(partition) and not is_instance(partition, "pandas", "DataFrame", "Series"):
        table = pd.DataFrame(to_pandas(partition))  # it has no keys, so it is matched by row index
        partition = table.iloc[:, 0].array if table.shape[1] == 1 else table
    if isinstance(partition, Labeling):
        return partition
    if isinstance(partition, Result):
        return Labeling(name, partition.labels, partition.keys)
    if is_instance(partition, "igraph", "Clustering"):
        is_named = hasattr(partition, "graph") and "name" in partition.graph.vs.attributes()
        return Labeling(name, partition.membership, get_node_keys(partition.graph) if is_named else None)
    if is_instance(partition, "pandas", "DataFrame"):
        if partition.shape[1] != 1:
            raise InputError(f"{name} is a table of {partition.shape[1]} columns. Pass the one that holds the labels.")
        partition = partition.iloc[:, 0]
    if is_instance(partition, "pandas", "Series"):
        index = partition.index
        keys = Keys(range(index.start, index.stop, index.step) if isinstance(index, pd.RangeIndex) else index)
        return Labeling(name, partition.to_numpy() if isinstance(partition.dtype, np.dtype) else partition.array, keys)
    if isinstance(partition, Mapping):
        return Labeling(name, list(partition.values()), Keys(list(partition)), ordered=False)
    if isinstance(partition, str | bytes | Set) or not isinstance(partition, Iterable):
        raise InputError(f"{name} must be {_ACCEPTED_FORMS}, not {type(partition).__name__}.")
    values = partition if hasattr(partition, "__array__") else list(partition)
    if isinstance(values, list) and values and all(isinstance(group, Set) for group in values):
        return _read_sets(values, name)
    return Labeling(name, values)


def _find_code_dtype(n_codes: int) -> np.dtype[Any]:
    """Return the smallest signed integer dtype that holds ``n_codes`` codes and ``MISSING``."""
    return np.min_scalar_type(-max(n_codes, 1))


def _format_label(label: Any) -> str:
    return str(label).removesuffix(".0")


def _read_sets(groups: list[Any], name: str) -> Labeling:
    label_by_node: dict[Any, int] = {}
    for label, group in enumerate(groups):
        for node in group:
            if label_by_node.setdefault(node, label) != label:
                raise InputError(f"In {name}, node {node!r} is in two sets. The clusters must not overlap.")
    # The iteration order of a set of strings differs between processes, and the node order breaks ties.
    nodes = sorted(label_by_node, key=None if set(map(type, label_by_node)) == {int} else repr)
    return read_labeling({node: label_by_node[node] for node in nodes}, name)


def _to_array(values: Any) -> Any:
    """Convert to an array without conflating distinct labels, such as 1 and "1" or 2**60 and 2**60 + 1."""
    if np.ma.isMaskedArray(values):
        values = values.tolist()
    if not isinstance(values, list):
        return values if hasattr(values, "factorize") else np.asarray(values)
    if set(map(type, values)) == {int} and -(2**63) <= min(values) <= max(values) < 2**63:
        return np.array(values, np.int64)
    return np.fromiter(values, object, len(values))


def _encode_dense_integers(values: IntArray, low: int) -> tuple[IntArray, Array]:
    """Return the codes and labels of integers in a narrow range by counting, without sorting or hashing."""
    shifted = values - low if low else values
    is_used = np.bincount(shifted) > 0
    names = np.flatnonzero(is_used)
    code_dtype = _find_code_dtype(len(names))
    codes = shifted.astype(code_dtype) if is_used.all() else (is_used.cumsum() - 1).astype(code_dtype)[shifted]
    return codes, names + low


def _factorize_sorted(vector: Any) -> tuple[IntArray, Array]:
    codes, uniques = pd.factorize(vector)
    names = np.asarray(uniques)
    try:
        order = np.argsort(names, kind="stable")
    except TypeError, ValueError:  # labels of mixed types stay in order of appearance
        order = np.arange(len(names))
    rank = np.full(len(names) + 1, MISSING, _find_code_dtype(len(names)))
    rank[order] = np.arange(len(names))
    return rank[codes], names[order]
