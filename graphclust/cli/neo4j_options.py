"""The options that select a Neo4j server and the data to read from it."""

import inspect
import json
import os
from dataclasses import dataclass, field
from typing import Annotated, Any

from graphclust.cli.command import OptionGroup, build_parameter
from graphclust.cli.method_options import MethodOptions
from graphclust.cli.options import DataOptions, DeclaredOptions, declare_option, format_flag, split_list
from graphclust.core.errors import InputError
from graphclust.neo4j.schema.options import WRITE_OPTIONS
from graphclust.neo4j.schema.selection_options import SELECTION_OPTIONS
lazy from graphclust.neo4j.database import Database, connect

_FILE_ONLY_REMEDIES = {
    "result": "a rerun under the same --name starts from the stored run",
    "decisions": "decisions are relationships, whose types --must-link and --cannot-link name",
}
_METAVARS = {"query": "CYPHER", "properties": "A,B"}
_MAPPING_HELP = {"relationship": " TYPE=0.1 gives a type a weight.", "key": " LABEL=PROPERTY names one for a label."}


@dataclass(frozen=True)
class ConnectionOptions(OptionGroup):
    """The server. Each option defaults to its environment variable."""

    uri: Annotated[str | None, declare_option("Neo4j", "URI", "Default: NEO4J_URI, or bolt://localhost:7687.")] = None
    username: Annotated[str | None, declare_option("Neo4j", "NAME", "Default: NEO4J_USERNAME, or neo4j.")] = None
    password: Annotated[
        str | None, declare_option("Neo4j", "TEXT", "Default: NEO4J_PASSWORD, which other users cannot see.")
    ] = field(default=None, repr=False)
    database: Annotated[str | None, declare_option("Neo4j", "NAME", "Default: NEO4J_DATABASE, or the home one.")] = None

    def connect(self) -> Database:
        """Return a connection, to be used as a context manager."""
        password = self.password or os.environ.get("NEO4J_PASSWORD")
        auth = (self.username or os.environ.get("NEO4J_USERNAME") or "neo4j", password) if password else None
        return connect(self.uri, auth, self.database or os.environ.get("NEO4J_DATABASE"))


class SelectionOptions(OptionGroup):
    """The nodes and relationships to read, apart from ``DataOptions``. ``given`` has keywords of ``Database.read``."""

    def __init__(self, param: list[str] | None, **values: Any) -> None:
        self.given = {name: value for name, value in values.items() if value not in (None, False, [])}
        if "properties" in self.given:
            self.given["properties"] = split_list(self.given["properties"])
        if "relationship" in self.given:
            self.given["relationship"] = _parse_type_weights(self.given["relationship"])
        if "key" in self.given:
            keys = self.given["key"]
            self.given["key"] = _parse_mapping("key", keys) if len(keys) > 1 or "=" in keys[0] else keys[0]
        if param:
            self.given["query_parameters"] = dict(map(_parse_query_parameter, param))

    def get_keywords(self, data_options: DataOptions) -> dict[str, Any]:
        """Return the whole selection. ``--similarity`` and ``--distance`` may name a property for each type."""
        keywords = self.given | data_options.get_keywords()
        for name in ("similarity", "distance"):
            if "=" in keywords.get(name, ""):
                keywords[name] = _parse_mapping(name, [keywords[name]])
        return keywords

    @classmethod
    def parameters(cls) -> list[inspect.Parameter]:
        data_options = {"weighted", *(parameter.name for parameter in DataOptions.parameters())}
        parameters = []
        for option in (option for option in SELECTION_OPTIONS if option.name not in data_options):
            if option.kind == "bool":
                declaration = declare_option("Selection", "", option.help, format_flag(option.name))
                parameters.append(build_parameter(option.name, Annotated[bool, declaration], False))
            else:
                value_type, suffix = (
                    (list[str], " May be repeated.")
                    if option.kind == "strs" or option.name in _MAPPING_HELP
                    else (str, "")
                )
                suffix += _MAPPING_HELP.get(option.name, "")
                declaration = declare_option("Selection", _METAVARS.get(option.name, "NAME"), option.help + suffix)
                parameters.append(build_parameter(option.name, Annotated[value_type | None, declaration]))
        declaration = declare_option("Selection", "NAME=JSON", "A parameter of the query. May be repeated.")
        return [*parameters, build_parameter("param", Annotated[list[str] | None, declaration])]


class WriteOptions(DeclaredOptions):
    """The options of ``Database.write``."""

    declarations, panel = WRITE_OPTIONS, "Writing"


def convert_method_options(method_options: MethodOptions) -> dict[str, Any]:
    """Return a method's options for ``Database.cluster``, where pairs are relationship types rather than files."""
    options = dict(method_options.options)
    for name, value in options.items():
        kind = method_options.method.get_option(name).kind
        if kind in _FILE_ONLY_REMEDIES:
            raise InputError(f"{format_flag(name)} is for files. In Neo4j, {_FILE_ONLY_REMEDIES[kind]}.")
        options[name] = split_list([value]) if kind == "pairs" else value
    return options


def _parse_mapping(name: str, values: list[str]) -> dict[str, str]:
    entries = [entry.partition("=") for entry in split_list(values)]
    if not all(all(entry) for entry in entries) or len({entry[0] for entry in entries}) < len(entries):
        raise InputError(f"{format_flag(name)} takes one property, or distinct NAME=PROPERTY entries, not {values}.")
    return {key: value for key, _, value in entries}


def _parse_type_weights(values: list[str]) -> list[str] | dict[str, float]:
    """Return relationship types, with their weights if any has one. The default weight is 1."""
    if not any("=" in value for value in values):
        return values
    try:
        entries = [entry.partition("=") for entry in split_list(values)]
        return {name: float(weight) if separator else 1.0 for name, separator, weight in entries}
    except ValueError:
        raise InputError(f"--relationship takes TYPE or TYPE=NUMBER, as in FROM_IP=0.1, not {values}.") from None


def _parse_query_parameter(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        raise InputError(
            f"""--param takes a name and a JSON value, as in 'year=2020' or 'city="Oslo"', not {text!r}."""
        ) from None
