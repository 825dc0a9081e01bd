"""Fetch authentication, and the redaction of secrets."""

import json
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import parse_qsl, quote

import pytest

from support.api_server import (
    format_slot,
    load_manifests,
    read_all_output,
    read_documents,
    start_feed,
    wait_for_fetch_error,
)
from support.http_server import Response, build_json_response
from support.secret_stores import SecretStore

KEY = "s3cr3t/K+ey=="
ROWS = [{"id": 1}]
PATH_KEY = "fetch.auth.placeholders.key.secret = 'KEY'\n"


def format_basic_auth(user, password):
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def write_secret(project, name, value):
    return project.write_file(f".snowchute/secrets/{name}", value)


def assert_secrets_not_written(project, *secrets):
    output = read_all_output(project)
    assert [secret for secret in secrets if secret in output] == []


@pytest.mark.parametrize(
    ("options", "is_authenticated"),
    [
        (
            "fetch.auth.bearer.secret = 'KEY'",
            lambda request, key: request.headers["authorization"] == f"Bearer {key}",
        ),
        (
            "fetch.auth.headers.X-Api-Key.secret = 'KEY'",
            lambda request, key: request.headers["x-api-key"] == key,
        ),
        (
            "fetch.auth.query.api_key.secret = 'KEY'",
            lambda request, key: request.query["api_key"] == key,
        ),
        (
            "fetch.auth.basic = { user = 'ann', password.secret = 'KEY' }",
            lambda request, key: request.headers["authorization"] == format_basic_auth("ann", key),
        ),
        (
            "fetch.auth.basic.user.secret = 'KEY'",
            lambda request, key: request.headers["authorization"] == format_basic_auth(key, ""),
        ),
        (
            PATH_KEY + "fetch.headers.Authorization = 'Token {key}'\nfetch.body.key = '{key}'",
            lambda request, key: (
                request.headers["authorization"] == f"Token {key}"
                and json.loads(request.body) == {"key": key}
            ),
        ),
    ],
)
def test_secret_authenticates_and_can_be_rotated_during_a_run(
    project, api, options, is_authenticated
):
    valid_keys = [KEY]

    def handle_request(request):
        if not is_authenticated(request, valid_keys[-1]):
            return Response(401)
        valid_keys.append(f'r0tated"{request.path}')
        write_secret(project, "KEY", valid_keys[-1])
        return ROWS

    api.handler = handle_request
    write_secret(project, "KEY", KEY)
    fan_out = "\nfetch.for_each.id = [1, 2, 3]\nfetch.concurrency = 1"
    assert start_feed(project, api.url + "/{id}", options + fan_out).send_timer_event(
        "feed", format_slot(1)
    )
    assert read_documents(project) == [ROWS] * 3
    assert_secrets_not_written(project, "s3cr3t", "r0tated")


def test_missing_secret_is_reported(project, api):
    function = start_feed(project, api.url, "fetch.auth.bearer.secret = 'CRM_TOKEN'")
    assert not function.send_timer_event("feed", format_slot(1))
    assert "CRM_TOKEN" in wait_for_fetch_error(function)
    assert api.requests == []


