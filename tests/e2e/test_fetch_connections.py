"""The token, the rate limit and the delays that the pipelines of a connection share."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

from support.api_server import format_slot
from support.http_server import Response
from support.process import ROOT

NAMES = ["a", "b", "c"]


def configure_connection(project, api, options):
    project.write_file("parts/api.toml", f'[connections.api]\nbase_url = "{api.url}"\n{options}')
    for name in NAMES:
        project.write_file(
            f"parts/{name}.toml",
            f'[pipelines.{name}]\nschedule = "0 0 * * *"\ntable = "{name}"\n'
            f'fetch = {{ connection = "api", path = "/{name}" }}\n',
        )
    project.write_config()
    config_path = project.path / "snowchute.toml"
    config_path.write_text('include = ["parts/*.toml"]\n' + config_path.read_text())


def test_processes_share_rotating_token_and_rate_limit(project, api):
    def handle_request(request):
        if request.path == "/token":
            assert dict(parse_qsl(request.body.decode()))["refresh_token"] == "refresh-1"
            return {"access_token": "access-2", "refresh_token": "refresh-2"}
        assert request.headers["authorization"] == "Bearer access-2"
        return [{"id": request.query["page"]}] * (int(request.query["page"]) < 3)

    api.handler = handle_request
    project.env["REFRESH"] = "refresh-1"
    options = f"""
        requests_per_minute = 300
        paging.type = "page"
        auth.oauth2.token_url = "{api.url}/token"
        auth.oauth2.client_id = "id"
        auth.oauth2.refresh_token = {{ secret = "REFRESH" }}
    """
    configure_connection(project, api, options)
    hosts = {name: project.start_function("cloud-run", "scheduled-fetch") for name in NAMES}
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda name: hosts[name].send_timer_event(name, format_slot(1)), NAMES))
    token_request, *requests = api.requests
    assert (token_request.path, len(requests)) == ("/token", 9)
    # A request can be late but never early, so this holds on a slow machine too.
    assert requests[-1].time - token_request.time >= 8 * 0.2


def test_delay_applies_to_every_pipeline_of_connection(project, api):
    responses = iter([Response(429, b"", {"retry-after": "3600"})])
    api.handler = lambda _: next(responses, [{"id": 1}])
    configure_connection(project, api, "")
    assert "paused" in project.run_cli("run", "a", status=1).stderr
    assert project.run_cli("run", "b", "c", status=1).stderr.count("paused; run this again") == 2
    assert api.targets == ["/a"]
    project.run_cli("run", "b", "--resume")
    project.run_cli("run")
    assert api.targets == ["/a", "/b", "/a", "/c"]


def test_moving_options_to_connection_keeps_feed(project, api):
    api.handler = lambda _: [{"id": 1}]
    project.write_config(
        f'[pipelines.a]\nschedule = "0 0 * * *"\ntable = "a"\nfetch.url = "{api.url}/a"\n'
        "fetch.query.limit = 5"
    )
    project.run_cli("run")
    configure_connection(project, api, "query.limit = 5")
    project.run_cli("run", "a")
    assert api.targets == ["/a?limit=5"]


def test_crm_example_loads_twenty_endpoints_from_under_eighty_lines(project, api):
    def handle_request(request):
        assert request.headers["authorization"] == "Bearer token-123"
        name = request.path.rsplit("/", 1)[1]
        page_number = int(request.query.get("cursor", 1))
        record_id = f"{request.path.removeprefix('/v3/')}-{page_number}".replace("/", "-")
        record = {"id": record_id, "kind": name, "updated_at": "2024-03-21T06:00:00Z"}
        return {"data": [record], "next_cursor": "2" if page_number == 1 else None}

    api.handler = handle_request
    text = (ROOT / "examples/crm-endpoints/snowchute.toml").read_text()
    assert len(text.splitlines()) < 80
    project.write_config(text)
    api.intercept_hosts(project, "api.example.com")
    project.env["CRM_TOKEN"] = "token-123"
    project.run_cli("run")
    tables = {request.path.rsplit("/", 1)[1] for request in api.requests}
    assert len(tables) == 20
    selects = (
        f"SELECT '{table}' AS name, id FROM {table} WHERE kind = '{table}'" for table in tables
    )
    rows = project.query_rows(" UNION ALL ".join(selects))
    expected = [(table, f"{table}-{page}") for table in tables - {"line_items"} for page in (1, 2)]
    expected += [
        ("line_items", f"deals-deals-{deal}-line_items-{page}")
        for deal in (1, 2)
        for page in (1, 2)
    ]
    assert sorted((row["name"], row["id"]) for row in rows) == sorted(expected)


def test_graphql_example_retries_throttled_pages(project, api):
    throttled = {"errors": [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]}
    orders = [
        {
            "id": f"gid://shopify/Order/{number}",
            "name": f"#{number}",
            "updatedAt": f"2024-03-0{number}T06:00:00Z",
            "displayFinancialStatus": "PAID",
        }
        for number in (1, 2, 3)
    ]

    def handle_request(request):
        assert request.headers["x-shopify-access-token"] == "shpat_123"
        if len(api.requests) == 2:
            return throttled
        start = int(json.loads(request.body)["variables"].get("after", 0))
        page_info = {"hasNextPage": start == 0, "endCursor": str(start + 2)}
        return {"data": {"orders": {"nodes": orders[start : start + 2], "pageInfo": page_info}}}

    api.handler = handle_request
    project.write_config((ROOT / "examples/shopify-graphql/snowchute.toml").read_text())
    api.intercept_hosts(project, "acme.myshopify.com")
    project.env["SHOPIFY_TOKEN"] = "shpat_123"
    project.run_cli("run")
    first_page = {"filter": "updated_at:>='2024-01-01T00:00:00Z'"}
    assert [json.loads(request.body)["variables"] for request in api.requests] == [
        first_page,
        *[first_page | {"after": "2"}] * 2,
    ]
    assert project.query_column("SELECT name FROM orders ORDER BY id") == ["#1", "#2", "#3"]
    api.handler = lambda _: {"errors": [{"extensions": {"code": "ACCESS_DENIED"}}]}
    assert "ACCESS_DENIED" in project.run_cli("run", "--full-refresh", status=1).stderr
    assert len(api.requests) == 4
