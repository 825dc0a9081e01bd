"""`object-created` on each platform: events, responses, deadlines and logs."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from support.buckets import ObjectMetadata
from support.hosts import HOSTS, aws_events
from support.http_server import LOOPBACK, send_request
from support.process import Process, get_binary_path, wait_until

PLATFORMS = ["cloud-run", "azure", "lambda"]
SPECIAL_KEYS = ["date=2024/a b+c.csv", "100%.csv", "a%20b.csv", "#1?.csv", "東京/données.csv"]


@pytest.fixture(autouse=True)
def orders_config(project):
    project.write_config('[pipelines.orders]\nfiles = "**/*.csv"\ntable = "orders"')


def put_order(project, key, order_id=1):
    project.landing.put_object(key, f"id\n{order_id}\n")


def query_ids(snowflake):
    return [row["id"] for row in snowflake.query_rows("SELECT id FROM orders ORDER BY id")]


def wait_for_log_events(host, event):
    host.wait_for_log(event)
    return [line for line in host.logs if line.get("event") == event]


def wait_for_commit_to_start(snowflake):
    wait_until(lambda: any(sql.upper() == "COMMIT" for sql in snowflake.statements), "a commit")


def build_finalized_event(project, key):
    data = {"bucket": project.landing.name, "name": key}
    return {"type": "google.cloud.storage.object.v1.finalized", "data": data}


def build_blob_event(project, kind, api, key):
    subject = f"/blobServices/default/containers/{project.landing.name}/blobs/{key}"
    return {"eventType": f"Microsoft.Storage.{kind}", "subject": subject, "data": {"api": api}}


@pytest.mark.parametrize(
    ("platform", "buckets", "event_format"),
    [
        pytest.param(platform, buckets, event_format, marks=[pytest.mark.extra] if extra else [])
        for platform, buckets, extra in [
            ("cloud-run", "gcs", False),
            ("azure", "local", False),
            ("azure", "azure", True),
            ("lambda", "s3", False),
            ("lambda-emulator", "s3", True),
        ]
        for event_format in HOSTS[platform].event_formats
    ],
)
def test_every_event_format_loads_any_key_once(project, snowflake, platform, buckets, event_format):
    project.use_buckets(buckets)
    host = project.start_function(platform)
    for order_id, key in enumerate(SPECIAL_KEYS):
        put_order(project, key, order_id)
        assert host.send_object_event(project.landing, key, event_format)
        assert host.send_object_event(project.landing, key, event_format)
    rows = snowflake.query_rows("SELECT _source FROM orders ORDER BY id")
    assert [row["_source"] for row in rows] == SPECIAL_KEYS


@pytest.mark.parametrize("event", [aws_events.build_s3_event, aws_events.build_eventbridge_event])
def test_escaped_s3_key_is_decoded(project, snowflake, event):
    put_order(project, "date=2024/a b+c.csv")
    payload = json.dumps(event(project.landing.name, "KEY", ObjectMetadata()))
    payload = payload.replace("KEY", "date%3D2024/a+b%2Bc.csv")
    assert project.start_function("lambda").send_payload(payload.encode()).acknowledged
    assert query_ids(snowflake) == [1]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_other_buckets_unmatched_keys_and_missing_objects_load_nothing(
    project, snowflake, platform
):
    put_order(project, "a.csv")
    put_order(project, "a.txt")
    host = project.start_function(platform)
    assert host.send_object_event("elsewhere", "a.csv")
    assert host.send_object_event(project.landing, "a.txt")
    assert host.send_object_event(project.landing, "missing.csv")
    assert snowflake.requests == []


def test_delete_test_and_unknown_events_are_acknowledged_and_logged(project, snowflake):
    put_order(project, "a.csv")
    bucket = project.landing.name
    cloud_run, azure, aws = map(project.start_function, PLATFORMS)
    attributes = {"eventType": "OBJECT_DELETE", "bucketId": bucket, "objectId": "a.csv"}
    removed = aws_events.build_s3_event(bucket, "a.csv", ObjectMetadata())
    removed["Records"][0]["eventName"] = "ObjectRemoved:Delete"
    results = [
        cloud_run.send_payload({"message": {"attributes": attributes}}),
        cloud_run.send_payload({"message": {"data": "aGVsbG8="}}),
        azure.send_queue_message(
            json.dumps(build_blob_event(project, "BlobDeleted", "DeleteBlob", "a.csv"))
        ),
        azure.send_queue_message("hello"),
        aws.send_payload(
            aws_events.build_sqs_event([removed, {"Service": "Amazon S3", "Event": "s3:TestEvent"}])
        ),
    ]
    assert all(result.acknowledged for result in results)
    assert results[-1].parse_json() == {"batchItemFailures": []}
    for host in (cloud_run, azure, aws):
        assert host.process.terminate_group() == 0
        assert len(wait_for_log_events(host, "event_ignored")) == 2
    assert snowflake.requests == []


@pytest.mark.parametrize(
    ("start_api", "kind", "final_api"),
    [
        ("CreateFile", "BlobCreated", "FlushWithClose"),
        ("SftpCreate", "BlobCreated", "SftpCommit"),
        ("CreateFile", "BlobRenamed", "RenameFile"),
    ],
)
def test_azure_upload_loads_only_once_it_is_complete(
    project, snowflake, start_api, kind, final_api
):
    host = project.start_function("azure")
    put_order(project, "a.csv", 1)
    assert host.send_queue_message(
        json.dumps(build_blob_event(project, "BlobCreated", start_api, "a.csv"))
    ).acknowledged
    put_order(project, "a.csv", 12)
    assert host.send_queue_message(
        json.dumps(build_blob_event(project, kind, final_api, "a.csv"))
    ).acknowledged
    assert query_ids(snowflake) == [12]


@pytest.mark.parametrize(
    ("platform", "event_format"),
    [
        ("cloud-run", "pubsub"),
        ("azure", "queue"),
        ("lambda", "sqs"),
        ("lambda", "s3"),
        pytest.param("lambda-emulator", "s3", marks=pytest.mark.extra),
    ],
)
def test_transient_error_requests_redelivery_and_an_invalid_file_does_not(
    project, snowflake, platform, event_format
):
    put_order(project, "good.csv")
    project.landing.put_object("bad.csv", 'id\n"never closed\n')
    host = project.start_function(platform)
    snowflake.faults.deny_statement("COPY")
    assert not host.send_object_event(project.landing, "good.csv", event_format)
    [failure] = wait_for_log_events(host, "call_failed")
    assert failure["key"] == "good.csv"
    assert "Insufficient privileges" in failure["message"]
    snowflake.faults.clear_rules()
    assert host.send_object_event(project.landing, "bad.csv", event_format)
    assert wait_for_log_events(host, "load_refused")[0]["source"] == "bad.csv"
    assert host.send_object_event(project.landing, "good.csv", event_format)
    assert query_ids(snowflake) == [1]


def test_sqs_batch_returns_only_its_failed_messages(project, snowflake):
    project.write_config("""
        [pipelines.orders]
        files = "orders/*.csv"
        table = "orders"

        [pipelines.refunds]
        files = "refunds/*.csv"
        table = "refunds"
    """)
    keys = ["orders/1.csv", "refunds/2.csv", "orders/3.csv"]
    for order_id, key in enumerate(keys, 1):
        put_order(project, key, order_id)
    host = project.start_function("lambda")
    snowflake.faults.deny_statement("(?i)refunds")
    assert host.send_object_events(project.landing, keys) == [True, False, True]
    assert query_ids(snowflake) == [1, 3]


def test_sqs_batch_shares_commits(project, snowflake):
    keys = [f"{order_id}.csv" for order_id in range(10)]
    for order_id, key in enumerate(keys):
        put_order(project, key, order_id)
    snowflake.faults.commit_delay_secs = 0.5
    assert all(project.start_function("lambda").send_object_events(project.landing, keys))
    assert query_ids(snowflake) == list(range(10))
    assert snowflake.commit_count < 5


@pytest.mark.parametrize("platform", PLATFORMS)
def test_timer_loads_what_events_missed(project, snowflake, platform):
    put_order(project, "a.csv")
    project.write_config(
        '[pipelines.orders]\nfiles = "*.csv"\ntable = "orders"\nschedule = "0 * * * *"'
    )
    assert project.start_function(platform).send_timer_event("orders")
    assert query_ids(snowflake) == [1]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_sigterm_requests_redelivery_and_exits(project, snowflake, platform):
    put_order(project, "a.csv")
    host = project.start_function(platform)
    snowflake.faults.commit_delay_secs = 3
    with ThreadPoolExecutor() as pool:
        acknowledged = pool.submit(host.send_object_event, project.landing, "a.csv")
        wait_for_commit_to_start(snowflake)
        assert host.process.terminate_group() == 0
        assert not acknowledged.result()
    assert "stopped" in wait_for_log_events(host, "call_failed")[0]["message"]
    snowflake.faults.clear_rules()
    assert project.start_function(platform).send_object_event(project.landing, "a.csv")
    assert query_ids(snowflake) == [1]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_invocation_cancels_itself_before_its_deadline(project, snowflake, platform):
    put_order(project, "a.csv")
    if platform == "lambda":
        host = project.start_function(platform)
        host.timeout_secs = 4
    else:
        host = project.start_function(platform, env={"SNOWCHUTE_TIMEOUT_SECS": "2"})
    snowflake.faults.commit_delay_secs = 6
    assert not host.send_object_event(project.landing, "a.csv")
    assert "stopped" in wait_for_log_events(host, "call_failed")[0]["message"]
    assert host.process.is_running


def test_load_finishes_after_the_client_disconnects(project, snowflake):
    put_order(project, "a.csv")
    host = project.start_function("cloud-run")
    snowflake.faults.respond_async(times=float("inf"))
    body = json.dumps(build_finalized_event(project, "a.csv"))
    with socket.create_connection((LOOPBACK, urlsplit(host.url).port)) as client:
        client.sendall(f"POST / HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        wait_until(lambda: snowflake.requests, "the load to begin")
    host.wait_for_log("loaded a.csv")
    assert query_ids(snowflake) == [1]


@pytest.mark.parametrize("platform", ["cloud-run", "azure"])
def test_invalid_http_requests_are_rejected(project, platform):
    host = project.start_function(platform)
    assert host.send_payload(b"not JSON").status == 400
    assert host.send_payload(b" " * (4 * 2**20 + 1)).status == 413
    assert send_request("GET", f"{host.url}/timer").status == 405
    assert send_request("GET", host.url).status == 200


@pytest.mark.parametrize(
    "header",
    [
        {"X-Cloud-Trace-Context": f"{'ab' * 16}/1;o=1"},
        {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"},
    ],
)
def test_cloud_run_logs_include_severity_and_trace(project, header):
    project.landing.put_object("bad.csv", 'id\n"never closed\n')
    host = project.start_function("cloud-run", env={"GOOGLE_CLOUD_PROJECT": "acme"})
    assert host.send_payload(build_finalized_event(project, "bad.csv"), headers=header).acknowledged
    [line] = wait_for_log_events(host, "load_refused")
    assert line["logging.googleapis.com/trace"] == f"projects/acme/traces/{'ab' * 16}"
    assert (line["severity"], line["pipeline"], line["source"]) == ("ERROR", "orders", "bad.csv")
    assert "bad.csv" in line["message"]
    assert host.process.stderr == []


@pytest.mark.parametrize(
    ("platform", "field"), [("azure", "invocationId"), ("lambda", "requestId")]
)
def test_azure_and_lambda_logs_include_level_and_invocation_id(project, platform, field):
    host = project.start_function(platform)
    for key in ("a.csv", "b.csv"):
        project.landing.put_object(key, 'id\n"never closed\n')
        assert host.send_object_event(project.landing, key)
    assert host.process.terminate_group() == 0
    first, second = wait_for_log_events(host, "load_refused")
    assert (first["level"], first["source"]) == ("ERROR", "a.csv")
    assert first[field] != second[field]
    assert host.process.stderr == []


def test_environment_variables_select_the_config_and_environment(project):
    put_order(project, "a.csv")
    (project.path / "snowchute.toml").rename(project.path / "other.toml")
    with (project.path / "other.toml").open("a") as config:
        config.write('[env.prod.pipelines.orders]\ntable = "prod_orders"\n')
    host = project.start_function(env={"SNOWCHUTE_CONFIG": "other.toml", "SNOWCHUTE_ENV": "prod"})
    assert host.send_object_event(project.landing, "a.csv")
    assert project.query_column("SELECT id FROM prod_orders") == [1]


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"SNOWCHUTE_CONFIG": "absent.toml"}, "absent.toml"),
        ({"SNOWCHUTE_ENV": "prod"}, "[env.prod]"),
        ({"SNOWCHUTE_TIMEOUT_SECS": "9m"}, "SNOWCHUTE_TIMEOUT_SECS must be"),
        ({"SNOWCHUTE_SECRETS": "vault"}, "SNOWCHUTE_SECRETS must be"),
    ],
)
def test_invalid_environment_variable_fails_at_startup(project, env, reason):
    env = project.env | {"PORT": "0", "SNOWCHUTE_BIND": LOOPBACK} | env
    process = Process([get_binary_path("object-created")], env, project.path)
    try:
        assert process.wait_for_exit() == 2
    finally:
        process.kill_group()
    [line] = map(json.loads, process.stdout)
    assert line["event"] == "function_failed"
    assert reason in line["message"]
