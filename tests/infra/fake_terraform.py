"""Replaces `terraform` and the clouds' CLIs with scripts that replay JSON and record the calls."""

import json
from collections.abc import Sequence

from infra.harness import DeployWorkspace, write_script

LOCATIONS = {
    "gcp": {"project": "acme", "region": "europe-west1"},
    "azure": {"subscription_id": "0", "location": "westeurope"},
    "aws": {"region": "us-east-1"},
}
ALERT_EMAILS = ("team@example.com",)


class FakeTerraform:
    """Also writes the sample config `full` and its variables to `workspace`."""

    def __init__(self, workspace: DeployWorkspace, cloud: str) -> None:
        self._directory = directory = workspace.directory
        workspace.write_sample_config("full", cloud)
        workspace.write_tfvars(alert_emails=ALERT_EMAILS, **LOCATIONS[cloud])
        for name in ["aws", "az", "crane", "gcloud"]:
            write_script(workspace.command_directory / name, """echo '{"azure-cli": "2.87.0"}'""")
        body = f"""
            cd "{directory}"; echo "$@" >> calls
            case $1 in
                show) cat plan.json;;
                state) cat state.json;;
                output) cat outputs.json;;
                apply) . ./on_apply.sh;;
            esac
        """
        write_script(workspace.command_directory / "terraform", body)
        self.set_plan([])
        self.set_state([])
        self.set_outputs({})
        self.set_apply_script("")

    def set_plan(
        self, changes: object, name: str = "plan.json", alert_emails: Sequence[str] = ALERT_EMAILS
    ) -> None:
        """Also clears the recorded calls."""
        plan = {"resource_changes": changes, "variables": {"alert_emails": {"value": alert_emails}}}
        (self._directory / name).write_text(json.dumps(plan))
        (self._directory / "calls").write_text("")

    def set_state(self, resources: object) -> None:
        (self._directory / "state.json").write_text(json.dumps({"resources": resources}))

    def set_outputs(self, outputs: object) -> None:
        (self._directory / "outputs.json").write_text(json.dumps(outputs))

    def set_apply_script(self, body: str) -> None:
        (self._directory / "on_apply.sh").write_text(body)

    def list_calls(self, command: str) -> list[str]:
        calls = (self._directory / "calls").read_text().splitlines()
        return [call for call in calls if call.startswith(command)]
