"""Builds the events that AWS sends when an object is created."""

import hashlib
import json
import uuid
from typing import Any
from urllib.parse import quote_plus

from support.buckets import ObjectMetadata
from support.hosts.base import format_current_time

_REGION = "us-east-1"
_ACCOUNT = "000000000000"


def build_s3_event(bucket: str, key: str, stat: ObjectMetadata) -> dict[str, Any]:
    created = {"key": quote_plus(key, safe="/"), "size": stat.size, "eTag": stat.etag}
    record = {
        "eventVersion": "2.1",
        "eventSource": "aws:s3",
        "awsRegion": _REGION,
        "eventTime": format_current_time(),
        "eventName": "ObjectCreated:Put",
        "userIdentity": {"principalId": "AWS:TEST"},
        "requestParameters": {"sourceIPAddress": "127.0.0.1"},
        "responseElements": {"x-amz-request-id": uuid.uuid4().hex},
        "s3": {
            "s3SchemaVersion": "1.0",
            "configurationId": "landing",
            "bucket": {"name": bucket, "arn": f"arn:aws:s3:::{bucket}"},
            "object": created | {"sequencer": f"{int(stat.generation):018X}"},
        },
    }
    return {"Records": [record]}


def build_eventbridge_event(bucket: str, key: str, stat: ObjectMetadata) -> dict[str, Any]:
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": "Object Created",
        "source": "aws.s3",
        "account": _ACCOUNT,
        "time": format_current_time(),
        "region": _REGION,
        "resources": [f"arn:aws:s3:::{bucket}"],
        "detail": {
            "version": "0",
            "bucket": {"name": bucket},
            "object": {"key": key, "size": stat.size, "etag": stat.etag},
            "reason": "PutObject",
        },
    }


def build_sqs_event(events: list[dict[str, Any]]) -> dict[str, Any]:
    records = [
        {
            "messageId": str(uuid.uuid4()),
            "receiptHandle": uuid.uuid4().hex,
            "body": body,
            "md5OfBody": hashlib.md5(body.encode(), usedforsecurity=False).hexdigest(),
            "attributes": {"ApproximateReceiveCount": "1"},
            "messageAttributes": {},
            "eventSource": "aws:sqs",
            "eventSourceARN": f"arn:aws:sqs:{_REGION}:{_ACCOUNT}:landing",
            "awsRegion": _REGION,
        }
        for body in map(json.dumps, events)
    ]
    return {"Records": records}
