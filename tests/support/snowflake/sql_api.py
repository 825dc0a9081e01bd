"""The SQL API, version 2: submission, polling, cancellation and pagination."""

import gzip
import json
import re
import threading
import time
import traceback
import uuid
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from support.http_server import Request, Response, build_json_response
from support.snowflake import errors, results, scripting
from support.snowflake.connection import Connection, Extension
from support.snowflake.engine import Database
from support.snowflake.errors import SqlError
from support.snowflake.lexer import TOKEN

PATH = "/api/v2/statements"
ROLE = "LOADER"
WAREHOUSE = "LOADING"
MAX_SQL_BYTES = 1_000_000
_SYNCHRONOUS_SECS = 45
_FIELDS = {"statement", "timeout", "database", "schema", "warehouse", "role", "bindings"}
_PARAMETERS = {
    *("binary_output_format", "client_result_chunk_size", "date_output_format", "query_tag"),
    *("multi_statement_count", "rows_per_resultset", "time_output_format", "timezone"),
    *("timestamp_ltz_output_format", "timestamp_ntz_output_format", "timestamp_output_format"),
    *("timestamp_tz_output_format", "use_cached_result"),
}


@dataclass
class SubmittedRequest:
    """A recorded request. Only a POST of SQL has `body`, `statements` and `parameters`."""

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: dict[str, Any] = field(default_factory=dict)
    statements: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)  # names in lower case
    token_type: str | None = None  # None if authentication failed
    status: int | None = None  # None until the response is sent, and if it was dropped


@dataclass
class _Execution:
    handle: str = field(default_factory=lambda: str(uuid.uuid4()))
    done: threading.Event = field(default_factory=threading.Event)
    cancel: threading.Event = field(default_factory=threading.Event)
    result: pa.Table | None = None
    error: SqlError | None = None
    children: list[str] = field(default_factory=list)
    deferred_polls: int = 0
    timed_out: bool = False


