"""The checks that protect a table: its stored mode and key, its columns, and `order_by`'s type."""

import pytest

from support.load_helpers import (
    configure_pipeline,
    put_landing_file,
    query_column_names,
    query_rows,
)

MERGE = 'mode = "merge"\nkey = ["id"]\n'


@pytest.mark.parametrize("options", ["", 'mode = "replace"\nallow_empty = true\n'])
@pytest.mark.parametrize("text", ["Service unavailable\nTry again later\n", "Unauthorized\n"])
def test_source_that_shares_no_column_is_refused(project, warehouse, options, text):
    configure_pipeline(project, options, files="{day}.csv")
    put_landing_file(project, "2024-01-01.csv", "product,stock\nlamp,4\n", 0)
    project.run_cli("run")
    put_landing_file(project, "2024-01-02.csv", text, 1)
    assert "shares no column" in project.run_cli("run", status=1).stderr
    assert (query_column_names(project), query_rows(project, "product")) == (
        {"day", "product", "stock"},
        [("lamp",)],
    )


def test_declared_column_accepts_a_source_with_new_names(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "product\nlamp\n", 0)
    put_landing_file(project, "b.csv", "article\ndesk\n", 1)
    assert "columns.NAME.from" in project.run_cli("run", status=1).stderr
    configure_pipeline(project, 'columns.product.from = "article"')
    project.run_cli("run")
    assert query_rows(project, "product") == [("desk",), ("lamp",)]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ('table = "t"', 'table = "t"\nmode = "replace"', "differ in `mode`"),
        (
            'table = "t"\n' + MERGE,
            'table = "t"\nmode = "merge"\nkey = ["id", "line"]',
            "differ in `key`",
        ),
        ('table = "t"', 'table = "t_rejects"', "rejected rows"),
        ('table = "t"\nmultipart = true', 'table = "t"\nmultipart = true', "same directory"),
    ],
)
def test_conflicting_pipelines_are_a_config_error(project, first, second, message):
    project.write_config(
        f'[pipelines.a]\nfiles = "in/*.csv"\n{first}\n[pipelines.b]\nfiles = "in/*.json"\n{second}'
    )
    assert message in project.run_cli("check", status=2).stderr


def test_load_that_contradicts_the_stored_mode_changes_nothing(project, warehouse):
    project.write_config()
    merge = ("--table", "t", "--mode", "merge", "--key", "id")
    project.run_cli("load", project.write_file("a.csv", "id,v\n1,old\n"), *merge)
    correction = project.write_file("fix.csv", "id,v\n1,new\n")
    assert (
        '`mode = "merge"`' in project.run_cli("load", correction, "--table", "t", status=1).stderr
    )
    project.run_cli("load", correction, "--table", "t_rejects", status=1)
    assert query_rows(project, "id, v") == [(1, "old")]
    project.run_cli("load", correction, *merge)
    assert query_rows(project, "id, v") == [(1, "new")]


def test_load_that_contradicts_a_pipeline_is_an_error(project):
    configure_pipeline(project, MERGE)
    correction = project.write_file("fix.csv", "id\n1\n")
    assert (
        '`mode = "merge"`' in project.run_cli("load", correction, "--table", "t", status=2).stderr
    )


def test_mode_changes_only_through_reload(project, warehouse):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id,line,v\n1,1,a\n1,2,b\n", 0)
    put_landing_file(project, "b.csv", "id,line,v\n1,2,c\n", 1)
    project.run_cli("run")
    configure_pipeline(project, MERGE)
    put_landing_file(project, "c.csv", "id,line,v\n2,1,d\n", 2)
    assert "reload p --change-mode" in project.run_cli("run", status=1).stderr
    project.run_cli("reload", "p", "--change-mode")
    assert project.query_column("SELECT v FROM t ORDER BY v") == ["c", "d"]
    configure_pipeline(project, 'mode = "merge"\nkey = ["line", "id"]')
    project.run_cli("reload", "p", "--change-mode")
    assert project.query_column("SELECT v FROM t ORDER BY v") == ["a", "c", "d"]


@pytest.mark.parametrize(
    ("values", "option"),
    [
        (("11/02/2023", "02/03/2024"), 'date_format = "%m/%d/%Y"'),
        (("unknown", "2024-02-03"), 'null_values = ["unknown"]'),
        (("v10", "v9"), 'columns.changed = "text"'),
    ],
)
def test_order_by_on_inferred_text_is_refused(project, values, option):
    options = MERGE + 'order_by = "changed"\n'
    configure_pipeline(project, options)
    put_landing_file(project, "a.csv", f"id,changed,v\n1,{values[1]},new\n1,{values[0]},old\n")
    assert "`order_by` column changed is text" in project.run_cli("run", status=1).stderr
    configure_pipeline(project, options + option)
    project.run_cli("run")
    assert query_rows(project, "v") == [("new",)]


def test_source_with_only_invalid_rows_does_not_empty_a_table(project):
    configure_pipeline(project, 'mode = "replace"\nallow_empty = true\nmax_rejected = 5')
    put_landing_file(project, "a.csv", "n\n1\n", 0)
    project.run_cli("run")
    put_landing_file(project, "b.csv", "n\nunavailable\n", 1)
    assert "all its rows are invalid" in project.run_cli("run", status=1).stderr
    assert query_rows(project, "n") == [(1,)]


def test_table_with_only_a_captured_column_accepts_any_source(project):
    configure_pipeline(project, files="{region}/*.csv")
    project.run_cli("query", "CREATE TABLE t (region VARCHAR)")
    put_landing_file(project, "north/a.csv", "n\n1\n")
    project.run_cli("run")
    assert query_rows(project, "region, n") == [("north", 1)]
