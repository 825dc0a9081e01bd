"""Generates seeded inputs with other structures and formats, to detect overfitted optimizations.

usage: python -m benches.wide_inputs PATH SCALE, where the file name selects the content.
"""

import csv
import io
import json
import random
import sys
from collections.abc import Callable, Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from benches.export_inputs import EXPORTS
from benches.make_inputs import (
    COMPACT_SEPARATORS,
    WORDS,
    generate_event_lines,
    generate_order_chunks,
    write_zip,
)

# Maps each non-string column to its parser and its Avro type.
_COLUMN_TYPES: dict[str, tuple[Callable[[str], object], object]] = {
    "order_id": (int, "long"),
    "customer_id": (int, "long"),
    "order_date": (date.fromisoformat, {"type": "int", "logicalType": "date"}),
    "created_at": (
        datetime.fromisoformat,
        {"type": "long", "logicalType": "local-timestamp-micros"},
    ),
    "quantity": (int, "long"),
    "unit_price": (float, "double"),
    "total": (float, "double"),
    "is_gift": ("true".__eq__, "boolean"),
}
_STRING_TYPE = (str, "string")


def _format_header(column_count: int) -> str:
    return ",".join(f"c{i}" for i in range(column_count)) + "\n"


def _generate_many_columns(row_count: int) -> Iterator[str]:
    rng = random.Random(20)
    yield _format_header(2000)
    for _ in range(row_count):
        cells = (
            f"{rng.randrange(10**5)},{rng.random() * 100:.2f},"
            f"{rng.choice(WORDS)},{rng.randrange(9) or ''}"
            for _ in range(500)
        )
        yield ",".join(cells) + "\n"


def _generate_numeric(row_count: int) -> Iterator[str]:
    rng = random.Random(21)
    yield _format_header(20)
    for _ in range(row_count):
        yield (
            ",".join(f"{rng.randrange(10**7)},{rng.uniform(-999, 999):.4f}" for _ in range(10))
            + "\n"
        )


def _generate_long_text(row_count: int) -> Iterator[str]:
    rng = random.Random(22)
    words = [*WORDS, "well,", '""quoted""', "end.\n"]
    yield "id,body\n"
    for i in range(row_count):
        yield f'{i},"{" ".join(rng.choices(words, k=rng.randrange(100, 1500)))}"\n'


def _generate_late_contradiction(row_count: int) -> Iterator[str]:
    yield from (chunk.decode() for chunk in generate_order_chunks(23, 1, row_count))
    yield "0,x,1,2024-01-01,2024-01-01T00:00:00,pending,US,web,00501,1,11.0.1,1.00,false,\n"


def _generate_json_array(row_count: int) -> Iterator[str]:
    for i, line in enumerate(generate_event_lines(row_count)):
        yield ("," if i else "[") + line.rstrip()
    yield "]"


def _generate_sparse_json(row_count: int) -> Iterator[str]:
    rng = random.Random(24)
    for i in range(row_count):
        keys = rng.sample(range(500), 8)
        fields = {f"k{key}": rng.randrange(10**6) if key % 2 else rng.choice(WORDS) for key in keys}
        yield json.dumps({"id": i, **fields}, separators=COMPACT_SEPARATORS) + "\n"


def _generate_deep_json(row_count: int) -> Iterator[str]:
    rng = random.Random(25)
    for i in range(row_count):
        tree: dict[str, object] = {"leaf": rng.choices(WORDS, k=3)}
        for _ in range(20):
            tree = {"n": rng.randrange(1000), "child": tree}
        yield json.dumps({"id": i, "tree": tree}, separators=COMPACT_SEPARATORS) + "\n"


def _generate_orders(row_count: int) -> Iterator[dict[str, str]]:
    chunks = generate_order_chunks(26, 1, row_count)
    return csv.DictReader(line for chunk in chunks for line in io.StringIO(chunk.decode()))


def _generate_typed_orders(row_count: int) -> Iterator[dict[str, Any]]:
    for order in _generate_orders(row_count):
        yield {
            key: _COLUMN_TYPES.get(key, _STRING_TYPE)[0](value) if value else None
            for key, value in order.items()
        }


def _generate_xml(row_count: int) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<orders>\n'
    for order in _generate_orders(row_count):
        elements = "".join(f"<{key}>{escape(value)}</{key}>" for key, value in order.items())
        yield f"<order>{elements}</order>\n"
    yield "</orders>\n"


def _write_xlsx(path: Path, row_count: int) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("orders")
    sheet.append(list(next(_generate_orders(1))))
    # A worksheet has at most 1,048,576 rows, including the header.
    for order in _generate_typed_orders(min(row_count, 1_048_575)):
        sheet.append(list(order.values()))
    workbook.save(path)


def _write_avro(path: Path, row_count: int) -> None:
    fields = [
        {"name": key, "type": ["null", _COLUMN_TYPES.get(key, _STRING_TYPE)[1]]}
        for key in next(_generate_orders(1))
    ]
    schema = {"type": "record", "name": "order", "fields": fields}
    with path.open("wb") as file:
        fastavro.writer(
            file, schema, _generate_typed_orders(row_count), "deflate", sync_marker=b"0" * 16
        )


def _write_parquet(path: Path, row_count: int) -> None:
    pq.write_table(
        pa.Table.from_pylist(list(_generate_typed_orders(row_count))), path, row_group_size=131_072
    )


def _create_text_writer(
    generate_lines: Callable[[int], Iterator[str]],
) -> Callable[[Path, int], None]:
    def write_file(path: Path, row_count: int) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(generate_lines(row_count))

    return write_file


# Maps each input to its writer and its row or member count at scale 1.
_INPUTS: dict[str, tuple[Callable[[Path, int], None], int]] = {
    "many_columns.csv": (_create_text_writer(_generate_many_columns), 10_000),
    "numeric.csv": (_create_text_writer(_generate_numeric), 600_000),
    "long_text.csv": (_create_text_writer(_generate_long_text), 20_000),
    "late_contradiction.csv": (_create_text_writer(_generate_late_contradiction), 600_000),
    "array.json": (_create_text_writer(_generate_json_array), 300_000),
    "sparse.ndjson": (_create_text_writer(_generate_sparse_json), 300_000),
    "deep.ndjson": (_create_text_writer(_generate_deep_json), 200_000),
    "many_members.zip": (lambda path, member_count: write_zip(path, member_count, 20), 10_000),
    "one_member.zip": (lambda path, row_count: write_zip(path, 1, row_count), 1_240_000),
    "orders.xlsx": (_write_xlsx, 100_000),
    "orders.xml": (_create_text_writer(_generate_xml), 200_000),
    "orders.avro": (_write_avro, 600_000),
    "orders.parquet": (_write_parquet, 600_000),
    **{
        name: (_create_text_writer(generate_lines), row_count)
        for name, (generate_lines, row_count) in EXPORTS.items()
    },
}


def main(path: Path, scale: float) -> None:
    write_file, size = _INPUTS[path.name]
    # The rename is atomic, so an interrupted run leaves no truncated input.
    temporary_path = path.with_name(f"partial-{path.name}")
    write_file(temporary_path, max(2, int(size * scale)))
    temporary_path.replace(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
