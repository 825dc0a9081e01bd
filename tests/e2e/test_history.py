"""`scd2`, `delete_when`, `soft_delete` and several `order_by` columns."""

import sqlite3
from contextlib import closing

import pytest

from support.load_helpers import (
    configure_pipeline,
    put_landing_file,
    query_ledger,
    query_rows,
    slow_on_snowflake,
)

CHANGES = 'key = ["id"]\norder_by = ["at", "seq"]\ndelete_when = { column = "op", equals = "D" }\n'
SCD2 = f'mode = "scd2"\n{CHANGES}'
MERGE = f'mode = "merge"\n{CHANGES}'
PERIODS = "id, _valid_from, seq, v, _valid_to"


def format_day(number):
    return f"2024-01-{number:02}"


def load_changes(project, name, *rows, minute=None):
    """Writes and loads a file whose `rows` are tuples of `op`, `id`, a day, `seq` and `v`."""
    lines = "".join(f"{op},{id_},{format_day(at)},{seq},{v}\n" for op, id_, at, seq, v in rows)
    put_landing_file(project, name, f"op,id,at,seq,v\n{lines}", minute)
    return project.run_cli("run")


def get_observations_name(project):
    return "snowchute.public__t$observations" if project.snowflake else "_snowchute_t$observations"


def test_history_follows_late_files_unload_and_reload(project, warehouse):
    configure_pipeline(project, SCD2)
    load_changes(project, "c.csv", ("U", 1, 3, 0, "A"), ("D", 2, 4, 0, ""))
    load_changes(project, "a.csv", ("I", 1, 1, 0, "A"), ("I", 2, 1, 0, "X"), ("I", 2, 1, 0, "X"))
    without_b = [(1, format_day(1), 0, "A", None), (2, format_day(1), 0, "X", format_day(4))]
    assert query_rows(project, PERIODS) == without_b

    load_changes(project, "b.csv", ("U", 1, 2, 10, "B"), ("U", 1, 2, 9, "C"), ("I", 2, 5, 0, "X"))
    with_b = [
        (1, format_day(1), 0, "A", format_day(2)),
        (1, format_day(2), 9, "C", format_day(2)),
        (1, format_day(2), 10, "B", format_day(3)),
        (1, format_day(3), 0, "A", None),
        (2, format_day(1), 0, "X", format_day(4)),
        (2, format_day(5), 0, "X", None),
    ]
    assert query_rows(project, PERIODS) == with_b
    # An incremental reader sees the version that has just ended.
    changed = "SELECT COUNT(*) FROM t WHERE _loaded_at = (SELECT MAX(_loaded_at) FROM t)"
    assert project.query_column(changed) == [5]
    counts = [
        (e["rows_read"], e["rows_loaded"], e["rows_superseded"]) for e in query_ledger(project)
    ]
    assert counts == [(2, 2, 0), (3, 2, 1), (3, 3, 0)]

    project.run_cli("unload", "b.csv")
    assert query_rows(project, PERIODS) == without_b
    project.run_cli("unload", "a.csv")
    assert query_rows(project, PERIODS) == [(1, format_day(3), 0, "A", None)]
    project.run_cli("reload", "a.csv", "b.csv")
    assert query_rows(project, PERIODS) == with_b


@slow_on_snowflake
def test_validity_is_in_utc_and_readable_without_the_collation(project, warehouse):
    configure_pipeline(project, 'mode = "scd2"\nkey = ["a", "b"]\norder_by = "at"')
    rows = "1,,2024-01-01T09:00:00.5+09:00,A\n1,,2023-12-31T20:00:00-05:00,B\n"
    put_landing_file(project, "a.csv", f"a,b,at,v\n{rows}")
    project.run_cli("run")
    first, second = "2024-01-01T00:00:00.5+00:00", "2024-01-01T01:00:00+00:00"
    expected = [(first, second, "A"), (second, None, "B")]
    assert query_rows(project, "_valid_from, _valid_to, v") == expected
    if warehouse == "sqlite":
        with closing(sqlite3.connect(project.path / ".snowchute/warehouse.db")) as connection:
            sql = "SELECT _valid_from, _valid_to, v FROM t ORDER BY _valid_from"
            assert connection.execute(sql).fetchall() == expected


