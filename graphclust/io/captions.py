"""Captions: the display names of nodes whose keys are not readable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphclust.graph.column_names import normalize_name
from graphclust.partition.result import Result

CAPTION_LENGTH = 100  # identifies a document, and keeps the report of a million nodes small

_CAPTION_COLUMNS = ("name", "title", "caption", "label", "text", "description", "id")  # in order of preference


def choose_caption_column(samples: Mapping[str, Sequence[str]]) -> str | None:
    """Choose the column or property that holds the nodes' display names.

    Parameters
    ----------
    samples : mapping of str to sequence of str
        A sample of the values of each column.

    Returns
    -------
    str or None
        A column with a conventional name and mostly distinct values, if there is one.

    Examples
    --------
    >>> choose_caption_column({"label": ["a", "a", "a"], "Text": ["x", "y", "z"], "salary": ["1", "2", "3"]})
    'Text'
    """
    candidates = {normalize_name(name): name for name, values in samples.items() if 2 * len(set(values)) > len(values)}
    return next((candidates[name] for name in _CAPTION_COLUMNS if name in candidates), None)


def attach_captions(result: Result, captions: Sequence[str] | None) -> Result:
    """Add display names to a result.

    Parameters
    ----------
    result : Result
        It is not modified.
    captions : sequence of str of length n_nodes, or None
        A node with an empty caption is shown by its key.

    Returns
    -------
    Result
        The result with ``details["captions"]``, each truncated to ``CAPTION_LENGTH``.
    """
    if captions is None:
        return result
    return replace(result, details={**result.details, "captions": [text[:CAPTION_LENGTH] for text in captions]})
