"""A cursor never advances past an unstored record, and no record is stored twice."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from support.api_server import configure_feed, format_slot, read_manifests, start_feed
from support.http_server import Response
from support.process import wait_until

INCREMENTAL = """
    records = "data"
    fetch.query.since = "{cursor}"
    fetch.incremental = { field = "at", start = "2024-01-01T00:00:00Z" }
"""
MERGE = "mode = 'merge'\nkey = ['id']\n"


def build_record(number, **fields):
    return {"id": number, "at": f"2024-02-{number:02}T00:00:00Z", **fields}


def serve_records(api, records):
    """Filters by an inclusive `since`, and adds a field that differs in every response."""

    def handle_request(request):
        selected = [record for record in records if record["at"] >= request.query["since"]]
        return {"request_number": len(api.requests), "data": selected}

    api.handler = handle_request


def configure_unscheduled(project, api, options):
    project.write_config(f"[pipelines.feed]\ntable = 'feed'\nfetch.url = '{api.url}'\n{options}")


def read_ids(project):
    return project.query_column("SELECT id FROM feed ORDER BY id")


def read_fetch_status(project, status=0):
    return json.loads(project.run_cli("status", "--json", status=status).stdout)["pipelines"][0][
        "fetch"
    ]


def delete_work_bucket(project):
    shutil.rmtree(project.work.url)


def test_inclusive_since_and_late_ties_load_each_record_once(project, api, warehouse):
    records = [build_record(1, tags={"a": [1]}), build_record(2, tags={"a": [2]})]
    serve_records(api, records)
    configure_unscheduled(project, api, INCREMENTAL)
    project.run_cli("run")
    records.append(build_record(2, tags=None) | {"id": 3})
    assert "1 row" in project.run_cli("run").stdout
    project.run_cli("run")
    assert read_ids(project) == [1, 2, 3]
    assert read_fetch_status(project)["cursor"] == "2024-02-02T00:00:00Z"
    assert "cursor: 2024-02-02T00:00:00Z" in project.run_cli("status").stdout


def test_equal_records_without_an_id_are_counted(project, api, warehouse):
    records = [{"at": "2024-02-01T00:00:00Z", "kind": "click"}] * 2
    serve_records(api, records)
    configure_unscheduled(project, api, INCREMENTAL)
    project.run_cli("run")
    records[:0] = [records[0] | {"note": "new"}, records[0]]
    for _ in range(2):
        project.run_cli("run")
    assert project.query_rows("SELECT COUNT(*) AS n, COUNT(note) AS notes FROM feed") == [
        {"n": 4, "notes": 1}
    ]


def test_field_that_becomes_null_adds_one_row(project, api, warehouse):
    records = [build_record(1, owner="ann")]
    serve_records(api, records)
    configure_unscheduled(project, api, INCREMENTAL)
    for record in (records[0], build_record(1), *[build_record(1, owner=None)] * 2):
        records[0] = record
        project.run_cli("run")
    assert project.query_column("SELECT owner FROM feed ORDER BY _source_time") == ["ann", None]


def test_record_at_another_utc_offset_is_the_same_record(project, api, warehouse):
    configure_unscheduled(project, api, INCREMENTAL)
    for time in ("18:00:00.25Z", "10:00:00.25-08:00", "10:00:00.5-08:00"):
        api.handler = lambda _, time=time: {"data": [{"id": 1, "at": f"2024-02-01T{time}"}]}
        project.run_cli("run")
    assert read_ids(project) == [1, 1]


def test_records_that_differ_only_in_an_extreme_timestamp_are_distinct(project, api, warehouse):
    configure_unscheduled(project, api, INCREMENTAL)
    end_times = ["2024-03-01T00:00:00+01:00", "9999-12-31T23:59:59-08:00"]
    end_times += ["2024-03-01T00:00:00+15:30", "2024-03-01T01:00:00+16:30"]
    for end_time in end_times:
        record = {"id": 1, "at": "2024-02-01T18:00:00Z", "valid_to": end_time}
        api.handler = lambda _, record=record: {"data": [record]}
        project.run_cli("run")
    # The last two are the same instant.
    assert read_ids(project) == [1] * 3


def test_server_clock_ahead_causes_no_duplicates_or_gaps(project, api):
    def format_time(seconds):
        return (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%FT%TZ")

    records = [build_record(1), {"id": 2, "at": format_time(30)}]
    serve_records(api, records)
    configure_unscheduled(project, api, INCREMENTAL)
    project.run_cli("run")
    records.append({"id": 3, "at": format_time(0)})
    project.run_cli("run")
    assert read_ids(project) == [1, 2, 3]


def test_slow_slot_that_overlaps_the_next_duplicates_nothing(project, api, warehouse):
    released = Event()
    serve_records(api, [build_record(1), build_record(2)])
    handle_request = api.handler
    api.handler = lambda request: (
        (len(api.requests) > 1 or released.wait(60)) and handle_request(request)
    )
    slow, fast = (start_feed(project, api.url, INCREMENTAL) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        slow_invocation = pool.submit(slow.send_timer_event, "feed", format_slot(1))
        wait_until(lambda: api.requests, "the first request")
        assert fast.send_timer_event("feed", format_slot(2))
        released.set()
        assert slow_invocation.result()
    assert len(read_manifests(project)) == 2
    assert project.start_function().send_timer_event()
    assert read_ids(project) == [1, 2]


def test_failing_value_fails_run_and_status_until_it_is_fetched(project, api):
    project.env["KEY"] = "t0p/secret"
    serve_records(api, [build_record(1)])
    handle_request, failing_shops = api.handler, {"b"}
    error = Response(400, b"shop is locked for t0p&#x2F;secret")
    api.handler = lambda request: (
        error if request.query["shop"] in failing_shops else handle_request(request)
    )
    options = """
        fetch.query.shop = "{shop}"
        fetch.for_each.shop = ["a", "b"]
        fetch.max_failed = 1
        fetch.auth.bearer.secret = "KEY"
    """
    configure_unscheduled(project, api, INCREMENTAL + options)
    for _ in range(3):
        assert "shop is locked for **KEY**" in project.run_cli("run", status=1).stderr
        assert "shop is locked for **KEY**" in project.run_cli("status", status=1).stdout
    failing_shops.clear()
    for _ in range(2):
        project.run_cli("run")
    assert project.query_column("SELECT shop FROM feed ORDER BY shop") == ["a", "b"]
    cursor = "2024-02-01T00:00:00Z"
    assert read_fetch_status(project)["cursors"] == {"shop=a": cursor, "shop=b": cursor}


@pytest.mark.parametrize(
    ("values", "placeholder", "expected"),
    [
        (["12/31/2023 10:00:00", "01/02/2024 09:00:00"], "{cursor}", "01/02/2024 09:00:00"),
        ([1709251200, 4102444800], "{cursor}", "1709251200"),
        (["2024-03-01T10:00:00-0800"], "{cursor:%Y/%m/%d %H:%M}", "2024/03/01 10:00"),
    ],
)
def test_cursor_is_the_latest_past_time_in_its_original_format(
    project, api, values, placeholder, expected
):
    api.handler = lambda _: [{"id": index, "at": value} for index, value in enumerate(values)]
    options = f"""
        fetch.query.since = "{placeholder}"
        fetch.incremental = {{ field = "at", start = "2023-01-01" }}
    """
    configure_unscheduled(project, api, options)
    for _ in range(2):
        project.run_cli("run")
    assert api.requests[1].query["since"] == expected
    assert read_ids(project) == list(range(len(values)))


@pytest.mark.parametrize("mode", ["", MERGE], ids=["append", "merge"])
def test_lost_work_bucket_causes_no_duplicates_or_gaps(project, api, warehouse, mode):
    records = [build_record(1), build_record(2)]
    serve_records(api, records)
    configure_feed(project, api.url, INCREMENTAL + mode)
    project.run_cli("run")
    delete_work_bucket(project)
    records[:1] = [build_record(3)]
    project.run_cli("run")
    assert read_ids(project) == [1, 2, 3]
    project.run_cli("unload", "feed")
    assert read_ids(project) == []


@pytest.mark.parametrize("options", [INCREMENTAL, "records = 'data'\n"], ids=["cursor", "slot"])
def test_edited_request_duplicates_nothing_and_keeps_its_loads(project, api, warehouse, options):
    def handle_request(request):
        fields = {"name": "added"} if request.query["limit"] == "100" else {}
        return {"data": [build_record(number, **fields) for number in (1, 2, 3)]}

    api.handler = handle_request
    for limit in (3, 100):
        configure_feed(project, api.url, f"{options}fetch.query.limit = {limit}")
        project.run_cli("run")
    assert (len(api.requests), read_ids(project)) == (2, [1, 2, 3])
    assert project.run_cli("reload", "feed", "--dry-run").stdout.count("would reload") == 2
    project.run_cli("query", "DROP TABLE feed")
    project.run_cli("reconcile")
    assert "2 sources" in project.run_cli("run", "--dry-run").stdout
    project.run_cli("run")
    assert project.query_column("SELECT COUNT(DISTINCT id) FROM feed") == [3]
    assert len(read_ids(project)) == 3
    project.run_cli("unload", "feed")
    assert (read_ids(project), project.work.list_keys("responses/")) == ([], [])


def test_retention_expires_the_responses_of_an_earlier_request(project, api):
    api.handler = lambda request: [{"limit": request.query["limit"]}]
    for options in ("fetch.query.limit = 3", "fetch.query.limit = 100\nretention = '0s'"):
        configure_feed(project, api.url, options)
        project.run_cli("run")
    assert (len(read_manifests(project)), project.work.list_keys("responses/")) == (2, [])


def test_edited_request_supersedes_the_previous_one_in_its_slot(project, api):
    api.handler = lambda request: [{"id": int(request.query["version"])}]
    for version in (1, 2, 3, 1):
        configure_feed(project, api.url, f"mode = 'replace'\nfetch.query.version = {version}")
        project.run_cli("run")
        assert read_ids(project) == [version]


def test_snowpipe_does_not_get_a_slot_again_after_an_edit(project, api):
    api.handler = lambda request: [{"id": 1, "at": len(api.requests)}]
    for limit in (3, 100):
        configure_feed(project, api.url, f"delivery = 'snowpipe'\nfetch.query.limit = {limit}")
        project.run_cli("run")
    assert read_ids(project) == [1]
    assert "Snowpipe only appends" in project.run_cli("run", "--full-refresh", status=2).stderr


def test_two_accounts_in_one_table_keep_their_equal_records(project, api):
    serve_records(api, [build_record(1)])
    pipeline = f"table = 'feed'\nfetch.url = '{api.url}'\n{INCREMENTAL}"
    project.write_config(
        "".join(f"[pipelines.{name}]\nfetch.label = '{name}'\n{pipeline}" for name in ("a", "b"))
    )
    for _ in range(2):
        project.run_cli("run")
    assert read_ids(project) == [1, 1]
    project.run_cli("unload", "a")
    assert read_ids(project) == [1]


def test_unchanged_response_is_skipped_like_a_304(project, api):
    def fetch_version(version):
        api.handler = lambda _: Response(200, b"id\n%d\n" % version)
        project.run_cli("run")

    configure_unscheduled(project, api, "")
    for version in (1, 1, 2, 1, 1):
        fetch_version(version)
    assert read_ids(project) == [1, 1, 2]
    configure_unscheduled(project, api, "fetch.query.edited = 1")
    fetch_version(1)
    assert read_ids(project) == [1, 1, 2]


def test_unchanged_response_is_skipped_after_the_work_bucket_is_lost(project, api):
    api.handler = lambda _: Response(200, b"id\n1\n")
    function = start_feed(project, api.url)
    for number in (1, 2):
        assert function.send_timer_event("feed", format_slot(number))
        assert project.start_function().send_timer_event()
        delete_work_bucket(project)
    assert read_ids(project) == [1]


def test_unload_rewinds_the_cursor(project, api, warehouse):
    records = [build_record(1)]
    serve_records(api, records)
    assert start_feed(project, api.url, INCREMENTAL).send_timer_event("feed", format_slot(1))
    assert project.start_function().send_timer_event()
    records += [build_record(2), build_record(3)]
    project.run_cli("run")
    project.run_cli("unload", project.work.list_keys("manifests/")[-1])
    assert read_ids(project) == [1]
    assert read_fetch_status(project)["cursor"] == "2024-02-01T00:00:00Z"
    project.run_cli("run")
    assert read_ids(project) == [1, 2, 3]


@pytest.mark.parametrize(
    "options",
    [INCREMENTAL, INCREMENTAL + MERGE, "records = 'data'\nfetch.query.since = 0"],
    ids=["append", "merge", "slot"],
)
def test_full_refresh_fetches_everything_and_duplicates_nothing(project, api, warehouse, options):
    records = [build_record(1, name="typo"), build_record(2, name="b")]
    serve_records(api, records)
    configure_feed(project, api.url, options)
    project.run_cli("run")
    records[0] = build_record(1, name="a")
    project.run_cli("run", "feed", "--full-refresh")
    assert api.targets[1] == api.targets[0]
    for command in (["run"], ["reconcile"], ["reload", "feed"]):
        project.run_cli(*command)
    assert project.query_column("SELECT name FROM feed ORDER BY id") == ["a", "b"]


def test_failed_full_refresh_keeps_the_rows_and_the_cursor(project, api):
    serve_records(api, [build_record(1)])
    configure_feed(project, api.url, INCREMENTAL)
    project.run_cli("run")
    api.handler = lambda _: Response(400)
    project.run_cli("run", "--full-refresh", status=1)
    assert read_ids(project) == [1]
    assert read_fetch_status(project, status=1)["cursor"] == "2024-02-01T00:00:00Z"


@pytest.mark.parametrize(
    ("options", "message"),
    [("delivery = 'snowpipe'", "`merge` with a `key`"), ("select = ['id']", "add it to `select`")],
)
def test_config_that_cannot_recognise_a_repeated_record_is_an_error(project, options, message):
    configure_feed(project, "http://example.com", INCREMENTAL + options)
    assert message in project.run_cli("check", status=2).stderr
