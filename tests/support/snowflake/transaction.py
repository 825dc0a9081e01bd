"""Table locks and READ COMMITTED, over DuckDB's snapshots."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import duckdb

from support.snowflake import errors
from support.snowflake.engine import Database, Name

T = TypeVar("T")
# Snowflake aborts an idle transaction that blocks another after this long.
_IDLE_TIMEOUT_SECS = 300


class Transaction:
    """A writer waits for its table's lock, and each statement sees all earlier commits.

    When a table has changed since the snapshot, the writes so far are replayed on a new one.
    Their own tables are locked, so they have the same effect.
    """

    def __init__(
        self, database: Database, connection: duckdb.DuckDBPyConnection, cancel: threading.Event
    ) -> None:
        self._database = database
        self._duckdb = connection
        self._cancel = cancel
        self.locked: set[Name] = set()
        self._writes: list[Callable[[], object]] = []
        self._snapshot: dict[Name, object] | None = None

    def lock_table(self, table: Name, timeout_secs: float) -> None:
        if table in self.locked:
            return
        lock = self._database.locks.setdefault(table, threading.Lock())
        deadline = time.monotonic() + timeout_secs
        while not lock.acquire(timeout=0.05):
            if self._cancel.is_set():
                raise errors.build_cancelled_error()
            if time.monotonic() > deadline:
                message = f"Statement has locked table '{table[2]}' and has not yet released it."
                raise errors.SqlError("000625", "57014", message)
        self.locked.add(table)

    def refresh_snapshot(self, tables: Iterable[Name]) -> None:
        snapshot, versions = self._snapshot, self._database.versions
        if snapshot is not None and any(snapshot.get(t) is not versions.get(t) for t in tables):
            self._duckdb.rollback()
            self._begin_transaction()
            for write in self._writes:
                write()

    def apply_write(self, action: Callable[[], T]) -> T:
        if self._snapshot is None:
            self._begin_transaction()
        self._writes.append(action)
        return action()

    def commit_writes(self) -> None:
        if self._snapshot is not None:
            self._duckdb.commit()
        self._database.versions.update(dict.fromkeys(self.locked, object()))
        self._release_locks()

    def discard_writes(self) -> None:
        if self._snapshot is not None:
            # A commit that failed has rolled back already.
            with suppress(duckdb.TransactionException):
                self._duckdb.rollback()
        self._release_locks()

    def abandon_transaction(self) -> None:
        """Discards the writes, and keeps the locks as a transaction that was left open does."""
        for table in self.locked:
            timer = threading.Timer(_IDLE_TIMEOUT_SECS, self._database.locks[table].release)
            timer.daemon = True
            timer.start()
        self.locked.clear()
        self.discard_writes()

    def _begin_transaction(self) -> None:
        self._snapshot = self._database.versions.copy()
        self._duckdb.begin()

    def _release_locks(self) -> None:
        self._snapshot, self._writes = None, []
        while self.locked:
            self._database.locks[self.locked.pop()].release()
