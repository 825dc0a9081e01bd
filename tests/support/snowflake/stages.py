"""Internal stages: CREATE STAGE, PUT, LIST and REMOVE."""

import re
import time
from collections.abc import Callable
from email.utils import formatdate
from typing import Any

import pyarrow as pa

from support.http_server import Request, Response
from support.snowflake import errors, results
from support.snowflake.connection import Connection
from support.snowflake.engine import Database, Name, format_stage_prefix
from support.snowflake.lexer import NAME, split_name

UPLOAD_PATH = "/presigned/"
_LOCATION = rf"@(?P<stage>{NAME})/?(?P<path>\S*)"
_CREATE = re.compile(rf"CREATE STAGE (IF NOT EXISTS )?({NAME})(.*)", re.IGNORECASE | re.DOTALL)
_LIST_OR_REMOVE = re.compile(rf"(?P<verb>LIST|REMOVE) {_LOCATION}", re.IGNORECASE)
PUT = re.compile(rf"PUT '?file://(?P<file>[^\s']+)'? {_LOCATION}(?P<options>.*)", re.IGNORECASE)


class InternalStages:
    """All stages store their files in `database.internal_bucket`.

    `build_stage_info(prefix, file_name)` returns the `stageInfo` of a PUT. By default it has a
    presigned URL on the fake's own port, as an account on Google Cloud may.
    """

    def __init__(self, database: Database, get_base_url: Callable[[], str]) -> None:
        self.build_stage_info: Callable[[str, str], dict[str, Any]] = self._presign_url
        self.modification_times: dict[str, float] = {}  # by key; the default is the current time
        self._database = database
        self._get_base_url = get_base_url

    def list_keys(self) -> list[str]:
        """Returns the keys of the files in all stages."""
        return self._database.internal_bucket.list_keys()

    def execute_sql(self, connection: Connection, sql: str) -> pa.Table | None:
        """Executes `sql` if it is a statement about a stage. Otherwise returns None."""
        if PUT.match(sql):
            raise errors.SqlError("391911", "0A000", "Command not supported by SQL API: PUT_FILES")
        if match := _CREATE.fullmatch(sql):
            name = connection.resolve_name(split_name(match[2]))
            if name[1] not in connection.list_schemas(name[0]):
                raise errors.build_not_found_error("Schema", ".".join(name[:2]))
            self._database.internal_stages.setdefault(name, match[3])
            return results.build_status_result()
        if not (match := _LIST_OR_REMOVE.fullmatch(sql)):
            return None
        name, bucket = self._find_stage(connection, match), self._database.internal_bucket
        root = format_stage_prefix(name)
        keys = bucket.list_keys(root + match["path"])
        columns = {"name": [f"{name[2].lower()}/{key.removeprefix(root)}" for key in keys]}
        if match["verb"].upper() == "REMOVE":
            for key in keys:
                bucket.delete_object(key)
            columns["result"] = ["removed"] * len(keys)
        else:
            times = (self.modification_times.get(key, time.time()) for key in keys)
            columns["last_modified"] = [formatdate(seconds, usegmt=True) for seconds in times]
        return pa.table({key: pa.array(cells, pa.string()) for key, cells in columns.items()})

    def authorize_put(self, connection: Connection, match: re.Match[str]) -> dict[str, Any]:
        """Returns the response data of the PUT statement `match`."""
        name = self._find_stage(connection, match)
        prefix = (format_stage_prefix(name) + match["path"]).rstrip("/") + "/"
        is_client_encrypted = "SNOWFLAKE_SSE" not in self._database.internal_stages[name]
        material = {"queryStageMasterKey": "a2V5", "queryId": "1", "smkId": 1}
        return {
            "command": "UPLOAD",
            "src_locations": [match["file"]],
            "autoCompress": not re.search(r"(?i)AUTO_COMPRESS\s*=\s*FALSE", match["options"]),
            "stageInfo": self.build_stage_info(prefix, match["file"].rpartition("/")[2])
            | {"isClientSideEncrypted": is_client_encrypted},
            "encryptionMaterial": material if is_client_encrypted else None,
        }

    def store_upload(self, request: Request) -> Response:
        key = request.path.removeprefix(UPLOAD_PATH)
        self._database.internal_bucket.put_object(key, request.body)
        return Response(200)

    def _find_stage(self, connection: Connection, match: re.Match[str]) -> Name:
        name = connection.resolve_name(split_name(match["stage"]))
        if name not in self._database.internal_stages:
            raise errors.build_not_found_error("Stage", ".".join(name))
        return name

    def _presign_url(self, prefix: str, file_name: str) -> dict[str, Any]:
        url = f"{self._get_base_url()}{UPLOAD_PATH}{prefix}{file_name}?Signature=fake-signature"
        return {"locationType": "GCS", "location": f"b/{prefix}", "creds": {}, "presignedUrl": url}
