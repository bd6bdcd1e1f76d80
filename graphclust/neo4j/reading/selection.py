"""The validated options that say what to read. A run stores them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.neo4j.client.cypher import validate_identifier
from graphclust.neo4j.schema.selection_options import SELECTION_OPTIONS

# The types of the relationships that record reviewed pairs. They are options of one method, not of every selection.
DECISION_OPTION_NAMES = ("must_link", "cannot_link")

_FEATURE_OPTIONS = ("vector", "properties", "point")
_GRAPH_OPTIONS = {"relationship", "relationship_ids", "similarity", "distance", "weighted", "combine", "through"}
_ID_LIST_OPTIONS = ("node_ids", "relationship_ids")
_MAPPING_OPTIONS = ("similarity", "distance", "key")
_NEUTRAL_OPTIONS = ("key", "skip_incomplete")  # a change of these does not make it another selection
_EXCLUSIVE_OPTIONS = (
    _FEATURE_OPTIONS,
    ("similarity", "distance", "weighted"),
    ("through", "distance"),
    ("through", "combine"),
    ("through", "relationship_ids"),
    ("relationship", "relationship_ids"),
    ("query", "node_ids"),
    ("query", "relationship_ids"),
)


class JobLimits(NamedTuple):
    """An operator's limits for one job. ``values`` counts relationships, or the numbers in all vectors."""

    nodes: int | None = None
    values: int | None = None

    def check(self, kind: str, count: int, noun: str) -> None:
        """Raise ``LimitError`` if ``count`` exceeds the limit in the field ``kind``."""
        if (limit := getattr(self, kind)) is not None and count > limit:
            raise LimitError(
                f"The selection has at least {count:,} {noun}, and this server's limit is {limit:,}. "
                "Select less, run the job from the command line, or ask the operator to raise the limit."
            )


NO_LIMITS = JobLimits()


@dataclass(frozen=True)
class Selection:
    """The options of ``Database.read``, which docs/selections.md describes. Create one with ``build_selection``.

    If the option ``relationship`` is a mapping, its types are in ``relationship`` and it is ``type_weights``.
    """

    label: tuple[str, ...] = ()
    relationship: tuple[str, ...] = ()
    similarity: str | Mapping[str, str] | None = None
    distance: str | Mapping[str, str] | None = None
    weighted: bool = True
    combine: str | None = None
    through: tuple[str, ...] = ()
    vector: str | None = None
    properties: tuple[str, ...] = ()
    point: str | None = None
    metric: str | None = None
    query: str | None = None
    query_parameters: Mapping[str, Any] = field(default_factory=dict)
    node_ids: tuple[str, ...] | None = None
    relationship_ids: tuple[str, ...] | None = None
    key: str | Mapping[str, str] | None = None
    skip_incomplete: bool = False
    must_link: tuple[str, ...] = ()
    cannot_link: tuple[str, ...] = ()
    type_weights: Mapping[str, float] = field(default_factory=dict)

    @property
    def has_features(self) -> bool:
        """Whether node properties are read as coordinates."""
        return bool(self.vector or self.properties or self.point)

    @property
    def is_points(self) -> bool:
        """Whether it names features and no relationships. A query may still return pairs."""
        return self.has_features and _GRAPH_OPTIONS.isdisjoint(self.get_given_options())

    @property
    def is_only_nodes(self) -> bool:
        """Whether it names only nodes. A query may still return pairs."""
        return self.get_given_options().keys() <= {"label", "node_ids", "query", "query_parameters", *_NEUTRAL_OPTIONS}

    @property
    def decision_types(self) -> tuple[str, ...]:
        """The types of the relationships that record reviewed pairs."""
        return self.must_link + self.cannot_link

    @property
    def relationship_types(self) -> tuple[str, ...]:
        """All relationship types that it names."""
        return self.relationship + self.decision_types

    def get_given_options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, as ``build_selection`` takes them."""
        default = Selection()
        given = {name: value for name in _OPTION_NAMES if (value := getattr(self, name)) != getattr(default, name)}
        return given | {"relationship": self.type_weights} if self.type_weights else given

    def to_record(self) -> dict[str, Any]:
        """Return the JSON form that a run stores. Element ids, and values that JSON would alter, become digests."""
        given = self.get_given_options()
        for name in given.keys() & {*_ID_LIST_OPTIONS, "query_parameters"}:
            if name in _ID_LIST_OPTIONS or not _is_json(given[name]):
                given[name] = hashlib.sha256(repr(given[name]).encode()).hexdigest()[:16]
        return json.loads(json.dumps(given))


_OPTION_NAMES = tuple(option.name for option in fields(Selection) if option.name != "type_weights")
SELECTION_OPTION_NAMES = tuple(name for name in _OPTION_NAMES if name not in DECISION_OPTION_NAMES)


def build_selection(options: Mapping[str, Any]) -> Selection:
    """Validate the options of a selection.

    Parameters
    ----------
    options : mapping
        Values for ``SELECTION_OPTION_NAMES`` and ``DECISION_OPTION_NAMES``. None means not given.

    Returns
    -------
    Selection

    Raises
    ------
    InputError
        If an option is unknown or invalid, or two conflict.

    Examples
    --------
    >>> build_selection({"label": "Person", "relationship": {"KNOWS": 2}}).to_record()
    {'label': ['Person'], 'relationship': {'KNOWS': 2.0}}
    """
    for name in options:
        validation.validate_choice("option", name, _OPTION_NAMES)
    values = {name: _validate_option(name, value) for name, value in options.items() if value is not None}
    if isinstance(options.get("relationship"), Mapping):
        values["type_weights"] = _validate_type_weights(options["relationship"])
    if isinstance(values.get("key"), Mapping):
        values.setdefault("label", tuple(values["key"]))
    selection = Selection(**values)
    _check_conflicts(selection)
    _check_mappings(selection)
    return selection


def is_same_selection(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Return whether two stored selections ask for the same data."""
    return all(first.get(name) == second.get(name) for name in SELECTION_OPTION_NAMES if name not in _NEUTRAL_OPTIONS)


