"""The results of a probe. A search can refute an axiom, but never prove it."""

from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from graphclust.core.json_values import to_json_value
from graphclust.core.typing import FloatArray

Partition = tuple[int, ...]  # one label for each item, numbered in order of first item


def format_partition(labels: Partition) -> str:
    """Format the clusters as sets of indices.

    Examples
    --------
    >>> format_partition((0, 1, 0))
    '{0, 2} {1}'
    """
    clusters = (
        [item for item, item_label in enumerate(labels) if item_label == label] for label in dict.fromkeys(labels)
    )
    return " ".join("{" + ", ".join(map(str, cluster)) + "}" for cluster in clusters)


@dataclass(frozen=True, eq=False)
class Change:
    """Two distance matrices for which an axiom requires equal partitions, and the different partitions returned."""

    distances: FloatArray
    labels: Partition
    changed_distances: FloatArray
    changed_labels: Partition

    def __str__(self) -> str:
        pairs = list(combinations(range(len(self.labels)), 2))
        changed = [pair for pair in pairs if self.distances[pair] != self.changed_distances[pair]]

        def format_distances(matrix: FloatArray, selected: list[tuple[int, int]]) -> str:
            return ", ".join(f"d({i},{j}) = {matrix[i, j]:.15g}" for i, j in selected)

        return (
            f"With {format_distances(self.distances, pairs)} it gives {format_partition(self.labels)}; "
            f"after the change to {format_distances(self.changed_distances, changed)} it gives "
            f"{format_partition(self.changed_labels)}."
        )


@dataclass(frozen=True)
class Unreached:
    """A partition that no tested matrix produced: evidence against richness, but not a proof."""

    labels: Partition
    n_matrices: int

    def __str__(self) -> str:
        return (
            f"None of {self.n_matrices:,} distance matrices on {len(self.labels)} items, including those built for "
            f"it, gives {format_partition(self.labels)}."
        )


@dataclass(frozen=True)
class Finding:
    """The outcome for one axiom."""

    axiom: str
    counterexample: Change | Unreached | None
    n_calls: int

    @property
    def verdict(self) -> str:
        """``"no"`` if there is a counterexample, and else ``"none found"``."""
        return "none found" if self.counterexample is None else "no"

    def __str__(self) -> str:
        if self.counterexample is None:
            return f"{self.axiom}: none found, in {self.n_calls:,} calls in search of a counterexample."
        return f"{self.axiom}: no. {self.counterexample}"


@dataclass(frozen=True)
class Report:
    """The findings for one function. ``n_refused`` counts the matrices on which it raised an error."""

    name: str
    scale_invariance: Finding
    richness: Finding
    consistency: Finding
    n_refused: int

    @property
    def findings(self) -> tuple[Finding, Finding, Finding]:
        return self.scale_invariance, self.richness, self.consistency

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON values."""
        values = asdict(self)
        for key, finding in zip(("scale_invariance", "richness", "consistency"), self.findings, strict=True):
            values[key]["verdict"] = finding.verdict
        return to_json_value(values)

    def __str__(self) -> str:
        refused = [f"It raised an error on {self.n_refused:,} matrices, which were skipped."] * bool(self.n_refused)
        return "\n  ".join([self.name, *map(str, self.findings), *refused])
