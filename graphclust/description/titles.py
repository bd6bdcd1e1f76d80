"""Short titles and one-line descriptions, made from findings and member names."""

from collections.abc import Mapping, Sequence
from typing import Any

_MAX_TITLE_PARTS = 3
_MAX_TITLE_LENGTH = 60
_MAX_DESCRIPTION_PARTS = 5
_MIN_RELATIVE_EFFECT = 0.5  # a finding that is much weaker than the first would dilute the title

type Finding = Mapping[str, Any]


def build_title(findings: Sequence[Finding], member_names: Sequence[str], size: int, default: str) -> str:
    """Build a title from a cluster's strongest findings or, without any, from the names of its central members.

    Parameters
    ----------
    findings : sequence of mappings
        The cluster's findings, strongest first.
    member_names : sequence of str
        The most central members, or none if the nodes have only numbers for names.
    size : int
        The number of members.
    default : str
        The title if there are neither findings nor names.

    Returns
    -------
    str
        At most 60 characters.

    Examples
    --------
    >>> build_title([], ["Valjean", "Javert", "Fantine"], 22, "Cluster 0")
    'Valjean, Javert and 20 more'
    """
    if not findings:
        if not member_names:
            return default
        names = ", ".join([_truncate(name, 20 if size > 1 else 40) for name in member_names[:2]])
        return names + (f" and {size - 2:,} more" if size > 2 else "")
    parts = [_format_finding(findings[0], is_short=True)]
    for finding in findings[1:]:
        part = _format_finding(finding, is_short=True)
        is_repeat = any(_is_variant(part, earlier) for earlier in parts)
        is_strong = finding["effect_size"] >= _MIN_RELATIVE_EFFECT * findings[0]["effect_size"]
        if is_strong and not is_repeat and len(", ".join([*parts, part])) <= _MAX_TITLE_LENGTH:
            parts.append(part)
        if len(parts) == _MAX_TITLE_PARTS:
            break
    return _truncate(", ".join(parts), _MAX_TITLE_LENGTH)


def build_description(findings: Sequence[Finding]) -> str:
    """List the strongest findings, each with its share among the members and among the other nodes."""
    return "; ".join(
        f"{_format_finding(finding, is_short=False)} ({finding['coverage']:.0%} vs {finding['baseline']:.0%} elsewhere)"
        for finding in findings[:_MAX_DESCRIPTION_PARTS]
    )


def _format_finding(finding: Finding, *, is_short: bool) -> str:
    column, value, kind = finding["column"], finding["value"], finding["kind"]
    if kind in ("range", "neighbor"):
        return f"{column} {value}"
    if isinstance(value, bool):
        return f"{column}" if value else f"not {column}"
    # A code such as "B" or "42" means nothing without its column.
    if is_short and (kind == "term" or (isinstance(value, str) and sum(map(str.isalpha, value)) > 2)):
        return value
    return f'{column} has "{value}"' if kind == "term" else f"{column}: {value}"


def _is_variant(part: str, earlier: str) -> bool:
    """Return whether the words of one text all occur in the other, ignoring case and a plural "s"."""
    first, second = ({word.removesuffix("s") for word in text.casefold().split()} for text in (part, earlier))
    return first <= second or second <= first


def _truncate(text: str, max_length: int) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())  # pandas rejects a lone surrogate
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
