"""Runs `snowchute convert` on one file, and reads its Parquet with pyarrow."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from support.process import get_binary_path
from support.project import Project

_METADATA_COLUMNS = ["_source", "_source_row", "_source_time", "_load_id"]

# A child's peak RSS starts at its parent's RSS, so the parent must be a small process.
_PRINT_PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak >> (20 if sys.platform == "darwin" else 10))
"""


@dataclass
class ConversionResult:
    table: Any
    rejects: list[dict[str, Any]]
    notes: str

    @property
    def rows(self) -> list[dict[str, Any]]:
        return list(self.table.to_pylist())

    def get_column(self, name: str) -> list[Any]:
        return list(self.table[name].to_pylist())


class Converter:
    """Keyword arguments of the conversion methods are pipeline options."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.output_directory = project.path / "out"

    def convert_file(self, name: str, data: bytes | str, **options: object) -> ConversionResult:
        result = self.project.run_cli(*self._build_arguments(name, data, options))
        return ConversionResult(
            self._read_output("rows"), self._read_output("rejected").to_pylist(), result.stdout
        )

    def convert_refused_file(self, name: str, data: bytes | str, **options: object) -> str:
        return self.project.run_cli(*self._build_arguments(name, data, options), status=1).stderr

    def measure_peak_mib(self, name: str, data: bytes | str, **options: object) -> int:
        """Converts on one thread into `output_directory`, and returns the peak RSS in MiB."""
        command = [
            str(get_binary_path("snowchute")),
            *self._build_arguments(name, data, options),
            "--threads=1",
        ]
        measure = [sys.executable, "-c", _PRINT_PEAK_SCRIPT, *command]
        return int(subprocess.check_output(measure, cwd=self.project.path, env=self.project.env))

    def count_staged_rows(self) -> int:
        return sum(
            pq.read_metadata(path).num_rows for path in self.output_directory.glob("rows-*.parquet")
        )

    def _build_arguments(
        self, name: str, data: bytes | str, options: dict[str, object]
    ) -> list[str]:
        self.project.write_file(name, data)
        flags = [f"--option={key}={json.dumps(value)}" for key, value in options.items()]
        return ["convert", name, "--out", str(self.output_directory), *flags]

    def _read_output(self, kind: str) -> Any:
        tables = [
            pq.read_table(path) for path in sorted(self.output_directory.glob(f"{kind}-*.parquet"))
        ]
        return pa.concat_tables(tables).drop_columns(_METADATA_COLUMNS) if tables else pa.table({})
