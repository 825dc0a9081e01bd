"""Loads a CSV into the table `orders` of a DuckDB file with dlt, or queries it.

usage: python -m benches.baseline_dlt DIRECTORY append|merge|scd2-rows|scd2-arrow CSV
       python -m benches.baseline_dlt DIRECTORY query SQL
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benches.baselines import read_arrow_tables


def load_csv(database: Path, mode: str, source: Path) -> None:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DLT_DATA_DIR"] = str(database.with_name("dlt"))
    import dlt

    # Arrow tables are dlt's fast path, because it does not iterate over their rows.
    tables = read_arrow_tables("csv", source, len(os.sched_getaffinity(0)))
    destination = dlt.destinations.duckdb(str(database))
    pipeline = dlt.pipeline("bench", destination=destination, dataset_name="data")
    if mode in ("append", "merge"):
        primary_key = "order_id" if mode == "merge" else None
        pipeline.run(tables, table_name="orders", write_disposition=mode, primary_key=primary_key)
    else:
        # For rows, Parquet is several times as fast as the default of INSERT statements.
        resource = build_scd2_resource(tables, mode == "scd2-arrow")
        pipeline.run(resource, loader_file_format="parquet")


def build_scd2_resource(tables: Iterator[Any], uses_arrow: bool) -> Any:
    """dlt hashes each row to detect a change, unless Arrow tables already have a hash column."""
    import dlt
    from dlt.sources.helpers.transform import add_row_hash_to_table

    disposition = {"disposition": "merge", "strategy": "scd2"}
    if uses_arrow:
        disposition["row_version_column_name"] = "row_hash"
        add_row_hash = add_row_hash_to_table("row_hash")
        items = (add_row_hash(table) for table in tables)
    else:
        items = (batch.to_pylist() for table in tables for batch in table.to_batches())
    # With a merge key, a file does not end the versions of the keys that it lacks.
    return dlt.resource(items, name="orders", write_disposition=disposition, merge_key="order_id")


def print_query_rows(database: Path, sql: str) -> None:
    import duckdb

    for row in duckdb.connect(database).execute("USE data").execute(sql).fetchall():
        print(*row, sep=",")


if __name__ == "__main__":
    directory, action, argument = sys.argv[1:]
    if action == "query":
        print_query_rows(Path(directory, "baseline.duckdb"), argument)
    else:
        load_csv(Path(directory, "baseline.duckdb"), action, Path(argument))
