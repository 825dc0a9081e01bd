"""Tests that a deploy fails unless its functions work. test_artifacts.py covers each cloud."""

from contextlib import closing

import pytest

from infra.fake_terraform import FakeTerraform
from infra.relays import relay_smoke_test_events
from support.buckets.s3_policy_proxy import S3PolicyProxy
from support.secret_stores import SecretStore

pytestmark = pytest.mark.extra

PIPELINES = """
    [pipelines.orders]
    files = "*.zip"
    table = "orders"
    password = {{ secret = "ZIP" }}
    extract_to = "{unzipped}"

    [pipelines.rates]
    fetch.url = "https://api.example.com/rates"

    [env.aws]
"""


def test_failure_names_each_function_and_cause(workspace, project, clouds, unused_snowflake):
    project.use_buckets("s3")
    project.use_snowflake(unused_snowflake, "aws")
    project.write_config(PIPELINES.format(unzipped=clouds.create_bucket("s3", "unzipped").url))
    config = (project.path / "snowchute.toml").read_text()
    FakeTerraform(workspace, "aws")
    workspace.write_config(config, "aws")
    workspace.env |= project.env | {"PATH": workspace.env["PATH"]}
    project.landing.put_object("a.zip", b"")
    unused_snowflake.faults.deny_statement("SELECT 1")
    previous_config = project.write_file("previous.toml", f"{config}# previous\n")

    with closing(SecretStore("aws")) as store, closing(S3PolicyProxy(project.work.endpoint)) as s3:
        store.denies_access = True
        s3.is_allowed = lambda _, resource: not resource.endswith("a.zip")
        hosts = {
            "object-created": project.start_function("lambda", env=store.env | s3.env),
            "zip-extract": project.start_function(
                "lambda", "zip-extract", env={"SNOWCHUTE_CONFIG": str(previous_config)}
            ),
        }

        def deliver_event(key):
            if host := hosts.get(key.split("/")[1]):
                assert host.send_object_event(project.work, key)

        with relay_smoke_test_events(project.work, deliver_event):
            options = ["--yes", "--smoke-test-timeout=6"]
            output = workspace.run_snowchute("deploy", *options, expect_success=False)

    loader_report, other_reports = output.split("test failed:")[1].split("scheduled-fetch: ")
    assert other_reports.startswith("no response")
    assert "zip-extract: it runs another config than the one that was packaged" in other_reports
    for cause in ["Insufficient privileges", "/a.zip", "cannot read app-ZIP in Secrets Manager"]:
        assert cause in loader_report
    assert project.work.list_keys("") == []
