"""Each pagination type, the incremental cursor, and resuming an interrupted run."""

import json
import time
from threading import Event

import pytest

from support.api_server import (
    format_slot,
    load_manifests,
    read_documents,
    read_manifests,
    start_feed,
    wait_for_fetch_error,
)
from support.http_server import Response, build_json_response

PAGES = [[{"id": 1}, {"id": 2}], [{"id": 3}, {"id": 4}], [{"id": 5}]]
BY_NUMBER = "records = 'data'\nfetch.paging.type = 'page'\n"


def read_stored_ids(project):
    return [record["id"] for document in read_documents(project) for record in document["data"]]


def serve_by_page_number(request):
    number = int(request.query["page"])
    return {"data": PAGES[number - 1] if number <= len(PAGES) else []}


def serve_by_link(request):
    page_index = int(request.query.get("at", "0,").split(",")[0])
    links = ['</first>; rel="first"'] + [f'<?at={page_index + 1},x>; title="a"; rel="next"'] * (
        page_index < 2
    )
    return Response(
        200, json.dumps({"data": PAGES[page_index]}).encode(), {"link": ", ".join(links)}
    )


def serve_by_url(request):
    page_index = int(request.query.get("at", 0))
    url = f"http://{request.headers['host']}/?at={page_index + 1}" if page_index < 2 else None
    return {"@odata.nextLink": url, "data": PAGES[page_index]}


def serve_by_token(request):
    page_index = len(request.query.get("after", "")) // 3
    return {
        "data": PAGES[page_index],
        "meta": {"next": "+&=" * (page_index + 1) if page_index < 2 else ""},
    }


def serve_by_last_id(request):
    page_index = int(request.query.get("after", 0)) // 2
    return {"data": PAGES[page_index], "has_more": page_index < 2}


def serve_by_offset(request):
    offset = int(request.query["offset"])
    return {"data": [record for page in PAGES for record in page][offset : offset + 2]}


def serve_by_body(request):
    page_index = json.loads(request.body)["variables"].get("after", 0)
    return {"data": PAGES[page_index], "info": {"end": page_index + 1, "last": page_index == 2}}


@pytest.mark.parametrize(
    ("handle_request", "paging", "request_count"),
    [
        (serve_by_link, "{ type = 'link_header' }", 3),
        (serve_by_url, "{ type = 'next_url', next = '@odata.nextLink' }", 3),
        (serve_by_token, "{ type = 'cursor', next = 'meta.next', param = 'after' }", 3),
        (
            serve_by_last_id,
            "{ type = 'cursor', next = 'data.id', param = 'after', has_more = 'has_more' }",
            3,
        ),
        (serve_by_page_number, "{ type = 'page' }", 4),
        (serve_by_offset, "{ type = 'offset' }", 4),
        (
            serve_by_body,
            "{ type = 'cursor', next = 'info.end', param = 'variables.after', in_body = true,"
            " is_last = 'info.last' }\nfetch.body.variables.first = 2",
            3,
        ),
    ],
)
def test_every_page_is_in_one_manifest(project, api, handle_request, paging, request_count):
    api.handler = handle_request
    function = start_feed(project, api.url, f"records = 'data'\nfetch.paging = {paging}")
    assert function.send_timer_event("feed", format_slot(1))
    assert read_stored_ids(project) == [1, 2, 3, 4, 5]
    assert (len(read_manifests(project)), len(api.requests)) == (1, request_count)


def serve_repeated_last_page(request):
    number = min(int(request.query["page"]), 3)
    return {"target": request.target, "data": PAGES[number - 1], "has_more": number < 3}


def test_repeating_last_page_stops_on_has_more(project, api):
    api.handler = serve_repeated_last_page
    function = start_feed(project, api.url, BY_NUMBER + "fetch.paging.has_more = 'has_more'")
    assert function.send_timer_event("feed", format_slot(1))
    load_manifests(project)
    assert project.query_column("SELECT id FROM feed ORDER BY id") == [1, 2, 3, 4, 5]


def test_page_that_repeats_with_no_flag_is_an_error(project, api):
    api.handler = serve_repeated_last_page
    function = start_feed(project, api.url, BY_NUMBER)
    assert not function.send_timer_event("feed", format_slot(1))
    assert wait_for_fetch_error(function).startswith(f"page 4 of {api.address}: it repeats page 3")
    assert read_manifests(project) == []


def test_has_more_without_a_cursor_is_an_error(project, api):
    api.handler = lambda _: {"data": PAGES[0], "has_more": True}
    paging = "fetch.paging = { type = 'cursor', next = 'mistyped', has_more = 'has_more' }"
    function = start_feed(project, api.url, paging)
    assert not function.send_timer_event("feed", format_slot(1))
    assert (
        "indicates another page, but the response has no next-page value"
        in wait_for_fetch_error(function)
    )


@pytest.mark.parametrize(
    ("handle_request", "expected_message"),
    [(serve_by_link, "`Link`"), (serve_by_url, "`@odata.nextLink`")],
)
def test_next_link_that_is_not_followed_is_an_error(project, api, handle_request, expected_message):
    api.handler = handle_request
    function = start_feed(project, api.url)
    assert not function.send_timer_event("feed", format_slot(1))
    assert expected_message in wait_for_fetch_error(function)


