"""The interface to the database. The Bolt driver is one implementation, and the plugin's pipe is the other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from graphclust.core.errors import DatabaseError
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.neo4j.client.ragged import RaggedColumn

type Row = Sequence[Any]
type ArrayColumn = Array | RaggedColumn
type Column = Sequence[Any] | ArrayColumn


class TransactionTooLarge(DatabaseError):
    """The server rolled a transaction back for its memory or its duration. A smaller one may succeed."""


class ServerUnavailable(DatabaseError):
    """The server did not respond within the retry timeout."""


class QueryDescription(NamedTuple):
    """The result of ``EXPLAIN`` for a query."""

    columns: list[str]
    is_read_only: bool


class Transaction(Protocol):
    """Parameters and rows hold None, booleans, integers, floats, text, lists and maps, never nodes or relationships.

    A parameter may also be a one-dimensional numpy array or a ``RaggedColumn``, which stands for a list. A VECTOR is
    returned as a list or as an object with ``to_numpy``. Any other stored value may be returned as text.
    """

    def run(self, text: str, parameters: Mapping[str, Any]) -> Iterable[Row]:
        """Run one statement. The caller consumes all rows before it runs the next."""

    def describe(self, text: str, parameters: Mapping[str, Any]) -> QueryDescription:
        """Plan a statement without running it."""


@runtime_checkable
class BulkOperations(Protocol):
    """Operations that bypass Cypher. A store that is one transaction inside the server provides them."""

    def run_arrays(self, text: str, parameters: Mapping[str, Any]) -> Iterable[Row]:
        """Run a statement as ``run`` does, but return a list of only integers or only floats as a numpy array."""

    def read_relationships(
        self, ids: IntArray, types: Sequence[str], name: str | None, *, finds_numeric_names: bool
    ) -> tuple[IntArray, IntArray, FloatArray, set[str]]:
        """Read the start ids, end ids and property values of the relationships of ``types`` that start at ``ids``.

        Other relationships of these types may be included. A value that is missing or not a number is NaN. With
        ``finds_numeric_names``, the set has at least the properties that hold a number, or the text of one, in any.
        """

    def read_properties(self, ids: IntArray, names: Sequence[str]) -> list[list[Any]]:
        """Read the ids of the nodes that have any of the properties, then each property's values, with None."""

    def swap_properties(self, ids: IntArray, new: Mapping[str, Column], old: Mapping[str, Column]) -> IntArray:
        """Lock each node, and set each property to ``new`` where it is absent or equals ``old``. None removes it.

        An empty column stands for nulls. Returns the rows whose node now has the new value of the first property.
        """

    def create_nodes(self, n_nodes: int, label: str, columns: Mapping[str, Column]) -> IntArray:
        """Create nodes with the properties in ``columns`` that are not None, and return their ids."""

    def create_relationships(self, first: IntArray, second: IntArray, kind: str, columns: Mapping[str, Column]) -> None:
        """Create a relationship for each pair whose nodes both exist. No id is reused within one transaction."""

    def lock_name(self, name: str) -> None:
        """Take an exclusive lock on a run's name until the transaction ends, without locking any node."""

    def read_unique_constraints(self) -> list[Row]:
        """Read the name, labels and properties of each uniqueness or key constraint on nodes."""


class Store(Protocol):
    """Runs units of work. Whatever the server refuses is raised as a ``DatabaseError``."""

    @property
    def is_one_transaction(self) -> bool:
        """Whether all work joins one transaction of the caller's: no commits, retries, threads or schema changes."""

    def read[Value](self, work: Callable[[Transaction], Value]) -> Value:
        """Run read-only work. It may be repeated after a transient failure."""

    def write[Value](self, work: Callable[[Transaction], Value]) -> Value:
        """Run work and commit it, or roll it back if it raises.

        The work may be repeated after a rollback, and after a commit whose outcome is unknown.
        """
