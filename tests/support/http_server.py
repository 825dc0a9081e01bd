"""A small threaded HTTP server on loopback, and a client for it."""

import json
import socket
import ssl
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

LOOPBACK = "127.0.0.1"


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # names in lower case
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case

    def parse_json(self) -> Any:
        return json.loads(self.body)


def build_json_response(status: int, value: object) -> Response:
    return Response(status, json.dumps(value).encode(), {"content-type": "application/json"})


Handler = Callable[[Request], Response | None]


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _handle_request(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self._read_body())
        try:
            response = self.server._handler(request)
        except Exception:
            self.server.tracebacks.append(traceback.format_exc())
            response = Response(500, self.server.tracebacks[-1].encode())
        if response is None:
            self.close_connection = True
            return
        body, headers = response.body, dict(response.headers)
        if headers.get("transfer-encoding") == "chunked":
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        else:
            headers.setdefault("content-length", str(len(body)))
        self.send_response_only(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = _handle_request  # noqa: N815


class Server(ThreadingHTTPServer):
    """Serves `handler` on a free port. A handler that returns None drops the connection."""

    request_queue_size = 1024

    def __init__(self, handler: Handler) -> None:
        super().__init__((LOOPBACK, 0), RequestHandler)
        self._handler = handler
        self.tracebacks: list[str] = []
        self.address = f"{LOOPBACK}:{self.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests kill clients on purpose.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def close(self) -> None:
        """Stops the server. Raises any exception of the handler, which a retry would hide."""
        self.shutdown()
        self.server_close()
        if self.tracebacks:
            raise AssertionError(
                f"the handler of a fake server raised an exception:\n{self.tracebacks[0]}"
            )


def send_request(
    method: str,
    url: str,
    body: bytes = b"",
    headers: Mapping[str, str] | None = None,
    timeout_secs: float = 120,
    tls_context: ssl.SSLContext | None = None,
) -> Response:
    """Sends one request, with no proxy, redirect, retry or decompression."""
    address = urlsplit(url).netloc
    connection = (
        HTTPSConnection(address, timeout=timeout_secs, context=tls_context)
        if tls_context
        else HTTPConnection(address, timeout=timeout_secs)
    )
    try:
        connection.request(method, url.partition(address)[2] or "/", body or None, headers or {})
        response = connection.getresponse()
        return Response(
            response.status, response.read(), {k.lower(): v for k, v in response.getheaders()}
        )
    finally:
        connection.close()


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
