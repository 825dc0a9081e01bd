"""Stale reads, as READ_CONSISTENCY_MODE = 'SESSION' allows.

A session sees its own changes and the commits made before it started. It may miss any later commit
of another session. The target of an UPDATE or DELETE is always read in its latest state.
"""

from contextlib import suppress

import duckdb

from support.snowflake.engine import SNAPSHOT_ANCHOR, Database, Name
from support.snowflake.lexer import quote_name

Rows = dict[int, tuple[str | None, ...]]  # by DuckDB's rowid, with each value as text


class Snapshot:
    """A session's snapshot of the database, retained by an open DuckDB transaction."""

    def __init__(self, database: Database, connection: duckdb.DuckDBPyConnection) -> None:
        self._database = database
        self._session = connection
        self._reader = connection.cursor()
        self._begin_transaction()

    def close(self) -> None:
        self._reader.close()

    def advance_snapshot(self) -> None:
        self.release_snapshot()
        self._begin_transaction()

    def release_snapshot(self) -> None:
        """Ends the DuckDB transaction, which would make some DDL of other sessions fail."""
        with suppress(duckdb.TransactionException):
            self._reader.rollback()

    def build_stale_sources(self, tables: set[Name], written: set[Name]) -> dict[Name, str]:
        """Returns a subquery for each of `tables` that the current statement reads stale."""
        database, faults = self._database, self._database.faults
        changed = [t for t in tables if self._versions.get(t) is not database.versions.get(t)]
        if not changed or database.parameters["READ_CONSISTENCY_MODE"] == "GLOBAL":
            return {}
        if faults.random.random() >= faults.stale_read_probability:
            self.advance_snapshot()
            return {}
        sources = {table: self._build_source(table, table in written) for table in changed}
        stale_sources = {table: source for table, source in sources.items() if source}
        faults.stale_read_count += bool(stale_sources)
        return stale_sources

    def _begin_transaction(self) -> None:
        self._versions = self._database.versions.copy()
        self._reader.begin()
        # DuckDB takes its snapshot of a database at the first access.
        for name in [self._database.name, *self._database.other_names]:
            self._reader.execute(f"FROM {quote_name(name, 'main', SNAPSHOT_ANCHOR)}")

    def _build_source(self, name: Name, was_written: bool) -> str | None:
        table = quote_name(*name)
        with self._session.cursor() as latest_reader:
            try:
                column_types = _describe_types(latest_reader, table)
                if column_types != _describe_types(self._reader, table):
                    return None
            except (duckdb.CatalogException, duckdb.BinderException):
                # The table is newer than the snapshot, and the error has aborted its transaction.
                self.advance_snapshot()
                return None
            old, latest = _read_rows(self._reader, table), _read_rows(latest_reader, table)
        session_rows = _read_rows(self._session, table) if was_written else latest
        missed = [
            row_id
            for row_id in old.keys() | latest.keys()
            if old.get(row_id) != latest.get(row_id) == session_rows.get(row_id)
        ]
        if not missed:
            return None
        selects = [f"SELECT * FROM {table} WHERE rowid NOT IN ({', '.join(map(str, missed))})"]
        for row in (old[row_id] for row_id in missed if row_id in old):
            cells = zip(row, column_types.values(), strict=True)
            selects.append("SELECT " + ", ".join(_build_literal(*cell) for cell in cells))
        return f"({' UNION ALL '.join(selects)})"


def _describe_types(connection: duckdb.DuckDBPyConnection, table: str) -> dict[str, str]:
    return {row[0]: row[1] for row in connection.execute(f"DESCRIBE {table}").fetchall()}


def _read_rows(connection: duckdb.DuckDBPyConnection, table: str) -> Rows:
    rows = connection.execute(f"SELECT rowid, COLUMNS(*)::VARCHAR FROM {table}").fetchall()
    return {row[0]: row[1:] for row in rows}


def _build_literal(text: str | None, column_type: str) -> str:
    literal = "NULL" if text is None else "'" + text.replace("'", "''") + "'"
    return f"CAST({literal} AS {column_type})"
