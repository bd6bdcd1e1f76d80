"""Read the per-item options: ``categories``, ``must_link``, ``cannot_link`` and ``assigned``."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from graphclust.anticluster.constraints import UNASSIGNED, Category, build_sets_from_codes
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph import frames
from graphclust.graph.graph_libraries import is_library_graph, read_library_graph
from graphclust.graph.keys import Keys
from graphclust.partition.alignment import align_codes
from graphclust.partition.label_encoding import MISSING, read_labeling


def is_dataframe(data: Any) -> bool:
    """Return whether ``data`` is a pandas DataFrame, without importing pandas."""
    return frames.is_instance(data, "pandas", "DataFrame")


def resolve_column_names(data: Any, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Replace the names of columns or node attributes in ``options`` by their values.

    Returns ``data`` without those columns, and the options, in which ``categories`` is a list of (name, values).
    """
    used_names: list[Any] = []

    def take_column(option: str, name: Any) -> Any:
        used_names.append(name)
        return _get_column(data, option, name)

    resolved = {
        option: take_column(option, value) if np.isscalar(value) else value for option, value in options.items()
    }
    categories = options["categories"]
    if categories is None:
        resolved["categories"] = []
    elif np.isscalar(categories):
        resolved["categories"] = [(categories, resolved["categories"])]
    elif is_dataframe(categories) or (isinstance(categories, Mapping) and all(map(_is_vector, categories.values()))):
        resolved["categories"] = list(categories.items())
    elif isinstance(categories, list | tuple) and _is_name_list(data, categories):
        resolved["categories"] = [(name, take_column("categories", name)) for name in categories]
    elif isinstance(categories, np.ndarray | list | tuple) and len(categories) and _is_vector(categories[0]):
        vectors = (
            categories
            if len(categories) < len(categories[0])
            else np.asarray(categories, getattr(categories, "dtype", object)).T
        )
        resolved["categories"] = [(f"category {index}", values) for index, values in enumerate(vectors)]
    else:
        resolved["categories"] = [(getattr(categories, "name", None) or "category", categories)]
    return data.drop(columns=used_names) if is_dataframe(data) else data, resolved


def describe_source(data: Any, values: Any) -> Any:
    """Return what ``Result.parameters`` records of an option: its column names, never its values."""
    if isinstance(values, list | tuple) and _is_name_list(data, values):
        return [str(name) for name in values]
    if is_dataframe(values):
        return [str(name) for name in values.columns]
    name = values if np.isscalar(values) else getattr(values, "name", None)
    return "<the values given>" if name is None else str(name)


def _is_vector(values: Any) -> bool:
    return isinstance(values, list) or getattr(values, "ndim", 0) == 1


def _get_columns(data: Any) -> Any:
    """Return a DataFrame itself, the node attributes of a graph as a DataFrame, or an empty dict."""
    if is_dataframe(data):
        return data
    keys = getattr(read_library_graph(data) if is_library_graph(data) else data, "keys", None)
    return keys.get_attributes() if isinstance(keys, Keys) else {}


def _is_name_list(data: Any, values: Any) -> bool:
    """Return whether a list holds column names. One of length n_items does only if all exist and are distinct."""
    names = list(columns := _get_columns(data))
    if not names or not all(map(np.isscalar, values[:1])):
        return not values
    return len(values) != len(columns) or len(set(values) & set(names)) == len(values)


def _get_column(data: Any, option: str, name: str) -> Any:
    if name not in (names := list(columns := _get_columns(data))):
        hint = validation.format_suggestion(name, names) if names else "Pass its values, one for each item."
        raise InputError(f"{option}={name!r}: the data has no such column or node attribute. {hint}")
    return columns[name] if columns is data else columns[name].array


