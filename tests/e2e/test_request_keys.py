"""`replace` on a key that `for_each` provides, when a response has no records."""

from support.api_server import format_slot
from support.load_helpers import query_rows


def configure_comments(project, api, options=""):
    project.write_config(f"""
        [pipelines.comments]
        fetch.url = "{api.url}/tickets/{{ticket_id}}/comments"
        fetch.for_each.ticket_id = [1, 2, 3]
        schedule = "0 0 * * *"
        records = "comments"
        table = "t"
        mode = "replace"
        key = ["ticket_id"]
        {options}
    """)


def fetch_comments(project, api, day_number, comments):
    """Fetches the slot of one day without loading it, and returns its manifest's key."""
    api.handler = lambda request: {
        "comments": [{"body": body} for body in comments.get(int(request.path.split("/")[2]), [])]
    }
    assert project.start_function(function="scheduled-fetch").send_timer_event(
        "comments", format_slot(day_number)
    )
    return project.work.list_keys("manifests/")[-1]


def test_empty_response_removes_the_rows_of_its_key(project, warehouse, api):
    configure_comments(project, api, "allow_empty = true")
    loader = project.start_function()
    assert loader.send_object_event(
        project.work, fetch_comments(project, api, 1, {1: ["a"], 2: ["b"]})
    )
    late_manifest = fetch_comments(project, api, 2, {1: ["c"], 2: ["d"], 3: ["e"]})
    assert loader.send_object_event(project.work, fetch_comments(project, api, 3, {1: ["f"]}))
    assert query_rows(project, "ticket_id, body") == [(1, "f")]
    assert loader.send_object_event(project.work, late_manifest)
    assert query_rows(project, "ticket_id, body") == [(1, "f")]
    assert loader.send_object_event(project.work, fetch_comments(project, api, 4, {}))
    assert query_rows(project, "ticket_id, body") == []


def test_emptying_a_key_needs_allow_empty(project, warehouse, api):
    configure_comments(project, api)
    loader = project.start_function()
    assert loader.send_object_event(
        project.work, fetch_comments(project, api, 1, {1: ["a"], 2: ["b"]})
    )
    assert loader.send_object_event(project.work, fetch_comments(project, api, 2, {1: ["c"]}))
    assert "allow_empty" in project.run_cli("status", status=1).stdout
    assert query_rows(project, "ticket_id, body") == [(1, "a"), (2, "b")]
    configure_comments(project, api, "allow_empty = true")
    assert project.start_function().send_timer_event()
    assert query_rows(project, "ticket_id, body") == [(1, "c")]
