"""Generates inputs of a size that the benchmark specifies.

usage: python -m benches.sized_inputs orders OUT SEED FIRST_ID ROWS
       python -m benches.sized_inputs tenfold OUT SOURCE
       python -m benches.sized_inputs huge-member OUT ROWS
"""

import copy
import gzip
import struct
import sys
import zipfile
from pathlib import Path

from benches.make_inputs import generate_order_chunks


def write_orders(output_path: Path, seed: int, first_id: int, row_count: int) -> None:
    # The rename is atomic, so an interrupted run leaves no truncated input.
    temporary_path = output_path.with_name(f"partial-{output_path.name}")
    with temporary_path.open("wb") as file:
        file.writelines(generate_order_chunks(seed, first_id, row_count))
    temporary_path.replace(output_path)


def write_tenfold(output_path: Path, source: Path) -> None:
    """Repeats the rows of `source` ten times, which is much faster than generating new rows."""
    if source.suffix == ".zip":
        return _write_tenfold_zip(output_path, source)
    is_compressed = source.suffix == ".gz"
    data = gzip.decompress(source.read_bytes()) if is_compressed else source.read_bytes()
    header_length = data.index(b"\n") + 1 if ".csv" in source.suffixes else 0
    header, body = data[:header_length], data[header_length:]
    if is_compressed:
        header, body = gzip.compress(header), gzip.compress(body, 1)
    with output_path.open("wb") as file:
        file.writelines([header, *[body] * 10])


def _write_tenfold_zip(output_path: Path, source: Path) -> None:
    """Copies the deflated bytes directly, because zipfile would recompress each member."""
    data = source.read_bytes()
    with (
        zipfile.ZipFile(source) as source_archive,
        output_path.open("wb") as file,
        zipfile.ZipFile(file, "w") as output_archive,
    ):
        for index, info in enumerate(source_archive.infolist() * 10):
            lengths = struct.unpack_from("<HH", data, info.header_offset + 26)
            start = info.header_offset + 30 + sum(lengths)
            duplicate = copy.copy(info)
            duplicate.filename, duplicate.header_offset = f"{index}_{info.filename}", file.tell()
            file.writelines([duplicate.FileHeader(), data[start : start + info.compress_size]])
            output_archive.filelist.append(duplicate)
        output_archive.start_dir = file.tell()


def write_huge_member(output_path: Path, row_count: int) -> None:
    """Writes `row_count` rows of about 850 bytes, rounded down to a multiple of 1,000.

    The rows repeat, so that they compress quickly.
    """
    block = (
        b"".join(b"%d,%d.25,%b\n" % (n, n, b"%x " % (n * 7919) * 150) for n in range(1, 21)) * 50
    )
    with (
        zipfile.ZipFile(output_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("huge.csv", "w", force_zip64=True) as member,
    ):
        member.writelines([b"id,amount,note\n", *[block] * (row_count // 1000)])


if __name__ == "__main__":
    kind, output_path, *arguments = sys.argv[1:]
    if kind == "orders":
        write_orders(Path(output_path), *map(int, arguments))
    elif kind == "tenfold":
        write_tenfold(Path(output_path), Path(arguments[0]))
    else:
        write_huge_member(Path(output_path), int(arguments[0]))
