"""Validation of scalar parameters. Each message states ``name=value`` and the allowed values."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice
from numbers import Real
from typing import Any

from graphclust.core.errors import InputError


def is_number(value: Any) -> bool:
    """Return whether ``value`` is a real number. Booleans are not."""
    return isinstance(value, Real) and not isinstance(value, bool)


def validate_integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Return the parameter ``name`` as an int, or raise ``InputError`` unless ``low <= value <= high``."""
    if not (is_number(value) and low <= value < math.inf and value == int(value) and (high is None or value <= high)):
        allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{name}={value!r:.80} must be an integer {allowed}.")
    return int(value)


def validate_float(name: str, value: Any, low: float = 0.0, high: float = math.inf, *, above: bool = False) -> float:
    """Return the parameter ``name`` as a finite float, or raise ``InputError`` unless ``low <= value <= high``.

    With ``above``, ``value`` must be greater than ``low``.
    """
    if not (is_number(value) and math.isfinite(value) and low <= value <= high) or (above and value == low):
        lower = "" if low == -math.inf else f" above {low:g}" if above else f" of at least {low:g}"
        upper = "" if high == math.inf else f" and at most {high:g}"
        raise InputError(f"{name}={value!r:.80} must be a finite number{lower}{upper}.")
    return float(value)


def validate_boolean(name: str, value: Any) -> bool:
    """Return the parameter ``name`` as a bool, or raise ``InputError`` unless it is Python's or numpy's boolean."""
    if type(value).__name__ != "bool":  # by name, since importing numpy would slow the command line's start
        raise InputError(f"{name}={value!r:.80} must be True or False.")
    return bool(value)


def validate_seed(value: Any) -> int:
    """Return a seed that fits a signed 64-bit integer, as Neo4j and the kernels need, or raise ``InputError``."""
    return validate_integer("seed", value, 0, 2**63 - 1)


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return ``value`` if it is among ``choices``, or raise ``InputError`` with the closest choice."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. {format_suggestion(value, choices)}")
    return value


def format_suggestion(value: Any, choices: Collection[Any]) -> str:
    """Return the sentences that follow an unknown ``value``: the closest of ``choices``, then all of them."""
    if not choices:
        return "There is none to choose from."
    names = {str(choice).casefold(): choice for choice in choices}
    closest = get_close_matches(str(value).casefold(), names, n=1)
    question = f"Did you mean {names[closest[0]]!r}? " if closest else ""
    return f"{question}Choose from: {format_values(choices, 40)}."


def format_values(values: Collection[Any], max_values: int = 20) -> str:
    """Quote the first ``max_values`` of ``values``, and count the rest."""
    text = ", ".join(map(repr, islice(values, max_values)))
    return text if len(values) <= max_values else f"{text} and {len(values) - max_values} more"
