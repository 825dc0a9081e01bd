"""Converts a file to Snappy-compressed Parquet with a baseline's usual API and type inference.

usage: python -m benches.baselines BASELINE FORMAT SOURCE OUT_DIR THREADS

Each baseline imports only its own library, because the measurement includes startup time.
"""

import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

_COMMON_FORMATS = {"csv", "zip", "ndjson", "documents", "parquet"}
FORMATS_BY_BASELINE = {
    # DuckDB reads xlsx and Avro only with extensions that it downloads.
    "duckdb": _COMMON_FORMATS | {"json"},
    "pyarrow": _COMMON_FORMATS | {"json"},
    "polars": _COMMON_FORMATS | {"json", "xlsx", "avro"},
    "pandas": _COMMON_FORMATS | {"json", "xlsx", "xml"},
    "dlt": _COMMON_FORMATS | {"json"},
}


class PandasImportBlocker:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _get_delimiter(source: Path) -> str:
    """Returns the delimiter of `source`. Only DuckDB detects it automatically."""
    return ";" if source.name == "european.csv" else ","


def _read_members(source: Path) -> Iterator[bytes]:
    with zipfile.ZipFile(source) as archive:
        for name in archive.namelist():
            yield archive.read(name)


def _read_vehicles(source: Path) -> Iterator[dict[str, Any]]:
    for path in sorted(source.iterdir()):
        dealer = json.loads(path.read_bytes())
        for vehicle in dealer.pop("vehicles"):
            yield dealer | vehicle


def convert_with_duckdb(
    file_format: str, source: Path, output_directory: Path, thread_count: int
) -> None:
    import duckdb

    connection = duckdb.connect(
        config={"threads": thread_count, "autoinstall_known_extensions": False}
    )

    def copy_to_parquet(query: str, path: Path) -> None:
        copy_sql = f"COPY ({query}) TO $out (FORMAT parquet, COMPRESSION snappy)"
        connection.execute(
            copy_sql, {"path": str(path), "out": str(output_directory / "0.parquet")}
        )

    if file_format == "zip":
        with (
            tempfile.TemporaryDirectory(dir=output_directory) as directory,
            zipfile.ZipFile(source) as archive,
        ):
            archive.extractall(directory)
            copy_to_parquet("FROM read_csv($path)", Path(directory, "*.csv"))
    elif file_format == "documents":
        columns = "* EXCLUDE (vehicles), unnest(vehicles, max_depth := 2)"
        copy_to_parquet(f"SELECT {columns} FROM read_json($path)", source / "*.json")
    elif file_format == "csv":
        try:
            copy_to_parquet("FROM read_csv($path)", source)
        except duckdb.ConversionException:
            copy_to_parquet("FROM read_csv($path, sample_size = -1)", source)
    elif file_format == "parquet":
        copy_to_parquet("FROM read_parquet($path)", source)
    else:
        # Without these options, sparse keys become one MAP column.
        options = "field_appearance_threshold = 0, map_inference_threshold = -1"
        copy_to_parquet(f"FROM read_json($path, {options})", source)


def read_arrow_tables(file_format: str, source: Path, thread_count: int) -> Iterator[Any]:
    import pyarrow as pa

    pa.set_cpu_count(thread_count)
    if file_format in ("csv", "zip"):
        from pyarrow import csv

        read_options = csv.ReadOptions(use_threads=thread_count > 1)
        parse_options = csv.ParseOptions(delimiter=_get_delimiter(source), newlines_in_values=True)
        for file in (
            map(pa.BufferReader, _read_members(source)) if file_format == "zip" else [source]
        ):
            yield csv.read_csv(file, read_options, parse_options)
    elif file_format == "ndjson":
        from pyarrow import json as arrow_json

        yield arrow_json.read_json(source, arrow_json.ReadOptions(use_threads=thread_count > 1))
    elif file_format == "documents":
        from pyarrow import compute
        from pyarrow import json as arrow_json

        lines = b"\n".join(path.read_bytes() for path in sorted(source.iterdir()))
        dealers = arrow_json.read_json(pa.BufferReader(lines)).combine_chunks()
        vehicles = dealers["vehicles"]
        parents = dealers.drop_columns("vehicles").take(compute.list_parent_indices(vehicles))
        yield parents.append_column("vehicle", compute.list_flatten(vehicles)).flatten()
    elif file_format == "json":
        yield pa.Table.from_pylist(json.loads(source.read_bytes()))
    else:
        from pyarrow import parquet

        yield parquet.ParquetFile(source).read()


