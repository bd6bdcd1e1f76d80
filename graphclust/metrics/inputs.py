"""Validated inputs and the result type of the internal scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsFloat, Unpack

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.conversion import Data, DataOptions, convert_data
from graphclust.graph.grouping import LabelGroups, group_by_label
from graphclust.graph.subset import select_nodes
from graphclust.partition.alignment import align_codes, mask_labeled
from graphclust.partition.label_encoding import read_labeling


class ScoreOptions(DataOptions, total=False):
    """The keywords that every internal score accepts."""

    noise: Any  # items with this label are excluded, with their edges
    skip_missing: bool  # excludes items without a label, which are otherwise an error


@dataclass(frozen=True, eq=False)
class ClusteredData:
    """The scored items and their clusters. No cluster is empty."""

    data: Data
    codes: IntArray  # (n_items,) int64 from 0 to n_clusters - 1
    names: Array  # (n_clusters,) the label of each code

    @cached_property
    def sizes(self) -> IntArray:
        return np.bincount(self.codes)

    @cached_property
    def groups(self) -> LabelGroups:
        """The item indices grouped by cluster."""
        return group_by_label(self.codes, len(self.names))

    def sum_by_cluster(self, values: FloatArray) -> FloatArray:
        """Return the sum (n_clusters,) of ``values`` (n_items,) in each cluster."""
        return np.bincount(self.codes, values, len(self.names)).astype(float, copy=False)

    def reduce_by_cluster(self, reduction: np.ufunc, values: FloatArray) -> FloatArray:
        """Return the ``np.minimum`` or ``np.maximum`` (n_clusters,) of ``values`` (n_items,) in each cluster."""
        result = np.empty(len(self.names))
        result[self.codes] = values
        reduction.at(result, self.codes, values)
        return result

    def require_two_clusters(self) -> None:
        if len(self.names) < 2:
            raise NotApplicableError("This score needs at least two clusters, and the labels have one.")


class NotApplicableError(InputError):
    """A score is not defined for this kind of data or partition."""


class Score(float):
    """The overall score as a float, with its per-cluster values and standard errors as attributes.

    Examples
    --------
    >>> from graphclust.metrics import intra_distance
    >>> score = intra_distance([0, 1, 10, 13], ["a", "a", "b", "b"])
    >>> score, score.per_cluster.to_dict(), score.error
    (2.0, {'a': 1.0, 'b': 3.0}, 0.0)
    """

    def __new__(cls, value: SupportsFloat, *_: Any) -> Score:
        return super().__new__(cls, value)

    def __init__(
        self,
        value: SupportsFloat,
        names: Array,
        values: FloatArray,
        error: float = 0.0,
        errors: FloatArray | None = None,
    ) -> None:
        self._names, self._values, self._error = names, values, float(error)
        self._errors = np.zeros(len(values)) if errors is None else errors

    @property
    def per_cluster(self) -> pd.Series:
        """The score of each cluster, indexed by its label."""
        return _build_cluster_series(self._names, self._values)

    @property
    def error(self) -> float:
        """The standard error of a sampled estimate. It is 0 for an exact score."""
        return self._error

    @property
    def per_cluster_error(self) -> pd.Series:
        """The standard error for each cluster, or NaN if too few of its members were sampled."""
        return _build_cluster_series(self._names, self._errors)


def _build_cluster_series(names: Array, values: FloatArray) -> pd.Series:
    """Return a copy of ``values`` (n_clusters,), indexed by cluster label."""
    return pd.Series(values, pd.Index(names, name="cluster", tupleize_cols=False), copy=True)


def read_clustered_data(data: Any, labels: Any, **options: Unpack[ScoreOptions]) -> ClusteredData:
    """Align ``labels`` with the keys of ``data``, and exclude noise and unlabeled items."""
    data_options: Any = {
        validation.validate_choice("option", name, ScoreOptions.__annotations__): value
        for name, value in options.items()
    }
    noise, skip_missing = data_options.pop("noise", None), data_options.pop("skip_missing", False)
    data, labeling = convert_data(data, **data_options), read_labeling(labels, "labels")
    codes = align_codes(labeling, data.keys)
    is_scored = mask_labeled(codes, "labels", data.keys, skip_missing) & ~labeling.mask_label(codes, noise)
    if is_scored.all():
        return ClusteredData(data, codes.astype(np.int64), labeling.names)
    if not is_scored.any():
        raise NotApplicableError("Every item is noise or has no label, so there is no cluster to score.")
    used_codes, codes = np.unique(codes[is_scored], return_inverse=True)
    return ClusteredData(select_nodes(data, np.flatnonzero(is_scored)), codes, labeling.names[used_codes])
