"""Read the text by which people recognize a node, to show in place of its element id."""

from graphclust.core.typing import IntArray
from graphclust.graph.keys import Keys
from graphclust.io.captions import CAPTION_LENGTH, choose_caption_column
from graphclust.neo4j.client.batches import MATCH_BY_ID, read_rows
from graphclust.neo4j.client.cypher import quote_identifier, validate_identifier
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog, nodes
from graphclust.neo4j.reading.identity import sample_ids


def read_captions(store: Store, keys: Keys, name: str | None = None) -> list[str] | None:
    """Read a caption for each node.

    Parameters
    ----------
    store : Store
    keys : Keys
        The nodes, with their origin.
    name : str, optional
        The property. By default, nodes without a key get one that is named like a title.

    Returns
    -------
    list of str or None
        An empty string for a node without the property. None if no property was given or chosen.
    """
    ids = keys.origin.ids
    if name is None and (keys.origin.selection.key or not (name := choose_caption_column(sample_captions(store, ids)))):
        return None
    if not any(captions := read_property_text(store, ids, validate_identifier("caption", name))):
        raise catalog.build_missing_property_error(store, ids, name)
    return captions


def read_property_text(store: Store, ids: IntArray, name: str) -> list[str]:
    """Return the property ``name`` of each node of ``ids`` as a short text, which is empty if it has none."""
    expression = _format_caption(f"n.{quote_identifier(name)}")
    return [text or "" for text in nodes.read_aligned_columns(store, ids, [expression], "Reading captions")[0]]


def sample_captions(store: Store, ids: IntArray) -> dict[str, list[str]]:
    """Return sampled values, as text, of each scalar property that most of the nodes ``ids`` have."""
    text = f"{MATCH_BY_ID} UNWIND keys(n) AS name RETURN name, collect({_format_caption('n[name]')}) ORDER BY name"
    rows = read_rows(store, text, ids=(sample := sample_ids(ids)))
    return {name: values for name, values in rows if 2 * sum(map(bool, values)) > len(sample)}


def _format_caption(expression: str) -> str:
    return f"left(toStringOrNull({expression}), {CAPTION_LENGTH})"
