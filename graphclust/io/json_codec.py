"""Encode values and node keys as JSON plus numeric arrays. Decoding cannot run code."""

import datetime
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from graphclust.core.errors import InputError
from graphclust.core.typing import Array

_COLLECTION_TYPES: dict[str, type] = {"tuple": tuple, "frozenset": frozenset, "set": set}
# The type, formatter and parser of each tag. datetime is a subclass of date, so it comes first.
_TEXT_CODECS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "complex": (complex, str, complex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "uuid": (UUID, str, UUID),
}
_JSON_SCALAR_TYPES = {str, int, float, bool, type(None)}


def encode_value(value: Any, arrays: dict[str, Array]) -> Any:
    """Return a value for ``json.dumps``, in which ``{tag: content}`` represents each type that JSON lacks.

    Arrays are added to ``arrays``, and the value refers to them by name.

    >>> encode_value([("a", 1), {2: b"x"}], {})
    [{'tuple': ['a', 1]}, {'dict': [[2, {'bytes': '78'}]]}]
    """
    if type(value) in _JSON_SCALAR_TYPES:
        return value
    if isinstance(value, list):
        return value if set(map(type, value)) <= _JSON_SCALAR_TYPES else [encode_value(item, arrays) for item in value]
    if isinstance(value, np.ndarray | np.datetime64 | np.timedelta64) and not value.dtype.hasobject:
        arrays[name := f"array{len(arrays)}"] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if isinstance(value, np.generic):
        return encode_value(value.item(), arrays)
    if isinstance(value, Mapping):
        return {"dict": [[encode_value(key, arrays), encode_value(item, arrays)] for key, item in value.items()]}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.Index):
        return {"index": encode_value(_encode_index(value), arrays)}
    if pandas and isinstance(value, pandas.Timestamp | pandas.Timedelta | pandas.Period | pandas.Interval):
        return {"item": encode_value(pandas.Index([value]), arrays)}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    for tag, value_type in _COLLECTION_TYPES.items():
        if isinstance(value, value_type):
            return {tag: encode_value(list(value), arrays)}  # type: ignore[call-overload]
    for tag, (value_type, format_value, _) in _TEXT_CODECS.items():
        if isinstance(value, value_type):
            return {tag: format_value(value)}
    if isinstance(value, str | int | float):  # a subclass, such as an enumeration's member
        return value
    raise InputError(
        f"{value!r} is a {type(value).__name__}, which cannot be saved. Give nodes plain keys: text, numbers, dates "
        "or tuples of them."
    )


def decode_value(value: Any, arrays: Mapping[str, Array]) -> Any:
    """Invert ``encode_value``."""
    if isinstance(value, list):
        return value if set(map(type, value)) <= _JSON_SCALAR_TYPES else [decode_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    if tag in _TEXT_CODECS:
        return _TEXT_CODECS[tag][2](content)
    builders: dict[str, Callable[[Any], Any]] = {
        **_COLLECTION_TYPES,
        "dict": dict,
        "array": lambda name: arrays[name],
        "scalar": lambda name: arrays[name][()],
        "range": lambda parts: range(*parts),
        "timedelta": lambda parts: datetime.timedelta(*parts),
        "index": _decode_index,
        "item": lambda index: index[0],
    }
    return builders[tag](decode_value(content, arrays))


def _encode_index(index: Any) -> dict[str, Any]:
    if isinstance(index, pd.MultiIndex):
        return {"levels": [index.get_level_values(i) for i in range(index.nlevels)]}
    if isinstance(index, pd.RangeIndex):
        return {"name": index.name, "values": range(index.start, index.stop, index.step)}
    if index.dtype == object:
        return {"name": index.name, "values": index.tolist()}
    # Arrow's stream format keeps time zones, categories, periods and nullable types.
    table = pa.Table.from_pandas(pd.DataFrame({"key": index.array}), preserve_index=False)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return {"name": index.name, "arrow": np.frombuffer(sink.getvalue(), np.uint8)}


def _decode_index(parts: dict[str, Any]) -> Any:
    if "levels" in parts:
        return pd.MultiIndex.from_arrays(parts["levels"])
    if "arrow" in parts:
        index = pd.Index(pa.ipc.open_stream(parts["arrow"].tobytes()).read_pandas()["key"])
    else:
        index = pd.Index(parts["values"], None if isinstance(parts["values"], range) else object, tupleize_cols=False)
    return index.set_names([parts["name"]])
