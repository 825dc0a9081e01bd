"""Azure Blob Storage, served by Azurite."""

import base64
import hmac
import os
from email.utils import formatdate
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from xml.etree import ElementTree

from support.buckets.rest import RestBucket
from support.http_server import LOOPBACK, Response, find_free_port, send_request
from support.process import Process, get_tool_path

ACCOUNT = "snowchute"
KEY = b"fake-storage-account-key"
_KEY_BASE64 = base64.b64encode(KEY).decode()


class Azurite:
    def __init__(self, *options: str) -> None:
        self.port = port = find_free_port()
        self.url = f"http://{LOOPBACK}:{port}/{ACCOUNT}"
        command = [
            str(get_tool_path("azurite/node_modules/.bin/azurite-blob")),
            *("--blobHost", LOOPBACK, "--blobPort", str(port), "--silent"),
            *("--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"),
            *options,
        ]
        env = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{ACCOUNT}:{_KEY_BASE64}"}
        self._process = Process(command, env)
        self._process.wait_for_port(port)

    def close(self) -> None:
        self._process.kill_group()


class AzureBucket(RestBucket):
    def __init__(self, endpoint: str, name: str) -> None:
        self.endpoint = endpoint
        self.name = name
        self.url = f"az://{name}"
        self.env = {
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": _KEY_BASE64,
            "AZURE_STORAGE_ENDPOINT": endpoint,
            "AZURE_ALLOW_HTTP": "true",
        }
        self._send_checked_request("PUT", "?restype=container")

    def _send_request(
        self, method: str, target: str, body: bytes, headers: dict[str, str]
    ) -> Response:
        url = f"{self.endpoint}/{self.name}{target}"
        signed = {
            "x-ms-blob-type": "BlockBlob",
            "x-ms-date": formatdate(usegmt=True),
            "x-ms-version": "2023-11-03",
        }
        if encoding := headers.pop("content-encoding", None):
            signed["x-ms-blob-content-encoding"] = encoding
        parts = urlsplit(url)
        # Shared Key has a line for each of eleven standard headers. Only two are sent here.
        standard = ["", "", str(len(body) or ""), "", headers.get("content-type", ""), *[""] * 6]
        lines = [
            method,
            *standard,
            *(f"{name}:{value}" for name, value in sorted(signed.items())),
            f"/{ACCOUNT}{parts.path}",
            *(f"{name}:{value}" for name, value in sorted(parse_qsl(parts.query))),
        ]
        signature = base64.b64encode(hmac.digest(KEY, "\n".join(lines).encode(), "sha256"))
        signed["authorization"] = f"SharedKey {ACCOUNT}:{signature.decode()}"
        return send_request(method, url, body, headers | signed)

    def list_keys(self, prefix: str = "") -> list[str]:
        keys = []
        query = {"restype": "container", "comp": "list"} | ({"prefix": prefix} if prefix else {})
        while True:
            target = f"?{urlencode(query, quote_via=quote)}"
            page = ElementTree.fromstring(self._send_checked_request("GET", target).body)
            keys += [name.text or "" for name in page.iterfind("Blobs/Blob/Name")]
            if not (marker := page.findtext("NextMarker")):
                return keys
            query["marker"] = marker
