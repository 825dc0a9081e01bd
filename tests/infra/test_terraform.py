"""Runs `terraform validate` and `terraform test` on every root module, with mock providers."""

import json
import re
import shutil

import pytest

from infra.harness import read_sample, write_script
from support.process import ROOT

pytestmark = pytest.mark.extra

ROOTS = {"gcp": "gcp", "azure": "azure", "aws": "aws", "examples/own-root": "gcp"}


def test_every_root_is_tested():
    modules = {path.parent.relative_to(ROOT / "infra") for path in ROOT.glob("infra/**/main.tf")}
    assert {str(path) for path in modules if path.parts[0] != "modules"} == set(ROOTS)


@pytest.mark.parametrize(("root", "cloud"), ROOTS.items())
def test_root_passes_validate_and_terraform_test(workspace, root, cloud):
    deployment = read_sample("full", cloud)
    deployment["functions"]["scheduled-fetch"]["secrets"]["refresh_token"] = {"written_back": True}
    workspace.write_sample_config("full", cloud)
    workspace.run_snowchute("package")
    calls = workspace.directory / "calls"
    for command_name in ["az", "crane", "gcloud"]:
        write_script(
            workspace.command_directory / command_name, f'echo {command_name} "$@" >> "{calls}"'
        )
    # `init` checks the version constraints only for providers that are not attached.
    terraform = workspace.initialize_root(root)
    workspace.attach_providers(cloud)

    report = json.loads(workspace.run_command(*terraform, "validate", "-json"))
    assert report["diagnostics"] == []

    output = workspace.run_command(
        *terraform, "test", "-no-color", workspace.write_test_variables(deployment)
    )
    assert re.search(r"Success! [1-9]\d* passed, 0 failed\.", output)

    for name in deployment["functions"]:
        if cloud == "gcp":
            assert f"--append {workspace.package_directory}/{name}.tar.gz" in calls.read_text()
        if cloud == "azure":
            assert f"--src {workspace.package_directory}/{name}.zip" in calls.read_text()
    if cloud == "azure":
        assert set(re.findall(r"az ad sp show --id (\S+)", calls.read_text())) == {
            "00000000-0000-0000-0000-000000000007",  # the storage integration's application
            "00000000-0000-0000-0000-000000000008",  # the notification integration's application
            "fd3f753b-eed3-462c-b6a7-a4b5bb650aad",  # the audience of workload identity tokens
        }


@pytest.mark.parametrize(("root", "cloud"), ROOTS.items())
def test_root_is_valid_in_opentofu(workspace, root, cloud):
    workspace.attach_providers(cloud)
    # OpenTofu cannot parse Terraform's test files, which are not part of a deployment.
    shutil.copytree(
        ROOT / "infra", workspace.directory / "infra", ignore=shutil.ignore_patterns("tests")
    )
    report = workspace.run_command(*workspace.initialize_root(root, "tofu"), "validate", "-json")

    assert json.loads(report)["diagnostics"] == []


def list_dependencies(edges, address):
    """Returns the direct and indirect dependencies of `address`."""
    direct = {dependency for dependent, dependency in edges if dependent == address}
    return direct.union(*(list_dependencies(edges, dependency) for dependency in direct))


@pytest.mark.parametrize("cloud", ["gcp", "azure", "aws"])
def test_dependency_graph_orders_creation_and_isolates_kept_resources(workspace, cloud):
    workspace.attach_providers(cloud)
    graph = workspace.run_command(*workspace.initialize_root(cloud), "graph")
    edges = re.findall(r'"(\S+)" -> "(\S+)"', graph)

    def is_kept(address):
        return re.search(r"\.kept(_\w+)?$", address)

    # `destroy` would delete a kept resource along with any resource that it depends on.
    kept_addresses = {dependent for dependent, _ in edges if is_kept(dependent)}
    dependencies = set().union(*(list_dependencies(edges, address) for address in kept_addresses))
    assert dependencies
    assert [
        address for address in dependencies if not is_kept(address) and ".data." not in address
    ] == []

    if cloud == "gcp":
        for grant in [
            "google_service_account_iam_member.push_tokens",
            "google_pubsub_topic_iam_member.dead_letters",
            "google_pubsub_subscription_iam_member.dead_letters",
        ]:
            assert list_dependencies(edges, f"module.gcp.{grant}") >= {
                "module.gcp.google_workload_identity_service_agent.kept_pubsub",
                "module.gcp.google_project_iam_member.kept_pubsub_agent",
            }


def test_destroy_aborts_instead_of_deleting_a_kept_resource(workspace):
    workspace.write_sample_config("extract", "aws")
    workspace.write_tfvars()
    workspace.run_snowchute("package")
    write_script(workspace.command_directory / "aws", "")
    for path in workspace.state_directory.glob("*.tf"):
        path.write_text("")
    (workspace.state_directory / "main.tf").write_text("""
        resource "terraform_data" "function" {}
        resource "terraform_data" "kept" { input = terraform_data.function.id }
    """)
    terraform = ["terraform", f"-chdir={workspace.state_directory}"]
    workspace.run_command(*terraform, "apply", "-auto-approve")

    output = workspace.run_snowchute("destroy", "--yes", expect_success=False)
    assert "terraform_data.kept would be deleted" in output
    assert len(workspace.run_command(*terraform, "state", "list").splitlines()) == 2
    assert not (workspace.state_directory / "snowchute.tfplan").exists()


def test_fake_provider_enforces_the_snowflake_schema(workspace):
    terraform = workspace.initialize_root("modules/snowflake")
    path = workspace.directory / "infra/modules/snowflake/warehouse.tf"
    path.write_text(path.read_text().replace("auto_suspend ", "auto_suspends"))

    output = workspace.run_command(*terraform, "validate", "-no-color", expect_success=False)
    assert 'An argument named "auto_suspends" is not expected here' in output
