"""A read-only S3 bucket whose objects have a fixed ETag and modification time.

A source's identity includes both, so stored state can only be replayed against such a bucket.
"""

import hashlib
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import unquote
from xml.sax.saxutils import escape

from support.buckets.base import Bucket, ObjectMetadata, to_bytes
from support.http_server import Request, Response, Server
from support.identity import AWS_ENV


class SnapshotBucket(Bucket):
    def __init__(self, name: str) -> None:
        self.name = name
        self.url = f"s3://{name}"
        self._objects: dict[str, tuple[bytes, datetime]] = {}
        self._server = Server(self._handle_request)
        self.env = AWS_ENV | {"AWS_ENDPOINT": self._server.url, "AWS_ALLOW_HTTP": "true"}

    def close(self) -> None:
        self._server.close()

    def put_object_at(self, key: str, data: bytes | str, unix_time: int) -> None:
        self._objects[key] = (to_bytes(data), datetime.fromtimestamp(unix_time, UTC))

    def put_object(self, key: str, data: bytes | str, content_encoding: str | None = None) -> None:
        self.put_object_at(key, data, int(datetime.now(UTC).timestamp()))

    def get_object(self, key: str) -> bytes:
        return self._objects[key][0]

    def stat_object(self, key: str) -> ObjectMetadata:
        return ObjectMetadata(
            len(self.get_object(key)), hashlib.md5(self.get_object(key)).hexdigest()
        )

    def delete_object(self, key: str) -> None:
        del self._objects[key]

    def _handle_request(self, request: Request) -> Response:
        key = unquote(request.path).removeprefix(f"/{self.name}").removeprefix("/")
        if not key:
            entries = "".join(
                map(self._format_entry, self.list_keys(request.query.get("prefix", "")))
            )
            return Response(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
        if key not in self._objects:
            return Response(404)
        data, time = self._objects[key]
        headers = {
            "etag": self.stat_object(key).etag,
            "last-modified": format_datetime(time, usegmt=True),
        }
        if "range" not in request.headers:
            return Response(200, data, headers)
        first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        headers["content-range"] = f"bytes {first}-{last}/{len(data)}"
        return Response(206, data[first : last + 1], headers)

    def _format_entry(self, key: str) -> str:
        stat, time = self.stat_object(key), self._objects[key][1]
        return (
            f"<Contents><Key>{escape(key)}</Key><Size>{stat.size}</Size><ETag>{stat.etag}</ETag>"
            f"<LastModified>{time.isoformat()}</LastModified></Contents>"
        )

    def list_keys(self, prefix: str = "") -> list[str]:
        return sorted(key for key in self._objects if key.startswith(prefix))
