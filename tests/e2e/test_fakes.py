"""The fake buckets and function hosts behave as the other tests assume."""

import gzip
import sys
from contextlib import closing

import pytest

from support.hosts import HOSTS
from support.http_server import send_request
from support.process import wait_until


@pytest.mark.parametrize(
    "kind", ["local", "s3", "gcs", pytest.param("azure", marks=pytest.mark.extra)]
)
def test_buckets_preserve_keys_with_special_characters(project, kind):
    project.use_buckets(kind)
    bucket, key = project.landing, "d=1/a b+c%20#é.csv"
    bucket.put_object(key, "text")
    bucket.put_object("other", b"")
    assert (bucket.list_keys("d=1/a "), bucket.get_object(key), bucket.stat_object(key).size) == (
        [key],
        b"text",
        4,
    )
    bucket.delete_object(key)
    assert bucket.list_keys() == ["other"]
    with pytest.raises(FileNotFoundError):
        bucket.get_object(key)


def test_gcs_has_generations_and_transcodes(clouds):
    bucket = clouds.create_bucket("gcs")
    url = f"{bucket.endpoint}/{bucket.name}/a"
    bucket.put_object("a", "old")
    old = bucket.stat_object("a").generation
    bucket.put_object("a", gzip.compress(b"text"), content_encoding="gzip")
    assert send_request("GET", f"{url}?generation={old}").status == 404
    assert send_request("PUT", url, b"x", {"x-goog-if-generation-match": "0"}).status == 412
    transcoded = send_request("GET", url, headers={"range": "bytes=0-1"})
    assert (transcoded.status, transcoded.body, transcoded.headers.get("content-length")) == (
        200,
        b"text",
        None,
    )
    stored = send_request("GET", url, headers={"range": "bytes=0-1", "accept-encoding": "gzip"})
    assert (stored.status, stored.body) == (206, b"\x1f\x8b")


ECHO_FUNCTION = """
import http.client, http.server, json, os

def log_body(body):
    print(json.dumps({"message": body.decode()}), flush=True)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        log_body(self.path.encode() + self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")

while api := os.environ.get("AWS_LAMBDA_RUNTIME_API"):
    runtime, base = http.client.HTTPConnection(api), "/2018-06-01/runtime/invocation"
    runtime.request("GET", f"{base}/next")
    event = runtime.getresponse()
    log_body(event.read())
    request_id = event.headers["lambda-runtime-aws-request-id"]
    runtime.request("POST", f"{base}/{request_id}/response", "{}")
    runtime.getresponse().read()
port = os.environ.get("PORT") or os.environ["FUNCTIONS_CUSTOMHANDLER_PORT"]
http.server.HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
"""


@pytest.mark.parametrize(
    "kind",
    ["cloud-run", "azure", "lambda", pytest.param("lambda-emulator", marks=pytest.mark.extra)],
)
def test_hosts_deliver_events_and_timers(project, kind):
    program = project.write_file("echo", f"#!{sys.executable}{ECHO_FUNCTION}")
    program.chmod(0o755)
    with closing(HOSTS[kind](program, project.path, project.env)) as host:
        assert all(
            host.send_object_event(project.landing, "é b.csv", style)
            for style in host.event_formats
        )
        assert host.send_timer_event("rates", "2024-01-01T00:00:00Z")
        host.wait_for_log("rates")
        wait_until(lambda: len(host.logs) == len(host.event_formats) + 1, "a line for each event")
    assert not host.send_object_event(project.landing, "a.csv")
