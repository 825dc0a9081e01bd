"""Snowpipe: pipes and their file formats, the queue, the load history and the REST API."""

import json
import re
import threading
import traceback
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pyarrow as pa

from support.http_server import Request, Response, build_json_response
from support.process import wait_until
from support.snowflake import errors, results, staged
from support.snowflake.connection import Connection, parse_statement
from support.snowflake.engine import Database, Name
from support.snowflake.lexer import NAME, split_name

_FLAGS = re.IGNORECASE | re.DOTALL
_CREATE = re.compile(
    rf"CREATE\s+(OR\s+REPLACE\s+)?(PIPE|FILE\s+FORMAT)\s+(IF\s+NOT\s+EXISTS\s+)?({NAME})(.*)",
    _FLAGS,
)
_REFRESH = re.compile(rf"ALTER\s+PIPE\s+({NAME})\s+REFRESH(?:\s+PREFIX\s*=\s*'(.*?)')?(.*)", _FLAGS)
_DROP_SCHEMA = re.compile(rf"DROP\s+SCHEMA\s+(?:IF\s+EXISTS\s+)?({NAME})", _FLAGS)
_DROP = re.compile(rf"DROP\s+(PIPE|FILE\s+FORMAT)\s+(IF\s+EXISTS\s+)?({NAME})", _FLAGS)
QUEUED = "LOAD_IN_PROGRESS"
MAX_SCANS_PER_RECORD = 5  # Snowflake documents the limit as "a handful of times"


@dataclass
class PipeFile:
    received: datetime
    status: str = QUEUED
    finished: datetime | None = None
    row_count: int = 0
    error: str | None = None
    scan_count: int = 0  # how often loadHistoryScan has returned it


@dataclass
class Pipe:
    copy: staged.CopyPlan
    auto_ingest: bool
    notified_paths: set[str]  # files whose notification was delivered or dropped
    # by path relative to the pipe's location
    history: dict[str, PipeFile] = field(default_factory=dict)
    events: list[str] = field(default_factory=list)  # paths, in order of completion

    def enqueue_file(self, path: str) -> None:
        """Queues `path` unless it is in the pipe's history, even as a failure."""
        self.history.setdefault(path, PipeFile(datetime.now(UTC)))


