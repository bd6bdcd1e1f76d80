"""The ``Store`` on a Bolt driver. Each of the driver's errors is retried, or converted to one clear message."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import neo4j
import numpy as np
import pytz
from neo4j import exceptions

from graphclust.core.errors import DatabaseError, InputError
from graphclust.neo4j.client.ragged import RaggedColumn
from graphclust.neo4j.client.store import QueryDescription, Row, ServerUnavailable, Transaction, TransactionTooLarge

RETRY_TIMEOUT_SECONDS = 30  # for outages, deadlocks and leader changes, as in the driver's managed transactions

_CONNECT_TIMEOUT_SECONDS = 10  # enough for a slow network, and a mistyped address still fails soon
_CONCURRENT_DELETE_CODE = "Neo.ClientError.Statement.EntityNotFound"
_DRIVER_ERRORS = (exceptions.Neo4jError, exceptions.DriverError)


class BoltStore:
    """Explicit transactions with retries. Managed transactions would repeat an oversized batch for 30 s."""

    is_one_transaction = False

    def __init__(self, driver: neo4j.Driver, database: str | None, server_name: str = "Neo4j") -> None:
        self.driver = driver
        self._database = database
        self._server_name = server_name

    def read[Value](self, work: Callable[[Transaction], Value]) -> Value:
        return self._run_with_retries(work, neo4j.READ_ACCESS)

    def write[Value](self, work: Callable[[Transaction], Value]) -> Value:
        return self._run_with_retries(work, neo4j.WRITE_ACCESS)

    def verify_connection(self) -> None:
        """Log in and reach the database, in one attempt: repeated wrong passwords lock a user out."""
        try:
            self._run_transaction(lambda transaction: list(transaction.run("RETURN 1", {})), neo4j.READ_ACCESS)
        except (*_DRIVER_ERRORS, ValueError) as error:  # an unknown host name is a ValueError
            raise self._convert_error(error) from error

    def _run_with_retries[Value](self, work: Callable[[Transaction], Value], access_mode: str) -> Value:
        deadline, delay = None, 0.02
        while True:
            try:
                return self._run_transaction(work, access_mode)
            except _DRIVER_ERRORS as error:
                deadline = deadline or time.monotonic() + RETRY_TIMEOUT_SECONDS
                if not _is_transient(error) or time.monotonic() >= deadline:
                    raise self._convert_error(error) from error
            time.sleep(delay * random.uniform(0.5, 1.5))
            delay = min(2 * delay, 1.0)

    def _run_transaction[Value](self, work: Callable[[Transaction], Value], access_mode: str) -> Value:
        session = self.driver.session(
            database=self._database,
            default_access_mode=access_mode,
            bookmark_manager=self.driver.execute_query_bookmark_manager,  # each session sees the others' commits
            notifications_min_severity="OFF",  # users cannot act on notifications about generated Cypher
            fetch_size=-1,
        )
        try:
            transaction = session.begin_transaction(metadata={"app": "graphclust"})
            value = work(_BoltTransaction(transaction))
            transaction.commit()
        except KeyboardInterrupt:
            # A rollback waits for the running statement, and Ctrl-C should not.
            threading.Thread(target=_roll_back, args=(session,), daemon=True).start()
            raise
        except BaseException:
            _roll_back(session)
            raise
        session.close()
        return value

    def _convert_error(self, error: Exception) -> DatabaseError:
        if isinstance(error, exceptions.AuthError):
            return DatabaseError(f"{self._server_name} refused the user name or password. Check both.")
        if not isinstance(error, exceptions.Neo4jError):
            cause = str(error).partition("\n")[0].rstrip(":.")
            return ServerUnavailable(
                f"Cannot reach {self._server_name} ({cause}). Check the address, and that the server is running."
            )
        if error.code == "Neo.ClientError.Database.DatabaseNotFound":
            return DatabaseError(f"{self._server_name} has no database named {self._database!r}. Check its name.")
        error_class = TransactionTooLarge if _is_too_large(error) else DatabaseError
        return error_class(f"Neo4j refused: {error.message} ({error.code})")


class _UnloggedList(list[Any]):
    """The driver formats every parameter for its debug log, even if that is off, which costs more than sending it."""

    def __repr__(self) -> str:
        return f"<{len(self)} values>"


def _convert_parameter(value: Any) -> Any:
    if isinstance(value, np.ndarray | RaggedColumn):  # the driver packs arrays element by element
        return _UnloggedList(value.tolist())
    if type(value) is list:
        return _UnloggedList(map(_convert_parameter, value) if value and isinstance(value[0], datetime) else value)
    if isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo):  # the driver segfaults on these
        return value.astimezone(pytz.timezone(value.tzinfo.key))
    return {key: _convert_parameter(item) for key, item in value.items()} if type(value) is dict else value


class _BoltTransaction:
    def __init__(self, transaction: neo4j.Transaction) -> None:
        self._transaction = transaction

    def run(self, text: str, parameters: Mapping[str, Any]) -> Iterable[Row]:
        records = self._transaction.run(text, _convert_parameter(dict(parameters)))
        return map(tuple, records)  # a record's own indexing is slow

    def describe(self, text: str, parameters: Mapping[str, Any]) -> QueryDescription:
        plan = self._transaction.run(f"EXPLAIN {text}", _convert_parameter(dict(parameters)))
        return QueryDescription(list(plan.keys()), plan.consume().query_type == "r")


def open_driver(uri: str, auth: Any) -> neo4j.Driver:
    """Create a driver, without connecting.

    Raises
    ------
    InputError
        If ``uri`` is not a Bolt address or contains credentials, or ``auth`` has the wrong type.
    """
    if "@" in uri:
        raise InputError("The address contains a user name or password. Pass those separately, as auth=.")
    message = f"uri={uri!r} is not the address of a Neo4j server's Bolt port, such as bolt://localhost:7687."
    if uri.lower().startswith("http"):  # the driver would select its preview of the HTTP API
        raise InputError(message)
    try:
        return neo4j.GraphDatabase.driver(uri, auth=auth, connection_timeout=_CONNECT_TIMEOUT_SECONDS)
    except exceptions.AuthConfigurationError:
        raise InputError("auth must be a pair of user name and password, or one of the driver's tokens.") from None
    except (exceptions.ConfigurationError, ValueError) as error:
        raise InputError(f"{message} {error}") from error


def _roll_back(session: neo4j.Session) -> None:
    with suppress(Exception):  # if the connection is lost, the server rolls back by itself
        session.close()


def _is_too_large(error: exceptions.Neo4jError) -> bool:
    return "Memory" in error.code or "TransactionTimedOut" in error.code


def _is_transient(error: exceptions.Neo4jError | exceptions.DriverError) -> bool:
    if isinstance(error, exceptions.DriverError):
        return error.is_retryable() or isinstance(error, exceptions.IncompleteCommit)
    return error.code == _CONCURRENT_DELETE_CODE or (error.is_retryable() and not _is_too_large(error))
