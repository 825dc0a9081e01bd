"""Measures whether download, conversion and upload overlap enough to hide a bucket's latency."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benches.benchmark import BenchmarkResult, assert_equal, check_slowdown, run_interleaved
from benches.cases import Settings, count_rows, generate_sized_input
from benches.measure import RunError
from benches.project import create_project

INPUT_FORMATS = {"orders.csv": "csv", "partner.zip": "zip", "events.ndjson": "ndjson"}
POLL_INTERVAL_SECS = 0.1


def _time_load(
    settings: Settings, source: Path, row_count: int, has_high_latency: bool
) -> list[float]:
    """Returns the seconds from the event to its response, and to the last staged file's mtime."""
    with (
        create_project(settings, has_high_latency=has_high_latency) as project,
        ThreadPoolExecutor(1) as pool,
    ):
        key, function = project.add_landing_file(source), project.start_function()
        start, staged_at = time.time(), 0.0
        event = pool.submit(function.send_events, [key])
        # A staged file is deleted after its commit, so poll for it during the load.
        while wait([event], POLL_INTERVAL_SECS).not_done:
            with suppress(FileNotFoundError):
                for file in project.work_directory.rglob("*.parquet"):
                    staged_at = max(staged_at, file.stat().st_mtime)
        responded_at = time.time()
        event.result()
        assert_equal("rows", project.count_rows(), row_count)
    if not staged_at:
        raise RunError("the load ended before a staged file was detected: use a larger --scale")
    return [responded_at - start, staged_at - start]


def _compare_with_directory(
    settings: Settings, name: str, source: Path, row_count: int
) -> Iterator[BenchmarkResult]:
    for core_count in settings.core_counts:
        measure_once = partial(
            _time_load, replace(settings, core_counts=[core_count]), source, row_count
        )
        remote_secs, local_secs = run_interleaved(
            settings.run_count, partial(measure_once, True), partial(measure_once, False)
        )
        for index, milestone in enumerate(["commit", "staged file"]):
            metric = f"{name}, {core_count} core(s), event to {milestone}"
            yield check_slowdown(
                metric, remote_secs[index], "a local directory", local_secs[index], 1.3
            )


def measure_default_size(settings: Settings) -> Iterator[BenchmarkResult]:
    for name, file_format in INPUT_FORMATS.items():
        source = settings.get_input(name)
        yield from _compare_with_directory(settings, name, source, count_rows(file_format, source))


def measure_tenfold_size(settings: Settings) -> Iterator[BenchmarkResult]:
    """Uses an input for which the first and last round trips are negligible. Needs about 12 GB."""
    default_input = settings.get_input("orders.csv")
    with TemporaryDirectory(dir=settings.scratch_directory) as directory:
        generate_sized_input(
            "tenfold", source := Path(directory, default_input.name), default_input
        )
        row_count = 10 * count_rows("csv", default_input)
        yield from _compare_with_directory(
            replace(settings, run_count=1), "ten times orders.csv", source, row_count
        )
