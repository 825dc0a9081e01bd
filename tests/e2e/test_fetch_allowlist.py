"""The hosts that a fetch may reach through redirects, next links and share links."""

import pytest

from support.api_server import (
    format_slot,
    read_bodies,
    read_documents,
    start_feed,
    wait_for_fetch_error,
)
from support.http_server import Response

KEY = "s3cr3t/K+ey=="
ROWS = [{"id": 1}]
PATH_KEY = "fetch.auth.placeholders.key.secret = 'KEY'\n"


AUTHENTICATED_OPTIONS = """
    fetch.auth.bearer.secret = "KEY"
    fetch.auth.query.api_key.secret = "KEY"
    fetch.headers.x-account = "acme"
    fetch.paging.type = "link_header"
"""


def build_redirect(url):
    return Response(302, b"", {"location": url})


def build_next_link_response(url):
    return Response(200, b"[]", {"link": f'<{url}>; rel="next"'})


@pytest.mark.parametrize(
    ("build_response", "kind"),
    [(build_redirect, "redirect"), (build_next_link_response, "next link")],
)
def test_other_host_is_rejected_and_named(project, api, other_api, build_response, kind):
    api.handler = lambda request: build_response(other_api.url + request.target)
    project.env["KEY"] = KEY
    function = start_feed(project, api.url, AUTHENTICATED_OPTIONS)
    assert not function.send_timer_event("feed", format_slot(1))
    assert f"the {kind} to {other_api.address} is not allowed" in wait_for_fetch_error(function)
    assert other_api.requests == []


@pytest.mark.parametrize("build_response", [build_redirect, build_next_link_response])
def test_allowed_host_gets_no_credentials(project, api, other_api, build_response):
    api.handler = lambda request: build_response(f"{other_api.url}{request.target}&sig=a%2Cb")
    other_api.handler = lambda _: ROWS
    project.env["KEY"] = KEY
    allowed = f"fetch.allow_hosts = ['{other_api.address}']"
    assert start_feed(project, api.url, AUTHENTICATED_OPTIONS + allowed).send_timer_event(
        "feed", format_slot(1)
    )
    [recorded_request] = other_api.requests
    assert recorded_request.target == "/?sig=a%2Cb"
    assert not {"authorization", "x-account", "referer"} & set(recorded_request.headers)
    assert read_documents(project) == [ROWS]


def test_body_with_a_secret_follows_no_redirect_to_another_host(project, api, other_api):
    api.handler = lambda _: Response(307, b"", {"location": other_api.url})
    project.env["KEY"] = KEY
    options = f"{PATH_KEY}fetch.body.key = '{{key}}'\nfetch.allow_hosts = ['{other_api.address}']"
    function = start_feed(project, api.url, options)
    assert not function.send_timer_event("feed", format_slot(1))
    assert "contains a secret" in wait_for_fetch_error(function)
    assert other_api.requests == []


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("https://notcdn.test/a", "the redirect to notcdn.test is not allowed"),
        ("http://eu.cdn.test/a", "not encrypted"),
        ("ftp://eu.cdn.test/a", "not an HTTP or HTTPS URL"),
        ("/again", "more than 10 redirects"),
    ],
)
def test_redirect_cannot_bypass_the_allowlist(project, api, target, message):
    api.intercept_hosts(project, "api.test")
    api.handler = lambda _: build_redirect(target)
    function = start_feed(project, "https://api.test", "fetch.allow_hosts = ['*.cdn.test']")
    assert not function.send_timer_event("feed", format_slot(1))
    assert message in wait_for_fetch_error(function)
    assert {recorded_request.headers["host"] for recorded_request in api.requests} == {"api.test"}


DRIVE = "drive.usercontent.google.com/download?id=1AbC&export=download&confirm=t"
SHEETS = "doc-0k-aa-sheets.googleusercontent.com"


@pytest.mark.parametrize(
    ("link", "download_url", "download_host"),
    [
        (
            "github.com/acme/data/blob/main/a%20b/c.csv?plain=1#L2",
            "github.com/acme/data/raw/main/a%20b/c.csv",
            "media.githubusercontent.com",
        ),
        (
            "github.com/acme/data/releases/download/v1/c.csv",
            "github.com/acme/data/releases/download/v1/c.csv",
            "release-assets.githubusercontent.com",
        ),
        ("drive.google.com/file/d/1AbC/view?usp=sharing", DRIVE, None),
        ("drive.google.com/open?id=1AbC&resourcekey=0-k", DRIVE + "&resourcekey=0-k", None),
        (
            "docs.google.com/spreadsheets/u/1/d/1AbC/edit?usp=sharing#gid=42",
            "docs.google.com/spreadsheets/d/1AbC/export?format=csv&gid=42",
            SHEETS,
        ),
        (
            "docs.google.com/spreadsheets/d/e/2PACX/pubhtml?gid=7",
            "docs.google.com/spreadsheets/d/e/2PACX/pub?output=csv&gid=7",
            SHEETS,
        ),
        (
            "www.dropbox.com/scl/fi/abc/c.csv?rlkey=xyz&dl=0",
            "www.dropbox.com/scl/fi/abc/c.csv?rlkey=xyz&dl=1",
            "uc12d6.dl.dropboxusercontent.com",
        ),
    ],
)
def test_share_link_is_resolved_to_its_download_url(
    project, api, link, download_url, download_host
):
    def handle_request(request):
        requested_url = request.headers["host"] + request.target
        if requested_url == download_url and download_host:
            return build_redirect(f"https://{download_host}/file")
        is_file = requested_url in (download_url, f"{download_host}/file")
        return Response(200, b"id\n1\n" if is_file else b"<html>a preview</html>")

    api.handler = handle_request
    api.intercept_hosts(project, download_url.split("/")[0], download_host or "unused.test")
    assert start_feed(project, f"https://{link}").send_timer_event("feed", format_slot(1))
    assert read_bodies(project) == [b"id\n1\n"]


def test_private_github_file_is_requested_from_the_raw_host_with_the_token(project, api):
    api.handler = lambda _: ROWS
    api.intercept_hosts(project, "raw.githubusercontent.com")
    project.env["KEY"] = KEY
    url = "https://github.com/acme/data/blob/main/c.json"
    assert start_feed(project, url, "fetch.auth.bearer.secret = 'KEY'").send_timer_event(
        "feed", format_slot(1)
    )
    [recorded_request] = api.requests
    assert (recorded_request.target, recorded_request.headers["authorization"]) == (
        "/acme/data/main/c.json",
        f"Bearer {KEY}",
    )


def test_private_sheet_error_explains_how_to_share_it(project, api):
    api.handler = lambda _: build_redirect("https://accounts.google.com/ServiceLogin")
    api.intercept_hosts(project, "docs.google.com")
    function = start_feed(project, "https://docs.google.com/spreadsheets/d/1AbC/edit")
    assert not function.send_timer_event("feed", format_slot(1))
    assert "anyone who has the link" in wait_for_fetch_error(function)
