"""Formats the results as Markdown tables."""

from benches.benchmark import BenchmarkResult
from benches.cases import SNOWCHUTE
from benches.measure import Sample

# Samples by case name and core count, then by program. None means that the program failed.
Results = dict[tuple[str, int], dict[str, Sample | None]]


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def format_measurements(results: Results) -> str:
    rows = []
    for (case, core_count), samples in results.items():
        for program, sample in samples.items():
            cells = ["failed", "", "", ""]
            if sample:
                cells = [f"{sample.cpu_secs:.2f}", f"{sample.wall_secs:.2f}"]
                cells += [f"{sample.peak_mib:.0f}", f"{sample.output_mib:.1f}"]
            rows.append([case, str(core_count), program, *cells])
    return _format_table(
        ["Case", "Cores", "Program", "CPU s", "Wall s", "Peak MiB", "Output MiB"], rows
    )


def format_ratios(results: Results) -> str:
    """Compares CPU time on one core, and wall time on multiple cores."""
    rows = []
    for (case, core_count), samples in results.items():
        secs = {
            program: sample.cpu_secs if core_count == 1 else sample.wall_secs
            for program, sample in samples.items()
            if sample
        }
        snowchute, duckdb = samples.get(SNOWCHUTE), samples.get("duckdb")
        fastest = min(secs.keys() - {SNOWCHUTE}, key=secs.__getitem__, default="")
        if snowchute and (baseline := samples.get(fastest)):
            speed = f"{secs[fastest] / secs[SNOWCHUTE]:.2f}x"
            memory = f"{snowchute.peak_mib / baseline.peak_mib:.2f}x"
            size = f"{snowchute.output_mib / duckdb.output_mib:.2f}x" if duckdb else ""
            rows.append([case, str(core_count), fastest, speed, memory, size])
    header = ["Case", "Cores", "Fastest baseline", "Speedup", "Memory ratio", "Output / DuckDB's"]
    return _format_table(header, rows)


def format_benchmark_results(results: list[tuple[str, BenchmarkResult]]) -> str:
    status_labels = {True: "met", False: "**missed**", None: ""}
    rows = [
        [
            case,
            result.metric,
            result.measurement,
            result.baseline,
            result.ratio,
            result.target,
            status_labels[result.is_met],
        ]
        for case, result in results
    ]
    return _format_table(
        ["Case", "Metric", "snowchute", "Baseline", "Ratio", "Target", "Status"], rows
    )
