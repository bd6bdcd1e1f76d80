"""Optimistic locking on the nodes of one label and name, whose ``revision`` changes in each transaction of a writer."""

import time
import uuid
from collections.abc import Mapping
from typing import Any

from graphclust.core.errors import DatabaseError
from graphclust.neo4j.client.store import Row, Store, Transaction
from graphclust.runtime import progress

_POLL_INTERVAL_SECONDS = 0.5  # longer than the pause between batches, so a constant revision means an idle writer


class WriteConflict(DatabaseError):
    """Another writer committed since the plan was made, and this one has changed nothing yet."""


class RevisionLock:
    """The nodes of one label and name, and the revisions at which this writer last saw them.

    Parameters
    ----------
    label, name : str
        The label of the nodes, and their property ``name``.
    subject : str
        What the lock protects, for messages.
    initial_properties : mapping, optional
        Further properties of a node that ``create_node`` creates.
    """

    def __init__(
        self, label: str, name: str, subject: str, initial_properties: Mapping[str, Any] | None = None
    ) -> None:
        self.subject = subject
        self.revisions: set[str] = set()
        self._name, self._pattern = name, f"(n:{label} {{name: $name}})"
        self._initial_properties = dict(initial_properties or {})
        self._has_committed = False

    def acquire(self, transaction: Transaction) -> set[str]:
        """Lock the nodes and return their revisions. Without the lock, a large commit can be seen half applied."""
        # Setting and removing a property is Neo4j's documented way to take a write lock.
        text = f"MATCH {self._pattern} SET n.graphclustLock = true REMOVE n.graphclustLock RETURN 1"
        return self.read_revisions(transaction) if self._run(transaction, text) else set()

    def read_revisions(self, transaction: Transaction) -> set[str]:
        """Return the revisions of the nodes, without locking them."""
        text = f"MATCH {self._pattern} RETURN coalesce(n.revision, '')"
        return {revision for (revision,) in self._run(transaction, text)}

    def observe(self, transaction: Transaction) -> set[str]:
        """Record the present revisions as those on which the next plan rests, and return them."""
        self.revisions = self.acquire(transaction)
        return self.revisions

    def is_at(self, transaction: Transaction, expected: set[str]) -> bool:
        """Lock the nodes, and return whether they have the ``expected`` revisions. An empty set expects no node."""
        revisions = self.acquire(transaction)
        return expected <= revisions if expected else not revisions

    def verify(self, transaction: Transaction) -> None:
        """Lock the nodes, and raise if another writer has committed since this one last did or observed."""
        if self.is_at(transaction, self.revisions):
            return
        if not self._has_committed:
            raise WriteConflict
        raise DatabaseError(f"Another writer took over {self.subject}. Its result replaces this one.")

    def advance(self, transaction: Transaction) -> str:
        """Verify the lock, give the nodes a new revision, and return it. If there is no node, create one."""
        self.verify(transaction)
        if not self.revisions:
            return self.create_node(transaction)
        revision = uuid.uuid4().hex
        self._run(transaction, f"MATCH {self._pattern} SET n.revision = $revision", revision=revision)
        return revision

    def record_commit(self, revisions: set[str]) -> None:
        """Record the revisions that this writer has committed."""
        self.revisions, self._has_committed = revisions, True

    def create_node(self, transaction: Transaction) -> str:
        """Create one more node, and return its revision."""
        properties = self._initial_properties | {"revision": uuid.uuid4().hex}
        self._run(transaction, f"CREATE {self._pattern} SET n += $properties", properties=properties)
        return properties["revision"]

    def delete_nodes(self, transaction: Transaction) -> None:
        """Delete the nodes that still have the recorded revisions."""
        revisions = list(self.revisions & self.acquire(transaction))
        self._run(transaction, f"MATCH {self._pattern} WHERE n.revision IN $revisions DELETE n", revisions=revisions)

    def wait_until_idle(self, store: Store) -> None:
        """Return when no other writer is active."""
        previous: set[str] = set()
        while (revisions := store.write(self.acquire)) and revisions != previous:
            progress.report_progress("Waiting for another writer")
            time.sleep(_POLL_INTERVAL_SECONDS)
            previous = revisions

    def _run(self, transaction: Transaction, text: str, **parameters: Any) -> list[Row]:
        return list(transaction.run(text, {"name": self._name, **parameters}))
