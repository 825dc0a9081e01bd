"""Generates a fixed-width bank file, and converts it to Parquet with a baseline.

usage: python -m benches.fixed_width generate PATH SCALE
       python -m benches.fixed_width BASELINE SOURCE OUT_DIR THREADS

DuckDB and Polars have no fixed-width reader, so they read each line as a string and slice it.
"""

import os
import random
import sys
from datetime import date, timedelta
from pathlib import Path

from benches.baselines import PandasImportBlocker

ROW_COUNT = 1_500_000
BASELINES = ("duckdb", "polars", "pandas")
# Each column's name, start, length and type. An amount has two implied decimals.
LAYOUT = [
    ("payment_id", 1, 10, "integer"),
    ("account", 11, 12, "text"),
    ("booked", 23, 8, "date"),
    ("amount", 31, 12, "amount"),
    ("balance", 43, 14, "amount"),
    ("currency", 57, 3, "text"),
    ("payee", 60, 24, "text"),
    ("reference", 84, 30, "text"),
]


def list_snowchute_options() -> list[str]:
    options = ["format=fixed_width"]
    for name, start, length, kind in LAYOUT:
        is_amount = kind == "amount"
        type_keys = 'type="decimal(18,2)",implied_scale=2' if is_amount else f'type="{kind}"'
        options.append(f"columns.{name}={{start={start},length={length},{type_keys}}}")
    return options


def write_input(path: Path, row_count: int) -> None:
    from benches.make_inputs import WORDS

    generator = random.Random(60)
    accounts = [f"{generator.randrange(10**11):012}" for _ in range(20_000)]
    names = [" ".join(generator.sample(WORDS, 2)).title() for _ in range(5_000)]
    payees = [f"{name} Müller" if index % 50 == 0 else name for index, name in enumerate(names)]
    temporary_path = path.with_name(f"partial-{path.name}")
    with temporary_path.open("w", encoding="utf-8") as file:
        for index in range(row_count):
            booked = date(2024, 1, 1) + timedelta(generator.randrange(365))
            reference = f"INV-{generator.randrange(10**7)} {generator.choice(WORDS)}"
            file.write(
                f"{index + 1:010}{generator.choice(accounts)}{booked:%Y%m%d}"
                f"{generator.randint(-500_000, 500_000):+012}{generator.randrange(10**9):014}"
                f"{generator.choice(['EUR', 'USD', 'GBP'])}{generator.choice(payees):24.24}"
                f"{reference:30.30}\n"
            )
    temporary_path.replace(path)


def convert_with_duckdb(source: Path, output_path: Path, thread_count: int) -> None:
    import duckdb

    templates = {
        "integer": "{}::BIGINT",
        "text": "trim({})",
        "date": "strptime({}, '%Y%m%d')::DATE",
        "amount": "({}::DECIMAL(16,0) * 0.01)",
    }
    columns = ", ".join(
        templates[kind].format(f"substr(line, {start}, {length})") + f" AS {name}"
        for name, start, length, kind in LAYOUT
    )
    options = "columns = {'line': 'VARCHAR'}, header = false, quote = '', auto_detect = false"
    query = f"SELECT {columns} FROM read_csv($path, delim = '|', {options})"
    config: dict[str, str | bool | int | float | list[str]] = {
        "threads": thread_count,
        "autoinstall_known_extensions": False,
    }
    duckdb.connect(config=config).execute(
        f"COPY ({query}) TO $out (FORMAT parquet, COMPRESSION snappy)",
        {"path": str(source), "out": str(output_path)},
    )


def convert_with_polars(source: Path, output_path: Path, thread_count: int) -> None:
    os.environ["POLARS_MAX_THREADS"] = str(thread_count)
    import polars as pl

    columns = []
    for name, start, length, kind in LAYOUT:
        field = pl.col("line").str.slice(start - 1, length)
        expressions = {
            "integer": field.cast(pl.Int64),
            "text": field.str.strip_chars(" "),
            "date": field.str.to_date("%Y%m%d"),
            "amount": field.cast(pl.Int64) / 100,
        }
        columns.append(expressions[kind].alias(name))
    lines = pl.scan_csv(
        source, has_header=False, separator="|", quote_char=None, schema={"line": pl.String}
    )
    lines.select(columns).sink_parquet(output_path, compression="snappy")


def convert_with_pandas(source: Path, output_path: Path, thread_count: int) -> None:
    import pandas as pd
    import pyarrow as pa

    pa.set_cpu_count(thread_count)
    frame = pd.read_fwf(
        source,
        colspecs=[(start - 1, start - 1 + length) for _, start, length, _ in LAYOUT],
        names=[name for name, *_ in LAYOUT],
        dtype={name: str for name, _, _, kind in LAYOUT if kind in ("text", "date")},
    )
    for name, _, _, kind in LAYOUT:
        if kind == "amount":
            frame[name] = frame[name] / 100
        elif kind == "date":
            frame[name] = pd.to_datetime(frame[name], format="%Y%m%d")
    frame.to_parquet(output_path, compression="snappy", index=False)


if __name__ == "__main__":
    if sys.argv[1] == "generate":
        write_input(Path(sys.argv[2]), max(2, int(ROW_COUNT * float(sys.argv[3]))))
    else:
        baseline, source, output_directory, thread_count = sys.argv[1:]
        if baseline != "pandas":
            sys.meta_path.insert(0, PandasImportBlocker())
        globals()[f"convert_with_{baseline}"](
            Path(source), Path(output_directory, "0.parquet"), int(thread_count)
        )
