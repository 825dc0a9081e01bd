"""Serves a fake high-latency S3 with low CPU usage. It does not verify signatures.

usage: PORT=N python -m benches.s3 DIRECTORY LATENCY_MS MB_PER_SECOND

Each subdirectory of DIRECTORY is a bucket. LATENCY_MS applies to each request, and MB_PER_SECOND to
each connection.
"""

import os
import re
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from html import escape, unescape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from benches.service import LOOPBACK

CHUNK_BYTES = 512 << 10


def _format_etag(stat: os.stat_result) -> str:
    return f'"{stat.st_ino:x}-{stat.st_mtime_ns:x}"'


def _format_xml(root: str, inner_xml: str = "", **fields: object) -> str:
    tags = "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in fields.items())
    return f"<{root}>{tags}{inner_xml}</{root}>"


class S3Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self, port: int, directory: Path, latency_secs: float, bytes_per_second: float
    ) -> None:
        super().__init__((LOOPBACK, port), S3Handler)
        self.directory, self.latency_secs, self.bytes_per_second = (
            directory,
            latency_secs,
            bytes_per_second,
        )
        self.upload_directory = directory / ".uploads"
        self.upload_directory.mkdir(exist_ok=True)
        self._part_lengths: dict[tuple[Path, int], int] = {}
        self._part_added = threading.Condition()

    def wait_for_part_offset(self, upload_path: Path, part_number: int, length: int) -> int:
        """Returns the offset of a part, blocking until the lengths of all previous parts are known.

        Parts are written at their final offsets because S3 does not copy them to complete an
        upload.
        """
        previous_parts = [(upload_path, n) for n in range(1, part_number)]
        with self._part_added:
            self._part_lengths[upload_path, part_number] = length
            self._part_added.notify_all()
            self._part_added.wait_for(
                lambda: all(part in self._part_lengths for part in previous_parts)
            )
            return sum(self._part_lengths[part] for part in previous_parts)


class S3Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: S3Server

    def _dispatch_request(self) -> None:
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.object_path = self.server.directory / unquote(url.path).lstrip("/")
        self.length = int(self.headers.get("content-length", 0))
        time.sleep(self.server.latency_secs)
        try:
            getattr(self, f"_handle_{self.command.lower()}")()
        except FileNotFoundError:
            self._send_response(404)
        except ConnectionError:
            self.close_connection = True

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = _dispatch_request  # noqa: N815

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _send_response(self, status: int, body: str = "", **headers: object) -> None:
        self.send_response_only(status)
        for name, value in ({"content_length": len(body.encode())} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def _iter_throttled_chunks(self, length: int) -> Iterator[tuple[int, int]]:
        """Yields the offset and size of each chunk, delayed to match `bytes_per_second`."""
        start = time.perf_counter()
        for offset in range(0, length, CHUNK_BYTES):
            size = min(CHUNK_BYTES, length - offset)
            due_time = start + (offset + size) / self.server.bytes_per_second
            time.sleep(max(0, due_time - time.perf_counter()))
            yield offset, size

    def _handle_get(self) -> None:
        if "list-type" in self.query:
            return self._list_objects()
        with self.object_path.open("rb") as file:
            stat = os.fstat(file.fileno())
            if self.headers.get("if-match") not in (None, _format_etag(stat)):
                return self._send_response(412)
            headers = {
                "etag": _format_etag(stat),
                "last_modified": self.date_time_string(stat.st_mtime),
            }
            status, start, end = 200, 0, stat.st_size
            if byte_range := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("range", "")):
                status, start, end = (
                    206,
                    int(byte_range[1]),
                    min(end, int(byte_range[2] or end) + 1),
                )
                headers["content_range"] = f"bytes {start}-{end - 1}/{stat.st_size}"
            self._send_response(status, "", content_length=end - start, **headers)
            if self.command == "GET":
                for offset, size in self._iter_throttled_chunks(end - start):
                    self.connection.sendfile(file, start + offset, size)

    _handle_head = _handle_get

    def _list_objects(self) -> None:
        prefix, contents = self.query.get("prefix", ""), []
        for path in sorted((self.object_path / prefix.rpartition("/")[0]).rglob("*")):
            if (key := str(path.relative_to(self.object_path))).startswith(
                prefix
            ) and path.is_file():
                stat = path.stat()
                modified_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(stat.st_mtime))
                contents.append(
                    _format_xml(
                        "Contents",
                        Key=key,
                        Size=stat.st_size,
                        LastModified=modified_at,
                        ETag=_format_etag(stat),
                    )
                )
        self._send_response(200, _format_xml("ListBucketResult", "".join(contents)))

    def _handle_put(self) -> None:
        if "x-amz-copy-source" in self.headers:
            return self._send_response(501)
        is_part = "uploadId" in self.query
        upload_path, start = (
            self.server.upload_directory / self.query.get("uploadId", uuid.uuid4().hex),
            0,
        )
        if is_part:
            start = self.server.wait_for_part_offset(
                upload_path, int(self.query["partNumber"]), self.length
            )
        buffer = memoryview(bytearray(min(CHUNK_BYTES, self.length)))
        with upload_path.open("r+b" if is_part else "wb") as file:
            file.seek(start)
            for _, size in self._iter_throttled_chunks(self.length):
                if self.rfile.readinto(buffer[:size]) < size:
                    raise ConnectionError
                file.write(buffer[:size])
        if is_part:
            self._send_response(200, etag=_format_etag(upload_path.stat()))
        elif self.headers.get("if-none-match") == "*" and self.object_path.exists():
            upload_path.unlink()
            self._send_response(412)
        else:
            self._send_response(200, etag=self._publish_upload(upload_path))

    def _handle_post(self) -> None:
        body = self.rfile.read(self.length).decode()
        if "uploads" in self.query:
            (self.server.upload_directory / (upload_id := uuid.uuid4().hex)).touch()
            self._send_response(
                200, _format_xml("InitiateMultipartUploadResult", UploadId=upload_id)
            )
        elif "delete" in self.query:
            keys = [unescape(key) for key in re.findall("<Key>(.*?)</Key>", body)]
            for key in keys:
                (self.object_path / key).unlink(missing_ok=True)
            self._send_response(
                200,
                _format_xml(
                    "DeleteResult", "".join(_format_xml("Deleted", Key=key) for key in keys)
                ),
            )
        else:
            etag = self._publish_upload(self.server.upload_directory / self.query["uploadId"])
            self._send_response(200, _format_xml("CompleteMultipartUploadResult", ETag=etag))

    def _publish_upload(self, upload_path: Path) -> str:
        os.utime(upload_path)
        self.object_path.parent.mkdir(parents=True, exist_ok=True)
        return _format_etag(upload_path.replace(self.object_path).stat())

    def _handle_delete(self) -> None:
        if "uploadId" in self.query:
            (self.server.upload_directory / self.query["uploadId"]).unlink()
        else:
            self.object_path.unlink(missing_ok=True)
        self._send_response(204)


if __name__ == "__main__":
    directory, latency_ms, mb_per_second = sys.argv[1:]
    port = int(os.environ["PORT"])
    S3Server(
        port, Path(directory), float(latency_ms) / 1e3, float(mb_per_second) * 1e6
    ).serve_forever()
