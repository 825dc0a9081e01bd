"""Fetch requests and responses, including errors returned with HTTP 200."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from pathlib import Path
from threading import Barrier
from urllib.parse import parse_qs

import pytest

from support.api_server import (
    configure_feed,
    format_slot,
    load_manifests,
    read_bodies,
    read_documents,
    read_manifests,
    start_feed,
    wait_for_fetch_error,
)
from support.http_server import Response
from support.process import wait_until


@pytest.mark.parametrize(
    ("host", "bucket"), [("cloud-run", "gcs"), ("azure", "local"), ("lambda", "s3")]
)
def test_timer_on_each_host_stores_the_response_unmodified_and_once(project, api, host, bucket):
    body = b"id,price\r\n007,12345678901234567.89\r\n"
    api.handler = lambda _: Response(200, body)
    project.use_buckets(bucket)
    function = start_feed(project, f"{api.url}/prices.csv", host=host)
    assert function.send_timer_event("feed", format_slot(1))
    assert function.send_timer_event("feed", format_slot(1))
    assert read_bodies(project) == [body]
    assert len(api.requests) == 1
    assert {key.split("/")[0] for key in project.work.list_keys()} == {"manifests", "responses"}


def test_concurrent_deliveries_create_one_load(project, api):
    barrier = Barrier(2, timeout=30)
    api.handler = lambda _: [{"arrival": barrier.wait()}]
    functions = [start_feed(project, api.url), start_feed(project, api.url)]
    with ThreadPoolExecutor() as pool:
        assert all(
            pool.map(lambda function: function.send_timer_event("feed", format_slot(1)), functions)
        )
    assert len(read_bodies(project)) == len(project.work.list_keys("responses/")) == 1


def test_renaming_a_pipeline_and_editing_its_options_does_not_refetch(project, api):
    api.handler = lambda _: [{"id": 1}]
    assert start_feed(project, api.url).send_timer_event("feed", format_slot(1))
    project.write_config(f"""
        [pipelines.renamed]
        schedule = "0 0 * * *"
        fetch = {{ url = "{api.url}", headers.accept = "*/*", retries = 1, paging.type = "page" }}
    """)
    assert project.start_function(function="scheduled-fetch").send_timer_event(
        "renamed", format_slot(1)
    )
    assert len(api.requests) == len(read_manifests(project)) == 1


def test_templates_are_rendered_from_the_slot(project, api):
    api.handler = lambda _: [{"id": 1}]
    function = start_feed(
        project,
        api.url + "/{slot-1d:%Y/%m/%d}?fixed=a,b",
        """
        fetch.query = { from = "{slot-1mo:%F}", limit = 100 }
        fetch.headers.x-slot = "{slot}"
        fetch.body = { range.to = "{slot+6h:%s}", query = "{ user {name} }", size = 5 }
        """,
    )
    assert function.send_timer_event("feed", "2024-03-01T13:14:15Z")
    [request] = api.requests
    assert (request.method, request.target) == (
        "POST",
        "/2024/02/29?fixed=a,b&from=2024-02-01&limit=100",
    )
    assert (request.headers["x-slot"], request.headers["content-type"]) == (
        format_slot(1),
        "application/json",
    )
    expected = {"range": {"to": "1709272800"}, "query": "{ user {name} }", "size": 5}
    assert json.loads(request.body) == expected


@pytest.mark.parametrize(
    ("body", "read_name"),
    [
        ('fetch.body.name = "{name}"', lambda body: json.loads(body)["name"]),
        ("""fetch.body = '{"name": "{name}"}'""", lambda body: json.loads(body)["name"]),
        (
            'fetch.body.name = "{name}"\n'
            'fetch.headers.content-type = "application/x-www-form-urlencoded"',
            lambda body: parse_qs(body.decode())["name"][0],
        ),
    ],
)
def test_placeholder_values_are_escaped(project, api, body, read_name):
    api.handler = lambda _: [{"id": 1}]
    name = '../a&b=c#"d" {slot}'
    options = f"fetch.for_each.name = ['{name}']\nfetch.query.q = '{{name}}'\n{body}"
    assert start_feed(project, api.url + "/x/{name}/y", options).send_timer_event(
        "feed", format_slot(1)
    )
    [request] = api.requests
    assert request.path == "/x/..%2Fa%26b%3Dc%23%22d%22%20%7Bslot%7D/y"
    assert (request.query, read_name(request.body)) == ({"q": name}, name)


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ('{"success": false, "message": "quota"}', "", 'reports an error: {"success": false'),
        ('{\n\n "error": true, "status": 403}', "", "reports an error"),
        ('{"error": {"code": "restricted"}}', "", "restricted"),
        ("\n<!DOCTYPE html><html><body>Sign in</body></html>", "", "an HTML page"),
        ('{"message": "later"}', 'records = "data.items"', "has no `data.items`"),
        ("Rate limit exceeded", 'records = "items"', "has no `items`: Rate limit exceeded"),
        ('{"meta": {"code": 7}}', 'fetch.expect = { "meta.code" = 0 }', "`meta.code` is not `0`"),
        ('{"errors": ["no"]}', "fetch.expect.errors = false", "`errors` is not `false`"),
        ('{"items": [{"id": 1}, {"id"', "fetch.retries = 0", "ends before it is complete"),
    ],
)
def test_error_in_an_http_200_response_stores_nothing(project, api, body, options, message):
    api.handler = lambda _: Response(200, body.encode())
    function = start_feed(project, api.url, options)
    assert not function.send_timer_event("feed", format_slot(1))
    assert message in wait_for_fetch_error(function)
    assert project.work.list_keys("manifests/") == project.work.list_keys("responses/") == []


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ('{"success": true, "error": null, "job": {"error": "x"}}', ""),
        ('[{"error": "disk full", "success": false}]', ""),
        ('{"error": "a"}\n{"error": "b"}\n', ""),
        ('{"error": 0.05, "status": "ok", "errors": []}', "fetch.expect.status = 'ok'"),
        ('[id],[size]\n1,5"\n', ""),
    ],
)
def test_data_that_mentions_errors_is_stored(project, api, body, options):
    api.handler = lambda _: Response(200, body.encode())
    assert start_feed(project, api.url, options).send_timer_event("feed", format_slot(1))
    assert read_bodies(project) == [body.encode()]


def test_truncated_download_is_not_listed_in_a_manifest(project, api):
    complete_body = b"id\n" + b"1234567\n" * 800_000
    truncated = Response(
        200, complete_body[:-8], {"content-length": str(len(complete_body)), "connection": "close"}
    )
    responses = iter([truncated, truncated, truncated, Response(200, complete_body)])
    api.handler = lambda _: next(responses)
    function = start_feed(project, api.url, "fetch.retries = 1")
    assert not function.send_timer_event("feed", format_slot(1))
    assert "truncated" in wait_for_fetch_error(function)
    # The upload is aborted in the background, so its temporary file can outlive the response.
    assert all("/.snowchute-draft-" in key for key in project.work.list_keys("responses/"))
    wait_until(lambda: not project.work.list_keys("responses/"), "the upload to be aborted")
    assert function.send_timer_event("feed", format_slot(1))
    assert read_bodies(project) == [complete_body]


@pytest.mark.slow
def test_large_page_is_read_in_bounded_memory(project, api):
    record = b'{"text": "%b"},' % (b"x" * 10_000)
    large_body = b'{"items": [%b{}], "next": 123456789012345678901234567890}' % (record * 20_000)
    compressed = Response(200, gzip.compress(large_body, 1), {"content-encoding": "gzip"})
    api.handler = lambda request: {"items": []} if request.query else compressed
    options = "records = 'items'\nfetch.paging = { type = 'cursor', next = 'next' }"
    function = start_feed(project, api.url, options)
    assert function.send_timer_event("feed", format_slot(1))
    assert api.targets == ["/", "/?cursor=123456789012345678901234567890"]
    assert read_manifests(project)[0]["responses"][0]["size"] == len(large_body)
    status = Path(f"/proc/{function.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < len(large_body) / 2


def test_only_transient_errors_are_retried(project, api):
    responses = iter([Response(502), None, [{"id": 1}], Response(404, b"no such\n report")])
    api.handler = lambda _: next(responses)
    function = start_feed(project, f"{api.url}/report")
    assert function.send_timer_event("feed", format_slot(1))
    assert not function.send_timer_event("feed", format_slot(2))
    reason = "the server returned 404 Not Found: no such report"
    assert wait_for_fetch_error(function) == f"{api.address}/report: {reason}"
    assert read_documents(project) == [[{"id": 1}]]


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, lambda: {"retry-after": "1"}),
        (503, lambda: {"retry-after": formatdate(time.time() + 2, usegmt=True)}),
        (
            403,
            lambda: {"x-ratelimit-remaining": "0", "x-ratelimit-reset": f"{time.time() + 2:.0f}"},
        ),
    ],
)
def test_short_retry_after_delays_the_retry(project, api, status, headers):
    api.handler = lambda _: (
        Response(status, b"", headers()) if len(api.requests) == 1 else [{"id": 1}]
    )
    assert start_feed(project, api.url).send_timer_event("feed", format_slot(1))
    first, second = api.requests
    assert second.time - first.time > 0.9
    assert read_documents(project) == [[{"id": 1}]]


@pytest.mark.parametrize(
    ("header", "condition", "versions"),
    [
        ("etag", "if-none-match", ['"a"', 'W/"b"']),
        ("last-modified", "if-modified-since", [formatdate(t, usegmt=True) for t in (0, 60)]),
    ],
)
def test_unchanged_file_is_neither_downloaded_nor_loaded(project, api, header, condition, versions):
    def handle_request(request):
        number = int(len(api.requests) > 3)
        if request.headers.get(condition) == versions[number]:
            return Response(304)
        return Response(200, b"v\n%d\n" % number, {header: versions[number]})

    api.handler = handle_request
    function = start_feed(project, api.url, "mode = 'replace'")
    assert all(function.send_timer_event("feed", format_slot(number)) for number in (1, 2, 3))
    load_manifests(project)
    assert project.query_column("SELECT v FROM feed") == [0]
    assert function.send_timer_event("feed", format_slot(4))
    assert read_bodies(project) == [b"v\n0\n", b"v\n1\n"]


def test_load_of_a_url_is_idempotent_and_omits_the_query_from_the_source(project, api, other_api):
    api.handler = lambda request: Response(302, b"", {"location": other_api.url + request.path})
    other_api.handler = lambda _: Response(200, gzip.compress(b"id\n1\n", mtime=0))
    command = ["load", f"{api.url}/a.csv.gz?api_key=SECRET", "--table", "feed"]
    assert "--allow-host" in project.run_cli(*command, status=1).stderr
    for _ in range(2):
        project.run_cli(*command, "--allow-host", other_api.address)
    [source] = project.query_column("SELECT _source FROM feed")
    assert source.endswith("/a.csv.gz")
    assert "SECRET" not in source


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "fetch.query.d = '{day}'",
            "fetch.query.d: `{day}` is an unknown placeholder; expected one of slot",
        ),
        ("fetch.query.d = '{slot-1}'", "the offset must be a signed duration, such as -1d"),
        ("fetch.query.d = '{slot:%Q}'", "must be a strftime format"),
        ("fetch.for_each.id = [1]", "the request has no `{id}`"),
        ("fetch.for_each.id = { form = 1, to = 2 }", "did you mean `from`?"),
        ("fetch.query.i = '{i}'\nfetch.for_each.i = { from = 2, to = 1 }", "is empty"),
        ("fetch.headers.Authorization = 'Bearer hunter2'", "must be a secret reference in `auth`"),
        ("fetch.auth.bearer = 'hunter2'", "expected a secret reference, not a value"),
        ("fetch.query.key = { secret = 'KEY' }", "`fetch.auth.query`"),
        ("fetch.auth.bearer.secret = 'TOKEN'", "credentials need https://"),
        ("fetch.paging.type = 'cursor'", "set `next`"),
        ("fetch.allow_hosts = ['https://example.com/']", "like `cdn.example.com`"),
        (
            "fetch.query.s = '{cursor}'\n"
            "fetch.incremental = { field = 'at', start = 2024-01-01, look_back = '1h' }",
            "`append` would load the overlap twice",
        ),
        (
            "[pipelines.second]\nfetch.url = 'http://example.com'\nfetch.headers.account = 'b'",
            "give one of them a `fetch.label`",
        ),
    ],
)
def test_check_explains_an_invalid_option(project, options, message):
    configure_feed(project, "http://example.com", options)
    output = project.run_cli("check", status=2).stderr
    assert message in output
    assert "hunter2" not in output