def convert_with_pyarrow(
    file_format: str, source: Path, output_directory: Path, thread_count: int
) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    table = pa.concat_tables(
        read_arrow_tables(file_format, source, thread_count), promote_options="permissive"
    )
    parquet.write_table(table, output_directory / "0.parquet", compression="snappy")


def convert_with_polars(
    file_format: str, source: Path, output_directory: Path, thread_count: int
) -> None:
    os.environ["POLARS_MAX_THREADS"] = str(thread_count)
    import polars as pl

    def write_parquet(frame: Any) -> None:
        frame.lazy().sink_parquet(output_directory / "0.parquet", compression="snappy")

    if file_format == "csv":
        scan = partial(pl.scan_csv, source, separator=_get_delimiter(source), try_parse_dates=True)
        try:
            write_parquet(scan())
        except pl.exceptions.ComputeError:
            write_parquet(scan(infer_schema_length=None))
    elif file_format == "zip":
        frames = [pl.read_csv(member, try_parse_dates=True) for member in _read_members(source)]
        write_parquet(pl.concat(frames, how="vertical_relaxed"))
    elif file_format == "documents":
        lines = b"\n".join(path.read_bytes() for path in sorted(source.iterdir()))
        write_parquet(pl.read_ndjson(lines).explode("vehicles").unnest("vehicles"))
    elif file_format == "ndjson":
        # The default of 100 rows would silently drop the sparse input's rarer keys.
        write_parquet(pl.scan_ndjson(source, infer_schema_length=2000))
    else:
        readers = {
            "json": pl.read_json,
            "xlsx": pl.read_excel,
            "avro": pl.read_avro,
            "parquet": pl.scan_parquet,
        }
        write_parquet(readers[file_format](source))


def convert_with_pandas(
    file_format: str, source: Path, output_directory: Path, thread_count: int
) -> None:
    import io

    import pandas as pd
    import pyarrow as pa

    pa.set_cpu_count(thread_count)

    def read_csv(file: object) -> Any:
        try:
            return pd.read_csv(file, sep=_get_delimiter(source), engine="pyarrow")
        except pd.errors.ParserError:
            # The pyarrow engine can fail on a line break inside a quoted field.
            if isinstance(file, io.BytesIO):
                file.seek(0)
            return pd.read_csv(file, sep=_get_delimiter(source), low_memory=False)

    readers = {
        "csv": lambda: read_csv(source),
        "zip": lambda: pd.concat(read_csv(io.BytesIO(member)) for member in _read_members(source)),
        "ndjson": lambda: pd.read_json(source, lines=True),
        "documents": lambda: pd.DataFrame(_read_vehicles(source)),
        "json": lambda: pd.read_json(source),
        "xlsx": lambda: pd.read_excel(source, engine="calamine"),
        "xml": lambda: pd.read_xml(source),
        "parquet": lambda: pd.read_parquet(source),
    }
    readers[file_format]().to_parquet(
        output_directory / "0.parquet", compression="snappy", index=False
    )


def convert_with_dlt(
    file_format: str, source: Path, output_directory: Path, thread_count: int
) -> None:
    with tempfile.TemporaryDirectory(dir=output_directory) as state_directory:
        os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
        os.environ["DLT_DATA_DIR"] = state_directory
        os.environ["NORMALIZE__WORKERS"] = str(thread_count)
        import dlt

        def read_batches() -> Iterator[Any]:
            if file_format == "documents":
                yield list(_read_vehicles(source))
            elif file_format == "json":
                yield json.loads(source.read_bytes())
            elif file_format == "ndjson":
                with source.open("rb") as file:
                    while lines := file.readlines(1 << 20):
                        yield [json.loads(line) for line in lines]
            else:
                # Arrow tables are dlt's fast path, because it does not iterate over their rows.
                yield from read_arrow_tables(file_format, source, thread_count)

        destination = dlt.destinations.filesystem(str(Path(state_directory, "lake")))
        pipeline = dlt.pipeline("bench", destination=destination, dataset_name="data")
        resource = dlt.resource(read_batches, name="rows", max_table_nesting=0)
        pipeline.run(resource, loader_file_format="parquet")
        Path(state_directory, "lake/data/rows").rename(output_directory / "rows")


if __name__ == "__main__":
    baseline, file_format, source, output_directory, thread_count = sys.argv[1:]
    if baseline in ("duckdb", "pyarrow", "polars"):
        # These libraries import pandas if it is installed, although they do not need it.
        sys.meta_path.insert(0, PandasImportBlocker())
    globals()[f"convert_with_{baseline}"](
        file_format, Path(source), Path(output_directory), int(thread_count)
    )
