"""Loads that are large enough to be downloaded in ranges and uploaded in parts."""

import io
import random
from contextlib import closing
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.archives import STORED, build_zip
from support.buckets.s3 import intercept_s3_requests
from support.http_server import Response, Server, send_request

ROW_COUNT = 9_000


@pytest.fixture
def strings(project):
    project.use_buckets("s3")
    project.write_config('[pipelines.t]\nfiles = "*"\ntable = "t"\n')
    generator = random.Random(1)
    return [generator.randbytes(1_000).hex() for _ in range(ROW_COUNT)]


def build_csv(strings):
    return "\n".join(["a", *strings]).encode()


def build_parquet(strings):
    """Returns one row group whose pages exceed the memory budget of one column."""
    table = pa.table({"n": range(ROW_COUNT), "a": strings})
    pq.write_table(table, buffer := io.BytesIO(), compression="none", max_rows_per_page=4_000)
    return buffer.getvalue()


def build_stored_zip(strings):
    return build_zip({"1.csv": build_csv(strings[:100]), "2.csv": build_csv(strings[100:])}, STORED)


@pytest.mark.parametrize(
    ("key", "build_file", "max_read_ratio"),
    [("x.zip", build_stored_zip, 1.1), ("x.parquet", build_parquet, 3)],
)
@pytest.mark.slow
def test_file_that_is_read_out_of_order_loads_unchanged(
    project, strings, key, build_file, max_read_ratio
):
    project.landing.put_object(key, data := build_file(strings))
    requests = []
    with intercept_s3_requests(project.env, requests.append):
        assert project.start_function("cloud-run").send_object_event(project.landing, key)
    range_headers = [
        request.headers["range"]
        for request in requests
        if request.method == "GET" and request.path.endswith(key)
    ]
    ranges = [map(int, header.removeprefix("bytes=").split("-")) for header in range_headers]
    assert sum(last + 1 - first for first, last in ranges) <= max_read_ratio * len(data)
    assert project.query_column("SELECT a FROM t ORDER BY _source_row") == strings


@pytest.mark.parametrize("step", [("PUT", "2"), ("POST", None)], ids=["last part", "completion"])
def test_upload_that_fails_after_the_conversion_requests_redelivery(project, strings, step):
    project.landing.put_object("x.csv", build_csv(strings))
    denied = {step}

    def deny_upload_step(request):
        is_denied = (request.method, request.query.get("partNumber")) in denied
        return Response(403) if is_denied and "uploadId" in request.query else None

    with intercept_s3_requests(project.env, deny_upload_step):
        host = project.start_function("cloud-run")
        assert not host.send_object_event(project.landing, "x.csv")
        assert "cannot write" in host.wait_for_log("call_failed")["message"]
        assert project.work.list_keys("staging/") == []
        denied.clear()
        assert host.send_object_event(project.landing, "x.csv")
    assert project.query_column("SELECT count(*) FROM t") == [ROW_COUNT]


@pytest.mark.extra
def test_azure_deletes_do_not_use_blob_batch(project):
    """An account with a hierarchical namespace may reject Blob Batch."""
    project.use_buckets("azure")
    project.write_config('[pipelines.t]\nfiles = "*"\ntable = "t"\n')
    project.landing.put_object("x.csv", "n\n1\n")
    endpoint = urlsplit(project.env["AZURE_STORAGE_ENDPOINT"])
    delete_statuses = []

    def forward_request(request):
        if request.query.get("comp") == "batch":
            return Response(400, b"FeatureNotSupportedForAccount")
        if request.method == "DELETE" and not delete_statuses:
            response = Response(503)
        else:
            url = f"http://{endpoint.netloc}{request.target}"
            response = send_request(request.method, url, request.body, request.headers)
        if request.method == "DELETE":
            delete_statuses.append(response.status)
        return response

    with closing(Server(forward_request)) as proxy:
        project.env["AZURE_STORAGE_ENDPOINT"] = proxy.url + endpoint.path
        project.run_cli("run")
    assert delete_statuses[:2] == [503, 202]
    assert project.work.list_keys("staging/") == []
    assert project.query_column("SELECT n FROM t") == [1]
