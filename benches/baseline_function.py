"""A functions-framework function that only converts the file of each event, with DuckDB."""

import sys
import threading
from typing import Any

import duckdb

from benches.baselines import PandasImportBlocker

# DuckDB's first query imports pandas if it is installed, although this function does not need it.
sys.meta_path.insert(0, PandasImportBlocker())

# One thread per query is fastest for a small file, and the server's threads use the other cores.
_database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
_local = threading.local()


def convert_file(request: Any) -> str:
    event = request.get_json()
    if not hasattr(_local, "cursor"):
        _local.cursor = _database.cursor()
    source, output_path = f"{event['bucket']}/{event['name']}", f"work/{event['name']}.parquet"
    _local.cursor.execute(f"COPY (FROM read_csv('{source}')) TO '{output_path}' (FORMAT parquet)")
    return "ok"
