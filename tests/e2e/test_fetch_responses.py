"""Responses that are partial, erroneous, unbounded or not UTF-8."""

import gzip
import itertools
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest

from support.api_server import (
    configure_feed,
    format_slot,
    read_manifests,
    start_feed,
    wait_for_fetch_error,
)
from support.http_server import LOOPBACK, Response

ROWS = [{"id": 1}]
BY_PAGE = "records = 'data'\nfetch.paging.type = 'page'\n"


def read_ids(project):
    return project.query_column("SELECT id FROM feed ORDER BY id")


@contextmanager
def serve_without_length(generate_chunks, headers=b""):
    """Yields the URL of a server whose bodies end only when it closes the connection."""

    def serve_connections():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection, suppress(ConnectionError):
                    connection.recv(65536)
                    connection.sendall(b"HTTP/1.1 200 OK\r\nconnection: close\r\n%b\r\n" % headers)
                    for chunk in generate_chunks():
                        connection.sendall(chunk)

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=serve_connections, daemon=True).start()
        yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/data.csv"
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("fields", "paging"),
    [
        ({"has_more": True}, '{ type = "page", has_more = "has_more" }'),
        (
            {"done": False, "nextRecordsUrl": "/query/2"},
            '{ type = "next_url", next = "nextRecordsUrl", is_last = "done" }',
        ),
        (
            {"a": {"pageInfo": {"hasNextPage": True, "endCursor": "c"}}},
            'next = "a.pageInfo.endCursor", param = "cursor", has_more = "a.pageInfo.hasNextPage"',
        ),
        ({"paging": {"next": {"after": "7"}}}, 'type = "cursor", next = "paging.next.after"'),
        ({"total": 9, "offset": 0}, '{ type = "offset" }'),
    ],
)
def test_next_page_without_paging_fails_and_suggests_the_paging_options(
    project, api, fields, paging
):
    api.handler = lambda _: {"data": ROWS, **fields}
    configure_feed(project, api.url, "records = 'data'")
    assert paging in project.run_cli("run", status=1).stderr
    assert read_manifests(project) == []
    configure_feed(project, api.url, "records = 'data'\nfetch.paging.type = 'none'")
    project.run_cli("run")
    assert read_ids(project) == [1]


@pytest.mark.parametrize(
    "body",
    [
        {"data": ROWS, "has_more": False, "next_cursor": "resume-here"},
        {"data": ROWS, "next": None, "total": 250, "total_count": 1},
        {"data": [{"id": 1, "has_more": True, "next": "x"}]},
    ],
)
def test_last_page_needs_no_paging(project, api, body):
    api.handler = lambda _: body
    assert start_feed(project, api.url, "records = 'data'").send_timer_event("feed", format_slot(1))


def test_paginated_url_loads_only_with_single_page(project, api):
    api.handler = lambda _: {"id": 1, "has_more": True}
    command = ["load", api.url, "--table", "feed"]
    assert "--single-page" in project.run_cli(*command, status=1).stderr
    project.run_cli(*command, "--single-page")
    assert read_ids(project) == [1]


def test_unmatched_next_path_fails_if_another_page_exists(project, api):
    api.handler = lambda _: {"data": ROWS, "meta": {"next_cursor": "c"}}
    configure_feed(
        project, api.url, "records = 'data'\nfetch.paging = { type = 'cursor', next = 'n' }"
    )
    assert 'next = "meta.next_cursor"' in project.run_cli("run", status=1).stderr


def test_objects_beside_the_records_are_named_in_the_summary(project, api):
    api.handler = lambda _: {"dealer": {"name": "Acme", "zip": "01234"}, "vehicles": ROWS}
    configure_feed(project, api.url, "records = 'vehicles'")
    result = project.run_cli("run")
    assert "not loaded: `dealer`" in result.stdout + result.stderr


