"""The sweep, and files on which a function crashes or times out."""

import os
import time

import pytest

from support.load_helpers import configure_pipeline, list_receipts, put_landing_file, query_rows


def backdate_object(project, key, seconds):
    os.utime(project.path / ".snowchute/work" / key, (time.time() - seconds,) * 2)


def test_since_bounds_a_first_load(project):
    configure_pipeline(project, "since = 2023-11-14T22:20:00Z")
    put_landing_file(project, "old.csv", "id\n1\n", minute=0)
    put_landing_file(project, "new.csv", "id\n2\n", minute=10)
    assert project.start_function().send_object_event(project.landing, "old.csv")
    project.run_cli("run")
    assert query_rows(project, "id") == [(2,)]


def test_scheduled_pipeline_ignores_events_and_loads_on_its_timer(project, snowflake):
    configure_pipeline(project, 'schedule = "0 6 * * *"')
    put_landing_file(project, "a.csv", "id\n1\n")
    host = project.start_function()
    assert host.send_object_event(project.landing, "a.csv")
    assert host.send_timer_event()
    assert snowflake.requests == []
    assert host.send_timer_event("p")
    assert query_rows(project, "id") == [(1,)]


def test_refused_file_waits_for_a_change_of_config(project):
    configure_pipeline(project)
    project.landing.put_object("a.csv", "name\nZoë\n".encode("cp1252"))
    put_landing_file(project, "b.csv", "name\nAnn\n")
    assert "encoding" in project.run_cli("run", status=1).stderr
    assert "refused before" in project.run_cli("run", status=1).stderr
    assert query_rows(project, "name") == [("Ann",)]
    configure_pipeline(project, 'encoding = "windows-1252"')
    assert project.start_function().send_timer_event()
    assert query_rows(project, "name") == [("Ann",), ("Zoë",)]


def test_renamed_pipeline_loads_nothing_and_a_new_warehouse_loads_everything(
    project, unused_snowflake
):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    configure_pipeline(project, "max_rejected = 5", name="renamed")
    assert "nothing new" in project.run_cli("run").stdout
    assert query_rows(project, "id") == [(1,)]
    project.use_snowflake(unused_snowflake)
    project.run_cli("run")
    assert unused_snowflake.query_rows("SELECT id FROM t") == [{"id": 1}]


def test_new_embedded_warehouse_loads_everything(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    for file in (project.path / ".snowchute").glob("warehouse.db*"):
        file.unlink()
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,)]


def test_invalid_keys_are_refused_without_blocking_other_files(project):
    project.use_buckets("s3")
    configure_pipeline(project)
    for number, key in enumerate(["a//b.csv", "tab\there.csv", "directory/", "z.csv"]):
        project.landing.put_object(key, f"id\n{number}\n")
    assert project.run_cli("run", status=1).stderr.count("Copy it to another name") == 2
    assert query_rows(project, "id") == [(3,)]
    project.run_cli("run", status=1)


def test_file_that_repeatedly_crashes_functions_is_loaded_only_by_the_cli(project):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    [loaded] = list_receipts(project, "loaded")
    project.work.delete_object(loaded)
    for attempt_index in range(8):
        attempted = loaded.replace(".loaded", f".attempted.{attempt_index}")
        project.work.put_object(attempted, "{}")
        backdate_object(project, attempted, 3600)
    put_landing_file(project, "b.csv", "id\n2\n")
    host = project.start_function()
    assert host.send_timer_event()
    host.wait_for_log("when a function crashed, 8 times")
    assert query_rows(project, "id") == [(1,), (2,)]
    project.run_cli("run")
    assert (len(list_receipts(project, "loaded")), list_receipts(project, "attempted")) == (2, [])


def test_load_that_always_times_out_is_refused_with_a_hint(project, snowflake):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    snowflake.faults.respond_async(times=float("inf"), polls=10**6)
    host = project.start_function(env={"SNOWCHUTE_TIMEOUT_SECS": "1"})
    assert [host.send_object_event(project.landing, "a.csv") for _ in range(4)] == [
        False,
        False,
        False,
        True,
    ]
    host.wait_for_log("snowchute run")
    snowflake.faults.clear_rules()
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,)]


def test_retention_removes_old_reports(project):
    configure_pipeline(project, 'retention = "7d"')
    put_landing_file(project, "old.csv", "a,b\n1,2\n1,2,3\n")
    project.run_cli("run", status=1)
    [old] = project.work.list_keys("reports/")
    backdate_object(project, old, 8 * 86400)
    put_landing_file(project, "new.csv", "a,b\n1,2\n1,2,3\n")
    project.run_cli("run", status=1)
    [retained] = project.work.list_keys("reports/")
    assert retained != old
    assert len(list_receipts(project, "refused")) == 2


@pytest.mark.parametrize(("minute", "is_overdue"), [(0, True), (None, False)])
def test_sweep_logs_overdue_when_no_fresh_file_arrives(project, minute, is_overdue):
    configure_pipeline(project, 'freshness = "26h"')
    put_landing_file(project, "a.csv", "id\n1\n", minute)
    assert ("overdue" in project.run_cli("run").stderr) == is_overdue


def test_dry_run_shows_the_sql_and_changes_nothing(project, warehouse):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    output = project.run_cli("run", "--dry-run").stdout
    assert all(
        part in output
        for part in ("would load a.csv: 1 row", "CREATE TABLE", "COPY INTO", "COMMIT")
    )
    assert project.work.list_keys("") == []
    project.run_cli("query", "SELECT * FROM t", status=1)
