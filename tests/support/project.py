"""A temporary project directory in which tests run the real binaries."""

import json
import os
import subprocess
from contextlib import ExitStack, closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from support.buckets import Bucket, CloudEmulators, LocalBucket
from support.certificates import create_self_signed_pem
from support.hosts import HOSTS, Host
from support.identity import IdentityService
from support.process import Process, get_binary_path
from support.snowflake import FakeSnowflake


class Project:
    """Defaults to local buckets and the embedded warehouse. Each `use_*` rewrites the config."""

    def __init__(self, path: Path, clouds: CloudEmulators, proxy_url: str) -> None:
        self.path = path
        self.landing: Bucket = LocalBucket(path / "landing")
        self.work: Bucket = LocalBucket(path / ".snowchute/work")
        self.snowflake: FakeSnowflake | None = None
        self.identity: IdentityService | None = None
        self.hosts: list[Host] = []
        certificate_path = path.parent / f"{path.name}-root.pem"
        certificate_path.write_bytes(create_self_signed_pem(("unused.test",)))
        self.env = {
            "PATH": os.defpath,
            "HOME": str(path),
            "NO_COLOR": "1",
            # A real gcloud, az or aws on PATH must not run.
            "SNOWCHUTE_CLI_LOGIN": "false",
            "RUST_BACKTRACE": "1",
            # Parsing the system's root certificates would double the CPU time of a short command.
            "SSL_CERT_FILE": str(certificate_path),
            # Sends requests for any non-loopback address, such as a metadata server, to the
            # blocking proxy.
            "HTTP_PROXY": proxy_url,
            "HTTPS_PROXY": proxy_url,
            "NO_PROXY": "127.0.0.1,localhost",
        }
        self._clouds = clouds
        self._login = ""
        self._toml: str | None = None
        self._exit_stack = ExitStack()

    def write_config(self, toml: str = "") -> None:
        """Writes snowchute.toml: [storage], [snowflake] if in use, and then `toml`.

        Keys at the top of `toml` therefore join the last of those tables.
        """
        self._toml = toml
        urls = {"landing": self.landing.url, "work": self.work.url}
        storage = "".join(f"{key} = {json.dumps(url)}\n" for key, url in urls.items())
        snowflake = self.snowflake.format_config(self._login) if self.snowflake else ""
        self.write_file("snowchute.toml", f"[storage]\n{storage}\n{snowflake}\n{toml}\n")

    def use_buckets(self, kind: str) -> None:
        """Replaces `landing` and `work` with empty buckets of `kind`: s3, gcs or azure.

        The kind `local` keeps the default directories.
        """
        if kind != "local":
            self.landing = self._clouds.create_bucket(kind, "landing")
            self.work = self._clouds.create_bucket(kind, "work")
        self.env |= self.work.env
        if self.snowflake:
            self.snowflake.database.stage = self.work
        self.write_config(self._toml or "")

    def use_snowflake(self, snowflake: FakeSnowflake, login: str = "private_key") -> None:
        """`login` is private_key, token, or the cloud of a workload identity: gcp, azure or aws."""
        self.snowflake, self._login = snowflake, login
        snowflake.database.stage = self.work
        self.env |= snowflake.env
        if login not in ("private_key", "token"):
            self.identity = self._exit_stack.enter_context(closing(IdentityService(login)))
            self.env |= self.identity.env
        self.write_config(self._toml or "")

    def write_file(self, name: str, data: bytes | str) -> Path:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def run_cli(
        self, *args: str | Path, status: int | None = 0, env: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs `snowchute`, and checks its exit status unless `status` is None."""
        result = subprocess.run(
            [get_binary_path("snowchute"), *args],
            cwd=self.path,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=240,
            check=False,
        )
        if status not in (None, result.returncode):
            raise AssertionError(
                f"snowchute {' '.join(map(str, args))} exited with {result.returncode}, "
                f"not {status}:\n{result.stdout}{result.stderr}"
            )
        return result

    def spawn_cli(self, *args: str | Path) -> Process:
        """Starts `snowchute` in the background. `close` kills it."""
        process = Process([get_binary_path("snowchute"), *args], self.env, self.path)
        self._exit_stack.callback(process.kill_group)
        return process

    def query_rows(self, sql: str) -> list[dict[str, Any]]:
        """Returns the rows of `snowchute query`, with lower-case names and Decimal fractions."""
        rows = json.loads(
            self.run_cli("query", sql, "--format", "json").stdout, parse_float=Decimal
        )
        return [{name.lower(): value for name, value in row.items()} for row in rows]

    def query_column(self, sql: str) -> list[Any]:
        """Returns the values of a single-column query."""
        return [value for row in self.query_rows(sql) for value in row.values()]

    def start_function(
        self,
        host: str = "cloud-run",
        function: str = "object-created",
        env: dict[str, str] | None = None,
    ) -> Host:
        """Starts `function` on `host`: cloud-run, azure, lambda or lambda-emulator."""
        function_host = HOSTS[host](get_binary_path(function), self.path, self.env | (env or {}))
        self.hosts.append(self._exit_stack.enter_context(closing(function_host)))
        return function_host

    def close(self) -> None:
        self._exit_stack.close()
