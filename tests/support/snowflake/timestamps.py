"""Snowflake's three timestamp types, none of which DuckDB has.

Each is a struct of nanoseconds since 1970 and a UTC offset, and so holds every year. The offset is
an interval of N days minus N * 24 hours. DuckDB compares that equal to zero, so structs compare,
group and sort by instant. The third field is always 0, and its integer type identifies the kind.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import reduce
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import Expr, exp

Type = exp.DataType.Type

NTZ, LTZ, TZ = "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ"
DEFAULT_TIMEZONE = "America/Los_Angeles"
KINDS = {
    **dict.fromkeys([Type.DATETIME, Type.TIMESTAMP, Type.TIMESTAMPNTZ], NTZ),
    Type.TIMESTAMPLTZ: LTZ,
    Type.TIMESTAMPTZ: TZ,
}
STRUCTS = {
    kind: f"STRUCT(nanos DECIMAL(38,0), utc_offset INTERVAL, kind {integer})"
    for kind, integer in {NTZ: "TINYINT", LTZ: "SMALLINT", TZ: "INTEGER"}.items()
}
_ARROW_MARKERS = {NTZ: pa.int8(), LTZ: pa.int16(), TZ: pa.int32()}
_NANOS_PER_TICK = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The ISO formats of AUTO detection.
_ISO_FORMAT = (
    r"^(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?)(?:\.(\d{1,9}))?"
    r" ?(Z|[+-]\d\d(?::?\d\d)?)?$"
)
_UTC_LITERAL = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?\+00:00$")
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_DATE_PARTS = (exp.Year, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.Second, exp.TsOrDsToDate)
_UNIT_NANOS = {
    **{"NANOSECOND": 1, "MICROSECOND": 10**3, "MILLISECOND": 10**6, "SECOND": 10**9},
    **{"MINUTE": 60 * 10**9, "HOUR": 3600 * 10**9, "DAY": 86400 * 10**9},
}
# The SQL for each format element, given the parts `p` of a timestamp.
_FRACTION = "printf('%09d', get_fraction(p.local_nanos)::INT)"
_ELEMENTS = {
    **{f"%{code}": f"strftime(truncate_to_seconds(p.local_nanos), '%{code}')" for code in "YmdHMS"},
    **{"%n": _FRACTION, "%f": f"{_FRACTION}[:6]", "%g": f"{_FRACTION}[:3]"},
    "TZH:TZM": "if(coalesce(p.minutes, 0) = 0, 'Z', 'TZH:TZM')",
    "TZH": "printf('%s%02d', if(p.minutes < 0, '-', '+'), abs(coalesce(p.minutes, 0)) // 60)",
    "TZM": "printf('%02d', abs(coalesce(p.minutes, 0)) % 60)",
}
_FORMATTED = reduce(
    lambda text, name: f"replace({text}, '{name}', {_ELEMENTS[name]})", _ELEMENTS, "pattern"
)


def build_overloads(parameters: str, body: str, **bodies: str) -> str:
    """Returns a macro overload per timestamp type of `x`, with `<KIND>` replaced by the type."""
    overloads = [
        f"(x {struct}{parameters}) AS {bodies.get(kind, body).replace('<KIND>', kind)}"
        for kind, struct in STRUCTS.items()
    ]
    # An untyped NULL would match them all.
    return ", ".join([*overloads, f'(x "NULL"{parameters}) AS NULL'])


def _build_cast_macro(kind: str, body: str, **bodies: str) -> str:
    """Returns the macro that casts to `kind`. A non-timestamp `x` is parsed as a string."""
    body = f"({body})::{STRUCTS[kind]}"
    overloads = build_overloads(", zone", body, **{kind: "x"}, **bodies)
    return f"CREATE MACRO to_{kind} {overloads}, (x, zone) AS {body.replace('<KIND>', 'text')};"


_CAST_TO_TZ = _build_cast_macro(
    TZ, "join_parts(split_<KIND>(x, zone), zone, 1)", TIMESTAMP_LTZ="convert_zone(x, zone)"
)
# `split_<KIND>` returns a value's nanoseconds in local time, and its offset in minutes. The offset
# is null if the value has none, so that the session's `zone` applies. DuckDB cannot call an
# overloaded macro from another macro.
MACROS = f"""
CREATE MACRO build_offset(minutes) AS to_days(minutes::INT) - to_hours(minutes::BIGINT * 24);
CREATE MACRO build_timestamp(instant, minutes) AS CASE WHEN instant IS NOT NULL
    THEN {{nanos: instant, utc_offset: build_offset(minutes), kind: 0}} END;
