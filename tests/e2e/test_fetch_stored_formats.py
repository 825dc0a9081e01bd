"""Fetch state in format 1 is readable, and resuming from it loses and duplicates no rows.

Each directory of golden/v1/fetch is the work bucket that version 0.1.0 wrote for one config below,
after the requests that the test's docstring describes.
"""

import json
import shutil
from pathlib import Path

import pytest

from support.api_server import configure_feed, format_slot, wait_for_fetch_error
from support.http_server import Response

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "golden/v1/fetch"
HOST = "api.test"
OPTIONS_BY_SCENARIO = {
    "cursor": """
        records = "data"
        fetch.query.after = "{cursor}"
        fetch.incremental = { field = "id", start = 0 }
        fetch.paging.type = "page"
        fetch.max_wait = "1s"
    """,
    "validator": "",
    "unchanged": "",
    "rounds": """
        fetch.query = { day = "{slot:%F}", shop = "{shop}" }
        fetch.for_each.shop = ["a", "b"]
        fetch.max_failed = 1
    """,
}


def configure_scenario(project, api, name):
    api.intercept_hosts(project, HOST)
    configure_feed(project, f"https://{HOST}/{name}", OPTIONS_BY_SCENARIO[name])


def restore_scenario(project, api, name):
    """Returns a scheduled-fetch process over the golden work bucket."""
    configure_scenario(project, api, name)
    shutil.copytree(
        GOLDEN_DIRECTORY / name, project.work.url, copy_function=shutil.copy, dirs_exist_ok=True
    )
    return project.start_function(function="scheduled-fetch")


def serve_ids(last_id):
    def handle_request(request):
        first = int(request.query["after"]) + 2 * int(request.query["page"]) - 1
        return {"data": [{"id": number} for number in (first, first + 1) if number <= last_id]}

    return handle_request


def serve_csv(text, etag=None):
    def handle_request(request):
        if etag and request.headers.get("if-none-match") == etag:
            return Response(304)
        return Response(200, text.encode(), {"etag": etag} if etag else {})

    return handle_request


def sweep_loads(project):
    assert project.start_function().send_timer_event()


def test_cursor_and_paused_run_resume(project, api, warehouse):
    """Day 1 fetched ids 1 to 3. Day 2 fetched 4 and 5, and was throttled on its second page."""
    function = restore_scenario(project, api, "cursor")
    api.handler = serve_ids(7)
    assert function.send_timer_event("feed", format_slot(3))
    requests = [(request.query["after"], request.query["page"]) for request in api.requests]
    assert requests == [("3", "2"), ("3", "3"), ("7", "1")]
    sweep_loads(project)
    assert project.query_column("SELECT id FROM feed ORDER BY id") == [1, 2, 3, 4, 5, 6, 7]


def test_validator_is_sent(project, api):
    """Day 1 fetched a CSV with an ETag."""
    function = restore_scenario(project, api, "validator")
    api.handler = serve_csv("id\n1\n", '"one"')
    assert function.send_timer_event("feed", format_slot(2))
    assert api.requests[0].headers["if-none-match"] == '"one"'
    api.handler = serve_csv("id\n2\n", '"two"')
    assert function.send_timer_event("feed", format_slot(3))
    sweep_loads(project)
    assert project.query_column("SELECT id FROM feed ORDER BY id") == [1, 2]


def test_unchanged_response_is_compared_with_the_stored_one(project, api):
    """Day 1 fetched a CSV with no validator."""
    function = restore_scenario(project, api, "unchanged")
    api.handler = serve_csv("id\n1\n")
    assert function.send_timer_event("feed", format_slot(2))
    sweep_loads(project)
    assert project.query_column("SELECT id FROM feed") == [1]


def test_loads_stay_addressable_if_the_request_is_edited_at_the_upgrade(project, api):
    restore_scenario(project, api, "unchanged")
    sweep_loads(project)
    configure_feed(project, f"https://{HOST}/edited")
    project.run_cli("query", "DROP TABLE feed")
    project.run_cli("reconcile")
    sweep_loads(project)
    assert project.query_column("SELECT id FROM feed") == [1]
    project.run_cli("unload", "feed")
    assert project.query_column("SELECT id FROM feed") == []


def test_failed_value_and_missed_slot_are_fetched(project, api):
    """Day 1 fetched shop a, and shop b failed."""
    function = restore_scenario(project, api, "rounds")
    api.handler = lambda request: [{"target": request.query["day"] + request.query["shop"]}]
    assert function.send_timer_event("feed", format_slot(3))
    assert len(api.requests) == 5
    sweep_loads(project)
    expected = [f"2024-03-0{number}{shop}" for number in (1, 2, 3) for shop in "ab"]
    assert project.query_column("SELECT target FROM feed ORDER BY target") == expected


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".000.json", {"format": 99}, "from a later snowchute"),
        (".000.json", {"state": {}}, "cannot parse"),
        (".000.json", {"format": 0}, "cannot parse"),
        (".000.json", {"unknown": 1}, "cannot parse"),
        ("hold.json", {"until": "soon"}, "cannot parse"),
        ("note.json", {"standing": "unknown"}, "cannot parse"),
    ],
)
def test_undecodable_state_stops_the_fetch(project, api, suffix, change, message):
    function = restore_scenario(project, api, "cursor")
    [key] = [key for key in project.work.list_keys() if key.endswith(suffix)]
    project.work.put_object(key, json.dumps(json.loads(project.work.get_object(key)) | change))
    assert not function.send_timer_event("feed", format_slot(3))
    assert message in wait_for_fetch_error(function)
    assert api.requests == []
