"""State in format version 1 is readable, and resuming from it loses and duplicates no rows."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.buckets.snapshot import SnapshotBucket
from support.load_helpers import BASE_UNIX_TIME, query_rows

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "golden/v1/load"


def decode_content(entry):
    return entry["text"].encode() if "text" in entry else base64.b64decode(entry["base64"])


def restore_state(project, name):
    """Restores the golden state `name`, and returns its warehouse dump."""
    state = json.loads((GOLDEN_DIRECTORY / f"{name}.json").read_text())
    project.env |= project.landing.env
    project.write_config(state["config"])
    for key, entry in state["landing"].items():
        project.landing.put_object_at(key, decode_content(entry), entry["time"])
    for key, entry in state["work"].items():
        project.work.put_object(key, decode_content(entry))
    for path, entry in state["files"].items():
        project.write_file(path, decode_content(entry))
    return (GOLDEN_DIRECTORY / f"{name}.sql").read_text()


@pytest.fixture
def restored_project(request, project, monkeypatch):
    """A project whose buckets and warehouse hold the golden state that the parameter names."""
    with closing(SnapshotBucket("landing")) as project.landing:
        if request.param == "snowflake":
            # Receipts and Snowpipe records are keyed by the database name.
            monkeypatch.setattr(
                request.getfixturevalue("snowflake_engine"), "_numbers", iter(["_V1"])
            )
            request.getfixturevalue("snowflake").query_rows(restore_state(project, "snowflake"))
        else:
            dump = restore_state(project, "embedded")
            with closing(sqlite3.connect(project.path / ".snowchute/warehouse.db")) as database:
                database.executescript(dump)
        yield project


def put_snapshot_file(project, key, text, minute):
    project.landing.put_object_at(key, text, BASE_UNIX_TIME + minute * 60)


@pytest.mark.parametrize("restored_project", ["embedded", "snowflake"], indirect=True)
def test_ledger_continues_without_receipts(restored_project):
    for key in restored_project.work.list_keys("receipts/"):
        restored_project.work.delete_object(key)
    restored_project.landing.delete_object("events/refused.csv")
    put_snapshot_file(restored_project, "events/c.csv", "event id,amount\n4,0.5\n", 10)
    put_snapshot_file(restored_project, "events/a.csv", "Event ID,amount\n1,5\nbad\n", 10)
    put_snapshot_file(restored_project, "orders/late.csv", "id,state\n1,late\n2,late\n", 1)
    restored_project.run_cli("run", "events", "orders", "visits")
    assert [row[0] for row in query_rows(restored_project, "event_id", "events")] == [1, 2, 4]
    assert query_rows(restored_project, "raw", "events_rejects") == [("bad",)]
    assert query_rows(restored_project, "id, state", "orders") == [(1, "shipped"), (2, "late")]
    assert query_rows(restored_project, "n", "visits") == [(1,)]


@pytest.mark.parametrize("restored_project", ["embedded"], indirect=True)
def test_receipts_reports_and_extraction_marker_open(restored_project):
    def get_state(name):
        status = restored_project.run_cli("status", name, "--json", status=None)
        return json.loads(status.stdout)["sources"][0]["state"]

    names = ["events/a.csv", "events/wrong.csv", "events/refused.csv"]
    assert [get_state(name) for name in names] == ["loaded", "unloaded", "refused"]
    assert "worse" in restored_project.run_cli("rejects", "events/refused.csv", status=None).stdout
    assert (
        "would unload orders/feb.csv"
        in restored_project.run_cli("unload", "orders", "--dry-run").stdout
    )
    restored_project.run_cli("unload", "archives/x.zip")
    assert not (restored_project.path / "unzipped/archives/x.zip/m.csv").exists()


@pytest.mark.parametrize("restored_project", ["snowflake"], indirect=True)
def test_snowpipe_records_continue_without_receipts(restored_project):
    for key in restored_project.work.list_keys("receipts/"):
        restored_project.work.delete_object(key)
    put_snapshot_file(restored_project, "piped/b.csv", "id\n2\n", 10)
    # A record that is older than a pipe's history is confirmed by counting the table's rows.
    for key in restored_project.work.list_keys("pipes/v1/ledger/"):
        record = json.loads(restored_project.work.get_object(key))
        for load in record["adds"]:
            load["entry"]["committed_at"] = "2024-01-01T00:00:00Z"
        restored_project.work.put_object(key, json.dumps(record))
    restored_project.run_cli("run", "piped")
    assert query_rows(restored_project, "id", "piped") == [(1,), (2,)]


@pytest.mark.parametrize("restored_project", ["embedded"], indirect=True)
def test_first_load_migrates_the_ledger_and_fences_out_version_1(restored_project):
    lock_row = "SELECT format_version, schema_epoch FROM _snowchute_orders WHERE kind = 'lock'"
    [before] = restored_project.query_rows(lock_row)
    put_snapshot_file(restored_project, "orders/mar.csv", "id,state\n2,shipped\n", 10)
    restored_project.run_cli("run", "orders", "--dry-run")
    assert restored_project.query_rows(lock_row) == [before]
    restored_project.run_cli("run", "orders")
    [after] = restored_project.query_rows(lock_row)
    # A version 1 process asserts the epoch in each commit, and stops when it reads a later version.
    assert (before["format_version"], after["format_version"]) == (1, 2)
    assert after["schema_epoch"] > before["schema_epoch"]
    restored_project.run_cli("reconcile", "orders")
    restored_project.run_cli("run", "orders")
    assert query_rows(restored_project, "id, state", "orders") == [(1, "shipped"), (2, "shipped")]
