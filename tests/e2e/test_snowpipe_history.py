"""Confirming Snowpipe's loads within the rate limit of its history."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support.load_helpers import configure_pipeline, list_receipts, put_landing_file


@pytest.fixture
def host(project, snowflake):
    """A function that has submitted a load which the pipe keeps queued."""
    configure_pipeline(project, 'delivery = "snowpipe"')
    snowflake.pipes.is_paused = True
    put_landing_file(project, "a.csv", "id\n1\n")
    host = project.start_function()
    assert host.send_object_event(project.landing, "a.csv")
    return host


def backdate_load(project, snowflake, age):
    [key] = [key for key in project.work.list_keys("pipes/") if "/ledger/" in key]
    record = json.loads(project.work.get_object(key))
    record["adds"][0]["entry"]["committed_at"] = (datetime.now(UTC) - age).isoformat()
    project.work.put_object(key, json.dumps(record))
    [pipe] = snowflake.pipes.by_name.values()
    return pipe


def list_requests(snowflake, endpoint):
    return [request for request in snowflake.requests if request.path.endswith(endpoint)]


def test_recent_load_is_confirmed_without_a_scan(project, snowflake, host):
    assert all(host.send_timer_event() for _ in range(7))
    snowflake.pipes.is_paused = False
    snowflake.pipes.wait_until_drained()
    assert host.send_timer_event()
    assert len(list_receipts(project, "loaded")) == 1
    assert list_requests(snowflake, "loadHistoryScan") == []


def test_stuck_load_is_scanned_from_the_end_of_the_previous_scan(project, snowflake, host):
    pipe = backdate_load(project, snowflake, timedelta(days=5))
    assert all(host.send_timer_event() for _ in range(3))
    assert len(list_requests(snowflake, "loadHistoryScan")) == 1

    # Simulate a previous scan an hour ago, and a load that finished 30 minutes ago.
    [key] = project.work.list_keys("pipes/v1/scans/")
    progress, now = json.loads(project.work.get_object(key)), datetime.now(UTC)
    [[file]] = [files.values() for files in progress.values()]
    file["scanned_until"] = (now - timedelta(hours=1)).isoformat()
    project.work.put_object(key, json.dumps(progress))
    snowflake.pipes.is_paused = False
    snowflake.pipes.wait_until_drained()
    for record in pipe.history.values():
        record.finished = now - timedelta(minutes=30)

    assert project.start_function().send_timer_event()
    [_, scan] = list_requests(snowflake, "loadHistoryScan")
    assert now - datetime.fromisoformat(scan.query["startTimeInclusive"]) < timedelta(hours=2)
    assert (len(list_receipts(project, "loaded")), project.work.list_keys("pipes/v1/scans/")) == (
        1,
        [],
    )


@pytest.mark.parametrize(("status", "is_acknowledged"), [(429, True), (404, False)])
def test_failed_scan_does_not_prevent_resubmission(
    project, snowflake, host, status, is_acknowledged
):
    backdate_load(project, snowflake, timedelta(hours=1)).history.clear()
    snowflake.faults.fail_request(status, "loadHistoryScan", times=float("inf"))
    assert host.send_timer_event() == is_acknowledged
    assert len(list_requests(snowflake, "loadHistoryScan")) == 1
    assert len(list_requests(snowflake, "insertFiles")) == 2
