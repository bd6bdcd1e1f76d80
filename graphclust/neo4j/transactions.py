"""How changes reach the database: in one transaction if they fit, and otherwise in batches under a revision lock.

A change is planned without locks, against one revision of a node: the run's, or one that stands for the label that is
being loaded. Every transaction of a writer first locks that node, verifies its revision and advances it. So of two
writers of one name, one waits or is stopped, and after a writer has crashed the next one takes over.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from graphclust.core.errors import DatabaseError, GraphclustError
from graphclust.core.version import __version__
from graphclust.neo4j.client.batches import BATCH_SIZE
from graphclust.neo4j.client.cypher import validate_identifier
from graphclust.neo4j.client.element_ids import run_statement
from graphclust.neo4j.client.revision_lock import RevisionLock, WriteConflict
from graphclust.neo4j.client.store import (
    BulkOperations,
    Column,
    Row,
    ServerUnavailable,
    Store,
    Transaction,
    TransactionTooLarge,
)
from graphclust.neo4j.schema import run_record
from graphclust.neo4j.schema.run_record import LOCK_LABEL, RUN_LABEL, Run
from graphclust.runtime import progress

MAX_TRANSACTION_SIZE = 500_000  # changed nodes and relationships: a larger commit is slower than batches
NUMBERS_PER_CHANGE = 20  # the store rewrites a vector along with its node's other properties, so it counts too

_SHRINK_FACTOR = 4  # of the batch size, when the server finds a batch too large
_MAX_CONFLICTS = 20


@dataclass(frozen=True)
class Statement:
    """One write statement.

    Attributes
    ----------
    stage : str
        The text of its progress reports.
    text : str
        The Cypher. With ``columns`` it runs for each row ``i`` of a batch, and ``$start + i`` is the row's index.
    columns : mapping
        The parameters that have one value for each row, and are split into batches.
    constants : mapping
        The other parameters.
    weight : int
        The number of ordinary rows that one of its rows counts as.
    shortcut : callable, optional
        The same work through ``BulkOperations``, from the same parameters.
    """

    stage: str
    text: str
    columns: Mapping[str, Column] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    weight: int = 1
    shortcut: Callable[[BulkOperations, Mapping[str, Any]], list[Row]] | None = None

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=1)

    def run(self, transaction: Transaction, start: int, stop: int) -> list[Row]:
        """Run the rows from ``start`` to ``stop``."""
        batch = {name: column[start:stop] for name, column in self.columns.items()}
        parameters = {**self.constants, **batch, "start": start, "count": stop - start}
        if self.shortcut and isinstance(transaction, BulkOperations):
            return self.shortcut(transaction, parameters)
        unwind = "UNWIND range(0, $count - 1) AS i " if self.columns else ""
        return run_statement(transaction, unwind + self.text, parameters)


class Execute(Protocol):
    """Runs a statement in batches, and returns its rows."""

    is_atomic: bool  # whether all statements of the change commit together, so that no interruption splits them

    def __call__(self, statement: Statement) -> list[Row]: ...


type _Transact = Callable[[Callable[[Transaction], Any]], Any]


@dataclass(frozen=True)
class ChangeSet[Value]:
    """A planned change.

    Attributes
    ----------
    size : int
        The number of nodes and relationships that it changes.
    apply : callable
        Passes each statement to its argument, in an order that is safe to interrupt anywhere. It may be repeated.
    """

    size: int
    apply: Callable[[Execute], Value]


def fits_one_transaction(store: Store, size: int) -> bool:
    """Return whether a change of ``size`` nodes and relationships is attempted in one transaction."""
    return store.is_one_transaction or size <= MAX_TRANSACTION_SIZE


class _RunLock(RevisionLock):
    """The lock on a run's node, which also orders the first writers of a name, who have no such node to lock.

    Without a constraint, which would outlive the run, two transactions can each create the node. So a first writer
    commits a ticket node beforehand and then locks all tickets of the name: the later of two writers sees both. Inside
    the server, where nothing can be committed beforehand, the name itself is locked.
    """

    def __init__(self, name: str) -> None:
        properties = {"status": run_record.STAGING, "format": run_record.FORMAT, "version": __version__}
        super().__init__(RUN_LABEL, validate_identifier("run's name", name), f"the run {name!r}", properties)
        self.tickets = RevisionLock(LOCK_LABEL, f"run {name}", self.subject)
        self._ticket: str | None = None

    def observe_run(self, transaction: Transaction) -> Run | None:
        if isinstance(transaction, BulkOperations):
            transaction.lock_name(self._name)
        self._ticket = None
        self.tickets.observe(transaction)
        return run_record.read_run(transaction, self._name) if self.observe(transaction) else None

    def take_ticket(self, store: Store) -> None:
        if not self.revisions and not store.is_one_transaction:
            self._ticket = store.write(self.tickets.create_node)
            self.tickets.revisions.add(self._ticket)

    def verify(self, transaction: Transaction) -> None:
        if not self.revisions:
            tickets = self.tickets.acquire(transaction)
            self.tickets.revisions |= tickets
            if self._ticket and self._ticket not in tickets:  # a writer that was just ending deleted it
                raise WriteConflict
        super().verify(transaction)


def read_with_run[Value](store: Store, name: str, read: Callable[[Run | None], Value]) -> Value:
    """Call ``read`` on the run ``name`` between two transactions of its writers, and repeat it if one interferes."""
    lock = _RunLock(name)
    return _retry_conflicts(store, lock, lambda: _plan(store, lock, partial(read, store.write(lock.observe_run))))


def apply_run_change[Value](store: Store, name: str, plan: Callable[[Run | None], ChangeSet[Value]]) -> Value:
    """Plan a change against a run as it is, and apply it. If another writer commits first, plan again.

    Parameters
    ----------
    store : Store
        The database.
    name : str
        The run. Its node is created if it does not exist.
    plan : callable
        Takes the run, or None, and returns the change without making any.

    Returns
    -------
    object
        The return value of the change's ``apply``.

    Raises
    ------
    DatabaseError
        If another writer takes over between two batches, or conflicts persist.
    """
    lock = _RunLock(name)

    def attempt() -> Value:
        change = _plan(store, lock, partial(plan, store.write(lock.observe_run)))
        lock.take_ticket(store)
        return _apply_change(store, lock, change)

    with _delete_nodes_on_exit(store, lock.tickets):
        return _retry_conflicts(store, lock, attempt)


def apply_label_change[Value](store: Store, label: str, plan: Callable[[], ChangeSet[Value]]) -> Value:
    """Plan and apply a load of nodes with ``label``, as ``apply_run_change`` does. Its lock node is temporary."""
    lock = RevisionLock(LOCK_LABEL, label, f"the load of the label {label!r}")

    def attempt() -> Value:
        lock.wait_until_idle(store)
        # An empty database has nothing to lock. So each load commits a node first, and the later one then sees both.
        store.write(lock.create_node)
        while not store.write(lock.observe):  # a load that was just ending deleted it
            store.write(lock.create_node)
        return _apply_change(store, lock, _plan(store, lock, plan))

    with _delete_nodes_on_exit(store, lock):
        return _retry_conflicts(store, lock, attempt)


@contextmanager
def _delete_nodes_on_exit(store: Store, lock: RevisionLock) -> Iterator[None]:
    try:
        yield
    except ServerUnavailable:
        lock.revisions = set()  # do not wait for the server a second time
        raise
    finally:
        if lock.revisions:
            with suppress(DatabaseError):  # the next writer of the name deletes them
                store.write(lock.delete_nodes)


def _retry_conflicts[Value](store: Store, lock: RevisionLock, attempt: Callable[[], Value]) -> Value:
    for _ in range(_MAX_CONFLICTS):
        try:
            return attempt()
        except WriteConflict:
            lock.wait_until_idle(store)
    raise DatabaseError(f"Other writers keep changing {lock.subject}, so nothing was written. Try again later.")


def _plan[Value](store: Store, lock: RevisionLock, plan: Callable[[], Value]) -> Value:
    try:
        return plan()
    except GraphclustError as error:
        # The refusal may rest on another writer's values. Inside the server, a failed statement ends the transaction.
        if not store.is_one_transaction and not isinstance(error, ServerUnavailable):
            store.write(lock.verify)
        raise


def _apply_change[Value](store: Store, lock: RevisionLock, change: ChangeSet[Value]) -> Value:
    transact = partial(_run_locked, store, lock)
    if fits_one_transaction(store, change.size):
        try:
            return transact(lambda transaction: change.apply(_Batcher(lambda work: work(transaction), True)))
        except TransactionTooLarge:
            if store.is_one_transaction:
                raise
    return change.apply(_Batcher(transact, False))


def _run_locked[Value](store: Store, lock: RevisionLock, work: Callable[[Transaction], Value]) -> Value:
    """Commit ``work`` exactly once: after a commit of unknown outcome, the revision shows whether it took effect."""
    last_attempt: tuple[set[str], Value] | None = None

    def run_attempt(transaction: Transaction) -> tuple[set[str], Value]:
        nonlocal last_attempt
        if last_attempt and lock.is_at(transaction, last_attempt[0]):
            return last_attempt
        revision, value = lock.advance(transaction), work(transaction)
        revisions = lock.read_revisions(transaction)
        if not lock.revisions and len(revisions) > 1:  # a procedure and a client each began a first write
            if store.is_one_transaction:
                raise DatabaseError(f"Another writer created {lock.subject} at the same time. Run the call again.")
            raise WriteConflict
        last_attempt = revisions & {revision}, value
        return last_attempt

    revisions, value = store.write(run_attempt)
    lock.record_commit(revisions)
    return value


class _Batcher:
    def __init__(self, transact: _Transact, is_atomic: bool) -> None:
        self._transact = transact
        self.is_atomic = is_atomic
        self._batch_size = BATCH_SIZE

    def __call__(self, statement: Statement) -> list[Row]:
        rows: list[Row] = []
        start, n_rows = 0, len(statement)
        while start < n_rows:
            stop = min(n_rows, start + max(1, self._batch_size // statement.weight))
            try:
                rows += self._transact(partial(statement.run, start=start, stop=stop))
            except TransactionTooLarge:
                if self.is_atomic or stop - start == 1:
                    raise
                self._batch_size = (stop - start) * statement.weight // _SHRINK_FACTOR
            else:
                progress.report_progress(statement.stage, start := stop, n_rows)
        return rows
