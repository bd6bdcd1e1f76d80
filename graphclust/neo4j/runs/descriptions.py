"""Describe the clusters of a run at every level, and store their titles on the cluster nodes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphclust.core.errors import DatabaseError
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading.attributes import read_attributes, read_shared_neighbors
from graphclust.neo4j.reading.captions import read_captions
from graphclust.neo4j.runs import preconditions
from graphclust.neo4j.runs.continuity import get_cluster_levels
from graphclust.neo4j.runs.object_statements import build_run_update, format_node_match
from graphclust.neo4j.runs.run_objects import read_clusters_by_level
from graphclust.neo4j.runs.stored_run import StoredRun
from graphclust.neo4j.schema.run_record import CLUSTER_LABEL, COMPLETE, Run, get_node_property_names
from graphclust.neo4j.transactions import ChangeSet, Execute, Statement, apply_run_change
from graphclust.partition.result import Result
from graphclust.registry import METHODS
lazy from graphclust.description.api import ClusterDescriber, TitleFunction

DESCRIPTION_COLUMNS = [
    "level",
    "cluster",
    "size",
    "title",
    "description",
    "typical_members",
    "central_members",
    "findings",
]


def summarize_levels(
    store: Store,
    result: Result,
    attributes: Sequence[str] | None = None,
    titles: Mapping[tuple[int, int], str] | None = None,
    title_function: TitleFunction | None = None,
) -> list[dict[str, Any]]:
    """Describe the clusters of every level by the properties of their nodes.

    Parameters
    ----------
    store : Store
    result : Result
        With a ``DataOrigin`` in its keys.
    attributes : sequence of str, optional
        The properties. The default is all of the user's.
    titles : mapping, optional
        Titles by (level, cluster), which take precedence.
    title_function : callable, optional
        As for ``Result.summarize_clusters``.

    Returns
    -------
    list of dict
        The rows of ``Result.summarize_clusters``, each with its ``level``.
    """
    levels, keys = get_cluster_levels(result.labels, result.levels).labels, result.keys
    details = {**result.details, "captions": read_captions(store, keys)}
    table = read_attributes(store, keys, attributes or None).reset_index(drop=True)
    describer = ClusterDescriber(replace(result, levels=levels, details=details), table)
    options: dict[str, Any] = {"shared_neighbors": read_shared_neighbors(store, keys), "title_function": title_function}
    if result.method in METHODS:
        options["noun"] = METHODS[result.method].cluster_noun
    summaries = []
    for level in range(len(levels)):
        level_titles = {cluster: title for (index, cluster), title in (titles or {}).items() if index == level}
        description = describer.describe_level(level=level, titles=level_titles, **options)
        summaries += [{"level": level, **summary} for summary in description.summaries]
    return summaries


def describe_run(
    run: StoredRun, attributes: Sequence[str] | None, title_function: TitleFunction | None = None
) -> list[dict[str, Any]]:
    """Store the titles of a run's clusters, and return the rows of ``summarize_levels``. See ``Database.describe``."""
    store, name = run.store, run.record.name
    attributes = list(run.record.described_by or []) if attributes is None else list(attributes)
    user_titles = run.read_titles(include_generated=False)
    summaries = summarize_levels(store, run.with_data(), attributes, user_titles, title_function)
    store_titles(store, name, run.result, run.summary, summaries, attributes, replaces_all=True)
    return summaries


def store_titles(
    store: Store,
    name: str,
    result: Result,
    run_summary: Mapping[str, Any],
    summaries: Sequence[Mapping[str, Any]],
    attributes: Sequence[str],
    *,
    replaces_all: bool,
) -> None:
    """Store generated titles. A title that differs from the last generated one is the user's, and stays.

    Parameters
    ----------
    store : Store
    name : str
    result : Result
        The run's result.
    run_summary : mapping
        The run's summary at the time when ``result`` was written or read.
    summaries : sequence of mapping
        The output of ``summarize_levels``.
    attributes : sequence of str
        The properties to record for reruns.
    replaces_all : bool
        Whether to replace the generated titles of unchanged clusters too.

    Raises
    ------
    DatabaseError
        If the run has been written again or dropped since.
    """
    titles = {(summary["level"], summary["cluster"]): summary["title"] for summary in summaries}
    primary = get_cluster_levels(result.labels, result.levels).primary
    # Setting run takes the lock before the title is read.
    text = (
        f"{format_node_match(CLUSTER_LABEL)} SET c.run = c.run "
        "WITH c, i WHERE c.title IS NULL OR c.title = c.generatedTitle "
        "SET c.title = $titles[i], c.generatedTitle = $titles[i]"
    )

    def plan_titles(run: Run | None) -> ChangeSet[None]:
        if not run or run.status != COMPLETE or run.summary["times"] != run_summary["times"]:
            raise DatabaseError(f"The run {name!r} changed meanwhile, so no title was stored. Describe it again.")
        preconditions.check_privileges(store, get_node_property_names(name), result.keys.origin.selection.label)
        updates = {
            node.element_id: titles[key]
            for key, node in read_clusters_by_level(store, name, primary).items()
            if key in titles and not node.has_user_title and titles[key] != node.title
            if replaces_all or node.title is None or node.properties.changed
        }
        columns = {"ids": list(updates), "titles": list(updates.values())}

        def apply_titles(execute: Execute) -> None:
            execute(Statement("Writing titles", text, columns, {"name": name}))
            execute(build_run_update(name, {}, describedBy=json.dumps(list(attributes))))

        return ChangeSet(len(updates), apply_titles)

    apply_run_change(store, name, plan_titles)
