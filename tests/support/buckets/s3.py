"""S3, served by moto."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlencode
from xml.etree import ElementTree

from support.buckets.rest import RestBucket
from support.http_server import LOOPBACK, Request, Response, Server, find_free_port, send_request
from support.identity import AWS_ENV
from support.process import ROOT, Process

# moto picks the service from this header, and checks no signature.
AUTHORIZATION = (
    "AWS4-HMAC-SHA256 Credential=FAKEACCESSKEY/20240101/us-east-1/s3/aws4_request, "
    "SignedHeaders=host, Signature=0"
)


class Moto:
    def __init__(self) -> None:
        port = find_free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        command = [sys.executable, "-m", "support.buckets.moto_main", str(port)]
        env = AWS_ENV | {"AWS_EC2_METADATA_DISABLED": "true"}
        self._process = Process(command, env, ROOT / "tests")
        self._process.wait_for_port(port)

    def close(self) -> None:
        self._process.kill_group()


class S3Bucket(RestBucket):
    def __init__(self, endpoint: str, name: str) -> None:
        self.endpoint = endpoint
        self.name = name
        self.url = f"s3://{name}"
        self.env = AWS_ENV | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true"}
        self._send_checked_request("PUT", "")

    def _send_request(
        self, method: str, target: str, body: bytes, headers: dict[str, str]
    ) -> Response:
        url = f"{self.endpoint}/{self.name}{target}"
        return send_request(method, url, body, headers | {"authorization": AUTHORIZATION})

    def list_keys(self, prefix: str = "") -> list[str]:
        keys = []
        query = {"list-type": "2", "prefix": prefix}
        while True:
            page = ElementTree.fromstring(
                self._send_checked_request("GET", f"?{urlencode(query)}").body
            )
            keys += [key.text or "" for key in page.iterfind("{*}Contents/{*}Key")]
            if not (token := page.findtext("{*}NextContinuationToken")):
                return keys
            query["continuation-token"] = token


@contextmanager
def intercept_s3_requests(
    env: dict[str, str], interceptor: Callable[[Request], Response | None]
) -> Iterator[None]:
    """Routes the S3 requests of processes started with `env` through `interceptor`.

    A request is forwarded to the bucket if `interceptor` returns None.
    """
    endpoint = env["AWS_ENDPOINT"]

    def forward_request(request: Request) -> Response:
        arguments = (request.method, endpoint + request.target, request.body, request.headers)
        return interceptor(request) or send_request(*arguments)

    with closing(Server(forward_request)) as server:
        env["AWS_ENDPOINT"] = server.url
        yield
