"""Convert Python, numpy and pandas values to the property types of Neo4j."""

from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
lazy import neo4j.spatial
lazy import neo4j.time
lazy import neo4j.vector
lazy import pandas as pd
lazy import pytz

from graphclust.core.errors import InputError
from graphclust.neo4j.client.cypher import validate_identifier

_DATE_UNITS = ("Y", "M", "W", "D")


def convert_column(name: Any, values: Any, entity: str) -> list[Any]:
    """Convert an attribute to values that the driver sends as the corresponding Neo4j types.

    Parameters
    ----------
    name : str
        The attribute.
    values : sequence, ndarray or Series
        NaN, NaT and NA are missing values.
    entity : {"node", "edge"}
        For error messages.

    Returns
    -------
    list
        With None for a missing value.

    Raises
    ------
    InputError
        If Neo4j has no type for a value.

    Examples
    --------
    >>> convert_column("day", np.array(["2020-01-02", "NaT"], "datetime64[D]"), "node")
    [datetime.date(2020, 1, 2), None]
    """
    validate_identifier(f"{entity} attribute's name", name)
    values = values.tolist() if hasattr(values, "dtype") and values.dtype.kind not in "mM" else list(values)
    if set(map(type, values)) <= {str, float, bool}:  # the usual case, at a fraction of the cost
        return [value if value == value else None for value in values]
    converted = []
    for value in values:
        try:
            converted.append(_convert_value(value))
        except TypeError:
            raise InputError(
                f"The {entity} attribute {name!r} holds {value!r:.60}, which Neo4j cannot store. "
                "Convert it to text, a number or a list of one type without gaps, or remove it."
            ) from None
    return converted


def _convert_value(value: Any) -> Any:
    """Raise ``TypeError`` for a value that has no Neo4j type."""
    if type(value) is int and abs(value) < 2**63:
        return value
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, neo4j.vector.Vector):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "bif" and value.ndim == 1:
        return value.tolist()
    if isinstance(value, list | tuple | np.ndarray) and not isinstance(
        value, neo4j.spatial.Point | neo4j.time.Duration
    ):
        items = list(map(_convert_scalar, value))
        if len(type_names := set(map(_get_type_name, items))) > 1 and type_names != {"int", "float"}:
            raise TypeError
        return items
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else _convert_scalar(value)


def _convert_scalar(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):  # item() would give nanoseconds as an integer
        unit = np.datetime_data(value.dtype)[0]
        if isinstance(value, np.datetime64):
            value = value.item() if unit in _DATE_UNITS else pd.Timestamp(value)
        elif unit in _DATE_UNITS[:2]:
            value = neo4j.time.Duration(months=value.astype("timedelta64[M]").item())
        else:
            value = pd.Timedelta(value)
    if isinstance(value, pd.Timestamp) and not value.nanosecond:  # the driver limits a Timestamp to the years 1677-2262
        value = value.to_pydatetime()
    if type(value) is datetime and isinstance(value.tzinfo, ZoneInfo):  # the driver crashes the interpreter on these
        value = value.astimezone(pytz.timezone(value.tzinfo.key))
    if isinstance(value, time) and value.tzinfo and value.utcoffset() is None:  # a named zone needs a date
        raise TypeError
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise TypeError
    is_temporal = isinstance(value, neo4j.time.Date | neo4j.time.Time | neo4j.time.DateTime | neo4j.time.Duration)
    is_builtin = isinstance(value, bool | int | float | str | date | time | timedelta) and value is not pd.NaT
    if not (is_builtin or is_temporal or isinstance(value, neo4j.spatial.Point)):
        raise TypeError
    return value


def _get_type_name(value: Any) -> str:
    """Return a name that is equal for values that one Neo4j list can hold."""
    if isinstance(value, timedelta | neo4j.time.Duration):
        return "duration"
    name = "datetime" if isinstance(value, datetime) else type(value).__name__.lower()
    return f"zoned {name}" if getattr(value, "tzinfo", None) else name
