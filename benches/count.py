"""Counts rows independently of the measured programs, to detect a program that drops rows.

usage: python -m benches.count FORMAT PATH, where a Parquet PATH may be a directory.
"""

import csv
import gzip
import io
import json
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path


def _count_csv_rows(lines: Iterable[str]) -> int:
    return sum(1 for _ in csv.reader(lines)) - 1


def count_rows(file_format: str, path: Path) -> int:
    match file_format:
        case "csv":
            opener = gzip.open if path.suffix == ".gz" else open
            with opener(path, "rt", encoding="utf-8", newline="") as file:
                return _count_csv_rows(file)
        case "zip":
            with zipfile.ZipFile(path) as archive:
                members = map(archive.open, archive.namelist())
                return sum(
                    _count_csv_rows(io.TextIOWrapper(member, "utf-8", newline=""))
                    for member in members
                )
        case "ndjson" | "xml":
            with path.open("rb") as lines:
                return sum(line.startswith((b"{", b"<order>")) for line in lines)
        case "json":
            return len(json.loads(path.read_bytes()))
        case "documents":
            return sum(
                len(json.loads(document.read_bytes())["vehicles"]) for document in path.iterdir()
            )
        case "xlsx":
            with zipfile.ZipFile(path) as workbook:
                return workbook.read("xl/worksheets/sheet1.xml").count(b"<row ") - 1
        case "avro":
            import fastavro

            with path.open("rb") as blocks:
                return sum(block.num_records for block in fastavro.block_reader(blocks))
        case "parquet":
            from pyarrow import parquet

            files = path.rglob("*.parquet") if path.is_dir() else [path]
            return sum(parquet.read_metadata(file).num_rows for file in files)
    raise ValueError(f"unknown format {file_format!r}")


if __name__ == "__main__":
    print(count_rows(sys.argv[1], Path(sys.argv[2])))
