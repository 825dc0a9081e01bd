"""Parquet files whose metadata is unusual, and the codecs and page versions."""

import io
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.thrift import I64, build_data_page, build_parquet

PAGE = build_data_page(struct.pack("<39i", *range(39)), 39)


def test_dictionary_page_offset_of_zero_means_no_dictionary(converter):
    data = build_parquet(PAGE, 39, chunk_fields={11: I64(0)})
    assert converter.convert_file("a.parquet", data).get_column("v") == list(range(39))


@pytest.mark.parametrize("earlier_fields", [{11: I64(0)}, {30: 0}], ids=["delta id", "full id"])
def test_list_in_the_field_of_bloom_filter_length_is_ignored(converter, earlier_fields):
    data = build_parquet(PAGE, 39, chunk_fields={**earlier_fields, 15: [{1: {1: 0}, 2: I64(22)}]})
    assert converter.convert_file("a.parquet", data).get_column("v") == list(range(39))


@pytest.mark.parametrize(
    "data",
    [
        build_parquet(bytes(range(200)), 39, footer_fields={8: {1: {2: b"file id"}}}),
        b"PARE" + bytes(100) + struct.pack("<I", 50) + b"PARE",
    ],
    ids=["plaintext footer", "encrypted footer"],
)
def test_encrypted_file_is_reported_as_encrypted(converter, data):
    message = converter.convert_refused_file("a.parquet", data)
    assert "the Parquet file is encrypted" in message
    assert "corrupt" not in message


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
def test_each_codec_returns_the_written_values(converter, page_version):
    values = [None if index % 7 == 0 else f"value {index % 50}" for index in range(500)]
    codecs = {name: name for name in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]}
    table = pa.table(dict.fromkeys(codecs, values))
    options = {"data_page_version": page_version, "data_page_size": 100, "write_batch_size": 100}
    pq.write_table(table, buffer := io.BytesIO(), compression=codecs, **options)
    assert converter.convert_file("a.parquet", buffer.getvalue()).rows == table.to_pylist()
