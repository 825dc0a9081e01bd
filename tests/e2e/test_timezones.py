"""A pipeline's `timezone`: its slots, its placeholders and its cloud timers."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise


def test_slots_and_windows_follow_the_calendar_of_the_timezone(project, api):
    api.handler = lambda _: [{"id": 1}]
    request = f"""
        timezone = "America/New_York"
        fetch.url = "{api.url}/{{slot:%F}}"
        fetch.query = {{ from = "{{slot-1d}}", to = "{{slot}}" }}
    """
    project.write_config(f"[pipelines.feed]\nschedule = '30 2 * * *'{request}")
    project.run_cli("run", "--from", "2024-03-09", "--to", "2024-03-11")
    times = ["08T02:30:00-05", "09T02:30:00-05", "10T03:00:00-04", "11T02:30:00-04"]
    assert [(request.query["from"], request.query["to"]) for request in api.requests] == list(
        pairwise(f"2024-03-{time}:00" for time in times)
    )
    api.requests.clear()
    project.write_config(f"[pipelines.feed]{request.replace('America/New_York', 'Asia/Tokyo')}")
    project.run_cli("run", "--from", "2024-05-01", "--to", "2024-05-02")
    assert [(request.path, request.query["to"]) for request in api.requests] == [
        ("/2024-05-01", "2024-05-01T00:00:00+09:00"),
        ("/2024-05-02", "2024-05-02T00:00:00+09:00"),
    ]


def test_files_load_only_on_timer_of_a_slot(project):
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    slot = now - timedelta(hours=1)
    project.write_config(f"""
        [pipelines.orders]
        files = "*.csv"
        table = "orders"
        schedule = "{slot.minute} {(slot.hour + 9) % 24} * * *"
        timezone = "Asia/Tokyo"
    """)
    project.landing.put_object("a.csv", "id\n1\n")
    host = project.start_function("cloud-run")
    assert host.send_timer_event("orders", f"{now:%FT%TZ}")
    assert host.wait_for_log("event_ignored")["pipeline"] == "orders"
    assert project.work.list_keys("receipts/") == []
    assert host.send_timer_event("orders", f"{slot:%FT%TZ}")
    assert project.query_column("SELECT id FROM orders") == [1]


def test_cloud_timer_fires_at_both_offsets(project):
    config = """
        storage = { landing = "s3://landing", work = "s3://work" }
        snowflake = { account = "a-b", database = "d", schema = "s", warehouse = "w" }
        [pipelines.feed]
        fetch.url = "https://api.example.com"
        schedule = "30 0 * * 1"
        timezone = "Europe/London"
    """
    project.write_file("snowchute.toml", config)
    deployment = json.loads(project.run_cli("deployment", "--cloud", "aws").stdout)
    timer = {"pipeline": "feed", "cron": "cron(30 0,23 ? * 1-2 *)"}
    assert timer in deployment["functions"]["scheduled-fetch"]["timers"]
    project.write_file("snowchute.toml", config.replace("Europe/London", "GMT+1"))
    assert "line 7: `GMT+1` must be an IANA" in project.run_cli("check", status=2).stderr
