"""Defines the benchmark settings and the conversion cases."""

import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from benches import fixed_width
from benches.baselines import FORMATS_BY_BASELINE
from benches.measure import MIB, RunError, Sample, measure_command

SNOWCHUTE = "snowchute"


@dataclass(frozen=True)
class Settings:
    binary_directory: Path
    input_directory: Path
    scratch_directory: Path
    scale: float  # applies only to inputs that do not exist yet
    core_counts: list[int]
    run_count: int

    def scale_count(self, count: int, minimum: int = 1) -> int:
        return max(minimum, round(count * self.scale))

    def get_input(self, name: str) -> Path:
        """Returns the path of the input `name`, and runs benches.make_inputs if it is missing."""
        if not (self.input_directory / name).exists():
            with tempfile.TemporaryDirectory(dir=self.input_directory) as temporary_directory:
                subprocess.run(
                    build_module_command("make_inputs", temporary_directory, self.scale), check=True
                )
                for generated_path in Path(temporary_directory).iterdir():
                    if not (self.input_directory / generated_path.name).exists():
                        generated_path.rename(self.input_directory / generated_path.name)
        return self.input_directory / name

    def get_orders_input(self, seed: int, first_id: int, row_count: int) -> Path:
        path = self.input_directory / f"orders-{seed}-{first_id}-{row_count}.csv"
        if not path.exists():
            generate_sized_input("orders", path, seed, first_id, row_count)
        return path


class Case(ABC):
    name: str
    group: str  # --cases also accepts a group name

    @abstractmethod
    def prepare_input(self, settings: Settings) -> None:
        """Generates the input if it is missing. This step is not timed."""

    @abstractmethod
    def supports_baseline(self, baseline: str) -> bool: ...

    @abstractmethod
    def run_once(self, settings: Settings, program: str, core_count: int) -> Sample:
        """Runs `program` once. Raises RunError if it fails or its output is incorrect."""


def build_module_command(name: str, *args: object) -> list[str]:
    return [sys.executable, "-m", f"benches.{name}", *map(str, args)]


def generate_sized_input(kind: str, output_path: Path, *args: object) -> None:
    subprocess.run(build_module_command("sized_inputs", kind, output_path, *args), check=True)


def count_rows(file_format: str, path: Path) -> int:
    # Counting in a subprocess keeps this process's memory low, which `measure_command` requires.
    return int(subprocess.check_output(build_module_command("count", file_format, path)))


def build_convert_command(
    settings: Settings, source: Path, output_directory: str, core_count: int
) -> list[str]:
    program = str(settings.binary_directory / SNOWCHUTE)
    return [program, "convert", str(source), "--out", output_directory, f"--threads={core_count}"]


def measure_conversion(
    command: list[str], core_count: int, output_directory: Path, expected_row_count: int
) -> Sample:
    """Runs `command`, and checks the Parquet files that it writes to `output_directory`."""
    sample = measure_command(command, core_count)
    if (row_count := count_rows("parquet", output_directory)) != expected_row_count:
        raise RunError(f"wrote {row_count:,} rows, expected {expected_row_count:,}")
    output_bytes = sum(file.stat().st_size for file in output_directory.rglob("*.parquet"))
    sample.output_mib = output_bytes / MIB
    return sample


@dataclass
class ConversionCase(Case):
    """Converts a file or a directory to Parquet."""

    name: str
    group: str
    source: str
    file_format: str
    records: str | None = None
    row_count: int = 0

    def prepare_input(self, settings: Settings) -> None:
        source = settings.input_directory / self.source
        if self.group != "main" and not source.exists():
            subprocess.run(build_module_command("wide_inputs", source, settings.scale), check=True)
        self.row_count = count_rows(self.file_format, settings.get_input(self.source))

    def supports_baseline(self, baseline: str) -> bool:
        return self.file_format in FORMATS_BY_BASELINE[baseline]

    def run_once(self, settings: Settings, program: str, core_count: int) -> Sample:
        source = settings.input_directory / self.source
        with tempfile.TemporaryDirectory(dir=settings.scratch_directory) as output_directory:
            if program == SNOWCHUTE:
                command = build_convert_command(settings, source, output_directory, core_count)
                command += ["--records", self.records] if self.records else []
            else:
                command = build_module_command(
                    "baselines", program, self.file_format, source, output_directory, core_count
                )
            return measure_conversion(command, core_count, Path(output_directory), self.row_count)


