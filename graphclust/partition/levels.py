"""The tree of communities that nested partitions form."""

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import IntArray

MAX_LEVELS = 100


def encode_communities(labels: IntArray, level: int) -> IntArray:
    """Return community numbers, which are unique across levels, for the cluster numbers ``labels`` of ``level``."""
    return labels.astype(np.int64) * MAX_LEVELS + level


def build_hierarchy_table(levels: IntArray, changed_communities: IntArray | None = None) -> pd.DataFrame:
    """List the communities of every level.

    Parameters
    ----------
    levels : ndarray of shape (n_levels, n_nodes)
        Nested partitions, from coarse to fine.
    changed_communities : ndarray, optional
        The numbers of the changed communities. By default all are changed.

    Returns
    -------
    DataFrame
        One row for each community, by level and number: ``community`` (100 * cluster + level), ``level`` (0 is the
        coarsest), ``cluster`` (the number within the level), ``parent`` (a community, or -1 at level 0), ``size``, and
        ``changed`` (whether its members, their features or its internal edges differ from the previous result).
    """
    tables = []
    for level, labels in enumerate(levels):
        clusters, first_members, sizes = np.unique(labels, return_index=True, return_counts=True)
        parents = encode_communities(levels[level - 1, first_members], level - 1) if level else -1
        columns = {"community": encode_communities(clusters, level), "level": level, "cluster": clusters}
        tables.append(pd.DataFrame(columns | {"parent": parents, "size": sizes}))
    table = pd.concat(tables, ignore_index=True)
    return table.assign(changed=changed_communities is None or table["community"].isin(changed_communities))
