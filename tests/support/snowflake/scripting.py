"""Snowflake Scripting: an anonymous block of SQL statements, with one exception handler."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import sqlglot

from support.snowflake import errors, results
from support.snowflake.lexer import STRING, split_statements

_EXECUTE_IMMEDIATE = re.compile(rf"EXECUTE\s+IMMEDIATE\s+({STRING})", re.IGNORECASE | re.DOTALL)
_BLOCK_START = re.compile(r"BEGIN\s+(?!TRANSACTION|WORK)", re.IGNORECASE)
_HANDLER_START = re.compile(r"EXCEPTION\s+WHEN\s+OTHER\s+THEN\s+", re.IGNORECASE)


@dataclass
class Block:
    body: list[str]
    handler: list[str] | None


def parse_block(sql: str) -> Block | None:
    """Returns None unless `sql` is EXECUTE IMMEDIATE of a block."""
    if not (match := _EXECUTE_IMMEDIATE.fullmatch(sql)):
        return None
    [literal] = sqlglot.tokenize(match[1], read="snowflake")
    *statements, end = split_statements(literal.text)
    if not statements or end.upper() != "END" or not (start := _BLOCK_START.match(statements[0])):
        return None
    statements[0] = statements[0][start.end() :]
    for index, statement in enumerate(statements):
        if start := _HANDLER_START.match(statement):
            return Block(statements[:index], [statement[start.end() :], *statements[index + 1 :]])
    return Block(statements, None)


def flatten_blocks(statements: list[str]) -> list[str]:
    """Replaces each block by the statements of its body."""
    flattened = []
    for statement in statements:
        block = parse_block(statement)
        flattened += block.body if block else [statement]
    return flattened


def run_statement(sql: str, execute: Callable[[str], pa.Table]) -> pa.Table:
    """Runs a block, or else a single statement, through `execute`."""
    if not (block := parse_block(sql)):
        return execute(sql)
    for line, statement in enumerate(block.body, 2):
        try:
            execute(statement)
        except errors.SqlError as error:
            for step in ["RAISE"] if block.handler is None else block.handler:
                if step.upper() == "RAISE":
                    origin = f"'STATEMENT_ERROR' on line {line} at position 0"
                    message = f"Uncaught exception of type {origin} : {error.message}"
                    raise errors.SqlError(error.code, error.state, message) from None
                execute(step)
            break
    return results.build_scalar_result("anonymous block", None)
