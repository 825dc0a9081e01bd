"""Measures snowchute and its baselines, and prints the measurements and ratios as Markdown."""

import argparse
import os
import sys
import time
from pathlib import Path

from benches import report
from benches.baselines import FORMATS_BY_BASELINE
from benches.benchmark import Benchmark, BenchmarkResult
from benches.cases import CASES, SNOWCHUTE, Case, Settings
from benches.end_to_end import BENCHMARKS
from benches.measure import RunError, Sample, compute_median

ROOT = Path(__file__).resolve().parents[1]


def parse_arguments() -> argparse.Namespace:
    def parse_names(text: str) -> list[str]:
        return [name for name in text.split(",") if name]

    all_cases: list[Case | Benchmark] = [*CASES, *BENCHMARKS]
    case_names = [
        "all",
        *dict.fromkeys(case.group for case in all_cases),
        *(case.name for case in all_cases),
    ]
    parser = argparse.ArgumentParser(prog="benches", description=__doc__)
    add_argument = parser.add_argument
    add_argument(
        "--cases",
        type=parse_names,
        default="main,functions",
        help=f"cases or groups to run: {', '.join(case_names)} (default: %(default)s)",
    )
    add_argument(
        "--peers",
        dest="baselines",
        metavar="NAMES",
        type=parse_names,
        default=list(FORMATS_BY_BASELINE),
        help=f"conversion baselines: {', '.join(FORMATS_BY_BASELINE)} (default: all)",
    )
    add_argument(
        "--peers-only",
        action="store_true",
        dest="baselines_only",
        help="run only the baselines' conversions",
    )
    add_argument(
        "--cores", type=parse_names, default="1,2", help="core counts to pin to (default: 1,2)"
    )
    add_argument("--runs", type=int, default=3, help="runs per median (default: 3)")
    add_argument(
        "--scale",
        type=float,
        default=1.0,
        help="input size factor; 1 is about 200 MB per input (default: 1)",
    )
    add_argument("--inputs", type=Path, help="input directory; missing inputs are generated")
    add_argument(
        "--binaries", type=Path, default=ROOT / "target/release", help="default: target/release"
    )
    arguments = parser.parse_args()
    unknown_names = set(arguments.cases) - set(case_names)
    unknown_names |= set(arguments.baselines) - FORMATS_BY_BASELINE.keys()
    if unknown_names:
        parser.error(f"unknown case or baseline: {', '.join(sorted(unknown_names))}")
    available_core_count = len(os.sched_getaffinity(0))
    if not all(n.isdigit() and 1 <= int(n) <= available_core_count for n in arguments.cores):
        parser.error(f"--cores must list integers from 1 to {available_core_count}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not arguments.baselines_only and not (arguments.binaries / SNOWCHUTE).exists():
        parser.error(f"{arguments.binaries / SNOWCHUTE} is missing: run `cargo build --release`")
    return arguments


def measure_programs(
    case: Case, settings: Settings, programs: list[str], core_count: int, run_count: int
) -> dict[str, Sample | None]:
    """Returns each program's median sample, or None if it failed.

    The programs run round-robin, which spreads background CPU load evenly over them.
    """
    samples: dict[str, list[Sample]] = {program: [] for program in programs}
    for _ in range(run_count):
        for program in list(samples):
            try:
                samples[program].append(case.run_once(settings, program, core_count))
            except RunError as error:
                print(f"{program} failed on {case.name}: {error}", file=sys.stderr)
                del samples[program]
    return {name: compute_median(samples[name]) if name in samples else None for name in programs}


def run_cases(
    cases: list[Case], settings: Settings, baselines: list[str], baselines_only: bool
) -> bool:
    """Prints the measurements, and returns whether every output of snowchute was correct."""
    results: report.Results = {}
    for case in cases:
        case.prepare_input(settings)
        programs = [] if baselines_only else [SNOWCHUTE]
        programs += filter(case.supports_baseline, baselines)
        for core_count in settings.core_counts:
            print(f"measuring {case.name}, cores: {core_count}", file=sys.stderr)
            results[case.name, core_count] = measure_programs(
                case, settings, programs, core_count, settings.run_count
            )

    print(f"Per process, median of {settings.run_count} runs.\n")
    print(report.format_measurements(results))
    if baselines_only:
        return True
    print("\nSpeed is CPU time on one core, and wall time on multiple cores.\n")
    print(report.format_ratios(results))
    return all(samples[SNOWCHUTE] for samples in results.values())


def run_benchmarks(benchmarks: list[Benchmark], settings: Settings) -> bool:
    """Prints the results, and returns whether every output was correct, regardless of targets."""
    results, is_correct = [], True
    for benchmark in benchmarks:
        print(f"measuring {benchmark.name}", end="", file=sys.stderr, flush=True)
        start = time.perf_counter()
        try:
            for result in benchmark.run(settings):
                results.append((benchmark.name, result))
            print(f": took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        except RunError as error:
            print(f": failed: {error}", file=sys.stderr)
            results.append((benchmark.name, BenchmarkResult("", "failed")))
            is_correct = False
    print(f"\nPinned to {max(settings.core_counts)} of the cores, unless stated.\n")
    print(report.format_benchmark_results(results))
    return is_correct


def main() -> int:
    arguments = parse_arguments()
    input_directory = arguments.inputs or ROOT / f".bench/inputs-{arguments.scale:g}"
    directories = arguments.binaries.resolve(), input_directory.resolve(), ROOT / ".bench/scratch"
    settings = Settings(
        *directories, arguments.scale, list(map(int, arguments.cores)), arguments.runs
    )
    for directory in (settings.input_directory, settings.scratch_directory):
        directory.mkdir(parents=True, exist_ok=True)

    def is_selected(case: Case | Benchmark) -> bool:
        return not {"all", case.group, case.name}.isdisjoint(arguments.cases)

    is_correct = True
    if cases := list(filter(is_selected, CASES)):
        is_correct &= run_cases(cases, settings, arguments.baselines, arguments.baselines_only)
    if (benchmarks := list(filter(is_selected, BENCHMARKS))) and not arguments.baselines_only:
        is_correct &= run_benchmarks(benchmarks, settings)
    return int(not is_correct)


if __name__ == "__main__":
    sys.exit(main())
