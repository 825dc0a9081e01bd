"""`reconcile` after a lost ledger or work bucket, a truncated table or deleted rows."""

from decimal import Decimal

import pytest

from support.load_helpers import configure_pipeline, put_landing_file, query_ledger, query_rows

MERGE = 'mode = "merge"\nkey = ["id"]\n'


def get_ledger_name(project):
    return "snowchute.public__t" if project.snowflake else "_snowchute_t"


def delete_work_bucket(project):
    for key in project.work.list_keys(""):
        project.work.delete_object(key)


def list_ids(project):
    return project.query_column("SELECT id FROM t ORDER BY id")


def load_files(project, files):
    for minute, (name, text) in enumerate(files.items()):
        put_landing_file(project, name, text, minute)
        project.run_cli("run")


def test_lost_ledger_stops_every_command_until_reconcile_restores_it(project, warehouse):
    configure_pipeline(project)
    first = "ID,Unit Price,note\n1,5,\n"
    load_files(project, {"a.csv": first, "b.csv": "ID,Unit Price,note\n2,6,\n"})
    restored_columns = ("load_id", "content_hash", "source_stamp", "rows_read", "rows_loaded")
    expected = [[entry[name] for name in restored_columns] for entry in query_ledger(project)]
    project.run_cli("query", f"DROP TABLE {get_ledger_name(project)}")
    delete_work_bucket(project)
    for command in [("run",), ("reload", "a.csv"), ("unload", "a.csv")]:
        assert "snowchute reconcile" in project.run_cli(*command, status=1).stderr

    project.run_cli("reconcile")
    assert [
        [entry[name] for name in restored_columns] for entry in query_ledger(project)
    ] == expected
    put_landing_file(project, "a.csv", first, 5)
    put_landing_file(project, "c.csv", "id,unit_price,note\n3,0.25,7\n", 6)
    project.run_cli("run")
    assert query_rows(project, "id, unit_price, note") == [
        (1, 5, None),
        (2, 6, None),
        (3, Decimal("0.25"), 7),
    ]


def test_receipts_restore_tombstones_duplicates_and_superseded_loads(project):
    configure_pipeline(project, MERGE)
    january = "id,state\n1,pending\n2,pending\n"
    files = {"old.csv": "id,state\n3,old\n", "jan.csv": january}
    files |= {"feb.csv": "id,state\n1,shipped\n3,new\n", "wrong.csv": "id,state\n9,wrong\n"}
    load_files(project, files)
    project.run_cli("unload", "wrong.csv")
    put_landing_file(project, "jan.csv", january, 10)
    project.run_cli("run")
    project.run_cli("query", "DELETE FROM t WHERE id = 3")
    project.run_cli("query", "DROP TABLE _snowchute_t")
    project.run_cli("reconcile")
    put_landing_file(project, "jan.csv", january, 11)
    project.run_cli("run")
    assert query_rows(project, "id, state") == [(1, "shipped"), (2, "pending")]


def test_lost_snowpipe_records_stop_loading_until_reconcile(project, snowflake):
    configure_pipeline(project, 'delivery = "snowpipe"')
    load_files(project, {"a.csv": "id\n1\n"})
    delete_work_bucket(project)
    assert "snowchute reconcile" in project.run_cli("run", status=1).stderr
    project.run_cli("reconcile")
    put_landing_file(project, "a.csv", "id\n1\n", 5)
    put_landing_file(project, "b.csv", "id\n2\n", 6)
    project.run_cli("run")
    assert list_ids(project) == [1, 2]


@pytest.mark.parametrize("options", ["", MERGE])
def test_truncated_table_is_restored_after_a_later_load(project, warehouse, options):
    configure_pipeline(project, options)
    load_files(project, {"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    project.run_cli("query", "DELETE FROM t")
    load_files(project, {"c.csv": "id\n3\n"})
    assert "removed the ledger entry of a.csv" in project.run_cli("reconcile").stdout
    project.run_cli("run")
    assert list_ids(project) == [1, 2, 3]


def test_restored_merge_keeps_the_order_of_a_file_that_was_uploaded_twice(project):
    configure_pipeline(project, MERGE)
    january = "id,state\n1,pending\n2,pending\n"
    load_files(project, {"jan.csv": january, "feb.csv": "id,state\n1,shipped\n"})
    put_landing_file(project, "jan.csv", january, 5)
    project.run_cli("run")
    project.run_cli("query", "DROP TABLE t")
    project.run_cli("reconcile")
    project.run_cli("run")
    assert query_rows(project, "id, state") == [(1, "shipped"), (2, "pending")]


def test_purged_loads_are_listed_and_return_only_on_request(project):
    configure_pipeline(project)
    load_files(project, {"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    project.run_cli("query", "DELETE FROM t WHERE id = 1")
    report = project.run_cli("reconcile").stdout
    assert "a.csv" in report
    assert "--restore-deleted" in report
    project.run_cli("run")
    assert list_ids(project) == [2]
    project.run_cli("reconcile", "--restore-deleted")
    project.run_cli("run")
    assert list_ids(project) == [1, 2]


@pytest.mark.parametrize("superseded_ids", ["7", "7\n8"])
def test_erased_key_does_not_return_from_a_superseded_file(project, warehouse, superseded_ids):
    configure_pipeline(project, MERGE)
    files = {"a.csv": "id\n1\n", "b.csv": f"id\n{superseded_ids}\n", "c.csv": "id\n7\n2\n"}
    load_files(project, files)
    project.run_cli("query", "DELETE FROM t WHERE id IN (7, 8)")
    project.run_cli("reconcile")
    project.run_cli("run")
    assert list_ids(project) == [1, 2]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [("kind = 'archived'", "`archived`"), ("rows_loaded = -1", "`rows_loaded`")],
)
def test_invalid_ledger_entry_is_an_error(project, assignment, message):
    configure_pipeline(project)
    load_files(project, {"a.csv": "id\n1\n"})
    project.run_cli("query", f"UPDATE _snowchute_t SET {assignment} WHERE kind = 'loaded'")
    put_landing_file(project, "a.csv", "id\n2\n", 1)
    assert message in project.run_cli("run", status=1).stderr
    assert list_ids(project) == [1]


def test_empty_table_gets_its_inferred_types_back_after_a_lost_ledger(project):
    configure_pipeline(project, 'mode = "replace"\nallow_empty = true')
    load_files(project, {"a.csv": "amount\n1\n", "b.csv": "amount\n"})
    project.run_cli("query", "DROP TABLE _snowchute_t")
    project.run_cli("reconcile")
    put_landing_file(project, "c.csv", "amount\n0.5\n", 5)
    project.run_cli("run")
    assert query_rows(project, "amount") == [(Decimal("0.5"),)]