class SqlApi:
    def __init__(self, database: Database, extension: Extension) -> None:
        self.rows_per_partition = 1000
        self.tracebacks: list[str] = []
        self._database = database
        self._extension = extension
        self._executions: dict[str, _Execution] = {}
        self._by_request_id: dict[str, _Execution] = {}
        self._lock = threading.Lock()

    def wait_for_statements(self, cancel: bool = False) -> None:
        """Waits for all running statements, including those whose client has disconnected."""
        executions = list(self._executions.values())
        for execution in executions if cancel else []:
            execution.cancel.set()
        for execution in executions:
            execution.done.wait()

    def handle_request(self, request: Request, submission: SubmittedRequest) -> Response:
        required_headers = ["user-agent", "accept"] + ["content-type"] * (request.method == "POST")
        if missing_headers := [name for name in required_headers if not request.headers.get(name)]:
            return _build_error_response(400, f"Missing header: {missing_headers[0]}")
        match request.method, request.path.removeprefix(PATH).strip("/").split("/"):
            case "POST", [""]:
                return self._submit_statement(request, submission)
            case "GET", [handle] if handle in self._executions:
                return self._poll_statement(
                    self._executions[handle], int(request.query.get("partition", 0))
                )
            case "POST", [handle, "cancel"] if handle in self._executions:
                self._executions[handle].cancel.set()
                return _build_response(
                    200, self._executions[handle], "000604", "57014", "successfully canceled"
                )
        return _build_error_response(404, f"No such statement or endpoint: {request.path}")

    def _submit_statement(self, request: Request, submission: SubmittedRequest) -> Response:
        if not request.headers["content-type"].startswith("application/json"):
            return _build_error_response(415, "The body must be application/json")
        if message := self._validate_request(submission):
            return _build_error_response(400, message)
        if self._database.parameters["AUTOCOMMIT"].upper() != "TRUE":
            message = "Autocommit is expected to be true."
            return build_json_response(400, {"code": "391913", "message": message})
        request_id = request.query.get("requestId", "")
        with self._lock:
            execution = self._by_request_id.get(request_id)
            if not execution or execution.error or request.query.get("retry") != "true":
                execution = _Execution()
                self._executions[execution.handle] = execution
                if request_id:
                    self._by_request_id[request_id] = execution
                threading.Thread(
                    target=self._run_with_timeout, args=(execution, submission), daemon=True
                ).start()
        polls = self._database.faults.consume_fault("respond_async", submission.body["statement"])
        if polls is not None or request.query.get("async") == "true":
            execution.deferred_polls = polls or 0
            return _build_running_response(execution)
        return (
            self._build_result_response(execution, 0)
            if execution.done.wait(_SYNCHRONOUS_SECS)
            else _build_running_response(execution)
        )

    def _validate_request(self, submission: SubmittedRequest) -> str | None:
        body = submission.body
        if not submission.statements:
            return "Unable to parse the payload: it needs a statement"
        if unknown := (body.keys() - _FIELDS - {"parameters"}) | (
            submission.parameters.keys() - _PARAMETERS
        ):
            return f"Unknown field or parameter: {sorted(unknown)}"
        if not isinstance(submission.parameters.get("multi_statement_count", ""), str):
            return "MULTI_STATEMENT_COUNT must be a string"
        if len(body["statement"].encode()) > MAX_SQL_BYTES:
            return "The statement is longer than 1 MB"
        request_id = submission.query.get("requestId")
        if request_id and not re.fullmatch(
            r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", request_id
        ):
            return "requestId must be a UUID"
        for name, expected in (("role", ROLE), ("warehouse", WAREHOUSE)):
            if body.get(name) not in (None, expected):
                return f"The {name} '{body[name]}' does not exist or not authorized."
        return None

    def _run_with_timeout(self, execution: _Execution, submission: SubmittedRequest) -> None:
        def cancel_on_timeout() -> None:
            execution.timed_out = True
            execution.cancel.set()

        timer = threading.Timer(submission.body.get("timeout") or 3600, cancel_on_timeout)
        timer.daemon = True
        timer.start()
        try:
            self._execute_statements(execution, submission)
        except SqlError as error:
            execution.error = error
        except Exception as error:
            self.tracebacks.append(traceback.format_exc())
            execution.error = SqlError(
                "000603", "XX000", f"the fake raised an exception: {error!r}"
            )
        finally:
            timer.cancel()
            execution.done.set()

    def _execute_statements(self, execution: _Execution, submission: SubmittedRequest) -> None:
        body, statements = submission.body, submission.statements
        count = int(submission.parameters.get("multi_statement_count", 1))
        if count not in (0, len(statements)):
            message = f"Actual statement count {len(statements)} did not match the desired"
            raise SqlError("000008", "0A000", f"{message} statement count {count}.")
        if body.get("database") not in (None, self._database.name):
            raise errors.build_not_found_error("Database", body["database"])
        is_multi_statement = len(statements) > 1
        if body.get("bindings"):
            if is_multi_statement:
                raise SqlError("000008", "0A000", "Multiple statements take no bindings.")
            statements = [_bind_parameters(statements[0], body["bindings"])]
        schema = body.get("schema") or "PUBLIC"
        with Connection(self._database, schema, execution.cancel, self._extension) as connection:
            parameters = {name.lower(): value for name, value in body.get("parameters", {}).items()}
            connection.timezone = parameters.get("timezone", connection.timezone)

            def execute_sql(sql: str) -> pa.Table:
                self._database.faults.consume_fault("fail_statement", sql)
                return connection.execute_sql(sql)

            for sql in statements:
                try:
                    execution.result = scripting.run_statement(sql, execute_sql)
                except SqlError as error:
                    wrap = is_multi_statement and not execution.cancel.is_set()
                    raise (_wrap_multi_statement_error(sql, error) if wrap else error) from None
                if is_multi_statement:
                    child = _Execution(result=execution.result, done=execution.done)
                    self._executions[child.handle] = child
                    execution.children.append(child.handle)
        if is_multi_statement:
            text = "Multiple statements executed successfully."
            execution.result = results.build_scalar_result("multiple statement execution", text)

    def _poll_statement(self, execution: _Execution, partition: int) -> Response:
        if self._database.faults.consume_fault("throttle_polls", ""):
            return _build_error_response(429, "Too many requests")
        if execution.deferred_polls:
            execution.deferred_polls -= 1
            return _build_running_response(execution)
        return (
            self._build_result_response(execution, partition)
            if execution.done.is_set()
            else _build_running_response(execution)
        )

    def _build_result_response(self, execution: _Execution, partition: int) -> Response:
        if execution.error and execution.timed_out:
            return _build_response(
                408, execution, "000630", "57014", "Statement reached its timeout."
            )
        if execution.error:
            return _build_response(
                422, execution, execution.error.code, execution.error.state, execution.error.message
            )
        table, size = execution.result, self.rows_per_partition
        assert table is not None
        pages = [table.slice(start, size) for start in range(0, max(len(table), 1), size)]
        if partition >= len(pages):
            return _build_error_response(400, f"No partition {partition}")
        data = {"data": results.encode_rows(pages[partition])}
        if partition:
            headers = {"content-type": "application/json", "content-encoding": "gzip"}
            return Response(200, gzip.compress(json.dumps(data).encode(), 1), headers)
        metadata = {
            "numRows": len(table),
            "format": "jsonv2",
            "rowType": [results.build_row_type(column) for column in table.schema],
            "partitionInfo": [{"rowCount": len(p), "uncompressedSize": p.nbytes} for p in pages],
        }
        extra_fields = {"resultSetMetaData": metadata, "createdOn": int(time.time() * 1000), **data}
        if execution.children:
            extra_fields["statementHandles"] = execution.children
        return _build_response(
            200, execution, "090001", "00000", "Statement executed successfully.", **extra_fields
        )


