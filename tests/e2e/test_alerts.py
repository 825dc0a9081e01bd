"""Tests `[alerts] webhook_url` against a local receiver, and `enabled = false`."""

import json
import os

import pytest

from support.http_server import Response

CONFIG = """
    [alerts]
    webhook_url = { secret = "SLACK_URL" }

    [pipelines.orders]
    files = "*.csv"
    table = "orders"
    columns.id = "integer"
"""


@pytest.fixture(name="webhook")
def configure_webhook(project, api):
    api.handler = lambda _: Response(200, b"ok")
    project.env["SLACK_URL"] = f"{api.url}/services/T0/B0/hidden"
    return api


def list_alerts(webhook):
    return [json.loads(request.body) for request in webhook.requests]


def test_posts_refusal_once_without_row_data(project, webhook):
    project.write_config(CONFIG)
    name = "<!channel> a&b.csv"
    project.landing.put_object(name, "id\n1\nalice@example.com\n")
    host = project.start_function("cloud-run")
    for _ in range(2):
        assert host.send_object_event(project.landing, name)
        assert host.send_timer_event(None, None)

    [alert] = list_alerts(webhook)
    assert webhook.requests[0].method == "POST"
    assert (alert["event"], alert["pipeline"], alert["source"]) == ("load_refused", "orders", name)
    assert "[redacted]" in alert["cause"]
    assert "alice" not in json.dumps(alert)
    assert alert["fix"] in alert["text"]
    assert "Source: &lt;!channel&gt; a&amp;b.csv" in alert["text"]
    assert "<" not in alert["text"]
    assert alert["mrkdwn"] is False

    project.landing.put_object(name, "id\n1\nbob@example.com\n")
    assert host.send_object_event(project.landing, name)
    assert len({alert["id"] for alert in list_alerts(webhook)}) == 2


def test_failing_webhook_fails_no_load_and_loses_no_alert(project, webhook):
    project.write_config(CONFIG)
    webhook.handler = lambda _: Response(500, b"unavailable")
    host = project.start_function("lambda")
    for name, text in [("a.csv", "id\n1\n"), ("b.csv", "id,total\n2,5\n"), ("c.csv", "id\nx\n")]:
        project.landing.put_object(name, text)
        assert host.send_object_event(project.landing, name)
    assert project.query_column("SELECT id FROM orders ORDER BY id") == [1, 2]
    host.wait_for_log("alert_failed")
    loaded = next(line for line in host.logs if line.get("event") == "loaded")
    assert (loaded["source"], loaded["bytes_read"]) == ("a.csv", 5)
    assert loaded["bytes_staged"] > 100
    assert isinstance(loaded["duration_ms"], int)
    assert "hidden" not in json.dumps(host.logs)

    webhook.handler = lambda _: Response(200, b"ok")
    webhook.requests.clear()
    for _ in range(2):
        assert host.send_timer_event(None, None)
    posted = sorted((alert["event"], alert["source"]) for alert in list_alerts(webhook))
    assert posted == [("load_refused", "c.csv"), ("schema_drift", "b.csv")]


def test_posts_overdue_once_until_another_source_loads(project, webhook):
    project.write_config(CONFIG + 'freshness = "1h"')
    for expected_count, modified_time in [(1, 1_700_000_000), (2, 1_700_100_000)]:
        path = project.write_file(f"landing/{modified_time}.csv", "id\n1\n")
        os.utime(path, (modified_time, modified_time))
        project.run_cli("run")
        project.run_cli("run")
        assert [alert["event"] for alert in list_alerts(webhook)] == ["overdue"] * expected_count


def test_unreachable_webhook_does_not_reveal_its_url(project):
    project.write_config(CONFIG)
    project.env["SLACK_URL"] = "https://hooks.example.com/services/hidden"
    project.landing.put_object("a.csv", "id\n1\n")
    project.landing.put_object("b.csv", "id\nx\n")
    stderr = project.run_cli("run", status=1).stderr
    assert "cannot post an alert" in stderr
    assert "hidden" not in stderr
    assert project.query_column("SELECT id FROM orders") == [1]


def test_disabled_pipeline_does_nothing_until_it_is_enabled(project, api):
    api.handler = lambda _: Response(200, b'[{"id": 2}]')
    config = f"""
        [pipelines.orders]
        enabled = ENABLED
        files = "*.csv"
        table = "orders"
        freshness = "1h"

        [pipelines.rates]
        enabled = ENABLED
        fetch.url = "{api.url}/rates.json"
        schedule = "0 6 * * *"
        table = "rates"
    """
    project.write_config(config.replace("ENABLED", "false"))
    project.landing.put_object("a.csv", "id\n1\n")
    loader = project.start_function("cloud-run")
    fetcher = project.start_function("cloud-run", "scheduled-fetch")
    assert loader.send_object_event(project.landing, "a.csv")
    assert loader.send_timer_event(None, None)
    assert fetcher.send_timer_event("rates", None)
    assert fetcher.send_timer_event(None, None)
    assert "orders: skipped, because it has `enabled = false`" in project.run_cli("run").stdout
    assert "orders: disabled" in project.run_cli("status").stdout
    assert api.requests == []
    assert project.work.list_keys() == []
    assert not any(line.get("event") == "overdue" for line in loader.logs)

    project.write_config(config.replace("ENABLED", "true"))
    project.run_cli("run")
    assert project.query_column("SELECT id FROM orders UNION ALL SELECT id FROM rates") == [1, 2]
