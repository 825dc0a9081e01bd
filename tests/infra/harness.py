"""Provides a project directory in which the deploy commands can reach only fakes."""

import json
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

from infra.providers import SNOWFLAKE_PROVIDER, Providers
from support.process import ROOT, get_binary_path, get_tool_path

TEST_DIRECTORY = Path(__file__).resolve().parent
FUNCTIONS = ["object-created", "scheduled-fetch", "zip-extract"]


def read_sample(name: str, cloud: str) -> dict[str, Any]:
    deployment: dict[str, Any] = json.loads(
        (TEST_DIRECTORY / f"samples/{name}.{cloud}.json").read_text()
    )
    return deployment


def write_script(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


class DeployWorkspace:
    def __init__(self, directory: Path, proxy_url: str) -> None:
        self.directory = directory
        self._providers: Providers | None = None
        self.binary_directory = directory / "binaries"
        self.binary_options = ["--bin-dir=binaries"]
        self.command_directory = directory / "commands"
        self.command_directory.mkdir(parents=True)
        for name in FUNCTIONS:
            write_script(self.binary_directory / name, f"echo {name}")
        self.use_wrapper_scripts("snowchute")

        # PATH contains only this directory, so no real cloud CLI or login is reachable.
        for name in ["sh", "make", "cat", "mktemp", "rm", "sleep", "uname", "git"]:
            (self.command_directory / name).symlink_to(shutil.which(name) or name)
        (self.command_directory / "snowchute").symlink_to(get_binary_path("snowchute"))
        for name in ["terraform", "crane"]:
            (self.command_directory / name).symlink_to(get_tool_path(f"infra/bin/{name}"))
        (self.command_directory / "tofu").symlink_to(get_tool_path("opentofu/bin/tofu"))
        self.env = {
            "PATH": str(self.command_directory),
            "HOME": str(directory),
            "HTTP_PROXY": proxy_url,
            "HTTPS_PROXY": proxy_url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "CHECKPOINT_DISABLE": "1",
            # Terraform and the providers spend much of their CPU time on garbage collection.
            "GOGC": "400",
            "SNOWFLAKE_USER": "deployer",
            "TF_CLI_CONFIG_FILE": str(self._create_provider_mirror()),
            "TF_DISABLE_PLUGIN_TLS": "1",
            "TF_CLI_ARGS_plan": "-no-color",
            "TF_CLI_ARGS_apply": "-no-color",
        }

    def close(self) -> None:
        if self._providers:
            self._providers.close()

    def attach_providers(self, cloud: str, working_directory: Path | None = None) -> None:
        """Starts the providers with the current `env`, unless they are already running."""
        if not self._providers:
            self._providers = Providers(cloud, self.env, working_directory)
            self.env |= self._providers.env

    def _create_provider_mirror(self) -> Path:
        mirror = self.directory / "mirror"
        release = mirror / "registry.terraform.io/snowflakedb/snowflake/2.22.0/linux_amd64"
        python = get_tool_path("infra-venv/bin/python")
        write_script(
            release / "terraform-provider-snowflake_v2.22.0",
            f'exec "{python}" -I "{SNOWFLAKE_PROVIDER}"',
        )
        # OpenTofu looks up the same provider under its own registry's host name.
        azuread = get_tool_path("infra/plugins/registry.terraform.io/hashicorp/azuread")
        opentofu_azuread = mirror / "registry.opentofu.org/hashicorp/azuread"
        shutil.copytree(azuread, opentofu_azuread, copy_function=os.symlink)
        mirrors = [
            f'filesystem_mirror {{ path = "{path}" }}'
            for path in (mirror, get_tool_path("infra/plugins"))
        ]
        cli_config_path = self.directory / "terraformrc"
        cli_config_path.write_text("\n".join(["provider_installation {", *mirrors, "}"]))
        return cli_config_path

    def use_wrapper_scripts(self, *names: str) -> None:
        """Replaces the binaries `names` with scripts that run the real ones."""
        for name in names:
            write_script(self.binary_directory / name, f'exec "{get_binary_path(name)}" "$@"')

    def use_real_binaries(self, *names: str) -> None:
        """Replaces the placeholder scripts `names` with real binaries, which package slowly."""
        for name in names:
            (self.binary_directory / name).unlink()
            (self.binary_directory / name).symlink_to(get_binary_path(name))
        # A debug build needs the glibc of the machine that built it.
        self.binary_options = ["--bin-dir=binaries", f"--max-glibc={platform.libc_ver()[1]}"]

    def write_sample_config(self, name: str, cloud: str, extra_toml: str = "") -> None:
        """Writes the sample config `name`, followed by `extra_toml`."""
        self.write_config((TEST_DIRECTORY / f"samples/{name}.toml").read_text() + extra_toml, cloud)

    def write_config(self, toml: str, cloud: str) -> None:
        """Writes snowchute.toml. `toml` must define an environment named `cloud`."""
        self.cloud = cloud
        self.state_directory = self.directory / f"deployments/{cloud}-{cloud}"
        self.package_directory = self.state_directory / "packages"
        (self.directory / "snowchute.toml").write_text(toml)

    def initialize_root(self, root: str, executable: str = "terraform") -> list[str]:
        """Initializes a copy of `root`, to keep lock files out of Git. Returns the base command."""
        infra_copy = self.directory / "infra"
        if not infra_copy.exists():
            shutil.copytree(ROOT / "infra", infra_copy)
        command = [executable, f"-chdir={infra_copy / root}"]
        self.run_command(*command, "init", "-backend=false", "-no-color")
        return command

    def run_with_mock_providers(
        self, run_blocks: str, deployment: dict[str, Any]
    ) -> dict[str, Any]:
        """Runs `run_blocks` on the root module. Returns each block's state or plan, by name."""
        test_file = f"tests/{self.cloud}.tftest.hcl"
        path = shutil.copytree(ROOT / "infra", self.directory / "infra") / self.cloud / test_file
        path.write_text(path.read_text().partition('\nrun "')[0] + run_blocks + "\n")
        for executable in ["az", "crane", "gcloud"]:
            write_script(self.command_directory / executable, "")
        self.attach_providers(self.cloud)
        terraform = self.initialize_root(self.cloud)

        options = [
            "-json",
            "-verbose",
            f"-filter={test_file}",
            self.write_test_variables(deployment),
        ]
        messages = map(json.loads, self.run_command(*terraform, "test", *options).splitlines())
        return {
            message["@testrun"]: message[message["type"]]
            for message in messages
            if message["type"] in ("test_state", "test_plan")
        }

    def write_test_variables(self, deployment: dict[str, Any]) -> str:
        """Writes the variables for `terraform test` and returns the `-var-file` option."""
        path = self.directory / "test.tfvars.json"
        path.write_text(
            json.dumps({"deployment": deployment, "package_dir": str(self.package_directory)})
        )
        return f"-var-file={path}"

    def write_tfvars(self, **variables: object) -> None:
        self.state_directory.mkdir(parents=True, exist_ok=True)
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in variables.items()]
        (self.state_directory / "terraform.tfvars").write_text("".join(lines))

    def run_snowchute(self, action: str, *options: str, expect_success: bool = True) -> str:
        """Runs `package`, `plan`, `deploy` or `destroy` on the environment of `write_config`."""
        target = [f"--cloud={self.cloud}", f"--env={self.cloud}", *self.binary_options]
        return self.run_command(
            "snowchute", action, *target, *options, expect_success=expect_success
        )

    def run_make(self, action: str, *options: str, expect_success: bool = True) -> str:
        return self.run_command(
            "make",
            f"--directory={ROOT}",
            action,
            f"CLOUD={self.cloud}",
            f"ENV={self.cloud}",
            f"CONFIG={self.directory}/snowchute.toml",
            f"BIN_DIR={self.binary_directory}",
            *options,
            expect_success=expect_success,
        )

    def run_command(
        self, *command: str | os.PathLike[str], expect_success: bool = True, stdin: str = ""
    ) -> str:
        """Returns standard output, followed by standard error if `expect_success` is false."""
        result = subprocess.run(
            command,
            env=self.env,
            cwd=self.directory,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        assert (result.returncode == 0) == expect_success, result.stdout[-12_000:] + result.stderr
        return result.stdout if expect_success else result.stdout + result.stderr
