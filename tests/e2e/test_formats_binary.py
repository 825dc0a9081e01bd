"""Parquet and Avro that other libraries wrote, through `snowchute convert`."""

import io
import json
import math
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

IDENTIFIER = uuid.UUID("0f8fad5b-d9cb-469f-a165-70867728950e")
NAIVE_TIMESTAMP = datetime(2024, 2, 29, 23, 59, 59, 123_000)
UTC_TIMESTAMP = NAIVE_TIMESTAMP.replace(tzinfo=UTC)
LONG_DECIMAL = "-" + "1234567890" * 5 + ".25"


def build_parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def build_avro(fields, rows, **options):
    fields = [{"name": name, "type": kind} for name, kind in fields.items()]
    schema = {"type": "record", "name": "row", "namespace": "test", "fields": fields}
    fastavro.writer(buffer := io.BytesIO(), schema, rows, **options)
    return buffer.getvalue()


def build_logical_type(kind, logical_type, **attributes):
    return {"type": kind, "logicalType": logical_type, **attributes}


def test_parquet_values_load_unchanged(converter):
    # Each case has the column type, the written value, and the loaded value if it differs.
    cases = {
        "code": (pa.string(), "2024-01-01"),
        "empty": (pa.string(), ""),
        "flag": (pa.bool_(), True),
        "small": (pa.int8(), -128),
        "lowest": (pa.int64(), -(2**63)),
        "u32": (pa.uint32(), 2**32 - 1),
        "u64": (pa.uint64(), 2**64 - 1),
        "half": (pa.float16(), 1.5),
        "single": (pa.float32(), 1.1),
        "double": (pa.float64(), 0.1 + 0.2),
        "infinite": (pa.float64(), -math.inf),
        "money": (pa.decimal128(9, 2), Decimal("-0.05")),
        "wide": (pa.decimal128(38, 10), Decimal("-" + "9" * 28 + "." + "9" * 10)),
        "wider": (pa.decimal256(60, 2), Decimal(LONG_DECIMAL), LONG_DECIMAL),
        "day": (pa.date32(), date(1, 1, 1)),
        "clock": (pa.time32("ms"), NAIVE_TIMESTAMP.time()),
        "moment": (pa.timestamp("ms"), NAIVE_TIMESTAMP),
        "instant": (pa.timestamp("us", "Asia/Kolkata"), UTC_TIMESTAMP),
        "uuid": (pa.uuid(), IDENTIFIER.bytes, str(IDENTIFIER)),
    }
    data = build_parquet({name: pa.array([case[1], None], case[0]) for name, case in cases.items()})
    expected = {name: case[-1] for name, case in cases.items()}
    assert converter.convert_file("a.parquet", data).rows == [expected, dict.fromkeys(cases)]


def test_nan_is_not_null(converter):
    [nan, null] = converter.convert_file(
        "a.parquet", build_parquet({"v": [math.nan, None]})
    ).get_column("v")
    assert math.isnan(nan)
    assert null is None


@pytest.mark.parametrize("is_int96", [False, True])
def test_nanoseconds_are_kept(converter, is_int96):
    ticks = pa.array([1_704_067_200_123_456_789, -1]).cast(pa.timestamp("ns"))
    data = build_parquet({"t": ticks}, use_deprecated_int96_timestamps=is_int96)
    assert converter.convert_file("a.parquet", data).table["t"].combine_chunks() == ticks


def test_timestamp_beyond_year_9999_is_text(converter):
    ticks = pa.array([9_089_380_393_200_000_000]).cast(pa.timestamp("us"))
    assert converter.convert_file("a.parquet", build_parquet({"t": ticks})).get_column("t") == [
        "+290000-12-30T23:00:00"
    ]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.parquet", build_parquet({"v": [b"Zo\xc3\xab"]})),
        ("a.avro", build_avro({"v": "bytes"}, [{"v": b"Zo\xc3\xab"}])),
    ],
    ids=["parquet", "avro"],
)
def test_binary_is_hex_unless_it_has_an_encoding(converter, name, data):
    conversion = converter.convert_file(name, data)
    assert conversion.get_column("v") == ["5a6fc3ab"]
    assert "binary values in v are loaded as hex" in conversion.notes
    assert converter.convert_file(name, data, encoding="utf-8").get_column("v") == ["Zoë"]


def generate_nested_values(count):
    generator = random.Random(1)

    def generate_optional(generate_value):
        return generate_value() if generator.random() < 0.8 else None

    def generate_list(generate_value):
        return [generate_optional(generate_value) for _ in range(generator.randrange(4))]

    def generate_item():
        return {
            "grid": generate_optional(
                lambda: generate_list(lambda: generate_list(generator.random))
            ),
            "tag": generate_optional(lambda: 'a"é'),
        }

    return [generate_optional(lambda: generate_list(generate_item)) for _ in range(count)]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_nested_parquet_is_json(converter, version):
    values = generate_nested_values(20_000)
    data = build_parquet({"v": values}, data_page_version=version, data_page_size=2_000)
    conversion = converter.convert_file("a.parquet", data).get_column("v")
    assert [text and json.loads(text) for text in conversion] == values


