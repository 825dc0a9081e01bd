"""Schema evolution, user-created tables, and rows that do not match the schema."""

import json
from decimal import Decimal

import pytest

from support.load_helpers import (
    configure_pipeline,
    put_landing_file,
    query_column_names,
    query_ledger,
    query_rows,
)

pytestmark = pytest.mark.usefixtures("warehouse")


def load_text(project, text, status=0):
    """Writes `text` as a new landing file, and returns the stdout and stderr of `run`."""
    put_landing_file(project, f"{len(project.landing.list_keys(''))}.csv", text)
    result = project.run_cli("run", status=status)
    return result.stdout + result.stderr


def test_columns_widen_within_their_kind(project):
    configure_pipeline(project)
    load_text(project, "amt,at\n5,2024-01-02\n")
    output = load_text(project, "amt,at\n0.001,2024-01-03 04:05:06\n")
    assert "amt widened" in output
    assert "at widened" in output
    assert "drift" not in load_text(project, "amt,at\n0.000000001,\n")
    assert "amt widened" in load_text(project, "amt,at\n0.0000000000001,\n")
    assert project.query_rows('SELECT amt, "AT" FROM t ORDER BY _source') == [
        {"amt": 5, "at": "2024-01-02T00:00:00"},
        {"amt": Decimal("0.001"), "at": "2024-01-03T04:05:06"},
        {"amt": Decimal("1e-9"), "at": None},
        {"amt": Decimal("1e-13"), "at": None},
    ]
    assert query_column_names(project) == {"amt", "at"}


def test_new_and_missing_columns_are_logged_as_drift(project):
    configure_pipeline(project)
    load_text(project, "id,a\n1,x\n")
    put_landing_file(project, "next.csv", "id,b\n2,y\n")
    host = project.start_function()
    assert host.send_object_event(project.landing, "next.csv")
    host.wait_for_log("schema_drift")
    [drift] = [line["message"] for line in host.logs if line.get("event") == "schema_drift"]
    assert "a is missing" in drift
    assert "b is new" in drift
    assert query_rows(project, "id, a, b") == [(1, "x", None), (2, None, "y")]


def test_text_column_gets_numbers_as_their_original_strings(project):
    configure_pipeline(project)
    load_text(project, "v\nabc\n")
    load_text(project, "v\n1.5\n2.250\n")
    assert query_rows(project, "v") == [("1.5",), ("2.250",), ("abc",)]


def test_value_of_another_type_is_invalid_until_the_wider_type_is_declared(project):
    configure_pipeline(project)
    load_text(project, "v,ok,d,s\n1.5,true,2024-01-02,2024-01-02 03:04:05.5\n100,false,,\n")
    assert "line 2, column v: `007`" in load_text(
        project, "v,ok,d,s\n007,maybe,soon,later\n", status=1
    )
    configure_pipeline(project, "columns = { v = 'text', ok = 'text', d = 'text', s = 'text' }")
    project.run_cli("run")
    assert query_rows(project, "v, ok, d, s") == [
        ("007", "maybe", "soon", "later"),
        ("1.5", "true", "2024-01-02", "2024-01-02 03:04:05.5"),
        ("100", "false", None, None),
    ]


def test_narrower_declaration_changes_nothing(project):
    configure_pipeline(project)
    load_text(project, "v\n007\n")
    configure_pipeline(project, "columns.v = 'integer'")
    assert "declared integer" in load_text(project, "v\n8\n", status=1)
    assert query_rows(project, "v") == [("007",)]


def test_files_that_arrive_together_agree_on_a_new_columns_type(project):
    configure_pipeline(project)
    for name, text in {"a": "94107,1", "b": "00513,2.5", "c": "10001,3"}.items():
        put_landing_file(project, f"{name}.csv", f"postcode,n\n{text}\n")
    project.run_cli("run")
    assert query_rows(project, "n, postcode") == [
        (1, "94107"),
        (Decimal("2.5"), "00513"),
        (3, "10001"),
    ]


def test_frozen_schema_refuses_any_change(project):
    configure_pipeline(project, 'schema = "frozen"')
    load_text(project, "id\n1\n")
    assert "new column, extra" in load_text(project, "id,extra\n2,x\n", status=1)
    assert "id would have to become" in load_text(project, "id\n2.5\n", status=1)
    assert (query_column_names(project), query_rows(project, "id")) == ({"id"}, [(1,)])


