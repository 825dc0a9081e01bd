"""GCS's XML API, implemented as a proxy to moto. It tests our client, not Google's service."""

import gzip
import json
import re
import threading
import time
from urllib.parse import quote, unquote, urlencode

from support.buckets.s3 import AUTHORIZATION, S3Bucket
from support.http_server import Request, Response, Server, send_request

_NOT_FORWARDED = {"host", "connection", "content-length", "transfer-encoding", "content-encoding"}


class GcsProxy:
    """Buckets are unversioned: only an object's live generation can be read."""

    def __init__(self, moto_url: str) -> None:
        self._moto_url = moto_url
        self._generations: dict[str, int] = {}
        self._gzipped: set[str] = set()
        self._lock = threading.Lock()
        self._server = Server(self._handle_request)
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()

    def _handle_request(self, request: Request) -> Response:
        with self._lock:
            if request.path == "/batch/storage/v1":
                return compress_if_accepted(request, self._delete_batch(request))
            path = unquote(request.path)
            if not path.strip("/").partition("/")[2]:
                return compress_if_accepted(request, self._forward_request(request))
            live_generation = self._generations.get(path, 0)
            if int(request.query.get("generation", live_generation)) != live_generation:
                return _build_error_response(404, "NoSuchKey")
            if (
                int(request.headers.get("x-goog-if-generation-match", live_generation))
                != live_generation
            ):
                return _build_error_response(412, "PreconditionFailed")
            if request.method in ("GET", "HEAD"):
                return self._read_object(request, path)
            if request.method == "DELETE" and "uploadId" not in request.query:
                return self._delete_object(path)
            return self._write_object(request, path)

    def _forward_request(self, request: Request) -> Response:
        headers = {
            name.replace("x-goog-", "x-amz-"): value
            for name, value in request.headers.items()
            if name not in _NOT_FORWARDED
        }
        headers["authorization"] = AUTHORIZATION
        # Without a content type, moto would parse the body as a form.
        headers.setdefault("content-type", "application/octet-stream")
        query = urlencode({k: v for k, v in request.query.items() if k != "generation"})
        url = f"{self._moto_url}{quote(unquote(request.path))}?{query}"
        response = send_request(request.method, url, request.body, headers)
        response.headers = {
            name.replace("x-amz-", "x-goog-"): value
            for name, value in response.headers.items()
            if name not in ("connection", "transfer-encoding")
        }
        return response

    def _read_object(self, request: Request, path: str) -> Response:
        gzipped = path in self._gzipped
        transcode = gzipped and "gzip" not in request.headers.get("accept-encoding", "")
        if transcode:
            request.headers.pop("range", None)
        response = self._forward_request(request)
        if response.status >= 300:
            return response
        headers = response.headers
        stored_size = headers.get("content-range", headers["content-length"]).rpartition("/")[2]
        headers["x-goog-generation"] = str(self._generations[path])
        headers["x-goog-stored-content-length"] = stored_size
        headers["x-goog-stored-content-encoding"] = "gzip" if gzipped else "identity"
        if transcode:
            del headers["content-length"]
            headers["transfer-encoding"] = "chunked"
            response.body = gzip.decompress(response.body)
        elif gzipped:
            headers["content-encoding"] = "gzip"
        return response

    def _write_object(self, request: Request, path: str) -> Response:
        response = self._forward_request(request)
        if response.status >= 300:
            return response
        is_single_put = request.method == "PUT" and "uploadId" not in request.query
        if is_single_put or "uploads" in request.query:
            self._gzipped.discard(path)
            if request.headers.get("content-encoding") == "gzip":
                self._gzipped.add(path)
        if is_single_put or (request.method == "POST" and "uploadId" in request.query):
            self._generations[path] = time.time_ns() // 1000
            response.headers["x-goog-generation"] = str(self._generations[path])
        return response

    def _delete_object(self, path: str) -> Response:
        if self._generations.pop(path, None) is None:
            return _build_error_response(404, "NoSuchKey")
        return self._forward_request(Request("DELETE", quote(path), {}, b""))

    def _delete_batch(self, request: Request) -> Response:
        subrequests = re.findall(
            r"(?is)content-id: <(.*?)>.*?DELETE /storage/v1/b/([^/]+)/o/(\S+)",
            request.body.decode(),
        )
        parts = [
            f"--batch\r\nContent-Type: application/http\r\n"
            f"Content-ID: <response-{content_id}>\r\n\r\n"
            f"HTTP/1.1 {self._delete_object(unquote(f'/{bucket}/{key}')).status} Done\r\n"
            "Content-Length: 0\r\n\r\n\r\n"
            for content_id, bucket, key in subrequests
        ]
        body = "".join(parts) + "--batch--\r\n"
        return Response(200, body.encode(), {"content-type": "multipart/mixed; boundary=batch"})


def compress_if_accepted(request: Request, response: Response) -> Response:
    """Google compresses API responses for a client that sends `Accept-Encoding: gzip`."""
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return response
    headers = {name: value for name, value in response.headers.items() if name != "content-length"}
    body = gzip.compress(response.body)
    return Response(response.status, body, headers | {"content-encoding": "gzip"})


def _build_error_response(status: int, code: str) -> Response:
    return Response(status, f"<Error><Code>{code}</Code></Error>".encode())


class GcsBucket(S3Bucket):
    def __init__(self, endpoint: str, name: str) -> None:
        super().__init__(endpoint, name)
        account = {
            "client_email": "",
            "private_key": "",
            "private_key_id": "",
            "gcs_base_url": endpoint,
            "disable_oauth": True,
        }
        self.url = f"gs://{name}"
        self.env = {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account), "GOOGLE_ALLOW_HTTP": "true"}