def _bind_parameters(sql: str, bindings: dict[str, dict[str, str | None]]) -> str:
    casts = {"FIXED": "NUMBER", "REAL": "FLOAT", "BOOLEAN": "BOOLEAN", "TEXT": "VARCHAR"}
    tokens = TOKEN.findall(sql)
    for number, index in enumerate([i for i, token in enumerate(tokens) if token == "?"], 1):
        if not (binding := bindings.get(str(number))):
            raise errors.build_compilation_error("002049", "42601", "Bind variable ? not set.")
        text = binding["value"]
        literal = "'" + text.replace("\\", "\\\\").replace("'", "''") + "'" if text else "''"
        tokens[index] = "NULL" if text is None else f"{literal}::{casts[str(binding['type'])]}"
    return "".join(tokens)


def _wrap_multi_statement_error(sql: str, error: SqlError) -> SqlError:
    """Snowflake runs multiple statements in a script, whose error hides the statement's code."""
    start = sql if len(sql) <= 30 else f"{sql[:30]}..."
    message = (
        "JavaScript execution error: Uncaught Execution of multiple statements failed on statement "
        f'"{start}" (at line 1, position 0).\n{error.message} in SYSTEM$MULTISTMT at '
        "'    throw `Execution of multiple statements failed on statement {0} (at line {1}, "
        "position {2}).`.replace('{1}', LINES[i])' position 4\nstackstrace: \n"
        "SYSTEM$MULTISTMT line: 10"
    )
    return SqlError("100132", "P0000", message)


def _build_response(
    status: int, execution: _Execution, code: str, state: str, message: str, **extra_fields: object
) -> Response:
    handle = {
        "statementHandle": execution.handle,
        "statementStatusUrl": f"{PATH}/{execution.handle}",
    }
    sql_state = {"sqlState": state} if state else {}
    return build_json_response(
        status, {"code": code, "message": message, **sql_state, **handle, **extra_fields}
    )


def _build_running_response(execution: _Execution) -> Response:
    return _build_response(202, execution, "333334", "", "Asynchronous execution in progress.")


def _build_error_response(status: int, message: str) -> Response:
    return build_json_response(status, {"code": f"390{status}", "message": message})
