"""Convert numpy values to built-in types, for JSON and for databases, without importing numpy."""

import math
from collections.abc import Callable, Mapping
from typing import Any

_JSON_SCALAR_TYPES = {int, str, bool, type(None)}


def to_builtin(value: Any, convert_scalar: Callable[[Any], Any] = lambda scalar: scalar) -> Any:
    """Convert arrays and tuples to lists, and mappings to dicts with string keys, recursively.

    Parameters
    ----------
    value : object
        Any nesting of mappings, sequences, arrays and scalars.
    convert_scalar : callable, optional
        Applied to each scalar after its conversion from numpy. It must return None, booleans, integers and strings
        unchanged.

    Examples
    --------
    >>> import numpy as np
    >>> to_builtin({1: (np.float32(0.5), np.arange(2))})
    {'1': [0.5, [0, 1]]}
    """
    if type(value) in _JSON_SCALAR_TYPES:
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_builtin(item, convert_scalar) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (
            list(value)
            if set(map(type, value)) <= _JSON_SCALAR_TYPES
            else [to_builtin(item, convert_scalar) for item in value]
        )
    return convert_scalar(value)


def to_json_value(value: Any) -> Any:
    """Convert as ``to_builtin``, to strict JSON: NaN becomes None, and infinities and other types become strings.

    Examples
    --------
    >>> to_json_value([math.nan, -math.inf, 0.5, 1j])
    [None, '-inf', 0.5, '1j']
    """
    return to_builtin(value, _to_json_scalar)


def _to_json_scalar(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | str) else str(value)
