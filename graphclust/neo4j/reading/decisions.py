"""Read the relationships in which users record that two records are, or are not, one entity."""

from difflib import get_close_matches
from typing import Any

from graphclust.core.errors import InputError
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.neo4j.client.batches import find_id_indices, read_columns, to_id_array
from graphclust.neo4j.client.cypher import format_label_expression
from graphclust.neo4j.client.element_ids import format_id
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog
from graphclust.neo4j.reading.selection import DECISION_OPTION_NAMES, Selection

_TYPO_SIMILARITY = 0.85  # one wrong letter in seven; SAME_AS and NOT_SAME_AS have 0.78


def read_decisions(store: Store, keys: Keys) -> dict[str, list[tuple[Any, Any]]]:
    """Read the must-link and cannot-link pairs among the nodes ``keys``.

    A type may have no relationship yet, as before the first review.

    Parameters
    ----------
    store : Store
    keys : Keys
        The nodes. The selection in their origin names the types.

    Returns
    -------
    dict
        Pairs of keys under "must_link" and "cannot_link", for each that the selection names.

    Raises
    ------
    InputError
        If a type does not exist and is nearly the name of one that does.
    """
    selection: Selection = keys.origin.selection
    existing_types = catalog.read_relationship_types(store) if selection.decision_types else set()
    other_types = {name.casefold(): name for name in sorted(existing_types - set(selection.relationship_types))}
    decisions = {}
    for option in DECISION_OPTION_NAMES:
        if not (types := getattr(selection, option)):
            continue
        for name in set(types) - existing_types:
            for match in get_close_matches(name.casefold(), other_types, 1, _TYPO_SIMILARITY):
                raise InputError(
                    f"No relationship has the type {option}={name!r}. Did you mean {other_types[match]!r}?"
                )
        pattern = f"MATCH (n)-[{format_label_expression(types)}]->(m)"
        columns = read_columns(store, pattern, [format_id("n"), format_id("m")], {})
        source, target = (find_id_indices(keys.origin.ids, to_id_array(ids)).tolist() for ids in columns)
        pairs = sorted(pair for pair in zip(source, target, strict=True) if NOT_FOUND not in pair)
        decisions[option] = [(keys.as_list[first], keys.as_list[second]) for first, second in pairs]
    return decisions
