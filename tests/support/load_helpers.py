"""Helpers for tests that load files into the table `t`."""

import os
from typing import Any

import pytest

from support.project import Project

BASE_UNIX_TIME = 1_700_000_000
METADATA_COLUMNS = {"_source", "_source_row", "_source_time", "_load_id", "_loaded_at"}

# Decorates a test of the `warehouse` fixture whose statements are expensive for the Snowflake fake.
slow_on_snowflake = pytest.mark.parametrize(
    "warehouse", ["sqlite", pytest.param("snowflake", marks=pytest.mark.slow)], indirect=True
)


def configure_pipeline(
    project: Project, options: str = "", files: str = "**/*.csv", name: str = "p"
) -> None:
    """Configures one pipeline into the table `t`."""
    project.write_config(f'[pipelines.{name}]\nfiles = "{files}"\ntable = "t"\n{options}')


def put_landing_file(project: Project, key: str, text: str, minute: int | None = None) -> None:
    """Writes `key` to the landing directory, with an mtime `minute` minutes after the base time."""
    project.landing.put_object(key, text)
    if minute is not None:
        os.utime(project.path / "landing" / key, (BASE_UNIX_TIME + minute * 60,) * 2)


def query_rows(project: Project, columns: str, table: str = "t") -> list[tuple[Any, ...]]:
    """Returns the rows of `table` as tuples of `columns`, sorted by those columns."""
    rows = project.query_rows(f"SELECT {columns} FROM {table} ORDER BY {columns}")
    return [tuple(row.values()) for row in rows]


def query_column_names(project: Project) -> set[str]:
    """Returns the names of the data columns of `t`, which must have at least one row."""
    return set(project.query_rows("SELECT * FROM t")[0]) - METADATA_COLUMNS


def query_ledger(project: Project) -> list[dict[str, Any]]:
    name = "snowchute.public__t" if project.snowflake else "_snowchute_t"
    return project.query_rows(
        f"SELECT * FROM {name} WHERE kind <> 'lock' ORDER BY commit_number, source_name"
    )


def list_receipts(project: Project, state: str) -> list[str]:
    return [key for key in project.work.list_keys("receipts/") if f".{state}" in key]
