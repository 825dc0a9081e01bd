"""Unpacks a function's package in the same way as its cloud."""

import json
import tarfile
import zipfile
from pathlib import Path

from infra.harness import DeployWorkspace, write_script
from support.http_server import LOOPBACK, find_free_port
from support.process import ROOT, Process


def unpack_function(workspace: DeployWorkspace, function: str) -> tuple[Path, Path]:
    """Returns the executable that the cloud would start, and its working directory."""
    directory = workspace.directory / "unpacked" / function
    if workspace.cloud == "gcp":
        return _push_and_export_image(workspace, function, directory)
    with zipfile.ZipFile(workspace.package_directory / f"{function}.zip") as archive:
        for member in archive.infolist():
            Path(archive.extract(member, directory)).chmod(member.external_attr >> 16)
    if workspace.cloud == "aws":
        return directory / "bootstrap", directory
    handler_config = json.loads((directory / "host.json").read_text())["customHandler"]
    return directory / handler_config["description"]["defaultExecutablePath"], directory


def _push_and_export_image(
    workspace: DeployWorkspace, function: str, directory: Path
) -> tuple[Path, Path]:
    port = find_free_port()
    address = f"{LOOPBACK}:{port}"
    base_image, image = f"{address}/base:1", f"{address}/acme/{function}:1"
    write_script(workspace.command_directory / "gcloud", "echo token")
    with tarfile.open(workspace.directory / "base.tar", "w") as base_layer:
        base_layer.addfile(tarfile.TarInfo("base"))

    registry = Process(["crane", "registry", "serve", "--address", address], workspace.env)
    try:
        registry.wait_for_port(port)
        workspace.run_command("crane", "append", "--new_layer", "base.tar", "--new_tag", base_image)
        layer = str(workspace.package_directory / f"{function}.tar.gz")
        workspace.env |= {
            "BASE_IMAGE": base_image,
            "FUNCTION": function,
            "IMAGE": image,
            "LAYER": layer,
        }
        workspace.run_command("sh", ROOT / "infra/modules/gcp/push-image.sh")
        config = json.loads(workspace.run_command("crane", "config", image))["config"]
        workspace.run_command("crane", "export", image, "image.tar")
    finally:
        registry.kill_group()
    assert not (workspace.directory / ".docker").exists(), (
        "the push modified the user's Docker settings"
    )

    with tarfile.open(workspace.directory / "image.tar") as archive:
        archive.extractall(directory, filter="data")
    [entrypoint] = config["Entrypoint"]
    return directory / entrypoint.lstrip("/"), directory / config["WorkingDir"].lstrip("/")