@pytest.mark.parametrize(
    "body",
    [
        '{"errors": [{"message": "timeout"}], "data": {"id": 1}}',
        '{"status": "error"}',
        '{"ok": false}',
        "Rate limit exceeded, try again later\n",
        "Unauthorized",
    ],
)
def test_error_in_an_http_200_response_fails_and_the_slot_is_retried(project, api, body):
    api.handler = lambda _: Response(200, body.encode())
    configure_feed(project, api.url)
    assert "`fetch.expect" in project.run_cli("run", status=1).stderr
    api.handler = lambda _: ROWS
    project.run_cli("run")
    assert read_ids(project) == [1]


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("Order ID,Unit Price,error_count\n", ""),
        ('{"status": "failed", "errors": 3}', ""),
        ("42", "header = ['n']\nfetch.expect = {}"),
    ],
)
def test_single_line_of_data_is_not_an_error(project, api, body, options):
    api.handler = lambda _: Response(200, body.encode())
    assert start_feed(project, api.url, options).send_timer_event("feed", format_slot(1))


@pytest.mark.parametrize("last_page", [b'{"count": 2}', b""])
def test_last_page_may_omit_the_records(project, api, last_page):
    api.handler = lambda request: (
        {"data": ROWS} if len(api.requests) == 1 else Response(200, last_page)
    )
    assert start_feed(project, api.url, BY_PAGE).send_timer_event("feed", format_slot(1))
    project.run_cli("run")
    assert (len(api.requests), read_ids(project)) == (3, [1])


@pytest.mark.parametrize(
    "responses",
    [
        [{"count": 0}],
        [{"data": ROWS}, {"message": "Too many requests"}],
        [{"data": ROWS}, {"data": []}, {"renamed": ROWS}],
    ],
)
def test_absent_records_that_may_hide_data_are_an_error(project, api, responses):
    api.handler = lambda _: responses[len(api.requests) - 1]
    function = start_feed(project, api.url, BY_PAGE)
    assert not all(function.send_timer_event("feed", format_slot(number)) for number in (1, 2))
    assert "has no `data`" in wait_for_fetch_error(function)


def test_log_of_a_failed_fetch_quotes_no_record(project, api):
    api.handler = lambda _: {"people": [{"ssn": "219-09-9999"}]}
    function = start_feed(project, api.url, "records = 'data'")
    assert not function.send_timer_event("feed", format_slot(1))
    assert "has no `data`" in wait_for_fetch_error(function)
    assert "219-09-9999" not in function.process.output


def test_value_without_records_is_empty_if_another_has_them(project, api):
    api.handler = lambda request: {"data": ROWS} if request.path == "/2" else {"count": 0}
    options = "records = 'data'\nfetch.for_each.shop = [1, 2]\nfetch.concurrency = 1"
    configure_feed(project, api.url + "/{shop}", options)
    project.run_cli("run")
    assert read_ids(project) == [1]


@pytest.mark.parametrize(
    ("build_headers", "expected_secs"),
    [
        (lambda: {"retry-after": str(int(time.time()) + 600)}, 600),
        (lambda: {"x-ratelimit-reset": "21"}, 21),
        (lambda: {"retry-after": "99999999"}, 86_400),
    ],
)
def test_pause_has_the_stated_length_and_resume_ends_it(project, api, build_headers, expected_secs):
    api.handler = lambda _: Response(429, b"", build_headers())
    configure_feed(project, api.url, "fetch.max_wait = '1s'")
    earliest = datetime.now(UTC) + timedelta(seconds=expected_secs - 1)
    assert "--resume" in project.run_cli("run", status=1).stderr
    latest = datetime.now(UTC) + timedelta(seconds=expected_secs)
    [key] = [key for key in project.work.list_keys("fetches/") if key.endswith("hold.json")]
    assert (
        earliest
        <= datetime.fromisoformat(json.loads(project.work.get_object(key))["until"])
        <= latest
    )
    api.handler = lambda _: ROWS
    project.run_cli("run", "--resume")
    assert read_ids(project) == [1]


