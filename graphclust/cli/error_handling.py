"""Convert an exception to one message and an exit code."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from graphclust.cli import terminal
from graphclust.core.errors import DatabaseError, InputError, LimitError, SetupError
from graphclust.metrics.options import EVALUATION_OPTIONS
from graphclust.neo4j.schema.options import WRITE_OPTIONS
from graphclust.neo4j.schema.selection_options import SELECTION_OPTIONS
from graphclust.registry import METHODS

# The first match applies. Code 2 is a usage error, and 130 is Ctrl-C.
EXIT_CODES: dict[type[Exception], int] = {
    LimitError: 4,
    MemoryError: 4,
    InputError: 3,
    DatabaseError: 5,
    SetupError: 6,
    OSError: 7,
}
UNEXPECTED_EXIT_CODE = 1

_URI_PASSWORD = re.compile(r"(://[^\s/:@]*:)\S*@")
_MIN_PASSWORD_LENGTH = 8  # Neo4j's minimum; redacting a shorter one, such as "neo4j", would garble ordinary words

_SPECIAL_FLAGS = {
    "weighted=False": "--unweighted",
    "distance=True": "--matrix distance",
    "similarity=True": "--matrix similarity",
}
_OPTION_TABLES = (*(m.options for m in METHODS.values()), SELECTION_OPTIONS, WRITE_OPTIONS, EVALUATION_OPTIONS)
_KEYWORDS = {"features", *(option.name for table in _OPTION_TABLES for option in table)}
_QUOTED = r"""'[^']*'|"[^"]*\""""
_KEYWORD = re.compile(
    rf"(?<!\w)(?:{_QUOTED})|(?<![\w/.-])(\w+(?==)|[a-z]+_[a-z_]+\b(?![/(.-]\w))(?:=({_QUOTED}|\w+)?)?"
)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print the message of an exception in the block, and exit with its code. ``GRAPHCLUST_DEBUG=1`` re-raises it."""
    try:
        yield
    except typer.Exit, typer.Abort, typer.BadParameter, BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("GRAPHCLUST_DEBUG"):
            raise
        exit_code = next((code for cls, code in EXIT_CODES.items() if isinstance(error, cls)), UNEXPECTED_EXIT_CODE)
        terminal.print_warning(f"Error: {redact_passwords(_format_error(error, exit_code))}")
        raise typer.Exit(exit_code) from None


def _format_error(error: Exception, exit_code: int) -> str:
    if exit_code == UNEXPECTED_EXIT_CODE:
        return f"graphclust failed unexpectedly ({type(error).__name__}: {error}). GRAPHCLUST_DEBUG=1 shows where."
    if isinstance(error, MemoryError):
        return "This machine ran out of memory. Close other programs, or cluster a subset of the data."
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}"
    return rewrite_keywords(str(error))


def redact_passwords(text: str) -> str:
    """Replace the value of NEO4J_PASSWORD, and any password in a URI, by asterisks.

    >>> redact_passwords("No answer from bolt://ann:secret@localhost")
    'No answer from bolt://ann:***@localhost'
    """
    if len(password := os.environ.get("NEO4J_PASSWORD", "")) >= _MIN_PASSWORD_LENGTH:
        text = text.replace(password, "***")
    return _URI_PASSWORD.sub(r"\1***@", text)


def rewrite_keywords(message: str) -> str:
    """Rewrite the Python keywords in a message as command-line options. Quoted text is the user's, and is kept.

    >>> rewrite_keywords("Column 'seed=1' needs similarity='w', replace=True or weighted=False.")
    "Column 'seed=1' needs --similarity 'w', --replace or --unweighted."
    >>> rewrite_keywords("n_clusters must be 2 in n_groups.csv")
    '--n-clusters must be 2 in n_groups.csv'
    """

    def rewrite_match(match: re.Match[str]) -> str:
        name, value = match.groups()
        if match[0] in _SPECIAL_FLAGS or name not in _KEYWORDS:
            return _SPECIAL_FLAGS.get(match[0], match[0])
        flag = ("--no-" if value == "False" else "--") + name.replace("_", "-")
        return flag if value in (None, "True", "False") else f"{flag} {value}"

    return _KEYWORD.sub(rewrite_match, message)
