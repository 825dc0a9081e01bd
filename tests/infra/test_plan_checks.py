"""Tests how `snowchute plan`, `deploy` and `destroy` handle a plan on each cloud.

Terraform creates the plans from the real root modules, with mock providers. A fake `terraform` then
replays them to the commands, because only AWS has an emulator that a provider can plan against.
"""

import re

import pytest

from infra.fake_terraform import LOCATIONS, FakeTerraform
from infra.harness import read_sample, write_script
from support.process import ROOT

pytestmark = pytest.mark.extra

UNATTENDED = ["--yes", "--no-smoke-test"]
SCENARIO = """
run "deployed" {}

run "unchanged" {
  command = plan
}

run "changed" {
  command = plan

  variables {
    noncurrent_version_days = 7
    deployment = merge(var.deployment, {
      work      = { bucket = "acme-work", prefix = "moved/" }
      snowflake = merge(var.deployment.snowflake, { auto_ingest = false })
      functions = { for name, function in var.deployment.functions : name => merge(function, { secrets = {} }) }
    })
  }
}
"""  # noqa: E501
EXPECTED_VIOLATIONS = {
    "gcp": [
        "module.gcp.google_secret_manager_secret.kept[snowchute-gcp-zip_password] would be deleted",
        "module.gcp.google_storage_bucket.kept[acme-landing] would be updated",
        "module.stage.google_project_iam_member.kept_snowpipe[0] would be deleted",
    ],
    "azure": [
        "module.azure.azurerm_key_vault.kept[zip-extract] would be deleted",
        "module.azure.azurerm_storage_management_policy.kept[0] would be updated",
        "module.stage.azurerm_storage_queue.kept[0] would be deleted",
    ],
    "aws": [
        "module.aws.aws_secretsmanager_secret.kept[snowchute-aws-zip_password] would be deleted",
        "module.aws.aws_s3_bucket_lifecycle_configuration.kept[acme-landing] would be updated",
        "module.aws.aws_sns_topic.kept_pipes[0] would be deleted",
    ],
}


def create_change(resource_type, name, *actions):
    resource = {"address": f"{resource_type}.{name}", "type": resource_type, "name": name}
    return resource | {"mode": "managed", "change": {"actions": actions}}


@pytest.mark.parametrize("cloud", LOCATIONS)
def test_kept_resources_change_only_with_allow_changes(workspace, cloud):
    workspace.write_sample_config("full", cloud)
    workspace.run_snowchute("package")
    results = workspace.run_with_mock_providers(SCENARIO, read_sample("full", cloud))
    terraform = FakeTerraform(workspace, cloud)

    terraform.set_plan(results["unchanged"]["resource_changes"])
    workspace.run_snowchute("deploy", *UNATTENDED)
    assert len(terraform.list_calls("apply")) == 1

    changes = results["changed"]["resource_changes"]
    resources = [change | {"module": change["module_address"]} for change in changes]
    terraform.set_plan(changes)
    terraform.set_state(resources)
    for action in ["plan", "destroy", "deploy"]:
        output = workspace.run_make(action, "YES=1", expect_success=False)
        assert [line for line in EXPECTED_VIOLATIONS[cloud] if line not in output] == []
    [addresses] = re.findall(r"--allow-changes '(.*)'", output)
    first_address, other_addresses = addresses.split(",", 1)
    output = workspace.run_snowchute(
        "deploy", *UNATTENDED, f"--allow-changes={other_addresses}", expect_success=False
    )
    assert re.findall(r"(\S+) would be", output) == [first_address]
    assert terraform.list_calls("apply") == []

    workspace.run_make("deploy", "YES=1", f"ALLOW_CHANGES={addresses}", "ARGS=--no-smoke-test")
    assert len(terraform.list_calls("apply")) == 1

    # Without a table, the root has no Snowflake modules.
    config = (workspace.directory / "snowchute.toml").read_text()
    workspace.write_config(
        re.sub(r"(?s)\[pipelines.orders.*(?=\[pipelines.partners)", "", config), cloud
    )
    terraform.set_plan([])
    workspace.run_snowchute("plan")
    [call] = terraform.list_calls("plan")
    targets = re.findall(r"-target=(\S+)", call)
    assert {f"module.{cloud}", "module.snowflake.snowflake_service_user.this"} <= set(targets)
    assert [
        address for address in targets if re.match(r"module\.(snowflake|stage)\..*kept", address)
    ] == []


