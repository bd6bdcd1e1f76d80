"""Describe the clusters of a result, at any level of its hierarchy."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import Array, IntArray
from graphclust.description.attributes import align_attributes
from graphclust.description.centrality import compute_centrality
from graphclust.description.encoding import encode_column
from graphclust.description.findings import EncodedColumn, compute_findings
from graphclust.description.neighbors import SharedNeighbors
from graphclust.description.ranking import CONFIDENCE_DIGITS, select_top_members
from graphclust.description.titles import build_description, build_title
from graphclust.graph.points import Points
from graphclust.runtime.garbage_collection import suspend_garbage_collection

_N_REPRESENTATIVES = 3
_MAX_FEATURES = 50  # more columns than this are an embedding, whose coordinates describe nothing

type TitleFunction = Callable[[dict[str, Any]], str | None]


class DescriptionOptions(TypedDict, total=False):
    """The keywords of ``Result.describe_clusters`` and ``Result.summarize_clusters``."""

    level: int | None
    shared_neighbors: SharedNeighbors | None
    titles: Mapping[int, str] | None
    title_function: TitleFunction | None
    max_findings: int


class Description(NamedTuple):
    """The description of one partition.

    Attributes
    ----------
    findings : DataFrame
        One row for each finding.
    summaries : list of dict
        One for each cluster, in order of label.
    typical_indices, central_indices : dict
        The node indices of each cluster's representative members, by label.
    """

    findings: Any
    summaries: list[dict[str, Any]]
    typical_indices: dict[int, list[int]]
    central_indices: dict[int, list[int]]


class ClusterDescriber:
    """Describes the partitions of one result, and encodes the attributes once for all of its levels.

    Parameters
    ----------
    result : Result
        This package is below ``Result``, and only reads its arrays, keys and data.
    attributes : data frame, optional
        As for ``align_attributes``. The default also has the named columns of points.
    """

    def __init__(self, result: Any, attributes: Any = None) -> None:
        self.result = result
        self.attributes = align_attributes(attributes, result.keys)
        data = result.data
        has_named_features = isinstance(data, Points) and data.columns and len(data.columns) <= _MAX_FEATURES
        if attributes is None and has_named_features and not data.is_sparse and data.offset is None:
            features = pd.DataFrame(data.values, columns=list(data.columns))
            self.attributes = features.drop(columns=self.attributes.columns, errors="ignore").join(self.attributes)

    @cached_property
    def _encoded_columns(self) -> list[EncodedColumn]:
        return [
            (name, encoding) for name, column in self.attributes.items() for encoding in encode_column(name, column)
        ]

    def describe_level(
        self,
        *,
        level: int | None = None,
        shared_neighbors: SharedNeighbors | None = None,
        titles: Mapping[int, str] | None = None,
        title_function: TitleFunction | None = None,
        max_findings: int = 10,
        noun: str = "cluster",
    ) -> Description:
        """Describe one level. ``noun`` starts a default title, and the rest is as for ``Result.describe_clusters``."""
        result, labels = self.result, self._get_labels(level)
        max_findings = validation.validate_integer("max_findings", max_findings, 1)
        if not isinstance(titles, Mapping | None) or not all(isinstance(text, str) for text in (titles or {}).values()):
            raise InputError(f"titles={titles!r:.60} must map clusters to text. Pass a function as title_function.")
        findings, typicality = compute_findings(labels, self._encoded_columns, shared_neighbors, max_findings)
        centrality = compute_centrality(result.data, labels)
        confidence = [] if result.confidence is None else [result.confidence.round(CONFIDENCE_DIGITS)]
        sizes = np.bincount(labels[~result.strays])
        findings = findings[findings["cluster"].isin(np.flatnonzero(sizes))].reset_index(drop=True)
        keys, captions = result.keys.as_list, result.details.get("captions")

        def summarize_cluster(cluster: int, size: int) -> dict[str, Any]:
            names = [(captions and captions[i]) or keys[i] for i in central[cluster]]
            names = [name for name in names if isinstance(name, str) and name.strip()]
            return {
                "cluster": cluster,
                "size": size,
                "title": build_title(records[cluster], names, size, f"{noun.capitalize()} {cluster}"),
                "description": build_description(records[cluster]),
                "typical_members": [keys[index] for index in typical[cluster]],
                "central_members": [keys[index] for index in central[cluster]],
                "findings": records[cluster],
            }

        with suspend_garbage_collection():
            typical = _get_first_members(labels, typicality.round(9), *confidence, centrality)
            central = _get_first_members(labels, centrality, *confidence)
            records = _group_findings(findings)
            summaries = [summarize_cluster(cluster, size) for cluster, size in enumerate(sizes.tolist()) if size]
        for summary in summaries if titles or title_function else ():
            cluster = summary["cluster"]
            title = (titles or {}).get(cluster) or (title_function and title_function(dict(summary)))
            if not isinstance(title, str | None):
                raise InputError(f"title_function returned {title!r:.60} for cluster={cluster}. Return text or None.")
            summary["title"] = title or summary["title"]
        title_by_cluster = {summary["cluster"]: summary["title"] for summary in summaries}
        return Description(
            findings.assign(title=findings["cluster"].map(title_by_cluster)), summaries, typical, central
        )

    def _get_labels(self, level: int | None) -> IntArray:
        if level is None:
            return self.result.labels
        levels = [self.result.labels] if self.result.levels is None else self.result.levels
        return levels[validation.validate_integer("level", level, -len(levels), len(levels) - 1)]


def describe_clusters(result: Any, attributes: Any = None, **options: Unpack[DescriptionOptions]) -> pd.DataFrame:
    """Return the findings of ``result``. See ``Result.describe_clusters``."""
    return ClusterDescriber(result, attributes).describe_level(**options).findings


def summarize_clusters(result: Any, attributes: Any = None, **options: Unpack[DescriptionOptions]) -> pd.DataFrame:
    """Return one row for each cluster of ``result``. See ``Result.summarize_clusters``."""
    columns = ["cluster", "size", "title", "description", "typical_members", "central_members", "findings"]
    return pd.DataFrame(ClusterDescriber(result, attributes).describe_level(**options).summaries, columns=columns)


def _get_first_members(labels: IntArray, *scores: Array) -> dict[int, list[int]]:
    """Return each cluster's few node indices with the highest ``scores``, of which the first is primary."""
    members, sizes = select_top_members(labels, scores, _N_REPRESENTATIVES), np.bincount(labels)
    clusters = np.flatnonzero(sizes)
    rows = zip(clusters.tolist(), members[clusters].tolist(), sizes[clusters].tolist(), strict=True)
    return {cluster: indices[:size] for cluster, indices, size in rows}


def _group_findings(findings: pd.DataFrame) -> defaultdict[int, list[dict[str, Any]]]:
    """Return the rows of ``findings`` by cluster, with each value as an integer or as text."""
    columns = findings.to_dict("list")
    columns["value"] = [value if isinstance(value, int) else str(value) for value in columns["value"]]
    records = defaultdict(list)
    for cluster, *values in zip(columns.pop("cluster"), *columns.values(), strict=True):
        records[cluster].append(dict(zip(columns, values, strict=True)))
    return records
