"""Columns captured from the path, column names that match no field, and rows without a key."""

import json

import pytest

from support.http_server import Response
from support.load_helpers import (
    configure_pipeline,
    put_landing_file,
    query_column_names,
    query_rows,
)

pytestmark = pytest.mark.usefixtures("warehouse")

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def test_hive_escapes_are_decoded_and_the_default_partition_is_null(project):
    configure_pipeline(project, files="region={region}/n={n}/*.csv")
    put_landing_file(project, "region=a%3Ab/n=7/x.csv", "id\n1\n")
    put_landing_file(project, f"region={HIVE_NULL}/n={HIVE_NULL}/x.csv", "id\n2\n")
    project.run_cli("run")
    assert query_rows(project, "id, region, n") == [(1, "a:b", 7), (2, None, None)]


def test_default_partition_can_be_replaced_and_emptied(project, warehouse):
    configure_pipeline(
        project, 'mode = "replace"\nkey = ["n"]\nallow_empty = true', files="n={n}/*.csv"
    )
    put_landing_file(project, "n=7/x.csv", "id\n1\n", minute=0)
    for minute, (text, expected) in enumerate([("2\n", [1, 2]), ("3\n", [1, 3]), ("", [1])]):
        put_landing_file(project, f"n={HIVE_NULL}/x.csv", f"id\n{text}", minute)
        project.run_cli("run")
        assert project.query_column("SELECT id FROM t ORDER BY id") == expected


def test_partition_stored_with_its_escapes_is_replaced(project, warehouse):
    configure_pipeline(project, 'mode = "replace"\nkey = ["region"]', files="region={region}/*.csv")
    put_landing_file(project, "region=a%3Ab/x.csv", "id\n1\n", minute=0)
    put_landing_file(project, "region=a%253Ab/x.csv", "id\n2\n", minute=0)
    project.run_cli("run")
    # Reproduce the value stored by a release that did not decode escapes.
    project.run_cli("query", "UPDATE t SET region = 'a%3Ab' WHERE id = 1")
    put_landing_file(project, "region=a%3Ab/x.csv", "id\n3\n", minute=1)
    project.run_cli("run")
    assert query_rows(project, "id, region") == [(2, "a%3Ab"), (3, "a:b")]


@pytest.mark.parametrize(
    "values", [["7", "acme"], ["10", "01"], ["2024-01-02", "latest"], ["2", "1.10", "1.1"]]
)
def test_captured_column_becomes_text_when_a_later_value_needs_it(project, warehouse, values):
    configure_pipeline(project, files="{partner}/*.csv")
    for index, value in enumerate(values):
        put_landing_file(project, f"{value}/x.csv", f"id\n{index}\n")
        project.run_cli("run")
    assert query_rows(project, "id, partner") == list(enumerate(values))


def test_declared_capture_type_is_kept(project):
    configure_pipeline(project, 'columns.partner = "integer"', files="{partner}/*.csv")
    put_landing_file(project, "acme/x.csv", "id\n1\n")
    assert "does not fit" in project.run_cli("run", status=1).stderr


def test_key_that_names_a_capture_and_a_different_data_column_is_refused(project):
    options = 'mode = "merge"\nkey = ["date", "shop"]'
    configure_pipeline(project, options, files="sales_{date}.csv")
    put_landing_file(project, "sales_2024-03-01.csv", "Date,shop\n2024-03-01,a\n1 Mar 2024,b\n")
    project.run_cli("run")
    assert query_column_names(project) == {"date", "shop"}
    put_landing_file(project, "sales_2024-03-03.csv", "Date,shop\n2024-03-03,a\n2024-03-02,a\n")
    assert "{source_date}" in project.run_cli("run", status=1).stderr
    assert len(query_rows(project, "shop")) == 2
    configure_pipeline(project, options, files="sales_{source_date}.csv")
    project.run_cli("run")
    assert project.query_column("SELECT date FROM t WHERE shop = 'a' ORDER BY 1") == [
        "2024-03-01",
        "2024-03-02",
        "2024-03-03",
    ]


def test_capture_and_data_column_are_both_kept_if_the_config_uses_neither(project):
    configure_pipeline(project, files="{id}.csv")
    put_landing_file(project, "7.csv", "id\n1\n")
    project.run_cli("run")
    assert query_rows(project, "id, id_2") == [(7, 1)]


def test_key_that_names_a_for_each_value_and_a_different_field_is_refused(project, api):
    api.handler = lambda _: Response(200, json.dumps([{"id": 10}, {"id": 11}]).encode())
    project.write_config(f"""
        [pipelines.p]
        fetch.url = "{api.url}/tickets/{{id}}/comments"
        fetch.for_each.id = [1]
        schedule = "0 6 * * *"
        table = "t"
        mode = "merge"
        key = ["id"]
    """)
    assert "ambiguous" in project.run_cli("run", status=1).stderr


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("a.csv", "id,line,v\n1,,a\n,,b\n,x,c\n, ,d\n"),
        (
            "a.jsonl",
            '{"id":1,"line":null,"v":"a"}\n{"id":null,"line":null,"v":"b"}\n'
            '{"id":null,"line":"x","v":"c"}\n{"id":null,"line":"","v":"d"}\n',
        ),
    ],
)
def test_row_with_an_entirely_empty_merge_key_is_invalid(project, warehouse, key, text):
    options = 'mode = "merge"\nkey = ["id", "line"]\n'
    configure_pipeline(project, options, files="*")
    put_landing_file(project, key, text)
    assert "every column of `key` is empty" in project.run_cli("run", status=1).stderr
    configure_pipeline(project, options + "max_rejected = 2", files="*")
    project.run_cli("run")
    assert query_rows(project, "v") == [("a",), ("c",)]
    assert query_rows(project, "_source_row", "t_rejects") == [(2,), (4,)]


@pytest.mark.parametrize("options", ['select = ["id", "{}"]', 'columns.total.from = "{}"'])
def test_unknown_column_name_is_refused_with_the_closest_match(project, options):
    configure_pipeline(project, options.format("amuont"))
    put_landing_file(project, "a.csv", "id,amount\n1,5\n", minute=0)
    assert "did you mean `amount`?" in project.run_cli("run", status=1).stderr
    configure_pipeline(project, options.format("amount"))
    put_landing_file(project, "b.csv", "id\n2\n", minute=1)
    project.run_cli("run")
    put_landing_file(project, "c.csv", "id\n3\n", minute=2)
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,), (2,), (3,)]


def test_declared_column_in_select_may_be_absent(project):
    configure_pipeline(project, 'select = ["id", "note"]\ncolumns.note = "text"')
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
