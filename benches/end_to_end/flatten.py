"""Compares flattening into the embedded warehouse with dlt flattening into DuckDB."""

from collections.abc import Iterator

from benches.benchmark import (
    BenchmarkResult,
    assert_equal,
    check_peak_memory,
    check_speedup,
    run_interleaved,
)
from benches.cases import Settings, build_module_command, count_rows
from benches.end_to_end.memory import MAX_FUNCTION_MIB
from benches.project import ORDERS_PIPELINE, create_project

MIN_SPEEDUP = 3


def measure_flatten(settings: Settings) -> Iterator[BenchmarkResult]:
    """Both programs turn `user` into four columns, and load the array `items` as JSON."""
    source = settings.get_input("events.ndjson")
    row_count = count_rows("ndjson", source)

    def measure_snowchute() -> list[float]:
        with create_project(settings, "") as project:
            command = project.build_cli_command("load", source, "--table", "orders", "-oflatten=1")
            secs = project.measure_command(command).wall_secs
            actual = project.query_lines("SELECT count(user_country) FROM orders")
            assert_equal("flattened values", actual, [str(row_count)])
        return [secs]

    def measure_dlt() -> list[float]:
        with create_project(settings, "") as project:
            command = build_module_command("baseline_dlt_flatten", project.path, source)
            sample = project.measure_command(command)
            sql = "SELECT count(user__country) FROM orders"
            query_command = build_module_command("baseline_dlt", project.path, "query", sql)
            assert_equal("flattened values", project.capture_lines(query_command), [str(row_count)])
        return [sample.wall_secs, sample.peak_mib]

    [secs], [dlt_secs, dlt_mib] = run_interleaved(
        settings.run_count, measure_snowchute, measure_dlt
    )
    yield check_speedup("events.ndjson, wall time", secs, "dlt", dlt_secs, MIN_SPEEDUP)

    pipeline = ORDERS_PIPELINE + "flatten = 1\n"
    with create_project(settings, pipeline, has_high_latency=True) as project:
        function = project.start_function()
        function.send_events([project.add_landing_file(source)])
        peak_mib = function.peak_mib
        assert_equal("rows", project.count_rows(), row_count)
    yield check_peak_memory(
        "bucket to commit", peak_mib, MAX_FUNCTION_MIB, f"dlt: {dlt_mib:.0f} MiB"
    )
