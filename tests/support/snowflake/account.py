"""The fake account of one test: an empty database, served on its own port."""

import json
import re
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from support.buckets import Bucket, LocalBucket
from support.http_server import LOOPBACK, Request, Response, Server, build_json_response
from support.snowflake import auth, context, results, scripting, sessions, sign_in, sql_api, stages
from support.snowflake.connection import Connection
from support.snowflake.engine import Database, Engine
from support.snowflake.lexer import split_statements
from support.snowflake.pipes import Pipes
from support.snowflake.sql_api import SqlApi, SubmittedRequest
from support.snowflake.syntax import SqlSyntaxChecker
from support.snowflake.table_properties import TableProperties


class FakeSnowflake:
    """The schemas PUBLIC and SNOWCHUTE exist, and the stage SNOWCHUTE.WORK reads `stage`."""

    def __init__(self, engine: Engine, syntax_checker: SqlSyntaxChecker, stage: Bucket) -> None:
        self._internal_directory = tempfile.TemporaryDirectory()
        internal_bucket = LocalBucket(Path(self._internal_directory.name) / "stages")
        self.database = Database(engine, engine.create_database(), stage, internal_bucket)
        self.faults = self.database.faults
        self.parameters = self.database.parameters
        self.pipes = Pipes(self.database)
        self.stages = stages.InternalStages(self.database, lambda: self.url)
        self.api = SqlApi(self.database, self._execute_extension)
        self.sessions = sessions.Sessions(self.database, self._execute_extension, self.stages)
        self.sign_in = sign_in.SignInService()
        self.requests: list[SubmittedRequest] = []
        self.unchecked_sql_pattern: str | None = (
            None  # Statements that match are invalid on purpose, and are not passed to sqlfluff.
        )
        self.env = {
            "SNOWFLAKE_TOKEN": auth.ACCESS_TOKEN,
            "SNOWFLAKE_PRIVATE_KEY": auth.export_private_key(),
        }
        self._syntax_checker = syntax_checker
        self._server = Server(self._handle_request)
        self.url: str = self._server.url

    @property
    def statements(self) -> list[str]:
        """All statements received, executed or not. A block is replaced by its body."""
        received = [sql for request in self.requests for sql in request.statements]
        return scripting.flatten_blocks(received)

    @property
    def commit_count(self) -> int:
        """The number of explicit transactions that have committed."""
        return len(self.database.commit_times)

    def format_config(self, login: str = "private_key") -> str:
        """Returns the [snowflake] table. `login` is private_key, token, gcp, azure or aws."""
        options = {
            "account": auth.ACCOUNT,
            "database": self.database.name,
            "schema": "PUBLIC",
            "warehouse": sql_api.WAREHOUSE,
            "role": sql_api.ROLE,
            "user": auth.USER,
            "url": self.url,
        }
        lines = ["[snowflake]", *(f'{key} = "{value}"' for key, value in options.items())]
        if login in ("private_key", "token"):
            lines.append(f'{login} = {{ secret = "SNOWFLAKE_{login.upper()}" }}')
        else:
            lines.append(f'workload_identity = "{login}"')
        return "\n".join(lines) + "\n"

    def write_connection(
        self, directory: Path, name: str = "dev", **overrides: str | int | None
    ) -> dict[str, str]:
        """Appends a connection to `directory`/connections.toml, and returns its environment.

        It has a key pair. `overrides` adds or replaces keys, and None removes one.
        """
        directory.mkdir(parents=True, exist_ok=True)
        key_path, path = directory / "rsa_key.p8", directory / "connections.toml"
        key_path.write_text(auth.export_private_key())
        options = {
            **{"account": auth.ACCOUNT, "user": auth.USER, "private_key_file": str(key_path)},
            **{"protocol": "http", "host": LOOPBACK, "port": self._server.server_port},
            **{
                "database": self.database.name,
                "warehouse": sql_api.WAREHOUSE,
                "role": sql_api.ROLE,
            },
            **overrides,
        }
        lines = [f"{key} = {json.dumps(v)}\n" for key, v in options.items() if v is not None]
        path.touch(0o600)
        path.write_text("".join([path.read_text(), f"[{name}]\n", *lines]))
        return {"SNOWFLAKE_HOME": str(directory)}

    def query_rows(self, sql: str) -> list[dict[str, Any]]:
        """Runs `sql` without recording or fault injection. Returns the last statement's rows."""
        with Connection(self.database, extension=self._execute_extension) as connection:
            tables = [connection.execute_sql(statement) for statement in split_statements(sql)]
        return results.to_python_rows(tables[-1])

    def create_other_database(self) -> str:
        """Creates another database with the schemas PUBLIC and SNOWCHUTE, and returns its name."""
        self.database.other_names.append(self.database.engine.create_database())
        return self.database.other_names[-1]

    def get_properties(self, table: str) -> TableProperties:
        """Returns the mutable policies and clustering key of `table` in PUBLIC."""
        return self.database.properties[self.database.name, "PUBLIC", table.upper()]

    def close(self) -> None:
        with ExitStack() as stack:
            for name in [self.database.name, *self.database.other_names]:
                stack.callback(self.database.engine.drop_database, name)
            stack.callback(self._internal_directory.cleanup)
            stack.callback(self.sessions.close)
            stack.callback(self.pipes.close)
            stack.callback(self.api.wait_for_statements, cancel=True)
            self._server.close()
        if self.api.tracebacks:
            raise AssertionError(
                f"the Snowflake fake raised an exception:\n{self.api.tracebacks[0]}"
            )

    def _execute_extension(self, connection: Connection, sql: str) -> pa.Table | None:
        for execute_sql in (self.pipes.execute_sql, self.stages.execute_sql, context.execute_sql):
            if (result := execute_sql(connection, sql)) is not None:
                return result
        return None

    def _record_request(self, request: Request) -> SubmittedRequest:
        submission = SubmittedRequest(request.method, request.path, request.query, request.headers)
        if request.path.rstrip("/") == sql_api.PATH:
            # `SqlApi` rejects a body from which no statements are parsed.
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                body = json.loads(request.body)
                parameters = body.get("parameters", {})
                submission.parameters = {name.lower(): v for name, v in parameters.items()}
                submission.statements = split_statements(body["statement"])
                submission.body = body
        elif request.path == sessions.QUERY_PATH:
            submission.body = {"statement": json.loads(request.body)["sqlText"]}
            submission.statements = split_statements(submission.body["statement"])
        for sql in scripting.flatten_blocks(submission.statements):
            if self.unchecked_sql_pattern is None or not re.search(self.unchecked_sql_pattern, sql):
                self._syntax_checker.add_statement(sql)
        self.requests.append(submission)
        return submission

    def _handle_request(self, request: Request) -> Response | None:
        submission = self._record_request(request)
        subject = submission.body.get("statement", request.path)
        if status := self.faults.consume_fault("fail_request", subject):
            response = build_json_response(
                status, {"code": f"390{status}", "message": "Try again."}
            )
        else:
            response = self._route_request(request, submission)
            if self.faults.consume_fault("drop_response", subject):
                return None
        submission.status = response.status
        return response

    def _route_request(self, request: Request, submission: SubmittedRequest) -> Response:
        if request.path.startswith(sign_in.PATHS):
            return self.sign_in.handle_request(request)
        if request.path.startswith(("/session", "/queries/", "/chunks/")):
            return self.sessions.handle_request(request)
        if request.path.startswith(stages.UPLOAD_PATH):
            return self.stages.store_upload(request)
        is_snowpipe_request = request.path.startswith("/v1/data/pipes/")
        try:
            token_type = auth.authenticate_request(request.headers)
            if is_snowpipe_request and token_type == auth.TOKEN:
                raise auth.AuthError("Snowpipe requires a key pair or a workload identity.")
        except auth.AuthError as error:
            return build_json_response(401, {"code": "390144", "message": str(error)})
        submission.token_type = token_type
        return (
            self.pipes.handle_request(request)
            if is_snowpipe_request
            else self.api.handle_request(request, submission)
        )
