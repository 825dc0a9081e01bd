"""The zip-extract function."""

import gzip
import json
import random
import threading
from dataclasses import replace

import pytest

from support.archives import (
    STORED,
    build_tar,
    build_zip,
    build_zip_entry,
    build_zip_from_entries,
    encrypt_aes,
    flip_bit,
)
from support.buckets import LocalBucket
from support.buckets.s3 import intercept_s3_requests
from support.http_server import Response

MARKER = "_EXTRACTED_unzip"
FILES = {"a.csv": b"id\n1\n", "deep/b.pdf": b"%PDF"}


def configure_extraction(project, options="", output_bucket=None, files="in/**"):
    output_bucket = output_bucket or LocalBucket(project.path / "out")
    project.write_config(f"""
        [pipelines.unzip]
        files = "{files}"
        extract_to = "{output_bucket.url}"
        {options}
    """)
    return output_bucket


def start_extractor(project, host="cloud-run"):
    return project.start_function(host, "zip-extract")


def put_archive(project, host, data, key="in/x.zip"):
    project.landing.put_object(key, data)
    assert host.send_object_event(project.landing, key)


def read_members(output_bucket, archive="in/x.zip"):
    paths = [key.removeprefix(f"{archive}/") for key in output_bucket.list_keys(f"{archive}/")]
    return {path: output_bucket.get_object(f"{archive}/{path}") for path in paths if path != MARKER}


def list_receipt_states(project):
    return [key.rpartition("/")[2].split(".")[1] for key in project.work.list_keys("receipts/")]


@pytest.mark.parametrize(
    ("platform", "kind"),
    [
        ("cloud-run", "gcs"),
        ("lambda", "s3"),
        ("azure", "local"),
        pytest.param("azure", "azure", marks=pytest.mark.extra),
    ],
)
def test_members_are_written_once_and_then_a_marker(project, clouds, platform, kind):
    project.use_buckets(kind)
    output_bucket = configure_extraction(
        project, output_bucket=None if kind == "local" else clouds.create_bucket(kind)
    )
    host = start_extractor(project, platform)
    files = FILES | {"large.bin": random.Random(1).randbytes(13 << 20)}
    put_archive(project, host, build_zip(files | {"__MACOSX/._a.csv": "metadata"}, STORED))
    assert read_members(output_bucket) == files
    marker = json.loads(output_bucket.get_object(f"in/x.zip/{MARKER}"))
    assert marker["members"] == [{"path": path, "size": len(data)} for path, data in files.items()]
    assert "__MACOSX/._a.csv" in host.wait_for_log("archive_extracted")["skipped"]

    output_bucket.delete_object("in/x.zip/a.csv")
    assert host.send_object_event(project.landing, "in/x.zip")
    assert "a.csv" not in read_members(output_bucket)
    assert list_receipt_states(project) == ["loaded"]


def test_sweep_extracts_missed_archives_and_refuses_an_invalid_one(project):
    output_bucket = configure_extraction(project)
    project.landing.put_object("in/bad.zip", "<html>")
    project.landing.put_object("in/x.zip", build_zip(FILES))
    project.landing.put_object("elsewhere.zip", build_zip(FILES))
    assert start_extractor(project).send_timer_event()
    assert read_members(output_bucket) == FILES
    assert len(output_bucket.list_keys()) == 3
    assert sorted(list_receipt_states(project)) == ["loaded", "refused"]


def test_pipeline_with_a_schedule_waits_for_its_own_timer(project):
    output_bucket = configure_extraction(project, 'schedule = "0 6 * * *"')
    host = start_extractor(project)
    put_archive(project, host, build_zip(FILES))
    assert host.send_timer_event()
    assert output_bucket.list_keys() == []
    assert host.send_timer_event("unzip")
    assert read_members(output_bucket) == FILES


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        (None, ["a.csv.gz", "book.xlsx", "inner.zip/b.csv"]),
        ("*.csv", ["a.csv", "inner.zip/b.csv"]),
        ("*", ["a.csv.gz", "book.xlsx", "inner.zip"]),
    ],
)
def test_member_matched_by_the_pattern_is_not_unpacked(project, pattern, paths):
    output_bucket = configure_extraction(project, f'members = "{pattern}"' if pattern else "")
    workbook = build_zip({"[Content_Types].xml": "", "xl/workbook.xml": ""})
    files = {
        "a.csv.gz": gzip.compress(b"a"),
        "book.xlsx": workbook,
        "inner.zip": build_zip({"b.csv": "b"}),
    }
    put_archive(project, start_extractor(project), build_zip(files))
    contents = files | {"a.csv": b"a", "inner.zip/b.csv": b"b"}
    assert read_members(output_bucket) == {path: contents[path] for path in paths}


