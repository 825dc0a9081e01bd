"""Two Lambda hosts: a fake Runtime API, and AWS's Runtime Interface Emulator."""

import json
import queue
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from support.buckets import Bucket, ObjectMetadata
from support.hosts import aws_events
from support.hosts.base import Host, InvocationResult, describe_object, encode_payload, post_payload
from support.http_server import (
    LOOPBACK,
    Request,
    Response,
    Server,
    build_json_response,
    find_free_port,
)
from support.identity import AWS_ENV
from support.process import Process, get_tool_path


class _LambdaHost(Host):
    event_formats = ("sqs", "s3", "eventbridge")

    def send_object_events(self, bucket: Bucket | str, keys: Sequence[str]) -> list[bool]:
        """Sends one SQS batch, and returns whether each key's message was acknowledged."""
        described = [(key, *describe_object(bucket, key)) for key in keys]
        return self._send_sqs_batch(
            [aws_events.build_s3_event(name, key, stat) for key, name, stat in described]
        )

    def _send_sqs_batch(self, events: list[dict[str, Any]]) -> list[bool]:
        batch = aws_events.build_sqs_event(events)
        ids = [record["messageId"] for record in batch["Records"]]
        result = self.send_payload(batch)
        if not result.acknowledged:
            return [False] * len(ids)
        failures = (json.loads(result.body or "{}") or {}).get("batchItemFailures") or []
        failed = {failure.get("itemIdentifier") for failure in failures}
        # An unknown `itemIdentifier` fails every message in the batch.
        return [failed <= set(ids) and message not in failed for message in ids]

    def _send_object_event(
        self, bucket: str, key: str, stat: ObjectMetadata, event_format: str
    ) -> InvocationResult:
        if event_format == "sqs":
            return InvocationResult(
                self._send_sqs_batch([aws_events.build_s3_event(bucket, key, stat)])[0]
            )
        build = (
            aws_events.build_s3_event
            if event_format == "s3"
            else aws_events.build_eventbridge_event
        )
        return self.send_payload(build(bucket, key, stat))

    def _send_timer_event(self, pipeline: str | None, time: str) -> InvocationResult:
        return self.send_payload(
            {"timer": {"time": time} | ({"pipeline": pipeline} if pipeline else {})}
        )


def _build_environment(program: Path) -> dict[str, str]:
    return AWS_ENV | {
        "AWS_LAMBDA_FUNCTION_NAME": program.name,
        "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1769",
        "AWS_LAMBDA_LOG_GROUP_NAME": f"/aws/lambda/{program.name}",
        "AWS_LAMBDA_LOG_STREAM_NAME": "test",
    }


class Lambda(_LambdaHost):
    """Runs one invocation at a time, and kills a function that exceeds `timeout_secs`."""

    def __init__(self, program: Path, directory: Path, env: Mapping[str, str]) -> None:
        self.timeout_secs = 120.0
        self._invocations: queue.Queue[Response | None] = queue.Queue()
        self._results: queue.Queue[InvocationResult] = queue.Queue()
        self._lock = threading.Lock()
        self._server = Server(self._handle_request)
        platform_env = _build_environment(program) | {
            "AWS_LAMBDA_RUNTIME_API": self._server.address
        }
        self.process = Process([program], {**platform_env, **env}, directory)

    def send_payload(self, payload: object) -> InvocationResult:
        with self._lock:
            deadline = time.time() + self.timeout_secs
            headers = {
                "content-type": "application/json",
                "lambda-runtime-aws-request-id": str(uuid.uuid4()),
                "lambda-runtime-deadline-ms": str(int(deadline * 1000)),
                "lambda-runtime-invoked-function-arn": "arn:aws:lambda:us-east-1:0:function:test",
            }
            self._invocations.put(Response(200, encode_payload(payload), headers))
            while time.time() < deadline:
                try:
                    return self._results.get(timeout=0.05)
                except queue.Empty:
                    if not self.process.is_running:
                        break
            self.process.kill_group()
            return InvocationResult(False)

    def close(self) -> None:
        super().close()
        self._invocations.put(None)
        self._server.close()

    def _handle_request(self, request: Request) -> Response | None:
        match request.method, request.path.removeprefix("/2018-06-01/runtime/").split("/"):
            case "GET", ["invocation", "next"]:
                return self._invocations.get()
            case "POST", ["invocation", _, "response"]:
                self._results.put(InvocationResult(True, 200, request.body))
            case "POST", ["invocation", _, "error"] | ["init", "error"]:
                self._results.put(InvocationResult(False, 200, request.body))
            case _:
                return Response(404)
        return build_json_response(202, {"status": "OK"})


class EmulatedLambda(_LambdaHost):
    """AWS's emulator, which starts the function at the first event."""

    def __init__(self, program: Path, directory: Path, env: Mapping[str, str]) -> None:
        port = find_free_port()
        self._url = f"http://{LOOPBACK}:{port}/2015-03-31/functions/function/invocations"
        self._lock = threading.Lock()
        command = [
            str(get_tool_path("lambda/bin/aws-lambda-rie")),
            *("--runtime-interface-emulator-address", f"{LOOPBACK}:{port}"),
            *("--runtime-api-address", f"{LOOPBACK}:{find_free_port()}"),
            str(program),
        ]
        self.process = Process(command, {**_build_environment(program), **env}, directory)
        self.process.wait_for_port(port)

    def send_payload(self, payload: object) -> InvocationResult:
        with self._lock:
            response = post_payload(self._url, payload, {})
        if response is None:
            return InvocationResult(False)
        failed = b'"errorType"' in response.body or b"Task timed out" in response.body
        return InvocationResult(
            response.status == 200 and not failed, response.status, response.body
        )

    @property
    def logs(self) -> list[dict[str, Any]]:
        # The emulator's START, END and REPORT lines share the stream.
        return [json.loads(line) for line in list(self.process.stdout) if line.startswith("{")]

    def close(self) -> None:
        # The function is in a process group of its own, which only the emulator can stop.
        self.process.terminate_group()
