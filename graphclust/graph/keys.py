"""Node keys: the user's identifiers of the nodes, and their mapping to array indices."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray

# A dataclass evaluates its annotations, which would import pandas. An alias is evaluated lazily.
type KeyValues = range | list[Any] | pd.Index
type Columns = Mapping[Any, Any] | pd.DataFrame

NOT_FOUND = -1
_DUPLICATE = -2


@dataclass(frozen=True, eq=False)
class Keys:
    """The key of each node, in index order.

    Attributes
    ----------
    values : range, list or pandas.Index
        The keys.
    origin : object, optional
        A reader's record of where the nodes came from. Methods pass it on unread, for a writer to use.
    attributes : DataFrame or mapping of sequences, optional
        The node attributes of the input, in index order. They are not saved with a result.
    """

    values: KeyValues
    origin: Any = None
    attributes: Columns | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def as_list(self) -> list[Any]:
        """The keys as plain Python values."""
        return self.values.tolist() if hasattr(self.values, "tolist") else list(self.values)

    @cached_property
    def _index_by_key(self) -> dict[Hashable, int]:
        index_by_key = dict(zip(self.as_list, range(len(self)), strict=True))
        if len(index_by_key) < len(self):
            index_by_key |= {key: _DUPLICATE for index, key in enumerate(self.as_list) if index_by_key[key] != index}
        return index_by_key

    def to_index(self) -> pd.Index:
        """Return the keys as a pandas index. The index of an input DataFrame is returned unchanged."""
        if isinstance(self.values, pd.Index):
            return self.values
        return pd.Index(self.values, name="node", tupleize_cols=False)

    def get_attributes(self) -> pd.DataFrame:
        """Return the node attributes as a DataFrame indexed by key. Without attributes it has no columns."""
        if self.attributes is None or not len(self.attributes.keys()):
            return pd.DataFrame(index=self.to_index())
        return pd.DataFrame(self.attributes).set_axis(self.to_index())

    def equals(self, other: Keys) -> bool:
        """Return whether ``other`` has the same keys in the same order."""
        if isinstance(self.values, range) and isinstance(other.values, range):
            return self.values == other.values
        return self.values is other.values or self.as_list == other.as_list

    def find_indices(self, keys: Iterable[Any]) -> IntArray:
        """Return the index of each of ``keys``, or ``NOT_FOUND``. A key that several nodes share is an InputError."""
        if isinstance(keys, range) and isinstance(self.values, range) and self.values == range(len(self)):
            indices = np.arange(keys.start, keys.stop, keys.step)
            return np.where((indices >= 0) & (indices < len(self)), indices, NOT_FOUND)
        keys = list(keys)
        indices = np.fromiter(map(self._index_by_key.get, keys, repeat(NOT_FOUND)), np.int64, len(keys))
        if (indices == _DUPLICATE).any():
            raise InputError(f"Several nodes have the key {keys[indices.argmin()]!r}. Give each node its own key.")
        return indices

    def get_indices(self, keys: Iterable[Any]) -> IntArray:
        """Return the index of each of ``keys``. An unknown or shared key is an InputError."""
        keys = list(keys)
        indices = self.find_indices(keys)
        if (indices == NOT_FOUND).any():
            known_keys = validation.format_values(self.as_list, 5)
            raise InputError(f"No node has the key {keys[indices.argmin()]!r}. The keys are {known_keys}.")
        return indices