def test_non_archive_file_is_extracted_as_its_only_member(project):
    output_bucket = configure_extraction(project)
    host = start_extractor(project)
    put_archive(project, host, "plain", "in/a.csv")
    put_archive(project, host, gzip.compress(b"packed"), "in/a.csv.gz")
    assert read_members(output_bucket, "in/a.csv") == {"a.csv": b"plain"}
    assert read_members(output_bucket, "in/a.csv.gz") == {"a.csv": b"packed"}


def test_paths_stay_inside_the_output_directory_and_links_are_not_created(project):
    output_bucket = configure_extraction(project)
    files = {"/etc/a": "1", "C:\\x\\b": "2", "./c//d": "3"}
    put_archive(
        project, start_extractor(project), build_tar(files, links={"up": "../.."}), "in/x.tar"
    )
    assert read_members(output_bucket, "in/x.tar") == {"etc/a": b"1", "x/b": b"2", "c/d": b"3"}
    assert not (output_bucket.path / "in/x.tar/up").is_symlink()


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("../../b.csv", "`..`"),
        ("x\\..\\..\\b.csv", "`..`"),
        ("b\n.csv", "control character"),
        ("b" * 300, "240 bytes"),
        ("./a.csv", "two members"),
        ("a.csv/b.csv", "a file and a directory"),
    ],
)
def test_zip_with_an_unsafe_name_writes_nothing(project, name, expected_message):
    output_bucket = configure_extraction(project)
    host = start_extractor(project)
    put_archive(project, host, build_zip({"a.csv": "1", name: "2"}))
    assert expected_message in host.wait_for_log("load_refused")["message"]
    assert output_bucket.list_keys() == []


def test_member_cannot_forge_a_marker(project):
    output_bucket = configure_extraction(project)
    host = start_extractor(project)
    put_archive(project, host, build_zip({MARKER: "{}"}))
    assert "completion marker" in host.wait_for_log("load_refused")["message"]
    assert output_bucket.list_keys() == []


def test_member_with_a_wrong_checksum_is_not_written(project):
    output_bucket = configure_extraction(project)
    host = start_extractor(project)
    put_archive(
        project,
        host,
        flip_bit(build_zip({"a.csv": "1", "b.bin": bytes(11 << 20)}, STORED), 9 << 20),
    )
    assert "in/x.zip/b.bin: it is corrupt" in host.wait_for_log("load_refused")["message"]
    assert output_bucket.list_keys() == ["in/x.zip/a.csv"]


def test_concurrently_inflated_members_keep_their_own_bytes_and_errors(project):
    output_bucket, generator = configure_extraction(project), random.Random(1)
    sizes = enumerate([700, 900, 800, 1, 600, 1200, 600])
    files = {f"{n}.bin": generator.randbytes(size << 10) for n, size in sizes}
    host = start_extractor(project)
    put_archive(project, host, build_zip(files))
    assert read_members(output_bucket) == files
    put_archive(project, host, flip_bit(build_zip(files), 1000 << 10), "in/y.zip")
    assert "in/y.zip/1.bin: it is corrupt" in host.wait_for_log("load_refused")["message"]
    assert read_members(output_bucket, "in/y.zip") == {"0.bin": files["0.bin"]}


def test_tar_members_are_not_written_before_the_trailing_checksum_is_verified(project):
    output_bucket = configure_extraction(project)
    host = start_extractor(project)
    valid_archive = gzip.compress(build_tar(FILES | {"last": bytes(1 << 20)}))
    put_archive(project, host, flip_bit(valid_archive, -6), "in/x.tgz")
    assert (output_bucket.list_keys(), list_receipt_states(project)) == ([], ["refused"])
    put_archive(project, host, valid_archive, "in/x.tgz")
    assert read_members(output_bucket, "in/x.tgz").keys() == {*FILES, "last"}


def test_wrong_password_is_refused_once_and_retried_when_the_secret_changes(project):
    output_bucket = configure_extraction(project, 'password = { secret = "KEY" }')
    project.env["KEY"] = "barley"
    host = start_extractor(project)
    put_archive(
        project, host, build_zip_from_entries(encrypt_aes(build_zip_entry("a.csv", "1"), "sesame"))
    )
    assert host.send_object_event(project.landing, "in/x.zip")
    assert host.send_timer_event()
    host.process.terminate_group()
    [refusal] = [line for line in host.logs if line.get("event") == "load_refused"]
    assert "`password` does not open it" in refusal["message"]

    project.env["KEY"] = "sesame"
    assert start_extractor(project).send_timer_event()
    assert (read_members(output_bucket), list_receipt_states(project)) == (
        {"a.csv": b"1"},
        ["loaded"],
    )


