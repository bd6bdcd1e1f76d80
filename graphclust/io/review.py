"""The review cycle of entity resolution: files of record pairs, of decisions, and the review queue."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from graphclust.core.errors import InputError
from graphclust.io.dataset import Dataset
from graphclust.io.edge_lists import find_endpoint_columns, name_edge_columns
from graphclust.io.export import convert_frame
from graphclust.io.formats import read_table
from graphclust.io.graph_tables import join_tables
from graphclust.io.read_options import ColumnRoles, ReadOptions
from graphclust.io.table import Table

_DECISION = "decision"


def read_pairs(path: Path, dataset: Dataset) -> list[tuple[Any, Any]]:
    """Return the pairs of node keys in a table with the columns source and target."""
    return _match_pairs(name_edge_columns(read_table(path, ReadOptions()), ColumnRoles()), dataset)


def read_decisions(paths: Iterable[Path], dataset: Dataset) -> pd.DataFrame:
    """Return the rows of all tables with the columns source, target and decision, such as completed review queues."""
    rows = []
    for path in paths:
        table = read_table(path, ReadOptions(), [_DECISION])
        decisions = table.get_cells(table.find_column(_DECISION)).to_pylist()
        rows += [(*pair, decision) for pair, decision in zip(_match_pairs(table, dataset), decisions, strict=True)]
    return pd.DataFrame(rows, columns=["source", "target", _DECISION])


def _match_pairs(table: Table, dataset: Dataset) -> list[tuple[Any, Any]]:
    keys, id_column = dataset.index.tolist(), dataset.id_column or "row"
    nodes = Table.from_values(dataset.nodes.title, {id_column: keys}, len(keys))
    endpoints = join_tables(table, find_endpoint_columns(table, ColumnRoles()), nodes, id_column).endpoints
    return [(keys[source], keys[target]) for source, target in endpoints.T]


def build_review_queue(pairs: pd.DataFrame, records: pd.DataFrame) -> pa.Table:
    """Return the result of ``select_review_pairs`` with an empty decision column and both records side by side.

    ``records`` is indexed by key.
    """
    queue = pairs.reset_index(drop=True)
    queue.insert(2, _DECISION, "")
    for name, values in records.items():
        for side in ("source", "target"):
            queue[f"{name}_{side}"] = values.reindex(pairs[side]).array
    return convert_frame(queue)


def validate_review_path(path: Path) -> None:
    """Raise ``InputError`` if writing a review queue to ``path`` would discard a reviewer's decisions."""
    try:
        n_decisions = read_table(path, ReadOptions(), [_DECISION]).get_text(_DECISION).count() if path.is_file() else 0
    except InputError:  # not a review queue, so it is replaced like any other output
        return
    if n_decisions:
        raise InputError(f"{path} holds {n_decisions:,} decisions. Write the new review queue to another file.")
