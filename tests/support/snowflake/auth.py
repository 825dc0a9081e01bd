"""Validates bearer tokens, and the credentials of a login."""

import base64
import hashlib
import time
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support import identity

ACCOUNT = "acme-test"
USER = "LOADER"
ACCESS_TOKEN = "fake-access-token"
OAUTH_TOKEN = "fake-oauth-token"
PASSWORD = "fake-password"
ASSERTION = "fake-saml-assertion"
PROOF_KEY = "fake-proof-key"
KEY_PAIR = "KEYPAIR_JWT"
TOKEN = "PROGRAMMATIC_ACCESS_TOKEN"
WORKLOAD = "WORKLOAD_IDENTITY_FEDERATION"


class AuthError(Exception):
    pass


@cache
def _get_private_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def export_private_key(passphrase: str | None = None) -> str:
    encryption = (
        serialization.BestAvailableEncryption(passphrase.encode())
        if passphrase
        else serialization.NoEncryption()
    )
    encoding, key_format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return _get_private_key().private_bytes(encoding, key_format, encryption).decode()


def compute_fingerprint() -> str:
    encoding, key_format = (
        serialization.Encoding.DER,
        serialization.PublicFormat.SubjectPublicKeyInfo,
    )
    digest = hashlib.sha256(
        _get_private_key().public_key().public_bytes(encoding, key_format)
    ).digest()
    return f"SHA256:{base64.b64encode(digest).decode()}"


def authenticate_request(headers: dict[str, str]) -> str:
    """Returns the type of the request's token. Raises AuthError if the token is invalid."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme != "Bearer":
        raise AuthError("A bearer token is required.")
    inferred_type = WORKLOAD if token.startswith("WIF.") else KEY_PAIR if "." in token else TOKEN
    token_type = headers.get("x-snowflake-authorization-token-type", inferred_type)
    if token_type == KEY_PAIR:
        _check_key_pair(token)
    elif token_type == WORKLOAD:
        if not any(
            token.startswith(prefix := f"WIF.{cloud.upper()}.")
            and identity.is_valid_token(cloud, token.removeprefix(prefix))
            for cloud in ("gcp", "azure", "aws")
        ):
            raise AuthError("Workload identity token is invalid.")
    elif (token_type, token) not in ((TOKEN, ACCESS_TOKEN), ("OAUTH", OAUTH_TOKEN)):
        raise AuthError("Programmatic access token is invalid.")
    return token_type


def authenticate_login(data: dict[str, str], passcode: str | None) -> None:
    """Raises AuthError unless the login request's `data` authenticates the user."""
    method, token = data.get("AUTHENTICATOR"), data.get("TOKEN", "")
    identifies_user = (data["ACCOUNT_NAME"].lower(), data["LOGIN_NAME"].upper()) == (ACCOUNT, USER)
    if method is None:
        if not identifies_user or data.get("PASSWORD") != PASSWORD:
            raise AuthError("Incorrect username or password was specified.")
        if data.get("PASSCODE") != passcode:
            raise AuthError(
                "Failed to authenticate: MFA with TOTP is required. To authenticate, provide both "
                "your password and a current TOTP passcode."
            )
    elif method == "EXTERNALBROWSER":
        if not identifies_user or (token, data["PROOF_KEY"]) != (ASSERTION, PROOF_KEY):
            raise AuthError("SAML response is invalid or matching user is not found.")
    else:
        token_type = {"SNOWFLAKE_JWT": KEY_PAIR, "WORKLOAD_IDENTITY": WORKLOAD}.get(method, method)
        token = f"WIF.{data['PROVIDER']}.{token}" if token_type == WORKLOAD else token
        type_header = "x-snowflake-authorization-token-type"
        authenticate_request({"authorization": f"Bearer {token}", type_header: token_type})


def _check_key_pair(token: str) -> None:
    subject = f"{ACCOUNT}.{USER}".upper()
    try:
        claims = jwt.decode(
            token,
            _get_private_key().public_key(),
            ["RS256"],
            issuer=f"{subject}.{compute_fingerprint()}",
            subject=subject,
            options={"require": ["iss", "sub", "iat", "exp"]},
        )
    except jwt.InvalidTokenError as error:
        raise AuthError(f"JWT token is invalid: {error}") from error
    if claims["exp"] - min(claims["iat"], time.time()) > 3600:
        raise AuthError("JWT token is invalid: it lasts more than an hour")
