"""Snowflake's errors, and the mapping from DuckDB's errors to them."""

import re

import duckdb


class SqlError(Exception):
    def __init__(self, code: str, state: str, message: str) -> None:
        super().__init__(f"{code} ({state}): {message}")
        self.code = code
        self.state = state
        self.message = message


def build_compilation_error(code: str, state: str, message: str) -> SqlError:
    return SqlError(code, state, f"SQL compilation error:\n{message}")


def build_not_found_error(kind: str, name: str) -> SqlError:
    state = "42S02" if kind == "Table" else "02000"
    return build_compilation_error(
        "002003", state, f"{kind} '{name}' does not exist or not authorized."
    )


def build_cancelled_error() -> SqlError:
    return SqlError("000604", "57014", "SQL execution canceled")


_COMPILE = "SQL compilation error:\n"
_NO_TABLE = _COMPILE + "Table '{}' does not exist or not authorized."
_NO_COLUMN = _COMPILE + "invalid identifier '{}'"
_NUMERIC = "(?:U?INT|DECIMAL|DOUBLE|FLOAT)"
_RULES = [
    (
        r"(expecting TIMESTAMP.*)",
        *("002023", "22000", _COMPILE + "Expression type does not match column data type, {}"),
    ),
    (
        rf"""convert string ['"](.*)['"] to {_NUMERIC}""",
        *("100038", "22018", "Numeric value '{}' is not recognized"),
    ),
    (
        r"(?:cast|Casting) value \"?([^\s\"]+)\"? to (?:type )?DECIMAL",
        *("100039", "22003", "Numeric value '{}' is out of range"),
    ),
    (r"string '(.*)' to BOOL", "100037", "22018", "Boolean value '{}' is not recognized"),
    (r"((?:Malformed JSON|duplicate object).*)", "100069", "22P02", "Error parsing JSON: {}"),
    (r"Division by zero", "100051", "22012", "Division by zero"),
    (r"NOT NULL constraint", "100072", "22000", "NULL result in a non-nullable column"),
    (r"^Catalog.*?Table with name \"?(.*?)\"? does not exist", "002003", "42S02", _NO_TABLE),
    (
        r"^(?:Catalog|Binder).*?(?:Schema with name|Catalog) \"?(.*?)\"? does not exist",
        *("002003", "02000", _COMPILE + "Schema '{}' does not exist or not authorized."),
    ),
    (r'Referenced (?:update )?column "?(.*?)"? (?:was )?not found', "000904", "42000", _NO_COLUMN),
    (r'not have a column (?:with name|named) "([^\n]*?)"(?!")', "000904", "42000", _NO_COLUMN),
    (
        r'[Cc]olumn with name "?(.*?)"? already exists',
        *("001430", "42601", _COMPILE + "column '{}' already exists"),
    ),
    (
        r'with name "?(.*?)"? already exists',
        *("002002", "42710", _COMPILE + "Object '{}' already exists."),
    ),
]


def from_duckdb(error: duckdb.Error) -> SqlError:
    text = str(error).partition("\n\nLINE ")[0]
    for pattern, code, state, message in _RULES:
        if match := re.search(pattern, text, re.DOTALL):
            return SqlError(code, state, message.format(*match.groups()))
    if isinstance(error, duckdb.DataError | duckdb.InvalidInputException):
        return SqlError("100035", "22007", text)
    if isinstance(error, duckdb.ProgrammingError):
        return build_compilation_error("001003", "42000", text)
    return SqlError("000603", "XX000", f"SQL execution internal error: {text}")
