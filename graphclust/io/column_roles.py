"""Assign the roles of id and feature to a table's columns. Ambiguous cases raise an error that names the option."""

import re

import numpy as np
import pyarrow.compute as pc

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.graph.column_names import find_edge_columns, is_id_name, normalize_name, split_words
from graphclust.io.graph_tables import validate_ids
from graphclust.io.read_options import ColumnRoles
from graphclust.io.table import Table

_LABEL_WORDS = frozenset({"label", "labels", "class", "cluster", "community", "group", "fold", "truth", "gt", "target"})
_LABEL_WORDS |= {"species", "category", "partition"}
_PHONE_WORDS = frozenset({"phone", "telephone", "tel", "mobile", "fax", "msisdn"})
_COORDINATE_NAMES = frozenset({"x", "y", "z", "lat", "latitude", "lon", "lng", "long", "longitude"})
_PHONE_NUMBER = re.compile(r"\+?[\d .]{6,}")
_MAX_EDGE_COLUMNS = 3  # two endpoints and a weight; a wider table is an edge list only if its names say so
_MIN_ROWS = 5  # fewer values show no pattern
_MAX_CLASSES = 100  # a column with more distinct integers is a count
_MIN_ID_DIGITS = 4  # of distinct integers of one length in the first column, such as customer numbers
_MIN_CODE = 10**8  # integers above this and of similar length, in any column, may be phone or account numbers


def is_edge_list(table: Table, roles: ColumnRoles) -> bool | None:
    """Return whether the rows are edges rather than points, or None if they could be either."""
    if roles.matrix or "graph" not in roles.input_types:
        return False
    if roles.edge_flags or roles.point_flags or roles.id or len(table.columns) < 2:
        return bool(roles.edge_flags)
    if endpoint_columns := find_edge_columns(table.column_names):
        n_numeric = sum(table.is_numeric(name) for name in table.columns if name not in endpoint_columns)
        return True if n_numeric < _MAX_EDGE_COLUMNS or _have_common_values(table, *endpoint_columns) else None
    return None if _may_start_with_endpoints(table, "table" in roles.input_types) else False


def _may_start_with_endpoints(table: Table, accepts_text: bool) -> bool:
    first, second = names = table.column_names[:2]
    if len(table.columns) > _MAX_EDGE_COLUMNS or any(_is_coordinate_name(n) or table.is_vector(n) for n in names):
        return False
    if is_id_name(first) and not is_id_name(second) and table.is_unique(first):
        return False
    if not any(map(table.is_numeric, names)):
        return _have_common_values(table, first, second) or not (accepts_text or table.is_unique(first))
    if not all(table.is_numeric(name) and _is_integer(table, name) for name in names):
        return False
    are_ids = all(map(is_id_name, names)) and not table.is_unique(first)
    return are_ids or not table.has_header or _have_common_values(table, first, second)


def _have_common_values(table: Table, first: str, second: str) -> bool:
    """Return whether a quarter of one column's distinct values occur in the other."""
    a, b = (pc.unique(table.get_cells(name)) for name in (first, second))
    return bool(4 * pc.sum(pc.is_in(a, b)).as_py() >= min(len(a), len(b)))


