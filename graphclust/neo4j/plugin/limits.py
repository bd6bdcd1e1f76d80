"""The operator's resource limits, which are stored in graphclust.properties beside the plugin's jar."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from graphclust.core import validation


@dataclass(frozen=True)
class PluginLimits:
    """Limits that no Cypher caller can change."""

    workers: int = 2  # calls that run concurrently; each is a Python process with the data in its memory
    wait_seconds: int = 60  # how long a further call waits for a worker
    threads: int = 0  # for each call; 0 is every core
    max_nodes: int = 20_000_000  # one transaction that labels more takes tens of gigabytes of heap
    max_values: int = 1_000_000_000  # relationships, or coordinates of vectors: 8 GB as doubles

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> PluginLimits:
        """Validate integers or their text. An unknown name or a value out of range raises ``InputError``."""
        names = [field.name for field in fields(cls)]
        validated = {}
        for name, value in settings.items():
            number = int(value) if isinstance(value, str) and value.strip().isdecimal() else value
            validation.validate_choice("setting of the plugin", name, names)
            maximum = None if name.startswith("max_") else 1_000_000
            validated[name] = validation.validate_integer(name, number, 0 if name == "threads" else 1, maximum)
        return cls(**validated)
