"""Declaring a column as text, or a text column as another type, once the table has rows."""

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_rows

AS_TEXT = 'columns.code = "text"'


def load_codes(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id,code\n1,38.10\n2,38.1\n3,7.00\n4,\n", 0)
    put_landing_file(project, "b.csv", "id,code\n5,12.50\n", 1)
    project.run_cli("run")
    put_landing_file(project, "c.csv", "id,code\n6,E11.9\n", 2)


def test_column_declared_as_text_gets_the_original_strings_of_its_sources(project, warehouse):
    load_codes(project)
    project.run_cli("query", "DELETE FROM t WHERE id = 2")
    configure_pipeline(project, AS_TEXT)
    project.run_cli("run")
    expected = [(1, "38.10"), (3, "7.00"), (4, None), (5, "12.50"), (6, "E11.9")]
    assert query_rows(project, "id, code") == expected
    assert project.work.list_keys("staging/") == []


@pytest.mark.parametrize(
    ("change", "expected"), [("delete", "12.5"), ("overwrite", "12.5"), ("update", "3")]
)
def test_value_without_a_source_is_cast_only_on_request(project, change, expected):
    load_codes(project)
    if change == "delete":
        project.landing.delete_object("b.csv")
    elif change == "overwrite":
        put_landing_file(project, "b.csv", "id,code\n5,12.500\n", 3)
    else:
        project.run_cli("query", "UPDATE t SET code = 3 WHERE id = 5")
    before = query_rows(project, "id, code")
    configure_pipeline(project, AS_TEXT)
    assert "allow_cast" in project.run_cli("reload", "c.csv", status=1).stderr
    assert query_rows(project, "id, code") == before
    configure_pipeline(project, 'columns.code = { type = "text", allow_cast = true }')
    project.run_cli("reload", "c.csv")
    assert project.query_column("SELECT code FROM t WHERE id IN (1, 5) ORDER BY id") == [
        "38.10",
        expected,
    ]


def test_files_that_a_command_loaded_are_read_again(project):
    project.run_cli("load", project.write_file("in/a.csv", "code\n1.50\n"), "--table", "t")
    second_file = project.write_file("in/b.csv", "code\nV1\n")
    project.run_cli("load", second_file, "--table", "t", "-o", "columns.code=text")
    assert query_rows(project, "code") == [("1.50",), ("V1",)]


def test_text_column_can_be_declared_date_and_then_orders_a_merge(project, warehouse):
    merge = 'mode = "merge"\nkey = ["id"]\norder_by = "changed"\n'
    configure_pipeline(project, merge + 'columns.changed = "text"')
    put_landing_file(project, "a.csv", "id,changed,v\n1,11/02/2023,old\n2,unknown,other\n", 0)
    put_landing_file(project, "b.csv", "id,changed,v\n1,02/03/2024,new\n", 1)
    project.run_cli("run")
    assert query_rows(project, "id, v") == [(1, "old"), (2, "other")]

    as_date = merge + 'columns.changed = "date"\ndate_format = "%m/%d/%Y"\n'
    configure_pipeline(project, as_date)
    assert "null_values" in project.run_cli("reload", "b.csv", status=1).stderr
    configure_pipeline(project, as_date + 'null_values = ["unknown"]')
    project.run_cli("reload", "b.csv")
    assert query_rows(project, "id, changed, v") == [(1, "2024-02-03", "new"), (2, None, "other")]
