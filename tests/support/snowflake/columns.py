"""Column types as Snowflake reports and enforces them."""

import re

import duckdb
import pyarrow as pa
from sqlglot import Expr, exp

from support.snowflake.dialect import TIME_TYPES
from support.snowflake.errors import SqlError
from support.snowflake.lexer import quote_name
from support.snowflake.results import MAX_VARCHAR
from support.snowflake.timestamps import STRUCTS, get_type_size

_SNOWFLAKE_TYPES = {
    "VARCHAR": f"VARCHAR({MAX_VARCHAR})",
    "DOUBLE": "FLOAT",
    "JSON": "VARIANT",
    "BLOB": "BINARY(8388608)",
    **dict.fromkeys(["INTEGER", "BIGINT", "HUGEINT"], "NUMBER(38,0)"),
    **dict.fromkeys(["TIME", "TIME_NS"], "TIME(9)"),
    **{struct: f"{column_type}(9)" for column_type, struct in STRUCTS.items()},
}


def compute_declared_types(statement: Expr, previous_types: dict[str, str]) -> dict[str, str]:
    """Returns the declared types that DuckDB does not store, after a CREATE or ALTER."""
    declared = dict(previous_types)
    for column in statement.find_all(exp.ColumnDef):
        column_type = column.kind
        if column_type and column_type.this in TIME_TYPES:
            declared.setdefault(
                column.name, f"{TIME_TYPES[column_type.this]}({get_type_size(column_type, 9)})"
            )
        elif column_type and column_type.this in exp.DataType.TEXT_TYPES:
            declared.setdefault(column.name, f"VARCHAR({get_type_size(column_type, MAX_VARCHAR)})")
    for action in statement.args.get("actions") or []:
        if isinstance(action, exp.RenameColumn) and action.this.name in declared:
            declared[action.args["to"].name] = declared.pop(action.this.name)
        elif isinstance(action, exp.Drop):
            for dropped in action.args["tables"]:
                declared.pop(dropped.name, None)
        elif isinstance(action, exp.AlterColumn):
            column_type = action.args.get("dtype")
            if column_type and column_type.this in exp.DataType.TEXT_TYPES:
                declared[action.name] = f"VARCHAR({get_type_size(column_type, MAX_VARCHAR)})"
    return declared


def describe_table(
    connection: duckdb.DuckDBPyConnection,
    table: str,
    declared: dict[str, str],
    comments: dict[str, str],
) -> pa.Table:
    rows = [
        {
            "name": name,
            "type": declared.get(name)
            or _SNOWFLAKE_TYPES.get(column_type, column_type.replace("DECIMAL", "NUMBER")),
            "kind": "COLUMN",
            "null?": nullable[0],
            "default": default,
            "primary key": "Y" if key == "PRI" else "N",
            "unique key": "Y" if key == "UNI" else "N",
            **dict.fromkeys(["check", "expression"]),
            "comment": comments.get(name),
            "policy name": None,
        }
        for name, column_type, nullable, key, default, _ in connection.execute(
            f"DESCRIBE {table}"
        ).fetchall()
    ]
    return pa.Table.from_pylist(rows)


def check_lengths(
    connection: duckdb.DuckDBPyConnection, table: str, declared: dict[str, str]
) -> None:
    for name, column_type in declared.items():
        match = re.fullmatch(r"VARCHAR\((\d+)\)", column_type)
        if match and int(match[1]) < MAX_VARCHAR:
            column = quote_name(name)
            query = f"SELECT {column} FROM {table} WHERE length({column}) > {match[1]}"
            if rows := connection.execute(f"{query} LIMIT 1").fetchall():
                message = f"String '{rows[0][0]}' is too long and would be truncated"
                raise SqlError("100078", "22000", message)
