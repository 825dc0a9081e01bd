"""Compares `snowchute load` into the embedded warehouse with dlt loading into DuckDB."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benches.benchmark import (
    BenchmarkResult,
    assert_equal,
    check_linear_scaling,
    check_speedup,
    run_interleaved,
)
from benches.cases import Settings, build_module_command, count_rows
from benches.project import Project, create_project

TABLE_ROW_COUNT, SMALL_FILE_ROW_COUNT = 1_200_000, 1000


def _time_load(project: Project, is_snowchute: bool, mode: str, source: Path) -> float:
    if not is_snowchute:
        return project.measure_command(
            build_module_command("baseline_dlt", project.path, mode, source)
        ).wall_secs
    key_options = ["--key", "order_id"] if mode == "merge" else []
    return project.measure_command(
        project.build_cli_command("load", source, "--table", "orders", "--mode", mode, *key_options)
    ).wall_secs


def _run_query(project: Project, is_snowchute: bool, sql: str) -> str:
    lines = (
        project.query_lines(sql)
        if is_snowchute
        else project.capture_lines(build_module_command("baseline_dlt", project.path, "query", sql))
    )
    return "\n".join(lines)


def measure_append(settings: Settings) -> Iterator[BenchmarkResult]:
    source = settings.get_input("orders.csv")
    row_count = count_rows("csv", source)

    def time_append(is_snowchute: bool) -> list[float]:
        with create_project(settings, "") as project:
            elapsed_secs = _time_load(project, is_snowchute, "append", source)
            assert_equal(
                "rows",
                _run_query(project, is_snowchute, "SELECT count(*) FROM orders"),
                str(row_count),
            )
        return [elapsed_secs]

    [snowchute_secs], [baseline_secs] = run_interleaved(
        settings.run_count, partial(time_append, True), partial(time_append, False)
    )
    yield check_speedup("orders.csv, wall time", snowchute_secs, "dlt", baseline_secs, 1)


def _time_merges(settings: Settings, row_count: int, is_snowchute: bool) -> list[float]:
    """Merges a small file, then one of half the table's size. Half of each file's keys are new."""
    secs = []
    with create_project(settings, "") as project:
        _time_load(project, is_snowchute, "merge", settings.get_orders_input(30, 1, row_count))
        for seed, file_row_count in enumerate(
            [min(SMALL_FILE_ROW_COUNT, row_count // 4), row_count // 2], 31
        ):
            first_id = row_count - file_row_count // 2 + 1
            source = settings.get_orders_input(seed, first_id, file_row_count)
            secs.append(_time_load(project, is_snowchute, "merge", source))
            row_count = first_id + file_row_count - 1
            with source.open(encoding="utf-8") as file:
                _, uuid = next(file), next(file).split(",")[1]
            updated_value_sql = f"SELECT order_uuid FROM orders WHERE order_id = {first_id}"
            sql = f"SELECT count(*), ({updated_value_sql}) AS updated FROM orders"
            assert_equal(
                "rows, and an updated value",
                _run_query(project, is_snowchute, sql),
                f"{row_count},{uuid}",
            )
    return secs


def measure_merge(settings: Settings) -> Iterator[BenchmarkResult]:
    quarter_row_count = settings.scale_count(TABLE_ROW_COUNT // 4, minimum=8)
    file_labels, secs_by_size = ["a small file", "a file half its size"], []
    for row_count in (quarter_row_count, 4 * quarter_row_count):
        measure_once = partial(_time_merges, settings, row_count)
        snowchute_secs, baseline_secs = run_interleaved(
            settings.run_count, partial(measure_once, True), partial(measure_once, False)
        )
        secs_by_size.append(snowchute_secs)
        for index, file_label in enumerate(file_labels):
            yield check_speedup(
                f"a table of {row_count:,} rows, {file_label}",
                snowchute_secs[index],
                "dlt",
                baseline_secs[index],
                1,
            )
    for index, file_label in enumerate(file_labels):
        yield check_linear_scaling(
            f"growth, {file_label}", secs_by_size[1][index], secs_by_size[0][index]
        )
