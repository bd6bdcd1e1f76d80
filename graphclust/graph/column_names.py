"""The roles that column names imply. The Python functions and the file readers share these rules."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

_ID_WORDS = frozenset({"id", "ids", "uuid", "guid", "key", "idx", "no", "nr", "code", "zip", "zipcode", "postcode"})
_ID_NAMES = frozenset({"name", "node", "vertex", "index", "row", "number", "identifier", "#", "unnamed0", "rowid"})
_LONGITUDE_WORDS = frozenset({"lon", "lng", "long", "longitude"})
_ENDPOINT_NAMES = (
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("node1", "node2"),
    ("nodea", "nodeb"),
    ("id1", "id2"),
    ("startid", "endid"),
    ("startnode", "endnode"),
    ("_start", "_end"),  # APOC. Without the underscores these name an interval.
    ("uniqueidl", "uniqueidr"),  # Splink
)


def split_words(name: Any) -> list[str]:
    """Split a column name into lower-case words.

    >>> split_words("CustomerID"), split_words("true_label")
    (['customer', 'id'], ['true', 'label'])
    """
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", str(name)))
    return re.findall(r"[^\W_]+|#", spaced.casefold())


def normalize_name(name: Any) -> str:
    """Return a column name without letter case, spaces and punctuation."""
    return "".join(split_words(name))


def is_id_name(name: Any) -> bool:
    """Return whether a column of this name holds identifiers rather than measurements."""
    words = split_words(name)
    return "".join(words) in _ID_NAMES or (bool(words) and (words[-1] in _ID_WORDS or words[0] == "id"))


def find_edge_columns(names: Iterable[Any]) -> tuple[str, str] | None:
    """Return the two of ``names`` that name the source and the target of an edge, or None.

    >>> find_edge_columns(["weight", "To", "From"]), find_edge_columns([":START_ID(Person)", ":END_ID(Movie)"])
    (('From', 'To'), (':START_ID(Person)', ':END_ID(Movie)'))
    """
    normalized = {name: normalize_name(re.sub(r"^#|(?<=_ID)\(.*\)$", "", name)) for name in names if type(name) is str}
    lookup = {re.sub("(?<=..)(nodeid|node|id|name)$", "", short): name for name, short in normalized.items()}
    lookup |= {short: name for name, short in normalized.items()} | {name: name for name in normalized}
    return next(((lookup[a], lookup[b]) for a, b in _ENDPOINT_NAMES if a in lookup and b in lookup), None)


def order_latitude_first[T](names: Iterable[T]) -> list[T]:
    """Sort column names so that latitude is first and longitude last. Other names keep their order.

    >>> order_latitude_first(["pickup_lng", "pickup_lat"])
    ['pickup_lat', 'pickup_lng']
    """

    def get_rank(name: T) -> int:
        words = split_words(name)
        return -1 if any(word.startswith("lat") for word in words) else int(not _LONGITUDE_WORDS.isdisjoint(words))

    return sorted(names, key=get_rank)
