"""The object operations that the REST APIs of S3, GCS and Azure have in common."""

from abc import abstractmethod
from urllib.parse import quote

from support.buckets.base import Bucket, ObjectMetadata, to_bytes
from support.http_server import Response


class RestBucket(Bucket):
    @abstractmethod
    def _send_request(
        self, method: str, target: str, body: bytes, headers: dict[str, str]
    ) -> Response:
        """Sends a request for `target`, which follows the bucket's name in the URL."""

    def _send_checked_request(
        self, method: str, target: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Response:
        response = self._send_request(method, target, body, headers or {})
        if response.status == 404:
            raise FileNotFoundError(f"{self.url}{target}")
        if response.status >= 300:
            raise OSError(f"{method} {self.url}{target}: {response.status} {response.body!r}")
        return response

    def put_object(self, key: str, data: bytes | str, content_encoding: str | None = None) -> None:
        headers = {"content-type": "application/octet-stream"}
        if content_encoding:
            headers["content-encoding"] = content_encoding
        self._send_checked_request("PUT", f"/{quote(key)}", to_bytes(data), headers)

    def get_object(self, key: str) -> bytes:
        return self._send_checked_request(
            "GET", f"/{quote(key)}", headers={"accept-encoding": "gzip"}
        ).body

    def stat_object(self, key: str) -> ObjectMetadata:
        headers = self._send_checked_request(
            "HEAD", f"/{quote(key)}", headers={"accept-encoding": "gzip"}
        ).headers
        generation = headers.get("x-goog-generation", "1")
        return ObjectMetadata(
            int(headers["content-length"]), headers["etag"].strip('"'), generation
        )

    def delete_object(self, key: str) -> None:
        self._send_checked_request("DELETE", f"/{quote(key)}")
