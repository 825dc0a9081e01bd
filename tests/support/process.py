"""Locates, starts and stops the binaries under test and the emulators."""

import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

from support.http_server import LOOPBACK

ROOT = Path(__file__).resolve().parents[2]
T = TypeVar("T")


def get_binary_path(name: str) -> Path:
    directory = Path(os.environ.get("SNOWCHUTE_BIN_DIR", ROOT / "target/debug"))
    return _require_path(directory.resolve() / name, "make test-build")


def get_tool_path(path: str) -> Path:
    return _require_path(ROOT / ".tools" / path, "make tools")


def _require_path(path: Path, command: str) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run `{command}`")
    return path


def wait_until(condition: Callable[[], T | None], description: str, timeout_secs: float = 60) -> T:
    """Polls `condition` and returns its first truthy value, or raises TimeoutError."""
    deadline = time.monotonic() + timeout_secs
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout_secs} s waiting for {description}")
        time.sleep(0.01)
    return value


class Process:
    """A child process in its own process group, whose output is captured line by line."""

    def __init__(
        self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None
    ) -> None:
        self.stdout: list[str] = []
        self.stderr: list[str] = []
        self._child = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self.pid = self._child.pid
        self._readers = [
            threading.Thread(target=_collect_lines, args=pair, daemon=True)
            for pair in ((self._child.stdout, self.stdout), (self._child.stderr, self.stderr))
        ]
        for reader in self._readers:
            reader.start()

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    @property
    def output(self) -> str:
        return "\n".join(self.stdout + self.stderr)

    def wait_for_port(self, port: int) -> None:
        def is_listening() -> bool:
            if not self.is_running:
                status = self.wait_for_exit()
                raise RuntimeError(f"{self._child.args!r} exited with {status}:\n{self.output}")
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        wait_until(is_listening, f"port {port}")

    def send_signal(self, signal_number: int) -> None:
        if self.is_running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal_number)

    def wait_for_exit(self, timeout_secs: float = 60) -> int:
        status = self._child.wait(timeout_secs)
        for reader in self._readers:
            reader.join(5)
        return status

    def terminate_group(self) -> int:
        self.send_signal(signal.SIGTERM)
        return self.wait_for_exit()

    def kill_group(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.wait_for_exit()


def _collect_lines(stream: IO[str], lines: list[str]) -> None:
    with stream:
        for line in stream:
            lines.append(line.rstrip("\n"))
