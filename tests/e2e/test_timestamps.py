"""Timestamps keep their offset and nanoseconds in every year, and compare as instants."""

import io
from datetime import datetime

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_rows

# Sorted by instant.
OFFSET_VALUES = [
    "0001-01-01T00:00:00.0000001+14:00",
    "2024-04-01T09:00:00+09:00",
    "2024-03-31T23:30:00.123456789-05:00",
    "2024-04-01T04:45:00-00:30",
    "9999-12-31T23:59:59.9999999-08:00",
]
PIPE = 'delivery = "snowpipe"\n'


def build_csv(header, values):
    return "\n".join([header, *values, ""])


def build_parquet(column):
    sink = io.BytesIO()
    pq.write_table(pa.table({"seen": column}), sink)
    return sink.getvalue()


def build_avro(logical_type, value):
    field = {"name": "seen", "type": {"type": "long", "logicalType": logical_type}}
    sink = io.BytesIO()
    fastavro.writer(sink, {"type": "record", "name": "row", "fields": [field]}, [{"seen": value}])
    return sink.getvalue()


def load_both_storage_kinds(project, options):
    configure_pipeline(project, options)
    put_landing_file(project, "utc.csv", "seen\n2024-04-01T02:00:00.5Z\n")
    put_landing_file(project, "offsets.csv", build_csv("seen", reversed(OFFSET_VALUES)))
    project.run_cli("run")
    expected = [*OFFSET_VALUES[:2], "2024-04-01T02:00:00.5+00:00", *OFFSET_VALUES[2:]]
    assert project.query_column("SELECT seen FROM t ORDER BY seen") == expected


def test_one_batch_loads_utc_and_offset_files(project, warehouse):
    load_both_storage_kinds(project, "")
    assert project.query_column("SELECT MAX(seen) FROM t WHERE seen < '2024-04-01T05:00:00Z'") == [
        OFFSET_VALUES[2]
    ]


def test_one_pipe_loads_utc_and_offset_files_in_any_session_zone(project, snowflake):
    load_both_storage_kinds(project, PIPE)
    assert len(snowflake.pipes.by_name) == 1
    assert query_rows(project, "seen::DATE", "t WHERE HOUR(seen) = 23 AND YEAR(seen) = 2024") == [
        ("2024-03-31",)
    ]
    for row in project.query_rows("SELECT _source_time, _loaded_at FROM t"):
        assert [value[-6:] for value in row.values()] == ["+00:00", "+00:00"]


def test_only_offsets_and_distant_nanoseconds_are_staged_as_text(converter):
    header = "utc,offset,distant,distant_nanos"
    first = "2024-01-01T00:00:00Z,2024-01-01T00:00:00Z,2024-01-01,2024-01-01"
    last = "2015-06-22 01:48:14 +0000 UTC,2015-06-22 01:48:14.5 -0700 PDT,"
    last += "9999-12-31 23:59:59.999999,9999-12-31 23:59:59.9999999"
    # The last row is in a later batch than the first.
    table = converter.convert_file("a.csv", build_csv(header, [*[first] * 40_000, last])).table
    assert table.schema.types == [
        *(pa.timestamp("us", "UTC"), pa.string(), pa.timestamp("us"), pa.string())
    ]
    assert [
        table[name][index].as_py() for name in ["offset", "distant_nanos"] for index in (0, -1)
    ] == [
        *("2024-01-01T00:00:00+00:00", "2015-06-22T01:48:14.5-07:00"),
        *("2024-01-01T00:00:00", "9999-12-31T23:59:59.9999999"),
    ]


def create_user_table(project, warehouse, snowflake_type):
    """In SQLite, the columns have no collation, like those of a table from an earlier release."""
    column_type = snowflake_type if warehouse == "snowflake" else "TIMESTAMP_TZ(9)"
    names = ["slot", "updated", "_source_time", "_loaded_at"]
    columns = ", ".join(f"{name} {column_type}" for name in names)
    project.query_rows(f"CREATE TABLE t (state VARCHAR, {columns})")