def test_validity_comes_from_source_times_that_never_run_backwards(project):
    configure_pipeline(project, 'mode = "scd2"\nkey = ["id"]\norder_by = "seq"')
    for name, seq, minute in (("a", 1, 0), ("late", 2, 9), ("c", 3, 5)):
        put_landing_file(project, f"{name}.csv", f"id,seq,v\n1,{seq},{name}\n", minute)
    project.run_cli("run")
    first, second = "2023-11-14T22:13:20+00:00", "2023-11-14T22:18:20+00:00"
    expected = [(1, first, second), (2, second, second), (3, second, None)]
    assert query_rows(project, "seq, _valid_from, _valid_to") == expected


def test_overwritten_file_is_history_that_reload_retains(project):
    configure_pipeline(project, 'mode = "scd2"\nkey = ["id"]')
    for minute, value in enumerate("AABA"):
        put_landing_file(project, "a.csv", f"id,v\n1,{value}\n", minute)
        project.run_cli("run")
    history = query_rows(project, "_valid_from, v, _valid_to")
    assert [(start[14:16], value) for start, value, _ in history] == [
        ("13", "A"),
        ("15", "B"),
        ("16", "A"),
    ]
    project.run_cli("reload", "a.csv")
    assert query_rows(project, "_valid_from, v, _valid_to") == history


@pytest.mark.parametrize("soft_delete", [False, True])
@slow_on_snowflake
def test_late_row_never_restores_a_deleted_key(project, warehouse, soft_delete):
    configure_pipeline(project, MERGE + "soft_delete = true" * soft_delete)
    columns, deleted, live = ("id, v, _deleted", (1,), (0,)) if soft_delete else ("id, v", (), ())
    put_landing_file(
        project, "deletes.csv", f"op,id,at,seq\nD,1,{format_day(2)},5\nD,2,{format_day(2)},5\n", 0
    )
    project.run_cli("run")
    load_changes(project, "late.csv", ("U", 1, 2, 4, "A"), ("I", 2, 2, 6, "B"), minute=1)
    assert query_rows(project, columns) == [(1, "A", *deleted)] * soft_delete + [(2, "B", *live)]
    project.run_cli("unload", "deletes.csv")
    assert query_rows(project, columns) == [(1, "A", *live), (2, "B", *live)]


def test_several_order_columns_rank_rows_and_replaced_sources(project):
    project.write_file("a.csv", "id,x,y\n1,2,1\n1,1,9\n")
    project.write_file("b.csv", "id,x,y\n1,2,5\n")
    for mode in ("merge", "replace", "scd2"):
        options = ["--mode", mode, "--key", "id", "-o", 'order_by=["x", "y"]']
        project.run_cli("load", "b.csv", "a.csv", "--table", f"t_{mode}", *options)
    assert query_rows(project, "x, y", "t_merge") == [(2, 5)]
    assert query_rows(project, "x, y", "t_replace") == [(2, 5)]
    assert query_rows(project, "x, y", "t_scd2") == [(1, 9)]


@slow_on_snowflake
def test_history_survives_widening_and_retyping(project, warehouse):
    configure_pipeline(project, SCD2)
    load_changes(project, "a.csv", ("I", 1, 1, 0, "1.50"), ("U", 1, 3, 0, "1.5"))
    assert len(query_rows(project, "v")) == 1
    text = f"op,id,at,seq,v,note\nU,2,{format_day(2)}T12:00:00,0.5,7,new\n"
    put_landing_file(project, "b.csv", text)
    project.run_cli("run")
    first, noon, third = (
        f"{format_day(1)}T00:00:00",
        f"{format_day(2)}T12:00:00",
        f"{format_day(3)}T00:00:00",
    )
    assert query_rows(project, "id, _valid_from, note") == [(1, first, None), (2, noon, "new")]

    # As text, the two observations of the first key differ.
    configure_pipeline(project, SCD2 + 'columns.v = "text"')
    project.run_cli("reload", "b.csv")
    expected = [(first, "1.50", third), (noon, "7", None), (third, "1.5", None)]
    assert query_rows(project, "_valid_from, v, _valid_to") == expected


@slow_on_snowflake
def test_validity_gets_the_type_of_an_order_column_that_was_empty(project, warehouse):
    configure_pipeline(project, SCD2)
    put_landing_file(project, "full.csv", "id,at,seq,v\n1,,,A\n", 0)
    project.run_cli("run")
    load_changes(project, "changes.csv", ("U", 1, 2, 0, "B"))
    expected = [("2023-11-14", "A", format_day(2)), (format_day(2), "B", None)]
    assert query_rows(project, "_valid_from, v, _valid_to") == expected


