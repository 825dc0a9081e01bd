"""Starts each Terraform provider once per test, so that Terraform can attach to it.

Terraform otherwise starts each provider several times per command, which takes seconds each time.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from support.process import Process, get_tool_path, wait_until

# The debug flag of azuread has no effect, so Terraform starts that provider itself.
CLOUD_PROVIDERS = {"gcp": "google", "azure": "azurerm", "aws": "aws"}
REGISTRIES = ["registry.terraform.io", "registry.opentofu.org"]
SNOWFLAKE_PROVIDER = Path(__file__).resolve().parent / "snowflake_provider.py"
PROVIDER_ENV = {
    "TF_LOG_SDK": "off",
    "TF_LOG_PROVIDER": "off",
    # In its replay mode for tests, the AWS provider polls without delay. It otherwise waits 25 to
    # 55 s for each queue and lifecycle rule to propagate. Its requests still go to the endpoint.
    "VCR_MODE": "REPLAY_ONLY",
    "VCR_PATH": "unused",
}


class Providers:
    """Runs the providers of `cloud`. Terraform and OpenTofu attach to them through `env`."""

    def __init__(self, cloud: str, env: Mapping[str, str], working_directory: Path | None) -> None:
        name = CLOUD_PROVIDERS[cloud]
        commands = {f"hashicorp/{name}": _build_command(name)}
        python = get_tool_path("infra-venv/bin/python")
        commands["snowflakedb/snowflake"] = [python, "-I", SNOWFLAKE_PROVIDER]
        self._processes = {
            source: Process(command, {**env, **PROVIDER_ENV}, working_directory)
            for source, command in commands.items()
        }
        try:
            reattach_configs = {
                f"{registry}/{source}": _wait_for_reattach_config(process)
                for source, process in self._processes.items()
                for registry in REGISTRIES
            }
        except BaseException:
            self.close()
            raise
        self.env = {"TF_REATTACH_PROVIDERS": json.dumps(reattach_configs)}

    def close(self) -> None:
        for process in self._processes.values():
            process.kill_group()
            for socket_path in re.findall(r'"Network":"unix","String":"(.*?)"', process.output):
                Path(socket_path).unlink(missing_ok=True)


def _build_command(name: str) -> list[str | Path]:
    [executable] = get_tool_path(f"infra/plugins/registry.terraform.io/hashicorp/{name}").glob(
        "*/*/*"
    )
    return [executable, "-debuggable" if name == "azurerm" else "-debug"]


def _wait_for_reattach_config(process: Process) -> Any:
    def parse_output() -> Any:
        assert process.is_running, process.output
        if match := re.search(r"TF_REATTACH_PROVIDERS='(.*)'", process.output):
            [config] = json.loads(match[1]).values()
            return config
        if match := re.search(r"\|6\|tcp\|(.*)\|grpc", process.output):
            address = {"Network": "tcp", "String": match[1]}
            protocol = {"Protocol": "grpc", "ProtocolVersion": 6}
            return protocol | {"Pid": process.pid, "Test": True, "Addr": address}
        return None

    return wait_until(parse_output, "a provider's address")
