"""The text form of the summaries that the Neo4j adapter returns."""

from collections.abc import Mapping
from typing import Any

from graphclust.cli import terminal

_MAX_CHANGES_SHOWN = 10


def format_counts(summary: Mapping[str, Any]) -> str:
    """Return the numbers of nodes and clusters of a run as text."""
    return f"{summary['counts']['nodes']:,} nodes in {summary['counts']['clusters']:,} clusters"


def print_run(summary: Mapping[str, Any]) -> None:
    """Print what a job found and stored."""
    if "name" not in summary:
        terminal.print_output(f"Found {format_counts(summary)}. Nothing was written: --name NAME stores the result.")
        return
    written = f"properties {', '.join(summary['properties'])}; {summary['counts']['relationships']:,} relationships"
    terminal.print_output(f"Stored {summary['name']}: {format_counts(summary)} ({written}).")
    print_user_edits(summary["counts"])
    if summary["changes"]:
        print_changes(summary["changes"])


def print_changes(changes: Mapping[str, Any]) -> None:
    """Print how a partition differs from an earlier one."""
    nodes = ", ".join(f"{changes[kind]:,} {kind}" for kind in ("kept", "moved", "joined", "left"))
    terminal.print_output(f"Nodes: {nodes}. Clusters: {changes['n_splits']:,} splits, {changes['n_merges']:,} merges.")
    for split in changes["splits"][:_MAX_CHANGES_SHOWN]:
        terminal.print_output(f"  {split['from']} split into {split['into']}")
    for merge in changes["merges"][:_MAX_CHANGES_SHOWN]:
        terminal.print_output(f"  {merge['from']} merged into {merge['into']}")


def print_write_plan(plan: Mapping[str, Any]) -> None:
    """Print the result of a dry run."""
    counts = plan["counts"]
    shape = f"{counts['columns']:,} columns" if counts["columns"] else f"{counts['edges']:,} edges"
    terminal.print_output(f"The selection has {counts['nodes']:,} nodes and {shape}, and passes every check.")
    terminal.print_output(f"The job needs about {plan['memory_bytes'] / 1e9:.1f} GB of memory on this machine.")
    mode = "in one transaction, if the server allows" if plan["one_transaction"] else "perhaps in staged batches"
    terminal.print_output(
        f"It would write {', '.join(plan['properties'])} on each node, at most {plan['most_relationships']:,} "
        f"relationships and a node for each cluster, {mode}."
    )
    terminal.print_output(
        f"It would replace the run {plan['name']}. Nothing was written." if plan["replaces"] else "Nothing was written."
    )


def print_user_edits(counts: Mapping[str, Any]) -> None:
    """Print how much a write or a drop kept because the user had edited it."""
    if n_corrected := counts.get("corrected"):
        terminal.print_output(f"{n_corrected:,} nodes keep a cluster number that was set by hand.")
    if n_archived := counts.get("archived"):
        terminal.print_output(f"{n_archived:,} nodes or relationships of the run hold your data, and were archived.")
