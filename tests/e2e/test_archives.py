"""Loading archives and compressed files into a table."""

import bz2
import gzip
import io
import lzma
import struct
import zipfile
import zlib
from dataclasses import replace

import openpyxl
import pyarrow.parquet
import pytest

from support.archives import (
    DEFLATE,
    DEFLATE64,
    STORED,
    XZ,
    ZSTD,
    build_tar,
    build_zip,
    build_zip_entry,
    build_zip_from_entries,
    compress_zstd,
    encrypt_aes,
    encrypt_zipcrypto,
    flip_bit,
)

FIRST_CSV, SECOND_CSV = b"id\n1\n2\n", b"id\n3\n"
BOTH_FILES = {"a.csv": FIRST_CSV, "deep/b.csv": SECOND_CSV}
PASSWORD_OPTION = "password.secret=KEY"


def convert_file(project, data, *options, name="in.bin", status=0):
    project.write_file(name, data)
    flags = [argument for option in options for argument in ("-o", option)]
    result = project.run_cli("convert", name, "--out", "out", *flags, status=status)
    return result.stdout + result.stderr


def read_column(project, name="id"):
    return pyarrow.parquet.read_table(project.path / "out")[name].to_pylist()


def convert_refused_file(project, data, *options, name="in.bin"):
    message = convert_file(project, data, *options, name=name, status=1)
    assert not list((project.path / "out").iterdir())
    return message


def build_both_entries(method):
    return [build_zip_entry(name, data, method) for name, data in BOTH_FILES.items()]


def parametrize_cases(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=table.keys())


@parametrize_cases(
    "data",
    {
        "stored": build_zip(BOTH_FILES, STORED),
        "deflate": build_zip(BOTH_FILES),
        "bzip2 zip": build_zip(BOTH_FILES, zipfile.ZIP_BZIP2),
        "lzma zip": build_zip(BOTH_FILES, zipfile.ZIP_LZMA),
        "deflate64": build_zip_from_entries(*build_both_entries(DEFLATE64)),
        "zstd zip": build_zip_from_entries(*build_both_entries(ZSTD)),
        "xz zip": build_zip_from_entries(*build_both_entries(XZ)),
        "data descriptors": build_zip(BOTH_FILES, streamed=True),
        "zip64": build_zip(BOTH_FILES, streamed=True, zip64=True),
        "nested": build_zip(
            {"a.csv.gz": gzip.compress(FIRST_CSV), "more.zip": build_zip({"b.csv": SECOND_CSV})}
        ),
        "gzipped zip": gzip.compress(build_zip(BOTH_FILES)),
        "tar": build_tar(BOTH_FILES),
        "tar.gz": gzip.compress(build_tar(BOTH_FILES)),
        "tar.gz in a zip": build_zip({"x.tgz": gzip.compress(build_tar(BOTH_FILES))}),
        "joined tars": build_tar({"a.csv": FIRST_CSV}) + build_tar({"b.csv": SECOND_CSV}),
        "padded gzip": gzip.compress(FIRST_CSV + b"3\n") + bytes(999),
        "gzip streams": gzip.compress(FIRST_CSV) + gzip.compress(b"3\n"),
        "bzip2 streams": bz2.compress(FIRST_CSV) + bz2.compress(b"3\n"),
        "xz streams": lzma.compress(FIRST_CSV) + lzma.compress(b"3\n"),
        "zstd streams": compress_zstd(FIRST_CSV) + compress_zstd(b"3\n"),
    },
)
def test_container_format_is_detected_from_content(project, data):
    convert_file(project, data, name="in.csv")
    assert read_column(project) == [1, 2, 3]
    assert set(read_column(project, "_source")) == {"in.csv"}


def test_uncompressed_file_with_gz_extension_loads(project):
    convert_file(project, FIRST_CSV, name="in.csv.gz")
    assert read_column(project) == [1, 2]


def test_self_extracting_zip_loads(project):
    convert_file(project, b"#!/bin/sh\nunzip $0\n" + build_zip(BOTH_FILES), name="in.zip")
    assert read_column(project) == [1, 2, 3]


def test_seekable_formats_load_from_an_archive(project):
    workbook, sheet, table = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    workbook.active.append(["id"])
    workbook.active.append([1])
    workbook.save(sheet)
    pyarrow.parquet.write_table(pyarrow.table({"id": [2]}), table)
    files = {"a.xlsx": sheet.getvalue(), "b.parquet.gz": gzip.compress(table.getvalue())}
    convert_file(project, build_zip(files), "members=*")
    assert read_column(project) == [1, 2]


def test_os_metadata_documentation_and_links_are_skipped_with_one_note(project):
    skipped_names = ["__MACOSX/._a.csv", ".DS_Store", "x/Thumbs.db", "README.txt", "terms.pdf"]
    link = replace(build_zip_entry("link.csv", "/etc/passwd"), mode=0o120777)
    skipped_entries = [build_zip_entry(name, b"\0\5\x16\7") for name in skipped_names]
    notes = convert_file(
        project,
        build_zip_from_entries(
            build_zip_entry("x/", ""), build_zip_entry("a.csv", FIRST_CSV), link, *skipped_entries
        ),
    )
    assert read_column(project) == [1, 2]
    [note] = [line for line in notes.splitlines() if "note:" in line]
    assert all(name in note for name in [*skipped_names, "link.csv"])