def test_service_principals_in_an_existing_state_are_not_deleted(workspace):
    names = ["kept_storage", "kept_sign_in", "kept_snowpipe"]
    principals = "".join(
        f'resource "azuread_service_principal" "{name}" {{\n'
        f'client_id = "00000000-0000-0000-0000-000000000007"\n'
        f"{'count = 1' if name == 'kept_snowpipe' else ''}\n}}\n"
        for name in names
    )
    (workspace.directory / "previous/stage").mkdir(parents=True)
    (workspace.directory / "previous/stage/main.tf").write_text(principals)
    (workspace.directory / "previous/main.tf").write_text(
        'terraform {\nrequired_providers {\nazuread = { source = "hashicorp/azuread" }\n}\n}\n'
        'module "stage" { source = "./stage" }\n'
    )
    scenario = """
        run "previous" {
          state_key = "shared"
          module { source = "../../previous" }
        }
        run "upgrade" {
          state_key = "shared"
          command   = plan
        }
    """
    workspace.write_sample_config("full", "azure")
    workspace.run_snowchute("package")

    results = workspace.run_with_mock_providers(scenario, read_sample("full", "azure"))
    actions = {
        change["name"]: change["change"]["actions"]
        for change in results["upgrade"]["resource_changes"]
        if (change["mode"], change["type"]) == ("managed", "azuread_service_principal")
    }
    assert actions == {name: ["forget"] for name in names}


@pytest.mark.parametrize(
    ("is_present", "expected_calls"), [(True, ["show"]), (False, ["show", "create", "show"])]
)
def test_service_principal_is_created_only_if_absent(workspace, is_present, expected_calls):
    if is_present:
        (workspace.directory / "principal").touch()
    body = 'echo "$3 $5" >> calls; [ "$3" = create ] && : > principal; [ -e principal ]'
    write_script(workspace.command_directory / "az", body)
    write_script(workspace.command_directory / "sleep", "")
    workspace.env["CLIENT_ID"] = "client"

    workspace.run_command(
        "sh", ROOT / "infra/modules/snowflake-azure/service-principal/create-if-absent.sh"
    )
    calls = (workspace.directory / "calls").read_text().splitlines()
    assert calls == [f"{call} client" for call in expected_calls]


def test_replacing_a_kept_resource_is_rejected(workspace):
    terraform = FakeTerraform(workspace, "aws")
    terraform.set_plan([create_change("snowflake_stage_external_s3", "kept", "create", "delete")])

    assert "kept would be replaced" in workspace.run_snowchute(
        "deploy", *UNATTENDED, expect_success=False
    )


def test_azure_passcode_step_is_printed_before_the_apply(workspace):
    terraform = FakeTerraform(workspace, "azure")
    terraform.set_plan([create_change("azurerm_monitor_action_group", "email", "create")])

    assert "Enter it within 30 minutes" in workspace.run_snowchute("deploy", expect_success=False)
    assert terraform.list_calls("apply") == []
    terraform.set_plan([create_change("azurerm_monitor_action_group", "email", "no-op")])
    assert "passcode" not in workspace.run_snowchute("plan")

    terraform.set_plan(
        [create_change("azurerm_monitor_action_group", "email", "create")], alert_emails=[]
    )
    output = workspace.run_snowchute("plan")
    assert "passcode" not in output
    assert "Alerts go only to the webhook" in output


SUBSCRIPTION = "azurerm_eventgrid_system_topic_event_subscription"
FAIL_SUBSCRIPTION = f"echo 'with module.azure.{SUBSCRIPTION}.watch' >&2"


@pytest.mark.parametrize(
    ("apply_script", "expected_error", "expected_apply_count"),
    [
        (f"[ -e failed ] || {{ : > failed; {FAIL_SUBSCRIPTION}; exit 1; }}", None, 2),
        (f"{FAIL_SUBSCRIPTION}; exit 1", "tfplan` failed (exit status: 1)", 5),
        ("echo 'quota exceeded' >&2; exit 1", "quota exceeded", 1),
        (f"cat other.json > plan.json; {FAIL_SUBSCRIPTION}; exit 1", "not approved", 1),
    ],
    ids=["transient", "permanent", "other-error", "plan-changed"],
)
def test_event_subscription_is_retried(
    workspace, apply_script, expected_error, expected_apply_count
):
    terraform = FakeTerraform(workspace, "azure")
    terraform.set_plan([create_change(SUBSCRIPTION, "watch", "create")])
    terraform.set_plan(
        [create_change("azurerm_storage_queue", "events", "delete")], name="other.json"
    )
    terraform.set_apply_script(apply_script)

    output = workspace.run_snowchute(
        "deploy", *UNATTENDED, "--retry-delay=0", expect_success=expected_error is None
    )
    assert expected_error is None or expected_error in output
    assert len(terraform.list_calls("apply")) == expected_apply_count


def test_interrupt_waits_for_terraform_to_exit(workspace):
    terraform = FakeTerraform(workspace, "aws")
    # A terminal sends the signal to both processes. Terraform then saves its state.
    terraform.set_apply_script("kill -INT $PPID; sleep 0.3; echo state saved >&2; exit 1")

    assert "state saved" in workspace.run_snowchute("deploy", *UNATTENDED, expect_success=False)