CREATE MACRO get_fraction(nanos) AS (nanos % 1000000000 + 1000000000) % 1000000000;
CREATE MACRO truncate_to_seconds(nanos) AS
    make_timestamp(((nanos - get_fraction(nanos)) // 1000)::BIGINT);
CREATE MACRO get_zone_offset(zone, nanos) AS list_transform([truncate_to_seconds(nanos::HUGEINT)],
    lambda utc: date_diff('minute', utc, timezone(zone, timezone('UTC', utc))))[1];
CREATE MACRO parse_offset(text) AS CASE WHEN text = 'Z' THEN 0 WHEN text <> '' THEN
    text[1:3]::INT * 60 + (text[1] || '0' || ltrim(text[4:], ':'))::INT END;
CREATE MACRO add_offset(nanos, offset_minutes) AS
    {{local_nanos: nanos::HUGEINT + offset_minutes * 60000000000, minutes: offset_minutes}};
CREATE MACRO split_{NTZ}(x, zone) AS {{local_nanos: (x).nanos::HUGEINT, minutes: NULL::INT}};
CREATE MACRO split_{LTZ}(x, zone) AS add_offset((x).nanos, get_zone_offset(zone, (x).nanos));
CREATE MACRO split_{TZ}(x, zone) AS add_offset((x).nanos, date_part('day', (x).utc_offset));
CREATE MACRO split_text(x, zone) AS list_transform(
    [regexp_extract(x::VARCHAR, '{_ISO_FORMAT}', ['clock', 'fraction', 'suffix'])],
    lambda m: CASE WHEN m.clock = '' THEN error(concat('Timestamp ', x, ' is not recognized'))
    ELSE {{local_nanos: epoch_us(m.clock::TIMESTAMP)::HUGEINT * 1000
        + rpad(m.fraction, 9, '0')::INT, minutes: parse_offset(m.suffix)}} END)[1];
CREATE MACRO join_parts(parts, zone, offset_factor) AS list_transform(
    list_transform([parts], lambda p:
        [p.local_nanos, coalesce(p.minutes, get_zone_offset(zone, p.local_nanos))]),
    lambda q: build_timestamp(q[1] - q[2] * 60000000000, q[2] * offset_factor))[1];
CREATE MACRO convert_zone(x, zone) AS list_transform([x],
    lambda t: build_timestamp(t.nanos, get_zone_offset(zone, t.nanos))::{STRUCTS[TZ]})[1];
{_build_cast_macro(NTZ, "build_timestamp(split_<KIND>(x, zone).local_nanos, 0)")}
{_build_cast_macro(LTZ, "join_parts(split_<KIND>(x, zone), zone, 0)")}
{_CAST_TO_TZ}
CREATE MACRO reject_tz
    {build_overloads(", message", "x", TIMESTAMP_TZ="CASE WHEN error(message) THEN x END")},
    (x, message) AS x;
CREATE MACRO is_ltz {build_overloads("", "false", TIMESTAMP_LTZ="true")}, (x) AS false;
CREATE MACRO add_nanos(x, amount) AS CASE WHEN x IS NOT NULL
    THEN struct_update(x, nanos := ((x).nanos + amount)::DECIMAL(38,0)) END;
CREATE MACRO add_duration {build_overloads(", amount", "add_nanos(x, amount)")},
    (x DATE, amount) AS x + (amount // {_UNIT_NANOS["DAY"]})::INT;
CREATE MACRO truncate_fraction(x, resolution) AS list_transform([x],
    lambda t: add_nanos(t, -(get_fraction(t.nanos::HUGEINT) % resolution)))[1];
CREATE MACRO to_local_time
    {build_overloads(", zone", "truncate_to_seconds(split_<KIND>(x, zone).local_nanos)")},
    (x, zone) AS x;
CREATE MACRO coerce_literal
    {build_overloads(", literal, zoned, unzoned", "zoned", TIMESTAMP_NTZ="unzoned")},
    (x, literal, zoned, unzoned) AS literal;
CREATE MACRO format_parts(parts, pattern) AS list_transform([parts], lambda p: {_FORMATTED})[1];
"""


def call_macro(name: str, *arguments: Expr | str) -> Expr:
    """A `str` argument is a string literal."""
    expressions = [exp.Literal.string(a) if isinstance(a, str) else a for a in arguments]
    return exp.Anonymous(this=f"memory.main.{name}", expressions=expressions)


def build_type(name: str) -> exp.DataType:
    """Returns a DuckDB type that fakesnow does not transform."""
    return exp.DataType(this=Type.USERDEFINED, kind=name)


def get_type_size(kind: exp.DataType, default: int) -> int:
    return int(kind.expressions[0].name) if kind.expressions else default


def _build_constant(nanos: int | str, kind: str, offset_minutes: int = 0) -> Expr:
    offset = f"to_days({offset_minutes}) - to_hours({offset_minutes * 24})"
    fields = exp.Var(this=f"{{nanos: {nanos}, utc_offset: {offset}, kind: 0}}")
    return exp.Cast(this=fields, to=build_type(STRUCTS[kind]))


def cast_to_timestamp(value: Expr, kind: str, precision: int, timezone: str) -> Expr:
    if isinstance(value, exp.Null):
        return exp.Cast(this=value, to=build_type(STRUCTS[kind]))
    if value.is_string and (kind, precision) == (TZ, 9) and (utc := _UTC_LITERAL.match(value.name)):
        # DuckDB takes 5 ms to bind the macro, and each ledger entry has such a literal.
        seconds = (datetime.fromisoformat(utc[1]) - datetime(1970, 1, 1)) // timedelta(seconds=1)
        return _build_constant(seconds * 10**9 + int((utc[2] or "").ljust(9, "0")), TZ)
    if (kind, precision) == (TZ, 9) and (now := value.meta.get("now")):
        # Each commit casts CURRENT_TIMESTAMP, so this also avoids the macro.
        offset = now.astimezone(ZoneInfo(timezone)).utcoffset() // timedelta(minutes=1)
        return _build_constant(int(now.timestamp() * 1000) * 10**6, TZ, offset)
    if value.is_string:
        # DuckDB would match an untyped literal to every overload.
        value = exp.Cast(this=value, to=build_type("VARCHAR"))
    converted = call_macro(f"to_{kind}", value, timezone)
    if precision == 9:
        return converted
    return call_macro("truncate_fraction", converted, exp.Literal.number(10 ** (9 - precision)))


def translate_node(node: Expr, now: datetime, timezone: str) -> Expr | None:
    """Returns the replacement for `node` if it creates or reads a timestamp, or else None."""
    match node:
        case exp.ColumnDef(kind=exp.DataType() as data_type) if data_type.this in KINDS:
            node.set("kind", build_type(STRUCTS[KINDS[data_type.this]]))
        case exp.Cast() if node.to.this in KINDS:
            kind, precision = KINDS[node.to.this], get_type_size(node.to, 9)
            return cast_to_timestamp(node.this, kind, precision, timezone)
        case exp.Cast() if node.to.this == Type.DATE and not node.this.is_string:
            node.set("this", call_macro("to_local_time", node.this, timezone))
        case exp.CurrentTimestamp():
            # DuckDB's `now()` is constant within a transaction; Snowflake's is not.
            if node.find_ancestor(exp.ColumnDef):
                return _build_constant("epoch_ms(now()) * 1000000", LTZ)
            constant = _build_constant(int(now.timestamp() * 1000) * 10**6, LTZ)
            constant.meta["now"] = now
            return constant
        case exp.ConvertTimezone() if not node.args.get("source_tz"):
            instant = cast_to_timestamp(node.args["timestamp"], LTZ, 9, timezone)
            return call_macro("convert_zone", instant, node.args["target_tz"])
        case exp.Anonymous() if node.name.upper() == "IS_TIMESTAMP_LTZ":
            return call_macro("is_ltz", *node.expressions)
        case exp.DateAdd() if unit_nanos := _UNIT_NANOS.get(node.text("unit").upper()):
            factor = exp.Var(this=f"{unit_nanos}::HUGEINT")
            amount = exp.Mul(this=exp.Paren(this=node.expression), expression=factor)
            return call_macro("add_duration", node.this, amount)
        case _ if isinstance(node, _DATE_PARTS) and not node.this.is_string:
            node.set("this", call_macro("to_local_time", node.this, timezone))
        case _ if isinstance(node, _COMPARISONS) and not isinstance(node.parent, exp.Update):
            for literal, other in [(node.this, node.expression), (node.expression, node.this)]:
                if (
                    literal.is_string
                    and not other.is_string
                    and re.match(_ISO_FORMAT, literal.name)
                ):
                    casts = [cast_to_timestamp(literal.copy(), k, 9, timezone) for k in (TZ, NTZ)]
                    literal.replace(
                        call_macro("coerce_literal", other.copy(), literal.name, *casts)
                    )
    return None


def convert_assignments(statement: Expr, column_types: dict[str, str], timezone: str) -> None:
    """Adds the implicit casts of an INSERT or UPDATE of a table that has these `column_types`."""

    def cast_value(value: Expr, name: str) -> Expr:
        match = re.fullmatch(r"(TIMESTAMP_\w+)\((\d)\)", column_types.get(name, ""))
        if not match or isinstance(value, exp.Null):
            return value
        if match[1] != TZ and not value.is_string:
            message = f"expecting {match[0]} but got {TZ}(9) for column {name}"
            value = call_macro("reject_tz", value, message)
        return cast_to_timestamp(value, match[1], int(match[2]), timezone)

    for value, name in list(_find_assigned_values(statement, list(column_types))):
        value.replace(cast_value(value.copy(), name))
    if isinstance(statement, exp.Insert) and isinstance(statement.expression, exp.Query):
        names = _get_target_columns(statement, list(column_types))
        aliases = [f"C{index}" for index in range(len(names))]
        replacements = [
            exp.alias_(cast_value(exp.column(alias), name), alias, copy=False)
            for alias, name in zip(aliases, names, strict=True)
            if column_types.get(name, "").startswith("TIMESTAMP")
        ]
        if replacements:
            subquery = exp.Subquery(this=statement.expression)
            source = exp.alias_(subquery, "INSERTED", table=aliases, copy=False)
            select = exp.Select(expressions=[exp.Star(replace=replacements)])
            statement.set("expression", select.from_(source, copy=False))


def _get_target_columns(insert: Expr, all_columns: list[str]) -> list[str]:
    return [column.name for column in insert.this.expressions] or all_columns


def _find_assigned_values(statement: Expr, all_columns: list[str]) -> Iterator[tuple[Expr, str]]:
    if isinstance(statement, exp.Update):
        yield from ((item.expression, item.this.name) for item in statement.expressions)
    elif isinstance(statement, exp.Insert) and isinstance(statement.expression, exp.Values):
        names = _get_target_columns(statement, all_columns)
        for row in statement.expression.expressions:
            yield from zip(row.expressions, names, strict=False)


def get_arrow_kind(arrow_type: pa.DataType) -> str | None:
    if not pa.types.is_struct(arrow_type) or arrow_type.names != ["nanos", "utc_offset", "kind"]:
        return None
    return next(kind for kind, marker in _ARROW_MARKERS.items() if marker == arrow_type[2].type)


def read_parquet_column(column: pa.ChunkedArray) -> pa.Array:
    """Snowflake reads a UTC-adjusted timestamp as TIMESTAMP_LTZ, and others as TIMESTAMP_NTZ."""
    ticks = column.combine_chunks().cast(pa.int64()).cast(pa.decimal128(19, 0))
    factor = pa.scalar(_NANOS_PER_TICK[column.type.unit], pa.decimal128(18, 0))
    marker = pa.scalar(0, _ARROW_MARKERS[LTZ if column.type.tz else NTZ])
    offset = pa.scalar((0, 0, 0), pa.month_day_nano_interval())
    fields = [pc.multiply(ticks, factor), *(pa.repeat(x, len(ticks)) for x in (offset, marker))]
    return pa.StructArray.from_arrays(fields, ["nanos", "utc_offset", "kind"], mask=ticks.is_null())
