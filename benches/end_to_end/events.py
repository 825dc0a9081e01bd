"""Measures events for 10-row files. object-created commits each; the baseline only converts it."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benches.benchmark import BenchmarkResult, assert_equal, check_speedup, run_interleaved
from benches.cases import Settings, count_rows
from benches.project import Project, create_project
from benches.service import LOOPBACK, Service

BASELINE_NAME = "Python and DuckDB"
ROWS_PER_FILE, EVENT_COUNT, WARM_UP_EVENT_COUNT = 10, 1000, 64


def write_small_files(project: Project, file_count: int) -> list[str]:
    """Writes files with distinct content, so that none is a duplicate. Returns their keys."""
    header, _, body = project.settings.get_input("tiny.csv").read_bytes().partition(b"\n")
    keys = [f"{index}.csv" for index in range(file_count)]
    for index, key in enumerate(keys, 1):
        (project.landing_directory / key).write_bytes(b"%b\n%d%b" % (header, index, body))
    return keys


def _start_program(project: Project, is_snowchute: bool, worker_count: int = 1) -> Service:
    if is_snowchute:
        return project.start_function()
    project.work_directory.mkdir(exist_ok=True)
    source = Path(__file__).parents[1] / "baseline_function.py"
    command = [sys.executable, "-m", "functions_framework", "--host", LOOPBACK]
    return project.start_service(
        [*command, "--source", source, "--target", "convert_file"], (), WORKERS=str(worker_count)
    )


def _check_row_count(project: Project, is_snowchute: bool, keys: list[str]) -> None:
    row_count = (
        project.count_rows() if is_snowchute else count_rows("parquet", project.work_directory)
    )
    assert_equal("rows", row_count, ROWS_PER_FILE * len(keys))


def _time_cold_starts(settings: Settings, is_snowchute: bool) -> list[float]:
    """Times two starts: the first creates the warehouse and the table; the second reuses them."""
    secs = []
    with create_project(settings) as project:
        keys = write_small_files(project, 2)
        for key in keys:
            function = _start_program(project, is_snowchute)
            function.send_events([key])
            secs.append(time.perf_counter() - function.start_time)
            function.kill_group()
        _check_row_count(project, is_snowchute, keys)
    return secs


def measure_cold_start(settings: Settings) -> Iterator[BenchmarkResult]:
    measure_once = partial(_time_cold_starts, settings)
    # A cold start is short, so a stable median needs more runs.
    snowchute_secs, baseline_secs = run_interleaved(
        3 * settings.run_count, partial(measure_once, True), partial(measure_once, False)
    )
    for index, scenario in enumerate(["a new warehouse", "an existing table"]):
        yield check_speedup(
            f"start to first commit, into {scenario}",
            snowchute_secs[index],
            BASELINE_NAME,
            baseline_secs[index],
            10,
        )


def _time_warm_event(settings: Settings, concurrency: int, is_snowchute: bool) -> list[float]:
    event_count = settings.scale_count(EVENT_COUNT, minimum=concurrency)
    with create_project(settings) as project:
        keys = write_small_files(project, WARM_UP_EVENT_COUNT + event_count)
        # One worker process per core prevents the GIL from limiting the baseline.
        function = _start_program(
            project, is_snowchute, worker_count=min(concurrency, max(settings.core_counts))
        )
        function.send_events(keys[:WARM_UP_EVENT_COUNT], concurrency)
        start = time.perf_counter()
        function.send_events(keys[WARM_UP_EVENT_COUNT:], concurrency)
        secs = time.perf_counter() - start
        _check_row_count(project, is_snowchute, keys)
    return [secs / event_count]


def measure_warm_events(settings: Settings) -> Iterator[BenchmarkResult]:
    for concurrency in (1, 16):
        measure_once = partial(_time_warm_event, settings, concurrency)
        [snowchute_secs], [baseline_secs] = run_interleaved(
            settings.run_count, partial(measure_once, True), partial(measure_once, False)
        )
        yield check_speedup(
            f"events, concurrency {concurrency}",
            snowchute_secs,
            BASELINE_NAME,
            baseline_secs,
            2,
            lambda secs: f"{1 / secs:,.0f} per second",
        )
