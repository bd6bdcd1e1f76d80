"""Read the earlier result that an incremental run starts from."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.keys import Keys
from graphclust.io.formats import TABLE_FORMATS, read_table
from graphclust.io.graph_tables import validate_ids
from graphclust.io.read_options import ReadOptions
from graphclust.io.serialization import load
from graphclust.io.streams import get_extension
from graphclust.io.table import Table
from graphclust.partition.result import Result


def read_previous(path: Path, id_column: str | None, method: str) -> Result:
    """Return a saved result, or rebuild one from an output table whose keys are in ``id_column`` or are row indices."""
    if get_extension(path) not in TABLE_FORMATS:
        result = load(path)
        if not id_column or (keys := list(map(str, result.keys.as_list))) == result.keys.as_list:
            return result
        return replace(result, keys=Keys(keys), details={})  # a file's ids are text, and the digests hash the keys
    table = read_table(path, ReadOptions(), ["cluster"])
    # The result's columns are the last of their names: a name that the input had gets a suffix.
    names = table.column_names
    start = max((index for index, name in enumerate(names) if re.fullmatch(r"cluster(_\d+)?", name)), default=None)
    if start is None:
        raise InputError(f"{path} has no column 'cluster'. --previous takes the file of an earlier --out or --save.")
    levels = [_read_labels(table, name) for name in names[start:] if re.fullmatch(r"level_\d+(_\d+)?", name)]
    ids = table.get_text(validate_ids(table, table.find_column(id_column))).tolist() if id_column else range(len(table))
    return Result(
        labels=_read_labels(table, names[start]),
        levels=np.array(levels) if levels else None,
        keys=Keys(ids),
        method=method,
        parameters={},
    )


def _read_labels(table: Table, name: str) -> IntArray:
    labels = table.get_numbers(name)
    if (is_invalid := (labels < 0) | (labels % 1 != 0) | (labels >= 2**31)).any():
        problem = f"{labels[is_invalid][0]:g} is not a cluster number. Correct it, or delete the row."
        raise table.build_cell_error(int(is_invalid.argmax()), name, problem)
    return labels.astype(np.int64)