@slow_on_snowflake
def test_changed_settings_are_refused_until_the_mode_is_changed(project, warehouse):
    plain_merge = 'mode = "merge"\nkey = ["id"]\norder_by = "at"'
    configure_pipeline(project, plain_merge)
    load_changes(project, "expired.csv", ("I", 1, 1, 0, "A"), ("I", 2, 1, 0, "X"))
    load_changes(project, "b.csv", ("D", 2, 2, 0, ""))
    project.landing.delete_object("expired.csv")
    configure_pipeline(project, SCD2)
    put_landing_file(project, "c.csv", f"op,id,at,seq,v\nU,1,{format_day(3)},0,B\n")
    message = project.run_cli("run", status=1).stderr
    assert '`delete_when = { column = "op", equals = "D" }`' in message
    assert "--change-mode" in message

    assert "expired.csv" in project.run_cli("reload", "p", "--change-mode", status=1).stderr
    expected = [(1, format_day(1), 0, "A", format_day(3)), (1, format_day(3), 0, "B", None)]
    assert query_rows(project, PERIODS) == expected
    configure_pipeline(project, plain_merge)
    project.run_cli("reload", "p", "--change-mode", status=1)
    assert query_rows(project, "id, op") == [(1, "U"), (2, "D")]
    assert project.run_cli(
        "query", f"SELECT * FROM {get_observations_name(project)}", status=None
    ).returncode


@slow_on_snowflake
def test_table_of_the_user_keeps_its_rows_defaults_and_constraints(project, warehouse):
    columns = """id INTEGER, "AT" DATE, seq INT, v VARCHAR NOT NULL, origin VARCHAR DEFAULT 'new'"""
    project.write_config()
    project.run_cli("query", f"CREATE TABLE t ({columns})")
    rows = ", ".join(f"({id_}, '{format_day(5)}', 0, 'old', 'user')" for id_ in (1, 2, 3))
    project.run_cli("query", f"INSERT INTO t VALUES {rows}")
    configure_pipeline(project, MERGE)
    load_changes(project, "a.csv", ("U", 1, 4, 0, "A"), ("D", 2, 6, 0, ""), ("I", 4, 1, 0, "D"))
    expected = [(1, "old", "user"), (3, "old", "user"), (4, "D", "new")]
    assert query_rows(project, "id, v, origin") == expected


@pytest.mark.parametrize("lost", ["rows", "table", "observations", "ledger"])
def test_reconcile_restores_the_history(project, lost):
    configure_pipeline(project, SCD2)
    load_changes(project, "a.csv", ("I", 1, 1, 0, "A"), ("I", 2, 1, 0, "X"))
    load_changes(project, "b.csv", ("U", 1, 3, 0, "A"))
    load_changes(project, "c.csv", ("D", 2, 2, 0, ""))
    statements = {
        "rows": "DELETE FROM t",
        "table": "DROP TABLE t",
        "observations": f"DROP TABLE {get_observations_name(project)}",
        "ledger": "DROP TABLE _snowchute_t",
    }
    project.run_cli("query", statements[lost])
    put_landing_file(project, "d.csv", f"op,id,at,seq,v\nU,1,{format_day(2)},0,B\n")
    if lost != "rows":
        assert "snowchute reconcile" in project.run_cli("run", status=1).stderr
    project.run_cli("reconcile")
    project.run_cli("run")
    assert query_rows(project, "id, _valid_from, v, _valid_to") == [
        (1, format_day(1), "A", format_day(2)),
        (1, format_day(2), "B", format_day(3)),
        (1, format_day(3), "A", None),
        (2, format_day(1), "X", format_day(2)),
    ]
    assert project.query_column(f"SELECT COUNT(*) FROM {get_observations_name(project)}") == [5]


def test_table_that_is_dropped_with_its_ledger_starts_without_history(project):
    configure_pipeline(project, SCD2)
    load_changes(project, "a.csv", ("I", 1, 1, 0, "A"))
    for table in ("t", "_snowchute_t"):
        project.run_cli("query", f"DROP TABLE {table}")
    load_changes(project, "b.csv", ("I", 1, 2, 0, "B"))
    assert query_rows(project, "v") == [("B",)]


def test_sources_whose_deletes_would_be_missed_are_refused(project):
    configure_pipeline(project, SCD2)
    put_landing_file(project, "renamed.csv", f"operation,id,at,seq\nD,1,{format_day(1)},0\n")
    put_landing_file(project, "numeric.csv", f"op,id,at,seq\n1,1,{format_day(1)},0\n")
    put_landing_file(
        project, "reserved.csv", f"id,at,seq,_valid_to\n1,{format_day(1)},0,{format_day(2)}\n"
    )
    message = project.run_cli("run", status=1).stderr
    assert "lacks the `delete_when` column op, but has the column operation" in message
    assert "the column op is integer, so no row can match" in message
    assert "has the column _valid_to, which the write mode sets itself" in message