def test_long_retry_after_pauses_the_run_until_it_resumes(project, api):
    throttled = Response(429, b"slow down", {"retry-after": "3600"})
    api.handler = lambda request: (
        throttled if request.query["page"] == "3" else serve_by_page_number(request)
    )
    function = start_feed(project, api.url, BY_NUMBER)
    assert function.send_timer_event("feed", format_slot(1))
    function.wait_for_log("fetch_paused")
    function.process.kill_group()

    api.handler = serve_by_page_number
    function = project.start_function(function="scheduled-fetch")
    assert function.send_timer_event("feed", format_slot(1))
    assert function.send_timer_event(time=format_slot(1))
    assert (len(api.requests), read_manifests(project)) == (3, [])

    [retry_after_key] = [
        key for key in project.work.list_keys("fetches/") if key.endswith("hold.json")
    ]
    expired_record = json.loads(project.work.get_object(retry_after_key)) | {
        "until": format_slot(1)
    }
    project.work.put_object(retry_after_key, json.dumps(expired_record))
    assert function.send_timer_event(time=format_slot(1))
    assert [recorded_request.query["page"] for recorded_request in api.requests] == [
        "1",
        "2",
        "3",
        "3",
        "4",
    ]
    load_manifests(project)
    assert project.query_column("SELECT id FROM feed ORDER BY id") == [1, 2, 3, 4, 5]


def test_paused_run_is_finished_before_the_next_slots(project, api):
    throttled = Response(429, b"", {"retry-after": "2"})
    api.handler = lambda request: (
        throttled if len(api.requests) == 3 else serve_by_page_number(request)
    )
    function = start_feed(project, api.url, BY_NUMBER + "fetch.max_wait = '1s'")
    assert function.send_timer_event("feed", format_slot(1))
    while len(api.requests) == 3:
        assert function.send_timer_event("feed", format_slot(2))
        time.sleep(0.1)
    assert api.requests[3].time - api.requests[2].time >= 2
    assert [recorded_request.query["page"] for recorded_request in api.requests] == list(
        "123341234"
    )
    assert read_stored_ids(project) == [1, 2, 3, 4, 5] * 2


def test_run_that_reaches_its_deadline_resumes_without_refetching(project, api):
    released = Event()
    api.handler = lambda request: (
        serve_by_page_number(request) if request.query["page"] < "3" or released.wait(30) else None
    )
    function = start_feed(project, api.url, BY_NUMBER, host="lambda")
    function.timeout_secs = 4
    assert not function.send_timer_event("feed", format_slot(1))
    released.set()
    assert function.send_timer_event("feed", format_slot(1))
    assert [recorded_request.query["page"] for recorded_request in api.requests] == [
        "1",
        "2",
        "3",
        "3",
        "4",
    ]
    assert read_stored_ids(project) == [1, 2, 3, 4, 5]


def test_expired_page_token_restarts_pagination(project, api):
    errors = {2: Response(500), 3: Response(410, b"expired")}
    api.handler = lambda request: errors.get(len(api.requests)) or serve_by_url(request)
    paging = "fetch.paging = { type = 'next_url', next = '@odata.nextLink' }\nfetch.retries = 0"
    function = start_feed(project, api.url, paging)
    assert not function.send_timer_event("feed", format_slot(1))
    assert function.send_timer_event("feed", format_slot(1))
    assert api.targets == ["/", "/?at=1", "/?at=1", "/", "/?at=1", "/?at=2"]
    assert read_stored_ids(project) == [1, 2, 3, 4, 5]


INCREMENTAL = """
    records = "data"
    mode = "merge"
    key = ["id"]
    fetch.query.since = "{cursor}"
    fetch.incremental = { field = "at", start = "2024-01-01T00:00:00Z", look_back = "10m" }
"""


def test_error_in_an_http_200_response_loads_no_rows_and_keeps_the_cursor(project, api):
    def build_page(number, timestamp, **fields):
        return {"data": [{"id": number, "at": timestamp}], **fields}

    responses = iter(
        [
            build_page(1, "2024-02-01T12:00:00Z"),
            build_page(2, "2024-02-02T12:00:00Z", next="/more"),
            build_json_response(200, {"success": False, "error": {"code": 104}}),
            {"data": []},
            build_page(3, "2999-01-01T00:00:00Z"),
            {"data": []},
        ]
    )
    api.handler = lambda _: next(responses)
    paging = "fetch.paging = { type = 'next_url', next = 'next' }"
    function = start_feed(project, api.url, INCREMENTAL + paging)
    assert function.send_timer_event("feed", format_slot(1))
    assert not function.send_timer_event("feed", format_slot(2))
    load_manifests(project)
    assert project.query_column("SELECT id FROM feed") == [1]
    assert all(function.send_timer_event("feed", format_slot(number)) for number in (3, 4, 5))
    requested_cursors = [
        recorded_request.query["since"]
        for recorded_request in api.requests
        if recorded_request.path == "/"
    ]
    assert requested_cursors == ["2024-01-01T00:00:00Z"] + ["2024-02-01T11:50:00Z"] * 4


def test_each_value_has_its_own_cursor_with_every_digit(project, api):
    large_integer = 10**30

    def handle_request(request):
        if request.path == "/b" and len(api.requests) <= 2:
            return Response(400)
        return [{"n": large_integer + 1}, {"n": large_integer}, {"n": 99}]

    api.handler = handle_request
    options = """
        fetch.for_each.shop = ["a", "b"]
        fetch.max_failed = 1
        fetch.incremental = { field = "n", start = 0 }
    """
    function = start_feed(project, api.url + "/{shop}?after={cursor}", options)
    assert function.send_timer_event("feed", format_slot(1))
    assert function.send_timer_event("feed", format_slot(2))
    assert sorted(api.targets[2:]) == [f"/a?after={large_integer + 1}", "/b?after=0"]
