"""Builds Parquet files from Thrift fields, including files that no library would write."""

import struct

Value = int | bytes | list["Value"] | dict[int, "Value"]
INT32, BYTE_ARRAY = 1, 6
REQUIRED, REPEATED = 0, 2
PLAIN, RLE, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY = 0, 3, 6, 7
UNCOMPRESSED, GZIP, BROTLI, LZ4 = 0, 2, 4, 5


class I64(int):
    """An integer that Thrift stores as `i64`. Any other `int` is an `i32`."""


def encode_varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)


def get_type_id(value: Value) -> int:
    return {int: 5, I64: 6, bytes: 8, list: 9, dict: 12}[type(value)]


def encode_thrift(value: Value) -> bytes:
    """Encodes `value` in the compact protocol. A struct is a dict by field id."""
    if isinstance(value, int):
        return encode_varint(value << 1)
    if isinstance(value, bytes):
        return encode_varint(len(value)) + value
    if isinstance(value, list):
        header = bytes([0xF0 | get_type_id(value[0] if value else {})]) + encode_varint(len(value))
        return header + b"".join(map(encode_thrift, value))
    encoded, previous_id = b"", 0
    for field_id, field in value.items():
        if 0 < field_id - previous_id < 16:
            encoded += bytes([(field_id - previous_id) << 4 | get_type_id(field)])
        else:
            encoded += bytes([get_type_id(field)]) + encode_thrift(field_id)
        encoded, previous_id = encoded + encode_thrift(field), field_id
    return encoded + b"\0"


def build_data_page(
    body: bytes, value_count: int, encoding: int = PLAIN, size: int | None = None
) -> bytes:
    """`size` is the uncompressed size that the header states."""
    details: Value = {1: value_count, 2: encoding, 3: RLE, 4: RLE}
    return encode_thrift({1: 0, 2: size or len(body), 3: len(body), 5: details}) + body


def build_dictionary_page(body: bytes, value_count: int) -> bytes:
    return encode_thrift({1: 2, 2: len(body), 3: len(body), 7: {1: value_count, 2: PLAIN}}) + body


def build_parquet(
    pages: bytes,
    row_count: int,
    physical_type: int = INT32,
    repetition: int = REQUIRED,
    codec: int = UNCOMPRESSED,
    chunk_fields: dict[int, Value] | None = None,
    footer_fields: dict[int, Value] | None = None,
) -> bytes:
    """Returns a file with one column, `v`. The `*_fields` add or replace Thrift fields."""
    size, rows = I64(len(pages)), I64(row_count)
    chunk: dict[int, Value] = {1: physical_type, 2: [PLAIN], 3: [b"v"], 4: codec, 5: rows}
    chunk |= {6: size, 7: size, 9: I64(4), **(chunk_fields or {})}
    schema: Value = [{4: b"root", 5: 1}, {1: physical_type, 3: repetition, 4: b"v"}]
    group: Value = {1: [{2: I64(4), 3: chunk}], 2: size, 3: rows}
    footer = encode_thrift({1: 1, 2: schema, 3: rows, 4: [group], **(footer_fields or {})})
    return b"PAR1" + pages + footer + struct.pack("<I", len(footer)) + b"PAR1"