class TokenServer:
    """An access token is valid until the next is issued. A refresh token is single-use."""

    def __init__(self):
        self.forms = []

    def grant_token(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if form.get("refresh_token") not in (None, f"refresh-{len(self.forms)}"):
            return build_json_response(400, {"error": "invalid_grant", "got": form})
        self.forms.append(form)
        number = len(self.forms)
        token_server = {"access_token": f"access-{number}", "refresh_token": f"refresh-{number}"}
        return token_server | {"expires_in": "3600"}

    def handle_api_request(self, request):
        is_current = request.headers["authorization"] == f"Bearer access-{len(self.forms)}"
        return ROWS if is_current else Response(401)


@pytest.fixture
def token_server(project, api, other_api):
    server = TokenServer()
    api.handler, other_api.handler = server.handle_api_request, server.grant_token
    project.env["CLIENT_SECRET"] = KEY
    return server


def build_oauth2_options(server, extra_options):
    return f"""
        fetch.for_each.id = {{ from = 1, to = 5 }}
        [pipelines.feed.fetch.auth.oauth2]
        token_url = "{server.url}/token"
        client_id = "app"
        client_secret.secret = "CLIENT_SECRET"
        {extra_options}
    """


def test_client_credentials_get_one_token_and_another_when_it_is_revoked(
    project, api, other_api, token_server
):
    function = start_feed(
        project, api.url + "/{id}", build_oauth2_options(other_api, "params.scope = 'read all'")
    )
    assert function.send_timer_event("feed", format_slot(1))
    assert function.send_timer_event("feed", format_slot(2))
    form = {"grant_type": "client_credentials", "client_id": "app", "client_secret": KEY}
    assert token_server.forms == [form | {"scope": "read all"}]
    token_server.forms.append({})
    assert function.send_timer_event("feed", format_slot(3))
    assert (len(other_api.requests), len(read_documents(project))) == (2, 15)
    assert_secrets_not_written(project, "s3cr3t", "access-1", "access-3")


def test_cold_start_reuses_the_access_token_until_it_is_revoked(
    project, api, other_api, token_server
):
    secret_path = write_secret(project, "REFRESH", "refresh-0")
    options = build_oauth2_options(
        other_api, "refresh_token.secret = 'REFRESH'\nclient_auth = 'basic'"
    )
    for number in (1, 2):
        assert start_feed(project, api.url + "/{id}", options).send_timer_event(
            "feed", format_slot(number)
        )
        assert secret_path.read_text() == "refresh-1"
    api.handler = lambda request: (
        token_server.handle_api_request(request) if len(token_server.forms) > 1 else Response(401)
    )
    assert start_feed(project, api.url + "/{id}", options).send_timer_event("feed", format_slot(3))
    assert secret_path.read_text() == "refresh-2"
    assert token_server.forms[1] == {"grant_type": "refresh_token", "refresh_token": "refresh-1"}
    assert other_api.requests[0].headers["authorization"] == format_basic_auth(
        "app", quote(KEY, safe="")
    )
    assert_secrets_not_written(
        project, "refresh-0", "refresh-1", "refresh-2", "access-1", "access-2"
    )


def test_concurrent_processes_refresh_once(project, api, other_api, token_server):
    write_secret(project, "REFRESH", "refresh-0")
    other_api.handler = lambda request: time.sleep(0.3) or token_server.grant_token(request)
    options = build_oauth2_options(other_api, "refresh_token.secret = 'REFRESH'")
    functions = [start_feed(project, api.url + "/{id}", options) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        assert all(
            pool.map(lambda function: function.send_timer_event("feed", format_slot(1)), functions)
        )
    assert len(other_api.requests) == 1


def test_secret_store_that_rejects_writes_loses_no_refresh_token(
    project, api, other_api, token_server
):
    other_api.handler = lambda request: token_server.grant_token(request) | {"expires_in": 0.001}
    options = build_oauth2_options(other_api, "refresh_token.secret = 'REFRESH'")
    with closing(SecretStore("aws")) as read_only_store:
        read_only_store.set_secret("REFRESH", "refresh-0")
        read_only_store.set_secret("CLIENT_SECRET", KEY)
        project.env |= read_only_store.env
        api.handler = lambda _: ROWS
        for number in (1, 2):
            function = start_feed(project, api.url + "/{id}", options)
            assert function.send_timer_event("feed", format_slot(number))
            function.wait_for_log("fetch_secret_not_saved")
    assert len(token_server.forms) == len(other_api.requests) >= 2


def test_replaced_refresh_token_is_used_immediately(project, api, other_api, token_server):
    other_api.handler = lambda _: {"access_token": f"access-{len(other_api.requests)}"}
    api.handler = lambda _: ROWS
    options = build_oauth2_options(other_api, "refresh_token.secret = 'REFRESH'")
    for number in (1, 2):
        write_secret(project, "REFRESH", f"account-{number}")
        assert start_feed(project, api.url + "/{id}", options).send_timer_event(
            "feed", format_slot(number)
        )
        assert api.requests[-1].headers["authorization"] == f"Bearer access-{number}"


def test_rejected_grant_reports_the_reason_without_secrets(project, api, other_api, token_server):
    write_secret(project, "REFRESH", "spent-token")
    options = build_oauth2_options(other_api, "refresh_token.secret = 'REFRESH'")
    function = start_feed(project, api.url + "/{id}", options)
    assert not function.send_timer_event("feed", format_slot(1))
    assert "invalid_grant" in wait_for_fetch_error(function)
    assert_secrets_not_written(project, "s3cr3t", "spent-token")


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/rates", "fetch.auth.query.api_key.secret = 'KEY'"),
        ("/v6/{key}/rates", PATH_KEY),
        ("/rates?api_key=SECRET", ""),
    ],
)
@pytest.mark.parametrize("drops_connection", [False, True])
def test_key_in_the_url_of_a_failed_request_is_written_nowhere(
    project, api, path, options, drops_connection
):
    api.handler = lambda request: (
        None if drops_connection else Response(400, f"bad: {request.target}".encode())
    )
    project.env["KEY"] = "SECRET"
    function = start_feed(project, api.url + path, options + "\nfetch.retries = 0")
    assert not function.send_timer_event("feed", format_slot(1))
    assert ("cannot reach" if drops_connection else "400 Bad Request") in wait_for_fetch_error(
        function
    )
    assert "SECRET" in api.targets[0]
    assert_secrets_not_written(project, "SECRET")


def test_echoed_secret_is_redacted_in_checkpoints_and_the_table(project, api):
    def handle_request(request):
        assert request.query["api_key"] == request.query.get("echo", KEY) == KEY
        if len(api.requests) == 2:
            return Response(500, json.dumps(request.query).replace("/", r"\/").encode())
        link = None if "echo" in request.query else f"{request.target}&echo={quote(KEY)}"
        return {"key": KEY, "next": link, "data": [{"id": len(api.requests)}]}

    api.handler = handle_request
    project.env["KEY"] = KEY
    options = """
        records = "data"
        fetch.auth.query.api_key.secret = "KEY"
        fetch.paging = { type = "next_url", next = "next" }
        fetch.retries = 0
    """
    function = start_feed(project, api.url, options)
    assert not function.send_timer_event("feed", format_slot(1))
    assert_secrets_not_written(project, "s3cr3t")
    assert function.send_timer_event("feed", format_slot(1))
    load_manifests(project)
    rows = project.query_rows('SELECT id, "key" FROM feed ORDER BY id')
    assert rows == [{"id": 1, "key": "**KEY**"}, {"id": 3, "key": "**KEY**"}]
    assert_secrets_not_written(project, "s3cr3t")