class Pipes:
    def __init__(self, database: Database) -> None:
        self.by_name: dict[Name, Pipe] = {}
        self.is_paused = False  # files stay queued while this is set
        self.drops_notifications = False  # auto-ingest misses files written while this is set
        self.fail_matching: str | None = None  # files whose path matches fail to load
        self._database = database
        self._lock = threading.RLock()
        self._stop = threading.Event()
        self._traceback = ""
        self._loader = threading.Thread(target=self._load_until_stopped, daemon=True)
        self._loader.start()

    def wait_until_drained(self) -> None:
        """Waits until every staged file is queued and, unless `is_paused` is set, loaded."""
        with self._lock:
            self._deliver_notifications()
        wait_until(
            lambda: self.is_paused or self._traceback or not self._list_queued_files(),
            "the pipes to drain",
        )

    def close(self) -> None:
        self._stop.set()
        self._loader.join()
        if self._traceback:
            raise AssertionError(f"the Snowpipe fake raised an exception:\n{self._traceback}")

    def execute_sql(self, connection: Connection, sql: str) -> pa.Table | None:
        """Executes `sql` if it is DDL for a pipe or a file format. Otherwise returns None."""
        if match := _DROP_SCHEMA.match(sql):
            self._drop_schema_objects(split_name(match[1])[-1])
        if not (match := _CREATE.match(sql) or _REFRESH.match(sql) or _DROP.match(sql)):
            return None
        connection.commit_transaction()
        with self._lock:
            if match.re is _CREATE:
                return self._create_object(connection, match)
            if match.re is _REFRESH:
                return self._refresh_pipe(
                    self._find_pipe(connection, match[1]), match[2] or "", match[3]
                )
            name = connection.resolve_name(split_name(match[3]))
            if match[1].upper() != "PIPE":
                self._database.file_formats.pop(name, None)
            elif self.by_name.pop(name, None) is None and not match[2]:
                raise errors.build_not_found_error("Pipe", ".".join(name))
            return results.build_status_result()

    def _drop_schema_objects(self, schema: str) -> None:
        """Dropping a schema drops every object in it."""
        with self._lock:
            for objects in (self.by_name, self._database.file_formats):
                for name in [name for name in objects if name[1] == schema]:
                    del objects[name]

    def _find_pipe(self, connection: Connection, text: str) -> Pipe:
        name = connection.resolve_name(split_name(text))
        if name not in self.by_name:
            raise errors.build_not_found_error("Pipe", ".".join(name))
        return self.by_name[name]

    def _create_object(self, connection: Connection, match: re.Match[str]) -> pa.Table:
        or_replace, kind, if_not_exists, text, remainder = match.groups()
        name = connection.resolve_name(split_name(text))
        is_pipe = kind.upper() == "PIPE"
        if name in (self.by_name if is_pipe else self._database.file_formats) and not or_replace:
            if not if_not_exists:
                raise errors.build_compilation_error(
                    "002002", "42710", f"Object '{name[2]}' already exists."
                )
            return results.build_status_result(f"{name[2]} already exists, statement succeeded.")
        if not is_pipe:
            self._database.file_formats[name] = remainder
            return results.build_status_result(f"File format {name[2]} successfully created.")
        options, *body = re.split(r"\bAS\s+(?=COPY\b)", remainder, maxsplit=1, flags=_FLAGS)
        if not body or re.search(r"\bFILES\s*=|ON_ERROR\s*=\s*'?ABORT", body[0], _FLAGS):
            message = "A pipe needs a COPY statement without FILES or ABORT_STATEMENT."
            raise errors.build_compilation_error("001003", "42000", message)
        copy = staged.plan_copy(parse_statement(body[0]))
        connection.check_copy(copy)
        auto_ingest = bool(re.search(r"AUTO_INGEST\s*=\s*TRUE", options, _FLAGS))
        existing_paths = set(staged.list_files(staged.locate_stage(self._database), copy.prefix))
        self.by_name[name] = Pipe(copy, auto_ingest, existing_paths)
        return results.build_status_result(f"Pipe {name[2]} successfully created.")

    def _refresh_pipe(self, pipe: Pipe, prefix: str, remainder: str) -> pa.Table:
        if remainder.strip():
            raise NotImplementedError(f"ALTER PIPE ... REFRESH {remainder}")
        paths = staged.list_files(staged.locate_stage(self._database), pipe.copy.prefix)
        sent = [path for path in paths if path.startswith(prefix) and path not in pipe.history]
        for path in sent:
            pipe.enqueue_file(path)
        return pa.table({"File": sent, "Status": ["SENT"] * len(sent)})

    def _list_queued_files(self) -> list[tuple[Pipe, str]]:
        with self._lock:
            return [
                (pipe, path)
                for pipe in self.by_name.values()
                for path, file in pipe.history.items()
                if file.status == QUEUED
            ]

    def _deliver_notifications(self) -> None:
        for pipe in self.by_name.values():
            if pipe.auto_ingest:
                for path in staged.list_files(
                    staged.locate_stage(self._database), pipe.copy.prefix
                ):
                    if path not in pipe.notified_paths and not self.drops_notifications:
                        pipe.enqueue_file(path)
                    pipe.notified_paths.add(path)

    def _load_until_stopped(self) -> None:
        try:
            while not self._stop.wait(0.05):
                with self._lock:
                    self._deliver_notifications()
                for pipe, path in self._list_queued_files():
                    if not self.is_paused and not self._stop.is_set():
                        self._load_file(pipe, path)
        except Exception:
            self._traceback = traceback.format_exc()

    def _load_file(self, pipe: Pipe, path: str) -> None:
        file = replace(pipe.history[path], status="LOADED")
        try:
            if self.fail_matching is not None and re.search(self.fail_matching, path):
                raise errors.SqlError("100152", "22000", "Error parsing the parquet file")
            with Connection(self._database, "SNOWCHUTE", self._stop) as connection:
                report = connection.execute_copy(replace(pipe.copy, files=[path]))
            file.row_count = report["rows_loaded"][0].as_py()
        except errors.SqlError as error:
            file.status, file.error = "LOAD_FAILED", error.message
        file.finished = datetime.now(UTC)
        with self._lock:
            pipe.history[path] = file
            pipe.events.append(path)

    def handle_request(self, request: Request) -> Response:
        text, _, action = unquote(request.path).removeprefix("/v1/data/pipes/").rpartition("/")
        with self._lock:
            # The name in the URL is case-sensitive, quoted or not.
            pipes = [p for n, p in self.by_name.items() if ".".join(n) == text.replace('"', "")]
            if not pipes:
                return _build_error_response(
                    404, f"Specified object does not exist or not authorized: {text}"
                )
            match request.method, action:
                case "POST", "insertFiles":
                    return _insert_files(pipes[0], request)
                case "GET", "insertReport":
                    return _build_insert_report(pipes[0], text, request.query)
                case "GET", "loadHistoryScan":
                    return _scan_load_history(pipes[0], text, request.query)
        return _build_error_response(404, f"no such endpoint: {action}")


