"""Timer invocations on each platform, independent of the function that handles them."""

import pytest

from support.api_server import configure_feed, read_manifests
from support.http_server import Response

FUTURE_TIME = "2999-01-01T00:00:00Z"
PIPELINE = '[pipelines.p]\nfiles = "*.zip"\ntable = "t"\nextract_to = "out"\n'


def count_finished_sweeps(host):
    host.process.terminate_group()
    return sum(line.get("event") == "sweep_finished" for line in host.logs)


@pytest.mark.parametrize(
    ("platform", "function"),
    [("cloud-run", "object-created"), ("azure", "zip-extract"), ("lambda", "scheduled-fetch")],
)
def test_only_the_sweep_timer_logs_sweep_finished(project, platform, function):
    project.write_config(PIPELINE)
    host = project.start_function(platform, function)

    host.send_timer_event("p")
    assert host.send_object_event(project.landing, "absent.zip")
    assert host.send_timer_event()
    assert count_finished_sweeps(host) == 1


def test_failed_sweep_does_not_log_sweep_finished(project, api):
    api.handler = lambda _: Response(403)
    storage = '[storage]\nlanding = "s3://landing"\nwork = "s3://work"\n'
    project.write_file("snowchute.toml", storage + PIPELINE)
    env = {"AWS_ENDPOINT": api.url, "AWS_ALLOW_HTTP": "true", "AWS_SKIP_SIGNATURE": "true"}
    host = project.start_function(env=env)

    assert not host.send_timer_event()
    assert count_finished_sweeps(host) == 0


@pytest.mark.parametrize("platform", ["cloud-run", "azure"])
def test_manual_run_with_the_next_scheduled_time_fetches_the_latest_slot(project, api, platform):
    api.handler = lambda _: [{"id": 1}]
    configure_feed(project, api.url + "/{slot:%Y}")

    assert project.start_function(platform, "scheduled-fetch").send_timer_event("feed", FUTURE_TIME)
    assert len(read_manifests(project)) == 1
    assert "/2999" not in api.targets
