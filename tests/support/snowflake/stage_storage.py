"""The cloud storage behind an internal stage, at the host names that a real account returns.

An HTTPS proxy serves those hosts and forwards each upload to an emulator.
"""

import base64
import hashlib
import hmac
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.buckets import Bucket, azure
from support.buckets.s3 import S3Bucket
from support.http_server import Request, Response, send_request

_REGION = "eu-west-1"
_AWS_CREDENTIALS = Credentials("STAGEKEY", "stage-secret", "stage-session-token")
_GCS_TOKEN = "stage-access-token"
_DIGEST_HEADERS = {
    "s3": "x-amz-meta-sfc-digest",
    "gcs": "x-goog-meta-sfc-digest",
    "azure": "x-ms-meta-sfcdigest",
}


class StageStorage:
    """`kind` is s3, gcs or azure, and `bucket` is a bucket of that kind."""

    def __init__(self, kind: str, bucket: Bucket) -> None:
        assert isinstance(bucket, S3Bucket | azure.AzureBucket)
        self._kind = kind
        self._bucket = bucket
        self.host = {
            "s3": f"{bucket.name}.s3.{_REGION}.amazonaws.com",
            "gcs": "storage.googleapis.com",
            "azure": f"{azure.ACCOUNT}.blob.core.windows.net",
        }[kind]

    def build_stage_info(self, prefix: str, _file_name: str) -> dict[str, Any]:
        key_id, secret_key, token = _AWS_CREDENTIALS.get_frozen_credentials()[:3]
        build_fields: dict[str, Callable[[], dict[str, Any]]] = {
            "s3": lambda: {
                "region": _REGION,
                "creds": {"AWS_KEY_ID": key_id, "AWS_SECRET_KEY": secret_key, "AWS_TOKEN": token},
            },
            "gcs": lambda: {"region": "US-CENTRAL1", "creds": {"GCS_ACCESS_TOKEN": _GCS_TOKEN}},
            "azure": lambda: {
                "storageAccount": azure.ACCOUNT,
                "endPoint": "blob.core.windows.net",
                "creds": {"AZURE_SAS_TOKEN": "?" + _sign_container(self._bucket.name)},
            },
        }
        location = {"locationType": self._kind.upper(), "location": f"{self._bucket.name}/{prefix}"}
        return location | {"endPoint": None, "presignedUrl": None} | build_fields[self._kind]()

    def forward_upload(self, request: Request) -> Response:
        """Checks the credentials that the emulator ignores. Azurite checks the signature itself."""
        digest = base64.b64encode(hashlib.sha256(request.body).digest()).decode()
        assert (request.method, request.headers["host"]) == ("PUT", self.host)
        assert request.headers[_DIGEST_HEADERS[self._kind]] == digest
        if self._kind == "s3":
            _check_aws_signature(request)
        if self._kind == "gcs":
            assert request.headers["authorization"] == f"Bearer {_GCS_TOKEN}"
        path = f"/{self._bucket.name}{request.target}" if self._kind == "s3" else request.target
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        response = send_request("PUT", self._bucket.endpoint + path, request.body, headers)
        return Response(response.status)


def _check_aws_signature(request: Request) -> None:
    """Compares the signature with botocore's."""
    authorization = request.headers["authorization"]
    signed_names = authorization.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert {name for name in request.headers if name.startswith("x-amz-")} <= set(signed_names)
    assert request.headers["x-amz-security-token"] == _AWS_CREDENTIALS.token
    assert request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
    url = f"https://{request.headers['host']}{request.target}"
    copy = AWSRequest("PUT", url, {name: request.headers[name] for name in signed_names})
    copy.context["timestamp"] = request.headers["x-amz-date"]
    signer = S3SigV4Auth(_AWS_CREDENTIALS, "s3", _REGION)
    signature = signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)
    assert authorization.endswith(f"Signature={signature}")


def _sign_container(container: str) -> str:
    """Returns a service SAS that allows writes to `container`."""
    expiry = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    version, resource = "2018-11-09", f"/blob/{azure.ACCOUNT}/{container}"
    fields = ["cw", "", expiry, resource, "", "", "", version, "c", *[""] * 6]
    signature = base64.b64encode(hmac.digest(azure.KEY, "\n".join(fields).encode(), "sha256"))
    return urlencode({"sv": version, "sr": "c", "sp": "cw", "se": expiry, "sig": signature})
