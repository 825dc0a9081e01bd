"""Delivers storage events to functions in the background, as a cloud does during a deploy."""

import base64
import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cache
from typing import Any

from infra.artifacts import unpack_function
from infra.harness import DeployWorkspace
from support.buckets import Bucket
from support.hosts import EmulatedLambda, aws_events

POLL_INTERVAL_SECS = 0.3


@contextmanager
def _poll_in_background(poll: Callable[[], None]) -> Iterator[None]:
    """Calls `poll` repeatedly until the block ends, and then raises any error that stopped it."""
    stop_event = threading.Event()

    def poll_until_stopped() -> None:
        while not stop_event.wait(POLL_INTERVAL_SECS):
            poll()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(poll_until_stopped)
        try:
            yield
        finally:
            stop_event.set()
            future.result()


def relay_smoke_test_events(
    bucket: Bucket, deliver_event: Callable[[str], object]
) -> AbstractContextManager[None]:
    """Passes the key of each new object under `smoke-tests/` to `deliver_event`, once."""
    delivered_keys: set[str] = set()

    def poll_bucket() -> None:
        for key in set(bucket.list_keys("smoke-tests/")) - delivered_keys:
            delivered_keys.add(key)
            deliver_event(key)

    return _poll_in_background(poll_bucket)


@contextmanager
def relay_lambda_events(
    workspace: DeployWorkspace, create_client: Callable[[str], Any], env: Mapping[str, str]
) -> Iterator[None]:
    """Runs moto's event source mappings in AWS's Lambda emulator, where moto would need Docker."""
    lambda_client, sqs, stack = create_client("lambda"), create_client("sqs"), ExitStack()

    @cache
    def start_function(arn: str) -> EmulatedLambda:
        config = lambda_client.get_function_configuration(FunctionName=arn)
        function = config["FunctionName"].removeprefix("snowchute-aws-")
        package = (workspace.package_directory / f"{function}.zip").read_bytes()
        assert config["CodeSha256"] == base64.b64encode(hashlib.sha256(package).digest()).decode()
        variables = {**env, **config["Environment"]["Variables"]}
        host = EmulatedLambda(*unpack_function(workspace, function), variables)
        return stack.enter_context(closing(host))

    def poll_queues() -> None:
        for mapping in lambda_client.list_event_source_mappings()["EventSourceMappings"]:
            url = sqs.get_queue_url(QueueName=mapping["EventSourceArn"].split(":")[-1])["QueueUrl"]
            for message in sqs.receive_message(QueueUrl=url).get("Messages", []):
                host = start_function(mapping["FunctionArn"])
                batch = aws_events.build_sqs_event([json.loads(message["Body"])])
                result = host.send_payload(batch)
                assert result.parse_json() == {"batchItemFailures": []}, host.process.output
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])

    with stack, _poll_in_background(poll_queues):
        yield
