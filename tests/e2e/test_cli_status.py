"""`snowchute status` and `snowchute rejects`."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from support import api_server
from support.archives import build_zip
from support.http_server import Response

ORDERS = '[pipelines.orders]\nfiles = "*.csv"\ntable = "orders"\ncolumns.id = "integer"\n'
BUCKETS = ["local", "s3", "gcs", pytest.param("azure", marks=pytest.mark.extra)]


def read_status(project, *args, exit_status=0):
    return json.loads(project.run_cli("status", "--json", *args, status=exit_status).stdout)


def read_source_state(project, path, *args, exit_status=1):
    return read_status(project, path, *args, exit_status=exit_status)["sources"][0]["state"]


def backdate_file(project, key, hours):
    os.utime(project.landing.path / key, (time.time() - hours * 3600,) * 2)


@pytest.mark.parametrize("kind", BUCKETS)
def test_status_reports_function_results_without_querying_the_warehouse(project, snowflake, kind):
    project.use_buckets(kind)
    project.write_config(ORDERS)
    host = project.start_function()
    for key, text in {"good.csv": "id\n1\n2\n", "bad.csv": "id\n3\nx\n"}.items():
        project.landing.put_object(key, text)
        assert host.send_object_event(project.landing, key)
    project.landing.put_object("new.csv", "id\n4\n")
    request_count = len(snowflake.requests)
    del project.env["SNOWFLAKE_PRIVATE_KEY"]

    load = read_status(project, exit_status=1)["pipelines"][0]["load"]
    assert (load["done"], load["pending"], load["refused"]) == (1, 1, 1)
    assert (load["last"]["source"], load["last"]["count"]) == ("good.csv", 2)
    assert [source["source"] for source in load["sources"]] == ["bad.csv", "new.csv"]
    assert "line 3, column id" in load["sources"][0]["reason"]
    assert read_source_state(project, f"{project.landing.url}/good.csv", exit_status=0) == "loaded"
    states = [read_source_state(project, key) for key in ("bad.csv", "new.csv", "never.csv")]
    assert states == ["refused", "pending", "missing"]
    (rejects,) = json.loads(project.run_cli("rejects", "--json", status=1).stdout)
    assert [(row["line"], row["column"], row["raw"]) for row in rejects["rows"]] == [(3, "id", "x")]
    assert len(snowflake.requests) == request_count


def test_status_tracks_each_state_of_a_file(project):
    project.write_config(ORDERS)
    project.landing.put_object("a.csv", "id\n1\n")
    assert read_status(project)["ok"]
    project.run_cli("run")
    assert (
        project.query_column("SELECT _load_id FROM orders")[0]
        in project.run_cli("status", "a.csv").stdout
    )
    project.landing.put_object("a.csv", "id\n22\n")
    assert (
        "another version of this name was loaded"
        in project.run_cli("status", "a.csv", status=1).stdout
    )
    project.landing.delete_object("a.csv")
    assert "the file no longer exists" in project.run_cli("status", "landing/a.csv").stdout
    assert "last loaded a.csv: 1 row" in project.run_cli("status").stdout
    project.run_cli("unload", "a.csv")
    assert read_source_state(project, "a.csv") == "unloaded"


def test_file_pending_past_a_sweep_is_stalled(project):
    project.write_config(ORDERS)
    project.landing.put_object("a.csv", "id\n1\n")
    backdate_file(project, "a.csv", hours=2)
    assert project.run_cli("status", status=1).stdout.startswith("orders: stalled")
    hour_in_12_hours = (datetime.now(UTC).hour + 12) % 24
    project.write_config(f'{ORDERS}schedule = "0 {hour_in_12_hours} * * *"')
    assert "it waits for its `schedule`" in project.run_cli("status").stdout
    project.write_config(f"{ORDERS}since = 2999-01-01")
    assert read_source_state(project, "a.csv") == "skipped"


def test_freshness_is_measured_from_the_newest_loaded_file(project):
    project.write_config(ORDERS + 'freshness = "26h"')
    project.landing.put_object("a.csv", "id\n1\n")
    backdate_file(project, "a.csv", hours=30)
    project.run_cli("run")
    assert "30h old" in read_status(project, exit_status=1)["pipelines"][0]["load"]["overdue"]
    project.landing.put_object("b.csv", "id\n2\n")
    project.run_cli("run")
    assert read_status(project)["ok"]


def test_refusal_is_reported_until_the_changed_config_is_attempted(project):
    project.write_config(ORDERS)
    project.landing.put_object("a.csv", "id\nx\n")
    project.run_cli("run", status=1)
    project.write_config(ORDERS + 'format = "parquet"')
    assert "the config has changed since" in project.run_cli("status", status=1).stdout
    project.run_cli("run", status=1)
    (rejects,) = json.loads(project.run_cli("rejects", "--json", status=1).stdout)
    assert "Parquet" in rejects["refusal"]
    assert rejects["rows"] == []


def test_limit_truncates_long_lists(project):
    project.write_config(ORDERS)
    for number in range(5):
        project.landing.put_object(f"{number}.csv", "id\nx\ny\nz\n")
    project.run_cli("run", status=1)
    assert "and 3 more" in project.run_cli("status", "--limit", "2", status=1).stdout
    output = json.loads(project.run_cli("rejects", "--limit", "2", "--json", status=1).stdout)
    assert [len(rejects["rows"]) for rejects in output] == [2, 2]


@pytest.mark.usefixtures("warehouse")
def test_rejected_rows_of_a_load_are_read_from_the_rejects_table(project):
    project.write_config(ORDERS + "max_rejected = 5")
    assert project.run_cli("rejects").stdout == "no invalid rows\n"
    project.landing.put_object("a.csv", "id\n1\nx\n")
    project.landing.put_object("o'b.csv", "id\ny\x1b[2J\n2\n")
    project.run_cli("run")
    all_rejects = json.loads(project.run_cli("rejects", "orders", "--json").stdout)
    assert sorted(rejects["source"] for rejects in all_rejects) == ["a.csv", "o'b.csv"]
    output = project.run_cli("rejects", "o'b.csv").stdout
    assert "o'b.csv was loaded without these rows\n  line 2, column id" in output
    assert "a.csv" not in output
    assert "\x1b" not in output


def test_load_queued_in_snowpipe_is_reported_as_submitted(project, snowflake):
    project.write_config(ORDERS + 'delivery = "snowpipe"')
    snowflake.pipes.is_paused = True
    project.landing.put_object("a.csv", "id\n1\n")
    assert project.start_function().send_object_event(project.landing, "a.csv")
    assert "1 with Snowpipe" in project.run_cli("status").stdout
    assert read_source_state(project, "a.csv") == "submitted"


def test_failed_and_missed_fetches_are_reported(project, api):
    host = api_server.start_feed(project, api.url + "/{slot:%F}", "fetch.retries = 0")
    assert "never fetched" in project.run_cli("status").stdout
    api.handler = lambda _: [{"id": 1}]
    assert host.send_timer_event("feed", (datetime.now(UTC) - timedelta(days=3)).isoformat())
    assert read_status(project, exit_status=1)["pipelines"][0]["fetch"]["missed_slot"]
    api.handler = lambda _: Response(403)
    project.run_cli("run", status=1)
    output = project.run_cli("status", status=1).stdout
    assert output.startswith("feed: fetch failed")
    assert "403" in output
    api.handler = lambda _: [{"id": 2}]
    project.run_cli("run")
    assert read_status(project)["pipelines"][0]["load"]["done"] == 4


def test_extraction_is_reported_without_the_password(project):
    project.write_config("""
        [pipelines.zips]
        files = "*.zip"
        extract_to = "out"
        password = { secret = "ZIP_PASSWORD" }
    """)
    project.landing.put_object("a.zip", build_zip({"one.csv": "id\n1\n", "two.csv": "id\n2\n"}))
    project.landing.put_object("cut.zip", build_zip({"one.csv": "id\n1\n"})[:-30])
    project.run_cli("run", status=1, env={"ZIP_PASSWORD": "unused"})
    output = project.run_cli("status", status=1).stdout
    assert "1 archive extracted, 1 refused" in output
    assert "last extracted a.zip: 2 members to out" in output
    assert read_source_state(project, "a.zip", exit_status=0) == "extracted"


def test_table_without_a_pipeline_is_selected_by_name(project):
    project.write_file("a.csv", "id\n1\n")
    project.run_cli("load", "a.csv", "--table", "t")
    assert read_source_state(project, "a.csv", "--table", "t", exit_status=0) == "loaded"
    project.write_file("a.csv", "id\n22\n")
    output = project.run_cli("status", "a.csv", "--table", "t", status=1).stdout
    assert "`snowchute load` has not loaded this version" in output


def test_unmatched_argument_is_explained(project):
    project.write_config(ORDERS)
    assert "did you mean `orders`?" in project.run_cli("status", "ordres", status=2).stderr
    assert "their `files` are `*.csv`" in project.run_cli("status", "in/a.csv", status=1).stderr
