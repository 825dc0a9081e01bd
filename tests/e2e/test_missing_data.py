"""`run` and `status` fail while data is missing, and a local file loads only once it is closed."""

import json
import os
import time

import pytest

from support.load_helpers import configure_pipeline, list_receipts, put_landing_file, query_rows
from support.process import wait_until


@pytest.mark.usefixtures("warehouse")
def test_run_fails_with_the_reason_until_a_refusal_is_resolved(project):
    configure_pipeline(project, 'columns.id = "integer"')
    put_landing_file(project, "a.csv", "id\noops\n")
    project.run_cli("run", status=1)
    put_landing_file(project, "b.csv", "id\n2\n")
    assert "`oops` does not fit" in project.run_cli("run", status=1).stderr
    project.run_cli("run", "--dry-run", status=1)
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,), (2,)]


def test_run_fails_while_an_archive_is_refused(project):
    project.write_config('[pipelines.p]\nfiles = "*.zip"\nextract_to = "extracted"')
    put_landing_file(project, "a.zip", "not an archive")
    project.run_cli("run", status=1)
    assert "refused before" in project.run_cli("run", status=1).stderr
    project.landing.delete_object("a.zip")
    project.run_cli("run")


@pytest.mark.parametrize("name", [b"orders_a\tb.csv", b"orders_\xff.csv"])
def test_local_name_that_cannot_be_a_key_is_refused(project, name):
    configure_pipeline(project, files="orders_*.csv")
    put_landing_file(project, os.fsdecode(name), "id\n1\n")
    put_landing_file(project, "orders_c.csv", "id\n2\n")
    put_landing_file(project, "unmatched\t.csv", "id\n3\n")
    for _ in range(2):
        assert "Copy it to another name" in project.run_cli("run", status=1).stderr
    assert "1 refused" in project.run_cli("status", status=1).stdout
    os.rename(project.path / "landing" / os.fsdecode(name), project.path / "landing/orders_b.csv")
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,), (2,)]


@pytest.mark.usefixtures("warehouse")
def test_status_shows_the_last_error_of_a_failing_hook(project, warehouse):
    put_landing_file(project, "a.csv", "id\n1\n")
    for table in ["absent_first", "absent_second"]:
        configure_pipeline(project, f'after_sql = "DELETE FROM {table}"')
        project.run_cli("run", status=1)
        assert table in project.run_cli("status", status=1).stdout.lower()
    assert "failed a.csv" in project.run_cli("status", "a.csv", status=1).stdout
    configure_pipeline(project)
    project.run_cli("run")
    project.run_cli("status")
    assert list_receipts(project, "failed") == []


def test_status_shows_a_missing_grant_of_a_function(project, snowflake):
    configure_pipeline(project)
    put_landing_file(project, "a.csv", "id\n1\n")
    snowflake.faults.deny_statement("INSERT")
    host = project.start_function()
    assert not host.send_object_event(project.landing, "a.csv")
    load = json.loads(project.run_cli("status", "--json", status=1).stdout)["pipelines"][0]["load"]
    assert (load["failed"], load["sources"][0]["state"]) == (1, "failed")
    assert "Insufficient privileges" in load["sources"][0]["reason"]
    snowflake.faults.clear_rules()
    assert host.send_timer_event()
    project.run_cli("status")


@pytest.mark.parametrize(
    "command", [["run"], ["load", "landing/a.csv", "--table=t"], ["dev", "--settle=0s"]]
)
def test_open_file_loads_when_its_writer_closes_it(project, command):
    configure_pipeline(project)
    with (project.path / "landing/a.csv").open("w") as file:
        print("id\n1001\n10", end="", file=file, flush=True)
        process = project.spawn_cli(*command)
        time.sleep(2)
        assert list_receipts(project, "loaded") == []
        file.write("02\n")
    wait_until(lambda: list_receipts(project, "loaded"), "the load")
    assert command[0] == "dev" or process.wait_for_exit() == 0
    assert query_rows(project, "id") == [(1001,), (1002,)]


def test_run_fails_while_a_file_stays_open_for_writing(project):
    configure_pipeline(project)
    put_landing_file(project, "b.csv", "id\n2\n")
    with (
        (project.path / "landing/a.csv").open("w") as file,
        (project.path / "landing/b.csv").open(),
    ):
        print("id\n1", file=file, flush=True)
        assert "a.csv is still being written" in project.run_cli("run", status=1).stderr
        assert "a.csv is still being written" in project.run_cli("status", status=1).stdout
        assert query_rows(project, "id") == [(2,)]
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,), (2,)]


@pytest.mark.usefixtures("warehouse")
@pytest.mark.parametrize("options", ["", 'mode = "merge"\nkey = ["id"]'])
def test_complete_version_replaces_the_rows_of_a_partial_one(project, warehouse, options):
    configure_pipeline(project, options)
    path = project.write_file("landing/a.csv", "id\n1001\n10")
    project.run_cli("run")
    with path.open("a") as file:
        file.write("02\n")
    project.run_cli("run")
    assert query_rows(project, "id") == [(1001,), (1002,)]