def test_members_match_in_any_directory_and_capture(project):
    files = {
        "x/eu_1.csv": FIRST_CSV,
        "y/z/us_2.csv.gz": gzip.compress(SECOND_CSV),
        "notes.txt": "hello",
    }
    notes = convert_file(
        project, build_zip(files | {"x/._eu_1.csv": b"\0"}), "members={region}_*.csv"
    )
    assert read_column(project, "region") == ["eu", "eu", "us"]
    assert "notes.txt" in notes


@pytest.mark.parametrize("members", ["deep/*.csv", "two.zip/deep/b.csv", "two.zip"])
def test_members_pattern_matches_inside_a_nested_archive(project, members):
    files = {
        "one.zip": build_zip({"a.csv": FIRST_CSV}),
        "two.zip": build_zip({"deep/b.csv": SECOND_CSV}),
    }
    convert_file(project, build_zip(files), f"members={members}")
    assert read_column(project) == [3]


def test_unmatched_members_pattern_lists_the_members(project):
    message = convert_refused_file(project, build_zip(BOTH_FILES), "members=*.json")
    assert "*.json" in message
    assert "`a.csv`, `deep/b.csv`" in message


@pytest.mark.parametrize("other_name", ["notes.txt", "manifest.json"])
def test_mixed_formats_require_the_members_option(project, other_name):
    message = convert_refused_file(project, build_zip({"a.csv": FIRST_CSV, other_name: "{}"}))
    assert other_name in message
    assert "`members`" in message


def test_invalid_row_names_its_member(project):
    message = convert_refused_file(
        project, build_zip({"a.csv": FIRST_CSV, "b.csv": "id,n\n1,2\n3,4,5\n"}), name="in.zip"
    )
    assert "in.zip/b.csv, line 3" in message


@parametrize_cases(
    ("raw", "options", "name"),
    {
        "unflagged UTF-8": ("世界.csv".encode(), [], "世界"),
        "CP437": ("Größe.csv".encode("cp437"), [], "Größe"),
        "a backslash byte": ("表.csv".encode("sjis"), ["member_encoding=shift_jis"], "表"),
    },
)
def test_member_names_are_decoded(project, raw, options, name):
    convert_file(
        project,
        build_zip_from_entries(build_zip_entry(raw, SECOND_CSV)),
        "members={name}.csv",
        *options,
    )
    assert read_column(project, "name") == [name]


@pytest.mark.parametrize("encrypt", [encrypt_aes, encrypt_zipcrypto])
def test_encrypted_zip_needs_its_password(project, encrypt):
    data = build_zip_from_entries(
        *(encrypt(entry, "sesame") for entry in build_both_entries(DEFLATE))
    )
    assert "it is encrypted; set `password`" in convert_refused_file(project, data)
    project.env["KEY"] = "barley"
    message = convert_refused_file(project, data, PASSWORD_OPTION)
    assert "`password` does not open it" in message
    assert "barley" not in message
    project.env["KEY"] = "sesame"
    convert_file(project, data, PASSWORD_OPTION)
    assert read_column(project) == [1, 2, 3]


def test_tampered_aes_member_is_refused(project):
    project.env["KEY"] = "sesame"
    encrypted = encrypt_aes(build_zip_entry("a.csv", FIRST_CSV, STORED), "sesame")
    data = build_zip_from_entries(
        replace(encrypted, stored_data=flip_bit(encrypted.stored_data, -12))
    )
    assert "corrupt" in convert_refused_file(project, data, PASSWORD_OPTION)


def build_zip_with_last_entry(**changes):
    return build_zip_from_entries(
        build_zip_entry("a.csv", FIRST_CSV),
        replace(build_zip_entry("b.csv", SECOND_CSV), **changes),
    )


@parametrize_cases(
    "data",
    {
        "checksum": build_zip_with_last_entry(crc=1),
        "stored checksum": build_zip_with_last_entry(stored_data=b"id\n4\n", method=STORED),
        "invalid data before the checksum": build_zip_with_last_entry(
            stored_data=b"id\n\xff\n", method=STORED
        ),
        "longer than stated": build_zip_with_last_entry(size=2),
        "shorter than stated": build_zip_with_last_entry(size=99),
        "streamed and shorter than stated": build_zip_with_last_entry(size=99 << 20),
        "truncated zip": build_zip(BOTH_FILES)[:-30],
        "truncated gzip": gzip.compress(FIRST_CSV)[:-4],
        "gzip and then text": gzip.compress(FIRST_CSV) + b"3\n" * 9,
        "truncated bzip2": bz2.compress(FIRST_CSV)[:-4],
        "truncated xz": lzma.compress(FIRST_CSV)[:-4],
        "truncated zstd": compress_zstd(FIRST_CSV)[:-2],
        "tar.gz checksum": flip_bit(gzip.compress(build_tar(BOTH_FILES)), -6),
        "tar truncated in a member": build_tar(BOTH_FILES)[:517],
        "tar truncated between members": build_tar(BOTH_FILES)[:1024],
    },
)
def test_corrupt_archive_loads_nothing(project, data):
    assert "corrupt or truncated" in convert_refused_file(project, data)


