"""Result sets, in the SQL API's encoding and as Python values."""

import json
from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types

from support.snowflake import timestamps

JSON = {b"json": b"true"}  # marks a field that holds a VARIANT
MAX_VARCHAR = 16_777_216
_EPOCH = datetime(1970, 1, 1)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_KINDS = [
    (types.is_integer, "fixed"),
    (types.is_decimal, "fixed"),
    (types.is_floating, "real"),
    (types.is_boolean, "boolean"),
    (types.is_date, "date"),
    (types.is_time, "time"),
    (types.is_binary, "binary"),
    (types.is_nested, "variant"),
]


def build_scalar_result(name: str, value: object) -> pa.Table:
    return pa.table({name: [value]})


def build_status_result(text: str = "Statement executed successfully.") -> pa.Table:
    return build_scalar_result("status", text)


def _get_type_name(field: pa.Field) -> str:
    if field.metadata == JSON:
        return "variant"
    if kind := timestamps.get_arrow_kind(field.type):
        return kind.lower()
    return next((kind for test, kind in _KINDS if test(field.type)), "text")


def build_row_type(field: pa.Field) -> dict[str, object]:
    kind = _get_type_name(field)
    precision, scale = None, None
    if kind == "fixed":
        precision, scale = getattr(field.type, "precision", 38), getattr(field.type, "scale", 0)
    elif kind.startswith("time"):
        precision, scale = 0, 9
    length = MAX_VARCHAR if kind == "text" else None
    return {
        **{"name": field.name, "database": "", "schema": "", "table": "", "type": kind},
        **{"precision": precision, "scale": scale, "length": length, "byteLength": length},
        **{"nullable": True, "collation": None},
    }


def _encode_cells(field: pa.Field, column: pa.ChunkedArray) -> list[str | None]:
    kind = _get_type_name(field)
    if kind == "date":
        column = column.cast(pa.int32())
    elif kind == "time":
        column = column.cast(pa.int64())

    def encode_value(value: Any) -> str:
        if kind == "time":
            return f"{Decimal(value) / _PER_SECOND[field.type.unit]:.9f}"
        if kind.startswith("timestamp"):
            seconds = f"{value['nanos'] / 10**9:.9f}"
            # The zone is its offset in minutes plus 1440.
            zone = value["utc_offset"].days + 1440
            return f"{seconds} {zone}" if kind == "timestamp_tz" else seconds
        match value:
            case bool():
                return str(value).lower()
            case Decimal():
                return f"{value:f}"
            case bytes():
                return value.hex().upper()
            case list() | dict():
                return json.dumps(value, default=str)
        return "NaN" if kind == "real" and value != value else str(value)

    return [None if value is None else encode_value(value) for value in column.to_pylist()]


def encode_rows(table: pa.Table) -> list[tuple[str | None, ...]]:
    return list(zip(*map(_encode_cells, table.schema, table.columns), strict=True))


def to_python_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Returns dicts with lower-case keys. Times are truncated to microseconds."""
    return [
        {
            field.name.lower(): None if cell is None else _decode_cell(_get_type_name(field), cell)
            for field, cell in zip(table.schema, row, strict=True)
        }
        for row in encode_rows(table)
    ]


def _decode_cell(kind: str, cell: str) -> object:
    if kind.startswith("time"):
        seconds, _, zone = cell.partition(" ")
        offset = timedelta(minutes=int(zone or 1440) - 1440)
        timestamp = _EPOCH + (timedelta(microseconds=int(Decimal(seconds) * 10**6)) + offset)
        values: dict[str, datetime | time] = {
            "time": timestamp.time(),
            "timestamp_ntz": timestamp,
            "timestamp_ltz": timestamp.replace(tzinfo=UTC),
            "timestamp_tz": timestamp.replace(tzinfo=timezone(offset)),
        }
        return values[kind]
    match kind:
        case "fixed":
            return Decimal(cell) if "." in cell else int(cell)
        case "real":
            return float(cell)
        case "boolean":
            return cell == "true"
        case "date":
            return _EPOCH.date() + timedelta(int(cell))
        case "variant":
            return json.loads(cell, parse_float=Decimal)
    return cell
