"""Tests the Terraform files and the settings that the commands write to the user's repository."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from infra.fake_terraform import FakeTerraform
from infra.harness import write_script
from support.process import ROOT

pytestmark = pytest.mark.extra

MANIFEST = ".snowchute-manifest.json"


def list_committable_files(workspace):
    workspace.run_command("git", "init", "--quiet")
    output = workspace.run_command("git", "ls-files", "-o", "--exclude-standard", "deployments")
    return {path.removeprefix("deployments/") for path in output.splitlines()}


@pytest.mark.parametrize("cloud", ["gcp", "azure", "aws"])
def test_links_of_version_0_1_0_become_files_that_can_be_committed(workspace, cloud):
    workspace.write_sample_config("full", cloud)
    workspace.write_tfvars(region="unchanged")
    root, checkout = workspace.state_directory, workspace.directory / "checkout/infra"
    for directory in [cloud, "modules"]:
        (checkout / directory).mkdir(parents=True)
    for name in ["main.tf", "removed.tf"]:
        (checkout / cloud / name).write_text("# checkout")
        (root / name).symlink_to(f"../../checkout/infra/{cloud}/{name}")
    (root.parent / "modules").symlink_to("../checkout/infra/modules")
    (root.parent / ".gitignore").write_text("/modules\n")
    (root / ".gitignore").write_text("/*\n!/.gitignore\n!/backend.tf\n!/terraform.tfvars\n")
    for name in ["backend.tf", "terraform.tfstate", "value.txt"]:
        (root / name).write_text("# user")

    assert "Replaced the links to ../checkout/infra" in workspace.run_snowchute("package")

    modules = ["deployment", cloud, "snowflake", f"snowflake-{cloud}"]
    expected = {f"{root.name}/{path.name}": path for path in ROOT.glob(f"infra/{cloud}/*.tf")} | {
        str(path.relative_to(ROOT / "infra")): path
        for module in modules
        for path in ROOT.glob(f"infra/modules/{module}/**/*.*")
    }
    assert list_committable_files(workspace) == {
        *expected,
        *(f"modules/{module}/{MANIFEST}" for module in modules),
        *(f"{root.name}/{n}" for n in [MANIFEST, ".gitignore", "backend.tf", "terraform.tfvars"]),
    }
    for name, source in expected.items():
        assert (root.parent / name).read_text() == source.read_text(), name
    assert [path for path in root.parent.rglob("*") if path.is_symlink()] == []
    assert [path.read_text() for path in checkout.rglob("*.tf")] == ["# checkout"] * 2
    assert (root / "terraform.tfstate").read_text() == "# user"


def test_terraform_stops_using_the_modules_of_the_linked_checkout(workspace):
    workspace.write_sample_config("extract", "aws")
    workspace.write_tfvars()
    root, checkout = workspace.state_directory, workspace.directory / "checkout/infra/modules"
    (checkout / "own").mkdir(parents=True)
    (checkout / "own/main.tf").write_text('resource "terraform_data" "checkout" {}')
    (root.parent / "modules").symlink_to(checkout)
    (root / "own.tf").write_text('module "own" { source = "../modules/own" }')
    workspace.run_command("terraform", f"-chdir={root}", "init")

    workspace.run_snowchute("package")
    # Emptying the generated root leaves a plan that needs no provider.
    for path in set(root.glob("*.tf")) - {root / "own.tf"}:
        path.write_text("")
    (root.parent / "modules/own").mkdir()
    (root.parent / "modules/own/main.tf").write_text('resource "terraform_data" "repository" {}')
    write_script(workspace.command_directory / "aws", "")

    assert "terraform_data.repository will be created" in workspace.run_snowchute("plan")


def test_upgrade_updates_only_the_files_that_the_user_did_not_edit(workspace):
    terraform = FakeTerraform(workspace, "aws")
    workspace.run_snowchute("package")
    module = workspace.directory / "deployments/modules/aws"
    current = {path.name: path.read_text() for path in module.glob("*.tf")}
    # An earlier version generated the text of secrets.tf under each of these names.
    manifest = json.loads((module / MANIFEST).read_text())
    for name in ["iam.tf", "timers.tf", "obsolete.tf", "edited_obsolete.tf"]:
        (module / name).write_text(current["secrets.tf"])
        manifest[name] = manifest["secrets.tf"]
    (module / MANIFEST).write_text(json.dumps(manifest))
    for name in ["alerts.tf", "timers.tf", "edited_obsolete.tf", "own.tf"]:
        (module / name).write_text("# edited\n")
    (module / "events.tf").write_text(current["events.tf"], newline="\r\n")

    for _ in range(2):
        output = workspace.run_snowchute("deploy", "--yes", expect_success=False)
        assert "merge deployments/modules/aws/timers.tf.new into" in output
        assert "aws/edited_obsolete.tf is obsolete" in output
    assert terraform.list_calls("") == []
    assert (module / "timers.tf.new").read_text() == current["timers.tf"]

    (module / "timers.tf.new").unlink()
    (module / "edited_obsolete.tf").unlink()
    output = workspace.run_snowchute("plan")
    assert [line for line in output.splitlines() if line.startswith("Kept")] == [
        f"Kept your edits to deployments/modules/aws/{name}." for name in ["alerts.tf", "timers.tf"]
    ]
    edited = dict.fromkeys(["alerts.tf", "timers.tf", "own.tf"], "# edited\n")
    assert {path.name: path.read_text() for path in module.glob("*.tf*")} == current | edited

    (module / "timers.tf").unlink()
    workspace.run_snowchute("package")
    assert (module / "timers.tf").read_text() == current["timers.tf"]


def test_flags_supply_missing_settings_and_update_saved_ones(workspace):
    FakeTerraform(workspace, "gcp")
    path = workspace.state_directory / "terraform.tfvars"
    path.unlink()
    output = workspace.run_snowchute("plan", "--region=europe-west1", expect_success=False)
    assert [line.split(":")[0] for line in output.splitlines()[1:]] == [
        "  --project",
        "  --alert-email",
    ]
    assert list(workspace.state_directory.iterdir()) == []
    output = workspace.run_snowchute("plan", "--subscription=0", expect_success=False)
    assert "--subscription does not apply to --cloud gcp" in output

    # Version 0.1.0 wrote empty values for the user to fill in.
    path.write_text(
        'project = "" # id\nregion = "us"\n# Kept.\nalert_emails = [\n  "a#b", # [1]\n]\nname = "n"'
    )
    assert "--project" in workspace.run_snowchute("plan", expect_success=False)
    workspace.run_snowchute(
        "plan", '--project=${a}"', "--alert-email=a@x,b@x", "--existing-bucket=b"
    )
    assert path.read_text().splitlines() == [
        'project = "$${a}\\""',
        'region = "us"',
        "# Kept.",
        'alert_emails = ["a@x","b@x"]',
        'name = "n"',
        'existing_buckets = ["b"]',
    ]


def test_destroy_reports_an_empty_state(workspace):
    terraform = FakeTerraform(workspace, "aws")
    assert "Nothing was deleted" in workspace.run_snowchute("destroy", "--yes")
    assert terraform.list_calls("apply") == []


def test_first_deploy_prompts_on_a_terminal(workspace):
    terraform = FakeTerraform(workspace, "aws")
    path = workspace.state_directory / "terraform.tfvars"
    path.unlink()
    dialogue = {
        "Region: ": "eu-west-1",
        "receive alerts, separated by commas: ": "a@example.com, b@example.com",
        "out of acme-landing, acme-unzipped, acme-work, separated by commas (optional): ": "",
        "[y/N]": "y",
        "Type yes:": "yes",
    }
    controller, terminal = pty.openpty()
    process = subprocess.Popen(
        ["snowchute", "deploy", "--env=aws", "--no-smoke-test", *workspace.binary_options],
        cwd=workspace.directory,
        env=workspace.env | {"TERM": "xterm"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
    )
    os.close(terminal)
    with open(controller, "r+b", buffering=0) as stream:
        for prompt, answer in dialogue.items():
            output = b""
            while prompt.encode() not in output:
                output += stream.read(4096)
            stream.write(f"{answer}\n".encode())
        with suppress(OSError):
            stream.read()

    assert process.wait() == 0
    assert path.read_text().splitlines() == [
        'region = "eu-west-1"',
        'alert_emails = ["a@example.com","b@example.com"]',
        "enable_outbound_federation = true",
    ]
    assert len(terraform.list_calls("apply")) == 1
