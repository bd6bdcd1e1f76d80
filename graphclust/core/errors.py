"""The exception hierarchy."""


class GraphclustError(Exception):
    """The base class of every error that graphclust raises."""


class InputError(GraphclustError, ValueError):
    """The data or an option is invalid. The message names it and gives the remedy."""


class LimitError(InputError):
    """The job exceeds a stated limit of size or memory, and was not started."""


class DatabaseError(GraphclustError):
    """Neo4j is unreachable, refused the request, or holds data that the request would overwrite or delete."""


class SetupError(GraphclustError):
    """A program that the job needs, such as Java, is not installed or does not start."""
