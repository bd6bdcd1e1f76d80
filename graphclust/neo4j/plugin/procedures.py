"""The table of procedures. Their Java signatures are generated from it, and the worker dispatches on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graphclust.registry import METHODS


class Argument(NamedTuple):
    """An argument of a procedure. ``default`` is a Cypher literal, or None if the argument is required."""

    name: str
    cypher_type: str
    default: str | None = None


_CONFIG, _NAME = Argument("config", "MAP", "{}"), Argument("name", "STRING")


@dataclass(frozen=True)
class Procedure:
    """``graphclust.<method>.<action>``, or ``graphclust.<action>``. ``columns`` maps each name to its Cypher type."""

    method: str | None
    action: str
    summary: str
    columns: Mapping[str, str]
    arguments: tuple[Argument, ...] = (_CONFIG,)
    writes: bool = False

    @property
    def name(self) -> str:
        """The name after ``graphclust.``."""
        return f"{self.method}.{self.action}" if self.method else self.action


def _parse_columns(text: str) -> dict[str, str]:
    """Parse groups of a type followed by column names, separated by semicolons."""
    return {name: cypher_type for cypher_type, *names in map(str.split, text.split(";")) for name in names}


_COUNTS = "INTEGER nodeCount clusterCount strayCount; FLOAT meanConfidence"
_STREAM = _parse_columns("NODE node; INTEGER cluster; FLOAT confidence; BOOLEAN stray; LIST<INTEGER> levels")
_STATS = _parse_columns(f"{_COUNTS}; MAP clusterSizes parameters selection times")
_RUN = _parse_columns(
    f"STRING name status method; {_COUNTS}; INTEGER relationshipCount skippedCount; ANY properties; "
    "MAP changes parameters selection times; INTEGER correctedCount archivedCount"
)
_DRY_RUN = _parse_columns(
    "INTEGER nodeCount edgeCount columnCount memoryBytes mostRelationships; ANY properties; MAP selection replaces"
)
_DESCRIPTION = _parse_columns(
    "INTEGER level cluster size; STRING title description; LIST<NODE> typicalMembers centralMembers; ANY findings"
)
_SCORES = _parse_columns(
    "INTEGER nodeCount clusterCount skippedCount; MAP external internal errors omitted; ANY clusters"
)
_HIERARCHY = _parse_columns("INTEGER community level cluster parent size; BOOLEAN changed; STRING title")
_REVIEW = _parse_columns("NODE source target; FLOAT probability; BOOLEAN sameEntity; FLOAT impact")
_ASSIGN = _parse_columns("STRING name; INTEGER assigned unassigned nodeCount clusterCount")
_DROP = _parse_columns("STRING name; INTEGER nodeCount clusterCount relationshipCount keptCount archivedCount")


def _iter_procedures() -> Iterator[Procedure]:
    for name, method in METHODS.items():
        yield Procedure(name, "stream", f"{method.summary} Returns a row for each node.", _STREAM)
        yield Procedure(name, "stats", f"{method.summary} Returns one row about the clusters.", _STATS)
        yield Procedure(name, "describe", f"{method.summary} Returns a description of each cluster.", _DESCRIPTION)
        yield Procedure(name, "write", f"{method.summary} Stores the result as a named run.", _RUN, writes=True)
        yield Procedure(name, "dryRun", "Check a write and estimate its size, without clustering.", _DRY_RUN)
    yield Procedure(None, "evaluate", "Score the clusters in a property, by true classes or by the data.", _SCORES)
    yield Procedure(None, "runs", "List the stored runs.", _RUN, ())
    yield Procedure(
        None, "hierarchy", "List a run's clusters at every level, with their parents.", _HIERARCHY, (_NAME,)
    )
    limit = Argument("limit", "INTEGER", "40")
    yield Procedure(
        None, "review", "List the most useful pairs to review in a run of entities.", _REVIEW, (_NAME, limit)
    )
    arguments = (_NAME, _CONFIG)
    yield Procedure(
        None, "describe", "Describe a run's clusters, and store their titles.", _DESCRIPTION, arguments, True
    )
    yield Procedure(None, "assign", "Label the nodes that have joined a run's selection.", _ASSIGN, arguments, True)
    yield Procedure(None, "drop", "Remove all that a run wrote.", _DROP, (_NAME,), True)


PROCEDURES: Mapping[str, Procedure] = {procedure.name: procedure for procedure in _iter_procedures()}
