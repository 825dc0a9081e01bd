"""Measures peak memory. These benchmarks ignore --runs, because CPU load barely affects memory."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benches.benchmark import BenchmarkResult, assert_equal, check_peak_memory
from benches.cases import CASES, SNOWCHUTE, ConversionCase, Settings, generate_sized_input
from benches.end_to_end.extract import check_members
from benches.project import ORDERS_PIPELINE, create_project

MAX_FUNCTION_MIB = 128
MAX_CONVERT_MIB = {"csv": 64, "csv.gz": 64, "zip": 100, "json-lines": 64}
LOAD_COUNT, ROWS_PER_LOAD = 64, 60_000
HUGE_MEMBER_KILOROWS = 6_000  # about 5 GB uncompressed


def _measure_function_loads(settings: Settings, groups: set[str]) -> Iterator[BenchmarkResult]:
    for case in CASES:
        if (
            not isinstance(case, ConversionCase)
            or case.group not in groups
            or case.file_format == "documents"
        ):
            continue
        case.prepare_input(settings)
        records = f'records = "{case.records}"\n' if case.records else ""
        with create_project(settings, ORDERS_PIPELINE + records, has_high_latency=True) as project:
            function = project.start_function()
            function.send_events([project.add_landing_file(settings.input_directory / case.source)])
            secs, peak_mib = time.perf_counter() - function.start_time, function.peak_mib
            assert_equal("rows", project.count_rows(), case.row_count)
        yield check_peak_memory(
            f"{case.name}, bucket to commit in {secs:.1f} s", peak_mib, MAX_FUNCTION_MIB
        )


def measure_single_load(settings: Settings) -> Iterator[BenchmarkResult]:
    return _measure_function_loads(settings, {"main"})


def measure_other_inputs(settings: Settings) -> Iterator[BenchmarkResult]:
    return _measure_function_loads(settings, {"wide", "exports"})


def measure_concurrent_loads(settings: Settings) -> Iterator[BenchmarkResult]:
    row_count = settings.scale_count(ROWS_PER_LOAD)
    source = settings.get_orders_input(40, 1, row_count)
    with create_project(settings, has_high_latency=True) as project:
        keys = [project.add_landing_file(source, f"{index}.csv") for index in range(LOAD_COUNT)]
        function = project.start_function()
        function.send_events(keys, concurrency=LOAD_COUNT)
        assert_equal("rows", project.count_rows(), LOAD_COUNT * row_count)
        metric = f"{LOAD_COUNT} loads of {source.stat().st_size / 1e6:.1f} MB, concurrent"
        # The memory limit of the process is that of one load per core.
        yield check_peak_memory(
            metric, function.peak_mib, MAX_FUNCTION_MIB * max(settings.core_counts)
        )


def measure_tenfold_size(settings: Settings) -> Iterator[BenchmarkResult]:
    """Needs about 3 GB of temporary files."""
    for case in CASES:
        if not isinstance(case, ConversionCase) or case.name not in MAX_CONVERT_MIB:
            continue
        case.prepare_input(settings)
        baseline = f"the default size: {case.run_once(settings, SNOWCHUTE, 1).peak_mib:.0f} MiB"
        with TemporaryDirectory(dir=settings.scratch_directory) as directory:
            generate_sized_input(
                "tenfold", Path(directory, case.source), settings.input_directory / case.source
            )
            large_case = replace(case, row_count=10 * case.row_count)
            peak_mib = large_case.run_once(
                replace(settings, input_directory=Path(directory)), SNOWCHUTE, 1
            ).peak_mib
        yield check_peak_memory(
            f"convert, {case.name}, one thread", peak_mib, MAX_CONVERT_MIB[case.name], baseline
        )


def measure_huge_member(settings: Settings) -> Iterator[BenchmarkResult]:
    """Needs temporary files of three times the member's size."""
    row_count = 1000 * settings.scale_count(HUGE_MEMBER_KILOROWS)
    with create_project(
        settings, ORDERS_PIPELINE + 'extract_to = "unzipped"\n', has_high_latency=True
    ) as project:
        source = project.landing_directory / "huge.zip"
        output_directory = project.path / "unzipped/huge.zip"
        generate_sized_input("huge-member", source, row_count)
        measurements = {}
        for name in ("zip-extract", "object-created"):
            function = project.start_function(name)
            function.send_events([source.name])
            measurements[name] = (time.perf_counter() - function.start_time, function.peak_mib)
        check_members(source, output_directory)
        assert_equal("rows", project.count_rows(), row_count)
        gigabytes = (output_directory / "huge.csv").stat().st_size / 1e9
    for name, (secs, peak_mib) in measurements.items():
        yield check_peak_memory(
            f"{name}, {gigabytes:.1f} GB in {secs:.1f} s", peak_mib, MAX_FUNCTION_MIB
        )
