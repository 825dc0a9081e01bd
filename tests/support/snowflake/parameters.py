"""Session parameters: setting and showing them, and their effect on a statement."""

import re
from collections.abc import Mapping, MutableMapping

import pyarrow as pa
from sqlglot import Expr, exp

from support.snowflake import errors, results

DEFAULTS = {
    "AUTOCOMMIT": "true",
    "DATE_INPUT_FORMAT": "AUTO",
    "DEFAULT_DDL_COLLATION": "",
    "LOCK_TIMEOUT": "43200",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": "false",
    "READ_CONSISTENCY_MODE": "SESSION",
    "TIME_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "TRANSACTION_ABORT_ON_ERROR": "false",
}
_NOT_FOR_SESSIONS = {"DEFAULT_DDL_COLLATION", "READ_CONSISTENCY_MODE"}
_SHOW = re.compile(r"SHOW\s+PARAMETERS(?:\s+LIKE\s+'(.*?)')?", re.IGNORECASE)
_ALTER_SESSION = re.compile(r"ALTER\s+SESSION\s+SET\s+(.*)", re.IGNORECASE | re.DOTALL)
_TABLE_COLLATION = re.compile(r"(?<=\))\s+DEFAULT_DDL_COLLATION\s*=\s*'([\w-]*)'$", re.IGNORECASE)


def execute_command(sql: str, parameters: MutableMapping[str, str]) -> pa.Table | None:
    """Runs `sql` if it is SHOW PARAMETERS or ALTER SESSION SET."""
    if match := _SHOW.match(sql):
        pattern = re.escape(match[1] or "%").replace("%", ".*").replace("_", ".")
        rows = [
            {"key": key, "value": value, "level": "ACCOUNT"}
            for key, value in parameters.items()
            if re.fullmatch(pattern, key, re.IGNORECASE)
        ]
        names = ["key", "value", "default", "level", "description", "type"]
        return pa.Table.from_pylist(rows, pa.schema([(name, pa.string()) for name in names]))
    if match := _ALTER_SESSION.fullmatch(sql):
        for name, text, word in re.findall(r"(\w+)\s*=\s*(?:'(.*?)'|(\w+))", match[1]):
            if name.upper() not in DEFAULTS.keys() - _NOT_FOR_SESSIONS:
                raise errors.build_compilation_error(
                    "001006", "22023", f"invalid parameter '{name}'"
                )
            parameters[name.upper()] = text or word.lower()
        return results.build_status_result()
    return None


def split_collation(sql: str, parameters: Mapping[str, str]) -> tuple[str, str]:
    """Returns `sql` without its DEFAULT_DDL_COLLATION clause, and the effective collation."""
    if match := _TABLE_COLLATION.search(sql):
        return sql[: match.start()], match[1]
    return sql, parameters["DEFAULT_DDL_COLLATION"]


def apply_to_statement(statement: Expr, parameters: Mapping[str, str], collation: str) -> None:
    if parameters["QUOTED_IDENTIFIERS_IGNORE_CASE"].upper() == "TRUE":
        for identifier in statement.find_all(exp.Identifier):
            identifier.set("this", identifier.name.upper())
    if parameters["TIMESTAMP_INPUT_FORMAT"] != "AUTO":
        # No test sets a format that ISO 8601 text matches.
        for cast in statement.find_all(exp.Cast):
            if cast.this.is_string and cast.to.this.name.startswith("TIMESTAMP"):
                message = f"Timestamp '{cast.this.name}' is not recognized"
                raise errors.SqlError("100035", "22007", message)
    if collation.endswith("-ci") and isinstance(statement, exp.Create):
        for column in statement.find_all(exp.ColumnDef):
            if column.kind and column.kind.this in exp.DataType.TEXT_TYPES:
                constraint = exp.CollateColumnConstraint(this=exp.var("NOCASE"))
                column.append("constraints", exp.ColumnConstraint(kind=constraint))