class ConstraintReader:
    """Aligns per-item values with the items: by key if both have keys, otherwise by index.

    Parameters
    ----------
    keys : Keys
        The keys of the items.
    keyed : bool
        False if the data is a plain array, whose keys are only its indices.
    """

    def __init__(self, keys: Keys, *, keyed: bool) -> None:
        self.keys, self.keyed = keys, keyed

    def read_codes(self, values: Any, option: str) -> tuple[IntArray, list[Any]]:
        """Return the codes (n_items,) and their sorted values. None, NaN and blank strings are ``MISSING``."""
        labeling = read_labeling(values, option)
        if not self.keyed and labeling.ordered and len(labeling.codes) == len(self.keys):
            labeling = replace(labeling, keys=None)
        names = labeling.names.tolist()
        is_present = np.array([not isinstance(name, str) or bool(name.strip()) for name in names] + [False])
        new_codes = np.where(is_present, is_present.cumsum() - 1, MISSING)
        return new_codes[align_codes(labeling, self.keys)], [
            name for name, is_kept in zip(names, is_present, strict=False) if is_kept
        ]

    def read_category(self, name: Any, values: Any) -> Category:
        """Read a categorical column. Missing values form one additional category."""
        codes, names = self.read_codes(values, f"The category {name!r}")
        texts = [format_value(value) for value in names] + ["(missing)"] * bool((codes == MISSING).any())
        return Category(str(name), np.where(codes == MISSING, len(names), codes), texts)

    def read_links(self, values: Any, option: str) -> sparse.csc_array | None:
        """Read sets of at least two items, from one value per item or from tuples of keys."""
        if values is None:
            return None
        if isinstance(values, Set) or (isinstance(values, Iterable) and not hasattr(values, "__getitem__")):
            values = sorted(values, key=repr) if isinstance(values, Set) else list(values)
        if getattr(values, "ndim", 1) == 2 and values.shape[1] > 1:
            values = np.asarray(values, object).tolist()
        if isinstance(values, list | tuple) and all(isinstance(link, list | tuple | Set) for link in values):
            sets = self._build_sets_from_keys(values, option)
        else:
            codes, names = self.read_codes(values, option)
            sets = build_sets_from_codes(codes, len(names))
        sets = sets[:, np.flatnonzero(np.diff(sets.indptr) > 1)]
        return sets if sets.nnz else None

    def _build_sets_from_keys(self, links: Any, option: str) -> sparse.csc_array:
        try:
            items = self.keys.get_indices(chain.from_iterable(links))
        except (InputError, TypeError) as error:
            raise InputError(f"{option} must list the keys of items. {error}") from error
        indptr = np.cumsum([0, *map(len, links)])
        sets = sparse.csc_array((np.ones(len(items), np.int32), items, indptr), shape=(len(self.keys), len(links)))
        sets.sum_duplicates()
        if option == "cannot_link" and sets.nnz < len(items):
            duplicate = self.keys.as_list[sets.indices[sets.data.argmax()]]
            raise InputError(f"cannot_link keeps {duplicate!r} apart from itself. Drop that link.")
        sets.data[:] = 1
        return sets

    def read_assignments(self, values: Any, n_groups: int | None) -> tuple[IntArray, list[str], int]:
        """Return each item's group or ``UNASSIGNED``, the group names (empty if numbered) and the number of groups.

        Integers below ``n_groups`` are group numbers, and -1 is unassigned. Other values are names, numbered in sorted
        order.
        """
        is_empty = isinstance(values, Mapping) and not values
        codes, names = self.read_codes([None] * len(self.keys) if is_empty else values, "assigned")
        texts = [format_value(name) for name in names]
        groups = [text for text in texts if text != str(UNASSIGNED)]
        is_numeric = all(text.isascii() and text.isdigit() for text in groups)
        n_total = len(groups) if n_groups is None else n_groups
        if is_numeric and all(int(text) < n_total and text == str(int(text)) for text in groups):
            return np.array([*map(int, texts), UNASSIGNED])[codes], [], n_total
        if len(groups) > n_total or (is_numeric and len(groups) < n_total):
            raise InputError(
                f"assigned holds the groups {validation.format_values(groups, 8)}, but there are {n_total} groups. "
                f"Use numbers from 0 to {n_total - 1} or up to {n_total} names, and leave unassigned items empty."
            )
        groups = sorted(groups, key=lambda text: int(text) if is_numeric else text)
        index_by_name = {text: group for group, text in enumerate(groups)}
        new_names = [name for name in (f"new {i + 1}" for i in range(n_total)) if name not in index_by_name]
        return (
            np.array([index_by_name.get(text, UNASSIGNED) for text in [*texts, ""]])[codes],
            (groups + new_names)[:n_total],
            n_total,
        )


def format_value(value: Any) -> str:
    """Format a value as the user wrote it, although pandas turns 2 into 2.0 in a column with missing values."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
