"""Read-only fakes of each cloud's secret store, with its token service."""

import base64
import json
import re
import time
from collections.abc import Callable

import jwt

from support.http_server import Request, Response, Server, build_json_response
from support.identity import AWS_ENV, AZURE_HEADER, has_valid_signature

PREFIX = "app-"
AZURE_CLIENT_ID = "fake-client-id"
AZURE_RESOURCE = "https://vault.azure.net"
_GCP_TOKEN_PATH = "/computeMetadata/v1/instance/service-accounts/default/token"


class SecretStore:
    """The secret store of `cloud` (gcp, azure or aws). `env` points the product to it."""

    def __init__(self, cloud: str, prefix: str = PREFIX) -> None:
        self.cloud = cloud
        self.prefix = prefix
        self.client_id = AZURE_CLIENT_ID  # the managed identity that Azure issues tokens to
        self.requested_ids: list[str] = []  # in request order
        self.denies_access = False
        self.failure_count = 0  # the number of further reads that fail with HTTP 503
        self.access_token = jwt.encode({"exp": int(time.time()) + 3600}, "fake-key" * 4)
        self._values: dict[str, str] = {}
        handlers: dict[str, Callable[[Request], Response]] = {
            "gcp": self._handle_gcp_request,
            "azure": self._handle_azure_request,
            "aws": self._handle_aws_request,
        }
        self._server = server = Server(handlers[cloud])
        self.env = {
            "gcp": {
                "SNOWCHUTE_SECRETS": f"gcp://acme/{prefix}",
                "SNOWCHUTE_SECRET_MANAGER_URL": server.url,
                "GCE_METADATA_HOST": server.address,
                "GCE_METADATA_IP": server.address,
            },
            "azure": {
                "SNOWCHUTE_SECRETS": f"azure://acme/{prefix}",
                "SNOWCHUTE_KEY_VAULT_URL": server.url,
                "IDENTITY_ENDPOINT": f"{server.url}/token",
                "IDENTITY_HEADER": AZURE_HEADER,
                "AZURE_CLIENT_ID": AZURE_CLIENT_ID,
            },
            "aws": {
                "SNOWCHUTE_SECRETS": f"aws://{prefix}",
                "AWS_ENDPOINT_URL_SECRETS_MANAGER": server.url,
                **AWS_ENV,
            },
        }[cloud]

    def get_secret_id(self, name: str) -> str:
        """Returns the store's id of the secret that the config calls `name`."""
        return self.prefix + (name.replace("_", "-") if self.cloud == "azure" else name)

    def set_secret(self, name: str, value: str) -> None:
        self._values[self.get_secret_id(name)] = value

    def close(self) -> None:
        self._server.close()

    def _read_secret(
        self,
        secret_id: str,
        build_body: Callable[[str], object],
        not_found_response: Response,
        denied_response: Response,
    ) -> Response:
        self.requested_ids.append(secret_id)
        if self.failure_count:
            self.failure_count -= 1
            return Response(503)
        if self.denies_access:
            return denied_response
        if secret_id not in self._values:
            return not_found_response
        return build_json_response(200, build_body(self._values[secret_id]))

    def _is_authenticated(self, request: Request) -> bool:
        return (
            request.headers.get("authorization", "").strip()
            == f"Bearer {self.access_token}".strip()
        )

    def _handle_gcp_request(self, request: Request) -> Response:
        def build_error(status: int, name: str) -> Response:
            return build_json_response(status, {"error": {"code": status, "status": name}})

        if request.path == _GCP_TOKEN_PATH and request.headers.get("metadata-flavor") == "Google":
            return build_json_response(200, {"access_token": self.access_token, "expires_in": 3600})
        if not self._is_authenticated(request):
            return build_error(401, "UNAUTHENTICATED")
        path = r"/v1/projects/acme/secrets/([\w-]+)/versions/latest:access"
        if request.method != "GET" or not (match := re.fullmatch(path, request.path)):
            return build_error(400, "INVALID_ARGUMENT")
        return self._read_secret(
            match[1],
            lambda value: {"payload": {"data": base64.b64encode(value.encode()).decode()}},
            build_error(404, "NOT_FOUND"),
            build_error(403, "PERMISSION_DENIED"),
        )

    def _handle_azure_request(self, request: Request) -> Response:
        def build_error(status: int, name: str) -> Response:
            return build_json_response(status, {"error": {"code": name}})

        if request.path == "/token":
            identity_header = request.headers.get("x-identity-header")
            actual = (
                identity_header,
                request.query.get("resource"),
                request.query.get("client_id"),
            )
            if actual != (AZURE_HEADER, AZURE_RESOURCE, self.client_id):
                return Response(400)
            return build_json_response(200, {"access_token": self.access_token})
        if not self._is_authenticated(request):
            return build_error(401, "Unauthorized")
        match = re.fullmatch(r"/secrets/([0-9A-Za-z-]+)", request.path)
        if request.method != "GET" or not match or "api-version" not in request.query:
            return build_error(400, "BadParameter")
        return self._read_secret(
            match[1],
            lambda value: {"value": value},
            build_error(404, "SecretNotFound"),
            build_error(403, "Forbidden"),
        )

    def _handle_aws_request(self, request: Request) -> Response:
        def build_error(name: str) -> Response:
            return build_json_response(400, {"__type": name})

        if not has_valid_signature(request, "secretsmanager"):
            return build_error("InvalidSignatureException")
        action = (request.headers.get("content-type"), request.headers.get("x-amz-target"))
        if action != ("application/x-amz-json-1.1", "secretsmanager.GetSecretValue"):
            return build_error("UnknownOperationException")
        return self._read_secret(
            json.loads(request.body)["SecretId"],
            lambda value: {"SecretString": value},
            build_error("ResourceNotFoundException"),
            build_error("AccessDeniedException"),
        )
