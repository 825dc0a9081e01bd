"""Measures the time and peak memory of a process that is pinned to a set of cores."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

MIB = 1 << 20


class RunError(Exception):
    """A measured program failed, or its output was incorrect."""


@dataclass
class Sample:
    cpu_secs: float
    wall_secs: float
    peak_mib: float
    output_mib: float = 0


def compute_median(samples: Sequence[Sample]) -> Sample:
    return Sample(*map(statistics.median, zip(*map(astuple, samples), strict=True)))


def list_benchmark_cores(core_count: int) -> list[int]:
    return sorted(os.sched_getaffinity(0))[-core_count:]


def list_spare_cores(core_count: int) -> list[int]:
    return sorted(os.sched_getaffinity(0))[:-core_count]


def measure_command(
    command: Sequence[str | Path], core_count: int, env: Mapping[str, str] = os.environ
) -> Sample:
    """Runs `command` on `core_count` cores. Raises RunError on a nonzero exit status.

    On Linux a child's peak memory starts at its parent's size, so the caller must use little
    memory.
    """
    # Python baselines would start unrepresentatively slowly without cached bytecode.
    env = {name: value for name, value in env.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            command,
            env=env,
            stdout=output,
            stderr=output,
            preexec_fn=lambda: os.sched_setaffinity(0, list_benchmark_cores(core_count)),
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall_secs = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            output.seek(0)
            output_tail = output.read().decode(errors="replace")[-600:]
            raise RunError(f"exit status {child.returncode}: {output_tail}")
    return Sample(usage.ru_utime + usage.ru_stime, wall_secs, usage.ru_maxrss / 1024)
