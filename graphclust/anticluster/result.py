"""The result of ``anticlusters``."""

import math
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.partition.result import Result
lazy from graphclust.anticluster.plotting import build_balance_figure

_OBJECTIVE_DESCRIPTIONS = {
    "kplus": "sum of squares within groups, of the columns and their squared deviations",
    "variance": "sum of squares within groups",
    "diversity": "sum of the distances within groups",
    "average_diversity": "sum of the distances within each group, over its size",
    "dispersion": "least distance within a group",
    "neighbors": "weight of the edges between groups",
}


class Anticlusters(Result):
    """The result of ``anticlusters``: labels, the value of the maximized objective, and balance statistics.

    Examples
    --------
    >>> from graphclust import anticlusters
    >>> result = anticlusters([1, 2, 3, 4], 2, "variance")
    >>> result.objective, result.value, result.gap
    ('variance', 5.0, 0.0)
    """

    @property
    def objective(self) -> str:
        """The requested objective, or ``average_diversity`` if the sizes differ, or ``neighbors`` for a graph."""
        return self.details["objective"]

    @property
    def value(self) -> float:
        """The objective's value. The dispersion of groups that have one item each is infinite."""
        return math.inf if self.details["value"] is None else self.details["value"]

    @property
    def random_value(self) -> float:
        """The value of one random split into the same sizes, under no other constraint."""
        return math.inf if self.details["random_value"] is None else self.details["random_value"]

    @property
    def gap(self) -> float | None:
        """``bound - value``. For variance and k-plus, it is the between-group sum of squares."""
        return self.details["gap"]

    @property
    def bound(self) -> float | None:
        """An upper bound on ``value``, which may be unattainable. None if it is too slow to compute."""
        return None if self.gap is None else self.value + self.gap

    @property
    def group_names(self) -> dict[int, str]:
        """The name of each group number, if ``assigned`` gave the groups names."""
        group_labels = self.labels[self.details["group_members"]].tolist()
        return dict(zip(group_labels, self.details["group_names"], strict=False))

    def to_frame(self) -> pd.DataFrame:
        """Return a table indexed by key: ``cluster``, and ``group`` if the groups have names."""
        frame = super().to_frame()
        return frame.assign(group=frame["cluster"].map(self.group_names)) if self.group_names else frame

    def balance(self) -> pd.DataFrame:
        """Return one row per feature and statistic: its range over the groups, and the same for a random split."""
        minimum, maximum = (reduction.reduce(self.details["by_group"], axis=2) for reduction in (np.fmin, np.fmax))
        columns = {"overall": self.details["overall"], "least": minimum[:, 0], "most": maximum[:, 0]}
        columns |= {"random_least": minimum[:, 1], "random_most": maximum[:, 1]}
        columns |= {"spread": maximum[:, 0] - minimum[:, 0], "random_spread": maximum[:, 1] - minimum[:, 1]}
        rows = [self.details["features"], self.details["statistics"]]
        return pd.DataFrame(columns, index=pd.MultiIndex.from_arrays(rows, names=["feature", "statistic"]))

    def group_table(self) -> pd.DataFrame:
        """Return one row per group: its size and the statistics of ``balance``."""
        group_labels = self.labels[self.details["group_members"]]
        names = [" ".join(row) for row in zip(self.details["features"], self.details["statistics"], strict=True)]
        table = pd.DataFrame(self.details["by_group"][:, 0].T, pd.Index(group_labels, name="cluster"), names)
        table.insert(0, "size", np.bincount(self.labels)[group_labels])
        if self.group_names:
            table.insert(0, "group", self.details["group_names"])
        return table.sort_index()

    def summary(self) -> list[tuple[str, str]]:
        """Return (caption, formatted value) pairs for a terminal or a report."""
        lines = [
            ("Objective", f"{self.objective}: the {_OBJECTIVE_DESCRIPTIONS[self.objective]}"),
            ("Value", f"{self.value:,.10g}"),
            ("Random split, without constraints", f"{self.random_value:,.10g}"),
        ]
        if self.gap is not None:
            lines.append(("Gap to the bound", f"{self.gap:,.3g}" if self.gap else "0: no split is better"))
        if self.details["ignored_columns"]:
            lines.append(("Not balanced (empty, or no value repeats)", ", ".join(self.details["ignored_columns"])))
        return lines

    def plot(self, view: str = "balance") -> Any:
        """Return the balance plot, or another ``view`` of the report, as a plotly figure."""
        return build_balance_figure(self) if view == "balance" else super().plot(view)

    def __repr__(self) -> str:
        gap = "" if self.gap is None else f", gap {self.gap:.3g}"
        split = f"{len(self.labels)} items in {self.n_clusters} groups"
        return f"<Anticlusters: {split}, {self.objective} {self.value:.6g}{gap}>"
