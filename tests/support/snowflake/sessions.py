"""The drivers' protocol, as snowflake-connector-python uses it: login, queries and renewal."""

import gzip
import json
import threading
import uuid
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from support.http_server import Request, Response, build_json_response
from support.snowflake import auth, results, scripting, stages
from support.snowflake.connection import Connection, Extension
from support.snowflake.engine import Database
from support.snowflake.errors import SqlError
from support.snowflake.lexer import split_name, split_statements
from support.snowflake.sql_api import ROLE

QUERY_PATH = "/queries/v1/query-request"
_CHUNK_HEADERS = {"x-amz-server-side-encryption-customer-key": "fake-result-key"}


@dataclass
class _Session:
    connection: Connection
    master_token: str = field(default_factory=lambda: uuid.uuid4().hex)
    lock: threading.Lock = field(default_factory=threading.Lock)
    responses: dict[str, Response] = field(default_factory=dict)  # by request id


class Sessions:
    """`logins` has the data of each login request. A user with `passcode` needs it to log in."""

    def __init__(
        self, database: Database, extension: Extension, internal_stages: stages.InternalStages
    ) -> None:
        self.logins: list[dict[str, Any]] = []
        self.passcode: str | None = None
        self.requires_push = False  # whether a login needs a Duo push, which is approved
        self.rows_per_chunk = 1000
        self._database = database
        self._extension = extension
        self._stages = internal_stages
        self._sessions: dict[str, _Session] = {}  # by token, including expired ones
        self._expired_tokens: set[str] = set()
        self._downloads: dict[str, Response] = {}  # results and chunks, by path

    def expire_tokens(self) -> None:
        self._expired_tokens |= self._sessions.keys()

    def close(self) -> None:
        for session in {id(session): session for session in self._sessions.values()}.values():
            with session.lock:
                session.connection.__exit__()

    def handle_request(self, request: Request) -> Response:
        token = request.headers.get("authorization", "").removeprefix("Snowflake Token=").strip('"')
        if request.path == "/session/v1/login-request":
            return self._open_session(request)
        if request.path == "/session/token-request":
            return self._renew_session(token, json.loads(request.body)["oldSessionToken"])
        if request.path.startswith("/chunks/"):
            has_key = _CHUNK_HEADERS.items() <= request.headers.items()
            return self._downloads[request.path] if has_key else Response(400)
        if token in self._expired_tokens:
            return _build_failure("390112", "Your session has expired. Please login again.")
        if not (session := self._sessions.get(token)):
            return _build_failure("390104", "User must login again to access the service.")
        if request.path != QUERY_PATH:
            return self._downloads[request.path]
        request_id, sql = request.query["requestId"], json.loads(request.body)["sqlText"]
        with session.lock:
            if request_id not in session.responses:
                session.connection.snapshot.advance_snapshot()
                session.responses[request_id] = self._run_query(session, sql, request)
                session.connection.snapshot.release_snapshot()
        if self._database.faults.consume_fault("respond_async", sql) is None:
            return session.responses[request_id]
        path = f"/queries/{request_id}/result"
        self._downloads[path] = session.responses[request_id]
        running = {"success": True, "code": "333334", "data": {"getResultUrl": path}}
        return build_json_response(200, running)

    def _open_session(self, request: Request) -> Response:
        body = json.loads(request.body)
        self.logins.append(data := body["data"])
        try:
            if body.get("inFlightCtx") != "approved":
                auth.authenticate_login(data, self.passcode)
        except auth.AuthError as error:
            return _build_failure("390100", str(error))
        if self.requires_push and body.get("inFlightCtx") != "approved":
            is_push = (body.get("inFlightCtx"), data.get("EXT_AUTHN_DUO_METHOD")) == ("new", "push")
            action, state = ("SUCCESS", "approved") if is_push else ("DUO_ALL", "new")
            step = {"nextAction": f"EXT_AUTHN_{action}", "inFlightCtx": state}
            return build_json_response(200, {"success": False, "data": step})
        if split_name(role := request.query.get("roleName", ROLE)) != [ROLE]:
            message = f"Role '{role}' specified in the connect string does not exist or not"
            return _build_failure("390189", f"{message} authorized.")
        connection = Connection(self._database, extension=self._extension)
        # A login ignores a schema that does not exist.
        [schema] = split_name(request.query.get("schemaName", "PUBLIC"))
        if schema in connection.list_schemas(self._database.name):
            connection.use_schema(self._database.name, schema)
        parameters = data.get("SESSION_PARAMETERS", {})
        connection.timezone = parameters.get("TIMEZONE", connection.timezone)
        if "AUTOCOMMIT" in parameters:
            connection.execute_sql(f"ALTER SESSION SET AUTOCOMMIT = {parameters['AUTOCOMMIT']}")
        connection.snapshot.release_snapshot()
        return self._issue_token(_Session(connection), "token")

    def _renew_session(self, master_token: str, old_token: str) -> Response:
        session = self._sessions.get(old_token)
        if not session or session.master_token != master_token:
            return _build_failure("390115", "Master token is invalid.")
        return self._issue_token(session, "sessionToken")

    def _issue_token(self, session: _Session, field_name: str) -> Response:
        self._sessions[token := uuid.uuid4().hex] = session
        return _build_success({field_name: token, "masterToken": session.master_token})

    def _run_query(self, session: _Session, sql: str, request: Request) -> Response:
        def execute_sql(statement: str) -> pa.Table:
            self._database.faults.consume_fault("fail_statement", statement)
            return session.connection.execute_sql(statement)

        if len(statements := split_statements(sql)) > 1:
            message = "Multiple SQL statements in a single API call are not supported"
            return _build_failure("000006", message)
        try:
            if match := stages.PUT.fullmatch(sql):
                self._database.faults.consume_fault("fail_statement", sql)
                return _build_success(self._stages.authorize_put(session.connection, match))
            table = scripting.run_statement(statements[0], execute_sql)
        except SqlError as error:
            return _build_failure(error.code, error.message)
        rows, size = results.encode_rows(table), self.rows_per_chunk
        chunks = []
        for start in range(size, len(rows), size):
            path = f"/chunks/{uuid.uuid4()}"
            body = gzip.compress(json.dumps(rows[start : start + size])[1:-1].encode())
            self._downloads[path] = Response(200, body, {"content-encoding": "gzip"})
            chunks.append({"url": f"http://{request.headers['host']}{path}"})
        data = {"rowtype": list(map(results.build_row_type, table.schema)), "rowset": rows[:size]}
        chunk_data = {"chunks": chunks, "chunkHeaders": _CHUNK_HEADERS} if chunks else {}
        return _build_success(data | chunk_data)


def _build_success(data: object) -> Response:
    return build_json_response(200, {"success": True, "code": None, "message": None, "data": data})


def _build_failure(code: str, message: str) -> Response:
    failure = {"success": False, "code": code, "message": message, "data": None}
    return build_json_response(200, failure)