@pytest.mark.parametrize(
    ("column", "options", "status", "expected"),
    [
        ("meta.op", "", 1, "column meta_op, but has the column meta."),
        ("op", "flatten = 1", 1, "column op, but has the column meta_op."),
        ("meta.op", 'flatten = 1\nexclude = ["meta"]', 2, "`meta` is not loaded"),
        ("meta.op", 'columns.action.from = "meta.op"', 2, "set it to `action`"),
        ("op", 'exclude = ["meta"]\ncolumns.op.from = "meta.op"', 0, ""),
    ],
)
def test_nested_delete_marker_is_never_ignored(project, column, options, status, expected):
    condition = f'delete_when = {{ column = "{column}", equals = "D" }}'
    configure_pipeline(project, f'mode = "merge"\nkey = ["id"]\n{condition}\n{options}', "*.json")
    put_landing_file(project, "a.json", '{"id": 1, "meta": {"op": "D"}}')
    assert expected in project.run_cli("run", status=status).stderr
    if status == 0:
        assert query_rows(project, "id") == []
        assert "reload" not in project.run_cli("unload", "a.json").stdout


def test_first_source_may_have_only_the_keys_of_deletes(project):
    options = 'exclude = ["ssn"]\ncolumns.v.from = "after.v"'
    configure_pipeline(project, SCD2 + options, "*.json")
    record = '{{"id": 1, "op": "{}", "at": "{}", "seq": 0{}}}'.format
    put_landing_file(project, "a.json", record("I", format_day(1), ""))
    assert "matches no field" in project.run_cli("run", status=1).stderr
    put_landing_file(project, "a.json", record("D", format_day(2), ', "tax_id": 7'))
    assert "`exclude` has `ssn`" in project.run_cli("run", status=1).stderr

    put_landing_file(project, "a.json", record("D", format_day(2), ', "after": null'))
    project.run_cli("run")
    put_landing_file(
        project, "b.json", record("I", format_day(1), ', "ssn": 7, "after": {"v": "A"}')
    )
    project.run_cli("run")
    assert query_rows(project, PERIODS) == [(1, format_day(1), 0, "A", format_day(2))]


@slow_on_snowflake
def test_dry_run_shows_the_statements_and_changes_nothing(project, warehouse):
    configure_pipeline(project, SCD2 + "snapshot = true")
    put_landing_file(project, "a.csv", f"op,id,at,seq,v\nI,1,{format_day(1)},0,A\n")
    output = project.run_cli("run", "--dry-run").stdout.lower()
    assert '"_valid_from" date' in output
    assert "t$observations" in output
    assert project.run_cli("query", "SELECT * FROM t", status=None).returncode


@pytest.mark.slow
def test_versions_of_a_wide_table_compare_every_column(project):
    configure_pipeline(project, 'mode = "scd2"\nkey = ["id"]\norder_by = "seq"')
    header, values = "".join(f",c{index}" for index in range(1200)), ",0" * 1199
    put_landing_file(
        project, "a.csv", f"id,seq{header}\n1,1{values},0\n1,2{values},0\n1,3{values},1\n"
    )
    project.run_cli("run")
    assert query_rows(project, "seq") == [(1,), (3,)]


def test_frozen_table_needs_the_columns_that_the_mode_computes(project):
    configure_pipeline(project, 'mode = "scd2"\nkey = ["id"]\norder_by = "at"\nschema = "frozen"')
    metadata = "_source TEXT, _source_row INTEGER, _load_id TEXT, "
    metadata += "_source_time TIMESTAMP_TZ(9), _loaded_at TIMESTAMP_TZ(9)"
    columns = f"id INTEGER, at DATE, _valid_from DATE NOT NULL, {metadata}"
    project.run_cli("query", f"CREATE TABLE t ({columns})")
    put_landing_file(project, "a.csv", f"id,at\n1,{format_day(1)}\n")
    assert 'these columns: "_valid_to" DATE' in project.run_cli("run", status=1).stderr
    project.run_cli("query", "ALTER TABLE t ADD COLUMN _valid_to DATE")
    project.run_cli("run")
    assert query_rows(project, "id, _valid_from, _valid_to") == [(1, format_day(1), None)]
