"""Compares `scd2` with dlt into DuckDB, and times a small file against the size of its table."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benches.benchmark import (
    BenchmarkResult,
    assert_equal,
    check_peak_memory,
    check_slowdown,
    check_speedup,
    run_interleaved,
)
from benches.cases import SNOWCHUTE, Settings, build_module_command
from benches.end_to_end.memory import MAX_FUNCTION_MIB
from benches.measure import Sample
from benches.project import Project, create_project

TABLE_ROW_COUNT, SMALL_FILE_ROW_COUNT = 600_000, 1000
# dlt hashes each row itself, unless it is given Arrow tables that already have a hash column.
DLT_ACTIONS = {"dlt": "scd2-rows", "dlt with Arrow": "scd2-arrow"}


def _load_file(project: Project, program: str, mode: str, source: Path) -> Sample:
    if action := DLT_ACTIONS.get(program):
        command = build_module_command("baseline_dlt", project.path, action, source)
        return project.measure_command(command)
    options = ["--table", "orders", "--mode", mode, "--key", "order_id"]
    return project.measure_command(project.build_cli_command("load", source, *options))


def _count_versions(project: Project, program: str) -> list[str]:
    """Returns the number of all versions and of ended versions, as one line of CSV."""
    if program not in DLT_ACTIONS:
        return project.query_lines("SELECT count(*), count(_valid_to) AS ended FROM orders")
    sql = "SELECT count(*), count(_dlt_valid_to) FROM orders"
    return project.capture_lines(build_module_command("baseline_dlt", project.path, "query", sql))


def _time_history(settings: Settings, row_count: int, program: str) -> list[float]:
    """Loads a table, a small file and a file of half its size. Half of each file's keys are new."""
    samples = []
    with create_project(settings, "") as project:
        source = settings.get_orders_input(30, 1, row_count)
        samples.append(_load_file(project, program, "scd2", source))
        key_count, ended_count = row_count, 0
        for seed, size in enumerate(
            [min(SMALL_FILE_ROW_COUNT, row_count // 4), row_count // 2], 31
        ):
            source = settings.get_orders_input(seed, key_count - size // 2 + 1, size)
            # Without `order_by`, the newest file has the current version.
            source.touch()
            samples.append(_load_file(project, program, "scd2", source))
            key_count, ended_count = key_count + size - size // 2, ended_count + size // 2
        expected = [f"{key_count + ended_count},{ended_count}"]
        assert_equal("versions, and ended versions", _count_versions(project, program), expected)
    return [sample.wall_secs for sample in samples] + [max(sample.peak_mib for sample in samples)]


def measure_history(settings: Settings) -> Iterator[BenchmarkResult]:
    row_count = settings.scale_count(TABLE_ROW_COUNT, minimum=8)
    tasks = [
        partial(_time_history, settings, row_count, name) for name in (SNOWCHUTE, *DLT_ACTIONS)
    ]
    [*secs, peak_mib], *baselines = run_interleaved(settings.run_count, *tasks)
    labels = [f"the first {row_count:,} rows", "a small file", "a file of half the size"]
    for name, baseline in zip(DLT_ACTIONS, baselines, strict=True):
        for index, label in enumerate(labels):
            yield check_speedup(label, secs[index], name, baseline[index], 3)
    baseline_mib = f"dlt: {min(baseline[-1] for baseline in baselines):.0f} MiB"
    yield check_peak_memory("peak memory", peak_mib, MAX_FUNCTION_MIB, baseline_mib)


def _time_small_file(settings: Settings, mode: str, row_count: int) -> list[float]:
    """Applies a file whose keys are in the middle of a table of `row_count` rows."""
    size = min(SMALL_FILE_ROW_COUNT, settings.scale_count(TABLE_ROW_COUNT // 20, minimum=4))
    with create_project(settings, "") as project:
        _load_file(project, SNOWCHUTE, mode, settings.get_orders_input(30, 1, row_count))
        source = settings.get_orders_input(33, row_count // 2, size)
        source.touch()
        elapsed_secs = _load_file(project, SNOWCHUTE, mode, source).wall_secs
        sql = f"SELECT count(*) FROM orders WHERE _source LIKE '%{source.name}'"
        assert_equal("rows of the small file", project.query_lines(sql), [str(size)])
    return [elapsed_secs]


def measure_table_growth(settings: Settings) -> Iterator[BenchmarkResult]:
    row_count = settings.scale_count(TABLE_ROW_COUNT // 5, minimum=16)
    for mode in ("merge", "scd2"):
        tasks = [partial(_time_small_file, settings, mode, n) for n in (row_count, 10 * row_count)]
        [small_secs], [large_secs] = run_interleaved(settings.run_count, *tasks)
        metric = f"{mode}, a small file into {10 * row_count:,} rows"
        yield check_slowdown(metric, large_secs, "a tenth of the table", small_secs, 2)