@pytest.mark.parametrize(
    ("charset", "encoding", "options"),
    [
        ("Cp1252", "cp1252", ""),
        ("ISO-8859-1", "utf-8", ""),
        ("windows-1251", "cp1252", "encoding = 'windows-1252'"),
    ],
)
def test_stated_charset_decodes_the_response(project, api, charset, encoding, options):
    headers = {"content-type": f"text/plain; charset={charset}"}
    api.handler = lambda _: Response(200, "id,city\n1,Köln\n".encode(encoding), headers)
    configure_feed(project, api.url, options)
    project.run_cli("run")
    assert project.query_column("SELECT city FROM feed") == ["Köln"]


@pytest.mark.parametrize("limit", ["max_empty_pages", "max_pages"])
def test_unbounded_pagination_fails_at_the_limit(project, api, limit):
    api.handler = lambda _: {"data": [], "next": f"c{len(api.requests)}"}
    paging = "records = 'data'\nfetch.paging = { type = 'cursor', next = 'next' }\n"
    configure_feed(project, api.url, f"{paging}fetch.{limit} = 5")
    assert f"`fetch.{limit}`, which is 5" in project.run_cli("run", status=1).stderr


def generate_slow_chunks(chunk):
    while True:
        yield chunk
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("generate_chunks", "limit", "value"),
    [
        (lambda: itertools.repeat(b"1\n" * 50_000), "max_response_mib", "1"),
        (lambda: generate_slow_chunks(b"1\n"), "timeout", "'1s'"),
        (lambda: generate_slow_chunks(b"1\n" * 5_000), "max_response_time", "'1s'"),
    ],
)
def test_unbounded_response_fails_at_the_limit(project, generate_chunks, limit, value):
    with serve_without_length(generate_chunks) as url:
        configure_feed(project, url, f"fetch.{limit} = {value}")
        assert f"`fetch.{limit}`" in project.run_cli("run", status=1).stderr
    assert project.work.list_keys("responses/") == []


def test_text_truncated_inside_a_line_is_fetched_again(project):
    bodies = iter([b"id\n20", b"id\n2000\n"])
    with serve_without_length(lambda: [next(bodies)]) as url:
        configure_feed(project, url, "mode = 'replace'")
        project.run_cli("run")
    assert read_ids(project) == [2000]


def test_text_without_length_or_line_end_loads_only_on_request(project):
    with serve_without_length(lambda: [b"id\n20"]) as url:
        configure_feed(project, url, "fetch.retries = 0")
        assert "`fetch.allow_unterminated = true`" in project.run_cli("run", status=1).stderr
        configure_feed(project, url, "fetch.allow_unterminated = true")
        project.run_cli("run")
    assert read_ids(project) == [20]


def test_gzip_marks_the_end_of_a_response_without_length(project):
    compressed = gzip.compress(b"id\n2000")
    bodies = iter([compressed[:-9], compressed])
    with serve_without_length(lambda: [next(bodies)], b"content-encoding: gzip\r\n") as url:
        configure_feed(project, url)
        project.run_cli("run")
    assert read_ids(project) == [2000]


def test_secret_user_name_is_redacted_in_messages_but_not_in_data(project, api):
    project.env |= {"API_USER": "ann@example.com", "KEY": "dummy/KEY+1"}
    auth = "fetch.auth.basic = { user.secret = 'API_USER', password.secret = 'KEY' }"
    configure_feed(project, api.url, auth)
    api.handler = lambda _: Response(400, b"ann&#64;example.com sent dummy&#x2F;KEY&#43;1")
    project.run_cli("run", status=1)
    assert "**API_USER** sent **KEY**" in project.run_cli("status", status=1).stdout
    emails = ["ann@example.com", "joann@example.com"]
    api.handler = lambda _: [{"email": email} for email in emails]
    project.run_cli("run")
    assert project.query_column("SELECT email FROM feed ORDER BY email") == emails
