"""The pages and endpoints of a sign-in in a browser. The user always consents."""

import base64
import hashlib
import json
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from support.http_server import Request, Response, build_json_response
from support.snowflake import auth
from support.snowflake.sql_api import ROLE

PATHS = ("/session/authenticator-request", "/idp", "/oauth/")
_CLIENT_ID = "LOCAL_APPLICATION"
_CLIENT_AUTHORIZATION = "Basic " + base64.b64encode(f"{_CLIENT_ID}:{_CLIENT_ID}".encode()).decode()
_REFRESH_TOKEN = "fake-refresh-token"


class SignInService:
    """`page_count` is the number of sign-in pages that a browser has opened."""

    def __init__(self) -> None:
        self.page_count = 0
        self.access_token_ttl_secs = 600
        self._authorization: dict[str, str] = {}

    def handle_request(self, request: Request) -> Response:
        match request.path:
            case "/session/authenticator-request":
                port = json.loads(request.body)["data"]["BROWSER_MODE_REDIRECT_PORT"]
                url = f"http://{request.headers['host']}/idp?port={port}"
                data = {"ssoUrl": url, "proofKey": auth.PROOF_KEY}
                return build_json_response(200, {"success": True, "data": data})
            case "/idp":
                url = f"http://localhost:{request.query['port']}/"
                return self._redirect_browser(url, {"token": auth.ASSERTION})
            case "/oauth/authorize":
                self._authorization = query = request.query
                is_valid = (
                    query["client_id"] == _CLIENT_ID
                    and query["redirect_uri"].startswith("http://127.0.0.1")
                    and query.get("scope") in (None, f"session:role:{ROLE}")
                )
                result = {"code": "fake-code"} if is_valid else {"error": "invalid_scope"}
                return self._redirect_browser(
                    query["redirect_uri"], result | {"state": query["state"]}
                )
        return self._issue_tokens(request)

    def _redirect_browser(self, url: str, query: dict[str, str]) -> Response:
        self.page_count += 1
        return Response(302, headers={"location": f"{url}?{urlencode(query)}"})

    def _issue_tokens(self, request: Request) -> Response:
        form = dict(parse_qsl(request.body.decode()))
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        has_code = (form.get("code"), form.get("redirect_uri"), challenge) == (
            "fake-code",
            self._authorization["redirect_uri"],
            self._authorization["code_challenge"],
        )
        is_client = request.headers.get("authorization") == _CLIENT_AUTHORIZATION
        if not is_client or not (has_code or form.get("refresh_token") == _REFRESH_TOKEN):
            return build_json_response(400, {"error": "invalid_grant"})
        tokens = {"access_token": auth.OAUTH_TOKEN, "expires_in": self.access_token_ttl_secs}
        # The response to a refresh has no new refresh token.
        return build_json_response(
            200, tokens | {"refresh_token": _REFRESH_TOKEN} if has_code else tokens
        )


def write_browser_script(path: Path) -> Path:
    """Writes a program for the variable BROWSER, which follows the redirects of its URL."""
    script = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1]).read()"
    path.write_text(f"#!{sys.executable} -IS\n{script}\n")
    path.chmod(0o755)
    return path
