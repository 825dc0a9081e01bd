"""Values and names arrive unchanged in both warehouses."""

import gzip
from decimal import Decimal

import pytest

from support.load_helpers import (
    METADATA_COLUMNS,
    configure_pipeline,
    put_landing_file,
    query_column_names,
    query_ledger,
    query_rows,
)

pytestmark = pytest.mark.usefixtures("warehouse")


def load_file(project, name, data, *flags, status=0):
    return project.run_cli(
        "load", project.write_file(name, data), "--table", "t", *flags, status=status
    )


def test_strings_that_resemble_numbers_or_nulls_stay_text(project):
    text = "00123,NA,41_10_1,0E8,\\,3\n94107,NULL,,0E0,\\N,4\n1,none,x,y,z,5\n"
    load_file(project, "a.csv", "id,code,plot,airport,b,c\n" + text)
    assert query_rows(project, "c, id, code, plot, airport, b") == [
        (3, "00123", "NA", "41_10_1", "0E8", "\\"),
        (4, "94107", "NULL", None, "0E0", "\\N"),
        (5, "1", "none", "x", "y", "z"),
    ]


def test_long_numbers_keep_every_digit(project):
    load_file(
        project,
        "a.json",
        '{"v":12345678901234567.89,"w":123456789012345678901234567890,"x":1.5e300}',
    )
    assert query_rows(project, "v, w, x") == [
        (Decimal("12345678901234567.89"), 123456789012345678901234567890, Decimal("1.5e300"))
    ]


@pytest.mark.slow
def test_last_row_of_a_large_file_makes_its_column_text(project):
    load_file(project, "a.csv", "v\n" + "10.5\n" * 499_999 + "10.50\n11.0.1\n")
    rows = project.query_rows("SELECT v, COUNT(*) AS n FROM t GROUP BY v ORDER BY v")
    assert rows == [{"v": "10.5", "n": 499_999}, {"v": "10.50", "n": 1}, {"v": "11.0.1", "n": 1}]


def test_times_keep_their_offset_and_gain_no_zone(project):
    values = "2024-01-02T03:04:05.123456789Z,2024-01-02T05:30:00+05:30,"
    values += "2024-01-02 03:04:05,1969-12-31,23:59:59.5"
    load_file(project, "a.csv", f"nanos,zoned,bare,d,clock\n{values}\n")
    assert query_rows(project, "nanos, zoned, bare, d, clock") == [
        (
            "2024-01-02T03:04:05.123456789+00:00",
            "2024-01-02T05:30:00+05:30",
            "2024-01-02T03:04:05",
            "1969-12-31",
            "23:59:59.5",
        )
    ]


def test_keys_that_share_a_name_keep_their_columns(project):
    load_file(project, "a.json", '{"a!b":1,"a%b":2}')
    load_file(project, "b.json", '{"a%b":20,"a!b":10}')
    load_file(project, "c.json", '{"a%b":200}')
    rows = project.query_rows("SELECT a_b, a_b_2 FROM t ORDER BY _source")
    assert [tuple(row.values()) for row in rows] == [(1, 2), (10, 20), (None, 200)]


def test_header_in_another_case_or_order_fills_the_same_columns(project):
    load_file(project, "a.csv", "Order ID,Größe\n1,a\n")
    load_file(project, "b.csv", "größe,ORDER_ID\nb,2\n")
    assert query_column_names(project) == {"order_id", "größe"}
    assert query_rows(project, 'order_id, "GRÖßE"' if project.snowflake else "order_id, größe") == [
        (1, "a"),
        (2, "b"),
    ]


def test_header_without_rows_loads_nothing_and_infers_no_type(project):
    assert "0 rows" in load_file(project, "a.csv", "id,day\n").stdout
    assert project.query_rows("SELECT id, day FROM t") == []
    load_file(project, "b.csv", "id,day\n7,2024-01-02\n")
    assert query_rows(project, "id, day") == [(7, "2024-01-02")]


def test_both_streams_of_a_gzip_file_load(project):
    load_file(project, "a.csv.gz", gzip.compress(b"id\n1\n") + gzip.compress(b"2\n"))
    assert query_rows(project, "id") == [(1,), (2,)]


def test_sql_in_file_names_and_headers_is_escaped(project):
    name = "o'brien\\.csv"
    configure_pipeline(
        project, "after_sql = 'UPDATE {table} SET seen = {source}'\ncolumns.seen = 'text'"
    )
    put_landing_file(project, name, '"x""); drop table t; --",seen\n\'); drop table t; --,\n')
    project.run_cli("run")
    assert query_rows(project, "x_drop_table_t_, _source, seen") == [
        ("'); drop table t; --", name, name)
    ]
    assert [entry["source_name"] for entry in query_ledger(project)] == [name]


def test_nested_values_are_json_and_an_empty_string_is_not_null(project):
    load_file(
        project,
        "a.jsonl",
        '{"id":1,"tags":["a",{"b":null}],"s":""}\n{"id":2,"tags":null,"s":null}\n',
    )
    assert project.query_rows("SELECT tags, s FROM t ORDER BY id") == [
        {"tags": ["a", {"b": None}], "s": ""},
        {"tags": None, "s": None},
    ]


def test_raw_keeps_each_document_beside_its_file_name(project):
    load_file(project, "a.json", '{"a": {"b": [1, 2.50]}}', "--raw")
    [row] = project.query_rows("SELECT * FROM t")
    assert set(row) == METADATA_COLUMNS | {"data"}
    assert row["data"] == {"a": {"b": [1, Decimal("2.5")]}}
    assert row["_source"].endswith("a.json")


def test_records_repeat_the_scalar_fields_of_their_parent(project):
    load_file(
        project, "a.json", '{"id":9,"cars":[{"id":1},{"id":2}],"dealer":"x"}', "--records", "cars"
    )
    assert query_rows(project, "id, parent_id, dealer") == [(1, 9, "x"), (2, 9, "x")]


def test_columns_are_selected_renamed_and_filled_from_object_metadata(project):
    options = """
        select = ["id"]
        columns.customer = { from = "Cust No.", type = "text" }
        columns.received = { from = "_source_time", type = "date" }
    """
    configure_pipeline(project, options, files="dt={day}/*.csv")
    put_landing_file(project, "dt=2024-03-21/a.csv", "id,Cust No.,secret\n1,17,hush\n", minute=0)
    project.run_cli("run")
    assert query_column_names(project) == {"id", "customer", "received", "day"}
    assert query_rows(project, "id, customer, received, day") == [
        (1, "17", "2023-11-14", "2024-03-21")
    ]


def test_file_with_two_equivalent_paths_loads_once(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("load", "landing/a.csv", "--table", "t")
    project.run_cli("load", project.path / "landing/../landing", "--table", "T")
    project.run_cli("run")
    assert query_rows(project, "id, _source") == [(1, "a.csv")]


def test_two_files_with_the_same_name_are_distinct_sources(project):
    put_landing_file(project, "a.csv", "id\n1\n")
    project.write_file("a.csv", "id\n2\n")
    project.run_cli("load", "a.csv", "landing/a.csv", "--table", "t", status=None)
    project.run_cli("load", "a.csv", "landing/a.csv", "--table", "t", "-o", "on_overwrite=append")
    assert query_rows(project, "id") == [(1,), (2,)]


def test_symlinked_landing_directory_does_not_duplicate_its_files(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    landing = project.path / "landing"
    landing.symlink_to(landing.rename(project.path / "elsewhere"))
    project.run_cli("run")
    project.run_cli("load", "landing/a.csv", "--table", "t")
    assert query_rows(project, "id") == [(1,)]
