"""Builds the wheel and the archive with maturin, from placeholder binaries."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from infra.harness import FUNCTIONS, write_script
from support.process import ROOT, get_tool_path

pytestmark = pytest.mark.extra


def write_cargo_stub(path, executable):
    """Writes a `cargo` that reports `executable` as the built CLI, and compiles nothing."""
    cargo = shutil.which("cargo")
    metadata = subprocess.check_output(
        [cargo, "metadata", "--no-deps", "--format-version=1"], cwd=ROOT
    )
    [package] = [p for p in json.loads(metadata)["packages"] if p["name"] == "snowchute"]
    [target] = [target for target in package["targets"] if target["kind"] == ["bin"]]
    profile = {"opt_level": "0", "debug_assertions": True, "overflow_checks": True, "test": False}
    message = {
        "reason": "compiler-artifact",
        "package_id": package["id"],
        "manifest_path": package["manifest_path"],
        "target": target,
        "profile": profile,
        "features": [],
        "filenames": [str(executable)],
        "executable": str(executable),
        "fresh": True,
    }
    write_script(path, f"""[ $1 = rustc ] || exec "{cargo}" "$@"\necho '{json.dumps(message)}'""")


def test_wheel_and_archive_put_the_functions_next_to_the_cli(workspace):
    directory, binaries = workspace.directory, workspace.binary_directory
    expected = {name: (binaries / name).read_bytes() for name in ["snowchute", *FUNCTIONS]}
    write_cargo_stub(directory / "stub/cargo", binaries / "snowchute")
    env = os.environ | {
        "CARGO": str(directory / "stub/cargo"),
        "CARGO_TARGET_DIR": str(directory / "target"),
    }
    options = ["--functions", binaries, "--out", directory / "dist", "--compatibility=linux"]
    python = get_tool_path("infra-venv/bin/python")
    subprocess.run(
        [python, ROOT / "release/build.py", *options, "--auditwheel=skip"], env=env, check=True
    )

    checksums = sorted(path.name for path in directory.glob("dist/*.sha256"))
    assert len(checksums) == 2
    subprocess.run(["sha256sum", "--check", *checksums], cwd=directory / "dist", check=True)
    [archive_path] = directory.glob("dist/*.tar.gz")
    with tarfile.open(archive_path) as archive:
        archive.extractall(directory / "unpacked", filter="data")
    [wheel] = directory.glob("dist/snowchute-*-py3-none-*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory / "venv"], check=True)
    pip = [python, "-m", "pip", "--disable-pip-version-check", f"--python={directory}/venv"]
    subprocess.run([*pip, "install", "--no-index", wheel], check=True)

    for installed in [directory / "venv/bin", *directory.glob("unpacked/snowchute-*")]:
        assert {name: (installed / name).read_bytes() for name in expected} == expected
        assert workspace.run_command(installed / "snowchute", "--version").startswith("snowchute ")