@dataclass
class FixedWidthCase(Case):
    """Converts a fixed-width file to Parquet, with declared positions and types."""

    name: str
    group: str
    source: str
    row_count: int = 0

    def prepare_input(self, settings: Settings) -> None:
        source = settings.input_directory / self.source
        if not source.exists():
            command = build_module_command("fixed_width", "generate", source, settings.scale)
            subprocess.run(command, check=True)
        with source.open("rb") as lines:
            self.row_count = sum(1 for _ in lines)

    def supports_baseline(self, baseline: str) -> bool:
        return baseline in fixed_width.BASELINES

    def run_once(self, settings: Settings, program: str, core_count: int) -> Sample:
        source = settings.input_directory / self.source
        with tempfile.TemporaryDirectory(dir=settings.scratch_directory) as output_directory:
            if program == SNOWCHUTE:
                command = build_convert_command(settings, source, output_directory, core_count)
                command += [f"--option={option}" for option in fixed_width.list_snowchute_options()]
            else:
                command = build_module_command(
                    "fixed_width", program, source, output_directory, core_count
                )
            return measure_conversion(command, core_count, Path(output_directory), self.row_count)


CASES: list[Case] = [
    ConversionCase("csv", "main", "orders.csv", "csv"),
    ConversionCase("csv.gz", "main", "orders.csv.gz", "csv"),
    ConversionCase("zip", "main", "partner.zip", "zip"),
    ConversionCase("json-lines", "main", "events.ndjson", "ndjson"),
    ConversionCase("documents", "main", "cars", "documents", records="vehicles"),
    FixedWidthCase("fixed-width", "main", "payments.txt"),
    ConversionCase("many-columns", "wide", "many_columns.csv", "csv"),
    ConversionCase("numeric", "wide", "numeric.csv", "csv"),
    ConversionCase("long-text", "wide", "long_text.csv", "csv"),
    ConversionCase("late-contradiction", "wide", "late_contradiction.csv", "csv"),
    ConversionCase("json-array", "wide", "array.json", "json"),
    ConversionCase("sparse-json", "wide", "sparse.ndjson", "ndjson"),
    ConversionCase("deep-json", "wide", "deep.ndjson", "ndjson"),
    ConversionCase("many-members", "wide", "many_members.zip", "zip"),
    ConversionCase("one-member", "wide", "one_member.zip", "zip"),
    ConversionCase("xlsx", "wide", "orders.xlsx", "xlsx"),
    ConversionCase("xml", "wide", "orders.xml", "xml", records="order"),
    ConversionCase("avro", "wide", "orders.avro", "avro"),
    ConversionCase("parquet", "wide", "orders.parquet", "parquet"),
    ConversionCase("american", "exports", "american.csv", "csv"),
    ConversionCase("european", "exports", "european.csv", "csv"),
    ConversionCase("floats", "exports", "floats.csv", "csv"),
    ConversionCase("missing-values", "exports", "missing_values.csv", "csv"),
    ConversionCase("all-quoted", "exports", "all_quoted.csv", "csv"),
    ConversionCase("prose", "exports", "prose.csv", "csv"),
    ConversionCase("logs", "exports", "logs.ndjson", "ndjson"),
    ConversionCase("api-lines", "exports", "api.ndjson", "ndjson"),
    ConversionCase("indented", "exports", "indented.json", "json"),
]
