"""The shared fakesnow instance, and the per-test databases in it."""

import itertools
import threading
from collections import defaultdict
from dataclasses import dataclass, field

from fakesnow.conn import FakeSnowflakeConnection
from fakesnow.instance import FakeSnow

from support.buckets import Bucket
from support.snowflake.dialect import MACROS
from support.snowflake.faults import FaultInjector
from support.snowflake.parameters import DEFAULTS
from support.snowflake.table_properties import TableProperties

Name = tuple[str, str, str]  # database, schema, object
SNAPSHOT_ANCHOR = "_SNAPSHOT_ANCHOR"  # an empty table, which a session reads to take its snapshot


def format_stage_prefix(stage: Name) -> str:
    """Returns the prefix of an internal stage's files in the internal bucket."""
    return "/".join(stage) + "/"


class Engine:
    def __init__(self) -> None:
        self._fakesnow = FakeSnow()
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._execute_sql(MACROS)
        self._execute_sql("SET GLOBAL threads = 1; SET GLOBAL autoinstall_known_extensions = false")

    def _execute_sql(self, sql: str) -> None:
        with self._lock:
            self._fakesnow.duck_conn.execute(sql)

    def create_database(self) -> str:
        name = f"DB{next(self._numbers)}"
        self._fakesnow.connect(name, "PUBLIC").close()
        self._execute_sql(f"CREATE SCHEMA {name}.SNOWCHUTE")
        self._execute_sql(f"CREATE TABLE {name}.main.{SNAPSHOT_ANCHOR} (n INTEGER)")
        return name

    def drop_database(self, name: str) -> None:
        self._execute_sql(f"DETACH {name}")

    def open_connection(self, database: str, schema: str) -> FakeSnowflakeConnection:
        with self._lock:
            duckdb_connection = self._fakesnow.duck_conn.cursor()
        # Passing `database` to fakesnow would cost three catalog scans per request.
        connection = FakeSnowflakeConnection(duckdb_connection, {})
        duckdb_connection.execute(f'USE "{database}"."{schema}"')
        connection.database, connection._schema = database, schema
        connection.database_set = connection.schema_set = True
        return connection


@dataclass
class Database:
    """The state shared by all connections to one database."""

    engine: Engine
    name: str
    stage: Bucket
    internal_bucket: Bucket  # the files of all internal stages
    stage_prefix: str = ""
    other_names: list[str] = field(default_factory=list)  # the account's further databases
    faults: FaultInjector = field(default_factory=FaultInjector)
    parameters: dict[str, str] = field(default_factory=DEFAULTS.copy)  # account-level parameters
    properties: dict[Name, TableProperties] = field(
        default_factory=lambda: defaultdict(TableProperties)
    )
    # Snowflake may fall back to its older Parquet scanner, regardless of the file format.
    has_vectorized_scanner: bool = True
    commit_times: list[float] = field(default_factory=list)  # one per explicit transaction
    locks: dict[Name, threading.Lock] = field(default_factory=dict)
    versions: dict[Name, object] = field(default_factory=dict)  # replaced by each commit
    # The declared types that DuckDB does not store, such as VARCHAR(10), by table and column.
    declared_types: dict[Name, dict[str, str]] = field(default_factory=dict)
    internal_stages: dict[Name, str] = field(default_factory=dict)  # with their options
    default_namespace: tuple[str | None, str | None] = (None, None)  # the user's
    file_formats: dict[Name, str] = field(default_factory=dict)  # with their options