def _build_error_response(status: int, message: str) -> Response:
    return build_json_response(
        status, {"code": f"390{status}", "message": message, "success": False}
    )


def _insert_files(pipe: Pipe, request: Request) -> Response:
    try:
        if request.headers.get("content-type", "").startswith("text/plain"):
            paths = request.body.decode().splitlines()
        else:
            paths = [file["path"] for file in json.loads(request.body)["files"]]
    except (ValueError, KeyError, TypeError):
        return _build_error_response(400, "the body is not a list of files")
    if not 0 < len(paths) <= 5000 or any(len(path.encode()) > 1024 for path in paths):
        return _build_error_response(400, "send 1 to 5,000 paths of at most 1,024 bytes")
    for path in paths:
        pipe.enqueue_file(path)
    body = {"requestId": request.query.get("requestId"), "responseCode": "SUCCESS"}
    return build_json_response(200, body)


def _build_insert_report(pipe: Pipe, name: str, query: dict[str, str]) -> Response:
    start = int(query.get("beginMark", "1_0").rpartition("_")[2])
    oldest = datetime.now(UTC) - timedelta(minutes=10)
    recent = [p for p in pipe.events[start:] if (pipe.history[p].finished or oldest) > oldest]
    queued = [path for path, file in pipe.history.items() if file.status == QUEUED]
    report = {"pipe": name, "completeResult": True, "nextBeginMark": f"1_{len(pipe.events)}"}
    return build_json_response(
        200, report | {"files": [_build_file_entry(pipe, p) for p in recent + queued]}
    )


def _scan_load_history(pipe: Pipe, name: str, query: dict[str, str]) -> Response:
    try:
        start = datetime.fromisoformat(query["startTimeInclusive"])
        end = datetime.fromisoformat(query.get("endTimeExclusive", datetime.now(UTC).isoformat()))
        times = {path: file.finished or file.received for path, file in pipe.history.items()}
        paths = sorted(
            (path for path in times if start <= times[path] < end), key=times.__getitem__
        )
    except (KeyError, ValueError, TypeError):
        return _build_error_response(400, "startTimeInclusive must be an ISO 8601 time with a zone")
    page = paths[:10_000]
    if any(pipe.history[path].scan_count >= MAX_SCANS_PER_RECORD for path in page):
        return _build_error_response(429, "Request rate limit exceeded.")
    for path in page:
        pipe.history[path].scan_count += 1
    scan = {
        "pipe": name,
        "completeResult": len(page) == len(paths),
        "startTimeInclusive": _format_timestamp(start),
        "endTimeExclusive": _format_timestamp(end),
        "rangeStartTime": _format_timestamp(times[page[0]]) if page else None,
        "rangeEndTime": _format_timestamp(times[page[-1]]) if page else None,
        "files": [_build_file_entry(pipe, path) for path in page],
    }
    return build_json_response(200, scan)


def _build_file_entry(pipe: Pipe, path: str) -> dict[str, object]:
    file = pipe.history[path]
    return {
        "path": path,
        "stageLocation": pipe.copy.prefix,
        "timeReceived": _format_timestamp(file.received),
        "lastInsertTime": _format_timestamp(file.finished or file.received),
        "rowsInserted": file.row_count,
        "rowsParsed": file.row_count,
        "errorsSeen": int(file.error is not None),
        "errorLimit": 1,
        "complete": file.status != QUEUED,
        "status": file.status,
    } | ({"firstError": file.error} if file.error else {})


def _format_timestamp(timestamp: datetime) -> str:
    return timestamp.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
