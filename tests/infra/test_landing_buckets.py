"""Tests a deployment whose pipelines have their own landing buckets and databases."""

import json

import pytest

from infra.harness import TEST_DIRECTORY, read_sample

SCHEMES = {"gcp": "gs", "azure": "az", "aws": "s3"}
PIPELINES = """
[pipelines.replica]
landing = "{scheme}://acme-replication/dms"
files = "{{name}}/*.csv"
table = "{{name}}"
snowflake_database = "replica"

[pipelines.nested]
landing = "{scheme}://acme-replication/dms/extra"
files = "*.json"
table = "nested"
"""
SCENARIO = """
run "deployed" {
  variables {
    reader_roles = ["analyst"]
  }
}

run "extended" {
  command = plan

  variables {
    deployment       = jsondecode(%s)
    existing_buckets = ["acme-replication"]
    reader_roles     = ["analyst"]
  }
}
"""
# The resource types that deliver a bucket's events, and that grant access to its objects.
EVENT_AND_GRANT_TYPES = {
    "gcp": ["google_storage_notification", "google_storage_bucket_iam_member"],
    "azure": ["azurerm_eventgrid_system_topic_event_subscription", "azurerm_role_assignment"],
    "aws": ["aws_cloudwatch_event_rule", "aws_iam_role_policy"],
}


def describe_deployment(project, cloud, pipelines, status=0):
    sample = (TEST_DIRECTORY / "samples/full.toml").read_text()
    project.write_file("snowchute.toml", sample + pipelines.format(scheme=SCHEMES[cloud]))
    result = project.run_cli("--env", cloud, "deployment", "--cloud", cloud, status=status)
    return result.stderr if status else json.loads(result.stdout)


def test_only_the_loader_watches_and_reads_a_landing(project):
    deployment, sample = describe_deployment(project, "aws", PIPELINES), read_sample("full", "aws")
    loader, sample_loader = (d["functions"].pop("object-created") for d in (deployment, sample))

    assert deployment["functions"] == sample["functions"]
    assert loader["write"] == sample_loader["write"]
    new_watches = [
        location for location in loader["watch"] if location not in sample_loader["watch"]
    ]
    assert new_watches == [{"bucket": "acme-replication", "prefix": "dms/"}]
    assert deployment["snowflake"]["other_databases"] == {"REPLICA": ["LANDED"]}


def test_rejects_a_landing_that_cannot_be_watched(project):
    message = describe_deployment(project, "aws", PIPELINES.replace("{scheme}", "gs"), status=2)
    assert "pipelines.nested.landing: `gs://acme-replication/dms/extra` is not a bucket" in message
    pipelines = "".join(
        f'[pipelines.p{index}]\nlanding = "gs://b/{index}"\nfiles = "*"\ntable = "t{index}"\n'
        for index in range(11)
    )
    assert "more than 10 notifications" in describe_deployment(project, "gcp", pipelines, status=2)


@pytest.mark.extra
@pytest.mark.parametrize("cloud", SCHEMES)
def test_new_landing_and_database_replace_no_resource(project, workspace, cloud):
    deployment = describe_deployment(project, cloud, PIPELINES)
    workspace.write_sample_config("full", cloud)
    workspace.run_snowchute("package")
    scenario = SCENARIO % json.dumps(json.dumps(deployment))
    results = workspace.run_with_mock_providers(scenario, read_sample("full", cloud))

    changes = results["extended"]["resource_changes"]
    assert [c["address"] for c in changes if "delete" in c["change"]["actions"]] == []
    changed = {
        c["address"]: (c["type"], json.dumps(c["change"]["after"]))
        for c in changes
        if c["change"]["actions"] in (["create"], ["update"])
    }
    event_type, grant_type = EVENT_AND_GRANT_TYPES[cloud]
    [event] = [text for kind, text in changed.values() if kind == event_type]
    assert "acme-replication" in event
    assert "dms/" in event
    grants = [text for kind, text in changed.values() if kind == grant_type]
    assert len([text for text in grants if "acme-replication" in text and "dms/" in text]) == 1
    assert {a.removeprefix("module.snowflake.") for a in changed if "REPLICA" in a} == {
        'snowflake_execute.kept_other_database["REPLICA"]',
        *(f'snowflake_execute.kept_schema["REPLICA.{name}"]' for name in ("LANDED", "SNOWCHUTE")),
        *(
            f'snowflake_grant_privileges_to_account_role.kept_{name}["REPLICA{schema}"]'
            for name, schema in [
                ("other_database", ""),
                ("schema", ".LANDED"),
                ("schema", ".SNOWCHUTE"),
                ("reader_other_database", ""),
                ("reader_schema", ".LANDED"),
                ("reader_future_tables", ".LANDED"),
                ("reader_tables", ".LANDED"),
            ]
        ),
    }