def build_nested_zip(depth):
    return build_zip({"x.zip": build_nested_zip(depth - 1)}) if depth > 1 else build_zip(BOTH_FILES)


def build_xz_with_4_gib_window():
    data = bytearray(lzma.compress(FIRST_CSV))
    data[16] = 40
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return bytes(data)


def build_zip_with_member_count(member_count):
    directory = b"PK\1\2".ljust(46, b"\0") * member_count
    fields = struct.pack("<Q2H8x4Q", 44, 45, 45, member_count, member_count, len(directory), 4)
    locator = b"PK\6\7" + struct.pack("<IQI", 0, 4 + len(directory), 1)
    end = b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2)
    return b"PK\3\4" + directory + b"PK\6\6" + fields + locator + end


@parametrize_cases(
    ("build_file", "expected_message"),
    {
        "empty": (lambda: build_zip({}), "holds no files"),
        "an error page": (lambda: b"<html>Not found</html>", "not a zip"),
        "7z": (lambda: b"7z\xbc\xaf\x27\x1c\0\4", "7z is not read"),
        "implode": (lambda: build_zip_with_last_entry(method=6), "is not read"),
        "docx": (lambda: build_zip({"[Content_Types].xml": "", "word/a.xml": ""}), "a document"),
        "same name": (lambda: build_zip_with_last_entry(name=b"a.csv"), "two members"),
        "same path": (
            lambda: build_zip({"x/a.csv": FIRST_CSV, "x\\a.csv": SECOND_CSV}),
            "two members",
        ),
        "overlap": (lambda: build_zip_with_last_entry(offset=0), "overlap"),
        "size": (lambda: build_zip_with_last_entry(size=3 << 30), "unpacks to more than"),
        "nesting": (lambda: build_nested_zip(7), "more than 6 layers"),
        "members": (lambda: build_zip_with_member_count(250_001), "more than 250000 members"),
        "directory": (
            lambda: build_zip_from_entries(*[build_zip_entry("x" * 65_000, "")] * 800),
            "list of members takes more than",
        ),
        "tar header": (lambda: build_tar({"x" * (5 << 20): FIRST_CSV}), "a header has more than"),
        "xz window": (build_xz_with_4_gib_window, "window of more than"),
        "xz member's window": (
            lambda: build_zip_with_last_entry(stored_data=build_xz_with_4_gib_window(), method=XZ),
            "window of more than",
        ),
        "zstd window": (lambda: b"\x28\xb5\x2f\xfd\0\xa0\1\0\0", "window of more than"),
    },
)
def test_refusal_names_its_cause(project, build_file, expected_message):
    assert expected_message in convert_refused_file(project, build_file(), name="in.zip")


ORDERS = '[pipelines.orders]\nfiles = "*"\ntable = "orders"\n'


def test_invalid_last_member_refuses_the_entire_archive(project, warehouse):
    project.write_config(ORDERS)
    project.landing.put_object("good.zip", build_zip({"a.csv": SECOND_CSV}))
    project.landing.put_object("bad.zip", build_zip_with_last_entry(crc=1))
    host = project.start_function()
    assert host.send_object_event(project.landing, "good.zip")
    assert host.send_object_event(project.landing, "bad.zip")
    assert "bad.zip/b.csv" in host.wait_for_log("load_refused")["message"]
    assert project.query_rows("SELECT id, _source FROM orders") == [
        {"id": 3, "_source": "good.zip"}
    ]


def test_pipelines_load_their_own_members_into_their_own_tables(project):
    project.write_config("""
        [pipelines]
        a = { files = "{partner}/*.zip", members = "a.csv", table = "a" }
        b = { files = "*/*.zip", members = "{directory}/b.csv", table = "b" }
    """)
    project.use_buckets("s3")
    project.landing.put_object("acme/x.zip", build_zip(BOTH_FILES))
    assert project.start_function("lambda").send_object_event(project.landing, "acme/x.zip")
    assert project.query_column("SELECT partner || id FROM a ORDER BY id") == ["acme1", "acme2"]
    assert project.query_rows("SELECT id, directory FROM b") == [{"id": 3, "directory": "deep"}]


@pytest.mark.parametrize("key", ["a.csv", "a.csv.gz"])
def test_gcs_object_stored_with_gzip_encoding_loads(project, key):
    project.write_config(ORDERS)
    project.use_buckets("gcs")
    project.landing.put_object(key, gzip.compress(FIRST_CSV), content_encoding="gzip")
    assert project.start_function().send_object_event(project.landing, key)
    assert project.query_column("SELECT id FROM orders ORDER BY id") == [1, 2]
