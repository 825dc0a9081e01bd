"""Creates a temporary project, and runs the measured programs in it."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benches.cases import SNOWCHUTE, Settings, build_module_command
from benches.measure import (
    RunError,
    Sample,
    list_benchmark_cores,
    list_spare_cores,
    measure_command,
)
from benches.service import LOOPBACK, Service

ORDERS_PIPELINE = '[pipelines.orders]\nfiles = "*"\ntable = "orders"\n'
LATENCY_MS, MB_PER_SECOND = 30, 50


class Project:
    """Uses the embedded warehouse, and the directories `landing` and `work` as buckets."""

    def __init__(self, settings: Settings, path: Path, proxy_url: str, stack: ExitStack) -> None:
        self.settings, self.path, self._stack = settings, path, stack
        self.landing_directory, self.work_directory = path / "landing", path / "work"
        self.landing_directory.mkdir()
        self.env = {
            "PATH": os.defpath,
            "HOME": str(path),
            "PYTHONPATH": str(Path(__file__).resolve().parents[1]),
            "SNOWCHUTE_CONFIG": str(path / "snowchute.toml"),
            "SNOWCHUTE_BIND": LOOPBACK,
            "HTTP_PROXY": proxy_url,
            "HTTPS_PROXY": proxy_url,
            "NO_PROXY": LOOPBACK,
        }

    def write_config(self, pipelines: str, has_high_latency: bool = False) -> None:
        """Writes snowchute.toml. With `has_high_latency`, benches.s3 serves the two directories."""
        scheme = "s3://" if has_high_latency else ""
        storage = f'[storage]\nlanding = "{scheme}landing"\nwork = "{scheme}work"\n'
        (self.path / "snowchute.toml").write_text(storage + pipelines)
        if has_high_latency:
            # A real bucket uses none of the function's cores, so the fake runs on any spare cores.
            command = build_module_command("s3", self.path, LATENCY_MS, MB_PER_SECOND)
            server = self.start_service(command, list_spare_cores(max(self.settings.core_counts)))
            self.env |= {
                "AWS_ENDPOINT": f"http://{LOOPBACK}:{server.port}",
                "AWS_ALLOW_HTTP": "true",
                "AWS_REGION": "us-east-1",
                "AWS_ACCESS_KEY_ID": "FAKEACCESSKEY",
                "AWS_SECRET_ACCESS_KEY": "fake",
            }

    def add_landing_file(self, source: Path, key: str = "") -> str:
        """Adds `source` and returns its key. A hard link avoids writeback during the timed run."""
        key = key or source.name
        try:
            os.link(source, self.landing_directory / key)
        except OSError:
            shutil.copyfile(source, self.landing_directory / key)
        return key

    def start_service(
        self, command: Sequence[str | Path], cores: Sequence[int] = (), **env: str
    ) -> Service:
        cores = cores or list_benchmark_cores(max(self.settings.core_counts))
        service = Service(command, self.path, self.env | env, cores)
        self._stack.callback(service.kill_group)
        service.wait_for_port()
        return service

    def start_function(self, name: str = "object-created") -> Service:
        return self.start_service([self.settings.binary_directory / name])

    def measure_command(self, command: Sequence[str | Path], core_count: int = 0) -> Sample:
        return measure_command(command, core_count or max(self.settings.core_counts), self.env)

    def build_cli_command(self, *args: str | Path) -> list[str | Path]:
        return [self.settings.binary_directory / SNOWCHUTE, *args]

    def capture_lines(self, command: Sequence[str | Path]) -> list[str]:
        result = subprocess.run(command, env=self.env, capture_output=True, text=True)
        if result.returncode:
            raise RunError(f"exit status {result.returncode}: {result.stderr[-600:]}")
        return result.stdout.splitlines()

    def query_lines(self, sql: str) -> list[str]:
        return self.capture_lines(self.build_cli_command("query", sql, "--format", "csv"))[1:]

    def count_rows(self) -> int:
        return int(self.query_lines("SELECT count(*) FROM orders")[0])


@contextmanager
def create_project(
    settings: Settings, pipelines: str = ORDERS_PIPELINE, has_high_latency: bool = False
) -> Iterator[Project]:
    with (
        TemporaryDirectory(dir=settings.scratch_directory) as directory,
        socket.socket() as proxy_socket,
        ExitStack() as stack,
    ):
        # This proxy port never listens, so any request to a non-loopback host fails.
        proxy_socket.bind((LOOPBACK, 0))
        url = f"http://{LOOPBACK}:{proxy_socket.getsockname()[1]}"
        project = Project(settings, Path(directory), url, stack)
        project.write_config(pipelines, has_high_latency)
        yield project
