"""The connection of one request, which runs its statements with Snowflake's transaction rules."""

import re
import threading
import time
import uuid
from collections import ChainMap
from collections.abc import Callable
from typing import Self

import duckdb
import pyarrow as pa
import snowflake.connector.errors
import sqlglot
from sqlglot import Expr, exp

from support.snowflake import columns, dialect, errors, parameters, results, staged, timestamps
from support.snowflake.engine import Database, Name
from support.snowflake.lexer import quote_name, split_name
from support.snowflake.snapshots import Snapshot
from support.snowflake.table_properties import ALTER_PROPERTIES, CREATE_POLICY
from support.snowflake.transaction import Transaction

_ROW_COUNT_VERBS: dict[type, str] = {
    exp.Insert: "inserted",
    exp.Update: "updated",
    exp.Delete: "deleted",
}
_WAIT = re.compile(r"SELECT\s+SYSTEM\$WAIT\((\d+)\)", re.IGNORECASE)
_CONTEXT_QUERY = re.compile(r"SELECT\s+(CURRENT_SESSION|CURRENT_VERSION)\(\)", re.IGNORECASE)
_GET_DDL = re.compile(r"GET_DDL\('TABLE', '(.*?)'\)", re.IGNORECASE)
_POLICY_REFERENCES = re.compile(r"POLICY_REFERENCES\(REF_ENTITY_NAME => '(.*?)'", re.IGNORECASE)

# Executes a statement that fakesnow does not support. Returns None for any other statement.
Extension = Callable[["Connection", str], pa.Table | None]


def parse_statement(sql: str) -> Expr:
    try:
        statement = sqlglot.parse_one(sql, read="snowflake")
    except sqlglot.errors.SqlglotError as error:
        text = re.sub(r"\x1b\[\dm", "", str(error))
        raise errors.build_compilation_error("001003", "42000", f"syntax error: {text}") from error
    for identifier in statement.find_all(exp.Identifier):
        if not identifier.quoted:
            identifier.set("this", identifier.name.upper())
    return statement


