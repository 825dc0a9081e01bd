"""Measures `snowchute run` on a directory with a large number of 10-row files."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benches.benchmark import BenchmarkResult, assert_equal, check_linear_scaling, check_speedup
from benches.cases import Settings, build_module_command
from benches.end_to_end.events import ROWS_PER_FILE, write_small_files
from benches.project import create_project

OBJECT_COUNT = 100_000


def measure_sweep(settings: Settings) -> Iterator[BenchmarkResult]:
    """Ignores --runs, because one run is long enough for a stable measurement."""
    quarter_object_count, samples_by_size = settings.scale_count(OBJECT_COUNT // 4), []
    for object_count in (quarter_object_count, 4 * quarter_object_count):
        with create_project(settings) as project:
            write_small_files(project, object_count)
            samples = []
            for _ in range(2):
                samples.append(project.measure_command(project.build_cli_command("run")))
                assert_equal("rows", project.count_rows(), ROWS_PER_FILE * object_count)
            samples_by_size.append(samples)
            if object_count > quarter_object_count:
                with TemporaryDirectory(dir=settings.scratch_directory) as output_directory:
                    files = project.landing_directory / "*.csv"
                    core_count = max(settings.core_counts)
                    baseline_sample = project.measure_command(
                        build_module_command(
                            "baselines", "duckdb", "csv", files, output_directory, core_count
                        )
                    )
    metric = f"{4 * quarter_object_count:,} objects, all new"
    yield check_speedup(
        metric,
        samples_by_size[1][0].wall_secs,
        "DuckDB only converting",
        baseline_sample.wall_secs,
        1,
    )
    for name, small, large in zip(["all new", "none new"], *samples_by_size, strict=True):
        metric = f"{4 * quarter_object_count:,} objects, {name}"
        yield check_linear_scaling(f"{metric}, wall time", large.wall_secs, small.wall_secs)
        yield check_linear_scaling(f"{metric}, CPU time", large.cpu_secs, small.cpu_secs)
        yield BenchmarkResult(
            f"{metric}, peak memory",
            f"{large.peak_mib:.0f} MiB",
            f"a quarter of the size: {small.peak_mib:.0f} MiB",
        )
