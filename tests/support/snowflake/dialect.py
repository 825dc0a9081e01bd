"""Translates Snowflake SQL to DuckDB with fakesnow, corrected where that would change a value."""

import re
from datetime import UTC, datetime

from fakesnow.cursor import FakeSnowflakeCursor
from sqlglot import Expr, exp

from support.snowflake import errors, timestamps
from support.snowflake.timestamps import build_type, call_macro, get_type_size
from support.snowflake.transforms import apply_transforms

Type = exp.DataType.Type

_ISO_PATTERN = "'%Y-%m-%d %H:%M:%S.%g TZHTZM'"
_AS_TEXT = f"format_parts(split_<KIND>(x, 'UTC'), {_ISO_PATTERN})"
_MACROS = f"""{timestamps.MACROS}
CREATE MACRO round_json_token(token) AS CASE
    WHEN regexp_full_match(token, '-?\\d[\\d.]*[eE].*|-?(\\d\\.?){{39,}}')
    THEN token::DOUBLE::VARCHAR ELSE token END;
CREATE MACRO round_json_numbers(x) AS CASE WHEN regexp_matches(x, '\\d[eE]|[\\d.]{{39}}')
    THEN array_to_string(list_transform(
        regexp_extract_all(x, '"(?:[^"\\\\]|\\\\.)*"|[-+.\\w]+|[^"]'),
        lambda token: round_json_token(token)), '') ELSE x END;
CREATE MACRO parse_variant(x) AS CASE
    WHEN len(json_keys(x)) > len(list_distinct(json_keys(x)))
    THEN error('duplicate object attribute') ELSE round_json_numbers(x::VARCHAR)::JSON END;
CREATE MACRO as_variant {timestamps.build_overloads("", f"to_json({_AS_TEXT})")}, (x) AS CASE
    WHEN typeof(x) = 'JSON' THEN x::VARCHAR::JSON ELSE to_json(x) END;
CREATE MACRO as_text {timestamps.build_overloads("", _AS_TEXT)}, (x) AS CASE
    WHEN typeof(x) = 'JSON' AND x::VARCHAR = 'null' THEN NULL
    WHEN typeof(x) = 'JSON' AND left(x::VARCHAR, 1) = '"' THEN x::VARCHAR::JSON ->> '$'
    WHEN typeof(x) = 'DOUBLE' THEN printf('%.10g', TRY_CAST(x::VARCHAR AS DOUBLE))
    ELSE x::VARCHAR END;
CREATE MACRO shortest_number(x) AS regexp_replace(x::VARCHAR, '(\\.\\d*[1-9])0+$|\\.0+$', '\\1');
CREATE MACRO format_time
    {timestamps.build_overloads(", f, zone", "format_parts(split_<KIND>(x, zone), f)")},
    (x TIME, f, zone) AS strftime(make_timestamp_ns(epoch_ns(x)), f),
    (x TIME_NS, f, zone) AS strftime(make_timestamp_ns(epoch_ns(x)), f),
    (x, f, zone) AS strftime(x, f);
CREATE MACRO divisor(x) AS CASE WHEN x = 0 THEN error('Division by zero') ELSE x END;
"""
# Sessions use another database, so a macro must call another by its full name.
_MACRO_NAMES = "|".join(re.findall(r"CREATE MACRO (\w+)", _MACROS))
MACROS = re.sub(rf"(?<!MACRO )\b({_MACRO_NAMES})\(", r"memory.main.\1(", _MACROS)

TIME_TYPES = {Type.TIME: "TIME", **timestamps.KINDS}
_TIME_FORMAT = {
    **{"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S"},
    **{"FF9": "%n", "FF6": "%f", "FF3": "%g", "FF": "%n", "%": "%%"},
}
_TIME_ELEMENT = re.compile('"([^"]*)"|' + "|".join(_TIME_FORMAT), re.IGNORECASE)
# sqlglot translates the format itself when it knows that the value is a timestamp.
_SQLGLOT_FORMAT = {"%f_nine": "%n", "%f_three": "%g", "%z": "TZHTZM"}
_SQLGLOT_ELEMENT = re.compile("|".join(_SQLGLOT_FORMAT))
_CONSTANT = (
    exp.Tuple,
    exp.Literal,
    exp.Null,
    exp.Boolean,
    exp.Neg,
    exp.Cast,
    exp.DataType,
    exp.Var,
)


