"""Permissions for S3, which moto does not enforce."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from support.http_server import Request, Response, Server, send_request

_ACCESS_DENIED_BODY = b"<Error><Code>AccessDenied</Code></Error>"
_NOT_FORWARDED = {"host", "connection", "content-length", "transfer-encoding"}


class S3PolicyProxy:
    """Forwards a request only if `is_allowed(action, resource)`: BUCKET or BUCKET/KEY."""

    def __init__(self, endpoint: str) -> None:
        self.is_allowed: Callable[[str, str], bool] = lambda _action, _resource: True
        self.ignores_conditions = False
        # Responds with 403 instead of 404, as S3 does if the caller may list only a prefix.
        self.denies_missing_keys = False
        self._endpoint = endpoint
        self._server = Server(self._handle_request)
        self.env = {"AWS_ENDPOINT": self._server.url}

    def close(self) -> None:
        self._server.close()

    def _handle_request(self, request: Request) -> Response:
        if not all(
            self.is_allowed(*permission) for permission in _list_required_permissions(request)
        ):
            return Response(403, _ACCESS_DENIED_BODY)
        dropped = _NOT_FORWARDED | ({"if-none-match"} if self.ignores_conditions else set())
        headers = {name: value for name, value in request.headers.items() if name not in dropped}
        # Without a content type, moto would parse the body as a form.
        headers.setdefault("content-type", "application/octet-stream")
        response = send_request(
            request.method, self._endpoint + request.target, request.body, headers
        )
        if response.status == 404 and self.denies_missing_keys:
            return Response(403, _ACCESS_DENIED_BODY)
        for name in ["connection", "transfer-encoding"]:
            response.headers.pop(name, None)
        return response


def _list_required_permissions(request: Request) -> list[tuple[str, str]]:
    resource = unquote(request.path).strip("/")
    if "delete" in request.query:
        keys = re.findall("<Key>(.*?)</Key>", request.body.decode())
        return [("s3:DeleteObject", f"{resource}/{key}") for key in keys]
    if "/" not in resource:
        return [("s3:ListBucket", resource)]
    if request.method in ("GET", "HEAD"):
        return [("s3:GetObject", resource)]
    if request.method == "DELETE":
        is_upload = "uploadId" in request.query
        return [("s3:AbortMultipartUpload" if is_upload else "s3:DeleteObject", resource)]
    source = request.headers.get("x-amz-copy-source")
    return [("s3:PutObject", resource), *([("s3:GetObject", unquote(source))] if source else [])]
