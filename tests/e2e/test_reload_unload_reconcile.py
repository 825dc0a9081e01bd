"""`reload`, `unload` and `reconcile`, interleaved with redelivered events."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.load_helpers import (
    configure_pipeline,
    list_receipts,
    put_landing_file,
    query_ledger,
    query_rows,
)

OPTIONS = "max_rejected = 1\n"


@pytest.fixture
def redeliver_events(project, warehouse):
    """Loads two files, one with an invalid row. Returns a function that redelivers their events."""
    configure_pipeline(project, OPTIONS)
    put_landing_file(project, "a.csv", "id,v\n1,N/A\nbad\n", 0)
    put_landing_file(project, "b.csv", "id,v\n2,x\n", 1)
    for key in ("a.csv", "b.csv"):
        project.run_cli("load", f"landing/{key}", "--table", "t", "-o", "max_rejected=1")

    def send_events():
        host = project.start_function()
        assert all(host.send_object_event(project.landing, key) for key in ("a.csv", "b.csv") * 2)
        assert host.send_timer_event()

    return send_events


def test_reload_replaces_a_sources_rows(project, redeliver_events):
    configure_pipeline(project, OPTIONS + 'null_values = ["N/A"]')
    assert "would reload a.csv" in project.run_cli("reload", "a.csv", "--dry-run").stdout
    assert query_rows(project, "id, v") == [(1, "N/A"), (2, "x")]
    project.run_cli("reload", "a.csv")
    redeliver_events()
    assert query_rows(project, "id, v") == [(1, None), (2, "x")]
    assert query_rows(project, "raw", "t_rejects") == [("bad",)]
    assert len(query_ledger(project)) == 2


def test_concurrent_reloads_and_events_duplicate_nothing(project, redeliver_events):
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(project.run_cli, "reload", "p") for _ in range(3)] + [
            pool.submit(redeliver_events)
        ]
        for future in futures:
            future.result()
    assert query_rows(project, "id") == [(1,), (2,)]


def test_refused_reload_keeps_the_old_rows(project, redeliver_events):
    configure_pipeline(project)
    project.run_cli("reload", "a.csv", status=1)
    assert query_rows(project, "id") == [(1,), (2,)]


def test_unloaded_source_is_skipped_until_it_is_reloaded_or_corrected(project, redeliver_events):
    [load_id] = project.query_column("SELECT _load_id FROM t WHERE id = 1")
    assert "would unload a.csv" in project.run_cli("unload", load_id, "--dry-run").stdout
    assert query_rows(project, "id") == [(1,), (2,)]
    project.run_cli("unload", load_id)
    for receipt in list_receipts(project, "unloaded"):
        project.work.delete_object(receipt)
    redeliver_events()
    put_landing_file(project, "a.csv", "id,v\n1,N/A\nbad\n", 2)
    redeliver_events()
    project.run_cli("reload", "p")
    assert (query_rows(project, "id"), query_rows(project, "raw", "t_rejects")) == ([(2,)], [])

    project.run_cli("reload", "a.csv")
    redeliver_events()
    assert query_rows(project, "id") == [(1,), (2,)]
    project.run_cli("unload", "a*.csv")
    put_landing_file(project, "a.csv", "id,v\n3,right\n", 3)
    redeliver_events()
    assert query_rows(project, "id") == [(2,), (3,)]


def test_unloading_a_refused_file_removes_its_report(project, redeliver_events):
    put_landing_file(project, "c.csv", "id,v\nprivate\nprivate\n")
    project.run_cli("run", status=1)
    project.run_cli("unload", "c.csv")
    assert (project.work.list_keys("reports/"), list_receipts(project, "refused")) == ([], [])
    configure_pipeline(project, "max_rejected = 9")
    assert "nothing new" in project.run_cli("run").stdout


def test_dropped_table_is_loaded_again_only_after_reconcile(project, redeliver_events):
    project.run_cli("unload", "b.csv")
    project.run_cli("query", "DROP TABLE t")
    put_landing_file(project, "c.csv", "id,v\n3,y\n")
    assert "reconcile" in project.run_cli("run", status=1).stderr
    assert (
        "would remove the ledger entry of a.csv" in project.run_cli("reconcile", "--dry-run").stdout
    )
    project.run_cli("run", status=1)
    project.run_cli("reconcile")
    redeliver_events()
    assert query_rows(project, "id") == [(1,), (3,)]
    assert query_rows(project, "raw", "t_rejects") == [("bad",)]


def test_table_restored_to_an_earlier_time_reloads_later_loads(project, redeliver_events):
    project.run_cli("query", "DELETE FROM t WHERE id = 2")
    assert "removed the ledger entry of b.csv" in project.run_cli("reconcile", "p").stdout
    redeliver_events()
    assert query_rows(project, "id") == [(1,), (2,)]


def test_rows_purged_for_their_age_are_not_reloaded(project, redeliver_events):
    project.run_cli("query", "DELETE FROM t WHERE id = 1")
    project.run_cli("reconcile")
    redeliver_events()
    assert query_rows(project, "id") == [(2,)]


def test_lost_ledger_and_receipts_are_rebuilt_from_the_table(project, redeliver_events):
    name = "snowchute.public__t" if project.snowflake else "_snowchute_t"
    project.run_cli("query", f"DROP TABLE {name}")
    for receipt in list_receipts(project, "loaded"):
        project.work.delete_object(receipt)
    project.run_cli("reconcile")
    redeliver_events()
    assert query_rows(project, "id") == [(1,), (2,)]
    assert len(list_receipts(project, "loaded")) == 2


def test_lost_receipts_are_rebuilt_from_the_ledger(project, redeliver_events):
    before = list_receipts(project, "loaded")
    for receipt in before:
        project.work.delete_object(receipt)
    assert "repaired 2 receipts" in project.run_cli("reconcile").stdout
    assert list_receipts(project, "loaded") == before


def test_table_without_a_pipeline_supports_unload_and_reconcile(project):
    load = ("load", project.write_file("a.csv", "id\n1\n"), "--table", "t")
    project.run_cli(*load)
    project.run_cli("unload", "a.csv", "--table", "t")
    project.run_cli(*load)
    assert query_rows(project, "id") == []
    project.run_cli(*load, "--again")
    project.run_cli("query", "DROP TABLE t")
    project.run_cli(*load, status=1)
    project.run_cli("reconcile", "--table", "t")
    project.run_cli(*load)
    assert query_rows(project, "id") == [(1,)]


@pytest.mark.parametrize(("options", "text"), [("", "id\n3\n"), ('on_overwrite = "replace"', "")])
def test_reload_does_not_bypass_on_overwrite_or_allow_empty(project, options, text):
    configure_pipeline(project, options)
    put_landing_file(project, "a.csv", "id\n1\n", 0)
    project.run_cli("run")
    put_landing_file(project, "a.csv", text, 1)
    project.run_cli("reload", "p", status=1)
    assert query_rows(project, "id") == [(1,)]


def test_unloaded_content_is_not_merged_when_uploaded_again(project, warehouse):
    configure_pipeline(project, 'mode = "merge"\nkey = ["id"]')
    put_landing_file(project, "a.csv", "id\n1\n", 0)
    project.run_cli("run")
    project.run_cli("unload", "a.csv")
    put_landing_file(project, "a.csv", "id\n1\n", 1)
    project.run_cli("run")
    assert query_rows(project, "id") == []


def test_restored_merge_table_reloads_a_lost_load_that_precedes_others(project):
    configure_pipeline(project, 'mode = "merge"\nkey = ["id"]')
    for number in range(3):
        put_landing_file(project, f"{number}.csv", f"id\n{number}\n", number)
        project.run_cli("run")
    project.run_cli("query", "DELETE FROM t WHERE id = 1")
    project.run_cli("reconcile")
    project.run_cli("run")
    assert query_rows(project, "id") == [(0,), (1,), (2,)]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_unload_deletes_row_data_quoted_by_earlier_refusals(project, is_deleted):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id,v\n1,x\nprivate\n", 0)
    project.run_cli("run", status=1)
    put_landing_file(project, "a.csv", "id,v\n1,x\n", 1)
    if is_deleted:
        project.landing.delete_object("a.csv")
    project.run_cli("run")
    project.run_cli("unload", "a.csv")
    assert not any(b"private" in project.work.get_object(key) for key in project.work.list_keys(""))
