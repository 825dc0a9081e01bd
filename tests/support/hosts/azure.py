"""A fake Azure Functions host for custom handlers."""

import base64
import json
import uuid
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

from support.buckets import ObjectMetadata
from support.buckets.azure import ACCOUNT
from support.hosts.base import Host, InvocationResult, format_current_time, post_payload
from support.http_server import LOOPBACK, find_free_port
from support.process import Process


class AzureFunctions(Host):
    event_formats = ("queue", "queue-base64", "event-grid")

    def __init__(self, program: Path, directory: Path, env: Mapping[str, str]) -> None:
        port = find_free_port()
        self.url = f"http://{LOOPBACK}:{port}"
        self.process = Process(
            [program], {"FUNCTIONS_CUSTOMHANDLER_PORT": str(port), **env}, directory
        )
        self.process.wait_for_port(port)

    def send_payload(self, payload: object, path: str = "/events") -> InvocationResult:
        headers = {"X-Azure-Functions-InvocationId": str(uuid.uuid4())}
        response = post_payload(self.url + path, payload, headers)
        if response is None:
            return InvocationResult(False)
        # The host also fails an invocation whose response is not a JSON object.
        is_acknowledged = 200 <= response.status < 300 and response.body.lstrip().startswith(b"{")
        return InvocationResult(is_acknowledged, response.status, response.body)

    def invoke_function(
        self, function: str, data: dict[str, object], /, **metadata: object
    ) -> InvocationResult:
        """Wraps `data`, which is keyed by binding, as the host does."""
        system = {
            "MethodName": function,
            "UtcNow": format_current_time(),
            "RandGuid": str(uuid.uuid4()),
        }
        return self.send_payload(
            {"Data": data, "Metadata": metadata | {"sys": system}}, f"/{function}"
        )

    def send_queue_message(self, text: str) -> InvocationResult:
        """Sends `text` as a queue message. The host JSON-encodes its strings twice."""
        message_id = json.dumps(str(uuid.uuid4()))
        return self.invoke_function(
            "events", {"message": json.dumps(text)}, DequeueCount="1", Id=message_id
        )

    def _send_object_event(
        self, bucket: str, key: str, stat: ObjectMetadata, event_format: str
    ) -> InvocationResult:
        data = {
            "api": "PutBlob",
            "blobType": "BlockBlob",
            "contentLength": stat.size,
            "eTag": stat.etag,
            "url": f"https://{ACCOUNT}.blob.core.windows.net/{bucket}/{key}",
            "sequencer": f"{int(stat.generation):032x}",
        }
        event = {
            "id": str(uuid.uuid4()),
            "topic": "/subscriptions/0/resourceGroups/test/providers/Microsoft.Storage"
            f"/storageAccounts/{ACCOUNT}",
            "subject": f"/blobServices/default/containers/{bucket}/blobs/{key}",
            "eventType": "Microsoft.Storage.BlobCreated",
            "eventTime": format_current_time(),
            "data": data,
            "dataVersion": "",
            "metadataVersion": "1",
        }
        if event_format == "event-grid":
            return self.invoke_function("events", {"message": event}, data=data)
        text = json.dumps(event)
        return self.send_queue_message(
            text if event_format == "queue" else base64.b64encode(text.encode()).decode()
        )

    def _send_timer_event(self, pipeline: str | None, time: str) -> InvocationResult:
        # `Next` is the occurrence that is firing.
        last = (datetime.fromisoformat(time) - timedelta(days=1)).isoformat()
        timer = {
            "Schedule": {"AdjustForDST": True},
            "ScheduleStatus": {"Last": last, "Next": time, "LastUpdated": last},
            "IsPastDue": False,
        }
        return self.invoke_function(f"timer-{pipeline}" if pipeline else "timer", {"timer": timer})
