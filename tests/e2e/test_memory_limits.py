"""Small files that decode to gigabytes load in bounded memory, or are refused before allocation."""

import gzip
import io
import json
import struct
import subprocess
import sys

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from support import thrift
from support.archives import compress_zstd
from support.process import get_binary_path
from support.thrift import build_data_page, build_parquet, encode_varint
from support.workbooks import build_ods, build_ods_cell, build_ods_row, build_xlsb, build_xlsx

MIB = 1 << 20
BUDGET_MIB = 160

# A child's peak RSS starts at its parent's RSS, so the parent must be a small process.
MEASURE_CHILD_SCRIPT = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(status, peak >> (20 if sys.platform == "darwin" else 10))
"""


def run_with_peak_memory(project, *arguments):
    """Returns the exit status, the peak memory in MiB and the standard error of `snowchute`."""
    command = [
        sys.executable,
        "-c",
        MEASURE_CHILD_SCRIPT,
        str(get_binary_path("snowchute")),
        *arguments,
    ]
    result = subprocess.run(
        command, cwd=project.path, env=project.env, capture_output=True, text=True
    )
    status, peak_mib = map(int, result.stdout.split())
    return status, peak_mib, result.stderr


def convert_with_peak_memory(project, name, data, options):
    project.write_file(name, data)
    arguments = [f"--option={option}" for option in options]
    return run_with_peak_memory(project, "convert", name, "--out=out", "--threads=4", *arguments)


def write_parquet(column, **options):
    table, buffer = pa.table({"v": column}), io.BytesIO()
    pq.write_table(table, buffer, compression="zstd", store_schema=False, **options)
    return buffer.getvalue()


def repeat_text(text, count):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), [text])


def write_avro(field_type, values):
    schema = {"type": "record", "name": "r", "fields": [{"name": "v", "type": field_type}]}
    fastavro.writer(buffer := io.BytesIO(), schema, [{"v": value} for value in values])
    return buffer.getvalue()


def build_avro(schema, record_count=0, records=b""):
    def encode_bytes(data):
        return encode_varint(len(data) << 1) + data

    header = b"Obj\1\2" + encode_bytes(b"avro.schema") + encode_bytes(json.dumps(schema).encode())
    return header + bytes(17) + encode_varint(record_count << 1) + encode_bytes(records) + bytes(16)


def encode_level_runs(*runs):
    encoded = b"".join(encode_varint(length << 1) + bytes([level]) for level, length in runs)
    return struct.pack("<I", len(encoded)) + encoded


def build_list_page(*row_lengths):
    """Returns a page of a repeated column whose items all refer to dictionary entry 0."""
    total = sum(row_lengths)
    runs = [run for length in row_lengths for run in [(0, 1), (1, length - 1)] if run[1]]
    levels = encode_level_runs(*runs) + encode_level_runs((1, total))
    return build_data_page(levels + b"\1" + encode_varint(total << 1) + b"\0", total, encoding=8)


def build_list_parquet(entry, *row_lengths):
    dictionary = thrift.build_dictionary_page(struct.pack("<I", len(entry)) + entry, 1)
    pages = dictionary + build_list_page(*row_lengths)
    return build_parquet(pages, len(row_lengths), thrift.BYTE_ARRAY, thrift.REPEATED)


def build_understated_page(codec, name):
    body = pa.compress(bytes(MIB), name, asbytes=True)
    return build_parquet(build_data_page(body, 1, size=4), 1, codec=codec)


def build_deep_parquet(depth):
    groups = [{3: thrift.REQUIRED, 4: b"g", 5: 1}] * depth
    schema = [{4: b"root", 5: 1}, *groups, {1: thrift.INT32, 3: thrift.REQUIRED, 4: b"v"}]
    return build_parquet(b"", 0, footer_fields={2: schema})


def build_parquet_with_long_paths():
    leaves = [{1: thrift.INT32, 3: thrift.REQUIRED, 4: b"v%d" % index} for index in range(5_000)]
    schema = [{4: b"root", 5: 1}, {3: thrift.REQUIRED, 4: b"g" * MIB, 5: len(leaves)}, *leaves]
    return build_parquet(b"", 0, footer_fields={2: schema})


def build_xls(cells):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("S")
    for row_index, column_index, value in cells:
        sheet.write(row_index, column_index, value)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def build_ods_column(content, row_count, column_count=1):
    body = build_ods_row(build_ods_cell(content, column_count), repeat_count=row_count)
    return build_ods(build_ods_row(build_ods_cell("v")) + body)


def build_inline_row(content):
    return f'<row><c t="inlineStr"><is>{content}</is></c></row>'


def build_styles(font_name, format_count):
    fonts = f'<fonts><font><name val="{font_name}"/></font></fonts>'
    formats = '<xf fontId="0"/>' * format_count
    return {"xl/styles.xml": f"<styleSheet>{fonts}<cellXfs>{formats}</cellXfs></styleSheet>"}


def compress_text(*parts):
    return compress_zstd("".join(parts).encode())


NULL_ARRAY = {"type": "array", "items": "null"}
DELTA_HEADER = b"\x80\1\4" + encode_varint(1 << 30) + b"\0"

# Each is a file name, a function that builds the file, a part of the error message, and options.
REFUSED_CASES = [
    ("repeated-rows.ods", lambda: build_ods_column("x" * 10_000, 1_000_000), "limit of 1025 MiB"),
    ("repeated-cells.ods", lambda: build_ods_column("x" * 10_000, 1, 16_000), "limit of 16 MiB"),
    ("spaces.ods", lambda: build_ods_column('<text:s text:c="4000000000"/>', 1), "limit of 16 MiB"),
    ("long-cell.ods", lambda: build_ods_column("x" * 17 * MIB, 1), "limit of 16 MiB"),
    (
        "long-cell.xlsx",
        lambda: build_xlsx(build_inline_row(f"<t>{'x' * 17 * MIB}</t>")),
        "limit of 16 MiB",
    ),
    (
        "many-runs.xlsx",
        lambda: build_xlsx(build_inline_row(f"<r><t>{'row>' * 10_000}</t></r>" * 450)),
        "limit of 16 MiB",
    ),
    ("font-copies.xlsx", lambda: build_xlsx("", build_styles("x" * MIB, 4_000)), "its styles"),
    (
        "long-names.xlsx",
        lambda: build_xlsx("", {"xl/workbook.xml": " " * 17 * MIB}),
        "limit of 16 MiB",
    ),
    ("long-record.xlsb", lambda: build_xlsb(b"\6\xff\xff\xff\x7f"), "limit of 16 MiB"),
    (
        "string-copies.xls",
        lambda: build_xls((index, 0, "x" * 32_000) for index in range(5_000)),
        "must be held in memory",
    ),
    ("sparse.xls", lambda: build_xls([(0, 0, "a"), (65_535, 255, 1)]), "must be held in memory"),
    (
        "large-page.parquet",
        lambda: build_parquet(build_data_page(b"\0", 60, size=900 * MIB), 60, codec=thrift.GZIP),
        "limit of 128 MiB",
    ),
    ("long-list.parquet", lambda: build_list_parquet(b"x", 1 << 30), "limit of 128 MiB"),
    ("list-of-copies.parquet", lambda: build_list_parquet(b"x" * MIB, 4_000), "limit of 64 MiB"),
    (
        "dictionary-count.parquet",
        lambda: build_parquet(thrift.build_dictionary_page(b"", 1 << 30), 1, thrift.BYTE_ARRAY),
        "limit of 128 MiB",
    ),
    (
        "delta-count.parquet",
        lambda: build_parquet(
            build_data_page(DELTA_HEADER, 1, thrift.DELTA_LENGTH_BYTE_ARRAY), 1, thrift.BYTE_ARRAY
        ),
        "limit of 128 MiB",
    ),
    ("gzip.parquet", lambda: build_understated_page(thrift.GZIP, "gzip"), "its header states"),
    (
        "brotli.parquet",
        lambda: build_understated_page(thrift.BROTLI, "brotli"),
        "its header states",
    ),
    ("lz4.parquet", lambda: build_understated_page(thrift.LZ4, "lz4"), "its header states"),
    ("deep-schema.parquet", lambda: build_deep_parquet(20_000), "limit of 200"),
    ("long-paths.parquet", build_parquet_with_long_paths, "footer exceeds the limit"),
    ("large-schema.avro", lambda: build_avro(["null"] * 300_000), "limit of 250000 values"),
    (
        "null-items.avro",
        lambda: build_avro(NULL_ARRAY, 1, encode_varint(1 << 41) + b"\0"),
        "exceeds a limit",
    ),
    ("wide-array.json", lambda: compress_text("[[0", ",0" * 2_000_000, "]]"), "10000 columns"),
    (
        "long-keys.jsonl",
        lambda: compress_text(*(f'{{"{index}{"k" * MIB}":1}}\n' for index in range(20))),
        "limit of 4 MiB",
    ),
    (
        "parent-fields.json",
        lambda: compress_text("{", *(f'"{n}":"{"x" * 6 * MIB}",' for n in range(4)), '"a":[1]}'),
        "limit of 16 MiB",
        "records=a",
    ),
    (
        "long-name.xml",
        lambda: f"<r><a><{'n' * 2_000}/></a></r>",
        "limit of 1024 bytes",
        "records=a",
    ),
    (
        "many-nodes.xml",
        lambda: compress_text("<r><a>", "<b/>" * 1_000_001, "</a></r>"),
        "limit of 1000000 elements",
        "records=a",
    ),
]

# Each is a file name, a function that builds the file, its row count, and options.
LOADED_CASES = [
    ("leading-blank-lines.csv", lambda: "\n" * 32 * MIB + "v\n1\n2\n", 2),
    ("inner-blank-lines.csv", lambda: "v,w\n1,1\n" + "\n" * 32 * MIB + "2,2\n", 2),
    ("repeated-rows.ods", lambda: build_ods_column("x" * 10_000, 8_000), 8_000),
    ("long-values.parquet", lambda: write_parquet(repeat_text("x" * 15 * MIB, 6)), 6),
    (
        "shared-prefixes.parquet",
        lambda: write_parquet(
            pa.array(["x" * 100_000] * 700),
            use_dictionary=False,
            column_encoding="DELTA_BYTE_ARRAY",
        ),
        700,
    ),
    (
        "long-key.parquet",
        lambda: write_parquet(pa.StructArray.from_arrays([pa.array([1] * 700)], ["k" * 100_000])),
        700,
    ),
    (
        "long-symbol.avro",
        lambda: write_avro(
            {"type": "enum", "name": "e", "symbols": ["s" * 100_000]}, ["s" * 100_000] * 700
        ),
        700,
    ),
]


@pytest.mark.parametrize("case", REFUSED_CASES, ids=lambda case: case[0])
def test_file_past_a_limit_is_refused_before_allocation(project, case):
    name, build_file, expected_message, *options = case
    status, peak_mib, message = convert_with_peak_memory(project, name, build_file(), options)
    assert status == 1
    assert expected_message in message
    assert peak_mib < BUDGET_MIB


@pytest.mark.parametrize("case", LOADED_CASES, ids=lambda case: case[0])
@pytest.mark.slow
def test_file_that_expands_loads_in_bounded_memory(project, converter, case):
    name, build_file, row_count, *options = case
    status, peak_mib, message = convert_with_peak_memory(project, name, build_file(), options)
    assert status == 0, message
    assert converter.count_staged_rows() == row_count
    assert peak_mib < BUDGET_MIB


def test_parquet_run_over_its_budget_is_read_again_without_losing_a_row(converter):
    values = [str(index) for index in range(30_000)] + [f"{'x' * MIB}{n}" for n in range(140)]
    data = write_parquet(pa.array(values), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert converter.convert_file("a.parquet", data).get_column("v") == values


def test_refused_sources_do_not_stop_the_others(project):
    project.write_config("""
        [pipelines.values]
        files = "*"
        table = "t"
    """)
    project.landing.put_object("a.ods", build_ods_column("x" * 10_000, 1_000_000))
    project.landing.put_object("b.parquet", build_list_parquet(b"x", 1 << 30))
    project.landing.put_object("c.parquet", build_deep_parquet(20_000))
    project.landing.put_object("d.csv", "v\n1\n")
    project.landing.put_object("e.csv.gz", gzip.compress(b"v\n2\n"))
    status, peak_mib, _ = run_with_peak_memory(project, "run")
    assert status == 1
    assert peak_mib < BUDGET_MIB
    assert project.query_column("SELECT v FROM t ORDER BY v") == [1, 2]


def test_sources_that_expand_are_converted_one_at_a_time(project):
    project.write_config("""
        [pipelines.values]
        files = "*"
        table = "t"
    """)
    # Each file has a dictionary of 60 MiB and one short value.
    for index in range(8):
        column = pa.DictionaryArray.from_arrays([0], [f"v{index}", "x" * 60 * MIB])
        project.landing.put_object(f"{index}.parquet", write_parquet(column))
    status, peak_mib, message = run_with_peak_memory(project, "run")
    assert status == 0, message
    assert peak_mib < 2 * BUDGET_MIB
    assert project.query_column("SELECT count(*) FROM t") == [8]
