"""The values that distinguish each cluster, over all columns of an attribute table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from graphclust.core.typing import FloatArray, IntArray
from graphclust.description.encoding import Indicators, Numbers
from graphclust.description.enrichment import find_enriched_values, select_discoveries
from graphclust.description.neighbors import SharedNeighbors, find_shared_neighbors
from graphclust.description.ranges import find_enriched_ranges, format_range

FALSE_DISCOVERY_RATE = 0.01  # also the probability that random clusters get any finding
FINDING_COLUMNS = ["cluster", "column", "value", "kind", "effect_size", "coverage", "baseline", "count", "p_value"]

type EncodedColumn = tuple[Any, Indicators | Numbers]


def compute_findings(
    labels: IntArray, columns: list[EncodedColumn], shared_neighbors: SharedNeighbors | None, max_findings: int
) -> tuple[pd.DataFrame, FloatArray]:
    """Find the significant values of each cluster.

    Each column is tested at an equal share of ``FALSE_DISCOVERY_RATE``, so that strong columns admit no noise from
    the others.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
    columns : list of (name, encoding)
    shared_neighbors : SharedNeighbors or None
    max_findings : int
        The largest number of findings for one cluster.

    Returns
    -------
    findings : DataFrame
        ``FINDING_COLUMNS``, by cluster and descending effect size.
    typicality : ndarray of shape (n_nodes,)
        The total effect size of those findings of its cluster that a node has.
    """
    sources = list(_test_columns(labels, columns, shared_neighbors))
    tables = [
        table.sort_values("effect_size", ascending=False, kind="stable")
        .groupby("cluster")
        .head(1 if isinstance(encoding, Numbers) else max_findings)
        .assign(source=index)
        for index, (table, encoding) in enumerate(sources)
        if len(table)
    ]
    typicality = np.zeros(len(labels))
    if not tables:
        dtypes = [np.int64, object, object, object, float, float, float, np.int64, float]
        return pd.DataFrame(columns=FINDING_COLUMNS).astype(dict(zip(FINDING_COLUMNS, dtypes, strict=True))), typicality
    findings = pd.concat(tables).sort_values(["cluster", "effect_size"], ascending=[True, False], kind="stable")
    findings = findings.groupby("cluster").head(max_findings).reset_index(drop=True)
    values, kinds = np.empty((2, len(findings)), object)
    for index, table in findings.groupby("source"):
        encoding = sources[index][1]
        if isinstance(encoding, Numbers):
            bounds = zip(table["low"].tolist(), table["high"].tolist(), strict=True)
            values[table.index], kinds[table.index] = [format_range(*pair, encoding.unit) for pair in bounds], "range"
            own = table.set_index("cluster")[["low", "high", "effect_size"]].reindex(labels)
            is_inside = (own["low"] <= encoding.values) & (encoding.values <= own["high"])
            typicality += np.where(is_inside, own["effect_size"], 0)
        else:
            value_indices = table["value_index"].to_numpy(np.int64)
            values[table.index], kinds[table.index] = encoding.values[value_indices], encoding.kind
            shape = (labels.max() + 1, len(encoding.values))
            effects = sparse.csr_array((table["effect_size"], (table["cluster"], value_indices)), shape=shape)
            typicality += effects[labels].multiply(encoding.matrix).sum(axis=1)
    findings = findings.assign(value=pd.Series(values, dtype=object), kind=kinds)
    return findings[FINDING_COLUMNS].astype({"cluster": np.int64}), typicality


def _test_columns(
    labels: IntArray, columns: list[EncodedColumn], shared_neighbors: SharedNeighbors | None
) -> Iterator[tuple[pd.DataFrame, Indicators | Numbers]]:
    """Yield each source's significant rows, with their ``column``, and its encoding."""
    if shared_neighbors is not None:
        table = find_shared_neighbors(labels, shared_neighbors)
        names, values = (pd.Series(list(part), dtype=object).to_numpy() for part in shared_neighbors[1:])
        encoding = Indicators("neighbor", sparse.csr_array(shared_neighbors.incidence != 0), values)
        yield table.assign(column=names[table["value_index"]]), encoding
    tested = [
        (name, encoding, find_enriched_ranges(labels, encoding))
        if isinstance(encoding, Numbers)
        else (name, encoding, find_enriched_values(labels, encoding.matrix))
        for name, encoding in columns
    ]
    alpha = FALSE_DISCOVERY_RATE / max(sum(candidates.n_tests > 0 for *_, candidates in tested), 1)
    for name, column_encoding, candidates in tested:
        table = select_discoveries(candidates, alpha)
        yield table.assign(column=pd.Series([name] * len(table), table.index, object)), column_encoding
