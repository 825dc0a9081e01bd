"""The requests sent to Snowflake, and the handling of failed requests."""

import json
import os
import signal

import pytest

from support.load_helpers import configure_pipeline, list_receipts, put_landing_file, query_rows
from support.process import wait_until
from support.snowflake.errors import SqlError

COMMIT_PATTERN = "COPY INTO"


@pytest.fixture
def host(project, snowflake):
    """A function that has loaded one file."""
    configure_pipeline(project)
    put_landing_file(project, "first.csv", "id\n0\n")
    host = project.start_function()
    assert host.send_object_event(project.landing, "first.csv")
    put_landing_file(project, "a.csv", "id\n1\n")
    return host


@pytest.mark.parametrize("login", ["private_key", "token", "gcp", "azure", "aws"])
def test_each_authentication_method_loads(project, unused_snowflake, login):
    project.use_snowflake(unused_snowflake, login)
    project.run_cli("load", project.write_file("a.csv", "id\n1\n"), "--table", "t")
    assert unused_snowflake.query_rows("SELECT id FROM t") == [{"id": 1}]


@pytest.mark.parametrize("options", ["", 'mode = "replace"', 'mode = "merge"\nkey = ["id"]'])
def test_warm_commit_is_one_tagged_request_and_redelivery_sends_none(project, snowflake, options):
    configure_pipeline(project, options)
    host = project.start_function()
    for key in ("a.csv", "b.csv"):
        put_landing_file(project, key, "id\n1\n")
        before = len(snowflake.requests)
        assert host.send_object_event(project.landing, key)
    [request] = snowflake.requests[before:]
    assert json.loads(request.parameters["query_tag"]) == {"app": "snowchute", "for": "public.t"}

    cold_host = project.start_function()
    assert cold_host.send_object_event(project.landing, "b.csv")
    assert cold_host.send_timer_event()
    project.run_cli("run")
    assert len(snowflake.requests) == before + 1
    assert project.work.list_keys("staging/") == []


@pytest.mark.parametrize(
    "inject_fault",
    [
        lambda faults: faults.fail_request(429, COMMIT_PATTERN, times=2),
        lambda faults: faults.fail_request(503, COMMIT_PATTERN),
        lambda faults: faults.drop_response(COMMIT_PATTERN, times=2),
        lambda faults: (faults.respond_async(COMMIT_PATTERN, polls=3), faults.throttle_polls(2)),
        lambda faults: faults.fail_statement(
            "commit_number \\+ 1", SqlError("000625", "57014", "Statement has locked table")
        ),
    ],
    ids=["throttled", "unavailable", "response dropped", "polled", "lock timeout"],
)
def test_transient_error_is_retried_within_one_invocation(project, snowflake, host, inject_fault):
    inject_fault(snowflake.faults)
    assert host.send_object_event(project.landing, "a.csv")
    assert query_rows(project, "id") == [(0,), (1,)]


def test_missing_grant_requests_redelivery_and_refuses_nothing(project, snowflake, host):
    snowflake.faults.deny_statement("INSERT INTO")
    assert not host.send_object_event(project.landing, "a.csv")
    assert list_receipts(project, "refused") == []
    snowflake.faults.clear_rules()
    assert host.send_object_event(project.landing, "a.csv")
    assert query_rows(project, "id") == [(0,), (1,)]


def test_batch_that_fails_on_one_loads_data_is_split(project, snowflake):
    configure_pipeline(project)
    for number in range(6):
        put_landing_file(project, f"file-{number}.csv", f"id\n{number}\n")
    failure = SqlError("100038", "22018", "Numeric value 'x' is not recognized")
    snowflake.faults.fail_statement("VALUES.*file-3", failure, times=float("inf"))
    assert "refused: file-3.csv" in project.run_cli("run", status=1).stderr
    assert project.query_column("SELECT id FROM t ORDER BY id") == [0, 1, 2, 4, 5]


def test_pipeline_can_have_its_own_schema(project, snowflake):
    snowflake.query_rows("CREATE SCHEMA finance")
    configure_pipeline(project, 'snowflake_schema = "finance"')
    put_landing_file(project, "a.csv", "id\n1\n")
    project.run_cli("run")
    assert query_rows(project, "id", "finance.t") == [(1,)]


def test_query_reads_every_page_of_a_result(project, snowflake):
    snowflake.api.rows_per_partition = 7
    project.run_cli(
        "load",
        project.write_file("a.csv", "id\n" + "".join(f"{n}\n" for n in range(30))),
        "--table",
        "t",
    )
    assert project.query_column("SELECT id FROM t ORDER BY id") == list(range(30))


def test_table_created_between_two_reads_is_not_treated_as_user_created(project, snowflake):
    configure_pipeline(project, "max_rejected = 1")
    snowflake.faults.fail_request(503, "DESCRIBE", times=3)
    flags = ("--table", "t", "-o", "max_rejected=1")
    slow_process = project.spawn_cli("load", project.write_file("b.csv", "id\n2.5\n"), *flags)
    wait_until(lambda: sum("DESCRIBE" in sql for sql in snowflake.statements) >= 3, "the retries")
    os.kill(slow_process.pid, signal.SIGSTOP)
    project.run_cli("load", project.write_file("a.csv", "id\n1\n"), *flags)
    os.kill(slow_process.pid, signal.SIGCONT)
    wait_until(lambda: len(list_receipts(project, "loaded")) == 2, "both loads")
    assert query_rows(project, "id") == [(1,), (2.5,)]