@pytest.mark.parametrize("snowflake_type", ["TIMESTAMP_TZ", "TIMESTAMP_LTZ"])
def test_merge_compares_keys_and_order_by_as_instants(project, warehouse, snowflake_type):
    configure_pipeline(project, 'mode = "merge"\nkey = ["slot"]\norder_by = "updated"')
    create_user_table(project, warehouse, snowflake_type)
    files = [
        [
            "2024-01-01T00:00Z,2024-01-01T20:00-05:00,kept",
            "2024-01-01T01:00+01:00,2024-01-02T00:30Z,superseded in the file",
            "2024-01-01T00:00+01:00,2024-01-02T09:00+09:00,superseded later",
        ],
        [
            "2024-01-01T09:00+09:00,2024-01-02T09:30+09:00,late",
            "2023-12-31T18:00-05:00,2024-01-01T19:00:00.000000001-05:00,newer",
        ],
    ]
    for minute, lines in enumerate(files):
        put_landing_file(project, f"{minute}.csv", build_csv("slot,updated,state", lines), minute)
        project.run_cli("run")
    # TIMESTAMP_LTZ stores no offset.
    is_ltz = (warehouse, snowflake_type) == ("snowflake", "TIMESTAMP_LTZ")
    assert query_rows(project, "state, slot") == [
        ("kept", "2024-01-01T00:00:00+00:00"),
        ("newer", "2023-12-31T23:00:00+00:00" if is_ltz else "2023-12-31T18:00:00-05:00"),
    ]


def test_replace_compares_keys_and_order_by_as_instants(project, warehouse):
    configure_pipeline(project, 'mode = "replace"\nkey = ["slot"]\norder_by = "updated"')
    create_user_table(project, warehouse, "TIMESTAMP_TZ")
    files = [
        ["2024-01-01T00:00Z,2024-01-02T00:30Z,old"],
        [
            "2024-01-01T01:00+01:00,2024-01-01T20:00-05:00,a",
            "2024-01-01T00:00Z,2024-01-02T00:00Z,b",
        ],
        ["2024-01-01T09:00+09:00,2024-01-02T09:45+09:00,late"],
    ]
    for minute, lines in enumerate(files):
        put_landing_file(project, f"{minute}.csv", build_csv("slot,updated,state", lines), minute)
        project.run_cli("run")
    assert query_rows(project, "state") == [("a",), ("b",)]


def test_pipe_fills_ltz_columns(project, snowflake):
    configure_pipeline(project, PIPE)
    create_user_table(project, "snowflake", "TIMESTAMP_LTZ(3)")
    put_landing_file(
        project, "a.csv", "slot,updated\n2024-01-01T00:00Z,2024-01-01T20:00:00.5-05:00\n"
    )
    project.run_cli("run")
    assert query_rows(project, "slot, updated") == [
        ("2024-01-01T00:00:00+00:00", "2024-01-02T01:00:00.5+00:00")
    ]


def test_column_declared_as_text_keeps_its_offsets(project, warehouse):
    values = ["2024-03-31T23:30:00.25-05:00", "2024-04-01T00:00:00+00:00"]
    configure_pipeline(project)
    put_landing_file(project, "a.csv", build_csv("seen", values))
    project.run_cli("run")
    configure_pipeline(project, 'columns.seen = "text"')
    put_landing_file(project, "b.csv", "seen\nnever\n")
    project.run_cli("run")
    assert query_rows(project, "seen") == [(value,) for value in [*values, "never"]]


def test_every_year_loads_at_nanosecond_precision_from_every_format(project, warehouse):
    configure_pipeline(project, files="*")
    put_landing_file(project, "first.csv", "seen\n2024-01-02 03:04:05\n")
    project.run_cli("run")
    later_files = {
        "a.csv": "seen\n9999-12-31 23:59:59.9999999\n0001-01-01 00:00:00.000000001\n1500-06-01\n",
        "b.parquet": build_parquet(pa.array([-(2**63) + 1, 2**63 - 1], pa.timestamp("ns"))),
        "c.parquet": build_parquet(pa.array([datetime.max])),
        "d.avro": build_avro("local-timestamp-nanos", 2**63 - 2),
        "e.avro": build_avro("local-timestamp-micros", datetime(1, 2, 3)),
    }
    for name, data in later_files.items():
        project.landing.put_object(name, data)
    project.run_cli("run")
    assert project.query_column("SELECT seen FROM t ORDER BY seen") == [
        *("0001-01-01T00:00:00.000000001", "0001-02-03T00:00:00", "1500-06-01T00:00:00"),
        *("1677-09-21T00:12:43.145224193", "2024-01-02T03:04:05"),
        *("2262-04-11T23:47:16.854775806", "2262-04-11T23:47:16.854775807"),
        *("9999-12-31T23:59:59.999999", "9999-12-31T23:59:59.9999999"),
    ]


@pytest.mark.parametrize("options", ["", PIPE])
def test_copy_needs_neither_the_vectorized_scanner_nor_case_sensitive_identifiers(
    project, snowflake, options
):
    snowflake.database.has_vectorized_scanner = False
    snowflake.parameters["QUOTED_IDENTIFIERS_IGNORE_CASE"] = "TRUE"
    configure_pipeline(project, options)
    put_landing_file(project, "a.csv", "id,seen\n1,2024-01-02 03:04:05.123456789\n")
    project.run_cli("run")
    assert query_rows(project, "id, seen") == [(1, "2024-01-02T03:04:05.123456789")]
