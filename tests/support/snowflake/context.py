"""Statements that read or change a session's context, and that list schemas."""

import re

import pyarrow as pa

from support.snowflake import errors, results
from support.snowflake.connection import Connection
from support.snowflake.lexer import NAME, split_name
from support.snowflake.sql_api import ROLE

_SHOW_SCHEMAS = re.compile(rf"SHOW TERSE SCHEMAS IN DATABASE ({NAME})", re.IGNORECASE)
_USE_SCHEMA = re.compile(rf"USE SCHEMA ({NAME})", re.IGNORECASE)
_CURRENT_ROLE = re.compile(r"SELECT CURRENT_ROLE\(\) AS (\w+)", re.IGNORECASE)
_NO_OBJECT = "Object does not exist, or operation cannot be performed."


def execute_sql(connection: Connection, sql: str) -> pa.Table | None:
    """Executes `sql` if it is such a statement. Otherwise returns None."""
    if match := _SHOW_SCHEMAS.fullmatch(sql):
        if not (schemas := connection.list_schemas(split_name(match[1])[0])):
            raise errors.build_compilation_error("002043", "02000", _NO_OBJECT)
        return pa.table({"created_on": [""] * len(schemas), "name": schemas})
    if match := _USE_SCHEMA.fullmatch(sql):
        database, schema, _ = connection.resolve_name([*split_name(match[1]), ""])
        if schema not in connection.list_schemas(database):
            raise errors.build_compilation_error("002043", "02000", _NO_OBJECT)
        connection.use_schema(database, schema)
        return results.build_status_result()
    if match := _CURRENT_ROLE.fullmatch(sql):
        return results.build_scalar_result(match[1].upper(), ROLE)
    if sql == "SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()":
        names = [pa.array([name], pa.string()) for name in connection.database.default_namespace]
        return pa.table(names, ["CURRENT_DATABASE()", "CURRENT_SCHEMA()"])
    return None
