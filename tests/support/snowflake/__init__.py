"""A fake of Snowflake's SQL API, sessions, stages and Snowpipe, built on fakesnow."""

from support.snowflake.account import FakeSnowflake
from support.snowflake.engine import Engine
from support.snowflake.errors import SqlError
from support.snowflake.syntax import SqlSyntaxChecker

__all__ = ["Engine", "FakeSnowflake", "SqlError", "SqlSyntaxChecker"]