def is_repeatable(record: Mapping[str, Any]) -> bool:
    """Return whether a stored selection can be read again, which requires that no option is a digest."""
    return not _list_digests(record)


def restore_selection(record: Mapping[str, Any]) -> Selection:
    """Return a stored selection, without the options that are digests."""
    return build_selection({name: value for name, value in record.items() if name not in _list_digests(record)})


def _list_digests(record: Mapping[str, Any]) -> list[str]:
    return [name for name in (*_ID_LIST_OPTIONS, "query_parameters") if isinstance(record.get(name), str)]


def _is_json(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)


def _validate_option(name: str, value: Any) -> Any:
    if name in _ID_LIST_OPTIONS:
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise InputError(f"{name}={value!r:.80} must be a list of element ids.")
        return tuple(sorted(set(value)))
    if name == "query_parameters":
        if not isinstance(value, Mapping):
            raise InputError(f"query_parameters={value!r:.80} must map names to values.")
        return dict(value)
    if name == "query":
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"query={value!r:.80} must be Cypher text.")
        return value.strip().removesuffix(";")
    if name in _MAPPING_OPTIONS and isinstance(value, Mapping):
        return {item: validate_identifier(name, value[item]) for item in _validate_names(name, list(value))}
    option = next((option for option in SELECTION_OPTIONS if option.name == name), None)
    if option is None or option.kind == "strs":
        if isinstance(value, Mapping) and name != "relationship":
            raise InputError(f"{name}={value!r:.80} must be a name or a list. Only relationship= takes weights.")
        return _validate_names(name, value)
    if option.kind == "bool":
        return validation.validate_boolean(name, value)
    if option.choices:
        return validation.validate_choice(name, value, option.choices)
    return validate_identifier(name, value)


def _validate_names(option_name: str, value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not (names := dict.fromkeys(validate_identifier(option_name, item) for item in items)):
        raise InputError(f"{option_name} is an empty list. Name at least one, or omit it.")
    return tuple(names if option_name == "properties" else sorted(names))


def _validate_type_weights(mapping: Mapping[str, Any]) -> dict[str, float]:
    weights = {name: validation.validate_float(f"relationship[{name!r}]", mapping[name]) for name in sorted(mapping)}
    if not any(weights.values()):
        raise InputError(f"relationship={weights} selects no relationship. Give a type a weight above 0.")
    return weights


def _check_conflicts(selection: Selection) -> None:
    given = selection.get_given_options()
    for group in _EXCLUSIVE_OPTIONS:
        if len(names := [name for name in group if name in given]) > 1:
            raise InputError(f"Pass only one of {' and '.join(names)}: they conflict about what to read.")
    if "metric" in given and not selection.has_features:
        raise InputError("metric is for vector=, properties= or point=. Relationships take distance= or similarity=.")
    if "query_parameters" in given and "query" not in given:
        raise InputError("query_parameters belong to a query. Pass query=, or omit them.")
    if "through" in given and not given.keys() & {"label", "query", "node_ids"}:
        raise InputError("through names the shared neighbors. Also pass label= for the nodes to cluster.")
    if len(set(types := selection.relationship_types)) < len(types):
        raise InputError(
            f"The type {max(types, key=types.count)!r} is in more than one of relationship=, must_link= and "
            "cannot_link=. Name it once."
        )


def _check_mappings(selection: Selection) -> None:
    if selection.type_weights and selection.distance:
        raise InputError(
            f"relationship={selection.type_weights} holds similarities, so it conflicts with distance=. "
            "Pass a list of types, or similarity=."
        )
    for name, owner in (("similarity", "relationship"), ("distance", "relationship"), ("key", "label")):
        mapping, expected = getattr(selection, name), set(getattr(selection, owner))
        if not isinstance(mapping, Mapping):
            continue
        if unknown := mapping.keys() - expected:
            raise InputError(f"{name}={mapping} names {min(unknown)!r}, which is not in {owner}=. Add it there.")
        if name != "similarity" and (missing := expected - mapping.keys()):
            raise InputError(f"{name}={mapping} has no property for the {owner} {min(missing)!r}. Add one.")
