"""Measures examples/dealer-inventory, from a high-latency local server to the table."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benches.benchmark import BenchmarkResult, assert_equal
from benches.cases import Settings, count_rows
from benches.project import Project, create_project
from support.http_server import Request, Response, Server
from support.process import ROOT, wait_until

LATENCY_SECS = 0.05
ROWS_SQL = "SELECT id, vin, price, postcode FROM vehicles ORDER BY id, vin"


class DealerApi(Server):
    def __init__(self, document_directory: Path) -> None:
        self.documents = sorted(document_directory.glob("*.json"))
        self.requested_paths: list[str] = []
        super().__init__(self._handle_request)

    def _handle_request(self, request: Request) -> Response:
        self.requested_paths.append(request.path)
        time.sleep(LATENCY_SECS)
        document = self.documents[int(request.path.split("/")[2]) - 1]
        return Response(200, document.read_bytes(), {"content-type": "application/json"})


@contextmanager
def _create_example_project(settings: Settings, server: DealerApi) -> Iterator[Project]:
    example_config = (ROOT / "examples/dealer-inventory/snowchute.toml").read_text()
    with create_project(settings) as project:
        (project.path / "snowchute.toml").write_text(
            example_config.replace("https://api.example.com", server.url)
        )
        server.requested_paths.clear()
        yield project


def measure_fan_out(settings: Settings) -> Iterator[BenchmarkResult]:
    document_directory = settings.get_input("cars")
    with closing(DealerApi(document_directory)) as server:
        dealer_count = len(server.documents)
        run_arguments = ("run", "--set", f"id=1..{dealer_count}")
        with _create_example_project(settings, server) as project:
            sample = project.measure_command(project.build_cli_command(*run_arguments))
            rows = project.query_lines(ROWS_SQL)
        assert_equal("rows", len(rows), count_rows("documents", document_directory))
        summary = (
            f"{sample.wall_secs:.1f} s, {sample.cpu_secs:.1f} s of CPU, {sample.peak_mib:.0f} MiB"
        )
        yield BenchmarkResult(
            f"{len(server.requested_paths):,} requests, {len(rows):,} rows", summary
        )

        with _create_example_project(settings, server) as project:
            command = project.build_cli_command(*run_arguments)
            with subprocess.Popen(
                command, env=project.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as process:
                wait_until(
                    lambda: len(server.requested_paths) > dealer_count // 2, "half of the requests"
                )
                process.kill()
            project.measure_command(command)
            assert_equal(
                "the rows are the same after a kill", project.query_lines(ROWS_SQL) == rows, True
            )
        yield BenchmarkResult(
            "killed halfway and run again",
            f"{len(server.requested_paths) - dealer_count} requests repeated",
        )
