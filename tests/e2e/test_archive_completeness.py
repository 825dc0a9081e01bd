"""No member's rows are silently lost or loaded twice."""

import gzip
import io
import lzma
import struct
import tarfile
from dataclasses import replace

import pytest

from support.archives import (
    XZ,
    build_zip,
    build_zip_entry,
    build_zip_from_entries,
    compress_zstd,
    encrypt_aes,
)
from support.buckets import LocalBucket

ROWS = "id,name\n1,Ann\n"
OTHER_ROWS = "id,name\n2,Bob\n"
LICENSE_TEXT = "Copyright 2024, Acme\n\nPermission is granted, free of charge, to use the data.\n"


def build_tar_with_hard_link():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        original, link = tarfile.TarInfo("a.csv"), tarfile.TarInfo("b.csv")
        original.size, link.type, link.linkname = len(ROWS), tarfile.LNKTYPE, "a.csv"
        archive.addfile(original, io.BytesIO(ROWS.encode()))
        archive.addfile(link)
    return buffer.getvalue()


def build_zip_with_low_member_count():
    data = build_zip({"a.csv": ROWS, "b.csv": OTHER_ROWS})
    return data[:-14] + struct.pack("<2H", 1, 1) + data[-10:]


@pytest.mark.parametrize(
    ("data", "expected_message", "members"),
    [
        (build_tar_with_hard_link(), "b.csv: it is a hard link", "a.csv"),
        (build_zip({"a.txt": ROWS, "changelog.txt": OTHER_ROWS}), "holds delimited text", "a.txt"),
        (
            build_zip({"a.csv": ROWS, "a.csv.gz": gzip.compress(ROWS.encode())}),
            "two members of this name",
            "*.gz",
        ),
        (
            build_zip({"a.txt": ROWS, "notes.txt": "Contact\nSupport\n"}),
            "shares no column",
            "a.txt",
        ),
    ],
    ids=["hard link", "data named like documentation", "compressed copy", "unrelated member"],
)
def test_ambiguous_member_is_refused_until_members_is_set(
    converter, data, expected_message, members
):
    assert expected_message in converter.convert_refused_file("a.bin", data)
    assert converter.convert_file("a.bin", data, members=members).rows == [{"id": 1, "name": "Ann"}]


def test_unrelated_member_with_no_rows_is_not_refused(converter):
    assert converter.convert_file("a.zip", build_zip({"a.txt": ROWS, "b.txt": "end\n"})).get_column(
        "id"
    ) == [1]


def test_documentation_beside_text_data_is_skipped(converter):
    converted = converter.convert_file(
        "a.zip", build_zip({"LICENSE.txt": LICENSE_TEXT, "a.txt": ROWS})
    )
    assert converted.rows == [{"id": 1, "name": "Ann"}]
    assert "skipped `LICENSE.txt`" in converted.notes


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (build_zip({"a.csv": ROWS}) + build_zip({"b.csv": OTHER_ROWS}), "two zips joined"),
        (build_zip_with_low_member_count(), "more members than it counts"),
        (
            compress_zstd(lzma.compress(compress_zstd(ROWS.encode()), preset=0)),
            "more than 2 layers of xz",
        ),
        (
            build_zip_from_entries(
                encrypt_aes(replace(build_zip_entry("a.csv", ROWS, XZ), size=129 << 20), "secret")
            ),
            "at most 128 MiB",
        ),
    ],
    ids=["joined zips", "overflowed count", "nested windows", "encrypted window"],
)
def test_archive_that_cannot_be_read_completely_is_refused(converter, data, expected_message):
    assert expected_message in converter.convert_refused_file("a.bin", data)


def test_long_capture_is_refused(converter):
    data = build_zip({f"{'x' * 2_000}.csv": ROWS})
    assert "limit of 1024 bytes" in converter.convert_refused_file(
        "a.zip", data, members="{day}.csv"
    )


def test_members_of_a_failed_extraction_are_deleted_by_the_next_version(project):
    output_directory = LocalBucket(project.path / "out")
    project.write_config("""
        [pipelines.unzip]
        files = "*.zip"
        extract_to = "out"
    """)
    host = project.start_function("cloud-run", "zip-extract")
    corrupt_archive = build_zip_from_entries(
        build_zip_entry("partial.csv", ROWS), replace(build_zip_entry("corrupt.csv", ROWS), crc=1)
    )
    for data in [build_zip({"first.csv": ROWS}), corrupt_archive, build_zip({"last.csv": ROWS})]:
        project.landing.put_object("a.zip", data)
        assert host.send_object_event(project.landing, "a.zip")
    assert sorted(output_directory.list_keys()) == ["a.zip/_EXTRACTED_unzip", "a.zip/last.csv"]
    assert project.work.list_keys("receipts/v1/extracting/") == []


def test_loading_an_archive_and_its_twice_extracted_members_is_a_config_error(project):
    project.write_config("""
        [pipelines]
        outer = { files = "in/*.zip", members = "*.zip", extract_to = "landing/a" }
        inner = { files = "a/**/*.zip", members = "*.csv", extract_to = "landing/b" }
        archives = { files = "in/*.zip", table = "t" }
        copies = { files = "b/**/*.csv", table = "t" }
    """)
    assert "would load twice" in project.run_cli("check", status=2).stderr


def test_extracting_through_a_symbolic_link_into_landing_is_checked(project):
    project.write_config("""
        [pipelines]
        unzip = { files = "in/*.zip", extract_to = "link/out", table = "t" }
        copies = { files = "out/**/*.csv", table = "t" }
    """)
    project.landing.put_object("in/a.txt", "")
    (project.path / "link").symlink_to(project.path / "landing")
    assert "would load twice" in project.run_cli("check", status=2).stderr