def _is_label_name(name: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(split_words(re.sub(r"[\W_]*\d+$", "", name))[-1:])


def _is_coordinate_name(name: str) -> bool:
    return normalize_name(name) in _COORDINATE_NAMES


def _is_integer(table: Table, name: str) -> bool:
    return all(cell.removesuffix(".0").isdecimal() for cell in table.get_sample(name))


def is_index_column(table: Table, name: str) -> bool:
    """Return whether a column is the first and has no name in the header, as pandas and R write their index."""
    return bool(table.has_header) and name == "column 1"


def _is_id(table: Table, name: str) -> bool:
    """Return whether a column's name or its leading zeros show that it identifies rows."""
    if (is_id_name(name) or is_index_column(table, name)) and (
        not table.is_numeric(name) or _is_integer(table, name) or normalize_name(name) == "id"
    ):
        return True
    return any(len(cell) > 1 and cell[0] == "0" and cell.isdecimal() for cell in table.get_sample(name))


def find_id_column(table: Table, roles: ColumnRoles) -> str | None:
    """Return ``roles.id``, or else the first unique column that is an id or holds text, or None."""
    if roles.id is not None:
        return validate_ids(table, table.find_column(roles.id))
    used = {*table.find_columns(name for name in (*roles.columns, *roles.include) if "*" not in name)}
    used |= {*map(table.find_column, roles.reserved), *table.find_columns(roles.features)}
    names = [name for name in table.columns if name not in used and not table.is_vector(name)]
    id_names = sorted((name for name in names if _is_id(table, name)), key=lambda name: normalize_name(name) != "id")
    text_names = [name for name in names if not table.is_numeric(name) and not _is_label_name(name)]
    return next(filter(table.is_unique, id_names + text_names), None)


def find_feature_columns(table: Table, roles: ColumnRoles, id_column: str | None) -> tuple[list[str], dict[str, str]]:
    """Return the columns to cluster by, and the reason for each column that was excluded automatically."""
    if roles.input_types == ("nothing",):
        return [], {}
    excluded = {id_column, *map(table.find_column, roles.reserved), *table.find_columns(roles.exclude)}
    included = table.find_columns(roles.include)
    reasons: dict[str, str] = {}
    if roles.columns:
        features = [name for name in table.find_columns([*roles.columns, *included]) if name not in excluded]
    else:
        names = [name for name in table.columns if name not in excluded]
        if len(vector_names := list(filter(table.is_vector, names))) > 1:
            vectors = validation.format_values(vector_names)
            raise InputError(f"{table.title} has several vectors: {vectors}. Choose with --columns.")
        for name in names:
            if name not in included and (reason := _get_exclusion_reason(table, name, roles, vector_names)):
                reasons[name] = reason
        features = [name for name in names if name not in reasons]
        if roles.input_types != ("table",) and not roles.matrix and len(table) != len(features):
            _reject_ambiguous_columns(table, features, included, check_labels="table" not in roles.input_types)
    # For a method that takes a table, constraints alone are sufficient.
    if not (features or "nothing" in roles.input_types or ("table" in roles.input_types and roles.reserved)):
        explanation = "".join(f" {name!r} is {reason}." for name, reason in list(reasons.items())[:10])
        explanation += f" {id_column!r} has the ids." if id_column else ""
        raise InputError(
            f"{table.title} has no column to cluster by.{explanation} Name some with --columns, or pass --kind edges "
            "if the rows are edges."
        )
    return features, reasons


def _get_exclusion_reason(table: Table, name: str, roles: ColumnRoles, vector_names: list[str]) -> str | None:
    if roles.matrix:
        return None
    if vector_names:
        return None if name in vector_names else "beside a vector"
    if not (cells := table.get_sample(name)):
        return "empty"
    words = split_words(name)
    if words[:1] in (["confidence"], ["stray"]) and any(map(_is_label_name, table.columns)):
        return "an earlier result"
    if roles.input_types == ("table",):  # every column is a partition
        if table.is_unique(name) and len(table) >= _MIN_ROWS:
            return "an id"
        return "no labels" if table.is_numeric(name) and any("." in c.removesuffix(".0") for c in cells) else None
    if re.fullmatch(r"level_\d+", name) and "cluster" in table.columns:
        return "an earlier result"
    if _is_id(table, name):
        return "an id"
    if _is_label_name(name):
        return "a label"
    if table.is_numeric(name):
        is_phone = not _PHONE_WORDS.isdisjoint(words) and all(_PHONE_NUMBER.fullmatch(cell) for cell in cells)
        return "a phone number" if is_phone and all(c.removesuffix(".0").count(".") != 1 for c in cells) else None
    if table.parse_dates(name):
        return None if "table" in roles.input_types and not roles.data_options else "a date"
    is_category = "table" in roles.input_types and 2 * len(set(cells)) <= max(len(cells), 4)
    return None if is_category and not table.get_text(name).dropna().is_unique else "text"


def _reject_ambiguous_columns(table: Table, features: list[str], included: list[str], check_labels: bool) -> None:
    """Raise for a numeric column whose name implies no role, but whose values are those of ids or labels."""
    if len(features) < 2 or len(table) < _MIN_ROWS:
        return
    numeric_names = list(filter(table.is_numeric, features))
    integer_names = [name for name in numeric_names if _is_integer(table, name)]
    for name in numeric_names:
        is_target = normalize_name(name) == "y" and "x" not in map(normalize_name, table.columns)
        if name in included or (_is_coordinate_name(name) and not is_target):
            continue
        values = table.get_numbers(name, allow_missing=True)
        low, high = np.nanmin(values), np.nanmax(values)
        if _MIN_CODE <= low < high < 10_000 * low and not np.nansum(values % 1):
            role, id_option = "a phone or account number: it holds only long integers", ""
        elif name in integer_names:
            n_distinct = len(np.unique(values))
            is_consecutive = high - low == n_distinct - 1 and not np.isnan(values).any()
            has_fixed_length = name == table.column_names[0] and _MIN_ID_DIGITS <= len(f"{low:.0f}") == len(
                f"{high:.0f}"
            )
            has_few_values = 1 < n_distinct <= min(_MAX_CLASSES, len(table) // 2) and low <= 1 and is_consecutive
            if n_distinct == len(table) and (is_consecutive or has_fixed_length):
                role, id_option = "an id: each row has its own integer", f"--id {name!r} or "
            elif check_labels and has_few_values and (len(integer_names) == 1 or is_target):
                role, id_option = f"a label: it holds only the integers {low:.0f} to {high:.0f}", ""
            else:
                continue
        else:
            continue
        raise InputError(
            f"In {table.title}, the column {name!r} looks like {role}. Pass {id_option}--exclude {name!r} if it is "
            f"one, or --include {name!r} to cluster by it."
        )
