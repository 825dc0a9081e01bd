"""Compares the extraction of zip-extract with Python's zipfile."""

import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benches.benchmark import BenchmarkResult, assert_equal, check_speedup, run_interleaved
from benches.cases import CASES, ConversionCase, Settings, build_module_command
from benches.project import create_project

PIPELINE = '[pipelines.orders]\nfiles = "*.zip"\nextract_to = "unzipped"\n'


def check_members(source: Path, directory: Path) -> None:
    with zipfile.ZipFile(source) as archive:
        members = archive.infolist()
    for member in members:
        assert_equal(f"{member.filename} exists", (directory / member.filename).exists(), True)
        crc = 0
        with (directory / member.filename).open("rb") as file:
            while block := file.read(1 << 20):
                crc = zlib.crc32(block, crc)
        assert_equal(f"the CRC of {member.filename}", crc, member.CRC)


def _time_extraction(
    settings: Settings, source: Path, core_count: int, is_snowchute: bool
) -> list[float]:
    with create_project(settings, PIPELINE) as project:
        output_directory = project.path / "unzipped" / project.add_landing_file(source)
        output_directory.mkdir(parents=True)
        command = (
            project.build_cli_command("run")
            if is_snowchute
            else build_module_command("baseline_zipfile", source, output_directory, core_count)
        )
        sample = project.measure_command(command, core_count)
        check_members(source, output_directory)
    return [sample.cpu_secs if core_count == 1 else sample.wall_secs]


def _compare_with_zipfile(
    settings: Settings, source: Path, min_speedup: int
) -> Iterator[BenchmarkResult]:
    for core_count in settings.core_counts:
        measure_once = partial(_time_extraction, settings, source, core_count)
        [snowchute_secs], [baseline_secs] = run_interleaved(
            settings.run_count, partial(measure_once, True), partial(measure_once, False)
        )
        metric = "CPU time on one core" if core_count == 1 else f"wall time on {core_count} cores"
        yield check_speedup(
            f"{source.name}, {metric}", snowchute_secs, "zipfile", baseline_secs, min_speedup
        )


def measure_partner_zip(settings: Settings) -> Iterator[BenchmarkResult]:
    return _compare_with_zipfile(settings, settings.get_input("partner.zip"), 2)


def measure_other_inputs(settings: Settings) -> Iterator[BenchmarkResult]:
    for case in CASES:
        if isinstance(case, ConversionCase) and (case.group, case.file_format) == ("wide", "zip"):
            case.prepare_input(settings)
            yield from _compare_with_zipfile(settings, settings.input_directory / case.source, 1)
