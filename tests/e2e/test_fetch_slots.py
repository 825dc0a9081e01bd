"""Fan-out, retries, catch-up and backfills: no `for_each` value of a slot loads twice."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

from support.api_server import (
    configure_feed,
    format_slot,
    load_manifests,
    read_documents,
    read_manifests,
    start_feed,
    wait_for_fetch_error,
)
from support.http_server import Response
from support.process import wait_until

DATE_PATH = "/{slot:%F}"
NOON = "2024-03-01T12:00:00Z"


def echo_path(request):
    return [{"path": request.path}]


def build_id_range_options(last_id, extra_options=""):
    return f"fetch.for_each.id = {{ from = 1, to = {last_id} }}\n{extra_options}"


def read_manifest_ids(project):
    """Returns the `id` values in each manifest."""
    return [
        [int(dict(response["captures"])["id"]) for response in manifest["responses"]]
        for manifest in read_manifests(project)
    ]


@pytest.mark.parametrize(
    ("values", "paths"),
    [
        ("['b', 7, 'b']", "b 7"),
        ("{ from = '008', to = '012', step = 2 }", "008 010 012"),
        ("{ from = 2024-02-28, to = '{slot}' }", "2024-02-28 2024-02-29 2024-03-01"),
    ],
)
def test_for_each_accepts_lists_ranges_and_dates(project, api, values, paths):
    api.handler = echo_path
    assert start_feed(project, api.url + "/{v}", f"fetch.for_each.v = {values}").send_timer_event(
        "feed", format_slot(1)
    )
    assert read_documents(project) == [[{"path": f"/{path}"}] for path in paths.split()]


def test_for_each_accepts_the_records_of_a_paginated_request(project, api):
    shops = {"1": [{"ref": {"id": 10**25}}], "2": [{"ref": {"id": "a b"}}], "3": []}
    api.handler = lambda request: (
        {"shops": shops[request.query["page"]]} if request.query else echo_path(request)
    )
    options = f"""
        fetch.for_each.kind = ["new", "used"]
        [pipelines.feed.fetch.for_each.shop]
        url = "{api.url}/shops"
        records = "shops"
        field = "ref.id"
        paging.type = "page"
    """
    function = start_feed(project, api.url + "/{shop}/{kind}", options)
    assert function.send_timer_event("feed", format_slot(1))
    assert function.send_timer_event("feed", format_slot(1))
    assert len(api.requests) == 3 + 4
    load_manifests(project)
    assert project.query_rows("SELECT shop, path FROM feed WHERE kind = 'new' ORDER BY path") == [
        {"shop": str(10**25), "path": f"/{10**25}/new"},
        {"shop": "a b", "path": "/a%20b/new"},
    ]


def test_concurrency_limit_is_reached_and_not_exceeded(project, api):
    barrier, in_flight, in_flight_counts = Barrier(3, timeout=30), set(), []

    def handle_request(request):
        in_flight.add(request.path)
        barrier.wait()
        time.sleep(0.05)
        in_flight_counts.append(len(in_flight))
        in_flight.remove(request.path)
        return echo_path(request)

    api.handler = handle_request
    function = start_feed(
        project, api.url + "/{id}", build_id_range_options(12, "fetch.concurrency = 3")
    )
    assert function.send_timer_event("feed", format_slot(1))
    assert max(in_flight_counts) == 3


def test_requests_are_spaced_by_the_rate(project, api):
    api.handler = echo_path
    function = start_feed(
        project, api.url + "/{id}", build_id_range_options(6, "fetch.requests_per_minute = 300")
    )
    started = time.monotonic()
    assert function.send_timer_event("feed", format_slot(1))
    assert api.requests[-1].time - started >= 1


@pytest.mark.parametrize(
    ("mode", "expected_ids"), [("append", [[1, 4], [2]]), ("replace", [[1, 4], [1, 4, 2]])]
)
def test_only_failed_ids_are_retried(project, api, mode, expected_ids):
    errors = {"/2": Response(400), "/3": Response(404)}
    api.handler = lambda request: errors.get(request.path) or echo_path(request)
    options = f"mode = '{mode}'\nfetch.max_failed = 1\nfetch.empty_statuses = [404]"
    function = start_feed(project, api.url + "/{id}", build_id_range_options(4, options))
    assert function.send_timer_event("feed", format_slot(1))
    assert "id 2 of" in function.wait_for_log("fetch_incomplete")["message"]
    assert function.send_timer_event(time=NOON)
    del errors["/2"]
    assert function.send_timer_event(time=NOON)
    assert function.send_timer_event(time=NOON)
    assert api.targets[4:] == ["/2", "/2"]
    assert read_manifest_ids(project) == expected_ids
    assert project.work.list_keys("fetches/") == []
    load_manifests(project)
    assert project.query_column("SELECT path FROM feed ORDER BY path") == ["/1", "/2", "/4"]


def test_later_manifest_lists_no_deleted_response(project, api):
    api.handler = lambda request: Response(400) if len(api.requests) == 1 else echo_path(request)
    options = "mode = 'replace'\nfetch.max_failed = 1\nfetch.concurrency = 1"
    function = start_feed(project, api.url + "/{id}", build_id_range_options(2, options))
    assert function.send_timer_event("feed", format_slot(1))
    project.work.delete_object(*project.work.list_keys("responses/"))
    assert not function.send_timer_event(time=NOON)
    assert "`retention`" in wait_for_fetch_error(function)
    assert read_manifest_ids(project) == [[2]]


def test_exceeding_max_failed_loads_nothing_and_refetches_nothing(project, api):
    api.handler = lambda request: (
        Response(400) if request.path in ("/2", "/3") else echo_path(request)
    )
    options = build_id_range_options(5, "fetch.max_failed = 1\nfetch.concurrency = 1")
    function = start_feed(project, api.url + "/{id}", options)
    assert not function.send_timer_event("feed", format_slot(1))
    assert wait_for_fetch_error(function).startswith(
        "`max_failed` is 1, and 2 of the requests failed"
    )
    assert read_manifests(project) == []
    api.handler = echo_path
    assert function.send_timer_event("feed", format_slot(1))
    assert api.targets == ["/1", "/2", "/3", "/2", "/3", "/4", "/5"]
    assert read_manifest_ids(project) == [[1, 2, 3, 4, 5]]


def test_concurrent_runs_that_fail_on_different_ids_list_each_id_once(project, api):
    barrier = Barrier(2, timeout=30)

    def handle_request(request):
        if request.path == "/4":
            barrier.wait()
        return (
            Response(400) if request.path == request.headers["failing-path"] else echo_path(request)
        )

    api.handler = handle_request
    options = build_id_range_options(4, "fetch.max_failed = 1\nfetch.headers.failing-path = ")
    functions = [
        start_feed(project, api.url + "/{id}", f"{options}'/{failing_id}'") for failing_id in (1, 2)
    ]
    with ThreadPoolExecutor() as pool:
        assert all(
            pool.map(lambda function: function.send_timer_event("feed", format_slot(1)), functions)
        )
    assert read_manifest_ids(project) in ([[2, 3, 4], [1]], [[1, 3, 4], [2]])
    assert functions[0].send_timer_event(time=NOON)
    assert len(read_documents(project)) == len(project.work.list_keys("responses/")) == 4


def test_fan_out_killed_halfway_loads_the_same_rows(project, api, warehouse):
    released = Event()
    api.handler = lambda request: (
        echo_path(request) if int(request.path[1:]) <= 50 or released.wait(60) else None
    )
    function = start_feed(project, api.url + "/{id}", build_id_range_options(100))
    with ThreadPoolExecutor() as pool:
        pool.submit(function.send_timer_event, "feed", format_slot(1))
        wait_until(lambda: len(project.work.list_keys("fetches/")) > 1, "some progress to be saved")
        function.process.kill_group()
    released.set()
    assert project.start_function(function="scheduled-fetch").send_timer_event(time=NOON)
    assert Counter(api.targets)["/1"] == 1
    load_manifests(project)
    assert project.query_column("SELECT id FROM feed ORDER BY id") == list(range(1, 101))


def test_slots_missed_in_an_outage_are_caught_up(project, api):
    api.handler = lambda request: Response(404) if len(api.requests) == 2 else echo_path(request)
    function = start_feed(project, api.url + DATE_PATH)
    assert function.send_timer_event("feed", format_slot(1))
    assert not function.send_timer_event("feed", format_slot(4))
    assert function.send_timer_event(time="2024-03-05T01:00:00Z")
    assert [target[-1] for target in api.targets] == list("123452")
    assert read_documents(project) == [[{"path": f"/2024-03-0{number}"}] for number in range(1, 6)]


def test_slots_beyond_catch_up_are_reported(project, api):
    api.handler = echo_path
    function = start_feed(project, api.url + DATE_PATH, "fetch.catch_up = '1d'")
    assert function.send_timer_event("feed", format_slot(1))
    assert function.send_timer_event("feed", format_slot(9))
    assert api.targets == ["/2024-03-01", "/2024-03-08", "/2024-03-09"]
    assert format_slot(2) in function.wait_for_log("fetch_gap")["message"]


def test_url_without_a_slot_placeholder_fetches_no_past_slots(project, api):
    api.handler = echo_path
    function = start_feed(project, api.url)
    assert all(function.send_timer_event("feed", format_slot(number)) for number in (1, 5, 3))
    assert len(api.requests) == 2


def test_sweep_does_not_fetch_a_slot_that_just_became_due(project, api):
    api.handler = echo_path
    function = start_feed(project, api.url)
    assert function.send_timer_event(time=format_slot(1))
    assert api.requests == []
    assert function.send_timer_event(time=NOON)
    assert len(read_manifests(project)) == 1


def test_future_slot_is_rejected(project, api):
    configure_feed(project, api.url)
    assert not project.start_function("lambda", "scheduled-fetch").send_timer_event(
        "feed", "2999-01-01T00:00:00Z"
    )
    assert api.requests == []


def test_manual_invocation_fetches_the_latest_slot(project, api):
    api.handler = echo_path
    function = start_feed(project, api.url + "/{slot:%T}")
    assert function.send_payload(b"", "/timer/feed").acknowledged
    assert api.targets == ["/00:00:00"]


def test_repeated_backfill_loads_each_date_once(project, api, warehouse):
    api.handler = echo_path
    configure_feed(project, api.url + DATE_PATH)
    for _ in range(2):
        project.run_cli("run", "--from", "2024-03-01", "--to", "2024-03-03")
    dates = ["/2024-03-01", "/2024-03-02", "/2024-03-03"]
    assert project.query_column("SELECT path FROM feed ORDER BY path") == api.targets == dates
    project.run_cli("run")
    assert len(api.requests) == 4


def test_set_narrows_a_range_and_a_wider_run_adds_only_the_rest(project, api):
    api.handler = echo_path
    configure_feed(project, api.url + "/{id}" + DATE_PATH, build_id_range_options(5))
    slot = ["--from", "2024-03-01", "--to", "2024-03-01"]
    for values in (["--set", "id=1..2"], ["--set", "id=2,4"], []):
        project.run_cli("run", *slot, *values)
    assert read_manifest_ids(project) == [[1, 2], [4], [3, 5]]
    assert project.query_column("SELECT id FROM feed ORDER BY id") == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "dealer=1..2"], "`dealer`"),
        (["--set", "id=9..1"], "is empty"),
        (["--from", "2024-03-01"], "with `{slot}` in its request"),
    ],
)
def test_run_rejects_invalid_fetch_arguments(project, api, arguments, message):
    configure_feed(project, api.url + "/{id}", build_id_range_options(5))
    assert message in project.run_cli("run", *arguments, status=2).stderr
    assert api.requests == []


def test_with_no_schedule_each_run_fetches_unless_one_is_unfinished(project, api):
    api.handler = lambda request: Response(400) if len(api.requests) == 2 else echo_path(request)
    project.write_config(f"""
        [pipelines.feed]
        table = "feed"
        fetch = {{ url = "{api.url}/{{id}}", for_each.id = [1, 2], concurrency = 1 }}
    """)
    assert "400 Bad Request" in project.run_cli("run", status=1).stderr
    project.run_cli("run")
    project.run_cli("run")
    assert api.targets == ["/1", "/2", "/2", "/1", "/2"]
    assert project.query_column("SELECT id FROM feed ORDER BY id") == [1, 1, 2, 2]


def test_paused_run_exits_with_1_and_reports_the_resume_time(project, api):
    api.handler = lambda _: Response(429, b"", {"retry-after": "3600"})
    configure_feed(project, api.url)
    for _ in range(2):
        assert "no request will be made until" in project.run_cli("run", status=1).stderr
    assert len(api.requests) == 1