def translate_statement(statement: Expr, cursor: FakeSnowflakeCursor, timezone: str) -> list[Expr]:
    """Consumes `statement` and returns its translation. A MERGE becomes several statements."""
    now = datetime.now(UTC)
    for greatest in statement.find_all(exp.Greatest):
        # Its arguments must convert to the first one's type, and TIMESTAMP_TZ does not convert
        # implicitly to TIMESTAMP_LTZ. No test passes it another TIMESTAMP_LTZ.
        if isinstance(greatest.this, exp.CurrentTimestamp):
            raise errors.build_compilation_error(
                "001044", "42P13", "Invalid argument types for 'GREATEST'"
            )
    for node in reversed(list(statement.walk())):
        replacement = timestamps.translate_node(node, now, timezone) or _rewrite_node(
            node, timezone
        )
        if replacement is not None:
            node.replace(replacement)
    parts = [apply_transforms(part, cursor) for part in cursor._transform_explode(statement)]
    for part in parts:
        for parse_call in list(part.find_all(exp.ParseJSON, bfs=False))[::-1]:
            parse_call.replace(call_macro("parse_variant", parse_call.this))
    return parts


def _rewrite_node(node: Expr, timezone: str) -> Expr | None:
    """Returns the replacement for `node`, if any, to apply before fakesnow's transforms.

    The children of `node` have already been rewritten.
    """
    match node:
        case exp.DataType() if node.this == Type.TIME:
            return build_type("TIME_NS" if get_type_size(node, 9) > 6 else "TIME")
        case exp.DataType() if node.this == Type.DECIMAL:
            # fakesnow would make NUMBER(38,0) a 64-bit integer.
            scale = node.expressions[1].name if len(node.expressions) > 1 else 0
            return build_type(f"DECIMAL({get_type_size(node, 38)},{scale})")
        case exp.DataType() if node.this in exp.DataType.INTEGER_TYPES:
            in_table = isinstance(node.parent, exp.ColumnDef)
            return build_type("DECIMAL(38,0)" if in_table else "BIGINT")
        case exp.ToVariant():
            return call_macro("as_variant", node.this)
        case exp.Cast() if node.to.this == Type.VARIANT:
            return call_macro("as_variant", node.this)
        case exp.Cast() if node.to.this in exp.DataType.TEXT_TYPES:
            return call_macro("as_text", node.this) if isinstance(node.this, exp.Column) else None
        case exp.JSONFormat():
            # DuckDB's to_json would round long numbers.
            return exp.Cast(this=call_macro("as_variant", node.this), to=build_type("VARCHAR"))
        case exp.ToChar():
            return _translate_to_varchar(node.this, node.text("format"), timezone)
        case exp.TimeToStr():
            pattern = _SQLGLOT_ELEMENT.sub(lambda m: _SQLGLOT_FORMAT[m[0]], node.text("format"))
            return call_macro("format_time", node.this, pattern, timezone)
        case exp.Sum():
            # fakesnow would sum in floating point.
            return exp.Anonymous(this="SUM", expressions=[node.this])
        case exp.Trim() if node.expression and node.args.get("position"):
            # fakesnow would drop the position and character arguments.
            name = "LTRIM" if node.args["position"] == "LEADING" else "RTRIM"
            return exp.Anonymous(this=name, expressions=[node.this, node.expression])
        case exp.Div():
            node.set("expression", call_macro("divisor", node.expression))
        case exp.Values() | exp.In():
            _prerender_constants(node)
    return None


def _translate_to_varchar(value: Expr, pattern: str, timezone: str) -> Expr:
    if not pattern:
        return call_macro("as_text", value)
    if pattern.upper().startswith("TM"):
        return call_macro("shortest_number", value)
    strftime = _TIME_ELEMENT.sub(lambda m: m[1] or _TIME_FORMAT.get(m[0].upper(), ""), pattern)
    return call_macro("format_time", value, strftime, timezone)


def _prerender_constants(node: Expr) -> None:
    """Renders a long list of constants as one node, so that later passes do not visit each."""
    first, rest = node.expressions[:1], node.expressions[1:]
    if len(rest) < 8:
        return
    for part in (part for item in rest for part in item.walk()):
        if not isinstance(part, _CONSTANT):
            return
        if isinstance(part, exp.DataType) and part.this in (Type.FLOAT, Type.VARIANT):
            return
    rendered = ", ".join(item.sql("duckdb", copy=False) for item in rest)
    node.set("expressions", [*first, exp.Var(this=rendered)])
