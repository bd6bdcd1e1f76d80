"""Convert options, results and messages between Python's snake_case and the camelCase of the procedures."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.neo4j.plugin.codec import JavaReference

# Under "relationships", a list is the selection's relationship_ids, and a boolean is the write option.
_ALIASES = {"nodes": "node_ids", "write_relationships": "relationships"}
_ENTITY_TYPES = {"node_ids": "node", "relationship_ids": "relationship"}
_USER_MAPS = ("query_parameters", "relationship", "similarity", "distance", "key")  # their keys are the user's names

_N_CACHED_NAMES = 1024  # every row of a result repeats the same few

# The names that users of Graph Data Science try first.
_GDS_EQUIVALENTS = {
    "nodeLabels": "label",
    "relationshipTypes": "relationship",
    "relationshipWeightProperty": "similarity or distance",
    "nodeProperty": "vector",
    "writeProperty": "name",
    "randomSeed": "seed",
}

_QUOTED_OR_KEYWORD = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|\b([a-z]\w*)=(True\b|False\b)?""")


@lru_cache(_N_CACHED_NAMES)
def to_camel_case(name: str) -> str:
    """Return the Cypher spelling of a Python name.

    >>> to_camel_case("min_cluster_size")
    'minClusterSize'
    """
    return re.sub(r"(?<=[a-z0-9])_([a-z0-9])", lambda match: match[1].upper(), name)


def convert_keys(value: Any) -> Any:
    """Return ``value`` with the keys of all its maps in camelCase, except for keys that the user chose."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Mapping):
        return {to_camel_case(key): item if key in _USER_MAPS else convert_keys(item) for key, item in value.items()}
    return [convert_keys(item) for item in value] if isinstance(value, list | tuple) else value


def convert_config(config: Mapping[str, Any], known: Collection[str], aliases: Mapping[str, str]) -> dict[str, Any]:
    """Return a procedure's ``config`` under the ``known`` Python names, without nulls.

    >>> convert_config({"k": 2, "minClusterSize": 3}, ["n_clusters", "min_cluster_size"], {"k": "n_clusters"})
    {'n_clusters': 2, 'min_cluster_size': 3}
    """
    names = {name: name for name in known}
    names |= {alias: name for alias, name in {**_ALIASES, **aliases}.items() if name in known}
    camel_names = {to_camel_case(spelling): name for spelling, name in names.items()}
    options: dict[str, Any] = {}
    given_keys: dict[str, str] = {}
    for key, value in config.items():
        is_selection = key == "relationships" and not isinstance(value, bool) and "relationship_ids" in known
        name = "relationship_ids" if is_selection else camel_names.get(key) or names.get(key)
        if name is None:
            raise InputError(f"Unknown option {key!r}. {_suggest_option(key, camel_names)}")
        if value is None and name not in _ENTITY_TYPES:  # a null list of nodes must not select the whole database
            continue
        if given_keys.setdefault(name, key) != key:
            raise InputError(f"{given_keys[name]} and {key} are the same option. Give only one.")
        options[name] = _convert_value(key, name, value)
    return options


def convert_message(message: str) -> str:
    """Rewrite each ``name=value`` of a message in Cypher's syntax. Quoted text is the user's, and is kept.

    >>> convert_message("'a_b=1' needs skip_incomplete=True, similarity='w' or label= too.")
    "'a_b=1' needs skipIncomplete: true, similarity: 'w' or label too."
    """

    def convert_keyword(match: re.Match[str]) -> str:
        name, boolean = match.groups()
        if name is None:
            return match[0]
        has_value = boolean or re.match(r"""['"\[{\w-]""", message[match.end() :])
        return to_camel_case(name) + (f": {(boolean or '').lower()}" if has_value else "")

    return _QUOTED_OR_KEYWORD.sub(convert_keyword, message)


def _suggest_option(key: str, camel_names: Collection[str]) -> str:
    if key in _GDS_EQUIVALENTS:
        return f"Here it is called {_GDS_EQUIVALENTS[key]}."
    choices = {"relationships" if name == "relationshipIds" else name for name in camel_names} - {"nodeIds"}
    return validation.format_suggestion(key, sorted(choices))


def _convert_value(key: str, name: str, value: Any) -> Any:
    if entity_type := _ENTITY_TYPES.get(name):
        is_id_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if not is_id_list or any(getattr(item, "kind", entity_type) != entity_type for item in value):
            raise InputError(f"{key} must be a list of {entity_type}s, as collect() gives, or of their element ids.")
        return list(map(str, value))
    for item in value if isinstance(value, list) else value.values() if isinstance(value, dict) else [value]:
        if name != "query_parameters" and isinstance(item, JavaReference):
            raise InputError(f"{key} takes numbers, text or booleans, not the {item.kind} {item}.")
    return value
