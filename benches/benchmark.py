"""Defines end-to-end benchmarks, and compares their measurements with targets."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from benches.cases import Settings
from benches.measure import RunError

# Scaling counts as linear if the time per item grows by at most this factor at the larger size.
MAX_COST_GROWTH = 1.25


@dataclass(frozen=True)
class BenchmarkResult:
    metric: str
    measurement: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    is_met: bool | None = None


@dataclass(frozen=True)
class Benchmark:
    name: str
    group: str
    run: Callable[[Settings], Iterator[BenchmarkResult]]  # raises RunError on incorrect output


def assert_equal(description: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise RunError(f"{description}: expected {expected}, got {actual}")


def run_interleaved(run_count: int, *tasks: Callable[[], Sequence[float]]) -> list[list[float]]:
    """Runs `tasks` round-robin `run_count` times and returns the median of each measurement.

    Interleaving spreads background CPU load evenly over the tasks.
    """
    iterations = [[task() for task in tasks] for _ in range(run_count)]
    return [
        [statistics.median(values) for values in zip(*samples, strict=True)]
        for samples in zip(*iterations, strict=True)
    ]


def format_duration(secs: float) -> str:
    return f"{secs * 1000:.1f} ms" if secs < 0.1 else f"{secs:.2f} s"


def check_speedup(
    metric: str,
    secs: float,
    baseline_name: str,
    baseline_secs: float,
    min_speedup: float,
    format_secs: Callable[[float], str] = format_duration,
) -> BenchmarkResult:
    ratio = baseline_secs / secs
    baseline = f"{baseline_name}: {format_secs(baseline_secs)}"
    return BenchmarkResult(
        metric,
        format_secs(secs),
        baseline,
        f"{ratio:.2f}x",
        f"at least {min_speedup}x",
        ratio >= min_speedup,
    )


def check_slowdown(
    metric: str, secs: float, baseline_name: str, baseline_secs: float, max_slowdown: float
) -> BenchmarkResult:
    ratio = secs / baseline_secs
    baseline = f"{baseline_name}: {format_duration(baseline_secs)}"
    return BenchmarkResult(
        metric,
        format_duration(secs),
        baseline,
        f"{ratio:.2f}x",
        f"at most {max_slowdown}x",
        ratio <= max_slowdown,
    )


def check_linear_scaling(metric: str, secs: float, quarter_secs: float) -> BenchmarkResult:
    return check_slowdown(metric, secs, "a quarter of the size", quarter_secs, 4 * MAX_COST_GROWTH)


def check_peak_memory(
    metric: str, peak_mib: float, limit_mib: int, baseline: str = ""
) -> BenchmarkResult:
    target = f"at most {limit_mib} MiB"
    return BenchmarkResult(
        metric, f"{peak_mib:.0f} MiB", baseline, "", target, peak_mib <= limit_mib
    )
