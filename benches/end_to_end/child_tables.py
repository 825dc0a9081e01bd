"""Compares loading a child table into the embedded warehouse with dlt doing so into DuckDB."""

import json
from collections.abc import Iterator
from pathlib import Path

from benches.benchmark import (
    BenchmarkResult,
    assert_equal,
    check_peak_memory,
    check_slowdown,
    check_speedup,
    run_interleaved,
)
from benches.cases import Settings, build_module_command
from benches.end_to_end.memory import MAX_FUNCTION_MIB
from benches.make_inputs import generate_event_lines
from benches.project import ORDERS_PIPELINE, Project, create_project

MIN_SPEEDUP, MAX_TENFOLD_SLOWDOWN = 3, 2
TABLE_ROW_COUNT, SMALL_FILE_ROW_COUNT = 500_000, 1000
PIPELINE = ORDERS_PIPELINE + 'flatten = 1\nchild_tables.order_items = "items"\n'
COUNT_SQL = "SELECT (SELECT count(*) FROM orders) AS parents, count(*) AS children FROM {}"


def _count_events(source: Path) -> list[str]:
    """Returns the expected result of `COUNT_SQL`."""
    parent_count = child_count = 0
    with source.open("rb") as lines:
        for line in lines:
            parent_count += 1
            child_count += len(json.loads(line)["items"])
    return [f"{parent_count},{child_count}"]


def _time_run(project: Project) -> float:
    return project.measure_command(project.build_cli_command("run")).wall_secs


def _time_small_merge(settings: Settings, row_count: int) -> list[float]:
    """Merges a file that replaces some rows, and their children, in a table of `row_count` rows."""
    with create_project(settings, PIPELINE + 'mode = "merge"\nkey = ["seq"]\n') as project:
        for name, count in [("1.jsonl", row_count), ("2.jsonl", SMALL_FILE_ROW_COUNT)]:
            with (project.landing_directory / name).open("w", encoding="utf-8") as file:
                file.writelines(generate_event_lines(min(count, row_count)))
            secs = _time_run(project)
        expected = _count_events(project.landing_directory / "1.jsonl")
        assert_equal("rows", project.query_lines(COUNT_SQL.format("order_items")), expected)
    return [secs]


def measure_child_tables(settings: Settings) -> Iterator[BenchmarkResult]:
    """Both programs flatten `user`, and load the array `items` into a second table."""
    source = settings.get_input("events.ndjson")
    expected = _count_events(source)

    def measure_snowchute() -> list[float]:
        with create_project(settings, PIPELINE) as project:
            project.add_landing_file(source)
            secs = _time_run(project)
            assert_equal("rows", project.query_lines(COUNT_SQL.format("order_items")), expected)
        return [secs]

    def measure_dlt() -> list[float]:
        with create_project(settings, "") as project:
            command = build_module_command("baseline_dlt_flatten", project.path, source, "children")
            sample = project.measure_command(command)
            sql = COUNT_SQL.format("orders__items")
            query_command = build_module_command("baseline_dlt", project.path, "query", sql)
            assert_equal("rows", project.capture_lines(query_command), expected)
        return [sample.wall_secs, sample.peak_mib]

    [secs], [dlt_secs, dlt_mib] = run_interleaved(
        settings.run_count, measure_snowchute, measure_dlt
    )
    yield check_speedup("events.ndjson, wall time", secs, "dlt", dlt_secs, MIN_SPEEDUP)

    with create_project(settings, PIPELINE, has_high_latency=True) as project:
        function = project.start_function()
        function.send_events([project.add_landing_file(source)])
        peak_mib = function.peak_mib
        assert_equal("rows", project.query_lines(COUNT_SQL.format("order_items")), expected)
    yield check_peak_memory(
        "bucket to commit", peak_mib, MAX_FUNCTION_MIB, f"dlt: {dlt_mib:.0f} MiB"
    )

    row_count = settings.scale_count(TABLE_ROW_COUNT // 10)
    [tenth_secs], [tenfold_secs] = run_interleaved(
        settings.run_count,
        lambda: _time_small_merge(settings, row_count),
        lambda: _time_small_merge(settings, 10 * row_count),
    )
    metric = f"a small file into {10 * row_count:,} rows"
    yield check_slowdown(metric, tenfold_secs, "a tenth", tenth_secs, MAX_TENFOLD_SLOWDOWN)
