"""Azurite configured like a deployed storage account (TLS, bearer tokens), and a token service."""

import ssl
import time
from email.utils import formatdate
from pathlib import Path

import jwt

from support.buckets.azure import ACCOUNT, AzureBucket, Azurite
from support.certificates import create_self_signed_pem
from support.http_server import Request, Response, Server, build_json_response, send_request
from support.identity import AZURE_HEADER
from support.secret_stores import AZURE_CLIENT_ID

STORAGE_RESOURCE = "https://storage.azure.com"


def create_token(audience: str = STORAGE_RESOURCE) -> str:
    """Azurite checks the issuer, the audience and the validity period, but not the signature."""
    now = int(time.time())
    claims = {"iat": now - 60, "nbf": now - 60, "exp": now + 3600, "aud": audience}
    return jwt.encode(claims | {"iss": "https://sts.windows.net/tenant/"}, "fake-key" * 4)


class OAuthAzurite(Azurite):
    def __init__(self, directory: Path) -> None:
        self.certificate_path = directory / "azurite.pem"
        self.certificate_path.write_bytes(create_self_signed_pem(("localhost",)))
        path = str(self.certificate_path)
        super().__init__("--oauth", "basic", "--cert", path, "--key", path)
        self.url = f"https://localhost:{self.port}/{ACCOUNT}"


class OAuthContainer(AzureBucket):
    """`env` contains no credential."""

    def __init__(self, azurite: OAuthAzurite, name: str) -> None:
        self._tls_context = ssl.create_default_context(cafile=azurite.certificate_path)
        super().__init__(azurite.url, name)
        self.env = {
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ENDPOINT": azurite.url,
            "SSL_CERT_FILE": str(azurite.certificate_path),
        }

    def _send_request(
        self, method: str, target: str, body: bytes, headers: dict[str, str]
    ) -> Response:
        azure_headers = {
            "authorization": f"Bearer {create_token()}",
            "x-ms-blob-type": "BlockBlob",
            "x-ms-date": formatdate(usegmt=True),
            "x-ms-version": "2023-11-03",
        }
        url = f"{self.endpoint}/{self.name}{target}"
        return send_request(
            method, url, body, headers | azure_headers, tls_context=self._tls_context
        )


class ManagedIdentity(Server):
    """The token endpoint of a function app with one user-assigned identity."""

    def __init__(self) -> None:
        super().__init__(self._issue_token)
        self.env = {
            "IDENTITY_ENDPOINT": f"{self.url}/token",
            "IDENTITY_HEADER": AZURE_HEADER,
            "AZURE_CLIENT_ID": AZURE_CLIENT_ID,
        }

    def _issue_token(self, request: Request) -> Response:
        identity = (request.headers.get("x-identity-header"), request.query.get("client_id"))
        if identity != (AZURE_HEADER, AZURE_CLIENT_ID):
            return Response(400)
        token = create_token(request.query["resource"])
        expiry = str(int(time.time()) + 3600)
        return build_json_response(200, {"access_token": token, "expires_on": expiry})
