"""The interface of every function host."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any, ClassVar

from support.buckets import Bucket, ObjectMetadata
from support.http_server import Response, send_request
from support.process import Process, wait_until


@dataclass
class InvocationResult:
    acknowledged: bool  # whether the platform would consider the event processed
    status: int | None = None  # None if the function did not respond
    body: bytes = b""

    def parse_json(self) -> Any:
        return json.loads(self.body)


class Host(ABC):
    """A running function, whose `process` can be sent SIGKILL or SIGTERM."""

    event_formats: ClassVar[
        tuple[str, ...]
    ]  # the encodings of a storage event; the first is the default
    process: Process

    @abstractmethod
    def __init__(self, program: Path, directory: Path, env: Mapping[str, str]) -> None: ...

    @abstractmethod
    def send_payload(self, payload: object) -> InvocationResult:
        """Invokes the function with `payload`, which is encoded as JSON unless it is bytes."""

    @abstractmethod
    def _send_object_event(
        self, bucket: str, key: str, stat: ObjectMetadata, event_format: str
    ) -> InvocationResult: ...

    @abstractmethod
    def _send_timer_event(self, pipeline: str | None, time: str) -> InvocationResult: ...

    def send_object_event(
        self, bucket: Bucket | str, key: str, event_format: str | None = None
    ) -> bool:
        """Sends an object-created event for `key`, and returns whether it was acknowledged."""
        if event_format not in (None, *self.event_formats):
            raise ValueError(f"{event_format!r} is not one of {self.event_formats}")
        name, stat = describe_object(bucket, key)
        return self._send_object_event(
            name, key, stat, event_format or self.event_formats[0]
        ).acknowledged

    def send_timer_event(self, pipeline: str | None = None, time: str | None = None) -> bool:
        """Fires the timer of `pipeline`, or the sweep timer, for an RFC 3339 `time` or now."""
        return self._send_timer_event(pipeline, time or format_current_time()).acknowledged

    @property
    def logs(self) -> list[dict[str, Any]]:
        """The log entries so far. Raises an error if a line is not JSON."""
        return [json.loads(line) for line in list(self.process.stdout)]

    def wait_for_log(self, text: str) -> dict[str, Any]:
        """Returns the first log entry that contains `text`, which may follow the response."""
        return wait_until(
            lambda: next(
                (entry for entry in self.logs if text in json.dumps(entry, ensure_ascii=False)),
                None,
            ),
            f"a log line with {text!r}",
            timeout_secs=10,
        )

    def close(self) -> None:
        self.process.kill_group()


def describe_object(bucket: Bucket | str, key: str) -> tuple[str, ObjectMetadata]:
    """Returns the bucket name and metadata, with defaults if the object does not exist."""
    if isinstance(bucket, str):
        return bucket, ObjectMetadata()
    with suppress(FileNotFoundError):
        return bucket.name, bucket.stat_object(key)
    return bucket.name, ObjectMetadata()


def format_current_time() -> str:
    return f"{datetime.now(UTC):%FT%TZ}"


def encode_payload(payload: object) -> bytes:
    return payload if isinstance(payload, bytes) else json.dumps(payload).encode()


def post_payload(url: str, payload: object, headers: Mapping[str, str]) -> Response | None:
    """Returns None if the function is not running, or exits before it responds."""
    lowered = {name.lower(): value for name, value in headers.items()}
    try:
        return send_request(
            "POST", url, encode_payload(payload), {"content-type": "application/json"} | lowered
        )
    except (ConnectionError, HTTPException):
        return None
