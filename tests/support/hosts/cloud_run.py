"""Cloud Run, with Pub/Sub push, Eventarc and Cloud Scheduler."""

import base64
import uuid
from collections.abc import Mapping
from pathlib import Path

from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent

from support.buckets import ObjectMetadata
from support.hosts.base import (
    Host,
    InvocationResult,
    encode_payload,
    format_current_time,
    post_payload,
)
from support.http_server import LOOPBACK, find_free_port
from support.process import Process

_ACKNOWLEDGED_STATUSES = (200, 201, 202, 204)


class CloudRun(Host):
    event_formats = ("pubsub", "binary", "structured")

    def __init__(self, program: Path, directory: Path, env: Mapping[str, str]) -> None:
        port = find_free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        platform_env = {"PORT": str(port), "SNOWCHUTE_BIND": LOOPBACK, "K_SERVICE": program.name}
        self.process = Process([program], {**platform_env, **env}, directory)
        self.process.wait_for_port(port)

    def send_payload(
        self, payload: object, path: str = "/", headers: Mapping[str, str] | None = None
    ) -> InvocationResult:
        response = post_payload(self.url + path, payload, headers or {})
        if response is None:
            return InvocationResult(False)
        return InvocationResult(
            response.status in _ACKNOWLEDGED_STATUSES, response.status, response.body
        )

    def _send_object_event(
        self, bucket: str, key: str, stat: ObjectMetadata, event_format: str
    ) -> InvocationResult:
        metadata = {
            "kind": "storage#object",
            "id": f"{bucket}/{key}/{stat.generation}",
            "bucket": bucket,
            "name": key,
            "generation": stat.generation,
            "metageneration": "1",
            "size": str(stat.size),
            "etag": stat.etag,
            "timeCreated": format_current_time(),
            "updated": format_current_time(),
        }
        if event_format == "pubsub":
            return self.send_payload(_build_push_message(metadata))
        attributes = {
            "id": str(uuid.uuid4()),
            "specversion": "1.0",
            "type": "google.cloud.storage.object.v1.finalized",
            "source": f"//storage.googleapis.com/projects/_/buckets/{bucket}",
            "subject": f"objects/{key}",
            "datacontenttype": "application/json",
        }
        convert = to_binary_event if event_format == "binary" else to_structured_event
        message = convert(CloudEvent(attributes, metadata))
        return self.send_payload(message.body, headers=message.headers)

    def _send_timer_event(self, pipeline: str | None, time: str) -> InvocationResult:
        headers = {
            "Content-Type": "application/octet-stream",
            "X-CloudScheduler": "true",
            "X-CloudScheduler-JobName": pipeline or "timer",
            "X-CloudScheduler-ScheduleTime": time,
        }
        return self.send_payload(b"", f"/timer/{pipeline}" if pipeline else "/timer", headers)


def _build_push_message(metadata: dict[str, str]) -> object:
    message = {
        "attributes": {
            "eventType": "OBJECT_FINALIZE",
            "payloadFormat": "JSON_API_V1",
            "bucketId": metadata["bucket"],
            "objectId": metadata["name"],
            "objectGeneration": metadata["generation"],
            "eventTime": format_current_time(),
        },
        "data": base64.b64encode(encode_payload(metadata)).decode(),
        # Pub/Sub sends these fields in both camel case and snake case.
        **dict.fromkeys(["messageId", "message_id"], str(uuid.uuid4().int >> 76)),
        **dict.fromkeys(["publishTime", "publish_time"], format_current_time()),
    }
    return {"message": message, "subscription": "projects/test/subscriptions/landing"}
