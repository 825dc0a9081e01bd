"""Delivery by Snowpipe, through its REST API or auto-ingest."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support.load_helpers import configure_pipeline, list_receipts, put_landing_file, query_rows

SNOWPIPE = 'delivery = "snowpipe"\n'


@pytest.fixture(params=["", "auto_ingest = true\n"], ids=["rest", "auto"])
def snowpipe_options(request, project, snowflake):
    configure_pipeline(project, SNOWPIPE + request.param, files="*.jsonl")
    return SNOWPIPE + request.param


def test_new_column_gets_a_new_pipe_and_json_arrives_as_variant(
    project, snowflake, snowpipe_options
):
    put_landing_file(project, "a.jsonl", '{"id":1}\n')
    project.run_cli("run")
    put_landing_file(project, "b.jsonl", '{"id":2,"tags":{"a":[7]}}\n')
    assert "tags is new" in project.run_cli("run").stdout
    assert project.query_rows("SELECT id, tags:a[0]::INTEGER AS a FROM t ORDER BY id") == [
        {"id": 1, "a": None},
        {"id": 2, "a": 7},
    ]
    pipes = [sql for sql in snowflake.statements if " PIPE " in sql and "REFRESH" not in sql]
    assert len(pipes) == 2
    assert all(sql.startswith("CREATE PIPE IF NOT EXISTS") for sql in pipes)
    assert [key for key in project.work.list_keys("pipes/") if key.endswith(".parquet")] == []


def test_cold_function_loads_with_no_statement(project, snowflake, snowpipe_options):
    put_landing_file(project, "a.jsonl", '{"id":1}\n')
    project.run_cli("run")
    before = len(snowflake.statements)
    put_landing_file(project, "b.jsonl", '{"id":2}\n')
    host = project.start_function()
    assert all(host.send_object_event(project.landing, "b.jsonl") for _ in range(2))
    snowflake.pipes.wait_until_drained()
    assert host.send_timer_event()
    assert len(snowflake.statements) == before
    assert (len(list_receipts(project, "loaded")), list_receipts(project, "submitted")) == (2, [])
    assert query_rows(project, "id") == [(1,), (2,)]


def test_refused_file_publishes_nothing(project, snowflake, snowpipe_options):
    put_landing_file(project, "a.jsonl", '{"id":1}\n' * 400_000 + "{oops\n")
    project.run_cli("run", status=1)
    assert project.work.list_keys("pipes/") == []


def test_sweep_refreshes_a_pipe_that_missed_its_notification(project, snowflake):
    configure_pipeline(project, SNOWPIPE + "auto_ingest = true")
    snowflake.pipes.drops_notifications = True
    put_landing_file(project, "a.csv", "id\n1\n")
    host = project.start_function()
    assert host.send_object_event(project.landing, "a.csv")
    snowflake.pipes.wait_until_drained()
    assert query_rows(project, "id") == []
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,)]


def test_failed_file_is_reported_and_reload_stages_it_under_a_new_name(
    project, snowflake, snowpipe_options
):
    snowflake.pipes.fail_matching = "parquet"
    put_landing_file(project, "a.jsonl", '{"id":1}\n')
    assert "Snowpipe could not load it" in project.run_cli("run", status=1).stderr
    snowflake.pipes.fail_matching = None
    project.run_cli("reload", "a.jsonl")
    project.run_cli("run")
    assert query_rows(project, "id") == [(1,)]
    assert list_receipts(project, "refused") == []


def test_load_older_than_the_pipe_history_is_never_resubmitted(project, snowflake):
    configure_pipeline(project, SNOWPIPE)
    snowflake.pipes.is_paused = True
    put_landing_file(project, "a.csv", "id\n1\n")
    assert project.start_function().send_object_event(project.landing, "a.csv")
    [key] = project.work.list_keys("pipes/v1/ledger/")
    record = json.loads(project.work.get_object(key))
    record["adds"][0]["entry"]["committed_at"] = (
        datetime.now(UTC) - timedelta(days=14)
    ).isoformat()
    project.work.put_object(key, json.dumps(record))
    assert "has loaded 0 of its 1 rows" in project.run_cli("run", status=1).stderr
    assert sum("insertFiles" in request.path for request in snowflake.requests) == 1


def test_columns_do_not_widen_and_invalid_rows_have_their_own_pipe(project, snowflake):
    configure_pipeline(project, SNOWPIPE + "max_rejected = 1")
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    put_landing_file(project, "b.csv", "id\n2\n2.5\n")
    project.run_cli("run")
    assert (query_rows(project, "id"), query_rows(project, "raw", "t_rejects")) == (
        [(1,), (2,)],
        [("2.5",)],
    )


@pytest.mark.parametrize(("first", "second"), [("", SNOWPIPE), (SNOWPIPE, "")])
def test_delivery_cannot_be_switched(project, snowflake, first, second):
    configure_pipeline(project, first)
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    configure_pipeline(project, second)
    put_landing_file(project, "b.csv", "id\n2\n")
    assert "switching could load files twice" in project.run_cli("run", status=1).stderr
    assert query_rows(project, "id") == [(1,)]


def test_unload_and_reconcile_wait_for_the_pipe_and_duplicate_nothing(project, snowflake):
    configure_pipeline(project, SNOWPIPE)
    put_landing_file(project, "a.csv", "id\n1\n")
    put_landing_file(project, "b.csv", "id\n2\n")
    snowflake.pipes.is_paused = True
    assert project.start_function().send_object_event(project.landing, "a.csv")
    assert "may still be loading" in project.run_cli("unload", "a.csv", status=1).stderr
    snowflake.pipes.is_paused = False
    project.run_cli("run")
    project.run_cli("unload", "a.csv")
    project.run_cli("reload", "p")
    project.run_cli("run")
    assert query_rows(project, "id") == [(2,)]

    project.run_cli("query", "DROP TABLE t")
    project.run_cli("reconcile")
    project.run_cli("run")
    assert query_rows(project, "id") == [(2,)]
