"""Runs a process that listens on $PORT, and sends storage events to it."""

import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benches.measure import RunError

LOOPBACK = "127.0.0.1"
START_TIMEOUT_SECS, RESPONSE_TIMEOUT_SECS = 30, 600


def _build_event_request(key: str) -> bytes:
    body = json.dumps({"bucket": "landing", "name": key})
    return (
        f"POST / HTTP/1.1\r\nhost: {LOOPBACK}\r\ncontent-type: application/json\r\n"
        "ce-type: google.cloud.storage.object.v1.finalized\r\n"
        f"content-length: {len(body)}\r\n\r\n{body}"
    ).encode()


class Service:
    def __init__(
        self,
        command: Sequence[str | Path],
        directory: Path,
        env: Mapping[str, str],
        cores: Sequence[int],
    ) -> None:
        with socket.create_server((LOOPBACK, 0)) as probe:
            self.port: int = probe.getsockname()[1]
        log_descriptor, log_path = tempfile.mkstemp(".log", dir=directory)
        self._log_path = Path(log_path)
        self.start_time = time.perf_counter()
        self._child = subprocess.Popen(
            command,
            cwd=directory,
            env={**env, "PORT": str(self.port)},
            stdout=log_descriptor,
            stderr=log_descriptor,
            start_new_session=True,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        os.close(log_descriptor)

    def wait_for_port(self) -> None:
        while (
            self._child.poll() is None
            and time.perf_counter() < self.start_time + START_TIMEOUT_SECS
        ):
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, self.port)) == 0:
                    return
            time.sleep(0.0002)
        raise self._build_error("the process did not listen on $PORT")

    def send_events(self, keys: Sequence[str], concurrency: int = 1) -> None:
        """Sends one event for each key, over `concurrency` keep-alive connections."""
        with ThreadPoolExecutor(concurrency) as pool:
            list(
                pool.map(
                    self._send_on_connection, (keys[n::concurrency] for n in range(concurrency))
                )
            )

    def _send_on_connection(self, keys: Sequence[str]) -> None:
        # A raw socket uses much less CPU than http.client, which would slow the measured program.
        try:
            with (
                socket.create_connection(
                    (LOOPBACK, self.port), RESPONSE_TIMEOUT_SECS
                ) as connection,
                connection.makefile("rb") as responses,
            ):
                for key in keys:
                    connection.sendall(_build_event_request(key))
                    status, length = responses.readline(), 0
                    while header := responses.readline().strip().lower():
                        if header.startswith(b"content-length:"):
                            length = int(header.partition(b":")[2])
                    responses.read(length)
                    if not status.startswith(b"HTTP/1.1 200"):
                        raise self._build_error(f"the response status for {key} was {status!r}")
        except OSError as error:
            raise self._build_error(str(error)) from error

    @property
    def peak_mib(self) -> float:
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def kill_group(self) -> None:
        if self._child.returncode is None:
            # Kill the process group, because gunicorn forks its workers.
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()

    def _build_error(self, message: str) -> RunError:
        return RunError(f"{message}: {self._log_path.read_text(errors='replace')[-600:]}")
