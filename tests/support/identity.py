"""Fakes of each cloud's workload identity service."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import jwt

from support.http_server import Request, Response, Server, build_json_response

AUDIENCE = "snowflakecomputing.com"
AZURE_RESOURCE = "api://fd3f753b-eed3-462c-b6a7-a4b5bb650aad"
AZURE_HEADER = "fake-identity-header"
AWS_SECRET = "fake-secret-key"
AWS_ENV = {
    "AWS_ACCESS_KEY_ID": "FAKEACCESSKEY",
    "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
    "AWS_SESSION_TOKEN": "fake-session-token",
    "AWS_REGION": "us-east-1",
}
_KEY = secrets.token_bytes(32)


def is_valid_token(cloud: str, token: str) -> bool:
    """Returns whether `cloud` issued `token` for Snowflake and it has not expired."""
    audience = AZURE_RESOURCE if cloud == "azure" else AUDIENCE
    try:
        jwt.decode(token, _KEY, ["HS256"], audience=audience, issuer=cloud)
    except jwt.InvalidTokenError:
        return False
    return True


class IdentityService:
    """The token service of `cloud` (gcp, azure or aws). `env` points the product to it."""

    def __init__(self, cloud: str) -> None:
        self.cloud = cloud
        self.lifetime_secs = 3600
        self.issued_tokens: list[str] = []
        handlers: dict[str, Callable[[Request], Response]] = {
            "gcp": self._handle_gcp_request,
            "azure": self._handle_azure_request,
            "aws": self._handle_aws_request,
        }
        self._server = server = Server(handlers[cloud])
        self.env = {
            "gcp": {"GCE_METADATA_HOST": server.address},
            "azure": {"IDENTITY_ENDPOINT": f"{server.url}/token", "IDENTITY_HEADER": AZURE_HEADER},
            "aws": {"AWS_ENDPOINT_URL_STS": server.url, **AWS_ENV},
        }[cloud]

    def close(self) -> None:
        self._server.close()

    def _issue_token(self, audience: str, lifetime_secs: int) -> tuple[str, int]:
        expiry = int(time.time()) + lifetime_secs
        claims = {"iss": self.cloud, "aud": audience, "exp": expiry, "jti": secrets.token_hex(8)}
        token = jwt.encode(claims, _KEY)
        self.issued_tokens.append(token)
        return token, expiry

    def _handle_gcp_request(self, request: Request) -> Response:
        if request.headers.get("metadata-flavor") != "Google":
            return Response(403, b"Missing Metadata-Flavor:Google header.")
        if request.path != "/computeMetadata/v1/instance/service-accounts/default/identity":
            return Response(404)
        if not (audience := request.query.get("audience")):
            return Response(400, b"non-empty audience parameter required")
        token, _ = self._issue_token(audience, self.lifetime_secs)
        return Response(200, token.encode(), {"metadata-flavor": "Google"})

    def _handle_azure_request(self, request: Request) -> Response:
        if request.headers.get("x-identity-header") != AZURE_HEADER:
            return build_json_response(401, {"message": "X-IDENTITY-HEADER is missing or wrong"})
        resource = request.query.get("resource")
        if not resource or request.query.get("api-version") != "2019-08-01":
            return build_json_response(400, {"message": "resource and api-version are required"})
        token, expiry = self._issue_token(resource, self.lifetime_secs)
        grant = {"access_token": token, "expires_on": str(expiry), "token_type": "Bearer"}
        return build_json_response(200, grant | {"resource": resource})

    def _handle_aws_request(self, request: Request) -> Response:
        if not has_valid_signature(request, "sts"):
            return _build_sts_error(403, "SignatureDoesNotMatch")
        form = request.query | dict(parse_qsl(request.body.decode()))
        if (form.get("Action"), form.get("Version")) != ("GetWebIdentityToken", "2011-06-15"):
            return _build_sts_error(400, "InvalidAction")
        audience = form.get("Audience.member.1")
        if not audience or form.get("SigningAlgorithm") not in ("ES384", "RS256"):
            return _build_sts_error(400, "ValidationError")
        lifetime_secs = min(int(form.get("DurationSeconds", 300)), self.lifetime_secs)
        token, expiry = self._issue_token(audience, lifetime_secs)
        body = (
            '<GetWebIdentityTokenResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
            f"<GetWebIdentityTokenResult><WebIdentityToken>{token}</WebIdentityToken>"
            f"<Expiration>{datetime.fromtimestamp(expiry, UTC):%FT%TZ}</Expiration>"
            "</GetWebIdentityTokenResult></GetWebIdentityTokenResponse>"
        )
        return Response(200, body.encode(), {"content-type": "text/xml"})


def _build_sts_error(status: int, code: str) -> Response:
    body = f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
    return Response(status, body.encode(), {"content-type": "text/xml"})


def has_valid_signature(request: Request, service: str) -> bool:
    """Checks a Signature Version 4 made with the credentials in AWS_ENV."""
    headers = request.headers
    match = re.fullmatch(
        rf"AWS4-HMAC-SHA256 Credential={AWS_ENV['AWS_ACCESS_KEY_ID']}/"
        rf"(\d{{8}}/[\w-]+/{service}/aws4_request), ?SignedHeaders=([^,]+), ?Signature=(\w+)",
        headers.get("authorization", ""),
    )
    if not match or headers.get("x-amz-security-token") != AWS_ENV["AWS_SESSION_TOKEN"]:
        return False
    scope, names, signature = match.groups()
    canonical = [
        request.method,
        request.path,
        "&".join(sorted(request.target.partition("?")[2].split("&"))),
        "".join(f"{name}:{headers.get(name, '')}\n" for name in names.split(";")),
        names,
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    to_sign = f"AWS4-HMAC-SHA256\n{headers.get('x-amz-date')}\n{scope}\n{digest}"
    key = f"AWS4{AWS_SECRET}".encode()
    for part in [*scope.split("/"), to_sign]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature
