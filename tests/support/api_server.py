"""A fake web API for fetch pipelines, and readers of the responses that they store."""

import json
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from support.certificates import create_self_signed_pem
from support.hosts import Host
from support.http_server import Request, RequestHandler, Response, Server, build_json_response
from support.project import Project


@dataclass
class RecordedRequest(Request):
    time: float


class _TunnelHandler(RequestHandler):
    """Terminates a CONNECT tunnel with `tls_context`, so that no request leaves loopback."""

    server: "FakeApi"

    def do_CONNECT(self) -> None:  # noqa: N802
        self.send_response_only(200 if self.server.tls_context else 403)
        self.end_headers()
        if self.server.tls_context:
            self.request = self.server.tls_context.wrap_socket(self.connection, server_side=True)
            self.setup()
            self.close_connection = False


class FakeApi(Server):
    """Records each request in `requests` and responds with the result of `handler`.

    `handler` returns a `Response`, a JSON value, or None to close the connection.
    """

    def __init__(self) -> None:
        self.requests: list[RecordedRequest] = []
        self.handler: Callable[[Request], object] = lambda _: Response(404)
        self.tls_context: ssl.SSLContext | None = None
        super().__init__(self._record_request)
        self.RequestHandlerClass = _TunnelHandler

    def _record_request(self, request: Request) -> Response | None:
        self.requests.append(RecordedRequest(**vars(request), time=time.monotonic()))
        result = self.handler(request)
        if result is None or isinstance(result, Response):
            return result
        return build_json_response(200, result)

    @property
    def targets(self) -> list[str]:
        return [request.target for request in self.requests]

    def intercept_hosts(self, project: Project, *hosts: str) -> None:
        """Becomes the project's HTTPS proxy, and serves `hosts` with a self-signed certificate."""
        pem_path = project.write_file("tls/identity.pem", create_self_signed_pem(hosts))
        self.tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls_context.load_cert_chain(pem_path)
        project.env |= {"HTTPS_PROXY": self.url, "SSL_CERT_FILE": str(pem_path)}


def format_slot(day_of_month: int) -> str:
    """Returns the slot of `configure_feed`'s schedule on `day_of_month` of March 2024."""
    return f"2024-03-{day_of_month:02}T00:00:00Z"


def configure_feed(project: Project, url: str, options: str = "") -> None:
    """Configures the daily pipeline `feed`, which fetches `url` into the table `feed`."""
    head = f'[pipelines.feed]\nschedule = "0 0 * * *"\ntable = "feed"\nfetch.url = "{url}"\n'
    project.write_config(head + options)


def start_feed(project: Project, url: str, options: str = "", host: str = "cloud-run") -> Host:
    configure_feed(project, url, options)
    return project.start_function(host, "scheduled-fetch")


def read_manifests(project: Project) -> list[dict[str, Any]]:
    return [
        json.loads(project.work.get_object(key)) for key in project.work.list_keys("manifests/")
    ]


def read_bodies(project: Project) -> list[bytes]:
    """Returns the response bodies that the manifests list, in order."""
    responses = (
        response for manifest in read_manifests(project) for response in manifest["responses"]
    )
    return [project.work.get_object(response["key"]) for response in responses]


def read_documents(project: Project) -> list[Any]:
    return [json.loads(body) for body in read_bodies(project)]


def wait_for_fetch_error(host: Host) -> str:
    """Waits for the first `fetch_failed` log event and returns its message."""
    return str(host.wait_for_log("fetch_failed")["message"])


def load_manifests(project: Project) -> None:
    """Sends object-created an event for each manifest, as the work bucket would."""
    loader = project.start_function()
    for key in project.work.list_keys("manifests/"):
        if not loader.send_object_event(project.work, key):
            raise AssertionError(f"{key} was not loaded:\n{loader.process.output}")


def read_all_output(project: Project) -> str:
    """Returns the logs and the paths and contents of all files in .snowchute, except secrets."""
    files = (path for path in (project.path / ".snowchute").rglob("*") if path.is_file())
    contents = [
        f"{path.relative_to(project.path)}\n{path.read_text('latin-1')}"
        for path in files
        if path.parent.name != "secrets"
    ]
    return "\n".join(contents + [host.process.output for host in project.hosts])
