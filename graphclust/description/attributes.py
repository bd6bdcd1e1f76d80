"""Align a user's attribute table with the nodes."""

from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.graph import frames
from graphclust.graph.keys import NOT_FOUND, Keys


def align_attributes(attributes: Any, keys: Keys) -> pd.DataFrame:
    """Return one row of ``attributes`` for each node, in node order.

    Parameters
    ----------
    attributes : data frame, series, mapping of columns or None
        Indexed by node key: other rows are ignored, and absent nodes get missing values. A table with a default index
        and one row per node is in node order, unless its index holds exactly the node keys. None selects the
        attributes that the nodes were read with.
    keys : Keys

    Returns
    -------
    DataFrame
        With a default index.

    Raises
    ------
    InputError
        If ``attributes`` is no table, repeats a key, or matches no node.
    """
    if attributes is None:
        return keys.get_attributes().reset_index(drop=True)
    if not (frames.is_frame(attributes) or isinstance(attributes, dict)):
        raise InputError(f"attributes={attributes!r:.60} is not a table. Pass a DataFrame indexed by node key.")
    table = pd.DataFrame(frames.to_pandas(attributes))
    if table.columns.empty:
        return pd.DataFrame(index=range(len(keys)))
    row_keys = Keys(table.index)
    if row_keys.equals(keys):
        return table.reset_index(drop=True)
    if table.index.has_duplicates:
        repeated = table.index[table.index.duplicated()].tolist()[0]
        raise InputError(f"The index of attributes repeats the key {repeated!r}. Keep one row for each node.")
    rows = row_keys.find_indices(keys.as_list)
    is_permutation = np.array_equal(np.sort(rows), np.arange(len(table)))
    if len(table) == len(keys) and frames.has_default_labels(table.index) and not is_permutation:
        return table.reset_index(drop=True)
    if (rows == NOT_FOUND).all():
        raise InputError(
            f"The index of attributes ({validation.format_values(row_keys.as_list, 3)}) shares no key with the nodes "
            f"({validation.format_values(keys.as_list, 3)}). Index it by node key, as with set_index."
        )
    return table.reset_index(drop=True).reindex(rows).reset_index(drop=True)
