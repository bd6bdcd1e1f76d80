"""Build the JSON model that the page's scripts render."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import FloatArray, IntArray
from graphclust.description.api import ClusterDescriber
from graphclust.description.encoding import is_embedding
from graphclust.description.neighbors import SharedNeighbors
from graphclust.graph.adjacency import Graph
from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result
from graphclust.registry import METHODS
from graphclust.report import sections
from graphclust.report.discs import pack_discs
from graphclust.report.figures import PALETTE, STRAY_COLOR
from graphclust.report.layout import Layout, compute_layout
from graphclust.report.links import (
    WeightedPairs,
    compute_cluster_links,
    find_alternatives,
    find_partners,
    get_node_links,
)
from graphclust.report.sampling import (
    STRAY_LABEL,
    get_first_per_group,
    get_least_confident,
    get_node_names,
    sample_nodes,
)
from graphclust.report.scores import compute_scores

type Titles = Mapping[int | tuple[int, int], str]

_LOW_CONFIDENCE_PERCENT = 70  # below this, another cluster is a serious alternative
_MAX_LINKS_PER_CLUSTER = 50
_MAX_NODE_COLUMNS = 8
_N_REQUIRED_UNCERTAIN_NODES = 1000  # a page that holds only a sample of the nodes always has these
_CLUSTER_SCORES = ("Silhouette", "Conductance")


class ModelBuilder:
    """Builds the model of one result. Its node arrays hold the nodes ``indices``, and refer to them by rank.

    Parameters
    ----------
    result : Result
    max_nodes : int
        A larger result is sampled. Sizes, links and descriptions still come from all nodes.
    attributes, shared_neighbors, titles
        As for ``write_report``.
    """

    def __init__(
        self,
        result: Result,
        max_nodes: int,
        attributes: Any = None,
        shared_neighbors: SharedNeighbors | None = None,
        titles: Titles | None = None,
    ) -> None:
        method = METHODS.get(result.method)
        self.result, self.shared_neighbors, self.titles = result, shared_neighbors, titles or {}
        self.noun, self.plural_noun = (
            (method.cluster_noun, method.plural_cluster_noun) if method else ("cluster", "clusters")
        )
        self.is_balanced = bool(method and method.is_balanced and "by_group" in result.details)
        self.describer = ClusterDescriber(result, attributes)
        self.links = get_node_links(result)
        self.scores = {} if self.is_balanced else compute_scores(result)
        self.layout = compute_layout(result, self.links, self._get_axis_columns())
        self.review = sections.select_review_indices(result) if hasattr(result, "select_review_pairs") else None
        required = np.r_[
            get_least_confident(result, _N_REQUIRED_UNCERTAIN_NODES), self.review[1].ravel() if self.review else []
        ]
        self.indices = np.union1d(sample_nodes(result.labels, max_nodes), required.astype(np.int64))
        self.ranks = np.full(len(result.labels), -1)
        self.ranks[self.indices] = np.arange(len(self.indices))

    def build_model(self) -> dict[str, Any]:
        """Return the model, as plain JSON values."""
        result = self.result
        sources, main_level = _list_levels(result)
        levels: list[dict[str, Any]] = []
        parent_labels = None
        for index, source in enumerate(sources):
            labels = np.where(result.strays, STRAY_LABEL, result.labels if source is None else result.levels[source])  # type: ignore[index]
            levels.append(self._build_level(index, source, labels, parent_labels))
            parent_labels = labels
        columns = self._select_columns(levels[main_level]["clusters"]).iloc[self.indices, :_MAX_NODE_COLUMNS]
        return {
            "noun": self.noun,
            "palette": PALETTE,
            "strayColor": STRAY_COLOR,
            "summary": self._build_summary(),
            "nodes": self._build_nodes() | {"columns": sections.format_columns(columns)},
            "levels": levels,
            "mainLevel": main_level,
            "hasLinks": len(self.links.pairs.source) > 0,
            "linkMeasure": self.links.total_name,
            "layout": self.layout and self._encode_layout(self.layout),
            "scores": sections.build_score_rows(result, self.scores),
            "charts": sections.build_charts(result, is_balanced=self.is_balanced),
            "groups": sections.build_group_table(result) if self.is_balanced else None,
            "review": self._build_review(),
        }

    def _select_columns(self, clusters: list[dict[str, Any]]) -> pd.DataFrame:
        """Return the attributes to embed: only those that explain a cluster, so that the page discloses no others."""
        attributes = self.describer.attributes
        if self.review:  # a reviewer compares whole records
            return attributes.loc[:, [not is_embedding(column) for _, column in attributes.items()]]
        names = [finding["column"] for cluster in clusters for finding in cluster["findings"]]
        names += [name.partition(" = ")[0] for name in self.result.details["features"]] if self.is_balanced else []
        return attributes.loc[:, attributes.columns.map(str).isin(names)]

    def _get_axis_columns(self) -> pd.DataFrame | None:
        """Return the first two complete numeric columns that were balanced, since the data may be an encoding."""
        if not self.is_balanced:
            return None
        numeric = self.describer.attributes.select_dtypes("number").dropna(axis=1)
        balanced = numeric.loc[:, numeric.columns.map(str).isin(self.result.details["features"])]
        return balanced.iloc[:, :2] if balanced.shape[1] else None

    def _build_summary(self) -> dict[str, Any]:
        result = self.result
        summary: dict[str, Any] = {"nNodes": len(result.labels), "nStrays": int(result.strays.sum())}
        summary["nEdges"] = result.data.n_edges if isinstance(result.data, Graph) else None
        if result.confidence is not None:
            percents = _convert_to_percents(result.confidence[~result.strays])
            summary["meanConfidence"] = float(result.confidence.mean())
            summary["lowConfidencePercent"] = _LOW_CONFIDENCE_PERCENT
            summary["nLowConfidence"] = int((percents < _LOW_CONFIDENCE_PERCENT).sum())
        return summary

    def _build_nodes(self) -> dict[str, Any]:
        result, indices = self.result, self.indices
        names, keys = get_node_names(result, indices), [str(result.keys.as_list[index]) for index in indices.tolist()]
        partners = find_partners(result, self.links)
        cluster_links = compute_cluster_links(np.where(result.strays, STRAY_LABEL, result.labels), self.links)
        alternatives = find_alternatives(result, partners, cluster_links)
        partner_measures = {"calibrated": "Probability together", "share": "Share of runs together"}
        has_memberships = isinstance(result.coclustering, Memberships)
        return {
            "names": names,
            "keys": None if keys == names else keys,
            "percents": None
            if result.confidence is None
            else _convert_to_percents(result.confidence[indices]).tolist(),
            "partners": self._encode_rows(partners._replace(target=self.ranks[partners.target])),
            "partnerMeasure": partner_measures.get(result.probability_kind or "", self.links.value_name),
            "alternatives": self._encode_rows(alternatives),
            "alternativeMeasure": "that the node belongs to it" if has_memberships else "of joining its closest member",
        }

    def _encode_rows(self, pairs: WeightedPairs) -> dict[str, list[Any]]:
        """Encode pairs that are sorted by source node as row lengths, targets and values."""
        pairs = pairs.select(np.flatnonzero((self.ranks[pairs.source] >= 0) & (pairs.target >= 0)))
        lengths = np.bincount(self.ranks[pairs.source], minlength=len(self.indices))
        values = pairs.values.round(2).tolist() if self.result.probability_kind else _round_significant(pairs.values)
        return {"lengths": lengths.tolist(), "targets": pairs.target.tolist(), "values": values}

    def _build_level(
        self, index: int, source: int | None, labels: IntArray, parents: IntArray | None
    ) -> dict[str, Any]:
        """Describe one partition: ``result.levels[source]``, or ``result.labels`` if ``source`` is None."""
        result = self.result
        titles = {key[1]: title for key, title in self.titles.items() if isinstance(key, tuple) and key[0] == index}
        if source is None:
            if self.is_balanced:
                names = getattr(result, "group_names", {})
                titles |= {label: names.get(label, f"Group {label}") for label in np.unique(labels).tolist()}
            titles |= {key: title for key, title in self.titles.items() if not isinstance(key, tuple)}
        description = self.describer.describe_level(
            level=source, shared_neighbors=self.shared_neighbors, titles=titles, noun=self.noun
        )
        links = compute_cluster_links(labels, self.links)
        n_links = np.bincount(links.source, minlength=int(labels.max()) + 1)
        kept = links.select(get_first_per_group(links.source, np.arange(len(links.source)), _MAX_LINKS_PER_CLUSTER))
        indptr = np.r_[0, np.cumsum(n_links.clip(max=_MAX_LINKS_PER_CLUSTER))].tolist()
        link_rows = list(zip(kept.target.tolist(), _round_significant(kept.values), strict=True))
        measures = self._compute_cluster_measures() if source is None else {}
        clusters = []
        for summary in description.summaries:
            label = summary["cluster"]
            typical, central = description.typical_indices[label], description.central_indices[label]
            clusters.append(
                {
                    "label": label,
                    "size": summary["size"],
                    "title": summary["title"],
                    "parent": None if parents is None else int(parents[central[0]]),
                    "findings": list(map(_encode_finding, summary["findings"])),
                    "typical": [rank for rank in self.ranks[typical].tolist() if rank >= 0],
                    "central": [rank for rank in self.ranks[central].tolist() if rank >= 0],
                    "links": link_rows[indptr[label] : indptr[label + 1]],
                    "nLinks": int(n_links[label]),
                    "measures": [values.get(label) for values in measures.values()],
                }
            )
        level = {"labels": labels[self.indices].tolist(), "clusters": clusters, "measureNames": list(measures)}
        if self.layout is None:
            discs = pack_discs(labels, links)
            level["discs"] = [discs.labels.tolist(), *discs.centers.round(2).T.tolist()]
        return level

    def _compute_cluster_measures(self) -> dict[str, dict[int, float]]:
        result = self.result
        measures = {name: self.scores[name].per_cluster for name in _CLUSTER_SCORES if name in self.scores}  # type: ignore[attr-defined]
        if result.confidence is not None:
            measures = {"Mean confidence": pd.Series(result.confidence).groupby(result.labels).mean()} | measures
        return {name: values[np.isfinite(values)].round(4).to_dict() for name, values in measures.items()}

    def _encode_layout(self, layout: Layout) -> dict[str, Any]:
        coordinates = layout.coordinates[self.indices]
        origin = coordinates.min(axis=0)
        x, y = (_round_significant(values, 6) for values in (coordinates - origin).T)
        edges = self.ranks[layout.edges]
        return {
            "x": x,
            "y": y,
            "origin": origin.tolist(),
            "edges": edges[(edges >= 0).all(axis=1)].tolist(),
            "caption": layout.caption,
            "axisTitles": layout.axis_titles,
            "isToScale": layout.is_to_scale,
        }

    def _build_review(self) -> dict[str, Any] | None:
        if self.review is None:
            return None
        queue, pairs = self.review
        return {
            "pairs": self.ranks[pairs].tolist(),
            "probabilities": queue["probability"].tolist(),
            "columns": sections.format_columns(self._select_columns([]).iloc[pairs.ravel()]),
        }


def _list_levels(result: Result) -> tuple[list[int | None], int]:
    """Return the indices of ``result.levels`` with None in place of the level of ``result.labels``, and its index."""
    levels = [] if result.levels is None else list(result.levels)
    sources: list[int | None] = list(range(len(levels)))
    is_real = ~result.strays
    # By size, since a run of an earlier release may have renumbered its labels but not its levels.
    counts = [len(np.unique(level[is_real])) for level in levels]
    equal = [index for index, level in enumerate(levels) if np.array_equal(level[is_real], result.labels[is_real])]
    main_level = equal[-1] if equal else sum(count < result.n_clusters for count in counts)
    sources[main_level : main_level + (counts[main_level:][:1] == [result.n_clusters])] = [None]
    return sources, main_level


def _encode_finding(finding: Mapping[str, Any]) -> dict[str, Any]:
    shares = {name: round(finding[name], 4) for name in ("coverage", "baseline")}
    return {"column": str(finding["column"]), "value": str(finding["value"]), "kind": finding["kind"]} | shares


def _convert_to_percents(confidence: FloatArray) -> IntArray:
    return np.rint(100 * confidence).astype(int)


def _round_significant(values: FloatArray, n_digits: int = 5) -> list[float]:
    """Shorten the JSON text of ``values``. Whole numbers below a billion stay exact."""
    return [
        int(value) if value % 1 == 0 and abs(value) < 1e9 else float(f"{value:.{n_digits}g}")
        for value in values.tolist()
    ]
