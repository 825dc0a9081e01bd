"""COPY INTO, as an INSERT from the staged Parquet files.

fakesnow's own COPY reads no bucket, and passes values through JSON, which rounds them.
"""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import Expr, exp

from support.buckets import Bucket
from support.snowflake import errors, timestamps
from support.snowflake.engine import Database, Name, format_stage_prefix
from support.snowflake.lexer import NAME

VIEW = "_STAGED"
MAX_FILES = 1000
# Of the functions that Snowflake allows in a transform, those that the fake implements.
_TRANSFORM_FUNCTIONS = (
    *(exp.Case, exp.Cast, exp.Coalesce, exp.ConvertTimezone, exp.GetExtract, exp.If),
    *(exp.JSONExtract, exp.ParseJSON, exp.Replace, exp.ToChar, exp.ToVariant),
)


@dataclass
class CopyPlan:
    insert: exp.Insert  # selects from VIEW
    # The Parquet field behind each of the view's columns, F0 onwards, and whether the statement
    # names it by an identifier.
    fields: list[tuple[str, bool]]
    stage: str
    prefix: str
    files: list[str] | None
    format_name: str | None
    format_options: str  # inline options, used if `format_name` is None


def plan_copy(statement: Expr) -> CopyPlan:
    select = statement.find(exp.Select)
    source = select and select.find(exp.Table)
    location = source and re.fullmatch(rf"@({NAME})/?(.*)", source.name)
    if not isinstance(statement, exp.Copy) or not select or not source or not location:
        raise NotImplementedError("COPY other than FROM (SELECT ... FROM @stage)")
    if select.args.get("where") or select.find(exp.Join, exp.Lateral, exp.AggFunc):
        message = "COPY statement only supports simple SELECT from stage statements for import."
        raise errors.build_compilation_error("002098", "0A000", message)
    for function in select.find_all(exp.Func):
        if not isinstance(function, _TRANSFORM_FUNCTIONS) and function.name != "IS_TIMESTAMP_LTZ":
            message = f"Function '{function.sql('snowflake')}' not supported within a COPY"
            raise errors.build_compilation_error("002300", "0A000", message)
    source.replace(exp.table_(VIEW))

    fields: dict[tuple[str, bool], int] = {}
    for path in list(select.find_all(exp.JSONExtract, exp.GetExtract)):
        if isinstance(path.this, exp.Parameter):
            is_identifier = isinstance(path, exp.JSONExtract)
            key = path.expression.expressions[1] if is_identifier else path.expression
            index = fields.setdefault((key.name, is_identifier), len(fields))
            path.replace(exp.column(f"F{index}"))
    for column in list(select.find_all(exp.Column)):
        if column.name.upper() == "METADATA$START_SCAN_TIME":
            column.replace(exp.CurrentTimestamp())

    options = {option.name.upper(): option for option in statement.args.get("params") or []}
    files = None
    if "FILES" in options:
        files = [name.name for name in options["FILES"].find_all(exp.Literal)]
        if len(files) > MAX_FILES:
            message = f"FILES names {len(files)} files, and the limit is {MAX_FILES}"
            raise errors.build_compilation_error("001003", "42000", message)
    settings = options["FILE_FORMAT"].expressions if "FILE_FORMAT" in options else []
    named = [s.args["value"] for s in settings if s.name.upper() == "FORMAT_NAME"]
    format_name = (named[0].name if named[0].is_string else named[0].sql()) if named else None
    insert = exp.Insert(this=statement.this, expression=select)
    format_options = " ".join(setting.sql("snowflake") for setting in settings)
    return CopyPlan(
        insert, list(fields), location[1], location[2], files, format_name, format_options
    )


@dataclass
class Stage:
    database: Database
    bucket: Bucket
    prefix: str


def locate_stage(database: Database, name: Name | None = None) -> Stage:
    """Returns the internal stage `name`, or else the external stage."""
    if name in database.internal_stages:
        return Stage(database, database.internal_bucket, format_stage_prefix(name))
    return Stage(database, database.stage, database.stage_prefix)


def list_files(stage: Stage, prefix: str) -> list[str]:
    """Returns the paths of the staged files under `prefix`, relative to it."""
    root = stage.prefix + prefix
    return [key.removeprefix(root) for key in stage.bucket.list_keys(root)]


def read_file(
    stage: Stage, path: str, fields: list[tuple[str, bool]], format_options: str
) -> pa.Table:
    """Returns one file with VIEW's columns. Fields are case-sensitive, and NULL if absent."""
    database = stage.database
    try:
        data = stage.bucket.get_object(stage.prefix + path)
        parquet = pq.ParquetFile(pa.BufferReader(data), arrow_extensions_enabled=False)
        table = parquet.read(use_threads=False)
    except FileNotFoundError:
        message = f"Remote file '{path}' was not found. There are several potential causes."
        raise errors.SqlError("100112", "22000", message) from None
    except (pa.ArrowException, OSError) as error:
        message = f"Error parsing the parquet file: {error}\n  File '{path}'"
        raise errors.SqlError("100152", "22000", message) from error
    present = dict(zip(table.column_names, table.columns, strict=True))
    enabled = re.findall(r"(\w+)\s*=\s*TRUE", format_options.upper())
    is_vectorized = database.has_vectorized_scanner and "USE_VECTORIZED_SCANNER" in enabled
    uses_logical_types = is_vectorized or "USE_LOGICAL_TYPE" in enabled
    # Snowflake does not document whether this applies to paths, so the fake assumes that it does.
    ignores_case = database.parameters.get("QUOTED_IDENTIFIERS_IGNORE_CASE", "").upper() == "TRUE"
    names = [
        name.upper() if is_identifier and ignores_case else name for name, is_identifier in fields
    ]
    nulls = pa.nulls(table.num_rows, pa.string())
    columns = {
        f"F{index}": _convert_column(present.get(name, nulls), uses_logical_types)
        for index, name in enumerate(names)
    }
    return pa.table(columns | {"METADATA$FILENAME": pa.repeat(path, table.num_rows)})


def _convert_column(column: pa.ChunkedArray, uses_logical_types: bool) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        return (
            timestamps.read_parquet_column(column)
            if uses_logical_types
            else column.cast(pa.int64())
        )
    # Passing a time as a string preserves its nanoseconds in DuckDB.
    return column.cast(pa.string()) if getattr(column.type, "unit", "") == "ns" else column


def group_by_schema(files: list[pa.Table]) -> list[pa.Table]:
    """Concatenates files with equal schemas. Casting the groups separately avoids rounding."""
    groups: dict[pa.Schema, list[pa.Table]] = {}
    for table in files:
        groups.setdefault(table.schema, []).append(table)
    return [pa.concat_tables(group).combine_chunks() for group in groups.values()]