def test_user_table_is_loaded_without_rounding_or_truncation(project):
    configure_pipeline(project, "max_rejected = 9")
    definition = """price DECIMAL(5,2), code VARCHAR(3), "Mixed Name" INTEGER NOT NULL,
        note VARCHAR DEFAULT 'none'"""
    project.run_cli("query", f"CREATE TABLE t ({definition})")
    load_text(
        project, "Price,code,mixed_name\n1.50,007,1\n1.005,a,2\n1000,b,3\n2,abcd,4\n3,c,4.5\n4,d,\n"
    )
    assert query_rows(project, 'price, code, "Mixed Name", note') == [
        (Decimal("1.5"), "007", 1, "none")
    ]
    assert query_rows(project, "line, column_name", "t_rejects") == [
        (3, "Price"),
        (4, "Price"),
        (5, "code"),
        (6, "mixed_name"),
        (7, "mixed_name"),
    ]


def test_users_frozen_table_gains_no_column_at_all(project):
    configure_pipeline(project, 'schema = "frozen"')
    project.run_cli("query", "CREATE TABLE t (id INTEGER)")
    load_text(project, "id\n1\n")
    assert project.query_rows("SELECT * FROM t") == [{"id": 1}]
    configure_pipeline(project, 'schema = "frozen"\nmode = "replace"')
    assert "_source_time" in load_text(project, "id\n2\n", status=1).lower()


def test_running_function_sees_a_column_that_the_user_adds(project):
    configure_pipeline(project, 'schema = "frozen"')
    host = project.start_function()
    put_landing_file(project, "a.csv", "id\n1\n")
    assert host.send_object_event(project.landing, "a.csv")
    project.run_cli("query", "ALTER TABLE t ADD COLUMN code VARCHAR")
    put_landing_file(project, "b.csv", "id,code\n2,1.50\n")
    assert host.send_object_event(project.landing, "b.csv")
    assert query_rows(project, "id, code") == [(1, None), (2, "1.50")]


def test_invalid_row_refuses_the_load_with_a_report(project):
    configure_pipeline(project)
    output = load_text(project, "a;b\n1;2\n3;4;5\n", status=1)
    assert all(
        part in output for part in ("0.csv, line 3", "`3;4;5`", "3 field(s)", "max_rejected")
    )
    [report] = project.work.list_keys("reports/")
    [row] = json.loads(project.work.get_object(report))["bad_rows"]
    assert (row["line"], row["raw"]) == (3, "3;4;5")

    configure_pipeline(project, "max_rejected = 1")
    project.run_cli("run")
    assert query_rows(project, "a, b") == [(1, 2)]
    assert query_rows(project, "_source, line, raw", "t_rejects") == [("0.csv", 3, "3;4;5")]
    [entry] = query_ledger(project)
    assert (entry["rows_read"], entry["rows_loaded"], entry["rows_rejected"]) == (2, 1, 1)
    assert project.work.list_keys("reports/") == []


def test_repeated_json_key_makes_an_invalid_row(project):
    configure_pipeline(project, "max_rejected = 2", files="*.jsonl")
    put_landing_file(project, "a.jsonl", '{"a":1,"a":2}\n{"a":3}\n{"a":4,"b":{"c":1,"c":2}}\n')
    project.run_cli("run")
    assert (query_column_names(project), query_rows(project, "a")) == ({"a"}, [(3,)])
    assert query_rows(project, "line", "t_rejects") == [(1,), (3,)]


def test_required_column_must_be_present_and_non_null(project):
    configure_pipeline(project, "columns.id = { required = true }")
    assert "lacks the column id" in load_text(project, "v\nx\n", status=1)
    assert "line 3, column id: a value is required" in load_text(
        project, "id,v\n1,x\n,y\n", status=1
    )


def test_user_number_column_accepts_leading_zeros_only_if_declared(project):
    configure_pipeline(project)
    project.run_cli("query", "CREATE TABLE t (zip INTEGER)")
    assert "`00513` does not fit" in load_text(project, "zip\n00513\n", status=1)
    configure_pipeline(project, "columns.zip = 'integer'")
    project.run_cli("run")
    assert query_rows(project, "zip") == [(513,)]


def test_users_variant_column_keeps_every_digit(project):
    configure_pipeline(project, files="*.json")
    project.run_cli("query", "CREATE TABLE t (v VARIANT)")
    put_landing_file(project, "a.json", '{"v":12345678901234567.89}')
    project.run_cli("run")
    assert project.query_column("SELECT v FROM t") == [Decimal("12345678901234567.89")]


def test_view_survives_the_widening_of_its_column(project):
    configure_pipeline(project)
    load_text(project, "v\n5\n")
    project.run_cli("query", "CREATE VIEW doubled AS SELECT v * 2 AS w FROM t")
    load_text(project, "v\n0.5\n")
    assert query_rows(project, "w", "doubled") == [(1,), (10,)]