class Connection:
    """A session. Leaving the `with` block drops its temporary tables.

    A transaction that is still open then never commits. Unless the request was cancelled, it keeps
    its locks.
    """

    def __init__(
        self,
        database: Database,
        schema: str = "PUBLIC",
        cancel: threading.Event | None = None,
        extension: Extension | None = None,
    ) -> None:
        try:
            self._fakesnow = database.engine.open_connection(database.name, schema)
        except duckdb.CatalogException:
            raise errors.build_not_found_error("Schema", f"{database.name}.{schema}") from None
        self.database = database
        self.timezone = timestamps.DEFAULT_TIMEZONE
        self._duckdb = self._fakesnow._duck_conn
        self._cancel = cancel or threading.Event()
        self._extension = extension
        self._transaction = Transaction(database, self._duckdb, self._cancel)
        self.snapshot = Snapshot(database, self._duckdb)
        self._context = {"CURRENT_SESSION": str(uuid.uuid4().int), "CURRENT_VERSION": "0.0.0"}
        self._parameters = ChainMap({}, database.parameters)
        self._in_explicit_transaction = False
        self._temporary: dict[Name, dict[str, str]] = {}  # with their declared types

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._in_explicit_transaction and not self._cancel.is_set():
            self._transaction.abandon_transaction()
        self._transaction.discard_writes()
        self.snapshot.close()
        self._fakesnow.close()

    def execute_sql(self, sql: str) -> pa.Table:
        return self._run_statement(lambda: self._dispatch_sql(sql))

    def execute_copy(self, copy: staged.CopyPlan) -> pa.Table:
        return self._run_statement(lambda: self._run_copy(copy))

    def commit_transaction(self) -> None:
        has_written = bool(self._transaction.locked)
        self._transaction.commit_writes()
        self._in_explicit_transaction = False
        if has_written:
            self.snapshot.advance_snapshot()

    def resolve_name(self, parts: list[str]) -> Name:
        current = [self._fakesnow.database or "", self._fakesnow.schema or ""]
        database, schema, name = current[: 3 - len(parts)] + parts
        return database, schema, name

    def list_schemas(self, database: str) -> list[str]:
        """Returns an empty list if `database` does not exist."""
        sql = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = ?"
        return [name for (name,) in self._duckdb.execute(sql, [database]).fetchall()]

    def use_schema(self, database: str, schema: str) -> None:
        self._duckdb.execute(f"USE {quote_name(database, schema)}")
        self._fakesnow.database, self._fakesnow._schema = database, schema

    def check_copy(self, copy: staged.CopyPlan) -> None:
        """Fails unless the COPY's stage, file format, table and columns exist."""
        stage = self.resolve_name(split_name(copy.stage))
        if stage not in ((self.database.name, "SNOWCHUTE", "WORK"), *self.database.internal_stages):
            raise errors.build_not_found_error("Stage", ".".join(stage))
        if copy.format_name:
            name = self.resolve_name(split_name(copy.format_name))
            if name not in self.database.file_formats:
                raise errors.build_not_found_error("File format", ".".join(name))
        column_names = self._describe_table(self._resolve_target(copy.insert))["name"].to_pylist()
        for column in copy.insert.this.expressions:
            if column.name not in column_names:
                raise errors.build_compilation_error(
                    "000904", "42000", f"invalid identifier '{column.name}'"
                )

    def _run_statement(self, run: Callable[[], pa.Table]) -> pa.Table:
        if self._cancel.is_set():
            raise errors.build_cancelled_error()
        try:
            result = run()
            if not self._in_explicit_transaction:
                self.commit_transaction()
        except duckdb.Error as error:
            raise errors.from_duckdb(error) from error
        except snowflake.connector.errors.Error as error:
            code, state = f"{error.errno:06}", error.sqlstate or "42000"
            raise errors.SqlError(code, state, error.raw_msg or "") from error
        return result

    def _dispatch_sql(self, sql: str) -> pa.Table:
        if (result := parameters.execute_command(sql, self._parameters)) is not None:
            return result
        if match := _POLICY_REFERENCES.search(sql):
            name = self.resolve_name(split_name(match[1]))
            return self.database.properties[name].list_policy_references()
        if match := ALTER_PROPERTIES.fullmatch(sql):
            self.database.properties[self.resolve_name(split_name(match[1]))].apply_alter_action(
                match[2]
            )
            return results.build_status_result()
        if CREATE_POLICY.fullmatch(sql):
            return results.build_status_result()
        if match := _CONTEXT_QUERY.fullmatch(sql):
            return results.build_scalar_result(match[1], self._context[match[1].upper()])
        if match := _WAIT.fullmatch(sql):
            self._cancel.wait(int(match[1]) / 2)  # long enough for another request to arrive
            return results.build_status_result(f"waited {match[1]} seconds")
        if self._extension and (result := self._extension(self, sql)) is not None:
            return result
        sql, collation = parameters.split_collation(sql, self._parameters)
        statement = parse_statement(_GET_DDL.sub(self._build_ddl_literal, sql))
        parameters.apply_to_statement(statement, self._parameters, collation)
        targets_table = str(statement.args.get("kind")).upper() == "TABLE"
        match statement:
            case exp.Transaction():
                self._in_explicit_transaction = True
            case exp.Commit():
                self._commit_explicit_transaction()
            case exp.Rollback():
                self._transaction.discard_writes()
                self._in_explicit_transaction = False
            case exp.Query():
                return self._run_query(statement)
            case exp.Copy():
                return self._run_copy(staged.plan_copy(statement))
            case exp.Insert() | exp.Update() | exp.Delete() | exp.Merge() | exp.TruncateTable():
                return self._change_rows(statement)
            case exp.Describe() if targets_table:
                return self._describe_table(self._resolve_target(statement))
            case exp.Create() | exp.Alter() | exp.Drop() if targets_table:
                self.commit_transaction()
                self._change_table(statement)
            case _:
                return self._delegate_to_fakesnow(statement)
        return results.build_status_result()

    def _build_ddl_literal(self, call: re.Match[str]) -> str:
        name = self.resolve_name(split_name(call[1]))
        ddl = self.database.properties[name].build_ddl(name[2], self._describe_table(name))
        return exp.Literal.string(ddl).sql("snowflake")

    def _commit_explicit_transaction(self) -> None:
        if not self._in_explicit_transaction:
            return
        if self._cancel.wait(self.database.faults.commit_delay_secs):
            raise errors.build_cancelled_error()
        self.commit_transaction()
        self.database.commit_times.append(time.time())

    def _resolve_table(self, table: exp.Table) -> Name:
        return self.resolve_name([part.name for part in table.parts])

    def _resolve_target(self, statement: Expr) -> Name:
        table = (statement.this or statement).find(exp.Table)
        assert table
        return self._resolve_table(table)

    def _format_duckdb_name(self, name: Name) -> str:
        return quote_name("temp", "main", name[2]) if name in self._temporary else quote_name(*name)

    def _get_declared_types(self, name: Name) -> dict[str, str]:
        return self._temporary.get(name, self.database.declared_types.get(name, {}))

    def _lock_table(self, name: Name) -> None:
        if name not in self._temporary:
            self._transaction.lock_table(name, float(self._parameters["LOCK_TIMEOUT"]))

    def _translate_statement(self, statement: Expr) -> list[str]:
        tables = {
            id(table): (table, self._resolve_table(table))
            for table in statement.find_all(exp.Table)
            if isinstance(table.this, exp.Identifier)
        }
        self._transaction.refresh_snapshot([name for _, name in tables.values()])
        if isinstance(statement, exp.Insert | exp.Update):
            described = self._describe_table(self._resolve_target(statement)).to_pydict()
            column_types = dict(zip(described["name"], described["type"], strict=True))
            timestamps.convert_assignments(statement, column_types, self.timezone)
        sources = self._replace_read_tables(statement, list(tables.values()))
        for table, name in tables.values():
            if name in self._temporary:
                # DuckDB keeps temporary tables in a catalog of their own.
                table.set("catalog", exp.to_identifier("temp"))
                table.set("db", exp.to_identifier("main"))
        parts = dialect.translate_statement(statement, self._fakesnow.cursor(), self.timezone)
        script = [part.sql("duckdb", copy=False) for part in parts]
        for placeholder, source in sources.items():
            script = [sql.replace(placeholder, source) for sql in script]
        return script

    def _replace_read_tables(
        self, statement: Expr, tables: list[tuple[exp.Table, Name]]
    ) -> dict[str, str]:
        """Replaces each table that is read stale or through a policy with a placeholder.

        Returns the DuckDB subquery for each placeholder.
        """
        if not isinstance(statement, exp.Query | exp.DML):
            return {}
        target = None if isinstance(statement, exp.Query) else statement.this.find(exp.Table)
        row_filter = (
            target and self.database.properties[self._resolve_table(target)].row_access_policy
        )
        if row_filter and isinstance(statement, exp.Update | exp.Delete):
            statement.where(parse_statement(row_filter), copy=False)
        reads = [(t, name) for t, name in tables if t is not target and name not in self._temporary]
        names = {name for _, name in reads}
        stale_sources = self.snapshot.build_stale_sources(names, self._transaction.locked)
        sources: dict[str, str] = {}
        for table, name in reads:
            source = stale_sources.get(name, quote_name(*name))
            source = self.database.properties[name].apply_policies(source)
            if source != quote_name(*name):
                placeholder = f"_SOURCE_PLACEHOLDER_{len(sources)}_"
                sources[quote_name(placeholder)] = source
                alias = table.args.get("alias") or exp.TableAlias(this=table.this)
                table.set("alias", alias)
                table.set("this", exp.to_identifier(placeholder, quoted=True))
                table.set("db", None)
                table.set("catalog", None)
        return sources

    def _fetch_table(self, sql: str) -> pa.Table:
        relation = self._duckdb.sql(sql)
        variants = [str(kind) == "JSON" for kind in relation.types]
        table = relation.to_arrow_table()
        fields = [
            field.with_metadata(results.JSON) if variant else field
            for field, variant in zip(table.schema, variants, strict=True)
        ]
        return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))

    def _run_query(self, statement: exp.Query) -> pa.Table:
        # A column without an alias is named after its Snowflake SQL, not the DuckDB translation.
        names = [
            None if isinstance(item, exp.Alias | exp.Column) else item.sql("snowflake").upper()
            for item in statement.selects
        ]
        table = self._fetch_table(self._translate_statement(statement)[-1])
        if statement.is_star or len(names) != table.num_columns:
            return table
        fields = [f.with_name(name or f.name) for f, name in zip(table.schema, names, strict=True)]
        return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))

    def _change_rows(self, statement: Expr) -> pa.Table:
        target = self._resolve_target(statement)
        self._lock_table(target)
        verb = _ROW_COUNT_VERBS.get(type(statement))
        script = self._translate_statement(statement)
        rows = self._transaction.apply_write(
            lambda: [self._duckdb.execute(s).fetchall() for s in script]
        )
        columns.check_lengths(
            self._duckdb, self._format_duckdb_name(target), self._get_declared_types(target)
        )
        return (
            results.build_scalar_result(f"number of rows {verb}", rows[-1][0][0])
            if verb
            else results.build_status_result()
        )

    def _run_copy(self, copy: staged.CopyPlan) -> pa.Table:
        self.check_copy(copy)
        stage = staged.locate_stage(self.database, self.resolve_name(split_name(copy.stage)))
        names = staged.list_files(stage, copy.prefix) if copy.files is None else copy.files
        paths = dict.fromkeys(copy.prefix + name for name in names)
        format_options = copy.format_options
        if copy.format_name:
            format_options = self.database.file_formats[
                self.resolve_name(split_name(copy.format_name))
            ]
        files = [staged.read_file(stage, path, copy.fields, format_options) for path in paths]
        if not files:
            return results.build_status_result("Copy executed with 0 files processed.")
        target = self._resolve_target(copy.insert)
        self._lock_table(target)
        (insert,) = self._translate_statement(copy.insert.copy())

        def insert_files() -> None:
            for group in staged.group_by_schema(files):
                self._duckdb.register(staged.VIEW, group)
                self._duckdb.execute(insert)

        self._transaction.apply_write(insert_files)
        columns.check_lengths(
            self._duckdb, self._format_duckdb_name(target), self._get_declared_types(target)
        )
        report = [
            {"file": path, "status": "LOADED", "rows_parsed": len(rows), "rows_loaded": len(rows)}
            | {"error_limit": 1, "errors_seen": 0, "first_error": None}
            for path, rows in zip(paths, files, strict=True)
        ]
        return pa.Table.from_pylist(report)

    def _describe_table(self, name: Name) -> pa.Table:
        self._transaction.refresh_snapshot([name])
        try:
            table, comments = (
                self._format_duckdb_name(name),
                self.database.properties[name].comments,
            )
            return columns.describe_table(
                self._duckdb, table, self._get_declared_types(name), comments
            )
        except (duckdb.CatalogException, duckdb.BinderException):
            raise errors.build_not_found_error("Table", ".".join(name)) from None

    def _list_column_names(self, name: Name) -> list[str]:
        """Returns an empty list if the table does not exist."""
        try:
            return list(self._describe_table(name)["name"].to_pylist())
        except errors.SqlError:
            return []

    def _change_table(self, statement: Expr) -> None:
        name = self._resolve_target(statement)
        is_create = isinstance(statement, exp.Create)
        if is_create and statement.find(exp.TemporaryProperty):
            self._temporary.setdefault(name, {})
        elif is_create and statement.args.get("exists") and self._list_column_names(name):
            return  # without waiting for a writer's lock
        self._lock_table(name)
        existing = [] if name in self._temporary else self._list_column_names(name)
        if is_create and statement.args.get("exists") and existing:
            return
        is_alter = isinstance(statement, exp.Alter)
        properties = self.database.properties[name]
        described = self._describe_table(name).to_pylist() if is_alter and existing else []
        properties.check_ddl(statement, {column["name"]: column["type"] for column in described})
        comments = properties.extract_comments(statement)
        previous_types = self._get_declared_types(name) if is_alter else {}
        declared = {
            column: kind
            for column, kind in columns.compute_declared_types(statement, previous_types).items()
            # ADD COLUMN IF NOT EXISTS does not change an existing column.
            if not is_alter or column in previous_types or column not in existing
        }
        renamed = statement.find(exp.AlterRename)
        new_name = self._resolve_table(renamed.this) if renamed else name
        if renamed:
            renamed.set("this", exp.table_(new_name[2], quoted=True))
        script = [
            sql
            for step in _split_column_drops(statement)
            for sql in self._translate_statement(step)
        ]
        self._transaction.apply_write(lambda: [self._duckdb.execute(sql) for sql in script])
        properties.comments = comments
        if name not in self._temporary:
            self.database.declared_types[new_name] = declared
        elif isinstance(statement, exp.Drop):
            del self._temporary[name]
        else:
            self._temporary[name] = declared

    def _delegate_to_fakesnow(self, statement: Expr) -> pa.Table:
        if isinstance(statement, exp.Create | exp.Alter | exp.Drop):
            self.commit_transaction()
        cursor = self._fakesnow.cursor()
        for part in dialect.translate_statement(statement, cursor, self.timezone):
            cursor._execute(part)
        return cursor._arrow_table


def _split_column_drops(statement: Expr) -> list[Expr]:
    """Returns one statement per dropped column, because DuckDB drops only one at a time."""
    drop = statement.find(exp.Drop) if isinstance(statement, exp.Alter) else None
    if not drop:
        return [statement]
    steps = []
    for column in list(drop.args["tables"]):
        drop.set("tables", [column])
        steps.append(statement.copy())
    return steps