def test_new_version_replaces_the_old(project):
    output_bucket = configure_extraction(project)
    host = start_extractor(project)
    put_archive(project, host, build_zip(FILES))
    put_archive(project, host, "<html>")
    assert read_members(output_bucket) == FILES
    put_archive(project, host, build_zip({"a.csv": "new"}))
    assert read_members(output_bucket) == {"a.csv": b"new"}
    put_archive(
        project,
        host,
        build_zip_from_entries(
            build_zip_entry("a.csv", "newer"), replace(build_zip_entry("b.csv", "x"), crc=1)
        ),
    )
    assert f"in/x.zip/{MARKER}" not in output_bucket.list_keys()


def test_slow_old_version_does_not_overwrite_the_new(project, clouds):
    project.use_buckets("s3")
    output_bucket = configure_extraction(project, output_bucket=clouds.create_bucket("s3"))
    is_writing, may_write = threading.Event(), threading.Event()

    def block_old_version(request):
        if request.body == b"old":
            is_writing.set()
            assert may_write.wait(60)

    with intercept_s3_requests(project.env, block_old_version):
        host = start_extractor(project)
        slow_thread = threading.Thread(
            target=put_archive, args=(project, host, build_zip({"a.csv": "old"}))
        )
        slow_thread.start()
        assert is_writing.wait(60)
        put_archive(project, host, build_zip({"a.csv": "new"}))
        may_write.set()
        slow_thread.join()
    assert read_members(output_bucket) == {"a.csv": b"new"}


def test_failed_write_requests_redelivery(project, clouds):
    project.use_buckets("s3")
    output_bucket = configure_extraction(project, output_bucket=clouds.create_bucket("s3"))
    denied = {f"/{output_bucket.name}/in/x.zip/a.csv"}
    with intercept_s3_requests(
        project.env, lambda request: Response(403) if request.path in denied else None
    ):
        host = start_extractor(project)
        project.landing.put_object("in/x.zip", build_zip(FILES))
        assert not host.send_object_event(project.landing, "in/x.zip")
        assert f"in/x.zip/{MARKER}" not in output_bucket.list_keys()
        denied.clear()
        assert host.send_object_event(project.landing, "in/x.zip")
    assert read_members(output_bucket) == FILES


def test_many_small_members_need_few_range_requests(project):
    project.use_buckets("s3")
    output_bucket = configure_extraction(project)
    files = {f"{n}.csv": random.Random(n).randbytes(300) for n in range(10_000)}
    requests = []
    with intercept_s3_requests(project.env, requests.append):
        put_archive(project, start_extractor(project), build_zip(files))
    assert read_members(output_bucket) == files
    assert (
        len(
            [
                request
                for request in requests
                if request.method == "GET" and request.path.endswith("x.zip")
            ]
        )
        <= 10
    )


def test_archive_in_a_directory_named_as_another_is_refused(project):
    project.use_buckets("s3")
    output_bucket = configure_extraction(project)
    host = start_extractor(project)
    put_archive(project, host, build_zip({"y.zip/a.csv": "mine"}))
    put_archive(project, host, build_zip({"a.csv": "theirs"}), "in/x.zip/y.zip")
    assert "among those of in/x.zip" in host.wait_for_log("load_refused")["message"]
    assert read_members(output_bucket) == {"y.zip/a.csv": b"mine"}


def test_pipelines_share_a_directory_and_keep_their_own_markers(project):
    other = '[pipelines.documents]\nfiles = "in/*"\nmembers = "*.pdf"\nextract_to = "out"'
    output_bucket = configure_extraction(project, f'members = "*.csv"\n{other}')
    put_archive(project, start_extractor(project), build_zip(FILES))
    names = [MARKER, "_EXTRACTED_documents", *FILES]
    assert output_bucket.list_keys() == sorted(f"in/x.zip/{name}" for name in names)


def test_run_extracts_and_then_loads_the_members_but_not_the_marker(project):
    project.write_config("""
        [pipelines]
        load = { files = "out/**", table = "t" }
        open = { files = "mid/**", extract_to = "landing/out" }
        unzip = { files = "*.zip", members = "*.zip", extract_to = "landing/mid" }
    """)
    project.landing.put_object("x.zip", build_zip({"y.zip": build_zip({"a.json": '{"id": 1}'})}))
    project.run_cli("run")
    assert project.query_column("SELECT _source FROM t") == ["out/mid/x.zip/y.zip/a.json"]
    project.landing.put_object("bad.zip", "<html>")
    assert "bad.zip: it is not a zip" in project.run_cli("run", status=1).stderr
