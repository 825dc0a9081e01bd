"""Flattens the events of a JSON Lines file into the table `orders` of a DuckDB file with dlt.

usage: python -m benches.baseline_dlt_flatten DIRECTORY SOURCE [children]

With `children`, the array `items` becomes the table `orders__items` instead of a JSON column.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def load_events(directory: Path, source: Path, has_child_table: bool) -> None:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DLT_DATA_DIR"] = str(directory / "dlt")
    # dlt normalizes files concurrently, so the extracted rows are split among several.
    os.environ["NORMALIZE__WORKERS"] = str(len(os.sched_getaffinity(0)))
    os.environ["EXTRACT__DATA_WRITER__FILE_MAX_ITEMS"] = "100000"
    import dlt

    def read_batches() -> Iterator[list[Any]]:
        with source.open("rb") as file:
            while lines := file.readlines(1 << 20):
                yield [json.loads(line) for line in lines]

    # dlt flattens only Python objects, and not Arrow tables. Parquet is its fastest way to DuckDB.
    columns = {} if has_child_table else {"items": {"data_type": "json"}}
    resource = dlt.resource(read_batches, name="orders", columns=columns)
    destination = dlt.destinations.duckdb(str(directory / "baseline.duckdb"))
    pipeline = dlt.pipeline("bench", destination=destination, dataset_name="data")
    pipeline.run(resource, loader_file_format="parquet")


if __name__ == "__main__":
    load_events(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] == ["children"])