def test_parquet_map_is_an_object_and_a_duplicate_key_is_invalid(converter):
    maps = [[(1, Decimal("0.10"))], [(1, None), (1, None)], [], None]
    data = build_parquet(
        {"id": range(4), "m": pa.array(maps, pa.map_(pa.int8(), pa.decimal128(4, 2)))}
    )
    conversion = converter.convert_file("a.parquet", data, max_rejected=1)
    assert conversion.get_column("m") == ['{"1":0.10}', "{}", None]
    assert [
        (rejected_row["line"], rejected_row["column_name"]) for rejected_row in conversion.rejects
    ] == [(2, "m")]


def test_row_group_larger_than_the_memory_budget_is_read_in_ranges(converter):
    generator = random.Random(2)
    columns = {name: [generator.randbytes(500).hex() for _ in range(12_000)] for name in "ab"}
    columns["id"] = list(range(12_000))
    data = build_parquet(columns, compression="none", use_dictionary=False)
    assert converter.convert_file("a.parquet", data).table.to_pydict() == columns


@pytest.mark.slow
def test_twenty_million_repetitive_rows_use_bounded_memory(converter):
    rows = 20_000_000
    data = build_parquet({"status": pa.repeat("shipped", rows)}, row_group_size=rows)
    assert converter.measure_peak_mib("a.parquet", data) < 96
    assert converter.count_staged_rows() == rows


def test_long_dictionary_strings_use_bounded_memory(converter):
    strings = pa.DictionaryArray.from_arrays([0] * 3_000, ["x" * 100_000])
    assert converter.measure_peak_mib("a.parquet", build_parquet({"text": strings})) < 96
    assert converter.count_staged_rows() == 3_000


@pytest.mark.slow
def test_single_large_avro_block_uses_bounded_memory(converter):
    rows = [{"text": "x" * 10_000}] * 20_000
    data = build_avro({"text": "string"}, rows, codec="deflate", sync_interval=1 << 30)
    assert converter.measure_peak_mib("a.avro", data) < 96
    assert converter.count_staged_rows() == len(rows)


def test_avro_values_load_unchanged(converter):
    cases = {
        "code": ("string", "00513"),
        "flag": ("boolean", False),
        "lowest": ("long", -(2**63)),
        "single": ("float", 1.1),
        "size": ({"type": "enum", "name": "size", "symbols": ["S", "M"]}, "M"),
        "again": ("test.size", "S"),
        "money": (build_logical_type("bytes", "decimal", precision=9, scale=2), Decimal("-0.05")),
        "fixed": (
            build_logical_type("fixed", "decimal", name="wide", size=20, precision=38, scale=4),
            Decimal("-1234567890123456789.0001"),
        ),
        "day": (build_logical_type("int", "date"), date(1969, 12, 31)),
        "clock": (build_logical_type("long", "time-micros"), time(23, 59, 59, 999_999)),
        "moment": (build_logical_type("long", "local-timestamp-micros"), NAIVE_TIMESTAMP),
        "instant": (build_logical_type("long", "timestamp-millis"), UTC_TIMESTAMP),
        "uuid": (build_logical_type("string", "uuid"), str(IDENTIFIER)),
        "odd-name": (build_logical_type("long", "not-in-the-standard"), 7),
    }
    row = {name: value for name, (_, value) in cases.items()}
    fields = {name: ["null", kind] for name, (kind, _) in cases.items()}
    conversion = converter.convert_file("a.avro", build_avro(fields, [row, dict.fromkeys(row)]))
    assert [list(row.values()) for row in conversion.rows] == [
        list(row.values()),
        [None] * len(row),
    ]


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz"])
def test_nested_avro_is_json(converter, codec):
    node = {
        "type": "record",
        "name": "node",
        "fields": [
            {"name": "tags", "type": {"type": "map", "values": ["null", "long", "string"]}},
            {"name": "children", "type": {"type": "array", "items": "node"}},
        ],
    }
    tree = {"tags": {"a": 1, 'b"': "é", "c": None}, "children": [{"tags": {}, "children": []}]}
    data = build_avro({"tree": node}, [{"tree": tree}] * 3, codec=codec, sync_interval=1)
    assert (
        list(map(json.loads, converter.convert_file("a.avro", data).get_column("tree")))
        == [tree] * 3
    )


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.parquet", build_parquet({"id": range(1_000)})),
        ("a.avro", build_avro({"id": "long"}, [{"id": number} for number in range(1_000)])),
    ],
    ids=["parquet", "avro"],
)
def test_truncated_file_is_refused(converter, name, data):
    assert "truncated" in converter.convert_refused_file(name, data[:-30])
