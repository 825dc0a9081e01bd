"""Date windows, nested listings, and listings that take the cursor."""

import json

import pytest

from support.api_server import configure_feed
from support.http_server import Response


def configure_manual_feed(project, url, options):
    project.write_config(f'[pipelines.feed]\ntable = "feed"\nfetch.url = "{url}"\n{options}')


def test_month_windows_are_adjacent_and_apply_to_overrides(project, api):
    api.handler = lambda request: [request.query]
    options = """
        fetch.query = { first = "{month}", last = "{month_end}", before = "{month_end+1d}" }
        fetch.for_each.month = { from = 2024-01-01, to = 2024-03-10, step = "1mo" }
    """
    configure_feed(project, api.url, options)
    project.run_cli("run")
    project.run_cli("run", "--set", "month=2023-12-01..2024-01-31")
    rows = project.query_rows("SELECT month, first, last, before FROM feed ORDER BY 1")
    assert [list(row.values()) for row in rows] == [
        ["2023-12-01", "2023-12-01", "2023-12-31", "2024-01-01"],
        ["2024-01-01", "2024-01-01", "2024-01-31", "2024-02-01"],
        ["2024-02-01", "2024-02-01", "2024-02-29", "2024-03-01"],
        ["2024-03-01", "2024-03-01", "2024-03-10", "2024-03-11"],
    ]
    assert len(api.requests) == 4


def test_nested_listing_is_requested_once_for_each_parent(project, api):
    listings = {
        "/orgs": ["a/b?c", "empty", "deleted", "x"],
        "/orgs/a%2Fb%3Fc/apps": ["p", "q"],
        "/orgs/empty/apps": [],
        "/orgs/deleted/apps": Response(404),
        "/orgs/x/apps": ["p"],
    }
    api.handler = lambda request: listings.get(request.path, [{"target": request.target}])
    options = f"""
        fetch.empty_statuses = [404]
        fetch.for_each.app.url = "{api.url}/orgs/{{org}}/apps"
        fetch.for_each.org.url = "{api.url}/orgs"
        fetch.for_each.kind = ["k", "l"]
    """
    configure_feed(project, api.url + "/{org}/{app}/{kind}", options)
    project.run_cli("run")
    rows = project.query_rows("SELECT org, app, kind, target FROM feed ORDER BY 1, 2, 3")
    assert [list(row.values()) for row in rows] == [
        [org, app, kind, f"/{segment}/{app}/{kind}"]
        for org, segment, apps in [("a/b?c", "a%2Fb%3Fc", "pq"), ("x", "x", "p")]
        for app in apps
        for kind in "kl"
    ]
    assert sorted(target for target in api.targets if "orgs" in target) == sorted(listings)
    configure_feed(project, api.url + "/{app}/{kind}", options.replace('/orgs"', '/{app}"'))
    assert "in a cycle" in project.run_cli("check", status=2).stderr


@pytest.mark.parametrize("listed_fields", [("id", "at"), ("id",)])
def test_listing_cursor_advances_only_when_every_value_is_fetched(project, api, listed_fields):
    orders, failing_paths, cursors = {"1": "2024-03-01", "2": "2024-03-02"}, set(), []

    def handle_request(request):
        if request.path != "/":
            order_id = request.path[1:]
            order = {"id": order_id, "at": orders[order_id]}
            return Response(400) if request.path in failing_paths else order
        cursors.append(request.query["after"])
        records = [{"id": key, "at": at} for key, at in orders.items() if at > cursors[-1]]
        return [{name: record[name] for name in listed_fields} for record in records]

    api.handler = handle_request
    options = f"""
        fetch.for_each.order = {{ url = "{api.url}/?after={{cursor}}", field = "id" }}
        fetch.incremental = {{ field = "at", start = 2024-01-01 }}
        fetch.max_failed = 1
    """
    configure_manual_feed(project, api.url + "/{order}", options)
    project.run_cli("run")
    orders |= {"3": "2024-03-03", "1": "2024-03-04"}
    failing_paths.add("/3")
    project.run_cli("run", status=1)
    failing_paths.clear()
    for _ in range(3):
        project.run_cli("run")
    assert cursors == ["2024-01-01", "2024-03-02", "2024-03-02", "2024-03-04"]
    query = "SELECT id || ' ' || at FROM feed ORDER BY 1"
    expected = ["1 2024-03-01", "1 2024-03-04", "2 2024-03-02", "3 2024-03-03"]
    assert project.query_column(query) == expected
    assert '"for_each.order":"2024-03-04"' in json.dumps(
        json.loads(project.run_cli("status", "--json").stdout), separators=(",", ":")
    )
    (source,) = project.query_column("SELECT _source FROM feed WHERE at = '2024-03-03'")
    project.run_cli("unload", source)
    project.run_cli("run")
    assert (cursors[-1], project.query_column(query)) == ("2024-03-02", expected)


def test_listing_cursor_is_not_taken_from_a_counter_in_later_responses(project, api):
    api.handler = lambda request: ["a"] if request.path == "/" else {"revision": 7}
    options = f"""
        fetch.for_each.order.url = "{api.url}/?after={{cursor}}"
        fetch.incremental = {{ field = "revision", start = 0 }}
    """
    configure_manual_feed(project, api.url + "/{order}", options)
    assert "have no `revision`" in project.run_cli("run", status=1).stderr
